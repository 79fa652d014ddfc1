/* Reads a per-pulse gain file: one value in dB for each pulse. */
#ifndef CHL_IO_GAIN_H
#define CHL_IO_GAIN_H

#include "core/error.h"

#include <stdint.h>

/* Gives `pulses` amplitude factors, 10^(dB/20). Another count in the file is CHL_INVALID.
 * Release `*factors` with chl_free. */
chl_status chl_gain_read(const char *path, int64_t pulses, float **factors, chl_error *error);

#endif
