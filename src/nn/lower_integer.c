/* Casts, and exact arithmetic on constant integers, with which exporters compute shapes. */
#include "nn/lower.h"

chl_onnx_type chl_nn_held_type(int64_t type) {
    if (type == CHL_ONNX_FLOAT16 || type == CHL_ONNX_DOUBLE || type == CHL_ONNX_BFLOAT16)
        return CHL_ONNX_FLOAT;
    const bool known = type >= CHL_ONNX_FLOAT && type <= CHL_ONNX_UINT64 && type != 8; /* text */
    return known ? (chl_onnx_type)type : 0;
}

static int64_t wrap(chl_onnx_type type, int64_t x) {
    switch (type) {
    case CHL_ONNX_BOOL:
        return x != 0;
    case CHL_ONNX_UINT8:
        return (uint8_t)x;
    case CHL_ONNX_INT8:
        return (int8_t)x;
    case CHL_ONNX_UINT16:
        return (uint16_t)x;
    case CHL_ONNX_INT16:
        return (int16_t)x;
    case CHL_ONNX_UINT32:
        return (uint32_t)x;
    case CHL_ONNX_INT32:
        return (int32_t)x;
    default:
        return x;
    }
}

static chl_status store(chl_nn_compiler *c, int64_t number, const chl_nn_term *out, int64_t index) {
    if (out->type == CHL_ONNX_UINT64 && number < 0)
        return chl_nn_refuse(c, "unsigned integers from 2^63 on are not supported");
    ((int64_t *)out->integers)[index] = wrap(out->type, number);
    return CHL_OK;
}

static chl_status convert_constant(chl_nn_compiler *c, chl_nn_term x, chl_onnx_type type,
                                   chl_nn_term *out) {
    CHL_TRY(chl_nn_create(c, x.shape, type, true, out));
    const int64_t count = chl_nn_count(&x);
    for (int64_t i = 0; i < count; i++) {
        if (type == CHL_ONNX_FLOAT)
            ((float *)out->reals)[i] = x.integers[i];
        else if (x.integers || type == CHL_ONNX_BOOL)
            CHL_TRY(store(c, x.integers ? x.integers[i] : x.reals[i] != 0, out, i));
        else if (fabsf(x.reals[i]) < 0x1p63F)
            CHL_TRY(store(c, (int64_t)x.reals[i], out, i));
        else
            return chl_nn_refuse(c, "no integer holds %g", x.reals[i]);
    }
    return CHL_OK;
}

/* Towards zero: floor(max(x, 0)) + ceil(min(x, 0)). */
static chl_status truncate_reals(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_term *out) {
    chl_nn_term above, below;
    CHL_TRY(chl_nn_pair_number(c, CHL_NN_MOST, x, 0, &above));
    CHL_TRY(chl_nn_apply(c, (chl_nn_activation){.function = CHL_NN_FLOOR}, &above, &above));
    CHL_TRY(chl_nn_pair_number(c, CHL_NN_LEAST, x, 0, &below));
    CHL_TRY(chl_nn_apply(c, (chl_nn_activation){.function = CHL_NN_CEIL}, &below, &below));
    return chl_nn_pair(c, CHL_NN_ADD, &above, &below, out);
}

chl_status chl_nn_convert(chl_nn_compiler *c, const chl_nn_term *x, chl_onnx_type type,
                          chl_nn_term *out) {
    if (x->type == type) {
        *out = *x;
        return CHL_OK;
    }
    if (chl_nn_is_constant(x))
        return convert_constant(c, *x, type, out);
    if (type != CHL_ONNX_FLOAT && !chl_nn_is_wide(type))
        return chl_nn_refuse(c,
                             "a cast to the type %d is supported only for constants, since "
                             "run-time data are held as floats",
                             (int)type);
    *out = chl_nn_reshaped(x, x->shape);
    out->type = type;
    return CHL_OK;
}

static int64_t cast_type(const chl_nn_compiler *c) {
    const chl_nn_term *like = c->in[1];
    return !like ? chl_nn_integer(c, "to", 0) : like->bfloat16 ? CHL_ONNX_BFLOAT16 : like->type;
}

bool chl_nn_gives_bfloat16(const chl_nn_compiler *c) {
    if (c->op->lower == chl_nn_lower_cast)
        return cast_type(c) == CHL_ONNX_BFLOAT16;
    const chl_attribute *value = chl_nn_attribute(c, "value");
    const chl_nn_term *like = c->in[c->op->lower == chl_nn_lower_where];
    return (value && value->value.type == CHL_ONNX_BFLOAT16) || (like && like->bfloat16);
}

chl_status chl_nn_lower_cast(chl_nn_compiler *c) {
    const int64_t to = cast_type(c);
    const chl_onnx_type type = chl_nn_held_type(to);
    if (!type || (to == CHL_ONNX_BFLOAT16 && !c->in[0]->bfloat16))
        return chl_nn_refuse(c, "to: the type %" PRId64 " is not supported", to);
    if (!chl_nn_is_constant(c->in[0]) && type == CHL_ONNX_BOOL && c->in[0]->type != type)
        return chl_nn_truth(c, c->in[0], false, c->out);
    *c->out = *c->in[0];
    if (!chl_nn_is_constant(c->out) && c->out->type == CHL_ONNX_FLOAT && chl_nn_is_wide(type))
        CHL_TRY(truncate_reals(c, c->in[0], c->out));
    return chl_nn_convert(c, c->out, type, c->out);
}

static bool raise_to(int64_t base, int64_t exponent, int64_t *result) {
    *result = 1;
    for (int64_t left = exponent; left > 0; left /= 2)
        if ((left % 2 && __builtin_mul_overflow(*result, base, result)) ||
            (left > 1 && __builtin_mul_overflow(base, base, &base)))
            return false;
    return exponent >= 0;
}

/* False if there is no such 64-bit integer. A remainder has the dividend's sign, as in C. */
static bool compute(int how, int64_t x, int64_t y, int64_t *result) {
    switch (how) {
    case CHL_NN_ADD:
        return !__builtin_add_overflow(x, y, result);
    case CHL_NN_SUBTRACT:
        return !__builtin_sub_overflow(x, y, result);
    case CHL_NN_MULTIPLY:
        return !__builtin_mul_overflow(x, y, result);
    case CHL_NN_POWER:
        return raise_to(x, y, result);
    case CHL_NN_LEAST:
    case CHL_NN_MOST:
        *result = how == CHL_NN_LEAST ? chl_min(x, y) : chl_max(x, y);
        return true;
    default:
        if (!y || (x == INT64_MIN && y == -1))
            return false;
        *result = how == CHL_NN_DIVIDE ? x / y : x % y;
        return true;
    }
}

static chl_status compute_or_refuse(chl_nn_compiler *c, int how, int64_t x, int64_t y,
                                    int64_t *result) {
    if (compute(how, x, y, result))
        return CHL_OK;
    return chl_nn_refuse(c, "the result for %" PRId64 " and %" PRId64 " is no 64-bit integer", x,
                         y);
}

chl_status chl_nn_line_up(chl_nn_compiler *c, chl_nn_term *x, chl_nn_term *y, chl_onnx_type type,
                          chl_nn_term *out) {
    chl_nn_shape shape = x->shape;
    CHL_TRY(chl_nn_broadcast(c, &y->shape, &shape));
    CHL_TRY(chl_nn_spread(c, x, shape, x));
    CHL_TRY(chl_nn_spread(c, y, shape, y));
    return chl_nn_create(c, shape, type, true, out);
}

chl_status chl_nn_integer_pair(chl_nn_compiler *c, int how, const chl_nn_term *x,
                               const chl_nn_term *y, chl_nn_term *out) {
    chl_nn_term a = *x, b = *y;
    CHL_TRY(chl_nn_line_up(c, &a, &b, a.type, out));
    const bool floored = how == CHL_NN_MODULO && !chl_nn_integer(c, "fmod", 0);
    const int64_t count = chl_nn_count(out);
    for (int64_t i = 0; i < count; i++) {
        int64_t result = 0;
        CHL_TRY(compute_or_refuse(c, how, a.integers[i], b.integers[i], &result));
        if (floored && result && (result < 0) != (b.integers[i] < 0))
            result += b.integers[i];
        CHL_TRY(store(c, result, out, i));
    }
    return CHL_OK;
}

chl_status chl_nn_integer_function(chl_nn_compiler *c, chl_nn_function how, const chl_nn_term *x,
                                   chl_nn_term *out) {
    const int64_t *in = x->integers, count = chl_nn_count(x);
    CHL_TRY(chl_nn_create(c, x->shape, x->type, true, out));
    for (int64_t i = 0; i < count; i++) {
        int64_t result = how == CHL_NN_SIGN   ? chl_clamp(in[i], -1, 1)
                         : how == CHL_NN_CLIP ? chl_max(in[i], 0) /* only as Relu */
                                              : in[i];
        if (how == CHL_NN_NEGATE || (how == CHL_NN_ABS && result < 0))
            CHL_TRY(compute_or_refuse(c, CHL_NN_SUBTRACT, 0, result, &result));
        CHL_TRY(store(c, result, out, i));
    }
    return CHL_OK;
}

chl_status chl_nn_integer_reduce(chl_nn_compiler *c, int how, const chl_nn_term *x,
                                 const chl_nn_along *along, chl_nn_shape shape, chl_nn_term *out) {
    const int step = how == CHL_NN_SUM       ? CHL_NN_ADD
                     : how == CHL_NN_MAXIMUM ? CHL_NN_MOST
                     : how == CHL_NN_MINIMUM ? CHL_NN_LEAST
                                             : CHL_NN_MULTIPLY;
    if (!along->length && (step == CHL_NN_MOST || step == CHL_NN_LEAST))
        return chl_nn_refuse(c, "an empty axis of integers is not supported");
    const int64_t *in = x->integers;
    CHL_TRY(chl_nn_spend(c, chl_nn_count(x)));
    CHL_TRY(chl_nn_create(c, shape, x->type, true, out));
    for (int64_t i = 0; i < along->outer * along->inner; i++) {
        const int64_t first = i / along->inner * along->length * along->inner + i % along->inner;
        int64_t result = along->length ? in[first] : step == CHL_NN_MULTIPLY;
        for (int64_t j = 1; j < along->length; j++)
            CHL_TRY(compute_or_refuse(c, step, result, in[first + j * along->inner], &result));
        CHL_TRY(store(c, result, out, i));
    }
    return CHL_OK;
}
