/* Convolution and pooling. */
#include "nn/lower.h"

enum { NOTSET, VALID, SAME_UPPER, SAME_LOWER };

/* An attribute with `count` numbers from `least` on, which is also their default. */
static chl_status read_numbers(chl_nn_compiler *c, const char *name, int count, int64_t least,
                               int64_t *numbers) {
    chl_nn_list list = {0};
    if (chl_nn_attribute(c, name))
        CHL_TRY(chl_nn_need_list(c, name, CHL_NN_NONE, count, &list));
    for (int i = 0; i < count; i++) {
        numbers[i] = list.given ? list.items[i] : least;
        if (numbers[i] < least || numbers[i] > CHL_NN_MAX_ELEMENTS)
            return chl_nn_refuse(c, "%s: expected %" PRId64 " to %" PRId64 ", found %" PRId64, name,
                                 least, CHL_NN_MAX_ELEMENTS, numbers[i]);
    }
    return CHL_OK;
}

static int64_t extent(const chl_nn_window *w, int axis) {
    return (w->taps[axis] - 1) * w->dilation[axis] + 1;
}

/* Sets the output's size on one axis, and the padding if that is automatic. */
static chl_status slide(chl_nn_compiler *c, int padding, int axis, chl_nn_window *w) {
    const int64_t in = w->in[axis], stride = w->stride[axis], reach = extent(w, axis);
    if (padding >= SAME_UPPER) {
        const int64_t total = chl_max((chl_ceil_div(in, stride) - 1) * stride + reach - in, 0);
        w->before[axis] = padding == SAME_UPPER ? total / 2 : total - total / 2;
        w->after[axis] = total - w->before[axis];
    }
    const bool ceiling = chl_nn_integer(c, "ceil_mode", 0);
    const int64_t padded = w->before[axis] + in + w->after[axis];
    const int64_t room = padded - reach + (ceiling ? stride - 1 : 0);
    if (padded > CHL_NN_MAX_ELEMENTS)
        return chl_nn_refuse(c, "the padded input is over the limit of %" PRId64 " elements",
                             CHL_NN_MAX_ELEMENTS);
    if (room < 0 || !in)
        return chl_nn_refuse(
            c, "a window of %" PRId64 " does not fit an axis of %" PRId64 ", padded to %" PRId64,
            reach, in, padded);
    w->out[axis] = room / stride + 1;
    if (ceiling && (w->out[axis] - 1) * stride >= w->before[axis] + in)
        w->out[axis]--; /* that window would start in the padding */
    /* What has no effect stays small, for the engines' 32-bit arithmetic. */
    w->stride[axis] = chl_min(stride, padded);
    w->dilation[axis] = w->taps[axis] == 1 ? 1 : w->dilation[axis];
    return CHL_OK;
}

/* `taps` has a size for each axis of x after the first two. `shape` gets the output's. */
static chl_status read_window(chl_nn_compiler *c, const chl_nn_term *x, const int64_t *taps,
                              chl_nn_window *w, chl_nn_shape *shape) {
    const int axes = x->shape.rank - 2, first = CHL_NN_AXES - axes;
    *w = (chl_nn_window){.batch = x->shape.sizes[0],
                         .channels = x->shape.sizes[1],
                         .in = {1, 1, 1},
                         .out = {1, 1, 1},
                         .taps = {1, 1, 1},
                         .stride = {1, 1, 1},
                         .dilation = {1, 1, 1}};
    int64_t pads[2 * CHL_NN_AXES] = {0};
    int padding = NOTSET;
    CHL_TRY(chl_nn_choice(c, "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER", &padding));
    CHL_TRY(read_numbers(c, "strides", axes, 1, w->stride + first));
    CHL_TRY(read_numbers(c, "dilations", axes, 1, w->dilation + first));
    CHL_TRY(read_numbers(c, "pads", 2 * axes, 0, pads));
    *shape = x->shape;
    for (int i = 0; i < axes; i++) {
        if (padding != NOTSET && (pads[i] || pads[axes + i]))
            return chl_nn_refuse(c, "both pads and auto_pad are given");
        w->in[first + i] = x->shape.sizes[2 + i];
        w->taps[first + i] = taps[i];
        w->before[first + i] = pads[i];
        w->after[first + i] = pads[axes + i];
        CHL_TRY(slide(c, padding, first + i, w));
        shape->sizes[2 + i] = w->out[first + i];
    }
    return CHL_OK;
}

/* The input from before a Pad node, if the window's own padding can do that node's work. */
static const chl_nn_term *absorb_pad(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_window *w) {
    if (!chl_nn_comes_from(c, x, CHL_NN_PADDED))
        return x;
    const int rank = x->shape.rank;
    const int64_t *before = x->origin.pads, *after = before + rank;
    if (before[0] || before[1] || after[0] || after[1])
        return x;
    for (int i = 2; i < rank; i++) {
        const int axis = CHL_NN_AXES - rank + i;
        w->in[axis] -= before[i] + after[i];
        w->before[axis] += before[i];
        w->after[axis] += after[i];
    }
    c->label = "Pad+Conv";
    return x->origin.source;
}

static chl_status check_weights(chl_nn_compiler *c, int64_t groups) {
    const chl_nn_term *x = c->in[0], *weights = c->in[1], *bias = c->in[2];
    const int rank = x->shape.rank;
    CHL_TRY(chl_nn_need_alike(c, 0));
    CHL_TRY(chl_nn_need_constant(c, "the weights", weights));
    CHL_TRY(chl_nn_need_rank(c, "the weights", weights, rank, rank));
    const int64_t channels = x->shape.sizes[1], filters = weights->shape.sizes[0];
    if (!chl_nn_count(weights))
        return chl_nn_refuse(c, "the weights are empty");
    if (groups < 1 || channels % groups || filters % groups)
        return chl_nn_refuse(c,
                             "group: expected a divisor of %" PRId64 " channels and %" PRId64
                             " filters, found %" PRId64,
                             channels, filters, groups);
    chl_nn_shape expected = weights->shape;
    expected.sizes[1] = channels / groups;
    if (chl_nn_attribute(c, "kernel_shape"))
        CHL_TRY(read_numbers(c, "kernel_shape", rank - 2, 1, expected.sizes + 2));
    CHL_TRY(chl_nn_need_shape(c, "the weights", weights, &expected));
    if (!bias)
        return CHL_OK;
    CHL_TRY(chl_nn_need_constant(c, "the bias", bias));
    return chl_nn_need_shape(c, "the bias", bias, &(chl_nn_shape){1, {filters}});
}

chl_status chl_nn_lower_conv(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0], *weights = c->in[1];
    chl_nn_layer layer = {.kind = CHL_LAYER_CONVOLUTION};
    chl_nn_convolution *convolution = &layer.convolution;
    convolution->groups = chl_nn_integer(c, "group", 1);
    CHL_TRY(chl_nn_need_rank(c, "the input", x, 3, 2 + CHL_NN_AXES));
    CHL_TRY(check_weights(c, convolution->groups));
    CHL_TRY(read_window(c, x, weights->shape.sizes + 2, &convolution->window, &layer.shape));
    layer.shape.sizes[1] = convolution->filters = weights->shape.sizes[0];
    x = absorb_pad(c, x, &convolution->window);
    return chl_nn_emit(c, layer, (const chl_nn_term *[CHL_NN_OPERANDS]){x, weights, c->in[2]},
                       c->out);
}

chl_status chl_nn_lower_pool(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    chl_nn_layer layer = {.kind = CHL_LAYER_POOLING,
                          .pooling = {.mean = c->op->variant == CHL_NN_MEAN,
                                      .counts_padding = chl_nn_integer(c, "count_include_pad", 0)}};
    chl_nn_window *w = &layer.pooling.window;
    CHL_TRY(chl_nn_need_rank(c, "the input", x, 3, 2 + CHL_NN_AXES));
    if (!chl_nn_attribute(c, "kernel_shape"))
        return chl_nn_refuse(c, "kernel_shape is missing");
    chl_nn_shape taps = {.rank = x->shape.rank - 2};
    CHL_TRY(read_numbers(c, "kernel_shape", taps.rank, 1, taps.sizes));
    CHL_TRY(chl_nn_check_shape(c, &taps));
    CHL_TRY(read_window(c, x, taps.sizes, w, &layer.shape));
    for (int axis = 0; axis < CHL_NN_AXES; axis++)
        if (chl_max(w->before[axis], w->after[axis]) >= extent(w, axis))
            return chl_nn_refuse(
                c, "pads: expected less than the window of %" PRId64 ", found %" PRId64,
                extent(w, axis), chl_max(w->before[axis], w->after[axis]));
    return chl_nn_emit(c, layer, (const chl_nn_term *[CHL_NN_OPERANDS]){x}, c->out);
}
