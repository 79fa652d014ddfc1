#include "stream/instance.h"

#include "core/memory.h"

static chl_space parameter_space(const chl_instance *instance) {
    return instance->step->on_gpu ? CHL_SPACE_PINNED : CHL_SPACE_HOST;
}

static chl_status alloc_parameters(chl_instance *instance, chl_error *error) {
    const chl_step *step = instance->step;
    const chl_device *device = &instance->context.device;
    instance->parameter_pitch = chl_round_up(step->layout.parameter_bytes + 1, CHL_ALIGNMENT);
    const size_t bytes = instance->parameter_pitch * (size_t)step->out.slots;
    void *memory;
    CHL_TRY(chl_device_alloc(device, parameter_space(instance), bytes, &memory, error));
    instance->parameters = memory;
    if (step->on_gpu) {
        CHL_TRY(chl_device_alloc(device, CHL_SPACE_GPU, bytes, &memory, error));
        instance->gpu_parameters = memory;
    }
    return CHL_OK;
}

chl_status chl_instance_create(chl_instance *instance, const chl_step *step,
                               const chl_device *device, chl_error *error) {
    *instance = (chl_instance){.step = step};
    if (step->on_gpu && !device->gpu)
        return chl_fail(error, CHL_INVALID, "%s is placed on a GPU, but none was given",
                        step->name);
    const chl_device own = step->on_gpu ? *device : chl_device_cpu(device->threads);
    CHL_TRY(chl_context_create(&instance->context, &own, step->layout.scratch_bytes, error));
    if (step->kind == CHL_STEP_TRANSFER)
        return CHL_OK;
    if (step->op->prepare)
        CHL_TRY(alloc_parameters(instance, error));
    instance->backend = step->op->cpu;
    if (step->on_gpu)
        CHL_TRY(step->op->cuda(&instance->backend, error));
    return instance->backend->create(step->plan, &instance->context, &instance->state, error);
}

void chl_instance_destroy(chl_instance *instance) {
    const chl_device *device = &instance->context.device;
    if (instance->context.stream)
        device->gpu->stream_finish(instance->context.stream, NULL);
    if (instance->state && instance->backend->destroy)
        instance->backend->destroy(instance->state);
    if (instance->parameters)
        chl_device_free(device, parameter_space(instance), instance->parameters);
    if (instance->gpu_parameters)
        chl_device_free(device, CHL_SPACE_GPU, instance->gpu_parameters);
    chl_context_destroy(&instance->context);
}

/* All of a frame's parameters go in one transfer, since a small one costs as much as a large. */
static chl_status send_parameters(const chl_instance *instance, size_t offset, int64_t rows,
                                  chl_error *error) {
    const chl_step *step = instance->step;
    const bool by_row = step->unpacked && step->layout.row_parameter_bytes;
    const size_t bytes = by_row ? step->layout.row_parameter_bytes : instance->parameter_pitch;
    for (int64_t i = 0; i < (by_row ? rows : 1); i++, offset += bytes) {
        const int64_t words = (int64_t)(bytes / sizeof(float));
        const chl_array from = chl_array_view(instance->parameters + offset, CHL_F32, 1, words);
        const chl_array to = chl_array_view(instance->gpu_parameters + offset, CHL_F32, 1, words);
        CHL_TRY(instance->context.device.gpu->copy(&to, &from, instance->context.stream, error));
    }
    return CHL_OK;
}

/* Slice `slice` of `count`, or the frame itself if that is the only one. */
static chl_frame slice_of(const chl_frame *frame, int slice, int count, const chl_grid *grid) {
    const int64_t rows = frame->fields[CHL_FIELD_SAMPLES].rows, first = rows * slice / count;
    return chl_frame_rows(frame, first, rows * (slice + 1) / count - first, grid);
}

static chl_status transfer(const chl_instance *instance, const chl_frame *in, chl_frame *out,
                           void *const *slices, chl_error *error) {
    const chl_context *context = &instance->context;
    const chl_grid *grid = &instance->step->layout.out->grid;
    const int count = slices ? instance->step->slices : 1;
    out->first_row = in->first_row;
    out->time_s = in->time_s;
    for (int field = 0; field < CHL_FIELDS; field++)
        out->fields[field].rows = in->fields[field].rows;
    for (int slice = 0; slice < count; slice++) {
        const chl_frame from = slice_of(in, slice, count, grid),
                        to = slice_of(out, slice, count, grid);
        if (slices)
            CHL_TRY(context->device.gpu->stream_wait(context->stream, slices[slice], error));
        for (int field = 0; field < CHL_FIELDS; field++)
            if (from.fields[field].rows)
                CHL_TRY(context->device.gpu->copy(&to.fields[field], &from.fields[field],
                                                  context->stream, error));
    }
    return CHL_OK;
}

static chl_status compute(chl_instance *instance, const chl_frame *in, chl_frame *out,
                          void *const *slices, chl_error *error) {
    const chl_step *step = instance->step;
    const chl_grid *grid = &step->layout.out->grid;
    chl_context *context = &instance->context;
    const size_t offset = (size_t)(out->sequence % step->out.slots) * instance->parameter_pitch;
    step->op->prepare(step->plan, in, out, instance->parameters + offset);
    if (in)
        out->time_s = grid->first_time_s + (double)out->first_row * grid->time_step_s;
    if (step->on_gpu)
        CHL_TRY(send_parameters(instance, offset, out->fields[CHL_FIELD_SAMPLES].rows, error));
    const char *parameters =
        (step->on_gpu ? instance->gpu_parameters : instance->parameters) + offset;
    if (!slices)
        return instance->backend->execute(instance->state, context, in, out, parameters, error);
    for (int slice = 0; slice < step->slices; slice++) {
        const chl_frame part = slice_of(out, slice, step->slices, grid);
        const chl_frame in_part = in ? slice_of(in, slice, step->slices, grid) : part;
        const size_t skipped =
            (size_t)(part.first_row - out->first_row) * step->layout.row_parameter_bytes;
        if (part.fields[CHL_FIELD_SAMPLES].rows)
            CHL_TRY(instance->backend->execute(instance->state, context, in ? &in_part : NULL,
                                               &part, parameters + skipped, error));
        CHL_TRY(context->device.gpu->event_record(slices[slice], context->stream, error));
    }
    return CHL_OK;
}

chl_status chl_instance_process(chl_instance *instance, const chl_frame *in, chl_frame *out,
                                void *const *slices, chl_error *error) {
    if (!in)
        return compute(instance, NULL, out, slices, error);
    out->end = in->end;
    return instance->step->kind == CHL_STEP_TRANSFER ? transfer(instance, in, out, slices, error)
                                                     : compute(instance, in, out, slices, error);
}
