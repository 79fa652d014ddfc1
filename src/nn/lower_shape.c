/* Operators that need no layer: other shapes for the same data, and new constants. */
#include "nn/lower.h"

chl_status chl_nn_lower_identity(chl_nn_compiler *c) {
    *c->out = *c->in[0];
    return CHL_OK;
}

static bool is_zero(const chl_nn_term *x) {
    return chl_nn_is_constant(x) && chl_nn_count(x) == 1 &&
           (x->reals ? x->reals[0] == 0 : x->integers[0] == 0);
}

chl_status chl_nn_lower_dropout(chl_nn_compiler *c) {
    const chl_nn_term *ratio = c->in[1], *training = c->in[2];
    CHL_TRY(chl_nn_only(c, "is_test", 1));
    if (training && !is_zero(training) && !(ratio && is_zero(ratio)))
        return chl_nn_refuse(c, "training_mode is not supported");
    return chl_nn_lower_identity(c);
}

chl_status chl_nn_lower_reshape(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    chl_nn_shape shape;
    CHL_TRY(chl_nn_get_shape(c, "shape", 1, &shape));
    const chl_nn_shape_words wanted = chl_nn_shape_spell(&shape);
    const bool copies_zeros = !chl_nn_integer(c, "allowzero", 0);
    int open = CHL_NN_NONE;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis] == 0 && copies_zeros) {
            if (axis >= x->shape.rank)
                return chl_nn_refuse(c, "shape: a 0 copies axis %d, but the input is %s", axis,
                                     chl_nn_shape_spell(&x->shape).text);
            shape.sizes[axis] = x->shape.sizes[axis];
        } else if (shape.sizes[axis] == -1 && open == CHL_NN_NONE) {
            shape.sizes[open = axis] = 1;
        }
    }
    CHL_TRY(chl_nn_check_shape(c, &shape));
    const int64_t known = chl_nn_shape_count(&shape);
    if (open != CHL_NN_NONE && known)
        shape.sizes[open] = chl_nn_count(x) / known;
    if (chl_nn_shape_count(&shape) != chl_nn_count(x) || (open != CHL_NN_NONE && !known))
        return chl_nn_refuse(c, "cannot reshape %s to %s", chl_nn_shape_spell(&x->shape).text,
                             wanted.text);
    *c->out = chl_nn_reshaped(x, shape);
    return CHL_OK;
}

chl_status chl_nn_lower_flatten(chl_nn_compiler *c) {
    const chl_nn_shape *from = &c->in[0]->shape;
    const int64_t given = chl_nn_integer(c, "axis", 1);
    int axis = from->rank;
    if (given != from->rank)
        CHL_TRY(chl_nn_axis(c, given, from->rank, &axis));
    const chl_nn_shape shape = {
        2, {chl_nn_shape_span(from, 0, axis), chl_nn_shape_span(from, axis, from->rank)}};
    *c->out = chl_nn_reshaped(c->in[0], shape);
    return CHL_OK;
}

chl_status chl_nn_lower_squeeze(chl_nn_compiler *c) {
    const chl_nn_shape *from = &c->in[0]->shape;
    chl_nn_axes axes;
    CHL_TRY(chl_nn_get_axes(c, 1, from->rank, &axes));
    const bool named = axes.given && axes.count;
    chl_nn_shape shape = {0};
    for (int axis = 0; axis < from->rank; axis++) {
        if (named && axes.has[axis] && from->sizes[axis] != 1)
            return chl_nn_refuse(c, "expected the size 1 on axis %d, found %s", axis,
                                 chl_nn_shape_spell(from).text);
        if (named ? !axes.has[axis] : from->sizes[axis] != 1)
            shape.sizes[shape.rank++] = from->sizes[axis];
    }
    *c->out = chl_nn_reshaped(c->in[0], shape);
    return CHL_OK;
}

chl_status chl_nn_lower_unsqueeze(chl_nn_compiler *c) {
    const chl_nn_shape *from = &c->in[0]->shape;
    chl_nn_shape shape;
    CHL_TRY(chl_nn_get_shape(c, "axes", 1, &shape));
    shape.rank += from->rank;
    if (shape.rank > CHL_NN_MAX_RANK)
        return chl_nn_refuse(c, "%d axes are over the limit of %d", shape.rank, CHL_NN_MAX_RANK);
    chl_nn_axes axes;
    CHL_TRY(chl_nn_get_axes(c, 1, shape.rank, &axes));
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = axes.has[axis] ? 1 : from->sizes[next++];
    *c->out = chl_nn_reshaped(c->in[0], shape);
    return CHL_OK;
}

chl_status chl_nn_lower_shape(chl_nn_compiler *c) {
    const chl_nn_shape *of = &c->in[0]->shape;
    int64_t start = chl_nn_integer(c, "start", 0), end = chl_nn_integer(c, "end", of->rank);
    start = chl_clamp(start < 0 ? start + of->rank : start, 0, of->rank);
    end = chl_clamp(end < 0 ? end + of->rank : end, start, of->rank);
    CHL_TRY(chl_nn_create(c, (chl_nn_shape){1, {end - start}}, CHL_ONNX_INT64, true, c->out));
    for (int64_t axis = start; axis < end; axis++)
        ((int64_t *)c->out->integers)[axis - start] = of->sizes[axis];
    return CHL_OK;
}

chl_status chl_nn_lower_size(chl_nn_compiler *c) {
    CHL_TRY(chl_nn_create(c, (chl_nn_shape){0}, CHL_ONNX_INT64, true, c->out));
    *(int64_t *)c->out->integers = chl_nn_count(c->in[0]);
    return CHL_OK;
}

chl_status chl_nn_lower_constant(chl_nn_compiler *c) {
    const chl_nn_node *node = &c->model->nodes[c->node];
    if (node->attribute_count != 1 || chl_nn_attribute(c, "consumed_inputs"))
        return chl_nn_refuse(c, "expected one attribute, with the value");
    return chl_nn_adopt(c, &node->attributes[0].value, c->out);
}

chl_status chl_nn_lower_constant_of_shape(chl_nn_compiler *c) {
    const chl_attribute *value = chl_nn_attribute(c, "value");
    chl_nn_shape shape;
    chl_nn_term number;
    CHL_TRY(chl_nn_get_shape(c, "the shape", 0, &shape));
    CHL_TRY(value ? chl_nn_adopt(c, &value->value, &number) : chl_nn_scalar(c, 0, &number));
    CHL_TRY(chl_nn_need_scalar(c, "value", &number));
    if (number.reals)
        return chl_nn_fill(c, shape, number.reals[0], c->out);
    return chl_nn_copy(c, &number, (chl_nn_view){0}, shape, c->out);
}

static chl_status range_of_reals(chl_nn_compiler *c, float start, float limit, float delta) {
    const double count = ceil(((double)limit - start) / delta);
    if (!(count <= CHL_NN_MAX_ELEMENTS) || delta == 0)
        return chl_nn_refuse(c, "there are too many steps of %g from %g to %g", delta, start,
                             limit);
    const chl_nn_shape shape = {1, {count > 0 ? (int64_t)count : 0}};
    CHL_TRY(chl_nn_create(c, shape, CHL_ONNX_FLOAT, true, c->out));
    for (int64_t i = 0; i < shape.sizes[0]; i++)
        ((float *)c->out->reals)[i] = start + (double)i * delta;
    return CHL_OK;
}

static chl_status range_of_integers(chl_nn_compiler *c, int64_t start, int64_t limit,
                                    int64_t delta) {
    int64_t span = 0;
    if (!delta || __builtin_sub_overflow(limit, start, &span) || span == INT64_MIN)
        return chl_nn_refuse(c,
                             "there are too many steps of %" PRId64 " from %" PRId64 " to %" PRId64,
                             delta, start, limit);
    const int64_t count = (span > 0) == (delta > 0) ? span / delta + (span % delta != 0) : 0;
    CHL_TRY(chl_nn_create(c, (chl_nn_shape){1, {count}}, c->in[0]->type, true, c->out));
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)c->out->integers)[i] = start + i * delta;
    return CHL_OK;
}

chl_status chl_nn_lower_range(chl_nn_compiler *c) {
    static const char *const NAMES[] = {"start", "limit", "delta"};
    const chl_nn_term **in = c->in;
    CHL_TRY(chl_nn_need_alike(c, 0));
    for (int i = 0; i < 3; i++) {
        CHL_TRY(chl_nn_need_constant(c, NAMES[i], in[i]));
        CHL_TRY(chl_nn_need_scalar(c, NAMES[i], in[i]));
    }
    if (in[0]->reals)
        return range_of_reals(c, *in[0]->reals, *in[1]->reals, *in[2]->reals);
    return range_of_integers(c, *in[0]->integers, *in[1]->integers, *in[2]->integers);
}
