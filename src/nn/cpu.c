#include "nn/cpu.h"

#include "core/memory.h"
#include "core/module.h"
#include "device/simd.h"
#include "nn/binary_cpu.h"
#include "nn/cpu_step.h"

#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

/* A step that costs less, some 20 microseconds, is over before other workers could help. */
#define LEAST_SHARED_COST 1e6

typedef struct engine {
    const chl_network *network;
    chl_nn_step *steps;
    char *work;
    chl_nn_job tools; /* what all jobs have in common */
} engine;

static chl_nn_step plan(const chl_nn_layer *layer, int workers) {
    switch (layer->kind) {
    case CHL_LAYER_CONVOLUTION:
        return chl_nn_plan_convolution(layer, workers);
    case CHL_LAYER_PRODUCT:
        return chl_nn_plan_product(layer);
    case CHL_LAYER_POOLING:
        return chl_nn_plan_pooling(layer);
    case CHL_LAYER_MAP:
        return chl_nn_plan_map(layer);
    case CHL_LAYER_ALONG:
        return chl_nn_plan_along(layer);
    case CHL_LAYER_BINARY: /* runs its own loop */
        break;
    }
    return (chl_nn_step){
        .layer = layer,
        .method = "popcount",
        .items = chl_nn_binary_items(layer, workers),
        .cost = INFINITY,
        .scratch_floats = chl_ceil_div((int64_t)chl_nn_binary_scratch_bytes(layer), sizeof(float))};
}

static size_t scratch_bytes_of(const chl_nn_step *step) {
    return (size_t)chl_nn_whole_vectors(step->scratch_floats) * sizeof(float) +
           (step->uses_blas ? CHL_BLAS_ROOM_BYTES : 0);
}

size_t chl_nn_scratch_bytes(const chl_network *network) {
    size_t most = 0;
    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_step step = plan(&network->layers[i], 1);
        most = scratch_bytes_of(&step) > most ? scratch_bytes_of(&step) : most;
    }
    return most;
}

size_t chl_nn_state_bytes(const chl_network *network) {
    size_t bytes = sizeof(engine) + network->work_bytes;
    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_step step = plan(&network->layers[i], 1);
        bytes += sizeof step + (size_t)step.offset_count * sizeof *step.offsets +
                 (size_t)step.weight_count * sizeof *step.weights;
    }
    return bytes;
}

static void *written(const engine *self, int index, float *output) {
    const chl_nn_value *value = &self->network->values[index];
    return value->place == CHL_PLACE_OUTPUT ? (void *)output : self->work + value->offset;
}

static const void *operand(const engine *self, int index, const float *input, float *output) {
    if (index == CHL_NN_NONE)
        return NULL;
    const chl_nn_value *value = &self->network->values[index];
    return value->place == CHL_PLACE_INPUT      ? input
           : value->place == CHL_PLACE_CONSTANT ? value->constant
                                                : written(self, index, output);
}

/* On x86, arithmetic on numbers below 1e-38 can take a hundred times as long, which would make the
 * latency depend on the data. So they count as 0 meanwhile. */
static void work_on(const chl_nn_job *job, int64_t first, int64_t end, void *scratch) {
#ifdef __x86_64__
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    for (int64_t item = first; item < end; item++)
        job->step->work(job, item, scratch);
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
}

static void work_on_one(const void *job, int64_t item, void *scratch) {
    work_on(job, item, item + 1, scratch);
}

static void work_on_all(const void *job, int64_t item, void *scratch) {
    work_on(job, item, ((const chl_nn_job *)job)->step->items, scratch);
}

static bool is_shared(const chl_nn_step *step) {
    return step->cost >= LEAST_SHARED_COST;
}

static chl_status run(void *state, chl_context *context, const float *input, float *output,
                      int first, int end, chl_error *error) {
    (void)error;
    const engine *self = state;
    chl_nn_job job = self->tools;
    for (job.step = self->steps + first; job.step < self->steps + end; job.step++) {
        const chl_nn_layer *layer = job.step->layer;
        const void *in[CHL_NN_OPERANDS];
        for (int i = 0; i < CHL_NN_OPERANDS; i++)
            job.in[i] = in[i] = operand(self, layer->in[i], input, output);
        job.out = written(self, layer->out, output);
        if (layer->kind == CHL_LAYER_BINARY)
            chl_nn_binary_run(layer, in, job.out, context);
        else if (is_shared(job.step))
            chl_parallel_for(context, job.step->items, work_on_one, &job);
        else
            chl_parallel_for(context, 1, work_on_all, &job);
    }
    return CHL_OK;
}

static chl_status load_blas(engine *self, chl_error *error) {
    const void *module = NULL;
    CHL_TRY(chl_module_symbol("blas", "libopenblas-dev", "chl_blas_module", &module, error));
    self->tools.blas = module;
    self->tools.blas->start();
    return CHL_OK;
}

static chl_status create_step(engine *self, int index, int workers, chl_error *error) {
    chl_nn_step *step = &self->steps[index];
    *step = plan(&self->network->layers[index], workers);
    if (step->uses_blas && !self->tools.blas)
        CHL_TRY(load_blas(self, error));
    if (!step->prepare)
        return CHL_OK;
    if (!(step->offsets = chl_alloc((size_t)step->offset_count, sizeof *step->offsets, error)) ||
        !(step->weights = chl_alloc((size_t)step->weight_count, sizeof *step->weights, error)))
        return CHL_FAILED;
    step->prepare(step, operand(self, step->layer->in[CHL_NN_WEIGHTS], NULL, NULL));
    return CHL_OK;
}

/* Touches every page of data and code that a run needs, and starts OpenMP's threads. */
static chl_status warm_up(engine *self, chl_context *context, chl_error *error) {
    const chl_network *network = self->network;
    const int64_t inputs = chl_nn_whole_vectors(chl_nn_shape_count(&network->input));
    float *floats =
        chl_alloc((size_t)(inputs + chl_nn_shape_count(&network->output)), sizeof *floats, error);
    if (!floats)
        return CHL_FAILED;
    memset(context->scratch, 0, (size_t)context->device.threads * context->scratch_bytes);
    const chl_status status =
        run(self, context, floats, floats + inputs, 0, network->layer_count, error);
    chl_free(floats);
    return status;
}

static chl_status create(const chl_network *network, chl_nn_precision precision,
                         chl_context *context, void **state, chl_error *error) {
    (void)precision;
    engine *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    const chl_simd simd = chl_simd_best();
    self->network = network;
    self->tools.windows = CHL_SIMD_VARIANT(chl_nn_windows, simd);
    self->tools.rows = CHL_SIMD_VARIANT(chl_nn_rows, simd);
    if (!(self->work = chl_alloc(1, network->work_bytes, error)) ||
        !(self->steps = chl_alloc((size_t)network->layer_count, sizeof *self->steps, error)))
        return CHL_FAILED;
    for (int i = 0; i < network->layer_count; i++)
        CHL_TRY(create_step(self, i, context->device.threads, error));
    return warm_up(self, context, error);
}

static chl_status describe(void *state, chl_context *context, const float *input,
                           float *output, // NOLINT(readability-non-const-parameter)
                           int layer, chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                           chl_error *error) {
    (void)input, (void)output, (void)error;
    const chl_nn_step *step = &((const engine *)state)->steps[layer];
    launches[0] = (chl_nn_launch){.blocks = is_shared(step) ? step->items : 1,
                                  .at_once = context->device.threads};
    snprintf(launches[0].name, sizeof launches[0].name, "%s", step->method);
    *count = 1;
    return CHL_OK;
}

static void destroy(void *state) {
    engine *self = state;
    for (int i = 0; self->steps && i < self->network->layer_count; i++) {
        chl_free(self->steps[i].offsets);
        chl_free(self->steps[i].weights);
    }
    chl_free(self->steps);
    chl_free(self->work);
    chl_free(self);
}

const chl_nn_engine chl_nn_cpu_engine = {create, run, describe, destroy};
