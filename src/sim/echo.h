/* The physics of one scatterer's echo, written once for C and CUDA. Geometry and phase are double
 * until the phase has been reduced to a turn. What differs between scatterers is decided by
 * arithmetic, not by branches, so that a CPU can work on many at once. */
#ifndef CHL_SIM_ECHO_H
#define CHL_SIM_ECHO_H

#include "dsp/phase.h"
#include "dsp/random.h"
#include "radar/physics.h"
#include "sim/model.h"

CHL_INLINE chl_cf32 chl_cf32_of(float re, float im) {
    const chl_cf32 value = {re, im};
    return value;
}

CHL_INLINE chl_cf32 chl_cf32_times(float factor, chl_cf32 a) {
    return chl_cf32_of(factor * a.re, factor * a.im);
}

CHL_INLINE chl_cf32 chl_cf32_product(chl_cf32 a, chl_cf32 b) {
    return chl_cf32_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

CHL_INLINE chl_cf32 chl_turned(double turns) {
    return chl_phasor(chl_reduce_turns(turns));
}

/* One channel of one chirp, and one of the transmitters that fire in it. */
typedef struct chl_look {
    int64_t pulse;
    double time_s;
    int32_t channel;
    bool monostatic; /* one element and one beam serve both ways */
    chl_motion transmitter, receiver;
    chl_axes transmit_axes, receive_axes;
    chl_cf32 gain;
    chl_ramp ramp;
    const chl_body_point *body_points;
} chl_look;

CHL_INLINE chl_motion chl_element_motion(const chl_pose *pose, chl_vector offset_m) {
    chl_motion motion = pose->motion;
    motion.position_m = chl_vector_step(motion.position_m, offset_m.x, pose->body.forward);
    motion.position_m = chl_vector_step(motion.position_m, offset_m.y, pose->body.left);
    motion.position_m = chl_vector_step(motion.position_m, offset_m.z, pose->body.up);
    return motion;
}

CHL_INLINE chl_look chl_look_between(const chl_model *model, const chl_chirp *chirp,
                                     chl_vector transmitter_m, chl_vector receiver_m) {
    const chl_vector apart_m = chl_vector_minus(transmitter_m, receiver_m);
    const chl_look look = {chirp->pulse,
                           chirp->time_s,
                           0,
                           !model->bistatic && chl_vector_dot(apart_m, apart_m) == 0,
                           chl_element_motion(&chirp->transmitter, transmitter_m),
                           chl_element_motion(&chirp->receiver, receiver_m),
                           chirp->transmitter.antenna,
                           chirp->receiver.antenna,
                           {1, 0},
                           chl_ramp_of(&model->radar, 0),
                           NULL};
    return look;
}

/* A frame's lines are its pulses' channels, in the order in which they are stored. */
CHL_INLINE chl_look chl_look_at(const chl_model *model, const chl_chirp *chirps, int32_t line,
                                int32_t sender) {
    const int32_t receivers = (int32_t)model->radar.receivers, channel = line % model->channels;
    const int32_t transmitter = model->senders > 1 ? sender : channel / receivers;
    const chl_chirp *chirp = (const chl_chirp *)((const char *)chirps + (size_t)(line / receivers) *
                                                                            chl_chirp_bytes(model));
    chl_look look = chl_look_between(model, chirp, model->transmitters_m[transmitter],
                                     model->receivers_m[channel % receivers]);
    look.channel = channel;
    look.body_points = (const chl_body_point *)(chirp + 1);
    look.ramp =
        chl_ramp_of(&model->radar, look.pulse * model->radar.transmitters + channel / receivers);
    if (model->gains)
        look.gain = model->gains[channel * model->senders + sender];
    return look;
}

/* The amplitude at x half-widths from the boresight: root 1/2 at 1, except for a flat beam. */
CHL_INLINE float chl_taper(chl_pattern pattern, double x) {
    const double half_turns = x * (CHL_SINC_WIDTH / 2);
    if (pattern == CHL_PATTERN_FLAT)
        return fabs(x) <= 1 ? 1.F : 0.F;
    if (pattern == CHL_PATTERN_GAUSSIAN)
        return expf(-0.34657359F * (float)(x * x));
    const double away = chl_larger(fabs(half_turns), 1e-4);
    const float sinc = chl_turned(away / 2).im / (float)(CHL_PI * away);
    return pattern == CHL_PATTERN_MAIN_LOBE ? sinc * (away < 1 ? 1.F : 0.F) : sinc;
}

/* The one-way amplitude towards `offset_m`, which is `range_m` long. */
CHL_INLINE float chl_beam_at(const chl_beam *beam, const chl_axes *axes, chl_vector offset_m,
                             double range_m) {
    if (beam->pattern == CHL_PATTERN_ISOTROPIC)
        return 1;
    const double per_m = 1 / range_m;
    return (chl_vector_dot(offset_m, axes->forward) > 0 ? 1.F : 0.F) *
           chl_taper(beam->pattern,
                     chl_vector_dot(offset_m, axes->left) * per_m * beam->per_azimuth) *
           chl_taper(beam->pattern,
                     chl_vector_dot(offset_m, axes->up) * per_m * beam->per_elevation);
}

/* One way between an element and a point. */
typedef struct chl_way {
    chl_vector offset_m, velocity_m_per_s; /* of the point, relative to the element */
    double range_m;
} chl_way;

CHL_INLINE chl_way chl_way_to(const chl_motion *element, chl_vector position_m,
                              chl_vector velocity_m_per_s) {
    const chl_vector offset_m = chl_vector_minus(position_m, element->position_m);
    const chl_way way = {offset_m, chl_vector_minus(velocity_m_per_s, element->velocity_m_per_s),
                         chl_vector_length(offset_m)};
    return way;
}

CHL_INLINE double chl_way_rate(const chl_way *way) {
    return chl_vector_dot(way->offset_m, way->velocity_m_per_s) / chl_larger(way->range_m, 1e-9);
}

CHL_INLINE void chl_way_advance(chl_way *way, const chl_motion *element, double later_s) {
    way->offset_m = chl_vector_step(
        way->offset_m, later_s,
        chl_vector_step(way->velocity_m_per_s, -later_s / 2, element->acceleration_m_per_s2));
    way->range_m = chl_vector_length(way->offset_m);
}

typedef struct chl_trip {
    double range_m;      /* half of the way there and back */
    float pattern;       /* two-way amplitude */
    float loss;          /* the model's scale over both ranges */
    double rate_m_per_s; /* of the range within a ramp */
} chl_trip;

CHL_INLINE bool chl_moves_in_ramp(const chl_model *model) {
    return model->radar.waveform == CHL_WAVEFORM_FMCW && model->middle_s > 0;
}

/* The rate of a way after a short time. */
CHL_INLINE double chl_later_rate(const chl_way *way, const chl_motion *element, double rate,
                                 double later_s) {
    const double turning = chl_vector_dot(way->velocity_m_per_s, way->velocity_m_per_s) -
                           chl_vector_dot(way->offset_m, element->acceleration_m_per_s2);
    return rate + later_s * (turning - rate * rate) / chl_larger(way->range_m, 1e-9);
}

/* The range R is taken R / c after the chirp leaves. One step of Newton's method finds that time,
 * and leaves an error far under a micrometre. With motion in a ramp, it is taken R / c before the
 * middle sample. */
CHL_INLINE chl_trip chl_trip_to(const chl_model *model, const chl_look *look, chl_vector position_m,
                                chl_vector velocity_m_per_s) {
    const bool both = !look->monostatic;
    chl_way out = chl_way_to(&look->transmitter, position_m, velocity_m_per_s);
    chl_way back = both ? chl_way_to(&look->receiver, position_m, velocity_m_per_s) : out;
    const double rate = chl_way_rate(&out), rates = rate + (both ? chl_way_rate(&back) : rate);
    const double flight_s = (double)!model->radar.stop_and_go * (out.range_m + back.range_m) /
                            (2 * CHL_LIGHT_M_PER_S - rates);
    double later_s = flight_s, ramp_rate = 0;
    if (chl_moves_in_ramp(model)) {
        later_s = model->middle_s - flight_s;
        ramp_rate = (chl_later_rate(&out, &look->transmitter, rate, later_s) +
                     chl_later_rate(&back, &look->receiver, rates - rate, later_s)) /
                    2;
    }
    chl_way_advance(&out, &look->transmitter, later_s);
    if (both)
        chl_way_advance(&back, &look->receiver, later_s);
    else
        back = out;
    const float sent =
        chl_beam_at(&model->transmit_beam, &look->transmit_axes, out.offset_m, out.range_m);
    const float heard =
        both ? chl_beam_at(&model->receive_beam, &look->receive_axes, back.offset_m, back.range_m)
             : sent;
    /* The far field's law has no meaning within a wavelength, and would overflow. */
    const double wavelength_m = chl_wavelength_m(&model->radar);
    const double ranges = chl_larger(out.range_m * back.range_m, wavelength_m * wavelength_m);
    const chl_trip trip = {(out.range_m + back.range_m) / 2, sent * heard,
                           (float)model->scale_uv_m / (float)ranges, ramp_rate};
    return trip;
}

/* The highest beat that an FMCW receiver passes, in cycles per sample. */
CHL_INLINE double chl_highest_beat(const chl_radar *radar) {
    return radar->sampling == CHL_SAMPLING_COMPLEX ? 1 : 0.5;
}

/* Pulsed: the sample at which an echo starts. FMCW: its beat, in cycles per sample; and steps
 * likewise. */
CHL_INLINE double chl_place_of(const chl_radar *radar, double range_m) {
    range_m += radar->range_bias_m;
    if (chl_radar_has_tones(radar))
        return range_m *
               (2 * fabs(radar->chirp_rate_hz_per_s) / CHL_LIGHT_M_PER_S / radar->sample_rate_hz);
    return (range_m - radar->near_range_m) * (2 * radar->sample_rate_hz / CHL_LIGHT_M_PER_S);
}

/* Whether anything between the two places reaches the samples. An FMCW receiver's filter is ideal,
 * and steps hear every range.
 */
CHL_INLINE bool chl_is_received(const chl_model *model, double nearest, double furthest) {
    if (model->radar.waveform == CHL_WAVEFORM_FMCW)
        return model->stepped | ((nearest < chl_highest_beat(&model->radar)) & (furthest >= 0));
    return (nearest - model->lead_samples <= model->samples - 1) &
           (furthest - model->lead_samples + model->pulse_samples > 0);
}

/* Sample k of a pulsed echo is amplitude * pulse(k - at), and of an FMCW one amplitude * exp(j 2 pi
 * at k). The amplitude is zero if nothing is received. */
typedef struct chl_echo {
    double at;
    chl_cf32 amplitude;
} chl_echo;

CHL_INLINE bool chl_is_silent(chl_echo echo) {
    return echo.amplitude.re == 0 && echo.amplitude.im == 0;
}

/* In turns: at the first sample, and from each to the next. */
typedef struct chl_tone {
    double phase, step;
} chl_tone;

/* With motion, the delay changes at a steady rate about the middle sample. That shifts the beat by
 * the Doppler frequency, and bends its phase a little; the tone has the mean of that bend. */
CHL_INLINE chl_tone chl_beat_of(const chl_model *model, chl_ramp ramp, double delay_s,
                                double rate_m_per_s) {
    const chl_radar *radar = &model->radar;
    const double rate = ramp.rate_hz_per_s;
    chl_tone tone = {delay_s * (ramp.start_hz + rate * (radar->adc_start_s - delay_s / 2)),
                     delay_s * (rate / radar->sample_rate_hz)};
    if (!chl_moves_in_ramp(model))
        return tone;
    const double stretch = rate_m_per_s * (2 / CHL_LIGHT_M_PER_S);
    const double doppler_hz = stretch * (ramp.start_hz + rate * (model->middle_s - delay_s));
    tone.phase += stretch * rate * radar->pulse_s * radar->pulse_s / 12 -
                  doppler_hz * (model->middle_s - radar->adc_start_s);
    tone.step = chl_wrap(tone.step + doppler_hz / radar->sample_rate_hz, 1);
    return tone;
}

/* `drift_m` is added to the range for the carrier's phase alone. */
CHL_INLINE chl_echo chl_echo_of(const chl_model *model, const chl_look *look, chl_trip trip,
                                chl_cf32 amplitude, double drift_m) {
    const chl_radar *radar = &model->radar;
    const double place = chl_place_of(radar, trip.range_m);
    const double delay_s = (trip.range_m + radar->range_bias_m) * (2 / CHL_LIGHT_M_PER_S);
    const double drift_turns = drift_m * (2 / CHL_LIGHT_M_PER_S) * radar->carrier_hz;
    chl_echo echo = {place - model->lead_samples, {0, 0}};
    const float strength =
        (chl_is_received(model, place, place) ? 1.F : 0.F) * trip.pattern * trip.loss;
    double turns = -delay_s * radar->carrier_hz - drift_turns;
    if (radar->waveform == CHL_WAVEFORM_FMCW && model->stepped) {
        turns = -delay_s * radar->start_hz - drift_turns;
        echo.at = chl_wrap(-delay_s * radar->step_hz, 1);
    } else if (radar->waveform == CHL_WAVEFORM_FMCW) {
        const chl_tone beat = chl_beat_of(model, look->ramp, delay_s, trip.rate_m_per_s);
        turns = beat.phase + drift_turns;
        echo.at = beat.step;
    }
    echo.amplitude = chl_cf32_product(chl_cf32_times(strength, amplitude), chl_turned(turns));
    return echo;
}

/* The leg of a target that holds at `time_s`, moved on to that time. Returns whether it exists. */
CHL_INLINE bool chl_target_at(const chl_target *target, const chl_leg *legs, double time_s,
                              chl_leg *now) {
    if (target->period_s > 0)
        time_s -= target->period_s * floor(time_s / target->period_s);
    const chl_leg *leg = legs + target->first_leg;
    for (int32_t count = target->leg_count; count > 1; count -= count / 2)
        if (leg[count / 2].time_s <= time_s)
            leg += count / 2;
    *now = *leg;
    now->position_m = chl_vector_step(leg->position_m, time_s - leg->time_s, leg->velocity_m_per_s);
    return time_s >= target->appear_s && time_s < target->vanish_s;
}

/* Swerling's cases 1 and 2 have an exponential power; 3 and 4 have the mean of two such. */
CHL_INLINE chl_cf32 chl_fluctuation(const chl_model *model, int32_t swerling, int32_t target,
                                    int64_t pulse) {
    if (!swerling)
        return chl_cf32_of(1, 0);
    const int64_t when = swerling % 2 ? pulse / model->radar.loops : pulse;
    const chl_bits bits = chl_draw(model->seed, CHL_DRAW_SWERLING, when, (uint32_t)target, 0);
    const float power = chl_exponential(bits.a);
    return chl_random_phase(swerling <= 2 ? power : (power + chl_exponential(bits.c)) / 2, bits.b);
}

CHL_INLINE chl_echo chl_target_echo(const chl_model *model, const chl_look *look, int32_t index) {
    const chl_target *target = &model->targets[index];
    chl_leg now;
    const bool exists = chl_target_at(target, model->legs, look->time_s, &now);
    const chl_cf32 mean =
        chl_cf32_times(exists ? (float)sqrt(target->rcs_m2) : 0.F,
                       chl_cf32_product(look->gain, chl_turned(target->phase / (2 * CHL_PI))));
    return chl_echo_of(
        model, look, chl_trip_to(model, look, now.position_m, now.velocity_m_per_s),
        chl_cf32_product(mean, chl_fluctuation(model, target->swerling, index, look->pulse)), 0);
}

CHL_INLINE chl_echo chl_point_echo(const chl_model *model, const chl_look *look,
                                   chl_body_point point) {
    return chl_echo_of(model, look,
                       chl_trip_to(model, look, point.position_m, point.velocity_m_per_s),
                       chl_cf32_product(look->gain, point.amplitude), 0);
}

CHL_INLINE chl_echo chl_body_echo(const chl_model *model, const chl_look *look, int32_t index) {
    const chl_body_point *point = &look->body_points[index];
    const chl_echo none = {0, point->amplitude};
    return chl_is_silent(none) ? none : chl_point_echo(model, look, *point);
}

CHL_INLINE chl_echo chl_ground_echo(const chl_model *model, const chl_look *look,
                                    const chl_patch *patch, chl_grain scatterer) {
    const chl_vector at_rest = {0, 0, 0};
    const chl_vector position_m = {patch->centre_m.x + scatterer.x_m,
                                   patch->centre_m.y + scatterer.y_m, patch->centre_m.z};
    return chl_echo_of(model, look, chl_trip_to(model, look, position_m, at_rest),
                       chl_cf32_product(look->gain, scatterer.amplitude),
                       scatterer.speed_m_per_s * look->time_s);
}

/* Whether a sphere about the end of `way` may reach into the beam. Within it, the sine of an angle
 * changes by less than radius / (range - radius). */
CHL_INLINE bool chl_beam_may_reach(const chl_beam *beam, const chl_axes *axes, const chl_way *way,
                                   double radius_m) {
    if (beam->pattern == CHL_PATTERN_ISOTROPIC || way->range_m <= 2 * radius_m)
        return true;
    if (chl_vector_dot(way->offset_m, axes->forward) < -radius_m)
        return false;
    if (beam->pattern != CHL_PATTERN_FLAT && beam->pattern != CHL_PATTERN_MAIN_LOBE)
        return true;
    const double edge = beam->pattern == CHL_PATTERN_FLAT ? 1 : 2 / CHL_SINC_WIDTH;
    const double slack = radius_m / (way->range_m - radius_m);
    return (fabs(chl_vector_dot(way->offset_m, axes->left)) / way->range_m - slack) *
                   beam->per_azimuth <=
               edge &&
           (fabs(chl_vector_dot(way->offset_m, axes->up)) / way->range_m - slack) *
                   beam->per_elevation <=
               edge;
}

/* False only if none of the patch's scatterers can be received. */
CHL_INLINE bool chl_patch_may_echo(const chl_model *model, const chl_look *look,
                                   const chl_patch *patch) {
    const chl_vector at_rest = {0, 0, 0};
    const chl_way out = chl_way_to(&look->transmitter, patch->centre_m, at_rest);
    const chl_way back = chl_way_to(&look->receiver, patch->centre_m, at_rest);
    const double range_m = (out.range_m + back.range_m) / 2;
    const double speeds =
        chl_vector_length(out.velocity_m_per_s) + chl_vector_length(back.velocity_m_per_s);
    const double radius_m =
        patch->radius_m +
        ((range_m + patch->radius_m) / CHL_LIGHT_M_PER_S + model->middle_s) * speeds;
    return chl_is_received(model, chl_place_of(&model->radar, range_m - radius_m),
                           chl_place_of(&model->radar, range_m + radius_m)) &&
           chl_beam_may_reach(&model->transmit_beam, &look->transmit_axes, &out, radius_m) &&
           chl_beam_may_reach(&model->receive_beam, &look->receive_axes, &back, radius_m);
}

/* The linear chirp at x samples from its start, without its edges. */
CHL_INLINE chl_cf32 chl_chirp_value(const chl_model *model, double x) {
    const double from_middle = x - model->pulse_samples / 2;
    return chl_turned(model->pulse_rate / 2 * from_middle * from_middle);
}

/* The pulse at x samples from its start, for 0 <= x < pulse_samples. */
CHL_INLINE chl_cf32 chl_pulse_value(const chl_model *model, double x) {
    if (model->radar.waveform == CHL_WAVEFORM_LFM)
        return chl_chirp_value(model, x);
    const double entry = x * model->pulse_rate;
    const chl_cf32 *at = model->pulse + (int64_t)entry; /* the table has one entry to spare */
    if (model->radar.waveform == CHL_WAVEFORM_CODE)
        return *at;
    const float part = (float)(entry - floor(entry));
    return chl_cf32_of(at[0].re + part * (at[1].re - at[0].re),
                       at[0].im + part * (at[1].im - at[0].im));
}

/* The samples [first, end) that an echo reaches. */
typedef struct chl_span {
    int32_t first, end;
} chl_span;

CHL_INLINE chl_span chl_span_of(const chl_model *model, chl_echo echo) {
    chl_span span = {0, chl_is_silent(echo) ? 0 : model->samples};
    if (span.end && model->radar.waveform != CHL_WAVEFORM_FMCW) {
        span.first = (int32_t)chl_larger(ceil(echo.at), 0.0);
        span.end = (int32_t)fmin(ceil(echo.at + model->pulse_samples), (double)model->samples);
    }
    return span;
}

#endif
