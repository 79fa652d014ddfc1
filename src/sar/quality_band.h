/* Where the spectrum of a point's response lies, and which way its sidelobes run.
 *
 * Frequencies are in cycles per cell and unaliased. Samples fix a spectrum only up to whole cycles,
 * but the values between them depend on which alias is the true one. */
#ifndef CHL_SAR_QUALITY_BAND_H
#define CHL_SAR_QUALITY_BAND_H

#include "sar/quality.h"

typedef struct chl_point_band {
    double centre[2];
    double shear; /* how fast the range centre moves with the azimuth frequency */
    /* If not NULL, the range centre follows this geometry's curve instead of a line. */
    const chl_image_geometry *curve;
    double filled[2]; /* the part of the sampled band that holds signal, from 0 to 1 */
    double skew[2];   /* as in chl_point_cut */
} chl_point_band;

/* `spectrum` is the transform of a chip of `image` that is tapered around the point. */
chl_status chl_point_band_find(const chl_image_source *image, const chl_array *spectrum,
                               chl_point_band *band, chl_error *error);

double chl_point_band_range_centre(const chl_point_band *band, double azimuth_frequency);

#endif
