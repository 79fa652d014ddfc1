/* A scene's sections: their defaults, their meanings and what they refuse. */
#include "scene_text.h"

#include "core/memory.h"

static void defaults(void **state) {
    (void)state;
    assert_ok(read_scene(STRIPMAP "targets: [{position_m: [160, 20100]}]\nantenna:\nsurfaces: []"));
    assert_true(scene->pulses == 400 && scene->samples == 256 && scene->radar.loops == 128);
    assert_true(scene->power_w == 1 && scene->noise_w == 0 && !scene->bistatic);
    assert_true(scene->adc_bits == 0 && isnan(scene->full_scale_uv));
    assert_vector(scene->platform.position_m, 0, 0, 0, 0);
    assert_vector(scene->platform.velocity_m_per_s, 150, 0, 0, 0);
    assert_true(scene->platform.antenna.pattern == CHL_PATTERN_ISOTROPIC);
    assert_true(scene->platform.antenna.gain == 1 && carried("doppler_centroid_hz") == 0);
    const chl_target *target = scene->targets;
    assert_true(target->rcs_m2 == 1 && target->leg_count == 1 && target->period_s == 0);
    assert_true(target->appear_s == -INFINITY && target->vanish_s == INFINITY);
}

static void lengths_and_flags(void **state) {
    (void)state;
    assert_ok(read_scene_with(STRIPMAP, "duration_s=0.07 seed=9 output=elsewhere"));
    assert_true(scene->pulses == 28 && scene->seed == 9);
    assert_ok(read_scene_with(STRIPMAP, "frames=3"));
    assert_int_equal(scene->pulses, 384);
    assert_ok(read_scene_with(STRIPMAP, "pulses=endless samples=300000"));
    assert_int_equal(scene->pulses, 0);
    assert_refused(read_scene_with(STRIPMAP, "samples=300001"), "longer than the pulse period");
    assert_refused(read_scene_with(STRIPMAP, "pulses=0"), "--pulses: expected a whole number");
    assert_refused(read_scene_with(STRIPMAP, "frames=1e11"), "limit of 1e+12");
    assert_refused(read_scene(STRIPMAP "frames: 2"), "scene.yaml:4: frames: give this or pulses");
}

static void the_radar_from_a_file_beside_the_scene(void **state) {
    (void)state;
    text_file("r.yaml", "waveform: fmcw\nstart_hz: 60e9\nchirp_rate_hz_per_s: 5e13\n"
                        "sample_rate_hz: 5e6\nchirp_period_s: 1e-4\nsamples: 64\n");
    assert_ok(read_scene("radar: r.yaml"));
    assert_true(scene->radar.start_hz == 60e9);
    assert_refused(read_scene("radar: absent.yaml"), "scene.yaml:1: radar: ");
    assert_refused(read_scene("pulses: 2"), "radar is missing");
    assert_refused(read_scene("radar: r.yaml\nprf_hz: 3"), "belongs under radar:");
    assert_refused(read_scene("radar: r.yaml\ntarget: [{a: 1}]"), "did you mean targets?");
}

static void power_noise_and_converter(void **state) {
    (void)state;
    assert_ok(read_scene(STRIPMAP "power_w: 500\nloss_db: 10\nnoise_figure_db: 10\n"
                                  "adc: {bits: 12, full_scale_uv: 80}"));
    assert_near(scene->power_w, 50, 1e-12);
    assert_near(scene->noise_w / (1.380649e-23 * 2900 * 120e6), 1, 1e-12);
    assert_true(scene->adc_bits == 12 && scene->full_scale_uv == 80);
    assert_ok(read_scene_with(STRIPMAP "noise_figure_db: 10", "noise_temperature_k=50"));
    assert_near(scene->noise_w / (1.380649e-23 * 50 * 120e6), 1, 1e-12);
}

static void waypoints_become_legs(void **state) {
    (void)state;
    assert_ok(read_scene(STRIPMAP "targets:\n"
                                  "- waypoints: &route\n"
                                  "  - {time_s: 1, position_m: [10, 0]}\n"
                                  "  - {time_s: 3, position_m: [10, 8]}\n"
                                  "- {waypoints: *route, position_m: [4, 0], repeat: true}\n"));
    assert_true(scene->leg_count == 6 && scene->targets[1].first_leg == 3);
    assert_vector(scene->legs[0].position_m, 10, 0, 0, 0);
    assert_vector(scene->legs[0].velocity_m_per_s, 0, 0, 0, 0);
    assert_vector(scene->legs[1].velocity_m_per_s, 0, 4, 0, 0);
    assert_vector(scene->legs[2].velocity_m_per_s, 0, 0, 0, 0);
    assert_vector(scene->legs[3].velocity_m_per_s, 6, 0, 0, 0);
    assert_true(scene->targets[0].period_s == 0 && scene->targets[1].period_s == 3);
}

static void beams(void **state) {
    (void)state;
    const chl_antenna *antenna = &scene->platform.antenna;
    assert_ok(read_scene(LFM "speed_m_per_s: 150, antenna_length_m: 2, doppler_centroid_hz: 900}\n"
                             "antenna: {elevation_deg: -60, gain_db: 30}"));
    assert_true(antenna->pattern == CHL_PATTERN_SINC && antenna->elevation_width == 0);
    assert_near(antenna->gain, 1000, 1e-9);
    assert_near(antenna->azimuth_width, 0.886 * WAVELENGTH_M / 2, 1e-5);
    assert_near(2 * 150 * 0.5 * cos(antenna->azimuth) / WAVELENGTH_M, 900, 1e-9);
    assert_true(antenna->azimuth > 0 && carried("doppler_centroid_hz") == 900);
    assert_true(carried("antenna_length_m") == 2);

    assert_ok(read_scene(LFM "speed_m_per_s: 150, doppler_centroid_hz: 0}\n"
                             "antenna: {azimuth_width_deg: 1, azimuth_deg: -60}"));
    assert_near(carried("doppler_centroid_hz"), 150 / WAVELENGTH_M, 1e-9);
    assert_near(carried("antenna_length_m"), 0.886 * WAVELENGTH_M / DEGREE, 1e-3);
    assert_true(warned("replaces doppler_centroid_hz"));

    assert_ok(read_scene(STRIPMAP "antenna: {azimuth_width_deg: 1, look_at_m: [3074.8125, 4000]}"));
    assert_true(antenna->staring);
    assert_near(carried("doppler_centroid_hz"), 2 * 150 * 0.6 / WAVELENGTH_M, 1e-6);

    assert_ok(read_scene(LFM "speed_m_per_s: 150, receivers: 2, antenna_length_m: 1}"));
    assert_true(antenna->azimuth == 0);
    assert_ok(
        read_scene(FMCW "speed_m_per_s: 15}\nantenna: {pattern: flat, azimuth_width_deg: 90}"));
    assert_true(antenna->azimuth == 0 && antenna->pattern == CHL_PATTERN_FLAT);
}

static void platforms(void **state) {
    (void)state;
    const chl_platform *platform = &scene->platform, *receiver = &scene->receiver_platform;
    assert_ok(read_scene(STRIPMAP "platform:\n  heading_deg: 90\n  motion_errors:\n"
                                  "  - {amplitude_m: [0, 0, 1], period_s: 2, phase_deg: 180}"));
    assert_vector(platform->velocity_m_per_s, 0, 150, 0, 1e-12);
    assert_true(platform->wobble_count == 1 && platform->wobbles->period_s == 2);
    assert_near(platform->wobbles->phase, CHL_PI, 1e-15);

    assert_ok(read_scene(STRIPMAP "platform: {position_m: [0, 0, 9], circle_centre_m: [0, 70], "
                                  "clockwise: true}"));
    assert_true(platform->path == CHL_PATH_CIRCLE && platform->speed_m_per_s == -150);
    assert_true(platform->antenna.staring && carried("speed_m_per_s") == 150);
    assert_vector(platform->antenna.spot_m, 0, 70, 0, 0);

    assert_ok(read_scene(LFM "speed_m_per_s: 150, antenna_length_m: 1}\n"
                             "receiver_platform: {position_m: [5, 6]}"));
    assert_true(scene->bistatic && receiver->antenna.pattern == CHL_PATTERN_ISOTROPIC);
    assert_vector(receiver->velocity_m_per_s, 0, 0, 0, 0);
    assert_ok(read_scene(STRIPMAP "receiver_antenna: {gain_db: 10}"));
    assert_true(scene->bistatic && receiver->antenna.gain == 10 && platform->antenna.gain == 1);
    assert_vector(receiver->velocity_m_per_s, 150, 0, 0, 0);
}

static void clutter_and_interferers(void **state) {
    (void)state;
    assert_ok(read_scene(FMCW "}\nsurfaces:\n"
                              "- {centre_m: [9, 0], size_m: [10, 21], spacing_m: 2, shape: 0.5}\n"
                              "- {centre_m: [9, 0], size_m: 6.19, sigma0_db: -30}\n"
                              "interferers: [{position_m: [9, 1], chirp_rate_hz_per_s: -1e13}]"));
    const chl_surface *surface = scene->surfaces;
    assert_true(surface->rows == 5 && surface->columns == 11 && surface->shape == 0.5);
    assert_near(surface->column_step_m * 11, 21, 1e-12);
    assert_true(surface[1].rows == 100 && surface[1].shape == 0); /* range bins of 6.18 cm */
    assert_near(surface[1].sigma0, 1e-3, 1e-15);
    assert_true(scene->interferers->start_hz == 77e9 && scene->interferers->ramp_s == 100e-6);
}

static void impossible_scenes(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {STRIPMAP "targets:\n- position_m: [1, 2]\n  rcs_m2: -3", "scene.yaml:6: rcs_m2"},
        {STRIPMAP "targets:\n- {position: [1, 2]}", "did you mean position_m?"},
        {STRIPMAP "targets:\n- {rcs_m2: 1}", "scene.yaml:5: targets: a target needs position_m"},
        {STRIPMAP "targets: {position_m: [1, 2]}", "expected a list"},
        {STRIPMAP "targets: [[1, 2]]", "expected keys"},
        {STRIPMAP "targets: [{position_m: [1, 2], velocity_m_per_s: [9e4, 9e4]}]", "127279 m/s"},
        {STRIPMAP "targets: [{position_m: [1, 2], appear_s: 2, vanish_s: 1}]",
         "after appear_s = 2"},
        {STRIPMAP "targets: [{position_m: [1, 2], swerling: 5}]", "0 to 4"},
        {STRIPMAP "targets: [{position_m: [1, 2], repeat: true}]", "without waypoints"},
        {STRIPMAP "targets: [{waypoints: [{time_s: 1}]}]", "position_m is missing"},
        {STRIPMAP "targets: [{waypoints: [{time_s: 2, position_m: &p [1, 2]}, "
                  "{time_s: 2, position_m: *p}]}]",
         "after the previous waypoint's 2 s"},
        {STRIPMAP "platform: {circle_centre_m: [0, 0, -5]}", "no radius"},
        {LFM "}\nplatform: {circle_centre_m: [0, 9]}", "speed_m_per_s above 0"},
        {STRIPMAP "platform: {velocity_m_per_s: [1, 0], heading_deg: 5}", "does not apply"},
        {STRIPMAP "antenna: {pattern: gaussian}", "needs azimuth_width_deg"},
        {STRIPMAP "antenna: {pattern: isotropic, azimuth_width_deg: 3}", "does not apply"},
        {LFM "speed_m_per_s: 150, antenna_length_m: 1, doppler_centroid_hz: 5000}\n"
             "antenna: {elevation_deg: -60}",
         "to 4803.32 Hz"},
        {STRIPMAP "surfaces: [&s {centre_m: [0, 0], size_m: 3000, spacing_m: 1}, *s]",
         "room for 1000000;"},
        {STRIPMAP "surfaces: [{centre_m: [0, 0]}]", "an image or size_m"},
        {STRIPMAP "surfaces: [{centre_m: [0, 0], size_m: 9, texture_m: 3}]", "Rayleigh"},
        {STRIPMAP "interferers: [{position_m: [1, 2], chirp_rate_hz_per_s: 1}]", "give start_hz"},
        {STRIPMAP "adc: {bits: 17}", "2 to 16"},
    };
    for (size_t i = 0; i < CHL_COUNT(cases); i++)
        assert_refused(read_scene(cases[i][0]), cases[i][1]);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    const chl_cf32 samples[] = {{1, 0}, {0, 1}, {1, 1}};
    scratch_file("pulse.cf32", samples, sizeof samples);
    text_file("nav.csv", "time_s,x_m,y_m,z_m\n0,0,0,0\n1,100,0,0\n");
    text_file("r.yaml", "{waveform: file, waveform_file: pulse.cf32, carrier_hz: 1e9, prf_hz: 1000,"
                        " sample_rate_hz: 1e7, near_range_m: 0, receiver_positions_m: [[0, 1]]}");
    const char *path = text_file(
        "all.yaml",
        "radar: r.yaml\npulses: 9\nsamples: 9\nreceiver_antenna: {gain_db: 3}\n"
        "platform: {trajectory: nav.csv, motion_errors: [{amplitude_m: &p [1, 2], period_s: 1}]}\n"
        "targets: [{waypoints: [{time_s: 1, position_m: *p}]}]\n"
        "surfaces: [{centre_m: *p, size_m: 9}]\n"
        "interferers: [{position_m: *p, chirp_rate_hz_per_s: 1, start_hz: 1e9, chirp_period_s: "
        "1}]");
    long count = 0;
    for (bool failed = true; failed; count++) {
        close_scene(NULL);
        chl_alloc_fail_after(count);
        const chl_status status = chl_scene_file_read(path, NULL, NULL, &loaded, &last_error);
        failed = chl_alloc_fail_after(-1) < 0;
        require(status == (failed ? CHL_FAILED : CHL_OK), "allocation %ld: status %d, %s", count,
                status, last_error.message);
    }
    assert_true(count > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(lengths_and_flags),
        cmocka_unit_test(the_radar_from_a_file_beside_the_scene),
        cmocka_unit_test(power_noise_and_converter),
        cmocka_unit_test(waypoints_become_legs),
        cmocka_unit_test(beams),
        cmocka_unit_test(platforms),
        cmocka_unit_test(clutter_and_interferers),
        cmocka_unit_test(impossible_scenes),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, close_scene);
}
