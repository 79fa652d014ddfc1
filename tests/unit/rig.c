#include "rig.h"

#include "check.h"
#include "mock_gpu.h"

#include "jobs/bench_stream.h"

#include <stdio.h>

chl_operator rig_scale, rig_add;

static chl_status launch(void *state, chl_context *context, const chl_frame *in,
                         const chl_frame *out, const void *parameters, chl_error *error) {
    (void)error;
    return mock_launch(chl_add_operator.cpu, state, context, in, *(const int *)state, out, 1,
                       parameters);
}

static chl_status find_mock(const chl_backend **backend, chl_error *error) {
    static const chl_backend mock = {.create = chl_create_stateless, .execute = launch};
    (void)error;
    *backend = &mock;
    return CHL_OK;
}

static rig only;

static void clear(void) {
    chl_schedule_destroy(&only.schedule);
    json_decref(only.summary);
    memset(&only, 0, sizeof only);
}

rig *rig_start(int workers) {
    if (!rig_add.name)
        atexit(clear);
    clear();
    rig_scale = chl_scale_operator;
    rig_add = chl_add_operator;
    rig_scale.cuda = rig_add.cuda = find_mock;
    only.graph = (chl_graph){only.stages, only.edges, only.groups, .group_count = 2};
    only.groups[0] = (chl_group){"main", .workers = workers};
    only.groups[1] = (chl_group){"other", .workers = workers};
    return &only;
}

int rig_stage(rig *self, const chl_operator *op, const char *words, bool on_gpu) {
    const int index = self->graph.stage_count++;
    assert_true(op->config_bytes <= sizeof self->configs[index]);
    snprintf(self->names[index].text, sizeof self->names[index].text, "s%d", index);
    self->stages[index] =
        (chl_stage){op, &self->configs[index], on_gpu, .name = self->names[index].text};
    if (op->options) {
        chl_options *options = options_from(words);
        assert_ok(chl_table_bind(op->options, options, &self->configs[index], &last_error));
        chl_options_destroy(options);
    }
    return index;
}

static chl_status plan(const void *config, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    (void)error;
    memcpy(planned, config, sizeof(void *));
    *layout->out = *in;
    return CHL_OK;
}

static chl_status keep(void *state, chl_context *context, const chl_frame *in, const chl_frame *out,
                       const void *parameters, chl_error *error) {
    (void)out, (void)parameters;
    kept *self = *(kept **)state;
    const chl_array *samples = &in->fields[CHL_FIELD_SAMPLES];
    if (in->first_row + samples->rows > RIG_ROWS || self->count == RIG_ROWS)
        return chl_fail(error, CHL_FAILED, "too many rows to keep");
    for (int64_t row = 0; row < samples->rows; row++)
        self->values[in->first_row + row] = *(const float *)chl_array_row(samples, row);
    self->clock_s[self->count] = chl_context_now_s(context);
    self->frames[self->count++] = *in;
    self->rows += samples->rows;
    return CHL_OK;
}

static chl_status note_flush(void *state, chl_error *error) {
    (void)error;
    (*(kept **)state)->flushed = true;
    return CHL_OK;
}

int rig_keep(rig *self, kept *into) {
    static const chl_backend cpu = {
        .create = chl_create_stateless, .execute = keep, .flush = note_flush};
    static const chl_operator op = {CHL_OPERATOR("keep"), CHL_SINK_PORTS,
                                    .plan_bytes = sizeof(void *), .plan = plan, .cpu = &cpu};
    memset(into, 0, sizeof *into);
    self->configs[self->graph.stage_count].pointer = into;
    return rig_stage(self, &op, "", false);
}

static chl_status call_hook(void *state, chl_context *context, const chl_frame *in,
                            const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters;
    chl_array_copy(&out->fields[CHL_FIELD_SAMPLES], &in->fields[CHL_FIELD_SAMPLES]);
    return (*(rig_hook **)state)(context, in, error);
}

int rig_hooked(rig *self, rig_hook *hook) {
    static const chl_backend cpu = {.create = chl_create_stateless, .execute = call_hook};
    static const chl_operator op = {CHL_OPERATOR("hooked"), CHL_FILTER_PORTS,
                                    .plan_bytes = sizeof(void *), .plan = plan, .cpu = &cpu};
    self->configs[self->graph.stage_count].hook = hook;
    return rig_stage(self, &op, "", false);
}

chl_edge *rig_link(rig *self, int from, int to, int to_port, chl_policy policy, int depth) {
    chl_edge *edge = &self->edges[self->graph.edge_count++];
    *edge = (chl_edge){from, 0, to, to_port, policy, .depth = depth};
    return edge;
}

chl_status rig_compile(rig *self) {
    chl_schedule_destroy(&self->schedule);
    return chl_schedule_compile(&self->graph, &self->schedule, &last_error);
}

chl_status rig_run(rig *self) {
    CHL_TRY(rig_compile(self));
    json_decref(self->summary);
    self->summary = json_pack("{s:[]}", "warnings");
    chl_report report = {&self->observer, json_object_get(self->summary, "warnings")};
    chl_executor *executor;
    CHL_TRY(chl_executor_create(&self->schedule, &mock_device, &self->settings, &report, &executor,
                                &last_error));
    self->executor = executor;
    const chl_status status = chl_executor_run(executor, &last_error);
    chl_executor_review(executor);
    if (status == CHL_OK)
        chl_executor_summarise(executor, self->summary);
    chl_executor_destroy(executor);
    return status;
}

double rig_number(const rig *self, const char *path) {
    const double number = chl_number_at(self->summary, path);
    require(!isnan(number), "the summary has no number at %s", path);
    return number;
}

bool rig_warned(const rig *self, const char *words) {
    const json_t *warnings = json_object_get(self->summary, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (strstr(json_string_value(json_array_get(warnings, i)), words))
            return true;
    return false;
}
