/* What joins the echoes in the receiver, and its converter: written once for C and CUDA. */
#ifndef CHL_SIM_RECEIVER_H
#define CHL_SIM_RECEIVER_H

#include "sim/echo.h"

/* The noise of the samples 2 * pair and 2 * pair + 1: chl_gaussian of a and b, and of c and d. */
CHL_INLINE chl_bits chl_noise_counter(int64_t pulse, int32_t channel, int32_t pair) {
    return chl_draw_counter(CHL_DRAW_NOISE, pulse, (uint32_t)channel, (uint32_t)pair);
}

CHL_INLINE chl_bits chl_noise_bits(uint64_t seed, int64_t pulse, int32_t channel, int32_t pair) {
    return chl_philox(chl_noise_counter(pulse, channel, pair), seed);
}

/* Clips I or Q, in counts. Integer types then round it to nearest. */
CHL_INLINE float chl_clipped(float value_uv, float counts_per_uv, float low, float high) {
    const float counts = value_uv * counts_per_uv;
    const float raised = counts > low ? counts : low;
    return raised < high ? raised : high;
}

/* A real converter has no Q. */
CHL_INLINE float chl_q_counts_per_uv(const chl_model *model) {
    return model->radar.sampling == CHL_SAMPLING_REAL ? 0.F : model->counts_per_uv;
}

/* Another radar's signal during one look. */
typedef struct chl_intrusion {
    double ramp_s; /* the time into its chirp period that arrives as our own chirp leaves */
    float amplitude_uv;
    chl_ramp own;
} chl_intrusion;

CHL_INLINE chl_intrusion chl_intrusion_of(const chl_model *model, const chl_look *look,
                                          const chl_interferer *other) {
    const chl_vector position_m =
        chl_vector_step(other->position_m, look->time_s, other->velocity_m_per_s);
    const chl_way way = chl_way_to(&look->receiver, position_m, other->velocity_m_per_s);
    const double range_m = fmax(way.range_m, chl_wavelength_m(&model->radar));
    /* The large time is reduced first, so that the delay keeps its precision. */
    const chl_intrusion intrusion = {
        chl_wrap(look->time_s - other->offset_s, other->chirp_period_s) -
            way.range_m / CHL_LIGHT_M_PER_S,
        (float)(model->receive_uv_m * sqrt(other->eirp_w) / range_m) *
            chl_beam_at(&model->receive_beam, &look->receive_axes, way.offset_m, range_m),
        look->ramp};
    return intrusion;
}

/* It mixes with our own ramp, or with a pulsed radar's carrier, and is heard while the difference
 * in frequency lies in the receiver's band. */
CHL_INLINE chl_cf32 chl_intrusion_at(const chl_model *model, const chl_interferer *other,
                                     chl_intrusion intrusion, int32_t sample) {
    const chl_radar *radar = &model->radar;
    const bool fmcw = radar->waveform == CHL_WAVEFORM_FMCW;
    const double own_s = sample / radar->sample_rate_hz +
                         (fmcw ? radar->adc_start_s : 2 * radar->near_range_m / CHL_LIGHT_M_PER_S);
    const double own_hz = fmcw ? intrusion.own.start_hz : radar->carrier_hz;
    const double own_rate = fmcw ? intrusion.own.rate_hz_per_s : 0;
    double other_s = intrusion.ramp_s + own_s;
    other_s -= other->chirp_period_s * floor(other_s / other->chirp_period_s);
    const double beat_hz =
        own_hz + own_rate * own_s - other->start_hz - other->chirp_rate_hz_per_s * other_s;
    const double band_centre_hz = fmcw && radar->sampling == CHL_SAMPLING_COMPLEX
                                      ? copysign(radar->sample_rate_hz / 2, own_rate)
                                      : 0;
    if (other_s >= other->ramp_s || fabs(beat_hz - band_centre_hz) >= radar->sample_rate_hz / 2)
        return chl_cf32_of(0, 0);
    const double turns = own_s * (own_hz + own_rate * own_s / 2) -
                         other_s * (other->start_hz + other->chirp_rate_hz_per_s * other_s / 2);
    return chl_cf32_times(intrusion.amplitude_uv, chl_turned(fmcw ? turns : -turns));
}

#endif
