/* Operators that pick elements by constant indices, and Pad. */
#include "nn/lower.h"

static chl_status pick_integers(chl_nn_compiler *c, const chl_nn_term *x, const chl_nn_layer *layer,
                                const int32_t *picks, chl_nn_term *out) {
    const chl_nn_along *a = &layer->along;
    const int64_t *in = x->integers;
    CHL_TRY(chl_nn_create(c, layer->shape, x->type, true, out));
    const int64_t count = chl_nn_count(out);
    for (int64_t i = 0; i < count; i++) {
        const int64_t line = i / a->inner,
                      from = line / a->picks * a->length + picks[line % a->picks];
        ((int64_t *)out->integers)[i] = in[from * a->inner + i % a->inner];
    }
    return CHL_OK;
}

chl_status chl_nn_pick(chl_nn_compiler *c, const chl_nn_term *x, int axis, const int32_t *picks,
                       int64_t count, chl_nn_term *out) {
    chl_nn_layer layer = {.kind = CHL_LAYER_ALONG,
                          .along = {.kind = CHL_NN_GATHER,
                                    .outer = chl_nn_shape_span(&x->shape, 0, axis),
                                    .length = x->shape.sizes[axis],
                                    .inner = chl_nn_shape_span(&x->shape, axis + 1, x->shape.rank),
                                    .picks = count},
                          .shape = x->shape};
    layer.shape.sizes[axis] = count;
    if (x->integers)
        return pick_integers(c, x, &layer, picks, out);
    /* The indices are as large as floats, and are passed on unread. */
    const chl_tensor raw = {.shape = {1, {count}}, .reals = (const void *)picks};
    chl_nn_term indices;
    CHL_TRY(chl_nn_adopt(c, &raw, &indices));
    return chl_nn_emit(c, layer, (const chl_nn_term *[CHL_NN_OPERANDS]){x, &indices}, out);
}

chl_status chl_nn_lower_gather(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0], *indices = c->in[1];
    int axis = 0;
    CHL_TRY(chl_nn_axis(c, chl_nn_integer(c, "axis", 0), x->shape.rank, &axis));
    CHL_TRY(chl_nn_need_constant(c, "the indices", indices));
    CHL_TRY(chl_nn_need_rank(c, "the indices", indices, 0, CHL_NN_MAX_RANK + 1 - x->shape.rank));
    if (!indices->integers)
        return chl_nn_refuse(c, "the indices: expected integers, found floats");
    const int64_t count = chl_nn_count(indices), length = x->shape.sizes[axis];
    void *picks = NULL;
    CHL_TRY(chl_nn_reserve(c, count, sizeof(int32_t), &picks));
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = indices->integers[i];
        if (index < -length || index >= length)
            return chl_nn_refuse(c, "the index %" PRId64 " is outside an axis of %" PRId64, index,
                                 length);
        ((int32_t *)picks)[i] = (int32_t)(index < 0 ? index + length : index);
    }
    CHL_TRY(chl_nn_pick(c, x, axis, picks, count, c->out));
    chl_nn_shape *shape = &c->out->shape;
    shape->rank = axis;
    for (int i = 0; i < indices->shape.rank; i++)
        shape->sizes[shape->rank++] = indices->shape.sizes[i];
    for (int i = axis + 1; i < x->shape.rank; i++)
        shape->sizes[shape->rank++] = x->shape.sizes[i];
    return chl_nn_check_shape(c, shape);
}

enum { CONSTANT, REFLECT, EDGE, WRAP };

static int64_t padded_index(int mode, int64_t index, int64_t size) {
    if (mode == EDGE || size == 1)
        return chl_clamp(index, 0, size - 1);
    if (mode == WRAP)
        return chl_modulo(index, size);
    const int64_t phase = chl_modulo(index, 2 * size - 2);
    return phase < size ? phase : 2 * size - 2 - phase;
}

static chl_status pad_from_itself(chl_nn_compiler *c, int mode, const int64_t *before,
                                  const chl_nn_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t size = c->out->shape.sizes[axis], count = shape->sizes[axis];
        if (count == size)
            continue;
        if (!size)
            return chl_nn_refuse(c, "the empty axis %d has nothing to pad with", axis);
        void *picks = NULL;
        CHL_TRY(chl_nn_reserve(c, count, sizeof(int32_t), &picks));
        for (int64_t i = 0; i < count; i++)
            ((int32_t *)picks)[i] = (int32_t)padded_index(mode, i - before[axis], size);
        CHL_TRY(chl_nn_pick(c, c->out, axis, picks, count, c->out));
    }
    return CHL_OK;
}

/* Fills two slabs on each axis, within what the axes before it have left, and then the middle. */
static chl_status pad_with(chl_nn_compiler *c, const chl_nn_term *number, const int64_t *before,
                           chl_nn_shape part) {
    const chl_nn_term x = *c->out;
    if (chl_nn_shape_equals(&x.shape, &part))
        return CHL_OK;
    CHL_TRY(chl_nn_create(c, part, x.type, chl_nn_is_constant(&x) && chl_nn_is_constant(number),
                          c->out));
    chl_nn_view to = chl_nn_dense(&part);
    for (int axis = 0; axis < part.rank; axis++) {
        const int64_t end = before[axis] + x.shape.sizes[axis];
        chl_nn_view beyond = to;
        beyond.first += end * to.steps[axis];
        part.sizes[axis] -= end;
        CHL_TRY(chl_nn_copy_into(c, number, (chl_nn_view){0}, part, beyond, c->out));
        part.sizes[axis] = before[axis];
        CHL_TRY(chl_nn_copy_into(c, number, (chl_nn_view){0}, part, to, c->out));
        part.sizes[axis] = x.shape.sizes[axis];
        to.first += before[axis] * to.steps[axis];
    }
    return chl_nn_copy_into(c, &x, chl_nn_dense(&part), part, to, c->out);
}

/* Negative pads crop the input to c->out. `pads` gets the others, and `shape` the result's. */
static chl_status read_pads(chl_nn_compiler *c, int64_t *pads, chl_nn_shape *shape) {
    const chl_nn_term *x = c->in[0];
    chl_nn_axes axes;
    chl_nn_list list;
    CHL_TRY(chl_nn_get_axes(c, 3, x->shape.rank, &axes));
    CHL_TRY(chl_nn_need_list(c, "pads", 1, 2 * axes.count, &list));
    chl_nn_view view = chl_nn_dense(&x->shape);
    chl_nn_shape kept = *shape = x->shape;
    for (int i = 0; i < 2 * axes.count; i++)
        if (list.items[i] < -CHL_NN_MAX_ELEMENTS || list.items[i] > CHL_NN_MAX_ELEMENTS)
            return chl_nn_refuse(c, "pads: %" PRId64 " is over the limit of %" PRId64,
                                 list.items[i], CHL_NN_MAX_ELEMENTS);
    for (int i = 0; i < axes.count; i++) {
        const int axis = axes.items[i];
        const int64_t before = list.items[i], after = list.items[axes.count + i];
        shape->sizes[axis] += before + after;
        kept.sizes[axis] = chl_max(kept.sizes[axis] + chl_min(before, 0) + chl_min(after, 0), 0);
        view.first -= chl_min(before, 0) * view.steps[axis];
        pads[axis] = kept.sizes[axis] ? chl_max(before, 0) : 0;
        pads[shape->rank + axis] = chl_max(after, 0);
    }
    CHL_TRY(chl_nn_check_shape(c, shape));
    return chl_nn_copy(c, x, view, kept, c->out);
}

chl_status chl_nn_lower_pad(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    int64_t *pads = chl_arena_alloc(&c->scratch, 2 * CHL_NN_MAX_RANK, sizeof *pads, c->error);
    if (!pads)
        return CHL_FAILED;
    int mode = CONSTANT;
    chl_nn_shape shape;
    CHL_TRY(chl_nn_choice(c, "mode", "constant|reflect|edge|wrap", &mode));
    CHL_TRY(read_pads(c, pads, &shape));
    if (mode != CONSTANT)
        return pad_from_itself(c, mode, pads, &shape);
    const bool whole = chl_nn_shape_equals(&c->out->shape, &x->shape);
    chl_nn_term number;
    if (c->in[2] && chl_nn_count(c->in[2]))
        number = *c->in[2];
    else
        CHL_TRY(chl_nn_scalar(c, chl_nn_real(c, "value", 0), &number));
    CHL_TRY(chl_nn_need_scalar(c, "constant_value", &number));
    CHL_TRY(chl_nn_convert(c, &number, x->type, &number));
    CHL_TRY(pad_with(c, &number, pads, shape));
    if (whole && number.reals && number.reals[0] == 0 && chl_nn_count(x))
        c->out->origin = (struct chl_nn_origin){.kind = CHL_NN_PADDED, .source = x, .pads = pads};
    return CHL_OK;
}
