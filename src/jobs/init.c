/* The init job: a commented radar file to start from, made from the radar's option table. */
#include "core/text.h"
#include "io/atomic_file.h"
#include "jobs/registry.h"
#include "radar/radar.h"

#include <string.h>
#include <sys/stat.h>

typedef struct config {
    int kind;
    const char *output;
} config;

static const chl_option options_table[] = {
    {CHL_OPTION(config, kind, CHOICE), "the kind of radar: stripmap", .choices = "stripmap",
     .required = true},
    {CHL_OPTION(config, output, PATH), "a new file to write, instead of standard output", "FILE"},
    {0},
};

/* An airborne X-band radar. Keys that are not `active` are written as comments. */
static const struct {
    const char *key, *value;
    bool active;
} stripmap[] = {
    {"waveform", "lfm", true},
    {"carrier_hz", "9.6e9", true},
    {"sample_rate_hz", "120e6", true},
    {"prf_hz", "400", true},
    {"chirp_rate_hz_per_s", "50e12", true},
    {"pulse_s", "2e-6", true},
    {"near_range_m", "5000", true},
    {"speed_m_per_s", "150", true},
    {"doppler_centroid_hz", "auto", true},
    {"doppler_bandwidth_hz", "300", false},
    {"antenna_length_m", "1.0", false},
    {"pulse_gain_db", "gain.txt", false},
    {"stop_and_go", "true", false},
};

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    (void)report;
    config settings;
    CHL_TRY(chl_table_bind(options_table, options, &settings, error));
    char text[4096] =
        "# A stripmap radar, for: chirpline focus ECHOES --radar THIS_FILE -o image.png\n"
        "# Replace the values with your radar's. Units are SI, as each key says.\n";
    const chl_option *const tables[] = {chl_radar_options, NULL};
    for (size_t i = 0; i < CHL_COUNT(stripmap); i++)
        chl_text_append(text, sizeof text, "\n# %s\n%s%s: %s\n",
                        chl_tables_find(tables, stripmap[i].key)->help,
                        stripmap[i].active ? "" : "# ", stripmap[i].key, stripmap[i].value);
    json_object_set_new(result, "text", json_string(text));
    if (!settings.output || !strcmp(settings.output, "-"))
        return CHL_OK;
    struct stat facts;
    if (stat(settings.output, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > 0)
        return chl_fail(error, CHL_INVALID,
                        "%s exists, and may hold your radar; remove it or name another file",
                        settings.output);
    json_object_set_new(result, "output", chl_json_text(settings.output));
    return chl_file_write(settings.output, text, strlen(text), error);
}

const chl_job chl_init_job = {"init", (const chl_option *const[]){options_table, NULL}, run};
