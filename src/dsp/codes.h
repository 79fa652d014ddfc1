/* Phase codes for pulse compression. Each fills `chips[length]` with unit phasors, or refuses a
 * length that the code does not have and says which it has. */
#ifndef CHL_DSP_CODES_H
#define CHL_DSP_CODES_H

#include "core/array.h"

typedef chl_status chl_code(int64_t length, chl_cf32 *chips, chl_error *error);

/* Binary, with sidelobes of at most one chip. */
chl_code chl_code_barker;

/* Chip m * M + n of M * M has the phase 2 pi m n / M. */
chl_code chl_code_frank;

/* Chip n of N has the phase pi n (n - N) / N. */
chl_code chl_code_p4;

/* A maximal-length sequence of 2^k - 1 chips, k from 2 to 16; a set bit is -1. */
chl_code chl_code_mls;

/* exp(2 pi j turns), exact at the quarters. */
chl_cf32 chl_code_chip(double turns);

#endif
