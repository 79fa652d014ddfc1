/* The compress stage: the operator, and the description that it fills. */
#include "detect/compress.h"
#include "dsp/description.h"
#include "jobs/stage_type.h"

static chl_status open_stage(const chl_options *options, chl_report *report, void *config,
                             chl_error *error) {
    (void)report;
    chl_compress_config *self = config;
    CHL_TRY(chl_table_bind(chl_compress_options, options, self, error));
    return chl_description_create(&self->description, error);
}

static void close_stage(void *config) {
    json_decref(((chl_compress_config *)config)->description);
}

static const chl_option *const tables[] = {chl_compress_options, NULL};

const chl_stage_type chl_compress_stage = {.op = &chl_compress_operator,
                                           .tables = tables,
                                           .config_bytes = sizeof(chl_compress_config),
                                           .open = open_stage,
                                           .close = close_stage};
