/* Packed networks of random geometry against the plain float layers that they replace, with every
 * instruction set. Weights are small whole numbers, so that both are exact and ties are common.
 * tests/cli/test_nn_binary.py starts from ONNX. */
#include "check.h"

#include "core/memory.h"
#include "nn/binary_cpu.h"
#include "nn/binary_index.h"
#include "nn/network.h"
#include "nn/plain.h"

enum { NONE = CHL_NN_NONE, MOST_LAYERS = 12, MOST_VALUES = 64 };

static const chl_nn_activation sign = {CHL_NN_BIPOLAR, 0.5F, 0};

typedef struct draft {
    chl_network network;
    chl_nn_layer layers[MOST_LAYERS];
    uint64_t seed;
    int last; /* the newest value, whose shape follows */
    int64_t batch, channels, sizes[CHL_NN_AXES];
} draft;

static int pick(draft *self, int count) {
    return (int)((random_signed(&self->seed) + 1) / 2 * count);
}

static int64_t count_of(const draft *self) {
    return self->batch * self->channels * chl_bits_volume(self->sizes);
}

static int add_value(draft *self, int64_t count, const float *constant) {
    int index;
    assert_ok(
        chl_network_add_value(&self->network, 4 * (size_t)count, constant, &index, &last_error));
    return index;
}

/* Whole numbers within +-most. */
static float *numbers(draft *self, int64_t count, int most) {
    float *values = chl_arena_alloc(&self->network.arena, (size_t)count, 4, &last_error);
    require(values, "no memory");
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(pick(self, 2 * most + 1) - most);
    return values;
}

static int add_numbers(draft *self, int64_t count, int most) {
    return add_value(self, count, numbers(self, count, most));
}

static chl_nn_layer *add_layer(draft *self, chl_nn_layer_kind kind) {
    chl_nn_layer *layer = &self->layers[self->network.layer_count++];
    *layer = (chl_nn_layer){kind, {self->last, NONE, NONE, NONE}, .name = "", .label = ""};
    layer->out = self->last = add_value(self, count_of(self), NULL);
    return layer;
}

/* A gain, which may be 0 or negative, and a shift for each channel; or else a copy. */
static void add_sign(draft *self, bool normalises) {
    chl_nn_layer *layer = add_layer(self, CHL_LAYER_MAP);
    const int64_t pixels = chl_bits_volume(self->sizes);
    const chl_nn_view whole = {0, {self->channels * pixels, pixels, 1}}, each = {0, {0, 1, 0}};
    layer->activation = sign;
    layer->map = (chl_nn_map){normalises ? CHL_NN_SCALE_SHIFT : CHL_NN_COPY,
                              {3, {self->batch, self->channels, pixels}},
                              {whole, each, each},
                              whole};
    for (int i = 1; normalises && i < 3; i++)
        layer->in[i] = add_numbers(self, self->channels, 2 * i);
}

static chl_nn_window slide(draft *self) {
    chl_nn_window window = {.batch = self->batch, .channels = self->channels};
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        const int64_t in = window.in[axis] = self->sizes[axis];
        const int64_t taps = window.taps[axis] = 1 + pick(self, in > 1 ? 3 : 1);
        const int64_t span = (taps - 1) * (window.dilation[axis] = 1 + !pick(self, 4)) + 1;
        window.stride[axis] = 1 + !pick(self, 4);
        window.before[axis] = pick(self, (int)taps);
        window.after[axis] = chl_max(pick(self, (int)taps), span - in - window.before[axis]);
        self->sizes[axis] = window.out[axis] =
            (in + window.before[axis] + window.after[axis] - span) / window.stride[axis] + 1;
    }
    return window;
}

/* Every window has a tap inside the input. */
static void add_pooling(draft *self) {
    chl_nn_window window = slide(self);
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        window.dilation[axis] = 1;
        self->sizes[axis] = window.out[axis] =
            chl_min(window.out[axis], chl_ceil_div(window.in[axis], window.stride[axis]));
    }
    add_layer(self, CHL_LAYER_POOLING)->pooling = (chl_nn_pooling){.window = window};
}

static int64_t pick_channels(draft *self) {
    static const int64_t counts[] = {1, 3, 8, 31, 32, 33, 64, 70, 130};
    return counts[pick(self, CHL_COUNT(counts))];
}

static chl_nn_layer *add_filters(draft *self, bool dense) {
    const int64_t filters = pick_channels(self);
    const bool by_rows = !dense || pick(self, 2);
    int64_t size = self->channels * chl_bits_volume(self->sizes);
    chl_nn_layer *layer;
    if (dense) {
        self->channels = filters;
        self->sizes[0] = self->sizes[1] = self->sizes[2] = 1;
        layer = add_layer(self, CHL_LAYER_PRODUCT);
        layer->product = (chl_nn_product){1, self->batch, size, filters, {false, by_rows}, {0}};
    } else {
        const chl_nn_window window = slide(self);
        size = window.channels * chl_bits_volume(window.taps);
        self->channels = filters;
        layer = add_layer(self, CHL_LAYER_CONVOLUTION);
        layer->convolution = (chl_nn_convolution){window, filters, 1};
    }
    float *weights = numbers(self, filters * size, 9);
    for (int64_t i = 0; i < filters * size; i++) {
        const int64_t filter = by_rows ? i / size : i % filters;
        weights[i] = (float)((filter + 1) % 4) * (weights[i] < 0 ? -1.0F : 1.0F);
    }
    layer->in[CHL_NN_WEIGHTS] = add_value(self, filters * size, weights);
    layer->in[CHL_NN_BIAS] = pick(self, 4) ? add_numbers(self, filters, 3) : NONE;
    return layer;
}

/* Two binary layers, with one of the things that exporters put between them. Returns the input. */
static const float *draw(draft *self, uint64_t seed) {
    *self = (draft){.seed = seed, .sizes = {1, 1, 1}};
    self->network.layers = self->layers;
    const int axes = pick(self, CHL_NN_AXES + 1);
    self->batch = 1 + pick(self, axes ? 2 : 19);
    self->channels = pick_channels(self) * (axes ? 1 : 3);
    for (int axis = CHL_NN_AXES - axes; axis < CHL_NN_AXES; axis++)
        self->sizes[axis] = 1 + pick(self, axes == 1 ? 24 : 10 - 2 * axes);
    const float *input = numbers(self, count_of(self), 2);
    self->last = add_value(self, count_of(self), NULL);
    add_sign(self, false);
    chl_nn_layer *first = add_filters(self, !axes);
    if (pick(self, 3)) {
        if (!pick(self, 4))
            first->activation = (chl_nn_activation){CHL_NN_CLIP, 0, INFINITY};
        if (axes && pick(self, 2))
            add_pooling(self);
        add_sign(self, true);
    } else {
        first->activation = sign;
    }
    if (axes && !pick(self, 3))
        add_pooling(self);
    chl_nn_layer *second = add_filters(self, !axes || pick(self, 2));
    if (pick(self, 2))
        second->in[CHL_NN_ADDEND] = add_numbers(self, count_of(self), 5);
    second->activation = (chl_nn_activation){(chl_nn_function)pick(self, 3), 0.25F, 9};
    self->network.values[self->last].place = CHL_PLACE_OUTPUT;
    return input;
}

static void run_binary(const chl_nn_layer *layer, const void *const in[], void *out,
                       chl_simd simd) {
    chl_nn_binary binary = *layer->binary;
    chl_nn_layer variant = *layer;
    binary.simd = simd;
    variant.binary = &binary;
    const chl_device device = chl_device_cpu(1);
    chl_context context = {0};
    assert_ok(
        chl_context_create(&context, &device, chl_nn_binary_scratch_bytes(layer), &last_error));
    chl_nn_binary_run(&variant, in, out, &context);
    chl_context_destroy(&context);
}

/* Runs the layers of one sort, each into dirty memory of its own. Returns the output, to free. */
static void *evaluate(const draft *self, const float *input, bool packed, chl_simd simd) {
    const chl_network *network = &self->network;
    void *made[MOST_VALUES] = {0};
    for (const chl_nn_layer *layer = network->layers;
         layer < network->layers + network->layer_count; layer++) {
        if (packed != (layer->kind == CHL_LAYER_BINARY))
            continue;
        const void *in[CHL_NN_OPERANDS] = {0};
        for (int i = 0; i < CHL_NN_OPERANDS; i++)
            if (layer->in[i] != NONE)
                in[i] = layer->in[i] == 0    ? input
                        : made[layer->in[i]] ? made[layer->in[i]]
                                             : network->values[layer->in[i]].constant;
        const size_t bytes = network->values[layer->out].bytes;
        void *out = made[layer->out] = malloc(bytes);
        require(out && in[0], "a binary layer depends on a float one");
        memset(out, 0xA5, bytes);
        if (packed)
            run_binary(layer, in, out, simd);
        else
            chl_nn_plain(layer, in, out);
    }
    for (int value = 0; value < MOST_VALUES; value++)
        if (value != self->last)
            free(made[value]);
    require(made[self->last], "the last layer was not packed");
    return made[self->last];
}

static void packed_networks_equal_float_ones(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 150; seed++) {
        draft self;
        const float *input = draw(&self, seed);
        float *expected = evaluate(&self, input, false, CHL_SIMD_PLAIN);
        assert_ok(chl_nn_binary_pack(&self.network, &last_error));
        for (chl_simd simd = CHL_SIMD_PLAIN; simd <= chl_simd_best(); simd++) {
            float *found = evaluate(&self, input, true, simd);
            for (int64_t i = 0; i < count_of(&self); i++)
                require(found[i] == expected[i], "seed %d, %s: element %d is %g, not %g", (int)seed,
                        chl_simd_name(simd), (int)i, found[i], expected[i]);
            free(found);
        }
        free(expected);
        chl_network_release(&self.network);
    }
}

/* Every bit differs, or none, so that the kernels' narrow counters reach their limits. */
static void counters_do_not_overflow(void **state) {
    (void)state;
    enum { ROWS = 9, INNER = 70001, COLUMNS = 3 };
    draft self = {.batch = ROWS, .channels = INNER, .sizes = {1, 1, 1}};
    self.network.layers = self.layers;
    float *input = numbers(&self, ROWS * INNER, 0), *weights = numbers(&self, COLUMNS * INNER, 0);
    for (int i = 0; i < ROWS * INNER; i++)
        input[i] = i / INNER % 3 ? 1 : -1;
    for (int i = 0; i < COLUMNS * INNER; i++)
        weights[i] = i / INNER ? 2 : -2;
    self.last = add_value(&self, count_of(&self), NULL);
    add_sign(&self, false);
    self.channels = COLUMNS;
    chl_nn_layer *layer = add_layer(&self, CHL_LAYER_PRODUCT);
    layer->product = (chl_nn_product){1, ROWS, INNER, COLUMNS, {false, true}, {0}};
    layer->in[CHL_NN_WEIGHTS] = add_value(&self, COLUMNS * INNER, weights);
    assert_ok(chl_nn_binary_pack(&self.network, &last_error));
    for (chl_simd simd = CHL_SIMD_PLAIN; simd <= chl_simd_best(); simd++) {
        float *found = evaluate(&self, input, true, simd);
        for (int i = 0; i < ROWS * COLUMNS; i++)
            assert_near(found[i], !(i / COLUMNS % 3) == !(i % COLUMNS) ? INNER : -INNER, 0);
        free(found);
    }
    chl_network_release(&self.network);
}

static void allocations_may_fail(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++)
        for (long allowed = 0, left = -1; left < 0; allowed++) {
            draft self;
            draw(&self, seed);
            chl_alloc_fail_after(allowed);
            const chl_status status = chl_nn_binary_pack(&self.network, &last_error);
            left = chl_alloc_fail_after(-1);
            assert_int_equal(status, left < 0 ? CHL_FAILED : CHL_OK);
            chl_network_release(&self.network);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_networks_equal_float_ones),
        cmocka_unit_test(counters_do_not_overflow),
        cmocka_unit_test(allocations_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
