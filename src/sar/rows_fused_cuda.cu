/* The row pass with a block for each segment, which stays in registers and shared memory from its
 * samples to its pixels.
 *
 * The transform has the length RADIX * SIDE^2. The whole block does the outer stage, which leaves
 * RADIX parts. Each part then belongs to SIDE lanes of one warp: as a square of SIDE x SIDE, it is
 * transformed down the columns and along the rows, filtered, and transformed back, all without
 * waiting for another warp. */
#include "dsp/phase.cuh"
#include "sar/rows.cuh"

namespace {

constexpr int LANES = 32;
constexpr int MIN_REGISTERS = 96; /* for each thread; with fewer, much is spilled */

/* The neighbouring pixels that one thread interpolates. Odd, so that lanes use different banks. */
constexpr int RUN = 5;

template <int RADIX_, int SIDE_> struct row_shape {
    static constexpr int RADIX = RADIX_, SIDE = SIDE_, PART = SIDE * SIDE, LENGTH = RADIX * PART;
    /* To fill the last warp, there may be one more part, whose result is not used. */
    static constexpr int PARTS = (RADIX * SIDE + LANES - 1) / LANES * LANES / SIDE;
    static constexpr int THREADS = PARTS * SIDE;
    static constexpr int ROUNDS = (PART + THREADS - 1) / THREADS; /* of the outer stage */
    static constexpr int PART_PITCH = SIDE * (SIDE + 1);          /* room to transpose a square */
    static constexpr int BLOCKS = 65536 / (THREADS * MIN_REGISTERS); /* on a multiprocessor */

    static constexpr int shared_bytes(chl_algorithm algorithm) {
        return (PARTS * PART_PITCH + (algorithm == CHL_RDA ? THREADS * RUN : 0)) * sizeof(float2);
    }

    /* Of the thread's butterfly in a round of the outer stage. */
    CHL_DEVICE int offset(int round) {
        return threadIdx.x + round * THREADS;
    }

    /* From the thread's first sample to element r of that butterfly. As constants, these take no
     * registers and no arithmetic. */
    CHL_DEVICE int distance(int round, int r) {
        return round * THREADS + r * PART;
    }

    CHL_DEVICE bool takes_part(int round) {
        return (round + 1) * THREADS <= PART || offset(round) < PART;
    }
};

/* 1 / LENGTH, for the inverse stages. If the compiler could see that their twiddle factors are the
 * forward ones', it would keep those, and spilling them costs far more than making them again. */
CHL_DEVICE float inverse_unit(const chl_row_pass &pass) {
    return __fdividef(1, pass.length);
}

/* Few blocks fit a multiprocessor, too few to hide the memory's latency behind each other. So each
 * asks the L2 cache for the samples of a block that will start soon. */
CHL_DEVICE void prefetch(const chl_row_pass &pass) {
    constexpr int LINE_SAMPLES = 128 / sizeof(float2);
    const unsigned index = blockIdx.x + pass.workers / 2;
    if (index >= gridDim.x)
        return;
    const chl_segment_view view(pass, index);
    for (int i = threadIdx.x * LINE_SAMPLES; i < view.work.samples; i += blockDim.x * LINE_SAMPLES)
        asm volatile("prefetch.global.L2 [%0];" : : "l"(view.samples + i));
}

template <typename SHAPE>
CHL_DEVICE void load_and_split(const chl_row_pass &pass, const chl_segment_view &view, float2 *x) {
    const float2 *samples = view.samples + threadIdx.x;
    const int left = view.work.samples - threadIdx.x;
    float2 v[SHAPE::ROUNDS][SHAPE::RADIX];
#pragma unroll
    for (int round = 0; round < SHAPE::ROUNDS; round++)
#pragma unroll
        for (int r = 0; r < SHAPE::RADIX; r++) {
            const int i = SHAPE::distance(round, r);
            v[round][r] = SHAPE::takes_part(round) && i < left ? __ldcs(samples + i) : float2{};
        }
    const chl_quadratic scaling(view.work.scaling, threadIdx.x);
#pragma unroll
    for (int round = 0; round < SHAPE::ROUNDS; round++) {
        if (!SHAPE::takes_part(round))
            break;
        const int offset = SHAPE::offset(round);
        if (pass.algorithm == CHL_CSA)
#pragma unroll
            for (int r = 0; r < SHAPE::RADIX; r++)
                v[round][r] = v[round][r] * scaling.at(SHAPE::distance(round, r));
        chl_butterfly<CHL_FORWARD>(v[round], offset * (1.0f / SHAPE::LENGTH));
#pragma unroll
        for (int r = 0; r < SHAPE::RADIX; r++)
            x[r * SHAPE::PART_PITCH + offset] = v[round][r];
    }
}

template <int N> CHL_DEVICE void read_strided(float2 (&v)[N], const float2 *first, int stride) {
#pragma unroll
    for (int i = 0; i < N; i++)
        v[i] = first[i * stride];
}

template <int N> CHL_DEVICE void write_strided(const float2 (&v)[N], float2 *first, int stride) {
#pragma unroll
    for (int i = 0; i < N; i++)
        first[i * stride] = v[i];
}

/* Exchanges v[i] of each lane l with v[l] of lane i. */
template <int SIDE> CHL_DEVICE void transpose(float2 (&v)[SIDE], float2 *square, int lane) {
    __syncwarp();
    write_strided(v, square + lane, SIDE + 1);
    __syncwarp();
    read_strided(v, square + lane * (SIDE + 1), 1);
}

template <typename SHAPE>
CHL_DEVICE void filter_parts(const chl_row_pass &pass, const chl_segment &work, float2 *x) {
    constexpr int SIDE = SHAPE::SIDE;
    const int part = threadIdx.x / SIDE, lane = threadIdx.x % SIDE;
    const chl_quartic filter(work.filter, part + SHAPE::RADIX * lane, SHAPE::RADIX * SIDE);
    const float *weights = pass.weights + part % SHAPE::RADIX * SHAPE::PART + lane;
    const float gain = work.gain;
    float2 *square = x + part * SHAPE::PART_PITCH;

    float2 v[SIDE];
    read_strided(v, square + lane, SIDE);
    chl_butterfly<CHL_FORWARD>(v, lane * (1.0f / SHAPE::PART));
    transpose(v, square, lane);
    chl_dft<CHL_FORWARD>(v);
#pragma unroll
    for (int k = 0; k < SIDE; k++) /* the bin is part + RADIX * (lane + SIDE * k) */
        v[k] = gain * __ldg(weights + k * SIDE) * filter.at(k < SIDE / 2 ? k : k - SIDE) * v[k];
    chl_dft<CHL_INVERSE>(v);
    transpose(v, square, lane);
    chl_butterfly<CHL_INVERSE>(v, lane * SHAPE::RADIX * inverse_unit(pass));
    __syncwarp();
    write_strided(v, square + lane, SIDE);
}

/* Chirp scaling ends here. Range-Doppler leaves the compressed row in x, without gaps. */
template <typename SHAPE>
CHL_DEVICE void merge(const chl_row_pass &pass, const chl_segment_view &view, float2 *x) {
    const chl_quadratic azimuth(view.work.azimuth, threadIdx.x);
    float2 *pixels = view.pixels + threadIdx.x;
    const int left = view.work.columns - threadIdx.x;
    float2 v[SHAPE::ROUNDS][SHAPE::RADIX];
#pragma unroll
    for (int round = 0; round < SHAPE::ROUNDS; round++)
        if (SHAPE::takes_part(round))
            read_strided(v[round], x + SHAPE::offset(round), SHAPE::PART_PITCH);
    if (pass.algorithm == CHL_RDA)
        __syncthreads();
#pragma unroll
    for (int round = 0; round < SHAPE::ROUNDS; round++) {
        if (!SHAPE::takes_part(round))
            break;
        const int offset = SHAPE::offset(round);
        chl_butterfly<CHL_INVERSE>(v[round], offset * inverse_unit(pass));
        if (pass.algorithm == CHL_RDA) {
            write_strided(v[round], x + offset, SHAPE::PART);
            continue;
        }
#pragma unroll
        for (int r = 0; r < SHAPE::RADIX; r++) {
            const int i = SHAPE::distance(round, r);
            const float2 pixel = v[round][r] * azimuth.at(i);
            if (i < left)
                __stcs(pixels + i, pixel);
        }
    }
}

/* The step is close to one sample, so a pixel usually needs one tap more than its neighbour, and
 * often the same weights. Pixels past the last one repeat it, which keeps their taps in the row. */
CHL_DEVICE void interpolate_run(const chl_row_pass &pass, const float2 *y, int64_t position,
                                int64_t step, int steps_left, float2 *run) {
    float2 taps[RUN + CHL_SINC_TAPS - 1];
    chl_sinc_weights weights;
    int64_t previous = 0;
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        const int first = (int)chl_sinc_first(position);
        if (i == 0 || first != (int)chl_sinc_first(previous) + 1)
#pragma unroll
            for (int t = 0; t < CHL_SINC_TAPS - 1; t++)
                taps[i + t] = y[first + t];
        taps[i + CHL_SINC_TAPS - 1] = y[first + CHL_SINC_TAPS - 1];
        if (i == 0 || chl_sinc_phase(position) != chl_sinc_phase(previous))
            weights.load(pass, chl_sinc_phase(position));
        run[i] = weights.apply(taps + i);
        previous = position;
        position += i < steps_left ? step : 0;
    }
}

/* A warp's runs go through `staging`, so that its lanes write neighbouring pixels. */
CHL_DEVICE void interpolate(const chl_row_pass &pass, const chl_segment_view &view, const float2 *y,
                            float2 *staging) {
    const chl_quadratic azimuth(view.work.azimuth, 0);
    const int64_t position = view.work.position, step = view.work.step;
    const int columns = view.work.columns, lane = threadIdx.x % LANES;
    const int warp_start = (threadIdx.x - lane) * RUN;
    staging += warp_start;
    for (int start = warp_start; start < columns; start += blockDim.x * RUN) {
        const int first = start + lane * RUN;
        if (first < columns)
            interpolate_run(pass, y, position + first * step, step, columns - 1 - first,
                            staging + lane * RUN);
        __syncwarp();
#pragma unroll
        for (int j = 0; j < RUN; j++) {
            const int i = start + lane + j * LANES;
            const float2 pixel = staging[lane + j * LANES] * azimuth.at(i);
            if (i < columns)
                __stcs(view.pixels + i, pixel);
        }
        __syncwarp();
    }
}

template <typename SHAPE>
__global__ void __launch_bounds__(SHAPE::THREADS, SHAPE::BLOCKS)
    focus_rows(const __grid_constant__ chl_row_pass pass) {
    extern __shared__ float2 x[];
    const chl_segment_view view(pass, blockIdx.x);
    if (view.work.columns > 0) {
        load_and_split<SHAPE>(pass, view, x);
        prefetch(pass);
        __syncthreads();
        filter_parts<SHAPE>(pass, view.work, x);
        __syncthreads();
        merge<SHAPE>(pass, view, x);
        if (pass.algorithm == CHL_RDA) {
            __syncthreads();
            interpolate(pass, view, x, x + SHAPE::PARTS * SHAPE::PART_PITCH);
        }
    }
    view.write_zeros();
}

struct instance {
    void (*kernel)(chl_row_pass);
    int length, radix, threads;
    int (*shared_bytes)(chl_algorithm);
};

template <int RADIX, int SIDE> constexpr instance instance_of() {
    using shape = row_shape<RADIX, SIDE>;
    return {focus_rows<shape>, shape::LENGTH, RADIX, shape::THREADS, shape::shared_bytes};
}

const instance *find_instance(int length) {
    static const instance instances[] = {
        instance_of<4, 16>(),  instance_of<5, 16>(),  instance_of<6, 16>(),  instance_of<8, 16>(),
        instance_of<10, 16>(), instance_of<12, 16>(), instance_of<4, 32>(),  instance_of<5, 32>(),
        instance_of<6, 32>(),  instance_of<8, 32>(),  instance_of<10, 32>(), instance_of<12, 32>(),
        instance_of<16, 32>(),
    };
    for (const instance &candidate : instances)
        if (candidate.length == length)
            return &candidate;
    return nullptr;
}

} // namespace

cudaError_t chl_rows_fused_load(chl_row_pass *pass, int multiprocessors, int shared_bytes) {
    const instance *found = find_instance(pass->length);
    if (!found || found->shared_bytes(pass->algorithm) > shared_bytes)
        return cudaSuccess;
    pass->radix = found->radix;
    /* The limit is the kernel's, so it must also suit a plan with the other algorithm. */
    cudaError_t result =
        cudaFuncSetAttribute(found->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             (int)chl_min(found->shared_bytes(CHL_RDA), shared_bytes));
    if (result != cudaSuccess)
        return result;
    result = cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        &pass->workers, found->kernel, found->threads, found->shared_bytes(pass->algorithm));
    pass->workers *= multiprocessors;
    return result;
}

cudaError_t chl_rows_fused(const chl_row_pass *pass, cudaStream_t stream) {
    const instance *found = find_instance(pass->length);
    found->kernel<<<pass->rows * pass->segments, found->threads,
                    found->shared_bytes(pass->algorithm), stream>>>(*pass);
    return cudaGetLastError();
}
