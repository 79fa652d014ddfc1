/* What binary_count.h gives, for CPUs with AVX-512's population count: an exclusive or, a count and
 * an addition for each 512 products, and nothing to prepare. */
#ifndef CHL_NN_BINARY_COUNT_WIDE_H
#define CHL_NN_BINARY_COUNT_WIDE_H

#include "nn/binary_simd.h"

#include <immintrin.h>
#include <string.h>

#define WITH_COUNTS __attribute__((target("avx512vpopcntdq")))

typedef int32_t vec32 __attribute__((vector_size(64)));

enum { VECTORS = CHL_NN_BLOCK / 16, PIXELS = 6 }; /* whose counts fill 24 of the 32 registers */

static inline void chl_bits_prepare(chl_bits_group *group) {
    (void)group;
}

/* From four bytes of each filter to its word. Quarter q of vector v gets the four filters from
 * 16 q + 4 v. */
CHL_INLINE void load_words(const uint8_t *weights, __m512i words[VECTORS]) {
    __m512i bytes[4];
    CHL_UNROLLED
    for (int i = 0; i < 4; i++)
        bytes[i] = _mm512_loadu_si512(weights + i * CHL_NN_BLOCK);
    const __m512i low[] = {_mm512_unpacklo_epi8(bytes[0], bytes[1]),
                           _mm512_unpacklo_epi8(bytes[2], bytes[3])};
    const __m512i high[] = {_mm512_unpackhi_epi8(bytes[0], bytes[1]),
                            _mm512_unpackhi_epi8(bytes[2], bytes[3])};
    words[0] = _mm512_unpacklo_epi16(low[0], low[1]);
    words[1] = _mm512_unpackhi_epi16(low[0], low[1]);
    words[2] = _mm512_unpacklo_epi16(high[0], high[1]);
    words[3] = _mm512_unpackhi_epi16(high[0], high[1]);
}

/* Transposes the quarters, which puts the filters back in order, and stores n - 2 m. */
CHL_INLINE void store_sums(const vec32 counts[VECTORS], int32_t terms, int32_t *sums) {
    const __m512i low[] = {_mm512_shuffle_i32x4((__m512i)counts[0], (__m512i)counts[1], 0x44),
                           _mm512_shuffle_i32x4((__m512i)counts[2], (__m512i)counts[3], 0x44)};
    const __m512i high[] = {_mm512_shuffle_i32x4((__m512i)counts[0], (__m512i)counts[1], 0xEE),
                            _mm512_shuffle_i32x4((__m512i)counts[2], (__m512i)counts[3], 0xEE)};
    const __m512i ordered[] = {
        _mm512_shuffle_i32x4(low[0], low[1], 0x88), _mm512_shuffle_i32x4(low[0], low[1], 0xDD),
        _mm512_shuffle_i32x4(high[0], high[1], 0x88), _mm512_shuffle_i32x4(high[0], high[1], 0xDD)};
    CHL_UNROLLED
    for (int v = 0; v < VECTORS; v++)
        _mm512_storeu_si512(
            sums + 16 * v,
            _mm512_sub_epi32(_mm512_set1_epi32(terms), _mm512_add_epi32(ordered[v], ordered[v])));
}

WITH_COUNTS CHL_INLINE void count_pixels(int pixels, const chl_nn_binary *binary,
                                         const uint8_t *weights, const uint8_t *patches,
                                         int64_t pitch, int32_t (*sums)[CHL_NN_BLOCK]) {
    const int64_t bytes = 4 * chl_bits_patch_words(&binary->window);
    vec32 counts[PIXELS][VECTORS];
    CHL_UNROLLED
    for (int pixel = 0; pixel < pixels; pixel++)
        counts[pixel][0] = counts[pixel][1] = counts[pixel][2] = counts[pixel][3] = (vec32){0};
    for (int64_t at = 0; at < bytes; at += 4) {
        __m512i words[VECTORS];
        load_words(weights + at * CHL_NN_BLOCK, words);
        CHL_UNROLLED
        for (int pixel = 0; pixel < pixels; pixel++) {
            int32_t word;
            memcpy(&word, patches + pixel * pitch + at, sizeof word);
            CHL_UNROLLED
            for (int v = 0; v < VECTORS; v++)
                counts[pixel][v] +=
                    (vec32)_mm512_popcnt_epi32(_mm512_xor_si512(words[v], _mm512_set1_epi32(word)));
        }
    }
    CHL_UNROLLED
    for (int pixel = 0; pixel < pixels; pixel++)
        store_sums(counts[pixel], chl_bits_terms(binary), sums[pixel]);
}

WITH_COUNTS static void chl_bits_sum(const chl_nn_binary *binary, const uint8_t *weights,
                                     const chl_bits_group *group, int64_t filter,
                                     chl_bits_sums sums) {
    const int64_t pitch = group->pitch;
    weights += chl_bits_weights_at(binary, filter);
    int first = 0;
    for (; first + PIXELS <= group->count; first += PIXELS)
        count_pixels(PIXELS, binary, weights, group->patches + first * pitch, pitch, sums + first);
    for (; first + 4 <= group->count; first += 4)
        count_pixels(4, binary, weights, group->patches + first * pitch, pitch, sums + first);
    for (; first < group->count; first++)
        count_pixels(1, binary, weights, group->patches + first * pitch, pitch, sums + first);
}

#endif
