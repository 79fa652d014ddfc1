/* A network on a GPU: its memory, and a step for each layer. step.h has a map of the files. */
#include "nn/cudnn/step.h"

#include "core/memory.h"
#include "core/module.h"
#include "device/limits_cuda.h"

#include <pthread.h>

typedef struct instance {
    const chl_network *network;
    chl_nn_bench bench;
    chl_nn_step *steps;
    char *memory;    /* on the GPU: the workspace, and then the constants */
    size_t *offsets; /* of the values that are there */
} instance;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static chl_nn_handles *idle_handles;

static chl_nn_handles *take_handles(int device, chl_error *error) {
    pthread_mutex_lock(&lock);
    chl_nn_handles **link = &idle_handles;
    while (*link && (*link)->device != device)
        link = &(*link)->next;
    chl_nn_handles *handles = *link;
    if (handles)
        *link = handles->next;
    pthread_mutex_unlock(&lock);
    if (!handles && (handles = chl_alloc(1, sizeof *handles, error)))
        handles->device = device;
    return handles;
}

static void return_handles(chl_nn_handles *handles) {
    pthread_mutex_lock(&lock);
    handles->next = idle_handles;
    idle_handles = handles;
    pthread_mutex_unlock(&lock);
}

static size_t aligned(size_t bytes) {
    return chl_round_up(bytes, CHL_NN_ALIGNMENT);
}

/* It starts as zeros, for the trials to read. */
static chl_status allocate(const instance *self, size_t bytes, char **memory, chl_error *error) {
    bytes = aligned(bytes + 1);
    if (chl_cuda_status(cudaMalloc((void **)memory, bytes), "allocate", NULL) != CHL_OK) {
        *memory = NULL;
        return chl_fail(error, CHL_FAILED, "cannot allocate %.1f MiB of GPU memory for a network",
                        (double)bytes / (double)CHL_MIB);
    }
    return chl_cuda_status(cudaMemsetAsync(*memory, 0, bytes, self->bench.stream), "clear memory",
                           error);
}

static chl_status place_values(instance *self, chl_error *error) {
    const chl_network *network = self->network;
    const chl_nn_value *values = network->values;
    size_t bytes = aligned(network->work_bytes);
    for (int i = 0; i < network->value_count; i++) {
        const bool is_constant = values[i].place == CHL_PLACE_CONSTANT;
        self->offsets[i] = is_constant ? bytes : values[i].offset;
        bytes += is_constant ? aligned(values[i].bytes) : 0;
    }
    CHL_TRY(allocate(self, bytes, &self->memory, error));
    for (int i = 0; i < network->value_count; i++)
        if (values[i].place == CHL_PLACE_CONSTANT && values[i].bytes)
            CHL_CUDA_TRY(cudaMemcpyAsync(self->memory + self->offsets[i], values[i].constant,
                                         values[i].bytes, cudaMemcpyHostToDevice,
                                         self->bench.stream),
                         "take a network's weights", error);
    return CHL_OK;
}

static void *address_of(const instance *self, int value, const float *input, float *output) {
    if (value == CHL_NN_NONE)
        return NULL;
    const chl_nn_place place = self->network->values[value].place;
    if (place == CHL_PLACE_INPUT || place == CHL_PLACE_OUTPUT)
        return place == CHL_PLACE_INPUT ? (void *)input : output;
    return self->memory + self->offsets[value];
}

static chl_nn_operands operands_of(const instance *self, int index, const float *input,
                                   float *output) {
    const chl_nn_layer *layer = &self->network->layers[index];
    chl_nn_operands operands = {.out = address_of(self, layer->out, input, output)};
    for (int i = 0; i < CHL_NN_OPERANDS; i++)
        operands.in[i] = address_of(self, layer->in[i], input, output);
    return operands;
}

static chl_status run(void *state, chl_context *context, const float *input, float *output,
                      int first, int end, chl_error *error) {
    (void)context;
    const instance *self = state;
    for (int i = first; i < end; i++) {
        const chl_nn_operands operands = operands_of(self, i, input, output);
        CHL_TRY(chl_nn_step_enqueue(&self->steps[i], &operands, error));
    }
    return CHL_OK;
}

/* It ends with a whole run, so that no kernel is left to load when the first frame comes. */
static chl_status choose_methods(instance *self, const float *input, float *output,
                                 chl_error *error) {
    size_t scratch_bytes = 0;
    for (int i = 0; i < self->network->layer_count; i++) {
        chl_nn_step *step = &self->steps[i];
        const chl_nn_operands operands = operands_of(self, i, input, output);
        if (step->layer->kind == CHL_LAYER_CONVOLUTION || step->layer->kind == CHL_LAYER_PRODUCT)
            CHL_TRY(chl_nn_step_search(step, &operands, error));
        if (step->scratch_bytes > scratch_bytes)
            scratch_bytes = step->scratch_bytes;
    }
    CHL_TRY(chl_nn_bench_resize(&self->bench, scratch_bytes, error));
    CHL_TRY(run(self, NULL, input, output, 0, self->network->layer_count, error));
    return chl_cuda_status(cudaStreamSynchronize(self->bench.stream), "run a network", error);
}

static void release(void *memory) {
    if (memory)
        chl_cuda_status(cudaFree(memory), "free memory", NULL);
}

static chl_status plan(instance *self, chl_error *error) {
    const chl_network *network = self->network;
    for (int i = 0; i < network->layer_count; i++)
        self->steps[i] = (chl_nn_step){.layer = &network->layers[i], .bench = &self->bench};
    CHL_TRY(chl_nn_choose_layouts(network, self->bench.precision, self->steps, error));
    const size_t input_bytes = aligned(sizeof(float) * (size_t)chl_nn_shape_count(&network->input));
    const size_t output_bytes = sizeof(float) * (size_t)chl_nn_shape_count(&network->output);
    char *ends; /* an input and an output for the trials */
    chl_status status = allocate(self, input_bytes + output_bytes, &ends, error);
    if (status == CHL_OK)
        status = choose_methods(self, (float *)ends, (float *)(ends + input_bytes), error);
    release(ends);
    return status;
}

static chl_status create(const chl_network *network, chl_nn_precision precision,
                         chl_context *context, void **state, chl_error *error) {
    chl_cuda_limits limits;
    instance *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->network = network;
    CHL_CUDA_TRY(cudaSetDevice(context->device.index), "be selected", error);
    CHL_TRY(chl_cuda_limits_of(&context->device, &limits, error));
    self->bench = (chl_nn_bench){
        .precision = precision, .sms = limits.multiprocessors, .stream = context->stream};
    if (!(self->bench.handles = take_handles(context->device.index, error)) ||
        !(self->steps = chl_alloc((size_t)network->layer_count + 1, sizeof *self->steps, error)) ||
        !(self->offsets = chl_alloc((size_t)network->value_count + 1, sizeof(size_t), error)))
        return CHL_FAILED;
    CHL_TRY(place_values(self, error));
    return plan(self, error);
}

static chl_status describe(void *state, chl_context *context, const float *input, float *output,
                           int layer, chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                           chl_error *error) {
    (void)context;
    const instance *self = state;
    const chl_nn_operands operands = operands_of(self, layer, input, output);
    return chl_nn_step_describe(&self->steps[layer], &operands, launches, count, error);
}

static void destroy(void *state) {
    instance *self = state;
    for (int i = 0; self->steps && i < self->network->layer_count; i++)
        chl_nn_step_release(&self->steps[i]);
    release(self->bench.scratch);
    release(self->memory);
    if (self->bench.handles)
        return_handles(self->bench.handles);
    chl_free(self->steps);
    chl_free(self->offsets);
    chl_free(self);
}

CHL_MODULE_EXPORT const chl_nn_engine chl_nn_cuda_engine = {create, run, describe, destroy};
