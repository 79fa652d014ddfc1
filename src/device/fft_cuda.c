#include "device/fft_cuda.h"

#include "core/memory.h"
#include "core/module.h"

#include <cufft.h>

static chl_status check(cufftResult result, const char *doing, chl_error *error) {
    return result == CUFFT_SUCCESS ? CHL_OK
                                   : chl_fail(error, CHL_FAILED, "cuFFT cannot %s: its error is %d",
                                              doing, (int)result);
}

static void destroy(void *plan) {
    if (plan)
        cufftDestroy(*(cufftHandle *)plan);
    chl_free(plan);
}

static chl_status create(int length, int count, void *stream, void **plan, chl_error *error) {
    cufftHandle *handle = *plan = chl_alloc(1, sizeof *handle, error);
    if (!handle)
        return CHL_FAILED;
    chl_status status =
        check(cufftPlan1d(handle, length, CUFFT_C2C, count), "plan a transform", error);
    if (status != CHL_OK)
        chl_free(handle);
    else if ((status = check(cufftSetStream(*handle, stream), "take a stream", error)) != CHL_OK)
        destroy(handle);
    if (status != CHL_OK)
        *plan = NULL;
    return status;
}

static chl_status execute(void *plan, chl_cf32 *rows, bool inverse, chl_error *error) {
    cufftComplex *data = (cufftComplex *)rows;
    return check(
        cufftExecC2C(*(cufftHandle *)plan, data, data, inverse ? CUFFT_INVERSE : CUFFT_FORWARD),
        "transform", error);
}

CHL_MODULE_EXPORT const chl_gpu_fft chl_cufft = {create, execute, destroy};
