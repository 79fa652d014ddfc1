#include "jobs/stage_record.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "device/context.h"
#include "io/recorder.h"
#include "io/write_behind.h"

#include <string.h>

typedef struct config {
    const char *output;
    chl_write_mode write_mode;
} config;

const chl_option chl_record_options[] = {
    {CHL_OPTION(config, output, PATH),
     "the recording, NAME.sigmf-meta, or - for bare samples on standard output", "FILE",
     .required = true},
    {CHL_OPTION(config, write_mode, CHOICE),
     "fast lets threads help with writing, as auto does from 0.5 GB/s; plain only ever appends",
     .choices = "auto|fast|plain", .fallback = "auto"},
    {0},
};

typedef struct sink_plan {
    config settings;
    chl_port port;
} sink_plan;

typedef struct sink {
    const sink_plan *plan;
    chl_recorder *recorder;
    bool bare, warned;
    int64_t dropped_frames;
    double write_s, slowest_write_s, sync_s;
} sink;

static chl_status plan_sink(const void *settings, const chl_port *in, void *planned,
                            chl_layout *layout, chl_error *error) {
    sink_plan *plan = planned;
    const chl_array *samples = &in->fields[CHL_FIELD_SAMPLES];
    *plan = (sink_plan){*(const config *)settings, *in};
    layout->state_bytes = CHL_RECORDER_BYTES + CHL_RECORDER_NOTE_BYTES +
                          (plan->settings.write_mode == CHL_WRITE_PLAIN ? 0 : CHL_BEHIND_BYTES);
    CHL_TRY(chl_recorder_check_port(plan->settings.output, in, error));
    layout->moved_bytes = 2 * (double)samples->rows * (double)chl_array_used_row_bytes(samples);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    sink *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    const sink_plan *plan = self->plan = planned;
    self->bare = !strcmp(plan->settings.output, "-");
    return chl_recorder_open_port(plan->settings.output, &plan->port, plan->settings.write_mode,
                                  context, &self->recorder, error);
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)out, (void)parameters;
    sink *self = state;
    if (self->bare && !self->warned &&
        (in->gap || in->mark_count || in->skipped || in->fields[CHL_FIELD_GAIN].type)) {
        self->warned = true;
        chl_context_warn(context, "bare samples cannot say where the stream has losses, restarts "
                                  "or gain; a .sigmf-meta output does");
    }
    const double start_s = chl_now_s();
    CHL_TRY(chl_recorder_take(self->recorder, in, error));
    const double taken_s = chl_now_s() - start_s;
    self->write_s += taken_s;
    self->slowest_write_s = chl_larger(self->slowest_write_s, taken_s);
    self->dropped_frames += in->skipped;
    if (chl_recorder_abandoned(self->recorder))
        chl_context_stop(context);
    return CHL_OK;
}

static chl_status flush(void *state, chl_error *error) {
    sink *self = state;
    const double start_s = chl_now_s();
    CHL_TRY(chl_recorder_commit(self->recorder, error));
    self->sync_s = chl_now_s() - start_s;
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const sink *self = state;
    const char *output = self->plan->settings.output;
    chl_results_text(results, "output", output);
    chl_recorder_summarise(self->recorder, results->object);
    chl_results_number(results, "dropped_frames", (double)self->dropped_frames);
    chl_results_number(results, "write_s", self->write_s);
    chl_results_number(results, "slowest_write_s", self->slowest_write_s);
    chl_results_number(results, "sync_s", self->sync_s);
    if (!self->bare && !json_integer_value(json_object_get(results->object, "rows")))
        chl_warn(results->report, "no samples came, so %s was not written", output);
    if (json_integer_value(json_object_get(results->object, "annotations")) == CHL_MAX_NOTES)
        chl_warn(results->report,
                 "%s has room for %d annotations, so its last one covers all further losses",
                 output, CHL_MAX_NOTES);
}

static void destroy(void *state) {
    sink *self = state;
    chl_recorder_close(self->recorder);
    chl_free(self);
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .flush = flush, .report = report, .destroy = destroy};

static const chl_operator record_operator = {
    CHL_OPERATOR("record"),
    .summary = "Records a stream as SigMF, with its losses as annotations.",
    CHL_SINK_PORTS,
    .blocking = true,
    .options = chl_record_options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(sink_plan),
    .plan = plan_sink,
    .cpu = &cpu,
};

const chl_stage_type chl_record_stage = {.op = &record_operator};
