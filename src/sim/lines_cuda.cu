#include "sim/lines_cuda.h"

#include "sim/receiver.h"
#include "sim/response.h"

namespace {

/* A thread works out one echo of each group, and a patch is one group. */
constexpr int THREADS = CHL_PATCH_SCATTERERS;

/* A thread keeps pairs of samples, since one draw gives the noise of two. */
constexpr int PAIRS = 4, TILE = 2 * PAIRS * THREADS;

constexpr int GROUPS_PER_DEPOSIT = 16;

__device__ int sample_of(int slot) {
    return blockIdx.y * TILE + 2 * (slot / 2 * THREADS + threadIdx.x) + slot % 2;
}

/* People's points follow the targets, and share their groups. */
__host__ __device__ int target_groups(const chl_model &model) {
    return (model.target_count + model.body_point_count + THREADS - 1) / THREADS;
}

/* The same for all threads of a block. */
__device__ int group_size(const chl_model &model, const chl_look &look, int group) {
    if (group < target_groups(model))
        return min(THREADS, model.target_count + model.body_point_count - group * THREADS);
    const chl_patch *patch = &model.patches[group - target_groups(model)];
    return chl_patch_may_echo(&model, &look, patch) ? patch->count : 0;
}

__device__ chl_echo own_echo(const chl_model &model, const chl_look &look, int group) {
    if (group < target_groups(model)) {
        const int index = group * THREADS + threadIdx.x;
        return index < model.target_count
                   ? chl_target_echo(&model, &look, index)
                   : chl_body_echo(&model, &look, index - model.target_count);
    }
    const chl_patch *patch = &model.patches[group - target_groups(model)];
    return chl_ground_echo(&model, &look, patch, model.scatterers[patch->first + threadIdx.x]);
}

__device__ void share_look(const chl_model &model, const chl_lines &lines, int sender,
                           chl_look *look) {
    if (threadIdx.x == 0)
        *look = chl_look_at(&model, lines.chirps, lines.first + blockIdx.x, sender);
    __syncthreads();
}

__device__ void add(chl_cf32 &sum, chl_cf32 value) {
    sum.re += value.re;
    sum.im += value.im;
}

/* Echoes are added in the scene's order, so a run always gives the same samples. */
__device__ void sum_echoes(const chl_model &model, const chl_look &look,
                           chl_cf32 (&sums)[2 * PAIRS]) {
    __shared__ chl_echo echoes[THREADS];
    __shared__ chl_span spans[THREADS];
    const int tile_first = blockIdx.y * TILE;
    const bool fmcw = model.radar.waveform == CHL_WAVEFORM_FMCW;
    for (int group = 0; group < target_groups(model) + model.patch_count; group++) {
        const int size = group_size(model, look, group);
        if (!size)
            continue;
        if ((int)threadIdx.x < size) {
            echoes[threadIdx.x] = own_echo(model, look, group);
            spans[threadIdx.x] = chl_span_of(&model, echoes[threadIdx.x]);
        }
        __syncthreads();
        for (int member = 0; member < size; member++) {
            const chl_span span = spans[member];
            if (span.end <= tile_first || span.first >= tile_first + TILE)
                continue;
            const chl_echo echo = echoes[member];
#pragma unroll
            for (int slot = 0; slot < 2 * PAIRS; slot++) {
                const int k = sample_of(slot);
                if (k >= span.first && k < span.end)
                    add(sums[slot], chl_cf32_product(echo.amplitude,
                                                     fmcw ? chl_turned(echo.at * k)
                                                          : chl_pulse_value(&model, k - echo.at)));
            }
        }
        __syncthreads();
    }
}

__device__ void add_received(const chl_model &model, const chl_look &look,
                             chl_cf32 (&sums)[2 * PAIRS]) {
    for (int index = 0; index < model.interferer_count; index++) {
        const chl_interferer *other = &model.interferers[index];
        const chl_intrusion intrusion = chl_intrusion_of(&model, &look, other);
#pragma unroll
        for (int slot = 0; slot < 2 * PAIRS; slot++)
            if (sample_of(slot) < model.samples)
                add(sums[slot], chl_intrusion_at(&model, other, intrusion, sample_of(slot)));
    }
#pragma unroll
    for (int slot = 0; slot < 2 * PAIRS; slot += 2) {
        if (model.noise_uv == 0 || sample_of(slot) >= model.samples)
            continue;
        const chl_bits bits =
            chl_noise_bits(model.seed, look.pulse, look.channel, sample_of(slot) / 2);
        const chl_cf32 noise[2] = {chl_gaussian(bits.a, bits.b), chl_gaussian(bits.c, bits.d)};
#pragma unroll
        for (int i = 0; i < 2; i++)
            sums[slot + i] = {fmaf(model.noise_uv, noise[i].re, sums[slot + i].re),
                              fmaf(model.noise_uv, noise[i].im, sums[slot + i].im)};
    }
}

__device__ void store(const chl_model &model, void *row, int64_t index, chl_cf32 value) {
    const float i = chl_clipped(value.re, model.counts_per_uv, model.low, model.high);
    const float q = chl_clipped(value.im, chl_q_counts_per_uv(&model), model.low, model.high);
    if (model.type == CHL_CI8)
        static_cast<char2 *>(row)[index] = make_char2(__float2int_rn(i), __float2int_rn(q));
    else if (model.type == CHL_CI16)
        static_cast<short2 *>(row)[index] = make_short2(__float2int_rn(i), __float2int_rn(q));
    else
        static_cast<float2 *>(row)[index] = make_float2(i, q);
}

/* The grid is lines by tiles. With all steps, a sample stays in a register from its first echo to
 * the converter, and memory sees only the result. */
__global__ void __launch_bounds__(THREADS, 3)
    make_lines(const __grid_constant__ chl_model model,
               const __grid_constant__ chl_line_pass pass) {
    __shared__ chl_look look;
    share_look(model, pass.lines, 0, &look);
    chl_cf32 *signal = pass.signal + blockIdx.x * pass.pitch;
    chl_cf32 sums[2 * PAIRS] = {};
    if (pass.steps & CHL_SUM_ECHOES) {
        for (int sender = 0; sender < model.senders; sender++) {
            if (sender) {
                __syncthreads(); /* the look before may still be in use */
                share_look(model, pass.lines, sender, &look);
            }
            sum_echoes(model, look, sums);
        }
    } else {
#pragma unroll
        for (int slot = 0; slot < 2 * PAIRS; slot++) {
            if (sample_of(slot) >= model.samples)
                continue;
            sums[slot] = signal[sample_of(slot)];
            if (pass.excess)
                add(sums[slot], pass.excess[blockIdx.x * pass.pitch + sample_of(slot)]);
        }
    }
    if (pass.steps & CHL_ADD_RECEIVED)
        add_received(model, look, sums);

    const int line = pass.lines.first + blockIdx.x;
    void *row = static_cast<char *>(pass.out.data) + line / model.channels * pass.out.row_bytes;
#pragma unroll
    for (int slot = 0; slot < 2 * PAIRS; slot++) {
        const int k = sample_of(slot);
        if (k < model.samples && (pass.steps & CHL_CONVERT))
            store(model, row, (int64_t)look.channel * model.samples + k, sums[slot]);
        else if (k < model.samples)
            signal[k] = sums[slot];
    }
}

__device__ void accumulate(chl_cf32 *sum, chl_cf32 value) {
    atomicAdd(&sum->re, value.re);
    atomicAdd(&sum->im, value.im);
}

/* The grid is lines by runs of groups by senders. Atomic sums come in any order, which changes the
 * last bits.
 */
__global__ void __launch_bounds__(THREADS, 3)
    deposit_echoes(const __grid_constant__ chl_model model, chl_lines lines, int run,
                   chl_cf32 *planes, chl_cf32 *excess) {
    __shared__ chl_look look;
    share_look(model, lines, blockIdx.z, &look);
    planes += blockIdx.x * chl_response_planes_size(&model);
    excess += (int64_t)blockIdx.x * model.length;
    const int end = min(((int)blockIdx.y + 1) * run, target_groups(model) + model.patch_count);
    for (int group = blockIdx.y * run; group < end; group++) {
        if ((int)threadIdx.x >= group_size(model, look, group))
            continue;
        const chl_echo echo = own_echo(model, look, group);
        if (chl_is_silent(echo))
            continue;
        const chl_deposit deposit = chl_deposit_of(&model, echo);
        accumulate(&planes[deposit.index], echo.amplitude);
        accumulate(&planes[deposit.index + model.length],
                   chl_cf32_times(deposit.offset, echo.amplitude));
        if (deposit.excess_index >= 0)
            accumulate(&excess[deposit.excess_index], deposit.excess);
    }
}

__global__ void combine_planes(const __grid_constant__ chl_model model, const chl_cf32 *planes,
                               chl_cf32 *sums) {
    const int64_t size = chl_response_planes_size(&model);
    planes += blockIdx.x * size;
    for (int k = blockIdx.y * THREADS + threadIdx.x; k < model.length; k += gridDim.y * THREADS) {
        chl_cf32 sum = {0, 0};
        for (int64_t index = k; index < size; index += model.length)
            add(sum, chl_cf32_product(planes[index], model.kernels[index]));
        sums[(int64_t)blockIdx.x * model.length + k] = sum;
    }
}

constexpr int64_t MAX_GRID_Y = 65535;

} // namespace

cudaError_t chl_lines_make(const chl_model *model, const chl_line_pass *pass, cudaStream_t stream) {
    const dim3 grid(pass->lines.count, chl_ceil_div(model->samples, TILE));
    make_lines<<<grid, THREADS, 0, stream>>>(*model, *pass);
    return cudaGetLastError();
}

cudaError_t chl_lines_deposit(const chl_model *model, chl_lines lines, chl_cf32 *planes,
                              chl_cf32 *excess, cudaStream_t stream) {
    const int64_t groups = chl_max(target_groups(*model) + model->patch_count, 1);
    const int run = (int)chl_max(GROUPS_PER_DEPOSIT, chl_ceil_div(groups, MAX_GRID_Y));
    const dim3 grid(lines.count, chl_ceil_div(groups, run), model->senders);
    deposit_echoes<<<grid, THREADS, 0, stream>>>(*model, lines, run, planes, excess);
    return cudaGetLastError();
}

cudaError_t chl_lines_combine(const chl_model *model, int32_t count, const chl_cf32 *planes,
                              chl_cf32 *sums, cudaStream_t stream) {
    const dim3 grid(count, chl_min(chl_ceil_div(model->length, THREADS), MAX_GRID_Y));
    combine_planes<<<grid, THREADS, 0, stream>>>(*model, planes, sums);
    return cudaGetLastError();
}

cudaError_t chl_lines_load(void) {
    const void *const kernels[] = {(void *)make_lines, (void *)deposit_echoes,
                                   (void *)combine_planes};
    cudaError_t result = cudaSuccess;
    cudaFuncAttributes attributes;
    for (const void *kernel : kernels)
        if (result == cudaSuccess)
            result = cudaFuncGetAttributes(&attributes, kernel);
    return result;
}
