/* What an operator runs with: a stream on a GPU, or workers and their scratch on the CPU. */
#ifndef CHL_DEVICE_CONTEXT_H
#define CHL_DEVICE_CONTEXT_H

#include "device/device.h"

/* What a running pipeline does for its stages. Each function gets the context that asked. */
typedef struct chl_services {
    /* Runs a loop on the stage's own workers. NULL leaves it to OpenMP. */
    void (*share)(const chl_context *context, int64_t count, chl_task *task, const void *job);
    double (*now_s)(const chl_context *context);
    bool (*stopping)(const chl_context *context);
    void (*stop)(const chl_context *context);
    void (*warn)(const chl_context *context, const char *text);
    bool (*misread)(const chl_context *context, bool found);
} chl_services;

struct chl_context {
    chl_device device;
    void *stream;         /* a cudaStream_t; NULL on the CPU */
    char *scratch;        /* device.threads blocks */
    size_t scratch_bytes; /* of each */
    /* All zero outside a pipeline, and set before the back end's `create` in one: */
    const chl_services *services;
    void *owner; /* the services' own */
    bool paced;  /* frames come in real time */
    double deadline_s;
};

/* Selects the device for the calling thread. Destroy the context even if this fails. */
chl_status chl_context_create(chl_context *context, const chl_device *device, size_t scratch_bytes,
                              chl_error *error);

/* Accepts a zeroed context. Waits for the stream's work. */
void chl_context_destroy(chl_context *context);

/* Whether a source has warned that it probably reads its data wrongly, which `found` says now. What
 * later stages would find wrong with the samples is then only a symptom of that. */
bool chl_context_misread(const chl_context *context, bool found);

/* As chl_context_warn. */
void chl_context_warnf(const chl_context *context, const char *format, ...) CHL_PRINTF(2, 3);

#endif
