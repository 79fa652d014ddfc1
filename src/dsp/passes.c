/* The tables that the fused passes read, and the choice of instruction set. */
#include "dsp/passes.h"

#include "core/memory.h"

enum { MAX_LANES = 16 };

extern const chl_passes chl_passes_plain, chl_passes_avx2, chl_passes_avx512;

const chl_passes *chl_passes_for(chl_simd simd) {
    return CHL_SIMD_VARIANT(chl_passes, simd);
}

size_t chl_strip_scratch_bytes(int64_t length) {
    return (size_t)length * CHL_STRIP_COLUMNS * sizeof(chl_cf32);
}

size_t chl_row_scratch_bytes(int64_t length) {
    return chl_round_up((size_t)length, (size_t)MAX_LANES * MAX_LANES) * sizeof(chl_cf32);
}

chl_status chl_row_filter_create(const chl_passes *passes, int64_t length, const float *weights,
                                 chl_row_filter *filter, chl_error *error) {
    const int64_t lanes = passes->lanes, rows = length / lanes;
    const size_t padded_rows = chl_round_up((size_t)rows, (size_t)lanes);
    *filter = (chl_row_filter){
        .length = length,
        .twiddles = chl_alloc(padded_rows, 2 * (size_t)lanes * sizeof(float), error),
        .bins = chl_alloc(padded_rows, sizeof(double), error),
        .weights = chl_alloc(padded_rows, (size_t)lanes * sizeof(float), error),
    };
    if (!filter->twiddles || !filter->bins || !filter->weights)
        return CHL_FAILED;
    CHL_TRY(chl_radix_create(rows, &filter->down, error));
    for (int64_t row = 0; row < rows; row++) {
        const int64_t bin = filter->down.bins[row], block_row = row - row % lanes;
        filter->bins[row] = (double)bin;
        for (int64_t lane = 0; lane < lanes; lane++) {
            const chl_cf32 twiddle = chl_root_of_unity(bin * lane, length);
            filter->twiddles[2 * row * lanes + lane] = twiddle.re;
            filter->twiddles[(2 * row + 1) * lanes + lane] = twiddle.im;
            /* The pass transposes each block before it transforms across. */
            filter->weights[(block_row + lane) * lanes + row % lanes] = weights[bin + rows * lane];
        }
    }
    return CHL_OK;
}

void chl_row_filter_destroy(chl_row_filter *filter) {
    chl_radix_destroy(&filter->down);
    chl_free(filter->twiddles);
    chl_free(filter->bins);
    chl_free(filter->weights);
}

void chl_sinc_pairs_fill(chl_sinc_pairs *table, double occupancy) {
    float single[CHL_SINC_PHASES][CHL_SINC_TAPS];
    chl_sinc_table(occupancy, single);
    for (int phase = 0; phase < CHL_SINC_PHASES; phase++)
        for (int i = 0; i < 2 * CHL_SINC_TAPS; i++)
            table->weights[phase][i] = single[phase][i / 2];
}
