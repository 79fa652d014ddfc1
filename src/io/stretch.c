#include "io/stretch.h"

#include <math.h>
#include <string.h>

/* A level is the top of a double: its exponent and six bits of its fraction, counted from 2^-300,
 * which is below the square of the smallest float. */
enum { FRACTION_BITS = 6, LOWEST_EXPONENT = -300 };

void chl_stretch_levels(const chl_cf32 *samples, uint16_t *levels, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const double re = samples[i].re, im = samples[i].im;
        const double power = re * re + im * im + 0x1p-300;
        uint64_t bits;
        memcpy(&bits, &power, sizeof bits);
        levels[i] = (uint16_t)((bits >> (52 - FRACTION_BITS)) -
                               ((1023 + LOWEST_EXPONENT) << FRACTION_BITS));
    }
}

static double decibels(int level) {
    const int steps = 1 << FRACTION_BITS, octave = level / steps;
    return 10 * log10(ldexp(1 + (double)(level % steps) / steps, octave + LOWEST_EXPONENT));
}

/* The level that `fraction` of the samples from level `first` up do not exceed. */
static int quantile(const int64_t *counts, int first, double fraction) {
    int64_t total = 0, below = 0;
    for (int level = first; level < CHL_LEVELS; level++)
        total += counts[level];
    int level = first;
    while (level < CHL_LEVELS - 1 && (double)(below += counts[level]) < fraction * (double)total)
        level++;
    return level;
}

void chl_stretch_greys(const int64_t counts[static CHL_LEVELS], uint8_t greys[static CHL_LEVELS]) {
    const double peak_db = decibels(quantile(counts, 1, 1));
    const double white_db = fmax(decibels(quantile(counts, 1, 0.997)), peak_db - 35);
    const double black_db = white_db - 35;
    greys[0] = 0;
    for (int level = 1; level < CHL_LEVELS; level++) {
        const double place = (decibels(level) - black_db) / (white_db - black_db);
        greys[level] = (uint8_t)lround(255 * fmin(fmax(place, 0), 1));
    }
}
