/* A platform's path: a line, a circle or a navigation file, and the errors on it. */
#include "core/angle.h"
#include "core/memory.h"
#include "io/navigation.h"
#include "jobs/scene_parts.h"
#include "sim/truth.h"

enum { MAX_WOBBLES = 1000 };

typedef struct platform_keys {
    chl_vector position_m, velocity_m_per_s, circle_centre_m;
    double speed_m_per_s, heading_deg, repeat_s;
    bool clockwise;
    const char *trajectory;
} platform_keys;

static const chl_option platform_options[] = {
    {CHL_OPTION(platform_keys, position_m, VECTOR), "where it is at time 0", CHL_POSITION_RANGE,
     .fallback = "[0, 0, 0]"},
    {CHL_OPTION(platform_keys, velocity_m_per_s, VECTOR), "on a straight line", "m/s"},
    {CHL_OPTION(platform_keys, speed_m_per_s, REAL), "along its heading or its circle", "m/s",
     .min = 0, .max = CHL_MAX_SPEED_M_PER_S},
    {CHL_OPTION(platform_keys, heading_deg, REAL), "the way that it faces, from x towards y",
     CHL_ANGLE_RANGE, .fallback = "0"},
    {CHL_OPTION(platform_keys, repeat_s, REAL), "on a line, jump back to position_m this often",
     "s", .min = 1e-6, .max = CHL_MAX_TIME_S},
    {CHL_OPTION(platform_keys, circle_centre_m, VECTOR),
     "fly a level circle about the vertical through this point", CHL_POSITION_RANGE},
    {CHL_OPTION(platform_keys, clockwise, FLAG), "on that circle, seen from above"},
    {CHL_OPTION(platform_keys, trajectory, PATH), "a navigation file", "FILE"},
    {CHL_NESTED(motion_errors), "sinusoids on the position, unknown to the radar"},
    {0},
};

typedef struct wobble_keys {
    chl_vector amplitude_m;
    double period_s, phase_deg;
} wobble_keys;

static const chl_option wobble_options[] = {
    {CHL_OPTION(wobble_keys, amplitude_m, VECTOR), "the largest error along x, y and z", "m",
     .min = -1e4, .max = 1e4, .required = true},
    {CHL_OPTION(wobble_keys, period_s, REAL), "the time of one swing", "s", .min = 1e-6,
     .max = CHL_MAX_TIME_S, .required = true},
    {CHL_OPTION(wobble_keys, phase_deg, REAL), "the sine's phase at time 0", CHL_ANGLE_RANGE,
     .fallback = "0"},
    {0},
};

static chl_status read_wobbles(const chl_node *section, chl_platform *platform, chl_error *error) {
    const chl_node *node;
    int64_t count;
    CHL_TRY(chl_node_list(section, "motion_errors", MAX_WOBBLES, &node, &count, error));
    if (count && !(platform->wobbles = chl_alloc((size_t)count, sizeof(chl_wobble), error)))
        return CHL_FAILED;
    for (; platform->wobble_count < count; node = node->next) {
        wobble_keys keys;
        CHL_TRY(chl_node_bind(node, wobble_options, &keys, NULL, error));
        CHL_TRY(chl_scene_check_speed(
            node, NULL, chl_vector_times(2 * CHL_PI / keys.period_s, keys.amplitude_m), error));
        platform->wobbles[platform->wobble_count++] =
            (chl_wobble){keys.amplitude_m, keys.period_s, chl_radians(keys.phase_deg)};
    }
    return CHL_OK;
}

static chl_status make_line(const chl_node *section, const platform_keys *keys,
                            chl_platform *platform, chl_error *error) {
    CHL_TRY(chl_scene_forbid(section, CHL_KEYS("clockwise"), "without circle_centre_m", error));
    const chl_vector velocity = keys->velocity_m_per_s;
    platform->repeat_s = isnan(keys->repeat_s) ? 0 : keys->repeat_s;
    platform->heading = chl_radians(keys->heading_deg);
    platform->velocity_m_per_s = chl_vector_times(
        keys->speed_m_per_s, (chl_vector){cos(platform->heading), sin(platform->heading), 0});
    if (!chl_vector_is_set(velocity))
        return CHL_OK;
    CHL_TRY(chl_scene_forbid(section, CHL_KEYS("speed_m_per_s"), "with velocity_m_per_s", error));
    if (velocity.x != 0 || velocity.y != 0) {
        CHL_TRY(chl_scene_forbid(section, CHL_KEYS("heading_deg"),
                                 "with velocity_m_per_s: a platform faces the way that it moves",
                                 error));
        platform->heading = atan2(velocity.y, velocity.x);
    }
    platform->velocity_m_per_s = velocity;
    return chl_scene_check_speed(section, "velocity_m_per_s", velocity, error);
}

static chl_status make_circle(const chl_node *section, const platform_keys *keys,
                              chl_platform *platform, chl_error *error) {
    CHL_TRY(chl_scene_forbid(section, CHL_KEYS("velocity_m_per_s", "heading_deg", "repeat_s"),
                             "on a circle, which is flown at speed_m_per_s", error));
    const chl_vector out = chl_vector_minus(keys->position_m, keys->circle_centre_m);
    if (hypot(out.x, out.y) < 1e-6)
        return chl_node_refuse(
            section, "circle_centre_m", error,
            "the circle has no radius, since position_m is at x = %g, y = %g too",
            keys->position_m.x, keys->position_m.y);
    if (keys->speed_m_per_s == 0)
        return chl_node_refuse(section, "circle_centre_m", error,
                               "a circle needs a speed_m_per_s above 0");
    platform->path = CHL_PATH_CIRCLE;
    platform->centre_m = keys->circle_centre_m;
    platform->speed_m_per_s = keys->clockwise ? -keys->speed_m_per_s : keys->speed_m_per_s;
    return CHL_OK;
}

static chl_status take_fixes(const char *path, const chl_navigation *navigation,
                             chl_platform *platform, chl_error *error) {
    CHL_TRY(chl_navigation_fly(navigation, path, platform->heading, &platform->trajectory, error));
    if (!(platform->fixes = chl_alloc((size_t)navigation->count, sizeof(chl_fix), error)))
        return CHL_FAILED;
    platform->path = CHL_PATH_FIXES;
    platform->fix_count = navigation->count;
    platform->has_attitude = navigation->has_attitude;
    platform->position_m = navigation->fixes->position_m;
    for (int64_t i = 0; i < navigation->count; i++) {
        const chl_navigation_fix *fix = &navigation->fixes[i];
        platform->fixes[i] = (chl_fix){fix->time_s, fix->position_m, chl_radians(fix->roll_deg),
                                       chl_radians(fix->pitch_deg), chl_radians(fix->yaw_deg)};
    }
    return CHL_OK;
}

static chl_status read_trajectory(const chl_node *section, const platform_keys *keys,
                                  const chl_scene *scene, chl_report *report,
                                  chl_platform *platform, chl_error *error) {
    CHL_TRY(chl_scene_forbid(section,
                             CHL_KEYS("position_m", "velocity_m_per_s", "speed_m_per_s",
                                      "heading_deg", "repeat_s", "circle_centre_m", "clockwise"),
                             "with a trajectory", error));
    chl_navigation navigation;
    chl_status status = chl_navigation_read(keys->trajectory, report, &navigation, error);
    if (status == CHL_OK)
        status = take_fixes(keys->trajectory, &navigation, platform, error);
    chl_free(navigation.fixes);
    CHL_TRY(status);
    const double end_s = platform->fixes[platform->fix_count - 1].time_s;
    if (!scene->pulses)
        chl_warn(report, "%s ends after %g s; the endless scene goes straight on from there",
                 keys->trajectory, end_s);
    else if (chl_scene_last_pulse_s(scene) > end_s + 1e-6) /* times may be rounded to that */
        return chl_node_refuse(section, "trajectory", error,
                               "%s ends after %g s, but the last pulse leaves at %g s",
                               keys->trajectory, end_s, chl_scene_last_pulse_s(scene));
    return CHL_OK;
}

static chl_status read_path(const chl_node *section, platform_keys *keys, double speed_m_per_s,
                            const chl_scene *scene, chl_report *report, chl_platform *platform,
                            chl_error *error) {
    platform->position_m = keys->position_m;
    if (isnan(keys->speed_m_per_s))
        keys->speed_m_per_s = speed_m_per_s;
    if (keys->trajectory)
        return read_trajectory(section, keys, scene, report, platform, error);
    if (chl_vector_is_set(keys->circle_centre_m))
        return make_circle(section, keys, platform, error);
    return make_line(section, keys, platform, error);
}

chl_status chl_scene_read_platform(const chl_node *section, double speed_m_per_s,
                                   const chl_scene *scene, chl_report *report,
                                   chl_platform *platform, chl_error *error) {
    platform_keys keys;
    chl_options *owner = NULL;
    chl_status status = chl_node_bind(section, platform_options, &keys, &owner, error);
    if (status == CHL_OK)
        status = read_path(section, &keys, speed_m_per_s, scene, report, platform, error);
    chl_options_destroy(owner);
    return status == CHL_OK ? read_wobbles(section, platform, error) : status;
}

double chl_scene_last_pulse_s(const chl_scene *scene) {
    return chl_pulse_time_s(&scene->radar, chl_max(scene->pulses - 1, 0));
}

chl_travel chl_scene_travel(const chl_scene *scene, const chl_platform *platform) {
    const chl_vector velocity = platform->velocity_m_per_s;
    if (platform->path == CHL_PATH_LINE)
        return (chl_travel){hypot(velocity.x, velocity.y), velocity.z};
    if (platform->path == CHL_PATH_CIRCLE)
        return (chl_travel){fabs(platform->speed_m_per_s), 0};
    const double end_s = scene->pulses ? chl_scene_last_pulse_s(scene) : INFINITY;
    const chl_fix *fix = platform->fixes, *last = fix + platform->fix_count - 1;
    double level_m = 0;
    do {
        const chl_vector step = chl_vector_minus(fix[1].position_m, fix->position_m);
        level_m += hypot(step.x, step.y);
    } while (++fix < last && fix->time_s < end_s);
    return (chl_travel){level_m / fix->time_s,
                        (fix->position_m.z - platform->fixes->position_m.z) / fix->time_s};
}

chl_status chl_scene_check_sensor(const chl_node *root, const chl_radar *radar, chl_error *error) {
    CHL_TRY(chl_scene_forbid(root, CHL_KEYS("pulses", "frames", "duration_s"),
                             "to echoes, which makes a frame for each list", error));
    CHL_TRY(chl_scene_forbid(root, CHL_KEYS("targets", "people", "surfaces", "interferers"),
                             "to echoes, which sees only what its lists hold", error));
    CHL_TRY(chl_scene_forbid(root, CHL_KEYS("platform", "receiver_platform"),
                             "to echoes, whose lists are relative to the radar", error));
    if (radar->speed_m_per_s > 0)
        return chl_node_refuse(root, "radar", error,
                               "speed_m_per_s does not apply to echoes, whose lists are relative "
                               "to the radar");
    if (chl_radar_is_imaging(radar))
        return chl_node_refuse(root, "radar", error,
                               "expected a waveform that has frames, found stepped");
    return CHL_OK;
}
