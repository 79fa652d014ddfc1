#include "sim/response.h"

#include "core/memory.h"
#include "device/context.h"
#include "device/fft.h"

#include <string.h>

/* Points in each part, for the straight line's least-squares fit. */
enum { FIT_POINTS = 16 };

/* What floats allow, however fine the parts. */
#define BEST_ACCURACY_DB 110.0

typedef struct line_fit {
    chl_cf32 mean, slope;
    double power, error; /* mean squares, of the pulse and of what the line misses */
} line_fit;

static bool is_fmcw(const chl_model *model) {
    return model->radar.waveform == CHL_WAVEFORM_FMCW;
}

static int64_t tap_count(const chl_model *model) {
    return is_fmcw(model) ? model->samples : (int64_t)ceil(model->covered_samples);
}

static chl_cf32 value_at(const chl_model *model, int64_t tap, double u) {
    if (is_fmcw(model))
        return chl_turned((double)tap * u / model->length);
    const double x = (double)tap + u;
    return x < model->covered_samples ? chl_pulse_value(model, x) : chl_cf32_of(0, 0);
}

static line_fit fit_line(const chl_model *model, int64_t tap, int64_t part) {
    double mean[2] = {0, 0}, slope[2] = {0, 0}, power = 0, spread = 0;
    for (int point = 0; point < FIT_POINTS; point++) {
        const double offset = (point + 0.5) / FIT_POINTS - 0.5;
        const chl_cf32 value =
            value_at(model, tap, ((double)part + 0.5 + offset) / model->oversampling);
        const double both[2] = {value.re, value.im};
        spread += offset * offset / FIT_POINTS;
        for (int i = 0; i < 2; i++) {
            mean[i] += both[i] / FIT_POINTS;
            slope[i] += both[i] * offset / FIT_POINTS;
            power += both[i] * both[i] / FIT_POINTS;
        }
    }
    const double fitted = mean[0] * mean[0] + mean[1] * mean[1] +
                          (slope[0] * slope[0] + slope[1] * slope[1]) / spread;
    return (line_fit){{(float)mean[0], (float)mean[1]},
                      {(float)(slope[0] / spread), (float)(slope[1] / spread)},
                      power,
                      power - fitted};
}

/* A code is flat but for the parts that hold the end of a chip, which a sample would mostly miss.
 */
static double code_error(const chl_model *model) {
    const int64_t chips = llround(model->pulse_samples * model->pulse_rate),
                  parts = model->oversampling;
    double error = 0;
    for (int64_t chip = 1, last = -1; chip <= chips; chip++) {
        const int64_t index = (int64_t)((double)(chip * parts) / model->pulse_rate);
        if (index != last)
            error += fit_line(model, index / parts, index % parts).error;
        last = index;
    }
    return error / (model->pulse_samples * (double)parts);
}

/* Over a sample of the parts, in steps of the golden ratio so that it follows no pattern. */
static double sampled_error(const chl_model *model) {
    enum { MAX_FITS = 1 << 16 };
    const int64_t parts = model->oversampling, all = tap_count(model) * parts,
                  fits = chl_min(all, MAX_FITS);
    double power = 0, error = 0;
    for (int64_t i = 0; i < fits; i++) {
        const int64_t index =
            all == fits ? i : (int64_t)((double)all * fmod((double)i * 0.6180339887498949, 1));
        const line_fit fit = fit_line(model, index / parts, index % parts);
        power += fit.power;
        error += fit.error;
    }
    return error / power;
}

double chl_response_plan(chl_model *model, int64_t oversampling) {
    const double parts = (double)oversampling;
    model->oversampling = (int32_t)oversampling;
    model->covered_samples = model->radar.waveform == CHL_WAVEFORM_LFM
                                 ? ceil(model->pulse_samples * parts) / parts
                                 : model->pulse_samples;
    model->length =
        (int32_t)chl_fft_length(model->samples + (is_fmcw(model) ? 0 : tap_count(model)));

    const double error =
        model->radar.waveform == CHL_WAVEFORM_CODE ? code_error(model) : sampled_error(model);
    return error > 0 ? fmin(-10 * log10(error), BEST_ACCURACY_DB) : BEST_ACCURACY_DB;
}

typedef struct kernel_job {
    const chl_model *model;
    const chl_fft *fft;
    chl_cf32 *kernels;
} kernel_job;

static void fill_part(const void *job, int64_t part, void *scratch) {
    const kernel_job *self = job;
    const chl_model *model = self->model;
    const int64_t length = model->length;
    chl_cf32 *kernels = self->kernels + 2 * part * length;
    chl_cf32 *taps = is_fmcw(model) ? kernels : scratch;
    const float scale = is_fmcw(model) ? 1 : 1 / (float)length;
    memset(taps, 0, 2 * (size_t)length * sizeof *taps);
    for (int64_t tap = 0; tap < tap_count(model); tap++) {
        const line_fit fit = fit_line(model, tap, part);
        taps[tap] = chl_cf32_times(scale, fit.mean);
        taps[length + tap] = chl_cf32_times(scale, fit.slope);
    }
    for (int64_t i = 0; i < 2 && !is_fmcw(model); i++)
        chl_fft_forward(self->fft, taps + i * length, kernels + i * length);
}

chl_status chl_response_kernels(const chl_model *model, const chl_context *context,
                                chl_cf32 *kernels, chl_error *error) {
    chl_fft *fft;
    CHL_TRY(chl_fft_create(model->length, CHL_FFT_ESTIMATE, &fft, error));
    const kernel_job job = {model, fft, kernels};
    chl_parallel_for(context, model->oversampling, fill_part, &job);
    chl_fft_destroy(fft);
    return CHL_OK;
}
