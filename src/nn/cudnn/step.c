/* What a layer enqueues. Around a library's call, that may be a transposition and the epilogue. */
#include "nn/cudnn/step.h"

#include "core/memory.h"
#include "nn/cudnn/binary.h"

static chl_status launched(cudaError_t result, chl_error *error) {
    return chl_cuda_status(result, "start a network's layer", error);
}

chl_nn_epilogue chl_nn_step_epilogue(const chl_nn_step *step, const chl_nn_operands *operands) {
    const chl_nn_layer *layer = step->layer;
    chl_nn_epilogue made = {.addend_last = step->last.addend,
                            .out_last = step->last.output,
                            .activation = layer->activation};
    if (layer->kind == CHL_LAYER_PRODUCT) {
        made.batch = 1;
        made.channels = (int)layer->product.columns;
        made.positions = (int)(layer->product.batch * layer->product.rows);
    } else {
        const bool pools = layer->kind == CHL_LAYER_POOLING;
        const chl_nn_window *window = pools ? &layer->pooling.window : &layer->convolution.window;
        made.batch = (int)window->batch;
        made.channels = (int)(pools ? window->channels : layer->convolution.filters);
        made.positions = (int)chl_nn_volume(window->out);
    }
    if (operands) {
        made.bias = operands->in[CHL_NN_BIAS];
        made.addend = operands->in[CHL_NN_ADDEND];
        made.out = operands->out;
    }
    return made;
}

static bool wants_last(const chl_nn_step *step) {
    return step->method->layout == CHL_NN_CHANNELS_LAST;
}

static bool must_turn(const chl_nn_step *step, bool last) {
    return step->method->layout != CHL_NN_ANY_LAYOUT && last != wants_last(step);
}

static size_t image_bytes(int64_t batch, int64_t channels, int64_t positions) {
    return chl_round_up((size_t)(batch * channels * positions) * sizeof(float), CHL_NN_ALIGNMENT);
}

/* The scratch holds the input and the sums, if their layouts are not the method's, and then what
 * the method asked for. */
static size_t turned_input_bytes(const chl_nn_step *step) {
    const chl_nn_window *window = &step->layer->convolution.window;
    return must_turn(step, step->last.input)
               ? image_bytes(window->batch, window->channels, chl_nn_volume(window->in))
               : 0;
}

static size_t turned_sums_bytes(const chl_nn_step *step) {
    const chl_nn_epilogue out = chl_nn_step_epilogue(step, NULL);
    return must_turn(step, out.out_last) ? image_bytes(out.batch, out.channels, out.positions) : 0;
}

/* Copies an image into the method's layout, from the other. */
static chl_status turn(const chl_nn_step *step, chl_nn_epilogue to, const float *from,
                       chl_error *error) {
    to.out_last = wants_last(step);
    return launched(chl_nn_launch_epilogue(&to, from, !to.out_last, 1, step->bench->stream), error);
}

static chl_status turn_weights(chl_nn_step *step, const float *weights, chl_error *error) {
    const chl_nn_convolution *convolution = &step->layer->convolution;
    chl_nn_epilogue to = {.batch = (int)convolution->filters,
                          .channels = (int)(convolution->window.channels / convolution->groups),
                          .positions = (int)chl_nn_volume(convolution->window.taps)};
    CHL_CUDA_TRY(cudaMalloc((void **)&to.out, image_bytes(to.batch, to.channels, to.positions)),
                 "allocate a layer's weights", error);
    step->turned_weights = to.out;
    return turn(step, to, weights, error);
}

static void close_method(chl_nn_step *step) {
    if (step->state)
        step->method->calls->close(step->state);
    step->state = NULL;
}

chl_status chl_nn_step_open(chl_nn_step *step, const chl_nn_method *method,
                            const chl_nn_operands *operands, int *variants, chl_error *error) {
    close_method(step);
    step->method = method;
    *variants = 0;
    const bool adds = step->layer->in[CHL_NN_ADDEND] != CHL_NN_NONE;
    if (method->fused &&
        (must_turn(step, step->last.output) || (adds && must_turn(step, step->last.addend))))
        return CHL_OK;
    CHL_TRY(method->calls->open(step, variants, error));
    if (*variants && method->kind == CHL_LAYER_CONVOLUTION && wants_last(step) &&
        !step->turned_weights)
        return turn_weights(step, operands->in[CHL_NN_WEIGHTS], error);
    return CHL_OK;
}

bool chl_nn_step_select(chl_nn_step *step, int variant) {
    size_t bytes = 0;
    step->variant = variant;
    if (step->method->calls->select && !step->method->calls->select(step, &bytes))
        return false;
    step->scratch_bytes = turned_input_bytes(step) + turned_sums_bytes(step) + bytes;
    return bytes <= CHL_NN_MAX_SCRATCH_BYTES;
}

static chl_status enqueue_method(const chl_nn_step *step, chl_nn_call call, chl_error *error) {
    if (step->turned_weights && wants_last(step))
        call.weights = step->turned_weights;
    if (turned_input_bytes(step)) {
        const chl_nn_window *window = &step->layer->convolution.window;
        const chl_nn_epilogue to = {.batch = (int)window->batch,
                                    .channels = (int)window->channels,
                                    .positions = (int)chl_nn_volume(window->in),
                                    .out = (float *)call.scratch};
        CHL_TRY(turn(step, to, call.input, error));
        call.input = to.out;
        call.scratch += turned_input_bytes(step);
    }
    const chl_nn_epilogue epilogue = call.epilogue;
    if (turned_sums_bytes(step)) {
        call.epilogue.out = (float *)call.scratch;
        call.scratch += turned_sums_bytes(step);
    }
    CHL_TRY(step->method->calls->enqueue(step, &call, error));
    const float *sums = call.epilogue.out;
    if (step->method->fused || (sums == epilogue.out && !epilogue.bias && !epilogue.addend &&
                                epilogue.activation.function == CHL_NN_IDENTITY))
        return CHL_OK;
    return launched(chl_nn_launch_epilogue(&epilogue, sums, wants_last(step), 1, call.stream),
                    error);
}

static chl_nn_call call_of(const chl_nn_step *step, const chl_nn_operands *operands) {
    return (chl_nn_call){.input = operands->in[CHL_NN_INPUT],
                         .weights = operands->in[CHL_NN_WEIGHTS],
                         .input_last = step->last.input,
                         .epilogue = chl_nn_step_epilogue(step, operands),
                         .scratch = step->bench->scratch,
                         .stream = step->bench->stream};
}

chl_status chl_nn_step_enqueue(const chl_nn_step *step, const chl_nn_operands *operands,
                               chl_error *error) {
    const chl_nn_layer *layer = step->layer;
    cudaStream_t stream = step->bench->stream;
    switch (layer->kind) {
    case CHL_LAYER_CONVOLUTION:
    case CHL_LAYER_PRODUCT:
        return enqueue_method(step, call_of(step, operands), error);
    case CHL_LAYER_POOLING: {
        const chl_nn_call call = call_of(step, operands);
        return launched(chl_nn_launch_pooling(&layer->pooling, &call), error);
    }
    case CHL_LAYER_MAP:
        return launched(chl_nn_launch_map(layer, operands->in, operands->out, stream), error);
    case CHL_LAYER_ALONG:
        return launched(chl_nn_launch_along(&layer->along, operands->in, operands->out, stream),
                        error);
    case CHL_LAYER_BINARY:
        return chl_nn_binary_launch(layer, operands->in, operands->out, stream, error);
    }
    return chl_fail(error, CHL_INVALID, "a GPU cannot run the layer %s", layer->name);
}

void chl_nn_step_release(chl_nn_step *step) {
    close_method(step);
    if (step->turned_weights)
        chl_cuda_status(cudaFree(step->turned_weights), "free memory", NULL);
}

chl_status chl_nn_step_capture(const chl_nn_step *step, const chl_nn_operands *operands,
                               int repeats, cudaGraph_t *graph, chl_error *error) {
    cudaStream_t stream = step->bench->stream;
    *graph = NULL;
    CHL_CUDA_TRY(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
                 "capture a graph", error);
    chl_status status = CHL_OK;
    for (int i = 0; i < repeats && status == CHL_OK; i++)
        status = chl_nn_step_enqueue(step, operands, error);
    const chl_status ended = chl_cuda_status(cudaStreamEndCapture(stream, graph), "capture a graph",
                                             status == CHL_OK ? error : NULL);
    if (status != CHL_OK && *graph) {
        cudaGraphDestroy(*graph);
        *graph = NULL;
    }
    return status == CHL_OK ? ended : status;
}

chl_status chl_nn_bench_resize(chl_nn_bench *bench, size_t scratch_bytes, chl_error *error) {
    char *old = bench->scratch;
    if (scratch_bytes == bench->scratch_bytes)
        return CHL_OK;
    bench->scratch = NULL;
    bench->scratch_bytes = 0;
    if (old)
        CHL_CUDA_TRY(cudaFree(old), "free memory", error);
    if (scratch_bytes)
        CHL_CUDA_TRY(cudaMalloc((void **)&bench->scratch, scratch_bytes),
                     "allocate a network's scratch", error);
    bench->scratch_bytes = scratch_bytes;
    return CHL_OK;
}
