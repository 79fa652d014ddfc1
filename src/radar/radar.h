/* The description of a radar: the keys of a radar file. */
#ifndef CHL_RADAR_RADAR_H
#define CHL_RADAR_RADAR_H

#include "core/array.h"
#include "core/numeric.h"

#include <stdbool.h>
#include <stdint.h>

#ifndef __CUDACC__
#include "core/table.h"
#endif

typedef enum chl_waveform {
    CHL_WAVEFORM_LFM,
    CHL_WAVEFORM_FMCW,
    CHL_WAVEFORM_CODE,    /* chips of equal length that fill pulse_s */
    CHL_WAVEFORM_FILE,    /* samples at sample_rate_hz */
    CHL_WAVEFORM_STEPPED, /* each sample is the scene's response at one frequency */
} chl_waveform;

/* What an FMCW radar's converter gives. Streams always hold complex samples. */
typedef enum chl_sampling {
    CHL_SAMPLING_COMPLEX,    /* beats from 0 to the sample rate */
    CHL_SAMPLING_REAL,       /* Q is zero, so only the lower half of the bins are ranges */
    CHL_SAMPLING_IMAGE_BAND, /* complex, but the upper half of the bins are negative beats */
} chl_sampling;

#define CHL_SAMPLING_CHOICES "complex|real|image_band"

typedef enum chl_sweep {
    CHL_SWEEP_SAWTOOTH,
    CHL_SWEEP_TRIANGLE, /* every second ramp runs back from where the one before it ended */
} chl_sweep;

typedef enum chl_looking { CHL_LOOKING_UNKNOWN, CHL_LOOKING_LEFT, CHL_LOOKING_RIGHT } chl_looking;

#define CHL_LOOKING_CHOICES "auto|left|right"

/* chl_radar_options and chl_design_options explain each field. Optional numbers are NAN when they
 * are not known. */
typedef struct chl_radar {
    chl_waveform waveform;
    double carrier_hz;
    double sample_rate_hz;
    double prf_hz;
    double chirp_rate_hz_per_s;
    double pulse_s;
    double near_range_m;
    double speed_m_per_s;
    double doppler_centroid_hz;
    double doppler_bandwidth_hz;
    double antenna_length_m;
    const char *pulse_gain_db;
    bool stop_and_go;
    chl_looking side;
    int64_t transmitters, receivers; /* transmitters fire in turn; only FMCW has several */
    int64_t loops;                   /* pulses, or rounds of all transmitters, in a frame */
    double frame_period_s;           /* NAN if frames follow each other without a pause */
    /* FMCW: */
    double start_hz, chirp_period_s, adc_start_s;
    int64_t samples;
    chl_sampling sampling;
    chl_sweep sweep;
    double step_hz; /* of a stepped radar, which has start_hz and samples too */
    /* The array. The texts are checked lists of numbers, or NULL. */
    double element_spacing_m, range_bias_m;
    const char *transmitter_positions_m, *receiver_positions_m;
    const char *transmitter_codes, *channel_calibration;
    bool unknown_positions;
    /* A code's chips or a file's samples, with a mean power of 1; NULL for a chirp. */
    const chl_cf32 *pulse;
    int64_t pulse_length;
} chl_radar;

/* Whether each sample is taken at its own frequency, so that an echo is a tone across them. */
CHL_INLINE bool chl_radar_has_tones(const chl_radar *radar) {
    return radar->waveform == CHL_WAVEFORM_FMCW || radar->waveform == CHL_WAVEFORM_STEPPED;
}

typedef struct chl_ramp {
    double start_hz, rate_hz_per_s;
} chl_ramp;

/* An FMCW radar's ramp number `chirp`, counting from 0 through all its transmitters. */
CHL_INLINE chl_ramp chl_ramp_of(const chl_radar *radar, int64_t chirp) {
    const double back = radar->sweep == CHL_SWEEP_TRIANGLE ? (double)(chirp & 1) : 0;
    const double rate = radar->chirp_rate_hz_per_s;
    const chl_ramp ramp = {radar->start_hz + back * rate * radar->chirp_period_s,
                           (1 - 2 * back) * rate};
    return ramp;
}

#ifndef __CUDACC__
/* The keys that focusing uses; radar/design.h has the others. */
extern const chl_option chl_radar_options[];

/* When the first transmitter fires in pulse, or loop, `pulse`. */
double chl_pulse_time_s(const chl_radar *radar, int64_t pulse);

/* The time of the middle of the first `loops` loops, after the start of the first. */
double chl_frame_middle_s(const chl_radar *radar, int64_t loops);

/* Where its echoes lie. A beat's samples have no range. */
chl_grid chl_echo_grid(const chl_radar *radar);

/* A moving radar with pulses and one channel makes images. Any other works in frames of `loops`. */
bool chl_radar_is_imaging(const chl_radar *radar);

/* Refuses stepped frequencies and triangular sweeps by name, for the stages of detection. */
chl_status chl_radar_refuse_imaging_only(const chl_radar *radar, chl_error *error);

/* Times that should be equal may differ by this factor, once their decimals are rounded. */
#define CHL_ROUNDING_SLACK (1 + 1e-12)

/* Both set the message for the first rule that is broken, and return the key to blame, or NULL.
 * The second is for radars that make images. */
const char *chl_radar_implausible_pulse(const chl_radar *radar, chl_error *error);
const char *chl_radar_implausible_flight(const chl_radar *radar, chl_error *error);

/* Takes a stripmap radar's keys from `options`, and refuses values that cannot belong together. */
chl_status chl_radar_bind(const chl_options *options, chl_radar *radar, chl_error *error);
#endif

#endif
