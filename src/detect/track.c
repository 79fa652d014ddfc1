#include "detect/track.h"

#include "core/memory.h"
#include "core/table.h"
#include "core/text.h"
#include "detect/cluster.h"
#include "detect/spectrum.h"
#include "detect/tracker.h"

#include <string.h>

enum { MAX_CONFIRM_FRAMES = 64, LEAST_CANDIDATES = 256 };

typedef struct config {
    enum { KALMAN, IMM } tracker;
    const char *confirm;
    double confirm_probability, gate, max_coast_s;
    int64_t max_misses, max_tracks;
    double acceleration_m_per_s2, max_speed_m_per_s, min_speed_m_per_s, track_spacing_m,
        vehicle_length_m, vehicle_speed_m_per_s, glint_m;
} config;

const chl_option chl_track_options[] = {
    {CHL_OPTION(config, tracker, CHOICE),
     "one constant-velocity filter, or a mix of steady, manoeuvring and turning ones",
     .choices = "kalman|imm", .fallback = "imm"},
    {CHL_OPTION(config, confirm, TEXT), "a track needs detections in M of N frames", "M/N",
     .fallback = "2/4"},
    {CHL_OPTION(config, confirm_probability, REAL),
     "and this probability of being real, given the clutter around it; 0 leaves M/N alone", "P",
     .fallback = "0.9", .min = 0, .max = 0.99, .live = true},
    {CHL_OPTION(config, gate, REAL),
     "how far a detection may be from a track's prediction, in standard deviations", "SIGMAS",
     .fallback = "5", .min = 0.5, .max = 30, .live = true},
    {CHL_OPTION(config, max_misses, INTEGER), "frames in a row that a track may go undetected", "N",
     .fallback = "10", .min = 0, .max = 1e6, .live = true},
    {CHL_OPTION(config, max_coast_s, REAL_OR_AUTO),
     "and the time, with dropped frames; auto is twice that of max_misses, and at least 2 s", "s",
     .fallback = "auto", .min = 1e-6, .max = 1e6, .live = true},
    {CHL_OPTION(config, max_tracks, INTEGER), "the most confirmed tracks at one time", "N",
     .fallback = "256", .min = 1, .max = 16384},
    {CHL_OPTION(config, acceleration_m_per_s2, REAL_OR_AUTO),
     "of a manoeuvre; auto is 2 for a walker, and rises with speed to 14 for a jet", "m/s2",
     .fallback = "auto", .min = 1e-4, .max = 1e4, .live = true},
    {CHL_OPTION(config, max_speed_m_per_s, REAL_OR_AUTO),
     "about the fastest that objects go; auto is 9 for a radar that reaches 5 m, 28 for 50 m and "
     "400 for 10 km",
     "m/s", .fallback = "auto", .min = 1e-3, .max = 1e5, .live = true},
    {CHL_OPTION(config, min_speed_m_per_s, REAL),
     "confirm only what moves this fast; a track may then stop", "m/s", .fallback = "0", .min = 0,
     .max = 1e5, .live = true},
    {CHL_OPTION(config, track_spacing_m, REAL_OR_AUTO),
     "confirm no track this near to another with a like velocity; auto is as for cluster_range_m",
     "m", .fallback = "auto", .min = 0, .max = 1e6, .live = true},
    {CHL_OPTION(config, vehicle_length_m, REAL),
     "what moves as one vehicle, within this length, is one object; 0 for point targets", "m",
     .fallback = "4.5", .min = 0, .max = 1e4, .live = true},
    {CHL_OPTION(config, vehicle_speed_m_per_s, REAL),
     "what goes faster may be a vehicle, and a walker's limbs differ from it by up to this", "m/s",
     .fallback = "3", .min = 1e-3, .max = 1e5, .live = true},
    {CHL_OPTION(config, glint_m, REAL),
     "how far an object's echo wanders across the beam, rms, as its parts interfere", "m",
     .fallback = "0", .min = 0, .max = 1e4, .live = true},
    {0},
};

static chl_status parse_confirm(const char *text, chl_tracker_plan *plan, chl_error *error) {
    double hits = 0, frames = 0;
    const char *rest = chl_text_scan_real(text, &hits);
    rest = rest ? rest + strspn(rest, " ") : "";
    if (*rest != '/' || !chl_text_to_real(rest + 1, &frames) || hits != floor(hits) ||
        frames != floor(frames) || hits < 1 || hits > frames || frames > MAX_CONFIRM_FRAMES)
        return chl_fail(
            error, CHL_INVALID,
            "confirm: expected M/N with 1 <= M <= N <= %d, such as 3/5, found \"%.40s\"",
            MAX_CONFIRM_FRAMES, text);
    plan->confirm_hits = (int)hits;
    plan->confirm_frames = (int)frames;
    return CHL_OK;
}

static void take_options(const config *given, chl_tracker_plan *plan) {
    const double probability = given->confirm_probability;
    plan->imm = given->tracker == IMM;
    plan->confirm_score = probability > 0 ? log(probability / (1 - probability)) : -INFINITY;
    plan->gate = given->gate;
    plan->max_misses = (int32_t)given->max_misses;
    plan->max_tracks = (int32_t)given->max_tracks;
    plan->max_followed =
        plan->max_tracks + (int32_t)chl_max(4 * given->max_tracks, LEAST_CANDIDATES);
    plan->acceleration_m_per_s2 = given->acceleration_m_per_s2;
    plan->min_speed_m_per_s = given->min_speed_m_per_s;
    plan->max_speed_m_per_s = isnan(given->max_speed_m_per_s)
                                  ? chl_usual_top_speed_m_per_s(&plan->resolution)
                                  : given->max_speed_m_per_s;
    plan->spacing_m = isnan(given->track_spacing_m) ? chl_usual_size_m(&plan->resolution)
                                                    : given->track_spacing_m;
    plan->vehicle_length_m = given->vehicle_length_m;
    plan->vehicle_speed_m_per_s = given->vehicle_speed_m_per_s;
    plan->resolution.glint_m = given->glint_m;
    plan->max_coast_s = given->max_coast_s;
    if (isnan(plan->max_coast_s)) /* frames that have no steady rate are limited by count alone */
        plan->max_coast_s =
            plan->period_s > 0 ? fmax(2, 2 * (plan->max_misses + 1) * plan->period_s) : INFINITY;
}

static chl_status plan_tracks(const void *configured, const chl_port *in, void *planned,
                              chl_layout *layout, chl_error *error) {
    const config *given = configured;
    chl_tracker_plan *plan = planned;
    CHL_TRY(chl_resolution_of(in, &plan->resolution, error));
    CHL_TRY(parse_confirm(given->confirm, plan, error));
    plan->period_s = in->grid.time_step_s;
    if (!(plan->period_s > 0) && chl_capacity_of(in) > 1)
        return chl_fail(error, CHL_INVALID, "frames that come at uneven times need a batch of 1");
    plan->clustered = chl_port_is_clustered(in);
    plan->max_points = (int32_t)in->fields[CHL_FIELD_SAMPLES].channels;
    take_options(given, plan);
    *layout->out = *in;
    chl_port_make_list(layout->out, CHL_CONTENT_TRACKS, CHL_TRACK_COLUMNS, plan->max_tracks,
                       sizeof(chl_track));
    layout->state_bytes = sizeof(chl_tracker) +
                          (size_t)plan->max_followed *
                              (sizeof(chl_followed) + CHL_PLOTS_IN_GATE * sizeof(chl_pairing)) +
                          (size_t)plan->max_points * sizeof(chl_plot);
    layout->moved_bytes = (double)chl_capacity_of(in) * (double)layout->state_bytes;
    return CHL_OK;
}

static chl_status create(const void *plan, chl_context *context, void **state, chl_error *error) {
    (void)context;
    *state = chl_alloc(1, sizeof(chl_tracker), error);
    return *state ? chl_tracker_open(*state, plan, error) : CHL_FAILED;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters, (void)error;
    chl_tracker *self = state;
    const chl_array *egos = &in->fields[CHL_FIELD_EGO];
    const bool had_room = !self->counts.without_room;
    for (int64_t row = 0; row < chl_rows_of(in); row++) {
        const int32_t count = (int32_t)chl_list_length(in, row);
        const chl_scan scan = {in->time_s + (double)row * self->plan->period_s,
                               chl_list_items(in, row), count,
                               egos->type ? chl_array_row(egos, row) : NULL, in->gap && !count};
        *chl_list_found(out, row) = chl_tracker_step(self, &scan, chl_list_items(out, row));
    }
    if (egos->type)
        chl_array_copy(&out->fields[CHL_FIELD_EGO], egos);
    if (had_room && self->counts.without_room)
        chl_context_warn(context, "there is no room for more tracks; raise max_tracks");
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const chl_tracker *self = state;
    chl_results_number(results, "confirmed", (double)self->counts.confirmed);
    chl_results_number(results, "most_at_once", (double)self->counts.most_at_once);
    chl_results_number(results, "without_room", (double)self->counts.without_room);
}

static void reset(void *state) {
    chl_tracker_reset(state);
}

static void destroy(void *state) {
    chl_tracker_close(state);
    chl_free(state);
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .report = report, .reset = reset, .destroy = destroy};

const chl_operator chl_track_operator = {
    CHL_OPERATOR("track"),
    CHL_FILTER_PORTS,
    .summary = "follow objects from frame to frame, with Kalman or IMM filters",
    .options = chl_track_options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(chl_tracker_plan),
    .plan = plan_tracks,
    .cpu = &cpu,
};
