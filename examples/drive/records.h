/* What the example's stages tell each other. Each record is the item of a list of doubles, so that
 * a `table` stage can write it, and a frame has one row. */
#ifndef DRIVE_RECORDS_H
#define DRIVE_RECORDS_H

#include <chirpline/lists.h>
#include <chirpline/stage.h>

/* The classes of chl_sighting. */
typedef enum drive_kind { KIND_CAR, KIND_OBSTACLE, KIND_WALKER, KINDS } drive_kind;

/* The middle of the car's lane is y = offset + slope x + curvature x^2 / 2 + change x^3 / 6. */
typedef struct drive_lane {
    double offset_m, slope, curvature_per_m, change_per_m2;
    double reach_m;    /* how far ahead its lines were seen */
    double confidence; /* from 0, where no lane was found, to 1 */
} drive_lane;

#define LANE_COLUMNS "offset_m|slope|curvature_per_m|change_per_m2|reach_m|confidence"
#define LANE_TRUSTED 0.3 /* the least confidence to drive by */

static inline double lane_y_m(const drive_lane *lane, double x_m) {
    const double bend = lane->curvature_per_m / 2 + x_m * lane->change_per_m2 / 6;
    return lane->offset_m + x_m * (lane->slope + x_m * bend);
}

static inline double lane_slope(const drive_lane *lane, double x_m) {
    return lane->slope + x_m * (lane->curvature_per_m + x_m * lane->change_per_m2 / 2);
}

/* Something ahead of the car, measured along the lane and to the left of its middle. The list has
 * CHL_FIELD_EGO, whose velocity is NAN if the radar saw nothing to measure it by. */
typedef struct drive_object {
    double track;           /* the radar's number for it, or 0 if only the camera has it */
    double gap_m;           /* from the bumper to its near side */
    double closing_m_per_s; /* NAN without a track, as is left_m_per_s */
    double left_m, left_m_per_s;
    double kind;     /* a drive_kind, or NAN until the camera has seen it */
    double in_path;  /* 1 if it is in the car's way, or is about to be */
    double x_m, y_m; /* on the car's axes */
} drive_object;

#define OBJECT_COLUMNS "track|gap_m|closing_m_per_s|left_m|left_m_per_s|kind|in_path|x_m|y_m"

/* It holds until the next one takes effect. */
typedef struct drive_command {
    double steer_rad;             /* of the front wheels, to the left */
    double acceleration_m_per_s2; /* braking stops the car, and never reverses it */
    double emergency;             /* 1 while it brakes to avoid a collision */
    double fault;                 /* 1 once it is stopping for good: an alarm, or no lane */
    double latency_s;             /* from the last sample of its frame until it was made */
} drive_command;

#define COMMAND_COLUMNS "steer_rad|acceleration_m_per_s2|emergency|fault|latency_s"

#endif
