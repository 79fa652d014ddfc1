/* Finds the platform speed that makes an image sharpest. */
#ifndef CHL_SAR_AUTOFOCUS_H
#define CHL_SAR_AUTOFOCUS_H

#include "core/frame.h"
#include "radar/radar.h"

/* The search covers this fraction of the speed, either way. */
#define CHL_AUTOFOCUS_REACH 0.16

typedef struct chl_speed_fit {
    double speed_m_per_s;
    double tolerance_m_per_s; /* a smaller error would not show in the image */
    bool distinct;            /* false if all speeds look much the same */
} chl_speed_fit;

/* `image` is a cf32 patch on `grid`, focused with `radar`, whose beam is `beam_hz` wide. Only the
 * azimuth filter is varied, so focus again and repeat if the speed changes much. */
chl_status chl_autofocus_speed(const chl_array *image, const chl_grid *grid, const chl_radar *radar,
                               double beam_hz, int threads, chl_speed_fit *fit, chl_error *error);

#endif
