/* A person's skeleton, and the scatterers on it. */
#include "sim/person.h"

#include "dsp/random.h"

/* Velocities are differences over this time, which is right to 1 mm/s at 20 g. */
#define DIFFERENCE_S 1e-5

/* A style changes each point's share of the cross-section by up to this part of it. */
#define SHARE_SPREAD 0.5

/* A body that lies on the ground has its middle this much above a standing ankle, in heights. */
#define LYING_RISE 0.1

/* Each point lies part of the way between two joints. The shares are our own, and add up to 1. */
static const struct {
    int from, to;
    double along, share;
} parts[CHL_PERSON_POINTS] = {
    {CHL_JOINT_PELVIS, CHL_JOINT_NECK, 0.5, 0.3},
    {CHL_JOINT_NECK, CHL_JOINT_CROWN, 0.65, 0.08},
    {CHL_JOINT_PELVIS, CHL_JOINT_SHOULDER, 0.85, 0.1},
    {CHL_JOINT_PELVIS, CHL_JOINT_SHOULDER + 1, 0.85, 0.1},
    {CHL_JOINT_SHOULDER, CHL_JOINT_ELBOW, 0.5, 0.03},
    {CHL_JOINT_SHOULDER + 1, CHL_JOINT_ELBOW + 1, 0.5, 0.03},
    {CHL_JOINT_ELBOW, CHL_JOINT_WRIST, 0.5, 0.02},
    {CHL_JOINT_ELBOW + 1, CHL_JOINT_WRIST + 1, 0.5, 0.02},
    {CHL_JOINT_WRIST, CHL_JOINT_FINGERS, 0.5, 0.01},
    {CHL_JOINT_WRIST + 1, CHL_JOINT_FINGERS + 1, 0.5, 0.01},
    {CHL_JOINT_HIP, CHL_JOINT_KNEE, 0.5, 0.08},
    {CHL_JOINT_HIP + 1, CHL_JOINT_KNEE + 1, 0.5, 0.08},
    {CHL_JOINT_KNEE, CHL_JOINT_ANKLE, 0.5, 0.05},
    {CHL_JOINT_KNEE + 1, CHL_JOINT_ANKLE + 1, 0.5, 0.05},
    {CHL_JOINT_ANKLE, CHL_JOINT_TOE, 0.3, 0.02},
    {CHL_JOINT_ANKLE + 1, CHL_JOINT_TOE + 1, 0.3, 0.02},
};

/* From -1 to 1. */
static double variation(uint64_t style, uint32_t bits) {
    return style ? (int32_t)bits * 0x1p-31 : 0;
}

void chl_person_prepare(chl_person *person, uint64_t style) {
    for (uint32_t i = 0; i < CHL_TRAITS; i++)
        person->traits[i] = variation(style, chl_draw(style, CHL_DRAW_STYLE, 0, 0, i).a);
    double shares[CHL_PERSON_POINTS], sum = 0;
    uint32_t phases[CHL_PERSON_POINTS];
    for (uint32_t i = 0; i < CHL_PERSON_POINTS; i++) {
        const chl_bits bits = chl_draw(style, CHL_DRAW_STYLE, 0, 1, i);
        sum += shares[i] = parts[i].share * (1 + SHARE_SPREAD * variation(style, bits.a));
        phases[i] = bits.b;
    }
    for (int i = 0; i < CHL_PERSON_POINTS; i++)
        person->amplitudes[i] =
            chl_random_phase((float)(person->rcs_m2 * shares[i] / sum), phases[i]);
    person->axes = chl_axes_of(person->heading, 0, 0);
    chl_person_schedule(person);
}

/* `joints` starts at this side's shoulder, and `outward` is 1 on the left and -1 on the right. */
static void place_arm(chl_axes trunk, chl_arm arm, double outward, chl_vector neck,
                      chl_vector *joints) {
    enum { ELBOW = 2, WRIST = 4, FINGERS = 6 };
    chl_axes axes = chl_axes_turned(trunk, outward * arm.spread, arm.swing, 0);
    joints[0] = chl_vector_step(neck, outward * CHL_SHOULDER_WIDTH / 2, trunk.left);
    joints[ELBOW] = chl_vector_step(joints[0], -CHL_UPPER_ARM, axes.up);
    chl_turn_towards(&axes.forward, &axes.up, arm.elbow);
    joints[WRIST] = chl_vector_step(joints[ELBOW], -CHL_FOREARM, axes.up);
    joints[FINGERS] = chl_vector_step(joints[WRIST], -CHL_HAND, axes.up);
}

/* `joints` starts at this side's hip. A leg stays in the upright plane through that, and its knee
 * is the forward one of the two points that are a thigh from the hip and a shank from the ankle. */
static void place_leg(chl_vector hip, chl_vector ankle, double toes, chl_vector *joints) {
    enum { KNEE = 2, ANKLE = 4, TOE = 6 };
    const chl_vector wanted = {ankle.x - hip.x, 0, ankle.z - hip.z};
    const chl_vector down = chl_vector_unit(wanted), ahead = {-down.z, 0, down.x};
    const double slack = CHL_LEG - CHL_EASY_REACH;
    const double excess = chl_vector_length(wanted) - CHL_EASY_REACH;
    const double reach = CHL_EASY_REACH + (excess > 0 ? excess * slack / (excess + slack) : excess);
    const double along = (reach + (CHL_THIGH * CHL_THIGH - CHL_SHANK * CHL_SHANK) / reach) / 2;
    joints[0] = hip;
    joints[KNEE] = chl_vector_step(chl_vector_step(hip, along, down),
                                   sqrt(fmax(CHL_THIGH * CHL_THIGH - along * along, 0)), ahead);
    joints[ANKLE] = chl_vector_step(hip, reach, down);
    /* A quarter of the foot is behind the ankle. */
    joints[TOE] = chl_vector_step(joints[ANKLE], 0.75 * CHL_FOOT, chl_axes_of(0, -toes, 0).forward);
}

static void place_joints(const chl_posture *posture, chl_vector joints[CHL_JOINTS]) {
    const chl_axes trunk = chl_axes_turned(chl_axes_of(0, -posture->lean, 0), posture->twist, 0, 0);
    joints[CHL_JOINT_PELVIS] = posture->pelvis;
    joints[CHL_JOINT_NECK] = chl_vector_step(posture->pelvis, CHL_TRUNK, trunk.up);
    joints[CHL_JOINT_CROWN] = chl_vector_step(joints[CHL_JOINT_NECK], CHL_HEAD, trunk.up);
    for (int side = 0; side < 2; side++) {
        const double outward = side ? -1 : 1;
        chl_vector hip = posture->pelvis;
        hip.y += outward * CHL_HIP_WIDTH / 2;
        place_arm(trunk, posture->arms[side], outward, joints[CHL_JOINT_NECK],
                  joints + CHL_JOINT_SHOULDER + side);
        place_leg(hip, posture->ankles[side], posture->toes[side], joints + CHL_JOINT_HIP + side);
    }
}

void chl_person_joints(const chl_person *person, double time_s, chl_vector joints_m[CHL_JOINTS]) {
    const chl_posture posture = chl_person_posture(person, time_s);
    place_joints(&posture, joints_m);
    chl_axes axes = person->axes;
    chl_vector origin = person->position_m;
    if (posture.tilt != 0) {
        axes = chl_axes_turned(axes, person->topple, -posture.tilt, 0);
        axes = chl_axes_turned(axes, -person->topple, 0, 0);
        origin.z += person->height_m * (CHL_ANKLE_HEIGHT + LYING_RISE * sin(posture.tilt));
        origin = chl_vector_step(origin, -person->height_m * CHL_ANKLE_HEIGHT, axes.up);
    }
    for (int i = 0; i < CHL_JOINTS; i++)
        joints_m[i] = chl_vector_step(origin, person->height_m, chl_axes_carry(&axes, joints_m[i]));
}

static chl_vector point_on(const chl_vector *joints, int part) {
    const chl_vector from = joints[parts[part].from];
    return chl_vector_step(from, parts[part].along, chl_vector_minus(joints[parts[part].to], from));
}

void chl_person_points(const chl_person *person, double time_s,
                       chl_body_point points[CHL_PERSON_POINTS]) {
    /* So late that time is coarser than the difference, the body still has finite speeds. */
    const double later_s = fmax(time_s + DIFFERENCE_S, nextafter(time_s, INFINITY));
    const double per_s = 1 / (later_s - time_s);
    chl_vector now[CHL_JOINTS], later[CHL_JOINTS];
    chl_person_joints(person, time_s, now);
    chl_person_joints(person, later_s, later);
    for (int i = 0; i < CHL_PERSON_POINTS; i++) {
        const chl_vector position_m = point_on(now, i);
        points[i] = (chl_body_point){
            position_m, chl_vector_times(per_s, chl_vector_minus(point_on(later, i), position_m)),
            person->amplitudes[i]};
    }
}

static chl_vector trunk_at(const chl_person *person, double time_s) {
    chl_vector joints[CHL_JOINTS];
    chl_person_joints(person, time_s, joints);
    return point_on(joints, 0);
}

int32_t chl_person_route(const chl_person *person, chl_leg legs[CHL_PERSON_LEGS]) {
    /* A gait takes a cycle to reach its speed, and so loses half of one. */
    const double lag_s = chl_is_gait(person->activity) ? person->cycle_s / 2 : 0;
    const double start_s = person->start_s + lag_s, end_s = start_s + person->duration_s;
    legs[0] = legs[1] = (chl_leg){start_s, trunk_at(person, person->start_s), {0, 0, 0}};
    if (isinf(end_s)) {
        legs[1].velocity_m_per_s = chl_vector_times(person->speed_m_per_s, person->axes.forward);
        return 2;
    }
    legs[2] = (chl_leg){end_s, trunk_at(person, end_s + lag_s), {0, 0, 0}};
    legs[1].velocity_m_per_s = chl_vector_times(
        1 / person->duration_s, chl_vector_minus(legs[2].position_m, legs[1].position_m));
    return 3;
}

void chl_people_at(const chl_scene *scene, double time_s, chl_body_point *points) {
    for (int64_t i = 0; i < scene->person_count; i++, points += CHL_PERSON_POINTS) {
        const chl_target *target = &scene->targets[scene->target_count - scene->person_count + i];
        if (time_s >= target->appear_s && time_s < target->vanish_s)
            chl_person_points(&scene->people[i], time_s, points);
        else
            memset(points, 0, CHL_PERSON_POINTS * sizeof *points);
    }
}
