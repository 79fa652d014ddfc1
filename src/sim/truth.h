/* What the radar ought to see, by the same geometry that makes the echoes. */
#ifndef CHL_SIM_TRUTH_H
#define CHL_SIM_TRUTH_H

#include "sim/scene.h"

/* A platform's position and attitude, with its motion errors or as its navigation believes. */
chl_fix chl_platform_fix(const chl_platform *platform, double time_s, bool with_errors);

/* A point as the platforms' origins see it, by a pulse that leaves at one time. */
typedef struct chl_glimpse {
    bool exists;
    chl_vector position_m, velocity_m_per_s; /* in the world */
    chl_vector relative_m;                   /* on the axes of the receivers' platform */
    double range_m;                          /* half of the way there and back */
    double range_rate_m_per_s;               /* positive when receding */
    double doppler_hz;                       /* positive when approaching */
    double azimuth, elevation;               /* of `relative_m` */
    double pattern;                          /* two-way power, 0 to 1 */
    double power_w;                          /* received, at the mean cross-section */
    /* Pulsed: the sample at which the echo starts. FMCW: its beat, in cycles per sample; the
     * receiver passes 0 to 1. */
    double place;
} chl_glimpse;

/* A person is seen as the middle of the trunk, with the whole body's cross-section. */
chl_glimpse chl_sight_target(const chl_scene *scene, int64_t target, double time_s);

/* The point of a person whose Doppler is furthest from `centroid_hz`. */
chl_glimpse chl_sight_fastest(const chl_scene *scene, const chl_person *person, double centroid_hz,
                              double time_s);

/* For a point at rest. */
chl_glimpse chl_sight_point(const chl_scene *scene, chl_vector position_m, double rcs_m2,
                            double time_s);

#endif
