/* How strong a scene's echoes will be, before any is made. */
#ifndef CHL_JOBS_SIMULATE_LEVELS_H
#define CHL_JOBS_SIMULATE_LEVELS_H

#include "jobs/simulate_watch.h"

/* In microvolts, or their squares. All zeros is silence. */
typedef struct chl_levels {
    double strongest, sum, sum_of_squares; /* of the targets' peak amplitudes */
    double clutter_power;                  /* of all surfaces in one sample */
} chl_levels;

void chl_levels_add_target(chl_levels *levels, const chl_target *target, double power_w);

/* The mean power in a sample from the ground that is lit around `lit`, a point of the surface. */
double chl_levels_add_surface(chl_levels *levels, const chl_scene *scene,
                              const chl_surface *surface, const chl_moment *lit);

/* A full scale that I and Q should not reach, with noise and interference too. */
double chl_levels_full_scale_uv(const chl_levels *levels, const chl_watcher *watcher);

/* The point at these fractions, 0 to 1, of the way from its first row and column to its last. */
chl_vector chl_surface_point(const chl_surface *surface, double along_rows, double along_columns);

#endif
