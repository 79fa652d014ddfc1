/* What binary_count.h gives, for CPUs with AVX-512's population count.
 *
 * An exclusive or, a count and an addition would be 3 operations for a vector of products. Here two
 * words and the odd bits so far go through a full adder, whose three ternary operations do the
 * exclusive ors too, and only its carries are counted. That makes 2.5. */
#ifndef CHL_NN_BINARY_COUNT_WIDE_H
#define CHL_NN_BINARY_COUNT_WIDE_H

#include "nn/binary_simd.h"

#include <immintrin.h>
#include <string.h>

#define WITH_COUNTS __attribute__((target("avx512vpopcntdq")))

/* The truth tables of a ^ b ^ c, and of b ? !c : a. */
#define ODD(a, b, c)                                                                               \
    ((vec32)_mm512_ternarylogic_epi32((__m512i)(a), (__m512i)(b), (__m512i)(c), 0x96))
#define CARRY(a, b, c)                                                                             \
    ((vec32)_mm512_ternarylogic_epi32((__m512i)(a), (__m512i)(b), (__m512i)(c), 0x74))
#define COUNT(x) ((vec32)_mm512_popcnt_epi32((__m512i)(x)))

typedef int32_t vec32 __attribute__((vector_size(64), aligned(4), may_alias));

enum { LANES = 16, VECTORS = 2, PIXELS = 4 }; /* a tile, which stays in registers */

static inline void chl_bits_prepare(chl_bits_group *group) {
    (void)group;
}

WITH_COUNTS CHL_INLINE void count_tile(int pixels, const uint32_t *weights, const uint8_t *patches,
                                       int64_t pitch, int32_t terms, int32_t *sums) {
    vec32 ones[PIXELS * VECTORS], twos[PIXELS * VECTORS];
    CHL_UNROLLED
    for (int i = 0; i < pixels * VECTORS; i++)
        ones[i] = twos[i] = (vec32){0};
    for (int64_t at = 0; at < pitch; at += 8, weights += 2 * CHL_NN_BLOCK) {
        CHL_UNROLLED
        for (int i = 0; i < pixels * VECTORS; i++) {
            const uint32_t *own = weights + i % VECTORS * LANES;
            int32_t first, second;
            memcpy(&first, patches + i / VECTORS * pitch + at, 4);
            memcpy(&second, patches + i / VECTORS * pitch + at + 4, 4);
            const vec32 half = ODD(ones[i], *(const vec32 *)own, _mm512_set1_epi32(first));
            const vec32 whole =
                ODD(half, *(const vec32 *)(own + CHL_NN_BLOCK), _mm512_set1_epi32(second));
            twos[i] += COUNT(CARRY(ones[i], half, whole));
            ones[i] = whole;
        }
    }
    CHL_UNROLLED
    for (int i = 0; i < pixels * VECTORS; i++)
        *(vec32 *)(sums + i / VECTORS * CHL_NN_BLOCK + i % VECTORS * LANES) =
            terms - 2 * (COUNT(ones[i]) + 2 * twos[i]);
}

WITH_COUNTS static void chl_bits_sum(const chl_nn_binary *binary, const uint8_t *weights,
                                     const chl_bits_group *group, int64_t filter,
                                     chl_bits_sums sums) {
    const int64_t pitch = group->pitch;
    const int32_t terms = chl_bits_terms(binary);
    const uint32_t *words = (const void *)(weights + chl_bits_words_at(binary, filter));
    for (int lane = 0; lane < CHL_NN_BLOCK; lane += VECTORS * LANES) {
        int pixel = 0;
        for (; pixel + PIXELS <= group->count; pixel += PIXELS)
            count_tile(PIXELS, words + lane, group->patches + pixel * pitch, pitch, terms,
                       (int32_t *)sums + pixel * CHL_NN_BLOCK + lane);
        for (; pixel < group->count; pixel++)
            count_tile(1, words + lane, group->patches + pixel * pitch, pitch, terms,
                       (int32_t *)sums + pixel * CHL_NN_BLOCK + lane);
    }
}

#endif
