/* Chooses the image's grid, and transforms long enough that nothing wraps around. */
#include "device/fft.h"
#include "sar/stripmap_model.h"

#define MAX_LENGTH ((int64_t)1 << 24)

/* The Doppler band's edges roll off over this part of it, and the filter's response then dies out
 * within ROLL_OFF_CELLS resolution cells of its ends: a raised cosine's has its first null at
 * 1.5 / ROLL_OFF. */
#define ROLL_OFF 0.0125
#define ROLL_OFF_CELLS 128

/* From orbit it is a thousandth or two. */
#define MOST_SPEED_CHANGE 0.02

/* Omega-k's band follows a centroid that moves by more than this part of it, if it must. */
#define LEAST_SKEW 0.05

static double beam_centre_s(const chl_radar *radar, double range_m) {
    return chl_time_to_closest_s(radar, radar->doppler_centroid_hz, range_m);
}

/* Column j holds the points whose echo is centred on sample j as the beam's centre passes them.
 * Under squint their closest approach comes earlier or later with range, so the lit ground is a
 * parallelogram, and the image has the extra rows to hold it. */
static chl_status plan_columns(chl_stripmap *plan, chl_error *error) {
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

    return CHL_OK;
}

static chl_status plan_rows(chl_stripmap *plan, chl_error *error) {
    const double prf_hz = plan->radar.prf_hz;
    double first_s = INFINITY, last_s = -INFINITY;
    for (int node = 0; node < chl_range_nodes(plan); node++) {
        const double range_m = chl_node_range_m(plan, node);
        const chl_radar local = chl_radar_at(plan, range_m);
        if (!(fabs(local.speed_m_per_s / plan->radar.speed_m_per_s - 1) < MOST_SPEED_CHANGE))
            return chl_fail(error, CHL_INVALID,
                            "the speed's slope takes it from %g m/s to %g m/s at a range of %.0f "
                            "m; expected a change of under %.0f%%",
                            plan->radar.speed_m_per_s, local.speed_m_per_s, range_m,
                            100 * MOST_SPEED_CHANGE);
        if (!(fabs(chl_squint_sine(&local, local.doppler_centroid_hz)) < CHL_MAX_SQUINT_SINE))
            return chl_fail(error, CHL_INVALID,
                            "the Doppler centroid's slope takes it to %g Hz at a range of %.0f m; "
                            "expected it within +-%g",
                            local.doppler_centroid_hz, range_m,
                            CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(&local));
        first_s = fmin(first_s, beam_centre_s(&local, range_m));
        last_s = fmax(last_s, beam_centre_s(&local, range_m));
    }
    plan->grid.time_step_s = 1 / prf_hz;
    plan->grid.first_time_s = round(first_s * prf_hz) / prf_hz + 0.0;
    plan->region.extra = llround((last_s - first_s) * prf_hz);
    plan->rows = plan->pulses == CHL_ENDLESS ? CHL_ENDLESS : plan->pulses + plan->region.extra;
    return CHL_OK;
}

/* The Doppler frequency at which a point at `range_m` is `lag_s` ahead of the beam's centre. */
static double doppler_at_lag_hz(const chl_radar *radar, double range_m, double lag_s) {
    const double tangent = tan(asin(chl_squint_sine(radar, radar->doppler_centroid_hz))) +
                           lag_s * radar->speed_m_per_s / range_m;
    return chl_max_doppler_hz(radar) * sin(atan(tangent));
}

/* The chirp's lowest frequency, over the carrier. */
static double lowest_part(const chl_radar *radar) {
    return 1 - chl_bandwidth_hz(radar) / (2 * radar->carrier_hz);
}

/* The low end of the chirp meets a Doppler frequency at a larger squint than the carrier does.
 * This is how much further along the track that is. */
static double spread_s(const chl_radar *radar, double range_m, double doppler_hz) {
    const double widest_hz = fmin(fabs(doppler_hz) / lowest_part(radar),
                                  CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(radar));
    return fabs(chl_time_to_closest_s(radar, widest_hz, range_m) -
                chl_time_to_closest_s(radar, fabs(doppler_hz), range_m));
}

static void plan_doppler_band(chl_stripmap *plan, double beam_hz) {
    const chl_radar *radar = &plan->radar;
    const double width_hz = fmin(radar->doppler_bandwidth_hz, radar->prf_hz); /* fmin skips NAN */
    const double stop_hz = fmin(width_hz * (1 + ROLL_OFF), radar->prf_hz) / 2;
    plan->doppler_band = (chl_band){width_hz, stop_hz - ROLL_OFF * width_hz, stop_hz};
    const double skew_hz = 2 * fabs(radar->doppler_centroid_hz) * (1 - lowest_part(radar));
    plan->skewed = plan->algorithm == CHL_OMEGA_K && skew_hz > LEAST_SKEW * width_hz &&
                   !(beam_hz > 0 && beam_hz + skew_hz < width_hz);

    /* A filter longer than the data gains nothing, and a high PRF can make it many times longer.
     * Three Fresnel zones keep its end away from the data, and it fades over two of them. */
    const double far_m = chl_column_range_m(plan, (double)plan->columns - 1);
    const chl_radar far = chl_radar_at(plan, far_m);
    const double fresnel_s =
        1 / sqrt(chl_doppler_rate_hz_per_s(&far, far.doppler_centroid_hz, far_m));
    plan->lag_roll_off_s = 2 * fresnel_s;
    plan->max_lag_s = (double)plan->pulses / radar->prf_hz + 3 * fresnel_s +
                      spread_s(&far, far_m, far.doppler_centroid_hz);

    double limit_hz = INFINITY;
    plan->low_hz = INFINITY;
    plan->high_hz = -INFINITY;
    for (int node = 0; node < chl_range_nodes(plan); node++) {
        const double range_m = chl_node_range_m(plan, node);
        const chl_radar local = chl_radar_at(plan, range_m);
        limit_hz = fmin(limit_hz, CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(&local));
        plan->low_hz =
            fmin(plan->low_hz, fmax(local.doppler_centroid_hz - stop_hz,
                                    doppler_at_lag_hz(&local, range_m, -plan->max_lag_s)));
        plan->high_hz =
            fmax(plan->high_hz, fmin(local.doppler_centroid_hz + stop_hz,
                                     doppler_at_lag_hz(&local, range_m, plan->max_lag_s)));
    }
    plan->low_hz = fmax(plan->low_hz, -limit_hz);
    plan->high_hz = fmin(plan->high_hz, limit_hz);
}

/* The time between the beam's centre and the end of the filter at the band's upper edge, or for a
 * `side` of -1 at its lower. */
static double half_aperture_s(const chl_stripmap *plan, const chl_radar *radar, double range_m,
                              int side) {
    const double half_hz = plan->doppler_band.stop / (plan->skewed ? lowest_part(radar) : 1);
    const double limit_hz = CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(radar);
    const double edge_hz = fmax(
        plan->skewed ? -limit_hz : plan->low_hz,
        fmin(radar->doppler_centroid_hz + side * half_hz, plan->skewed ? limit_hz : plan->high_hz));
    const double lag_s =
        fabs(chl_time_to_closest_s(radar, edge_hz, range_m) - beam_centre_s(radar, range_m));
    if (plan->skewed)
        return lag_s;
    const double reached_hz = lag_s < plan->max_lag_s
                                  ? edge_hz
                                  : doppler_at_lag_hz(radar, range_m, side * plan->max_lag_s);
    return fmin(lag_s, plan->max_lag_s) + spread_s(radar, range_m, reached_hz);
}

/* The most pulses that this is at any range. */
static double half_aperture(const chl_stripmap *plan, int side) {
    double longest_s = 0;
    for (int node = 0; node < chl_range_nodes(plan); node++) {
        const double range_m = chl_node_range_m(plan, node);
        const chl_radar local = chl_radar_at(plan, range_m);
        longest_s = fmax(longest_s, half_aperture_s(plan, &local, range_m, side));
    }
    return longest_s * plan->radar.prf_hz;
}

static chl_status plan_blocks(chl_stripmap *plan, int64_t length, chl_error *error) {
    const double guard = fmin(ROLL_OFF_CELLS * plan->radar.prf_hz / plan->doppler_band.width,
                              (double)plan->pulses + ROLL_OFF_CELLS);
    chl_region *region = &plan->region;
    region->before = region->extra + (int64_t)ceil(half_aperture(plan, 1) + guard);
    region->after = (int64_t)ceil(half_aperture(plan, -1) + guard);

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

static chl_status remove_padding(chl_stripmap *plan, chl_error *error) {
    if (plan->pulses != chl_fft_length(plan->pulses) ||
        plan->samples != chl_fft_length(plan->samples))
        return chl_fail(error, CHL_INVALID,
                        "a transform's sides are 4, 5 or 6 times a power of two, such as %ld",
                        (long)chl_fft_length(chl_max(plan->pulses, plan->samples)));
    plan->rows = plan->azimuth_length = plan->pulses;
    plan->region = (chl_region){.hop = plan->pulses};
    if (plan->algorithm == CHL_OMEGA_K)
        return CHL_OK;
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
                           .swath = config->swath,
                           .algorithm = config->algorithm,
                           .bias = config->bias,
                           .type = echoes->type,
                           .pulses = in->length,
                           .samples = echoes->columns};
    CHL_TRY(chl_window_parse(config->window, &plan->window, error));
    CHL_TRY(plan_columns(plan, error));
    CHL_TRY(plan_rows(plan, error));
    plan_doppler_band(plan, config->beam_hz);
    CHL_TRY(plan_blocks(plan, config->azimuth_length, error));
    chl_stripmap_plan_range(plan);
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

/* The beam at one range. */
typedef struct beam {
    chl_radar radar;
    double low_hz, high_hz;
} beam;

static beam beam_at(const chl_stripmap *plan, double beam_hz, double range_m) {
    const chl_radar radar = chl_radar_at(plan, range_m);
    const double half_hz = fmin(beam_hz, plan->doppler_band.width) / 2;
    const double limit_hz = CHL_MAX_SQUINT_SINE * chl_max_doppler_hz(&radar);
    return (beam){radar, fmax(radar.doppler_centroid_hz - half_hz, -limit_hz),
                  fmin(radar.doppler_centroid_hz + half_hz, limit_hz)};
}

void chl_stripmap_margins(const chl_stripmap *plan, double beam_hz, int64_t margins[static 4]) {
    const chl_radar *radar = &plan->radar;
    const int nodes = chl_range_nodes(plan);
    const beam near = beam_at(plan, beam_hz, chl_node_range_m(plan, 0));
    const beam far = beam_at(plan, beam_hz, chl_node_range_m(plan, nodes - 1));

    /* An echo is earliest nearest to zero Doppler, and latest furthest from it. */
    const chl_doppler_row earliest =
        chl_doppler_row_at(plan, &near.radar, fmax(near.low_hz, fmin(near.high_hz, 0)));
    const chl_doppler_row latest =
        chl_doppler_row_at(plan, &far.radar, fmax(-far.low_hz, far.high_hz));
    const double half_pulse = radar->pulse_s * radar->sample_rate_hz / 2;
    const double last = ((double)plan->samples - half_pulse - latest.first_index) / latest.stretch;
    int64_t columns[2];
    columns[0] = chl_clamp(llround((half_pulse - earliest.first_index) / earliest.stretch), 0,
                           plan->columns);
    columns[1] = chl_clamp((int64_t)floor(last) + 1, columns[0], plan->columns);

    double first_s = -INFINITY, last_s = INFINITY;
    for (int node = 0; node < nodes; node++) {
        const double range_m = chl_column_range_m(
            plan, (double)columns[0] + (double)(columns[1] - columns[0]) * node / (nodes - 1));
        const beam lit = beam_at(plan, beam_hz, range_m);
        first_s = fmax(first_s, chl_time_to_closest_s(&lit.radar, lit.high_hz, range_m));
        last_s = fmin(last_s, chl_time_to_closest_s(&lit.radar, lit.low_hz, range_m));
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
