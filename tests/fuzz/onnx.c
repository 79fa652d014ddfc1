/* ONNX models: reading, writing back, compiling, and running those that are tiny. */
#include "targets.h"

#include "core/memory.h"
#include "nn/network.h"
#include "nn/plain.h"

#include <string.h>

enum { MAX_BYTES = 1 << 20, MAX_OPERATIONS = 1 << 20 }; /* of a network that is run */

/* What was written can be read, and is then written as the same bytes. */
static void write_back(const chl_nn_model *model) {
    chl_error error;
    void *first = NULL, *second = NULL;
    size_t first_size = 0, second_size = 0;
    if (chl_nn_model_encode(model, &first, &first_size, &error) != CHL_OK)
        return;
    chl_nn_model again;
    if (chl_nn_model_read(fuzz_save(first, first_size), &again, &error) == CHL_OK) {
        insist(chl_nn_model_encode(&again, &second, &second_size, &error) == CHL_OK);
        insist(first_size == second_size && !memcmp(first, second, first_size));
    } else { /* escapes lengthen names */
        insist(strstr(error.message, "bytes in a name"));
    }
    chl_nn_model_release(&again);
    chl_free(first);
    chl_free(second);
}

static bool is_tiny(const chl_network *network) {
    double bytes = network->bytes;
    for (int i = 0; i < network->value_count; i++)
        bytes += (double)network->values[i].bytes;
    return bytes <= MAX_BYTES && network->operations <= MAX_OPERATIONS;
}

/* Each value gets a block of its exact size, so that AddressSanitizer sees any step outside it. */
static void run(const chl_network *network) {
    float **values = calloc((size_t)network->value_count + 1, sizeof *values);
    insist(values);
    for (int i = 0; i < network->value_count; i++) {
        const chl_nn_value *value = &network->values[i];
        if (value->place == CHL_PLACE_NOWHERE)
            continue;
        if (value->place == CHL_PLACE_WORK)
            insist(value->offset + value->bytes <= network->work_bytes);
        values[i] = calloc(value->bytes ? value->bytes : 1, 1);
        insist(values[i]);
        if (value->place == CHL_PLACE_CONSTANT)
            memcpy(values[i], value->constant, value->bytes);
    }
    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_layer *layer = &network->layers[i];
        const void *in[CHL_NN_OPERANDS];
        for (int k = 0; k < CHL_NN_OPERANDS; k++)
            in[k] = layer->in[k] == CHL_NN_NONE ? NULL : values[layer->in[k]];
        if (layer->kind != CHL_LAYER_BINARY)
            chl_nn_plain(layer, in, values[layer->out]);
    }
    for (int i = 0; i < network->value_count; i++)
        free(values[i]);
    free(values);
}

static void compile(const chl_nn_model *model, bool unfused) {
    chl_network_request request = {.unfused = unfused, .unpacked = unfused};
    if (model->input_count && model->inputs[0].shape.rank >= 0)
        request.input = model->inputs[0].shape;
    for (int axis = 0; axis < request.input.rank; axis++)
        if (request.input.sizes[axis] < 0)
            request.input.sizes[axis] = 2;
    chl_error error = {""};
    chl_network network = {0};
    if (chl_network_compile(model, &request, &network, &error) != CHL_OK)
        insist(*error.message);
    else if (is_tiny(&network))
        run(&network);
    chl_network_release(&network);
}

void fuzz_onnx(const uint8_t *data, size_t size) {
    chl_error error = {""};
    chl_nn_model model;
    if (chl_nn_model_read(fuzz_save(data, size), &model, &error) == CHL_OK) {
        write_back(&model);
        compile(&model, false);
        compile(&model, true);
    } else {
        insist(*error.message);
    }
    chl_nn_model_release(&model);
}
