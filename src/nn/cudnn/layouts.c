/* Tensor cores want an image's channels last, and otherwise cuDNN transposes around every
 * convolution. So with TF32, a value lies that way if only convolutions and poolings touch it, and
 * they all see the same image in it. */
#include "nn/cudnn/step.h"

#include "core/memory.h"

/* What the layers so far see in a value. */
typedef struct sight {
    int64_t channels, positions;
    bool flat;
} sight;

static void see(sight *value, int64_t channels, int64_t positions) {
    value->flat |= !channels || (value->channels &&
                                 (value->channels != channels || value->positions != positions));
    value->channels = channels;
    value->positions = positions;
}

static void look(const chl_nn_step *step, sight *values) {
    const chl_nn_layer *layer = step->layer;
    const bool pools = layer->kind == CHL_LAYER_POOLING;
    const bool slides = pools || layer->kind == CHL_LAYER_CONVOLUTION;
    const chl_nn_window *window = pools ? &layer->pooling.window : &layer->convolution.window;
    const chl_nn_epilogue out = slides ? chl_nn_step_epilogue(step, NULL) : (chl_nn_epilogue){0};
    see(&values[layer->out], out.channels, out.positions);
    for (int i = 0; i < CHL_NN_OPERANDS; i++) {
        if (layer->in[i] == CHL_NN_NONE)
            continue;
        if (slides && i == CHL_NN_INPUT)
            see(&values[layer->in[i]], window->channels, chl_nn_volume(window->in));
        else
            see(&values[layer->in[i]], i == CHL_NN_ADDEND ? out.channels : 0, out.positions);
    }
}

static bool is_last(const chl_network *network, const sight *values, int index) {
    return index != CHL_NN_NONE && network->values[index].place == CHL_PLACE_WORK &&
           !values[index].flat;
}

chl_status chl_nn_choose_layouts(const chl_network *network, chl_nn_precision precision,
                                 chl_nn_step *steps, chl_error *error) {
    sight *values = chl_alloc((size_t)network->value_count + 1, sizeof *values, error);
    if (!values)
        return CHL_FAILED;
    for (int i = 0; i < network->layer_count; i++)
        look(&steps[i], values);
    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_layer *layer = &network->layers[i];
        if (layer->kind == CHL_LAYER_PRODUCT)
            steps[i].last = (chl_nn_layouts){true, true, true};
        else if (precision == CHL_NN_TF32)
            steps[i].last = (chl_nn_layouts){is_last(network, values, layer->in[CHL_NN_INPUT]),
                                             is_last(network, values, layer->in[CHL_NN_ADDEND]),
                                             is_last(network, values, layer->out)};
    }
    chl_free(values);
    return CHL_OK;
}
