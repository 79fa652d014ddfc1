/* Ready-made pipelines, whose stages are in a row. */
#include "jobs/pipeline.h"

static chl_status add_chain(chl_pipeline *self, const chl_stage_type *const *types,
                            void *const *configs, int count, int depth, const chl_options *options,
                            chl_error *error) {
    for (int i = 0; i < count; i++) {
        const chl_placement placement = {.device =
                                             chl_options_find(options, "device") ? NULL : "cpu",
                                         .opened = configs ? configs[i] : NULL};
        CHL_TRY(chl_pipeline_add(self, types[i]->op->name, types[i], options, &placement, error));
        if (i)
            CHL_TRY(
                chl_pipeline_link(self, (chl_edge){.from = i - 1, .to = i, .depth = depth}, error));
    }
    return chl_pipeline_compile(self, error);
}

chl_status chl_pipeline_run_opened(const chl_stage_type *const *types, void *const *configs,
                                   int count, int depth, const chl_options *options,
                                   chl_report *report, json_t *result, chl_error *error) {
    chl_pipeline *self;
    chl_status status = chl_pipeline_create(options, report, &self, error);
    if (status == CHL_OK)
        status = add_chain(self, types, configs, count, depth, options, error);
    if (status == CHL_OK)
        status = chl_pipeline_run(self, result, error);
    chl_pipeline_destroy(self);
    return status;
}

chl_status chl_pipeline_run_chain(const chl_stage_type *const *types, int count, int depth,
                                  const chl_options *options, chl_report *report, json_t *result,
                                  chl_error *error) {
    return chl_pipeline_run_opened(types, NULL, count, depth, options, report, result, error);
}
