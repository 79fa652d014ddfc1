#include "sim/simulate_cpu.h"

#include "core/memory.h"
#include "device/context.h"
#include "device/simd.h"
#include "sim/response.h"

typedef struct simulator {
    chl_model model;
    chl_fft *fft;
    chl_line_maker *make_line;
} simulator;

typedef struct frame_job {
    const simulator *self;
    const chl_chirp *chirps;
    const chl_array *samples;
} frame_job;

/* The line's I and Q; for the FFT method also its response, one spectrum and their sum. */
size_t chl_line_scratch_bytes(const chl_model *model) {
    return (chl_line_floats(model) + (size_t)chl_response_size(model) + 2 * (size_t)model->length) *
           sizeof(chl_cf32);
}

static void make_line(const void *argument, int64_t line, void *scratch) {
    const frame_job *job = argument;
    const chl_model *model = &job->self->model;
    char *row = chl_array_row(job->samples, line / model->channels);
    const size_t offset =
        (size_t)(line % model->channels * model->samples) * chl_type_bytes(model->type);
    job->self->make_line(model, job->self->fft, job->chirps, (int32_t)line, row + offset, scratch);
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)in, (void)error;
    const frame_job job = {state, parameters, &out->fields[CHL_FIELD_SAMPLES]};
    chl_parallel_for(context, job.samples->rows * job.samples->channels, make_line, &job);
    return CHL_OK;
}

static chl_status create(const void *plan, chl_context *context, void **state, chl_error *error) {
    simulator *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->make_line = CHL_SIMD_VARIANT(chl_make_line, chl_simd_best());
    CHL_TRY(chl_model_create(plan, context->device.threads, &self->model, error));
    return self->model.length
               ? chl_fft_create(self->model.length, CHL_FFT_ESTIMATE, &self->fft, error)
               : CHL_OK;
}

static void destroy(void *state) {
    simulator *self = state;
    chl_fft_destroy(self->fft);
    chl_model_destroy(&self->model);
    chl_free(self);
}

const chl_backend chl_simulate_cpu = {.create = create, .execute = execute, .destroy = destroy};
