/* Windowed-sinc interpolation from a table. Positions are 32.32 fixed point, in samples, so that
 * every device picks the same weights. */
#ifndef CHL_DSP_SINC_H
#define CHL_DSP_SINC_H

#include "core/numeric.h"

enum {
    CHL_SINC_TAPS = 16,
    CHL_SINC_PHASE_BITS = 9,
    CHL_SINC_PHASES = 1 << CHL_SINC_PHASE_BITS,
};

#define CHL_SINC_ONE 0x1p32

/* The value at `position` is the sum over the taps t of
 *     table[chl_sinc_phase(position)][t] * samples[chl_sinc_first(position) + t]. */
CHL_INLINE int64_t chl_sinc_first(int64_t position) {
    return (position >> 32) - (CHL_SINC_TAPS / 2 - 1);
}

CHL_INLINE uint32_t chl_sinc_phase(int64_t position) {
    return (uint32_t)position >> (32 - CHL_SINC_PHASE_BITS);
}

/* The position of a whole sample: half a phase is added, which makes the truncation a rounding. */
CHL_INLINE int64_t chl_sinc_position(int64_t sample) {
    return (sample << 32) + ((int64_t)1 << (31 - CHL_SINC_PHASE_BITS));
}

#ifndef __CUDACC__
/* For a signal that fills the fraction `occupancy` of the sampled band, about zero frequency. */
void chl_sinc_table(double occupancy, float table[CHL_SINC_PHASES][CHL_SINC_TAPS]);
#endif

#endif
