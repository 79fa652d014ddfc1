#include "nn/binary_constants.h"

#include "core/memory.h"

static float weight_of(const chl_bits_filters *filters, int64_t filter, int64_t k) {
    return filters->weights[filter * filters->filter + k * filters->step];
}

bool chl_bits_are_signs(const chl_bits_filters *filters) {
    for (int64_t filter = 0; filter < filters->count; filter++) {
        const float magnitude = fabsf(weight_of(filters, filter, 0));
        for (int64_t k = 0; k < filters->size; k++)
            if (fabsf(weight_of(filters, filter, k)) != magnitude || isinf(magnitude))
                return false;
    }
    return true;
}

/* A new constant of zeros, to be filled in, and aligned for vectors. NULL if that fails. */
static void *add_constant(chl_network *network, int64_t bytes, int *value, chl_error *error) {
    char *data = chl_arena_alloc(&network->arena, (size_t)bytes + CHL_ALIGNMENT, 1, error);
    if (data)
        data += -(uintptr_t)data % CHL_ALIGNMENT;
    if (!data || chl_network_add_value(network, (size_t)bytes, data, value, error) != CHL_OK)
        return NULL;
    return data;
}

static void pack_filter(const chl_nn_binary *binary, const chl_bits_filters *filters,
                        int64_t filter, uint8_t *weights) {
    const int64_t channels = binary->window.channels, taps = chl_bits_volume(binary->window.taps);
    uint8_t *first = weights + chl_bits_weights_at(binary, filter), *bytes = first;
    for (int64_t tap = 0; tap < taps; tap++, bytes += 4 * chl_bits_words(channels) * CHL_NN_BLOCK) {
        int32_t sum = 0;
        for (int64_t channel = 0; channel < channels; channel++) {
            const int positive = weight_of(filters, filter, channel * taps + tap) > 0;
            bytes[channel / 8 * CHL_NN_BLOCK] |= (uint8_t)(positive << channel % 8);
            sum += 2 * positive - 1;
        }
        if (binary->padded)
            *(int32_t *)(weights + chl_bits_tap_sum_at(binary, filter, tap)) = sum;
    }
    int32_t *odd = (int32_t *)(weights + chl_bits_odd_at(binary, filter));
    uint32_t *words = (uint32_t *)(weights + chl_bits_words_at(binary, filter));
    for (int64_t byte = 0; byte < 4 * chl_bits_patch_words(&binary->window); byte++) {
        const uint32_t bits = first[byte * CHL_NN_BLOCK];
        *odd += __builtin_parity(bits & 15) + __builtin_parity(bits >> 4);
        words[byte / 4 * CHL_NN_BLOCK] |= bits << 8 * (byte % 4);
    }
}

chl_status chl_bits_add_filters(chl_network *network, const chl_bits_filters *filters,
                                float magnitude, chl_nn_layer *layer, chl_error *error) {
    const chl_nn_binary *binary = layer->binary;
    const int64_t room = chl_bits_blocks(binary) * CHL_NN_BLOCK;
    const int64_t bytes = chl_bits_tap_sum_at(binary, binary->padded ? room : 0, 0);
    uint8_t *weights = add_constant(network, bytes, &layer->in[CHL_NN_WEIGHTS], error);
    chl_nn_binary_line *lines = NULL;
    if (!weights || !(lines = add_constant(network, room * (int64_t)sizeof *lines,
                                           &layer->in[CHL_NN_BIAS], error)))
        return CHL_FAILED;
    for (int64_t filter = 0; filter < filters->count; filter++) {
        pack_filter(binary, filters, filter, weights);
        lines[filter].scale = magnitude * fabsf(weight_of(filters, filter, 0));
        lines[filter].bias = filters->bias ? filters->bias[filter] : 0;
    }
    return CHL_OK;
}

bool chl_bits_rises(chl_nn_activation activation) {
    switch (activation.function) {
    case CHL_NN_IDENTITY:
    case CHL_NN_CLIP:
    case CHL_NN_TANH:
    case CHL_NN_SIGN:
        return true;
    case CHL_NN_LEAKY:
    case CHL_NN_BIPOLAR:
        return activation.a >= 0;
    default:
        return false;
    }
}

static bool is_constant(const chl_network *network, int value) {
    return value != CHL_NN_NONE && network->values[value].constant;
}

static bool is_whole(const chl_network *network, int value, const chl_nn_shape *shape,
                     const chl_nn_view *view) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] > 1 &&
            view->steps[axis] != chl_nn_shape_span(shape, axis + 1, shape->rank))
            return false;
    return network->values[value].bytes == (size_t)chl_nn_shape_count(shape) * sizeof(float);
}

int chl_bits_map_input(const chl_network *network, const chl_nn_layer *map) {
    const chl_nn_combination how = map->map.combination;
    const bool linear = how == CHL_NN_COPY || how == CHL_NN_ADD || how == CHL_NN_SUBTRACT ||
                        how == CHL_NN_MULTIPLY || how == CHL_NN_SCALE_SHIFT ||
                        (how == CHL_NN_DIVIDE && is_constant(network, map->in[1]));
    if (!linear || !chl_bits_rises(map->activation) ||
        !is_whole(network, map->out, &map->map.shape, &map->map.out))
        return CHL_NN_NONE;
    int input = CHL_NN_NONE;
    for (size_t i = 0; i < CHL_COUNT(map->map.in); i++) {
        if (map->in[i] == CHL_NN_NONE || is_constant(network, map->in[i]))
            continue;
        if (input != CHL_NN_NONE ||
            !is_whole(network, map->in[i], &map->map.shape, &map->map.in[i]))
            return CHL_NN_NONE;
        input = map->in[i];
    }
    return input;
}

bool chl_bits_map_is_by_channel(const chl_network *network, const chl_nn_layer *map,
                                int64_t channels, int64_t pixels) {
    const chl_nn_shape *shape = &map->map.shape;
    for (size_t i = 0; i < CHL_COUNT(map->map.in); i++)
        for (int axis = 0; is_constant(network, map->in[i]) && axis < shape->rank; axis++) {
            const int64_t stride = chl_nn_shape_span(shape, axis + 1, shape->rank);
            const bool varies = shape->sizes[axis] > 1 && map->map.in[i].steps[axis];
            if (varies && (stride % pixels || channels * pixels % (stride * shape->sizes[axis])))
                return false;
        }
    return true;
}

/* What the map makes of `x` at the element `index`. */
static float apply(const chl_network *network, const chl_nn_layer *map, int64_t index, float x) {
    const chl_nn_shape *shape = &map->map.shape;
    float terms[3] = {x, x, x};
    for (size_t i = 0; i < CHL_COUNT(terms); i++) {
        if (!is_constant(network, map->in[i]))
            continue;
        int64_t at = map->map.in[i].first, rest = index;
        for (int axis = shape->rank - 1; axis >= 0; rest /= shape->sizes[axis--])
            at += rest % shape->sizes[axis] * map->map.in[i].steps[axis];
        terms[i] = ((const float *)network->values[map->in[i]].constant)[at];
    }
    const chl_nn_combination how = map->map.combination;
    float result = chl_nn_combine(how, terms[0], terms[1], terms[2]);
    if (how == CHL_NN_ADD || how == CHL_NN_SUBTRACT || how == CHL_NN_SCALE_SHIFT)
        result = chl_bits_settle(result, terms[how == CHL_NN_SCALE_SHIFT ? 2 : 1]);
    return chl_nn_activate(map->activation, result);
}

/* All that lies between a filter's sum and its sign. */
typedef struct path {
    const chl_network *network;
    const chl_nn_layer *layer, *const *maps;
    int map_count;
    int64_t pixels;
} path;

static bool is_positive(const path *way, int64_t filter, int64_t sum) {
    const chl_nn_binary_line *lines = way->network->values[way->layer->in[CHL_NN_BIAS]].constant;
    float x = chl_nn_activate(way->layer->activation, chl_bits_scale(lines[filter], (int32_t)sum));
    for (int i = way->map_count - 1; i >= 0; i--)
        x = apply(way->network, way->maps[i], filter * way->pixels, x);
    return x >= 0;
}

/* The path is monotonic, so bisection finds where its sign changes, whatever it consists of. */
static int32_t find_threshold(const path *way, int64_t filter, bool *falls) {
    const chl_nn_window *window = &way->layer->binary->window;
    int64_t high = window->channels * chl_bits_volume(window->taps), low = -high;
    const bool first = is_positive(way, filter, low), last = is_positive(way, filter, high);
    *falls = first && !last;
    if (first == last)
        return last ? INT32_MIN : INT32_MAX;
    while (high - low > 1) {
        const int64_t middle = low + (high - low) / 2;
        *(is_positive(way, filter, middle) == last ? &high : &low) = middle;
    }
    return (int32_t)high;
}

chl_status chl_bits_add_thresholds(chl_network *network, const chl_nn_layer *layer,
                                   const chl_nn_layer *const maps[], int map_count, int64_t pixels,
                                   int *thresholds, int *flips, chl_error *error) {
    const path way = {network, layer, maps, map_count, pixels};
    const int64_t filters = layer->binary->filters;
    const int64_t room = chl_bits_blocks(layer->binary) * CHL_NN_BLOCK;
    int32_t *least = add_constant(network, 4 * room, thresholds, error);
    if (!least)
        return CHL_FAILED;
    uint32_t *flipped = NULL;
    *flips = CHL_NN_NONE;
    for (int64_t filter = 0; filter < room; filter++) {
        bool falls = false;
        least[filter] = filter < filters ? find_threshold(&way, filter, &falls) : INT32_MAX;
        if (!falls)
            continue;
        if (!flipped &&
            !(flipped = add_constant(network, 4 * chl_bits_words(filters), flips, error)))
            return CHL_FAILED;
        flipped[filter / CHL_NN_WORD] |= 1U << filter % CHL_NN_WORD;
    }
    return CHL_OK;
}
