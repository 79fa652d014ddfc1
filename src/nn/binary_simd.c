#include "nn/binary_simd.h"

#ifdef __AVX512F__
#include "nn/binary_count_wide.h"
#else
#include "nn/binary_count.h"
#endif

enum { PIECE = 64 }; /* pixels that are packed side by side */

/* One image's pixels, whose channels lie `plane` floats apart. */
static void pack_planes(const float *in, int64_t channels, int64_t plane, int count,
                        uint32_t *out) {
    const int64_t words = chl_bits_words(channels);
    for (int64_t word = 0; word < words; word++) {
        uint32_t bits[PIECE] = {0};
        for (int bit = 0; bit < chl_min(CHL_NN_WORD, channels - word * CHL_NN_WORD); bit++) {
            const float *row = in + (word * CHL_NN_WORD + bit) * plane;
            for (int i = 0; i < count; i++)
                bits[i] |= row[i] >= 0 ? 1U << bit : 0;
        }
        for (int i = 0; i < count; i++)
            out[i * words + word] = bits[i];
    }
}

/* The bits of in[i] >= 0, for at most a word of them. */
CHL_INLINE uint32_t pack_word(const float *in, int count) {
    uint32_t bits = 0;
    int i = 0;
#ifdef __AVX2__
    for (; i + 8 <= count; i += 8) {
        const __m256 set = _mm256_cmp_ps(_mm256_loadu_ps(in + i), _mm256_setzero_ps(), _CMP_GE_OQ);
        bits |= (uint32_t)_mm256_movemask_ps(set) << i;
    }
#endif
    for (; i < count; i++)
        bits |= (uint32_t)(in[i] >= 0) << i;
    return bits;
}

static void pack(const chl_nn_binary *binary, const float *in, int64_t first, int64_t end,
                 uint32_t *out) {
    const int64_t channels = binary->filters, words = chl_bits_words(channels);
    const int64_t plane = chl_bits_volume(binary->window.out);
    for (int count; first < end; first += count) {
        const float *from = in + chl_bits_float_at(binary, first, 0);
        count = (int)chl_min(PIECE, chl_min(end - first, plane - first % plane));
        if (plane > 1)
            pack_planes(from, channels, plane, count, out + first * words);
        else
            for (int64_t at = 0; at < channels; at += CHL_NN_WORD)
                out[first * words + at / CHL_NN_WORD] =
                    pack_word(from + at, (int)chl_min(CHL_NN_WORD, channels - at));
    }
}

static void undo_padding(const chl_nn_binary *binary, const uint8_t *weights,
                         const chl_bits_group *group, int64_t filter, chl_bits_sums sums) {
    const int64_t taps = chl_bits_volume(binary->window.taps);
    const int32_t *tap_sums = (const void *)(weights + chl_bits_tap_sum_at(binary, filter, 0));
    for (int pixel = 0; pixel < group->count; pixel++)
        for (int outside = 0; outside < group->outside_counts[pixel]; outside++) {
            const int64_t tap = group->outside[pixel * taps + outside];
#pragma omp simd
            for (int i = 0; i < CHL_NN_BLOCK; i++)
                sums[pixel][i] += tap_sums[tap * CHL_NN_BLOCK + i];
        }
}

/* A word of the bits of sums[i] >= thresholds[i]. */
CHL_INLINE uint32_t compare(const int32_t *sums, const int32_t *thresholds) {
#if defined(__AVX512F__)
    uint32_t below = 0;
    for (int i = 0; i < CHL_NN_WORD; i += 16)
        below |= (uint32_t)_mm512_cmplt_epi32_mask(_mm512_loadu_si512(sums + i),
                                                   _mm512_loadu_si512(thresholds + i))
                 << i;
#elif defined(__AVX2__)
    __m256i less[4];
    for (int i = 0; i < 4; i++)
        less[i] = _mm256_cmpgt_epi32(_mm256_loadu_si256((const void *)(thresholds + 8 * i)),
                                     _mm256_loadu_si256((const void *)(sums + 8 * i)));
    /* Narrowing works within each half of a vector, which the permutation undoes. */
    const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(less[0], less[1]),
                                             _mm256_packs_epi32(less[2], less[3]));
    const uint32_t below = (uint32_t)_mm256_movemask_epi8(
        _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#else
    uint32_t below = 0;
    for (int i = 0; i < CHL_NN_WORD; i++)
        below |= (uint32_t)(sums[i] < thresholds[i]) << i;
#endif
    return ~below;
}

/* The usual activations get loops of their own, which vectorise. */
CHL_INLINE void activate_as(chl_nn_function function, chl_nn_activation how, float *values) {
    how.function = function;
    for (int i = 0; i < CHL_BITS_GROUP * CHL_NN_BLOCK; i++)
        values[i] = chl_nn_activate(how, values[i]);
}

static void activate(chl_nn_activation how, float *values) {
    if (how.function == CHL_NN_CLIP)
        activate_as(CHL_NN_CLIP, how, values);
    else if (how.function == CHL_NN_LEAKY)
        activate_as(CHL_NN_LEAKY, how, values);
    else if (how.function == CHL_NN_BIPOLAR)
        activate_as(CHL_NN_BIPOLAR, how, values);
    else if (how.function != CHL_NN_IDENTITY)
        activate_as(how.function, how, values);
}

/* Moves a tile between the kernel's order, [pixel][filter], and that of floats in memory. */
CHL_INLINE void move_tile(bool adds, float *restrict tile, const int64_t *places, int pixels,
                          int filters, int64_t plane, const float *addend, float *restrict out) {
    const bool in_a_row = pixels == CHL_BITS_GROUP && places[pixels - 1] - places[0] == pixels - 1;
    if (in_a_row) {
        for (int filter = 0; filter < filters; filter++)
            for (int pixel = 0; pixel < CHL_BITS_GROUP; pixel++)
                if (adds)
                    tile[pixel * CHL_NN_BLOCK + filter] += addend[*places + filter * plane + pixel];
                else
                    out[*places + filter * plane + pixel] = tile[pixel * CHL_NN_BLOCK + filter];
        return;
    }
    for (int pixel = 0; pixel < pixels; pixel++)
        for (int filter = 0; filter < filters; filter++)
            if (adds)
                tile[pixel * CHL_NN_BLOCK + filter] += addend[places[pixel] + filter * plane];
            else
                out[places[pixel] + filter * plane] = tile[pixel * CHL_NN_BLOCK + filter];
}

static void write_floats(const chl_nn_layer *layer, const void *const in[],
                         const chl_bits_group *group, int64_t filter, int filters,
                         chl_bits_sums sums, float *out) {
    const chl_nn_binary_line *lines = (const chl_nn_binary_line *)in[CHL_NN_BIAS] + filter;
    const int64_t plane = chl_bits_volume(layer->binary->window.out);
    float tile[CHL_BITS_GROUP * CHL_NN_BLOCK] = {0};
    int64_t places[CHL_BITS_GROUP] = {0};
    for (int pixel = 0; pixel < group->count; pixel++) {
        places[pixel] = chl_bits_float_at(layer->binary, group->first + pixel, filter);
        for (int i = 0; i < CHL_NN_BLOCK; i++)
            tile[pixel * CHL_NN_BLOCK + i] = chl_bits_scale(lines[i], sums[pixel][i]);
    }
    if (in[CHL_NN_ADDEND])
        move_tile(true, tile, places, group->count, filters, plane, in[CHL_NN_ADDEND], out);
    activate(layer->activation, tile);
    move_tile(false, tile, places, group->count, filters, plane, NULL, out);
}

static void convolve(const chl_nn_layer *layer, const void *const in[], chl_bits_group *group,
                     int64_t first, int64_t end, void *out) {
    const chl_nn_binary *binary = layer->binary;
    const int64_t words = chl_bits_words(binary->filters);
    const uint8_t *weights = in[CHL_NN_WEIGHTS];
    chl_bits_prepare(group);
    for (int64_t filter = first * CHL_NN_BLOCK; filter < end * CHL_NN_BLOCK;
         filter += CHL_NN_BLOCK) {
        const int filters = (int)chl_min(CHL_NN_BLOCK, binary->filters - filter);
        _Alignas(64) chl_bits_sums sums;
        chl_bits_sum(binary, weights, group, filter, sums);
        undo_padding(binary, weights, group, filter, sums);
        if (binary->kind == CHL_NN_BITS_TO_FLOATS) {
            write_floats(layer, in, group, filter, filters, sums, out);
            continue;
        }
        const int32_t *thresholds = (const int32_t *)in[CHL_NN_BIAS] + filter;
        uint32_t *bits = (uint32_t *)out + group->first * words + filter / CHL_NN_WORD;
        for (int i = 0; i < filters; i += CHL_NN_WORD)
            for (int pixel = 0, count = group->count; pixel < count; pixel++)
                bits[pixel * words + i / CHL_NN_WORD] = compare(sums[pixel] + i, thresholds + i);
    }
}

const chl_bits_kernels CHL_SIMD_NAME(chl_bits_kernels) = {pack, convolve};
