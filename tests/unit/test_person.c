/* The jointed person, against closed forms. */
#include "check.h"

#include "sim/person.h"

#define STEP_S 1e-3

typedef struct skeleton {
    chl_vector at[CHL_JOINTS];
} skeleton;

static chl_person person_who(chl_activity activity, double height_m, double speed_m_per_s,
                             double start_s, double duration_s, uint64_t style) {
    chl_person person = {.activity = activity,
                         .height_m = height_m,
                         .rcs_m2 = 2,
                         .topple = (double)style,
                         .speed_m_per_s = speed_m_per_s,
                         .start_s = start_s,
                         .duration_s = duration_s};
    chl_person_prepare(&person, style);
    return person;
}

static skeleton skeleton_at(const chl_person *person, double time_s) {
    skeleton joints;
    chl_person_joints(person, time_s, joints.at);
    return joints;
}

static double apart(chl_vector a, chl_vector b) {
    return chl_vector_length(chl_vector_minus(a, b));
}

static double speed_of(const chl_person *person, int joint, double time_s) {
    return apart(skeleton_at(person, time_s + 1e-6).at[joint],
                 skeleton_at(person, time_s).at[joint]) /
           1e-6;
}

static void check_lengths(const skeleton *joints, double height_m) {
    static const struct {
        int from, to;
        double share;
    } bones[] = {
        {CHL_JOINT_SHOULDER, CHL_JOINT_ELBOW, 0.186}, {CHL_JOINT_ELBOW, CHL_JOINT_WRIST, 0.146},
        {CHL_JOINT_WRIST, CHL_JOINT_FINGERS, 0.108},  {CHL_JOINT_HIP, CHL_JOINT_KNEE, 0.245},
        {CHL_JOINT_KNEE, CHL_JOINT_ANKLE, 0.246},     {CHL_JOINT_ANKLE, CHL_JOINT_TOE, 0.114},
    };
    const chl_vector *at = joints->at;
    for (size_t i = 0; i < CHL_COUNT(bones); i++)
        for (int side = 0; side < 2; side++)
            assert_near(apart(at[bones[i].from + side], at[bones[i].to + side]),
                        bones[i].share * height_m, 1e-9);
    assert_near(apart(at[CHL_JOINT_PELVIS], at[CHL_JOINT_CROWN]), 0.47 * height_m, 1e-9);
    assert_near(apart(at[CHL_JOINT_SHOULDER], at[CHL_JOINT_SHOULDER + 1]), 0.259 * height_m, 1e-9);
}

/* A jump of 0.5 m/s in a velocity, or of 0.25 mm in a position, would exceed this acceleration. */
static void check_motion(const chl_person *person) {
    skeleton before = skeleton_at(person, -STEP_S), now = skeleton_at(person, 0);
    for (int step = 1; step < 4500; step++) {
        const skeleton next = skeleton_at(person, step * STEP_S);
        check_lengths(&next, person->height_m);
        for (int i = 0; i < CHL_JOINTS; i++) {
            const double acceleration = apart(chl_vector_minus(next.at[i], now.at[i]),
                                              chl_vector_minus(now.at[i], before.at[i])) /
                                        (STEP_S * STEP_S);
            require(acceleration < 250 && next.at[i].z > -0.01,
                    "activity %d, joint %d, step %d: %g m/s2 at a height of %g m", person->activity,
                    i, step, acceleration, next.at[i].z);
        }
        before = now;
        now = next;
    }
}

static void bodies_stay_whole_smooth_and_above_the_ground(void **state) {
    (void)state;
    for (chl_activity activity = CHL_STAND; activity <= CHL_WAVE; activity++)
        for (uint64_t style = 0; style < 5; style++) {
            const bool once = activity == CHL_SIT || activity == CHL_FALL;
            const chl_person person =
                person_who(activity, 1.2 + 0.2 * (double)style, NAN, 0.3, once ? NAN : 2.5, style);
            check_motion(&person);
            assert_near(skeleton_at(&person, 0).at[CHL_JOINT_CROWN].z / person.height_m, 1, 0.01);
        }
}

static void extreme_gaits_keep_their_limbs(void **state) {
    (void)state;
    const double speeds_m_per_s[] = {0.1, 3, 1, 12};
    for (int i = 0; i < 8; i++) {
        const chl_person person = person_who(i < 4 ? CHL_WALK : CHL_RUN, i % 2 ? 0.5 : 2.5,
                                             speeds_m_per_s[i / 2], 0, 3, (uint64_t)i);
        for (int step = 0; step < 500; step++) {
            const skeleton joints = skeleton_at(&person, step * 0.01);
            check_lengths(&joints, person.height_m);
        }
    }
}

/* An ankle that rests for the share d of each cycle must average v / (1 - d) in the remainder. */
static void check_gait(chl_activity activity, double height_m, double speed_m_per_s, double most) {
    const chl_person person = person_who(activity, height_m, speed_m_per_s, NAN, NAN, 0);
    const double leg_m = 0.491 * height_m, stride_m = 1.346 * sqrt(speed_m_per_s * leg_m);
    const double cycle_s = stride_m / speed_m_per_s, stance = fmin(most, 0.85 * leg_m / stride_m);
    double still = 0, peak = 0;
    for (int step = 0; step < 1000; step++) {
        const double time_s = cycle_s * step / 1000;
        const skeleton now = skeleton_at(&person, time_s),
                       next = skeleton_at(&person, time_s + 1e-6);
        const skeleton later = skeleton_at(&person, time_s + cycle_s);
        const chl_vector ankle = now.at[CHL_JOINT_ANKLE];
        still += (apart(next.at[CHL_JOINT_ANKLE], ankle) < 1e-12) / 1000.;
        peak = fmax(peak, (next.at[CHL_JOINT_ANKLE].x - ankle.x) / 1e-6);
        assert_near(now.at[CHL_JOINT_PELVIS].x, speed_m_per_s * time_s, 1e-9);
        assert_near(later.at[CHL_JOINT_ANKLE].x - ankle.x, stride_m, 1e-9);
    }
    assert_near(still, stance, 0.003);
    assert_near(peak, 1.5 * speed_m_per_s / (1 - stance), 0.001);
}

static void stride_stance_and_the_peak_of_a_foot(void **state) {
    (void)state;
    check_gait(CHL_WALK, 1.75, 1.4, 0.45);
    check_gait(CHL_WALK, 1.2, 0.5, 0.45);
    check_gait(CHL_WALK, 1.6, 2.2, 0.45);
    check_gait(CHL_RUN, 1.9, 2.5, 0.25);
    check_gait(CHL_RUN, 1.6, 5, 0.25);
}

static void a_walk_starts_and_ends_on_both_feet(void **state) {
    (void)state;
    const chl_person person = person_who(CHL_WALK, 1.8, 1.25, 2, 4, 7);
    for (int side = 0; side < 2; side++) {
        assert_near(skeleton_at(&person, 2).at[CHL_JOINT_ANKLE + side].x, 0, 1e-12);
        assert_near(skeleton_at(&person, 9).at[CHL_JOINT_ANKLE + side].x, 5, 1e-9);
    }
}

static void a_fall_lands_like_a_toppling_rod(void **state) {
    (void)state;
    const double height_m = 1.7, duration_s = 2.797 * sqrt(height_m / 9.81);
    const chl_person person = person_who(CHL_FALL, height_m, NAN, 1, NAN, 0);
    double last_s = 0, turning = 0;
    for (int step = 0; step < 3000; step++) {
        const double time_s = step * STEP_S;
        if (speed_of(&person, CHL_JOINT_PELVIS, time_s) > 1e-6)
            last_s = time_s;
        turning = fmax(turning, (chl_person_posture(&person, time_s + STEP_S).tilt -
                                 chl_person_posture(&person, time_s).tilt) /
                                    STEP_S);
    }
    assert_near(last_s, 1 + duration_s, 2 * STEP_S);
    assert_near(turning, sqrt(3 * 9.81 / height_m), 0.01);
    assert_true(speed_of(&person, CHL_JOINT_PELVIS, 0.999) == 0);
    assert_near(skeleton_at(&person, 3).at[CHL_JOINT_CROWN].z, 0.139 * height_m, 0.02);
}

static void points_share_the_cross_section(void **state) {
    (void)state;
    const chl_person person = person_who(CHL_RUN, 1.7, NAN, NAN, NAN, 12);
    chl_body_point points[CHL_PERSON_POINTS], before[CHL_PERSON_POINTS], after[CHL_PERSON_POINTS];
    chl_person_points(&person, 0.4, points);
    chl_person_points(&person, 0.4 - 1e-4, before);
    chl_person_points(&person, 0.4 + 1e-4, after);
    double rcs_m2 = 0;
    for (int i = 0; i < CHL_PERSON_POINTS; i++) {
        const chl_vector moved = chl_vector_minus(after[i].position_m, before[i].position_m);
        assert_near(apart(points[i].velocity_m_per_s, chl_vector_times(5e3, moved)), 0, 1e-3);
        rcs_m2 += pow(hypotf(points[i].amplitude.re, points[i].amplitude.im), 2);
    }
    assert_near(rcs_m2, 2, 1e-4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bodies_stay_whole_smooth_and_above_the_ground),
        cmocka_unit_test(extreme_gaits_keep_their_limbs),
        cmocka_unit_test(stride_stance_and_the_peak_of_a_foot),
        cmocka_unit_test(a_walk_starts_and_ends_on_both_feet),
        cmocka_unit_test(a_fall_lands_like_a_toppling_rod),
        cmocka_unit_test(points_share_the_cross_section),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
