/* The stages that a pipeline can name: operators, and how settings become their configs. */
#ifndef CHL_JOBS_STAGE_TYPE_H
#define CHL_JOBS_STAGE_TYPE_H

#include "core/operator.h"
#include "core/report.h"
#include "core/table.h"

/* With only `op`, its own table fills its config, as for a user's stage. A source's file or address
 * is its option `input`, and a sink's is `output`; no output may replace a file that any PATH
 * option names. Pipeline files keep type, device, group, priority and deadline_s for themselves. */
typedef struct chl_stage_type {
    const chl_operator *op;
    const chl_option *const *tables; /* all the options that it takes; ends with NULL */
    size_t config_bytes;             /* of a zeroed struct that starts with the operator's config */
    /* May read files, but creates none and opens no socket, since --check calls it. `options`
     * outlives the config, and may hold settings that are not its own. */
    chl_status (*open)(const chl_options *options, chl_report *report, void *config,
                       chl_error *error);
    void (*close)(void *config); /* optional; called even if `open` failed */
    /* Optional: further files that it reads, as the `path` of each setting. */
    const chl_options *(*inputs)(const void *config);
    /* Optional, for those that are too many to list: whether `output` would replace one. */
    bool (*reads)(const void *config, const char *output);
    /* Optional: of the contents of files that set its cost, for the keys of saved profiles. */
    uint64_t (*checksum)(const void *config);
} chl_stage_type;

/* Refuses a name that could not stand as it is in a link, a DOT file or a trace. */
chl_status chl_check_name(const char *name, chl_error *error);

/* Finds a built-in or registered stage, or suggests the nearest name. */
chl_status chl_stage_find(const char *name, chl_stage_type *type, chl_error *error);

/* Stage number `index` of all that there are. Returns false past the last. */
bool chl_stage_at(int index, chl_stage_type *type);

/* Whether it is one of the library's own stages, and not a user's. */
bool chl_stage_is_built_in(const chl_operator *op);

/* Registers the stages of a user's shared library, which stays loaded. */
chl_status chl_stage_load(const char *path, chl_error *error);

/* The same for one that chl_library_find finds. */
chl_status chl_stage_load_named(const char *name, const char *beside, chl_error *error);

#endif
