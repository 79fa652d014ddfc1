/* Green contexts, of which only the streams are used. None is ever made current, which a green
 * context can be in only one thread at a time. Threads stay in the primary context, whose memory,
 * events and loaded kernels serve all its green contexts, and work takes its SMs from its stream.
 *
 * The driver's functions are looked up, not linked, so that the module loads without libcuda. */
#include "device/partition_cuda.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <cuda.h>

typedef struct driver {
    CUresult (*error_string)(CUresult, const char **);
    CUresult (*device_get)(CUdevice *, int);
    CUresult (*resource_of)(CUdevice, CUdevResource *, CUdevResourceType);
    CUresult (*split)(CUdevResource *, unsigned *, const CUdevResource *, CUdevResource *, unsigned,
                      unsigned);
    CUresult (*describe)(CUdevResourceDesc *, CUdevResource *, unsigned);
    CUresult (*create)(CUgreenCtx *, CUdevResourceDesc, CUdevice, unsigned);
    CUresult (*destroy)(CUgreenCtx);
    CUresult (*stream_create)(CUstream *, CUgreenCtx, unsigned, int);
} driver;

typedef struct partition {
    driver calls;
    CUgreenCtx context;
} partition;

static chl_status find_driver(driver *calls, chl_error *error) {
    const struct {
        const char *name;
        void *pointer;
    } wanted[] = {{"cuGetErrorString", &calls->error_string},
                  {"cuDeviceGet", &calls->device_get},
                  {"cuDeviceGetDevResource", &calls->resource_of},
                  {"cuDevSmResourceSplitByCount", &calls->split},
                  {"cuDevResourceGenerateDesc", &calls->describe},
                  {"cuGreenCtxCreate", &calls->create},
                  {"cuGreenCtxDestroy", &calls->destroy},
                  {"cuGreenCtxStreamCreate", &calls->stream_create}};
    for (size_t i = 0; i < CHL_COUNT(wanted); i++)
        if (!chl_cuda_driver_function(wanted[i].name, wanted[i].pointer))
            return chl_fail(error, CHL_FAILED,
                            "green contexts need a driver for CUDA 12.5 or later");
    return CHL_OK;
}

static chl_status check(const driver *calls, CUresult result, const char *doing, chl_error *error) {
    if (result == CUDA_SUCCESS)
        return CHL_OK;
    const char *reason = NULL;
    calls->error_string(result, &reason);
    return chl_fail(error, CHL_FAILED, "the GPU cannot %s: %s", doing,
                    reason ? reason : "unknown error");
}

/* Only what comes of one split is sure to be disjoint, and a split makes equal units. So each
 * partition is put together from units. */
typedef struct division {
    driver calls;
    CUdevice device;
    CUdevResource whole, rest, *units;
    unsigned unit_sms, unit_count;
} division;

/* The largest unit comes first, since a partition of one unit needs no merging. Smaller ones may
 * fit the GPU's clusters of SMs where it does not, but are no use if the driver rounds them up. */
static chl_status split(division *self, int divisor, int total, chl_error *error) {
    CUresult result = CUDA_SUCCESS;
    bool answered = false;
    for (int unit = divisor; unit > 0; unit--) {
        if (divisor % unit)
            continue;
        self->unit_sms = (unsigned)unit;
        self->unit_count = (unsigned)(total / unit);
        result = self->calls.split(self->units, &self->unit_count, &self->whole, &self->rest, 0,
                                   self->unit_sms);
        answered |= result == CUDA_SUCCESS;
        if (result == CUDA_SUCCESS && self->unit_count == (unsigned)(total / unit) &&
            (unit == divisor || self->units->sm.smCount == self->unit_sms))
            return CHL_OK;
    }
    if (!answered)
        return check(&self->calls, result, "split its SMs", error);
    return chl_fail(error, CHL_INVALID,
                    "the driver cannot put %d of this GPU's %u SMs into such partitions; lower sms",
                    total, self->whole.sm.smCount);
}

static chl_status create_from(const division *self, CUdevResource *units, unsigned count,
                              chl_gpu_partition *made, chl_error *error) {
    const driver *calls = &self->calls;
    CUdevResourceDesc description;
    CHL_TRY(check(calls, calls->describe(&description, units, count), "combine SMs", error));
    CUgreenCtx context;
    CHL_TRY(check(calls,
                  calls->create(&context, description, self->device, CU_GREEN_CTX_DEFAULT_STREAM),
                  "create a green context", error));
    partition *kept = made->handle = chl_alloc(1, sizeof *kept, error);
    if (!kept) {
        calls->destroy(context);
        return CHL_FAILED;
    }
    *kept = (partition){*calls, context};
    made->sms = (int)(count * units->sm.smCount);
    return CHL_OK;
}

static chl_status divide(division *self, chl_gpu_partition *own, int count, chl_gpu_partition *rest,
                         chl_error *error) {
    int divisor = 0, total = 0;
    for (int i = 0; i < count; i++) {
        divisor = (int)chl_gcd(divisor, own[i].sms);
        total += own[i].sms;
    }
    if (!(self->units = chl_alloc((size_t)total, sizeof *self->units, error)))
        return CHL_FAILED;
    CHL_TRY(split(self, divisor, total, error));
    CUdevResource *next = self->units;
    for (int i = 0; i < count; i++) {
        const unsigned units = (unsigned)own[i].sms / self->unit_sms;
        CHL_TRY(create_from(self, next, units, &own[i], error));
        next += units;
    }
    return rest ? create_from(self, &self->rest, 1, rest, error) : CHL_OK;
}

chl_status chl_cuda_partitions_create(int index, chl_gpu_partition *own, int count,
                                      chl_gpu_partition *rest, chl_error *error) {
    division self = {.units = NULL};
    const driver *calls = &self.calls;
    CHL_TRY(find_driver(&self.calls, error));
    CHL_TRY(check(calls, calls->device_get(&self.device, index), "be found", error));
    CHL_TRY(check(calls, calls->resource_of(self.device, &self.whole, CU_DEV_RESOURCE_TYPE_SM),
                  "list its SMs", error));
    const chl_status status = divide(&self, own, count, rest, error);
    chl_free(self.units);
    return status;
}

void chl_cuda_partition_destroy(void *handle) {
    partition *self = handle;
    if (self)
        self->calls.destroy(self->context);
    chl_free(self);
}

chl_status chl_cuda_partition_stream(void *handle, int priority, void **stream, chl_error *error) {
    const partition *self = handle;
    CUstream created;
    CHL_TRY(
        check(&self->calls,
              self->calls.stream_create(&created, self->context, CU_STREAM_NON_BLOCKING, priority),
              "create a stream in a partition", error));
    *stream = created;
    return CHL_OK;
}
