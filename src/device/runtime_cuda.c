/* Every module with kernels has its own copy of this file, as it has of CUDA's runtime. */
#include "device/runtime_cuda.h"

#include <cuda.h>
#include <string.h>

/* The first with cuGreenCtxStreamCreate. */
enum { DRIVER_VERSION = 12050 };

chl_status chl_cuda_status(cudaError_t result, const char *doing, chl_error *error) {
    if (result == cudaSuccess)
        return CHL_OK;
    (void)cudaGetLastError(); /* or a later launch would be blamed for it */
    return chl_fail(error, CHL_FAILED, "the GPU cannot %s: %s", doing, cudaGetErrorString(result));
}

static void *entry_point(const char *name) {
    void *found = NULL;
#if CUDART_VERSION >= 12050
    chl_cuda_status(
        cudaGetDriverEntryPointByVersion(name, &found, DRIVER_VERSION, cudaEnableDefault, NULL),
        "find a function", NULL);
#else
    /* This runtime finds nothing newer than itself, but the driver's own look-up does. */
    CUresult (*look_up)(const char *, void **, int, cuuint64_t, CUdriverProcAddressQueryResult *);
    chl_cuda_status(cudaGetDriverEntryPoint("cuGetProcAddress", &found, cudaEnableDefault, NULL),
                    "find a function", NULL);
    memcpy(&look_up, &found, sizeof found);
    if (!found || look_up(name, &found, DRIVER_VERSION, CU_GET_PROC_ADDRESS_DEFAULT, NULL))
        return NULL;
#endif
    return found;
}

bool chl_cuda_driver_function(const char *name, void *pointer) {
    void *found = entry_point(name);
    memcpy(pointer, &found, sizeof found);
    return found != NULL;
}
