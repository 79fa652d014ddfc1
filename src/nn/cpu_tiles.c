#include "nn/cpu_tiles.h"

int64_t chl_nn_part_size(int64_t whole, int64_t most, int64_t multiple) {
    const int64_t size = chl_ceil_div(whole, chl_ceil_div(whole, chl_max(most, 1)));
    return chl_min(chl_ceil_div(size, multiple) * multiple, whole);
}

bool chl_nn_is_pointwise(const chl_nn_window *window) {
    bool pointwise = true;
    for (int axis = 0; axis < CHL_NN_AXES; axis++)
        pointwise &= window->taps[axis] == 1 && window->stride[axis] == 1 &&
                     !window->before[axis] && window->in[axis] == window->out[axis];
    return pointwise;
}

/* A copy for each phase of the stride, or else, if that is less, one for each tap. Depth always has
 * the latter, so that a copy is flat. */
static chl_nn_tile_axis plan_axis(const chl_nn_window *window, int axis, int64_t outputs) {
    const int64_t taps = window->taps[axis], stride = window->stride[axis];
    const int64_t last = (taps - 1) * window->dilation[axis];
    const int64_t tiles = chl_ceil_div(window->out[axis], outputs);
    const int64_t phases = chl_min(stride, last + 1), length = outputs + last / stride;
    return axis > 0 && phases * length <= taps * outputs
               ? (chl_nn_tile_axis){outputs, tiles, phases, 1, length}
               : (chl_nn_tile_axis){outputs, tiles, taps, window->dilation[axis], outputs};
}

chl_nn_tiles chl_nn_tiles_plan(const chl_nn_window *window, int64_t most) {
    chl_nn_tiles tiles = {.window = *window, .count = 1, .channel_floats = 1};
    int64_t *out = tiles.window.out;
    if (chl_nn_is_pointwise(window)) { /* one long row */
        tiles.window.in[2] = out[2] = chl_nn_volume(window->out);
        tiles.window.in[0] = tiles.window.in[1] = out[0] = out[1] = 1;
    }
    const int64_t outputs[] = {1, chl_nn_part_size(out[1], most / out[2], 1),
                               chl_nn_part_size(out[2], most, CHL_NN_VECTOR)};
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        tiles.axes[axis] = plan_axis(&tiles.window, axis, outputs[axis]);
        tiles.count *= tiles.axes[axis].tiles;
        tiles.channel_floats *= tiles.axes[axis].copies * tiles.axes[axis].length;
    }
    tiles.outputs = outputs[1] * outputs[2];
    tiles.pitch = tiles.axes[2].length;
    tiles.span = chl_nn_whole_vectors(outputs[1] * tiles.pitch) + CHL_NN_OVERRUN;
    /* An odd number of cache lines spreads the channels over all sets of a cache. */
    tiles.channel_floats =
        (chl_nn_whole_vectors(tiles.channel_floats) + CHL_NN_VECTOR) | CHL_NN_VECTOR;
    return tiles;
}

chl_nn_tile chl_nn_tile_at(const chl_nn_tiles *tiles, int64_t index) {
    const int64_t *out = tiles->window.out;
    chl_nn_tile tile;
    for (int axis = CHL_NN_AXES - 1; axis >= 0; axis--) {
        tile.at[axis] = index % tiles->axes[axis].tiles * tiles->axes[axis].outputs;
        index /= tiles->axes[axis].tiles;
    }
    tile.first = (tile.at[0] * out[1] + tile.at[1]) * out[2] + tile.at[2];
    tile.rows = chl_min(tiles->axes[1].outputs, out[1] - tile.at[1]);
    tile.columns = chl_min(tiles->axes[2].outputs, out[2] - tile.at[2]);
    return tile;
}

/* A staged channel is [copy along each axis][element along each axis]. */
static int64_t offset_of(const chl_nn_tiles *tiles, int64_t tap) {
    const chl_nn_window *window = &tiles->window;
    int64_t copy = 0, copies = 1, element = 0, elements = 1;
    for (int axis = CHL_NN_AXES - 1; axis >= 0; axis--) {
        const chl_nn_tile_axis *cut = &tiles->axes[axis];
        const int64_t position = tap % window->taps[axis] * window->dilation[axis];
        const int64_t shift = cut->length > cut->outputs ? position / window->stride[axis] : 0;
        copy += (position - shift * window->stride[axis]) / cut->spacing * copies;
        element += shift * elements;
        copies *= cut->copies;
        elements *= cut->length;
        tap /= window->taps[axis];
    }
    return copy * elements + element;
}

void chl_nn_tiles_offsets(const chl_nn_tiles *tiles, int64_t channels, int64_t *offsets) {
    const int64_t taps = chl_nn_volume(tiles->window.taps);
    for (int64_t i = 0; i < channels * taps; i++)
        offsets[i] = i < taps ? offset_of(tiles, i) : offsets[i - taps] + tiles->channel_floats;
}
