/* A radar's own motion, from returns at rest and from a vehicle's log. */
#include "core/angle.h"
#include "core/memory.h"
#include "detect/ego.h"
#include "io/navigation.h"
#include "list_stage.h"

#include <stdio.h>

static list_stage stage;
static uint64_t seed = 1;

/* `count` returns of things that move at (vx, vy) against the radar, on its axes. */
static void scatter(chl_point *points, int count, double vx, double vy, double span) {
    for (int i = 0; i < count; i++) {
        const double azimuth = random_signed(&seed);
        points[i] = point_of(20 * cos(azimuth), 20 * sin(azimuth), vx, vy, &seed);
        if (span > 0)
            points[i].velocity_m_per_s = chl_wrap(points[i].velocity_m_per_s, span);
    }
}

static void velocity_is_found_among_movers_and_aliases(void **state) {
    (void)state;
    chl_resolution sensor = street_sensor;
    sensor.velocity_span_m_per_s = 12;
    for (int speed = -4; speed < 35; speed += 4) {
        assert_ok(list_stage_open(&stage, &chl_ego_operator, "", &sensor, NULL, false));
        for (int frame = 0; frame <= 20; frame++) {
            chl_point points[60];
            scatter(points, 20, -speed, -1, 12);
            for (int i = 20; i < 30; i++)
                scatter(points + i, 1, 20 * random_signed(&seed), 0, 12);
            scatter(points + 30, 30, 4 - speed, 0,
                    12); /* a lorry that fills the view for a while */
            const int count = frame / 4 == 2 ? 60 : frame / 4 == 3 ? 2 : 30;
            assert_int_equal(list_stage_step(&stage, frame, points, count), count);
            assert_near(stage.ego.velocity_m_per_s[0], speed, 0.15);
            assert_near(stage.ego.velocity_m_per_s[1], 1, 0.3);
        }
        assert_true(hypot(stage.ego.position_m[0] - 2 * speed, stage.ego.position_m[1] - 2) < 0.2);
        assert_near(list_stage_result(&stage, "coasted_frames"), 4, 0);
        list_stage_close(&stage);
    }
}

/* A corner radar on a car that drives a circle of 40 m at 10 m/s. */
static void the_mounting_reveals_the_yaw(void **state) {
    (void)state;
    assert_ok(list_stage_open(&stage, &chl_ego_operator, "mount_m=[3.5,0.8] mount_yaw_deg=45",
                              &street_sensor, NULL, false));
    const double vx = 10 - 0.25 * 0.8, vy = 0.25 * 3.5;
    for (int frame = 0; frame <= 40; frame++) {
        chl_point points[40];
        scatter(points, 40, -(vx + vy) * M_SQRT1_2, -(vy - vx) * M_SQRT1_2, 0);
        list_stage_step(&stage, frame, points, 40);
    }
    assert_near(list_stage_result(&stage, "yaw_deg"), 45 + chl_degrees(1), 0.5);
    assert_near(stage.ego.position_m[0], 39.2 * sin(1) + 3.5 * cos(1), 0.25);
    assert_near(stage.ego.position_m[1], 40 - 39.2 * cos(1) + 3.5 * sin(1), 0.25);
    list_stage_close(&stage);
}

/* At rest, with a lorry that pulls out and hides all but a few posts. */
static void a_car_does_not_slide(void **state) {
    (void)state;
    const char *const settings[] = {"mount_m=[3.5,0]", "mount_m=[3.5,0] ego_turn_radius_m=5"};
    for (int limited = 0; limited < 2; limited++) {
        assert_ok(list_stage_open(&stage, &chl_ego_operator, settings[limited], &street_sensor,
                                  NULL, false));
        chl_point points[30];
        scatter(points, 10, 0, 0, 0);
        scatter(points + 10, 20, 1, 4, 0);
        list_stage_step(&stage, 0, points, 30);
        assert_near(stage.ego.velocity_m_per_s[1], limited ? 0 : -4, 0.4);
        list_stage_close(&stage);
    }
}

static void a_path_gives_the_mounted_radars_pose(void **state) {
    (void)state;
    chl_path_fix fixes[9];
    for (int i = 0; i < 9; i++) /* the same circle, logged twice a second */
        fixes[i] =
            (chl_path_fix){i / 2.0, {.position_m = {40 * sin(i / 8.0), 40 - 40 * cos(i / 8.0), 0}}};
    chl_path path = {fixes, 9};
    chl_path_face_forwards(&path);
    const chl_stance mount = {{3.5, 0.8, 0.5}, .yaw = 0.7, .pitch = 0.1};
    const chl_ego ego = chl_ego_on_path(&path, &mount, 2.2, 0.1);
    const double c = cos(0.55), s = sin(0.55);
    assert_near(ego.position_m[0], 39.2 * s + 3.5 * c, 0.01);
    assert_near(ego.position_m[2], 0.5, 1e-12);
    assert_near(ego.velocity_m_per_s[1], 0.25 * (39.2 * s + 3.5 * c), 0.02);
    assert_near(ego.forward[1], sin(1.25) * cos(0.1), 1e-9);
    assert_near(ego.forward[2], sin(0.1), 1e-12);
}

static chl_status read_log(const char *text, chl_navigation *log) {
    return chl_odometry_read(scratch_file("log.csv", text, strlen(text)), NULL, log, &last_error);
}

static void speed_and_yaw_rate_are_integrated(void **state) {
    (void)state;
    const char *const logs[] = {
        "time_s,speed_m_per_s,yaw_rate_rad_per_s\n7,10,0.25\n9,10,0.25\n11,10,0.25\n",
        "Time (s);Speed (km/h);Yaw rate (\xc2\xb0/s)\n7;36;14,32394488\n11;36;14,32394488\n",
        "{\"t\": 7, \"speed\": 10, \"yaw_rad\": 0}\n{\"t\": 11, \"speed\": 10, \"yaw_rad\": 1}\n",
    };
    chl_navigation log;
    for (size_t i = 0; i < CHL_COUNT(logs); i++) {
        assert_ok(read_log(logs[i], &log));
        const chl_navigation_fix *last = &log.fixes[log.count - 1];
        assert_true(log.has_yaw && log.first_time_s == 7 && last->time_s == 4);
        assert_near(last->position_m.x, 40 * sin(1), 1e-6);
        assert_near(last->position_m.y, 40 - 40 * cos(1), 1e-6);
        assert_near(last->yaw_deg, chl_degrees(1), 1e-6);
        chl_free(log.fixes);
    }
    assert_refused(read_log("time_s,speed,yaw_rate\n0,1,0\n1,1,0\n", &log), "has no unit");
    assert_refused(read_log("time_s,wheels\n0,1\n1,1\n", &log), "log.csv:1: expected a header");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(velocity_is_found_among_movers_and_aliases),
        cmocka_unit_test(the_mounting_reveals_the_yaw),
        cmocka_unit_test(a_car_does_not_slide),
        cmocka_unit_test(a_path_gives_the_mounted_radars_pose),
        cmocka_unit_test(speed_and_yaw_rate_are_integrated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
