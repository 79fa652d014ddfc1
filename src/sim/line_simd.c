/* One line of echoes on the CPU, while it is in the cache. The loops are the shared physics, which
 * the compiler vectorises for each instruction set. */
#include "device/simd.h"
#include "dsp/random_lanes.h"
#include "sim/receiver.h"
#include "sim/response.h"
#include "sim/simulate_cpu.h"
#include "sim/tones.h"

enum { STRIDE = CHL_LINE_STRIDE, EXACT_EVERY = 16 * STRIDE };

typedef struct line {
    const chl_model *model;
    chl_look look;
    float *restrict re, *restrict im;
    chl_cf32 *response; /* NULL for direct summation */
    tones *waiting;     /* FMCW echoes, which are summed directly many at a time */
    chl_cf32 bend;      /* the pulse's second difference over STRIDE samples */
} line;

/* Adds amplitude * exp(j 2 pi curvature x^2), with x the sample less `origin`.
 *
 * Each of STRIDE lanes steps along by two complex products, since the phase's second difference is
 * constant. Starting afresh every few steps keeps the error near -100 dB. */
static void add_sweep(const line *self, chl_span span, chl_cf32 amplitude, double origin,
                      double curvature) {
    const chl_cf32 bend = self->bend;
    for (int32_t first = span.first; first < span.end; first += EXACT_EVERY) {
        float value_re[STRIDE], value_im[STRIDE], step_re[STRIDE], step_im[STRIDE];
        for (int32_t lane = 0; lane < STRIDE; lane++) {
            const double x = first + lane - origin;
            const chl_cf32 value = chl_cf32_product(amplitude, chl_turned(curvature * x * x));
            const chl_cf32 step = chl_turned(curvature * (2 * x + STRIDE) * STRIDE);
            value_re[lane] = value.re;
            value_im[lane] = value.im;
            step_re[lane] = step.re;
            step_im[lane] = step.im;
        }
        for (int32_t k = first; k < chl_min(span.end, first + EXACT_EVERY); k += STRIDE) {
            float *restrict re = self->re + k, *restrict im = self->im + k;
            const int32_t left = span.end - k;
#pragma omp simd
            for (int32_t lane = 0; lane < STRIDE; lane++) {
                const float a = value_re[lane], b = value_im[lane], c = step_re[lane],
                            d = step_im[lane];
                re[lane] += lane < left ? a : 0;
                im[lane] += lane < left ? b : 0;
                value_re[lane] = a * c - b * d;
                value_im[lane] = a * d + b * c;
                step_re[lane] = c * bend.re - d * bend.im;
                step_im[lane] = c * bend.im + d * bend.re;
            }
        }
    }
}

static void add_directly(const line *self, chl_echo echo) {
    const chl_model *model = self->model;
    const chl_span span = chl_span_of(model, echo);
    if (model->radar.waveform == CHL_WAVEFORM_FMCW) {
        tones *waiting = self->waiting;
        waiting->step[waiting->count] = echo.at;
        waiting->re[waiting->count] = echo.amplitude.re;
        waiting->im[waiting->count] = echo.amplitude.im;
        if (++waiting->count == TONES)
            add_tones(waiting, model->samples, self->re, self->im);
    } else if (model->radar.waveform == CHL_WAVEFORM_LFM) {
        add_sweep(self, span, echo.amplitude, echo.at + model->pulse_samples / 2,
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

/* A patch's scatterers and their echoes, a field at a time, as vectors want them. */
typedef struct members {
    float x_m[CHL_PATCH_SCATTERERS], y_m[CHL_PATCH_SCATTERERS], speed[CHL_PATCH_SCATTERERS];
    float re[CHL_PATCH_SCATTERERS], im[CHL_PATCH_SCATTERERS];
    double at[CHL_PATCH_SCATTERERS];
} members;

/* The loop vectorises where `plain` (monostatic and pulsed) and `pattern` are constants, which rule
 * out its branches. All pulsed waveforms have the same geometry. */
CHL_INLINE void echo_members(const line *self, chl_patch patch, members *restrict of, bool plain,
                             chl_pattern pattern) {
    chl_model model = *self->model;
    chl_look look = self->look;
    look.monostatic = plain;
    if (plain)
        model.radar.waveform = CHL_WAVEFORM_LFM;
    model.transmit_beam.pattern = pattern;
    for (int32_t i = 0; i < patch.count; i++) {
        const chl_grain scatterer = {of->x_m[i], of->y_m[i], of->speed[i], {of->re[i], of->im[i]}};
        const chl_echo echo = chl_ground_echo(&model, &look, &patch, scatterer);
        of->at[i] = echo.at;
        of->re[i] = echo.amplitude.re;
        of->im[i] = echo.amplitude.im;
    }
}

static void add_patch(const line *self, chl_patch patch) {
    members of;
    for (int32_t i = 0; i < patch.count; i++) {
        const chl_grain *scatterer = &self->model->scatterers[patch.first + i];
        of.x_m[i] = scatterer->x_m;
        of.y_m[i] = scatterer->y_m;
        of.speed[i] = scatterer->speed_m_per_s;
        of.re[i] = scatterer->amplitude.re;
        of.im[i] = scatterer->amplitude.im;
    }
    const bool plain = self->look.monostatic && self->model->radar.waveform != CHL_WAVEFORM_FMCW;
    const chl_pattern pattern = self->model->transmit_beam.pattern;
    if (plain && pattern == CHL_PATTERN_ISOTROPIC)
        echo_members(self, patch, &of, true, CHL_PATTERN_ISOTROPIC);
    else if (plain && pattern == CHL_PATTERN_SINC)
        echo_members(self, patch, &of, true, CHL_PATTERN_SINC);
    else if (plain && pattern == CHL_PATTERN_MAIN_LOBE)
        echo_members(self, patch, &of, true, CHL_PATTERN_MAIN_LOBE);
    else if (plain && pattern == CHL_PATTERN_FLAT)
        echo_members(self, patch, &of, true, CHL_PATTERN_FLAT);
    else
        echo_members(self, patch, &of, plain, pattern);
    for (int32_t i = 0; i < patch.count; i++)
        add_echo(self, (chl_echo){of.at[i], {of.re[i], of.im[i]}});
}

/* Some of a chirp's body points, likewise. */
typedef struct bodies {
    double position_m[3][TONES], velocity_m_per_s[3][TONES];
    float re[TONES], im[TONES];
} bodies;

/* The loop vectorises for ramps within which nothing moves, if `pattern` is a constant. */
CHL_INLINE void echo_bodies(const line *self, const bodies *restrict of, tones *restrict heard,
                            chl_pattern pattern) {
    chl_model model = *self->model;
    chl_look look = self->look;
    look.monostatic = model.stepped = false;
    model.radar.waveform = CHL_WAVEFORM_FMCW;
    model.middle_s = 0;
    model.transmit_beam.pattern = model.receive_beam.pattern = pattern;
    for (int32_t i = 0; i < heard->count; i++) {
        const chl_body_point point = {
            {of->position_m[0][i], of->position_m[1][i], of->position_m[2][i]},
            {of->velocity_m_per_s[0][i], of->velocity_m_per_s[1][i], of->velocity_m_per_s[2][i]},
            {of->re[i], of->im[i]}};
        const chl_echo echo = chl_point_echo(&model, &look, point);
        heard->step[i] = echo.at;
        heard->re[i] = echo.amplitude.re;
        heard->im[i] = echo.amplitude.im;
    }
}

static void add_bodies(const line *self, const chl_body_point *points, int32_t count) {
    static const chl_body_point silent = {.position_m = {1, 0, 0}};
    bodies of;
    tones heard;
    /* Silent points fill up the last vector, which is quicker than finishing one by one. */
    heard.count = (count + LANES - 1) / LANES * LANES;
    for (int32_t i = 0; i < heard.count; i++) {
        const chl_body_point *point = i < count ? &points[i] : &silent;
        const chl_vector position_m = point->position_m, velocity = point->velocity_m_per_s;
        of.position_m[0][i] = position_m.x;
        of.position_m[1][i] = position_m.y;
        of.position_m[2][i] = position_m.z;
        of.velocity_m_per_s[0][i] = velocity.x;
        of.velocity_m_per_s[1][i] = velocity.y;
        of.velocity_m_per_s[2][i] = velocity.z;
        of.re[i] = point->amplitude.re;
        of.im[i] = point->amplitude.im;
    }
    const chl_pattern pattern = self->model->transmit_beam.pattern;
    if (pattern == CHL_PATTERN_ISOTROPIC)
        echo_bodies(self, &of, &heard, CHL_PATTERN_ISOTROPIC);
    else if (pattern == CHL_PATTERN_SINC)
        echo_bodies(self, &of, &heard, CHL_PATTERN_SINC);
    else if (pattern == CHL_PATTERN_MAIN_LOBE)
        echo_bodies(self, &of, &heard, CHL_PATTERN_MAIN_LOBE);
    else
        echo_bodies(self, &of, &heard, pattern);
    add_tones(&heard, self->model->samples, self->re, self->im);
}

static bool gives_plain_tones(const chl_model *model) {
    return model->radar.waveform == CHL_WAVEFORM_FMCW && !model->stepped && !model->length &&
           !chl_moves_in_ramp(model) && model->transmit_beam.pattern == model->receive_beam.pattern;
}

static void add_echoes(const line *self) {
    const chl_model *model = self->model;
    for (int32_t target = 0; target < model->target_count; target++)
        add_echo(self, chl_target_echo(model, &self->look, target));
    const int32_t points = model->body_point_count;
    if (gives_plain_tones(model))
        for (int32_t first = 0; first < points; first += TONES)
            add_bodies(self, self->look.body_points + first,
                       (int32_t)chl_min(TONES, points - first));
    else
        for (int32_t point = 0; point < points; point++)
            add_echo(self, chl_body_echo(model, &self->look, point));
    for (const chl_patch *patch = model->patches; patch < model->patches + model->patch_count;
         patch++)
        if (patch->count && chl_patch_may_echo(model, &self->look, patch))
            add_patch(self, *patch);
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
        for (int32_t pair = 0; pair < count; pair += DRAWS)
            draw_lanes(chl_noise_counter(pulse, channel, first + pair), seed, powers + 2 * pair,
                       phases + 2 * pair);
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
    const float q_scale = chl_q_counts_per_uv(self->model);
    const int64_t count = self->model->samples;
    for (int64_t k = 0; k < count; k++) {
        const float i = chl_clipped(re[k], scale, low, high),
                    q = chl_clipped(im[k], q_scale, low, high);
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
    const double rate = model->radar.waveform == CHL_WAVEFORM_LFM ? model->pulse_rate : 0;
    const double bend = 2 * CHL_PI * rate * STRIDE * STRIDE;
    tones waiting;
    waiting.count = 0;
    line self = {model,
                 chl_look_at(model, chirps, index, 0),
                 scratch,
                 (float *)scratch + floats,
                 model->length ? (chl_cf32 *)scratch + floats : NULL,
                 &waiting,
                 {(float)cos(bend), (float)sin(bend)}};
    memset(scratch, 0, (floats + (size_t)chl_response_size(model)) * sizeof(chl_cf32));
    for (int32_t sender = 0; sender < model->senders; sender++) {
        if (sender)
            self.look = chl_look_at(model, chirps, index, sender);
        add_echoes(&self);
    }
    if (waiting.count)
        add_tones(&waiting, model->samples, self.re, self.im);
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
