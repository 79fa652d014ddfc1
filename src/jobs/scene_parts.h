/* The readers of a scene file's sections. Each takes the file's root, and leaves what it has
 * allocated in the scene even if it fails. */
#ifndef CHL_JOBS_SCENE_PARTS_H
#define CHL_JOBS_SCENE_PARTS_H

#include "core/yaml.h"
#include "radar/design.h"
#include "sim/scene.h"

#define CHL_MAX_SPEED_M_PER_S 1e5
#define CHL_MAX_TIME_S 1e9

/* The ends of rows in option tables. */
#define CHL_POSITION_RANGE "m", .min = -1e9, .max = 1e9
#define CHL_ANGLE_RANGE "deg", .min = -360, .max = 360

chl_status chl_scene_read_targets(const chl_node *root, chl_scene *scene, chl_error *error);

static inline double chl_radians(double degrees) {
    return degrees * (CHL_PI / 180);
}

/* Whether a VECTOR option was given. */
static inline bool chl_vector_is_set(chl_vector vector) {
    return !isnan(vector.x);
}

static inline chl_status chl_scene_check_speed(const chl_node *section, const char *key,
                                               chl_vector velocity_m_per_s, chl_error *error) {
    const double speed = chl_vector_length(velocity_m_per_s);
    if (speed <= CHL_MAX_SPEED_M_PER_S)
        return CHL_OK;
    return chl_node_refuse(section, key, error, "a speed of %g m/s is over the limit of %g m/s",
                           speed, CHL_MAX_SPEED_M_PER_S);
}

/* Refuses the first of the NULL-terminated `keys` that `section` has, as meaningless `when`. */
static inline chl_status chl_scene_forbid(const chl_node *section, const char *const *keys,
                                          const char *when, chl_error *error) {
    for (; *keys; keys++)
        if (chl_node_find(section, *keys))
            return chl_node_refuse(section, *keys, error, "does not apply %s", when);
    return CHL_OK;
}

#define CHL_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
