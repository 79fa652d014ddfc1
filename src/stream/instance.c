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
    if (step->kind == CHL_STEP_COMPUTE)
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
    if (instance->state)
        instance->backend->destroy(instance->state);
    if (instance->parameters)
        chl_device_free(device, parameter_space(instance), instance->parameters);
    if (instance->gpu_parameters)
        chl_device_free(device, CHL_SPACE_GPU, instance->gpu_parameters);
    chl_context_destroy(&instance->context);
}

static chl_status transfer(const chl_context *context, const chl_frame *in, chl_frame *out,
                           chl_error *error) {
    out->first_row = in->first_row;
    for (int field = 0; field < CHL_FIELDS; field++) {
        out->fields[field].rows = in->fields[field].rows;
        if (in->fields[field].rows)
            CHL_TRY(context->device.gpu->copy(&out->fields[field], &in->fields[field],
                                              context->stream, error));
    }
    return CHL_OK;
}

static chl_status compute(chl_instance *instance, const chl_frame *in, chl_frame *out,
                          chl_error *error) {
    const chl_step *step = instance->step;
    chl_context *context = &instance->context;
    const size_t offset = (size_t)(out->sequence % step->out.slots) * instance->parameter_pitch;
    void *parameters = instance->parameters + offset;
    step->op->prepare(step->plan, in, out, parameters);
    if (step->on_gpu) {
        const int64_t words = (int64_t)(instance->parameter_pitch / sizeof(float));
        const chl_array from = chl_array_view(parameters, CHL_F32, 1, words);
        parameters = instance->gpu_parameters + offset;
        const chl_array to = chl_array_view(parameters, CHL_F32, 1, words);
        CHL_TRY(context->device.gpu->copy(&to, &from, context->stream, error));
    }
    return instance->backend->execute(instance->state, context, in, out, parameters, error);
}

chl_status chl_instance_process(chl_instance *instance, const chl_frame *in, chl_frame *out,
                                chl_error *error) {
    const chl_grid *grid = &instance->step->layout.out.grid;
    out->end = in->end;
    const chl_status status = instance->step->kind == CHL_STEP_TRANSFER
                                  ? transfer(&instance->context, in, out, error)
                                  : compute(instance, in, out, error);
    out->time_s = grid->first_time_s + (double)out->first_row * grid->time_step_s;
    return status;
}
