#include "nn/prune_graph.h"

#include "core/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const void *one, const void *other) {
    return strcmp(((const chl_prune_tensor *)one)->name, ((const chl_prune_tensor *)other)->name);
}

static chl_prune_tensor *add_tensor(chl_prune_graph *graph, const char *name, int node) {
    chl_prune_tensor *tensor = &graph->tensors[graph->tensor_count];
    *tensor = (chl_prune_tensor){.name = name, .node = node, .shape.rank = -1};
    graph->tensor_count += *name != '\0';
    return tensor;
}

static void add_outputs(chl_prune_graph *graph, int index, const chl_nn_shape *shape) {
    const chl_nn_node *node = &graph->model->nodes[index];
    for (int i = 0; i < node->output_count; i++) {
        chl_prune_tensor *tensor = add_tensor(graph, node->outputs[i], index);
        if (i == 0)
            tensor->shape = *shape;
        if (i == 0 && shape->rank >= 0 && chl_prune_is(node, " Constant ") &&
            node->attribute_count == 1)
            tensor->constant = &node->attributes[0].value;
    }
}

chl_status chl_prune_graph_index(chl_prune_graph *graph, const chl_network *network,
                                 chl_error *error) {
    const chl_nn_model *model = graph->model;
    size_t room = (size_t)model->constant_count + 2;
    for (int node = 0; node < model->node_count; node++)
        room += (size_t)model->nodes[node].output_count;
    if (!(graph->tensors = chl_arena_alloc(graph->arena, room, sizeof *graph->tensors, error)) ||
        !(graph->cuts = chl_arena_alloc(graph->arena, (size_t)model->node_count + 1,
                                        sizeof(chl_prune_cut *), error)))
        return CHL_FAILED;
    if (model->input_count)
        add_tensor(graph, model->inputs[0].name, CHL_NN_NONE)->shape = network->input;
    for (int i = 0; i < model->constant_count; i++) {
        chl_prune_tensor *tensor = add_tensor(graph, model->constants[i].name, CHL_NN_NONE);
        tensor->constant = &model->constants[i];
        tensor->shape = model->constants[i].shape;
    }
    for (int node = 0; node < model->node_count; node++)
        add_outputs(graph, node, &network->node_shapes[node]);
    add_tensor(graph, "", CHL_NN_NONE);
    qsort(graph->tensors, (size_t)graph->tensor_count, sizeof *graph->tensors, by_name);
    for (int node = 0; node < model->node_count; node++)
        for (int i = 0; i < model->nodes[node].input_count; i++)
            chl_prune_input(graph, node, i)->readers++;
    for (int i = 0; i < model->output_count; i++)
        chl_prune_find(graph, model->outputs[i].name)->readers++;
    return CHL_OK;
}

chl_prune_tensor *chl_prune_find(const chl_prune_graph *graph, const char *name) {
    const chl_prune_tensor key = {.name = name};
    chl_prune_tensor *found =
        bsearch(&key, graph->tensors, (size_t)graph->tensor_count, sizeof key, by_name);
    return found ? found : &graph->tensors[graph->tensor_count];
}

chl_prune_tensor *chl_prune_input(const chl_prune_graph *graph, int node, int input) {
    const chl_nn_node *reader = &graph->model->nodes[node];
    return chl_prune_find(graph, input < reader->input_count ? reader->inputs[input] : "");
}

chl_prune_tensor *chl_prune_output(const chl_prune_graph *graph, int node) {
    const chl_nn_node *maker = &graph->model->nodes[node];
    return chl_prune_find(graph, maker->output_count ? maker->outputs[0] : "");
}

bool chl_prune_is(const chl_nn_node *node, const char *words) {
    char word[40];
    snprintf(word, sizeof word, " %.32s ", node->op);
    return strstr(words, word) != NULL;
}

int64_t chl_prune_integer(const chl_nn_node *node, const char *attribute, int64_t fallback) {
    const chl_attribute *found = chl_nn_node_attribute(node, attribute);
    return found && found->kind == CHL_ATTRIBUTE_INTEGER ? found->value.integers[0] : fallback;
}

int chl_prune_source_axis(const chl_nn_node *transpose, int rank, int axis) {
    const chl_attribute *order = chl_nn_node_attribute(transpose, "perm");
    if (!order || order->kind != CHL_ATTRIBUTE_INTEGERS || order->value.shape.sizes[0] != rank)
        return rank - 1 - axis;
    return (int)chl_modulo(order->value.integers[axis], rank);
}

const char *chl_prune_node_name(const chl_nn_node *node) {
    return *node->name || !node->output_count ? node->name : node->outputs[0];
}

static chl_status make_room(chl_prune_graph *graph, int64_t count, chl_error *error) {
    if (count > CHL_PRUNE_MAX_CHANNELS)
        return chl_fail(error, CHL_INVALID,
                        "expected at most %d channels in all layers together, found more",
                        CHL_PRUNE_MAX_CHANNELS);
    if (count <= graph->channel_room)
        return CHL_OK;
    chl_prune_channel *channels = chl_alloc(2 * (size_t)count, sizeof *channels, error);
    if (!channels)
        return CHL_FAILED;
    if (graph->channels)
        memcpy(channels, graph->channels, (size_t)graph->channel_count * sizeof *channels);
    chl_free(graph->channels);
    graph->channels = channels;
    graph->channel_room = 2 * (int)count;
    return CHL_OK;
}

chl_status chl_prune_new_channels(chl_prune_graph *graph, int axis, int64_t count,
                                  chl_prune_axis *along, chl_error *error) {
    CHL_TRY(make_room(graph, graph->channel_count + count, error));
    int *channels = chl_arena_alloc(graph->arena, (size_t)count + 1, sizeof(int), error);
    if (!channels)
        return CHL_FAILED;
    for (int i = 0; i < count; i++) {
        channels[i] = graph->channel_count++;
        graph->channels[channels[i]].parent = channels[i];
    }
    *along = (chl_prune_axis){axis, (int)count, channels};
    return CHL_OK;
}

chl_prune_channel *chl_prune_unit(const chl_prune_graph *graph, int channel) {
    chl_prune_channel *all = graph->channels;
    while (all[channel].parent != channel)
        channel = all[channel].parent = all[all[channel].parent].parent;
    return &all[channel];
}

/* The earlier channel stays the root, so units are in the order of the nodes that make them. */
void chl_prune_tie(chl_prune_graph *graph, int one, int other) {
    chl_prune_channel *a = chl_prune_unit(graph, one), *b = chl_prune_unit(graph, other);
    chl_prune_channel *root = a < b ? a : b, *child = a < b ? b : a;
    child->parent = root->parent;
    root->frozen = root->frozen ? root->frozen : child->frozen;
}

chl_status chl_prune_freeze(chl_prune_graph *graph, const chl_prune_axis *along, int node,
                            const char *does, chl_error *error) {
    const char *reason = does;
    if (along->count && node != CHL_NN_NONE) {
        const chl_nn_node *culprit = &graph->model->nodes[node];
        chl_error words;
        chl_error_set(&words, "%s \"%s\" %s", culprit->op, chl_prune_node_name(culprit), does);
        if (!(reason = chl_arena_text(graph->arena, words.message, strlen(words.message), error)))
            return CHL_FAILED;
    }
    for (int i = 0; i < along->count; i++) {
        chl_prune_channel *unit = chl_prune_unit(graph, along->channels[i]);
        unit->frozen = unit->frozen ? unit->frozen : reason;
    }
    return CHL_OK;
}

/* Whether an element's unit depends only on its index along an axis of `count` by `step` elements.
 * Both patterns repeat, so one common period is enough to look at. */
static bool lies_along(const chl_prune_graph *graph, const chl_prune_axis *along, int64_t from_step,
                       int64_t count, int64_t step) {
    const int64_t from_period = along->count * from_step, period = count * step;
    const int64_t end = from_period / chl_gcd(from_period, period) * period;
    const int64_t stride = chl_gcd(from_step, step);
    for (int64_t element = 0; element < end; element += stride) {
        const int64_t first = element / step % count * step;
        if (chl_prune_unit(graph, along->channels[element / from_step % along->count]) !=
            chl_prune_unit(graph, along->channels[first / from_step % along->count]))
            return false;
    }
    return true;
}

chl_status chl_prune_reshape(chl_prune_graph *graph, const chl_prune_axis *along,
                             const chl_nn_shape *from, const chl_nn_shape *to,
                             chl_prune_axis *reshaped, chl_error *error) {
    const int64_t from_step = chl_nn_shape_span(from, along->axis + 1, from->rank);
    *reshaped = (chl_prune_axis){0};
    for (int axis = 0; axis < to->rank && chl_nn_shape_count(to); axis++) {
        const int64_t count = to->sizes[axis], step = chl_nn_shape_span(to, axis + 1, to->rank);
        if (count < 2 || count > CHL_PRUNE_MAX_CHANNELS ||
            !lies_along(graph, along, from_step, count, step))
            continue;
        int *channels = chl_arena_alloc(graph->arena, (size_t)count, sizeof(int), error);
        if (!channels)
            return CHL_FAILED;
        for (int64_t i = 0; i < count; i++)
            channels[i] = along->channels[i * step / from_step % along->count];
        *reshaped = (chl_prune_axis){axis, (int)count, channels};
        break;
    }
    return CHL_OK;
}
