/* A window's output in tiles, and the staging of the input that a tile reads.
 *
 * Staging copies that input into scratch with its padding, and splits a stride of s into s copies
 * with a stride of 1. All copies have one pitch. Output (row, column) of the tile then reads
 * element offsets[tap] + row * pitch + column, so a kernel sees every window, whatever its strides,
 * dilation and borders, as a sum of shifted vectors. What it computes past the end of a row is
 * dropped. */
#ifndef CHL_NN_CPU_TILES_H
#define CHL_NN_CPU_TILES_H

#include "nn/plain_element.h"

/* In floats: the widest vector, and how far a kernel may run past the end of a buffer in scratch.
 */
enum { CHL_NN_VECTOR = 16, CHL_NN_OVERRUN = 4 * CHL_NN_VECTOR };

static inline int64_t chl_nn_whole_vectors(int64_t floats) {
    return chl_ceil_div(floats, CHL_NN_VECTOR) * CHL_NN_VECTOR;
}

/* Element i of copy c is input start + c * spacing + i * stride. */
typedef struct chl_nn_tile_axis {
    int64_t outputs, tiles;
    int64_t copies, spacing, length;
} chl_nn_tile_axis;

/* A tile has whole rows or a part of one, at one depth, so its outputs are contiguous. */
typedef struct chl_nn_tiles {
    chl_nn_window window;
    chl_nn_tile_axis axes[CHL_NN_AXES];
    int64_t count;          /* in one plane of the output */
    int64_t outputs;        /* of the largest */
    int64_t pitch, span;    /* of its staged rows, and all of them, with room to overrun */
    int64_t channel_floats; /* of one staged channel */
} chl_nn_tiles;

typedef struct chl_nn_tile {
    int64_t at[CHL_NN_AXES]; /* its first output, */
    int64_t first;           /* which is this element of a plane */
    int64_t rows, columns;
} chl_nn_tile;

/* The size of the fewest, nearly equal parts of about `most` at most. Unless it is the whole, it is
 * a multiple of `multiple`. */
int64_t chl_nn_part_size(int64_t whole, int64_t most, int64_t multiple);

/* Whether each output reads only the input at its own place. */
bool chl_nn_is_pointwise(const chl_nn_window *window);

/* Tiles of about `most` outputs at most. */
chl_nn_tiles chl_nn_tiles_plan(const chl_nn_window *window, int64_t most);

chl_nn_tile chl_nn_tile_at(const chl_nn_tiles *tiles, int64_t index);

/* Fills [channels][taps]. */
void chl_nn_tiles_offsets(const chl_nn_tiles *tiles, int64_t channels, int64_t *offsets);

#endif
