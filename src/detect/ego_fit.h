/* A radar's own velocity, from the returns of things at rest.
 *
 * Such a return, in the direction u, has the radial velocity -u . v, modulo the Doppler span. Pairs
 * of returns, drawn by a seeded generator, each propose a v (RANSAC). Least squares then refines
 * the one that most returns agree with. The platform is taken to move in its own level plane. */
#ifndef CHL_DETECT_EGO_FIT_H
#define CHL_DETECT_EGO_FIT_H

#include "detect/resolution.h"

#include <stdbool.h>

typedef struct chl_ego_return {
    double x, y; /* of the unit vector towards it, on the platform's axes */
    double velocity_m_per_s;
    double velocity_variance, angle_variance;
} chl_ego_return;

typedef struct chl_ego_belief {
    double x_m_per_s, y_m_per_s;
    double variance; /* of each; that of half the top speed means that nothing is known */
} chl_ego_belief;

typedef struct chl_ego_problem {
    const chl_ego_return *returns;
    int32_t count, min_points;
    double span_m_per_s, max_speed_m_per_s;
    double gate;   /* in standard deviations */
    int64_t frame; /* the seed */
    /* Sideways it moves at most this part of its forward speed, and the slack. NAN for any. */
    double sideways, slack_m_per_s;
} chl_ego_problem;

/* Improves `belief`, which is what the frames before have left. Returns how many returns agree, or
 * 0 if too few do; `belief` is then as it was. */
int32_t chl_ego_fit(const chl_ego_problem *problem, chl_ego_belief *belief);

#endif
