/* The parts from which operators are lowered. A function's result `out` may be one of its operands.
 * Each computes its result at once if the operands are constant, and adds layers if not. */
#ifndef CHL_NN_LOWER_H
#define CHL_NN_LOWER_H

#include "nn/compile.h"

#include <inttypes.h>

typedef chl_status chl_nn_lowering(chl_nn_compiler *c);

/* What an operator does if its first input holds integers. */
typedef enum chl_nn_integer_rule {
    CHL_NN_REFUSES,
    CHL_NN_FOLDS,    /* constants only */
    CHL_NN_COMPUTES, /* also at run time, unless the type is so narrow that results would wrap */
    CHL_NN_KEEPS,    /* any, since it makes no new numbers */
} chl_nn_integer_rule;

typedef struct chl_nn_operator {
    const char *name;
    int least, most; /* inputs */
    /* Each as "name:k ", with the kind b (0 or 1), f (float), i (integer), s (text), t (tensor), or
     * F or I for a list. */
    const char *attributes;
    chl_nn_integer_rule integers;
    chl_nn_lowering *lower;
    int variant; /* for a function that serves several operators */
} chl_nn_operator;

/* Variants that follow those of chl_nn_combination or of chl_nn_along_kind. */
enum {
    CHL_NN_AVERAGE = 100,
    CHL_NN_MODULO,
    CHL_NN_EQUAL,
    CHL_NN_LESS,
    CHL_NN_LESS_OR_EQUAL,
    CHL_NN_GREATER,
    CHL_NN_GREATER_OR_EQUAL,
    CHL_NN_AND,
    CHL_NN_OR,
    CHL_NN_NOT,
    CHL_NN_NORM,
    CHL_NN_SUM_ABS,
    CHL_NN_SUM_SQUARES,
    CHL_NN_MULTIPLY_ALL,
    CHL_NN_ARGMIN,
};

/* lower_window.c */
chl_nn_lowering chl_nn_lower_conv, chl_nn_lower_pool;
/* lower_product.c */
chl_nn_lowering chl_nn_lower_gemm, chl_nn_lower_matmul;
/* lower_map.c */
chl_nn_lowering chl_nn_lower_function, chl_nn_lower_clip, chl_nn_lower_selu, chl_nn_lower_celu,
    chl_nn_lower_gelu, chl_nn_lower_mish, chl_nn_lower_bipolar, chl_nn_lower_arithmetic,
    chl_nn_lower_prelu;
/* lower_reduce.c */
chl_nn_lowering chl_nn_lower_reduce, chl_nn_lower_global_pool, chl_nn_lower_argmax,
    chl_nn_lower_softmax, chl_nn_lower_batch_norm, chl_nn_lower_layer_norm,
    chl_nn_lower_instance_norm;
/* lower_shape.c */
chl_nn_lowering chl_nn_lower_identity, chl_nn_lower_dropout, chl_nn_lower_reshape,
    chl_nn_lower_flatten, chl_nn_lower_squeeze, chl_nn_lower_unsqueeze, chl_nn_lower_shape,
    chl_nn_lower_size, chl_nn_lower_constant, chl_nn_lower_constant_of_shape, chl_nn_lower_range;
/* lower_move.c */
chl_nn_lowering chl_nn_lower_transpose, chl_nn_lower_blocks, chl_nn_lower_concat,
    chl_nn_lower_split, chl_nn_lower_slice, chl_nn_lower_expand, chl_nn_lower_tile;
/* lower_gather.c */
chl_nn_lowering chl_nn_lower_gather, chl_nn_lower_pad;
/* lower_resize.c */
chl_nn_lowering chl_nn_lower_resize;
/* lower_integer.c */
chl_nn_lowering chl_nn_lower_cast;
/* lower_logic.c */
chl_nn_lowering chl_nn_lower_logic, chl_nn_lower_where;

/* The current node's arguments (lower_arguments.c). The attributes' kinds have been checked. */

typedef struct chl_nn_list {
    bool given;
    int64_t count;
    const int64_t *items;
} chl_nn_list;

const chl_attribute *chl_nn_attribute(const chl_nn_compiler *c, const char *name);
int64_t chl_nn_integer(const chl_nn_compiler *c, const char *name, int64_t otherwise);
float chl_nn_real(const chl_nn_compiler *c, const char *name, float otherwise);

/* Which of `choices`, as in "constant|edge", the text is. It is the first if it is not given. */
chl_status chl_nn_choice(chl_nn_compiler *c, const char *name, const char *choices, int *index);

/* Refuses an integer attribute that is given with another value. */
chl_status chl_nn_only(chl_nn_compiler *c, const char *name, int64_t supported);

/* Constant integers: the attribute of older opsets, or else this input, which may be CHL_NN_NONE.
 */
chl_status chl_nn_get_list(chl_nn_compiler *c, const char *name, int input, chl_nn_list *list);

/* The same, but it must be given, with `count` items. */
chl_status chl_nn_need_list(chl_nn_compiler *c, const char *name, int input, int64_t count,
                            chl_nn_list *list);

/* The same as sizes, which have not been checked. */
chl_status chl_nn_get_shape(chl_nn_compiler *c, const char *name, int input, chl_nn_shape *shape);

/* Counts a negative axis from the end. */
chl_status chl_nn_axis(chl_nn_compiler *c, int64_t given, int rank, int *axis);

/* The list "axes", without repeats. If it is not given, it is all of them. */
typedef struct chl_nn_axes {
    bool given;
    int count, items[CHL_NN_MAX_RANK];
    bool has[CHL_NN_MAX_RANK];
} chl_nn_axes;

chl_status chl_nn_get_axes(chl_nn_compiler *c, int input, int rank, chl_nn_axes *axes);

chl_status chl_nn_need_rank(chl_nn_compiler *c, const char *what, const chl_nn_term *x, int least,
                            int most);
chl_status chl_nn_need_constant(chl_nn_compiler *c, const char *what, const chl_nn_term *x);
chl_status chl_nn_need_scalar(chl_nn_compiler *c, const char *what, const chl_nn_term *x);
chl_status chl_nn_need_shape(chl_nn_compiler *c, const char *what, const chl_nn_term *x,
                             const chl_nn_shape *shape);

/* The current node's inputs from `first` on must be all floats, or all integers. */
chl_status chl_nn_need_alike(chl_nn_compiler *c, int first);

/* Terms and layers (lower_emit.c). */

static inline bool chl_nn_is_constant(const chl_nn_term *x) {
    return x->reals || x->integers;
}

static inline int64_t chl_nn_count(const chl_nn_term *x) {
    return chl_nn_shape_count(&x->shape);
}

/* The same data, in a shape with as many elements. */
static inline chl_nn_term chl_nn_reshaped(const chl_nn_term *x, chl_nn_shape shape) {
    return (chl_nn_term){.shape = shape,
                         .type = x->type,
                         .value = x->value,
                         .reals = x->reals,
                         .integers = x->integers};
}

/* Whether the current node may read `x->origin.source` instead. */
static inline bool chl_nn_comes_from(const chl_nn_compiler *c, const chl_nn_term *x, int kind) {
    return !c->request->unfused && (int)x->origin.kind == kind && !chl_nn_is_constant(x);
}

chl_status chl_nn_check_shape(chl_nn_compiler *c, const chl_nn_shape *shape);

/* A new term, for the caller to fill. A constant starts as zeros. */
chl_status chl_nn_create(chl_nn_compiler *c, chl_nn_shape shape, chl_onnx_type type, bool constant,
                         chl_nn_term *out);

chl_status chl_nn_adopt(chl_nn_compiler *c, const chl_tensor *tensor, chl_nn_term *out);
chl_status chl_nn_scalar(chl_nn_compiler *c, float number, chl_nn_term *out);
chl_status chl_nn_fill(chl_nn_compiler *c, chl_nn_shape shape, float number, chl_nn_term *out);

/* Takes the layer's kind, geometry, activation and shape. The result has the first operand's type.
 */
chl_status chl_nn_emit(chl_nn_compiler *c, chl_nn_layer layer,
                       const chl_nn_term *const in[CHL_NN_OPERANDS], chl_nn_term *out);

/* The same, into a term that exists. Constant integers become floats. */
chl_status chl_nn_emit_into(chl_nn_compiler *c, chl_nn_layer layer,
                            const chl_nn_term *const in[CHL_NN_OPERANDS], const chl_nn_term *out);

/* Maps (lower_view.c). */

chl_nn_view chl_nn_dense(const chl_nn_shape *shape);

/* Widens `shape` by NumPy's rules. */
chl_status chl_nn_broadcast(chl_nn_compiler *c, const chl_nn_shape *other, chl_nn_shape *shape);

/* Refuses unless x broadcasts to `shape` without widening it. */
chl_status chl_nn_need_fit(chl_nn_compiler *c, const char *what, const chl_nn_term *x,
                           const chl_nn_shape *shape);

/* Fills a part of `out`, which is constant only if x is. */
chl_status chl_nn_copy_into(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_view from,
                            chl_nn_shape part, chl_nn_view to, const chl_nn_term *out);

/* What a view of x shows. It is x itself if that is all of it, in order. */
chl_status chl_nn_copy(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_view from,
                       chl_nn_shape shape, chl_nn_term *out);

/* A new value, which a layer writes even if x is constant. */
chl_status chl_nn_copy_at_run_time(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_term *out);

/* To a shape that x fits. */
chl_status chl_nn_spread(chl_nn_compiler *c, const chl_nn_term *x, chl_nn_shape shape,
                         chl_nn_term *out);

chl_status chl_nn_permute(chl_nn_compiler *c, const chl_nn_term *x, const int *order,
                          chl_nn_term *out);

chl_status chl_nn_apply(chl_nn_compiler *c, chl_nn_activation how, const chl_nn_term *x,
                        chl_nn_term *out);

/* These broadcast. */
chl_status chl_nn_pair(chl_nn_compiler *c, chl_nn_combination how, const chl_nn_term *x,
                       const chl_nn_term *y, chl_nn_term *out);
chl_status chl_nn_pair_number(chl_nn_compiler *c, chl_nn_combination how, const chl_nn_term *x,
                              float y, chl_nn_term *out);
chl_status chl_nn_scale_shift(chl_nn_compiler *c, const chl_nn_term *x, const chl_nn_term *scale,
                              const chl_nn_term *shift, chl_nn_term *out);

/* Others. */

/* Along one axis. The terms have the same rank, and are all floats or all integers. */
chl_status chl_nn_join(chl_nn_compiler *c, const chl_nn_term *const *parts, int count, int axis,
                       chl_nn_term *out);

/* The axis gets the length `count`. The picks are within it, and come from chl_nn_reserve. */
chl_status chl_nn_pick(chl_nn_compiler *c, const chl_nn_term *x, int axis, const int32_t *picks,
                       int64_t count, chl_nn_term *out);

/* Booleans that say where x is not 0, or where it is. x is not constant. */
chl_status chl_nn_truth(chl_nn_compiler *c, const chl_nn_term *x, bool negated, chl_nn_term *out);

/* Types, and exact arithmetic on constant integers (lower_integer.c). */

/* A term's type for one of ONNX's, or 0 if that is not supported. */
chl_onnx_type chl_nn_held_type(int64_t type);

/* Whether its arithmetic is the same as the floats', as far as those are exact. */
static inline bool chl_nn_is_wide(chl_onnx_type type) {
    return type == CHL_ONNX_INT32 || type == CHL_ONNX_INT64;
}

/* Whether the current node's real outputs have that type in the model. */
bool chl_nn_gives_bfloat16(const chl_nn_compiler *c);

/* Casts a constant. At run time only the type changes, and not the numbers. */
chl_status chl_nn_convert(chl_nn_compiler *c, const chl_nn_term *x, chl_onnx_type type,
                          chl_nn_term *out);

/* Broadcasts two constants, and creates their result. */
chl_status chl_nn_line_up(chl_nn_compiler *c, chl_nn_term *x, chl_nn_term *y, chl_onnx_type type,
                          chl_nn_term *out);

chl_status chl_nn_integer_pair(chl_nn_compiler *c, int how, const chl_nn_term *x,
                               const chl_nn_term *y, chl_nn_term *out);
chl_status chl_nn_integer_function(chl_nn_compiler *c, chl_nn_function how, const chl_nn_term *x,
                                   chl_nn_term *out);
chl_status chl_nn_integer_reduce(chl_nn_compiler *c, int how, const chl_nn_term *x,
                                 const chl_nn_along *along, chl_nn_shape shape, chl_nn_term *out);

#endif
