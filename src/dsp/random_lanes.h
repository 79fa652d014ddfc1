/* chl_draw for consecutive items, in the vectors of the including file's instruction set. */
#ifndef CHL_DSP_RANDOM_LANES_H
#define CHL_DSP_RANDOM_LANES_H

#include "dsp/lanes.h"
#include "dsp/random.h"

enum { DRAWS = LANES / 2 };

/* A word in the low half of each element, and anything in the high half. Philox's products then
 * stay in their places, where a compiler left to itself spends most of its time on shuffles. */
typedef uint64_t words __attribute__((vector_size(sizeof(vec))));

CHL_INLINE words words_times(words x, uint32_t factor) {
#if LANES == 16
    return (words)_mm512_mul_epu32((__m512i)x, _mm512_set1_epi64(factor));
#elif LANES == 8
    return (words)_mm256_mul_epu32((__m256i)x, _mm256_set1_epi64x(factor));
#else
    return (words){(uint64_t)(uint32_t)x[0] * factor, (uint64_t)(uint32_t)x[1] * factor};
#endif
}

/* DRAWS draws, from `counter` and the items after it. `firsts` gets a and c of each, and `seconds`
 * b and d. */
CHL_INLINE void draw_lanes(chl_bits counter, uint64_t key, uint32_t firsts[static LANES],
                           uint32_t seconds[static LANES]) {
    const words none = {0};
    words a = none, b = none + counter.b, c = none + counter.c, d = none + counter.d;
    CHL_UNROLLED for (int i = 0; i < DRAWS; i++) a[i] = (uint64_t)i;
    a += counter.a;
    uint32_t low = (uint32_t)key, high = (uint32_t)(key >> 32);
    CHL_UNROLLED for (int round = 0; round < CHL_PHILOX_ROUNDS; round++) {
        const words first = words_times(a, CHL_PHILOX_A), second = words_times(c, CHL_PHILOX_C);
        a = second >> 32 ^ b ^ low;
        b = second;
        c = first >> 32 ^ d ^ high;
        d = first;
        low += CHL_PHILOX_LOW;
        high += CHL_PHILOX_HIGH;
    }
    a = (a & UINT32_MAX) | c << 32;
    b = (b & UINT32_MAX) | d << 32;
    memcpy(firsts, &a, sizeof a);
    memcpy(seconds, &b, sizeof b);
}

#endif
