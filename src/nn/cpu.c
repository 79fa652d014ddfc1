#include "nn/cpu.h"

#include "core/memory.h"
#include "nn/plain.h"

typedef struct engine {
    const chl_network *network;
    char *work;
} engine;

size_t chl_nn_scratch_bytes(const chl_network *network) {
    (void)network;
    return 0;
}

size_t chl_nn_state_bytes(const chl_network *network) {
    return sizeof(engine) + network->work_bytes;
}

static chl_status create(const chl_network *network, chl_nn_precision precision,
                         chl_context *context, void **state, chl_error *error) {
    (void)precision, (void)context;
    engine *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->network = network;
    self->work = chl_alloc(1, network->work_bytes, error);
    return self->work ? CHL_OK : CHL_FAILED;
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

static chl_status run(void *state, chl_context *context, const float *input, float *output,
                      int first, int end, chl_error *error) {
    (void)context, (void)error;
    const engine *self = state;
    for (int index = first; index < end; index++) {
        const chl_nn_layer *layer = &self->network->layers[index];
        const void *in[CHL_NN_OPERANDS];
        for (int i = 0; i < CHL_NN_OPERANDS; i++)
            in[i] = operand(self, layer->in[i], input, output);
        chl_nn_plain(layer, in, written(self, layer->out, output));
    }
    return CHL_OK;
}

static chl_status describe(void *state, chl_context *context, const float *input, float *output,
                           int layer, chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                           chl_error *error) {
    (void)state, (void)context, (void)input, (void)output, (void)layer, (void)error;
    launches[0] = (chl_nn_launch){.name = "plain", .blocks = 1, .at_once = 1};
    *count = 1;
    return CHL_OK;
}

static void destroy(void *state) {
    engine *self = state;
    chl_free(self->work);
    chl_free(self);
}

const chl_nn_engine chl_nn_cpu_engine = {create, run, describe, destroy};
