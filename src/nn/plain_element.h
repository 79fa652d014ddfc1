/* One output of a pooling or a map, and one line of work along an axis, which C and CUDA both
 * compile. Indices fit in 32 bits, where division is much cheaper. */
#ifndef CHL_NN_PLAIN_ELEMENT_H
#define CHL_NN_PLAIN_ELEMENT_H

#include "nn/layer.h"

CHL_INLINE int64_t chl_nn_volume(const int64_t sizes[CHL_NN_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* The indices [first, end). */
typedef struct chl_nn_range {
    int64_t first, end;
} chl_nn_range;

/* Those i of [0, count) for which start + i * step is in [0, size). */
CHL_INLINE chl_nn_range chl_nn_within(int64_t start, int64_t step, int64_t count, int64_t size) {
    chl_nn_range range = {0, count};
    if (start + (count - 1) * step >= size)
        range.end = start < size ? chl_ceil_div(size - start, step) : 0;
    if (start < 0)
        range.first = chl_min(chl_ceil_div(-start, step), range.end);
    return range;
}

/* Where one output's window lies. */
typedef struct chl_nn_footprint {
    int64_t plane;                  /* of the output: item * its channels + channel */
    int64_t start[CHL_NN_AXES];     /* the position of tap 0, which may be outside */
    chl_nn_range taps[CHL_NN_AXES]; /* those that are inside */
} chl_nn_footprint;

CHL_INLINE chl_nn_footprint chl_nn_footprint_of(const chl_nn_window *window, int64_t index) {
    chl_nn_footprint print;
    uint32_t rest = (uint32_t)index;
    for (int axis = CHL_NN_AXES - 1; axis >= 0; axis--) {
        const uint32_t size = (uint32_t)window->out[axis];
        print.start[axis] = (int64_t)(rest % size) * window->stride[axis] - window->before[axis];
        print.taps[axis] = chl_nn_within(print.start[axis], window->dilation[axis],
                                         window->taps[axis], window->in[axis]);
        rest /= size;
    }
    print.plane = rest;
    return print;
}

/* The element of a plane of the input that tap (d, h, w) reads. */
CHL_INLINE int64_t chl_nn_tapped(const chl_nn_window *window, const chl_nn_footprint *print,
                                 int64_t d, int64_t h, int64_t w) {
    const int64_t depth = print->start[0] + d * window->dilation[0];
    const int64_t row = depth * window->in[1] + print->start[1] + h * window->dilation[1];
    return row * window->in[2] + print->start[2] + w * window->dilation[2];
}

/* How many taps along one axis count in the mean whose tap 0 is at `start`. */
CHL_INLINE int64_t chl_nn_counted_taps(const chl_nn_pooling *pooling, int axis, int64_t start) {
    const chl_nn_window *window = &pooling->window;
    const int64_t before = pooling->counts_padding ? window->before[axis] : 0;
    const int64_t after = pooling->counts_padding ? window->after[axis] : 0;
    const chl_nn_range taps = chl_nn_within(start + before, window->dilation[axis],
                                            window->taps[axis], before + window->in[axis] + after);
    return taps.end - taps.first;
}

/* Output `index`. NaN is passed on. A window that holds nothing has the mean 0 and the maximum
 * minus infinity. */
CHL_INLINE float chl_nn_pool_one(const chl_nn_pooling *pooling, const float *in, int64_t index) {
    const chl_nn_window *window = &pooling->window;
    const chl_nn_footprint print = chl_nn_footprint_of(window, index);
    const float *plane = in + print.plane * chl_nn_volume(window->in);
    double sum = 0;
    float most = -INFINITY;
    for (int64_t d = print.taps[0].first; d < print.taps[0].end; d++)
        for (int64_t h = print.taps[1].first; h < print.taps[1].end; h++)
            for (int64_t w = print.taps[2].first; w < print.taps[2].end; w++) {
                const float x = plane[chl_nn_tapped(window, &print, d, h, w)];
                if (pooling->mean)
                    sum += x;
                else
                    most = chl_nn_combine(CHL_NN_MOST, most, x, 0);
            }
    if (!pooling->mean)
        return most;
    double count = 1;
    for (int axis = 0; axis < CHL_NN_AXES; axis++)
        count *= (double)chl_nn_counted_taps(pooling, axis, print.start[axis]);
    return count > 0 ? (float)(sum / count) : 0;
}

/* The elements of a map's three inputs, and of its output, at one index. */
typedef struct chl_nn_places {
    int64_t in[3], out;
} chl_nn_places;

CHL_INLINE chl_nn_places chl_nn_map_places(const chl_nn_map *map, int64_t index) {
    chl_nn_places at = {{map->in[0].first, map->in[1].first, map->in[2].first}, map->out.first};
    uint32_t rest = (uint32_t)index;
    for (int axis = map->shape.rank - 1; axis >= 0; axis--) {
        const uint32_t size = (uint32_t)map->shape.sizes[axis];
        const int64_t i = rest % size;
        for (int operand = 0; operand < 3; operand++)
            at.in[operand] += i * map->in[operand].steps[axis];
        at.out += i * map->out.steps[axis];
        rest /= size;
    }
    return at;
}

/* `y` and `z` are NULL if the combination has no use for them. */
CHL_INLINE void chl_nn_map_one(const chl_nn_map *map, chl_nn_activation activation, const float *x,
                               const float *y, const float *z, float *out, int64_t index) {
    const chl_nn_places at = chl_nn_map_places(map, index);
    out[at.out] =
        chl_nn_activate(activation, chl_nn_combine(map->combination, x[at.in[0]],
                                                   y ? y[at.in[1]] : 0, z ? z[at.in[2]] : 0));
}

/* The first of the largest, or with a `sign` of -1 of the smallest. NaN beats all numbers. */
CHL_INLINE int64_t chl_nn_extreme(const float *x, int64_t length, int64_t step, float sign) {
    int64_t best = 0;
    for (int64_t i = 1; i < length && x[best * step] == x[best * step]; i++)
        if (!(sign * x[i * step] <= sign * x[best * step]))
            best = i;
    return best;
}

CHL_INLINE void chl_nn_softmax(const float *x, int64_t length, int64_t step, bool logarithm,
                               float *out) {
    const float most = x[chl_nn_extreme(x, length, step, 1) * step];
    double sum = 0;
    for (int64_t i = 0; i < length; i++) {
        out[i * step] = expf(x[i * step] - most);
        sum += out[i * step];
    }
    const float scale = (float)(logarithm ? log(sum) : 1 / sum);
    for (int64_t i = 0; i < length; i++)
        out[i * step] = logarithm ? x[i * step] - most - scale : out[i * step] * scale;
}

/* All the outputs of one of the outer * inner lines. `picks` is only for a gather. */
CHL_INLINE void chl_nn_along_one(const chl_nn_along *along, const float *in, const int32_t *picks,
                                 float *out, int64_t line) {
    const int64_t length = along->length, step = along->inner;
    const int64_t outer = (uint32_t)line / (uint32_t)step, inner = line - outer * step;
    const int64_t first = outer * length * step + inner;
    const float *x = in + first;
    double sum = 0;
    switch (along->kind) {
    case CHL_NN_SUM:
    case CHL_NN_MEAN:
        for (int64_t i = 0; i < length; i++)
            sum += x[i * step];
        out[line] = (float)(along->kind == CHL_NN_MEAN ? sum / (double)length : sum);
        break;
    case CHL_NN_MAXIMUM:
    case CHL_NN_MINIMUM:
        out[line] =
            x[chl_nn_extreme(x, length, step, along->kind == CHL_NN_MAXIMUM ? 1 : -1) * step];
        break;
    case CHL_NN_ARGMAX:
        out[line] = (float)chl_nn_extreme(x, length, step, 1);
        break;
    case CHL_NN_SOFTMAX:
    case CHL_NN_LOG_SOFTMAX:
        chl_nn_softmax(x, length, step, along->kind == CHL_NN_LOG_SOFTMAX, out + first);
        break;
    case CHL_NN_GATHER:
        for (int64_t i = 0; i < along->picks; i++)
            out[(outer * along->picks + i) * step + inner] = x[picks[i] * step];
        break;
    }
}

#endif
