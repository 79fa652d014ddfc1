/* The readers of a scene file's sections. Each leaves what it has allocated in the scene, even if
 * it fails. */
#ifndef CHL_JOBS_SCENE_PARTS_H
#define CHL_JOBS_SCENE_PARTS_H

#include "core/report.h"
#include "core/yaml.h"
#include "radar/design.h"
#include "sim/scene.h"

#define CHL_MAX_TIME_S 1e9

/* The ends of rows in option tables. */
#define CHL_POSITION_RANGE "m", .min = -1e9, .max = 1e9
#define CHL_ANGLE_RANGE "deg", .min = -360, .max = 360

/* These need the scene's radar and size. The first gives the radar the speed, the antenna length
 * and the Doppler centroid that are really flown, so it comes before the surfaces. */
chl_status chl_scene_read_platforms(const chl_node *root, chl_report *report, chl_scene *scene,
                                    chl_error *error);
chl_status chl_scene_read_targets(const chl_node *root, chl_scene *scene, chl_error *error);
chl_status chl_scene_read_surfaces(const chl_node *root, chl_report *report, chl_scene *scene,
                                   chl_error *error);
chl_status chl_scene_read_interferers(const chl_node *root, chl_scene *scene, chl_error *error);

/* Refuses what a scene that is only a sensor cannot have. */
chl_status chl_scene_check_sensor(const chl_node *root, const chl_radar *radar, chl_error *error);

/* Reads `count` people from `node` on, into the room that chl_scene_read_targets leaves for them
 * after its targets and legs. */
chl_status chl_scene_read_people(const chl_node *node, int64_t count, chl_scene *scene,
                                 chl_error *error);

/* When a target exists, from the keys of `section`. Either time may be NAN, for no limit. */
chl_status chl_scene_set_life(const chl_node *section, double appear_s, double vanish_s,
                              chl_target *target, chl_error *error);

/* All of a platform but its antenna. `section` may be NULL, and `speed_m_per_s` is its default. */
chl_status chl_scene_read_platform(const chl_node *section, double speed_m_per_s,
                                   const chl_scene *scene, chl_report *report,
                                   chl_platform *platform, chl_error *error);

/* When the last pulse or loop leaves; 0 for an endless scene. */
double chl_scene_last_pulse_s(const chl_scene *scene);

/* A platform's mean speeds during the scene. */
typedef struct chl_travel {
    double level_m_per_s, climb_m_per_s;
} chl_travel;

chl_travel chl_scene_travel(const chl_scene *scene, const chl_platform *platform);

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
