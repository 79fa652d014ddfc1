/* The kernels of convolutions and poolings, on the staged tiles of cpu_tiles.h. */
#include "device/simd.h"
#include "nn/cpu_lanes.h"
#include "nn/cpu_simd.h"

/* Vectors of outputs that are summed at once. With several filters, 12 sums, 3 inputs and a weight
 * fill the 16 registers of AVX2. */
enum {
    FILTERS = CHL_NN_FILTERS_AT_ONCE,
    SHARED_VECTORS = 3,
    VECTORS = CHL_NN_OVERRUN / CHL_NN_VECTOR
};

/* The part of one copy that lies inside the input. */
typedef struct block {
    int64_t rows, columns;
    int64_t from_pitch, from_step, to_pitch;
    float padding;
} block;

CHL_INLINE vec load_every(const float *from, int64_t step) {
    if (step == 1)
        return load(from);
    return split(load(from), load(from + LANES)).re;
}

/* A row's last vector ends in padding. That lands on padding, or on rows that are copied later. */
CHL_INLINE void copy_vectors(block part, int64_t step, const float *from, float *to) {
    const int64_t last = (part.columns - 1) / LANES * LANES;
    const mask inside = first_lanes(part.columns - last);
    for (int64_t row = 0; row < part.rows; row++, to += part.to_pitch) {
        const float *line = from + row * part.from_pitch;
        for (int64_t i = 0; i < last; i += LANES)
            store(to + i, load_every(line + i * step, step));
        store(to + last, choose(inside, load_every(line + last * step, step), splat(part.padding)));
    }
}

CHL_INLINE void copy_block(block part, const float *from, const float *end, float *to) {
    const int64_t rows = part.rows, step = part.from_step;
    const int64_t reach = (part.columns + LANES) * step;
    while (part.rows && (step > 2 || (part.rows - 1) * part.from_pitch + reach > end - from))
        part.rows--;
    if (step == 1)
        copy_vectors(part, 1, from, to);
    else
        copy_vectors(part, 2, from, to);
    for (int64_t row = part.rows; row < rows; row++)
        for (int64_t i = 0; i < part.columns; i++)
            to[row * part.to_pitch + i] = from[row * part.from_pitch + i * step];
}

/* Finds the part of a copy that is not padding, and where it starts in the plane and the copy. */
static bool find_block(const chl_nn_tiles *tiles, const chl_nn_tile *tile, const int64_t copy[],
                       block *part, int64_t *from, int64_t *to) {
    const chl_nn_window *window = &tiles->window;
    int64_t counts[CHL_NN_AXES];
    *from = *to = 0;
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        const chl_nn_tile_axis *cut = &tiles->axes[axis];
        const int64_t stride = window->stride[axis];
        const int64_t start =
            tile->at[axis] * stride - window->before[axis] + copy[axis] * cut->spacing;
        const chl_nn_range inside = chl_nn_within(start, stride, cut->length, window->in[axis]);
        counts[axis] = inside.end - inside.first;
        if (!counts[axis])
            return false;
        *from = *from * window->in[axis] + start + inside.first * stride;
        *to = *to * cut->length + inside.first;
    }
    part->rows = counts[1];
    part->columns = counts[2];
    return true;
}

static void stage(const chl_nn_tiles *tiles, const chl_nn_tile *tile, const float *planes,
                  const float *end, int64_t channels, float padding, float *staged) {
    const chl_nn_window *window = &tiles->window;
    const chl_nn_tile_axis *axes = tiles->axes;
    const int64_t plane = chl_nn_volume(window->in), floats = tiles->channel_floats;
    block part = {.from_pitch = window->stride[1] * window->in[2],
                  .from_step = window->stride[2],
                  .to_pitch = tiles->pitch,
                  .padding = padding};
    for (int64_t i = 0; i < channels * floats; i += LANES)
        store(staged + i, splat(padding));
    int64_t copy[CHL_NN_AXES], from, to;
    for (copy[0] = 0; copy[0] < axes[0].copies; copy[0]++)
        for (copy[1] = 0; copy[1] < axes[1].copies; copy[1]++)
            for (copy[2] = 0; copy[2] < axes[2].copies; copy[2]++) {
                if (find_block(tiles, tile, copy, &part, &from, &to))
                    for (int64_t i = 0; i < channels; i++)
                        copy_block(part, planes + i * plane + from, end, staged + i * floats + to);
                staged += axes[1].length * axes[2].length;
            }
}

CHL_INLINE void weigh_block(const chl_nn_taps *taps, int64_t first, const float *const weights[],
                            int filters, int vectors, float *sums, int64_t pitch) {
    const float *staged = taps->staged + first;
    vec total[FILTERS][VECTORS] = {{{0}}}, x[VECTORS];
    for (int64_t tap = 0; tap < taps->count; tap++) {
        const float *from = staged + taps->offsets[tap];
        CHL_UNROLLED for (int v = 0; v < vectors; v++) x[v] = load(from + v * LANES);
        CHL_UNROLLED for (int f = 0; f < filters; f++) {
            CHL_UNROLLED for (int v = 0; v < vectors; v++) total[f][v] += weights[f][tap] * x[v];
        }
    }
    CHL_UNROLLED for (int f = 0; f < filters; f++) {
        CHL_UNROLLED for (int v = 0; v < vectors; v++)
            store(sums + f * pitch + first + v * LANES, total[f][v]);
    }
}

static void weigh(const chl_nn_taps *taps, const float *weights, int64_t filters, float *sums,
                  int64_t pitch) {
    const chl_nn_taps own = *taps; /* which no store can change */
    int64_t first = 0;
    if (filters == 1) {
        for (; first < own.length; first += VECTORS * LANES)
            weigh_block(&own, first, &weights, 1, VECTORS, sums, pitch);
        return;
    }
    const float *rows[FILTERS];
    for (int f = 0; f < FILTERS; f++)
        rows[f] = weights + chl_min(f, filters - 1) * own.count;
    for (; own.length - first > 2 * LANES; first += SHARED_VECTORS * LANES)
        weigh_block(&own, first, rows, FILTERS, SHARED_VECTORS, sums, pitch);
    if (first < own.length)
        weigh_block(&own, first, rows, FILTERS, 2, sums, pitch);
}

CHL_INLINE void pool_block(const chl_nn_taps *taps, int64_t first, bool mean, const float *scales,
                           float *out) {
    vec total[VECTORS];
    mask spoilt[VECTORS] = {{0}}; /* all ones are a NaN */
    CHL_UNROLLED for (int v = 0; v < VECTORS; v++) total[v] = splat(mean ? 0 : -INFINITY);
    for (int64_t tap = 0; tap < taps->count; tap++) {
        CHL_UNROLLED for (int v = 0; v < VECTORS; v++) {
            const vec x = load(taps->staged + first + taps->offsets[tap] + v * LANES);
            if (mean)
                total[v] += x;
            else
                total[v] = larger(total[v], x);
            spoilt[v] |= ~(x <= INFINITY);
        }
    }
    CHL_UNROLLED for (int v = 0; v < VECTORS; v++) {
        const int64_t at = first + v * LANES;
        if (mean)
            store(out + at, total[v] * load(scales + at));
        else
            store(out + at, (vec)((mask)total[v] | spoilt[v]));
    }
}

static void pool(const chl_nn_taps *taps, const float *scales, float *out) {
    for (int64_t first = 0; first < taps->length; first += VECTORS * LANES)
        if (scales)
            pool_block(taps, first, true, scales, out);
        else
            pool_block(taps, first, false, NULL, out);
}

/* Here and below, what runs past the end of a row is overwritten by the next. */
static void unfold(const chl_nn_taps *taps, const chl_nn_tile *tile, int64_t staged_pitch,
                   float *matrix, int64_t pitch) {
    const int64_t rows = tile->rows, columns = tile->columns;
    for (int64_t tap = 0; tap < taps->count; tap++) {
        const float *from = taps->staged + taps->offsets[tap];
        float *to = matrix + tap * pitch;
        for (int64_t row = 0; row < rows; row++, from += staged_pitch, to += columns)
            for (int64_t i = 0; i < columns; i += LANES)
                store(to + i, load(from + i));
    }
}

/* B' d along one axis; cpu_winograd.c has the matrices. */
CHL_INLINE void spread(vec *d, int step) {
    const vec d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step];
    d[0] = d0 - d2;
    d[step] = d1 + d2;
    d[2 * step] = d2 - d1;
    d[3 * step] = d1 - d3;
}

static void transform(const chl_nn_taps *taps, const chl_nn_tile *tile, int64_t staged_pitch,
                      float *first, int64_t matrix_floats) {
    const int64_t rows = tile->rows, columns = tile->columns, *offsets = taps->offsets;
    const float *from = taps->staged;
    for (int64_t row = 0; row < rows; row++, from += staged_pitch, first += columns)
        for (int64_t i = 0; i < columns; i += LANES) {
            vec d[16];
            CHL_UNROLLED for (int k = 0; k < 16; k++) d[k] = load(from + offsets[k] + i);
            CHL_UNROLLED for (int k = 0; k < 4; k++) spread(d + k, 4);
            CHL_UNROLLED for (int k = 0; k < 4; k++) spread(d + 4 * k, 1);
            CHL_UNROLLED for (int k = 0; k < 16; k++) store(first + k * matrix_floats + i, d[k]);
        }
}

/* A' m along one axis, into its first two places. */
CHL_INLINE void gather(vec *m, int step) {
    m[0] += m[step] + m[2 * step];
    m[step] -= m[2 * step] + m[3 * step];
}

static void restore(const float *first, int64_t matrix_floats, const chl_nn_tile *tile, float *sums,
                    int64_t pitch) {
    const int64_t rows = tile->rows, columns = tile->columns;
    for (int64_t row = 0; row < rows; row++, first += columns, sums += 2 * pitch)
        for (int64_t i = 0; i < columns; i += LANES) {
            vec m[16];
            CHL_UNROLLED for (int k = 0; k < 16; k++) m[k] = load(first + k * matrix_floats + i);
            CHL_UNROLLED for (int k = 0; k < 4; k++) gather(m + k, 4);
            CHL_UNROLLED for (int k = 0; k < 2; k++) {
                vec *pair = m + 4 * k;
                float *to = sums + k * pitch + 2 * i;
                gather(pair, 1);
                store(to, __builtin_shufflevector(pair[0], pair[1], ZIP_LOW));
                store(to + LANES, __builtin_shufflevector(pair[0], pair[1], ZIP_HIGH));
            }
        }
}

const chl_nn_window_kernels CHL_SIMD_NAME(chl_nn_windows) = {stage,  weigh,     pool,
                                                             unfold, transform, restore};
