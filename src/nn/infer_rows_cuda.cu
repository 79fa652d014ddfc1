/* The infer stage's own passes on a GPU. The network between them is the engine's. */
extern "C" {
#include "core/module.h"
#include "nn/infer_rows.h"
}
#include "device/runtime_cuda.h"

namespace {

constexpr int block_threads = 256;

/* A thread for each number. */
__global__ void infer_gather(const __grid_constant__ chl_infer_gather pass) {
    const int64_t width = pass.rows.channels * pass.rows.columns;
    const int64_t at = int64_t{blockIdx.x} * block_threads + threadIdx.x;
    if (at < pass.rows.rows * width)
        pass.input[at] = chl_infer_value(&pass, at / width, at % width);
}

/* The thread of a row's first number also counts the row. */
__global__ void infer_scatter(const __grid_constant__ chl_infer_scatter pass) {
    const int64_t width = pass.rows.channels * pass.rows.columns;
    const int64_t at = int64_t{blockIdx.x} * block_threads + threadIdx.x;
    if (at >= pass.rows.rows * width)
        return;
    char *row = static_cast<char *>(pass.rows.data) + at / width * pass.rows.row_bytes;
    reinterpret_cast<float *>(row)[at % width] = pass.output[at];
    if (at % width)
        return;
    const int64_t winner = chl_infer_winner(pass.output + at, pass.label_count);
    atomicAdd(&pass.tally[CHL_TALLY_INPUTS], 1ULL);
    if (*pass.gap)
        atomicAdd(&pass.tally[CHL_TALLY_GAPS], 1ULL);
    if (winner >= 0)
        atomicAdd(&pass.tally[CHL_TALLY_WINS + winner], 1ULL);
}

unsigned blocks_for(const chl_array &rows) {
    return static_cast<unsigned>(
        chl_ceil_div(rows.rows * rows.channels * rows.columns, block_threads));
}

chl_status gather(const chl_infer_gather *pass, void *stream, chl_error *error) {
    infer_gather<<<blocks_for(pass->rows), block_threads, 0, static_cast<cudaStream_t>(stream)>>>(
        *pass);
    return chl_cuda_status(cudaGetLastError(), "gather a network's input", error);
}

chl_status scatter(const chl_infer_scatter *pass, void *stream, chl_error *error) {
    infer_scatter<<<blocks_for(pass->rows), block_threads, 0, static_cast<cudaStream_t>(stream)>>>(
        *pass);
    return chl_cuda_status(cudaGetLastError(), "pass on a network's output", error);
}

} // namespace

extern "C" CHL_MODULE_EXPORT const chl_infer_passes chl_infer_cuda = {gather, scatter};
