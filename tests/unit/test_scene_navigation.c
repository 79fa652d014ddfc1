/* Trajectories from navigation files. */
#include "scene_text.h"

#define HEADER "time_s,x_m,y_m,z_m\n"

static chl_status fly(const char *table) {
    text_file("nav.csv", table);
    return read_scene(LFM "}\nplatform: {trajectory: nav.csv}");
}

static void tables_as_people_save_them(void **state) {
    (void)state;
    const char *const tables[] = {
        HEADER "10,0,0,7\n12,200.5,-3,7",
        "\xef\xbb\xbfsep=;\r\nFlight 3;;;\r\nTime (s);X [m];Y [m];Z [m]\r\n10;0;0;7\r\n;;;\r\n"
        "12;200,5;-3;7\r\n",
        "# time_s x_m y_m z_m\n  1.0e1  0 0\t7 \n# a turn\n1.2e1 2.005e2 -3 7 # last\n",
        "up\tnorth\teast\tt\nm\tm\tm\ts\n7\t0\t0\t10\n7\t\xe2\x88\x92"
        "3\t200,5\t12\n",
        ",\"time_s\", \"x_m\",y_m,z_m,\n0,10,0,0,7,\n1,\"12\",\"200,5\", -3 ,7,\n",
    };
    for (size_t i = 0; i < CHL_COUNT(tables); i++) {
        assert_ok(fly(tables[i]));
        const chl_platform *platform = &scene->platform;
        assert_true(platform->fix_count == 2 && !platform->has_attitude && !warned(""));
        assert_true(platform->fixes[0].time_s == 0 && platform->fixes[1].time_s == 2);
        assert_vector(platform->fixes[1].position_m, 200.5, -3, 7, 0);
        assert_near(carried("speed_m_per_s"), hypot(200.5, 3) / 2, 1e-12);
    }
}

static void wgs84_becomes_east_north_up(void **state) {
    (void)state;
    const double equator_m = 6378137, pole_m = 6356752.314245;
    assert_ok(fly("time_s,lat_deg,lon_deg,height_m\n0,0,135,50\n1e3,0,-135,0\n2e3,90,0,0\n"));
    assert_vector(scene->platform.fixes[0].position_m, 0, 0, 50, 1e-6);
    assert_vector(scene->platform.fixes[1].position_m, equator_m, 0, -equator_m, 1e-6);
    assert_vector(scene->platform.fixes[2].position_m, 0, pole_m, -equator_m, 1e-5);
    /* At 45 degrees, a degree of latitude is 111132 m, and one of longitude is 78847 m. */
    assert_ok(fly("time_s,lat_deg,lon_deg,height_m\n0,45,7,0\n1,45.001,7.001,0\n"));
    assert_vector(scene->platform.fixes[1].position_m, 78.846, 111.132, -0.0015, 2e-3);
}

static void attitudes(void **state) {
    (void)state;
    assert_ok(fly("time_s,x_m,y_m,z_m,yaw_deg,pitch_deg\n0,0,0,0,10,2\n1,0,9,0,20,3\n"));
    assert_true(scene->platform.has_attitude);
    assert_near(scene->platform.fixes[1].yaw, 20 * DEGREE, 1e-15);
    assert_near(scene->platform.fixes[1].pitch, 3 * DEGREE, 1e-15);
    assert_ok(fly("time_s,x_m,y_m,z_m,roll_deg,heading\n0,0,0,0,5,0\n1,0,9,0,5,0\n"));
    assert_near(scene->platform.fixes[0].roll, 5 * DEGREE, 1e-15);
    assert_near(scene->platform.fixes[0].yaw, 90 * DEGREE, 1e-15);
    assert_true(warned("not used: heading"));
}

static void a_scene_may_not_outlast_its_trajectory(void **state) {
    (void)state;
    assert_ok(fly(HEADER "0,0,0,0\n0.9975,100,0,0\n"));
    assert_refused(fly(HEADER "0,0,0,0\n0.99,100,0,0\n"), "the last pulse leaves at 0.9975 s");
    assert_ok(read_scene_with(LFM "}\nplatform: {trajectory: nav.csv}", "pulses=endless"));
    assert_true(warned("ends after 0.99 s"));
}

static void bad_tables_name_the_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"0,0,0,0\n1,1,0,0\n", "expected a header"},
        {"time_ms,x_m,y_m,z_m\n0,0,0,0\n", "nav.csv:1: expected a header"},
        {"time_s,x_m,y_m,z_m,east\n", "two columns give x_m"},
        {HEADER "0,0,0,0\n", "two fixes or more, found 1"},
        {HEADER "ms,m,m,m\n", "nav.csv:2: time_s"},
        {HEADER "0,0,0,0\n1,2,0\n", "nav.csv:3: z_m"},
        {HEADER "0,0,0,0\n#N/A,2,0,0\n", "nav.csv:3: time_s"},
        {HEADER "0,0,0,0\n1,2,5,0,0\n", "decimal point"},
        {HEADER "0,0,0,0\n1,\"1,250\",0,0\n", "thousands"},
        {"time_s;x_m;y_m;z_m\n0,5;0;0;0\n2;1.250;0;0\n", "line 2 has ','"},
        {HEADER "5,0,0,0\n5,1,0,0\n", "after the 5 of line 2"},
        {HEADER "0,0,0,0\n1,2e5,0,0\n", "nav.csv:3: 200000 m in 1 s"},
        {"time_s,lat_deg,lon_deg,height_m\n0,4915.0,0,0\n", "lat_deg: expected within +-90"},
    };
    for (size_t i = 0; i < CHL_COUNT(cases); i++)
        assert_refused(fly(cases[i][0]), cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_as_people_save_them),
        cmocka_unit_test(wgs84_becomes_east_north_up),
        cmocka_unit_test(attitudes),
        cmocka_unit_test(a_scene_may_not_outlast_its_trajectory),
        cmocka_unit_test(bad_tables_name_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, close_scene);
}
