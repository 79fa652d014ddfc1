/* Convolutions, and the choice of their method. */
#include "nn/cpu_step.h"

enum {
    /* An unfolded tile, 200 KiB or so, stays in L2 beside the copy that BLAS makes of it. */
    UNFOLDED_OUTPUTS = 256,
    UNFOLDED_ROWS = 200,
};

static void convolve_directly(const chl_nn_job *job, int64_t item, float *scratch) {
    const chl_nn_step *step = job->step;
    const chl_nn_cut *cut = &step->cut;
    const chl_nn_tiles *tiles = &cut->tiles;
    const chl_nn_piece piece = chl_nn_piece_at(job, item);
    const chl_nn_patch patch = {piece.tile.rows, piece.tile.columns, tiles->pitch,
                                piece.tile.columns, step->layer->activation};
    const int64_t volume = chl_nn_volume(tiles->window.out);
    float *sums = scratch, *staged = sums + CHL_NN_FILTERS_AT_ONCE * tiles->span;
    job->windows->stage(tiles, &piece.tile, piece.planes, piece.end, piece.groups * cut->channels,
                        0, staged);
    for (int64_t group = 0; group < piece.groups; group++) {
        const chl_nn_taps taps = chl_nn_taps_of(
            step, &piece.tile, staged + group * cut->channels * tiles->channel_floats);
        for (int64_t i = 0; i < piece.filters; i++) {
            const int64_t further = group * cut->filters + i, filter = piece.filter + further;
            const int64_t first = (piece.plane + further) * volume + piece.tile.first;
            if (i % CHL_NN_FILTERS_AT_ONCE == 0)
                job->windows->weigh(&taps, job->in[CHL_NN_WEIGHTS] + filter * taps.count,
                                    piece.filters - i, sums, tiles->span);
            job->rows->emit(&patch, sums + i % CHL_NN_FILTERS_AT_ONCE * tiles->span,
                            chl_nn_bias(job, filter), chl_nn_optional(job, CHL_NN_ADDEND, first),
                            job->out + first);
        }
    }
}

/* Adds to a piece's outputs the part of `count` channels from `channel` on, whose taps are the rows
 * of `input`. The first part starts from the bias and the addend, and the last one activates. */
static void add_channels(const chl_nn_job *job, const chl_nn_piece *piece, int64_t channel,
                         int64_t count, chl_matrix input, float *scratch) {
    const chl_nn_cut *cut = &job->step->cut;
    const int64_t taps = chl_nn_volume(cut->tiles.window.taps), inner = cut->channels * taps;
    const int64_t volume = chl_nn_volume(cut->tiles.window.out);
    const int64_t outputs = piece->tile.rows * piece->tile.columns;
    for (int64_t done = 0; done < piece->filters; done += cut->call_filters) {
        const int64_t filter = piece->filter + done;
        const int64_t first = (piece->plane + done) * volume + piece->tile.first;
        const chl_blas_product product = {
            .rows = chl_min(cut->call_filters, piece->filters - done),
            .inner = count * taps,
            .columns = outputs,
            .left = {job->in[CHL_NN_WEIGHTS] + filter * inner + channel * taps, inner, false},
            .right = input,
            .out = job->out + first,
            .out_pitch = volume,
            .adds = true};
        for (int64_t i = 0; i < product.rows && channel == 0; i++)
            job->rows->fill(product.out + i * volume, chl_nn_bias(job, filter + i),
                            chl_nn_optional(job, CHL_NN_ADDEND, first + i * volume), outputs);
        chl_nn_multiply(job, &product, scratch);
        if (channel + count == cut->channels)
            job->rows->activate_rows(job->step->layer->activation, product.out, product.rows,
                                     outputs, volume);
    }
}

static void convolve_pointwise(const chl_nn_job *job, int64_t item, float *scratch) {
    const chl_nn_cut *cut = &job->step->cut;
    const chl_nn_piece piece = chl_nn_piece_at(job, item);
    const chl_matrix input = {piece.planes + piece.tile.first, cut->tiles.window.in[2], false};
    add_channels(job, &piece, 0, cut->channels, input, scratch);
}

static int64_t staged_floats(const chl_nn_cut *cut) {
    return cut->staged_channels * cut->tiles.channel_floats;
}

static void convolve_unfolded(const chl_nn_job *job, int64_t item, float *scratch) {
    const chl_nn_cut *cut = &job->step->cut;
    const chl_nn_tiles *tiles = &cut->tiles;
    const chl_nn_piece piece = chl_nn_piece_at(job, item);
    const int64_t pitch = piece.tile.rows * piece.tile.columns;
    float *matrix = scratch + staged_floats(cut);
    chl_nn_taps taps = chl_nn_taps_of(job->step, &piece.tile, scratch);
    for (int64_t channel = 0; channel < cut->channels; channel += cut->staged_channels) {
        const int64_t count = chl_min(cut->staged_channels, cut->channels - channel);
        job->windows->stage(tiles, &piece.tile,
                            piece.planes + channel * chl_nn_volume(tiles->window.in), piece.end,
                            count, 0, scratch);
        taps.count = count * chl_nn_volume(tiles->window.taps);
        job->windows->unfold(&taps, &piece.tile, tiles->pitch, matrix, pitch);
        add_channels(job, &piece, channel, count, (chl_matrix){matrix, pitch, false}, scratch);
    }
}

static void plan_products(chl_nn_step *step, int workers) {
    const chl_nn_window *window = &step->layer->convolution.window;
    chl_nn_cut *cut = &step->cut;
    cut->tiles = chl_nn_tiles_plan(window, UNFOLDED_OUTPUTS);
    chl_nn_cut_filters(step, workers);
    step->method = "sgemm";
    step->work = convolve_pointwise;
    if (chl_nn_is_pointwise(window))
        return;
    step->method = "unfold+sgemm";
    step->work = convolve_unfolded;
    chl_nn_stage_channels(
        step, chl_nn_part_size(cut->channels, UNFOLDED_ROWS / chl_nn_volume(window->taps), 1));
    step->scratch_floats =
        staged_floats(cut) + step->offset_count * cut->tiles.outputs + CHL_NN_OVERRUN;
}

/* Whether unfolding and repacking would take much of the time. At these limits the methods are
 * about equally fast, so the latency has no cliff there. */
static bool is_thin(const chl_nn_step *step) {
    const chl_nn_window *window = &step->layer->convolution.window;
    const int64_t channels = step->cut.channels, filters = step->cut.filters;
    if (chl_nn_volume(window->out) < CHL_NN_VECTOR) /* it would leave most lanes empty */
        return channels == 1 || filters <= CHL_NN_FILTERS_AT_ONCE;
    if (chl_nn_is_pointwise(window))
        return channels <= 32 || filters <= CHL_NN_FILTERS_AT_ONCE;
    return channels <= 8 || filters <= 32;
}

chl_nn_step chl_nn_plan_convolution(const chl_nn_layer *layer, int workers) {
    const chl_nn_convolution *convolution = &layer->convolution;
    const chl_nn_window *window = &convolution->window;
    chl_nn_step step = {.layer = layer,
                        .cut = {.groups = convolution->groups,
                                .channels = window->channels / convolution->groups,
                                .filters = convolution->filters / convolution->groups,
                                .item_groups = 1}};
    const int64_t inner = step.cut.channels * chl_nn_volume(window->taps);
    step.cost = (double)(window->batch * chl_nn_volume(window->out) * convolution->groups) *
                    (double)((inner + CHL_NN_MOVE_COST) * (step.cut.filters + CHL_NN_MOVE_COST)) +
                (double)(inner * convolution->filters * CHL_NN_MOVE_COST);
    if (chl_nn_suits_winograd(&step)) {
        chl_nn_plan_winograd(&step, workers);
    } else if (is_thin(&step)) {
        step.method = "direct";
        step.work = convolve_directly;
        chl_nn_cut_direct(&step, window);
    } else {
        plan_products(&step, workers);
    }
    return step;
}
