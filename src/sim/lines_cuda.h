/* The simulator's kernels. Each enqueues work on some of a frame's lines. */
#ifndef CHL_SIM_LINES_CUDA_H
#define CHL_SIM_LINES_CUDA_H

#include "device/runtime_cuda.h"
#include "sim/model.h"

typedef struct chl_lines {
    const chl_chirp *chirps; /* of the whole frame */
    int32_t first, count;
} chl_lines;

/* The steps of making a line, all of which one pass can do. */
enum { CHL_SUM_ECHOES = 1, CHL_ADD_RECEIVED = 2, CHL_CONVERT = 4 };

typedef struct chl_line_pass {
    chl_lines lines;
    int steps;
    /* Lines `pitch` samples apart. A pass that sums no echoes starts from `signal`, plus `excess`
     * unless that is NULL; one that does not convert leaves its result in `signal`. */
    chl_cf32 *signal;
    const chl_cf32 *excess;
    int64_t pitch;
    chl_array out; /* the whole frame's samples */
} chl_line_pass;

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t chl_lines_make(const chl_model *model, const chl_line_pass *pass, cudaStream_t stream);

/* Adds every echo to the lines' zeroed responses: their planes, and their excess. */
cudaError_t chl_lines_deposit(const chl_model *model, chl_lines lines, chl_cf32 *planes,
                              chl_cf32 *excess, cudaStream_t stream);

/* Sums the transformed planes of each response, times the kernels, into [count][length]. */
cudaError_t chl_lines_combine(const chl_model *model, int32_t count, const chl_cf32 *planes,
                              chl_cf32 *sums, cudaStream_t stream);

/* Loads the kernels, which their first launch would otherwise wait for. */
cudaError_t chl_lines_load(void);

#ifdef __cplusplus
}
#endif

#endif
