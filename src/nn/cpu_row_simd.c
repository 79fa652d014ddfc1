/* The kernels that work along rows: activations, maps, and the end of a convolution. */
#include "device/simd.h"
#include "nn/cpu_lanes.h"
#include "nn/cpu_simd.h"

/* e^x is power * (1 + rest), to a rounding or two, for x within +-87; it is held there beyond.
 * Unlike expf, this is vectorised. */
typedef struct exponential {
    float power, rest;
} exponential;

CHL_INLINE exponential exponential_of(float x) {
    x = chl_nn_clip(x, -87, 87);
    /* The sum has no bits below 1, so its lowest are the nearest whole number of doublings. */
    const float rounder = 0x1.8p23F, sum = x * 1.44269504F + rounder, doublings = sum - rounder;
    /* ln 2 in two parts, of which the first multiplies exactly. */
    const float r = x - doublings * 0.693359375F + doublings * 2.12194440e-4F;
    const union {
        float value;
        uint32_t bits;
    } low = {sum}, power = {.bits = (low.bits + 127) << 23};
    const float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720 + r * (1.F / 5040)));
    return (exponential){power.value, r + r * r * (1.F / 2 + r * (1.F / 6 + r * tail))};
}

CHL_INLINE float exp_minus_one(float x) {
    const exponential e = exponential_of(x);
    return e.power * e.rest + (e.power - 1);
}

CHL_INLINE float sigmoid(float x) {
    const exponential e = exponential_of(-x);
    return x < -87 ? 0 : 1 / (1 + e.power + e.power * e.rest);
}

CHL_INLINE float activate_one(chl_nn_activation how, float x) {
    switch (how.function) {
    case CHL_NN_ELU:
        return how.b * (x < 0 ? how.a * exp_minus_one(x) : x);
    case CHL_NN_SIGMOID:
        return sigmoid(x);
    case CHL_NN_SWISH:
        return x * sigmoid(x);
    case CHL_NN_TANH:
        return exp_minus_one(2 * x) / (exp_minus_one(2 * x) + 2);
    default:
        return chl_nn_activate(how, x);
    }
}

CHL_INLINE void activate_as(chl_nn_function function, chl_nn_activation how, const float *from,
                            float *to, int64_t count) {
    how.function = function;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = activate_one(how, from[i]);
}

/* A loop is vectorised only if it knows its function. */
#define ACTIVATE_AS(function)                                                                      \
    case function:                                                                                 \
        activate_as(function, how, from, to, count);                                               \
        break

static void activate(chl_nn_activation how, const float *from, float *to, int64_t count) {
    switch (how.function) {
        ACTIVATE_AS(CHL_NN_CLIP);
        ACTIVATE_AS(CHL_NN_LEAKY);
        ACTIVATE_AS(CHL_NN_ELU);
        ACTIVATE_AS(CHL_NN_HARD_SIGMOID);
        ACTIVATE_AS(CHL_NN_HARD_SWISH);
        ACTIVATE_AS(CHL_NN_BIPOLAR);
        ACTIVATE_AS(CHL_NN_SIGMOID);
        ACTIVATE_AS(CHL_NN_SWISH);
        ACTIVATE_AS(CHL_NN_TANH);
        ACTIVATE_AS(CHL_NN_SQRT);
        ACTIVATE_AS(CHL_NN_ABS);
    case CHL_NN_IDENTITY:
        if (from != to)
            memcpy(to, from, (size_t)count * sizeof *to);
        break;
    default:
        for (int64_t i = 0; i < count; i++)
            to[i] = chl_nn_activate(how, from[i]);
    }
}

static void activate_rows(chl_nn_activation how, float *data, int64_t rows, int64_t columns,
                          int64_t pitch) {
    const int64_t joined = pitch == columns ? rows : 1;
    for (int64_t row = 0; row < rows && how.function != CHL_NN_IDENTITY; row += joined)
        activate(how, data + row * pitch, data + row * pitch, joined * columns);
}

CHL_INLINE void combine_as(chl_nn_combination how, const float *const in[3], float *to,
                           int64_t count) {
    const float *x = in[0], *y = in[1], *z = in[2];
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = chl_nn_combine(how, x[i], how == CHL_NN_COPY ? 0 : y[i],
                               how == CHL_NN_SCALE_SHIFT ? z[i] : 0);
}

#define COMBINE_AS(combination)                                                                    \
    case combination:                                                                              \
        combine_as(combination, in, to, count);                                                    \
        break

static void combine(chl_nn_combination how, const float *const in[3], float *to, int64_t count) {
    switch (how) {
        COMBINE_AS(CHL_NN_COPY);
        COMBINE_AS(CHL_NN_ADD);
        COMBINE_AS(CHL_NN_SUBTRACT);
        COMBINE_AS(CHL_NN_MULTIPLY);
        COMBINE_AS(CHL_NN_DIVIDE);
        COMBINE_AS(CHL_NN_POWER);
        COMBINE_AS(CHL_NN_LEAST);
        COMBINE_AS(CHL_NN_MOST);
        COMBINE_AS(CHL_NN_PRELU);
        COMBINE_AS(CHL_NN_IS_LESS);
        COMBINE_AS(CHL_NN_IS_AT_MOST);
        COMBINE_AS(CHL_NN_IS_EQUAL);
        COMBINE_AS(CHL_NN_MASK);
        COMBINE_AS(CHL_NN_SCALE_SHIFT);
    }
}

static void fill(float *to, float value, const float *addend, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = addend ? value + addend[i] : value;
}

/* Clips, as most activations do. A row's last vector runs over into the next rows where it can,
 * because some processors take long over a masked store. */
CHL_INLINE void emit_rows(chl_nn_patch patch, const float *sums, float bias, bool adds,
                          const float *addend, float *out) {
    const bool clips = patch.activation.function == CHL_NN_CLIP;
    const vec low = splat(clips ? patch.activation.a : -INFINITY);
    const vec high = splat(clips ? patch.activation.b : INFINITY);
    for (int64_t row = 0; row < patch.rows; row++, sums += patch.sums_pitch) {
        const int64_t first = row * patch.out_pitch, end = first + patch.columns;
        const int64_t own = patch.out_pitch == patch.columns ? patch.rows * patch.columns : end;
        const int64_t whole = chl_min(end, own - LANES + 1);
        int64_t at = first;
        for (; at < whole; at += LANES) {
            vec sum = load(sums + (at - first)) + bias;
            if (adds)
                sum += load(addend + at);
            store(out + at, smaller(high, larger(low, sum)));
        }
        if (at < end) {
            vec sum = load(sums + (at - first)) + bias;
            if (adds)
                sum += load_first(addend + at, end - at);
            store_first(out + at, smaller(high, larger(low, sum)), end - at);
        }
    }
}

static void emit(const chl_nn_patch *patch, const float *sums, float bias, const float *addend,
                 float *out) {
    if (addend)
        emit_rows(*patch, sums, bias, true, addend, out);
    else
        emit_rows(*patch, sums, bias, false, NULL, out);
    if (patch->activation.function != CHL_NN_CLIP)
        activate_rows(patch->activation, out, patch->rows, patch->columns, patch->out_pitch);
}

/* Each lane sums a short run in float, and the runs add up in double. */
static double sum(const float *from, int64_t count) {
    double total = 0;
    for (int64_t at = 0; at < count;) {
        const int64_t end = chl_min(at + 32 * LANES, count);
        vec run = {0};
        for (; at < end; at += LANES)
            run += at + LANES <= end ? load(from + at) : load_first(from + at, end - at);
        CHL_UNROLLED for (int lane = 0; lane < LANES; lane++) total += run[lane];
    }
    return total;
}

const chl_nn_row_kernels CHL_SIMD_NAME(chl_nn_rows) = {activate, activate_rows, combine,
                                                       fill,     emit,          sum};
