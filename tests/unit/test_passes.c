/* Every instruction set's fused passes against sums in double precision. */
#include "check.h"

#include "core/memory.h"
#include "device/fft.h"
#include "dsp/passes.h"

#include <complex.h>

static const int64_t lengths[] = {64, 80, 96, 128, 160, 256, 384, 512, 640, 1024, 1536, 2560};
static uint64_t seed = 1;

static void *must_alloc(size_t count, size_t item_bytes) {
    void *memory = chl_alloc(count, item_bytes, &last_error);
    require(memory, "%s", last_error.message);
    return memory;
}

static chl_cf32 *random_samples(int64_t count) {
    chl_cf32 *samples = must_alloc((size_t)count, sizeof *samples);
    for (int64_t i = 0; i < count; i++)
        samples[i] = (chl_cf32){(float)random_signed(&seed), (float)random_signed(&seed)};
    return samples;
}

static double complex exact(chl_cf32 x) {
    return x.re + I * (double)x.im;
}

static double complex turn(const chl_phase *phase, int64_t index) {
    double turns = 0;
    for (int p = 0; p < 5; p++)
        turns += phase->turns[p] * pow((double)index, p);
    return cexp(2 * CHL_PI * I * turns);
}

/* In place; `sign` is that of the exponent. */
static void slow_dft(double complex *x, int64_t length, int sign) {
    double complex *sums = must_alloc((size_t)length, sizeof *sums);
    for (int64_t k = 0; k < length; k++) {
        const double complex step = cexp(sign * 2 * CHL_PI * I * (double)k / (double)length);
        for (int64_t i = length - 1; i >= 0; i--)
            sums[k] = sums[k] * step + x[i];
    }
    memcpy(x, sums, (size_t)length * sizeof *x);
    chl_free(sums);
}

static double complex stored_sample(const chl_array *array, int64_t row, int64_t column) {
    const void *samples = chl_array_row(array, row);
    if (array->type == CHL_CI8)
        return ((const int8_t *)samples)[2 * column] +
               I * (double)((const int8_t *)samples)[2 * column + 1];
    if (array->type == CHL_CI16)
        return ((const int16_t *)samples)[2 * column] +
               I * (double)((const int16_t *)samples)[2 * column + 1];
    return exact(((const chl_cf32 *)samples)[column]);
}

/* A whole strip and a partial one. The bits of random floats serve as random integers. */
static void check_columns(const chl_passes *passes, int64_t length, chl_type type) {
    enum { COLUMNS = CHL_STRIP_COLUMNS + 5, PITCH = 2 * CHL_STRIP_COLUMNS };
    const int64_t rows = length - 9, column = length % COLUMNS;
    const chl_column_input in = {
        chl_array_view(random_samples(rows * COLUMNS), type, rows, COLUMNS),
        chl_array_view(random_samples(rows), CHL_F32, rows, 1),
        {0.5F, -0.25F},
        length - 20};
    chl_array block = chl_array_view(must_alloc((size_t)length * PITCH, sizeof(chl_cf32)), CHL_CF32,
                                     length, PITCH);
    block.columns = COLUMNS;
    double complex *line = must_alloc(2 * (size_t)length, sizeof *line), *spectrum = line + length;
    double norm = 0;
    for (int64_t row = 0; row < rows; row++) {
        const double complex x = (stored_sample(&in.samples, row, column) - exact(in.bias)) *
                                 ((float *)in.gain.data)[row];
        line[(in.first_place + row) % length] = spectrum[(in.first_place + row) % length] = x;
        norm = hypot(norm, cabs(x));
    }
    slow_dft(spectrum, length, -1);

    chl_radix plan;
    assert_ok(chl_radix_create(length, &plan, &last_error));
    void *scratch = must_alloc(1, chl_strip_scratch_bytes(length));
    for (int64_t first = 0; first < COLUMNS; first += CHL_STRIP_COLUMNS)
        passes->forward_strip(&plan, &in, first, &block, scratch);
    for (int64_t row = 0; row < length; row++)
        assert_near(cabs(stored_sample(&block, row, column) - spectrum[plan.bins[row]]), 0,
                    2e-6 * norm);
    for (int64_t first = 0; first < COLUMNS; first += CHL_STRIP_COLUMNS)
        passes->inverse_strip(&plan, first, &block, scratch);
    for (int64_t row = 0; row < length; row++) {
        assert_near(cabs(stored_sample(&block, row, column) / (double)length - line[row]), 0,
                    1e-6 * norm);
        assert_true(stored_sample(&block, row, COLUMNS) == 0);
    }
    chl_radix_destroy(&plan);
    void *const owned[] = {scratch, line, block.data, in.gain.data, in.samples.data};
    for (size_t i = 0; i < CHL_COUNT(owned); i++)
        chl_free(owned[i]);
}

static void columns_are_transformed(void **state) {
    (void)state;
    for (chl_simd simd = CHL_SIMD_PLAIN; simd <= chl_simd_best(); simd++)
        for (size_t i = 0; i < CHL_COUNT(lengths); i++)
            check_columns(chl_passes_for(simd), lengths[i], (chl_type)(CHL_CI8 + i % 3));
}

static void check_row(const chl_passes *passes, int64_t length) {
    const int64_t count = length - 7;
    const chl_phase before = {{0.3, 0.11, 3e-4}}, phase = {{0, -0.21, 1e-3, 2e-7, -3e-10}};
    chl_cf32 *in = random_samples(count), *out = random_samples(length);
    float *weights = &random_samples(length)->re;
    double complex *x = must_alloc((size_t)length, sizeof *x);
    for (int64_t i = 0; i < count; i++)
        x[i] = exact(in[i]) * turn(&before, i);
    slow_dft(x, length, -1);
    for (int64_t k = 0; k < length; k++)
        x[k] *= weights[k] * turn(&phase, chl_fft_frequency(k, length));
    slow_dft(x, length, 1);

    chl_row_filter filter;
    assert_ok(chl_row_filter_create(passes, length, weights, &filter, &last_error));
    void *scratch = must_alloc(1, chl_row_scratch_bytes(length));
    memset(scratch, 0xff, chl_row_scratch_bytes(length));
    passes->filter_row(&filter, in, count, &before, &phase, out, scratch);
    for (int64_t i = 0; i < length; i++)
        assert_near(cabs(exact(out[i]) - x[i]) / (double)length, 0, 5e-6);
    chl_row_filter_destroy(&filter);
    void *const owned[] = {scratch, x, weights, out, in};
    for (size_t i = 0; i < CHL_COUNT(owned); i++)
        chl_free(owned[i]);
}

static void rows_are_filtered(void **state) {
    (void)state;
    for (chl_simd simd = CHL_SIMD_PLAIN; simd <= chl_simd_best(); simd++)
        for (size_t i = 0; i < CHL_COUNT(lengths); i++)
            check_row(chl_passes_for(simd), lengths[i]);
}

/* A tone has a known value between its samples. */
static void tones_are_resampled_and_rotated(void **state) {
    (void)state;
    enum { LENGTH = 256, COUNT = 203 };
    static chl_sinc_pairs table;
    chl_sinc_pairs_fill(&table, 0.7);
    const double cycles = 0.3, stretch = 1.137;
    const chl_phase phase = {{0.1, 1234.37, -2e-3}};
    chl_cf32 tone[LENGTH], out[COUNT + 1] = {{0}};
    for (int i = 0; i < LENGTH; i++)
        tone[i] =
            (chl_cf32){(float)cos(2 * CHL_PI * cycles * i), (float)sin(2 * CHL_PI * cycles * i)};
    for (chl_simd simd = CHL_SIMD_PLAIN; simd <= chl_simd_best(); simd++) {
        const chl_passes *passes = chl_passes_for(simd);
        passes->resample(&table, tone, chl_sinc_position(8), llround(stretch * CHL_SINC_ONE), COUNT,
                         &phase, 2, out);
        for (int i = 0; i < COUNT; i++) {
            const double complex expected = cexp(2 * CHL_PI * I * cycles * (8 + stretch * i));
            assert_near(cabs(exact(out[i]) / 2 - expected * turn(&phase, i)), 0, 3e-3);
        }
        passes->rotate(tone, COUNT, &phase, 2, out);
        for (int i = 0; i < COUNT; i++)
            assert_near(cabs(exact(out[i]) / 2 - exact(tone[i]) * turn(&phase, i)), 0, 2e-6);
        assert_true(exact(out[COUNT]) == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_are_transformed),
        cmocka_unit_test(rows_are_filtered),
        cmocka_unit_test(tones_are_resampled_and_rotated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
