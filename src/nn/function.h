/* The arithmetic of element-wise layers and activations, which C and CUDA both compile. */
#ifndef CHL_NN_FUNCTION_H
#define CHL_NN_FUNCTION_H

#include "core/numeric.h"

typedef enum chl_nn_function {
    CHL_NN_IDENTITY,
    CHL_NN_CLIP,         /* to [a, b]; ReLU is [0, infinity] */
    CHL_NN_LEAKY,        /* the slope a below 0 */
    CHL_NN_ELU,          /* b x, or b a (e^x - 1) below 0; also SELU */
    CHL_NN_HARD_SIGMOID, /* a x + b, within [0, 1] */
    CHL_NN_HARD_SWISH,   /* x times that */
    CHL_NN_BIPOLAR,      /* a, or -a below 0 */
    CHL_NN_SIGMOID,
    CHL_NN_SWISH,
    CHL_NN_TANH,
    CHL_NN_GELU,
    CHL_NN_SOFTPLUS,
    CHL_NN_SOFTSIGN,
    CHL_NN_ERF,
    CHL_NN_EXP,
    CHL_NN_LOG,
    CHL_NN_SQRT,
    CHL_NN_RECIPROCAL,
    CHL_NN_NEGATE,
    CHL_NN_ABS,
    CHL_NN_SIGN,
    CHL_NN_FLOOR,
    CHL_NN_CEIL,
    CHL_NN_ROUND,
} chl_nn_function;

/* All zeros changes nothing. */
typedef struct chl_nn_activation {
    chl_nn_function function;
    float a, b;
} chl_nn_activation;

/* Unlike fminf and fmaxf, it passes NaN on. */
CHL_INLINE float chl_nn_clip(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

CHL_INLINE float chl_nn_activate(chl_nn_activation how, float x) {
    switch (how.function) {
    case CHL_NN_IDENTITY:
        return x;
    case CHL_NN_CLIP:
        return chl_nn_clip(x, how.a, how.b);
    case CHL_NN_LEAKY:
        return x < 0 ? how.a * x : x;
    case CHL_NN_ELU:
        return how.b * (x < 0 ? how.a * expm1f(x) : x);
    case CHL_NN_HARD_SIGMOID:
        return chl_nn_clip(how.a * x + how.b, 0, 1);
    case CHL_NN_HARD_SWISH:
        return x * chl_nn_clip(how.a * x + how.b, 0, 1);
    case CHL_NN_BIPOLAR:
        return x >= 0 ? how.a : -how.a;
    case CHL_NN_SIGMOID:
        return 1 / (1 + expf(-x));
    case CHL_NN_SWISH:
        return x / (1 + expf(-x));
    case CHL_NN_TANH:
        return tanhf(x);
    case CHL_NN_GELU:
        return 0.5F * x * (1 + erff(x * 0.70710678F));
    case CHL_NN_SOFTPLUS:
        return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
    case CHL_NN_SOFTSIGN:
        return x / (1 + fabsf(x));
    case CHL_NN_ERF:
        return erff(x);
    case CHL_NN_EXP:
        return expf(x);
    case CHL_NN_LOG:
        return logf(x);
    case CHL_NN_SQRT:
        return sqrtf(x);
    case CHL_NN_RECIPROCAL:
        return 1 / x;
    case CHL_NN_NEGATE:
        return -x;
    case CHL_NN_ABS:
        return fabsf(x);
    case CHL_NN_SIGN:
        return x > 0 ? 1 : x < 0 ? -1 : x;
    case CHL_NN_FLOOR:
        return floorf(x);
    case CHL_NN_CEIL:
        return ceilf(x);
    case CHL_NN_ROUND:
        return rintf(x);
    }
    return x;
}

typedef enum chl_nn_combination {
    CHL_NN_COPY, /* of x */
    CHL_NN_ADD,
    CHL_NN_SUBTRACT,
    CHL_NN_MULTIPLY,
    CHL_NN_DIVIDE,
    CHL_NN_POWER,
    CHL_NN_LEAST,
    CHL_NN_MOST,
    CHL_NN_PRELU,   /* the slope y below 0 */
    CHL_NN_IS_LESS, /* these three give 1 or 0 */
    CHL_NN_IS_AT_MOST,
    CHL_NN_IS_EQUAL,
    CHL_NN_MASK,        /* x, unless y is 0: then -0, which changes no sum */
    CHL_NN_SCALE_SHIFT, /* x y + z */
} chl_nn_combination;

CHL_INLINE float chl_nn_combine(chl_nn_combination how, float x, float y, float z) {
    switch (how) {
    case CHL_NN_COPY:
        return x;
    case CHL_NN_ADD:
        return x + y;
    case CHL_NN_SUBTRACT:
        return x - y;
    case CHL_NN_MULTIPLY:
        return x * y;
    case CHL_NN_DIVIDE:
        return x / y;
    case CHL_NN_POWER:
        return powf(x, y);
    case CHL_NN_LEAST:
        return y < x || y != y ? y : x;
    case CHL_NN_MOST:
        return y > x || y != y ? y : x;
    case CHL_NN_PRELU:
        return x < 0 ? x * y : x;
    case CHL_NN_IS_LESS:
        return x < y ? 1.0F : 0.0F;
    case CHL_NN_IS_AT_MOST:
        return x <= y ? 1.0F : 0.0F;
    case CHL_NN_IS_EQUAL:
        return x == y ? 1.0F : 0.0F;
    case CHL_NN_MASK:
        return y != 0 ? x : -0.0F;
    case CHL_NN_SCALE_SHIFT:
        return x * y + z;
    }
    return x;
}

#endif
