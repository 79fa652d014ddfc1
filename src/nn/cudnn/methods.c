/* The list of methods, and the planning of those that are the module's own kernels. */
#include "nn/cudnn/step.h"

/* Above these, the kernels that reuse no operand are not worth a trial. */
#define MOST_DIRECT_TERMS 256
#define MOST_DOT_PRODUCT_TERMS 1e8 /* of all outputs */

static chl_status open_direct(chl_nn_step *step, int *variants, chl_error *error) {
    (void)error;
    *variants = chl_nn_terms(&step->layer->convolution) <= MOST_DIRECT_TERMS;
    return CHL_OK;
}

static chl_status enqueue_direct(const chl_nn_step *step, const chl_nn_call *call,
                                 chl_error *error) {
    return chl_cuda_status(chl_nn_launch_direct(&step->layer->convolution, call),
                           "start a convolution", error);
}

/* Each variant cuts the sums into as many parts as give an SM at most so many blocks. */
static const int blocks_per_sm[] = {0, 1, 2, 3, 4};

static int64_t filter_tiles(const chl_nn_convolution *convolution) {
    const int64_t groups = convolution->groups;
    return groups * chl_ceil_div(convolution->filters / groups, CHL_NN_TILE_SIDE);
}

static int parts_of(const chl_nn_step *step, int variant) {
    const chl_nn_convolution *convolution = &step->layer->convolution;
    const int64_t positions = convolution->window.batch * chl_nn_volume(convolution->window.out);
    const int64_t tiles = filter_tiles(convolution) * chl_ceil_div(positions, CHL_NN_TILE_SIDE);
    const int64_t rounds = chl_ceil_div(chl_nn_terms(convolution), CHL_NN_TILE_TERMS);
    const int64_t most = chl_max(blocks_per_sm[variant] * step->bench->sms / tiles, 1);
    return (int)chl_ceil_div(rounds, chl_ceil_div(rounds, most)); /* so that none is empty */
}

static chl_status open_tiled(chl_nn_step *step, int *variants, chl_error *error) {
    (void)error;
    const chl_nn_convolution *convolution = &step->layer->convolution;
    const int64_t *taps = convolution->window.taps;
    const bool depthwise =
        convolution->groups > 1 && convolution->groups == convolution->window.channels;
    if (!depthwise && taps[0] + taps[1] + taps[2] <= CHL_NN_TILE_TAPS &&
        filter_tiles(convolution) <= UINT16_MAX)
        *variants = CHL_COUNT(blocks_per_sm);
    return CHL_OK;
}

static bool select_tiled(chl_nn_step *step, size_t *scratch_bytes) {
    const chl_nn_epilogue out = chl_nn_step_epilogue(step, NULL);
    const int parts = parts_of(step, step->variant);
    if (parts > 1)
        *scratch_bytes = sizeof(float) * parts * out.batch * out.channels * out.positions;
    return !step->variant || parts != parts_of(step, step->variant - 1);
}

static chl_status enqueue_tiled(const chl_nn_step *step, const chl_nn_call *call,
                                chl_error *error) {
    return chl_cuda_status(
        chl_nn_launch_tiled(&step->layer->convolution, parts_of(step, step->variant), call),
        "start a convolution", error);
}

static chl_status open_dots(chl_nn_step *step, int *variants, chl_error *error) {
    (void)error;
    const chl_nn_product *product = &step->layer->product;
    const double outputs = (double)(product->batch * product->rows * product->columns);
    *variants = outputs * (double)chl_max(product->inner, 32) <= MOST_DOT_PRODUCT_TERMS;
    return CHL_OK;
}

static chl_status enqueue_dots(const chl_nn_step *step, const chl_nn_call *call, chl_error *error) {
    return chl_cuda_status(chl_nn_launch_dots(&step->layer->product, call), "start a product",
                           error);
}

static const chl_nn_method_calls direct = {.open = open_direct, .enqueue = enqueue_direct};
static const chl_nn_method_calls dots = {.open = open_dots, .enqueue = enqueue_dots};
static const chl_nn_method_calls tiled = {
    .open = open_tiled, .select = select_tiled, .enqueue = enqueue_tiled};

const chl_nn_method chl_nn_methods[] = {
    {"direct", CHL_LAYER_CONVOLUTION, CHL_NN_ANY_LAYOUT, true, &direct},
    {"tiled", CHL_LAYER_CONVOLUTION, CHL_NN_ANY_LAYOUT, true, &tiled},
    {"fused", CHL_LAYER_CONVOLUTION, CHL_NN_CHANNELS_LAST, true, &chl_nn_cudnn_calls},
    {"unfused", CHL_LAYER_CONVOLUTION, CHL_NN_CHANNELS_LAST, false, &chl_nn_cudnn_calls},
    {"fused", CHL_LAYER_CONVOLUTION, CHL_NN_CHANNELS_FIRST, true, &chl_nn_cudnn_calls},
    {"unfused", CHL_LAYER_CONVOLUTION, CHL_NN_CHANNELS_FIRST, false, &chl_nn_cudnn_calls},
    {"direct", CHL_LAYER_PRODUCT, CHL_NN_ANY_LAYOUT, true, &dots},
    {"fused", CHL_LAYER_PRODUCT, CHL_NN_CHANNELS_LAST, true, &chl_nn_cublas_calls},
    {"unfused", CHL_LAYER_PRODUCT, CHL_NN_CHANNELS_LAST, false, &chl_nn_cublas_calls},
    {0},
};
