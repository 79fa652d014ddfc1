/* Binds a radar of any kind, and makes or reads its pulse. */
#ifndef CHL_JOBS_RADAR_PULSE_H
#define CHL_JOBS_RADAR_PULSE_H

#include "core/array.h"
#include "radar/design.h"

/* `*pulse` gets `design->code_length` chips or samples with a mean power of 1, or NULL for a chirp.
 * The radar points to it. Release it with chl_free even if this fails. `place` is as for
 * chl_design_bind. */
chl_status chl_design_read(const chl_options *options, const char *place, chl_design *design,
                           chl_cf32 **pulse, chl_error *error);

/* Adds keys that describe the radar with no other file: a file's samples are listed instead. */
chl_status chl_design_carry(const chl_design *design, const chl_cf32 *pulse, json_t *keys,
                            chl_error *error);

#endif
