/* Everything that is simulated, with all defaults resolved and all files read.
 *
 * The world's axes are x east, y north and z up. A platform's own are x forward, y left and z up;
 * azimuth turns from x towards y, and elevation upwards. Angles are in radians, gains are ratios
 * of power, and time counts from the first pulse. Samples are microvolts across 50 ohms. */
#ifndef CHL_SIM_SCENE_H
#define CHL_SIM_SCENE_H

#include "core/array.h"
#include "radar/radar.h"
#include "radar/trajectory.h"

#define CHL_SQUARED_UV_PER_W 50e12

#define CHL_MAX_CHANNELS 4096
#define CHL_MAX_SCATTERERS 10000000 /* in all surfaces together */
#define CHL_MAX_INTERFERERS 16
#define CHL_MAX_PEOPLE 1000

/* One way, in each of the antenna's two planes. */
typedef enum chl_pattern {
    CHL_PATTERN_ISOTROPIC,
    CHL_PATTERN_SINC,      /* a uniformly lit aperture */
    CHL_PATTERN_MAIN_LOBE, /* the same, up to its first nulls */
    CHL_PATTERN_GAUSSIAN,
    CHL_PATTERN_FLAT, /* full gain within the beam's width, and none outside */
} chl_pattern;

/* Any pattern but the isotropic one is silent behind the antenna. */
typedef struct chl_antenna {
    chl_pattern pattern;
    double gain; /* at boresight */
    double azimuth_width,
        elevation_width; /* at half power, up to pi; 0 for no taper in that plane */
    bool staring;        /* at `spot_m`; otherwise fixed to the platform */
    chl_vector spot_m;
    double azimuth, elevation; /* of the boresight on the platform */
} chl_antenna;

/* One line of a navigation file. Yaw turns from east towards north, pitch raises the nose, and
 * roll raises the left side. */
typedef struct chl_fix {
    double time_s;
    chl_vector position_m;
    double roll, pitch, yaw;
} chl_fix;

/* A motion error, which the radar's navigation does not know: amplitude * sin(2 pi t / period +
 * phase), along the world's axes. */
typedef struct chl_wobble {
    chl_vector amplitude_m;
    double period_s, phase;
} chl_wobble;

typedef enum chl_path { CHL_PATH_LINE, CHL_PATH_CIRCLE, CHL_PATH_FIXES } chl_path;

/* On a line or a circle, a platform is level and faces the way that it moves, or `heading` at rest.
 * Fixes always have an attitude; `has_attitude` says whether their file gave one. */
typedef struct chl_platform {
    chl_path path;
    chl_vector position_m;       /* at time 0, on a line or a circle */
    chl_vector velocity_m_per_s; /* on a line */
    double repeat_s;             /* on a line: if not 0, it is back at its start this often */
    double heading;
    chl_vector centre_m;  /* a circle is level, about the vertical through this */
    double speed_m_per_s; /* on a circle: anticlockwise if positive */
    chl_fix *fixes;       /* two or more, in rising time */
    int64_t fix_count;
    chl_trajectory trajectory; /* through those */
    bool has_attitude;
    chl_wobble *wobbles;
    int64_t wobble_count;
    chl_antenna antenna;
} chl_platform;

/* From `time_s` until the next leg, a target is at position + velocity * (t - time_s). Its first
 * leg also holds before that time. */
typedef struct chl_leg {
    double time_s;
    chl_vector position_m, velocity_m_per_s;
} chl_leg;

typedef struct chl_target {
    double rcs_m2, phase;
    double appear_s, vanish_s; /* it exists from the first until the second; they may be infinite */
    double period_s; /* if not 0, its legs and its existence are read at the time modulo this */
    int32_t first_leg, leg_count; /* in the scene's legs; at least one */
    int32_t swerling;             /* 1 and 3 change with each frame, 2 and 4 with each pulse */
} chl_target;

typedef struct chl_person chl_person; /* sim/person.h */

/* A level rectangle of ground, as one scatterer of Gaussian amplitude in each cell of a grid. */
typedef struct chl_surface {
    chl_vector centre_m;
    int64_t rows, columns; /* along x and along y, as in a focused image */
    double row_step_m, column_step_m;
    float *reflectivity; /* [rows][columns], a factor on sigma0; NULL for 1 */
    double sigma0;       /* mean cross-section per area */
    double shape;        /* of the K distribution: the power has a gamma texture; 0 for Rayleigh */
    double texture_m;    /* the side of the squares over which that texture is constant */
    double velocity_spread_m_per_s; /* rms, of each scatterer along the line of sight */
} chl_surface;

/* Another FMCW radar, at rest or on a line, heard directly. Its ramps start at offset_s + n *
 * chirp_period_s and last ramp_s. */
typedef struct chl_interferer {
    chl_vector position_m, velocity_m_per_s;
    double eirp_w;
    double start_hz, chirp_rate_hz_per_s, chirp_period_s, ramp_s, offset_s;
} chl_interferer;

typedef struct chl_scene {
    /* For FMCW, carrier_hz is the frequency at the middle sample, and prf_hz counts loops. For a
     * waveform from a file, pulse_s is its length. `transmitters`, `receivers` and `loops` are at
     * least 1. */
    chl_radar radar;
    int64_t pulses; /* or loops, over all frames; 0 for an endless scene */
    int64_t samples;
    uint64_t seed;
    bool ramp_motion; /* ranges change within an FMCW ramp */

    chl_cf32 *pulse; /* a code's chips or a file's samples, with a mean power of 1 */
    int64_t pulse_length;

    /* On their platforms. Channel t * receivers + r joins transmitter t and receiver r. */
    chl_vector *transmitters_m, *receivers_m;
    chl_platform platform;
    bool bistatic; /* the receivers are on `receiver_platform` */
    chl_platform receiver_platform;

    double power_w;       /* transmitted, less all losses */
    double noise_w;       /* in each sample; 0 for none */
    int adc_bits;         /* 2 to 16, or 0 for floats */
    double full_scale_uv; /* where I and Q clip; NAN to fit the scene, or for floats not to clip */

    chl_target *targets;
    int64_t target_count;
    /* The last of the targets stand for these, in the same order, and have no echo of their own. */
    chl_person *people;
    int64_t person_count;
    chl_leg *legs;
    int64_t leg_count;
    chl_surface *surfaces;
    int64_t surface_count;
    chl_interferer *interferers;
    int64_t interferer_count;
} chl_scene;

#endif
