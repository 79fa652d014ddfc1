/* A scene as the kernels read it: plain data, whose pointers are in the running device's memory. */
#ifndef CHL_SIM_MODEL_H
#define CHL_SIM_MODEL_H

#include "radar/attitude.h"
#include "sim/simulate.h"

/* What each random number is for. */
enum { CHL_DRAW_NOISE, CHL_DRAW_SWERLING, CHL_DRAW_SPECKLE, CHL_DRAW_TEXTURE, CHL_DRAW_STYLE };

enum {
    CHL_PATCH_SIDE = 16,
    CHL_PATCH_SCATTERERS = CHL_PATCH_SIDE * CHL_PATCH_SIDE,
    CHL_PERSON_POINTS = 16,
    CHL_PULSE_STEPS = 64, /* for each sample, in the table of a waveform from a file */
    CHL_PULSE_LEAD = 32,  /* samples of its interpolator's tails, before it and after it */
};

/* Neighbouring scatterers of a surface, which are skipped together if they cannot be seen. */
typedef struct chl_patch {
    chl_vector centre_m;
    double radius_m;
    int32_t first, count;
} chl_patch;

/* One scatterer of a surface. */
typedef struct chl_grain {
    float x_m, y_m;      /* from its patch's centre */
    float speed_m_per_s; /* receding; it turns the phase, but never moves the scatterer */
    chl_cf32 amplitude;  /* the root of a cross-section, in metres */
} chl_grain;

typedef struct chl_beam {
    chl_pattern pattern;
    double per_azimuth, per_elevation; /* 1 / sin(half of the width), or 0 */
} chl_beam;

typedef struct chl_pose {
    chl_motion motion;
    chl_axes body, antenna;
} chl_pose;

/* One of a person's scatterers, or of a list's, at the time of a chirp. */
typedef struct chl_body_point {
    chl_vector position_m, velocity_m_per_s;
    chl_cf32 amplitude; /* the root of a cross-section, in metres */
} chl_body_point;

/* The parameters of a frame are one of these for each pulse and transmitter, each followed by the
 * model's `body_point_count` points. */
typedef struct chl_chirp {
    int64_t pulse;
    double time_s;
    chl_pose transmitter, receiver;
} chl_chirp;

typedef struct chl_model {
    chl_radar radar; /* steps are made as a beat is, so their waveform here is FMCW */
    uint64_t seed;
    int32_t samples, channels;
    int32_t senders; /* transmitters that fire in each chirp: 1, or all if they have codes */
    bool bistatic, stepped;
    double middle_s; /* from a ramp's start to its middle sample; 0 if nothing moves within it */
    chl_beam transmit_beam, receive_beam;
    double scale_uv_m;   /* an echo is this times root RCS and the patterns, over both ranges */
    double receive_uv_m; /* a direct signal is this times root EIRP and the pattern, over range */

    double pulse_samples; /* a pulse's whole extent, */
    double lead_samples;  /* of which this much comes before its nominal start */
    double pulse_rate;    /* LFM: cycles per sample squared. Otherwise table entries per sample. */

    float noise_uv;      /* root mean square */
    float counts_per_uv; /* 1 for floats */
    float low, high;     /* where I and Q clip, in counts */
    chl_type type;

    /* The FFT method; see sim/response.h. `length` is 0 for direct summation. */
    int32_t length, oversampling;
    double covered_samples; /* an LFM pulse, lengthened to a whole number of sub-samples */

    int32_t target_count, body_point_count, patch_count, interferer_count;
    const chl_vector *transmitters_m, *receivers_m;
    const chl_cf32 *gains; /* [channel][sender], or NULL for 1; see chl_channel_gains */
    const chl_target *targets;
    const chl_leg *legs;
    const chl_interferer *interferers;
    const chl_cf32 *pulse; /* a code's chips, or a file's finely sampled waveform */
    const chl_patch *patches;
    const chl_grain *scatterers;
    const chl_cf32 *kernels; /* [2 * oversampling][length] */
} chl_model;

CHL_INLINE size_t chl_chirp_bytes(const chl_model *model) {
    return sizeof(chl_chirp) + (size_t)model->body_point_count * sizeof(chl_body_point);
}

/* The operator's plan. The model lacks the tables that take time to make. */
typedef struct chl_simulation {
    chl_simulate_summary summary;
    const chl_scene *scene;
    chl_model model;
    int64_t block_pulses;
    int64_t gain_entries, pulse_entries, ground_scatterers;
    bool unfused;
} chl_simulation;

#ifndef __CUDACC__
/* The scene's own numbers and arrays, without tables and without a method. */
chl_model chl_model_of(const chl_scene *scene);

/* The plan's model with all its tables, in host memory. Destroy it even if this fails. */
chl_status chl_model_create(const chl_simulation *plan, int threads, chl_model *model,
                            chl_error *error);
void chl_model_destroy(chl_model *model);

/* The entries of the model's `pulse`, and that table, which is NULL if there are none. */
int64_t chl_pulse_entries(const chl_scene *scene);
chl_status chl_pulse_table(const chl_scene *scene, const chl_cf32 **table, chl_error *error);

/* The factor on each sender's echoes in each channel: its code, over the calibration that is to
 * correct it. The table is NULL if there are no entries. */
int64_t chl_gain_entries(const chl_radar *radar);
chl_status chl_channel_gains(const chl_radar *radar, const chl_cf32 **gains, chl_error *error);

/* The most that they can make of an echo's amplitude. */
chl_status chl_largest_gain(const chl_radar *radar, double *largest, chl_error *error);

chl_chirp chl_chirp_at(const chl_scene *scene, double time_s);
#endif

#endif
