/* The ego operator: passes a list of points on with CHL_FIELD_EGO, which says where the radar is.
 *
 * That comes from a record of the platform's path. Without one it comes from the radar's velocity
 * against the returns at rest, and the fixed frame is the platform's own at the start. */
#ifndef CHL_DETECT_EGO_H
#define CHL_DETECT_EGO_H

#include "core/operator.h"
#include "detect/ego_path.h"

typedef struct chl_ego_config {
    const char *odometry;
    double odometry_start_s;
    chl_vector mount_m;
    double mount_yaw_deg, mount_pitch_deg, mount_roll_deg;
    int64_t ego_min_points;
    double ego_gate, ego_max_speed_m_per_s, ego_turn_radius_m;
    chl_path path; /* what `odometry` holds, on its own clock; no fixes without it */
} chl_ego_config;

extern const chl_option chl_ego_options[];
extern const chl_operator chl_ego_operator;

#endif
