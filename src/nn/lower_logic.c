/* Comparisons, logic and Where. At run time a boolean is the float 0 or 1. */
#include "nn/lower.h"

static bool decide(int how, const chl_nn_term *x, const chl_nn_term *y, int64_t i) {
    const bool less = x->reals ? x->reals[i] < y->reals[i] : x->integers[i] < y->integers[i];
    const bool more = x->reals ? x->reals[i] > y->reals[i] : x->integers[i] > y->integers[i];
    const bool equal = x->reals ? x->reals[i] == y->reals[i] : !less && !more;
    switch (how) {
    case CHL_NN_EQUAL:
        return equal;
    case CHL_NN_LESS:
        return less;
    case CHL_NN_LESS_OR_EQUAL:
        return less || equal;
    case CHL_NN_GREATER:
        return more;
    case CHL_NN_GREATER_OR_EQUAL:
        return more || equal;
    case CHL_NN_AND:
        return x->integers[i] && y->integers[i];
    case CHL_NN_OR:
        return x->integers[i] || y->integers[i];
    default:
        return !x->integers[i];
    }
}

/* Declares that the numbers of a map's result are all 0 or 1. */
static chl_status as_booleans(chl_nn_compiler *c, chl_nn_term *x) {
    if (chl_nn_is_constant(x)) /* it is empty */
        return chl_nn_convert(c, x, CHL_ONNX_BOOL, x);
    x->type = CHL_ONNX_BOOL;
    return CHL_OK;
}

chl_status chl_nn_truth(chl_nn_compiler *c, const chl_nn_term *x, bool negated, chl_nn_term *out) {
    CHL_TRY(chl_nn_pair_number(c, CHL_NN_IS_EQUAL, x, 0, out));
    if (!negated)
        CHL_TRY(chl_nn_pair_number(c, CHL_NN_IS_EQUAL, out, 0, out));
    return as_booleans(c, out);
}

static chl_status decide_at_run_time(chl_nn_compiler *c, int how) {
    if (how == CHL_NN_NOT)
        return chl_nn_truth(c, c->in[0], true, c->out);
    const bool swapped = how == CHL_NN_GREATER || how == CHL_NN_GREATER_OR_EQUAL;
    const chl_nn_combination combination = how == CHL_NN_AND     ? CHL_NN_LEAST
                                           : how == CHL_NN_OR    ? CHL_NN_MOST
                                           : how == CHL_NN_EQUAL ? CHL_NN_IS_EQUAL
                                           : how == CHL_NN_LESS || how == CHL_NN_GREATER
                                               ? CHL_NN_IS_LESS
                                               : CHL_NN_IS_AT_MOST;
    CHL_TRY(chl_nn_pair(c, combination, c->in[swapped], c->in[!swapped], c->out));
    return as_booleans(c, c->out);
}

chl_status chl_nn_lower_logic(chl_nn_compiler *c) {
    const int how = c->op->variant;
    chl_nn_term x = *c->in[0], y = *c->in[c->in_count - 1];
    CHL_TRY(chl_nn_need_alike(c, 0));
    if (x.type == CHL_ONNX_FLOAT && (how < CHL_NN_EQUAL || how > CHL_NN_GREATER_OR_EQUAL))
        return chl_nn_refuse(c, "floats are not supported");
    if (how == CHL_NN_MODULO)
        return chl_nn_integer_pair(c, how, &x, &y, c->out);
    if (!chl_nn_is_constant(&x) || !chl_nn_is_constant(&y))
        return decide_at_run_time(c, how);
    CHL_TRY(chl_nn_line_up(c, &x, &y, CHL_ONNX_BOOL, c->out));
    const int64_t count = chl_nn_count(c->out);
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)c->out->integers)[i] = decide(how, &x, &y, i);
    return CHL_OK;
}

/* Unlike a product with the condition, a mask keeps out the other branch's infinities and NaN. */
static chl_status select_by_masks(chl_nn_compiler *c) {
    chl_nn_term chosen, other;
    CHL_TRY(chl_nn_pair(c, CHL_NN_MASK, c->in[1], c->in[0], &chosen));
    CHL_TRY(chl_nn_truth(c, c->in[0], true, &other));
    CHL_TRY(chl_nn_pair(c, CHL_NN_MASK, c->in[2], &other, &other));
    return chl_nn_pair(c, CHL_NN_ADD, &chosen, &other, c->out);
}

/* A constant condition picks from both branches, laid end to end. */
chl_status chl_nn_lower_where(chl_nn_compiler *c) {
    if (c->in[0]->type == CHL_ONNX_FLOAT)
        return chl_nn_refuse(c, "the condition: expected booleans, found floats");
    CHL_TRY(chl_nn_need_alike(c, 1));
    if (!chl_nn_is_constant(c->in[0]))
        return select_by_masks(c);
    chl_nn_shape shape = {0};
    chl_nn_term flat[3];
    for (int i = 0; i < 3; i++)
        CHL_TRY(chl_nn_broadcast(c, &c->in[i]->shape, &shape));
    const int64_t count = chl_nn_shape_count(&shape);
    for (int i = 0; i < 3; i++) {
        CHL_TRY(chl_nn_spread(c, c->in[i], shape, &flat[i]));
        flat[i].shape = (chl_nn_shape){1, {count}};
    }
    CHL_TRY(chl_nn_join(c, (const chl_nn_term *[]){&flat[1], &flat[2]}, 2, 0, c->out));
    void *picks = NULL;
    CHL_TRY(chl_nn_reserve(c, count, sizeof(int32_t), &picks));
    for (int64_t i = 0; i < count; i++)
        ((int32_t *)picks)[i] = (int32_t)(flat[0].integers[i] ? i : count + i);
    CHL_TRY(chl_nn_pick(c, c->out, 0, picks, count, c->out));
    c->out->shape = shape;
    return CHL_OK;
}
