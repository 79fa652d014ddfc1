/* Range compression on the CPU, against closed forms and direct sums in double precision. */
#include "compression.h"

#include "core/memory.h"
#include "detect/compress.h"
#include "dsp/codes.h"
#include "radar/physics.h"

#include <complex.h>

static double complex complex_of(double re, double im) {
    return re + I * im;
}

static double complex turned(double turns) {
    return cexp(2 * CHL_PI * I * turns);
}

static double complex value_at(const chl_array *array, int64_t row, int64_t index) {
    const void *values = chl_array_row(array, row);
    if (array->type == CHL_CI8)
        return complex_of(((const int8_t *)values)[2 * index],
                          ((const int8_t *)values)[2 * index + 1]);
    if (array->type == CHL_CI16)
        return complex_of(((const int16_t *)values)[2 * index],
                          ((const int16_t *)values)[2 * index + 1]);
    return complex_of(((const float *)values)[2 * index], ((const float *)values)[2 * index + 1]);
}

static double complex pulse_at(const chl_radar *radar, double time_s) {
    const double part = time_s / radar->pulse_s + 1e-10;
    if (part < 0 || part >= 1)
        return 0;
    if (radar->waveform == CHL_WAVEFORM_LFM)
        return turned(radar->chirp_rate_hz_per_s / 2 * pow(time_s - radar->pulse_s / 2, 2));
    const chl_cf32 chip = radar->pulse[(int64_t)(part * (double)radar->pulse_length)];
    return complex_of(chip.re, chip.im);
}

static double complex carrier_phase(const chl_radar *radar, double range_m) {
    return turned(-2 * range_m / chl_wavelength_m(radar));
}

/* The signal conventions. */
static double complex echo_at(const chl_radar *radar, double range_m, int64_t sample) {
    const double delay_s = 2 * range_m / CHL_LIGHT_M_PER_S, rate = radar->chirp_rate_hz_per_s;
    const double time_s = (double)sample / radar->sample_rate_hz;
    if (radar->waveform == CHL_WAVEFORM_FMCW)
        return turned(delay_s *
                      (radar->start_hz + rate * (radar->adc_start_s + time_s - delay_s / 2)));
    return carrier_phase(radar, range_m) *
           pulse_at(radar, time_s + 2 * (radar->near_range_m - range_m) / CHL_LIGHT_M_PER_S);
}

/* The profile of a point at `column` of the output's grid. */
static chl_array profile_of(const chl_radar *radar, const char *window, int64_t samples,
                            double column, double *range_m) {
    const chl_array echoes = padded_array(CHL_CF32, 1, 1, samples);
    compression planned;
    assert_ok(plan_compression(radar, window, &echoes, &planned));
    const chl_grid grid = planned.layout.out->grid;
    *range_m = grid.first_range_m + column * grid.range_step_m;
    for (int64_t i = 0; i < samples; i++) {
        const double complex echo = echo_at(radar, *range_m, i);
        ((chl_cf32 *)echoes.data)[i] = (chl_cf32){(float)creal(echo), (float)cimag(echo)};
    }
    const chl_array profile = compress_on_cpu(&planned, &echoes, NULL);
    chl_free(echoes.data);
    return profile;
}

typedef struct response {
    double width;   /* at half power, in columns */
    double pslr_db; /* the highest sidelobe */
} response;

/* Of a beat. It is removed for the column's own range, so a little is left between columns. */
static double residual_phase(const chl_radar *radar, double column) {
    const double delay_s = radar->samples ? column / chl_bandwidth_hz(radar) : 0;
    return CHL_PI * radar->chirp_rate_hz_per_s * delay_s * delay_s;
}

/* Moves a point across one column in small steps, which samples its response finely. */
static response measure(const chl_radar *radar, const char *window, int64_t samples,
                        int64_t column) {
    enum { STEPS = 32, REACH = 24, POINTS = STEPS * REACH };
    double magnitude[POINTS], range_m;
    for (int step = 0; step < STEPS; step++) {
        const chl_array profile =
            profile_of(radar, window, samples, (double)column - (double)step / STEPS, &range_m);
        for (int64_t i = 0; i < REACH; i++)
            magnitude[i * STEPS + step] = cabs(value_at(&profile, 0, column + i));
        if (step == 0)
            assert_near(cabs(value_at(&profile, 0, column) - carrier_phase(radar, range_m)), 0,
                        1e-4);
        if (step == STEPS / 4)
            assert_near(carg(value_at(&profile, 0, column) / carrier_phase(radar, range_m)),
                        residual_phase(radar, (double)column - 0.25) -
                            residual_phase(radar, (double)column),
                        0.002);
        chl_free(profile.data);
    }
    int i = 1;
    while (magnitude[i] > M_SQRT1_2)
        i++;
    const double half = i - (M_SQRT1_2 - magnitude[i]) / (magnitude[i - 1] - magnitude[i]);
    while (i + 1 < POINTS && magnitude[i + 1] < magnitude[i])
        i++;
    double sidelobe = 0;
    for (; i < POINTS; i++)
        sidelobe = fmax(sidelobe, magnitude[i]);
    return (response){2 * half / STEPS, 20 * log10(sidelobe)};
}

static void a_chirp_compresses_to_a_sinc_at_its_range(void **state) {
    (void)state;
    for (int sign = -1; sign <= 1; sign += 2) {
        const chl_radar radar = chirp_radar(1000, sign * 0.8);
        const response plain = measure(&radar, "none", 1500, 300);
        assert_near(plain.width, CHL_SINC_WIDTH / 0.8, 0.005);
        assert_near(plain.pslr_db, -13.26, 0.05);
        assert_near(measure(&radar, "taylor:4:35", 1500, 300).pslr_db, -35, 0.5);
    }
}

static void a_beat_compresses_to_a_sinc_at_its_range(void **state) {
    (void)state;
    static const int64_t lengths[] = {256, 320, 304, 101};
    for (size_t i = 0; i < 2 * CHL_COUNT(lengths); i++) {
        const int64_t samples = lengths[i / 2];
        const chl_radar radar = fmcw_radar(samples, i % 2 ? -30e12 : 30e12);
        const response plain = measure(&radar, "none", samples, 70);
        assert_near(plain.width, CHL_SINC_WIDTH, 0.002);
        assert_near(plain.pslr_db, -13.26, 0.02);
        const response hann = measure(&radar, "hann", samples, 70);
        assert_near(hann.width, 1.44, 0.005);
        assert_near(hann.pslr_db, -31.47, 0.05);
    }
}

static chl_radar coded_radar(const chl_cf32 *chips, int64_t count, double samples) {
    chl_radar radar = chirp_radar(samples, 0);
    radar.waveform = samples == (double)count ? CHL_WAVEFORM_FILE : CHL_WAVEFORM_CODE;
    radar.pulse = chips;
    radar.pulse_length = count;
    return radar;
}

static void barker_13_has_sidelobes_of_a_thirteenth(void **state) {
    (void)state;
    chl_cf32 chips[13];
    assert_ok(chl_code_barker(13, chips, &last_error));
    for (int64_t per_chip = 1; per_chip <= 3; per_chip++) {
        const chl_radar radar = coded_radar(chips, 13, 13 * (double)per_chip);
        double range_m, sidelobe = 0;
        const chl_array profile = profile_of(&radar, "none", 200, 80, &range_m);
        assert_near(cabs(value_at(&profile, 0, 80) - carrier_phase(&radar, range_m)), 0, 1e-5);
        for (int64_t i = 0; i < 200; i++)
            if (llabs(i - 80) >= per_chip)
                sidelobe = fmax(sidelobe, cabs(value_at(&profile, 0, i)));
        assert_near(20 * log10(sidelobe), -22.28, 0.01);
        chl_free(profile.data);
    }
}

/* The sum over the samples that exist, so any wrap-around shows. */
static double complex summed(const chl_radar *radar, const chl_array *echoes, int64_t row,
                             int64_t channel, double range_m) {
    double complex sum = 0;
    for (int64_t i = 0; i < echoes->columns; i++)
        sum +=
            value_at(echoes, row, channel * echoes->columns + i) * conj(echo_at(radar, range_m, i));
    const double count = ceil(radar->pulse_s * radar->sample_rate_hz - 1e-6);
    return (radar->waveform == CHL_WAVEFORM_FMCW ? conj(sum) : sum) / count *
           carrier_phase(radar, range_m);
}

static void check_noise(chl_radar radar, chl_type type, int64_t samples, bool segmented) {
    enum { ROWS = 3, CHANNELS = 2, PLACES = 40 };
    uint64_t seed = (uint64_t)samples;
    const chl_array echoes = padded_array(type, ROWS, CHANNELS, samples);
    const chl_array gain = padded_array(CHL_F32, ROWS, 1, 1);
    fill_with_noise(&echoes, &seed);
    fill_with_noise(&gain, &seed);
    compression planned;
    assert_ok(plan_compression(&radar, "none", &echoes, &planned));
    assert_int_equal(planned.plan.segments > 1, segmented);
    const chl_grid grid = planned.layout.out->grid;
    const chl_array profiles = compress_on_cpu(&planned, &echoes, &gain);
    const int64_t seam = chl_min(planned.plan.hop, samples - 1);
    const int64_t edges[] = {0, samples - 1, seam, chl_max(seam - 1, 0)};
    double signal = 0, error = 0;
    for (int64_t i = 0; i < PLACES; i++) {
        const int64_t row = i % ROWS, channel = i % CHANNELS;
        const int64_t column = i < 4 ? edges[i] : i * samples / PLACES;
        const double complex expected =
            *(float *)chl_array_row(&gain, row) *
            summed(&radar, &echoes, row, channel,
                   grid.first_range_m + (double)column * grid.range_step_m);
        signal += pow(cabs(expected), 2);
        error += pow(cabs(expected - value_at(&profiles, row, channel * samples + column)), 2);
    }
    require(signal > 1e10 * error, "%ld samples of %s agree to only %.1f dB", (long)samples,
            chl_type_name(type), 10 * log10(signal / error));
    assert_near(cabs(value_at(&profiles, 0, CHANNELS * samples)), 0, 0); /* the padding */
    chl_free(echoes.data);
    chl_free(gain.data);
    chl_free(profiles.data);
}

static void noise_gives_the_direct_sums(void **state) {
    (void)state;
    chl_cf32 chips[16];
    assert_ok(chl_code_frank(16, chips, &last_error));
    for (chl_type type = CHL_CI8; type <= CHL_CF32; type++) {
        check_noise(chirp_radar(100.5, 0.9), type, 411, false);
        check_noise(chirp_radar(300, -0.5), type, 20001, true);
        check_noise(chirp_radar(900, 0.5), type, 150, false);
        check_noise(chirp_radar(2, 1), type, 1, false);
        check_noise(coded_radar(chips, 16, 41.3), type, 470, false);
        check_noise(fmcw_radar(128, 30e12), type, 128, false);
        check_noise(fmcw_radar(97, -30e12), type, 97, false);
        check_noise(fmcw_radar(1, 30e12), type, 1, false);
    }
}

static void other_data_is_refused(void **state) {
    (void)state;
    const chl_radar radar = fmcw_radar(128, 30e12);
    chl_array echoes = chl_array_view(NULL, CHL_CI16, 4, 128);
    compression planned;
    assert_refused(plan_compression(NULL, "none", &echoes, &planned), "radar file");
    assert_refused(plan_compression(&radar, "box", &echoes, &planned), "window");
    echoes.columns = 100;
    assert_refused(plan_compression(&radar, "none", &echoes, &planned), "128 samples");
    echoes.type = CHL_F32;
    assert_refused(plan_compression(&radar, "none", &echoes, &planned), "found f32");
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    const chl_radar radar = fmcw_radar(100, 30e12);
    const chl_array echoes = chl_array_view(NULL, CHL_CI16, 4, 100);
    const chl_backend *cpu = chl_compress_operator.cpu;
    compression planned;
    assert_ok(plan_compression(&radar, "none", &echoes, &planned));
    for (long allowed = 0, left = -1; left < 0; allowed++) {
        void *instance = NULL;
        chl_alloc_fail_after(allowed);
        const chl_status status = cpu->create(&planned.plan, NULL, &instance, &last_error);
        left = chl_alloc_fail_after(-1);
        assert_int_equal(status, left < 0 ? CHL_FAILED : CHL_OK);
        if (instance)
            cpu->destroy(instance);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chirp_compresses_to_a_sinc_at_its_range),
        cmocka_unit_test(a_beat_compresses_to_a_sinc_at_its_range),
        cmocka_unit_test(barker_13_has_sidelobes_of_a_thirteenth),
        cmocka_unit_test(noise_gives_the_direct_sums),
        cmocka_unit_test(other_data_is_refused),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
