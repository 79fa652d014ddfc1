/* What an operator runs with: a stream on a GPU, or workers and their scratch on the CPU. */
#ifndef CHL_DEVICE_CONTEXT_H
#define CHL_DEVICE_CONTEXT_H

#include "device/device.h"

typedef struct chl_context {
    chl_device device;
    void *stream;         /* a cudaStream_t; NULL on the CPU */
    char *scratch;        /* device.threads blocks */
    size_t scratch_bytes; /* of each */
} chl_context;

/* Selects the device for the calling thread. Destroy the context even if this fails. */
chl_status chl_context_create(chl_context *context, const chl_device *device, size_t scratch_bytes,
                              chl_error *error);

/* Accepts a zeroed context. Waits for the stream's work. */
void chl_context_destroy(chl_context *context);

/* One item of a loop. `scratch` is aligned, and belongs to the worker for the call. */
typedef void chl_task(const void *job, int64_t item, void *scratch);

/* Runs the items [0, count) on the context's workers, in any order, and waits for them all. */
void chl_parallel_for(const chl_context *context, int64_t count, chl_task *task, const void *job);

#endif
