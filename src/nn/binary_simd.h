/* The inner loops of binary layers on the CPU, compiled for each instruction set. */
#ifndef CHL_NN_BINARY_SIMD_H
#define CHL_NN_BINARY_SIMD_H

#include "nn/binary_index.h"

enum { CHL_BITS_GROUP = 8 }; /* output pixels that share each load of weights */

/* Some pixels of a convolution's output, and what they read. */
typedef struct chl_bits_group {
    int64_t first;
    int count;
    const uint32_t *patches; /* [CHL_BITS_GROUP][words of a patch], in pairs that are both set */
    const int32_t *outside;  /* [count][taps]: the taps in the padding come first */
    int outside_counts[CHL_BITS_GROUP];
    uint16_t *keys; /* room for one for each byte of the patches */
} chl_bits_group;

typedef struct chl_bits_kernels {
    /* The pixels [first, end), counted through the batch. */
    void (*pack)(const chl_nn_binary *binary, const float *in, int64_t first, int64_t end,
                 uint32_t *out);
    /* The blocks of filters [first, end). */
    void (*convolve)(const chl_nn_layer *layer, const void *const in[], const chl_bits_group *group,
                     int64_t first, int64_t end, void *out);
} chl_bits_kernels;

extern const chl_bits_kernels chl_bits_kernels_plain, chl_bits_kernels_avx2,
    chl_bits_kernels_avx512;

#endif
