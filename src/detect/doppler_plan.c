/* The planning that maps, cubes and spectrograms share. */
#include "detect/doppler_plan.h"

#include "device/fft.h"
#include "dsp/description.h"
#include "radar/physics.h"

#include <inttypes.h>

chl_status chl_doppler_check_profiles(const chl_port *in, chl_error *error) {
    const chl_type type = in->fields[CHL_FIELD_SAMPLES].type;
    if (!in->radar)
        return chl_fail(error, CHL_INVALID,
                        "expected a radar's range profiles; give their source a radar file");
    if (in->content != CHL_CONTENT_SAMPLES)
        return chl_fail(error, CHL_INVALID,
                        "expected range profiles, found what a Doppler transform has already made "
                        "of them; link it to compress");
    if (!json_is_true(json_object_get(in->description, CHL_KEY_COMPRESSED)))
        return chl_fail(error, CHL_INVALID,
                        "expected range profiles, found raw echoes; put compress before it");
    if (type != CHL_CF32)
        return chl_fail(error, CHL_INVALID, "expected profiles of cf32, found %s",
                        chl_type_name(type));
    return CHL_OK;
}

/* The other columns are negative beats, or see only the start of their echoes. */
static int64_t count_real_ranges(const chl_port *in) {
    const int64_t columns = in->fields[CHL_FIELD_SAMPLES].columns;
    if (in->radar->waveform == CHL_WAVEFORM_FMCW)
        return in->radar->sampling == CHL_SAMPLING_COMPLEX ? columns : chl_ceil_div(columns, 2);
    const int64_t partial = chl_description_margin(in->description, 3);
    return partial > 0 && partial < columns ? columns - partial : columns;
}

static chl_status check_sizes(const chl_doppler_choice *choice, chl_error *error) {
    const int least =
        1 + (choice->canceller == CHL_CANCEL_MEAN) + chl_canceller_delay(choice->canceller);
    if (choice->loops < least)
        return chl_fail(error, CHL_INVALID,
                        "expected at least %d loops for this canceller, found %" PRId64, least,
                        choice->loops);
    if (choice->loops > CHL_MAX_DOPPLER_BINS)
        return chl_fail(error, CHL_INVALID,
                        "expected at most %d loops in a Doppler transform, found %" PRId64,
                        CHL_MAX_DOPPLER_BINS, choice->loops);
    if (choice->bins && (choice->bins < choice->loops || choice->bins > CHL_MAX_DOPPLER_BINS))
        return chl_fail(error, CHL_INVALID,
                        "%s_bins: expected from the %" PRId64
                        " loops that are transformed to %d, found %" PRId64,
                        choice->prefix, choice->loops, CHL_MAX_DOPPLER_BINS, choice->bins);
    return CHL_OK;
}

static chl_status parse_windows(const chl_port *in, const chl_doppler_choice *choice,
                                chl_spectrum *spectrum, chl_error *error) {
    const char *in_range =
        json_string_value(json_object_get(json_object_get(in->description, "options"), "window"));
    CHL_TRY(chl_window_parse(in_range ? in_range : "none", &spectrum->range_window, error));
    chl_error why; /* it starts with "window: " */
    if (chl_window_parse(choice->window, &spectrum->doppler_window, &why) != CHL_OK)
        return chl_fail(error, CHL_INVALID, "%s_%.400s", choice->prefix, why.message);
    return CHL_OK;
}

chl_status chl_doppler_plan_transform(const chl_port *in, const chl_doppler_choice *choice,
                                      chl_doppler_plan *plan, chl_error *error) {
    CHL_TRY(check_sizes(choice, error));
    const int64_t bins = choice->bins ? choice->bins : choice->loops;
    const int64_t kept = choice->loops - chl_canceller_delay(choice->canceller);
    const int64_t channels = in->fields[CHL_FIELD_SAMPLES].channels;
    *plan = (chl_doppler_plan){
        .spectrum = {.loops = choice->loops,
                     .kept = kept,
                     .channels = channels,
                     .maps = 1,
                     .summed = channels,
                     .bins = bins,
                     .ranges = count_real_ranges(in),
                     .velocity_step_m_per_s =
                         chl_wavelength_m(in->radar) / 2 * in->radar->prf_hz / (double)bins,
                     .canceller = choice->canceller},
        .length = chl_radix_suits(bins) ? bins : chl_fft_length(kept + bins - 1)};
    return parse_windows(in, choice, &plan->spectrum, error);
}

double chl_doppler_operations(const chl_doppler_plan *plan) {
    enum { FFT_PER_LOG2 = 5, PER_PRODUCT = 6 };
    const double length = (double)plan->length;
    const double transforms = plan->length == plan->spectrum.bins ? 1 : 2;
    return length * (transforms * FFT_PER_LOG2 * log2(length) + (transforms + 1) * PER_PRODUCT);
}

/* Halfway from the start of the first pulse or ramp to the start of the last. */
chl_status chl_doppler_describe(const chl_port *in, json_t *used, json_t *description,
                                chl_error *error) {
    json_object_update_missing(used, json_object_get(in->description, "options"));
    int failed = json_object_update(description, (json_t *)in->description);
    failed |= json_object_set_new(description, "options", used);
    json_object_del(description, CHL_KEY_MARGINS); /* they count the profiles' columns */
    return failed ? chl_fail(error, CHL_FAILED, "cannot describe the Doppler transform") : CHL_OK;
}

void chl_doppler_watch_frame(const chl_doppler_plan *plan, const chl_context *context,
                             const chl_frame *in, bool *warned) {
    if (*warned || !chl_rows_of(in) || in->first_row % plan->spectrum.loops == 0)
        return;
    *warned = true;
    chl_context_warn(context, "frames that start within one of the radar's are left out of the "
                              "Doppler transform; leave flush_s unset, or put reframe before it");
}
