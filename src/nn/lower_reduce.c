/* Reductions, softmax and normalization. */
#include "nn/lower.h"

/* Works along the axes [first, end) as one. A reduction leaves them with the size 1. */
static chl_status along(chl_nn_compiler *c, int kind, const chl_nn_term *x, int first, int end,
                        chl_nn_term *out) {
    chl_nn_layer layer = {.kind = CHL_LAYER_ALONG,
                          .along = {.outer = chl_nn_shape_span(&x->shape, 0, first),
                                    .length = chl_nn_shape_span(&x->shape, first, end),
                                    .inner = chl_nn_shape_span(&x->shape, end, x->shape.rank)},
                          .shape = x->shape};
    const bool reduces = kind != CHL_NN_SOFTMAX && kind != CHL_NN_LOG_SOFTMAX;
    for (int axis = first; reduces && axis < end; axis++)
        layer.shape.sizes[axis] = 1;
    if (reduces && kind != CHL_NN_ARGMAX) {
        if (x->integers)
            return chl_nn_integer_reduce(c, kind, x, &layer.along, layer.shape, out);
        if (layer.along.length == 1) {
            *out = chl_nn_reshaped(x, layer.shape);
            return CHL_OK;
        }
        if (!layer.along.length && kind != CHL_NN_MEAN)
            return chl_nn_fill(c, layer.shape,
                               kind == CHL_NN_SUM       ? 0
                               : kind == CHL_NN_MAXIMUM ? -INFINITY
                                                        : INFINITY,
                               out);
    }
    layer.along.kind = (chl_nn_along_kind)kind;
    return chl_nn_emit(c, layer, (const chl_nn_term *[CHL_NN_OPERANDS]){x}, out);
}

/* One layer for each run of neighbouring axes, from the last. */
static chl_status reduce(chl_nn_compiler *c, int variant, const chl_nn_term *x, const bool *has) {
    const bool norm = variant == CHL_NN_NORM;
    const bool squares = norm || variant == CHL_NN_SUM_SQUARES;
    const int kind = squares || variant == CHL_NN_SUM_ABS ? CHL_NN_SUM : variant;
    *c->out = *x;
    if (variant == CHL_NN_SUM_ABS)
        CHL_TRY(chl_nn_apply(c, (chl_nn_activation){.function = CHL_NN_ABS}, c->out, c->out));
    if (squares)
        CHL_TRY(chl_nn_pair(c, CHL_NN_MULTIPLY, c->out, c->out, c->out));
    for (int end = c->out->shape.rank; end > 0; end--) {
        int first = end;
        while (first > 0 && has[first - 1])
            first--;
        if (first < end)
            CHL_TRY(along(c, kind, c->out, first, end, c->out));
        end = first;
    }
    return norm ? chl_nn_apply(c, (chl_nn_activation){.function = CHL_NN_SQRT}, c->out, c->out)
                : CHL_OK;
}

static void drop_axes(chl_nn_compiler *c, const bool *has) {
    chl_nn_shape shape = {0};
    const bool keep = chl_nn_integer(c, "keepdims", 1);
    for (int axis = 0; axis < c->out->shape.rank; axis++)
        if (keep || !has[axis])
            shape.sizes[shape.rank++] = c->out->shape.sizes[axis];
    *c->out = chl_nn_reshaped(c->out, shape);
}

chl_status chl_nn_lower_reduce(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    if (c->op->variant == CHL_NN_MULTIPLY_ALL && !x->integers)
        return chl_nn_refuse(c, "only constant integers are supported, as in a shape");
    chl_nn_axes axes;
    CHL_TRY(chl_nn_get_axes(c, 1, x->shape.rank, &axes));
    for (int axis = 0; (!axes.given || !axes.count) && axis < x->shape.rank; axis++)
        axes.has[axis] = !chl_nn_integer(c, "noop_with_empty_axes", 0);
    CHL_TRY(reduce(c, c->op->variant, x, axes.has));
    drop_axes(c, axes.has);
    return CHL_OK;
}

chl_status chl_nn_lower_global_pool(chl_nn_compiler *c) {
    static const bool SPATIAL[CHL_NN_MAX_RANK] = {0, 0, 1, 1, 1, 1, 1, 1};
    CHL_TRY(chl_nn_need_rank(c, "the input", c->in[0], 2, CHL_NN_MAX_RANK));
    const int64_t p = chl_nn_integer(c, "p", 2);
    if (p == 2)
        return reduce(c, c->op->variant, c->in[0], SPATIAL);
    if (p < 1)
        return chl_nn_refuse(c, "p: expected at least 1, found %" PRId64, p);
    CHL_TRY(chl_nn_apply(c, (chl_nn_activation){.function = CHL_NN_ABS}, c->in[0], c->out));
    CHL_TRY(chl_nn_pair_number(c, CHL_NN_POWER, c->out, p, c->out));
    CHL_TRY(reduce(c, CHL_NN_SUM, c->out, SPATIAL));
    return chl_nn_pair_number(c, CHL_NN_POWER, c->out, 1.0 / p, c->out);
}

chl_status chl_nn_lower_argmax(chl_nn_compiler *c) {
    chl_nn_term x = *c->in[0];
    int axis = 0;
    CHL_TRY(chl_nn_axis(c, chl_nn_integer(c, "axis", 0), x.shape.rank, &axis));
    const int64_t last = x.shape.sizes[axis] - 1;
    if (last > 1 << 24)
        return chl_nn_refuse(
            c, "indices up to %" PRId64 " are not supported, since they are held as floats", last);
    const bool backwards = chl_nn_integer(c, "select_last_index", 0);
    if (backwards) {
        chl_nn_view view = chl_nn_dense(&x.shape);
        view.first = last * view.steps[axis];
        view.steps[axis] *= -1;
        CHL_TRY(chl_nn_copy(c, &x, view, x.shape, &x));
    }
    if (x.integers)
        x.type = CHL_ONNX_INT64; /* which can be negated */
    if (c->op->variant == CHL_NN_ARGMIN)
        CHL_TRY(chl_nn_pair_number(c, CHL_NN_MULTIPLY, &x, -1, &x));
    CHL_TRY(along(c, CHL_NN_ARGMAX, &x, axis, axis + 1, c->out));
    if (backwards) {
        const chl_nn_term end = {.type = CHL_ONNX_INT64, .integers = &last};
        CHL_TRY(chl_nn_pair(c, CHL_NN_SUBTRACT, &end, c->out, c->out));
    }
    bool has[CHL_NN_MAX_RANK] = {0};
    has[axis] = true;
    drop_axes(c, has);
    return CHL_OK;
}

/* Before opset 13, it took all the axes from the given one on together. */
chl_status chl_nn_lower_softmax(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    const bool old = c->model->opset < 13;
    int axis = 0;
    CHL_TRY(chl_nn_axis(c, chl_nn_integer(c, "axis", old ? 1 : -1), x->shape.rank, &axis));
    return along(c, c->op->variant, x, axis, old ? x->shape.rank : axis + 1, c->out);
}

/* The current node's input, which has a number for each channel of x, shaped to broadcast. */
static chl_status per_channel(chl_nn_compiler *c, const char *what, int input, chl_nn_term *out) {
    const chl_nn_shape *x = &c->in[0]->shape;
    const int64_t channels = x->rank > 1 ? x->sizes[1] : 1;
    CHL_TRY(chl_nn_need_shape(c, what, c->in[input], &(chl_nn_shape){1, {channels}}));
    *out = chl_nn_reshaped(c->in[input], (chl_nn_shape){x->rank - 1, {channels, 1, 1, 1, 1, 1, 1}});
    return CHL_OK;
}

chl_status chl_nn_lower_batch_norm(chl_nn_compiler *c) {
    static const char *const NAMES[] = {"the scale", "the bias", "the mean", "the variance"};
    CHL_TRY(chl_nn_need_alike(c, 0));
    CHL_TRY(chl_nn_need_rank(c, "the input", c->in[0], 1, CHL_NN_MAX_RANK));
    CHL_TRY(chl_nn_only(c, "training_mode", 0));
    CHL_TRY(chl_nn_only(c, "is_test", 1));
    CHL_TRY(chl_nn_only(c, "spatial", 1));
    for (int i = 1; i < c->out_count; i++)
        if (*c->model->nodes[c->node].outputs[i])
            return chl_nn_refuse(c, "training mode, with several outputs, is not supported");
    chl_nn_term given[4], scale, shift;
    for (int i = 0; i < 4; i++) {
        CHL_TRY(chl_nn_need_constant(c, NAMES[i], c->in[1 + i]));
        CHL_TRY(per_channel(c, NAMES[i], 1 + i, &given[i]));
    }
    CHL_TRY(chl_nn_create(c, given[0].shape, CHL_ONNX_FLOAT, true, &scale));
    CHL_TRY(chl_nn_create(c, given[0].shape, CHL_ONNX_FLOAT, true, &shift));
    const double epsilon = chl_nn_real(c, "epsilon", 1e-5F);
    for (int64_t i = 0; i < chl_nn_count(&scale); i++) {
        const double factor = given[0].reals[i] / sqrt(given[3].reals[i] + epsilon);
        ((float *)scale.reals)[i] = factor;
        ((float *)shift.reals)[i] = given[1].reals[i] - given[2].reals[i] * factor;
    }
    return chl_nn_scale_shift(c, c->in[0], &scale, &shift, c->out);
}

/* The first input, to mean 0 and variance 1 over the axes from `first` on. The mean is subtracted
 * before squaring, so that a large one costs no accuracy. */
static chl_status standardize(chl_nn_compiler *c, int first, chl_nn_term *mean,
                              chl_nn_term *deviation) {
    const chl_nn_term *x = c->in[0];
    CHL_TRY(chl_nn_need_alike(c, 0));
    CHL_TRY(along(c, CHL_NN_MEAN, x, first, x->shape.rank, mean));
    CHL_TRY(chl_nn_pair(c, CHL_NN_SUBTRACT, x, mean, c->out));
    CHL_TRY(chl_nn_pair(c, CHL_NN_MULTIPLY, c->out, c->out, deviation));
    CHL_TRY(along(c, CHL_NN_MEAN, deviation, first, x->shape.rank, deviation));
    CHL_TRY(
        chl_nn_pair_number(c, CHL_NN_ADD, deviation, chl_nn_real(c, "epsilon", 1e-5F), deviation));
    CHL_TRY(chl_nn_apply(c, (chl_nn_activation){.function = CHL_NN_SQRT}, deviation, deviation));
    return chl_nn_pair(c, CHL_NN_DIVIDE, c->out, deviation, c->out);
}

chl_status chl_nn_lower_layer_norm(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0], *scale = c->in[1], *bias = c->in[2];
    int axis = 0;
    chl_nn_term mean, deviation;
    CHL_TRY(chl_nn_only(c, "stash_type", CHL_ONNX_FLOAT));
    CHL_TRY(chl_nn_axis(c, chl_nn_integer(c, "axis", -1), x->shape.rank, &axis));
    CHL_TRY(chl_nn_need_fit(c, "the scale", scale, &x->shape));
    CHL_TRY(standardize(c, axis, &mean, &deviation));
    if (c->out_count > 1)
        c->out[1] = mean;
    if (c->out_count > 2)
        CHL_TRY(chl_nn_apply(c, (chl_nn_activation){.function = CHL_NN_RECIPROCAL}, &deviation,
                             &c->out[2]));
    if (!bias)
        return chl_nn_pair(c, CHL_NN_MULTIPLY, c->out, scale, c->out);
    CHL_TRY(chl_nn_need_fit(c, "the bias", bias, &x->shape));
    return chl_nn_scale_shift(c, c->out, scale, bias, c->out);
}

chl_status chl_nn_lower_instance_norm(chl_nn_compiler *c) {
    chl_nn_term scale, bias, mean, deviation;
    CHL_TRY(chl_nn_need_rank(c, "the input", c->in[0], 3, CHL_NN_MAX_RANK));
    CHL_TRY(per_channel(c, "the scale", 1, &scale));
    CHL_TRY(per_channel(c, "the bias", 2, &bias));
    CHL_TRY(standardize(c, 2, &mean, &deviation));
    return chl_nn_scale_shift(c, c->out, &scale, &bias, c->out);
}
