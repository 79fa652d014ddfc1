/* How the CPU's engine runs a float layer: as one loop over items, each of which makes its own part
 * of the output from start to end. The arithmetic of an output depends on the layer alone, and so
 * not on the number of workers.
 *
 *   cpu.c            the engine
 *   cpu_convolve.c   convolutions: direct, or unfolded into products
 *   cpu_winograd.c   3 x 3 convolutions with fewer multiplications
 *   cpu_layers.c     the other layers
 *   cpu_cut.c        the items of convolutions and poolings
 *   cpu_tiles.h      the tiles of windows
 *   cpu_simd.h       the inner loops */
#ifndef CHL_NN_CPU_STEP_H
#define CHL_NN_CPU_STEP_H

#include "nn/blas/blas.h"
#include "nn/cpu_simd.h"

#include <stddef.h>

typedef struct chl_nn_step chl_nn_step;

/* A step with this run's data. */
typedef struct chl_nn_job {
    const chl_nn_step *step;
    const chl_nn_window_kernels *windows;
    const chl_nn_row_kernels *rows;
    const chl_blas *blas;
    const float *in[CHL_NN_OPERANDS];
    float *out;
} chl_nn_job;

/* The items of a convolution or a pooling are [batch][runs of groups][tiles][runs of filters]. A
 * pooling has a group for each channel. */
typedef struct chl_nn_cut {
    chl_nn_tiles tiles;
    int64_t groups, channels, filters; /* the last two of one group */
    int64_t item_groups, item_filters; /* in a run */
    int64_t call_filters;              /* in one call of BLAS */
    int64_t staged_channels;           /* at a time */
} chl_nn_cut;

struct chl_nn_step {
    const chl_nn_layer *layer;
    const char *method;
    int64_t items;
    double cost; /* roughly, in multiply-adds of a large product */
    /* If `uses_blas`, the room for that follows the step's own scratch. */
    void (*work)(const chl_nn_job *job, int64_t item, float *scratch);
    int64_t scratch_floats;
    bool uses_blas;
    /* Tables that the engine allocates, and `prepare` fills, unless that is NULL: */
    int64_t offset_count, weight_count;
    int64_t *offsets;
    float *weights;
    void (*prepare)(const chl_nn_step *step, const float *weights);
    union {
        chl_nn_cut cut;
        chl_nn_product product;
        chl_nn_map map;
        chl_nn_along along;
    };
    int64_t item_rows, item_columns; /* of the last three */
};

/* An item should be worth about this much, which is several microseconds, and a layer should have
 * this many items if it can. */
enum { CHL_NN_ITEM_COST = 1 << 18, CHL_NN_ENOUGH_ITEMS = 16 };

/* The cost of moving one float through the caches. */
enum { CHL_NN_MOVE_COST = 8 };

/* Only the number of items depends on `workers`. */
chl_nn_step chl_nn_plan_convolution(const chl_nn_layer *layer, int workers);
chl_nn_step chl_nn_plan_product(const chl_nn_layer *layer);
chl_nn_step chl_nn_plan_pooling(const chl_nn_layer *layer);
chl_nn_step chl_nn_plan_map(const chl_nn_layer *layer);
chl_nn_step chl_nn_plan_along(const chl_nn_layer *layer);

/* These two take a step with its layer and the cut's groups, channels and filters. */
bool chl_nn_suits_winograd(const chl_nn_step *step);
void chl_nn_plan_winograd(chl_nn_step *step, int workers);

/* Given the tiles, cuts the filters into calls of BLAS and runs, and counts the items. */
void chl_nn_cut_filters(chl_nn_step *step, int workers);

/* Asks for the offsets of this many staged channels. */
void chl_nn_stage_channels(chl_nn_step *step, int64_t channels);

/* Tiles for a direct kernel, with runs of groups that are staged at once, and their offsets. */
void chl_nn_cut_direct(chl_nn_step *step, const chl_nn_window *window);

/* One item of a cut. */
typedef struct chl_nn_piece {
    chl_nn_tile tile;
    int64_t group, groups;     /* its first, and how many */
    int64_t filter, filters;   /* the layer's first, and how many of each group */
    const float *planes, *end; /* the first group's input, and the end of the value */
    int64_t plane;             /* the output's first */
} chl_nn_piece;

chl_nn_piece chl_nn_piece_at(const chl_nn_job *job, int64_t item);

/* The taps of a piece whose channels are staged at `staged`. */
static inline chl_nn_taps chl_nn_taps_of(const chl_nn_step *step, const chl_nn_tile *tile,
                                         const float *staged) {
    return (chl_nn_taps){staged, step->offsets, step->offset_count,
                         (tile->rows - 1) * step->cut.tiles.pitch + tile->columns};
}

static inline void chl_nn_multiply(const chl_nn_job *job, const chl_blas_product *product,
                                   float *scratch) {
    job->blas->multiply(product, scratch + chl_nn_whole_vectors(job->step->scratch_floats));
}

/* Operand `operand` from element `first`, or NULL if the layer has none. */
static inline const float *chl_nn_optional(const chl_nn_job *job, int operand, int64_t first) {
    return job->in[operand] ? job->in[operand] + first : NULL;
}

static inline float chl_nn_bias(const chl_nn_job *job, int64_t filter) {
    return job->in[CHL_NN_BIAS] ? job->in[CHL_NN_BIAS][filter] : 0;
}

#endif
