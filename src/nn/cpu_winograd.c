/* Winograd's F(2 x 2, 3 x 3): 16 multiplications for four outputs, in place of 36. Along one axis,
 * the two outputs of the taps g on the inputs d are A' ((G g) * (B' d)), as multiplying out shows:
 *
 *   B' d = (d0 - d2, d1 + d2, d2 - d1, d1 - d3)
 *   G g  = (g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2, g2)
 *   A' m = (m0 + m1 + m2, m1 - m2 - m3)
 *
 * The sum over channels comes before A', and is a matrix product for each of the 16 elements. No
 * factor exceeds 1, so the rounding is about that of a direct sum, as it is not for larger blocks.
 * An "output" of the tiles here is a block of 2 x 2, with a window of 4 x 4 at a stride of 2. */
#include "nn/cpu_step.h"

enum {
    ELEMENTS = 16,
    /* BLAS repacks all the weights for each tile, and they are 16/9 of the size. */
    TILE_BLOCKS = 64,
    FEWEST_BLOCKS = 25,
    /* It saves work on each pair of a channel and a filter, and spends as much as it saves on this
     * many pairs to transform either. */
    TRANSFORM_PAIRS = 10,
    STAGE_FLOATS = 4 << 10,
};

/* Where things lie in scratch, in floats. The staged channels come first. */
typedef struct layout {
    int64_t inputs, input_floats;     /* 16 matrices [channel][block], and the size of each */
    int64_t products, product_floats; /* 16 matrices [filter][block] */
    int64_t sums, sums_pitch, end;
} layout;

/* An odd number of cache lines, so that the 16 matrices fall into different sets of a cache. */
static int64_t matrix_floats(int64_t rows, int64_t columns) {
    return ((chl_ceil_div(rows * columns, CHL_NN_VECTOR) + 1) | 1) * CHL_NN_VECTOR;
}

static layout layout_of(const chl_nn_cut *cut) {
    const chl_nn_tiles *tiles = &cut->tiles;
    layout at = {.inputs = cut->staged_channels * tiles->channel_floats,
                 .input_floats = matrix_floats(cut->channels, tiles->outputs),
                 .product_floats = matrix_floats(cut->call_filters, tiles->outputs),
                 .sums_pitch = 2 * (tiles->axes[2].outputs + CHL_NN_VECTOR)};
    at.products = at.inputs + ELEMENTS * at.input_floats;
    at.sums = at.products + ELEMENTS * at.product_floats;
    at.end = at.sums + 2 * tiles->axes[1].outputs * at.sums_pitch;
    return at;
}

static void transform_inputs(const chl_nn_job *job, const chl_nn_piece *piece, const layout *at,
                             float *scratch) {
    const chl_nn_cut *cut = &job->step->cut;
    const chl_nn_tiles *tiles = &cut->tiles;
    const chl_nn_tile *tile = &piece->tile;
    for (int64_t channel = 0; channel < cut->channels; channel++) {
        const int64_t place = channel % cut->staged_channels;
        if (place == 0)
            job->windows->stage(
                tiles, tile, piece->planes + channel * chl_nn_volume(tiles->window.in), piece->end,
                chl_min(cut->staged_channels, cut->channels - channel), 0, scratch);
        const chl_nn_taps taps =
            chl_nn_taps_of(job->step, tile, scratch + place * tiles->channel_floats);
        job->windows->transform(&taps, tile, tiles->pitch,
                                scratch + at->inputs + channel * tile->rows * tile->columns,
                                at->input_floats);
    }
}

/* The outputs of `count` of the piece's filters, after the first `done`. */
static void make_filters(const chl_nn_job *job, const chl_nn_piece *piece, const layout *at,
                         int64_t done, int64_t count, float *scratch) {
    const chl_nn_step *step = job->step;
    const chl_nn_tile *tile = &piece->tile;
    const int64_t *out = step->layer->convolution.window.out;
    const int64_t blocks = tile->rows * tile->columns, channels = step->cut.channels;
    for (int64_t k = 0; k < ELEMENTS; k++) {
        const int64_t row = k * step->layer->convolution.filters + piece->filter + done;
        const chl_blas_product product = {
            .rows = count,
            .inner = channels,
            .columns = blocks,
            .left = {step->weights + row * channels, channels, false},
            .right = {scratch + at->inputs + k * at->input_floats, blocks, false},
            .out = scratch + at->products + k * at->product_floats,
            .out_pitch = blocks};
        chl_nn_multiply(job, &product, scratch);
    }
    const chl_nn_patch patch = {chl_min(2 * tile->rows, out[1] - 2 * tile->at[1]),
                                chl_min(2 * tile->columns, out[2] - 2 * tile->at[2]),
                                at->sums_pitch, out[2], step->layer->activation};
    const int64_t corner = (tile->at[0] * out[1] + 2 * tile->at[1]) * out[2] + 2 * tile->at[2];
    for (int64_t i = 0; i < count; i++) {
        const int64_t first = (piece->plane + done + i) * chl_nn_volume(out) + corner;
        job->windows->restore(scratch + at->products + i * blocks, at->product_floats, tile,
                              scratch + at->sums, at->sums_pitch);
        job->rows->emit(&patch, scratch + at->sums, chl_nn_bias(job, piece->filter + done + i),
                        chl_nn_optional(job, CHL_NN_ADDEND, first), job->out + first);
    }
}

static void convolve(const chl_nn_job *job, int64_t item, float *scratch) {
    const chl_nn_cut *cut = &job->step->cut;
    const chl_nn_piece piece = chl_nn_piece_at(job, item);
    const layout at = layout_of(cut);
    transform_inputs(job, &piece, &at, scratch);
    for (int64_t done = 0; done < piece.filters; done += cut->call_filters)
        make_filters(job, &piece, &at, done, chl_min(cut->call_filters, piece.filters - done),
                     scratch);
}

/* Element k of G g. */
static double spread(int k, double g0, double g1, double g2) {
    return k == 0 ? g0 : k == 3 ? g2 : (g0 + g2 + (k == 1 ? g1 : -g1)) / 2;
}

/* The weights become [16][filters][channels]. */
static void prepare(const chl_nn_step *step, const float *weights) {
    const int64_t pairs = step->weight_count / ELEMENTS;
    chl_nn_tiles_offsets(&step->cut.tiles, 1, step->offsets);
    for (int k = 0; k < ELEMENTS; k++)
        for (int64_t pair = 0; pair < pairs; pair++) {
            const float *g = weights + 9 * pair;
            step->weights[k * pairs + pair] =
                (float)spread(k / 4, spread(k % 4, g[0], g[1], g[2]),
                              spread(k % 4, g[3], g[4], g[5]), spread(k % 4, g[6], g[7], g[8]));
        }
}

bool chl_nn_suits_winograd(const chl_nn_step *step) {
    const chl_nn_window *window = &step->layer->convolution.window;
    const int64_t channels = step->cut.channels, filters = step->cut.filters;
    bool suits = window->taps[0] == 1 &&
                 channels * filters > TRANSFORM_PAIRS * (channels + filters) &&
                 window->out[1] * window->out[2] >= 4 * FEWEST_BLOCKS;
    for (int axis = 1; axis < CHL_NN_AXES; axis++)
        suits &= window->taps[axis] == 3 && window->stride[axis] == 1 &&
                 window->dilation[axis] == 1 && window->out[axis] > 2;
    return suits;
}

void chl_nn_plan_winograd(chl_nn_step *step, int workers) {
    chl_nn_cut *cut = &step->cut;
    chl_nn_window blocks = step->layer->convolution.window;
    for (int axis = 1; axis < CHL_NN_AXES; axis++) {
        blocks.out[axis] = chl_ceil_div(blocks.out[axis], 2);
        blocks.taps[axis] = 4;
        blocks.stride[axis] = 2;
    }
    cut->tiles = chl_nn_tiles_plan(&blocks, TILE_BLOCKS);
    cut->staged_channels =
        chl_nn_part_size(cut->channels, STAGE_FLOATS / cut->tiles.channel_floats, 1);
    chl_nn_cut_filters(step, workers);
    step->method = "Winograd+sgemm";
    step->work = convolve;
    step->prepare = prepare;
    step->offset_count = ELEMENTS;
    step->weight_count = ELEMENTS * step->layer->convolution.filters * cut->channels;
    step->scratch_floats = layout_of(cut).end;
}
