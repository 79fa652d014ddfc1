/* Focuses echoes that are already in memory: here, those of one point, 5 km away. */
#include <chirpline/plan.h>

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PULSES = 512, SAMPLES = 400 };

static const char *const settings[][2] = {
    {"carrier_hz", "9.6e9"},  {"sample_rate_hz", "120e6"},      {"prf_hz", "400"},
    {"pulse_s", "2e-6"},      {"chirp_rate_hz_per_s", "50e12"}, {"near_range_m", "4900"},
    {"speed_m_per_s", "150"}, {"doppler_centroid_hz", "0"},     {"stop_and_go", "true"},
    {"algorithm", "csa"},
};

static float complex echoes[PULSES][SAMPLES];

/* The platform passes the point 0.6 s after the first pulse. */
static void record_point(void) {
    const double pi = 3.14159265358979323846, c = 299792458;
    for (int pulse = 0; pulse < PULSES; pulse++) {
        const double range_m = hypot(5000, 150 * (pulse / 400.0 - 0.6));
        for (int sample = 0; sample < SAMPLES; sample++) {
            const double from_middle_s = sample / 120e6 - 2 * (range_m - 4900) / c - 1e-6;
            const double phase =
                pi * 50e12 * from_middle_s * from_middle_s - 4 * pi * range_m * 9.6e9 / c;
            echoes[pulse][sample] = fabs(from_middle_s) < 1e-6 ? (float complex)cexp(I * phase) : 0;
        }
    }
}

static chl_status make_plan(const chl_array *input, chl_plan **plan, chl_error *error) {
    chl_options *options = NULL;
    chl_status status = chl_options_create(&options, error);
    for (size_t i = 0; i < sizeof settings / sizeof settings[0] && status == CHL_OK; i++)
        status = chl_options_set(options, settings[i][0], settings[i][1], error);
    if (status == CHL_OK)
        status = chl_plan_create("focus", options, input, plan, error);
    chl_options_destroy(options);
    return status;
}

static void print_peak(const chl_array *image, chl_grid grid) {
    const float complex *pixels = image->data;
    int64_t peak = 0;
    for (int64_t i = 0; i < image->rows * image->columns; i++)
        if (cabsf(pixels[i]) > cabsf(pixels[peak]))
            peak = i;
    const int64_t row = peak / image->columns, column = peak % image->columns;
    printf("The brightest pixel is at %.3f s and %.0f m\n",
           grid.first_time_s + (double)row * grid.time_step_s,
           grid.first_range_m + (double)column * grid.range_step_m);
}

int main(void) {
    record_point();
    const chl_array input = {echoes, CHL_CF32, PULSES, 1, SAMPLES, sizeof echoes[0]};
    chl_error error;
    chl_plan *plan = NULL;
    chl_status status = make_plan(&input, &plan, &error);
    if (status == CHL_OK) {
        chl_array image = chl_plan_output(plan);
        image.data = calloc((size_t)image.rows, (size_t)image.row_bytes);
        status = chl_plan_execute(plan, &input, &image, &error);
        if (status == CHL_OK && image.data)
            print_peak(&image, chl_plan_grid(plan));
        free(image.data);
    }
    chl_plan_destroy(plan);
    if (status != CHL_OK)
        fprintf(stderr, "%s\n", error.message);
    return (int)status;
}
