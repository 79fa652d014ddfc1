/* The row pass for any length on any GPU. A block takes a segment through the specification one
 * stage at a time, in shared memory if it fits, and otherwise in a row of scratch. */
#include "dsp/block_fft.cuh"
#include "sar/rows.cuh"

namespace {

/* Reverses the base-4 digits of an index below 2^bits. */
CHL_DEVICE int reverse_digits(unsigned index, int bits) {
    const unsigned reversed = __brev(index) >> (32 - bits), low_bits = 0x55555555;
    return (reversed & low_bits) << 1 | (reversed >> 1 & low_bits);
}

CHL_DEVICE void compress(const chl_row_pass &pass, const chl_segment &work, float2 *x) {
    const int length = pass.length, part_length = length / pass.radix;
    const int bits = __ffs(part_length) - 1;
    chl_block_fft_forward(x, length, pass.radix);

    const chl_phase filter = work.filter;
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
        const int part = i >> bits, within = reverse_digits(i & (part_length - 1), bits);
        const int bin = part + pass.radix * within;
        const float turns = chl_phase_at(&filter, 2 * bin < length ? bin : bin - length);
        x[i] = pass.weights[part * part_length + within] * chl_phasor(turns) * x[i];
    }
    __syncthreads();

    chl_block_fft_inverse(x, length, pass.radix);
}

CHL_DEVICE void focus_segment(const chl_row_pass &pass, const chl_segment_view &view, float2 *x) {
    const chl_segment &work = view.work;
    for (int i = threadIdx.x; i < pass.length; i += blockDim.x) {
        float2 sample = i < work.samples ? view.samples[i] : float2{};
        if (pass.algorithm == CHL_CSA)
            sample = sample * chl_phasor(chl_phase_at(&work.scaling, i));
        x[i] = sample;
    }
    __syncthreads();
    compress(pass, work, x);
    for (int i = threadIdx.x; i < work.columns; i += blockDim.x) {
        float2 value;
        if (pass.algorithm == CHL_RDA) {
            const int64_t position = work.position + i * work.step;
            chl_sinc_weights weights;
            weights.load(pass, chl_sinc_phase(position));
            value = weights.apply(x + chl_sinc_first(position));
        } else {
            value = x[i];
        }
        view.pixels[i] = work.gain * chl_phasor(chl_phase_at(&work.azimuth, i)) * value;
    }
    __syncthreads();
}

constexpr int MAX_THREADS = 1024;

__global__ void __launch_bounds__(MAX_THREADS)
    focus_rows(const __grid_constant__ chl_row_pass pass) {
    extern __shared__ float2 shared[];
    float2 *x = pass.scratch ? (float2 *)pass.scratch + (size_t)blockIdx.x * pass.length : shared;
    for (unsigned index = blockIdx.x; index < pass.rows * pass.segments; index += gridDim.x) {
        const chl_segment_view view(pass, index);
        if (view.work.columns > 0)
            focus_segment(pass, view, x);
        view.write_zeros();
    }
}

} // namespace

cudaError_t chl_rows_general_load(void) {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, focus_rows);
}

cudaError_t chl_rows_general(const chl_row_pass *pass, cudaStream_t stream) {
    const int segments = pass->rows * pass->segments;
    const int blocks = pass->scratch ? (int)chl_min(pass->workers, segments) : segments;
    const int threads = (int)chl_min(32 * chl_ceil_div(pass->length, 256), MAX_THREADS);
    const size_t shared_bytes = pass->scratch ? 0 : pass->length * sizeof(float2);
    focus_rows<<<blocks, threads, shared_bytes, stream>>>(*pass);
    return cudaGetLastError();
}
