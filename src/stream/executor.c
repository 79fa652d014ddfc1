#include "stream/executor.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "stream/instance.h"
#include "stream/ring.h"

#include <stdatomic.h>
#include <string.h>

typedef struct worker {
    chl_executor *executor;
    chl_instance instance;
    chl_ring *in, out; /* a source has no `in`, and a sink's `out` stays zeroed */
    pthread_t thread;
} worker;

struct chl_executor {
    const chl_schedule *schedule;
    chl_device device;
    chl_report *report;
    worker workers[CHL_MAX_STEPS];
    atomic_int status; /* of the first step to fail, which alone writes `error` */
    chl_error error;
};

/* Starts `frame` with the rows that it shares with `previous`, which may be in the same slot. */
static int64_t carry_overlap(const chl_frame *previous, const chl_frame *frame) {
    const int64_t skipped = frame->first_row - previous->first_row;
    const int64_t shared = chl_max(previous->fields[CHL_FIELD_SAMPLES].rows - skipped, 0);
    for (int field = 0; field < CHL_FIELDS && shared; field++)
        if (frame->fields[field].type)
            memmove(frame->fields[field].data, chl_array_row(&previous->fields[field], skipped),
                    (size_t)(shared * frame->fields[field].row_bytes));
    return shared;
}

/* A reader gives each row once, in order; the overlap comes from the frame before. */
static chl_status read_rows(chl_instance *reader, const chl_frame *previous, const chl_frame *frame,
                            chl_error *error) {
    const int64_t rows = frame->fields[CHL_FIELD_SAMPLES].rows,
                  shared = carry_overlap(previous, frame);
    const chl_frame fresh =
        chl_frame_rows(frame, shared, rows - shared, &reader->step->layout.out->grid);
    return rows > shared ? reader->backend->execute(reader->state, &reader->context, NULL, &fresh,
                                                    NULL, error)
                         : CHL_OK;
}

/* `in` is NULL for a source that computes. */
static chl_status process(worker *self, const chl_slot *in, chl_slot *out, chl_error *error) {
    const chl_context *context = &self->instance.context;
    /* The slot's parameter block is about to be rewritten, and the GPU may not have fetched it. */
    if (context->stream && self->instance.parameters)
        CHL_TRY(context->device.gpu->event_finish(out->written, error));
    void *const *slices = self->out.link->sliced ? out->slices : NULL;
    if (in && self->in->link->sliced)
        slices = in->slices;
    return chl_instance_process(&self->instance, in ? &in->frame : NULL, &out->frame, slices,
                                error);
}

static chl_status run_source(worker *self, chl_error *error) {
    const chl_schedule *schedule = self->executor->schedule;
    const chl_region region = schedule->region;
    chl_instance *source = &self->instance;
    const chl_port *port = source->step->layout.out;
    chl_frame previous = {0};
    for (int64_t sequence = 0; !previous.end; sequence++) {
        chl_slot *slot;
        CHL_TRY(chl_ring_reserve(&self->out, &source->context, &slot, error));
        const int64_t first = chl_clamp(sequence * region.hop - region.before, 0, port->length);
        const int64_t end = chl_min((sequence + 1) * region.hop + region.after, port->length);
        slot->frame = chl_frame_rows(&slot->frame, 0, end - first, &port->grid);
        slot->frame.first_row = first;
        slot->frame.time_s = port->grid.first_time_s + (double)first * port->grid.time_step_s;
        slot->frame.end = sequence + 1 == schedule->frames;
        CHL_TRY(source->parameters ? process(self, NULL, slot, error)
                                   : read_rows(source, &previous, &slot->frame, error));
        if (port->length == CHL_ENDLESS)
            slot->frame.end = chl_stopping(self->executor->report);
        previous = slot->frame;
        CHL_TRY(chl_ring_commit(&self->out, &source->context, error));
    }
    return CHL_OK;
}

static chl_status pass_on(worker *self, const chl_slot *in, chl_error *error) {
    chl_slot *out;
    CHL_TRY(chl_ring_reserve(&self->out, &self->instance.context, &out, error));
    CHL_TRY(process(self, in, out, error));
    return chl_ring_commit(&self->out, &self->instance.context, error);
}

static bool is_endless(const chl_schedule *schedule) {
    return schedule->steps[0].layout.out->length == CHL_ENDLESS;
}

static chl_status consume(worker *self, const chl_frame *in, chl_error *error) {
    chl_instance *sink = &self->instance;
    CHL_TRY(sink->backend->execute(sink->state, &sink->context, in, NULL, NULL, error));
    if (!is_endless(self->executor->schedule))
        chl_progress(self->executor->report,
                     (double)(in->sequence + 1) / (double)self->executor->schedule->frames);
    return CHL_OK;
}

static chl_status run_step(worker *self, chl_error *error) {
    const chl_device *device = &self->executor->device;
    const chl_context *context = &self->instance.context;
    if (device->gpu)
        CHL_TRY(device->gpu->select(device->index, error));
    if (!self->in)
        return run_source(self, error);
    for (bool ended = false; !ended;) {
        chl_slot *slot;
        CHL_TRY(chl_ring_acquire(self->in, context, &slot, error));
        ended = slot->frame.end;
        CHL_TRY(self->out.link ? pass_on(self, slot, error) : consume(self, &slot->frame, error));
        CHL_TRY(chl_ring_release(self->in, context, error));
    }
    return CHL_OK;
}

static void stop_all(chl_executor *executor, chl_status status, const chl_error *error) {
    int running = CHL_OK;
    if (atomic_compare_exchange_strong(&executor->status, &running, (int)status))
        executor->error = *error;
    for (int i = 0; i + 1 < executor->schedule->step_count; i++)
        chl_ring_cancel(&executor->workers[i].out);
}

static void *work(void *argument) {
    worker *self = argument;
    chl_error error = {""};
    const chl_status status = run_step(self, &error);
    if (status != CHL_OK)
        stop_all(self->executor, status, &error);
    return NULL;
}

static void reset(worker *self) {
    if (self->out.link)
        chl_ring_reset(&self->out);
    if (self->instance.backend && self->instance.backend->reset)
        self->instance.backend->reset(self->instance.state);
}

chl_status chl_executor_run(chl_executor *executor, chl_report *report, chl_error *error) {
    const int count = executor->schedule->step_count;
    worker *workers = executor->workers;
    executor->report = report;
    atomic_store(&executor->status, CHL_OK);
    for (int i = 0; i < count; i++)
        reset(&workers[i]);
    if (!is_endless(executor->schedule))
        chl_progress(report, 0);

    int started = 0;
    while (started < count &&
           !pthread_create(&workers[started].thread, NULL, work, &workers[started]))
        started++;
    if (started < count)
        stop_all(executor, CHL_FAILED, &(chl_error){"cannot start a thread"});
    for (int i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);

    const chl_status status = (chl_status)atomic_load(&executor->status);
    if (status != CHL_OK)
        return chl_fail(error, status, "%s", executor->error.message);
    for (int i = 0; i < count; i++) {
        const chl_instance *instance = &workers[i].instance;
        if (instance->backend && instance->backend->flush)
            CHL_TRY(instance->backend->flush(instance->state, error));
    }
    return CHL_OK;
}

static chl_status create_workers(chl_executor *executor, chl_error *error) {
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_step *step = &executor->schedule->steps[i];
        executor->workers[i].executor = executor;
        executor->workers[i].in = i ? &executor->workers[i - 1].out : NULL;
        CHL_TRY(
            chl_instance_create(&executor->workers[i].instance, step, &executor->device, error));
    }
    for (int i = 0; i + 1 < executor->schedule->step_count; i++)
        CHL_TRY(chl_ring_create(&executor->workers[i].out, &executor->schedule->steps[i].out,
                                &executor->device, error));
    return CHL_OK;
}

chl_status chl_executor_create(const chl_schedule *schedule, const chl_device *device,
                               chl_executor **executor, chl_error *error) {
    if (!(*executor = chl_alloc(1, sizeof **executor, error)))
        return CHL_FAILED;
    (*executor)->schedule = schedule;
    (*executor)->device = *device;
    const chl_status status = create_workers(*executor, error);
    if (status != CHL_OK) {
        chl_executor_destroy(*executor);
        *executor = NULL;
    }
    return status;
}

void chl_executor_destroy(chl_executor *executor) {
    if (!executor)
        return;
    /* Instances first: each waits for its stream, which may still be using the rings. */
    for (int i = 0; i < executor->schedule->step_count; i++)
        chl_instance_destroy(&executor->workers[i].instance);
    for (int i = 0; i < executor->schedule->step_count; i++)
        chl_ring_destroy(&executor->workers[i].out);
    chl_free(executor);
}

chl_status chl_schedule_run(const chl_schedule *schedule, const chl_device *device,
                            chl_report *report, chl_error *error) {
    chl_executor *executor;
    CHL_TRY(chl_executor_create(schedule, device, &executor, error));
    const chl_status status = chl_executor_run(executor, report, error);
    chl_executor_destroy(executor);
    return status;
}
