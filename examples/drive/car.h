/* What is known of the miniature car beforehand, as its data sheet and a calibration would give it.
 * It is a tenth of a real one. Its axes are x forward, y left and z up, from the ground under the
 * middle of its front bumper. The camera and the radar sit above that point. */
#ifndef DRIVE_CAR_H
#define DRIVE_CAR_H

#include <math.h>
#include <stdbool.h>

#define CAR_LENGTH_M 0.44
#define CAR_WIDTH_M 0.19
#define CAR_WHEELBASE_M 0.26
#define CAR_REAR_AXLE_M 0.35 /* behind the bumper */
#define CAR_MAX_STEER_RAD 0.45
#define CAR_STEER_RAD_PER_S 4.0
#define CAR_MAX_ACCELERATION_M_PER_S2 2.0
#define CAR_MAX_BRAKING_M_PER_S2 5.0
#define CAR_LAG_S 0.03 /* the time constant of its steering, motor and brakes */
#define CAR_CRUISE_M_PER_S 2.0
#define CAR_TOP_M_PER_S 3.0

#define LANE_WIDTH_M 0.45 /* between the middles of its lines */
#define LINE_WIDTH_M 0.025

#define RADAR_HEIGHT_M 0.06

enum { CAMERA_WIDTH = 160, CAMERA_HEIGHT = 96 };
#define CAMERA_HEIGHT_M 0.20
#define CAMERA_PITCH_RAD 0.20 /* down */
#define CAMERA_FOCAL_PIXELS 100.0

/* Pixel (0, 0) covers [0, 1) in u, which runs to the right, and in v, which runs down. False if the
 * point is behind the camera. */
static inline bool camera_project(double x_m, double y_m, double z_m, double *u, double *v) {
    const double drop_m = CAMERA_HEIGHT_M - z_m;
    const double depth_m = x_m * cos(CAMERA_PITCH_RAD) + drop_m * sin(CAMERA_PITCH_RAD);
    const double below_m = drop_m * cos(CAMERA_PITCH_RAD) - x_m * sin(CAMERA_PITCH_RAD);
    *u = CAMERA_WIDTH / 2.0 - CAMERA_FOCAL_PIXELS * y_m / depth_m;
    *v = CAMERA_HEIGHT / 2.0 + CAMERA_FOCAL_PIXELS * below_m / depth_m;
    return depth_m > 0;
}

/* The point of the ground that (u, v) shows. False above the horizon. */
static inline bool camera_to_ground(double u, double v, double *x_m, double *y_m) {
    const double below = (v - CAMERA_HEIGHT / 2.0) / CAMERA_FOCAL_PIXELS;
    const double depth_m =
        CAMERA_HEIGHT_M / (sin(CAMERA_PITCH_RAD) + below * cos(CAMERA_PITCH_RAD));
    *x_m = depth_m * (cos(CAMERA_PITCH_RAD) - below * sin(CAMERA_PITCH_RAD));
    *y_m = depth_m * (CAMERA_WIDTH / 2.0 - u) / CAMERA_FOCAL_PIXELS;
    return depth_m > 0 && isfinite(depth_m);
}

#endif
