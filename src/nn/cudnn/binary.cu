/* The kernels of binary layers. A word of bits is a warp's ballot. */
#include "nn/cudnn/binary.h"

#include "device/runtime_cuda.h"
extern "C" {
#include "nn/binary_index.h"
}

namespace {

constexpr int lanes = CHL_NN_WORD, warps = 8, block_threads = lanes * warps;
constexpr int halves = CHL_NN_BLOCK / lanes; /* filters of each lane */
constexpr unsigned whole_warp = 0xFFFFFFFFU;

struct pass {
    chl_nn_binary binary;
    chl_nn_activation activation;
    const void *in[CHL_NN_OPERANDS];
    void *out;
};

__device__ int64_t thread_index() {
    return int64_t{blockIdx.x} * block_threads + threadIdx.x;
}

/* A thread for each word. Neighbours take neighbouring pixels, so that their loads coalesce. */
__global__ void pack_planes(const __grid_constant__ pass job) {
    const chl_nn_binary *binary = &job.binary;
    const int64_t pixels = chl_bits_outputs(&binary->window);
    const int64_t words = chl_bits_words(binary->filters);
    const int64_t word = thread_index() / pixels, pixel = thread_index() % pixels;
    if (word >= words)
        return;
    const int64_t plane = chl_bits_volume(binary->window.out);
    const float *in =
        static_cast<const float *>(job.in[0]) + chl_bits_float_at(binary, pixel, word * lanes);
    uint32_t bits = 0;
#pragma unroll
    for (int bit = 0; bit < lanes; bit++) {
        const float value = word * lanes + bit < binary->filters ? in[bit * plane] : -1;
        bits |= uint32_t{value >= 0} << bit;
    }
    static_cast<uint32_t *>(job.out)[pixel * words + word] = bits;
}

/* A warp for each word, where an image is one pixel, so that its channels are the neighbours. */
__global__ void pack_rows(const __grid_constant__ pass job) {
    const int64_t channels = job.binary.filters, words = chl_bits_words(channels);
    const int64_t word = thread_index() / lanes, row = word / words;
    if (row >= job.binary.window.batch)
        return;
    const int64_t channel = thread_index() - row * words * lanes;
    const float *in = static_cast<const float *>(job.in[0]) + row * channels;
    const uint32_t bits = __ballot_sync(whole_warp, channel < channels && in[channel] >= 0);
    if (threadIdx.x % lanes == 0)
        static_cast<uint32_t *>(job.out)[word] = bits;
}

/* A thread for each word. */
__global__ void pool_bits(const __grid_constant__ pass job) {
    const chl_nn_window *window = &job.binary.window;
    const int64_t words = chl_bits_words(window->channels);
    const int64_t pixel = thread_index() / words, word = thread_index() % words;
    if (pixel < chl_bits_outputs(window))
        chl_bits_pool(window, static_cast<const uint32_t *>(job.in[0]),
                      static_cast<const uint32_t *>(job.in[1]), pixel, word, word + 1,
                      static_cast<uint32_t *>(job.out));
}

/* A block of threads makes one block of filters for `warps` pixels. Each warp fetches one pixel's
 * patch, counts a share of the words of all of them, and then finishes its own pixel. Sharing out
 * the words keeps a GPU busy even with a dense layer at a batch of 1. */
constexpr int chunk_words = 256;

struct tile {
    alignas(16) uint32_t patches[chunk_words][warps];
    int counts[warps][warps][CHL_NN_BLOCK]; /* by the warp that counted, pixel and filter */
};

/* The words [first, first + count) of the warp's patch. A pixel past the last one has zeros. */
__device__ void fetch(const pass &job, const chl_bits_place &place, bool exists, int first,
                      int count, tile &shared) {
    const chl_nn_window *window = &job.binary.window;
    const uint32_t words = static_cast<uint32_t>(chl_bits_words(window->channels));
    for (int i = threadIdx.x % lanes; i < count; i += lanes) {
        const uint32_t word = first + i;
        const int64_t pixel = exists ? chl_bits_source_of(window, &place, word / words) : -1;
        shared.patches[i][threadIdx.x / lanes] =
            pixel < 0 ? 0 : static_cast<const uint32_t *>(job.in[0])[pixel * words + word % words];
    }
}

/* `weights` are the lane's first filter's, from the first word that was fetched. */
__device__ void count_share(const uint32_t *__restrict__ weights, int count, const tile &shared,
                            int (&counts)[warps][halves]) {
#pragma unroll 2
    for (int i = threadIdx.x / lanes; i < count; i += warps)
#pragma unroll
        for (int half = 0; half < halves; half++) {
            const uint32_t word = weights[i * CHL_NN_BLOCK + half * lanes];
#pragma unroll
            for (int pixel = 0; pixel < warps; pixel++)
                counts[pixel][half] += __popc(word ^ shared.patches[i][pixel]);
        }
}

/* What takes the padding's part out of the sums of the lane's filters, of which this is the first.
 */
__device__ void add_tap_sums(const pass &job, const chl_bits_place &place, int64_t filter,
                             int (&sums)[halves]) {
    const chl_nn_window *window = &job.binary.window;
    const char *weights = static_cast<const char *>(job.in[CHL_NN_WEIGHTS]);
    for (uint32_t tap = 0; tap < chl_bits_volume(window->taps); tap++) {
        if (chl_bits_source_of(window, &place, tap) >= 0)
            continue;
        const int32_t *signs = reinterpret_cast<const int32_t *>(
            weights + chl_bits_tap_sum_at(&job.binary, filter, tap));
        for (int half = 0; half < halves; half++)
            sums[half] += signs[half * lanes];
    }
}

/* The whole warp calls it, with a word's filters. */
__device__ void store(const pass &job, int64_t pixel, int64_t filter, int sum) {
    const chl_nn_binary *binary = &job.binary;
    if (binary->kind == CHL_NN_BITS_TO_BITS) {
        const int32_t threshold = static_cast<const int32_t *>(job.in[CHL_NN_BIAS])[filter];
        const uint32_t bits = __ballot_sync(whole_warp, sum >= threshold);
        const int64_t word = pixel * chl_bits_words(binary->filters) + filter / lanes;
        if (filter % lanes == 0 && filter < binary->filters)
            static_cast<uint32_t *>(job.out)[word] = bits;
    } else if (filter < binary->filters) {
        const auto line = static_cast<const chl_nn_binary_line *>(job.in[CHL_NN_BIAS])[filter];
        const int64_t at = chl_bits_float_at(binary, pixel, filter);
        float value = chl_bits_scale(line, sum);
        if (job.in[CHL_NN_ADDEND])
            value += static_cast<const float *>(job.in[CHL_NN_ADDEND])[at];
        static_cast<float *>(job.out)[at] = chl_nn_activate(job.activation, value);
    }
}

__global__ void __launch_bounds__(block_threads) convolve_bits(const __grid_constant__ pass job) {
    __shared__ tile shared;
    const chl_nn_window *window = &job.binary.window;
    const int warp = threadIdx.x / lanes, lane = threadIdx.x % lanes;
    const uint32_t blocks = static_cast<uint32_t>(chl_bits_blocks(&job.binary));
    const int64_t pixel = int64_t{blockIdx.x / blocks} * warps + warp;
    const int64_t filter = int64_t{blockIdx.x % blocks} * CHL_NN_BLOCK + lane;
    const bool exists = pixel < chl_bits_outputs(window);
    const chl_bits_place place = chl_bits_place_of(window, pixel);
    const uint32_t *weights = static_cast<const uint32_t *>(job.in[CHL_NN_WEIGHTS]) +
                              chl_bits_words_at(&job.binary, filter) / 4;
    const int words = static_cast<int>(chl_bits_patch_words(window));

    int counts[warps][halves] = {};
    for (int first = 0; first < words; first += chunk_words) {
        const int count = static_cast<int>(chl_min(chunk_words, words - first));
        __syncthreads();
        fetch(job, place, exists, first, count, shared);
        __syncthreads();
        count_share(weights + int64_t{first} * CHL_NN_BLOCK, count, shared, counts);
    }
#pragma unroll
    for (int other = 0; other < warps; other++)
#pragma unroll
        for (int half = 0; half < halves; half++)
            shared.counts[warp][other][half * lanes + lane] = counts[other][half];
    __syncthreads();
    if (!exists)
        return;

    int sums[halves];
    for (int half = 0; half < halves; half++) {
        sums[half] = static_cast<int>(chl_bits_volume(window->taps) * window->channels);
        for (int other = 0; other < warps; other++)
            sums[half] -= 2 * shared.counts[other][warp][half * lanes + lane];
    }
    if (!chl_bits_is_inside(window, &place))
        add_tap_sums(job, place, filter, sums);
    for (int half = 0; half < halves; half++)
        store(job, pixel, filter + half * lanes, sums[half]);
}

void enqueue(void (*kernel)(pass), int64_t threads, const pass &job, void *stream) {
    const auto blocks = static_cast<unsigned>(chl_ceil_div(threads, block_threads));
    kernel<<<blocks, block_threads, 0, static_cast<cudaStream_t>(stream)>>>(job);
}

} // namespace

chl_status chl_nn_binary_launch(const chl_nn_layer *layer, const void *const in[], void *out,
                                void *stream, chl_error *error) {
    const chl_nn_binary *binary = layer->binary;
    const pass job = {*binary, layer->activation, {in[0], in[1], in[2], in[3]}, out};
    const int64_t pixels = chl_bits_outputs(&binary->window);
    const int64_t words = pixels * chl_bits_words(binary->filters);
    const int64_t tiles = chl_ceil_div(pixels, warps) * chl_bits_blocks(binary);
    if (binary->kind == CHL_NN_BITS_POOL)
        enqueue(pool_bits, words, job, stream);
    else if (binary->kind != CHL_NN_BITS_PACK)
        enqueue(convolve_bits, tiles * block_threads, job, stream);
    else if (pixels == binary->window.batch)
        enqueue(pack_rows, words * lanes, job, stream);
    else
        enqueue(pack_planes, words, job, stream);
    return chl_cuda_status(cudaGetLastError(), "start a binary layer", error);
}
