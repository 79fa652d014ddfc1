/* What the kernels of the row pass share. */
#ifndef CHL_SAR_ROWS_CUH
#define CHL_SAR_ROWS_CUH

#include "dsp/butterfly.cuh"
#include "dsp/sinc.h"
#include "sar/rows_cuda.h"

/* Where one segment of one row reads and writes. `index` counts the entries of pass.table. */
struct chl_segment_view {
    const chl_segment &work;
    const float2 *samples;
    float2 *pixels;
    int width; /* all the pixels to write, the zeros after work.columns included */

    __device__ chl_segment_view(const chl_row_pass &pass, unsigned index)
        : work(pass.table[index]) {
        const unsigned row = index / pass.segments;
        const int first_column = (index - row * pass.segments) * pass.segment_columns;
        samples = (const float2 *)(pass.from + row * pass.from_pitch) + work.first_sample;
        pixels = (float2 *)(pass.to + row * pass.to_pitch) + first_column;
        width = min(pass.segment_columns, pass.columns - first_column);
    }

    /* By the whole block. */
    __device__ void write_zeros() const {
        for (int i = work.columns + threadIdx.x; i < width; i += blockDim.x)
            pixels[i] = {};
    }
};

/* One row of the interpolator's table. */
struct chl_sinc_weights {
    float4 quads[CHL_SINC_TAPS / 4];

    __device__ void load(const chl_row_pass &pass, uint32_t phase) {
#pragma unroll
        for (int q = 0; q < CHL_SINC_TAPS / 4; q++)
            quads[q] = __ldg((const float4 *)pass.sinc + phase + q * CHL_SINC_PHASES);
    }

    __device__ float2 apply(const float2 *taps) const {
        float2 sum = {};
#pragma unroll
        for (int q = 0; q < CHL_SINC_TAPS / 4; q++, taps += 4)
            sum = sum + quads[q].x * taps[0] + quads[q].y * taps[1] + quads[q].z * taps[2] +
                  quads[q].w * taps[3];
        return sum;
    }
};

#endif
