#include "nn/infer_backend.h"

#include "core/memory.h"
#include "core/module.h"
#include "nn/infer_rows.h"

#include <string.h>

typedef struct classifier {
    const chl_infer_plan *plan;
    const chl_context *context;
    const chl_infer_passes *passes;
    const chl_nn_engine *engine;
    void *state;
    chl_array input, output, tally; /* one row of bytes each, on the device */
    unsigned long long counts[];    /* the tally's copy on the host */
} classifier;

static chl_status gather(const chl_infer_gather *given, void *stream, chl_error *error) {
    (void)stream, (void)error;
    const chl_infer_gather pass = *given; /* which the stores cannot change, so they vectorise */
    const int64_t width = pass.rows.channels * pass.rows.columns;
    for (int64_t row = 0; row < pass.rows.rows; row++)
        for (int64_t i = 0; i < width; i++)
            pass.input[row * width + i] = chl_infer_value(&pass, row, i);
    return CHL_OK;
}

static chl_status scatter(const chl_infer_scatter *pass, void *stream, chl_error *error) {
    (void)stream, (void)error;
    const int64_t width = pass->rows.channels * pass->rows.columns;
    for (int64_t row = 0; row < pass->rows.rows; row++) {
        const float *scores = pass->output + row * width;
        memcpy(chl_array_row(&pass->rows, row), scores, (size_t)width * sizeof *scores);
        const int64_t winner = chl_infer_winner(scores, pass->label_count);
        pass->tally[CHL_TALLY_INPUTS]++;
        pass->tally[CHL_TALLY_GAPS] += *pass->gap;
        if (winner >= 0)
            pass->tally[CHL_TALLY_WINS + winner]++;
    }
    return CHL_OK;
}

static chl_status find_passes(const chl_device *device, const chl_infer_passes **passes,
                              chl_error *error) {
    static const chl_infer_passes cpu = {gather, scatter};
    const void *table = &cpu;
    if (device->gpu)
        CHL_TRY(
            chl_module_symbol(CHL_CUDA_MODULE, CHL_CUDA_PACKAGE, "chl_infer_cuda", &table, error));
    *passes = table;
    return CHL_OK;
}

static chl_space space_of(const classifier *self) {
    return self->context->device.gpu ? CHL_SPACE_GPU : CHL_SPACE_HOST;
}

static chl_status clear(const classifier *self, const chl_array *bytes, chl_error *error) {
    const chl_gpu *gpu = self->context->device.gpu;
    if (!gpu) {
        memset(bytes->data, 0, (size_t)bytes->columns);
        return CHL_OK;
    }
    CHL_TRY(gpu->clear(bytes, self->context->stream, error));
    return gpu->stream_finish(self->context->stream, error);
}

static chl_status allocate(classifier *self, int64_t count, size_t item_bytes, chl_array *bytes,
                           chl_error *error) {
    *bytes = chl_array_view(NULL, CHL_U8, 1, count * (int64_t)item_bytes);
    CHL_TRY(chl_device_alloc(&self->context->device, space_of(self), (size_t)bytes->columns,
                             &bytes->data, error));
    return clear(self, bytes, error);
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    const chl_infer_plan *plan = planned;
    const chl_network *network = plan->network;
    const size_t entries = CHL_TALLY_WINS + json_array_size(plan->labels);
    classifier *self = *state = chl_alloc(1, sizeof *self + entries * sizeof *self->counts, error);
    if (!self)
        return CHL_FAILED;
    self->plan = plan;
    self->context = context;
    if (plan->warning)
        chl_context_warn(context, plan->warning);
    CHL_TRY(find_passes(&context->device, &self->passes, error));
    CHL_TRY(chl_nn_engine_find(&context->device, &self->engine, error));
    CHL_TRY(
        allocate(self, chl_nn_shape_count(&network->input), sizeof(float), &self->input, error));
    CHL_TRY(
        allocate(self, chl_nn_shape_count(&network->output), sizeof(float), &self->output, error));
    CHL_TRY(allocate(self, (int64_t)entries, sizeof *self->counts, &self->tally, error));
    return self->engine->create(network, plan->precision, context, &self->state, error);
}

/* A batch that is not full runs with what the last one left in the rest of it. */
static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    const classifier *self = state;
    const chl_infer_plan *plan = self->plan;
    for (int64_t first = 0; first < chl_rows_of(out); first += plan->batch) {
        const int64_t count = chl_min(plan->batch, chl_rows_of(out) - first);
        const chl_infer_gather before = {chl_array_rows(in->fields, first, count * plan->window),
                                         plan->scale, plan->offset, self->input.data};
        const chl_infer_scatter after = {
            self->output.data, chl_array_rows(out->fields, first, count),
            (int64_t)json_array_size(plan->labels), parameters, self->tally.data};
        CHL_TRY(self->passes->gather(&before, context->stream, error));
        CHL_TRY(self->engine->run(self->state, context, self->input.data, self->output.data, 0,
                                  plan->network->layer_count, error));
        CHL_TRY(self->passes->scatter(&after, context->stream, error));
    }
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    classifier *self = state;
    const chl_gpu *gpu = self->context->device.gpu;
    chl_array counts = self->tally;
    counts.data = self->counts;
    if (!gpu)
        chl_array_copy(&counts, &self->tally);
    else if (gpu->copy(&counts, &self->tally, self->context->stream, NULL) != CHL_OK ||
             gpu->stream_finish(self->context->stream, NULL) != CHL_OK)
        return;
    chl_results_count(results, "inputs", (double)self->counts[CHL_TALLY_INPUTS]);
    chl_results_count(results, "inputs_with_gaps", (double)self->counts[CHL_TALLY_GAPS]);
    if (!self->plan->labels)
        return;
    chl_results wins = chl_results_group(results, "wins");
    for (size_t i = 0; i < json_array_size(self->plan->labels); i++)
        chl_results_count(&wins, json_string_value(json_array_get(self->plan->labels, i)),
                          (double)self->counts[CHL_TALLY_WINS + i]);
}

/* One that fails here will fail the first frame. */
static void reset(void *state) {
    const classifier *self = state;
    (void)clear(self, &self->tally, NULL);
}

static void destroy(void *state) {
    classifier *self = state;
    if (self->state)
        self->engine->destroy(self->state);
    void *const owned[] = {self->input.data, self->output.data, self->tally.data};
    for (size_t i = 0; i < CHL_COUNT(owned); i++)
        chl_device_free(&self->context->device, space_of(self), owned[i]);
    chl_free(self);
}

const chl_backend chl_infer_backend = {
    .create = create, .execute = execute, .report = report, .reset = reset, .destroy = destroy};

chl_status chl_infer_find_cuda(const chl_backend **backend, chl_error *error) {
    chl_device device = {0};
    int count;
    const chl_nn_engine *engine;
    *backend = &chl_infer_backend;
    CHL_TRY(chl_device_find_gpus(&device.gpu, &count, error));
    return chl_nn_engine_find(&device, &engine, error);
}
