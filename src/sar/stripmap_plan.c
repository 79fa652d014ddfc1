/* Chooses the image's grid, and transforms long enough that nothing wraps around. */
#include "core/angle.h"
#include "core/report.h"
#include "device/fft.h"
#include "dsp/sinc.h"
#include "sar/stripmap_model.h"

#define MAX_LENGTH ((int64_t)1 << 24)

/* The Doppler band's edges roll off over this part of it, and the filter's response then dies out
 * within about ROLL_OFF_CELLS resolution cells of its ends. */
#define ROLL_OFF 0.0125
#define ROLL_OFF_CELLS 64

/* The quadratic phase, at the edge of the chirp's band, that coupling may leave at the end of a
 * segment. It raises the first sidelobe by 0.05 dB. */
#define COUPLING_TOLERANCE_RAD 0.15

/* Approximations that leave more than this at the band's edge raise the sidelobes visibly. */
#define WARNED_PHASE_ERROR_RAD (CHL_PI / 4)

static double beam_centre_s(const chl_stripmap *plan, double range_m) {
    return chl_time_to_closest_s(&plan->radar, plan->radar.doppler_centroid_hz, range_m);
}

static double far_range_m(const chl_stripmap *plan) {
    return chl_column_range_m(plan, (double)plan->columns - 1);
}

/* Column j holds the points whose echo is centred on sample j as the beam's centre passes them.
 * Under squint their closest approach comes earlier or later with range, so the lit ground is a
 * parallelogram, and the image has the extra rows to hold it. */
static chl_status plan_grid(chl_stripmap *plan, chl_error *error) {
    const chl_radar *radar = &plan->radar;
    const double step_m = chl_sample_step_m(radar), first_m = chl_first_centre_m(radar);
    const double cosine = chl_squint_cosine(radar, radar->doppler_centroid_hz);
    const double behind = fmax(0, ceil(1 - first_m / step_m)); /* columns at no positive range */
    plan->columns = plan->samples - (int64_t)behind;
    if (plan->columns < 1)
        return chl_fail(error, CHL_INVALID,
                        "all %ld samples come before the middle of the pulse has left; check "
                        "near_range_m and pulse_s",
                        (long)plan->samples);
    const double near_m = first_m + behind * step_m;
    /* Squint shortens a sample's share of closest range, and widens the image's band to match.
     * While that is negligible, keep the samples' own grid, moved by whole samples. */
    const bool own_grid = cosine > 0.999;
    plan->grid.first_range_m =
        own_grid ? near_m - step_m * round((1 - cosine) * near_m / step_m) : cosine * near_m;
    plan->grid.range_step_m = own_grid ? step_m : cosine * step_m;

    const double near_s = beam_centre_s(plan, plan->grid.first_range_m);
    const double far_s = beam_centre_s(plan, far_range_m(plan));
    plan->grid.time_step_s = 1 / radar->prf_hz;
    plan->grid.first_time_s = round(fmin(near_s, far_s) * radar->prf_hz) / radar->prf_hz + 0.0;
    plan->region.extra = llround(fabs(far_s - near_s) * radar->prf_hz);
    plan->rows = plan->pulses == CHL_ENDLESS ? CHL_ENDLESS : plan->pulses + plan->region.extra;
    return CHL_OK;
}

/* The Doppler frequency at which a point at `range_m` is `lag_s` ahead of the beam's centre. */
static double doppler_at_lag_hz(const chl_stripmap *plan, double range_m, double lag_s) {
    const chl_radar *radar = &plan->radar;
    const double tangent = tan(asin(chl_squint_sine(radar, radar->doppler_centroid_hz))) +
                           lag_s * radar->speed_m_per_s / range_m;
    return chl_max_doppler_hz(radar) * sin(atan(tangent));
}

/* The low end of the chirp meets a Doppler frequency at a larger squint than the carrier does.
 * This is how much further along the track that is, at far range. */
static double spread_s(const chl_stripmap *plan, double doppler_hz) {
    const chl_radar *radar = &plan->radar;
    const double lowest = 1 - chl_bandwidth_hz(radar) / (2 * radar->carrier_hz);
    const double widest_hz =
        fmin(fabs(doppler_hz) / lowest, CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(radar));
    return fabs(chl_time_to_closest_s(radar, widest_hz, far_range_m(plan)) -
                chl_time_to_closest_s(radar, fabs(doppler_hz), far_range_m(plan)));
}

static void plan_doppler_band(chl_stripmap *plan) {
    const chl_radar *radar = &plan->radar;
    const double centroid_hz = radar->doppler_centroid_hz;
    const double width_hz = fmin(radar->doppler_bandwidth_hz, radar->prf_hz); /* fmin skips NAN */
    const double stop_hz = fmin(width_hz * (1 + ROLL_OFF), radar->prf_hz) / 2;
    plan->doppler_band = (chl_band){width_hz, stop_hz - ROLL_OFF * width_hz, stop_hz};

    /* A filter longer than the data gains nothing, and a high PRF can make it many times longer.
     * Three Fresnel zones keep its cut end away from the data. */
    const double fresnel_s =
        1 / sqrt(chl_doppler_rate_hz_per_s(radar, centroid_hz, far_range_m(plan)));
    plan->max_lag_s =
        (double)plan->pulses / radar->prf_hz + 3 * fresnel_s + spread_s(plan, centroid_hz);

    const double limit_hz = CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(radar);
    const double near_m = plan->grid.first_range_m;
    plan->low_hz = fmax(fmax(centroid_hz - stop_hz, -limit_hz),
                        doppler_at_lag_hz(plan, near_m, -plan->max_lag_s));
    plan->high_hz = fmin(fmin(centroid_hz + stop_hz, limit_hz),
                         doppler_at_lag_hz(plan, near_m, plan->max_lag_s));
}

/* The pulses between the beam's centre and the end of the filter at `edge_hz`, at far range. */
static double half_aperture(const chl_stripmap *plan, double edge_hz) {
    const double far_m = far_range_m(plan);
    const double lag_s =
        fabs(chl_time_to_closest_s(&plan->radar, edge_hz, far_m) - beam_centre_s(plan, far_m));
    const double reached_hz =
        lag_s < plan->max_lag_s
            ? edge_hz
            : doppler_at_lag_hz(
                  plan, far_m,
                  copysign(plan->max_lag_s, edge_hz - plan->radar.doppler_centroid_hz));
    return (fmin(lag_s, plan->max_lag_s) + spread_s(plan, reached_hz)) * plan->radar.prf_hz;
}

static chl_status plan_blocks(chl_stripmap *plan, int64_t length, chl_error *error) {
    const double guard = fmin(ROLL_OFF_CELLS * plan->radar.prf_hz / plan->doppler_band.width,
                              (double)plan->pulses + ROLL_OFF_CELLS);
    chl_region *region = &plan->region;
    region->before = region->extra + (int64_t)ceil(half_aperture(plan, plan->high_hz) + guard);
    region->after = (int64_t)ceil(half_aperture(plan, plan->low_hz) + guard);

    if (length == CHL_STREAM_BLOCK)
        length = chl_fft_length(2 * (region->before + region->after));

    /* In one block, what spills over either end can share the same zeros. */
    const int64_t whole =
        plan->pulses == CHL_ENDLESS
            ? CHL_ENDLESS
            : chl_fft_length(chl_max(plan->pulses + region->before, plan->rows + region->after));
    const bool one_block = !length || length >= whole;
    if (one_block && whole == CHL_ENDLESS)
        return chl_fail(error, CHL_INVALID, "an endless stream cannot be one block");
    plan->azimuth_length = one_block ? whole : length;
    region->hop = one_block ? plan->rows : length - region->before - region->after;
    if (region->hop < 1)
        return chl_fail(error, CHL_INVALID, "a block of %ld pulses is within its overlap of %ld",
                        (long)length, (long)(region->before + region->after));
    return CHL_OK;
}

/* What the range transform must allow for, over all Doppler rows. */
typedef struct extremes {
    double stretch;                 /* the largest */
    double first_index, last_index; /* of the samples on which pixels are centred */
    double delay[3];                /* the filter's largest terms in nu to nu^3, in samples */
    /* Root mean squares over the rows, at the edge of the chirp's band: */
    double coupling_rad_per_column; /* quadratic phase, per column from the segment's middle */
    double shift_per_column;        /* of chirp scaling's spectrum, in cycles per sample */
    double fifth_order_rad;         /* the first term that the filter leaves out */
} extremes;

static extremes find_extremes(const chl_stripmap *plan) {
    enum { STEPS = 64 };
    const double edge = chl_stripmap_occupancy(plan) / 2;
    extremes found = {.stretch = 1, .delay = {1 / fabs(chl_chirp_rate_per_sample(&plan->radar))}};
    for (int step = 0; step <= STEPS; step++) {
        const chl_doppler_row row =
            chl_doppler_row_at(plan, plan->low_hz + (plan->high_hz - plan->low_hz) * step / STEPS);
        const double range_m = chl_column_range_m(plan, (double)row.columns);
        found.stretch = fmax(found.stretch, row.stretch);
        found.first_index = fmin(found.first_index, row.first_index);
        found.last_index =
            fmax(found.last_index, row.first_index + row.stretch * (double)row.columns);
        found.delay[0] = fmax(found.delay[0], fabs(chl_inverse_rate(plan, &row, range_m)));
        found.delay[1] = fmax(found.delay[1], 3 * fabs(row.coupling[1]) * range_m);
        found.delay[2] = fmax(found.delay[2], 4 * fabs(row.coupling[2]) * range_m);

        const double mean = 1 / sqrt(STEPS + 1);
        const double coupling =
            2 * CHL_PI * row.coupling[0] * plan->grid.range_step_m * edge * edge;
        const double shift = chl_coupled_rate(plan, &row, range_m) * (row.stretch - 1);
        const double fifth = 2 * CHL_PI * row.coupling[3] * range_m * pow(edge, 5);
        found.coupling_rad_per_column = hypot(found.coupling_rad_per_column, mean * coupling);
        found.shift_per_column = hypot(found.shift_per_column, mean * shift);
        found.fifth_order_rad = hypot(found.fifth_order_rad, mean * fifth);
    }
    /* The shift grows about linearly across the band, so the outermost row's is root 3 times this.
     */
    found.shift_per_column *= plan->algorithm == CHL_CSA ? 1.7 : 0;
    return found;
}

/* `shift` is how far chirp scaling may move the band. */
static void plan_range_band(chl_stripmap *plan, const extremes *limits, double shift) {
    const double width = fmin(chl_stripmap_occupancy(plan), 1);
    double stop = width * 0.51, roll_off = width * 0.02;
    if (plan->window.kind == CHL_WINDOW_NONE) {
        /* The chirp's spectrum fades over a Fresnel zone about its nominal edge. Ending a little
         * outside that edge keeps the sinc's width, and admits no more noise than need be. */
        const double zone = sqrt(fabs(chl_chirp_rate_per_sample(&plan->radar)));
        stop = width / 2 + shift + 0.7 * zone;
        roll_off = fmax(fmin(0.8 * zone, (1 - width) / 2), 0.01);
    }
    stop = fmin(stop, 0.5);
    plan->range_band = (chl_band){width, stop - roll_off, stop};

    enum { STEPS = 256, GUARD_SAMPLES = 24 };
    for (int step = 0; step < STEPS; step++) {
        const double x = (step + 0.5) / STEPS - 0.5;
        plan->mean_square_frequency += chl_window_at(&plan->window, x) * pow(x * width, 2) / STEPS;
    }
    const double *delay = limits->delay;
    const double pulse = plan->radar.pulse_s * plan->radar.sample_rate_hz;
    plan->reach = fmin(stop * (delay[0] + stop * (delay[1] + stop * delay[2])),
                       pulse + (double)plan->samples) +
                  GUARD_SAMPLES / width;
}

/* Picks the cheapest way to cover a row with segments of at most `widest` columns. */
static void plan_segments(chl_stripmap *plan, const extremes *limits, double widest) {
    const double columns = (double)plan->columns, ends = 2 * plan->reach + 2;
    /* As in azimuth, a single segment needs its zeros only once. */
    const double whole = fmax(
        fmax(limits->last_index, (double)plan->samples - limits->first_index) + plan->reach + 2,
        limits->stretch * columns + CHL_SINC_TAPS + 2);
    double best = INFINITY;
    for (int64_t length = chl_fft_length(1); length <= CHL_USUAL_RANGE_LENGTH || isinf(best);
         length = chl_fft_length(length + 1)) {
        const double n = (double)length;
        const bool single = n >= whole && columns <= widest;
        const double width = single ? columns : floor(fmin((n - ends) / limits->stretch, widest));
        if (width < fmin(fmin(n / 8, floor(widest)), columns))
            continue;
        const double segments = ceil(columns / width);
        /* Setting a segment up costs about as much as 300 samples, and several cannot work in
         * place. */
        const double cost = segments * (n + 300) * (log2(n) + 8) * (segments > 1 ? 1.25 : 1);
        if (cost < best) {
            best = cost;
            plan->range_length = length;
            plan->segments = (int64_t)segments;
        }
    }
    plan->segment_columns = chl_ceil_div(plan->columns, plan->segments);
}

/* How far chirp scaling may move the band, in cycles per sample. */
static double max_shift(const chl_stripmap *plan) {
    const double width = chl_stripmap_occupancy(plan);
    return fmax(0.01 * width, fmin((1 - width) / 2, 0.04 * width));
}

/* A filter is exact only at its segment's middle, so heavy squint calls for narrow segments. */
static double accurate_columns(const chl_stripmap *plan, const extremes *limits) {
    return 2 * fmin(COUPLING_TOLERANCE_RAD / limits->coupling_rad_per_column,
                    max_shift(plan) / limits->shift_per_column);
}

static void plan_range(chl_stripmap *plan) {
    const extremes limits = find_extremes(plan);
    plan_range_band(plan, &limits,
                    fmin(limits.shift_per_column * (double)plan->columns / 2, max_shift(plan)));
    /* Narrower than this, overlap would be nearly all of the work. */
    plan_segments(plan, &limits, fmax(accurate_columns(plan, &limits), fmax(16, plan->reach / 8)));
}

void chl_stripmap_review(const chl_stripmap *plan, double beam_hz, chl_report *report) {
    chl_stripmap lit = *plan;
    lit.low_hz = fmax(plan->low_hz, plan->radar.doppler_centroid_hz - beam_hz / 2);
    lit.high_hz = fmin(plan->high_hz, plan->radar.doppler_centroid_hz + beam_hz / 2);
    const extremes limits = find_extremes(&lit);
    const double error_rad = limits.fifth_order_rad + COUPLING_TOLERANCE_RAD *
                                                          (double)plan->segment_columns /
                                                          accurate_columns(&lit, &limits);
    if (error_rad > WARNED_PHASE_ERROR_RAD)
        chl_warn(report,
                 "at this squint and bandwidth, the algorithm's approximations leave about %.0f "
                 "degrees of phase error at the edges of the band%s",
                 chl_degrees(error_rad),
                 plan->algorithm == CHL_CSA ? "; --algorithm rda may do better" : "");
}

static chl_status remove_padding(chl_stripmap *plan, chl_error *error) {
    if (plan->pulses != chl_fft_length(plan->pulses) ||
        plan->samples != chl_fft_length(plan->samples))
        return chl_fail(error, CHL_INVALID,
                        "a transform's sides are 4, 5 or 6 times a power of two, such as %ld",
                        (long)chl_fft_length(chl_max(plan->pulses, plan->samples)));
    plan->rows = plan->azimuth_length = plan->pulses;
    plan->region = (chl_region){.hop = plan->pulses};
    plan->range_length = plan->samples;
    plan->reach = (double)plan->samples;
    plan->segments = 1;
    plan->segment_columns = plan->columns;
    return CHL_OK;
}

chl_status chl_stripmap_plan(const chl_focus_config *config, const chl_port *in, chl_stripmap *plan,
                             chl_error *error) {
    const chl_array *echoes = &in->fields[CHL_FIELD_SAMPLES];
    if (!in->radar || echoes->channels != 1 || !chl_type_is_complex(echoes->type))
        return chl_fail(error, CHL_INVALID,
                        "focusing needs one channel of a radar's complex echoes");
    if (!(fabs(chl_squint_sine(in->radar, in->radar->doppler_centroid_hz)) < CHL_MAX_SQUINT_SINE))
        return chl_fail(error, CHL_INVALID, "focusing needs a doppler_centroid_hz within +-%g",
                        CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(in->radar));
    *plan = (chl_stripmap){.radar = *in->radar,
                           .algorithm = config->algorithm,
                           .bias = config->bias,
                           .type = echoes->type,
                           .pulses = in->length,
                           .samples = echoes->columns};
    CHL_TRY(chl_window_parse(config->window, &plan->window, error));
    CHL_TRY(plan_grid(plan, error));
    plan_doppler_band(plan);
    CHL_TRY(plan_blocks(plan, config->azimuth_length, error));
    plan_range(plan);
    if (config->unpadded)
        return remove_padding(plan, error);
    if (plan->range_length > MAX_LENGTH || plan->samples > MAX_LENGTH ||
        plan->region.before + plan->region.after > MAX_LENGTH)
        return chl_fail(error, CHL_INVALID,
                        "rows of %ld samples and an aperture of %ld pulses: the limit is %ld each; "
                        "a smaller doppler_bandwidth_hz shortens the aperture",
                        (long)chl_max(plan->range_length, plan->samples),
                        (long)(plan->region.before + plan->region.after), (long)MAX_LENGTH);
    return CHL_OK;
}

void chl_stripmap_margins(const chl_stripmap *plan, double beam_hz, int64_t margins[static 4]) {
    const chl_radar *radar = &plan->radar;
    const double half_hz = fmin(beam_hz, plan->doppler_band.width) / 2;
    const double limit_hz = CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(radar);
    const double low_hz = fmax(radar->doppler_centroid_hz - half_hz, -limit_hz);
    const double high_hz = fmin(radar->doppler_centroid_hz + half_hz, limit_hz);

    /* An echo is earliest nearest to zero Doppler, and latest furthest from it. */
    const chl_doppler_row earliest = chl_doppler_row_at(plan, fmax(low_hz, fmin(high_hz, 0)));
    const chl_doppler_row latest = chl_doppler_row_at(plan, fmax(-low_hz, high_hz));
    const double half_pulse = radar->pulse_s * radar->sample_rate_hz / 2;
    const double last = ((double)plan->samples - half_pulse - latest.first_index) / latest.stretch;
    int64_t columns[2];
    columns[0] = chl_clamp(llround((half_pulse - earliest.first_index) / earliest.stretch), 0,
                           plan->columns);
    columns[1] = chl_clamp((int64_t)floor(last) + 1, columns[0], plan->columns);

    double first_s = -INFINITY, last_s = INFINITY;
    for (int side = 0; side < 2; side++) {
        const double range_m = chl_column_range_m(plan, (double)columns[side]);
        first_s = fmax(first_s, chl_time_to_closest_s(radar, high_hz, range_m));
        last_s = fmin(last_s, chl_time_to_closest_s(radar, low_hz, range_m));
    }
    const double first_row = ceil((first_s - plan->grid.first_time_s) * radar->prf_hz);
    const double last_shift = floor((last_s - plan->grid.first_time_s) * radar->prf_hz);
    margins[0] = chl_max((int64_t)first_row, 0);
    margins[1] = chl_max(plan->region.extra - (int64_t)last_shift, 0);
    margins[2] = columns[0];
    margins[3] = plan->columns - columns[1];
}

void chl_stripmap_valid(const chl_stripmap *plan, double beam_hz, int64_t valid[static 4]) {
    chl_stripmap_margins(plan, beam_hz, valid);
    valid[0] = chl_min(valid[0], plan->rows);
    valid[1] = chl_max(plan->rows - valid[1], valid[0]);
    valid[3] = plan->columns - valid[3];
}
