/* All kernels are built for the same GPUs, so an empty one can stand for the rest. */
#include "device/runtime_cuda.h"

static __global__ void probe() {}

cudaError_t chl_cuda_probe(void) {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, probe);
}
