/* Products through cuBLASLt. Its matrices are column-major, so it is asked for the transposed
 * output, weights' x input'. The variants are the first that its heuristics suggest. */
#include "nn/cudnn/step.h"

#include "core/memory.h"

#include <cublasLt.h>

enum { MOST_VARIANTS = 6 };

typedef struct multiplier {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t sides[2], out; /* the input's and the weights' */
    cublasLtMatmulPreference_t wishes;
    cublasLtMatmulHeuristicResult_t variants[MOST_VARIANTS];
} multiplier;

static chl_status check(cublasStatus_t result, chl_error *error) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return CHL_OK;
    return chl_fail(error, CHL_FAILED, "cuBLAS cannot multiply: %s",
                    cublasLtGetStatusString(result));
}

/* Sets an attribute with one of cuBLASLt's functions, or returns from the calling one. */
#define SET(function, object, name, value)                                                         \
    CHL_TRY(check(function(object, name, &(value), sizeof(value)), error))

/* Row-major [rows][columns], or the other way round. */
static chl_status lay_out(const chl_nn_product *product, int64_t rows, int64_t columns,
                          bool transposed, bool shared, cublasLtMatrixLayout_t *layout,
                          chl_error *error) {
    const int64_t fast = transposed ? rows : columns, slow = transposed ? columns : rows;
    const int64_t step = shared ? 0 : rows * columns;
    const int32_t batch = (int32_t)product->batch;
    CHL_TRY(check(cublasLtMatrixLayoutCreate(layout, CUDA_R_32F, fast, slow, fast), error));
    SET(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    SET(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        step);
    return CHL_OK;
}

static chl_status describe_operation(const chl_nn_step *step, multiplier *self, chl_error *error) {
    const chl_nn_layer *layer = step->layer;
    const chl_nn_product *product = &layer->product;
    CHL_TRY(lay_out(product, product->rows, product->inner, product->transposed[0],
                    product->shared[0], &self->sides[0], error));
    CHL_TRY(lay_out(product, product->inner, product->columns, product->transposed[1],
                    product->shared[1], &self->sides[1], error));
    CHL_TRY(lay_out(product, product->rows, product->columns, false, false, &self->out, error));
    const cublasComputeType_t arithmetic =
        step->bench->precision == CHL_NN_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    CHL_TRY(check(cublasLtMatmulDescCreate(&self->operation, arithmetic, CUDA_R_32F), error));
    const int32_t input = product->transposed[0] ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int32_t weights = product->transposed[1] ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int32_t sms = step->bench->sms;
    uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    if (step->method->fused)
        epilogue = layer->activation.function == CHL_NN_IDENTITY ? CUBLASLT_EPILOGUE_BIAS
                                                                 : CUBLASLT_EPILOGUE_RELU_BIAS;
    SET(cublasLtMatmulDescSetAttribute, self->operation, CUBLASLT_MATMUL_DESC_TRANSA, weights);
    SET(cublasLtMatmulDescSetAttribute, self->operation, CUBLASLT_MATMUL_DESC_TRANSB, input);
    SET(cublasLtMatmulDescSetAttribute, self->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    SET(cublasLtMatmulDescSetAttribute, self->operation, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, sms);
    return CHL_OK;
}

static chl_status describe_wishes(multiplier *self, chl_error *error) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    const uint32_t alignment = 16;
    const uint64_t scratch_bytes = 32 * CHL_MIB; /* what cuBLAS's manual advises for Hopper */
    CHL_TRY(check(cublasLtMatmulPreferenceCreate(&self->wishes), error));
    SET(cublasLtMatmulPreferenceSetAttribute, self->wishes,
        CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, scratch_bytes);
    for (size_t i = 0; i < CHL_COUNT(alignments); i++)
        SET(cublasLtMatmulPreferenceSetAttribute, self->wishes, alignments[i], alignment);
    return CHL_OK;
}

static chl_status open_cublas(chl_nn_step *step, int *variants, chl_error *error) {
    const chl_nn_activation how = step->layer->activation;
    const bool known = how.function == CHL_NN_IDENTITY || chl_nn_is_relu(how);
    if (step->method->fused && (step->layer->in[CHL_NN_BIAS] == CHL_NN_NONE || !known))
        return CHL_OK;
    chl_nn_handles *handles = step->bench->handles;
    if (!handles->cublas)
        CHL_TRY(check(cublasLtCreate(&handles->cublas), error));
    multiplier *self = step->state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    CHL_TRY(describe_operation(step, self, error));
    CHL_TRY(describe_wishes(self, error));
    if (cublasLtMatmulAlgoGetHeuristic(handles->cublas, self->operation, self->sides[1],
                                       self->sides[0], self->out, self->out, self->wishes,
                                       MOST_VARIANTS, self->variants, variants))
        *variants = 0;
    return CHL_OK;
}

static bool select_cublas(chl_nn_step *step, size_t *scratch_bytes) {
    const multiplier *self = step->state;
    *scratch_bytes = self->variants[step->variant].workspaceSize;
    return self->variants[step->variant].state == CUBLAS_STATUS_SUCCESS;
}

static chl_status enqueue_cublas(const chl_nn_step *step, const chl_nn_call *call,
                                 chl_error *error) {
    const multiplier *self = step->state;
    const cublasLtMatmulHeuristicResult_t *variant = &self->variants[step->variant];
    const chl_nn_epilogue *end = &call->epilogue;
    const bool adds = step->method->fused && end->addend;
    const float one = 1, addend_scale = adds;
    if (step->method->fused)
        SET(cublasLtMatmulDescSetAttribute, self->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
            end->bias);
    return check(cublasLtMatmul(step->bench->handles->cublas, self->operation, &one, call->weights,
                                self->sides[1], call->input, self->sides[0], &addend_scale,
                                adds ? end->addend : end->out, self->out, end->out, self->out,
                                &variant->algo, call->scratch, variant->workspaceSize,
                                call->stream),
                 error);
}

static void close_cublas(void *state) {
    multiplier *self = state;
    cublasLtMatrixLayout_t layouts[] = {self->sides[0], self->sides[1], self->out};
    for (size_t i = 0; i < CHL_COUNT(layouts); i++)
        if (layouts[i])
            cublasLtMatrixLayoutDestroy(layouts[i]);
    if (self->operation)
        cublasLtMatmulDescDestroy(self->operation);
    if (self->wishes)
        cublasLtMatmulPreferenceDestroy(self->wishes);
    chl_free(self);
}

const chl_nn_method_calls chl_nn_cublas_calls = {open_cublas, select_cublas, enqueue_cublas,
                                                 close_cublas};
