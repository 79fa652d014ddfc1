/* Where the bits of binary layers lie, and the arithmetic that C and CUDA both compile. */
#ifndef CHL_NN_BINARY_INDEX_H
#define CHL_NN_BINARY_INDEX_H

#include "nn/binary.h"

#include <float.h>

CHL_INLINE int64_t chl_bits_volume(const int64_t sizes[CHL_NN_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* Of one pixel. */
CHL_INLINE int64_t chl_bits_words(int64_t channels) {
    return chl_ceil_div(channels, CHL_NN_WORD);
}

/* The output's pixels, through the whole batch. */
CHL_INLINE int64_t chl_bits_outputs(const chl_nn_window *window) {
    return window->batch * chl_bits_volume(window->out);
}

/* A patch is what one output pixel reads: uint32_t [taps][words]. */
CHL_INLINE int64_t chl_bits_patch_words(const chl_nn_window *window) {
    return chl_bits_volume(window->taps) * chl_bits_words(window->channels);
}

CHL_INLINE int64_t chl_bits_blocks(const chl_nn_binary *binary) {
    return chl_ceil_div(binary->filters, CHL_NN_BLOCK);
}

/* Of a patch with zeros to fill its last 64 bits, in bytes. */
CHL_INLINE int64_t chl_bits_pitch(const chl_nn_window *window) {
    return 8 * chl_ceil_div(chl_bits_patch_words(window), 2);
}

/* The offset in the weights of the word that meets a patch's first. Each next one is a block on. */
CHL_INLINE int64_t chl_bits_words_at(const chl_nn_binary *binary, int64_t filter) {
    return filter / CHL_NN_BLOCK * CHL_NN_BLOCK * chl_bits_pitch(&binary->window) +
           4 * (filter % CHL_NN_BLOCK);
}

/* Likewise of the byte. */
CHL_INLINE int64_t chl_bits_weights_at(const chl_nn_binary *binary, int64_t filter) {
    const int64_t bytes = 4 * chl_bits_patch_words(&binary->window);
    return chl_bits_words_at(binary, chl_bits_blocks(binary) * CHL_NN_BLOCK) +
           filter / CHL_NN_BLOCK * CHL_NN_BLOCK * bytes + filter % CHL_NN_BLOCK;
}

/* Likewise of its count of odd nibbles. */
CHL_INLINE int64_t chl_bits_odd_at(const chl_nn_binary *binary, int64_t filter) {
    return chl_bits_weights_at(binary, chl_bits_blocks(binary) * CHL_NN_BLOCK) + 4 * filter;
}

/* Likewise of the sum of a tap's signs. */
CHL_INLINE int64_t chl_bits_tap_sum_at(const chl_nn_binary *binary, int64_t filter, int64_t tap) {
    const int64_t row = filter / CHL_NN_BLOCK * chl_bits_volume(binary->window.taps) + tap;
    return chl_bits_odd_at(binary,
                           (chl_bits_blocks(binary) + row) * CHL_NN_BLOCK + filter % CHL_NN_BLOCK);
}

/* An output pixel's window. */
typedef struct chl_bits_place {
    int64_t image;
    int64_t corner[CHL_NN_AXES]; /* where its first tap is, which may be in the padding */
} chl_bits_place;

CHL_INLINE chl_bits_place chl_bits_place_of(const chl_nn_window *window, int64_t output) {
    chl_bits_place place;
    uint32_t rest = (uint32_t)output; /* which divides faster */
    for (int axis = CHL_NN_AXES - 1; axis >= 0; axis--) {
        const uint32_t size = (uint32_t)window->out[axis];
        place.corner[axis] = rest % size * window->stride[axis] - window->before[axis];
        rest /= size;
    }
    place.image = rest;
    return place;
}

/* The input pixel under the tap (z, y, x), counted through the whole batch, or -1 in the padding.
 */
CHL_INLINE int64_t chl_bits_source(const chl_nn_window *window, const chl_bits_place *place,
                                   int64_t z, int64_t y, int64_t x) {
    const int64_t tap[CHL_NN_AXES] = {z, y, x};
    int64_t pixel = place->image;
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        const int64_t at = place->corner[axis] + tap[axis] * window->dilation[axis];
        if (at < 0 || at >= window->in[axis])
            return -1;
        pixel = pixel * window->in[axis] + at;
    }
    return pixel;
}

/* The same for a tap that is counted through the window. */
CHL_INLINE int64_t chl_bits_source_of(const chl_nn_window *window, const chl_bits_place *place,
                                      uint32_t tap) {
    const uint32_t width = (uint32_t)window->taps[2], height = (uint32_t)window->taps[1];
    return chl_bits_source(window, place, tap / width / height, tap / width % height, tap % width);
}

/* Whether no tap is in the padding. */
CHL_INLINE bool chl_bits_is_inside(const chl_nn_window *window, const chl_bits_place *place) {
    const int64_t *taps = window->taps;
    return chl_bits_source(window, place, 0, 0, 0) >= 0 &&
           chl_bits_source(window, place, taps[0] - 1, taps[1] - 1, taps[2] - 1) >= 0;
}

/* The index in floats [batch][channels][pixels] of a pixel that is counted through the batch. */
CHL_INLINE int64_t chl_bits_float_at(const chl_nn_binary *binary, int64_t pixel, int64_t channel) {
    const uint32_t pixels = (uint32_t)chl_bits_volume(binary->window.out);
    return ((uint32_t)pixel / pixels * binary->filters + channel) * pixels +
           (uint32_t)pixel % pixels;
}

/* A sum that is 0 in the model, as where batch norm meets its mean, may be off by the roundings of
 * the folded constants. A tie is positive, so whatever lies that near is taken for one. */
CHL_INLINE float chl_bits_settle(float sum, float term) {
    return fabsf(sum) < 4 * FLT_EPSILON * fabsf(term) ? 0 : sum;
}

CHL_INLINE float chl_bits_scale(chl_nn_binary_line line, int32_t sum) {
    return chl_bits_settle(line.scale * (float)sum + line.bias, line.bias);
}

/* The words [first, end) of a pooling's output pixel, into `out`. */
CHL_INLINE void chl_bits_pool(const chl_nn_window *window, const uint32_t *in,
                              const uint32_t *flips, int64_t output, int64_t first, int64_t end,
                              uint32_t *out) {
    const chl_bits_place place = chl_bits_place_of(window, output);
    const int64_t words = chl_bits_words(window->channels);
    uint32_t *any = out + output * words;
    for (int64_t word = first; word < end; word++)
        any[word] = 0;
    for (int64_t z = 0; z < window->taps[0]; z++)
        for (int64_t y = 0; y < window->taps[1]; y++)
            for (int64_t x = 0; x < window->taps[2]; x++) {
                const int64_t pixel = chl_bits_source(window, &place, z, y, x);
                for (int64_t word = first; pixel >= 0 && word < end; word++)
                    any[word] |= in[pixel * words + word];
            }
    for (int64_t word = first; flips && word < end; word++)
        any[word] ^= flips[word];
}

#endif
