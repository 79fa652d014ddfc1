#include "sar/autofocus.h"

#include "core/memory.h"
#include "device/context.h"
#include "device/fft.h"
#include "radar/physics.h"

#include <string.h>

enum { MAX_COLUMNS = 48, MAX_OCTAVES = 20 };

typedef struct searcher {
    const chl_radar *radar;
    chl_context context;
    chl_fft *fft, *double_fft;
    chl_array spectra; /* of the chosen columns, one in each row */
    double ranges_m[MAX_COLUMNS];
    double *turns_per_m; /* for each bin: from the radar's speed to the one on trial */
    double *sharpness;   /* of each column at that speed */
} searcher;

static double intensity(chl_cf32 x) {
    return (double)x.re * x.re + (double)x.im * x.im;
}

/* Takes the columns with the highest peaks, by the sum of squared intensity. */
static chl_status choose_columns(searcher *self, const chl_array *image, const chl_grid *grid,
                                 chl_error *error) {
    double *merit = chl_alloc((size_t)image->columns, sizeof *merit, error);
    if (!merit)
        return CHL_FAILED;
    for (int64_t row = 0; row < image->rows; row++)
        for (int64_t column = 0; column < image->columns; column++)
            merit[column] +=
                pow(intensity(((const chl_cf32 *)chl_array_row(image, row))[column]), 2);
    chl_cf32 *padded = (chl_cf32 *)self->context.scratch;
    for (int64_t chosen = 0; chosen < self->spectra.rows; chosen++) {
        int64_t best = 0;
        for (int64_t column = 0; column < image->columns; column++)
            if (merit[column] > merit[best])
                best = column;
        merit[best] = -1;
        for (int64_t row = 0; row < image->rows; row++)
            padded[row] = ((const chl_cf32 *)chl_array_row(image, row))[best];
        chl_fft_forward(self->fft, padded, chl_array_row(&self->spectra, chosen));
        self->ranges_m[chosen] = grid->first_range_m + (double)best * grid->range_step_m;
    }
    chl_free(merit);
    return CHL_OK;
}

/* The signed distance of a bin from the centroid's, in bins. */
static int64_t offset_of(const searcher *self, int64_t bin) {
    const int64_t length = self->spectra.columns;
    const int64_t centre =
        llround(self->radar->doppler_centroid_hz / self->radar->prf_hz * (double)length);
    return chl_fft_frequency(chl_modulo(bin - centre, length), length);
}

/* Oversampled twice, the sum of squared intensity does not depend on where the samples fall. Each
 * column is judged by its own power, so that one bright, moving ship cannot decide. */
static void measure_column(const void *job, int64_t column, void *scratch) {
    const searcher *self = job;
    const int64_t length = self->spectra.columns;
    const chl_cf32 *spectrum = chl_array_row(&self->spectra, column);
    chl_cf32 *padded = scratch, *line = padded + 2 * length;
    memset(padded, 0, 2 * (size_t)length * sizeof *padded);
    for (int64_t bin = 0, offset = offset_of(self, 0); bin < length; bin++) {
        const float angle =
            (float)(2 * CHL_PI * chl_wrap(self->turns_per_m[bin] * self->ranges_m[column], 1));
        const float c = cosf(angle), s = sinf(angle);
        const chl_cf32 x = spectrum[bin];
        padded[offset < 0 ? offset + 2 * length : offset] =
            (chl_cf32){x.re * c - x.im * s, x.re * s + x.im * c};
        offset = offset + 1 < length / 2 ? offset + 1 : -length / 2;
    }
    chl_fft_inverse(self->double_fft, padded, line);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < 2 * length; i++) {
        sum += intensity(line[i]);
        squares += intensity(line[i]) * intensity(line[i]);
    }
    self->sharpness[column] = sum > 0 ? sqrt(squares) / sum : 0;
}

/* The azimuth phase per metre of range, less its tangent at the centroid, which only moves the
 * image. */
static double curved_turns_per_m(const chl_radar *radar, double offset_hz) {
    const double centroid_hz = radar->doppler_centroid_hz;
    const double limit_hz = CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(radar);
    const double hz = fmax(-limit_hz, fmin(centroid_hz + offset_hz, limit_hz));
    const double cosine = chl_squint_cosine(radar, centroid_hz);
    const double slope =
        -chl_squint_sine(radar, centroid_hz) / (cosine * chl_max_doppler_hz(radar));
    return 2 / chl_wavelength_m(radar) *
           (chl_squint_cosine(radar, hz) - cosine - slope * (hz - centroid_hz));
}

/* For the radar's speed times 1 + change. */
static double sharpness_at(const searcher *self, double change) {
    chl_radar trial = *self->radar;
    trial.speed_m_per_s *= 1 + change;
    if (fabs(chl_squint_sine(&trial, trial.doppler_centroid_hz)) > 0.9)
        return 0;
    const int64_t length = self->spectra.columns;
    for (int64_t bin = 0; bin < length; bin++) {
        const double offset_hz = (double)offset_of(self, bin) * trial.prf_hz / (double)length;
        self->turns_per_m[bin] =
            curved_turns_per_m(&trial, offset_hz) - curved_turns_per_m(self->radar, offset_hz);
    }
    chl_parallel_for(&self->context, self->spectra.rows, measure_column, self);
    double total = 0;
    for (int64_t column = 0; column < self->spectra.rows; column++)
        total += self->sharpness[column];
    return total;
}

/* Golden-section search for the peak between `low` and `high`. */
static double refine(const searcher *self, double low, double high, double tolerance) {
    const double golden = 0.381966;
    double inner = low + golden * (high - low), best = sharpness_at(self, inner);
    while (fabs(high - low) > tolerance) { /* `inner` is nearer to `low`, which may be the larger */
        const double probe = inner + golden * (high - inner), value = sharpness_at(self, probe);
        if (value > best) {
            low = inner;
            inner = probe;
            best = value;
        } else {
            high = low;
            low = probe;
        }
    }
    return inner;
}

/* Sharpness falls steadily with the error, so steps that double away from zero bracket the peak. */
static chl_speed_fit search(const searcher *self, double tolerance) {
    const int octaves =
        (int)chl_clamp((int64_t)log2(CHL_AUTOFOCUS_REACH / tolerance) - 1, 1, MAX_OCTAVES);
    double changes[2 * MAX_OCTAVES + 1] = {0}, values[2 * MAX_OCTAVES + 1] = {0};
    const int last = 2 * octaves;
    int best = 0;
    for (int i = 0; i <= last; i++) {
        const int side = (i > octaves) - (i < octaves);
        changes[i] = side * ldexp(CHL_AUTOFOCUS_REACH, side * (i - octaves) - octaves);
        values[i] = sharpness_at(self, changes[i]);
        if (values[i] > values[best])
            best = i;
    }
    const double change = refine(self, changes[best > 0 ? best - 1 : 0],
                                 changes[best < last ? best + 1 : last], tolerance / 4);
    const double speed = self->radar->speed_m_per_s;
    /* Speckle alone gives a few percent, since the columns were chosen for their peaks. */
    return (chl_speed_fit){speed * (1 + change), speed * tolerance,
                           sharpness_at(self, change) > 1.1 * fmin(values[0], values[last])};
}

static chl_status prepare(searcher *self, const chl_array *image, const chl_grid *grid, int threads,
                          chl_error *error) {
    const int64_t length = chl_fft_length(image->rows + image->rows / 8);
    const chl_device cpu = chl_device_cpu(threads);
    CHL_TRY(chl_context_create(&self->context, &cpu, 4 * (size_t)length * sizeof(chl_cf32), error));
    CHL_TRY(chl_fft_create(length, CHL_FFT_ESTIMATE, &self->fft, error));
    CHL_TRY(chl_fft_create(2 * length, CHL_FFT_ESTIMATE, &self->double_fft, error));
    CHL_TRY(chl_array_alloc(&self->spectra, CHL_CF32, chl_min(image->columns, MAX_COLUMNS), length,
                            error));
    self->turns_per_m = chl_alloc((size_t)length, sizeof(double), error);
    self->sharpness = chl_alloc(MAX_COLUMNS, sizeof(double), error);
    return self->turns_per_m && self->sharpness ? choose_columns(self, image, grid, error)
                                                : CHL_FAILED;
}

chl_status chl_autofocus_speed(const chl_array *image, const chl_grid *grid, const chl_radar *radar,
                               double beam_hz, int threads, chl_speed_fit *fit, chl_error *error) {
    searcher self = {.radar = radar};
    const chl_status status = prepare(&self, image, grid, threads, error);
    if (status == CHL_OK) {
        /* A relative error e leaves a quadratic phase of pi e / 2 times the time-bandwidth product
         * at the aperture's ends. Allow pi / 16. */
        const double rate =
            chl_doppler_rate_hz_per_s(radar, radar->doppler_centroid_hz, self.ranges_m[0]);
        *fit = search(&self, fmin(rate / (8 * beam_hz * beam_hz), 0.002));
    }
    chl_free(self.sharpness);
    chl_free(self.turns_per_m);
    chl_free(self.spectra.data);
    chl_fft_destroy(self.double_fft);
    chl_fft_destroy(self.fft);
    chl_context_destroy(&self.context);
    return status;
}
