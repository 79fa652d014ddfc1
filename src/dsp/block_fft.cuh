/* Transforms of any of our lengths by a whole block, in place, one stage at a time. They are
 * unnormalised, and end with a barrier. dsp/block_fft.h gives the order of the bins. */
#ifndef CHL_DSP_BLOCK_FFT_CUH
#define CHL_DSP_BLOCK_FFT_CUH

#include "dsp/block_fft.h"
#include "dsp/butterfly.cuh"

/* One stage over all the parts of length `span`, a power of two unless it is the whole. */
template <int SIGN, int RADIX> CHL_DEVICE void chl_block_stage(float2 *x, int length, int span) {
    const int stride = span / RADIX;
    for (int job = threadIdx.x; job < length / RADIX; job += blockDim.x) {
        const int offset = job & (stride - 1);
        float2 *first = x + (job - offset) * RADIX + offset;
        float2 v[RADIX];
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            v[r] = first[r * stride];
        chl_butterfly<SIGN>(v, __fdividef(offset, span));
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            first[r * stride] = v[r];
    }
    __syncthreads();
}

template <int SIGN> CHL_DEVICE void chl_outer_stage(float2 *x, int length, int radix) {
    switch (radix) {
    case 4:
        return chl_block_stage<SIGN, 4>(x, length, length);
    case 5:
        return chl_block_stage<SIGN, 5>(x, length, length);
    case 6:
        return chl_block_stage<SIGN, 6>(x, length, length);
    case 8:
        return chl_block_stage<SIGN, 8>(x, length, length);
    case 10:
        return chl_block_stage<SIGN, 10>(x, length, length);
    default:
        return chl_block_stage<SIGN, 12>(x, length, length);
    }
}

CHL_DEVICE void chl_block_fft_forward(float2 *x, int length, int radix) {
    chl_outer_stage<CHL_FORWARD>(x, length, radix);
    for (int span = length / radix; span > 1; span /= 4)
        chl_block_stage<CHL_FORWARD, 4>(x, length, span);
}

CHL_DEVICE void chl_block_fft_inverse(float2 *x, int length, int radix) {
    for (int span = 4; span * radix <= length; span *= 4)
        chl_block_stage<CHL_INVERSE, 4>(x, length, span);
    chl_outer_stage<CHL_INVERSE>(x, length, radix);
}

#endif
