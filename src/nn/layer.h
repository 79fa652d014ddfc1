/* The few kinds of layer that engines run, to which all of ONNX's operators are reduced. A layer
 * has its own geometry and sees each value as flat memory, so reshaping costs nothing. No layer's
 * output is empty. */
#ifndef CHL_NN_LAYER_H
#define CHL_NN_LAYER_H

#include "nn/function.h"
#include "nn/shape.h"

enum { CHL_NN_AXES = 3, CHL_NN_OPERANDS = 4, CHL_NN_NONE = -1 };

/* A window that slides over [batch][channels][depth][height][width]. Data with fewer axes has 1 for
 * the first ones. Output o reads input o * stride - before + tap * dilation along each. */
typedef struct chl_nn_window {
    int64_t batch, channels;
    int64_t in[CHL_NN_AXES], out[CHL_NN_AXES], taps[CHL_NN_AXES];
    int64_t stride[CHL_NN_AXES], dilation[CHL_NN_AXES];
    int64_t before[CHL_NN_AXES], after[CHL_NN_AXES]; /* padding; not negative */
} chl_nn_window;

/* The operands of a convolution or a product, whose output is
 * activation(input * weights + bias + addend). The last two are optional. */
enum { CHL_NN_INPUT, CHL_NN_WEIGHTS, CHL_NN_BIAS, CHL_NN_ADDEND };

/* Constant weights [filters][channels / groups][taps...], a constant bias [filters], and an addend
 * with the output's shape. */
typedef struct chl_nn_convolution {
    chl_nn_window window;
    int64_t filters, groups;
} chl_nn_convolution;

/* [batch][rows][inner] times [batch][inner][columns]; the weights need not be constant. The bias is
 * a constant [columns], and the addend has the output's shape. The compiler stores constant
 * weights transposed, as [columns][inner]. */
typedef struct chl_nn_product {
    int64_t batch, rows, inner, columns;
    bool transposed[2]; /* the input's or the weights' matrices are stored the other way round */
    bool shared[2];     /* one of its matrices serves the whole batch */
} chl_nn_product;

/* The last window may reach past the padding. What lies there never counts. */
typedef struct chl_nn_pooling {
    chl_nn_window window;
    bool mean;           /* or else the maximum */
    bool counts_padding; /* in a mean's divisor */
} chl_nn_pooling;

/* Index (i, j, ...) is element first + i * steps[0] + j * steps[1] + ... of a value. An input's
 * steps may be 0 or negative. */
typedef struct chl_nn_view {
    int64_t first, steps[CHL_NN_MAX_RANK];
} chl_nn_view;

/* activation(combination(inputs)) for each index of `shape`, whose rank is at least 1. With its
 * views, it also broadcasts, transposes, slices and joins: several may each fill a part of one
 * value, which no other kind of layer does. */
typedef struct chl_nn_map {
    chl_nn_combination combination;
    chl_nn_shape shape;
    chl_nn_view in[3], out;
} chl_nn_map;

typedef enum chl_nn_along_kind {
    /* To [outer][inner]: */
    CHL_NN_SUM,
    CHL_NN_MEAN,
    CHL_NN_MAXIMUM,
    CHL_NN_MINIMUM,
    CHL_NN_ARGMAX, /* the first, as a float */
    /* To the same shape: */
    CHL_NN_SOFTMAX,
    CHL_NN_LOG_SOFTMAX,
    /* To [outer][picks][inner]. The second operand is a constant of int32_t, within the axis. */
    CHL_NN_GATHER,
} chl_nn_along_kind;

/* Work along the middle axis of [outer][length][inner], which is not empty. */
typedef struct chl_nn_along {
    chl_nn_along_kind kind;
    int64_t outer, length, inner, picks;
} chl_nn_along;

typedef enum chl_nn_layer_kind {
    CHL_LAYER_CONVOLUTION,
    CHL_LAYER_PRODUCT,
    CHL_LAYER_POOLING,
    CHL_LAYER_MAP,
    CHL_LAYER_ALONG,
    CHL_LAYER_BINARY, /* nn/binary.h */
} chl_nn_layer_kind;

typedef struct chl_nn_layer {
    chl_nn_layer_kind kind;
    int in[CHL_NN_OPERANDS], out; /* indices of values, or CHL_NN_NONE; `out` is none of `in` */
    chl_nn_activation activation; /* of a convolution, a product or a map */
    union {
        chl_nn_convolution convolution;
        chl_nn_product product;
        chl_nn_pooling pooling;
        chl_nn_map map;
        chl_nn_along along;
        const struct chl_nn_binary *binary;
    };
    /* For reports: */
    int node;           /* the model's first of those fused; CHL_NN_NONE if there is none */
    const char *name;   /* that node's, or else its output's */
    const char *label;  /* as in "Conv+BatchNormalization+Relu" */
    chl_nn_shape shape; /* of the output, as the model sees it */
    double operations;  /* a multiplication and an addition are two, for bits too */
    double bytes;       /* each operand read once, and the output written */
} chl_nn_layer;

#endif
