/* The table of operators, and the checks that follow from it. */
#include "nn/lower.h"

#include "core/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define ANY INT_MAX
#define LEGACY "axis:i broadcast:b "
#define WINDOW "auto_pad:s dilations:I kernel_shape:I pads:I strides:I "
#define REDUCE "axes:I keepdims:b noop_with_empty_axes:b "
#define ARGMAX "axis:i keepdims:b select_last_index:b "

/* Sorted by name. An attribute that no function reads, such as `momentum`, `ratio` or `saturate`,
 * has no effect on inference in floats. */
static const chl_nn_operator OPERATORS[] = {
    {"Abs", 1, 1, "", CHL_NN_COMPUTES, chl_nn_lower_function, CHL_NN_ABS},
    {"Add", 2, 2, LEGACY, CHL_NN_COMPUTES, chl_nn_lower_arithmetic, CHL_NN_ADD},
    {"And", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_AND},
    {"ArgMax", 1, 1, ARGMAX, CHL_NN_KEEPS, chl_nn_lower_argmax, CHL_NN_ARGMAX},
    {"ArgMin", 1, 1, ARGMAX, CHL_NN_KEEPS, chl_nn_lower_argmax, CHL_NN_ARGMIN},
    {"AveragePool", 1, 1, WINDOW "ceil_mode:b count_include_pad:b ", CHL_NN_REFUSES,
     chl_nn_lower_pool, CHL_NN_MEAN},
    {"BatchNormalization", 5, 5, "epsilon:f is_test:i momentum:f spatial:i training_mode:i ",
     CHL_NN_REFUSES, chl_nn_lower_batch_norm, 0},
    {"BipolarQuant", 2, 2, "", CHL_NN_REFUSES, chl_nn_lower_bipolar, 0},
    {"Cast", 1, 1, "round_mode:s saturate:i to:i ", CHL_NN_KEEPS, chl_nn_lower_cast, 0},
    {"CastLike", 2, 2, "round_mode:s saturate:i ", CHL_NN_KEEPS, chl_nn_lower_cast, 0},
    {"Ceil", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_CEIL},
    {"Celu", 1, 1, "alpha:f ", CHL_NN_REFUSES, chl_nn_lower_celu, 0},
    {"Clip", 1, 3, "max:f min:f ", CHL_NN_KEEPS, chl_nn_lower_clip, 0},
    {"Concat", 1, ANY, "axis:i ", CHL_NN_KEEPS, chl_nn_lower_concat, 0},
    {"Constant", 0, 0, "value:t value_float:f value_floats:F value_int:i value_ints:I ",
     CHL_NN_KEEPS, chl_nn_lower_constant, 0},
    {"ConstantOfShape", 1, 1, "value:t ", CHL_NN_KEEPS, chl_nn_lower_constant_of_shape, 0},
    {"Conv", 2, 3, WINDOW "group:i ", CHL_NN_REFUSES, chl_nn_lower_conv, 0},
    {"DepthToSpace", 1, 1, "blocksize:i mode:s ", CHL_NN_KEEPS, chl_nn_lower_blocks, true},
    {"Div", 2, 2, LEGACY, CHL_NN_FOLDS, chl_nn_lower_arithmetic, CHL_NN_DIVIDE},
    {"Dropout", 1, 3, "is_test:i ratio:f seed:i ", CHL_NN_REFUSES, chl_nn_lower_dropout, 0},
    {"Elu", 1, 1, "alpha:f ", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_ELU},
    {"Equal", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_EQUAL},
    {"Erf", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_ERF},
    {"Exp", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_EXP},
    {"Expand", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_expand, 0},
    {"Flatten", 1, 1, "axis:i ", CHL_NN_KEEPS, chl_nn_lower_flatten, 0},
    {"Floor", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_FLOOR},
    {"Gather", 2, 2, "axis:i ", CHL_NN_KEEPS, chl_nn_lower_gather, 0},
    {"Gelu", 1, 1, "approximate:s ", CHL_NN_REFUSES, chl_nn_lower_gelu, 0},
    {"Gemm", 2, 3, "alpha:f beta:f broadcast:b transA:b transB:b ", CHL_NN_REFUSES,
     chl_nn_lower_gemm, 0},
    {"GlobalAveragePool", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_global_pool, CHL_NN_MEAN},
    {"GlobalLpPool", 1, 1, "p:i ", CHL_NN_REFUSES, chl_nn_lower_global_pool, CHL_NN_NORM},
    {"GlobalMaxPool", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_global_pool, CHL_NN_MAXIMUM},
    {"Greater", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_GREATER},
    {"GreaterOrEqual", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_GREATER_OR_EQUAL},
    {"HardSigmoid", 1, 1, "alpha:f beta:f ", CHL_NN_REFUSES, chl_nn_lower_function,
     CHL_NN_HARD_SIGMOID},
    {"HardSwish", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_HARD_SWISH},
    {"Identity", 1, 1, "", CHL_NN_KEEPS, chl_nn_lower_identity, 0},
    {"InstanceNormalization", 3, 3, "epsilon:f ", CHL_NN_REFUSES, chl_nn_lower_instance_norm, 0},
    {"LayerNormalization", 2, 3, "axis:i epsilon:f stash_type:i ", CHL_NN_REFUSES,
     chl_nn_lower_layer_norm, 0},
    {"LeakyRelu", 1, 1, "alpha:f ", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_LEAKY},
    {"Less", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_LESS},
    {"LessOrEqual", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_LESS_OR_EQUAL},
    {"Log", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_LOG},
    {"LogSoftmax", 1, 1, "axis:i ", CHL_NN_REFUSES, chl_nn_lower_softmax, CHL_NN_LOG_SOFTMAX},
    {"MatMul", 2, 2, "", CHL_NN_REFUSES, chl_nn_lower_matmul, 0},
    {"Max", 1, ANY, "", CHL_NN_KEEPS, chl_nn_lower_arithmetic, CHL_NN_MOST},
    {"MaxPool", 1, 1, WINDOW "ceil_mode:b storage_order:b ", CHL_NN_KEEPS, chl_nn_lower_pool,
     CHL_NN_MAXIMUM},
    {"Mean", 1, ANY, "", CHL_NN_REFUSES, chl_nn_lower_arithmetic, CHL_NN_AVERAGE},
    {"Min", 1, ANY, "", CHL_NN_KEEPS, chl_nn_lower_arithmetic, CHL_NN_LEAST},
    {"Mish", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_mish, 0},
    {"Mod", 2, 2, "fmod:b ", CHL_NN_FOLDS, chl_nn_lower_logic, CHL_NN_MODULO},
    {"Mul", 2, 2, LEGACY, CHL_NN_COMPUTES, chl_nn_lower_arithmetic, CHL_NN_MULTIPLY},
    {"Neg", 1, 1, "", CHL_NN_COMPUTES, chl_nn_lower_function, CHL_NN_NEGATE},
    {"Not", 1, 1, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_NOT},
    {"Or", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_logic, CHL_NN_OR},
    {"PRelu", 2, 2, "", CHL_NN_REFUSES, chl_nn_lower_prelu, 0},
    {"Pad", 1, 4, "mode:s pads:I value:f ", CHL_NN_KEEPS, chl_nn_lower_pad, 0},
    {"Pow", 2, 2, LEGACY, CHL_NN_FOLDS, chl_nn_lower_arithmetic, CHL_NN_POWER},
    {"Range", 3, 3, "", CHL_NN_FOLDS, chl_nn_lower_range, 0},
    {"Reciprocal", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_RECIPROCAL},
    {"ReduceL1", 1, 2, REDUCE, CHL_NN_REFUSES, chl_nn_lower_reduce, CHL_NN_SUM_ABS},
    {"ReduceL2", 1, 2, REDUCE, CHL_NN_REFUSES, chl_nn_lower_reduce, CHL_NN_NORM},
    {"ReduceMax", 1, 2, REDUCE, CHL_NN_KEEPS, chl_nn_lower_reduce, CHL_NN_MAXIMUM},
    {"ReduceMean", 1, 2, REDUCE, CHL_NN_REFUSES, chl_nn_lower_reduce, CHL_NN_MEAN},
    {"ReduceMin", 1, 2, REDUCE, CHL_NN_KEEPS, chl_nn_lower_reduce, CHL_NN_MINIMUM},
    {"ReduceProd", 1, 2, REDUCE, CHL_NN_FOLDS, chl_nn_lower_reduce, CHL_NN_MULTIPLY_ALL},
    {"ReduceSum", 1, 2, REDUCE, CHL_NN_COMPUTES, chl_nn_lower_reduce, CHL_NN_SUM},
    {"ReduceSumSquare", 1, 2, REDUCE, CHL_NN_REFUSES, chl_nn_lower_reduce, CHL_NN_SUM_SQUARES},
    {"Relu", 1, 1, "", CHL_NN_KEEPS, chl_nn_lower_function, CHL_NN_CLIP},
    {"Reshape", 1, 2, "allowzero:b shape:I ", CHL_NN_KEEPS, chl_nn_lower_reshape, 0},
    {"Resize", 2, 4,
     "antialias:i axes:I coordinate_transformation_mode:s cubic_coeff_a:f exclude_outside:b "
     "extrapolation_value:f keep_aspect_ratio_policy:s mode:s nearest_mode:s ",
     CHL_NN_KEEPS, chl_nn_lower_resize, false},
    {"Round", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_ROUND},
    {"Selu", 1, 1, "alpha:f gamma:f ", CHL_NN_REFUSES, chl_nn_lower_selu, 0},
    {"Shape", 1, 1, "end:i start:i ", CHL_NN_KEEPS, chl_nn_lower_shape, 0},
    {"Sigmoid", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_SIGMOID},
    {"Sign", 1, 1, "", CHL_NN_KEEPS, chl_nn_lower_function, CHL_NN_SIGN},
    {"Size", 1, 1, "", CHL_NN_KEEPS, chl_nn_lower_size, 0},
    {"Slice", 1, 5, "axes:I ends:I starts:I ", CHL_NN_KEEPS, chl_nn_lower_slice, 0},
    {"Softmax", 1, 1, "axis:i ", CHL_NN_REFUSES, chl_nn_lower_softmax, CHL_NN_SOFTMAX},
    {"Softplus", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_SOFTPLUS},
    {"Softsign", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_SOFTSIGN},
    {"SpaceToDepth", 1, 1, "blocksize:i mode:s ", CHL_NN_KEEPS, chl_nn_lower_blocks, false},
    {"Split", 1, 2, "axis:i num_outputs:i split:I ", CHL_NN_KEEPS, chl_nn_lower_split, 0},
    {"Sqrt", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_SQRT},
    {"Squeeze", 1, 2, "axes:I ", CHL_NN_KEEPS, chl_nn_lower_squeeze, 0},
    {"Sub", 2, 2, LEGACY, CHL_NN_COMPUTES, chl_nn_lower_arithmetic, CHL_NN_SUBTRACT},
    {"Sum", 1, ANY, "", CHL_NN_COMPUTES, chl_nn_lower_arithmetic, CHL_NN_ADD},
    {"Tanh", 1, 1, "", CHL_NN_REFUSES, chl_nn_lower_function, CHL_NN_TANH},
    {"Tile", 2, 2, "", CHL_NN_KEEPS, chl_nn_lower_tile, 0},
    {"Transpose", 1, 1, "perm:I ", CHL_NN_KEEPS, chl_nn_lower_transpose, 0},
    {"Unsqueeze", 1, 2, "axes:I ", CHL_NN_KEEPS, chl_nn_lower_unsqueeze, 0},
    {"Upsample", 1, 2, "mode:s scales:F ", CHL_NN_KEEPS, chl_nn_lower_resize, true},
    {"Where", 3, 3, "", CHL_NN_KEEPS, chl_nn_lower_where, 0},
};

const char *chl_network_operator(int index) {
    return index >= 0 && index < (int)CHL_COUNT(OPERATORS) ? OPERATORS[index].name : NULL;
}

static int by_name(const void *name, const void *op) {
    return strcmp(name, ((const chl_nn_operator *)op)->name);
}

/* QONNX's operators have been exported under each of these. */
static bool is_qonnx(const char *domain) {
    return !strcmp(domain, "qonnx.custom_op.general") ||
           !strcmp(domain, "finn.custom_op.general") || !strcmp(domain, "onnx.brevitas");
}

static const chl_nn_operator *find_operator(const chl_nn_node *node) {
    const chl_nn_operator *op =
        bsearch(node->op, OPERATORS, CHL_COUNT(OPERATORS), sizeof *op, by_name);
    if (op && *node->domain && !(op->lower == chl_nn_lower_bipolar && is_qonnx(node->domain)))
        return NULL;
    return op;
}

chl_status chl_nn_check_operators(const chl_nn_compiler *c) {
    enum { LISTED = 16 };
    const chl_nn_node *found[LISTED + 1];
    int count = 0;
    for (int i = 0; i < c->order_count && count <= LISTED; i++) {
        const chl_nn_node *node = &c->model->nodes[c->order[i]];
        bool known = find_operator(node);
        for (int j = 0; j < count && !known; j++)
            known = !strcmp(found[j]->op, node->op);
        if (!known)
            found[count++] = node;
    }
    if (!count)
        return CHL_OK;
    char text[800] = "the operator is not supported";
    if (*found[0]->domain)
        chl_text_append(text, sizeof text, " in the domain '%.60s'", found[0]->domain);
    for (int i = 1; i < count; i++)
        chl_text_append(text, sizeof text, "%s%.40s",
                        i > 1 ? ", " : "; nor are these, which the output needs too: ",
                        i < LISTED ? found[i]->op : "...");
    chl_error_set(c->error, "%s", text);
    chl_nn_blame(c, (int)(found[0] - c->model->nodes));
    return CHL_INVALID;
}

/* The letter of the attribute's kind, or 0 if the operator has no such attribute. */
static char find_kind(const chl_nn_operator *op, const char *name) {
    const size_t length = strlen(name);
    for (const char *at = op->attributes; *at; at += strcspn(at, " ") + 1)
        if (strcspn(at, ":") == length && !strncmp(at, name, length))
            return at[length + 1];
    return 0;
}

static chl_status check_attribute(chl_nn_compiler *c, const chl_attribute *attribute) {
    static const char LETTERS[] = "?fiFIts"; /* by chl_attribute_kind */
    static const char *const KINDS[] = {
        "another kind",       "a float",  "an integer", "a list of floats",
        "a list of integers", "a tensor", "text"};
    if (chl_nn_attribute(c, attribute->name) != attribute)
        return chl_nn_refuse(c, "the attribute '%.60s' is given twice", attribute->name);
    if (c->model->opset < 6 && !strcmp(attribute->name, "consumed_inputs"))
        return CHL_OK; /* a hint about reusing memory */
    const char letter = find_kind(c->op, attribute->name);
    if (!letter)
        return chl_nn_refuse(c, "the attribute '%.60s' is not supported", attribute->name);
    const char kind = letter == 'b' ? 'i' : letter;
    if (kind != LETTERS[attribute->kind])
        return chl_nn_refuse(c, "%s: expected %s, found %s", attribute->name,
                             KINDS[strchr(LETTERS, kind) - LETTERS], KINDS[attribute->kind]);
    if (letter == 'b' && attribute->value.integers[0] != 0 && attribute->value.integers[0] != 1)
        return chl_nn_refuse(c, "%s: expected 0 or 1, found %" PRId64, attribute->name,
                             attribute->value.integers[0]);
    return CHL_OK;
}

static chl_status check_inputs(chl_nn_compiler *c) {
    const chl_nn_operator *op = c->op;
    if (c->in_count < op->least || c->in_count > op->most) {
        const int bound = c->in_count < op->least ? op->least : op->most;
        return chl_nn_refuse(c, "expected %s%d input%s, found %d",
                             op->least == op->most ? ""
                             : bound == op->least  ? "at least "
                                                   : "at most ",
                             bound, bound == 1 ? "" : "s", c->in_count);
    }
    /* Resize's second input became an optional one. */
    const int required = op->most == ANY                    ? c->in_count
                         : op->lower == chl_nn_lower_resize ? 1
                                                            : op->least;
    for (int i = 0; i < required; i++)
        if (!c->in[i])
            return chl_nn_refuse(c, "its input %d is missing", i + 1);
    return CHL_OK;
}

static chl_status check_integers(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    const chl_nn_integer_rule rule = c->op->integers;
    if (!x || x->type == CHL_ONNX_FLOAT || rule == CHL_NN_KEEPS)
        return CHL_OK;
    if (rule == CHL_NN_REFUSES)
        return chl_nn_refuse(c, "expected floats, found integers");
    bool constant = true;
    for (int i = 0; i < c->in_count; i++)
        constant &= !c->in[i] || chl_nn_is_constant(c->in[i]);
    if (constant || (rule == CHL_NN_COMPUTES && chl_nn_is_wide(x->type)))
        return CHL_OK;
    return chl_nn_refuse(c,
                         "%sintegers that depend on the input are not supported, since they are "
                         "held as floats",
                         rule == CHL_NN_COMPUTES ? "narrow or unsigned " : "");
}

chl_status chl_nn_lower(chl_nn_compiler *c) {
    const chl_nn_node *node = &c->model->nodes[c->node];
    c->op = find_operator(node);
    if (c->model->opset < 1 && !*node->domain)
        return chl_nn_refuse(c, "the model imports no opset of the standard operators");
    for (int i = 0; i < node->attribute_count; i++)
        CHL_TRY(check_attribute(c, &node->attributes[i]));
    CHL_TRY(check_inputs(c));
    CHL_TRY(check_integers(c));
    return c->op->lower(c);
}
