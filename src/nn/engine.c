#include "nn/engine.h"

#include "core/module.h"
#include "nn/cpu.h"

chl_status chl_nn_engine_find(const chl_device *device, const chl_nn_engine **engine,
                              chl_error *error) {
    const void *found = &chl_nn_cpu_engine;
    if (device->gpu)
        CHL_TRY(chl_module_symbol("cudnn", "cuDNN 9 (libcudnn9-dev-cuda-12 or -13)",
                                  "chl_nn_cuda_engine", &found, error));
    *engine = found;
    return CHL_OK;
}
