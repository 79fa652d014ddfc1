/* Puts a radar's description together from everywhere that it can be written. */
#ifndef CHL_JOBS_RADAR_FILE_H
#define CHL_JOBS_RADAR_FILE_H

#include "radar/radar.h"

/* Keys of the radar file at `path` replace those `carried` by a recording, and `flags` replace
 * both. Any of the three may be NULL. `*owner` holds the radar's strings; destroy it even if this
 * fails. */
chl_status chl_radar_gather(const chl_options *carried, const char *path, const chl_options *flags,
                            chl_options **owner, chl_radar *radar, chl_error *error);

#endif
