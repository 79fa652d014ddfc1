/* Maps: broadcasting, copies through views, and element-wise arithmetic. */
#include "nn/lower.h"

chl_nn_view chl_nn_dense(const chl_nn_shape *shape) {
    chl_nn_view view = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        view.steps[axis] = chl_nn_shape_span(shape, axis + 1, shape->rank);
    return view;
}

bool chl_nn_view_is_dense(const chl_nn_view *view, const chl_nn_shape *shape) {
    const chl_nn_view dense = chl_nn_dense(shape);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] > 1 && view->steps[axis] != dense.steps[axis])
            return false;
    return view->first == 0;
}

int64_t chl_nn_view_offset(const chl_nn_view *view, const chl_nn_shape *shape, int64_t index) {
    int64_t offset = view->first;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        offset += index % shape->sizes[axis] * view->steps[axis];
        index /= shape->sizes[axis];
    }
    return offset;
}

/* A shape's size on an axis of a longer one, when their last axes are aligned. */
static int64_t aligned_size(const chl_nn_shape *shape, int axis, int rank) {
    const int own = axis - (rank - shape->rank);
    return own < 0 ? 1 : shape->sizes[own];
}

chl_status chl_nn_broadcast(chl_nn_compiler *c, const chl_nn_shape *other, chl_nn_shape *shape) {
    chl_nn_shape both = {.rank = (int)chl_max(shape->rank, other->rank)};
    for (int axis = 0; axis < both.rank; axis++) {
        const int64_t a = aligned_size(shape, axis, both.rank);
        const int64_t b = aligned_size(other, axis, both.rank);
        if (a != b && a != 1 && b != 1)
            return chl_nn_refuse(c, "the shapes %s and %s do not broadcast",
                                 chl_nn_shape_spell(shape).text, chl_nn_shape_spell(other).text);
        both.sizes[axis] = a == 1 ? b : a;
    }
    *shape = both;
    return chl_nn_check_shape(c, shape);
}

chl_status chl_nn_need_fit(chl_nn_compiler *c, const char *what, const chl_nn_term *x,
                           const chl_nn_shape *shape) {
    bool fits = x->shape.rank <= shape->rank;
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        const int64_t size = aligned_size(&x->shape, axis, shape->rank);
        fits = size == 1 || size == shape->sizes[axis];
    }
    if (fits)
        return CHL_OK;
    return chl_nn_refuse(c, "%s: expected a shape that broadcasts to %s, found %s", what,
                         chl_nn_shape_spell(shape).text, chl_nn_shape_spell(&x->shape).text);
}

static chl_nn_view spread_view(const chl_nn_shape *from, const chl_nn_shape *to) {
    chl_nn_view view = {0};
    int64_t step = 1;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        const int64_t size = aligned_size(from, axis, to->rank);
        view.steps[axis] = size == 1 ? 0 : step;
        step *= size;
    }
    return view;
}

/* Drops the axes of size 1, and joins neighbours that every view walks as one. */
static chl_nn_map merge_axes(chl_nn_map map) {
    chl_nn_view *views[] = {&map.in[0], &map.in[1], &map.in[2], &map.out};
    int rank = 0;
    for (int axis = 0; axis < map.shape.rank; axis++) {
        const int64_t size = map.shape.sizes[axis];
        if (size == 1)
            continue;
        bool joins = rank > 0;
        for (size_t i = 0; joins && i < CHL_COUNT(views); i++)
            joins = views[i]->steps[rank - 1] == views[i]->steps[axis] * size;
        rank += !joins;
        map.shape.sizes[rank - 1] = joins ? map.shape.sizes[rank - 1] * size : size;
        for (size_t i = 0; i < CHL_COUNT(views); i++)
            views[i]->steps[rank - 1] = views[i]->steps[axis];
    }
    for (size_t i = 0; i < CHL_COUNT(views); i++)
        for (int axis = rank; axis < CHL_NN_MAX_RANK; axis++)
            views[i]->steps[axis] = axis == 0;
    if (!rank)
        map.shape.sizes[rank++] = 1;
    map.shape.rank = rank;
    return map;
}

static chl_status copy_integers(chl_nn_compiler *c, const chl_nn_map *map, const int64_t *in,
                                int64_t *out) {
    const int64_t count = chl_nn_shape_count(&map->shape);
    CHL_TRY(chl_nn_spend(c, (double)count * map->shape.rank));
    for (int64_t i = 0; i < count; i++)
        out[chl_nn_view_offset(&map->out, &map->shape, i)] =
            in[chl_nn_view_offset(&map->in[0], &map->shape, i)];
    return CHL_OK;
}

chl_status chl_nn_copy_into(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_view from,
                            chl_nn_shape part, chl_nn_view to, const chl_nn_term *out) {
    if (!chl_nn_shape_count(&part))
        return CHL_OK;
    const chl_nn_map map = merge_axes((chl_nn_map){.shape = part, .in = {from}, .out = to});
    if (out->integers)
        return copy_integers(c, &map, x->integers, (int64_t *)out->integers);
    return chl_nn_emit_into(c, (chl_nn_layer){.kind = CHL_LAYER_MAP, .map = map},
                            (const chl_nn_term *[CHL_NN_OPERANDS]){x}, out);
}

chl_status chl_nn_copy(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_view from,
                       chl_nn_shape shape, chl_nn_term *out) {
    CHL_TRY(chl_nn_check_shape(c, &shape));
    chl_nn_term result = chl_nn_reshaped(x, shape);
    if (chl_nn_count(&result) != chl_nn_count(x) || !chl_nn_view_is_dense(&from, &shape)) {
        CHL_TRY(chl_nn_create(c, shape, x->type, chl_nn_is_constant(x), &result));
        CHL_TRY(chl_nn_copy_into(c, x, from, shape, chl_nn_dense(&shape), &result));
    }
    *out = result;
    return CHL_OK;
}

chl_status chl_nn_copy_at_run_time(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_term *out) {
    const chl_nn_term from = *x;
    const chl_nn_view all = chl_nn_dense(&from.shape);
    CHL_TRY(chl_nn_create(c, from.shape, from.type, false, out));
    return chl_nn_copy_into(c, &from, all, from.shape, all, out);
}

chl_status chl_nn_spread(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_shape shape,
                         chl_nn_term *out) {
    return chl_nn_copy(c, x, spread_view(&x->shape, &shape), shape, out);
}

chl_status chl_nn_permute(chl_nn_compiler *c, const chl_nn_term *x, const int *order,
                          chl_nn_term *out) {
    const chl_nn_view dense = chl_nn_dense(&x->shape);
    chl_nn_shape shape = {.rank = x->shape.rank};
    chl_nn_view view = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = x->shape.sizes[order[axis]];
        view.steps[axis] = dense.steps[order[axis]];
    }
    return chl_nn_copy(c, x, view, shape, out);
}

static chl_status combine(chl_nn_compiler *c, chl_nn_combination how, chl_nn_activation activation,
                          const chl_nn_term *const in[CHL_NN_OPERANDS], chl_nn_term *out) {
    chl_nn_map map = {.combination = how};
    for (int i = 0; i < 3 && in[i]; i++)
        CHL_TRY(chl_nn_broadcast(c, &in[i]->shape, &map.shape));
    for (int i = 0; i < 3 && in[i]; i++)
        map.in[i] = spread_view(&in[i]->shape, &map.shape);
    map.out = chl_nn_dense(&map.shape);
    const chl_nn_layer layer = {.kind = CHL_LAYER_MAP,
                                .activation = activation,
                                .map = merge_axes(map),
                                .shape = map.shape};
    return chl_nn_emit(c, layer, in, out);
}

chl_status chl_nn_apply(chl_nn_compiler *c, chl_nn_activation how, const chl_nn_term *x,
                        chl_nn_term *out) {
    if (x->integers)
        return chl_nn_integer_function(c, how.function, x, out);
    return combine(c, CHL_NN_COPY, how, (const chl_nn_term *[CHL_NN_OPERANDS]){x}, out);
}

chl_status chl_nn_pair(chl_nn_compiler *c, chl_nn_combination how, const chl_nn_term *x,
                       const chl_nn_term *y, chl_nn_term *out) {
    if (x->integers && y->integers)
        return chl_nn_integer_pair(c, (int)how, x, y, out);
    return combine(c, how, (chl_nn_activation){0}, (const chl_nn_term *[CHL_NN_OPERANDS]){x, y},
                   out);
}

chl_status chl_nn_pair_number(chl_nn_compiler *c, chl_nn_combination how, const chl_nn_term *x,
                              float y, chl_nn_term *out) {
    chl_nn_term number;
    CHL_TRY(chl_nn_scalar(c, y, &number));
    return chl_nn_pair(c, how, x, &number, out);
}

chl_status chl_nn_scale_shift(chl_nn_compiler *c, const chl_nn_term *x, const chl_nn_term *scale,
                              const chl_nn_term *shift, chl_nn_term *out) {
    return combine(c, CHL_NN_SCALE_SHIFT, (chl_nn_activation){0},
                   (const chl_nn_term *[CHL_NN_OPERANDS]){x, scale, shift}, out);
}
