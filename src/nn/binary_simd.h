/* The inner loops of binary layers on the CPU, compiled for each instruction set. */
#ifndef CHL_NN_BINARY_SIMD_H
#define CHL_NN_BINARY_SIMD_H

#include "nn/binary_index.h"

enum { CHL_BITS_GROUP = 16 }; /* output pixels that share each load of weights */

/* Some pixels of a convolution's output, and what they read. */
typedef struct chl_bits_group {
    int64_t first;
    int count;
    int64_t pitch;    /* of the patches in bytes, a multiple of 8 that zeros fill */
    uint8_t *patches; /* with one of zeros to make their number even; the kernel overwrites them */
    int32_t *outside; /* [count][taps]: lists of the taps that are in the padding */
    int outside_counts[CHL_BITS_GROUP];
    /* The kernel's own: */
    uint16_t *keys; /* one for each byte of the patches */
    int32_t odd[CHL_BITS_GROUP];
} chl_bits_group;

typedef int32_t chl_bits_sums[CHL_BITS_GROUP][CHL_NN_BLOCK];

/* The number of products in a sum. */
CHL_INLINE int32_t chl_bits_terms(const chl_nn_binary *binary) {
    return (int32_t)(chl_bits_volume(binary->window.taps) * binary->window.channels);
}

typedef struct chl_bits_kernels {
    /* The pixels [first, end), counted through the batch. */
    void (*pack)(const chl_nn_binary *binary, const float *in, int64_t first, int64_t end,
                 uint32_t *out);
    /* The blocks of filters [first, end). */
    void (*convolve)(const chl_nn_layer *layer, const void *const in[], chl_bits_group *group,
                     int64_t first, int64_t end, void *out);
} chl_bits_kernels;

extern const chl_bits_kernels chl_bits_kernels_plain, chl_bits_kernels_avx2,
    chl_bits_kernels_avx512;

#endif
