/* The echoes' bias, Doppler spectrum and baseband centroid. The centroid is the phase of the
 * correlation between neighbouring pulses, which is the spectrum's circular mean. */
#include "core/memory.h"
#include "core/numeric.h"
#include "device/context.h"
#include "device/fft.h"
#include "sar/survey.h"

#include <complex.h>
#include <string.h>

enum {
    RUN = CHL_SURVEY_BINS, /* consecutive pulses */
    BATCH = 32,            /* of them are in memory at once */
    SPECTRUM_COLUMNS = 128,
    BRIGHT_RUNS = 4,
};
#define MAX_SAMPLES ((int64_t)1 << 27)

/* Estimates count only beyond this many standard errors. */
#define CHANCE 6.0

/* Each pulse's own mean stands in for the bias, which is not known yet. */
typedef struct pulse_sums {
    double complex mean, lagged;
    double power;
} pulse_sums;

typedef struct surveyor {
    const chl_echoes *echoes;
    chl_context context;
    chl_fft *fft;
    chl_array batch;   /* row 0 is the pulse before the batch */
    chl_array columns; /* of a run, transposed, and a row for one spectrum */
    pulse_sums *sums;  /* of the batch's rows */
    double complex total, lagged;
    double raw_power, power, pulses;
} surveyor;

static void sum_pulse(const void *job, int64_t item, void *scratch) {
    (void)scratch;
    const surveyor *self = job;
    const chl_cf32 *before = chl_array_row(&self->batch, item);
    const chl_cf32 *x = chl_array_row(&self->batch, item + 1);
    double re = 0, im = 0, power = 0, lagged_re = 0, lagged_im = 0;
#pragma omp simd reduction(+ : re, im, power, lagged_re, lagged_im)
    for (int64_t i = 0; i < self->batch.columns; i++) {
        const double x_re = x[i].re, x_im = x[i].im;
        re += x_re;
        im += x_im;
        power += x_re * x_re + x_im * x_im;
        lagged_re += x_re * before[i].re + x_im * before[i].im;
        lagged_im += x_im * before[i].re - x_re * before[i].im;
    }
    const double count = (double)self->batch.columns;
    self->sums[item + 1] =
        (pulse_sums){(re + I * im) / count, (lagged_re + I * lagged_im) / count, power / count};
}

static double gain_of(const chl_echoes *echoes, int64_t pulse) {
    return echoes->gain ? echoes->gain[pulse] : 1;
}

/* Adds row `row` of the batch, which is `pulse`, the run's number `place`. */
static void add_pulse(surveyor *self, int64_t row, int64_t pulse, int64_t place) {
    const pulse_sums *now = &self->sums[row], *before = now - 1;
    const double gain = gain_of(self->echoes, pulse);
    const double power = fmax(now->power - creal(now->mean * conj(now->mean)), 0);
    self->total += now->mean;
    self->raw_power += power;
    self->power += gain * gain * power;
    self->pulses++;
    if (place > 0)
        self->lagged += gain * gain_of(self->echoes, pulse - 1) *
                        (now->lagged - now->mean * conj(before->mean));
    const chl_cf32 *x = chl_array_row(&self->batch, row);
    const int64_t kept = self->columns.rows - 1;
    for (int64_t i = 0; i < kept; i++) {
        const chl_cf32 sample = x[(2 * i + 1) * self->batch.columns / (2 * kept)];
        ((chl_cf32 *)chl_array_row(&self->columns, i))[place] =
            (chl_cf32){(float)(gain * (sample.re - creal(now->mean))),
                       (float)(gain * (sample.im - cimag(now->mean)))};
    }
}

static chl_status add_run(surveyor *self, int64_t first, chl_survey *survey, chl_error *error) {
    const chl_echoes *echoes = self->echoes;
    const int64_t length = chl_min(RUN, echoes->pulses - first), kept = self->columns.rows - 1;
    memset(self->columns.data, 0, (size_t)(kept * self->columns.row_bytes));
    for (int64_t done = 0; done < length; done += BATCH) {
        const chl_array fresh = chl_array_rows(&self->batch, 1, chl_min(BATCH, length - done));
        CHL_TRY(echoes->read(echoes->user, first + done, &fresh, error));
        chl_parallel_for(&self->context, fresh.rows, sum_pulse, self);
        for (int64_t row = 0; row < fresh.rows; row++)
            add_pulse(self, row + 1, first + done + row, done + row);
        memcpy(self->batch.data, chl_array_row(&self->batch, fresh.rows), (size_t)fresh.row_bytes);
        self->sums[0] = self->sums[fresh.rows];
    }
    chl_cf32 *spectrum = chl_array_row(&self->columns, kept);
    for (int64_t i = 0; i < kept; i++) {
        chl_fft_forward(self->fft, chl_array_row(&self->columns, i), spectrum);
        for (int bin = 0; bin < RUN; bin++)
            survey->spectrum[bin] += (double)spectrum[bin].re * spectrum[bin].re +
                                     (double)spectrum[bin].im * spectrum[bin].im;
    }
    return CHL_OK;
}

static chl_status add_runs(surveyor *self, chl_survey *survey, chl_error *error) {
    const chl_echoes *echoes = self->echoes;
    const int64_t stride = RUN * chl_ceil_div(echoes->pulses * echoes->samples, MAX_SAMPLES);
    /* Of the brightest few neighbouring runs, take the centre of power. */
    const int64_t neighbours = stride == RUN ? BRIGHT_RUNS : 1;
    double powers[BRIGHT_RUNS] = {0}, moments[BRIGHT_RUNS] = {0}, brightest = 0;
    for (int64_t first = 0; first < echoes->pulses; first += stride) {
        const double before = self->power;
        CHL_TRY(add_run(self, first, survey, error));
        const int64_t place = first / stride % neighbours;
        powers[place] = self->power - before;
        moments[place] = powers[place] * ((double)first + RUN / 2.0);
        double power = 0, moment = 0;
        for (int i = 0; i < neighbours; i++) {
            power += powers[i];
            moment += moments[i];
        }
        if (power > brightest) {
            brightest = power;
            survey->brightest_pulse = (int64_t)(moment / power);
        }
    }
    return CHL_OK;
}

static void conclude(const surveyor *self, double prf_hz, chl_survey *survey) {
    const double chance = CHANCE / sqrt(self->pulses * (double)self->echoes->samples);
    const double complex mean = self->total / self->pulses;
    survey->amplitude = sqrt(self->power / self->pulses);
    if (cabs(mean) > chance * sqrt(self->raw_power / self->pulses))
        survey->bias = (chl_cf32){(float)creal(mean), (float)cimag(mean)};
    if (self->power > 0 && cabs(self->lagged) > chance * self->power) {
        survey->correlation = cabs(self->lagged) / self->power;
        survey->baseband_hz = carg(self->lagged) / (2 * CHL_PI) * prf_hz;
    }
}

static chl_status allocate(surveyor *self, int threads, chl_error *error) {
    const chl_device cpu = chl_device_cpu(threads);
    const int64_t samples = self->echoes->samples;
    CHL_TRY(chl_context_create(&self->context, &cpu, 0, error));
    CHL_TRY(chl_fft_create(RUN, CHL_FFT_ESTIMATE, &self->fft, error));
    CHL_TRY(chl_array_alloc(&self->batch, CHL_CF32, BATCH + 1, samples, error));
    CHL_TRY(chl_array_alloc(&self->columns, CHL_CF32, chl_min(samples, SPECTRUM_COLUMNS) + 1, RUN,
                            error));
    self->sums = chl_alloc(BATCH + 1, sizeof *self->sums, error);
    return self->sums ? CHL_OK : CHL_FAILED;
}

chl_status chl_survey_spectrum(const chl_echoes *echoes, const chl_radar *radar, int threads,
                               chl_survey *survey, chl_error *error) {
    *survey = (chl_survey){0};
    surveyor self = {.echoes = echoes};
    chl_status status = allocate(&self, threads, error);
    if (status == CHL_OK)
        status = add_runs(&self, survey, error);
    if (status == CHL_OK)
        conclude(&self, radar->prf_hz, survey);
    chl_free(self.sums);
    chl_free(self.columns.data);
    chl_free(self.batch.data);
    chl_fft_destroy(self.fft);
    chl_context_destroy(&self.context);
    return status;
}

double chl_survey_beam_hz(const chl_survey *survey, double prf_hz, double centroid_hz) {
    double smooth[RUN], peak = 0, half_width_hz = 0;
    for (int bin = 0; bin < RUN; bin++) {
        smooth[bin] = survey->spectrum[(bin + RUN - 1) % RUN] + 2 * survey->spectrum[bin] +
                      survey->spectrum[(bin + 1) % RUN];
        peak = fmax(peak, smooth[bin]);
    }
    for (int bin = 0; bin < RUN; bin++)
        if (smooth[bin] >= peak / 10)
            half_width_hz =
                fmax(half_width_hz, fabs(chl_wrap(bin * prf_hz / RUN - centroid_hz, prf_hz)));
    return fmin(2 * half_width_hz + prf_hz / RUN, prf_hz);
}
