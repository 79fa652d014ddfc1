/* Activations and element-wise arithmetic. */
#include "nn/lower.h"

static chl_status apply(chl_nn_compiler *c, chl_nn_function function, float a, float b,
                        const chl_nn_term *x) {
    return chl_nn_apply(c, (chl_nn_activation){function, a, b}, x, c->out);
}

chl_status chl_nn_lower_function(chl_nn_compiler *c) {
    chl_nn_activation how = {.function = (chl_nn_function)c->op->variant};
    if (how.function == CHL_NN_CLIP)
        how = (chl_nn_activation){how.function, 0, INFINITY};
    else if (how.function == CHL_NN_LEAKY)
        how = (chl_nn_activation){how.function, chl_nn_real(c, "alpha", 0.01F), 0};
    else if (how.function == CHL_NN_ELU)
        how = (chl_nn_activation){how.function, chl_nn_real(c, "alpha", 1), 1};
    else if (how.function == CHL_NN_HARD_SWISH)
        how = (chl_nn_activation){how.function, 1.0F / 6, 0.5F};
    else if (how.function == CHL_NN_HARD_SIGMOID)
        how = (chl_nn_activation){how.function, chl_nn_real(c, "alpha", 0.2F),
                                  chl_nn_real(c, "beta", 0.5F)};
    CHL_TRY(chl_nn_apply(c, how, c->in[0], c->out));
    if (how.function == CHL_NN_SIGMOID || how.function == CHL_NN_HARD_SIGMOID) {
        how.function = how.function == CHL_NN_SIGMOID ? CHL_NN_SWISH : CHL_NN_HARD_SWISH;
        c->out->origin =
            (struct chl_nn_origin){.kind = CHL_NN_GATE, .source = c->in[0], .gated = how};
    }
    return CHL_OK;
}

chl_status chl_nn_lower_clip(chl_nn_compiler *c) {
    static const char *const NAMES[] = {"min", "max"};
    float bounds[] = {chl_nn_real(c, "min", -INFINITY), chl_nn_real(c, "max", INFINITY)};
    const bool attributes = chl_nn_attribute(c, "min") || chl_nn_attribute(c, "max");
    if (attributes && (c->in_count > 1 || c->in[0]->type != CHL_ONNX_FLOAT))
        return chl_nn_refuse(c, "min and max may be attributes only with one input, of floats");
    CHL_TRY(chl_nn_need_alike(c, 0));
    bool fixed = !c->in[0]->integers;
    for (int i = 0; i < 2; i++) {
        const chl_nn_term *bound = c->in[1 + i];
        if (!bound)
            continue;
        CHL_TRY(chl_nn_need_scalar(c, NAMES[i], bound));
        fixed &= chl_nn_is_constant(bound);
        if (fixed)
            bounds[i] = bound->reals ? bound->reals[0] : (float)bound->integers[0];
    }
    if (fixed)
        return apply(c, CHL_NN_CLIP, bounds[0], bounds[1], c->in[0]);
    *c->out = *c->in[0];
    for (int i = 0; i < 2; i++) {
        if (!c->in[1 + i])
            continue;
        const chl_nn_term bound = chl_nn_reshaped(c->in[1 + i], (chl_nn_shape){0});
        CHL_TRY(chl_nn_pair(c, i ? CHL_NN_LEAST : CHL_NN_MOST, c->out, &bound, c->out));
    }
    return CHL_OK;
}

chl_status chl_nn_lower_selu(chl_nn_compiler *c) {
    return apply(c, CHL_NN_ELU, chl_nn_real(c, "alpha", 1.67326319F),
                 chl_nn_real(c, "gamma", 1.05070102F), c->in[0]);
}

/* alpha ELU(x / alpha) */
chl_status chl_nn_lower_celu(chl_nn_compiler *c) {
    const float alpha = chl_nn_real(c, "alpha", 1);
    if (!(alpha > 0))
        return chl_nn_refuse(c, "alpha = %g is not supported: expected more than 0", alpha);
    *c->out = *c->in[0];
    if (alpha != 1)
        CHL_TRY(chl_nn_pair_number(c, CHL_NN_DIVIDE, c->out, alpha, c->out));
    return apply(c, CHL_NN_ELU, 1, alpha, c->out);
}

/* The approximation is x (1 + tanh u) / 2 = x sigmoid(2 u), for u = (x + 0.044715 x^3) sqrt(2 /
 * pi).
 */
chl_status chl_nn_lower_gelu(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    int approximate = 0;
    CHL_TRY(chl_nn_choice(c, "approximate", "none|tanh", &approximate));
    if (!approximate)
        return apply(c, CHL_NN_GELU, 0, 0, x);
    chl_nn_term cubic, linear;
    CHL_TRY(chl_nn_scalar(c, 2 * sqrt(2 / CHL_PI) * 0.044715, &cubic));
    CHL_TRY(chl_nn_scalar(c, 2 * sqrt(2 / CHL_PI), &linear));
    CHL_TRY(chl_nn_pair(c, CHL_NN_MULTIPLY, x, x, c->out));
    CHL_TRY(chl_nn_scale_shift(c, c->out, &cubic, &linear, c->out));
    CHL_TRY(chl_nn_pair(c, CHL_NN_MULTIPLY, c->out, x, c->out));
    CHL_TRY(apply(c, CHL_NN_SIGMOID, 0, 0, c->out));
    return chl_nn_pair(c, CHL_NN_MULTIPLY, c->out, x, c->out);
}

chl_status chl_nn_lower_mish(chl_nn_compiler *c) {
    CHL_TRY(apply(c, CHL_NN_SOFTPLUS, 0, 0, c->in[0]));
    CHL_TRY(apply(c, CHL_NN_TANH, 0, 0, c->out));
    return chl_nn_pair(c, CHL_NN_MULTIPLY, c->out, c->in[0], c->out);
}

/* Whether y is a single constant float, which adds no axis to x. */
static bool is_one_number(const chl_nn_term *y, const chl_nn_term *x) {
    return y->reals && chl_nn_count(y) == 1 && y->shape.rank <= x->shape.rank;
}

chl_status chl_nn_lower_bipolar(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0], *scale = c->in[1];
    CHL_TRY(chl_nn_need_alike(c, 0));
    if (is_one_number(scale, x))
        return apply(c, CHL_NN_BIPOLAR, scale->reals[0], 0, x);
    CHL_TRY(apply(c, CHL_NN_BIPOLAR, 1, 0, x));
    return chl_nn_pair(c, CHL_NN_MULTIPLY, c->out, scale, c->out);
}

/* Before opset 7, an operand could be aligned with x from a given axis on, and not at the end. */
static chl_status align_at(chl_nn_compiler *c, int64_t given, const chl_nn_term *x,
                           chl_nn_term *y) {
    int axis = 0;
    CHL_TRY(chl_nn_axis(c, given, x->shape.rank, &axis));
    *y = chl_nn_reshaped(y, y->shape);
    while (axis + y->shape.rank < x->shape.rank)
        y->shape.sizes[y->shape.rank++] = 1;
    return chl_nn_need_fit(c, "input 2", y, &x->shape);
}

chl_status chl_nn_lower_prelu(chl_nn_compiler *c) {
    const chl_nn_term *x = c->in[0];
    chl_nn_term slope = *c->in[1];
    CHL_TRY(chl_nn_need_alike(c, 0));
    if (is_one_number(&slope, x))
        return apply(c, CHL_NN_LEAKY, slope.reals[0], 0, x);
    if (c->model->opset < 7 && slope.shape.rank == 1 && x->shape.rank > 1)
        CHL_TRY(align_at(c, 1, x, &slope));
    CHL_TRY(chl_nn_need_fit(c, "the slope", &slope, &x->shape));
    return chl_nn_pair(c, CHL_NN_PRELU, x, &slope, c->out);
}

static bool gates(const chl_nn_compiler *c, const chl_nn_term *gate, const chl_nn_term *x) {
    return chl_nn_comes_from(c, gate, CHL_NN_GATE) && gate->origin.source->value == x->value &&
           chl_nn_shape_equals(&gate->shape, &x->shape);
}

/* The product or power that c->in names, if there is a faster way to it. Sets c->out if so. */
static chl_status try_shortcut(chl_nn_compiler *c, chl_nn_combination how) {
    const chl_nn_term *x = c->in[0], *y = c->in[1];
    if (how == CHL_NN_POWER && is_one_number(y, x) && y->reals[0] == 2 && !x->integers)
        return chl_nn_pair(c, CHL_NN_MULTIPLY, x, x, c->out);
    for (int i = 0; how == CHL_NN_MULTIPLY && i < 2; i++) {
        if (!gates(c, c->in[i], c->in[1 - i]))
            continue;
        const chl_nn_activation gated = c->in[i]->origin.gated;
        c->label = gated.function == CHL_NN_SWISH ? "Sigmoid+Mul" : "HardSigmoid+Mul";
        return chl_nn_apply(c, gated, c->in[1 - i], c->out);
    }
    return CHL_OK;
}

chl_status chl_nn_lower_arithmetic(chl_nn_compiler *c) {
    const bool mean = c->op->variant == CHL_NN_AVERAGE;
    const chl_nn_combination how = mean ? CHL_NN_ADD : (chl_nn_combination)c->op->variant;
    if (how != CHL_NN_POWER || c->in[0]->type != CHL_ONNX_FLOAT)
        CHL_TRY(chl_nn_need_alike(c, 0));
    const bool aligned = chl_nn_attribute(c, "axis");
    if (!aligned)
        CHL_TRY(try_shortcut(c, how));
    if (c->out->type)
        return CHL_OK;
    *c->out = *c->in[0];
    for (int i = 1; i < c->in_count; i++) {
        chl_nn_term y = *c->in[i];
        if (aligned)
            CHL_TRY(align_at(c, chl_nn_integer(c, "axis", 0), c->out, &y));
        CHL_TRY(chl_nn_pair(c, how, c->out, &y, c->out));
    }
    return mean ? chl_nn_pair_number(c, CHL_NN_DIVIDE, c->out, c->in_count, c->out) : CHL_OK;
}
