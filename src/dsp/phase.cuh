/* The filters of phase.h in fixed point, since most GPUs are slow in double precision. A phase is
 * in units of 2^-32 turn, so that integer overflow is what reduces it modulo one turn. */
#ifndef CHL_DSP_PHASE_CUH
#define CHL_DSP_PHASE_CUH

#include "dsp/butterfly.cuh"
#include "dsp/phase.h"

/* For fewer than 2^31 turns. */
CHL_DEVICE uint32_t chl_fixed_turns(double turns) {
    return (uint32_t)__double2ll_rn(turns * 0x1p32);
}

CHL_DEVICE float2 chl_fixed_phasor(uint32_t phase) {
    const float angle = (float)(int32_t)phase * (float)(2 * CHL_PI * 0x1p-32);
    return {__cosf(angle), __sinf(angle)};
}

/* A phase of the second degree, at the indices origin + step that one thread needs. The error is
 * at most step * 2^-31 turn: 5e-5 rad at 16384 steps. */
struct chl_quadratic {
    uint32_t constant, slope, curvature;
    uint32_t fine_curvature; /* its next 32 bits */

    __device__ chl_quadratic(const chl_phase &phase, double origin) {
        const double *c = phase.turns, mean_slope = c[1] + origin * c[2];
        constant = chl_fixed_turns(c[0] + origin * mean_slope);
        slope = chl_fixed_turns(mean_slope + origin * c[2]);
        const int64_t bits = __double2ll_rn(chl_wrap(c[2], 1) * 0x1p64);
        curvature = (uint32_t)(bits >> 32);
        fine_curvature = (uint32_t)bits;
    }

    __device__ float2 at(uint32_t step) const {
        const uint32_t mean_slope = slope + curvature * step + __umulhi(fine_curvature, step);
        return chl_fixed_phasor(constant + mean_slope * step);
    }
};

/* A phase of the fourth degree, at the indices origin + step * stride that one thread needs. The
 * error is about step^4 * 2^-33 turn: 5e-5 rad at 16 steps either way. */
struct chl_quartic {
    uint32_t terms[5];

    __device__ chl_quartic(const chl_phase &phase, double origin, double stride) {
        /* Horner's rule, repeated, gives the Taylor series about the origin. */
        chl_phase moved = phase;
        double scale = 1;
#pragma unroll
        for (int power = 0; power < 5; power++, scale *= stride) {
#pragma unroll
            for (int term = 3; term >= power; term--)
                moved.turns[term] += origin * moved.turns[term + 1];
            terms[power] = chl_fixed_turns(moved.turns[power] * scale);
        }
    }

    /* Steps of opposite sign share the even and the odd part. */
    __device__ float2 at(int step) const {
        const uint32_t square = step * step;
        const uint32_t even = terms[0] + square * (terms[2] + square * terms[4]);
        return chl_fixed_phasor(even + step * (terms[1] + square * terms[3]));
    }
};

#endif
