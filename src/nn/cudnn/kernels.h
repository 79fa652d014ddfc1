/* The module's own kernels. Each function only enqueues.
 *
 * An image is [batch][channels][positions], or if it is called `last`,
 * [batch][positions][channels].
 */
#ifndef CHL_NN_CUDNN_KERNELS_H
#define CHL_NN_CUDNN_KERNELS_H

#include "device/runtime_cuda.h"
#include "nn/plain_element.h"

/* Where a layer's sums go: out = activation(sum + bias + addend). A product's output counts as an
 * image with its columns for channels, which come last. */
typedef struct chl_nn_epilogue {
    int batch, channels, positions;
    const float *bias, *addend; /* or NULL */
    float *out;
    bool addend_last, out_last;
    chl_nn_activation activation;
} chl_nn_epilogue;

/* The memory of one run of a convolution, a product or a pooling. */
typedef struct chl_nn_call {
    const float *input, *weights;
    bool input_last;
    chl_nn_epilogue epilogue;
    char *scratch;
    cudaStream_t stream;
} chl_nn_call;

/* A block of the tiled convolution takes so many filters and positions, and so many of their terms
 * at a time. The numbers of taps along the axes may add up to CHL_NN_TILE_TAPS. */
enum { CHL_NN_TILE_SIDE = 64, CHL_NN_TILE_TERMS = 16, CHL_NN_TILE_TAPS = 31 };

/* Of each of its sums. */
CHL_INLINE int64_t chl_nn_terms(const chl_nn_convolution *convolution) {
    const chl_nn_window *window = &convolution->window;
    return window->channels / convolution->groups * chl_nn_volume(window->taps);
}

#ifdef __cplusplus
extern "C" {
#endif

/* Adds up `parts` images, one after the other in `sums`. One of them may be the output itself, if
 * the layouts agree. */
cudaError_t chl_nn_launch_epilogue(const chl_nn_epilogue *epilogue, const float *sums, bool last,
                                   int parts, cudaStream_t stream);

/* A thread for each output. It takes any convolution. */
cudaError_t chl_nn_launch_direct(const chl_nn_convolution *convolution, const chl_nn_call *call);

/* Each sum is cut into `parts`, which different blocks add up. If there are several, the scratch
 * holds an output for each. */
cudaError_t chl_nn_launch_tiled(const chl_nn_convolution *convolution, int parts,
                                const chl_nn_call *call);

/* A warp for each output. It takes any product. */
cudaError_t chl_nn_launch_dots(const chl_nn_product *product, const chl_nn_call *call);

cudaError_t chl_nn_launch_pooling(const chl_nn_pooling *pooling, const chl_nn_call *call);

cudaError_t chl_nn_launch_map(const chl_nn_layer *layer, const void *const in[], float *out,
                              cudaStream_t stream);

cudaError_t chl_nn_launch_along(const chl_nn_along *along, const void *const in[], float *out,
                                cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
