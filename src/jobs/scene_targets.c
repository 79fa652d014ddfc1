/* A scene's point targets, and the straight legs that they move on. */
#include "core/angle.h"
#include "core/memory.h"
#include "jobs/scene_parts.h"
#include "sim/person.h"

enum { MAX_TARGETS = 1000000, MAX_WAYPOINTS = 1000000 };

typedef struct target_keys {
    chl_vector position_m, velocity_m_per_s;
    double rcs_m2, phase_deg, appear_s, vanish_s;
    int64_t swerling;
    bool repeat;
} target_keys;

static const chl_option target_options[] = {
    {CHL_OPTION(target_keys, position_m, VECTOR), "where it is at time 0", CHL_POSITION_RANGE},
    {CHL_OPTION(target_keys, velocity_m_per_s, VECTOR), "its constant velocity", "m/s",
     .fallback = "[0, 0, 0]"},
    {CHL_OPTION(target_keys, rcs_m2, REAL), "its mean radar cross-section", "m2", .fallback = "1",
     .min = 0, .max = 1e20},
    {CHL_OPTION(target_keys, phase_deg, REAL), "the phase that it adds", "deg", .fallback = "0",
     .min = -1e9, .max = 1e9},
    {CHL_OPTION(target_keys, swerling, INTEGER), "how its cross-section fluctuates; 0 is steady",
     .min = 0, .max = 4},
    {CHL_OPTION(target_keys, appear_s, REAL), "when it starts to exist", "s",
     .min = -CHL_MAX_TIME_S, .max = CHL_MAX_TIME_S},
    {CHL_OPTION(target_keys, vanish_s, REAL), "when it ceases to exist", "s", .min = 0,
     .max = CHL_MAX_TIME_S},
    {CHL_NESTED(waypoints), "places that it passes in straight lines, and rests at the last of"},
    {CHL_OPTION(target_keys, repeat, FLAG), "start again at the time of the last waypoint"},
    {0},
};

static const chl_option waypoint_options[] = {
    {CHL_OPTION(chl_leg, time_s, REAL), "when the target is there", "s", .min = 0,
     .max = CHL_MAX_TIME_S, .required = true},
    {CHL_OPTION(chl_leg, position_m, VECTOR), "where it is then", CHL_POSITION_RANGE,
     .required = true},
    {0},
};

/* Aims `from` at the waypoint `to`, which `node` holds. */
static chl_status join(chl_leg *from, const chl_leg *to, const chl_node *node, chl_error *error) {
    if (to->time_s <= from->time_s)
        return chl_node_refuse(node, "time_s", error,
                               "expected a time after the previous waypoint's %g s, found %g",
                               from->time_s, to->time_s);
    from->velocity_m_per_s = chl_vector_times(1 / (to->time_s - from->time_s),
                                              chl_vector_minus(to->position_m, from->position_m));
    return chl_scene_check_speed(node, "position_m", from->velocity_m_per_s, error);
}

static chl_status read_route(const chl_node *node, const target_keys *keys,
                             const chl_node *waypoint, chl_target *target, chl_leg *legs,
                             chl_error *error) {
    CHL_TRY(chl_scene_forbid(node, CHL_KEYS("velocity_m_per_s"), "with waypoints", error));
    const bool placed = chl_vector_is_set(keys->position_m);
    for (; waypoint; waypoint = waypoint->next) {
        chl_leg leg = {0};
        CHL_TRY(chl_node_bind(waypoint, waypoint_options, &leg, NULL, error));
        if (!target->leg_count && leg.time_s > 0)
            legs[target->leg_count++].position_m = placed ? keys->position_m : leg.position_m;
        else if (!target->leg_count && placed &&
                 chl_vector_length(chl_vector_minus(keys->position_m, leg.position_m)) > 0)
            return chl_node_refuse(node, "position_m", error,
                                   "differs from the waypoint at time 0; leave one of them out");
        if (target->leg_count)
            CHL_TRY(join(&legs[target->leg_count - 1], &leg, waypoint, error));
        legs[target->leg_count++] = leg;
    }
    if (!keys->repeat)
        return CHL_OK;
    target->period_s = legs[target->leg_count - 1].time_s;
    if (target->period_s == 0)
        return chl_node_refuse(node, "repeat", error, "needs a waypoint after time 0");
    if (target->appear_s >= target->period_s)
        return chl_node_refuse(node, "appear_s", error,
                               "%g s never comes, since the target starts again every %g s",
                               target->appear_s, target->period_s);
    return CHL_OK;
}

chl_status chl_scene_set_life(const chl_node *section, double appear_s, double vanish_s,
                              chl_target *target, chl_error *error) {
    if (vanish_s <= appear_s)
        return chl_node_refuse(section, "vanish_s", error,
                               "expected a time after appear_s = %g, found %g", appear_s, vanish_s);
    target->appear_s = isnan(appear_s) ? -INFINITY : appear_s;
    target->vanish_s = isnan(vanish_s) ? INFINITY : vanish_s;
    return CHL_OK;
}

static chl_status read_target(const chl_node *node, chl_target *target, chl_leg *legs,
                              chl_error *error) {
    target_keys keys;
    CHL_TRY(chl_node_bind(node, target_options, &keys, NULL, error));
    *target = (chl_target){.rcs_m2 = keys.rcs_m2,
                           .phase = chl_radians(keys.phase_deg),
                           .swerling = (int32_t)keys.swerling};
    CHL_TRY(chl_scene_set_life(node, keys.appear_s, keys.vanish_s, target, error));
    const chl_node *waypoint;
    int64_t count;
    CHL_TRY(chl_node_list(node, "waypoints", MAX_WAYPOINTS, &waypoint, &count, error));
    if (count)
        return read_route(node, &keys, waypoint, target, legs, error);
    if (!chl_vector_is_set(keys.position_m))
        return chl_node_refuse(node, NULL, error, "a target needs position_m or waypoints");
    if (keys.repeat)
        return chl_node_refuse(node, "repeat", error, "does not apply without waypoints");
    legs[target->leg_count++] = (chl_leg){0, keys.position_m, keys.velocity_m_per_s};
    return chl_scene_check_speed(node, "velocity_m_per_s", keys.velocity_m_per_s, error);
}

chl_status chl_scene_read_targets(const chl_node *root, chl_scene *scene, chl_error *error) {
    const chl_node *first, *first_person;
    int64_t count, people;
    CHL_TRY(chl_node_list(root, "targets", MAX_TARGETS, &first, &count, error));
    CHL_TRY(chl_node_list(root, "people", CHL_MAX_PEOPLE, &first_person, &people, error));
    if (!count && !people)
        return CHL_OK;
    size_t most_legs = (size_t)people * CHL_PERSON_LEGS;
    for (const chl_node *node = first; node; node = node->next) {
        const chl_node *waypoints = chl_node_find(node, "waypoints");
        most_legs += 1 + (size_t)(waypoints ? waypoints->count : 0);
    }
    if (!(scene->targets = chl_alloc((size_t)(count + people), sizeof *scene->targets, error)) ||
        !(scene->legs = chl_alloc(most_legs, sizeof *scene->legs, error)))
        return CHL_FAILED;
    for (const chl_node *node = first; node; node = node->next) {
        chl_target *target = &scene->targets[scene->target_count++];
        CHL_TRY(read_target(node, target, scene->legs + scene->leg_count, error));
        target->first_leg = (int32_t)scene->leg_count;
        scene->leg_count += target->leg_count;
    }
    return chl_scene_read_people(first_person, people, scene, error);
}
