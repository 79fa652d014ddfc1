/* Vectors as wide as the instruction set that the including file is compiled for.
 *
 * They are the compiler's generic vectors, so the same source is plain C on any processor.
 * Complex values are split into a vector of real parts and one of imaginary parts: multiplying
 * then needs no shuffles, and multiplying by j is free. Arrays of vectors stay in registers only
 * if every loop over them is unrolled. */
#ifndef CHL_DSP_LANES_H
#define CHL_DSP_LANES_H

#include "core/array.h"
#include "dsp/phase.h"

#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#define EVEN 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define EVEN_PAIRS 0, 1, 4, 5, 8, 9, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29
#define ODD_PAIRS 2, 3, 6, 7, 10, 11, 14, 15, 18, 19, 22, 23, 26, 27, 30, 31
#elif defined(__AVX2__)
#define LANES 8
#define EVEN 0, 2, 4, 6, 8, 10, 12, 14
#define ODD 1, 3, 5, 7, 9, 11, 13, 15
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#define EVEN_PAIRS 0, 1, 4, 5, 8, 9, 12, 13
#define ODD_PAIRS 2, 3, 6, 7, 10, 11, 14, 15
#else
#define LANES 4
#define EVEN 0, 2, 4, 6
#define ODD 1, 3, 5, 7
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#define EVEN_PAIRS 0, 1, 4, 5
#define ODD_PAIRS 2, 3, 6, 7
#endif

#if LANES > 4
#include <immintrin.h>
#endif

typedef float vec __attribute__((vector_size(LANES * sizeof(float)), may_alias));

typedef struct cvec {
    vec re, im;
} cvec;

CHL_INLINE vec load(const void *from) {
    vec value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* LANES interleaved samples, held in two vectors. */
CHL_INLINE cvec split(vec low, vec high) {
    return (cvec){__builtin_shufflevector(low, high, EVEN),
                  __builtin_shufflevector(low, high, ODD)};
}

CHL_INLINE cvec load_samples(const chl_cf32 *from) {
    return split(load(from), load(from + LANES / 2));
}

CHL_INLINE void store_samples(chl_cf32 *to, cvec x) {
    const vec low = __builtin_shufflevector(x.re, x.im, ZIP_LOW);
    const vec high = __builtin_shufflevector(x.re, x.im, ZIP_HIGH);
    memcpy(to, &low, sizeof low);
    memcpy(to + LANES / 2, &high, sizeof high);
}

/* The same for the first `count` samples, if those are fewer than LANES. */
CHL_INLINE cvec load_some(const chl_cf32 *from, int64_t count) {
    if (count >= LANES)
        return load_samples(from);
    chl_cf32 padded[LANES] = {{0}};
    memcpy(padded, from, (size_t)count * sizeof *from);
    return load_samples(padded);
}

CHL_INLINE void store_some(chl_cf32 *to, cvec x, int64_t count) {
    chl_cf32 padded[LANES];
    if (count >= LANES) {
        store_samples(to, x);
        return;
    }
    store_samples(padded, x);
    memcpy(to, padded, (size_t)count * sizeof *to);
}

/* Stores whole, aligned cache lines without reading them first. End with finish_streaming. */
CHL_INLINE void stream_samples(chl_cf32 *to, cvec x) {
#if LANES == 16
    _mm512_stream_ps(&to->re, __builtin_shufflevector(x.re, x.im, ZIP_LOW));
    _mm512_stream_ps(&to[8].re, __builtin_shufflevector(x.re, x.im, ZIP_HIGH));
#elif LANES == 8
    _mm256_stream_ps(&to->re, __builtin_shufflevector(x.re, x.im, ZIP_LOW));
    _mm256_stream_ps(&to[4].re, __builtin_shufflevector(x.re, x.im, ZIP_HIGH));
#else
    store_samples(to, x);
#endif
}

CHL_INLINE void finish_streaming(void) {
#if LANES > 4
    _mm_sfence();
#endif
}

CHL_INLINE cvec add(cvec a, cvec b) {
    return (cvec){a.re + b.re, a.im + b.im};
}

CHL_INLINE cvec sub(cvec a, cvec b) {
    return (cvec){a.re - b.re, a.im - b.im};
}

CHL_INLINE cvec mul(cvec a, cvec b) {
    return (cvec){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

CHL_INLINE cvec mul_by(cvec a, chl_cf32 b) {
    return (cvec){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

CHL_INLINE cvec scale(cvec a, float factor) {
    return (cvec){a.re * factor, a.im * factor};
}

CHL_INLINE cvec times_minus_j(cvec a) {
    return (cvec){a.im, -a.re};
}

/* The inverse DFT of x is swap(DFT(swap(x))), so only forward butterflies are written. */
CHL_INLINE cvec swap(cvec a) {
    return (cvec){a.im, a.re};
}

/* Each round of zips moves one bit of the row's index into the lane's. */
CHL_INLINE void transpose(vec rows[static LANES]) {
    CHL_UNROLLED for (int bit = 1; bit < LANES; bit *= 2) {
        vec zipped[LANES];
        CHL_UNROLLED for (size_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], ZIP_LOW);
            zipped[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + LANES / 2], ZIP_HIGH);
        }
        CHL_UNROLLED for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

/* exp(j 2 pi turns) for |turns| <= 1/2, to 1e-6: Taylor series of the half angle, doubled. */
CHL_INLINE cvec phasor(vec turns) {
    const vec x = turns * (float)CHL_PI, x2 = x * x;
    const vec sine =
        x * (1 + x2 * (-1.F / 6 +
                       x2 * (1.F / 120 +
                             x2 * (-1.F / 5040 + x2 * (1.F / 362880 + x2 * (-1.F / 39916800))))));
    const vec cosine =
        1 + x2 * (-1.F / 2 +
                  x2 * (1.F / 24 + x2 * (-1.F / 720 + x2 * (1.F / 40320 + x2 * (-1.F / 3628800)))));
    return (cvec){1 - 2 * sine * sine, 2 * sine * cosine};
}

/* The filter that `phase` describes, at the indices offset + indices[lane]. */
CHL_INLINE cvec phasor_at(const chl_phase *phase, double offset, const double indices[LANES]) {
    float turns[LANES];
#pragma omp simd
    for (int lane = 0; lane < LANES; lane++)
        turns[lane] = chl_phase_at(phase, offset + indices[lane]);
    return phasor(load(turns));
}

#endif
