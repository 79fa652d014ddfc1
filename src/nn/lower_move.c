/* Operators that move data in regular steps, as copies through views. */
#include "nn/lower.h"

chl_status chl_nn_lower_transpose(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    const int rank = x->shape.rank;
    chl_nn_list perm = {0};
    if (chl_nn_attribute(c, "perm"))
        CHL_TRY(chl_nn_need_list(c, "perm", CHL_NN_NONE, rank, &perm));
    int order[CHL_NN_MAX_RANK] = {0};
    bool seen[CHL_NN_MAX_RANK] = {0}, swaps_last_two = rank >= 2;
    for (int axis = 0; axis < rank; axis++) {
        CHL_TRY(
            chl_nn_axis(c, perm.given ? perm.items[axis] : rank - 1 - axis, rank, &order[axis]));
        if (seen[order[axis]])
            return chl_nn_refuse(c, "perm: the axis %d is given twice", order[axis]);
        seen[order[axis]] = true;
        swaps_last_two &= order[axis] == (axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    }
    CHL_TRY(chl_nn_permute(c, x, order, c->out));
    if (swaps_last_two)
        c->out->origin = (struct chl_nn_origin){.kind = CHL_NN_TRANSPOSED, .source = x};
    return CHL_OK;
}

/* DepthToSpace and SpaceToDepth are transpositions of six axes. */
chl_status chl_nn_lower_blocks(chl_nn_compiler *c) {
    static const int ORDERS[2][2][CHL_NN_MAX_RANK] = {{{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}},
                                                      {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}}};
    const chl_nn_term *x = c->in[0];
    const bool to_space = c->op->variant;
    int channels_first = 0;
    CHL_TRY(chl_nn_choice(c, "mode", "DCR|CRD", &channels_first));
    CHL_TRY(chl_nn_need_rank(c, "the input", x, 4, 4));
    const int64_t b = chl_nn_integer(c, "blocksize", 0), n = x->shape.sizes[0];
    const int64_t d = x->shape.sizes[1], h = x->shape.sizes[2], w = x->shape.sizes[3];
    if (b < 1 || b > 1 << 15 || (to_space ? d % (b * b) : h % b || w % b))
        return chl_nn_refuse(c, "blocksize: %" PRId64 " does not divide the input %s", b,
                             chl_nn_shape_spell(&x->shape).text);
    const chl_nn_shape parts = !to_space        ? (chl_nn_shape){6, {n, d, h / b, b, w / b, b}}
                               : channels_first ? (chl_nn_shape){6, {n, d / (b * b), b, b, h, w}}
                                                : (chl_nn_shape){6, {n, b, b, d / (b * b), h, w}};
    CHL_TRY(chl_nn_check_shape(c, &parts));
    *c->out = chl_nn_reshaped(x, parts);
    CHL_TRY(chl_nn_permute(c, c->out, ORDERS[to_space][channels_first], c->out));
    c->out->shape = to_space ? (chl_nn_shape){4, {n, d / (b * b), h * b, w * b}}
                             : (chl_nn_shape){4, {n, d * b * b, h / b, w / b}};
    return CHL_OK;
}

chl_status chl_nn_join(chl_nn_compiler *c, const chl_nn_term *const *parts, int count, int axis,
                       chl_nn_term *out) {
    chl_nn_shape shape = parts[0]->shape;
    bool constant = true;
    int64_t length = 0;
    for (int i = 0; i < count; i++) {
        length += shape.sizes[axis] = parts[i]->shape.sizes[axis];
        CHL_TRY(chl_nn_need_shape(c, "an input", parts[i], &shape));
        constant &= chl_nn_is_constant(parts[i]);
    }
    shape.sizes[axis] = length;
    chl_nn_term whole;
    CHL_TRY(chl_nn_create(c, shape, parts[0]->type, constant, &whole));
    chl_nn_view to = chl_nn_dense(&shape);
    for (int i = 0; i < count; i++) {
        const chl_nn_shape *part = &parts[i]->shape;
        CHL_TRY(chl_nn_copy_into(c, parts[i], chl_nn_dense(part), *part, to, &whole));
        to.first += part->sizes[axis] * to.steps[axis];
    }
    *out = whole;
    return CHL_OK;
}

chl_status chl_nn_lower_concat(chl_nn_compiler *c) {
    const int rank = c->in[0]->shape.rank;
    int axis = 0;
    if (c->model->opset >= 4 && !chl_nn_attribute(c, "axis"))
        return chl_nn_refuse(c, "axis is missing");
    CHL_TRY(chl_nn_need_alike(c, 0));
    CHL_TRY(chl_nn_axis(c, chl_nn_integer(c, "axis", 1), rank, &axis));
    for (int i = 1; i < c->in_count; i++)
        CHL_TRY(chl_nn_need_rank(c, "an input", c->in[i], rank, rank));
    return c->in_count == 1 ? chl_nn_lower_identity(c)
                            : chl_nn_join(c, c->in, c->in_count, axis, c->out);
}

chl_status chl_nn_lower_split(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    int axis = 0;
    chl_nn_list sizes = {0};
    CHL_TRY(chl_nn_axis(c, chl_nn_integer(c, "axis", 0), x->shape.rank, &axis));
    CHL_TRY(chl_nn_only(c, "num_outputs", c->out_count));
    if (c->in[1] || chl_nn_attribute(c, "split"))
        CHL_TRY(chl_nn_need_list(c, "split", 1, c->out_count, &sizes));
    const int64_t length = x->shape.sizes[axis], even = chl_ceil_div(length, c->out_count);
    bool adds_up = sizes.given || length % c->out_count == 0 || c->model->opset >= 18;
    chl_nn_view from = chl_nn_dense(&x->shape);
    chl_nn_shape part = x->shape;
    int64_t left = length;
    for (int i = 0; adds_up && i < c->out_count; i++) {
        const int64_t size = part.sizes[axis] = sizes.given ? sizes.items[i] : chl_min(even, left);
        if (!(adds_up = size >= 0 && size <= left))
            break;
        if (c->out[i].needed)
            CHL_TRY(chl_nn_copy(c, x, from, part, &c->out[i]));
        c->out[i].shape = part;
        from.first += size * from.steps[axis];
        left -= size;
    }
    if (!adds_up || left)
        return chl_nn_refuse(c, "the %d parts do not add up to the axis's size of %" PRId64,
                             c->out_count, length);
    return CHL_OK;
}

/* Narrows one axis of a view, as Python's start:end:step does. */
static void narrow(int64_t start, int64_t end, int64_t step, int axis, chl_nn_view *view,
                   chl_nn_shape *shape) {
    const int64_t size = shape->sizes[axis], back = step < 0;
    if (!size)
        return;
    step = chl_clamp(step, -size, size);
    start = chl_clamp(start < 0 ? start + size : start, 0, size - back);
    end = chl_clamp(end < 0 ? end + size : end, -back, size - back);
    shape->sizes[axis] =
        chl_ceil_div(chl_max(back ? start - end : end - start, 0), back ? -step : step);
    view->first += start * view->steps[axis];
    view->steps[axis] *= step;
}

chl_status chl_nn_lower_slice(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    chl_nn_list starts, ends, steps = {0};
    chl_nn_axes axes;
    CHL_TRY(chl_nn_get_axes(c, 3, x->shape.rank, &axes));
    CHL_TRY(chl_nn_get_list(c, "starts", 1, &starts));
    const int64_t count = axes.given ? axes.count : chl_min(starts.count, axes.count);
    CHL_TRY(chl_nn_need_list(c, "starts", 1, count, &starts));
    CHL_TRY(chl_nn_need_list(c, "ends", 2, count, &ends));
    if (c->in[4])
        CHL_TRY(chl_nn_need_list(c, "steps", 4, count, &steps));
    chl_nn_view view = chl_nn_dense(&x->shape);
    chl_nn_shape shape = x->shape;
    for (int i = 0; i < count; i++) {
        const int64_t step = steps.given ? steps.items[i] : 1;
        if (!step)
            return chl_nn_refuse(c, "steps: a step is 0");
        narrow(starts.items[i], ends.items[i], step, axes.items[i], &view, &shape);
    }
    return chl_nn_copy(c, x, view, shape, c->out);
}

chl_status chl_nn_lower_expand(chl_nn_compiler *c) {
    chl_nn_shape shape;
    CHL_TRY(chl_nn_get_shape(c, "the shape", 1, &shape));
    CHL_TRY(chl_nn_check_shape(c, &shape));
    CHL_TRY(chl_nn_broadcast(c, &c->in[0]->shape, &shape));
    return chl_nn_spread(c, c->in[0], shape, c->out);
}

/* One axis at a time, since all at once would double the rank. */
chl_status chl_nn_lower_tile(chl_nn_compiler *c) {
    chl_nn_shape shape = c->in[0]->shape;
    chl_nn_list repeats;
    CHL_TRY(chl_nn_need_list(c, "repeats", 1, shape.rank, &repeats));
    *c->out = chl_nn_reshaped(c->in[0], shape);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        const int64_t times = repeats.items[axis];
        if (times < 0 || times > CHL_NN_MAX_ELEMENTS)
            return chl_nn_refuse(c, "repeats: expected 0 to %" PRId64 ", found %" PRId64,
                                 CHL_NN_MAX_ELEMENTS, times);
        const int64_t outer = chl_nn_shape_span(&shape, 0, axis);
        const int64_t inner = chl_nn_shape_span(&shape, axis, shape.rank);
        shape.sizes[axis] *= times;
        CHL_TRY(chl_nn_check_shape(c, &shape));
        CHL_TRY(chl_nn_copy(c, c->out, (chl_nn_view){.steps = {inner, 0, 1}},
                            (chl_nn_shape){3, {outer, times, inner}}, c->out));
    }
    c->out->shape = shape;
    return CHL_OK;
}
