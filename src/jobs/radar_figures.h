/* What a radar can do: its resolutions and limits. */
#ifndef CHL_JOBS_RADAR_FIGURES_H
#define CHL_JOBS_RADAR_FIGURES_H

#include "core/array.h"
#include "radar/design.h"

/* Adds them to `result`, with the radar's keys under "radar". `pulse` is from chl_design_read.
 * `samples` is 0 if no echoes say how wide the swath is; the figures are then for near range. */
void chl_radar_figures(const chl_design *design, const chl_cf32 *pulse, int64_t samples,
                       json_t *result);

#endif
