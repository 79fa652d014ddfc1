/* The compress operator: echoes in, range profiles out, both as [pulse][channel][sample].
 *
 * Whatever the waveform, an echo of amplitude A from the range R peaks at R on the output's grid,
 * with the value A exp(-j 4 pi R / wavelength). For FMCW that is the conjugate of the beat's phase
 * at the middle sample, without the residual video phase. */
#ifndef CHL_DETECT_COMPRESS_H
#define CHL_DETECT_COMPRESS_H

#include "core/operator.h"
#include "core/table.h"

typedef struct chl_compress_config {
    const char *window;
    json_t *description; /* for the output port, which planning fills; may be NULL */
} chl_compress_config;

extern const chl_option chl_compress_options[];

/* Its input port needs a radar. The output is cf32, of the same shape. */
extern const chl_operator chl_compress_operator;

#endif
