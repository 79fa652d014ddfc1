/* FFTs of an array of vectors: each lane is a transform of its own, so no lanes are exchanged. */
#ifndef CHL_DSP_LANES_FFT_H
#define CHL_DSP_LANES_FFT_H

#include "dsp/lanes.h"
#include "dsp/radix.h"

#include <stdbool.h>

CHL_INLINE void dft2(cvec *x) {
    const cvec sum = add(x[0], x[1]);
    x[1] = sub(x[0], x[1]);
    x[0] = sum;
}

CHL_INLINE void dft3(cvec *x) {
    const float sin60 = 0.866025404F;
    const cvec sum = add(x[1], x[2]), middle = sub(x[0], scale(sum, 0.5F));
    const cvec side = times_minus_j(scale(sub(x[1], x[2]), sin60));
    x[0] = add(x[0], sum);
    x[1] = add(middle, side);
    x[2] = sub(middle, side);
}

CHL_INLINE void dft4(cvec *x) {
    const cvec a = add(x[0], x[2]), b = sub(x[0], x[2]);
    const cvec c = add(x[1], x[3]), d = times_minus_j(sub(x[1], x[3]));
    x[0] = add(a, c);
    x[1] = add(b, d);
    x[2] = sub(a, c);
    x[3] = sub(b, d);
}

CHL_INLINE void dft5(cvec *x) {
    const float cos72 = 0.309016994F, cos144 = -0.809016994F;
    const float sin72 = 0.951056516F, sin144 = 0.587785252F;
    const cvec outer = add(x[1], x[4]), outer_odd = times_minus_j(sub(x[1], x[4]));
    const cvec inner = add(x[2], x[3]), inner_odd = times_minus_j(sub(x[2], x[3]));
    const cvec even1 = add(add(x[0], scale(outer, cos72)), scale(inner, cos144));
    const cvec even2 = add(add(x[0], scale(outer, cos144)), scale(inner, cos72));
    const cvec odd1 = add(scale(outer_odd, sin72), scale(inner_odd, sin144));
    const cvec odd2 = sub(scale(outer_odd, sin144), scale(inner_odd, sin72));
    x[0] = add(x[0], add(outer, inner));
    x[1] = add(even1, odd1);
    x[2] = add(even2, odd2);
    x[3] = sub(even2, odd2);
    x[4] = sub(even1, odd1);
}

/* Joins the spectra of the even and the odd points of a transform of 8 or 16. */
CHL_INLINE void join_halves(cvec *x, const cvec *even, const cvec *odd, int half) {
    static const chl_cf32 sixteenths[4] = {{1, 0},
                                           {0.923879533F, -0.382683432F},
                                           {0.707106781F, -0.707106781F},
                                           {0.382683432F, -0.923879533F}};
    CHL_UNROLLED for (int k = 0; k < half; k++) {
        const int step = k * 8 / half;
        cvec turned = step % 4 ? mul_by(odd[k], sixteenths[step % 4]) : odd[k];
        if (step >= 4)
            turned = times_minus_j(turned);
        x[k] = add(even[k], turned);
        x[k + half] = sub(even[k], turned);
    }
}

CHL_INLINE void dft8(cvec *x) {
    cvec even[4] = {x[0], x[2], x[4], x[6]}, odd[4] = {x[1], x[3], x[5], x[7]};
    dft4(even);
    dft4(odd);
    join_halves(x, even, odd, 4);
}

CHL_INLINE void dft16(cvec *x) {
    cvec even[8] = {x[0], x[2], x[4], x[6], x[8], x[10], x[12], x[14]};
    cvec odd[8] = {x[1], x[3], x[5], x[7], x[9], x[11], x[13], x[15]};
    dft8(even);
    dft8(odd);
    join_halves(x, even, odd, 8);
}

/* `radix` is a constant wherever this is inlined. */
CHL_INLINE void dft(cvec *x, int radix) {
    if (radix == 2)
        dft2(x);
    else if (radix == 3)
        dft3(x);
    else if (radix == 4)
        dft4(x);
    else if (radix == 5)
        dft5(x);
    else if (radix == 8)
        dft8(x);
    else
        dft16(x);
}

/* Forward, twiddles follow the butterfly (decimation in frequency); the inverse mirrors that. */
CHL_INLINE void butterfly(cvec *data, int64_t span, const chl_cf32 *twiddles, bool twiddled,
                          int radix, bool inverse) {
    cvec x[16];
    CHL_UNROLLED for (int q = 0; q < radix; q++) {
        x[q] = inverse ? swap(data[q * span]) : data[q * span];
        if (inverse && twiddled && q)
            x[q] = mul_by(x[q], twiddles[q - 1]);
    }
    dft(x, radix);
    CHL_UNROLLED for (int q = 0; q < radix; q++) {
        if (!inverse && twiddled && q)
            x[q] = mul_by(x[q], twiddles[q - 1]);
        data[q * span] = inverse ? swap(x[q]) : x[q];
    }
}

CHL_INLINE void butterflies(const chl_radix_stage *stage, cvec *data, int64_t count, int radix,
                            bool inverse) {
    const int64_t span = stage->span;
    const chl_cf32 *twiddles = stage->twiddles;
    for (cvec *group = data; group < data + count; group += radix * span) {
        butterfly(group, span, twiddles, false, radix, inverse);
        for (int64_t j = 1; j < span; j++)
            butterfly(group + j, span, twiddles + j * (radix - 1), true, radix, inverse);
    }
}

CHL_INLINE void run_stage(const chl_radix_stage *stage, cvec *data, int64_t count, bool inverse) {
    switch (stage->radix) {
    case 2:
        butterflies(stage, data, count, 2, inverse);
        break;
    case 3:
        butterflies(stage, data, count, 3, inverse);
        break;
    case 4:
        butterflies(stage, data, count, 4, inverse);
        break;
    case 5:
        butterflies(stage, data, count, 5, inverse);
        break;
    default:
        butterflies(stage, data, count, 8, inverse);
    }
}

/* The points of the largest sub-transform that fits in the first-level cache. Working through one
 * such piece at a time, with each larger stage run just when its first piece is due, is the
 * depth-first order: every level of the cache is used without knowing its size. */
static inline int64_t piece_length(const chl_radix *plan) {
    int64_t length = plan->length;
    for (int i = 0; (size_t)length * sizeof(cvec) > 16384; i++)
        length = plan->stages[i].span;
    return length;
}

/* Does what completes the forward transform's piece at `first`, after all the earlier pieces. */
static void forward_piece(const chl_radix *plan, cvec *data, int64_t first, int64_t piece) {
    for (int i = 0; i < plan->stage_count; i++) {
        const int64_t count = chl_max(plan->stages[i].radix * plan->stages[i].span, piece);
        if (first % count == 0)
            run_stage(&plan->stages[i], data + first, count, false);
    }
}

/* Does all of the inverse transform that the piece at `first` and the earlier ones allow. */
static void inverse_piece(const chl_radix *plan, cvec *data, int64_t first, int64_t piece) {
    const int64_t end = first + piece;
    for (int i = plan->stage_count - 1; i >= 0; i--) {
        const int64_t count = chl_max(plan->stages[i].radix * plan->stages[i].span, piece);
        if (end % count == 0)
            run_stage(&plan->stages[i], data + end - count, count, true);
    }
}

#endif
