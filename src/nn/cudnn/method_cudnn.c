/* Convolutions through cuDNN's graph interface, the one that says which engines round their
 * operands, add in no fixed order, or take seconds to compile. The variants are the first engines
 * that its heuristics suggest and that do none of this. */
#include "nn/cudnn/step.h"

#include "core/memory.h"

#include <cudnn.h>

enum { MOST_VARIANTS = 8, MOST_SUGGESTIONS = 128, MOST_PARTS = 24, MOST_AXES = 2 + CHL_NN_AXES };

/* The tensors' identifiers. Those before SUMS are in memory, and the others only in the graph. */
enum { INPUT = 1, WEIGHTS, OUTPUT, BIAS, ADDEND, SUMS, ADDED, BIASED };

typedef cudnnBackendDescriptor_t descriptor;

typedef struct convolver {
    descriptor parts[MOST_PARTS]; /* of the graph, in the order of their making */
    descriptor variants[MOST_VARIANTS], plan;
    int part_count, variant_count;
} convolver;

typedef struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} attribute;

#define LINK(name, target) ((attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &(target)})
#define INTEGERS(name, count, values) ((attribute){name, CUDNN_TYPE_INT64, count, values})

static const cudnnDataType_t fp32 = CUDNN_DATA_FLOAT;
static const float zero = 0, one = 1;

static chl_status check(cudnnStatus_t result, const char *doing, chl_error *error) {
    if (result == CUDNN_STATUS_SUCCESS)
        return CHL_OK;
    return chl_fail(error, CHL_FAILED, "cuDNN cannot %s: %s", doing, cudnnGetErrorString(result));
}

static void discard(descriptor made) {
    if (made)
        cudnnBackendDestroyDescriptor(made);
}

/* NULL if cuDNN refuses it, or one of its links is NULL. */
static descriptor make(cudnnBackendDescriptorType_t type, const attribute *list, size_t count) {
    descriptor made;
    if (cudnnBackendCreateDescriptor(type, &made))
        return NULL;
    bool refused = false;
    for (const attribute *each = list; each < list + count && !refused; each++)
        refused = (each->type == CUDNN_TYPE_BACKEND_DESCRIPTOR && !*(descriptor *)each->values) ||
                  cudnnBackendSetAttribute(made, each->name, each->type, each->count, each->values);
    if (!refused && !cudnnBackendFinalize(made))
        return made;
    discard(made);
    return NULL;
}

static descriptor add_part(const chl_nn_step *step, cudnnBackendDescriptorType_t type,
                           const attribute *list, size_t count) {
    convolver *self = step->state;
    return self->parts[self->part_count++] = make(type, list, count);
}

/* cuDNN has its best engines for two axes. */
static int first_axis(const chl_nn_step *step) {
    const chl_nn_window *window = &step->layer->convolution.window;
    return window->in[0] == 1 && window->taps[0] == 1 && !window->before[0] && window->out[0] == 1;
}

static descriptor add_tensor(const chl_nn_step *step, int64_t id, int64_t batch, int64_t channels,
                             const int64_t extent[CHL_NN_AXES]) {
    const int first = first_axis(step), rank = MOST_AXES - first;
    const bool last = step->method->layout == CHL_NN_CHANNELS_LAST, is_virtual = id >= SUMS;
    int64_t sizes[MOST_AXES] = {batch, channels}, steps[MOST_AXES], next = last ? channels : 1;
    for (int axis = rank - 1; axis >= 2; axis--) {
        sizes[axis] = extent[first + axis - 2];
        steps[axis] = next;
        next *= sizes[axis];
    }
    steps[1] = last ? 1 : next;
    steps[0] = last ? next : next * channels;
    const int64_t alignment = 16;
    const attribute list[] = {{CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &fp32},
                              {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual},
                              INTEGERS(CUDNN_ATTR_TENSOR_DIMENSIONS, rank, sizes),
                              INTEGERS(CUDNN_ATTR_TENSOR_STRIDES, rank, steps),
                              INTEGERS(CUDNN_ATTR_TENSOR_UNIQUE_ID, 1, &id),
                              INTEGERS(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1, &alignment)};
    return add_part(step, CUDNN_BACKEND_TENSOR_DESCRIPTOR, list, CHL_COUNT(list));
}

static descriptor add_like_output(const chl_nn_step *step, int64_t id) {
    const chl_nn_convolution *layer = &step->layer->convolution;
    return add_tensor(step, id, layer->window.batch, layer->filters, layer->window.out);
}

static descriptor add_window(const chl_nn_step *step) {
    const chl_nn_window *window = &step->layer->convolution.window;
    const int64_t first = first_axis(step), axes = CHL_NN_AXES - first;
    /* Few engines take uneven padding, so it is made even where that gives the same outputs. */
    int64_t after[CHL_NN_AXES];
    for (int axis = 0; axis < CHL_NN_AXES; axis++) {
        const int64_t reach = (window->taps[axis] - 1) * window->dilation[axis] + 1;
        const int64_t slack = window->in[axis] + 2 * window->before[axis] - reach;
        const bool same = slack >= 0 && slack / window->stride[axis] + 1 == window->out[axis];
        after[axis] = same ? window->before[axis] : window->after[axis];
    }
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const attribute list[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &fp32},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        INTEGERS(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 1, &axes),
        INTEGERS(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, axes, window->stride + first),
        INTEGERS(CUDNN_ATTR_CONVOLUTION_DILATIONS, axes, window->dilation + first),
        INTEGERS(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, axes, window->before + first),
        INTEGERS(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, axes, after + first)};
    return add_part(step, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, list, CHL_COUNT(list));
}

static descriptor add_convolution(const chl_nn_step *step, descriptor out) {
    const chl_nn_convolution *layer = &step->layer->convolution;
    const chl_nn_window *sizes = &layer->window;
    descriptor input = add_tensor(step, INPUT, sizes->batch, sizes->channels, sizes->in);
    descriptor weights =
        add_tensor(step, WEIGHTS, layer->filters, sizes->channels / layer->groups, sizes->taps);
    descriptor window = add_window(step);
    const attribute list[] = {
        LINK(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input),
        LINK(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weights),
        LINK(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, out),
        LINK(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window),
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1, &one},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 1, &zero}};
    return add_part(step, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, list,
                    CHL_COUNT(list));
}

/* out = mode(x, scale y), or without a scale mode(x). */
static descriptor add_pointwise(const chl_nn_step *step, cudnnPointwiseMode_t mode, descriptor x,
                                const float *scale, descriptor y, descriptor out) {
    const attribute kind[] = {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode},
                              {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, 1, &fp32}};
    descriptor how = add_part(step, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, kind, CHL_COUNT(kind));
    const attribute list[] = {LINK(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, how),
                              LINK(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x),
                              LINK(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out),
                              LINK(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, y),
                              {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1, scale}};
    return add_part(step, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, list, scale ? 5 : 3);
}

/* The precompiled engines fuse exactly this chain. An addend that is scaled by 0 is not read. */
static void add_fused(const chl_nn_step *step, descriptor operations[4]) {
    const bool adds = step->layer->in[CHL_NN_ADDEND] != CHL_NN_NONE;
    descriptor sums = add_like_output(step, SUMS), added = add_like_output(step, ADDED);
    descriptor biased = add_like_output(step, BIASED), addend = add_like_output(step, ADDEND);
    descriptor bias =
        add_tensor(step, BIAS, 1, step->layer->convolution.filters, (int64_t[]){1, 1, 1});
    operations[0] = add_convolution(step, sums);
    operations[1] =
        add_pointwise(step, CUDNN_POINTWISE_ADD, sums, adds ? &one : &zero, addend, added);
    operations[2] = add_pointwise(step, CUDNN_POINTWISE_ADD, added, &one, bias, biased);
    operations[3] = add_pointwise(step, CUDNN_POINTWISE_RELU_FWD, biased, NULL, NULL,
                                  add_like_output(step, OUTPUT));
}

static descriptor add_heuristics(const chl_nn_step *step) {
    descriptor operations[4];
    const int count = step->method->fused ? 4 : 1;
    if (step->method->fused)
        add_fused(step, operations);
    else
        operations[0] = add_convolution(step, add_like_output(step, OUTPUT));
    for (int i = 0; i < count; i++)
        if (!operations[i])
            return NULL;
    const attribute whole[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &step->bench->handles->cudnn},
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, operations}};
    descriptor graph =
        add_part(step, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, whole, CHL_COUNT(whole));
    const cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
    const attribute list[] = {LINK(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph),
                              {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode}};
    return add_part(step, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, list, CHL_COUNT(list));
}

/* An engine's notes of one kind, as a bit for each. All are set if they cannot be read. */
static uint64_t notes_of(descriptor engine, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type) {
    int notes[64];
    int64_t count = 0;
    if (cudnnBackendGetAttribute(engine, name, type, CHL_COUNT(notes), &count, notes))
        return UINT64_MAX;
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++)
        bits |= (uint64_t)1 << notes[i] % 64;
    return bits;
}

static bool is_acceptable(descriptor suggestion, chl_nn_precision precision) {
    /* Transforms larger than Winograd's smallest lose digits. */
    uint64_t unwanted =
        1 << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC | 1 << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS |
        1 << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION | 1 << CUDNN_NUMERICAL_NOTE_FFT |
        1 << CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6 | 1 << CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13;
    if (precision == CHL_NN_FP32)
        unwanted |= 1 << CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    descriptor engine;
    int64_t count;
    if (cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine))
        return false;
    const bool acceptable =
        !cudnnBackendGetAttribute(suggestion, CUDNN_ATTR_ENGINECFG_ENGINE,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) &&
        !(notes_of(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE) &
          unwanted) &&
        !(notes_of(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE) &
          1 << CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
    discard(engine);
    return acceptable;
}

static void find_variants(const chl_nn_step *step, descriptor heuristics) {
    convolver *self = step->state;
    descriptor suggestions[MOST_SUGGESTIONS];
    int64_t room = 0, count = 0;
    while (room < MOST_SUGGESTIONS &&
           !cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &suggestions[room]))
        room++;
    if (cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &count, suggestions))
        count = 0;
    for (int i = 0; i < room; i++)
        if (i < count && self->variant_count < MOST_VARIANTS &&
            is_acceptable(suggestions[i], step->bench->precision))
            self->variants[self->variant_count++] = suggestions[i];
        else
            discard(suggestions[i]);
}

static bool applies(const chl_nn_step *step) {
    if (step->method->fused &&
        (step->layer->in[CHL_NN_BIAS] == CHL_NN_NONE || !chl_nn_is_relu(step->layer->activation)))
        return false;
    /* Tensor cores gain so much from channels-last that it can pay for two transpositions. */
    return step->method->layout == CHL_NN_CHANNELS_LAST ? step->bench->precision == CHL_NN_TF32
                                                        : !step->last.input || !step->last.output;
}

static chl_status open_cudnn(chl_nn_step *step, int *variants, chl_error *error) {
    if (!applies(step))
        return CHL_OK;
    chl_nn_handles *handles = step->bench->handles;
    if (!handles->cudnn)
        CHL_TRY(check(cudnnCreate(&handles->cudnn), "start", error));
    CHL_TRY(check(cudnnSetStream(handles->cudnn, step->bench->stream), "take a stream", error));
    convolver *self = step->state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    descriptor heuristics = add_heuristics(step);
    if (heuristics)
        find_variants(step, heuristics);
    *variants = self->variant_count;
    return CHL_OK;
}

static bool select_cudnn(chl_nn_step *step, size_t *scratch_bytes) {
    convolver *self = step->state;
    const attribute list[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &step->bench->handles->cudnn},
        LINK(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, self->variants[step->variant])};
    discard(self->plan);
    self->plan = make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, list, CHL_COUNT(list));
    int64_t bytes, count;
    if (!self->plan ||
        cudnnBackendGetAttribute(self->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                 CUDNN_TYPE_INT64, 1, &count, &bytes))
        return false;
    *scratch_bytes = (size_t)bytes;
    return true;
}

static chl_status enqueue_cudnn(const chl_nn_step *step, const chl_nn_call *call,
                                chl_error *error) {
    const convolver *self = step->state;
    const chl_nn_epilogue *end = &call->epilogue;
    const int64_t ids[] = {INPUT, WEIGHTS, OUTPUT, BIAS, ADDEND};
    const int64_t count = step->method->fused ? 5 : 3;
    const void *data[] = {call->input, call->weights, end->out, end->bias,
                          end->addend ? end->addend : end->out};
    const attribute list[] = {
        INTEGERS(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, count, ids),
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count, data},
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &call->scratch}};
    descriptor addresses = make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, list, CHL_COUNT(list));
    const cudnnStatus_t result =
        addresses ? cudnnBackendExecute(step->bench->handles->cudnn, self->plan, addresses)
                  : CUDNN_STATUS_BAD_PARAM;
    discard(addresses);
    return check(result, "start a convolution", error);
}

static void close_cudnn(void *state) {
    convolver *self = state;
    discard(self->plan);
    while (self->variant_count)
        discard(self->variants[--self->variant_count]);
    while (self->part_count)
        discard(self->parts[--self->part_count]);
    chl_free(self);
}

const chl_nn_method_calls chl_nn_cudnn_calls = {open_cudnn, select_cudnn, enqueue_cudnn,
                                                close_cudnn};
