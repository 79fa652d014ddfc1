/* The kernel of the column transforms. A warp's lanes are neighbouring columns, so every access is
 * to whole cache lines, and shared memory has no bank conflicts. */
#include "dsp/butterfly.cuh"
#include "dsp/columns_cuda.h"

namespace {

constexpr int WARPS = CHL_COLUMN_WARPS, LANES = 32;

struct column_pass {
    chl_columns plan;
    chl_column_source source;
    chl_array work;
    int strips;
    int rotation; /* in rows of the outermost step's tiles */
};

/* One thread's view of its block's tile. */
struct tile {
    unsigned first_row, stride;
    unsigned offset; /* of first_row in the part of the transform that this step splits */
    int column;      /* the thread's first; its others follow at intervals of LANES */
    bool outermost;  /* the first step forward, or the last step back */
    bool last;       /* in this pass */

    __device__ unsigned row(unsigned index) const {
        return first_row + index * stride;
    }
};

/* One column of an array. Past the last column it reads that one, so that loads need no test. */
template <typename SAMPLE> struct column_view {
    char *top;
    unsigned pitch;
    bool exists;

    __device__ column_view(const chl_array &array, int column)
        : top((char *)array.data + min(column, (int)array.columns - 1) * sizeof(SAMPLE)),
          pitch((unsigned)array.row_bytes), exists(column < (int)array.columns) {}

    __device__ SAMPLE *operator[](unsigned row) const {
        return (SAMPLE *)(top + (size_t)row * pitch);
    }
};

/* Of a row in [-length, length), whose negative values are huge as unsigned ones. */
CHL_DEVICE unsigned wrapped(unsigned row, unsigned length) {
    return min(row, row + length);
}

/* What this pass is done with may be the first to leave the L2 cache. */
template <int N>
CHL_DEVICE void store(const column_pass &pass, const tile &at, int group, int first, int spacing,
                      const float2 (&v)[N]) {
    const column_view<float2> column(pass.work, at.column + group * LANES);
    if (column.exists && at.last) {
#pragma unroll
        for (int r = 0; r < N; r++)
            __stcs(column[at.row(first + r * spacing)], v[r]);
    } else if (column.exists) {
#pragma unroll
        for (int r = 0; r < N; r++)
            __stcg(column[at.row(first + r * spacing)], v[r]);
    }
}

/* The tile will overwrite these samples, so no cache needs to keep them. */
template <int N>
CHL_DEVICE void load(const column_pass &pass, const tile &at, int group, int first, int spacing,
                     float2 (&v)[N]) {
    const column_view<float2> column(pass.work, at.column + group * LANES);
#pragma unroll
    for (int r = 0; r < N; r++)
        v[r] = __ldcs(column[wrapped(at.row(first + r * spacing), pass.plan.length)]);
}

template <typename SAMPLE, int GROUPS, int RADIX>
CHL_DEVICE void load_pulses(const column_pass &pass, const tile &at, float2 (&v)[GROUPS][RADIX]) {
    const chl_column_source &source = pass.source;
    const unsigned first_row = __ldg(source.first_row), pulses = __ldg(source.pulses);
    const auto pulse = [&](int r) {
        return wrapped(at.row(threadIdx.y + r * WARPS) - first_row, pass.plan.length);
    };
    SAMPLE raw[GROUPS][RADIX];
#pragma unroll
    for (int g = 0; g < GROUPS; g++) {
        const column_view<SAMPLE> column(source.samples, at.column + g * LANES);
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            raw[g][r] = pulse(r) < pulses ? __ldcs(column[pulse(r)]) : SAMPLE{};
    }
    /* The warp's rows have RADIX gains: lane r holds that of row r. */
    float lane_gain = threadIdx.x < RADIX && pulse(threadIdx.x) < pulses;
    if (source.gain.data && lane_gain != 0)
        lane_gain = __ldg(column_view<float>(source.gain, 0)[pulse(threadIdx.x)]);
#pragma unroll
    for (int r = 0; r < RADIX; r++) {
        const float gain = __shfl_sync(~0u, lane_gain, r);
#pragma unroll
        for (int g = 0; g < GROUPS; g++)
            v[g][r] = gain * float2{raw[g][r].x - source.bias.re, raw[g][r].y - source.bias.im};
    }
}

/* A tile has RADIX * WARPS rows. In the first stage, warp w takes the rows w + WARPS r. In the
 * second, the warps share out the RADIX runs of WARPS rows each. */
template <int RADIX> struct tile_shape {
    static constexpr int WIDTH = CHL_COLUMN_TILE_WIDTH(RADIX), GROUPS = WIDTH / LANES;
    /* The second stage's butterflies for each warp: one for each run and group of columns. */
    static constexpr int ROUNDS = (RADIX * GROUPS + WARPS - 1) / WARPS;

    CHL_DEVICE float2 &shared(int row, int group) {
        extern __shared__ float2 samples[];
        return samples[row * WIDTH + group * LANES + threadIdx.x];
    }

    CHL_DEVICE float first_turns(const tile &at) {
        return __fdividef(threadIdx.y * at.stride + at.offset, RADIX * WARPS * at.stride);
    }

    CHL_DEVICE float second_turns(const tile &at) {
        return __fdividef(at.offset, WARPS * at.stride);
    }
};

/* The innermost stage has nothing to turn. */
template <int SIGN> CHL_DEVICE void second_stage(float2 (&v)[WARPS], float turns) {
    if (SIGN == CHL_INVERSE && turns != 0)
        chl_twiddle(v, turns);
    chl_dft<SIGN>(v);
    if (SIGN == CHL_FORWARD && turns != 0)
        chl_twiddle(v, -turns);
}

template <int RADIX> CHL_DEVICE void forward_tile(const column_pass &pass, const tile &at) {
    using shape = tile_shape<RADIX>;
    float2 v[shape::GROUPS][RADIX];
    if (!at.outermost) {
#pragma unroll
        for (int g = 0; g < shape::GROUPS; g++)
            load(pass, at, g, threadIdx.y, WARPS, v[g]);
    } else if (pass.source.samples.type == CHL_CI8) {
        load_pulses<char2>(pass, at, v);
    } else if (pass.source.samples.type == CHL_CI16) {
        load_pulses<short2>(pass, at, v);
    } else {
        load_pulses<float2>(pass, at, v);
    }
#pragma unroll
    for (int g = 0; g < shape::GROUPS; g++) {
        chl_butterfly<CHL_FORWARD>(v[g], shape::first_turns(at));
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            shape::shared(threadIdx.y + WARPS * r, g) = v[g][r];
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < shape::ROUNDS; round++) {
        const unsigned job = threadIdx.y + round * WARPS;
        const int run = job / shape::GROUPS, g = job % shape::GROUPS;
        if (run >= RADIX)
            break;
        float2 u[WARPS];
#pragma unroll
        for (int r = 0; r < WARPS; r++)
            u[r] = shape::shared(run * WARPS + r, g);
        second_stage<CHL_FORWARD>(u, shape::second_turns(at));
        store(pass, at, g, run * WARPS, 1, u);
    }
}

template <int RADIX> CHL_DEVICE void inverse_tile(const column_pass &pass, const tile &at) {
    using shape = tile_shape<RADIX>;
    const int rotation = at.outermost ? pass.rotation : 0;
    float2 u[shape::ROUNDS][WARPS];
#pragma unroll
    for (int round = 0; round < shape::ROUNDS; round++) {
        const unsigned job = threadIdx.y + round * WARPS;
        const int run = job / shape::GROUPS, g = job % shape::GROUPS;
        if (run < RADIX)
            load(pass, at, g, run * WARPS - rotation, 1, u[round]);
    }
#pragma unroll
    for (int round = 0; round < shape::ROUNDS; round++) {
        const unsigned job = threadIdx.y + round * WARPS;
        const int run = job / shape::GROUPS, g = job % shape::GROUPS;
        if (run >= RADIX)
            break;
        second_stage<CHL_INVERSE>(u[round], shape::second_turns(at));
#pragma unroll
        for (int r = 0; r < WARPS; r++)
            shape::shared(run * WARPS + r, g) = u[round][r];
    }
    __syncthreads();
#pragma unroll
    for (int g = 0; g < shape::GROUPS; g++) {
        float2 v[RADIX];
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            v[r] = shape::shared(threadIdx.y + WARPS * r, g);
        chl_butterfly<CHL_INVERSE>(v, shape::first_turns(at));
        store(pass, at, g, threadIdx.y, WARPS, v);
    }
}

/* Runs the instance for `radix`, which is one of the list. */
template <int SIGN, int RADIX, int... OTHERS>
CHL_DEVICE void transform_tile(int radix, const column_pass &pass, const tile &at) {
    if constexpr (sizeof...(OTHERS) > 0)
        if (radix != RADIX)
            return transform_tile<SIGN, OTHERS...>(radix, pass, at);
    if constexpr (SIGN == CHL_FORWARD)
        forward_tile<RADIX>(pass, at);
    else
        inverse_tile<RADIX>(pass, at);
}

CHL_DEVICE bool is_leader() {
    return threadIdx.x == 0 && threadIdx.y == 0;
}

/* Blocks take their tiles in the order in which they start. A block waits only for earlier tiles,
 * whose blocks are therefore running or done, however the GPU schedules them. */
CHL_DEVICE unsigned take_ticket(unsigned *counter) {
    extern __shared__ unsigned ticket[];
    if (is_leader())
        *ticket = atomicAdd(counter, 1);
    __syncthreads();
    return *ticket;
}

/* With the barriers, the acquire and the release make those tiles' stores visible to this block. */
CHL_DEVICE void await_tiles(const unsigned *finished, unsigned needed) {
    if (is_leader())
        for (unsigned seen = 0; seen < needed;)
            asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(finished) : "memory");
    __syncthreads();
}

CHL_DEVICE void announce_tile(unsigned *finished) {
    __syncthreads();
    if (is_leader())
        asm volatile("red.release.gpu.add.u32 [%0], 1;" : : "l"(finished) : "memory");
}

/* Tickets go in rounds. Round n has the first step of strip n, the second of strip n - lag, and so
 * on, so that one launch keeps all steps going without a gap between them. */
template <int SIGN, int LARGEST>
__global__ void __launch_bounds__(WARPS *LANES, CHL_COLUMN_BLOCKS(LARGEST))
    transform_columns(const __grid_constant__ column_pass pass) {
    const chl_columns &plan = pass.plan;
    __builtin_assume(threadIdx.y < WARPS);
    const unsigned ticket = take_ticket(plan.counters);
    int strip = ticket / plan.strip_tiles, index = ticket % plan.strip_tiles;
    int level = SIGN == CHL_FORWARD ? 0 : plan.step_count - 1, earlier_tiles = 0;
    for (; index >= plan.steps[level].tiles; level -= SIGN) {
        index -= plan.steps[level].tiles;
        earlier_tiles += plan.steps[level].tiles;
        strip -= plan.lag;
    }
    if (strip < 0 || strip >= pass.strips)
        return;

    const chl_column_step &step = plan.steps[level];
    const int line = index >> step.across_log2, across = index - (line << step.across_log2);
    const int column = strip * plan.strip_columns + across * CHL_COLUMN_TILE_WIDTH(step.radix);
    tile at;
    at.stride = 1 << step.stride_log2;
    at.offset = line & (at.stride - 1);
    at.first_row = (line - at.offset) * step.radix * WARPS + at.offset;
    at.column = column + threadIdx.x;
    at.outermost = level == 0;
    at.last = earlier_tiles + step.tiles == plan.strip_tiles;

    unsigned *finished = plan.counters + 1 + strip;
    await_tiles(finished, earlier_tiles);
    if (column < pass.work.columns) {
        if constexpr (LARGEST == CHL_COLUMN_SMALL_RADIX)
            transform_tile<SIGN, 16, 8, 12, 10, 6, 5, 4, 2, 1>(step.radix, pass, at);
        else
            transform_tile<SIGN, 16, 32, 24, 20>(step.radix, pass, at);
    }
    if (!at.last)
        announce_tile(finished);
}

template <int SIGN> auto kernel_for(const chl_columns *plan) {
    return plan->largest_radix == CHL_COLUMN_SMALL_RADIX
               ? transform_columns<SIGN, CHL_COLUMN_SMALL_RADIX>
               : transform_columns<SIGN, CHL_COLUMN_LARGE_RADIX>;
}

int shared_bytes(const chl_columns *plan) {
    return plan->largest_radix * WARPS * LANES * (int)sizeof(float2);
}

template <int SIGN> cudaError_t launch(column_pass pass, cudaStream_t stream) {
    const chl_columns *plan = &pass.plan;
    pass.strips = (int)chl_ceil_div(pass.work.columns, plan->strip_columns);
    const cudaError_t result =
        cudaMemsetAsync(plan->counters, 0, (1 + pass.strips) * sizeof *plan->counters, stream);
    if (result != cudaSuccess)
        return result;
    const unsigned blocks = (pass.strips + plan->lag * (plan->step_count - 1)) * plan->strip_tiles;
    kernel_for<SIGN>(plan)<<<blocks, dim3(LANES, WARPS), shared_bytes(plan), stream>>>(pass);
    return cudaGetLastError();
}

} // namespace

cudaError_t chl_columns_load(const chl_columns *plan) {
    const auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
    const cudaError_t result =
        cudaFuncSetAttribute(kernel_for<CHL_FORWARD>(plan), limit, shared_bytes(plan));
    if (result != cudaSuccess)
        return result;
    return cudaFuncSetAttribute(kernel_for<CHL_INVERSE>(plan), limit, shared_bytes(plan));
}

cudaError_t chl_columns_forward(const chl_columns *plan, const chl_column_source *source,
                                const chl_array *work, cudaStream_t stream) {
    return launch<CHL_FORWARD>({*plan, *source, *work, 0, 0}, stream);
}

cudaError_t chl_columns_inverse(const chl_columns *plan, const chl_array *work, int64_t rotation,
                                cudaStream_t stream) {
    const int tile_rotation = (int)(rotation / chl_columns_rotation_unit(plan));
    return launch<CHL_INVERSE>({*plan, {}, *work, 0, tile_rotation}, stream);
}
