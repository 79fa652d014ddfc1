/* Chooses the grey for each brightness of a radar image, from the image's histogram. */
#ifndef CHL_IO_STRETCH_H
#define CHL_IO_STRETCH_H

#include "core/array.h"

/* A level is a sample's power on a nearly logarithmic scale, in steps under 0.07 dB that span all
 * of float's range. Level 0 is an exact zero. */
#define CHL_LEVELS 36864

/* For finite samples. */
void chl_stretch_levels(const chl_cf32 *samples, uint16_t *levels, int64_t count);

/* `counts` says how many samples have each level. */
void chl_stretch_greys(const int64_t counts[static CHL_LEVELS], uint8_t greys[static CHL_LEVELS]);

#endif
