/* Makes the kernels' model from a scene. */
#include "sim/model.h"

#include "core/memory.h"
#include "dsp/window.h"
#include "sim/ground.h"
#include "sim/response.h"

#include <float.h>

static chl_beam beam_of(const chl_antenna *antenna) {
    return (chl_beam){antenna->pattern,
                      antenna->azimuth_width > 0 ? 1 / sin(antenna->azimuth_width / 2) : 0,
                      antenna->elevation_width > 0 ? 1 / sin(antenna->elevation_width / 2) : 0};
}

static void describe_pulse(const chl_scene *scene, chl_model *model) {
    const chl_radar *radar = &scene->radar;
    if (scene->ramp_motion)
        model->middle_s = radar->adc_start_s + (radar->pulse_s - 1 / radar->sample_rate_hz) / 2;
    if (chl_radar_has_tones(radar)) {
        model->stepped = radar->waveform == CHL_WAVEFORM_STEPPED;
        model->radar.waveform = CHL_WAVEFORM_FMCW;
        return;
    }
    /* A product such as 2e-6 * 120e6 is meant to be whole, and its last bit must not add a sample.
     */
    model->pulse_samples = radar->pulse_s * radar->sample_rate_hz;
    if (fabs(chl_wrap(model->pulse_samples, 1)) < 1e-9)
        model->pulse_samples = round(model->pulse_samples);
    if (radar->waveform == CHL_WAVEFORM_LFM) {
        model->pulse_rate =
            radar->chirp_rate_hz_per_s / (radar->sample_rate_hz * radar->sample_rate_hz);
    } else if (radar->waveform == CHL_WAVEFORM_CODE) {
        model->pulse_rate = (double)scene->pulse_length / model->pulse_samples;
    } else {
        model->lead_samples = CHL_PULSE_LEAD;
        model->pulse_samples = (double)scene->pulse_length + 2 * CHL_PULSE_LEAD;
        model->pulse_rate = CHL_PULSE_STEPS;
    }
}

static void describe_converter(const chl_scene *scene, chl_model *model) {
    model->noise_uv = (float)sqrt(scene->noise_w * CHL_SQUARED_UV_PER_W);
    if (scene->adc_bits) {
        const double counts = ldexp(1, scene->adc_bits - 1);
        model->type = scene->adc_bits <= 8 ? CHL_CI8 : CHL_CI16;
        model->counts_per_uv = (float)(counts / scene->full_scale_uv);
        model->low = (float)-counts;
        model->high = (float)(counts - 1);
    } else {
        model->type = CHL_CF32;
        model->counts_per_uv = 1;
        model->high = (float)fmin(scene->full_scale_uv, FLT_MAX); /* fmin skips NAN */
        model->low = -model->high;
    }
}

chl_model chl_model_of(const chl_scene *scene) {
    const chl_antenna *sending = &scene->platform.antenna;
    const chl_antenna *hearing = scene->bistatic ? &scene->receiver_platform.antenna : sending;
    /* Friis's equation; the radar equation is that with an EIRP of P G sigma / (4 pi R^2). */
    const double receive_uv_m =
        sqrt(CHL_SQUARED_UV_PER_W * hearing->gain) * chl_wavelength_m(&scene->radar) / (4 * CHL_PI);
    chl_model model = {
        .radar = scene->radar,
        .seed = scene->seed,
        .samples = (int32_t)scene->samples,
        .channels = (int32_t)(scene->radar.transmitters * scene->radar.receivers),
        .senders = scene->radar.transmitter_codes ? (int32_t)scene->radar.transmitters : 1,
        .bistatic = scene->bistatic,
        .transmit_beam = beam_of(sending),
        .receive_beam = beam_of(hearing),
        .scale_uv_m = receive_uv_m * sqrt(scene->power_w * sending->gain / (4 * CHL_PI)),
        .receive_uv_m = receive_uv_m,
        .target_count = (int32_t)(scene->target_count - scene->person_count),
        .body_point_count = (int32_t)scene->person_count * CHL_PERSON_POINTS,
        .interferer_count = (int32_t)scene->interferer_count,
        .transmitters_m = scene->transmitters_m,
        .receivers_m = scene->receivers_m,
        .targets = scene->targets,
        .legs = scene->legs,
        .interferers = scene->interferers,
    };
    describe_pulse(scene, &model);
    describe_converter(scene, &model);
    return model;
}

/* Two entries are spare, for interpolation and for a place that rounds up to the pulse's end. */
int64_t chl_pulse_entries(const chl_scene *scene) {
    if (scene->radar.waveform == CHL_WAVEFORM_FILE)
        return (scene->pulse_length + 2 * CHL_PULSE_LEAD) * CHL_PULSE_STEPS + 2;
    return scene->radar.waveform == CHL_WAVEFORM_CODE ? scene->pulse_length + 2 : 0;
}

/* A file's samples stand for the band-limited waveform through them. */
static void interpolate_pulse(const chl_scene *scene, chl_cf32 *table) {
    enum { REACH = CHL_PULSE_LEAD * CHL_PULSE_STEPS };
    const chl_window window = {.kind = CHL_WINDOW_KAISER, .beta = 8};
    float kernel[2 * REACH];
    for (int i = 0; i < 2 * REACH; i++) {
        const double x = CHL_PI * (i - REACH) / CHL_PULSE_STEPS;
        kernel[i] = (float)((x == 0 ? 1 : sin(x) / x) *
                            chl_window_at(&window, (i - REACH) / (2.0 * REACH)) /
                            chl_window_at(&window, 0));
    }
    for (int64_t sample = 0; sample < scene->pulse_length; sample++) {
        const chl_cf32 value = scene->pulse[sample];
        chl_cf32 *entries = table + sample * CHL_PULSE_STEPS;
        for (int i = 0; i < 2 * REACH; i++) {
            entries[i].re += kernel[i] * value.re;
            entries[i].im += kernel[i] * value.im;
        }
    }
}

chl_status chl_pulse_table(const chl_scene *scene, const chl_cf32 **table, chl_error *error) {
    const int64_t entries = chl_pulse_entries(scene);
    chl_cf32 *values = entries ? chl_alloc((size_t)entries, sizeof *values, error) : NULL;
    *table = values;
    if (!values)
        return entries ? CHL_FAILED : CHL_OK;
    if (scene->radar.waveform == CHL_WAVEFORM_FILE)
        interpolate_pulse(scene, values);
    else
        for (int64_t i = 0; i < entries; i++)
            values[i] = scene->pulse[chl_min(i, scene->pulse_length - 1)];
    return CHL_OK;
}

static chl_status make_tables(const chl_simulation *plan, const chl_context *context,
                              chl_model *model, chl_error *error) {
    CHL_TRY(chl_pulse_table(plan->scene, &model->pulse, error));
    CHL_TRY(chl_channel_gains(&model->radar, &model->gains, error));
    chl_patch *patches = chl_alloc((size_t)model->patch_count, sizeof *patches, error);
    chl_grain *scatterers = chl_alloc((size_t)plan->ground_scatterers, sizeof *scatterers, error);
    chl_cf32 *kernels =
        chl_alloc(2 * (size_t)model->oversampling, (size_t)model->length * sizeof *kernels, error);
    model->patches = patches;
    model->scatterers = scatterers;
    model->kernels = kernels;
    if (!patches || !scatterers || !kernels)
        return CHL_FAILED;
    chl_ground_fill(plan->scene, context, patches, scatterers);
    return model->length ? chl_response_kernels(model, context, kernels, error) : CHL_OK;
}

chl_status chl_model_create(const chl_simulation *plan, int threads, chl_model *model,
                            chl_error *error) {
    *model = plan->model;
    const chl_device cpu = chl_device_cpu(threads);
    chl_context context;
    chl_status status =
        chl_context_create(&context, &cpu, 2 * (size_t)model->length * sizeof(chl_cf32), error);
    if (status == CHL_OK)
        status = make_tables(plan, &context, model, error);
    chl_context_destroy(&context);
    return status;
}

void chl_model_destroy(chl_model *model) {
    chl_free((void *)model->pulse);
    chl_free((void *)model->gains);
    chl_free((void *)model->patches);
    chl_free((void *)model->scatterers);
    chl_free((void *)model->kernels);
}
