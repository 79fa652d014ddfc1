/* The FFT method: echoes go into an oversampled impulse response, which is convolved once.
 *
 * An echo starts u samples before a whole sample m, with 0 <= u < 1. Each sample is cut into
 * `oversampling` parts, and within part q the pulse is taken as linear in u:
 *
 *     pulse(k + u) = mean_q[k] + (u * oversampling - q - 1/2) * slope_q[k]
 *
 * So a line is the sum of 2 * oversampling convolutions at the plain sample rate. That equals
 * convolving at the high rate and decimating without a filter, which aliases the pulse's hard edges
 * just as sampling does. The leading edge falls between parts, and is exact. A chirp's trailing
 * edge is made exact by running on to the end of its part, and taking back any sample that lands
 * there.
 *
 * FMCW is the same with frequency for delay: m is a bin, the "pulse" is exp(j 2 pi k u / length),
 * and the forward transforms already give samples, so no inverse follows.
 *
 * A line's response is 2 * oversampling planes of `length`, each part's mean and then its slope,
 * and one more for the excess: the samples to take back. */
#ifndef CHL_SIM_RESPONSE_H
#define CHL_SIM_RESPONSE_H

#include "sim/echo.h"

typedef struct chl_deposit {
    int32_t index;        /* of the mean; the slope is one `length` further on */
    float offset;         /* the slope's share of the echo's amplitude */
    int32_t excess_index; /* or -1 */
    chl_cf32 excess;
} chl_deposit;

CHL_INLINE int64_t chl_response_planes_size(const chl_model *model) {
    return (int64_t)2 * model->oversampling * model->length;
}

CHL_INLINE int64_t chl_response_size(const chl_model *model) {
    return chl_response_planes_size(model) + model->length;
}

/* For an echo that is not silent. */
CHL_INLINE chl_deposit chl_deposit_of(const chl_model *model, chl_echo echo) {
    const int32_t length = model->length;
    const double start = model->radar.waveform == CHL_WAVEFORM_FMCW ? -echo.at * length : echo.at;
    const double whole = ceil(start), parts = (whole - start) * model->oversampling;
    const int32_t part = (int32_t)chl_min((int32_t)parts, model->oversampling - 1);
    const int32_t place = (int32_t)whole + (whole < 0 ? length : 0);
    chl_deposit deposit = {
        2 * part * length + (place < length ? place : 0), (float)(parts - part) - 0.5F, -1, {0, 0}};
    const double after = ceil(start + model->pulse_samples);
    if (model->radar.waveform == CHL_WAVEFORM_LFM && after < model->samples &&
        (after - whole) * model->oversampling + part + 0.5 <
            model->covered_samples * model->oversampling) {
        deposit.excess_index = (int32_t)after;
        deposit.excess = chl_cf32_product(chl_cf32_times(-1, echo.amplitude),
                                          chl_chirp_value(model, after - start));
    }
    return deposit;
}

#ifndef __CUDACC__
/* Sets the model's length and oversampling, and returns the mean signal-to-error that they give, in
 * dB. The model needs its pulse table. */
double chl_response_plan(chl_model *model, int64_t oversampling);

/* Fills the model's kernels: the means and slopes, transformed and normalised unless it is FMCW.
 * The context needs scratch for two lengths. */
chl_status chl_response_kernels(const chl_model *model, const struct chl_context *context,
                                chl_cf32 *kernels, chl_error *error);
#endif

#endif
