/* The public plans: a pipeline from an array, through one operator, to an array. */
#include "chirpline/plan.h"

#include "core/memory.h"
#include "core/text.h"
#include "io/gain.h"
#include "jobs/focus_pipeline.h"
#include "jobs/radar_file.h"
#include "stream/executor.h"

struct chl_plan {
    chl_options *radar_options;
    chl_radar radar;
    float *gain;
    chl_focus_pipeline pipeline;
    chl_schedule schedule;
    chl_executor *executor;
    chl_array input, output; /* of the call in progress */
};

static chl_status check_array(const char *role, const chl_array *array, const chl_array *planned,
                              chl_error *error) {
    if (!array || !array->data)
        return chl_fail(error, CHL_INVALID, "the %s has no data", role);
    if (array->type != planned->type || array->rows != planned->rows || array->channels != 1 ||
        array->columns != planned->columns || array->row_bytes < planned->row_bytes)
        return chl_fail(error, CHL_INVALID,
                        "the %s must be %s, %ld x 1 x %ld, with rows of %ld bytes or more; found "
                        "type %d, %ld x %ld x %ld, and %ld bytes",
                        role, chl_type_name(planned->type), (long)planned->rows,
                        (long)planned->columns, (long)planned->row_bytes, array->type,
                        (long)array->rows, (long)array->channels, (long)array->columns,
                        (long)array->row_bytes);
    return CHL_OK;
}

static chl_status plan_focus(chl_plan *plan, const chl_options *options, const chl_array *input,
                             chl_error *error) {
    static const chl_option *const tables[] = {chl_focus_options, chl_device_options,
                                               chl_radar_options, NULL};
    chl_focus_pipeline *pipeline = &plan->pipeline;
    CHL_TRY(chl_tables_check(tables, options, error));
    CHL_TRY(chl_table_bind(chl_focus_options, options, &pipeline->focus, error));
    CHL_TRY(chl_radar_gather(NULL, NULL, options, &plan->radar_options, &plan->radar, error));
    if (plan->radar.pulse_gain_db)
        CHL_TRY(chl_gain_read(plan->radar.pulse_gain_db, input->rows, &plan->gain, error));
    CHL_TRY(chl_device_open(options, &pipeline->device, error));
    pipeline->source =
        (chl_source_config){.shape = chl_array_view(NULL, input->type, input->rows, input->columns),
                            .array = &plan->input,
                            .gain = plan->gain,
                            .radar = &plan->radar};
    pipeline->sink.array = &plan->output;
    CHL_TRY(chl_focus_pipeline_compile(pipeline, &plan->schedule, error));
    return chl_executor_create(&plan->schedule, &pipeline->device, NULL, NULL, &plan->executor,
                               error);
}

chl_status chl_plan_create(const char *name, const chl_options *options, const chl_array *input,
                           chl_plan **plan, chl_error *error) {
    *plan = NULL;
    if (!name || !chl_text_same_name(name, chl_focus_operator.name))
        return chl_fail(error, CHL_INVALID, "no operator is called \"%.80s\"; there is %s",
                        name ? name : "", chl_focus_operator.name);
    if (!input || input->type < CHL_CI8 || input->type > CHL_CF32 || input->channels != 1 ||
        input->rows < 1 || input->rows > INT32_MAX || input->columns < 1 ||
        input->columns > INT32_MAX)
        return chl_fail(
            error, CHL_INVALID,
            "the input must be complex, with one channel, and 1 to 2^31 - 1 rows and columns");
    chl_plan *self = chl_alloc(1, sizeof *self, error);
    const chl_status status = self ? plan_focus(self, options, input, error) : CHL_FAILED;
    if (status == CHL_OK)
        *plan = self;
    else
        chl_plan_destroy(self);
    return status;
}

chl_array chl_plan_output(const chl_plan *plan) {
    const chl_stripmap *stripmap = chl_focus_plan_of(&plan->schedule);
    return chl_array_view(NULL, CHL_CF32, stripmap->rows, stripmap->columns);
}

chl_grid chl_plan_grid(const chl_plan *plan) {
    return chl_focus_plan_of(&plan->schedule)->grid;
}

chl_status chl_plan_execute(chl_plan *plan, const chl_array *input, const chl_array *output,
                            chl_error *error) {
    const chl_array image = chl_plan_output(plan);
    CHL_TRY(check_array("input", input, &plan->pipeline.source.shape, error));
    CHL_TRY(check_array("output", output, &image, error));
    plan->input = *input;
    plan->output = *output;
    return chl_executor_run(plan->executor, error);
}

void chl_plan_destroy(chl_plan *plan) {
    if (!plan)
        return;
    chl_executor_destroy(plan->executor);
    chl_schedule_destroy(&plan->schedule);
    chl_free(plan->gain);
    chl_options_destroy(plan->radar_options);
    chl_free(plan);
}
