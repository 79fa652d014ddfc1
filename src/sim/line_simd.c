/* One line of echoes on the CPU, while it is in the cache. The loops are the shared physics, which
 * the compiler vectorises for each instruction set. */
#include "device/simd.h"
#include "sim/receiver.h"
#include "sim/response.h"
#include "sim/simulate_cpu.h"

typedef struct line {
    const chl_model *model;
    chl_look look;
    float *restrict re, *restrict im;
    chl_cf32 *response; /* NULL for direct summation */
} line;

/* Adds amplitude * exp(j 2 pi (slope + curvature x) x), with x the sample less `origin`. */
static void add_sweep(const line *self, chl_span span, chl_cf32 amplitude, double origin,
                      double slope, double curvature) {
    float *restrict re = self->re, *restrict im = self->im;
#pragma omp simd
    for (int32_t k = span.first; k < span.end; k++) {
        const double x = k - origin;
        const chl_cf32 value = chl_cf32_product(amplitude, chl_turned((slope + curvature * x) * x));
        re[k] += value.re;
        im[k] += value.im;
    }
}

static void add_directly(const line *self, chl_echo echo) {
    const chl_model *model = self->model;
    const chl_span span = chl_span_of(model, echo);
    if (model->radar.waveform == CHL_WAVEFORM_FMCW) {
        add_sweep(self, span, echo.amplitude, 0, echo.at, 0);
    } else if (model->radar.waveform == CHL_WAVEFORM_LFM) {
        add_sweep(self, span, echo.amplitude, echo.at + model->pulse_samples / 2, 0,
                  model->pulse_rate / 2);
    } else {
        for (int32_t k = span.first; k < span.end; k++) {
            const chl_cf32 value =
                chl_cf32_product(echo.amplitude, chl_pulse_value(model, k - echo.at));
            self->re[k] += value.re;
            self->im[k] += value.im;
        }
    }
}

static void accumulate(chl_cf32 *sum, chl_cf32 value) {
    sum->re += value.re;
    sum->im += value.im;
}

static void add_echo(const line *self, chl_echo echo) {
    if (chl_is_silent(echo))
        return;
    if (!self->response) {
        add_directly(self, echo);
        return;
    }
    const chl_deposit deposit = chl_deposit_of(self->model, echo);
    accumulate(&self->response[deposit.index], echo.amplitude);
    accumulate(&self->response[deposit.index + self->model->length],
               chl_cf32_times(deposit.offset, echo.amplitude));
    if (deposit.excess_index >= 0)
        accumulate(&self->response[chl_response_planes_size(self->model) + deposit.excess_index],
                   deposit.excess);
}

static void add_echoes(const line *self) {
    const chl_model *model = self->model;
    for (int32_t target = 0; target < model->target_count; target++)
        add_echo(self, chl_target_echo(model, &self->look, target));
    for (int32_t index = 0; index < model->patch_count; index++) {
        const chl_patch *patch = &model->patches[index];
        if (!patch->count || !chl_patch_may_echo(model, &self->look, patch))
            continue;
        /* Apart from the deposits, whose addresses are unknown, many echoes can be in flight. */
        chl_echo echoes[CHL_PATCH_SCATTERERS];
        for (int32_t member = 0; member < patch->count; member++)
            echoes[member] = chl_ground_echo(model, &self->look, patch, member);
        for (int32_t member = 0; member < patch->count; member++)
            add_echo(self, echoes[member]);
    }
}

static void convolve(const line *self, const chl_fft *fft) {
    const chl_model *model = self->model;
    const int64_t length = model->length, planes = 2 * (int64_t)model->oversampling;
    const chl_cf32 *excess = self->response + planes * length;
    chl_cf32 *spectrum = self->response + chl_response_size(model), *sum = spectrum + length;
    memset(sum, 0, (size_t)length * sizeof *sum);
    for (int64_t plane = 0; plane < planes; plane++) {
        const chl_cf32 *kernel = model->kernels + plane * length;
        chl_fft_forward(fft, self->response + plane * length, spectrum);
#pragma omp simd
        for (int64_t k = 0; k < length; k++) {
            sum[k].re += spectrum[k].re * kernel[k].re - spectrum[k].im * kernel[k].im;
            sum[k].im += spectrum[k].re * kernel[k].im + spectrum[k].im * kernel[k].re;
        }
    }
    const chl_cf32 *samples = sum;
    if (model->radar.waveform != CHL_WAVEFORM_FMCW) {
        chl_fft_inverse(fft, sum, spectrum);
        samples = spectrum;
    }
    for (int32_t k = 0; k < model->samples; k++) {
        self->re[k] = samples[k].re + excess[k].re;
        self->im[k] = samples[k].im + excess[k].im;
    }
}

static void add_interference(const line *self) {
    const chl_model *model = self->model;
    for (int32_t index = 0; index < model->interferer_count; index++) {
        const chl_interferer *other = &model->interferers[index];
        const chl_intrusion intrusion = chl_intrusion_of(model, &self->look, other);
        for (int32_t k = 0; k < model->samples; k++) {
            const chl_cf32 value = chl_intrusion_at(model, other, intrusion, k);
            self->re[k] += value.re;
            self->im[k] += value.im;
        }
    }
}

/* In two loops, since integers and floats fill a vector differently. */
static void add_noise(const line *self) {
    enum { PAIRS = 128 };
    const uint64_t seed = self->model->seed;
    const int64_t pulse = self->look.pulse;
    const int32_t channel = self->look.channel, pairs = (self->model->samples + 1) / 2;
    const float noise_uv = self->model->noise_uv;
    for (int32_t first = 0; first < pairs; first += PAIRS) {
        const int32_t count = (int32_t)chl_min(PAIRS, pairs - first);
        uint32_t powers[2 * PAIRS], phases[2 * PAIRS];
        for (int32_t pair = 0; pair < count; pair++) {
            const chl_bits bits = chl_noise_bits(seed, pulse, channel, first + pair);
            powers[2 * pair] = bits.a;
            phases[2 * pair] = bits.b;
            powers[2 * pair + 1] = bits.c;
            phases[2 * pair + 1] = bits.d;
        }
        float *restrict re = self->re + 2 * first, *restrict im = self->im + 2 * first;
        for (int32_t k = 0; k < 2 * count; k++) {
            const chl_cf32 noise = chl_gaussian(powers[k], phases[k]);
            re[k] = fmaf(noise_uv, noise.re, re[k]);
            im[k] = fmaf(noise_uv, noise.im, im[k]);
        }
    }
}

/* `type` is a constant wherever this is inlined. */
CHL_INLINE void convert(const line *self, void *samples, chl_type type) {
    const float *restrict re = self->re, *restrict im = self->im;
    const float scale = self->model->counts_per_uv, low = self->model->low,
                high = self->model->high;
    const int64_t count = self->model->samples;
    for (int64_t k = 0; k < count; k++) {
        const float i = chl_clipped(re[k], scale, low, high),
                    q = chl_clipped(im[k], scale, low, high);
        if (type == CHL_CI8) {
            ((int8_t *)samples)[2 * k] = (int8_t)(int32_t)rintf(i);
            ((int8_t *)samples)[2 * k + 1] = (int8_t)(int32_t)rintf(q);
        } else if (type == CHL_CI16) {
            ((int16_t *)samples)[2 * k] = (int16_t)(int32_t)rintf(i);
            ((int16_t *)samples)[2 * k + 1] = (int16_t)(int32_t)rintf(q);
        } else {
            ((float *)samples)[2 * k] = i;
            ((float *)samples)[2 * k + 1] = q;
        }
    }
}

void CHL_SIMD_NAME(chl_make_line)(const chl_model *model, const chl_fft *fft,
                                  const chl_chirp *chirps, int32_t index, void *samples,
                                  void *scratch) {
    const size_t floats = chl_line_floats(model);
    const line self = {model, chl_look_at(model, chirps, index), scratch, (float *)scratch + floats,
                       model->length ? (chl_cf32 *)scratch + floats : NULL};
    memset(scratch, 0, (floats + (size_t)chl_response_size(model)) * sizeof(chl_cf32));
    add_echoes(&self);
    if (self.response)
        convolve(&self, fft);
    add_interference(&self);
    if (model->noise_uv > 0)
        add_noise(&self);
    if (model->type == CHL_CI8)
        convert(&self, samples, CHL_CI8);
    else if (model->type == CHL_CI16)
        convert(&self, samples, CHL_CI16);
    else
        convert(&self, samples, CHL_CF32);
}
