/* The part of an image around a point, as a function that can be evaluated between pixels. */
#ifndef CHL_SAR_QUALITY_CHIP_H
#define CHL_SAR_QUALITY_CHIP_H

#include "sar/quality_band.h"

#include <complex.h>

/* Offsets are in cells from the centre. A detected image's chip interpolates its intensity, which
 * has a limited band where its amplitude has none. */
typedef struct chl_chip {
    int64_t centre[2]; /* a local maximum of the image */
    double scale;      /* the amplitude there, by which the samples are divided */
    chl_array spectrum;
    chl_point_band band;
} chl_chip;

/* A value and its derivatives, without the factor that chl_chip_carrier gives. */
typedef struct chl_chip_value {
    double complex value, slope[2], curvature[2][2];
} chl_chip_value;

/* Centres a chip on the local maximum above `start`. It holds at least `reach` cells on each side,
 * or more if the peak is wide, up to a limit. Release `chip->spectrum.data` even if this fails. */
chl_status chl_chip_load(const chl_image_source *image, const int64_t start[2],
                         const double reach[2], chl_chip *chip, chl_error *error);

/* The offset along `axis` up to which the chip can be trusted. */
double chl_chip_reach(const chl_chip *chip, int axis);

chl_chip_value chl_chip_at(const chl_chip *chip, const double offset[2]);

/* The phase, in cycles, that the centre of the band adds at `offset`. */
double chl_chip_carrier(const chl_chip *chip, const double offset[2]);

/* Fills values[-half] to values[half] with the chip at offset + i * step, without the carrier.
 * The error is under 0.1% for `half` up to 1000. */
chl_status chl_chip_line(const chl_chip *chip, const double offset[2], const double step[2],
                         int half, chl_cf32 *values, chl_error *error);

#endif
