/* Gemm and MatMul. */
#include "nn/lower.h"

/* A stack of matrices. The last two axes of its term are swapped if it is `transposed`. */
typedef struct factor {
    chl_nn_term term;
    bool transposed;
} factor;

static factor take(chl_nn_compiler *c, const chl_nn_term *x, bool transposed, const char *fused) {
    if (!chl_nn_comes_from(c, x, CHL_NN_TRANSPOSED))
        return (factor){*x, transposed};
    c->label = fused;
    return (factor){*x->origin.source, !transposed};
}

/* Its matrices' rows (0) or columns (1). */
static int64_t side(const factor *f, int which) {
    return f->term.shape.sizes[f->term.shape.rank - 2 + (which ^ f->transposed)];
}

static chl_nn_shape stack_shape(const factor *f) {
    chl_nn_shape shape = f->term.shape;
    shape.rank -= 2;
    return shape;
}

/* Leaves it with one matrix for the whole stack, or with one for each place in it. */
static chl_status fit_stack(chl_nn_compiler *c, chl_nn_shape stack, factor *f, bool *shared) {
    const chl_nn_shape own = stack_shape(f);
    *shared = chl_nn_shape_count(&own) == 1;
    if (*shared)
        return CHL_OK;
    stack.sizes[stack.rank++] = own.sizes[own.rank];
    stack.sizes[stack.rank++] = own.sizes[own.rank + 1];
    return chl_nn_spread(c, &f->term, stack, &f->term);
}

/* Constant weights become [columns][inner], like a convolution's filters. */
static chl_status store_by_columns(chl_nn_compiler *c, factor *weights) {
    if (weights->transposed || !chl_nn_is_constant(&weights->term))
        return CHL_OK;
    const int rank = weights->term.shape.rank;
    int order[CHL_NN_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[rank - 2] = rank - 1;
    order[rank - 1] = rank - 2;
    weights->transposed = true;
    return chl_nn_permute(c, &weights->term, order, &weights->term);
}

static chl_status multiply(chl_nn_compiler *c, factor a, factor b, const chl_nn_term *bias,
                           chl_nn_term *out) {
    if (side(&a, 1) != side(&b, 0))
        return chl_nn_refuse(c,
                             "cannot multiply %s by %s: %" PRId64 " columns meet %" PRId64 " rows",
                             chl_nn_shape_spell(&c->in[0]->shape).text,
                             chl_nn_shape_spell(&c->in[1]->shape).text, side(&a, 1), side(&b, 0));
    chl_nn_shape stack = stack_shape(&a);
    const chl_nn_shape other = stack_shape(&b);
    CHL_TRY(chl_nn_broadcast(c, &other, &stack));
    chl_nn_layer layer = {.kind = CHL_LAYER_PRODUCT, .shape = stack};
    chl_nn_product *p = &layer.product;
    p->batch = chl_nn_shape_count(&stack);
    p->inner = side(&a, 1);
    p->rows = layer.shape.sizes[layer.shape.rank++] = side(&a, 0);
    p->columns = layer.shape.sizes[layer.shape.rank++] = side(&b, 1);
    if (!p->inner)
        return chl_nn_fill(c, layer.shape, 0, out);
    CHL_TRY(store_by_columns(c, &b));
    CHL_TRY(fit_stack(c, stack, &a, &p->shared[0]));
    CHL_TRY(fit_stack(c, stack, &b, &p->shared[1]));
    p->transposed[0] = a.transposed;
    p->transposed[1] = b.transposed;
    if (p->shared[1] && !a.transposed) { /* one tall matrix is faster than many */
        p->rows *= p->batch;
        p->batch = 1;
    }
    if (p->batch == 1)
        p->shared[0] = p->shared[1] = false;
    return chl_nn_emit(c, layer, (const chl_nn_term *[CHL_NN_OPERANDS]){&a.term, &b.term, bias},
                       out);
}

/* A C with one number for each column becomes the layer's bias. */
static bool is_bias(const chl_nn_term *addend, int64_t columns) {
    const chl_nn_shape *shape = &addend->shape;
    return addend->reals && shape->rank > 0 && shape->sizes[shape->rank - 1] == columns &&
           chl_nn_count(addend) == columns;
}

/* From opset 29 on, A may also be a vector or a stack. */
chl_status chl_nn_lower_gemm(chl_nn_compiler *c) {
    const bool any_rank = c->model->opset >= 29, vector = c->in[0]->shape.rank == 1;
    CHL_TRY(chl_nn_need_alike(c, 0));
    CHL_TRY(chl_nn_need_rank(c, "A", c->in[0], any_rank ? 1 : 2, any_rank ? CHL_NN_MAX_RANK : 2));
    CHL_TRY(chl_nn_need_rank(c, "B", c->in[1], 2, 2));
    factor a = take(c, c->in[0], !vector && chl_nn_integer(c, "transA", 0), "Transpose+Gemm");
    const factor b = take(c, c->in[1], chl_nn_integer(c, "transB", 0), "Transpose+Gemm");
    if (vector)
        a.term.shape = (chl_nn_shape){2, {1, a.term.shape.sizes[0]}};
    const float alpha = chl_nn_real(c, "alpha", 1), beta = chl_nn_real(c, "beta", 1);
    const chl_nn_term *addend = beta == 0 ? NULL : c->in[2];
    chl_nn_term scaled;
    if (addend && beta != 1) {
        CHL_TRY(chl_nn_pair_number(c, CHL_NN_MULTIPLY, addend, beta, &scaled));
        addend = &scaled;
    }
    const bool biased = addend && alpha == 1 && is_bias(addend, side(&b, 1)) && side(&a, 1);
    CHL_TRY(multiply(c, a, b, biased ? addend : NULL, c->out));
    if (vector)
        c->out->shape = (chl_nn_shape){1, {side(&b, 1)}};
    if (addend)
        CHL_TRY(chl_nn_need_fit(c, "C", addend, &c->out->shape));
    if (alpha != 1)
        CHL_TRY(chl_nn_pair_number(c, CHL_NN_MULTIPLY, c->out, alpha, c->out));
    return addend && !biased ? chl_nn_pair(c, CHL_NN_ADD, c->out, addend, c->out) : CHL_OK;
}

chl_status chl_nn_lower_matmul(chl_nn_compiler *c) {
    CHL_TRY(chl_nn_need_alike(c, 0));
    CHL_TRY(chl_nn_need_rank(c, "A", c->in[0], 1, CHL_NN_MAX_RANK));
    CHL_TRY(chl_nn_need_rank(c, "B", c->in[1], 1, CHL_NN_MAX_RANK));
    factor a = take(c, c->in[0], false, "Transpose+MatMul");
    factor b = take(c, c->in[1], false, "Transpose+MatMul");
    /* A vector is a row on the left and a column on the right, and the result lacks that axis. */
    const bool row = a.term.shape.rank == 1, column = b.term.shape.rank == 1;
    if (row)
        a.term.shape = (chl_nn_shape){2, {1, a.term.shape.sizes[0]}};
    if (column)
        b.term.shape = (chl_nn_shape){2, {b.term.shape.sizes[0], 1}};
    CHL_TRY(multiply(c, a, b, NULL, c->out));
    chl_nn_shape *shape = &c->out->shape;
    if (row)
        shape->sizes[shape->rank - 2] = shape->sizes[shape->rank - 1];
    shape->rank -= row + column;
    return CHL_OK;
}
