/* Convolutions and products for which the libraries' kernels are too large, and the epilogue. */
#include "nn/cudnn/indices.cuh"

static __global__ void epilogue(ending end, const float *sums, image shape, int parts) {
    const int index = thread_index();
    if (index >= end.count)
        return;
    const cell at = end.shape.cell_of(index);
    const float offset = end.offset(at), *first = sums + shape.index_of(at);
    float sum = 0;
    /* The loads of a round are all under way together. */
    constexpr int ROUND = 16;
    if (parts == 1)
        sum = *first;
    else
        for (int base = 0; base < parts; base += ROUND)
#pragma unroll
            for (int part = base; part < base + ROUND; part++)
                sum += part < parts ? first[(size_t)part * end.count] : 0;
    end.store(at, sum + offset);
}

cudaError_t chl_nn_launch_epilogue(const chl_nn_epilogue *how, const float *sums, bool last,
                                   int parts, cudaStream_t stream) {
    const ending end(*how);
    const image shape = {how->channels, how->positions, last};
    epilogue<<<blocks_for(end.count), THREADS, 0, stream>>>(end, sums, shape, parts);
    return cudaGetLastError();
}

/* A convolution's operands, and the sizes of each of its groups. */
struct filtering {
    slide window;
    const float *input, *weights;
    divisor filters;
    int channels, terms;

    filtering(const chl_nn_convolution &from, const chl_nn_call &call)
        : window(from.window, call.input_last), input(call.input), weights(call.weights),
          filters(from.filters / from.groups), channels((int)(from.window.channels / from.groups)),
          terms((int)chl_nn_terms(&from)) {}
};

template <int SIDE> static __global__ void convolve_direct(filtering job, ending end) {
    const int index = thread_index();
    if (index >= end.count)
        return;
    const cell at = end.shape.cell_of(index);
    const float offset = end.offset(at), *weight = job.weights + at.channel * job.terms;
    int corner[CHL_NN_AXES], group = at.channel;
    job.window.find_corner(at.position, corner);
    job.filters.take(group);
    const image &shape = job.window.shape;
    const float *channel = job.input + shape.index_of({at.batch, group * job.channels, 0});
    float sum = 0;
#pragma unroll(SIDE == 1 ? 16 : 1)
    for (int i = 0; i < job.channels; i++, channel += shape.channel_step())
        job.window.walk<SIDE>(channel, corner, 0, [&](float x) { sum += x * __ldg(weight++); });
    end.store(at, sum + offset);
}

cudaError_t chl_nn_launch_direct(const chl_nn_convolution *convolution, const chl_nn_call *call) {
    const filtering job(*convolution, *call);
    const ending end(call->epilogue);
    const auto kernel = job.window.is_square(1)   ? convolve_direct<1>
                        : job.window.is_square(3) ? convolve_direct<3>
                        : job.window.is_square(5) ? convolve_direct<5>
                                                  : convolve_direct<0>;
    kernel<<<blocks_for(end.count), THREADS, 0, call->stream>>>(job, end);
    return cudaGetLastError();
}

/* The tiled convolution is the product of the weights, [filters][terms], and of a matrix
 * [terms][positions] that is gathered from the input on its way into shared memory. A small image
 * has too few tiles to fill a GPU, so blocks also share out the terms.
 *
 * Each thread has the sums of ROWS adjacent filters at COLUMNS positions that are TERMS apart. */
constexpr int SIDE = CHL_NN_TILE_SIDE, TERMS = CHL_NN_TILE_TERMS, ROWS = 8, COLUMNS = 4;
constexpr int TILE_THREADS = SIDE * SIDE / ROWS / COLUMNS, LOADS = SIDE * TERMS / TILE_THREADS;
static_assert(TERMS == SIDE / COLUMNS && LOADS == ROWS, "the threads' shares assume these");

/* A bit for each tap of each axis. A position has those of its taps that lie within the input, and
 * a term has the three of its own tap. Their offsets add up to the index of an input. */
struct reach {
    unsigned offset, taps;
};

static __device__ __forceinline__ reach reach_of_position(const filtering &job, cell at) {
    const slide &window = job.window;
    int corner[CHL_NN_AXES];
    window.find_corner(at.position, corner);
    unsigned taps = 0, bit = 1;
#pragma unroll
    for (int axis = CHL_NN_AXES - 1; axis >= 0; axis--)
#pragma unroll 1
        for (int tap = 0; tap < window.taps[axis].size; tap++, bit <<= 1)
            taps |= window.holds(axis, corner[axis] + tap * window.dilation[axis]) ? bit : 0;
    return {window.shape.index_of({at.batch, at.channel, 0}) +
                window.offset_of(corner[0], corner[1], corner[2]),
            taps};
}

static __device__ __forceinline__ reach reach_of_term(const filtering &job, int term) {
    const slide &window = job.window;
    unsigned taps = term < job.terms ? 0 : 1U << CHL_NN_TILE_TAPS, bit = 1; /* no position has it */
    int from[CHL_NN_AXES];
#pragma unroll
    for (int axis = CHL_NN_AXES - 1; axis >= 0; axis--) {
        const int tap = window.taps[axis].take(term);
        from[axis] = tap * window.dilation[axis];
        taps |= bit << tap;
        bit <<= window.taps[axis].size;
    }
    return {(unsigned)term * window.shape.channel_step() +
                window.offset_of(from[0], from[1], from[2]),
            taps};
}

struct tile {
    alignas(16) float weights[TERMS][SIDE + 4]; /* padded, to spread a column over the banks */
    alignas(16) float inputs[TERMS][SIDE];      /* with a thread's positions side by side */
};

/* What a thread brings to each tile: one term of LOADS filters, and LOADS terms of one position. */
struct share {
    float weights[LOADS], inputs[LOADS];

    __device__ __forceinline__ void load(const filtering &job, const float *filters, int count,
                                         reach position, int first_term) {
        const int term = first_term + threadIdx.x % TERMS, filter = threadIdx.x / TERMS * LOADS;
        const reach own = reach_of_term(job, term);
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const bool exists = filter + i < count && term < job.terms;
            weights[i] = exists ? __ldg(filters + (filter + i) * job.terms + term) : 0;
            const int lane = threadIdx.x / SIDE * LOADS + i;
            const unsigned offset = __shfl_sync(WHOLE_WARP, own.offset, lane) + position.offset;
            const unsigned missing = __shfl_sync(WHOLE_WARP, own.taps, lane) & ~position.taps;
            inputs[i] = missing ? 0 : __ldg(job.input + offset);
        }
    }

    __device__ __forceinline__ void store(tile &to) const {
        const int position = threadIdx.x % SIDE;
        const int column = position % TERMS * COLUMNS + position / TERMS;
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            to.weights[threadIdx.x % TERMS][threadIdx.x / TERMS * LOADS + i] = weights[i];
            to.inputs[threadIdx.x / SIDE * LOADS + i][column] = inputs[i];
        }
    }
};

static __device__ __forceinline__ void multiply(const tile &from, float sums[ROWS][COLUMNS]) {
#pragma unroll
    for (int term = 0; term < TERMS; term++) {
        const float *weights = &from.weights[term][threadIdx.x / TERMS * ROWS];
        const float *inputs = &from.inputs[term][threadIdx.x % TERMS * COLUMNS];
#pragma unroll
        for (int row = 0; row < ROWS; row++)
#pragma unroll
            for (int column = 0; column < COLUMNS; column++)
                sums[row][column] += weights[row] * inputs[column];
    }
}

/* The grid is [parts][groups x tiles of filters][tiles of the whole batch's positions]. With
 * several parts, `end` only stores, and has room for each part's image. */
static __global__ void __launch_bounds__(TILE_THREADS, 4)
    convolve_tiled(filtering job, ending end, divisor filter_tiles, int positions, int part_terms) {
    __shared__ tile tiles[2];
    int group = blockIdx.y;
    const int skipped = filter_tiles.take(group) * SIDE, filters = job.filters.size - skipped;
    const int first_filter = group * job.filters.size + skipped;
    const float *weights = job.weights + first_filter * job.terms;
    const auto cell_of = [&](int position, int channel) {
        const int within = end.shape.positions.take(position);
        return cell{position, channel, within};
    };

    const int position = blockIdx.x * SIDE + threadIdx.x % SIDE;
    reach own = {0, 0};
    if (position < positions)
        own = reach_of_position(job, cell_of(position, group * job.channels));
    const int first_term = blockIdx.z * part_terms;
    const int end_term = min(first_term + part_terms, job.terms);
    float sums[ROWS][COLUMNS] = {};
    share next;
    next.load(job, weights, filters, own, first_term);
    for (int term = first_term, turn = 0; term < end_term; term += TERMS, turn ^= 1) {
        next.store(tiles[turn]);
        __syncthreads();
        if (term + TERMS < end_term)
            next.load(job, weights, filters, own, term + TERMS);
        multiply(tiles[turn], sums);
    }

    end.out += (size_t)blockIdx.z * end.count;
    const auto for_each_sum = [&](auto use) {
#pragma unroll
        for (int column = 0; column < COLUMNS; column++)
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                const int at = blockIdx.x * SIDE + threadIdx.x % TERMS + column * TERMS;
                const int filter = threadIdx.x / TERMS * ROWS + row;
                if (at < positions && filter < filters)
                    use(cell_of(at, first_filter + filter), sums[row][column]);
            }
    };
    if (end.bias || end.addend)
        for_each_sum([&](cell at, float &sum) { sum += end.offset(at); });
    for_each_sum([&](cell at, float &sum) { end.store(at, sum); });
}

cudaError_t chl_nn_launch_tiled(const chl_nn_convolution *convolution, int parts,
                                const chl_nn_call *call) {
    const filtering job(*convolution, *call);
    chl_nn_epilogue first = call->epilogue;
    if (parts > 1) {
        first.bias = first.addend = nullptr;
        first.out = (float *)call->scratch;
        first.out_last = false;
        first.activation = {};
    }
    const int positions = first.batch * first.positions;
    const int64_t filter_tiles = chl_ceil_div(job.filters.size, SIDE);
    const int part_terms = (int)chl_ceil_div(chl_ceil_div(job.terms, TERMS), parts) * TERMS;
    const dim3 grid((unsigned)chl_ceil_div(positions, SIDE),
                    (unsigned)(filter_tiles * convolution->groups), parts);
    convolve_tiled<<<grid, TILE_THREADS, 0, call->stream>>>(job, ending(first), filter_tiles,
                                                            positions, part_terms);
    const cudaError_t result = cudaGetLastError();
    if (result != cudaSuccess || parts == 1)
        return result;
    return chl_nn_launch_epilogue(&call->epilogue, first.out, false, parts, call->stream);
}

/* One side of a product, as lines that each hold the terms of a sum. */
struct lines {
    const float *data;
    int batch_step, line_step, term_step;
};

static __global__ void dot_products(lines input, lines weights, divisor rows, int terms,
                                    ending end) {
    const int index = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    if (index >= end.count)
        return;
    const cell at = end.shape.cell_of(index);
    const float offset = end.offset(at);
    int batch = at.position;
    const int row = rows.take(batch);
    const float *x = input.data + batch * input.batch_step + row * input.line_step;
    const float *w = weights.data + batch * weights.batch_step + at.channel * weights.line_step;
    float sum = 0;
#pragma unroll 8
    for (int term = threadIdx.x % WARP; term < terms; term += WARP)
        sum += __ldg(x + term * input.term_step) * __ldg(w + term * weights.term_step);
    for (int distance = WARP / 2; distance; distance /= 2)
        sum += __shfl_down_sync(WHOLE_WARP, sum, distance);
    if (threadIdx.x % WARP == 0)
        end.store(at, sum + offset);
}

cudaError_t chl_nn_launch_dots(const chl_nn_product *product, const chl_nn_call *call) {
    const int terms = (int)product->inner;
    const auto lines_of = [&](const float *data, int64_t count, bool shared, bool across) {
        return lines{data, shared ? 0 : (int)count * terms, across ? 1 : terms,
                     across ? (int)count : 1};
    };
    const ending end(call->epilogue);
    dot_products<<<blocks_for((int64_t)end.count * WARP), THREADS, 0, call->stream>>>(
        lines_of(call->input, product->rows, product->shared[0], product->transposed[0]),
        lines_of(call->weights, product->columns, product->shared[1], !product->transposed[1]),
        product->rows, terms, end);
    return cudaGetLastError();
}
