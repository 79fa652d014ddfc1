/* CUDA's runtime, as the module's C and CUDA files use it. */
#ifndef CHL_DEVICE_RUNTIME_CUDA_H
#define CHL_DEVICE_RUNTIME_CUDA_H

#include "core/error.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>

/* Returns CHL_FAILED from the calling function if `call` fails. `doing` completes "cannot". */
#define CHL_CUDA_TRY(call, doing, error) CHL_TRY(chl_cuda_status(call, doing, error))

#ifdef __cplusplus
extern "C" {
#endif

chl_status chl_cuda_status(cudaError_t result, const char *doing, chl_error *error);

/* Sets the function pointer at `pointer` to one of the driver's, with its types of CUDA 12.5.
 * False if the driver lacks it. */
bool chl_cuda_driver_function(const char *name, void *pointer);

/* Fails if the module holds no code that the selected GPU can run. */
cudaError_t chl_cuda_probe(void);

#ifdef __cplusplus
}
#endif

#endif
