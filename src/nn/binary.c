/* The pass that finds binary layers.
 *
 * It goes through the layers in order, and knows of each value whether all of it is +-a. A
 * convolution or product of such a value becomes a binary layer that writes floats. Then it looks
 * back for the earliest place at which its input can be bits:
 *
 *     binary layer -> max pooling... -> monotonic maps... -> max pooling... -> this layer
 *
 * If that whole chain has no other readers, the earlier layer compares with thresholds instead.
 * Otherwise floats are packed, ahead of the last poolings. */
#include "nn/binary.h"

#include "nn/binary_constants.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_RUN = 8 }; /* of poolings, or of maps, that is followed back */

typedef struct fact {
    int readers, writers;
    const chl_nn_layer *writer;  /* the last, as it is now */
    const chl_nn_layer *packing; /* the last layer that packs it, or NULL */
    float magnitude;             /* a, if every element is +-a for an a > 0; or else 0 */
} fact;

typedef struct packer {
    chl_network *network;
    fact *facts;          /* of the values that were there before */
    chl_nn_layer *layers; /* the new list */
    int count;
    chl_error *error;
} packer;

/* How a layer sees a value. */
typedef struct layout {
    int64_t batch, channels, pixels;
} layout;

/* Layers that each feed only the one before them in the list. */
typedef struct run {
    const chl_nn_layer *layers[LONGEST_RUN];
    int count;
} run;

static layout output_of(const chl_nn_window *window, int64_t channels) {
    return (layout){window->batch, channels, chl_bits_volume(window->out)};
}

static layout input_of(const chl_nn_layer *layer) {
    if (layer->kind == CHL_LAYER_PRODUCT)
        return (layout){layer->product.batch * layer->product.rows, layer->product.inner, 1};
    const chl_nn_window *window =
        layer->kind == CHL_LAYER_POOLING ? &layer->pooling.window : &layer->convolution.window;
    return (layout){window->batch, window->channels, chl_bits_volume(window->in)};
}

static bool is_same(layout one, layout other) {
    return one.batch == other.batch && one.channels == other.channels && one.pixels == other.pixels;
}

/* A reshape is no layer, so this is where it shows. A product also takes flattened images. */
static bool takes(const chl_nn_layer *layer, layout bits) {
    if (layer->kind == CHL_LAYER_PRODUCT)
        bits = (layout){bits.batch, bits.channels * bits.pixels, 1};
    return is_same(input_of(layer), bits);
}

/* With `taps` of 1 or of all the pixels. */
static chl_nn_window window_over(layout in, int64_t taps) {
    return (chl_nn_window){.batch = in.batch,
                           .channels = in.channels,
                           .in = {1, 1, in.pixels},
                           .out = {1, 1, in.pixels - taps + 1},
                           .taps = {1, 1, taps},
                           .stride = {1, 1, 1},
                           .dilation = {1, 1, 1}};
}

/* The maximum of a window that lies wholly in the padding is no sign, so that does not count. */
static bool is_max_pooling(const chl_nn_layer *layer) {
    if (!layer || layer->kind != CHL_LAYER_POOLING || layer->pooling.mean)
        return false;
    const chl_nn_window *window = &layer->pooling.window;
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        const int64_t stride = window->stride[axis], dilation = window->dilation[axis];
        const int64_t last = (window->out[axis] - 1) * stride - window->before[axis];
        if (last >= window->in[axis])
            return false;
        for (int64_t corner = -window->before[axis]; corner < 0 && corner <= last;
             corner += stride) {
            const int64_t tap = chl_ceil_div(-corner, dilation);
            if (tap >= window->taps[axis] || corner + tap * dilation >= window->in[axis])
                return false;
        }
    }
    return true;
}

static float magnitude_of(const packer *self, int value) {
    const chl_nn_value *data = &self->network->values[value];
    if (!data->constant)
        return self->facts[value].magnitude;
    const chl_bits_filters all = {data->constant, NULL, 1, (int64_t)(data->bytes / 4), 0, 1};
    return all.size && chl_bits_are_signs(&all) ? fabsf(*all.weights) : 0;
}

/* Signs stay signs when they are pooled, or only moved. */
static void note_output(packer *self, const chl_nn_layer *layer) {
    const chl_nn_activation last = layer->activation;
    const bool copies = layer->kind == CHL_LAYER_MAP && layer->map.combination == CHL_NN_COPY &&
                        last.function == CHL_NN_IDENTITY;
    float magnitude = 0;
    if (last.function == CHL_NN_BIPOLAR && last.a > 0 && isfinite(last.a))
        magnitude = last.a;
    else if (copies || is_max_pooling(layer))
        magnitude = magnitude_of(self, layer->in[0]);
    fact *out = &self->facts[layer->out];
    out->magnitude = !out->writers++ || out->magnitude == magnitude ? magnitude : 0;
    out->writer = layer;
}

/* The layer that writes all of a value, which only one operand reads. */
static const chl_nn_layer *private_writer(const packer *self, int value) {
    const fact *known = &self->facts[value];
    return known->readers == 1 && known->writers == 1 ? known->writer : NULL;
}

/* Goes back through poolings, and moves `value` to the input of the earliest. */
static run follow_poolings(const packer *self, const chl_nn_layer *reader, int *value) {
    run found = {0};
    while (found.count < LONGEST_RUN && is_max_pooling(private_writer(self, *value))) {
        const chl_nn_layer *layer = private_writer(self, *value);
        const chl_nn_window *window = &layer->pooling.window;
        if (reader && !takes(reader, output_of(window, window->channels)))
            break;
        found.layers[found.count++] = reader = layer;
        *value = layer->in[0];
    }
    return found;
}

/* Likewise through monotonic maps. */
static run follow_maps(const packer *self, int *value) {
    run found = {0};
    while (found.count < LONGEST_RUN) {
        const chl_nn_layer *layer = private_writer(self, *value);
        if (!layer || layer->kind != CHL_LAYER_MAP ||
            chl_bits_map_input(self->network, layer) == CHL_NN_NONE)
            break;
        found.layers[found.count++] = layer;
        *value = chl_bits_map_input(self->network, layer);
    }
    return found;
}

static chl_status relabel(packer *self, chl_nn_layer *layer, const char *start, const char *joint,
                          const char *end) {
    const size_t size = strlen(start) + strlen(joint) + strlen(end) + 1;
    char *label = chl_arena_alloc(&self->network->arena, size, 1, self->error);
    if (!label)
        return CHL_FAILED;
    snprintf(label, size, "%s%s%s", start, joint, end);
    layer->label = label;
    return CHL_OK;
}

static void count_bytes(const chl_network *network, chl_nn_layer *layer) {
    layer->bytes = (double)network->values[layer->out].bytes;
    for (int i = 0; i < CHL_NN_OPERANDS; i++)
        if (layer->in[i] != CHL_NN_NONE)
            layer->bytes += (double)network->values[layer->in[i]].bytes;
    /* A device reads only one of the weights' two forms. */
    if (layer->in[CHL_NN_BIAS] != CHL_NN_NONE)
        layer->bytes -= (double)chl_bits_weights_at(layer->binary, 0);
}

/* Appends `layer` as a binary one. If that writes bits, it gets a new value for them. */
static chl_status append(packer *self, chl_nn_layer layer, chl_nn_binary binary) {
    chl_nn_binary *kept = chl_arena_alloc(&self->network->arena, 1, sizeof *kept, self->error);
    if (!kept)
        return CHL_FAILED;
    const int64_t pixels = chl_bits_outputs(&binary.window);
    const chl_bits_place first = chl_bits_place_of(&binary.window, 0);
    const chl_bits_place last = chl_bits_place_of(&binary.window, pixels - 1);
    binary.padded =
        !chl_bits_is_inside(&binary.window, &first) || !chl_bits_is_inside(&binary.window, &last);
    binary.simd = chl_simd_best();
    *kept = binary;
    layer.kind = CHL_LAYER_BINARY;
    layer.binary = kept;
    if (binary.kind != CHL_NN_BITS_TO_FLOATS) {
        const size_t bytes = (size_t)(pixels * chl_bits_words(binary.filters)) * sizeof(uint32_t);
        CHL_TRY(chl_network_add_value(self->network, bytes, NULL, &layer.out, self->error));
        layer.activation = (chl_nn_activation){0};
    }
    count_bytes(self->network, &layer);
    self->layers[self->count++] = layer;
    return CHL_OK;
}

static chl_nn_layer *newest(const packer *self) {
    return &self->layers[self->count - 1];
}

/* A layer that does one operation for each element, and is reported under the name of `like`. */
static chl_nn_layer helper_of(const chl_nn_layer *like, const char *label, layout in, int input) {
    return (chl_nn_layer){.in = {input, CHL_NN_NONE, CHL_NN_NONE, CHL_NN_NONE},
                          .node = like->node,
                          .name = like->name,
                          .label = label,
                          .shape = {3, {in.batch, in.channels, in.pixels}},
                          .operations = (double)(in.batch * in.channels * in.pixels)};
}

/* Pools the bits that `source` writes, and moves it on. The last pooling also inverts `flips`. */
static chl_status append_poolings(packer *self, const run *poolings, int flips,
                                  const chl_nn_layer **source) {
    for (int i = poolings->count - 1; i >= 0; i--) {
        chl_nn_layer layer = *poolings->layers[i];
        const chl_nn_window window = layer.pooling.window;
        layer.in[0] = (*source)->out;
        layer.in[1] = i ? CHL_NN_NONE : flips;
        CHL_TRY(relabel(self, &layer, "Binary", "", layer.label));
        CHL_TRY(append(self, layer,
                       (chl_nn_binary){CHL_NN_BITS_POOL, window, .filters = window.channels}));
        *source = newest(self);
    }
    return CHL_OK;
}

/* Sets `source` only if the bits of `value` can come from an earlier binary layer's thresholds.
 *
 * Pooling ahead of the maps takes the largest sum, and so is the OR of sum >= threshold. Where the
 * maps fall, as batch norm does with a negative gain, that is inverted after the pooling. */
static chl_status append_thresholds(packer *self, const chl_nn_layer *reader, int value,
                                    const chl_nn_layer **source) {
    const run maps = follow_maps(self, &value), poolings = follow_poolings(self, NULL, &value);
    const chl_nn_layer *writer = private_writer(self, value);
    if (!writer || writer->kind != CHL_LAYER_BINARY || writer->in[CHL_NN_ADDEND] != CHL_NN_NONE ||
        !chl_bits_rises(writer->activation))
        return CHL_OK;
    chl_nn_binary binary = *writer->binary;
    layout bits = output_of(&binary.window, binary.filters);
    if (poolings.count) {
        if (!takes(poolings.layers[poolings.count - 1], bits))
            return CHL_OK;
        bits = output_of(&poolings.layers[0]->pooling.window, binary.filters);
    }
    for (int i = 0; i < maps.count; i++)
        if (!chl_bits_map_is_by_channel(self->network, maps.layers[i], bits.channels, bits.pixels))
            return CHL_OK;
    if (!takes(reader, bits))
        return CHL_OK;

    chl_nn_layer layer = *writer;
    int flips;
    CHL_TRY(chl_bits_add_thresholds(self->network, writer, maps.layers, maps.count, bits.pixels,
                                    &layer.in[CHL_NN_BIAS], &flips, self->error));
    for (int i = maps.count - 1; i >= 0; i--)
        CHL_TRY(relabel(self, &layer, layer.label, "+", maps.layers[i]->label));
    binary.kind = CHL_NN_BITS_TO_BITS;
    CHL_TRY(append(self, layer, binary));
    *source = newest(self);
    if (poolings.count || flips == CHL_NN_NONE)
        return append_poolings(self, &poolings, flips, source);
    layer = helper_of(writer, "BinaryNot", bits, (*source)->out);
    layer.in[1] = flips;
    binary = (chl_nn_binary){CHL_NN_BITS_POOL, window_over(bits, 1), .filters = bits.channels};
    CHL_TRY(append(self, layer, binary));
    *source = newest(self);
    return CHL_OK;
}

/* Packs the floats of `value` as `reader` sees them, unless that has been done. */
static chl_status append_packing(packer *self, const chl_nn_layer *reader, int value,
                                 const chl_nn_layer **source) {
    /* Packing takes signs itself, so it can pass over a layer that does only that. */
    const chl_nn_layer *sign = self->facts[value].writer;
    if (self->facts[value].writers == 1 && sign->kind == CHL_LAYER_MAP &&
        sign->map.combination == CHL_NN_COPY &&
        chl_bits_map_input(self->network, sign) != CHL_NN_NONE)
        value = sign->in[0];
    const layout in = input_of(reader);
    *source = self->facts[value].packing;
    if (*source && is_same(in, output_of(&(*source)->binary->window, (*source)->binary->filters)))
        return CHL_OK;
    CHL_TRY(append(self, helper_of(reader, "BinaryPack", in, value),
                   (chl_nn_binary){CHL_NN_BITS_PACK, window_over(in, 1), .filters = in.channels}));
    *source = self->facts[value].packing = newest(self);
    return CHL_OK;
}

/* Whether the layer's shape and weights allow it to be binary. */
static bool find_filters(const chl_network *network, const chl_nn_layer *layer,
                         chl_bits_filters *filters) {
    if (layer->kind == CHL_LAYER_CONVOLUTION && layer->convolution.groups == 1) {
        const chl_nn_window *window = &layer->convolution.window;
        const int64_t size = window->channels * chl_bits_volume(window->taps);
        *filters = (chl_bits_filters){NULL, NULL, layer->convolution.filters, size, size, 1};
    } else if (layer->kind == CHL_LAYER_PRODUCT) {
        const chl_nn_product *product = &layer->product;
        if (product->transposed[0] ||
            (product->batch > 1 && (product->shared[0] || !product->shared[1])))
            return false;
        *filters = (chl_bits_filters){.count = product->columns,
                                      .size = product->inner,
                                      .filter = product->transposed[1] ? product->inner : 1,
                                      .step = product->transposed[1] ? 1 : product->columns};
    } else {
        return false;
    }
    filters->weights = network->values[layer->in[CHL_NN_WEIGHTS]].constant;
    if (layer->in[CHL_NN_BIAS] != CHL_NN_NONE)
        filters->bias = network->values[layer->in[CHL_NN_BIAS]].constant;
    return filters->weights && filters->size && chl_bits_are_signs(filters);
}

static chl_status append_binary(packer *self, const chl_nn_layer *old,
                                const chl_bits_filters *filters) {
    int value = old->in[CHL_NN_INPUT];
    const float magnitude = self->facts[value].magnitude;
    const run poolings = follow_poolings(self, old, &value);
    const chl_nn_layer *reader = poolings.count ? poolings.layers[poolings.count - 1] : old;
    const chl_nn_layer *source = NULL;
    CHL_TRY(append_thresholds(self, reader, value, &source));
    if (!source)
        CHL_TRY(append_packing(self, reader, value, &source));
    CHL_TRY(append_poolings(self, &poolings, CHL_NN_NONE, &source));

    const layout bits = output_of(&source->binary->window, source->binary->filters);
    const chl_nn_window window =
        old->kind == CHL_LAYER_PRODUCT ? window_over(bits, bits.pixels) : old->convolution.window;
    chl_nn_layer layer = *old;
    layer.in[CHL_NN_INPUT] = source->out;
    CHL_TRY(relabel(self, &layer, "Binary", "", layer.label));
    CHL_TRY(append(self, layer,
                   (chl_nn_binary){CHL_NN_BITS_TO_FLOATS, window, .filters = filters->count}));
    CHL_TRY(chl_bits_add_filters(self->network, filters, magnitude, newest(self), self->error));
    count_bytes(self->network, newest(self));
    return CHL_OK;
}

static bool takes_signs(const chl_network *network) {
    for (int i = 0; i < network->layer_count; i++)
        if (network->layers[i].activation.function == CHL_NN_BIPOLAR)
            return true;
    return false;
}

chl_status chl_nn_binary_pack(chl_network *network, chl_error *error) {
    if (!takes_signs(network))
        return CHL_OK;
    /* A layer is followed by at most two for its thresholds, or one of it on bits, and is preceded
     * by at most one that packs. */
    const size_t room = 4 * (size_t)network->layer_count;
    packer self = {.network = network, .error = error};
    chl_arena *arena = &network->arena;
    if (!(self.facts = chl_arena_alloc(arena, (size_t)network->value_count, sizeof(fact), error)) ||
        !(self.layers = chl_arena_alloc(arena, room, sizeof *self.layers, error)))
        return CHL_FAILED;
    for (int value = 0; value < network->value_count; value++)
        self.facts[value].readers = network->values[value].place == CHL_PLACE_OUTPUT;
    for (int i = 0; i < network->layer_count; i++)
        for (int operand = 0; operand < CHL_NN_OPERANDS; operand++)
            if (network->layers[i].in[operand] != CHL_NN_NONE)
                self.facts[network->layers[i].in[operand]].readers++;

    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_layer *layer = &network->layers[i];
        const int input = layer->in[CHL_NN_INPUT];
        chl_bits_filters filters;
        if (input != CHL_NN_NONE && self.facts[input].magnitude > 0 &&
            find_filters(network, layer, &filters))
            CHL_TRY(append_binary(&self, layer, &filters));
        else
            self.layers[self.count++] = *layer;
        note_output(&self, newest(&self));
    }
    network->layers = self.layers;
    network->layer_count = self.count;
    return CHL_OK;
}
