/* Memory, streams and events on NVIDIA's GPUs. */
#include "core/memory.h"
#include "core/module.h"
#include "device/gpu.h"
#include "device/partition_cuda.h"

#include <stdio.h>

/* The runtime keeps a failure until it is read, and a later launch would be blamed for it. */
static void forget(cudaError_t result) {
    if (result != cudaSuccess)
        (void)cudaGetLastError();
}

static const char *explain(cudaError_t result) {
    forget(result);
    return cudaGetErrorString(result);
}

static chl_status count_gpus(int *count, chl_error *error) {
    const cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaErrorInsufficientDriver)
        return chl_fail(error, CHL_INVALID, "no GPU: %s, which is %d.%d", explain(result),
                        CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    if (result != cudaSuccess || *count < 1)
        return chl_fail(error, CHL_INVALID, "no GPU: %s",
                        explain(result == cudaSuccess ? cudaErrorNoDevice : result));
    return CHL_OK;
}

/* The smallest green context, from cuda.h. Its multiples are valid sizes too. */
static int sm_granularity(int major) {
    if (major >= 9)
        return 8;
    return major == 8 ? 4 : 2;
}

static chl_status describe(int index, chl_gpu_info *info, chl_error *error) {
    struct cudaDeviceProp properties;
    CHL_CUDA_TRY(cudaGetDeviceProperties(&properties, index), "describe itself", error);
    *info = (chl_gpu_info){.memory_bytes = properties.totalGlobalMem,
                           .multiprocessors = properties.multiProcessorCount,
                           .sm_granularity = sm_granularity(properties.major),
                           .major = properties.major,
                           .minor = properties.minor};
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    return CHL_OK;
}

static chl_status select_gpu(int index, chl_error *error) {
    cudaError_t result = cudaSetDevice(index);
    if (result != cudaSuccess)
        return chl_fail(error, CHL_INVALID, "GPU %d cannot be used: %s", index, explain(result));
    result = chl_cuda_probe();
    if (result == cudaSuccess)
        return CHL_OK;
    const char *reason = explain(result);
    chl_gpu_info info;
    CHL_TRY(describe(index, &info, error));
    return chl_fail(error, CHL_INVALID,
                    "this build cannot run on the %s (%s); build with "
                    "-DCMAKE_CUDA_ARCHITECTURES=%d%d and a toolkit that supports it",
                    info.name, reason, info.major, info.minor);
}

static chl_status alloc(chl_space space, size_t bytes, void **memory, chl_error *error) {
    const cudaError_t result = space == CHL_SPACE_GPU
                                   ? cudaMalloc(memory, bytes)
                                   : cudaHostAlloc(memory, bytes, cudaHostAllocPortable);
    if (result == cudaSuccess)
        return CHL_OK;
    *memory = NULL;
    return chl_fail(error, CHL_FAILED, "cannot allocate %.1f MiB of %s memory: %s",
                    (double)bytes / (double)CHL_MIB, space == CHL_SPACE_GPU ? "GPU" : "pinned",
                    explain(result));
}

static void release(chl_space space, void *memory) {
    if (memory)
        forget(space == CHL_SPACE_GPU ? cudaFree(memory) : cudaFreeHost(memory));
}

static chl_status copy(const chl_array *to, const chl_array *from, void *stream, chl_error *error) {
    const size_t width = chl_array_used_row_bytes(from), rows = (size_t)from->rows;
    const size_t to_pitch = (size_t)to->row_bytes, from_pitch = (size_t)from->row_bytes;
    if (!width || !rows)
        return CHL_OK;
    const cudaError_t result =
        rows == 1 || (to_pitch == width && from_pitch == width)
            ? cudaMemcpyAsync(to->data, from->data, rows * width, cudaMemcpyDefault, stream)
            : cudaMemcpy2DAsync(to->data, to_pitch, from->data, from_pitch, width, rows,
                                cudaMemcpyDefault, stream);
    return chl_cuda_status(result, "copy", error);
}

static chl_status clear(const chl_array *rows, void *stream, chl_error *error) {
    const size_t width = chl_array_used_row_bytes(rows), pitch = (size_t)rows->row_bytes;
    if (!width || !rows->rows)
        return CHL_OK;
    const size_t bytes = (size_t)(rows->rows - 1) * pitch + width; /* padding may be cleared too */
    return chl_cuda_status(cudaMemsetAsync(rows->data, 0, bytes, stream), "clear memory", error);
}

static chl_status pin(void *memory, size_t bytes, chl_error *error) {
    return chl_cuda_status(cudaHostRegister(memory, bytes, cudaHostRegisterPortable),
                           "pin host memory", error);
}

static void unpin(void *memory) {
    forget(cudaHostUnregister(memory));
}

static chl_status stream_create(void **stream, chl_error *error) {
    cudaStream_t created;
    CHL_CUDA_TRY(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "create a stream",
                 error);
    *stream = created;
    return CHL_OK;
}

/* In CUDA's numbers the lower goes first, and an ordinary stream has the least urgent. */
static chl_status priority_levels(int *levels, chl_error *error) {
    int least, greatest;
    CHL_CUDA_TRY(cudaDeviceGetStreamPriorityRange(&least, &greatest), "list its priorities", error);
    *levels = least - greatest + 1;
    return CHL_OK;
}

static chl_status stream_create_in(const chl_gpu_place *place, void **stream, chl_error *error) {
    int least;
    CHL_CUDA_TRY(cudaDeviceGetStreamPriorityRange(&least, NULL), "list its priorities", error);
    const int priority = least - place->priority;
    if (place->partition)
        return chl_cuda_partition_stream(place->partition, priority, stream, error);
    cudaStream_t created;
    CHL_CUDA_TRY(cudaStreamCreateWithPriority(&created, cudaStreamNonBlocking, priority),
                 "create a stream", error);
    *stream = created;
    return CHL_OK;
}

static chl_status stream_wait(void *stream, void *event, chl_error *error) {
    return chl_cuda_status(cudaStreamWaitEvent(stream, event, 0), "wait for an event", error);
}

static chl_status stream_finish(void *stream, chl_error *error) {
    return chl_cuda_status(cudaStreamSynchronize(stream), "finish its work", error);
}

static void stream_destroy(void *stream) {
    if (stream)
        forget(cudaStreamDestroy(stream));
}

static chl_status event_create(void **event, chl_error *error) {
    /* A thread that waits should sleep, and leave its core to readers and writers. */
    cudaEvent_t created;
    CHL_CUDA_TRY(cudaEventCreateWithFlags(&created, cudaEventBlockingSync), "create an event",
                 error);
    *event = created;
    return CHL_OK;
}

static chl_status event_record(void *event, void *stream, chl_error *error) {
    /* Unless it is called external, a captured event only orders the graph's own nodes. */
    enum cudaStreamCaptureStatus capture;
    CHL_CUDA_TRY(cudaStreamIsCapturing(stream, &capture), "record an event", error);
    const unsigned flags =
        capture == cudaStreamCaptureStatusNone ? cudaEventRecordDefault : cudaEventRecordExternal;
    return chl_cuda_status(cudaEventRecordWithFlags(event, stream, flags), "record an event",
                           error);
}

static chl_status event_finish(void *event, chl_error *error) {
    return chl_cuda_status(cudaEventSynchronize(event), "finish its work", error);
}

static chl_status event_query(void *event, bool *finished, chl_error *error) {
    const cudaError_t result = cudaEventQuery(event);
    *finished = result == cudaSuccess;
    if (result != cudaErrorNotReady)
        return chl_cuda_status(result, "finish its work", error);
    forget(result);
    return CHL_OK;
}

static chl_status event_seconds(void *from, void *to, double *seconds, chl_error *error) {
    float milliseconds;
    CHL_CUDA_TRY(cudaEventElapsedTime(&milliseconds, from, to), "time its work", error);
    *seconds = milliseconds * 1e-3;
    return CHL_OK;
}

static void event_destroy(void *event) {
    if (event)
        forget(cudaEventDestroy(event));
}

static chl_status capture_begin(void *stream, chl_error *error) {
    return chl_cuda_status(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
                           "capture a graph", error);
}

static chl_status capture_end(void *stream, void **graph, chl_error *error) {
    cudaGraph_t captured;
    CHL_CUDA_TRY(cudaStreamEndCapture(stream, &captured), "capture a graph", error);
    cudaGraphExec_t ready;
    const cudaError_t result = cudaGraphInstantiate(&ready, captured, 0);
    forget(cudaGraphDestroy(captured));
    CHL_CUDA_TRY(result, "prepare a graph", error);
    *graph = ready;
    /* Otherwise the first launch pays for this. */
    return chl_cuda_status(cudaGraphUpload(ready, stream), "prepare a graph", error);
}

static chl_status graph_nodes(void *stream, int *nodes, chl_error *error) {
    enum cudaStreamCaptureStatus capture;
    cudaGraph_t graph = NULL;
#if CUDART_VERSION >= 13000
    cudaError_t result = cudaStreamGetCaptureInfo(stream, &capture, NULL, &graph, NULL, NULL, NULL);
#else
    cudaError_t result = cudaStreamGetCaptureInfo(stream, &capture, NULL, &graph, NULL, NULL);
#endif
    size_t count = 0;
    if (result == cudaSuccess)
        result = cudaGraphGetNodes(graph, NULL, &count);
    *nodes = (int)count;
    return chl_cuda_status(result, "count a graph's nodes", error);
}

static chl_status graph_launch(void *graph, void *stream, chl_error *error) {
    return chl_cuda_status(cudaGraphLaunch(graph, stream), "launch a graph", error);
}

static void graph_destroy(void *graph) {
    if (graph)
        forget(cudaGraphExecDestroy(graph));
}

CHL_MODULE_EXPORT const chl_gpu chl_cuda_gpu = {
    .count = count_gpus,
    .describe = describe,
    .select = select_gpu,
    .alloc = alloc,
    .free = release,
    .copy = copy,
    .clear = clear,
    .pin = pin,
    .unpin = unpin,
    .stream_create = stream_create,
    .stream_wait = stream_wait,
    .stream_finish = stream_finish,
    .stream_destroy = stream_destroy,
    .partitions_create = chl_cuda_partitions_create,
    .partition_destroy = chl_cuda_partition_destroy,
    .priority_levels = priority_levels,
    .stream_create_in = stream_create_in,
    .event_create = event_create,
    .event_record = event_record,
    .event_finish = event_finish,
    .event_query = event_query,
    .event_seconds = event_seconds,
    .event_destroy = event_destroy,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .graph_nodes = graph_nodes,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
};
