#include "nn/compile.h"

chl_status chl_network_add_value(chl_network *network, size_t bytes, const void *constant,
                                 int *index, chl_error *error) {
    chl_nn_value *values = chl_arena_extend(&network->arena, network->values, network->value_count,
                                            sizeof *values, error);
    if (!values)
        return CHL_FAILED;
    network->values = values;
    *index = network->value_count++;
    values[*index] = (chl_nn_value){.place = constant ? CHL_PLACE_CONSTANT : CHL_PLACE_WORK,
                                    .bytes = bytes,
                                    .constant = constant};
    return CHL_OK;
}

void chl_network_release(chl_network *network) {
    chl_arena_release(&network->arena);
    *network = (chl_network){0};
}

static double count_taps(const chl_nn_window *window) {
    return (double)window->taps[0] * window->taps[1] * window->taps[2];
}

/* A map may see only a part of each value, or the same part many times. */
static void count_map(chl_nn_layer *layer) {
    const chl_nn_map *map = &layer->map;
    const double count = chl_nn_shape_count(&map->shape);
    const int steps = (map->combination != CHL_NN_COPY) + (map->combination == CHL_NN_SCALE_SHIFT) +
                      (layer->activation.function != CHL_NN_IDENTITY);
    layer->operations = count * steps;
    layer->bytes = count * sizeof(float);
    for (int i = 0; i < 3 && layer->in[i] != CHL_NN_NONE; i++) {
        double bytes = sizeof(float);
        for (int axis = 0; axis < map->shape.rank; axis++)
            bytes *= map->in[i].steps[axis] ? map->shape.sizes[axis] : 1;
        layer->bytes += bytes;
    }
}

static void count_along(chl_nn_layer *layer) {
    const chl_nn_along *along = &layer->along;
    const double lines = (double)along->outer * along->inner;
    if (along->kind == CHL_NN_GATHER)
        layer->bytes =
            (lines * (chl_min(along->picks, along->length) + along->picks) + along->picks) *
            sizeof(float);
    else if (along->kind == CHL_NN_SOFTMAX || along->kind == CHL_NN_LOG_SOFTMAX)
        layer->operations = 5 * lines * along->length; /* compare, subtract, exp, add, divide */
    else
        layer->operations = lines * along->length;
}

void chl_nn_count_cost(const chl_network *network, chl_nn_layer *layer) {
    const double count = chl_nn_shape_count(&layer->shape);
    layer->operations = 0;
    layer->bytes = count * sizeof(float);
    for (int i = 0; i < CHL_NN_OPERANDS; i++)
        layer->bytes += layer->in[i] == CHL_NN_NONE ? 0 : network->values[layer->in[i]].bytes;
    if (layer->kind == CHL_LAYER_CONVOLUTION) {
        const chl_nn_convolution *convolution = &layer->convolution;
        const int64_t channels = convolution->window.channels / convolution->groups;
        layer->operations = 2 * count * channels * count_taps(&convolution->window);
    } else if (layer->kind == CHL_LAYER_PRODUCT) {
        layer->operations = 2 * count * layer->product.inner;
    } else if (layer->kind == CHL_LAYER_POOLING) {
        layer->operations = count * count_taps(&layer->pooling.window);
    } else if (layer->kind == CHL_LAYER_MAP) {
        count_map(layer);
    } else {
        count_along(layer);
    }
}
