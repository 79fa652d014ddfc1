/* A scene's people. Each also becomes a target, which stands for it in the truth and the checks. */
#include "core/angle.h"
#include "core/memory.h"
#include "jobs/scene_parts.h"
#include "sim/person.h"

#define MAX_WALK_M_PER_S 3.0
#define MIN_RUN_M_PER_S 1.0

typedef struct person_keys {
    int activity;
    chl_vector position_m;
    double heading_deg, height_m, speed_m_per_s, start_s, duration_s, topple_deg, rcs_m2;
    double appear_s, vanish_s;
    int64_t style;
} person_keys;

static const chl_option person_options[] = {
    {CHL_OPTION(person_keys, activity, CHOICE), "what the person does",
     .choices = "stand|walk|run|sit|fall|wave", .required = true},
    {CHL_OPTION(person_keys, position_m, VECTOR), "the ground between the feet", CHL_POSITION_RANGE,
     .required = true},
    {CHL_OPTION(person_keys, heading_deg, REAL), "the way that the person faces, from x towards y",
     CHL_ANGLE_RANGE, .fallback = "0"},
    {CHL_OPTION(person_keys, height_m, REAL), "when standing", "m", .fallback = "1.75", .min = 0.5,
     .max = 2.5},
    {CHL_OPTION(person_keys, speed_m_per_s, REAL), "of a walk or a run", "m/s", .min = 0.1,
     .max = 12},
    {CHL_OPTION(person_keys, start_s, REAL), "when the activity starts", "s",
     .min = -CHL_MAX_TIME_S, .max = CHL_MAX_TIME_S},
    {CHL_OPTION(person_keys, duration_s, REAL), "how long it lasts", "s", .min = 0.2,
     .max = CHL_MAX_TIME_S},
    {CHL_OPTION(person_keys, topple_deg, REAL), "the way of a fall: 0 is forward, and 90 is left",
     CHL_ANGLE_RANGE, .fallback = "0"},
    {CHL_OPTION(person_keys, style, INTEGER), "chooses a personal way of moving; 0 is the average",
     .fallback = "0", .min = 0, .max = 0x1p53},
    {CHL_OPTION(person_keys, rcs_m2, REAL), "the mean cross-section of the whole body", "m2",
     .min = 0, .max = 1e20},
    {CHL_OPTION(person_keys, appear_s, REAL), "when the person starts to exist", "s",
     .min = -CHL_MAX_TIME_S, .max = CHL_MAX_TIME_S},
    {CHL_OPTION(person_keys, vanish_s, REAL), "when the person ceases to exist", "s", .min = 0,
     .max = CHL_MAX_TIME_S},
    {0},
};

static chl_status check_keys(const chl_node *node, const person_keys *keys, chl_error *error) {
    if (!chl_is_gait(keys->activity))
        CHL_TRY(chl_scene_forbid(node, CHL_KEYS("speed_m_per_s"),
                                 "unless the activity is walk or run", error));
    if (keys->activity != CHL_FALL)
        CHL_TRY(
            chl_scene_forbid(node, CHL_KEYS("topple_deg"), "unless the activity is fall", error));
    if (keys->activity == CHL_STAND)
        CHL_TRY(chl_scene_forbid(node, CHL_KEYS("start_s", "duration_s"), "to a person who stands",
                                 error));
    if (keys->activity == CHL_WALK && keys->speed_m_per_s > MAX_WALK_M_PER_S)
        return chl_node_refuse(node, "speed_m_per_s", error,
                               "expected at most %g m/s for a walk, found %g; try activity: run",
                               MAX_WALK_M_PER_S, keys->speed_m_per_s);
    if (keys->activity == CHL_RUN && keys->speed_m_per_s < MIN_RUN_M_PER_S)
        return chl_node_refuse(node, "speed_m_per_s", error,
                               "expected at least %g m/s for a run, found %g; try activity: walk",
                               MIN_RUN_M_PER_S, keys->speed_m_per_s);
    return CHL_OK;
}

static chl_status read_person(const chl_node *node, chl_person *person, chl_target *target,
                              chl_error *error) {
    person_keys keys;
    CHL_TRY(chl_node_bind(node, person_options, &keys, NULL, error));
    CHL_TRY(check_keys(node, &keys, error));
    const double size = keys.height_m / 1.75;
    *person = (chl_person){.activity = keys.activity,
                           .position_m = keys.position_m,
                           .height_m = keys.height_m,
                           .rcs_m2 = isnan(keys.rcs_m2) ? size * size : keys.rcs_m2,
                           .heading = chl_radians(keys.heading_deg),
                           .topple = chl_radians(keys.topple_deg),
                           .speed_m_per_s = keys.speed_m_per_s,
                           .start_s = keys.start_s,
                           .duration_s = keys.duration_s};
    chl_person_prepare(person, (uint64_t)keys.style);
    /* The sum of a body's points fluctuates, and the converter's full scale must allow for that. */
    *target = (chl_target){.rcs_m2 = person->rcs_m2, .swerling = 1};
    return chl_scene_set_life(node, keys.appear_s, keys.vanish_s, target, error);
}

chl_status chl_scene_read_people(const chl_node *node, int64_t count, chl_scene *scene,
                                 chl_error *error) {
    if (count && !(scene->people = chl_alloc((size_t)count, sizeof *scene->people, error)))
        return CHL_FAILED;
    for (; scene->person_count < count; node = node->next) {
        chl_person *person = &scene->people[scene->person_count++];
        chl_target *target = &scene->targets[scene->target_count++];
        CHL_TRY(read_person(node, person, target, error));
        target->first_leg = (int32_t)scene->leg_count;
        target->leg_count = chl_person_route(person, scene->legs + scene->leg_count);
        scene->leg_count += target->leg_count;
    }
    return CHL_OK;
}
