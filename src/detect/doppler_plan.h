/* The plan of a Doppler transform, which every back end follows. Each range bin of each channel is
 * on its own. With q the canceller's output, and zeros after it:
 *
 *   y = FFT(before[n] q[n]), of `length` points
 *
 * If the number of bins suits our transforms, that is their length. Otherwise the transform is
 * Bluestein's convolution, and goes on:
 *
 *   y = IFFT(response * y)
 *
 * Neither is normalised, and spectra stay in the order in which the FFT leaves them. So a table
 * says which bin each of the first `bins` places of y is, and by what to multiply it. */
#ifndef CHL_DETECT_DOPPLER_PLAN_H
#define CHL_DETECT_DOPPLER_PLAN_H

#include "chirpline/stage.h"
#include "detect/spectrum.h"
#include "dsp/radix.h"

/* Making the scales takes bins times loops steps, which is seconds at this size. */
enum { CHL_MAX_DOPPLER_BINS = 16384 };

typedef struct chl_doppler_plan {
    chl_spectrum spectrum;
    int64_t length;
    int64_t frames; /* of the radar, in a full one of the stream */
    bool cube;      /* complex values, in place of powers */
} chl_doppler_plan;

typedef struct chl_doppler_output {
    chl_cf32 factor; /* from y to X */
    float gain;      /* from |y|^2 to |X|^2 */
    int32_t index;
} __attribute__((aligned(16))) chl_doppler_output;

typedef struct chl_doppler_tables {
    chl_cf32 *before;            /* [kept] */
    chl_cf32 *response;          /* [length], or NULL without Bluestein's convolution */
    chl_doppler_output *outputs; /* [bins] */
} chl_doppler_tables;

#ifndef __CUDACC__
/* What the user chooses of a transform. Messages name the options that it came from. */
typedef struct chl_doppler_choice {
    int64_t loops, bins; /* 0 bins are as many as the loops */
    chl_canceller canceller;
    const char *window;
    const char *prefix; /* of the options PREFIX_bins and PREFIX_window */
} chl_doppler_choice;

/* Refuses anything but a radar's range profiles. */
chl_status chl_doppler_check_profiles(const chl_port *in, chl_error *error);

/* Plans one map, of all the channels and real ranges of checked profiles. */
chl_status chl_doppler_plan_transform(const chl_port *in, const chl_doppler_choice *choice,
                                      chl_doppler_plan *plan, chl_error *error);

/* Of one transform. */
double chl_doppler_operations(const chl_doppler_plan *plan);

/* Fills `description` from the input's, with the options `used`, which it takes over. */
chl_status chl_doppler_describe(const chl_port *in, json_t *used, json_t *description,
                                chl_error *error);

/* Warns of a frame that starts within one of the radar's, unless `warned` says that it has. */
void chl_doppler_watch_frame(const chl_doppler_plan *plan, const chl_context *context,
                             const chl_frame *in, bool *warned);

/* For transforms that follow `fft`. Destroy the tables even if this fails. */
chl_status chl_doppler_tables_create(const chl_doppler_plan *plan, const chl_radix *fft,
                                     chl_doppler_tables *tables, chl_error *error);
void chl_doppler_tables_destroy(chl_doppler_tables *tables);

/* About what they and the FFT's plan take. */
size_t chl_doppler_table_bytes(const chl_doppler_plan *plan);
#endif

#endif
