/* The kinds of radar: codes, pulses from files, FMCW and arrays. */
#include "scene_text.h"

#include "dsp/codes.h"
#include "jobs/radar_file.h"

#include <complex.h>

static chl_cf32 chips[65535];

static double correlation(int64_t length, int64_t lag, bool periodic) {
    double complex sum = 0;
    for (int64_t n = 0; n < (periodic ? length : length - lag); n++) {
        const chl_cf32 later = chips[(n + lag) % length];
        sum += (later.re + I * later.im) * (double complex)(chips[n].re - I * chips[n].im);
    }
    return cabs(sum);
}

static void barker_sidelobes_are_at_most_one(void **state) {
    (void)state;
    const int64_t lengths[] = {2, 3, 4, 5, 7, 11, 13};
    for (size_t i = 0; i < CHL_COUNT(lengths); i++) {
        assert_ok(chl_code_barker(lengths[i], chips, &last_error));
        assert_near(correlation(lengths[i], 0, false), lengths[i], 0);
        for (int64_t lag = 1; lag < lengths[i]; lag++)
            assert_true(correlation(lengths[i], lag, false) <= 1);
    }
}

static void frank_and_p4_have_no_periodic_sidelobes(void **state) {
    (void)state;
    assert_ok(chl_code_frank(25, chips, &last_error));
    assert_near(atan2f(chips[7].im, chips[7].re), 2 * CHL_PI * 1 * 2 / 5, 1e-6);
    for (int64_t lag = 1; lag < 25; lag++)
        assert_near(correlation(25, lag, true), 0, 1e-5);
    assert_ok(chl_code_p4(30, chips, &last_error));
    assert_near(atan2f(chips[1].im, chips[1].re), CHL_PI / 30 - CHL_PI, 1e-6);
    for (int64_t lag = 1; lag < 30; lag++)
        assert_near(correlation(30, lag, true), 0, 1e-5);
}

/* A sequence is maximal if every window of k bits but the empty one occurs in it. */
static void every_mls_is_maximal(void **state) {
    (void)state;
    static int seen_at[65536];
    for (int bits = 2; bits <= 16; bits++) {
        const int length = (1 << bits) - 1;
        assert_ok(chl_code_mls(length, chips, &last_error));
        for (int n = 0, window = 0; n < length + bits - 1; n++) {
            window = (window << 1 | (chips[n % length].re < 0)) & length;
            if (n < bits - 1)
                continue;
            assert_true(window && seen_at[window] != bits);
            seen_at[window] = bits;
        }
        assert_near(correlation(length, 1, true), 1, 0);
    }
}

static void codes_in_a_scene(void **state) {
    (void)state;
    assert_ok(read_scene(PULSED "waveform: Barker, code_length: 13, pulse_s: 1e-6}"));
    assert_true(scene->radar.waveform == CHL_WAVEFORM_CODE && scene->pulse_length == 13);
    assert_true(scene->pulse[4].re == 1 && scene->pulse[5].re == -1);
    assert_ok(
        read_scene(PULSED "waveform: phase_code, code_phases_deg: [0, -90, 60], pulse_s: 1e-6}"));
    assert_true(scene->pulse_length == 3 && scene->pulse[1].im == -1);
    assert_near(scene->pulse[2].re, 0.5, 1e-7);
    assert_string_equal(json_string_value(json_object_get(loaded.radar_keys, "code_phases_deg")),
                        "[0, -90, 60]");
    assert_refused(read_scene(PULSED "waveform: barker, code_length: 6, pulse_s: 1e-6}"),
                   "scene.yaml:3: code_length: a Barker code has");
    assert_refused(read_scene(PULSED "waveform: frank, code_length: 20, pulse_s: 1e-6}"),
                   "16 or 25");
    assert_refused(read_scene(PULSED "waveform: mls, code_length: 16, pulse_s: 1e-6}"), "not 16");
    assert_refused(read_scene(PULSED "waveform: p4, code_length: 200, pulse_s: 1e-6}"),
                   "faster than sample_rate_hz");
}

static void a_pulse_from_a_file_is_scaled_and_carried(void **state) {
    (void)state;
    const chl_cf32 samples[] = {{4, 0}, {0, -4}, {0, 0}, {4, 4}};
    scratch_file("pulse.cf32", samples, sizeof samples);
    assert_ok(read_scene(PULSED "waveform: file, waveform_file: pulse.cf32}"));
    assert_true(scene->radar.waveform == CHL_WAVEFORM_FILE && scene->pulse_length == 4);
    assert_near(scene->radar.pulse_s, 4 / 120e6, 1e-20);
    assert_true(scene->pulse[0].re == 1 && scene->pulse[1].im == -1);
    assert_null(json_object_get(loaded.radar_keys, "waveform_file"));

    char text[1024] = "pulses: 1\nsamples: 9\nradar: ";
    json_dumpb(loaded.radar_keys, text + strlen(text), 900, 0);
    assert_ok(read_scene(text));
    assert_true(scene->pulse_length == 4 && scene->pulse[3].re == 1 && scene->pulse[1].im == -1);

    assert_refused(read_scene(PULSED "waveform: file}"), "missing waveform_file");
    assert_refused(read_scene(PULSED "waveform: file, waveform_file: no.npy}"), "no.npy");
    assert_refused(read_scene(PULSED "waveform: file, waveform_samples: [[0, 0], [0, 0]]}"),
                   "zero");
    assert_refused(read_scene(PULSED "waveform: file, waveform_samples: [[1, 0]]}"), "two samples");
}

static void keys_depend_on_the_waveform(void **state) {
    (void)state;
    assert_refused(read_scene("radar: {waveform: fmcw, start_hz: 77e9}"),
                   "scene.yaml:1: radar: missing sample_rate_hz, chirp_rate_hz_per_s, "
                   "chirp_period_s, samples");
    assert_refused(read_scene(FMCW "prf_hz: 100}"), "prf_hz: does not apply to the waveform fmcw");
    assert_refused(read_scene(LFM "transmitters: 2}"), "does not apply to the waveform lfm");
    assert_refused(read_scene(LFM "recievers: 2}"), "did you mean receivers?");
    assert_ok(read_scene(LFM "pulse_gain_db: gain.txt}"));
    assert_true(warned("pulse_gain_db is ignored") && scene->radar.speed_m_per_s == 0);
    assert_null(json_object_get(loaded.radar_keys, "pulse_gain_db"));
}

static void fmcw_timing(void **state) {
    (void)state;
    assert_ok(read_scene(FMCW "adc_start_s: 5e-6, transmitters: 2}"));
    assert_near(scene->radar.carrier_hz, 77e9 + 60e12 * 25e-6, 1e-3);
    assert_near(scene->radar.prf_hz, 5000, 1e-9);
    assert_true(scene->pulses == 128 && scene->samples == 101);
    assert_ok(read_scene(FMCW "loops: 10, frame_period_s: 0.1}\nduration_s: 0.3\nsamples: 250"));
    assert_true(scene->pulses == 30 && scene->radar.samples == 250 && carried("samples") == 250);
    assert_refused(read_scene(FMCW "}\nsamples: 251"), "scene.yaml:2: samples: 251 samples");
    assert_refused(read_scene(FMCW "adc_start_s: 60e-6}"), "after chirp_period_s");
    assert_refused(read_scene(FMCW "transmitters: 3, frame_period_s: 0.03}"), "take 0.0384 s");
    assert_refused(read_scene("radar: {waveform: fmcw, start_hz: 77e9, chirp_rate_hz_per_s: 60, "
                              "sample_rate_hz: 2.5e6, chirp_period_s: 1e-4, samples: 128}"),
                   "another unit");
}

static void arrays(void **state) {
    (void)state;
    assert_ok(read_scene(LFM "receivers: 3}"));
    assert_vector(scene->receivers_m[2], 0, WAVELENGTH_M, 0, 1e-15);
    assert_ok(read_scene(FMCW "transmitters: 2, receivers: 4}"));
    const double half_m = 299792458 / (77e9 + 60e12 * 20e-6) / 2;
    assert_vector(scene->receivers_m[3], 0, -3 * half_m, 0, 1e-15);
    assert_vector(scene->transmitters_m[1], 0, -4 * half_m, 0, 1e-15);
    assert_ok(read_scene(LFM "receivers: 2, element_spacing_m: 0.25}"));
    assert_vector(scene->receivers_m[1], 0, 0.25, 0, 0);
    assert_ok(read_scene(FMCW "receiver_positions_m: [[0, 1], [2, 3, 4]]}"));
    assert_int_equal(scene->radar.receivers, 2);
    assert_vector(scene->receivers_m[1], 2, 3, 4, 0);
    assert_refused(read_scene(FMCW "receivers: 3, receiver_positions_m: [[0, 1]]}"), "expected 3");
    assert_refused(read_scene(FMCW "transmitters: 65, receivers: 64}"), "4096 channels");
    assert_refused(read_scene(LFM "transmitter_positions_m: [[0, 0], [0, 1]]}"), "only fmcw");
}

static chl_status gather(const char *text, chl_radar *radar) {
    chl_options *owner = NULL;
    const chl_status status =
        chl_radar_gather(NULL, text_file("a.yaml", text), NULL, &owner, radar, &last_error);
    chl_options_destroy(owner);
    return status;
}

static void focusing_takes_single_channel_lfm_alone(void **state) {
    (void)state;
    chl_radar radar;
    assert_ok(gather(LFM "loops: 64}\nplatform: {velocity_m_per_s: [30, 40]}", &radar));
    assert_true(radar.speed_m_per_s == 50 && radar.doppler_centroid_hz == 0);
    assert_refused(gather(LFM "receivers: 2}", &radar), "found 2; focusing needs a single-channel");
    assert_refused(gather(FMCW "}", &radar), "\"fmcw\"; focusing needs a single-channel lfm radar");
    assert_refused(gather("code_length: 7", &radar), "does not apply");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(barker_sidelobes_are_at_most_one),
        cmocka_unit_test(frank_and_p4_have_no_periodic_sidelobes),
        cmocka_unit_test(every_mls_is_maximal),
        cmocka_unit_test(codes_in_a_scene),
        cmocka_unit_test(a_pulse_from_a_file_is_scaled_and_carried),
        cmocka_unit_test(keys_depend_on_the_waveform),
        cmocka_unit_test(fmcw_timing),
        cmocka_unit_test(arrays),
        cmocka_unit_test(focusing_takes_single_channel_lfm_alone),
    };
    return cmocka_run_group_tests(tests, NULL, close_scene);
}
