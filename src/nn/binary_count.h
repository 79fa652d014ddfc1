/* Counts the bits in which a group's patches differ from a block of filters, with the instruction
 * set that the including file is compiled for.
 *
 * A vector of weights holds the same byte of many filters, and each of those meets the same byte of
 * a patch. So the patch's nibble selects a table of its distances from all 16 nibbles, and one byte
 * shuffle looks up every filter's: that is the exclusive or and the population count at once. A
 * distance is at most 4, so one table serves two patches, in the halves of each entry. That makes
 * 3.4 operations for a vector of products, about what AVX-512's VPOPCNTDQ would need, without
 * needing it. */
#ifndef CHL_NN_BINARY_COUNT_H
#define CHL_NN_BINARY_COUNT_H

#include "nn/binary_simd.h"

#include <string.h>

enum { CHL_BITS_RUN = 31 }; /* bytes whose counts still fit in one */

typedef int32_t chl_bits_counts[CHL_BITS_GROUP][CHL_NN_BLOCK];

#ifdef __AVX2__
#include <immintrin.h>

#ifdef __AVX512BW__
#define WIDTH 64
#define LOOK_UP(row, x) _mm512_shuffle_epi8(_mm512_broadcast_i32x4(row), (__m512i)(x))
#define WIDEN(bytes) _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)(bytes)))
#else
#define WIDTH 32
#define LOOK_UP(row, x) _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(row), (__m256i)(x))
#define WIDEN(bytes) _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(bytes)))
#endif

typedef uint8_t vec8 __attribute__((vector_size(WIDTH)));
typedef uint16_t vec16 __attribute__((vector_size(WIDTH)));
typedef int32_t vec32 __attribute__((vector_size(WIDTH), aligned(4), may_alias));

/* Row 16 b + a has the distances from a in its entries' low halves, and from b in the high ones. */
#define ONES(x) (0x4332322132212110U >> 4 * (x)&15)
#define ENTRY(row, x) (ONES((row) % 16 ^ (x)) + 16 * ONES((row) / 16 ^ (x)))
#define FOUR(r, x) ENTRY(r, x), ENTRY(r, (x) + 1), ENTRY(r, (x) + 2), ENTRY(r, (x) + 3)
#define ROW(r) FOUR(r, 0), FOUR(r, 4), FOUR(r, 8), FOUR(r, 12)
#define ROWS_4(r) ROW(r), ROW((r) + 1), ROW((r) + 2), ROW((r) + 3)
#define ROWS_16(r) ROWS_4(r), ROWS_4((r) + 4), ROWS_4((r) + 8), ROWS_4((r) + 12)
#define ROWS_64(r) ROWS_16(r), ROWS_16((r) + 16), ROWS_16((r) + 32), ROWS_16((r) + 48)
static _Alignas(16) const uint8_t distances[256 * 16] = {ROWS_64(0), ROWS_64(64), ROWS_64(128),
                                                         ROWS_64(192)};

/* The keys are [pairs of patches][bytes][low and high nibble]: offsets of rows in `distances`. */
static inline void chl_bits_prepare(const chl_bits_group *group, int64_t bytes) {
    for (int pair = 0; 2 * pair < group->count; pair++) {
        const uint8_t *a = (const uint8_t *)group->patches + 2 * pair * bytes, *b = a + bytes;
        uint16_t *keys = group->keys + 2 * pair * bytes;
#pragma omp simd simdlen(16)
        for (int64_t i = 0; i < bytes; i++) {
            keys[2 * i] = (uint16_t)((a[i] & 15) << 4 | (b[i] & 15) << 8);
            keys[2 * i + 1] = (uint16_t)((a[i] & 0xF0) | (b[i] & 0xF0) << 4);
        }
    }
}

CHL_INLINE vec8 look_up(uint16_t key, vec8 nibbles) {
    return (vec8)LOOK_UP(_mm_load_si128((const void *)(distances + key)), nibbles);
}

CHL_INLINE void add_widened(vec8 bytes, int32_t *counts) {
    uint8_t stored[WIDTH];
    memcpy(stored, &bytes, WIDTH);
    CHL_UNROLLED
    for (int i = 0; i < WIDTH; i += WIDTH / 4)
        *(vec32 *)(counts + i) += (vec32)WIDEN(stored + i);
}

/* At most CHL_BITS_RUN bytes, for one vector of filters.
 *
 * The halves of the entries are not masked apart in the loop. With L and H for their sums, `whole`
 * gets L + 16 H, and `shifted` gets H, plus 16 times the next byte's L in even bytes, since the
 * shift is of 16 bits. Modulo 256, 16 times that excess is nothing, which gives L, and then H. */
CHL_INLINE void count_run(int pairs, const uint16_t *keys, int64_t bytes, const uint8_t *weights,
                          int64_t run, int32_t *counts) {
    vec8 whole[CHL_BITS_GROUP / 2] = {0}, shifted[CHL_BITS_GROUP / 2] = {0};
    for (int64_t i = 0; i < run; i++) {
        vec8 filters;
        memcpy(&filters, weights + i * CHL_NN_BLOCK, WIDTH);
        const vec8 low = filters & 15, high = (vec8)((vec16)filters >> 4) & 15;
        CHL_UNROLLED
        for (int pair = 0; pair < pairs; pair++) {
            const uint16_t *key = keys + 2 * (pair * bytes + i);
            const vec8 both = look_up(key[0], low) + look_up(key[1], high);
            whole[pair] += both;
            shifted[pair] += (vec8)((vec16)both >> 4);
        }
    }
    CHL_UNROLLED
    for (int pair = 0; pair < pairs; pair++) {
        const vec8 first = whole[pair] - (vec8)((vec16)shifted[pair] << 4 & 0xF0F0);
        const vec8 second = shifted[pair] - (vec8)((vec16)first >> 4 & 0x00F0);
        add_widened(first, counts + 2 * pair * CHL_NN_BLOCK);
        add_widened(second, counts + (2 * pair + 1) * CHL_NN_BLOCK);
    }
}

CHL_INLINE void count_pairs(int pairs, const uint16_t *keys, int64_t bytes, const uint8_t *weights,
                            int filters, chl_bits_counts counts) {
    memset(counts, 0, 2 * (size_t)pairs * sizeof *counts);
    for (int64_t start = 0; start < bytes; start += CHL_BITS_RUN)
        for (int filter = 0; filter < filters; filter += WIDTH)
            count_run(pairs, keys + 2 * start, bytes, weights + start * CHL_NN_BLOCK + filter,
                      chl_min(CHL_BITS_RUN, bytes - start), (int32_t *)counts + filter);
}

/* For the block's first `filters`. The other counts are set too, to anything. */
static inline void chl_bits_count(const chl_bits_group *group, int64_t bytes,
                                  const uint8_t *weights, int filters, chl_bits_counts counts) {
    /* The sums stay in registers only if the number of pairs is a constant. */
    if (group->count > 6)
        count_pairs(4, group->keys, bytes, weights, filters, counts);
    else if (group->count > 4)
        count_pairs(3, group->keys, bytes, weights, filters, counts);
    else if (group->count > 2)
        count_pairs(2, group->keys, bytes, weights, filters, counts);
    else
        count_pairs(1, group->keys, bytes, weights, filters, counts);
}

#else

static inline void chl_bits_prepare(const chl_bits_group *group, int64_t bytes) {
    (void)group, (void)bytes;
}

/* The population count of each byte. */
CHL_INLINE uint64_t ones_by_byte(uint64_t x) {
    x -= x >> 1 & 0x5555555555555555U;
    x = (x & 0x3333333333333333U) + (x >> 2 & 0x3333333333333333U);
    return (x + (x >> 4)) & 0x0F0F0F0F0F0F0F0FU;
}

static inline void chl_bits_count(const chl_bits_group *group, int64_t bytes,
                                  const uint8_t *weights, int filters, chl_bits_counts counts) {
    memset(counts, 0, sizeof(chl_bits_counts));
    for (int pixel = 0; pixel < group->count; pixel++)
        for (int64_t start = 0; start < bytes; start += CHL_BITS_RUN) {
            const uint8_t *patch = (const uint8_t *)group->patches + pixel * bytes;
            uint64_t sums[CHL_NN_BLOCK / 8] = {0}, eight;
            for (int64_t i = start; i < chl_min(start + CHL_BITS_RUN, bytes); i++)
                for (int part = 0; part < CHL_NN_BLOCK / 8; part++) {
                    memcpy(&eight, weights + i * CHL_NN_BLOCK + 8 * part, 8);
                    sums[part] += ones_by_byte(eight ^ patch[i] * 0x0101010101010101U);
                }
            for (int filter = 0; filter < filters; filter++)
                counts[pixel][filter] += ((const uint8_t *)sums)[filter];
        }
}

#endif
#endif
