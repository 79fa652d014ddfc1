/* Cutting a convolution or a pooling into items. */
#include "nn/cpu_step.h"

enum {
    /* What a direct kernel stages at once should stay in L1 with its sums, or at least in L2. */
    SMALL_STAGE_FLOATS = 4 << 10,
    LARGE_STAGE_FLOATS = 32 << 10,
    MOST_DIRECT_OUTPUTS = 1024,
    FEWEST_DIRECT_OUTPUTS = 64,
    /* Each call of BLAS repacks the input, which costs as much as several filters. Its kernels take
     * 12 at a time. */
    FEWEST_CALL_FILTERS = 48,
    MOST_CALL_FILTERS = 240,
    KERNEL_FILTERS = 12,
};

static int64_t count_items(const chl_nn_cut *cut, int64_t item_filters) {
    return cut->tiles.window.batch * chl_ceil_div(cut->groups, cut->item_groups) *
           cut->tiles.count * chl_ceil_div(cut->filters, item_filters);
}

/* The filters in each run, if there are to be `wanted` items. */
static int64_t filters_for(const chl_nn_cut *cut, int64_t wanted) {
    return chl_ceil_div(cut->filters, chl_ceil_div(wanted, count_items(cut, cut->filters)));
}

/* The calls fix the rounding. One item makes as many of them as the workers allow, since it
 * prepares their input only once. */
void chl_nn_cut_filters(chl_nn_step *step, int workers) {
    chl_nn_cut *cut = &step->cut;
    const int64_t most =
        chl_clamp(filters_for(cut, CHL_NN_ENOUGH_ITEMS), FEWEST_CALL_FILTERS, MOST_CALL_FILTERS);
    cut->call_filters = chl_nn_part_size(cut->filters, most, KERNEL_FILTERS);
    const int64_t calls =
        chl_ceil_div(filters_for(cut, workers > 1 ? 2 * workers : 1), cut->call_filters);
    cut->item_filters = calls * cut->call_filters;
    step->items = count_items(cut, cut->item_filters);
    step->uses_blas = true;
}

static void fill_offsets(const chl_nn_step *step, const float *weights) {
    (void)weights;
    chl_nn_tiles_offsets(&step->cut.tiles, step->cut.staged_channels, step->offsets);
}

void chl_nn_stage_channels(chl_nn_step *step, int64_t channels) {
    step->cut.staged_channels = channels;
    step->offset_count = channels * chl_nn_volume(step->cut.tiles.window.taps);
    step->prepare = fill_offsets;
}

void chl_nn_cut_direct(chl_nn_step *step, const chl_nn_window *window) {
    chl_nn_cut *cut = &step->cut;
    const chl_nn_tiles *tiles = &cut->tiles;
    int64_t most = MOST_DIRECT_OUTPUTS;
    do
        cut->tiles = chl_nn_tiles_plan(window, most);
    while (cut->channels * tiles->channel_floats > LARGE_STAGE_FLOATS &&
           (most /= 2) >= FEWEST_DIRECT_OUTPUTS);
    const int64_t group_floats = cut->channels * tiles->channel_floats;
    cut->item_groups = chl_nn_part_size(cut->groups, SMALL_STAGE_FLOATS / group_floats, 1);
    chl_nn_stage_channels(step, cut->channels);
    const int64_t worth =
        chl_clamp((int64_t)(step->cost / CHL_NN_ITEM_COST), 1, CHL_NN_ENOUGH_ITEMS);
    cut->item_filters =
        chl_nn_part_size(cut->filters, chl_max(filters_for(cut, worth), 8 * CHL_NN_FILTERS_AT_ONCE),
                         CHL_NN_FILTERS_AT_ONCE);
    step->items = count_items(cut, cut->item_filters);
    step->scratch_floats =
        CHL_NN_FILTERS_AT_ONCE * tiles->span + cut->item_groups * group_floats + CHL_NN_OVERRUN;
}

chl_nn_piece chl_nn_piece_at(const chl_nn_job *job, int64_t item) {
    const chl_nn_cut *cut = &job->step->cut;
    const chl_nn_window *window = &cut->tiles.window;
    const int64_t filter_runs = chl_ceil_div(cut->filters, cut->item_filters);
    const int64_t group_runs = chl_ceil_div(cut->groups, cut->item_groups);
    const int64_t run = item / filter_runs / cut->tiles.count, volume = chl_nn_volume(window->in);
    chl_nn_piece piece = {.tile =
                              chl_nn_tile_at(&cut->tiles, item / filter_runs % cut->tiles.count),
                          .group = run % group_runs * cut->item_groups,
                          .filter = item % filter_runs * cut->item_filters};
    const int64_t groups_before = run / group_runs * cut->groups + piece.group;
    piece.groups = chl_min(cut->item_groups, cut->groups - piece.group);
    piece.filters = chl_min(cut->item_filters, cut->filters - piece.filter);
    piece.filter += piece.group * cut->filters;
    piece.plane = run / group_runs * cut->groups * cut->filters + piece.filter;
    piece.planes = job->in[CHL_NN_INPUT] + groups_before * cut->channels * volume;
    piece.end = job->in[CHL_NN_INPUT] + window->batch * window->channels * volume;
    return piece;
}
