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

static chl_status plan_row(int64_t lanes, int64_t length, chl_row_filter *filter,
                           chl_error *error) {
    const int64_t rows = length / lanes;
    const size_t padded_rows = chl_round_up((size_t)rows, (size_t)lanes);
    *filter = (chl_row_filter){
        .length = length,
        .twiddles = chl_alloc(padded_rows, 2 * (size_t)lanes * sizeof(float), error),
        .bins = chl_alloc(padded_rows, sizeof(double), error),
    };
    if (!filter->twiddles || !filter->bins)
        return CHL_FAILED;
    CHL_TRY(chl_radix_create(rows, &filter->down, error));
    for (int64_t row = 0; row < rows; row++) {
        const int64_t bin = filter->down.bins[row];
        filter->bins[row] = (double)bin;
        for (int64_t lane = 0; lane < lanes; lane++) {
            const chl_cf32 twiddle = chl_root_of_unity(bin * lane, length);
            filter->twiddles[2 * row * lanes + lane] = twiddle.re;
            filter->twiddles[(2 * row + 1) * lanes + lane] = twiddle.im;
        }
    }
    return CHL_OK;
}

/* Puts each bin's `width` floats where the pass meets them, each in a vector of its own. */
static chl_status arrange(const chl_row_filter *filter, int64_t lanes, const float *natural,
                          int64_t width, float **arranged, chl_error *error) {
    const int64_t rows = filter->down.length;
    *arranged = chl_alloc(chl_round_up((size_t)rows, (size_t)lanes),
                          (size_t)(width * lanes) * sizeof(float), error);
    if (!*arranged)
        return CHL_FAILED;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t lane = 0; lane < lanes; lane++) {
            /* The pass transposes each block before it transforms across. */
            const int64_t vector = row - row % lanes + lane;
            const int64_t bin = filter->down.bins[row] + rows * lane;
            for (int64_t part = 0; part < width; part++)
                (*arranged)[(vector * width + part) * lanes + row % lanes] =
                    natural[bin * width + part];
        }
    return CHL_OK;
}

chl_status chl_row_filter_create(const chl_passes *passes, int64_t length, const float *weights,
                                 chl_row_filter *filter, chl_error *error) {
    CHL_TRY(plan_row(passes->lanes, length, filter, error));
    return arrange(filter, passes->lanes, weights, 1, &filter->weights, error);
}

chl_status chl_row_convolution_create(const chl_passes *passes, int64_t length,
                                      const chl_cf32 *response, chl_row_filter *filter,
                                      chl_error *error) {
    CHL_TRY(plan_row(passes->lanes, length, filter, error));
    return arrange(filter, passes->lanes, (const float *)response, 2, &filter->response, error);
}

void chl_row_filter_destroy(chl_row_filter *filter) {
    chl_radix_destroy(&filter->down);
    chl_free(filter->twiddles);
    chl_free(filter->bins);
    chl_free(filter->weights);
    chl_free(filter->response);
}

void chl_sinc_pairs_fill(chl_sinc_pairs *table, double occupancy) {
    float single[CHL_SINC_PHASES][CHL_SINC_TAPS];
    chl_sinc_table(occupancy, single);
    for (int phase = 0; phase < CHL_SINC_PHASES; phase++)
        for (int i = 0; i < 2 * CHL_SINC_TAPS; i++)
            table->weights[phase][i] = single[phase][i / 2];
}
