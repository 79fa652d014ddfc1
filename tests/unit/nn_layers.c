#include "nn_layers.h"

#include "nn/plain_element.h"

enum { OUT = CHL_NN_OPERANDS };

static int64_t between(layer_case *made, int64_t low, int64_t high) {
    return low + (int64_t)((random_signed(&made->random) + 1) / 2 * (double)(high - low + 1));
}

static bool one_in(layer_case *made, int count) {
    return between(made, 1, count) == 1;
}

static bool is_large(const layer_case *made) {
    return made->seed % 8 == 7;
}

static void begin(layer_case *made, chl_nn_layer_kind kind, uint64_t seed) {
    *made = (layer_case){.seed = seed, .random = (seed + 1) * 0x9E3779B97F4A7C15U + kind};
    made->layer = (chl_nn_layer){.kind = kind, .out = OUT, .name = "random", .label = "Random"};
    for (int i = 0; i < CHL_NN_OPERANDS; i++)
        made->layer.in[i] = CHL_NN_NONE;
    made->network = (chl_network){
        .layer_count = 1, .value_count = OUT + 1, .layers = &made->layer, .values = made->values};
}

/* With values in [-size, size). */
static void add_operand(layer_case *made, int operand, int64_t count, double size) {
    float *data = made->data[operand] = malloc((size_t)count * sizeof *data);
    require(data, "out of memory");
    for (int64_t i = 0; i < count; i++)
        data[i] = (float)(size * random_signed(&made->random));
    made->layer.in[operand] = operand;
    made->values[operand] = (chl_nn_value){.place = operand ? CHL_PLACE_CONSTANT : CHL_PLACE_INPUT,
                                           .bytes = (size_t)count * sizeof *data,
                                           .constant = operand ? data : NULL};
    if (operand)
        made->network.constant_bytes += made->values[operand].bytes;
    else
        made->network.input = (chl_nn_shape){1, {count}};
}

static void add_output(layer_case *made, int64_t count) {
    made->values[OUT] =
        (chl_nn_value){.place = CHL_PLACE_OUTPUT, .bytes = (size_t)count * sizeof(float)};
    made->network.output = made->layer.shape = (chl_nn_shape){1, {count}};
}

/* Whether it can magnify a rounding error without bound. */
static bool is_touchy(chl_nn_function function) {
    return function == CHL_NN_BIPOLAR || function == CHL_NN_LOG || function == CHL_NN_SQRT ||
           function == CHL_NN_RECIPROCAL || function >= CHL_NN_SIGN;
}

static void choose_activation(layer_case *made, bool exact) {
    chl_nn_function function = (chl_nn_function)between(made, 0, CHL_NN_ROUND);
    if (one_in(made, 4) || (is_touchy(function) && !exact))
        function = one_in(made, 2) ? CHL_NN_IDENTITY : CHL_NN_CLIP;
    made->layer.activation = (chl_nn_activation){function, 0.25F, 0.75F};
    if (function == CHL_NN_CLIP && one_in(made, 2))
        made->layer.activation = (chl_nn_activation){function, 0, INFINITY};
}

/* The last operands of a convolution or a product, its output and its activation. */
static void add_ending(layer_case *made, int64_t channels, int64_t count) {
    if (!one_in(made, 3))
        add_operand(made, CHL_NN_BIAS, channels, 1);
    if (one_in(made, 3))
        add_operand(made, CHL_NN_ADDEND, count, 1);
    add_output(made, count);
    choose_activation(made, false);
}

static int64_t reach(const chl_nn_window *window, int axis) {
    return (window->taps[axis] - 1) * window->dilation[axis] + 1;
}

static void count_outputs(chl_nn_window *window, bool ceiling) {
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        const int64_t filled = window->before[axis] + window->in[axis];
        const int64_t slack = filled + window->after[axis] - reach(window, axis);
        const int64_t stride = window->stride[axis];
        window->out[axis] = slack / stride + 1;
        window->out[axis] += ceiling && slack % stride && window->out[axis] * stride < filled;
    }
}

static chl_nn_window random_window(layer_case *made) {
    chl_nn_window window = {.batch = one_in(made, 2) ? 1 : between(made, 2, 3)};
    const int axes = one_in(made, 2) ? 2 : (int)between(made, 1, 3);
    const int64_t longest = (int64_t[]){40, 12, 5}[axes - 1] * (is_large(made) ? 3 : 1);
    const bool strided = one_in(made, 2), dilated = one_in(made, 4), even = one_in(made, 2);
    const int64_t square = one_in(made, 2) ? 0 : one_in(made, 3) ? 1 : 3;
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        window.in[axis] = window.taps[axis] = window.stride[axis] = window.dilation[axis] = 1;
        if (axis < CHL_NN_AXES - axes)
            continue;
        window.taps[axis] = square ? square : between(made, 1, 6 - axes);
        window.stride[axis] = strided ? between(made, 1, 3) : 1;
        window.dilation[axis] = dilated ? between(made, 1, 3) : 1;
        window.before[axis] = between(made, 0, window.taps[axis] - 1);
        window.after[axis] = even ? window.before[axis] : between(made, 0, window.taps[axis] - 1);
        const int64_t least = reach(&window, axis) - window.before[axis] - window.after[axis];
        window.in[axis] = chl_max(between(made, is_large(made) ? longest / 2 : 1, longest), least);
    }
    return window;
}

static void fill_convolution(layer_case *made, chl_nn_convolution convolution) {
    chl_nn_window *window = &convolution.window;
    count_outputs(window, false);
    made->layer.convolution = convolution;
    const int64_t inner = window->channels / convolution.groups * chl_nn_volume(window->taps);
    add_operand(made, CHL_NN_INPUT, window->batch * window->channels * chl_nn_volume(window->in),
                1);
    add_operand(made, CHL_NN_WEIGHTS, convolution.filters * inner, 2 / sqrt((double)inner));
    add_ending(made, convolution.filters,
               window->batch * convolution.filters * chl_nn_volume(window->out));
}

void convolution_case(layer_case *made, chl_nn_convolution convolution, uint64_t seed) {
    begin(made, CHL_LAYER_CONVOLUTION, seed);
    fill_convolution(made, convolution);
}

static void random_convolution(layer_case *made) {
    chl_nn_convolution convolution = {.window = random_window(made), .groups = 1};
    const bool wide = !is_large(made) && one_in(made, 4);
    int64_t channels = between(made, 1, wide ? 48 : 13), filters = between(made, 1, wide ? 70 : 19);
    if (one_in(made, 4)) {
        convolution.groups = channels;
        channels = 1;
        filters = one_in(made, 3) ? 2 : 1;
    } else if (one_in(made, 4)) {
        convolution.groups = between(made, 2, 3);
        channels = (channels + 1) / 2;
        filters = (filters + 1) / 2;
    }
    convolution.window.channels = convolution.groups * channels;
    convolution.filters = convolution.groups * filters;
    fill_convolution(made, convolution);
}

static void random_product(layer_case *made) {
    chl_nn_product *product = &made->layer.product;
    const int64_t most = is_large(made) ? 150 : 20;
    product->batch = one_in(made, 2) ? 1 : between(made, 2, 4);
    product->rows = one_in(made, 3) ? 1 : between(made, 1, most);
    product->inner = between(made, 1, product->rows == 1 ? 5 * most : most);
    product->columns = one_in(made, 8) ? 1 : between(made, 1, product->rows == 1 ? 5 * most : most);
    for (int side = 0; side < 2; side++) {
        product->transposed[side] = one_in(made, 2);
        product->shared[side] = one_in(made, 3);
    }
    add_operand(made, CHL_NN_INPUT,
                (product->shared[0] ? 1 : product->batch) * product->rows * product->inner, 1);
    add_operand(made, CHL_NN_WEIGHTS,
                (product->shared[1] ? 1 : product->batch) * product->inner * product->columns,
                2 / sqrt((double)product->inner));
    add_ending(made, product->columns, product->batch * product->rows * product->columns);
}

static void random_pooling(layer_case *made) {
    chl_nn_pooling *pooling = &made->layer.pooling;
    chl_nn_window *window = &pooling->window;
    *window = random_window(made);
    window->channels = between(made, 1, is_large(made) ? 40 : 5);
    pooling->mean = one_in(made, 2);
    pooling->counts_padding = one_in(made, 2);
    for (int axis = 0, global = one_in(made, 8); global && axis < CHL_NN_AXES; axis++) {
        window->taps[axis] = window->in[axis];
        window->dilation[axis] = 1;
        window->before[axis] = window->after[axis] = 0;
    }
    count_outputs(window, one_in(made, 2));
    add_operand(made, 0, window->batch * window->channels * chl_nn_volume(window->in), 1);
    add_output(made, window->batch * window->channels * chl_nn_volume(window->out));
}

/* Gives the size of the value that it looks into. */
static int64_t random_view(layer_case *made, bool is_input, chl_nn_view *view) {
    const chl_nn_shape *shape = &made->layer.map.shape;
    const bool dense = one_in(made, 2);
    const int turn = dense ? 0 : (int)between(made, 0, shape->rank - 1);
    int64_t size = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        const int axis = (i + turn) % shape->rank;
        if (is_input && !dense && one_in(made, 3))
            continue;
        view->steps[axis] = !dense && one_in(made, 4) ? 2 * size : size;
        size = view->steps[axis] * shape->sizes[axis];
        if (is_input && !dense && one_in(made, 4)) {
            view->first += view->steps[axis] * (shape->sizes[axis] - 1);
            view->steps[axis] = -view->steps[axis];
        }
    }
    const int64_t skipped = dense ? 0 : between(made, 0, 5);
    view->first += skipped;
    return size + skipped;
}

static void random_map(layer_case *made) {
    chl_nn_map *map = &made->layer.map;
    const chl_nn_combination how = map->combination =
        one_in(made, 4) ? CHL_NN_COPY : (chl_nn_combination)between(made, 0, CHL_NN_SCALE_SHIFT);
    map->shape.rank = (int)between(made, 1, !is_large(made) && one_in(made, 8) ? 8 : 4);
    const double side = pow(is_large(made) ? 200000 : 1000, 1.0 / map->shape.rank);
    for (int axis = 0; axis < map->shape.rank; axis++)
        map->shape.sizes[axis] =
            between(made, is_large(made) ? (int64_t)side / 2 : 1, (int64_t)side);
    for (int i = 0; i < (how == CHL_NN_COPY ? 1 : how == CHL_NN_SCALE_SHIFT ? 3 : 2); i++)
        add_operand(made, i, random_view(made, true, &map->in[i]), how == CHL_NN_COPY ? 8 : 2);
    add_output(made, random_view(made, false, &map->out));
    if (how != CHL_NN_POWER && how != CHL_NN_DIVIDE)
        choose_activation(made, how != CHL_NN_SCALE_SHIFT);
}

static void random_along(layer_case *made) {
    chl_nn_along *along = &made->layer.along;
    along->kind = (chl_nn_along_kind)between(made, 0, CHL_NN_GATHER);
    along->outer = between(made, 1, is_large(made) ? 40 : 5);
    along->inner = one_in(made, 2) ? 1 : between(made, 2, 37);
    along->length = between(made, 1, is_large(made) ? 5000 / along->inner : 40);
    add_operand(made, 0, along->outer * along->length * along->inner,
                along->kind == CHL_NN_SUM ? 2 / sqrt((double)along->length) : 4);
    float *input = made->data[0];
    for (int64_t i = 0; along->kind == CHL_NN_ARGMAX && i < made->network.input.sizes[0]; i++)
        input[i] = rintf(input[i]); /* for ties */
    int64_t kept = along->kind >= CHL_NN_SOFTMAX ? along->length : 1;
    if (along->kind == CHL_NN_GATHER) {
        kept = along->picks = between(made, 1, along->length + 3);
        add_operand(made, 1, kept, 0);
        for (int64_t i = 0; i < kept; i++)
            ((int32_t *)made->data[1])[i] = (int32_t)between(made, 0, along->length - 1);
    }
    add_output(made, along->outer * kept * along->inner);
}

void spoil_layer_case(layer_case *made) {
    ((float *)made->data[0])[between(made, 0, made->network.input.sizes[0] - 1)] = NAN;
}

void random_layer_case(layer_case *made, chl_nn_layer_kind kind, uint64_t seed) {
    static void (*const makers[])(layer_case *) = {[CHL_LAYER_CONVOLUTION] = random_convolution,
                                                   [CHL_LAYER_PRODUCT] = random_product,
                                                   [CHL_LAYER_POOLING] = random_pooling,
                                                   [CHL_LAYER_MAP] = random_map,
                                                   [CHL_LAYER_ALONG] = random_along};
    begin(made, kind, seed);
    makers[kind](made);
    if (kind != CHL_LAYER_CONVOLUTION && kind != CHL_LAYER_PRODUCT && one_in(made, 4))
        spoil_layer_case(made);
}

void release_layer_case(layer_case *made) {
    for (int i = 0; i < CHL_NN_OPERANDS; i++)
        free(made->data[i]);
}
