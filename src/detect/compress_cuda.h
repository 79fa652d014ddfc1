/* The kernel of range compression, as detect/compress_plan.h specifies. */
#ifndef CHL_DETECT_COMPRESS_CUDA_H
#define CHL_DETECT_COMPRESS_CUDA_H

#include "detect/compress_plan.h"
#include "device/runtime_cuda.h"

/* All pointers are to the GPU's memory. */
typedef struct chl_compress_pass {
    chl_array in, gain, out;
    chl_compression_tables tables; /* the response is in the order of chl_block_fft_place */
    int length, radix, hop, segments, sign;
    int workers;       /* with scratch, the blocks that run at once */
    chl_cf32 *scratch; /* [workers][length], or NULL for shared memory */
} chl_compress_pass;

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the kernel, and lets it use `shared_bytes` of shared memory. */
cudaError_t chl_compress_load(int shared_bytes);
cudaError_t chl_compress_lines(const chl_compress_pass *pass, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
