/* The inner loops of the CPU's engine, compiled for each instruction set. Buffers in scratch are
 * read and written in whole vectors; a network's values never are beyond their ends. */
#ifndef CHL_NN_CPU_SIMD_H
#define CHL_NN_CPU_SIMD_H

#include "nn/cpu_tiles.h"

/* One kernel sums this many filters at once, so that they share each load. */
enum { CHL_NN_FILTERS_AT_ONCE = 4 };

/* A tile's outputs as sums or maxima of `count` shifted vectors. */
typedef struct chl_nn_taps {
    const float *staged;
    const int64_t *offsets;
    int64_t count, length; /* of the vectors */
} chl_nn_taps;

/* Rows of sums in scratch, on their way to activation(sum + bias + addend) in a value. */
typedef struct chl_nn_patch {
    int64_t rows, columns, sums_pitch, out_pitch;
    chl_nn_activation activation;
} chl_nn_patch;

typedef struct chl_nn_window_kernels {
    /* Stages `channels` planes, from a value that stops at `end`. */
    void (*stage)(const chl_nn_tiles *tiles, const chl_nn_tile *tile, const float *planes,
                  const float *end, int64_t channels, float padding, float *staged);
    /* Up to CHL_NN_FILTERS_AT_ONCE rows of `weights` give as many of `sums`, `pitch` apart. */
    void (*weigh)(const chl_nn_taps *taps, const float *weights, int64_t filters, float *sums,
                  int64_t pitch);
    /* Maxima if `scales` is NULL, and otherwise sums times those. */
    void (*pool)(const chl_nn_taps *taps, const float *scales, float *out);
    /* A row of `matrix` for each tap, with the tile's outputs and no gaps. */
    void (*unfold)(const chl_nn_taps *taps, const chl_nn_tile *tile, int64_t staged_pitch,
                   float *matrix, int64_t pitch);
    /* Winograd's transforms: from one staged channel to a row in each of 16 matrices, and from such
     * rows to one filter's sums. */
    void (*transform)(const chl_nn_taps *taps, const chl_nn_tile *tile, int64_t staged_pitch,
                      float *first, int64_t matrix_floats);
    void (*restore)(const float *first, int64_t matrix_floats, const chl_nn_tile *tile, float *sums,
                    int64_t pitch);
} chl_nn_window_kernels;

typedef struct chl_nn_row_kernels {
    /* `from` may be `to`. */
    void (*activate)(chl_nn_activation how, const float *from, float *to, int64_t count);
    void (*activate_rows)(chl_nn_activation how, float *data, int64_t rows, int64_t columns,
                          int64_t pitch);
    void (*combine)(chl_nn_combination how, const float *const in[3], float *to, int64_t count);
    /* to = value + addend. Here and below, `addend` may be NULL. */
    void (*fill)(float *to, float value, const float *addend, int64_t count);
    void (*emit)(const chl_nn_patch *patch, const float *sums, float bias, const float *addend,
                 float *out);
    double (*sum)(const float *from, int64_t count);
} chl_nn_row_kernels;

extern const chl_nn_window_kernels chl_nn_windows_plain, chl_nn_windows_avx2, chl_nn_windows_avx512;
extern const chl_nn_row_kernels chl_nn_rows_plain, chl_nn_rows_avx2, chl_nn_rows_avx512;

#endif
