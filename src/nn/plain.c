#include "nn/plain.h"

#include "nn/plain_element.h"

/* Stores output `index` of a convolution or a product. */
static void finish(const chl_nn_layer *layer, const void *const in[CHL_NN_OPERANDS], double sum,
                   int64_t channel, int64_t index, float *out) {
    const float *bias = in[CHL_NN_BIAS], *addend = in[CHL_NN_ADDEND];
    sum += (bias ? (double)bias[channel] : 0) + (addend ? (double)addend[index] : 0);
    out[index] = chl_nn_activate(layer->activation, (float)sum);
}

/* One channel's part of one output. */
static double weigh(const chl_nn_window *window, const chl_nn_footprint *print, const float *plane,
                    const float *weights) {
    double sum = 0;
    for (int64_t d = print->taps[0].first; d < print->taps[0].end; d++)
        for (int64_t h = print->taps[1].first; h < print->taps[1].end; h++)
            for (int64_t w = print->taps[2].first; w < print->taps[2].end; w++)
                sum += (double)plane[chl_nn_tapped(window, print, d, h, w)] *
                       weights[(d * window->taps[1] + h) * window->taps[2] + w];
    return sum;
}

static void convolve(const chl_nn_layer *layer, const void *const in[CHL_NN_OPERANDS], float *out) {
    const chl_nn_window *window = &layer->convolution.window;
    const float *input = in[CHL_NN_INPUT], *weights = in[CHL_NN_WEIGHTS];
    const int64_t filters = layer->convolution.filters, groups = layer->convolution.groups;
    const int64_t channels = window->channels / groups;
    const int64_t plane = chl_nn_volume(window->in), taps = chl_nn_volume(window->taps);
    for (int64_t index = 0; index < window->batch * filters * chl_nn_volume(window->out); index++) {
        const chl_nn_footprint print = chl_nn_footprint_of(window, index);
        const int64_t filter = print.plane % filters, first = print.plane / (filters / groups);
        double sum = 0;
        for (int64_t channel = 0; channel < channels; channel++)
            sum += weigh(window, &print, input + (first * channels + channel) * plane,
                         weights + (filter * channels + channel) * taps);
        finish(layer, in, sum, filter, index, out);
    }
}

static double dot(const chl_nn_product *product, const float *left, const float *right, int64_t row,
                  int64_t column) {
    const int64_t inner = product->inner;
    double sum = 0;
    for (int64_t i = 0; i < inner; i++)
        sum += (double)left[product->transposed[0] ? i * product->rows + row : row * inner + i] *
               right[product->transposed[1] ? column * inner + i : i * product->columns + column];
    return sum;
}

static void multiply(const chl_nn_layer *layer, const void *const in[CHL_NN_OPERANDS], float *out) {
    const chl_nn_product *product = &layer->product;
    int64_t index = 0;
    for (int64_t item = 0; item < product->batch; item++) {
        const float *left = in[CHL_NN_INPUT], *right = in[CHL_NN_WEIGHTS];
        left += product->shared[0] ? 0 : item * product->rows * product->inner;
        right += product->shared[1] ? 0 : item * product->inner * product->columns;
        for (int64_t row = 0; row < product->rows; row++)
            for (int64_t column = 0; column < product->columns; column++)
                finish(layer, in, dot(product, left, right, row, column), column, index++, out);
    }
}

static void pool(const chl_nn_pooling *pooling, const float *in, float *out) {
    const chl_nn_window *window = &pooling->window;
    for (int64_t i = 0; i < window->batch * window->channels * chl_nn_volume(window->out); i++)
        out[i] = chl_nn_pool_one(pooling, in, i);
}

void chl_nn_plain(const chl_nn_layer *layer, const void *const in[CHL_NN_OPERANDS], float *out) {
    switch (layer->kind) {
    case CHL_LAYER_CONVOLUTION:
        convolve(layer, in, out);
        break;
    case CHL_LAYER_PRODUCT:
        multiply(layer, in, out);
        break;
    case CHL_LAYER_POOLING:
        pool(&layer->pooling, in[0], out);
        break;
    case CHL_LAYER_MAP:
        for (int64_t i = 0, count = chl_nn_shape_count(&layer->map.shape); i < count; i++)
            chl_nn_map_one(&layer->map, layer->activation, in[0], in[1], in[2], out, i);
        break;
    case CHL_LAYER_ALONG:
        for (int64_t line = 0; line < layer->along.outer * layer->along.inner; line++)
            chl_nn_along_one(&layer->along, in[0], in[1], out, line);
        break;
    case CHL_LAYER_BINARY: /* not a float layer */
        break;
    }
}
