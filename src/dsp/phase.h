/* A phase that is a polynomial of a sample's index: how filters are made on the fly. */
#ifndef CHL_DSP_PHASE_H
#define CHL_DSP_PHASE_H

#include "core/numeric.h"

/* The sum of turns[p] * index^p. The filter is exp(+j 2 pi times that). */
typedef struct chl_phase {
    double turns[5];
} chl_phase;

/* Reduces to [-1/2, 1/2] in double, so that a float can hold the result. Adding 1.5 * 2^52 and
 * taking it away rounds to a whole number, in instructions that every vector unit has. */
CHL_INLINE float chl_reduce_turns(double turns) {
    return (float)(turns - ((turns + 0x1.8p52) - 0x1.8p52));
}

CHL_INLINE float chl_phase_at(const chl_phase *phase, double index) {
    const double *c = phase->turns;
    return chl_reduce_turns(c[0] + index * (c[1] + index * (c[2] + index * (c[3] + index * c[4]))));
}

/* The same for a phase whose last two terms are zero. */
CHL_INLINE float chl_quadratic_phase_at(const chl_phase *phase, double index) {
    return chl_reduce_turns(phase->turns[0] + index * (phase->turns[1] + index * phase->turns[2]));
}

/* constant + slope * (index - centre) + curvature * (index - centre)^2, for whole indices. */
CHL_INLINE chl_phase chl_phase_about(double centre, double constant, double slope,
                                     double curvature) {
    const chl_phase phase = {{chl_wrap(constant - (slope - curvature * centre) * centre, 1),
                              chl_wrap(slope - 2 * curvature * centre, 1), curvature, 0, 0}};
    return phase;
}

#endif
