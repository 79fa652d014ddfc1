#include "device/context.h"

#include "core/memory.h"

#include <omp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

chl_status chl_context_create(chl_context *context, const chl_device *device, size_t scratch_bytes,
                              chl_error *error) {
    *context = (chl_context){.device = *device};
    if (device->gpu) {
        CHL_TRY(device->gpu->select(device->index, error));
        return device->place.partition || device->place.priority
                   ? device->gpu->stream_create_in(&device->place, &context->stream, error)
                   : device->gpu->stream_create(&context->stream, error);
    }
    context->scratch_bytes = chl_round_up(scratch_bytes, CHL_ALIGNMENT);
    context->scratch = chl_alloc((size_t)device->threads, context->scratch_bytes, error);
    return context->scratch ? CHL_OK : CHL_FAILED;
}

void chl_context_destroy(chl_context *context) {
    if (context->stream) {
        context->device.gpu->stream_finish(context->stream, NULL);
        context->device.gpu->stream_destroy(context->stream);
    }
    chl_free(context->scratch);
    *context = (chl_context){0};
}

static bool is_wanted(const chl_context *context) {
    const atomic_bool *abandoned = context->device.abandoned;
    return !abandoned || !atomic_load(abandoned);
}

void chl_parallel_for(const chl_context *context, int64_t count, chl_task *task, const void *job) {
    if (context->services && context->services->share) {
        context->services->share(context, count, task, job);
        return;
    }
    /* OpenMP would allocate a team of one for this, every time. */
    if (count == 1 || context->device.threads == 1) {
        for (int64_t item = 0; item < count && is_wanted(context); item++)
            task(job, item, context->scratch);
        return;
    }
    /* Neighbouring items share cache lines and pages, so each worker takes a run of them; runs are
     * handed out on demand, because readers and writers take cores away from time to time. */
#pragma omp parallel for num_threads(context->device.threads)                                      \
    schedule(dynamic, 1 + count / 16 / context->device.threads)
    for (int64_t item = 0; item < count; item++)
        if (is_wanted(context))
            task(job, item,
                 context->scratch + (size_t)omp_get_thread_num() * context->scratch_bytes);
}

void *chl_context_stream(const chl_context *context) {
    return context->stream;
}

double chl_context_now_s(const chl_context *context) {
    return context->services ? context->services->now_s(context) : 0;
}

bool chl_context_paced(const chl_context *context) {
    return context->paced;
}

double chl_context_deadline_s(const chl_context *context) {
    return context->deadline_s;
}

bool chl_context_stopping(const chl_context *context) {
    return context->services && context->services->stopping(context);
}

void chl_context_stop(const chl_context *context) {
    if (context->services)
        context->services->stop(context);
}

void chl_context_warn(const chl_context *context, const char *text) {
    if (context->services)
        context->services->warn(context, text);
}

bool chl_context_misread(const chl_context *context, bool found) {
    return context->services && context->services->misread(context, found);
}

void chl_context_warnf(const chl_context *context, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    chl_context_warn(context, text);
}
