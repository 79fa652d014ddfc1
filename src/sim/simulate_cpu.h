/* The simulate operator's CPU back end. line_simd.c is compiled once for each instruction set. */
#ifndef CHL_SIM_SIMULATE_CPU_H
#define CHL_SIM_SIMULATE_CPU_H

#include "device/fft.h"
#include "sim/model.h"

extern const chl_backend chl_simulate_cpu;

size_t chl_line_scratch_bytes(const chl_model *model);

/* Makes the samples of one pulse and channel, from echoes to the converter. `fft` is for the FFT
 * method. */
typedef void chl_line_maker(const chl_model *model, const chl_fft *fft, const chl_chirp *chirps,
                            int32_t line, void *samples, void *scratch);

chl_line_maker chl_make_line_plain, chl_make_line_avx2, chl_make_line_avx512;

enum { CHL_LINE_STRIDE = 32, CHL_LINE_BLOCK = 128 };

/* Room for `samples` floats in whole blocks, and for a stride that starts at the last of them. */
static inline size_t chl_line_floats(const chl_model *model) {
    return (size_t)(chl_ceil_div(model->samples, CHL_LINE_BLOCK) * CHL_LINE_BLOCK +
                    CHL_LINE_STRIDE);
}

#endif
