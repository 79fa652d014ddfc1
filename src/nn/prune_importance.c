/* The importance of channels, from the weights alone.
 *
 * If a layer's inputs were uncorrelated, each would add its power times its squared weights to the
 * power of the outputs. That power is carried through the graph, batch norm included, and a
 * channel's importance is its share of the output of each layer that reads it. Every layer thus
 * hands out 1 in all. A channel that is always 0, or that nothing reads, gets none; and scaling a
 * channel up before a ReLU and down after it, which changes no result, changes no rank. */
#include "nn/prune_graph.h"

#include <string.h>

typedef struct scales {
    chl_prune_graph *graph;
    chl_arena arena;
    double **power;  /* for each tensor, along its channels */
    double *passing; /* by channel, for nodes that only move them */
    int *norm;       /* for each tensor, 1 more than the batch norm that alone reads it, or 0 */
    chl_error *error;
} scales;

static double square(double value) {
    return value * value;
}

static double **power_of(const scales *self, const chl_prune_tensor *tensor) {
    return &self->power[tensor - self->graph->tensors];
}

static void transpose(const chl_nn_node *node, const chl_nn_shape *from, const float *source,
                      float *target) {
    const int rank = (int)chl_clamp(from->rank, 0, CHL_NN_MAX_RANK);
    int64_t sizes[CHL_NN_MAX_RANK], steps[CHL_NN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        const int own = chl_prune_source_axis(node, from->rank, axis);
        sizes[axis] = from->sizes[own];
        steps[axis] = chl_nn_shape_span(from, own + 1, from->rank);
    }
    for (int64_t i = 0; i < chl_nn_shape_count(from); i++) {
        int64_t rest = i, place = 0;
        for (int axis = rank - 1; axis >= 0; rest /= sizes[axis--])
            place += rest % sizes[axis] * steps[axis];
        target[i] = source[place];
    }
}

/* A constant's values, or NULL. Binary weights count by their size before the sign is taken, which
 * says how sure training was of them. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static chl_status values_of(scales *self, const chl_prune_tensor *tensor, int depth,
                            const float **values) {
    *values = tensor->constant ? tensor->constant->reals : NULL;
    if (tensor->constant || tensor->node == CHL_NN_NONE || depth == CHL_PRUNE_MAX_DEPTH)
        return CHL_OK;
    const chl_nn_node *maker = &self->graph->model->nodes[tensor->node];
    const chl_prune_tensor *source = chl_prune_input(self->graph, tensor->node, 0);
    const int64_t count = chl_nn_shape_count(&tensor->shape);
    if (!chl_prune_is(maker, " Identity Cast BipolarQuant Sign Transpose" CHL_PRUNE_RESHAPES) ||
        chl_nn_shape_count(&source->shape) != count)
        return CHL_OK;
    CHL_TRY(values_of(self, source, depth + 1, values));
    if (!*values || !chl_prune_is(maker, " Transpose "))
        return CHL_OK;
    float *turned = chl_arena_alloc(&self->arena, (size_t)count + 1, sizeof(float), self->error);
    if (!turned)
        return CHL_FAILED;
    transpose(maker, &source->shape, *values, turned);
    *values = turned;
    return CHL_OK;
}

/* An operand's values if it has one for each of `count` channels, or NULL. */
static chl_status list_of(scales *self, int node, int input, int64_t count, const float **values) {
    const chl_prune_tensor *tensor = chl_prune_input(self->graph, node, input);
    *values = NULL;
    return chl_nn_shape_count(&tensor->shape) == count ? values_of(self, tensor, 0, values)
                                                       : CHL_OK;
}

/* Folds a batch norm into a factor and an offset, and applies them to powers. */
static chl_status normalize(scales *self, int node, int64_t count, bool offset, double *power) {
    const float *scale, *bias, *mean, *variance;
    CHL_TRY(list_of(self, node, 1, count, &scale));
    CHL_TRY(list_of(self, node, 2, count, &bias));
    CHL_TRY(list_of(self, node, 3, count, &mean));
    CHL_TRY(list_of(self, node, 4, count, &variance));
    const chl_attribute *given = chl_nn_node_attribute(&self->graph->model->nodes[node], "epsilon");
    const double epsilon = given && given->kind == CHL_ATTRIBUTE_REAL ? *given->value.reals : 1e-5;
    for (int64_t i = 0; scale && bias && mean && variance && i < count; i++) {
        const double factor = scale[i] / sqrt(variance[i] + epsilon);
        power[i] = power[i] * square(factor) + (offset ? square(bias[i] - factor * mean[i]) : 0);
    }
    return CHL_OK;
}

static double *ones(scales *self, int64_t count) {
    double *values = chl_arena_alloc(&self->arena, (size_t)count + 1, sizeof(double), self->error);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = 1;
    return values;
}

/* A convolution's or a product's weights, as [outputs][inputs of its group][taps]. */
typedef struct mixing {
    int axis; /* of the input's channels */
    int64_t outputs, inputs, groups, taps, output_step, input_step;
    const float *weights, *bias;
} mixing;

static mixing mixing_of(const chl_nn_node *node, const chl_nn_shape *weights, int input_rank) {
    const int64_t rows = weights->sizes[0], columns = weights->sizes[1];
    const bool convolves = chl_prune_is(node, " Conv ");
    const bool by_output = convolves || chl_prune_integer(node, "transB", 0);
    const int64_t taps = chl_nn_shape_span(weights, 2, weights->rank);
    return (mixing){
        .axis = convolves ? 1 : input_rank - 1 - (chl_prune_integer(node, "transA", 0) != 0),
        .outputs = by_output ? rows : columns,
        .inputs = by_output ? columns : rows,
        .groups = convolves ? chl_prune_integer(node, "group", 1) : 1,
        .taps = taps,
        .output_step = by_output ? columns * taps : 1,
        .input_step = by_output ? taps : columns,
    };
}

static double energy(const mixing *layer, int64_t output, int64_t input) {
    const int64_t first = output * layer->output_step + input * layer->input_step;
    double sum = 0;
    for (int64_t tap = 0; tap < layer->taps; tap++)
        sum += layer->weights ? square(layer->weights[first + tap]) : 1;
    return sum;
}

/* Scales them to that sum. Weights that are not finite tell nothing, so then all are equal. */
static void scale_to(double *values, int64_t count, double total) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    for (int64_t i = 0; i < count; i++)
        values[i] = total * (sum > 0 && isfinite(sum) ? values[i] / sum : 1 / (double)count);
}

/* `gain` is what each output is worth. `in` is the inputs' power, and `share` starts as 0. */
static void spread(const mixing *layer, const double *in, const double *gain, double *share,
                   double *out) {
    for (int64_t o = 0; o < layer->outputs; o++) {
        const int64_t first = o / (layer->outputs / layer->groups) * layer->inputs;
        double sum = layer->bias ? square(layer->bias[o]) : 0;
        for (int64_t i = 0; i < layer->inputs; i++) {
            const double added = in[first + i] * energy(layer, o, i);
            sum += added;
            share[first + i] += gain[o] * added;
        }
        if (out)
            out[o] = sum;
    }
}

static chl_status mix(scales *self, int index, double *out) {
    chl_prune_graph *graph = self->graph;
    const chl_nn_node *node = &graph->model->nodes[index];
    const chl_prune_tensor *in = chl_prune_input(graph, index, 0);
    const chl_prune_tensor *weights = chl_prune_input(graph, index, 1);
    if (weights->shape.rank < 2 || (weights->shape.rank > 2 && !chl_prune_is(node, " Conv ")))
        return CHL_OK;
    mixing layer = mixing_of(node, &weights->shape, in->shape.rank);
    const int64_t count = layer.inputs * layer.groups;
    const bool follows = in->along.count == count && in->along.axis == layer.axis;
    if (!follows && !out)
        return CHL_OK;
    double *power = ones(self, count), *share = power ? ones(self, count) : NULL;
    double *gain = share ? ones(self, layer.outputs) : NULL;
    if (!gain)
        return CHL_FAILED;
    memset(share, 0, (size_t)count * sizeof(double));
    if (follows && *power_of(self, in))
        memcpy(power, *power_of(self, in), (size_t)count * sizeof(double));
    scale_to(power, count, (double)count);
    CHL_TRY(values_of(self, weights, 0, &layer.weights));
    CHL_TRY(list_of(self, index, 2, layer.outputs, &layer.bias));
    const int norm = self->norm[chl_prune_output(graph, index) - graph->tensors];
    if (norm)
        CHL_TRY(normalize(self, norm - 1, layer.outputs, false, gain));
    spread(&layer, power, gain, share, out);
    scale_to(share, count, 1);
    /* A depthwise convolution passes its channels on, to the layers that judge them. */
    for (int64_t i = 0; follows && layer.inputs > 1 && i < count; i++)
        chl_prune_unit(graph, in->along.channels[i])->importance += share[i];
    return CHL_OK;
}

static chl_status combine(scales *self, int index, int count, double *out) {
    const chl_nn_node *node = &self->graph->model->nodes[index];
    const bool adds = chl_prune_is(node, " Add Sub Sum "), divides = chl_prune_is(node, " Div ");
    for (int input = 0; input < node->input_count; input++) {
        const chl_prune_tensor *tensor = chl_prune_input(self->graph, index, input);
        const double *power = tensor->along.count == count ? *power_of(self, tensor) : NULL;
        const float *values;
        CHL_TRY(list_of(self, index, input, count, &values));
        for (int i = 0; i < count; i++) {
            const double own = power ? power[i] : values ? square(values[i]) : !adds;
            out[i] = !input ? own : adds ? out[i] + own : divides ? out[i] / own : out[i] * own;
        }
    }
    return CHL_OK;
}

static void pass_on(scales *self, int index, const chl_prune_axis *along, double *out) {
    for (int input = self->graph->model->nodes[index].input_count - 1; input >= 0; input--) {
        const chl_prune_tensor *tensor = chl_prune_input(self->graph, index, input);
        for (int i = 0; *power_of(self, tensor) && i < tensor->along.count; i++)
            self->passing[tensor->along.channels[i]] = (*power_of(self, tensor))[i];
    }
    for (int i = 0; i < along->count; i++)
        out[i] = self->passing[along->channels[i]];
}

static chl_status weigh_node(scales *self, int index) {
    const chl_nn_node *node = &self->graph->model->nodes[index];
    const chl_prune_tensor *tensor = chl_prune_output(self->graph, index);
    const int count = tensor->along.count;
    double *out = count ? *power_of(self, tensor) = ones(self, count) : NULL;
    if (count && !out)
        return CHL_FAILED;
    if (tensor->shape.rank >= 0 && chl_prune_is(node, " Conv Gemm MatMul "))
        return mix(self, index, out);
    /* The size of what these give does not follow that of what they get. */
    if (!out || chl_prune_is(node, " Sigmoid HardSigmoid Sign BipolarQuant InstanceNormalization "))
        return CHL_OK;
    if (chl_prune_is(node, " Add Sub Sum Mul Div "))
        return combine(self, index, count, out);
    pass_on(self, index, &tensor->along, out);
    return chl_prune_is(node, " BatchNormalization ") ? normalize(self, index, count, true, out)
                                                      : CHL_OK;
}

static chl_status weigh(scales *self) {
    const chl_prune_graph *graph = self->graph;
    const size_t tensors = (size_t)graph->tensor_count + 1;
    if (!(self->power = chl_arena_alloc(&self->arena, tensors, sizeof(double *), self->error)) ||
        !(self->norm = chl_arena_alloc(&self->arena, tensors, sizeof(int), self->error)) ||
        !(self->passing = ones(self, graph->channel_count)))
        return CHL_FAILED;
    for (int node = 0; node < graph->model->node_count; node++) {
        const chl_prune_tensor *in = chl_prune_input(graph, node, 0);
        if (chl_prune_is(&graph->model->nodes[node], " BatchNormalization ") && in->readers == 1)
            self->norm[in - graph->tensors] = node + 1;
    }
    for (int node = 0; node < graph->model->node_count; node++)
        CHL_TRY(weigh_node(self, node));
    return CHL_OK;
}

chl_status chl_prune_weigh(chl_prune_graph *graph, chl_error *error) {
    scales self = {.graph = graph, .error = error};
    const chl_status status = weigh(&self);
    chl_arena_release(&self.arena);
    return status;
}
