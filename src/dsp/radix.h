/* The plan of an in-place mixed-radix FFT that leaves its spectrum in digit-reversed order.
 *
 * A filter does not care about the order of the bins, and the inverse takes them as they are,
 * so a fused pass never sorts them. */
#ifndef CHL_DSP_RADIX_H
#define CHL_DSP_RADIX_H

#include "core/array.h"

/* A stage splits each transform of radix * span points into `radix` of `span` points. */
typedef struct chl_radix_stage {
    int radix; /* 2, 3, 4, 5 or 8 */
    int64_t span;
    const chl_cf32 *twiddles; /* [span][radix - 1] */
} chl_radix_stage;

typedef struct chl_radix {
    int64_t length;
    int stage_count;
    chl_radix_stage stages[16];
    chl_cf32 *twiddles; /* of all stages */
    int32_t *bins;      /* [length]: the bin that each place holds after the forward transform */
} chl_radix;

/* `length` is 1, 3 or 5 times a power of two. Destroy the plan even if this fails. */
chl_status chl_radix_create(int64_t length, chl_radix *plan, chl_error *error);
void chl_radix_destroy(chl_radix *plan);

/* exp(-j 2 pi step / length) */
chl_cf32 chl_root_of_unity(int64_t step, int64_t length);

#endif
