/* The scale and add stages on a GPU. */
extern "C" {
#include "core/module.h"
#include "stream/basic.h"
#include "stream/mix.h"
}
#include "device/runtime_cuda.h"

namespace {

constexpr int block_threads = 256, thread_values = 4;

__global__ void mix(const __grid_constant__ chl_mix_pass pass) {
    const int64_t first = int64_t{blockIdx.x} * block_threads * thread_values + threadIdx.x;
    for (int step = 0; step < thread_values; step++) {
        const int64_t row = (first + step * block_threads) / pass.values;
        const int64_t index = first + step * block_threads - row * pass.values;
        if (row >= pass.out.rows)
            return;
        /* Without contraction, so that the sum has the same bits as the CPU's. */
        float sum = chl_mix_term(&pass, 0, row, index);
        if (pass.mix.inputs > 1)
            sum = __fadd_rn(sum, chl_mix_term(&pass, 1, row, index));
        char *out = static_cast<char *>(pass.out.data) + row * pass.out.row_bytes;
        reinterpret_cast<float *>(out)[index] = sum;
    }
}

chl_status execute(void *state, chl_context *context, const chl_frame *in, const chl_frame *out,
                   const void *, chl_error *error) {
    const chl_mix_pass pass = chl_mix_pass_of(static_cast<const chl_mix *>(state), in, out);
    const int64_t blocks = chl_ceil_div(pass.out.rows * pass.values, block_threads * thread_values);
    if (blocks)
        mix<<<static_cast<unsigned>(blocks), block_threads, 0,
              static_cast<cudaStream_t>(chl_context_stream(context))>>>(pass);
    return chl_cuda_status(cudaGetLastError(), "add frames", error);
}

constexpr chl_backend make_backend() {
    chl_backend backend{};
    backend.create = chl_create_stateless;
    backend.execute = execute;
    return backend;
}

} // namespace

extern "C" CHL_MODULE_EXPORT const chl_backend chl_mix_cuda = make_backend();
