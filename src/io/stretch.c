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

#define BRIGHT_SHARE 0.997 /* the rest may saturate: ships, and the walls of a town */
#define MARGIN_DB 35.0     /* this far below the bright ones, a sample counts as unlit margin */

/* Nine tenths of speckle lie above 8 dB under its median, and all of it below 14 dB over. */
#define BELOW_MEDIAN_DB 8.0
#define ABOVE_MEDIAN_DB 20.0
#define SCENE_RANGE_DB 32.0

/* If the few bright samples hold this share of the energy, the scene is points on nothing. */
#define POINTS_ENERGY 0.9
#define POINTS_WHITE_DB 10.0 /* below the peak, and so above the first sidelobe at -13 dB */
#define POINTS_RANGE_DB 50.0

static double power_of(int level) {
    const int steps = 1 << FRACTION_BITS, octave = level / steps;
    return ldexp(1 + (double)(level % steps) / steps, octave + LOWEST_EXPONENT);
}

static double decibels(int level) {
    return 10 * log10(power_of(level));
}

/* The level that `fraction` of the samples from level `first` up do not exceed. */
static int quantile(const int64_t *counts, int first, double fraction) {
    int64_t total = 0;
    for (int level = first; level < CHL_LEVELS; level++)
        total += counts[level];
    int level = first;
    for (int64_t below = counts[level]; (double)below < fraction * (double)total;)
        below += counts[++level];
    return level;
}

static double energy_from(const int64_t *counts, int first) {
    double energy = 0;
    for (int level = first; level < CHL_LEVELS; level++)
        energy += (double)counts[level] * power_of(level);
    return energy;
}

/* Grey is linear in decibels. Only the bright end and the median steer it, since the dark end is
 * set by speckle's nulls and by how much margin the image has. */
void chl_stretch_greys(const int64_t counts[static CHL_LEVELS], uint8_t greys[static CHL_LEVELS]) {
    const int bright = quantile(counts, 1, BRIGHT_SHARE);
    int lit = bright;
    while (lit > 1 && decibels(lit) > decibels(bright) - MARGIN_DB)
        lit--;
    const double median_db = decibels(quantile(counts, lit, 0.5));
    const double peak_db = decibels(quantile(counts, 1, 1));
    double white_db = fmin(fmax(decibels(bright), median_db + ABOVE_MEDIAN_DB), peak_db);
    double black_db = fmax(white_db - SCENE_RANGE_DB, median_db - BELOW_MEDIAN_DB);
    if (energy_from(counts, bright) > POINTS_ENERGY * energy_from(counts, 1)) {
        white_db = fmax(white_db, peak_db - POINTS_WHITE_DB);
        black_db = fmax(black_db, white_db - POINTS_RANGE_DB);
    }
    greys[0] = 0;
    for (int level = 1; level < CHL_LEVELS; level++) {
        const double place = (decibels(level) - black_db) / (white_db - black_db);
        greys[level] = (uint8_t)lround(255 * fmin(fmax(place, 0), 1));
    }
}
