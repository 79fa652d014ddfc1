/* The items of lists: points, tracks and others.
 *
 * A list is a row of f64 with an item in each channel, and CHL_FIELD_COUNT says how many there are.
 * Every member is a double, and NAN stands for one that was not measured. */
#ifndef CHIRPLINE_LISTS_H
#define CHIRPLINE_LISTS_H

#include "chirpline/frame.h"

/* A detection, as the radar sees it: x forward, y left, z up. */
typedef struct chl_point {
    double range_m;
    double velocity_m_per_s; /* positive when receding */
    double azimuth_deg;      /* positive towards +y */
    double elevation_deg;
    double x_m, y_m, z_m; /* without an elevation, x and y are those of elevation 0 */
    double snr_db;        /* against the median power of its range-Doppler map */
    /* Its cell on the unpadded transforms. The Doppler bin has the velocity's sign. */
    double range_bin, doppler_bin;
    double channel; /* whose map it is from, if they are not summed */
    double cluster; /* from 0 in each frame; -1 for a point in none */
    double reserved[4];
} chl_point;

#define CHL_POINT_COLUMNS                                                                          \
    "range_m|velocity_m_per_s|azimuth_deg|elevation_deg|x_m|y_m|z_m|snr_db|range_bin|doppler_bin"

/* An object that is being followed. Positions and their rates are in the fixed frame, which is the
 * radar's own unless the list has CHL_FIELD_EGO. */
typedef struct chl_track {
    double track; /* its number, from 1, which no other gets */
    double x_m, y_m, z_m;
    double vx_m_per_s, vy_m_per_s, vz_m_per_s;
    double range_m, velocity_m_per_s, azimuth_deg; /* from the radar, as for a point */
    double position_error_m;                       /* the root of the summed variances */
    double snr_db;                                 /* of its last detection */
    double hits;                                   /* frames in which it was detected */
    double misses;                                 /* frames since the last of those */
    double reserved[2];
} chl_track;

#define CHL_TRACK_COLUMNS                                                                          \
    "track|x_m|y_m|z_m|vx_m_per_s|vy_m_per_s|vz_m_per_s|range_m|velocity_m_per_s|azimuth_deg|"     \
    "position_error_m|snr_db|hits|misses"

/* Something for a simulated radar to see, on the radar's own axes and relative to it, at the time
 * of its row. It keeps its velocity throughout the frame. */
typedef struct chl_scatterer {
    double x_m, y_m, z_m;
    double vx_m_per_s, vy_m_per_s, vz_m_per_s;
    double rcs_m2, phase_deg;
    /* If the first is above 0, it is also another FMCW radar, which is heard directly. */
    double eirp_w, chirp_rate_hz_per_s, chirp_period_s;
    double reserved[5];
} chl_scatterer;

#define CHL_SCATTERER_COLUMNS "x_m|y_m|z_m|vx_m_per_s|vy_m_per_s|vz_m_per_s|rcs_m2"

/* An object that a camera saw. */
typedef struct chl_sighting {
    double x_m, y_m; /* the middle of its near side, on the radar's axes */
    double width_m;
    double position_error_m; /* a standard deviation, which is mostly along the line of sight */
    double confidence;       /* from 0 to 1 */
    double kind;             /* the number of its class */
    double left, top, right, bottom; /* its box in the picture, in pixels */
    double reserved[6];
} chl_sighting;

#define CHL_SIGHTING_COLUMNS                                                                       \
    "x_m|y_m|width_m|position_error_m|confidence|kind|left|top|right|bottom"

/* What an integrity monitor makes of a frame. All zeros is that all is well. */
typedef struct chl_verdict {
    double alarm;   /* 1 from the frame in which it finds a fault, and otherwise 0 */
    double suspect; /* 1 if this frame failed its check, which may not be enough for an alarm */
    double measure; /* what it held against its limit */
    double reserved[5];
} chl_verdict;

#define CHL_VERDICT_COLUMNS "alarm|suspect|measure"

/* Where the radar is in the fixed frame, and how it moves. */
typedef struct chl_ego {
    double position_m[3], velocity_m_per_s[3];
    double forward[3], left[3], up[3]; /* its axes */
    double reserved;
} chl_ego;

/* The first item of the list in a row of a frame. */
static inline void *chl_list_items(const chl_frame *frame, int64_t row) {
    const chl_array *items = &frame->fields[CHL_FIELD_SAMPLES];
    return (char *)items->data + row * items->row_bytes;
}

/* Where its count is kept. That may be more than the list holds. */
static inline int32_t *chl_list_found(const chl_frame *frame, int64_t row) {
    const chl_array *counts = &frame->fields[CHL_FIELD_COUNT];
    return (int32_t *)(void *)((char *)counts->data + row * counts->row_bytes);
}

/* How many items it holds, if it is in host memory. */
static inline int64_t chl_list_length(const chl_frame *frame, int64_t row) {
    const int64_t found = *chl_list_found(frame, row);
    const int64_t room = frame->fields[CHL_FIELD_SAMPLES].channels;
    return found < 0 ? 0 : found < room ? found : room;
}

#endif
