/* Folds each element-wise layer into the layer that makes its operand, if nothing else reads that.
 * The fused layer runs in the later one's place, where all the operands of both exist. */
#include "core/text.h"
#include "nn/compile.h"

#include <string.h>

typedef struct use {
    int readers, writers;
    int writer; /* the last */
} use;

/* What a layer has taken in. Its weights are scaled only once, at the end. */
typedef struct gains {
    double *scale, *bias; /* for each channel, or NULL */
    int last_node;
} gains;

typedef struct fusion {
    chl_nn_compiler *c;
    use *uses;    /* of each value */
    gains *gains; /* of each layer */
} fusion;

/* The output of a convolution or a product, as [...][count][inner]. */
typedef struct channels {
    int64_t count, inner;
} channels;

static bool has_weights(const chl_nn_layer *layer) {
    return layer->kind == CHL_LAYER_CONVOLUTION || layer->kind == CHL_LAYER_PRODUCT;
}

static channels channels_of(const chl_nn_layer *layer) {
    if (layer->kind == CHL_LAYER_PRODUCT)
        return (channels){layer->product.columns, 1};
    const int64_t *out = layer->convolution.window.out;
    return (channels){layer->convolution.filters, out[0] * out[1] * out[2]};
}

static const float *constant_of(const fusion *f, int value) {
    return value == CHL_NN_NONE ? NULL : f->c->network->values[value].constant;
}

/* Whether the map sees all of the value, in order. */
static bool is_whole(const fusion *f, const chl_nn_map *map, const chl_nn_view *view, int value) {
    return chl_nn_view_is_dense(view, &map->shape) &&
           f->c->network->values[value].bytes ==
               (size_t)chl_nn_shape_count(&map->shape) * sizeof(float);
}

/* The layer that makes a map's operand, if it can take more work. Otherwise CHL_NN_NONE. */
static int find_host(const fusion *f, const chl_nn_layer *map, int operand) {
    const int value = map->in[operand];
    if (value == CHL_NN_NONE || f->uses[value].readers != 1 || f->uses[value].writers != 1 ||
        !is_whole(f, &map->map, &map->map.in[operand], value))
        return CHL_NN_NONE;
    const chl_nn_layer *host = &f->c->network->layers[f->uses[value].writer];
    const bool open = (has_weights(host) || host->kind == CHL_LAYER_MAP) &&
                      host->activation.function == CHL_NN_IDENTITY;
    return open ? f->uses[value].writer : CHL_NN_NONE;
}

/* Whether an operand is a constant that varies with the channel alone. */
static bool is_per_channel(const fusion *f, const chl_nn_layer *map, int operand, channels of) {
    const chl_nn_shape *shape = &map->map.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t step = chl_nn_shape_span(shape, axis + 1, shape->rank);
        if (map->map.in[operand].steps[axis] && shape->sizes[axis] > 1 &&
            (step % of.inner || of.count * of.inner % (step * shape->sizes[axis])))
            return false;
    }
    return constant_of(f, map->in[operand]);
}

typedef struct line {
    double slope, offset;
} line;

/* A map's result at an index, as a function of one operand. The slope is NAN if it is no line. */
static line line_at(const fusion *f, const chl_nn_layer *map, int operand, int64_t index) {
    double k[3] = {0};
    for (int i = 0; i < 3; i++)
        if (i != operand && map->in[i] != CHL_NN_NONE)
            k[i] = constant_of(
                f, map->in[i])[chl_nn_view_offset(&map->map.in[i], &map->map.shape, index)];
    switch (map->map.combination) {
    case CHL_NN_ADD:
        return (line){1, k[1 - operand]};
    case CHL_NN_SUBTRACT:
        return operand ? (line){-1, k[0]} : (line){1, -k[1]};
    case CHL_NN_MULTIPLY:
        return (line){k[1 - operand], 0};
    case CHL_NN_DIVIDE:
        return (line){operand || k[1] == 0 ? NAN : 1 / k[1], 0};
    case CHL_NN_SCALE_SHIFT:
        return (line){k[1 - operand], k[2]};
    default:
        return (line){NAN, 0};
    }
}

static bool can_scale(const fusion *f, int host_index, const chl_nn_layer *map, int operand) {
    const chl_nn_layer *host = &f->c->network->layers[host_index];
    const channels of = channels_of(host);
    for (int i = 0; i < 3; i++)
        if (i != operand && map->in[i] != CHL_NN_NONE && !is_per_channel(f, map, i, of))
            return false;
    const bool only_shifts =
        host->in[CHL_NN_ADDEND] != CHL_NN_NONE || !constant_of(f, host->in[CHL_NN_WEIGHTS]);
    const double *so_far = f->gains[host_index].scale;
    for (int64_t i = 0; i < of.count; i++) {
        const line next = line_at(f, map, operand, i * of.inner);
        /* Far from 1, a factor could take weights out of the floats' range. */
        const double size = fabs(next.slope * (so_far ? so_far[i] : 1));
        if (!(size < 0x1p40) || !isfinite(next.offset) || (only_shifts && next.slope != 1))
            return false;
    }
    return true;
}

static chl_status take_scale(fusion *f, int host_index, const chl_nn_layer *map, int operand) {
    const chl_nn_layer *host = &f->c->network->layers[host_index];
    const channels of = channels_of(host);
    gains *g = &f->gains[host_index];
    if (!g->scale) {
        void *room = NULL;
        CHL_TRY(chl_nn_reserve(f->c, 2 * of.count, sizeof(double), &room));
        g->scale = room;
        g->bias = g->scale + of.count;
        const float *bias = constant_of(f, host->in[CHL_NN_BIAS]);
        for (int64_t i = 0; i < of.count; i++) {
            g->scale[i] = 1;
            g->bias[i] = bias ? bias[i] : 0;
        }
    }
    for (int64_t i = 0; i < of.count; i++) {
        const line next = line_at(f, map, operand, i * of.inner);
        g->scale[i] *= next.slope;
        g->bias[i] = g->bias[i] * next.slope + next.offset;
    }
    return CHL_OK;
}

static chl_status extend_label(fusion *f, chl_nn_layer *host, const char *label) {
    enum { LONGEST = 80 };
    char text[2 * LONGEST] = "";
    if (chl_text_ends_with(host->label, "..."))
        return CHL_OK;
    chl_text_append(text, sizeof text, "%s+%s", host->label,
                    strlen(host->label) < LONGEST ? label : "...");
    host->label = chl_arena_text(&f->c->network->arena, text, strlen(text), f->c->error);
    return host->label ? CHL_OK : CHL_FAILED;
}

/* The host, which now does the map's work, takes its place. What stays behind is dead. */
static chl_status replace(fusion *f, int host_index, int index) {
    chl_nn_layer *layers = f->c->network->layers, host = layers[host_index];
    const chl_nn_layer *map = &layers[index];
    if (map->node != f->gains[host_index].last_node)
        CHL_TRY(extend_label(f, &host, map->label));
    host.activation = map->activation;
    host.out = map->out;
    f->gains[index].scale = f->gains[host_index].scale;
    f->gains[index].bias = f->gains[host_index].bias;
    f->gains[host_index].scale = NULL;
    layers[index] = host;
    return CHL_OK;
}

static chl_status try_operand(fusion *f, int index, int operand) {
    chl_nn_layer *layers = f->c->network->layers;
    const chl_nn_layer *map = &layers[index];
    const int host = map->kind == CHL_LAYER_MAP ? find_host(f, map, operand) : CHL_NN_NONE;
    if (host == CHL_NN_NONE)
        return CHL_OK;
    if (map->map.combination == CHL_NN_COPY)
        return replace(f, host, index);
    if (!has_weights(&layers[host]))
        return CHL_OK;
    const int other = 1 - operand;
    if (constant_of(f, map->in[other]))
        CHL_TRY(chl_nn_spend(f->c, 8.0 * channels_of(&layers[host]).count));
    if (can_scale(f, host, map, operand)) {
        CHL_TRY(take_scale(f, host, map, operand));
        return replace(f, host, index);
    }
    if (map->map.combination != CHL_NN_ADD || layers[host].in[CHL_NN_ADDEND] != CHL_NN_NONE ||
        !is_whole(f, &map->map, &map->map.in[other], map->in[other]))
        return CHL_OK;
    layers[host].in[CHL_NN_ADDEND] = map->in[other];
    return replace(f, host, index);
}

static chl_status add_constant(fusion *f, int64_t count, int *value, float **numbers) {
    void *room = NULL;
    CHL_TRY(chl_nn_reserve(f->c, count, sizeof(float), &room));
    *numbers = room;
    return chl_network_add_value(f->c->network, (size_t)count * sizeof(float), room, value,
                                 f->c->error);
}

/* Each filter gets one factor, so that weights of one magnitude keep one magnitude. */
static chl_status apply_gains(fusion *f, chl_nn_layer *layer, const gains *g) {
    const int64_t filters = channels_of(layer).count;
    float *made = NULL;
    bool scales = false;
    CHL_TRY(add_constant(f, filters, &layer->in[CHL_NN_BIAS], &made));
    for (int64_t i = 0; i < filters; i++) {
        made[i] = g->bias[i];
        scales |= g->scale[i] != 1;
    }
    if (!scales)
        return CHL_OK;
    const chl_nn_value old = f->c->network->values[layer->in[CHL_NN_WEIGHTS]];
    const float *weights = old.constant;
    const int64_t count = (int64_t)(old.bytes / sizeof(float));
    const int64_t each = layer->kind == CHL_LAYER_PRODUCT ? layer->product.inner : count / filters;
    CHL_TRY(add_constant(f, count, &layer->in[CHL_NN_WEIGHTS], &made));
    for (int64_t row = 0; row < count / each; row++) {
        const float scale = g->scale[row % filters];
        for (int64_t i = row * each; i < (row + 1) * each; i++)
            made[i] = weights[i] * scale;
    }
    return CHL_OK;
}

static chl_status fuse_layer(fusion *f, int index) {
    const chl_nn_layer *map = &f->c->network->layers[index];
    if (map->kind != CHL_LAYER_MAP || !is_whole(f, &map->map, &map->map.out, map->out))
        return CHL_OK;
    /* Of two hosts the later is better, since it need not move past the other. */
    const int first = find_host(f, map, 1) > find_host(f, map, 0), operand = map->in[first];
    CHL_TRY(try_operand(f, index, first));
    return map->in[first] == operand ? try_operand(f, index, 1 - first) : CHL_OK;
}

chl_status chl_nn_fuse(chl_nn_compiler *c) {
    chl_network *network = c->network;
    fusion f = {
        c, chl_arena_alloc(&c->scratch, (size_t)network->value_count, sizeof(use), c->error),
        chl_arena_alloc(&c->scratch, (size_t)network->layer_count, sizeof(gains), c->error)};
    if (!f.uses || !f.gains)
        return CHL_FAILED;
    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_layer *layer = &network->layers[i];
        for (int j = 0; j < CHL_NN_OPERANDS; j++)
            if (layer->in[j] != CHL_NN_NONE)
                f.uses[layer->in[j]].readers++;
        f.uses[layer->out].writers++;
        f.uses[layer->out].writer = i;
        f.gains[i].last_node = layer->node;
    }
    for (int i = 0; i < network->layer_count; i++)
        CHL_TRY(fuse_layer(&f, i));
    for (int i = 0; i < network->layer_count; i++) {
        if (f.gains[i].scale)
            CHL_TRY(apply_gains(&f, &network->layers[i], &f.gains[i]));
        chl_nn_count_cost(network, &network->layers[i]);
    }
    return chl_nn_remove_dead(c);
}
