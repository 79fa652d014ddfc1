/* The layers that have no weights: pooling, maps, and work along an axis. */
#include "nn/cudnn/indices.cuh"

template <int SIDE>
static __global__ void pool(chl_nn_pooling how, slide window, const float *input, ending end) {
    const int index = thread_index();
    if (index >= end.count)
        return;
    const cell at = end.shape.cell_of(index);
    const float *channel = input + window.shape.index_of({at.batch, at.channel, 0});
    int corner[CHL_NN_AXES];
    window.find_corner(at.position, corner);
    float result = how.mean ? 0 : -INFINITY;
    window.walk<SIDE>(channel, corner, result, [&](float x) {
        result = how.mean ? result + x : chl_nn_combine(CHL_NN_MOST, result, x, 0);
    });
    if (how.mean) {
        float count = 1;
#pragma unroll
        for (int axis = 0; axis < CHL_NN_AXES; axis++)
            count *= (float)chl_nn_counted_taps(&how, axis, corner[axis]);
        result /= fmaxf(count, 1);
    }
    end.out[index] = result;
}

cudaError_t chl_nn_launch_pooling(const chl_nn_pooling *pooling, const chl_nn_call *call) {
    const slide window(pooling->window, call->input_last);
    const ending end(call->epilogue);
    const auto kernel = window.is_square(3) ? pool<3> : pool<0>;
    kernel<<<blocks_for(end.count), THREADS, 0, call->stream>>>(*pooling, window, call->input, end);
    return cudaGetLastError();
}

static __global__ void map_elements(const __grid_constant__ chl_nn_map map,
                                    chl_nn_activation activation, const float *x, const float *y,
                                    const float *z, int count, float *out) {
    if (thread_index() < count)
        chl_nn_map_one(&map, activation, x, y, z, out, thread_index());
}

cudaError_t chl_nn_launch_map(const chl_nn_layer *layer, const void *const in[], float *out,
                              cudaStream_t stream) {
    const int count = (int)chl_nn_shape_count(&layer->map.shape);
    map_elements<<<blocks_for(count), THREADS, 0, stream>>>(
        layer->map, layer->activation, (const float *)in[0], (const float *)in[1],
        (const float *)in[2], count, out);
    return cudaGetLastError();
}

static __global__ void gather(const float *input, const int32_t *picks, int length, image shape,
                              int count, float *out) {
    const int index = thread_index();
    if (index >= count)
        return;
    const cell at = shape.cell_of(index);
    out[index] =
        input[(at.batch * length + picks[at.channel]) * shape.positions.size + at.position];
}

/* The `size` threads of a block that share one line, and that are `spacing` apart. */
struct team {
    int size, spacing, member;

    /* Gives all members the combination of their values. The whole block must call it. */
    template <typename T, typename Combine> __device__ T reduce(T value, Combine combine) const {
        __shared__ T values[THREADS];
        values[threadIdx.x] = value;
        __syncthreads();
        for (int half = size / 2; half; half /= 2) {
            if (member < half)
                values[threadIdx.x] =
                    combine(values[threadIdx.x], values[threadIdx.x + half * spacing]);
            __syncthreads();
        }
        value = values[threadIdx.x - member * spacing];
        __syncthreads();
        return value;
    }
};

struct peak {
    float value;
    int index;
};

/* NaN is above every number, and the first of equals wins. */
static __device__ __forceinline__ peak higher(peak a, peak b) {
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    if (a.value == b.value || (a_nan && b_nan))
        return a.index < b.index ? a : b;
    return a_nan || a.value > b.value ? a : b;
}

static __global__ void reduce_along(chl_nn_along_kind kind, const float *input, int lines,
                                    int length, divisor inner, int team_size, float *out) {
    /* Neighbouring threads read neighbouring memory: along one line, or else across several. */
    const int thread = threadIdx.x, teams = THREADS / team_size;
    const bool along = inner.size == 1;
    const team own = {team_size, along ? 1 : teams, along ? thread % team_size : thread / teams};
    const int line = blockIdx.x * teams + (along ? thread / team_size : thread % teams);
    const bool leads = line < lines && own.member == 0;
    int outer = line;
    const int within = inner.take(outer);
    const auto for_each_element = [&](auto use) {
#pragma unroll 4
        for (int i = own.member; line < lines && i < length; i += own.size)
            use(i, (outer * length + i) * inner.size + within);
    };

    const bool plain_sum = kind == CHL_NN_SUM || kind == CHL_NN_MEAN;
    peak top = {-INFINITY, length};
    if (!plain_sum) {
        const float sign = kind == CHL_NN_MINIMUM ? -1 : 1;
        for_each_element([&](int i, int at) { top = higher(top, {sign * input[at], i}); });
        top = own.reduce(top, [](peak a, peak b) { return higher(a, b); });
        if (kind != CHL_NN_SOFTMAX && kind != CHL_NN_LOG_SOFTMAX) {
            if (leads)
                out[line] = kind == CHL_NN_ARGMAX ? top.index : sign * top.value;
            return;
        }
    }
    double sum = 0;
    for_each_element(
        [&](int, int at) { sum += plain_sum ? input[at] : expf(input[at] - top.value); });
    const float total = own.reduce(sum, [](double a, double b) { return a + b; });
    if (!plain_sum)
        for_each_element([&](int, int at) {
            const float below = input[at] - top.value;
            out[at] = kind == CHL_NN_SOFTMAX ? expf(below) / total : below - logf(total);
        });
    else if (leads)
        out[line] = kind == CHL_NN_MEAN ? total / length : total;
}

cudaError_t chl_nn_launch_along(const chl_nn_along *along, const void *const in[], float *out,
                                cudaStream_t stream) {
    const float *input = (const float *)in[0];
    const int lines = (int)(along->outer * along->inner), length = (int)along->length;
    if (along->kind == CHL_NN_GATHER) {
        const int count = lines * (int)along->picks;
        gather<<<blocks_for(count), THREADS, 0, stream>>>(
            input, (const int32_t *)in[1], length, {along->picks, along->inner, false}, count, out);
        return cudaGetLastError();
    }
    /* A thread takes four elements or more. Lines that lie side by side are shared out only until
     * there are threads enough for any GPU, since larger teams read less of each cache line. */
    int team_size = 1;
    while (team_size < THREADS && 4 * team_size < length &&
           (along->inner == 1 || lines * team_size < 1 << 16))
        team_size *= 2;
    reduce_along<<<blocks_for((int64_t)lines * team_size), THREADS, 0, stream>>>(
        along->kind, input, lines, length, along->inner, team_size, out);
    return cudaGetLastError();
}
