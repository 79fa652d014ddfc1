/* Counter-based random numbers, the same to the last bit in C and CUDA.
 *
 * A number depends only on the seed and on what it is for, never on what was drawn before, so any
 * device may draw any of them in any order. Every operation here is exactly rounded, and every
 * product that meets a sum is an explicit fmaf, which leaves a compiler nothing to choose. */
#ifndef CHL_DSP_RANDOM_H
#define CHL_DSP_RANDOM_H

#include "core/array.h"
#include "core/numeric.h"

#include <string.h>

typedef struct chl_bits {
    uint32_t a, b, c, d;
} chl_bits;

/* Philox's factors, and what each round adds to the halves of the key. */
#define CHL_PHILOX_A 0xD2511F53U
#define CHL_PHILOX_C 0xCD9E8D57U
#define CHL_PHILOX_LOW 0x9E3779B9U
#define CHL_PHILOX_HIGH 0xBB67AE85U
enum { CHL_PHILOX_ROUNDS = 10 };

/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3"). */
CHL_INLINE chl_bits chl_philox(chl_bits x, uint64_t key) {
    uint32_t low = (uint32_t)key, high = (uint32_t)(key >> 32);
    CHL_UNROLLED for (int round = 0; round < CHL_PHILOX_ROUNDS; round++) {
        const uint64_t first = (uint64_t)CHL_PHILOX_A * x.a, second = (uint64_t)CHL_PHILOX_C * x.c;
        x.a = (uint32_t)(second >> 32) ^ x.b ^ low;
        x.b = (uint32_t)second;
        x.c = (uint32_t)(first >> 32) ^ x.d ^ high;
        x.d = (uint32_t)first;
        low += CHL_PHILOX_LOW;
        high += CHL_PHILOX_HIGH;
    }
    return x;
}

/* `purpose` is under 256, and `when` under 2^56. */
CHL_INLINE chl_bits chl_draw_counter(uint32_t purpose, int64_t when, uint32_t owner,
                                     uint32_t item) {
    const chl_bits counter = {item, owner, (uint32_t)when, (uint32_t)(when >> 32) | purpose << 24};
    return counter;
}

CHL_INLINE chl_bits chl_draw(uint64_t seed, uint32_t purpose, int64_t when, uint32_t owner,
                             uint32_t item) {
    return chl_philox(chl_draw_counter(purpose, when, owner, item), seed);
}

/* exp(j 2 pi turns) for |turns| <= 1/2, to 1e-6: Taylor series of the half angle, doubled. */
CHL_INLINE chl_cf32 chl_phasor(float turns) {
    const float x = turns * (float)CHL_PI, x2 = x * x;
    float sine = fmaf(x2, -1.F / 39916800, 1.F / 362880);
    float cosine = fmaf(x2, -1.F / 3628800, 1.F / 40320);
    sine = fmaf(x2, fmaf(x2, fmaf(x2, sine, -1.F / 5040), 1.F / 120), -1.F / 6);
    cosine = fmaf(x2, fmaf(x2, fmaf(x2, cosine, -1.F / 720), 1.F / 24), -1.F / 2);
    sine = x * fmaf(x2, sine, 1);
    cosine = fmaf(x2, cosine, 1);
    const chl_cf32 phasor = {fmaf(-2 * sine, sine, 1), 2 * sine * cosine};
    return phasor;
}

/* The same for any turns, without a branch or a call, so that loops of it vectorise. Adding
 * 1.5 * 2^23 and taking it away rounds to a whole number. */
CHL_INLINE chl_cf32 chl_turn(float turns) {
    return chl_phasor(turns - ((turns + 0x1.8p23F) - 0x1.8p23F));
}

/* Exponential with a mean of 1: -ln(u) for u uniform in (0, 1], in steps of 2^-30. */
CHL_INLINE float chl_exponential(uint32_t bits) {
    const float scaled = (float)(int32_t)(bits >> 1 | 1);
    int32_t word;
    memcpy(&word, &scaled, sizeof word);
    /* Split off a power of two that leaves m within a factor of root 2 from 1. */
    const int32_t power = (word - 0x3f3504f3) >> 23;
    word -= power * (1 << 23);
    float m;
    memcpy(&m, &word, sizeof m);
    const float s = (m - 1) / (m + 1), s2 = s * s; /* ln m = 2 atanh s */
    const float series =
        fmaf(s2, fmaf(s2, fmaf(s2, fmaf(s2, 2.F / 9, 2.F / 7), 2.F / 5), 2.F / 3), 2);
    return fmaf((float)(31 - power), 0.693147181F, -s * series);
}

/* With the power `power` and a uniform phase. */
CHL_INLINE chl_cf32 chl_random_phase(float power, uint32_t bits) {
    const float magnitude = sqrtf(power);
    const chl_cf32 phasor = chl_phasor((float)(int32_t)bits * 0x1p-32F);
    const chl_cf32 value = {magnitude * phasor.re, magnitude * phasor.im};
    return value;
}

/* Complex Gaussian with a mean power of 1, by Box and Muller's method. */
CHL_INLINE chl_cf32 chl_gaussian(uint32_t first, uint32_t second) {
    return chl_random_phase(chl_exponential(first), second);
}

#endif
