#include "device/device.h"

#include "core/memory.h"
#include "core/module.h"
#include "core/text.h"
#include "device/simd.h"

#include <dlfcn.h>
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <strings.h>

typedef struct config {
    const char *device;
    int64_t threads;
} config;

const chl_option chl_device_options[] = {
    {CHL_OPTION(config, device, TEXT), "where to compute; auto takes a GPU if there is one",
     "auto|cpu|cuda[:N]", .fallback = "auto"},
    {CHL_OPTION(config, threads, INTEGER), "CPU threads; 0 is one for each core", .fallback = "0",
     .max = 1024},
    {0},
};

chl_device chl_device_cpu(int threads) {
    chl_device cpu = {.threads = threads ? threads : omp_get_max_threads(),
                      .memory_bytes = chl_memory_limit(),
                      .label = "cpu"};
    snprintf(cpu.description, sizeof cpu.description, "%d thread%s, %s", cpu.threads,
             cpu.threads == 1 ? "" : "s", chl_simd_name(chl_simd_best()));
    return cpu;
}

chl_status chl_device_find_gpus(const chl_gpu **gpu, int *count, chl_error *error) {
    /* Without a driver, spare the time that loading the module and its libraries takes. */
    if (!dlopen("libcuda.so.1", RTLD_LAZY))
        return chl_fail(error, CHL_INVALID, "no GPU: NVIDIA's driver is not installed");
    const void *table;
    CHL_TRY(chl_module_symbol(CHL_CUDA_MODULE, CHL_CUDA_PACKAGE, "chl_cuda_gpu", &table, error));
    *gpu = table;
    return (*gpu)->count(count, error);
}

chl_status chl_device_find_backend(const char *symbol, const chl_backend **backend,
                                   chl_error *error) {
    const void *table;
    CHL_TRY(chl_module_symbol(CHL_CUDA_MODULE, CHL_CUDA_PACKAGE, symbol, &table, error));
    *backend = table;
    return CHL_OK;
}

static chl_status open_gpu(int index, chl_device *device, chl_error *error) {
    const chl_gpu *gpu;
    int count;
    chl_gpu_info info;
    CHL_TRY(chl_device_find_gpus(&gpu, &count, error));
    if (index >= count)
        return chl_fail(error, CHL_INVALID, "there is no GPU %d; the last is cuda:%d", index,
                        count - 1);
    CHL_TRY(gpu->describe(index, &info, error));
    CHL_TRY(gpu->select(index, error));
    device->gpu = gpu;
    device->index = index;
    device->memory_bytes = info.memory_bytes;
    snprintf(device->label, sizeof device->label, "cuda:%d", index);
    snprintf(device->description, sizeof device->description, "%s", info.name);
    return CHL_OK;
}

chl_status chl_device_open(const chl_options *options, chl_device *device, chl_error *error) {
    config settings;
    CHL_TRY(chl_table_bind(chl_device_options, options, &settings, error));
    const char *name = settings.device;
    *device = chl_device_cpu((int)settings.threads);
    if (!strcasecmp(name, "cpu"))
        return CHL_OK;
    if (!strcasecmp(name, "auto")) {
        open_gpu(0, device, NULL); /* on failure, `device` stays the CPU */
        return CHL_OK;
    }
    double index = 0;
    const bool numbered = !strncasecmp(name, "cuda:", 5) && chl_text_to_real(name + 5, &index) &&
                          index >= 0 && index < 1024 && index == floor(index);
    const chl_status status =
        numbered || !strcasecmp(name, "cuda")
            ? open_gpu((int)index, device, error)
            : chl_fail(error, CHL_INVALID, "expected auto, cpu, cuda or cuda:N");
    if (status != CHL_OK)
        chl_error_prefix(error, "--device %.80s", name);
    return status;
}

chl_status chl_device_alloc(const chl_device *device, chl_space space, size_t bytes, void **memory,
                            chl_error *error) {
    if (space != CHL_SPACE_HOST)
        return device->gpu->alloc(space, bytes, memory, error);
    *memory = chl_alloc(bytes, 1, error);
    return *memory ? CHL_OK : CHL_FAILED;
}

void chl_device_free(const chl_device *device, chl_space space, void *memory) {
    if (space == CHL_SPACE_HOST)
        chl_free(memory);
    else
        device->gpu->free(space, memory);
}

size_t chl_row_pitch(size_t bytes) {
    enum { LINE = 128, PADDED_FROM = 2048 };
    const size_t lines = chl_round_up(bytes, LINE) / LINE;
    return (bytes < PADDED_FROM ? lines : lines | 1) * LINE;
}
