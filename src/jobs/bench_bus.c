#include "jobs/bench_bus.h"

/* Transfers are timed back to back, as a stream makes them. */
enum { LARGE_COPIES = 16, BOTH_WAYS_COPIES = 128, SMALL_COPIES = 256, SMALL_BYTES = 512 };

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

static chl_status acquire(copier *self, const chl_device *device, size_t bytes, chl_error *error) {
    CHL_TRY(chl_context_create(&self->context, device, 0, error));
    CHL_TRY(chl_device_alloc(device, CHL_SPACE_PINNED, bytes, &self->host, error));
    return chl_device_alloc(device, CHL_SPACE_GPU, 2 * bytes, &self->gpu, error);
}

static chl_status measure(copier *self, const chl_bench_config *config, size_t bytes, chl_bus *bus,
                          chl_error *error) {
    double seconds;
    CHL_TRY(acquire(self, &config->device, bytes, error));
    CHL_TRY(time_copy(self, self->host, self->gpu, bytes, config->repeats, &seconds, error));
    bus->download_bytes_per_s = (double)bytes / seconds;
    CHL_TRY(time_copy(self, (char *)self->gpu + bytes, self->gpu, bytes, config->repeats, &seconds,
                      error));
    bus->memory_bytes_per_s = 2 * (double)bytes / seconds;
    return time_copy(self, self->gpu, self->host, SMALL_BYTES, config->repeats, &bus->latency_s,
                     error);
}

static void release(copier *self, const chl_device *device) {
    chl_context_destroy(&self->context);
    chl_device_free(device, CHL_SPACE_GPU, self->gpu);
    chl_device_free(device, CHL_SPACE_PINNED, self->host);
}

chl_status chl_bench_bus(const chl_bench_config *config, size_t bytes, chl_bus *bus,
                         chl_error *error) {
    copier self = {0};
    const chl_status status = measure(&self, config, bytes, bus, error);
    release(&self, &config->device);
    return status;
}

static chl_status copy_both_ways(void *work, chl_error *error) {
    copier *pair = work;
    for (int i = 0; i < BOTH_WAYS_COPIES; i++)
        for (int way = 0; way < 2; way++)
            CHL_TRY(copy(&pair[way], error));
    for (int way = 0; way < 2; way++)
        CHL_TRY(pair[way].context.device.gpu->stream_finish(pair[way].context.stream, error));
    return CHL_OK;
}

static chl_status measure_both_ways(copier *pair, const chl_bench_config *config, size_t bytes,
                                    double *seconds, chl_error *error) {
    for (int way = 0; way < 2; way++) {
        copier *self = &pair[way];
        CHL_TRY(acquire(self, &config->device, bytes, error));
        self->to = chl_array_view(way ? self->host : self->gpu, CHL_U8, 1, (int64_t)bytes);
        self->from = chl_array_view(way ? self->gpu : self->host, CHL_U8, 1, (int64_t)bytes);
        self->count = 1;
    }
    /* Two streams, so by the host's clock. */
    return chl_bench_median(&(chl_context){0}, copy_both_ways, pair, config->repeats, seconds,
                            error);
}

chl_status chl_bench_bus_both_ways(const chl_bench_config *config, size_t bytes,
                                   double *bytes_per_s, chl_error *error) {
    copier pair[2] = {0};
    double seconds = 1;
    const chl_status status = measure_both_ways(pair, config, bytes, &seconds, error);
    *bytes_per_s = BOTH_WAYS_COPIES * (double)bytes / seconds;
    release(&pair[0], &config->device);
    release(&pair[1], &config->device);
    return status;
}
