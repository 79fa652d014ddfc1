/* Making terms and layers, within the limits. */
#include "core/memory.h"
#include "nn/lower.h"
#include "nn/plain.h"

enum { MAX_LAYERS = 1 << 16 };

chl_status chl_nn_spend(chl_nn_compiler *c, double steps) {
    if (steps > c->spare_steps)
        return chl_nn_refuse(c, "computing the model's constants takes more steps than the limit");
    c->spare_steps -= steps;
    return CHL_OK;
}

chl_status chl_nn_reserve(chl_nn_compiler *c, int64_t count, size_t item_bytes, void **room) {
    const double bytes = (double)count * item_bytes;
    if (bytes > c->spare_bytes)
        return chl_nn_refuse(c, "a computed constant takes %.0f bytes, but the limit leaves %.0f",
                             bytes, c->spare_bytes);
    c->spare_bytes -= bytes;
    *room = chl_arena_alloc(&c->network->arena, (size_t)count, item_bytes, c->error);
    return *room ? CHL_OK : CHL_FAILED;
}

chl_status chl_nn_check_shape(chl_nn_compiler *c, const chl_nn_shape *shape) {
    if (chl_nn_shape_is_within_limit(shape))
        return CHL_OK;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] < 0)
            return chl_nn_refuse(c, "axis %d would have the size %" PRId64, axis,
                                 shape->sizes[axis]);
    return chl_nn_refuse(c, "the shape %s is over the limit of %" PRId64 " elements",
                         chl_nn_shape_spell(shape).text, CHL_NN_MAX_ELEMENTS);
}

static chl_status add_value(chl_nn_compiler *c, chl_nn_term *term) {
    term->value = CHL_NN_NONE;
    if (term->integers)
        return CHL_OK;
    return chl_network_add_value(c->network, (size_t)chl_nn_count(term) * sizeof(float),
                                 term->reals, &term->value, c->error);
}

chl_status chl_nn_create(chl_nn_compiler *c, chl_nn_shape shape, chl_onnx_type type, bool constant,
                         chl_nn_term *out) {
    CHL_TRY(chl_nn_check_shape(c, &shape));
    const int64_t count = chl_nn_shape_count(&shape);
    const bool real = type == CHL_ONNX_FLOAT;
    void *room = NULL;
    if (constant || !count)
        CHL_TRY(chl_nn_reserve(c, count, real ? sizeof(float) : sizeof(int64_t), &room));
    *out = (chl_nn_term){
        .shape = shape, .type = type, .reals = real ? room : NULL, .integers = real ? NULL : room};
    return add_value(c, out);
}

chl_status chl_nn_adopt(chl_nn_compiler *c, const chl_tensor *tensor, chl_nn_term *out) {
    const chl_onnx_type type = chl_nn_held_type(tensor->type);
    *out = (chl_nn_term){.shape = tensor->shape,
                         .type = tensor->reals           ? CHL_ONNX_FLOAT
                                 : type > CHL_ONNX_FLOAT ? type
                                                         : CHL_ONNX_INT64,
                         .reals = tensor->reals,
                         .integers = tensor->integers};
    return add_value(c, out);
}

chl_status chl_nn_fill(chl_nn_compiler *c, chl_nn_shape shape, float number, chl_nn_term *out) {
    CHL_TRY(chl_nn_create(c, shape, CHL_ONNX_FLOAT, true, out));
    const int64_t count = chl_nn_count(out);
    for (int64_t i = 0; i < count; i++)
        ((float *)out->reals)[i] = number;
    return CHL_OK;
}

chl_status chl_nn_scalar(chl_nn_compiler *c, float number, chl_nn_term *out) {
    return chl_nn_fill(c, (chl_nn_shape){0}, number, out);
}

/* The value that holds an operand as floats. */
static chl_status find_value(chl_nn_compiler *c, const chl_nn_term *x, int *value) {
    const int64_t count = chl_nn_count(x);
    if (!count)
        return chl_nn_refuse(c, "the empty operand %s is not supported",
                             chl_nn_shape_spell(&x->shape).text);
    *value = x->value;
    if (!x->integers)
        return CHL_OK;
    chl_nn_term held;
    CHL_TRY(chl_nn_convert(c, x, CHL_ONNX_FLOAT, &held));
    for (int64_t i = 0; i < count; i++)
        if (held.reals[i] >= 0x1p63F || (int64_t)held.reals[i] != x->integers[i])
            return chl_nn_refuse(
                c, "the integer %" PRId64 " is needed at run time, but no float holds it",
                x->integers[i]);
    *value = held.value;
    return CHL_OK;
}

static chl_status fold(chl_nn_compiler *c, const chl_nn_layer *layer, float *out) {
    const void *operands[CHL_NN_OPERANDS] = {0};
    for (int i = 0; i < CHL_NN_OPERANDS; i++)
        if (layer->in[i] != CHL_NN_NONE)
            operands[i] = c->network->values[layer->in[i]].constant;
    CHL_TRY(chl_nn_spend(c, layer->operations + layer->bytes / sizeof(float)));
    chl_nn_plain(layer, operands, out);
    return CHL_OK;
}

static chl_status append(chl_nn_compiler *c, chl_nn_layer layer) {
    chl_network *network = c->network;
    if (network->layer_count == MAX_LAYERS)
        return chl_nn_refuse(c, "the network is over the limit of %d layers", MAX_LAYERS);
    chl_nn_layer *layers = chl_arena_extend(&network->arena, network->layers, network->layer_count,
                                            sizeof *layers, c->error);
    if (!layers)
        return CHL_FAILED;
    const chl_nn_node *node = c->node == CHL_NN_NONE ? NULL : &c->model->nodes[c->node];
    layer.node = c->node;
    layer.name = !node ? "output" : *node->name ? node->name : node->outputs[0];
    layer.label = c->label;
    network->layers = layers;
    layers[network->layer_count++] = layer;
    return CHL_OK;
}

chl_status chl_nn_emit_into(chl_nn_compiler *c, chl_nn_layer layer,
                            const chl_nn_term *const in[CHL_NN_OPERANDS], const chl_nn_term *out) {
    for (int i = 0; i < CHL_NN_OPERANDS; i++) {
        layer.in[i] = CHL_NN_NONE;
        if (in[i])
            CHL_TRY(find_value(c, in[i], &layer.in[i]));
    }
    layer.out = out->value;
    layer.shape = out->shape;
    chl_nn_count_cost(c->network, &layer);
    return out->reals ? fold(c, &layer, (float *)out->reals) : append(c, layer);
}

/* A further input is a constant, but may have a whole network of its own, which then runs with the
 * rest. Half of the steps are left for the layers that follow. */
static bool is_too_long_to_fold(const chl_nn_compiler *c, const chl_nn_layer *layer,
                                const chl_nn_term *weights) {
    if (!c->request->other_count || !chl_nn_shape_is_within_limit(&layer->shape) ||
        (layer->kind != CHL_LAYER_CONVOLUTION && layer->kind != CHL_LAYER_PRODUCT))
        return false;
    const int64_t terms = layer->kind == CHL_LAYER_PRODUCT
                              ? layer->product.inner
                              : chl_nn_count(weights) / layer->convolution.filters;
    return 2.0 * terms * chl_nn_shape_count(&layer->shape) > c->spare_steps / 2;
}

chl_status chl_nn_emit(chl_nn_compiler *c, chl_nn_layer layer,
                       const chl_nn_term *const in[CHL_NN_OPERANDS], chl_nn_term *out) {
    const bool indices = layer.kind == CHL_LAYER_ALONG && layer.along.kind == CHL_NN_ARGMAX;
    const chl_onnx_type type = indices ? CHL_ONNX_INT64 : in[0]->type;
    bool constant = true;
    for (int i = 0; i < CHL_NN_OPERANDS; i++)
        constant &= !in[i] || chl_nn_is_constant(in[i]);
    chl_nn_term result, first = *in[0];
    if (constant && is_too_long_to_fold(c, &layer, in[CHL_NN_WEIGHTS])) {
        CHL_TRY(chl_nn_copy_at_run_time(c, &first, &first));
        constant = false;
    }
    const chl_nn_term *const operands[CHL_NN_OPERANDS] = {&first, in[1], in[2], in[3]};
    CHL_TRY(chl_nn_create(c, layer.shape, constant ? CHL_ONNX_FLOAT : type, constant, &result));
    if (chl_nn_count(&result))
        CHL_TRY(chl_nn_emit_into(c, layer, operands, &result));
    return chl_nn_convert(c, &result, type, out);
}
