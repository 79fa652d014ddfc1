#include "jobs/bench_bus.h"

/* Transfers are timed back to back, as a stream makes them. */
enum { LARGE_COPIES = 16, SMALL_COPIES = 256, SMALL_BYTES = 512 };

typedef struct copier {
    chl_context context;
    void *host, *gpu;
    chl_array to, from;
    int count;
} copier;

static chl_status copy(void *work, chl_error *error) {
    const copier *self = work;
    for (int i = 0; i < self->count; i++)
        CHL_TRY(
            self->context.device.gpu->copy(&self->to, &self->from, self->context.stream, error));
    return CHL_OK;
}

/* The time of one copy. */
static chl_status time_copy(copier *self, void *to, void *from, size_t bytes, int64_t repeats,
                            double *seconds, chl_error *error) {
    self->to = chl_array_view(to, CHL_F32, 1, (int64_t)(bytes / sizeof(float)));
    self->from = chl_array_view(from, CHL_F32, 1, self->to.columns);
    self->count = bytes == SMALL_BYTES ? SMALL_COPIES : LARGE_COPIES;
    CHL_TRY(chl_bench_median(&self->context, copy, self, repeats, seconds, error));
    *seconds /= self->count;
    return CHL_OK;
}

static chl_status measure(copier *self, const chl_bench_config *config, size_t bytes, chl_bus *bus,
                          chl_error *error) {
    double seconds;
    CHL_TRY(chl_context_create(&self->context, &config->device, 0, error));
    CHL_TRY(chl_device_alloc(&config->device, CHL_SPACE_PINNED, bytes, &self->host, error));
    CHL_TRY(chl_device_alloc(&config->device, CHL_SPACE_GPU, 2 * bytes, &self->gpu, error));
    CHL_TRY(time_copy(self, self->host, self->gpu, bytes, config->repeats, &seconds, error));
    bus->download_bytes_per_s = (double)bytes / seconds;
    CHL_TRY(time_copy(self, (char *)self->gpu + bytes, self->gpu, bytes, config->repeats, &seconds,
                      error));
    bus->memory_bytes_per_s = 2 * (double)bytes / seconds;
    return time_copy(self, self->gpu, self->host, SMALL_BYTES, config->repeats, &bus->latency_s,
                     error);
}

chl_status chl_bench_bus(const chl_bench_config *config, size_t bytes, chl_bus *bus,
                         chl_error *error) {
    copier self = {0};
    const chl_status status = measure(&self, config, bytes, bus, error);
    chl_context_destroy(&self.context);
    chl_device_free(&config->device, CHL_SPACE_GPU, self.gpu);
    chl_device_free(&config->device, CHL_SPACE_PINNED, self.host);
    return status;
}
