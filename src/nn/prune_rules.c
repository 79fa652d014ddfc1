/* How channels pass through each operator. What no rule explains is frozen. The model has been
 * compiled, so the shapes of its nodes agree with each other. */
#include "nn/prune_graph.h"

#include <string.h>

/* One node, while its rule is applied. */
typedef struct visit {
    chl_prune_graph *graph;
    int index;
    const chl_nn_node *node;
    chl_prune_tensor *in, *out; /* the first of each */
    chl_error *error;
} visit;

static visit visit_node(chl_prune_graph *graph, int index, chl_error *error) {
    return (visit){graph,
                   index,
                   &graph->model->nodes[index],
                   chl_prune_input(graph, index, 0),
                   chl_prune_output(graph, index),
                   error};
}

static chl_prune_tensor *operand(const visit *at, int input) {
    return chl_prune_input(at->graph, at->index, input);
}

static chl_prune_axis on_axis(chl_prune_axis along, int axis) {
    along.axis = axis;
    return along;
}

static chl_status freeze(const visit *at, chl_prune_axis along, const char *does) {
    return chl_prune_freeze(at->graph, &along, at->index, does, at->error);
}

static chl_status freeze_operands(const visit *at, int first, const char *does) {
    for (int i = first; i < at->node->input_count; i++)
        CHL_TRY(freeze(at, operand(at, i)->along, does));
    return CHL_OK;
}

/* Leaves the input's channels only if they lie along `axis`. */
static chl_status channels_along(const visit *at, int axis, chl_prune_axis *along) {
    *along = at->in->along.axis == axis ? at->in->along : (chl_prune_axis){0};
    return along->count ? CHL_OK : freeze(at, at->in->along, "works along another axis");
}

static chl_status add_cut(const visit *at, chl_prune_cut_kind kind, int input,
                          chl_prune_axis along) {
    chl_prune_cut *cut = chl_arena_alloc(at->graph->arena, 1, sizeof *cut, at->error);
    if (!cut)
        return CHL_FAILED;
    *cut = (chl_prune_cut){kind, input, along, at->graph->cuts[at->index]};
    at->graph->cuts[at->index] = cut;
    at->graph->cut_count++;
    return CHL_OK;
}

/* Finds the constant behind one entry of a shape. An entry that is computed from other shapes
 * should follow by itself, which prune_groups.c checks. */
static chl_status cut_size(visit at, int input, chl_prune_axis entry) {
    for (int depth = 0; depth < CHL_PRUNE_MAX_DEPTH; depth++) {
        const chl_prune_tensor *sizes = operand(&at, input);
        if (sizes->constant && sizes->constant->integers)
            return add_cut(&at, CHL_CUT_SIZE, input, entry);
        if (sizes->node == CHL_NN_NONE || sizes->readers > 1)
            break;
        at = visit_node(at.graph, sizes->node, at.error);
        if (!chl_prune_is(at.node, " Concat Identity Cast" CHL_PRUNE_RESHAPES))
            break;
        for (input = 0; input + 1 < at.node->input_count &&
                        entry.axis >= chl_nn_shape_count(&operand(&at, input)->shape);
             input++)
            entry.axis -= (int)chl_nn_shape_count(&operand(&at, input)->shape);
    }
    return CHL_OK;
}

/* The axis of an operand that is the output's `axis`, or -1 if it is broadcast along that. */
static int broadcast_axis(const visit *at, int input, int axis) {
    const chl_nn_shape *shape = &operand(at, input)->shape;
    const int own = axis - (at->out->shape.rank - shape->rank);
    return own >= 0 && own < shape->rank && shape->sizes[own] > 1 ? own : -1;
}

/* Follows an operand back to the constants that it is made of, and cuts those. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is limited
static chl_status cut_operand(const visit *at, int input, chl_prune_axis along, int depth) {
    const chl_prune_tensor *tensor = operand(at, input);
    if (!along.count || along.axis < 0 || !*tensor->name)
        return CHL_OK;
    if (along.axis >= tensor->shape.rank || tensor->shape.sizes[along.axis] != along.count)
        return freeze(at, along, "has an operand of an unusual shape");
    if (tensor->constant)
        return add_cut(at, CHL_CUT_VALUES, input, along);
    if (tensor->node == CHL_NN_NONE)
        return freeze(at, along, "joins it to the model's input");
    if (tensor->readers > 1 || tensor->along.count || depth == CHL_PRUNE_MAX_DEPTH)
        return freeze(at, along, "joins it to a tensor that cannot be cut");
    const visit maker = visit_node(at->graph, tensor->node, at->error);
    if (chl_prune_is(maker.node, CHL_PRUNE_ELEMENTWISE) &&
        !chl_nn_node_attribute(maker.node, "axis")) {
        for (int i = 0; i < maker.node->input_count; i++)
            CHL_TRY(cut_operand(&maker, i, on_axis(along, broadcast_axis(&maker, i, along.axis)),
                                depth + 1));
        return CHL_OK;
    }
    chl_prune_axis source = {0};
    if (chl_prune_is(maker.node, " Transpose "))
        source = on_axis(along, chl_prune_source_axis(maker.node, tensor->shape.rank, along.axis));
    if (chl_prune_is(maker.node, CHL_PRUNE_RESHAPES))
        CHL_TRY(chl_prune_reshape(at->graph, &along, &tensor->shape, &maker.in->shape, &source,
                                  at->error));
    if (!source.count)
        return freeze(&maker, along, "makes an operand that cannot be cut");
    if (chl_prune_is(maker.node, " Reshape "))
        CHL_TRY(cut_size(maker, 1, along));
    return cut_operand(&maker, 0, source, depth + 1);
}

/* Makes an operand's `axis` follow the output's channels. A negative one is broadcast. */
static chl_status join(const visit *at, int input, int axis) {
    const chl_prune_axis own = operand(at, input)->along, out = at->out->along;
    if (own.count && own.axis == axis && own.count == out.count) {
        for (int i = 0; i < own.count; i++)
            chl_prune_tie(at->graph, own.channels[i], out.channels[i]);
        return CHL_OK;
    }
    CHL_TRY(freeze(at, own, "joins it to channels that lie along another axis"));
    return cut_operand(at, input, on_axis(out, axis), 0);
}

static chl_status elementwise(const visit *at) {
    if (chl_nn_node_attribute(at->node, "axis"))
        return freeze_operands(at, 0, "broadcasts as in opset 6");
    for (int i = 0; i < at->node->input_count && !at->out->along.count; i++) {
        const chl_prune_tensor *in = operand(at, i);
        at->out->along = on_axis(in->along, in->along.axis + at->out->shape.rank - in->shape.rank);
    }
    for (int i = 0; i < at->node->input_count; i++)
        CHL_TRY(join(at, i, broadcast_axis(at, i, at->out->along.axis)));
    return CHL_OK;
}

/* Normalization and pooling. Any further operands have a value for each channel. */
static chl_status channelwise(const visit *at) {
    CHL_TRY(channels_along(at, 1, &at->out->along));
    for (int i = 1; i < at->node->input_count; i++)
        CHL_TRY(join(at, i, 0));
    return CHL_OK;
}

static chl_status make_channels(const visit *at, int axis) {
    const int64_t count = at->out->shape.sizes[axis];
    if (count < 2)
        return CHL_OK;
    return chl_prune_new_channels(at->graph, axis, count, &at->out->along, at->error);
}

/* Each filter reads one channel, and goes with it. */
static chl_status depthwise(const visit *at, chl_prune_axis in) {
    if (!in.count)
        return CHL_OK;
    CHL_TRY(make_channels(at, 1));
    const chl_prune_axis out = at->out->along;
    for (int i = 0; i < out.count; i++)
        chl_prune_tie(at->graph, out.channels[i], in.channels[i / (out.count / in.count)]);
    return add_cut(at, CHL_CUT_GROUPS, CHL_NN_NONE, in);
}

/* The convolution's groups must stay equal, so all lose the same places. Gives the first of them.
 */
static chl_prune_axis tie_groups(const visit *at, chl_prune_axis along, int64_t groups) {
    const int each = along.count / (int)groups;
    for (int i = each; each && i < along.count; i++)
        chl_prune_tie(at->graph, along.channels[i], along.channels[i % each]);
    along.count = each;
    return along;
}

static chl_status convolution(const visit *at) {
    const int64_t groups = chl_prune_integer(at->node, "group", 1);
    chl_prune_axis in;
    CHL_TRY(channels_along(at, 1, &in));
    if (groups > 1 && groups == at->in->shape.sizes[1]) {
        CHL_TRY(depthwise(at, in));
    } else {
        CHL_TRY(make_channels(at, 1));
        tie_groups(at, at->out->along, groups);
        CHL_TRY(cut_operand(at, 1, tie_groups(at, in, groups), 0));
    }
    CHL_TRY(join(at, 1, 0));
    return join(at, 2, 0);
}

/* Gemm and MatMul, with the weights on the right. */
static chl_status product(const visit *at) {
    if (operand(at, 1)->shape.rank != 2 || operand(at, 1)->along.count)
        return freeze_operands(at, 0, "has no matrix of weights on its right");
    const int last = at->out->shape.rank - 1;
    const bool turned = chl_prune_integer(at->node, "transB", 0);
    chl_prune_axis in;
    CHL_TRY(channels_along(at, chl_prune_integer(at->node, "transA", 0) ? 0 : last, &in));
    CHL_TRY(make_channels(at, last));
    CHL_TRY(cut_operand(at, 1, on_axis(in, turned), 0));
    CHL_TRY(join(at, 1, !turned));
    return join(at, 2, broadcast_axis(at, 2, last));
}

static chl_status reshape(const visit *at) {
    if (!at->in->along.count)
        return CHL_OK;
    CHL_TRY(chl_prune_reshape(at->graph, &at->in->along, &at->in->shape, &at->out->shape,
                              &at->out->along, at->error));
    if (!at->out->along.count)
        return freeze(at, at->in->along, "spreads its channels over several axes");
    return chl_prune_is(at->node, " Reshape ") ? cut_size(*at, 1, at->out->along) : CHL_OK;
}

static chl_status transpose(const visit *at) {
    const int rank = at->out->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        if (chl_prune_source_axis(at->node, rank, axis) == at->in->along.axis)
            at->out->along = on_axis(at->in->along, axis);
    return CHL_OK;
}

static chl_status resize(const visit *at) {
    const chl_prune_axis along = at->in->along;
    if (!along.count || at->out->shape.sizes[along.axis] != along.count)
        return freeze(at, along, "works across its channels");
    at->out->along = along;
    return chl_nn_node_attribute(at->node, "axes") ? CHL_OK : cut_size(*at, 3, along);
}

static chl_status append_channels(const visit *at, int axis) {
    const int64_t total = at->out->shape.sizes[axis];
    if (total > CHL_PRUNE_MAX_CHANNELS)
        return freeze_operands(at, 0, "has too many channels");
    int *channels = chl_arena_alloc(at->graph->arena, (size_t)total, sizeof(int), at->error);
    if (!channels)
        return CHL_FAILED;
    at->out->along = (chl_prune_axis){axis, 0, channels};
    for (int i = 0; i < at->node->input_count; i++) {
        chl_prune_axis own = operand(at, i)->along;
        if (!own.count || own.axis != axis) {
            CHL_TRY(freeze(at, own, "joins it to channels that lie along another axis"));
            CHL_TRY(chl_prune_new_channels(at->graph, axis, operand(at, i)->shape.sizes[axis], &own,
                                           at->error));
            CHL_TRY(freeze(at, own, "takes them from a tensor that cannot be cut"));
        }
        memcpy(channels + at->out->along.count, own.channels, (size_t)own.count * sizeof(int));
        at->out->along.count += own.count;
    }
    return CHL_OK;
}

static chl_status concatenate(const visit *at) {
    const int axis = (int)chl_modulo(chl_prune_integer(at->node, "axis", 1), at->out->shape.rank);
    for (int i = 0; i < at->node->input_count && !at->out->along.count; i++)
        at->out->along = operand(at, i)->along;
    if (at->out->along.count && at->out->along.axis == axis)
        return append_channels(at, axis);
    for (int i = 0; i < at->node->input_count; i++)
        CHL_TRY(join(at, i, at->out->along.axis));
    return CHL_OK;
}

/* Integers that older operator sets have as an attribute, and newer ones as an operand. NULL if
 * they are absent or computed. */
static const chl_tensor *list_of(const visit *at, const char *name, int input) {
    const chl_attribute *attribute = chl_nn_node_attribute(at->node, name);
    const chl_tensor *list = attribute ? &attribute->value : operand(at, input)->constant;
    return list && list->integers && chl_nn_shape_count(&list->shape) ? list : NULL;
}

/* How many of the axes come before the input's channels, or -1 if those are or may be among them.
 */
static int axes_before(const visit *at, const chl_tensor *axes) {
    int before = 0;
    for (int64_t i = 0; axes && i < chl_nn_shape_count(&axes->shape); i++) {
        const int64_t axis = chl_modulo(axes->integers[i], at->in->shape.rank);
        if (axis == at->in->along.axis)
            return -1;
        before += axis < at->in->along.axis;
    }
    return axes ? before : -1;
}

/* Where the channels end up, for operators that work along some axes. -1 if they do not survive. */
static int surviving_axis(const visit *at) {
    const int axis = at->in->along.axis, rank = at->in->shape.rank;
    if (chl_prune_is(at->node, " Slice "))
        return axes_before(at, list_of(at, "axes", 3)) < 0 ? -1 : axis;
    if (chl_prune_is(at->node, " Pad ")) {
        const chl_tensor *pads = list_of(at, "pads", 1);
        const bool whole =
            pads && pads->shape.sizes[0] == (int64_t)2 * rank && !*operand(at, 3)->name;
        return whole && !pads->integers[axis] && !pads->integers[rank + axis] ? axis : -1;
    }
    if (chl_prune_is(at->node, " Softmax LogSoftmax ")) {
        const bool flattens = at->graph->model->opset < 13;
        const int64_t own =
            chl_modulo(chl_prune_integer(at->node, "axis", flattens ? 1 : -1), rank);
        return axis < own || (axis > own && !flattens) ? axis : -1;
    }
    if (chl_prune_is(at->node, " Gather ")) {
        const int64_t own = chl_modulo(chl_prune_integer(at->node, "axis", 0), rank);
        return axis == own ? -1 : axis < own ? axis : axis + at->out->shape.rank - rank;
    }
    const int before = axes_before(at, list_of(at, "axes", 1));
    return before < 0 ? -1 : at->out->shape.rank == rank ? axis : axis - before;
}

static chl_status along_axes(const visit *at) {
    const int axis = at->in->along.count ? surviving_axis(at) : -1;
    if (axis >= 0)
        at->out->along = on_axis(at->in->along, axis);
    return freeze_operands(at, axis >= 0, "works across its channels");
}

static const struct {
    const char *operators;
    chl_status (*apply)(const visit *at);
} rules[] = {
    {CHL_PRUNE_ELEMENTWISE, elementwise},
    {" BatchNormalization InstanceNormalization MaxPool AveragePool GlobalMaxPool"
     " GlobalAveragePool GlobalLpPool ",
     channelwise},
    {" Conv ", convolution},
    {" Gemm MatMul ", product},
    {CHL_PRUNE_RESHAPES, reshape},
    {" Transpose ", transpose},
    {" Resize Upsample ", resize},
    {" Concat ", concatenate},
    {" Slice Pad Softmax LogSoftmax Gather ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 ",
     along_axes},
};

static chl_status apply_rule(const visit *at) {
    if (at->out->shape.rank < 0)
        return freeze_operands(at, 0, "reads it, and is no part of the first output");
    for (int i = 1; i < at->node->output_count; i++)
        if (*at->node->outputs[i] && chl_prune_find(at->graph, at->node->outputs[i])->readers)
            return freeze_operands(at, 0, "has several outputs");
    if (chl_prune_is(at->node, " Shape "))
        return CHL_OK;
    for (size_t i = 0; i < CHL_COUNT(rules); i++)
        if (chl_prune_is(at->node, rules[i].operators))
            return rules[i].apply(at);
    return freeze_operands(at, 0, "is not an operator that pruning can follow");
}

chl_status chl_prune_trace(chl_prune_graph *graph, chl_error *error) {
    const chl_nn_model *model = graph->model;
    for (int node = 0; node < model->node_count; node++) {
        const visit at = visit_node(graph, node, error);
        CHL_TRY(apply_rule(&at));
    }
    for (int node = 0; node < model->node_count; node++) {
        const visit at = visit_node(graph, node, error);
        for (int i = 0; i < at.node->input_count; i++)
            if (operand(&at, i)->node > node)
                CHL_TRY(freeze(&at, operand(&at, i)->along, "comes before the node that makes it"));
    }
    for (int i = 0; i < model->output_count; i++)
        CHL_TRY(chl_prune_freeze(graph, &chl_prune_find(graph, model->outputs[i].name)->along,
                                 CHL_NN_NONE, "it is an output of the model", error));
    return CHL_OK;
}
