/* The proof is by induction over the layers. Cut each value's memory into as many equal shares as
 * there are items: share i of the input is item i, and each layer must make share i of its output
 * from share i of its operands and from constants. A model can also read the number of items, which
 * the compiler folds into constants, so those must agree between two networks. */
#include "nn/infer_items.h"

#include <string.h>

static bool is_constant(const chl_network *network, int value) {
    return network->values[value].place == CHL_PLACE_CONSTANT;
}

static bool view_keeps_shares(const chl_network *network, const chl_nn_shape *shape,
                              const chl_nn_view *view, int value) {
    if (is_constant(network, value) && view->steps[0] == 0)
        return true;
    const int64_t items = network->input.sizes[0], rows = shape->sizes[0] / items;
    const int64_t count = (int64_t)(network->values[value].bytes / sizeof(float));
    int64_t lowest = view->first, highest = view->first;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t reach = ((axis ? shape->sizes[axis] : rows) - 1) * view->steps[axis];
        *(reach < 0 ? &lowest : &highest) += reach;
    }
    return rows * view->steps[0] * items == count && lowest >= 0 && highest < count / items;
}

static bool map_keeps_shares(const chl_network *network, const chl_nn_layer *layer) {
    const chl_nn_map *map = &layer->map;
    bool kept = map->shape.sizes[0] % network->input.sizes[0] == 0 &&
                view_keeps_shares(network, &map->shape, &map->out, layer->out);
    for (size_t i = 0; i < CHL_COUNT(map->in) && kept; i++)
        kept = layer->in[i] == CHL_NN_NONE ||
               view_keeps_shares(network, &map->shape, &map->in[i], layer->in[i]);
    return kept;
}

static bool product_keeps_shares(const chl_network *network, const chl_nn_layer *layer) {
    const chl_nn_product *product = &layer->product;
    const int64_t items = network->input.sizes[0];
    if (product->batch == 1)
        return product->rows % items == 0 && !product->transposed[0] &&
               is_constant(network, layer->in[CHL_NN_WEIGHTS]);
    return product->batch % items == 0 &&
           (!product->shared[0] || is_constant(network, layer->in[CHL_NN_INPUT])) &&
           (!product->shared[1] || is_constant(network, layer->in[CHL_NN_WEIGHTS]));
}

static bool keeps_shares(const chl_network *network, const chl_nn_layer *layer) {
    const int64_t items = network->input.sizes[0];
    switch (layer->kind) {
    case CHL_LAYER_CONVOLUTION:
        return layer->convolution.window.batch % items == 0;
    case CHL_LAYER_PRODUCT:
        return product_keeps_shares(network, layer);
    case CHL_LAYER_POOLING:
        return layer->pooling.window.batch * layer->pooling.window.channels % items == 0;
    case CHL_LAYER_MAP:
        return map_keeps_shares(network, layer);
    case CHL_LAYER_ALONG:
        return layer->along.outer % items == 0;
    default:
        return false;
    }
}

static bool repeats(const chl_nn_value *value, int64_t items, const void *share, size_t bytes) {
    bool same = value->bytes == (size_t)items * bytes;
    for (int64_t i = 0; i < items && same; i++)
        same = !memcmp((const char *)value->constant + (size_t)i * bytes, share, bytes);
    return same;
}

static bool operands_agree(const chl_network *one, int first, const chl_network *other,
                           int second) {
    if (first == CHL_NN_NONE || second == CHL_NN_NONE)
        return first == second;
    const chl_nn_value *a = &one->values[first], *b = &other->values[second];
    const size_t share = a->bytes / (size_t)one->input.sizes[0];
    if (!is_constant(one, first) || !is_constant(other, second))
        return is_constant(one, first) == is_constant(other, second) &&
               b->bytes == share * (size_t)other->input.sizes[0];
    return repeats(b, 1, a->constant, a->bytes) ||
           (repeats(a, one->input.sizes[0], a->constant, share) &&
            repeats(b, other->input.sizes[0], a->constant, share));
}

static bool layers_agree(const chl_network *one, const chl_nn_layer *a, const chl_network *other,
                         const chl_nn_layer *b) {
    bool same = a->kind == b->kind && keeps_shares(one, a) && keeps_shares(other, b) &&
                a->activation.function == b->activation.function &&
                a->activation.a == b->activation.a && a->activation.b == b->activation.b;
    for (int i = 0; i < CHL_NN_OPERANDS && same; i++)
        same = operands_agree(one, a->in[i], other, b->in[i]);
    return same;
}

bool chl_nn_items_are_independent(const chl_network *one, const chl_network *other) {
    const int64_t items = one->input.sizes[0];
    chl_nn_shape scaled = one->output;
    if (scaled.rank < 1 || scaled.sizes[0] % items || one->layer_count != other->layer_count)
        return false;
    scaled.sizes[0] = scaled.sizes[0] / items * other->input.sizes[0];
    bool same = chl_nn_shape_equals(&scaled, &other->output);
    for (int i = 0; i < one->layer_count && same; i++)
        same = layers_agree(one, &one->layers[i], other, &other->layers[i]);
    return same;
}
