/* Range compression in one pass over memory: a block takes a segment from its samples to its
 * profile, in shared memory if it fits, and otherwise in a row of scratch. */
#include "detect/compress_cuda.h"
#include "dsp/block_fft.cuh"

namespace {

constexpr int MAX_THREADS = 1024;

CHL_DEVICE float2 sample_at(const char *row, chl_type type, int64_t index) {
    if (type == CHL_CF32)
        return ((const float2 *)row)[index];
    if (type == CHL_CI16) {
        const short2 pair = ((const short2 *)row)[index];
        return {(float)pair.x, (float)pair.y};
    }
    const char2 pair = ((const char2 *)row)[index];
    return {(float)pair.x, (float)pair.y};
}

CHL_DEVICE float2 entry(const chl_cf32 *table, int index) {
    return __ldg((const float2 *)table + index);
}

CHL_DEVICE void compress_segment(const chl_compress_pass &pass, int64_t index, float2 *x) {
    const int64_t line = index / pass.segments, row = line / pass.in.channels;
    const int first = (int)(index - line * pass.segments) * pass.hop;
    const int left = (int)pass.in.columns - first;
    const int64_t offset = (line - row * pass.in.channels) * pass.in.columns + first;
    const char *in = (const char *)pass.in.data + row * pass.in.row_bytes;
    const float gain =
        pass.gain.data ? *(const float *)((const char *)pass.gain.data + row * pass.gain.row_bytes)
                       : 1;
    for (int i = threadIdx.x; i < pass.length; i += blockDim.x) {
        float2 value = i < left ? gain * sample_at(in, pass.in.type, offset + i) : float2{};
        if (pass.sign && i < left)
            value = float2{value.x, -value.y} * entry(pass.tables.before, i);
        x[i] = value;
    }
    __syncthreads();

    chl_block_fft_forward(x, pass.length, pass.radix);
    const bool direct = !pass.tables.response;
    if (!direct) {
        for (int i = threadIdx.x; i < pass.length; i += blockDim.x)
            x[i] = x[i] * entry(pass.tables.response, i);
        __syncthreads();
        chl_block_fft_inverse(x, pass.length, pass.radix);
    }

    float2 *out = (float2 *)((char *)pass.out.data + row * pass.out.row_bytes) + offset;
    for (int i = threadIdx.x; i < min(left, pass.hop); i += blockDim.x) {
        /* A transform with the other sign is this one, read backwards. */
        const int bin = pass.sign > 0 && i ? pass.length - i : i;
        const float2 value = x[direct ? chl_block_fft_place(bin, pass.length, pass.radix) : i];
        out[i] = pass.sign ? value * entry(pass.tables.after, i) : value;
    }
    __syncthreads();
}

__global__ void __launch_bounds__(MAX_THREADS)
    compress_lines(const __grid_constant__ chl_compress_pass pass, int64_t segments) {
    extern __shared__ float2 shared[];
    /* Each call is compiled for its own kind of memory. */
    for (int64_t index = blockIdx.x; index < segments; index += gridDim.x)
        if (pass.scratch)
            compress_segment(pass, index,
                             (float2 *)pass.scratch + (size_t)blockIdx.x * pass.length);
        else
            compress_segment(pass, index, shared);
}

} // namespace

cudaError_t chl_compress_load(int shared_bytes) {
    return cudaFuncSetAttribute(compress_lines, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                shared_bytes);
}

cudaError_t chl_compress_lines(const chl_compress_pass *pass, cudaStream_t stream) {
    const int64_t segments = pass->in.rows * pass->in.channels * pass->segments;
    if (!segments)
        return cudaSuccess;
    const int blocks = (int)chl_min(pass->scratch ? pass->workers : INT32_MAX, segments);
    const int threads = (int)chl_min(32 * chl_ceil_div(pass->length, 256), MAX_THREADS);
    const size_t shared_bytes = pass->scratch ? 0 : pass->length * sizeof(float2);
    compress_lines<<<blocks, threads, shared_bytes, stream>>>(*pass, segments);
    return cudaGetLastError();
}
