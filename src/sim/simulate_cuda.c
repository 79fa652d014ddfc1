/* The simulate operator on a GPU: uploads the model, and enqueues the kernels. */
#include "core/memory.h"
#include "core/module.h"
#include "device/context.h"
#include "device/fft_cuda.h"
#include "sim/lines_cuda.h"
#include "sim/response.h"

/* The responses of a batch of lines stay in the L2 cache, where the atomic sums happen. */
#define BATCH_BYTES (24 * CHL_MIB)

enum { MAX_BUFFERS = 13 };

typedef struct simulator {
    const chl_gpu *gpu;
    chl_model model; /* with pointers to the GPU's memory */
    void *buffers[MAX_BUFFERS];
    int buffer_count;
    bool unfused;
    chl_cf32 *signal; /* the FFT method's batch of lines, or a frame between unfused passes */
    /* The FFT method: */
    int32_t batch;
    chl_cf32 *planes, *excess;
    const chl_gpu_fft *fft;
    void *forward, *inverse;
} simulator;

static chl_status allocate(simulator *self, size_t bytes, void **buffer, chl_error *error) {
    CHL_TRY(self->gpu->alloc(CHL_SPACE_GPU, bytes, buffer, error));
    self->buffers[self->buffer_count++] = *buffer;
    return CHL_OK;
}

static chl_status upload_tables(simulator *self, const chl_simulation *plan, cudaStream_t stream,
                                chl_error *error) {
    chl_model *model = &self->model;
    const struct {
        const void **table;
        int64_t count;
        size_t item_bytes;
    } tables[] = {
        {(const void **)&model->transmitters_m, model->radar.transmitters, sizeof(chl_vector)},
        {(const void **)&model->receivers_m, model->radar.receivers, sizeof(chl_vector)},
        {(const void **)&model->gains, plan->gain_entries, sizeof(chl_cf32)},
        {(const void **)&model->targets, model->target_count, sizeof(chl_target)},
        {(const void **)&model->legs, plan->scene->leg_count, sizeof(chl_leg)},
        {(const void **)&model->interferers, model->interferer_count, sizeof(chl_interferer)},
        {(const void **)&model->pulse, plan->pulse_entries, sizeof(chl_cf32)},
        {(const void **)&model->patches, model->patch_count, sizeof(chl_patch)},
        {(const void **)&model->scatterers, plan->ground_scatterers, sizeof(chl_grain)},
        {(const void **)&model->kernels, chl_response_planes_size(model), sizeof(chl_cf32)},
    };
    for (size_t i = 0; i < CHL_COUNT(tables); i++) {
        const size_t bytes = (size_t)tables[i].count * tables[i].item_bytes;
        void *buffer = NULL;
        if (bytes) {
            CHL_TRY(allocate(self, bytes, &buffer, error));
            CHL_CUDA_TRY(
                cudaMemcpyAsync(buffer, *tables[i].table, bytes, cudaMemcpyHostToDevice, stream),
                "take the scene", error);
        }
        memcpy((void *)tables[i].table, &buffer, sizeof buffer);
    }
    return self->gpu->stream_finish(stream, error);
}

static chl_status prepare_transforms(simulator *self, int64_t lines, void *stream,
                                     chl_error *error) {
    const chl_model *model = &self->model;
    const size_t line_bytes = (size_t)model->length * sizeof(chl_cf32);
    const size_t response_bytes = (size_t)chl_response_size(model) * sizeof(chl_cf32);
    self->batch = (int32_t)chl_clamp((int64_t)(BATCH_BYTES / response_bytes), 1, lines);
    CHL_TRY(allocate(self, (size_t)self->batch * response_bytes, (void **)&self->planes, error));
    self->excess = self->planes + self->batch * chl_response_planes_size(model);
    CHL_TRY(allocate(self, (size_t)self->batch * line_bytes, (void **)&self->signal, error));
    const void *table;
    CHL_TRY(chl_module_symbol("cufft", "the CUDA toolkit's cuFFT", "chl_cufft", &table, error));
    self->fft = table;
    CHL_TRY(self->fft->create(model->length, self->batch * 2 * model->oversampling, stream,
                              &self->forward, error));
    if (model->radar.waveform == CHL_WAVEFORM_FMCW)
        return CHL_OK;
    return self->fft->create(model->length, self->batch, stream, &self->inverse, error);
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    const chl_simulation *plan = planned;
    simulator *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->gpu = context->device.gpu;
    chl_model host;
    chl_status status = chl_model_create(plan, context->device.threads, &host, error);
    self->model = host;
    if (status == CHL_OK)
        status = upload_tables(self, plan, context->stream, error);
    chl_model_destroy(&host);
    CHL_TRY(status);
    CHL_CUDA_TRY(chl_lines_load(), "load the simulator", error);

    const int64_t lines = plan->block_pulses * host.channels;
    if (host.length)
        return prepare_transforms(self, lines, context->stream, error);
    self->unfused = plan->unfused;
    if (!self->unfused)
        return CHL_OK;
    return allocate(self, (size_t)(lines * host.samples) * sizeof(chl_cf32), (void **)&self->signal,
                    error);
}

static chl_status sum_directly(const simulator *self, chl_line_pass pass, cudaStream_t stream,
                               chl_error *error) {
    const int all = CHL_SUM_ECHOES | CHL_ADD_RECEIVED | CHL_CONVERT;
    pass.pitch = self->model.samples;
    for (pass.steps = self->unfused ? CHL_SUM_ECHOES : all; pass.steps <= all; pass.steps *= 2)
        CHL_CUDA_TRY(chl_lines_make(&self->model, &pass, stream), "make echoes", error);
    return CHL_OK;
}

/* The transforms always take a whole batch, whose unused lines are zero. */
static chl_status convolve(const simulator *self, chl_line_pass pass, cudaStream_t stream,
                           chl_error *error) {
    const chl_model *model = &self->model;
    const size_t bytes = (size_t)(self->batch * chl_response_size(model)) * sizeof(chl_cf32);
    const int32_t lines = pass.lines.count;
    pass.steps = CHL_ADD_RECEIVED | CHL_CONVERT;
    pass.pitch = model->length;
    pass.excess = self->excess;
    for (; pass.lines.first < lines; pass.lines.first += self->batch) {
        pass.lines.count = (int32_t)chl_min(self->batch, lines - pass.lines.first);
        CHL_CUDA_TRY(cudaMemsetAsync(self->planes, 0, bytes, stream), "clear the responses", error);
        CHL_CUDA_TRY(chl_lines_deposit(model, pass.lines, self->planes, self->excess, stream),
                     "place the echoes", error);
        CHL_TRY(self->fft->execute(self->forward, self->planes, false, error));
        CHL_CUDA_TRY(chl_lines_combine(model, self->batch, self->planes, self->signal, stream),
                     "apply the pulse", error);
        if (self->inverse)
            CHL_TRY(self->fft->execute(self->inverse, self->signal, true, error));
        CHL_CUDA_TRY(chl_lines_make(model, &pass, stream), "make echoes", error);
    }
    return CHL_OK;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)in;
    const simulator *self = state;
    const chl_array *samples = &out->fields[CHL_FIELD_SAMPLES];
    const chl_line_pass pass = {
        .lines = {parameters, 0, (int32_t)(samples->rows * samples->channels)},
        .signal = self->signal,
        .out = *samples};
    return self->model.length ? convolve(self, pass, context->stream, error)
                              : sum_directly(self, pass, context->stream, error);
}

static void destroy(void *state) {
    simulator *self = state;
    if (self->fft) {
        self->fft->destroy(self->forward);
        self->fft->destroy(self->inverse);
    }
    for (int i = 0; i < self->buffer_count; i++)
        self->gpu->free(CHL_SPACE_GPU, self->buffers[i]);
    chl_free(self);
}

CHL_MODULE_EXPORT const chl_backend chl_simulate_cuda = {
    .create = create, .execute = execute, .destroy = destroy};
