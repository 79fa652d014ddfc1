/* The sums of products of a group's patches with a block of filters, with AVX2 or in plain C.
 *
 * A vector of weights holds the same byte of many filters, and all of them meet the same byte of a
 * patch. So the patch's nibble a selects a table of its distances d from all 16 nibbles w, and one
 * byte shuffle looks up every filter's: the exclusive or and the population count at once.
 *
 * The parity of d is that of a plus that of w. With p(x) for 1 if x has an odd number of set bits,
 *
 *     d = 2 e + p(a) - p(w), where e is 0, 1 or 2,
 *
 * and the sums of p(a) and p(w) belong to the patch and the filter alone. So the tables hold only
 * e, for two patches in the halves of each entry, and six entries add up before a half could
 * overflow. A vector of products then takes 2.3 operations. */
#ifndef CHL_NN_BINARY_COUNT_H
#define CHL_NN_BINARY_COUNT_H

#include "nn/binary_simd.h"

#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>

#define WIDTH 32
#define LOOK_UP(row, x) _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(row), (__m256i)(x))
#define WIDEN(bytes) _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(bytes)))
#define ADD_EIGHTS(x) _mm256_sad_epu8((__m256i)(x), _mm256_setzero_si256())

typedef uint8_t vec8 __attribute__((vector_size(WIDTH)));
typedef uint16_t vec16 __attribute__((vector_size(WIDTH)));
typedef int32_t vec32 __attribute__((vector_size(WIDTH), aligned(4), may_alias));

enum {
    LANES = WIDTH / 4,
    VECTORS = CHL_NN_BLOCK / WIDTH,
    STEP = 3, /* bytes whose e add up within a nibble, */
    RUN = 63, /* and within a byte */
};

/* Row 16 b + a has the e of a in its entries' low halves, and of b in the high ones. */
#define ONES(x) (0x4332322132212110U >> 4 * (x)&15)
#define HALF(a, w) ((ONES((a) ^ (w)) + ONES(w) % 2 - ONES(a) % 2) / 2)
#define ENTRY(row, w) (HALF((row) % 16, w) + 16 * HALF((row) / 16, w))
#define FOUR(r, x) ENTRY(r, x), ENTRY(r, (x) + 1), ENTRY(r, (x) + 2), ENTRY(r, (x) + 3)
#define ROW(r) FOUR(r, 0), FOUR(r, 4), FOUR(r, 8), FOUR(r, 12)
#define ROWS_4(r) ROW(r), ROW((r) + 1), ROW((r) + 2), ROW((r) + 3)
#define ROWS_16(r) ROWS_4(r), ROWS_4((r) + 4), ROWS_4((r) + 8), ROWS_4((r) + 12)
#define ROWS_64(r) ROWS_16(r), ROWS_16((r) + 16), ROWS_16((r) + 32), ROWS_16((r) + 48)
static _Alignas(16) const uint8_t tables[256 * 16] = {ROWS_64(0), ROWS_64(64), ROWS_64(128),
                                                      ROWS_64(192)};

/* Pixel i is paired with i + pairs. The keys are the offsets of each pair's tables: for all the low
 * nibbles, and then for the high ones. */
static inline void make_keys(const chl_bits_group *group) {
    const int64_t bytes = (group->count + 1) / 2 * group->pitch;
    const uint8_t *restrict a = group->patches, *restrict b = a + bytes;
    uint16_t *restrict low = group->keys, *restrict high = low + bytes;
#pragma omp simd simdlen(WIDTH)
    for (int64_t i = 0; i < bytes; i++) {
        low[i] = (uint16_t)(16 * (uint8_t)((a[i] & 15) | b[i] << 4));
        high[i] = (uint16_t)(16 * (uint8_t)(a[i] >> 4 | (b[i] & 0xF0)));
    }
}

/* Each 64 bits of the patches become their number of odd nibbles, which are then added up. */
static inline void count_odd(chl_bits_group *group) {
    uint8_t *patches = group->patches;
    const int64_t pitch = group->pitch, bytes = group->count * pitch;
    for (int64_t i = 0; i < bytes; i += WIDTH) {
        vec16 bits;
        memcpy(&bits, patches + i, WIDTH);
        bits ^= bits >> 2;
        bits = (bits ^ bits >> 1) & 0x1111;
        bits = (vec16)ADD_EIGHTS((bits + (bits >> 4)) & 0x0303);
        memcpy(patches + i, &bits, WIDTH);
    }
    for (int pixel = 0; pixel < group->count; pixel++) {
        int32_t odd = 0;
        for (int64_t i = 0; i < pitch; i += 8)
            odd += *(const int64_t *)(patches + pixel * pitch + i);
        group->odd[pixel] = odd;
    }
}

static inline void chl_bits_prepare(chl_bits_group *group) {
    make_keys(group);
    count_odd(group);
}

/* The halves of the entries are not masked apart. With L and H for their sums, `whole` gets
 * L + 16 H, and `shifted` gets H, plus 16 times the next byte's L in even bytes, since the shift is
 * of 16 bits. Modulo 256, 16 times that excess is nothing, which gives L, and then H. */
typedef struct tally {
    vec8 whole[VECTORS], shifted[VECTORS];
} tally;

/* A few bytes, whose weights stay in registers for all the pairs. */
CHL_INLINE void count_step(int bytes, bool starts, const uint8_t *weights, const uint16_t *keys,
                           int64_t pitch, int pairs, tally *tallies) {
    vec8 nibbles[2 * STEP][VECTORS];
    CHL_UNROLLED
    for (int i = 0; i < bytes * VECTORS; i++) {
        vec8 both;
        memcpy(&both, weights + i * WIDTH, WIDTH);
        nibbles[i / VECTORS * 2][i % VECTORS] = both & 15;
        nibbles[i / VECTORS * 2 + 1][i % VECTORS] = (vec8)((vec16)both >> 4) & 15;
    }
    const int64_t high = pairs * pitch;
    for (tally *pair = tallies; pair < tallies + pairs; pair++, keys += pitch) {
        vec8 sum[VECTORS] = {0};
        CHL_UNROLLED
        for (int i = 0; i < 2 * bytes; i++) {
            const __m128i table =
                _mm_load_si128((const void *)(tables + keys[i % 2 * high + i / 2]));
            CHL_UNROLLED
            for (int v = 0; v < VECTORS; v++) {
                sum[v] += (vec8)LOOK_UP(table, nibbles[i][v]);
                __asm__("" : "+v"(sum[v])); /* summing in another order would spill registers */
            }
        }
        CHL_UNROLLED
        for (int v = 0; v < VECTORS; v++) {
            const vec8 shifted = (vec8)((vec16)sum[v] >> 4);
            pair->whole[v] = starts ? sum[v] : pair->whole[v] + sum[v];
            pair->shifted[v] = starts ? shifted : pair->shifted[v] + shifted;
        }
    }
}

/* At most RUN bytes, and at least 1. The tallies end as L and H. */
CHL_INLINE void count_run(int64_t bytes, const uint8_t *weights, const uint16_t *keys,
                          int64_t pitch, int pairs, tally *tallies) {
    int64_t i = (bytes - 1) % STEP + 1;
    if (i == 1)
        count_step(1, true, weights, keys, pitch, pairs, tallies);
    else if (i == 2)
        count_step(2, true, weights, keys, pitch, pairs, tallies);
    else
        count_step(STEP, true, weights, keys, pitch, pairs, tallies);
    for (; i < bytes; i += STEP)
        count_step(STEP, false, weights + i * CHL_NN_BLOCK, keys + i, pitch, pairs, tallies);
    for (tally *pair = tallies; pair < tallies + pairs; pair++)
        for (int v = 0; v < VECTORS; v++) {
            pair->whole[v] -= (vec8)((vec16)pair->shifted[v] << 4 & 0xF0F0);
            pair->shifted[v] -= (vec8)((vec16)pair->whole[v] >> 4 & 0x00F0);
        }
}

/* Takes 4 sum(e) from a pixel's sums, which start as `own` + `bases` if that is not NULL. */
CHL_INLINE void subtract(const vec8 *tallied, int32_t own, const vec32 *bases, int32_t *sums) {
    CHL_UNROLLED
    for (int i = 0; i < CHL_NN_BLOCK / LANES; i++) {
        const vec32 part = 4 * (vec32)WIDEN((const uint8_t *)tallied + i * LANES);
        if (bases)
            ((vec32 *)sums)[i] = own + bases[i] - part;
        else
            ((vec32 *)sums)[i] -= part;
    }
}

/* For the block that starts with `filter`: n - 2 sum(d). */
static inline void chl_bits_sum(const chl_nn_binary *binary, const uint8_t *weights,
                                const chl_bits_group *group, int64_t filter, chl_bits_sums sums) {
    const int64_t bytes = 4 * chl_bits_patch_words(&binary->window);
    const vec32 *odd = (const void *)(weights + chl_bits_odd_at(binary, filter));
    const int pairs = (group->count + 1) / 2;
    vec32 bases[CHL_NN_BLOCK / LANES];
    for (int i = 0; i < CHL_NN_BLOCK / LANES; i++)
        bases[i] = chl_bits_terms(binary) + 2 * odd[i];
    weights += chl_bits_weights_at(binary, filter);
    for (int64_t start = 0; start < bytes; start += RUN) {
        tally tallies[CHL_BITS_GROUP / 2];
        count_run(chl_min(RUN, bytes - start), weights + start * CHL_NN_BLOCK, group->keys + start,
                  group->pitch, pairs, tallies);
        for (int a = 0, b = pairs; a < pairs; a++, b++) {
            subtract(tallies[a].whole, -2 * group->odd[a], start ? NULL : bases, sums[a]);
            subtract(tallies[a].shifted, -2 * group->odd[b], start ? NULL : bases, sums[b]);
        }
    }
}

#else

enum { RUN = 31 }; /* bytes whose population counts add up within a byte */

static inline void chl_bits_prepare(chl_bits_group *group) {
    (void)group;
}

/* The population count of each byte. */
CHL_INLINE uint64_t ones_by_byte(uint64_t x) {
    x -= x >> 1 & 0x5555555555555555U;
    x = (x & 0x3333333333333333U) + (x >> 2 & 0x3333333333333333U);
    return (x + (x >> 4)) & 0x0F0F0F0F0F0F0F0FU;
}

/* Without byte shuffles: eight filters in each 64 bits. */
static inline void chl_bits_sum(const chl_nn_binary *binary, const uint8_t *weights,
                                const chl_bits_group *group, int64_t filter, chl_bits_sums sums) {
    const int64_t bytes = 4 * chl_bits_patch_words(&binary->window);
    const int32_t terms = chl_bits_terms(binary);
    weights += chl_bits_weights_at(binary, filter);
    for (int pixel = 0; pixel < group->count; pixel++)
        for (int64_t start = 0; !start || start < bytes; start += RUN) {
            const uint8_t *patch = group->patches + pixel * group->pitch;
            uint64_t counts[CHL_NN_BLOCK / 8] = {0}, eight;
            for (int64_t i = start; i < chl_min(start + RUN, bytes); i++)
                for (int part = 0; part < CHL_NN_BLOCK / 8; part++) {
                    memcpy(&eight, weights + i * CHL_NN_BLOCK + 8 * part, 8);
                    counts[part] += ones_by_byte(eight ^ patch[i] * 0x0101010101010101U);
                }
            for (int i = 0; i < CHL_NN_BLOCK; i++)
                sums[pixel][i] = (start ? sums[pixel][i] : terms) - 2 * ((uint8_t *)counts)[i];
        }
}

#endif
#endif
