/* One-dimensional transforms on the CPU. Only fft.c knows which library does them. */
#ifndef CHL_DEVICE_FFT_H
#define CHL_DEVICE_FFT_H

#include "core/array.h"

typedef struct chl_fft chl_fft;

typedef enum chl_fft_effort {
    CHL_FFT_ESTIMATE, /* at once, and the same plan every time */
    CHL_FFT_MEASURE,  /* by timing candidates, which takes seconds */
} chl_fft_effort;

chl_status chl_fft_create(int64_t length, chl_fft_effort effort, chl_fft **fft, chl_error *error);

/* Unnormalised, on the calling thread; any number of threads may share a plan. `in` and `out` are
 * different arrays, aligned to CHL_ALIGNMENT, and `in` is kept. */
void chl_fft_forward(const chl_fft *fft, const chl_cf32 *in, chl_cf32 *out);
void chl_fft_inverse(const chl_fft *fft, const chl_cf32 *in, chl_cf32 *out);

/* Accepts NULL. */
void chl_fft_destroy(chl_fft *fft);

/* The shortest length from `minimum` on that every device transforms quickly: 4, 5 or 6 times a
 * power of two, and at least 64. All devices use the same lengths, so that their images agree. */
int64_t chl_fft_length(int64_t minimum);

/* The signed frequency index of bin `bin`, in [-length/2, length/2). */
static inline int64_t chl_fft_frequency(int64_t bin, int64_t length) {
    return 2 * bin < length ? bin : bin - length;
}

#endif
