/* Reading and checking the attributes and inputs of the node that is being lowered. */
#include "nn/lower.h"

#include <string.h>

const chl_attribute *chl_nn_attribute(const chl_nn_compiler *c, const char *name) {
    return chl_nn_node_attribute(&c->model->nodes[c->node], name);
}

int64_t chl_nn_integer(const chl_nn_compiler *c, const char *name, int64_t otherwise) {
    const chl_attribute *attribute = chl_nn_attribute(c, name);
    return attribute ? attribute->value.integers[0] : otherwise;
}

float chl_nn_real(const chl_nn_compiler *c, const char *name, float otherwise) {
    const chl_attribute *attribute = chl_nn_attribute(c, name);
    return attribute ? attribute->value.reals[0] : otherwise;
}

chl_status chl_nn_choice(chl_nn_compiler *c, const char *name, const char *choices, int *index) {
    const chl_attribute *attribute = chl_nn_attribute(c, name);
    *index = 0;
    if (!attribute || !*attribute->text)
        return CHL_OK;
    for (const char *at = choices; *at; ++*index) {
        const size_t length = strcspn(at, "|");
        if (!strncmp(at, attribute->text, length) && !attribute->text[length])
            return CHL_OK;
        at += length + (at[length] == '|');
    }
    return chl_nn_refuse(c, "%s '%.60s' is not supported: expected %s", name, attribute->text,
                         choices);
}

chl_status chl_nn_only(chl_nn_compiler *c, const char *name, int64_t supported) {
    const int64_t given = chl_nn_integer(c, name, supported);
    if (given != supported)
        return chl_nn_refuse(c, "%s = %" PRId64 " is not supported: expected %" PRId64, name, given,
                             supported);
    return CHL_OK;
}

chl_status chl_nn_get_list(chl_nn_compiler *c, const char *name, int input, chl_nn_list *list) {
    const chl_attribute *attribute = chl_nn_attribute(c, name);
    const chl_nn_term *term = input == CHL_NN_NONE ? NULL : c->in[input];
    *list = (chl_nn_list){0};
    if (attribute && term)
        return chl_nn_refuse(c, "%s is given both as an attribute and as an input", name);
    if (attribute)
        *list = (chl_nn_list){true, attribute->value.shape.sizes[0], attribute->value.integers};
    if (!term)
        return CHL_OK;
    CHL_TRY(chl_nn_need_constant(c, name, term));
    CHL_TRY(chl_nn_need_rank(c, name, term, 0, 1));
    if (!term->integers)
        return chl_nn_refuse(c, "%s: expected integers, found floats", name);
    *list = (chl_nn_list){true, chl_nn_count(term), term->integers};
    return CHL_OK;
}

chl_status chl_nn_need_list(chl_nn_compiler *c, const char *name, int input, int64_t count,
                            chl_nn_list *list) {
    CHL_TRY(chl_nn_get_list(c, name, input, list));
    if (!list->given || list->count != count)
        return chl_nn_refuse(c, "%s: expected a list of %" PRId64 ", found one of %" PRId64, name,
                             count, list->count);
    return CHL_OK;
}

chl_status chl_nn_get_shape(chl_nn_compiler *c, const char *name, int input, chl_nn_shape *shape) {
    chl_nn_list list;
    CHL_TRY(chl_nn_get_list(c, name, input, &list));
    if (!list.given)
        return chl_nn_refuse(c, "%s is missing", name);
    if (list.count > CHL_NN_MAX_RANK)
        return chl_nn_refuse(c, "%s: expected at most %d axes, found %" PRId64, name,
                             CHL_NN_MAX_RANK, list.count);
    *shape = (chl_nn_shape){.rank = (int)list.count};
    for (int axis = 0; axis < shape->rank; axis++)
        shape->sizes[axis] = list.items[axis];
    return CHL_OK;
}

chl_status chl_nn_axis(chl_nn_compiler *c, int64_t given, int rank, int *axis) {
    if (given < -rank || given >= rank)
        return chl_nn_refuse(c, "there is no axis %" PRId64 " among %d", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return CHL_OK;
}

chl_status chl_nn_get_axes(chl_nn_compiler *c, int input, int rank, chl_nn_axes *axes) {
    chl_nn_list list;
    CHL_TRY(chl_nn_get_list(c, "axes", input, &list));
    *axes = (chl_nn_axes){.given = list.given};
    for (int64_t i = 0; i < (list.given ? list.count : rank); i++) {
        int axis = 0;
        CHL_TRY(chl_nn_axis(c, list.given ? list.items[i] : i, rank, &axis));
        if (axes->has[axis])
            return chl_nn_refuse(c, "the axis %d is given twice", axis);
        axes->has[axis] = true;
        axes->items[axes->count++] = axis;
    }
    return CHL_OK;
}

chl_status chl_nn_need_rank(chl_nn_compiler *c, const char *what, const chl_nn_term *x, int least,
                            int most) {
    if (x->shape.rank >= least && x->shape.rank <= most)
        return CHL_OK;
    const chl_nn_shape_words found = chl_nn_shape_spell(&x->shape);
    if (least == most)
        return chl_nn_refuse(c, "%s: expected %d axes, found %s", what, least, found.text);
    return chl_nn_refuse(c, "%s: expected %d to %d axes, found %s", what, least, most, found.text);
}

chl_status chl_nn_need_constant(chl_nn_compiler *c, const char *what, const chl_nn_term *x) {
    if (chl_nn_is_constant(x))
        return CHL_OK;
    return chl_nn_refuse(c, "%s: only a constant is supported, but this depends on the input",
                         what);
}

chl_status chl_nn_need_scalar(chl_nn_compiler *c, const char *what, const chl_nn_term *x) {
    if (chl_nn_count(x) == 1)
        return CHL_OK;
    return chl_nn_refuse(c, "%s: expected one number, found %s", what,
                         chl_nn_shape_spell(&x->shape).text);
}

chl_status chl_nn_need_shape(chl_nn_compiler *c, const char *what, const chl_nn_term *x,
                             const chl_nn_shape *shape) {
    if (chl_nn_shape_equals(&x->shape, shape))
        return CHL_OK;
    return chl_nn_refuse(c, "%s: expected the shape %s, found %s", what,
                         chl_nn_shape_spell(shape).text, chl_nn_shape_spell(&x->shape).text);
}

chl_status chl_nn_need_alike(chl_nn_compiler *c, int first) {
    const bool real = c->in[first]->type == CHL_ONNX_FLOAT;
    for (int i = first + 1; i < c->in_count; i++)
        if (c->in[i] && (c->in[i]->type == CHL_ONNX_FLOAT) != real)
            return chl_nn_refuse(c, "input %d: expected %s like input %d, found %s", i + 1,
                                 real ? "floats" : "integers", first + 1,
                                 real ? "integers" : "floats");
    return CHL_OK;
}
