/* What sources of echoes say on their ports: any kind of radar, and the simulate stage. */
#include "scene_text.h"

#include "core/memory.h"
#include "jobs/stage_simulate.h"
#include "jobs/stream_radar.h"

#define CODED                                                                                      \
    "waveform: barker\ncode_length: 13\ncarrier_hz: 3e9\nsample_rate_hz: 5e6\nprf_hz: 2000\n"      \
    "pulse_s: 5.2e-6\nnear_range_m: 900\nreceivers: 3\nloops: 32\n"

static void a_radar_file_gives_the_shape_the_grid_and_the_pulse(void **state) {
    (void)state;
    chl_stream_radar radar;
    chl_port port = {0};
    assert_ok(chl_stream_radar_open(NULL, text_file("coded.yaml", CODED), &radar, &last_error));
    chl_stream_radar_attach(&radar, &port);
    assert_int_equal(radar.channels, 3);
    assert_int_equal(radar.samples, 0);
    assert_int_equal(radar.loops, 32);
    assert_near(port.grid.time_step_s, 5e-4, 1e-15);
    assert_near(port.grid.first_range_m, 900, 0);
    assert_near(port.grid.range_step_m, 29.9792458, 1e-9);
    assert_int_equal(port.radar->pulse_length, 13);
    assert_near(port.radar->pulse[5].re, -1, 1e-6);
    const json_t *keys = json_object_get(port.description, "radar");
    assert_string_equal(json_string_value(json_object_get(keys, "waveform")), "barker");
    chl_stream_radar_close(&radar);
}

static void a_scene_gives_the_length_of_a_pulse(void **state) {
    (void)state;
    chl_stream_radar radar;
    assert_ok(chl_stream_radar_open(NULL, text_file("sar.yaml", STRIPMAP), &radar, &last_error));
    assert_int_equal(radar.samples, 256);
    assert_int_equal(radar.loops, 0);
    chl_stream_radar_close(&radar);
}

static void a_file_replaces_carried_keys(void **state) {
    (void)state;
    chl_options *carried = options_from("waveform=fmcw start_hz=77e9 chirp_rate_hz_per_s=60e12 "
                                        "sample_rate_hz=2.5e6 chirp_period_s=1e-4 samples=64");
    chl_stream_radar radar;
    assert_true(chl_stream_radar_is_carried(carried));
    const char *path = text_file("array.yaml", "transmitters: 2\nreceivers: 4\nsamples: 128\n");
    assert_ok(chl_stream_radar_open(carried, path, &radar, &last_error));
    assert_int_equal(radar.channels, 8);
    assert_int_equal(radar.samples, 128);
    assert_near(radar.grid.time_step_s, 2e-4, 1e-15);
    chl_stream_radar_close(&radar);
    assert_refused(chl_stream_radar_open(NULL, path, &radar, &last_error), "array.yaml:3");
    chl_stream_radar_close(&radar);
    chl_options_destroy(carried);
}

static int64_t simulated_rows(const char *scene_text, const char *flags) {
    chl_options *options = options_from(flags);
    assert_ok(chl_options_set(options, "scene", text_file("scene.yaml", scene_text), &last_error));
    const chl_operator *op = chl_simulate_stage.op;
    chl_simulator simulator = {0};
    chl_layout layout = {0};
    void *plan = chl_alloc(1, op->plan_bytes, &last_error);
    assert_ok(chl_simulate_stage.open(options, NULL, &simulator, &last_error));
    assert_ok(op->plan(&simulator, NULL, plan, &layout, &last_error));
    assert_non_null(json_object_get(layout.out->description, "uv_per_count"));
    chl_free(plan);
    chl_simulate_stage.close(&simulator);
    chl_options_destroy(options);
    return chl_capacity_of(layout.out);
}

static void a_simulated_frame_is_the_radars_or_brief(void **state) {
    (void)state;
    assert_int_equal(simulated_rows(FMCW "loops: 48}\nadc: {bits: 12}\n", "pulses=endless"), 48);
    assert_int_equal(simulated_rows(FMCW "loops: 48}\n", "block_pulses=7"), 7);
    assert_int_equal(simulated_rows(STRIPMAP, "pulses=endless"), 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_radar_file_gives_the_shape_the_grid_and_the_pulse),
        cmocka_unit_test(a_scene_gives_the_length_of_a_pulse),
        cmocka_unit_test(a_file_replaces_carried_keys),
        cmocka_unit_test(a_simulated_frame_is_the_radars_or_brief),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
