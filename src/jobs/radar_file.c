#include "jobs/radar_file.h"

#include "core/text.h"

static chl_status check_complete(const chl_options *options, const char *path, chl_error *error) {
    char missing[256] = "";
    for (const chl_option *option = chl_radar_options; option->name; option++)
        if (option->required && !chl_options_find(options, option->name))
            chl_text_append(missing, sizeof missing, "%s%s", missing[0] ? ", " : "", option->name);
    if (!missing[0])
        return CHL_OK;
    if (path)
        return chl_fail(error, CHL_INVALID, "%s: missing %s", path, missing);
    return chl_fail(
        error, CHL_INVALID,
        "give --radar FILE, since nothing says %s; `chirpline init stripmap` writes one "
        "to start from",
        missing);
}

chl_status chl_radar_gather(const chl_options *carried, const char *path, const chl_options *flags,
                            chl_options **owner, chl_radar *radar, chl_error *error) {
    static const chl_option *const tables[] = {chl_radar_options, NULL};
    CHL_TRY(chl_options_create(owner, error));
    CHL_TRY(chl_options_merge(*owner, carried, error));
    if (path)
        CHL_TRY(chl_options_load(*owner, path, error));
    /* Another kind of radar has other keys, so name the kind before any key is called unknown. */
    const chl_option kind[] = {*chl_tables_find(tables, "waveform"), {0}};
    CHL_TRY(chl_table_bind(kind, *owner, radar, error));
    CHL_TRY(chl_tables_check(tables, *owner, error));
    CHL_TRY(chl_options_merge(*owner, flags, error));
    CHL_TRY(check_complete(*owner, path, error));
    return chl_radar_bind(*owner, radar, error);
}
