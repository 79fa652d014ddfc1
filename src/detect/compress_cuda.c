/* Range compression on a GPU: uploads the tables, and enqueues the kernel. */
#include "detect/compress_cuda.h"

#include "core/memory.h"
#include "core/module.h"
#include "device/context.h"
#include "dsp/block_fft.h"

/* For transforms that shared memory cannot hold. */
#define MAX_SCRATCH_BYTES (256 * CHL_MIB)

typedef struct compressor {
    const chl_gpu *gpu;
    chl_compress_pass pass; /* all but the frame's arrays */
} compressor;

/* Does nothing without a table. */
static chl_status upload(const compressor *self, const chl_cf32 *table, int64_t count,
                         chl_cf32 **copy, cudaStream_t stream, chl_error *error) {
    const size_t bytes = (size_t)count * sizeof *table;
    if (!table)
        return CHL_OK;
    CHL_TRY(self->gpu->alloc(CHL_SPACE_GPU, bytes, (void **)copy, error));
    CHL_CUDA_TRY(cudaMemcpyAsync(*copy, table, bytes, cudaMemcpyHostToDevice, stream),
                 "take the filter's tables", error);
    return self->gpu->stream_finish(stream, error);
}

static chl_status upload_tables(compressor *self, const chl_compression_tables *host,
                                int64_t samples, cudaStream_t stream, chl_error *error) {
    chl_compress_pass *pass = &self->pass;
    CHL_TRY(upload(self, host->before, samples, &pass->tables.before, stream, error));
    CHL_TRY(upload(self, host->after, samples, &pass->tables.after, stream, error));
    if (!host->response)
        return CHL_OK;
    chl_cf32 *placed = chl_alloc((size_t)pass->length, sizeof *placed, error);
    if (!placed)
        return CHL_FAILED;
    for (int bin = 0; bin < pass->length; bin++)
        placed[chl_block_fft_place(bin, pass->length, pass->radix)] = host->response[bin];
    const chl_status status =
        upload(self, placed, pass->length, &pass->tables.response, stream, error);
    chl_free(placed);
    return status;
}

static chl_status choose_memory(compressor *self, const chl_compression *plan, int device,
                                chl_error *error) {
    int multiprocessors, shared_bytes;
    CHL_CUDA_TRY(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device),
                 "describe itself", error);
    CHL_CUDA_TRY(
        cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
        "describe itself", error);
    CHL_CUDA_TRY(chl_compress_load(shared_bytes), "load range compression", error);
    const size_t bytes = (size_t)plan->length * sizeof(chl_cf32);
    if (bytes <= (size_t)shared_bytes)
        return CHL_OK;
    self->pass.workers = (int)chl_clamp((int64_t)(MAX_SCRATCH_BYTES / bytes), 1,
                                        chl_min(multiprocessors, plan->lines * plan->segments));
    return self->gpu->alloc(CHL_SPACE_GPU, (size_t)self->pass.workers * bytes,
                            (void **)&self->pass.scratch, error);
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    const chl_compression *plan = planned;
    compressor *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    *self = (compressor){context->device.gpu,
                         {.length = (int)plan->length,
                          .radix = chl_block_fft_radix((int)plan->length),
                          .hop = (int)plan->hop,
                          .segments = (int)plan->segments,
                          .sign = plan->sign}};
    CHL_TRY(choose_memory(self, plan, context->device.index, error));
    chl_compression_tables host;
    chl_status status = chl_compression_tables_create(plan, &host, error);
    if (status == CHL_OK)
        status = upload_tables(self, &host, plan->samples, context->stream, error);
    chl_compression_tables_destroy(&host);
    return status;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters;
    chl_compress_pass pass = ((const compressor *)state)->pass;
    pass.in = in->fields[CHL_FIELD_SAMPLES];
    pass.gain = in->fields[CHL_FIELD_GAIN];
    pass.out = out->fields[CHL_FIELD_SAMPLES];
    return chl_cuda_status(chl_compress_lines(&pass, context->stream), "start range compression",
                           error);
}

static void destroy(void *state) {
    compressor *self = state;
    const chl_compression_tables *tables = &self->pass.tables;
    void *const owned[] = {tables->before, tables->after, tables->response, self->pass.scratch};
    for (size_t i = 0; i < CHL_COUNT(owned); i++)
        self->gpu->free(CHL_SPACE_GPU, owned[i]);
    chl_free(self);
}

CHL_MODULE_EXPORT const chl_backend chl_compress_cuda = {
    .create = create, .execute = execute, .destroy = destroy};
