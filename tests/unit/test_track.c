/* The lives of tracks. */
#include "core/angle.h"
#include "core/memory.h"
#include "detect/cluster.h"
#include "detect/ego.h"
#include "detect/kalman.h"
#include "detect/track.h"
#include "list_stage.h"

static list_stage stage;
static const chl_track *const tracks = stage.out.tracks;
static uint64_t seed;

static void open_tracker(const char *words, const chl_resolution *sensor) {
    seed = 1;
    assert_ok(
        list_stage_open(&stage, &chl_track_operator, words, sensor, CHL_POINT_COLUMNS, false));
}

/* A cyclist, seen in the frames where `pattern` has an x, lost with the samples at a g, and not
 * given at a space. Returns the first track's number in each frame, or a dot. */
static const char *life_of(const char *words, const char *pattern) {
    static char life[80];
    open_tracker(words, &street_sensor);
    int frame = 0;
    for (; pattern[frame]; frame++) {
        const chl_point point = point_of(20 + 0.3 * frame, 2, 3, 0, &seed);
        stage.gap = pattern[frame] == 'g';
        life[frame] = ' ';
        if (pattern[frame] != ' ')
            life[frame] = list_stage_step(&stage, frame, &point, pattern[frame] == 'x')
                              ? (char)('0' + (int)tracks->track)
                              : '.';
    }
    life[frame] = '\0';
    list_stage_close(&stage);
    return life;
}

static void m_of_n_confirms(void **state) {
    (void)state;
    assert_string_equal(life_of("", "xxxx"), ".111");
    assert_string_equal(life_of("confirm=3/5", "x.x.xx"), "....11");
    assert_string_equal(life_of("confirm=3/5", "x..x..x..x..x"), ".............");
    assert_string_equal(life_of("confirm=1/1", "xx"), "11");
    assert_string_equal(life_of("confirm=2/2", "x.xxx"), "...11");
    assert_string_equal(life_of("confirm=4/4 tracker=kalman", "xxx.xxxx"), ".......1");
    const char *const wrong[] = {"confirm=4/3", "confirm=0/3", "confirm=3", "confirm=2/99",
                                 "confirm=a/b"};
    for (size_t i = 0; i < CHL_COUNT(wrong); i++) {
        assert_refused(
            list_stage_open(&stage, &chl_track_operator, wrong[i], &street_sensor, NULL, false),
            "expected M/N");
        list_stage_close(&stage);
    }
}

static void tracks_coast_hide_and_end(void **state) {
    (void)state;
    assert_string_equal(life_of("", "xxxxx.......xxx"), ".1111111....111");
    assert_string_equal(life_of("max_misses=1", "xxxxx.x..xxx"), ".1111111..22");
    assert_string_equal(life_of("max_misses=1", "xxxxx      x"), ".1111      1");
    assert_string_equal(life_of("max_misses=1", "xxxxxggggggx"), ".11111111111");
    assert_string_equal(life_of("max_coast_s=0.45", "xxxxx      xxx"), ".1111      .22");
}

static void aliased_velocities_are_unfolded(void **state) {
    (void)state;
    chl_resolution sensor = street_sensor;
    sensor.velocity_span_m_per_s = sensor.extent[CHL_VELOCITY] = 8;
    for (int start = -18; start <= 18; start += 4) {
        open_tracker("confirm=3/5", &sensor);
        for (int frame = 0; frame < 25; frame++) { /* it gains 5 m/s, and so may cross a fold */
            const double t = frame * 0.1, vx = start + 2 * t, x = 55 + start * t + t * t;
            chl_point point = point_of(x, 3, vx, 0, &seed);
            const double velocity = point.velocity_m_per_s;
            point.velocity_m_per_s = chl_wrap(velocity, 8);
            assert_int_equal(list_stage_step(&stage, frame, &point, 1), frame >= 2);
            if (frame >= 2)
                assert_near(tracks->velocity_m_per_s, velocity, 0.3);
        }
        assert_true(tracks->track == 1 && tracks->hits == 25);
        list_stage_close(&stage);
    }
}

static void what_is_not_measured_stays_empty(void **state) {
    (void)state;
    for (int kind = 0; kind < 6; kind++) {
        const int angles = kind / 2;
        open_tracker("", &street_sensor);
        for (int frame = 0; frame < 30; frame++) {
            const double x = 20 - 0.2 * frame, z = angles == 2 ? 4 : 0, ground = hypot(x, 5);
            chl_point point = point_of(x, 5, -2, 0, NULL);
            point.range_m = hypot(ground, z);
            point.velocity_m_per_s = kind % 2 ? -2 * x / point.range_m : NAN;
            point.azimuth_deg = angles ? point.azimuth_deg : NAN;
            point.elevation_deg = angles == 2 ? chl_degrees(atan2(z, ground)) : NAN;
            list_stage_step(&stage, frame, &point, 1);
        }
        assert_true(tracks->track == 1 && tracks->hits == 30);
        assert_near(tracks->range_m, sqrt(14.2 * 14.2 + 25 + (angles == 2 ? 16 : 0)), 0.03);
        assert_near(tracks->velocity_m_per_s, -2 * 14.2 / tracks->range_m, 0.06);
        assert_true(angles ? hypot(tracks->x_m - 14.2, tracks->y_m - 5) < 0.02
                           : isnan(tracks->x_m) && isnan(tracks->vy_m_per_s) &&
                                 isnan(tracks->azimuth_deg));
        assert_true(angles == 2 ? fabs(tracks->z_m - 4) < 0.02 : isnan(tracks->z_m));
        list_stage_close(&stage);
    }
}

/* A car goes straight for 4 s, and then turns at 30 degrees a second. Returns the rms error. */
static double error_on_a_bend(const char *words) {
    open_tracker(words, &street_sensor);
    double x = 45, y = -20, heading = 2, squares = 0;
    for (int frame = 0; frame < 100; frame++) {
        const chl_point point = point_of(x, y, 8 * cos(heading), 8 * sin(heading), &seed);
        if (list_stage_step(&stage, frame, &point, 1))
            squares += pow(tracks->x_m - x, 2) + pow(tracks->y_m - y, 2);
        const double turn = frame >= 40 ? -chl_radians(3) : 0;
        x += 0.8 * cos(heading + turn / 2);
        y += 0.8 * sin(heading + turn / 2);
        heading += turn;
    }
    assert_true(tracks->track == 1 && tracks->hits == 100);
    list_stage_close(&stage);
    return sqrt(squares / 98);
}

static void several_models_beat_one(void **state) {
    (void)state;
    assert_true(error_on_a_bend("tracker=imm") < 0.85 * error_on_a_bend("tracker=kalman"));
}

static void a_moving_radar_tracks_in_the_fixed_frame(void **state) {
    (void)state;
    assert_ok(list_stage_open(&stage, &chl_track_operator, "", &street_sensor, NULL, true));
    for (int frame = 0; frame < 30; frame++) { /* northwards at 10 m/s, while it pans */
        const double yaw = 1.3 + 0.02 * frame;
        stage.ego = (chl_ego){{100, frame, 0},          {0, 10, 0}, {cos(yaw), sin(yaw), 0},
                              {-sin(yaw), cos(yaw), 0}, {0, 0, 1},  0};
        chl_point point = point_of(-4 + 0.1 * frame, 45.0 - frame, 1, -10, NULL);
        point.azimuth_deg -= chl_degrees(yaw);
        if (list_stage_step(&stage, frame, &point, 1))
            assert_near(tracks->azimuth_deg, point.azimuth_deg, 0.1);
    }
    assert_true(hypot(tracks->x_m - 98.9, tracks->y_m - 45) < 0.02 && tracks->hits == 30);
    assert_true(hypot(tracks->vx_m_per_s - 1, tracks->vy_m_per_s) < 0.02);
    list_stage_close(&stage);
}

static void objects_that_share_a_cluster_keep_their_tracks(void **state) {
    (void)state;
    assert_ok(list_stage_open(&stage, &chl_track_operator, "", &street_sensor,
                              CHL_POINT_COLUMNS "||cluster", false));
    for (int frame = 0; frame < 80; frame++) {
        const double y = -2 + 0.05 * frame;
        chl_point points[] = {point_of(10, y, 0, 0.5, &seed), point_of(10.5, -y, 0, -0.5, &seed),
                              point_of(30, 0, 0, 0, &seed)}; /* in no cluster */
        points[0].cluster = 0;
        points[1].cluster = fabs(y) > 0.6;
        assert_int_equal(list_stage_step(&stage, frame, points, 3), frame ? 2 : 0);
    }
    assert_true(tracks[0].hits == 80 && tracks[1].hits == 80 && tracks[0].y_m > 1.8);
    list_stage_close(&stage);
}

/* Two walkers, each a point, pass within their errors of each other. */
static void neighbours_take_a_point_each(void **state) {
    (void)state;
    seed = 1;
    assert_ok(list_stage_open(&stage, &chl_track_operator, "", &street_sensor,
                              CHL_POINT_COLUMNS "||cluster", false));
    for (int frame = 0; frame < 120; frame++) {
        const double y = 0.01 * (frame - 80);
        chl_point points[] = {point_of(10 + 0.1 * frame, y, 1, 0.1, &seed),
                              point_of(10 + 0.1 * frame, -y, 1, -0.1, &seed)};
        points[0].cluster = 0;
        points[1].cluster = fabs(y) > 0.4;
        assert_int_equal(list_stage_step(&stage, frame, points, 2), frame ? 2 : 0);
    }
    assert_int_equal(tracks[0].hits + tracks[1].hits, 240);
    list_stage_close(&stage);
}

/* The same as three whole filters, each weighted by how well it foretold the second point. */
static void slow_speeds_are_favoured_as_by_a_mixture(void **state) {
    (void)state;
    const chl_viewpoint view = chl_viewpoint_of(NULL, 2, 0);
    const chl_measurement first = {{10, 0.3, NAN, NAN}, {0.01, 1e-3, 0, 0}};
    const chl_measurement second = {{10.1, 0.35, NAN, NAN}, {0.01, 1e-3, 0, 0}};
    chl_kalman filter;
    double total = 0, sums[CHL_STATES] = {0};
    for (int speed = 2; speed <= 8; speed *= 2) {
        chl_expectation expected;
        chl_kalman_start(&filter, &view, &first, speed);
        chl_kalman_predict(&filter, &(chl_motion_model){0}, 2, 0.1);
        chl_kalman_expect(&filter, &view, &expected);
        expected
            .covariance[CHL_RANGE][CHL_RANGE] -= /* the second-order term, which is not linear */
            50 * pow(expected.covariance[CHL_AZIMUTH][CHL_AZIMUTH], 2);
        const double weight = chl_kalman_likelihood(&filter, &expected, &second, 0, INFINITY);
        chl_kalman_update(&filter, &expected, &second, 0);
        total += weight;
        for (int i = 0; i < CHL_STATES; i++)
            sums[i] += weight * filter.mean[i];
    }
    chl_kalman_favour_slow(&filter, 8);
    for (int i = 0; i < CHL_STATES; i++)
        assert_near(filter.mean[i], sums[i] / total, 1e-9);
}

/* Two walkers keep one range and velocity, and for a second only one of them gives a point. */
static void a_masked_object_coasts(void **state) {
    (void)state;
    open_tracker("max_misses=3", &street_sensor);
    for (int frame = 0; frame < 25; frame++) {
        const chl_point points[] = {point_of(20 - 0.1 * frame, 4, -1, 0, &seed),
                                    point_of(20 - 0.1 * frame, -4, -1, 0, &seed)};
        assert_int_equal(list_stage_step(&stage, frame, points, frame / 10 == 1 ? 1 : 2),
                         frame ? 2 : 0);
    }
    assert_true(tracks[1].track == 2 && tracks[1].hits == 15);
    list_stage_close(&stage);
}

/* A torso and two swinging limbs, each of which fades and wanders. */
static void a_walker_with_limbs_is_one_track(void **state) {
    (void)state;
    static list_stage clusters;
    assert_ok(list_stage_open(&clusters, &chl_cluster_operator, "", &street_sensor, NULL, false));
    assert_ok(list_stage_open(&stage, &chl_track_operator, "", &street_sensor,
                              clusters.layout.out->columns, false));
    for (int frame = 0; frame < 100; frame++) {
        chl_point points[3];
        int count = 0;
        for (int limb = -1; limb <= 1; limb++) {
            const double swing = 0.6 * frame, x = 18 - 0.13 * frame + 0.25 * limb * sin(swing);
            points[count] = point_of(x + 0.1 * random_signed(&seed), 1 + 0.2 * random_signed(&seed),
                                     -1.3 + 1.5 * limb * cos(swing), 0, &seed);
            points[count].snr_db += 5 * random_signed(&seed) - 6 * abs(limb);
            count += random_signed(&seed) > (limb ? -0.3 : -0.9);
        }
        list_stage_step(&clusters, frame, points, count);
        const int found = list_stage_step(&stage, frame, clusters.out.points, count);
        assert_true(frame < 6 || (found == 1 && fabs(tracks->x_m - (18 - 0.13 * frame)) < 0.4));
    }
    assert_near(list_stage_result(&stage, "confirmed"), 1, 0);
    list_stage_close(&clusters);
    list_stage_close(&stage);
}

/* Its two ends are too far apart to be beside each other. */
static void a_slow_vehicle_is_one_track_if_vehicles_are_slow(void **state) {
    (void)state;
    for (int slow = 0; slow < 2; slow++) {
        open_tracker(slow ? "vehicle_speed_m_per_s=1" : "", &street_sensor);
        int count = 0;
        for (int frame = 0; frame < 40; frame++) {
            const double x = 15 + 0.2 * frame;
            const chl_point ends[] = {point_of(x, 0, 2, 0, NULL), point_of(x + 3, 0, 2, 0, NULL)};
            count = list_stage_step(&stage, frame, ends, 2);
        }
        assert_int_equal(count, slow ? 1 : 2);
        list_stage_close(&stage);
    }
}

/* Something at rest, whose echo wanders by 0.2 m where the array alone is good to 0.04 m. */
static void glint_is_not_taken_for_motion(void **state) {
    (void)state;
    double fastest[2] = {0};
    for (int known = 0; known < 2; known++) {
        open_tracker(known ? "tracker=kalman glint_m=0.2" : "tracker=kalman", &street_sensor);
        for (int frame = 0; frame < 60; frame++) {
            const chl_point point = point_of(5, 0.28 * sin(frame / 2.0), 0, 0, NULL);
            if (list_stage_step(&stage, frame, &point, 1) && frame > 20)
                fastest[known] = fmax(fastest[known], fabs(tracks->vy_m_per_s));
        }
        list_stage_close(&stage);
    }
    assert_true(fastest[1] > 0 && fastest[1] < 0.6 * fastest[0]);
}

static void state_is_bounded_and_noise_starts_nothing(void **state) {
    (void)state;
    open_tracker("max_tracks=2 min_speed_m_per_s=1", &street_sensor);
    for (int frame = 0; frame < 40; frame++) {
        chl_point points[LIST_ROOM];
        for (int i = 0; i < LIST_ROOM; i++) {
            const double x = 27 + 20 * random_signed(&seed), y = x * random_signed(&seed);
            points[i] = point_of(x, y, 12 * random_signed(&seed), 0, NULL);
            points[i].snr_db = 10;
        }
        for (int i = 0; i < 4; i++) /* the first is at rest */
            points[50 * i] = point_of(10 + 8 * i + 0.2 * frame * !!i, 0, 2 * !!i, 0, &seed);
        const int count = list_stage_step(&stage, frame, points, LIST_ROOM);
        assert_true(count <= 2 && (frame < 15 || count == 2));
        for (int i = 0; i < count; i++)
            assert_true(fabs(tracks[i].y_m) < 0.8 && fabs(tracks[i].velocity_m_per_s - 2) < 0.3);
    }
    assert_true(list_stage_result(&stage, "without_room") > 0);
    assert_near(list_stage_result(&stage, "confirmed"), 2, 0);
    list_stage_close(&stage);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    const chl_operator *const ops[] = {&chl_cluster_operator, &chl_ego_operator,
                                       &chl_track_operator};
    for (size_t i = 0; i < CHL_COUNT(ops); i++)
        for (long allowed = 0, left = -1; left < 0; allowed++) {
            chl_alloc_fail_after(allowed);
            const chl_status status =
                list_stage_open(&stage, ops[i], "", &street_sensor, NULL, false);
            left = chl_alloc_fail_after(-1);
            assert_int_equal(status, left < 0 ? CHL_FAILED : CHL_OK);
            list_stage_close(&stage);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(m_of_n_confirms),
        cmocka_unit_test(tracks_coast_hide_and_end),
        cmocka_unit_test(aliased_velocities_are_unfolded),
        cmocka_unit_test(what_is_not_measured_stays_empty),
        cmocka_unit_test(several_models_beat_one),
        cmocka_unit_test(a_moving_radar_tracks_in_the_fixed_frame),
        cmocka_unit_test(objects_that_share_a_cluster_keep_their_tracks),
        cmocka_unit_test(neighbours_take_a_point_each),
        cmocka_unit_test(slow_speeds_are_favoured_as_by_a_mixture),
        cmocka_unit_test(a_masked_object_coasts),
        cmocka_unit_test(a_walker_with_limbs_is_one_track),
        cmocka_unit_test(a_slow_vehicle_is_one_track_if_vehicles_are_slow),
        cmocka_unit_test(glint_is_not_taken_for_motion),
        cmocka_unit_test(state_is_bounded_and_noise_starts_nothing),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
