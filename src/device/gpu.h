/* What the CUDA module offers the runtime: memory, streams and events. */
#ifndef CHL_DEVICE_GPU_H
#define CHL_DEVICE_GPU_H

#include "core/array.h"

#define CHL_CUDA_MODULE "cuda"
#define CHL_CUDA_PACKAGE "the CUDA toolkit, 12.4 or later"

typedef enum chl_space {
    CHL_SPACE_HOST,
    CHL_SPACE_PINNED, /* host memory that a GPU can copy to and from while it computes */
    CHL_SPACE_GPU,
} chl_space;

typedef struct chl_gpu_info {
    char name[256];
    size_t memory_bytes;
    int multiprocessors;
    int major, minor; /* compute capability */
} chl_gpu_info;

/* Streams and events are CUDA's own handles. Calls act on the GPU that the calling thread has
 * selected. Those that free or destroy accept NULL. */
typedef struct chl_gpu {
    /* Gives at least 1, or CHL_INVALID with the reason: no GPU, a driver too old. */
    chl_status (*count)(int *count, chl_error *error);
    chl_status (*describe)(int index, chl_gpu_info *info, chl_error *error);
    chl_status (*select)(int index, chl_error *error);

    /* Pinned or GPU memory, not zeroed. */
    chl_status (*alloc)(chl_space space, size_t bytes, void **memory, chl_error *error);
    void (*free)(chl_space space, void *memory);
    /* Enqueues a copy of the used bytes of the rows of `from`, between any two spaces. */
    chl_status (*copy)(const chl_array *to, const chl_array *from, void *stream, chl_error *error);
    /* Enqueues zeros for them. */
    chl_status (*clear)(const chl_array *rows, void *stream, chl_error *error);
    /* Makes someone else's host memory pinned, until `unpin`. */
    chl_status (*pin)(void *memory, size_t bytes, chl_error *error);
    void (*unpin)(void *memory);

    chl_status (*stream_create)(void **stream, chl_error *error);
    chl_status (*stream_wait)(void *stream, void *event, chl_error *error);
    chl_status (*stream_finish)(void *stream, chl_error *error);
    void (*stream_destroy)(void *stream);

    /* An event that was never recorded counts as finished. */
    chl_status (*event_create)(void **event, chl_error *error);
    chl_status (*event_record)(void *event, void *stream, chl_error *error);
    chl_status (*event_finish)(void *event, chl_error *error);
    chl_status (*event_seconds)(void *from, void *to, double *seconds, chl_error *error);
    void (*event_destroy)(void *event);

    /* What the thread enqueues on the stream between the first two calls, events included, is not
     * run but kept as a graph. End every capture that began. */
    chl_status (*capture_begin)(void *stream, chl_error *error);
    chl_status (*capture_end)(void *stream, void **graph, chl_error *error);
    chl_status (*graph_launch)(void *graph, void *stream, chl_error *error);
    void (*graph_destroy)(void *graph);
} chl_gpu;

/* The module exports its table as `const chl_gpu chl_cuda_gpu`. */

#endif
