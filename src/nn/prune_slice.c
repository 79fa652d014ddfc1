/* The model at given widths. Only constants and the attribute "group" change. */
#include "core/memory.h"
#include "nn/prune_graph.h"

#include <stdio.h>
#include <string.h>

typedef struct slicer {
    const chl_prune_graph *graph;
    const int *widths;
    chl_nn_model *model;
    int *departed; /* for each tensor, the readers that now have their own copy */
    int copies;
    chl_error *error;
} slicer;

static bool is_kept(const chl_prune_graph *graph, int channel, const int *widths) {
    const chl_prune_channel *unit = chl_prune_unit(graph, channel);
    return unit->rank < widths[unit->group];
}

int chl_prune_count_kept(const chl_prune_graph *graph, const chl_prune_axis *along,
                         const int *widths) {
    int count = 0;
    for (int i = 0; i < along->count; i++)
        count += is_kept(graph, along->channels[i], widths);
    return count;
}

/* A copy in the new model's arena, with room for `more`. */
static void *own(slicer *self, const void *items, size_t count, size_t more, size_t item_bytes) {
    void *copy = chl_arena_alloc(&self->model->arena, count + more + 1, item_bytes, self->error);
    return copy && count ? memcpy(copy, items, count * item_bytes) : copy;
}

/* The indices that an operand keeps along each axis. */
typedef struct selection {
    int axes; /* up to the last that is cut */
    int64_t counts[CHL_NN_MAX_RANK];
    int *indices[CHL_NN_MAX_RANK]; /* NULL for all */
} selection;

/* Flat weights that are reshaped have two cuts along one axis, so each narrows what is left. */
static chl_status narrow(slicer *self, const chl_prune_axis *along, selection *kept) {
    const int *before = kept->indices[along->axis];
    int *after = own(self, NULL, 0, (size_t)along->count, sizeof(int)), count = 0;
    if (!after)
        return CHL_FAILED;
    for (int i = 0; i < kept->counts[along->axis]; i++) {
        after[count] = before ? before[i] : i;
        count += is_kept(self->graph, along->channels[after[count]], self->widths);
    }
    kept->indices[along->axis] = after;
    kept->counts[along->axis] = count;
    kept->axes = (int)chl_max(kept->axes, along->axis + 1);
    return CHL_OK;
}

static chl_status select_values(slicer *self, const selection *kept, chl_tensor *tensor) {
    const chl_nn_shape from = tensor->shape;
    const size_t item_bytes = tensor->reals ? sizeof(float) : sizeof(int64_t);
    const char *source = tensor->reals ? (const void *)tensor->reals : tensor->integers;
    memcpy(tensor->shape.sizes, kept->counts, sizeof kept->counts);
    const size_t run = (size_t)chl_nn_shape_span(&from, kept->axes, from.rank) * item_bytes;
    const int64_t runs = chl_nn_shape_span(&tensor->shape, 0, kept->axes);
    void *target = own(self, NULL, 0, (size_t)chl_nn_shape_count(&tensor->shape), item_bytes);
    if (!target)
        return CHL_FAILED;
    for (int64_t i = 0; i < runs; i++) {
        int64_t rest = i, place = 0, step = 1;
        for (int axis = kept->axes - 1; axis >= 0; axis--) {
            const int64_t index = rest % kept->counts[axis];
            place += step * (kept->indices[axis] ? kept->indices[axis][index] : index);
            rest /= kept->counts[axis];
            step *= from.sizes[axis];
        }
        memcpy((char *)target + (size_t)i * run, source + (size_t)place * run, run);
    }
    tensor->integers = tensor->reals ? NULL : target;
    tensor->reals = tensor->reals ? target : NULL;
    return CHL_OK;
}

/* Sizes of 0 and -1 follow the input by themselves. */
static chl_status set_size(slicer *self, int entry, int64_t size, chl_tensor *tensor) {
    const int64_t count = chl_nn_shape_count(&tensor->shape);
    if (entry >= count || tensor->integers[entry] <= 0)
        return CHL_OK;
    int64_t *sizes = own(self, tensor->integers, (size_t)count, 0, sizeof *sizes);
    if (!sizes)
        return CHL_FAILED;
    sizes[entry] = size;
    tensor->integers = sizes;
    return CHL_OK;
}

static chl_status own_attributes(slicer *self, chl_nn_node *node) {
    node->attributes =
        own(self, node->attributes, (size_t)node->attribute_count, 0, sizeof *node->attributes);
    return node->attributes ? CHL_OK : CHL_FAILED;
}

static chl_status add_copy(slicer *self, chl_nn_node *node, int input, chl_tensor value) {
    const size_t size = strlen(node->inputs[input]) + 24;
    char *name = own(self, NULL, 0, size, 1);
    const char **inputs =
        name ? own(self, node->inputs, (size_t)node->input_count, 0, sizeof(char *)) : NULL;
    if (!inputs)
        return CHL_FAILED;
    do
        snprintf(name, size, "%s_pruned%d", node->inputs[input], ++self->copies);
    while (*chl_prune_find(self->graph, name)->name);
    value.name = inputs[input] = name;
    node->inputs = inputs;
    self->model->constants[self->model->constant_count++] = value;
    return CHL_OK;
}

/* A constant that others still read is copied. Its last reader changes it where it is. */
static chl_status replace_operand(slicer *self, int node, int input, const chl_tensor *value) {
    const chl_prune_tensor *tensor = chl_prune_input(self->graph, node, input);
    if (++self->departed[tensor - self->graph->tensors] < tensor->readers)
        return add_copy(self, &self->model->nodes[node], input, *value);
    if (tensor->node == CHL_NN_NONE) {
        self->model->constants[tensor->constant - self->graph->model->constants] = *value;
        return CHL_OK;
    }
    CHL_TRY(own_attributes(self, &self->model->nodes[tensor->node]));
    self->model->nodes[tensor->node].attributes[0].value = *value;
    return CHL_OK;
}

static chl_status cut_operand(slicer *self, int node, int input) {
    const chl_tensor *original = chl_prune_input(self->graph, node, input)->constant;
    if (!original)
        return CHL_OK;
    chl_tensor value = *original;
    selection kept = {0};
    memcpy(kept.counts, value.shape.sizes, sizeof kept.counts);
    for (const chl_prune_cut *cut = self->graph->cuts[node]; cut; cut = cut->next) {
        if (cut->input != input)
            continue;
        const int count = chl_prune_count_kept(self->graph, &cut->along, self->widths);
        if (count < cut->along.count)
            CHL_TRY(cut->kind == CHL_CUT_SIZE ? set_size(self, cut->along.axis, count, &value)
                                              : narrow(self, &cut->along, &kept));
    }
    if (kept.axes)
        CHL_TRY(select_values(self, &kept, &value));
    const bool changed = value.reals != original->reals || value.integers != original->integers;
    return changed ? replace_operand(self, node, input, &value) : CHL_OK;
}

static chl_status cut_node(slicer *self, int index) {
    chl_nn_node *node = &self->model->nodes[index];
    for (int input = 0; self->graph->cuts[index] && input < node->input_count; input++)
        CHL_TRY(cut_operand(self, index, input));
    for (const chl_prune_cut *cut = self->graph->cuts[index]; cut; cut = cut->next) {
        if (cut->kind != CHL_CUT_GROUPS)
            continue;
        const ptrdiff_t place = chl_nn_node_attribute(node, "group") - node->attributes;
        CHL_TRY(own_attributes(self, node));
        CHL_TRY(set_size(self, 0, chl_prune_count_kept(self->graph, &cut->along, self->widths),
                         &node->attributes[place].value));
    }
    return CHL_OK;
}

chl_status chl_pruned_create(const chl_pruning *pruning, const int *widths, chl_pruned *pruned,
                             chl_error *error) {
    const chl_prune_graph *graph = pruning->graph;
    *pruned = (chl_pruned){.model = *pruning->model};
    chl_nn_model *model = &pruned->model;
    model->arena = (chl_arena){0};
    slicer self = {.graph = graph, .widths = widths, .model = model, .error = error};
    if (!(model->nodes =
              own(&self, model->nodes, (size_t)model->node_count, 0, sizeof *model->nodes)) ||
        !(model->constants = own(&self, model->constants, (size_t)model->constant_count,
                                 (size_t)graph->cut_count, sizeof *model->constants)) ||
        !(self.departed = own(&self, NULL, 0, (size_t)graph->tensor_count, sizeof(int))))
        return CHL_FAILED;
    for (int node = 0; node < model->node_count; node++)
        CHL_TRY(cut_node(&self, node));
    return chl_network_compile(model, &pruning->request, &pruned->network, error);
}

void chl_pruned_release(chl_pruned *pruned) {
    chl_network_release(&pruned->network);
    chl_nn_model_release(&pruned->model);
}

void chl_prune_uniform(const chl_pruning *pruning, double share, int *widths) {
    for (int g = 0; g < pruning->group_count; g++) {
        const chl_prune_group *group = &pruning->groups[g];
        widths[g] = group->frozen
                        ? group->width
                        : (int)chl_max(lround(share * group->width), CHL_PRUNE_LEAST_WIDTH);
    }
}

static chl_status count_operations(const chl_pruning *pruning, const int *widths,
                                   double *operations, chl_error *error) {
    chl_pruned pruned;
    const chl_status status = chl_pruned_create(pruning, widths, &pruned, error);
    *operations = pruned.network.operations;
    chl_pruned_release(&pruned);
    return status;
}

chl_status chl_prune_uniform_like(const chl_pruning *pruning, const int *like, int *widths,
                                  chl_error *error) {
    enum { HALVINGS = 10 };
    double target, low = 0, high = 1, best = 1;
    CHL_TRY(count_operations(pruning, like, &target, error));
    double least_miss = pruning->network.operations - target;
    for (int i = 0; i < HALVINGS && least_miss > 0; i++) {
        const double share = (low + high) / 2;
        double operations;
        chl_prune_uniform(pruning, share, widths);
        CHL_TRY(count_operations(pruning, widths, &operations, error));
        if (fabs(operations - target) < least_miss) {
            least_miss = fabs(operations - target);
            best = share;
        }
        *(operations < target ? &low : &high) = share;
    }
    chl_prune_uniform(pruning, best, widths);
    return CHL_OK;
}
