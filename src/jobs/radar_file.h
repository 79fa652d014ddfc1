/* Puts a radar's description together from everywhere that it can be written. */
#ifndef CHL_JOBS_RADAR_FILE_H
#define CHL_JOBS_RADAR_FILE_H

#include "radar/radar.h"

/* Keys of the radar file at `path`, or of the radar of the scene there, replace those `carried` by
 * a recording. Either may be NULL. Destroy `*keys` even if this fails. */
chl_status chl_radar_collect(const chl_options *carried, const char *path, chl_options **keys,
                             chl_error *error);

/* The same. `*samples` gets the length of a scene's pulses, or 0 if `path` is no scene. */
chl_status chl_radar_collect_sized(const chl_options *carried, const char *path, chl_options **keys,
                                   int64_t *samples, chl_error *error);

/* The same for a radar to focus, where `flags`, which may be NULL, replace both. `*owner` holds the
 * radar's strings; destroy it even if this fails. */
chl_status chl_radar_gather(const chl_options *carried, const char *path, const chl_options *flags,
                            chl_options **owner, chl_radar *radar, chl_error *error);

#endif
