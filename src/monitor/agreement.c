/* The agreement monitor: what the camera is sure of, the radar should have too. */
#include "core/angle.h"
#include "core/memory.h"
#include "monitor/monitor.h"
#include "monitor/stages.h"

#define SIGMAS 3.0
#define AGE_ROUNDING_S 1e-9
#define FAR_APART 10.0 /* gates; the measure where there is nothing to match */

enum { TRACKS, SIGHTINGS };

typedef struct config {
    chl_monitor_config monitor;
    double min_confidence, min_range_m, max_range_m, max_azimuth_deg, gate_m, shadow_m, max_age_s;
    double mask_m;
    bool both_ways;
    double min_snr_db;
} config;

static const chl_option options[] = {
    CHL_MONITOR_OPTIONS("10"),
    {CHL_OPTION(config, min_confidence, REAL), "of a sighting that must have a track", "P",
     .fallback = "0.8", .min = 0, .max = 1},
    {CHL_OPTION(config, min_range_m, REAL), "of the field that both sensors see well", "m",
     .fallback = "0", .min = 0, .max = 1e9},
    {CHL_OPTION(config, max_range_m, REAL), "of that field", "m", .fallback = "50", .min = 1e-6,
     .max = 1e9},
    {CHL_OPTION(config, max_azimuth_deg, REAL), "of that field, to either side", "deg",
     .fallback = "30", .min = 1e-6, .max = 180},
    {CHL_OPTION(config, gate_m, REAL),
     "how far a track may be from its sighting, beyond their errors and the object's width", "m",
     .fallback = "2", .min = 1e-6, .max = 1e9},
    {CHL_OPTION(config, shadow_m, REAL),
     "a track this near the line of sight to something may hide it from one sensor", "m",
     .fallback = "1", .min = 0, .max = 1e9},
    {CHL_OPTION(config, mask_m, REAL),
     "a track this near in range, at any bearing, may mask a sighting's echo; 0 for never", "m",
     .fallback = "0", .min = 0, .max = 1e9},
    {CHL_OPTION(config, max_age_s, REAL), "it abstains while the sightings are older than this",
     "s", .fallback = "0.2", .min = 0, .max = 1e6},
    {CHL_OPTION(config, both_ways, FLAG), "tracks in the field must also have sightings"},
    {CHL_OPTION(config, min_snr_db, REAL), "of those tracks", "dB", .fallback = "0", .min = -1e3,
     .max = 1e3},
    {0},
};

typedef struct plan {
    config config;
    chl_port ports[2];
} plan;

typedef struct watcher {
    chl_monitor monitor;
    const plan *plan;
} watcher;

typedef struct scene {
    const config *config;
    const chl_track *tracks;
    const chl_sighting *sightings;
    int64_t track_count, sighting_count;
    double age_s; /* of the sightings */
} scene;

/* The sensors are not in one place, so one may see past what hides a thing from the other. */
static bool is_in_view(const scene *self, double range_m, double azimuth_deg) {
    const config *field = self->config;
    bool open = range_m >= field->min_range_m && range_m <= field->max_range_m &&
                fabs(azimuth_deg) <= field->max_azimuth_deg;
    for (const chl_track *at = self->tracks; open && at < self->tracks + self->track_count; at++)
        open = !(at->range_m < range_m &&
                 fabs(chl_radians(chl_wrap(at->azimuth_deg - azimuth_deg, 360))) * at->range_m <
                     field->shadow_m);
    return open;
}

/* Things that share a cell of range and Doppler give one point, with the stronger one's bearing. A
 * camera cannot tell the Doppler, so the range alone decides. */
static bool is_masked(const scene *self, const chl_sighting *seen) {
    const double within_m = self->config->mask_m + SIGMAS * fmax(seen->position_error_m, 0);
    for (int64_t i = 0; self->config->mask_m > 0 && i < self->track_count; i++)
        if (fabs(self->tracks[i].range_m - hypot(seen->x_m, seen->y_m)) < within_m)
            return true;
    return false;
}

/* In gates. A camera errs mostly along its line of sight. A track is taken back along its own to
 * the sighting's time, and may have crossed it as fast as it moves. What is not known is NAN, which
 * fmax leaves out. */
static double distance(const scene *self, const chl_sighting *seen, const chl_track *track) {
    const double range_m = hypot(seen->x_m, seen->y_m);
    const double turn = chl_radians(track->azimuth_deg) - atan2(seen->y_m, seen->x_m);
    const double gate_m = self->config->gate_m + SIGMAS * fmax(track->position_error_m, 0);
    const double crossed_m = fmax(hypot(track->vx_m_per_s, track->vy_m_per_s) * self->age_s, 0);
    const double along_m =
        track->range_m - chl_or_zero(track->velocity_m_per_s) * self->age_s - range_m;
    return fmax(fabs(along_m) / (gate_m + SIGMAS * fmax(seen->position_error_m, 0)),
                fabs(chl_wrap(turn, 2 * CHL_PI)) * range_m /
                    (gate_m + fmax(seen->width_m, 0) / 2 + crossed_m));
}

/* How far the loneliest sighting is from its nearest track. */
static double worst_sighting(const scene *self) {
    double worst = 0;
    for (const chl_sighting *at = self->sightings; at < self->sightings + self->sighting_count;
         at++) {
        if (!(at->confidence >= self->config->min_confidence) || is_masked(self, at) ||
            !is_in_view(self, hypot(at->x_m, at->y_m), chl_degrees(atan2(at->y_m, at->x_m))))
            continue;
        double nearest = FAR_APART;
        for (int64_t i = 0; i < self->track_count; i++)
            nearest = fmin(nearest, distance(self, at, &self->tracks[i]));
        worst = fmax(worst, nearest);
    }
    return worst;
}

/* The reverse, where a sighting of any confidence will do. A track that coasts may have gone. */
static double worst_track(const scene *self) {
    double worst = 0;
    for (const chl_track *at = self->tracks; at < self->tracks + self->track_count; at++) {
        if (at->misses > 0 || at->snr_db < self->config->min_snr_db ||
            !is_in_view(self, at->range_m, at->azimuth_deg))
            continue;
        double nearest = FAR_APART;
        for (int64_t i = 0; i < self->sighting_count; i++)
            nearest = fmin(nearest, distance(self, &self->sightings[i], at));
        worst = fmax(worst, nearest);
    }
    return worst;
}

/* Each part is held against the row of sightings that is nearest in time. */
static chl_finding check(void *state, chl_context *context, const chl_frame *part,
                         const chl_frame *in) {
    (void)context;
    const plan *planned = ((const watcher *)state)->plan;
    const chl_frame *camera = &in[SIGHTINGS];
    if (camera->sequence < 0 || !chl_rows_of(camera))
        return (chl_finding){.abstains = true};
    const double step_s = planned->ports[SIGHTINGS].grid.time_step_s;
    const double since_s = part->time_s - camera->time_s;
    const double row =
        step_s > 0 ? fmax(fmin(round(since_s / step_s), (double)chl_rows_of(camera) - 1), 0) : 0;
    const scene both = {&planned->config,
                        chl_list_items(part, 0),
                        chl_list_items(camera, (int64_t)row),
                        chl_list_length(part, 0),
                        chl_list_length(camera, (int64_t)row),
                        since_s - row * step_s};
    if (fabs(both.age_s) > planned->config.max_age_s + AGE_ROUNDING_S || part->gap || camera->gap)
        return (chl_finding){.abstains = true};
    const double unheard = worst_sighting(&both);
    const double unseen = planned->config.both_ways ? worst_track(&both) : 0;
    return (chl_finding){fmax(unheard, unseen),
                         .fault = unheard > 1  ? "the radar lacks what the camera sees"
                                  : unseen > 1 ? "the camera lacks what the radar tracks"
                                               : NULL};
}

static chl_status plan_agreement(const void *configured, const chl_port *in, void *planned,
                                 chl_layout *layout, chl_error *error) {
    if (in[TRACKS].content != CHL_CONTENT_TRACKS)
        return chl_fail(error, CHL_INVALID, "expected tracks at its first input, tracks");
    if (in[SIGHTINGS].content != CHL_CONTENT_SIGHTINGS)
        return chl_fail(error, CHL_INVALID, "expected sightings at its second input, sightings");
    plan *self = planned;
    *self = (plan){*(const config *)configured, {in[TRACKS], in[SIGHTINGS]}};
    if (self->config.min_range_m >= self->config.max_range_m)
        return chl_fail(error, CHL_INVALID,
                        "expected min_range_m below max_range_m, found %g and %g",
                        self->config.min_range_m, self->config.max_range_m);
    chl_monitor_plan(&self->config.monitor, in, 0, layout);
    layout->monitor.max_age_s = self->config.max_age_s + AGE_ROUNDING_S;
    layout->monitor.lag_s += self->config.max_age_s;
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const plan *given = planned;
    watcher *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    *self = (watcher){{&given->config.monitor, &given->ports[TRACKS], .check = check}, given};
    return CHL_OK;
}

const chl_operator chl_agreement_operator = {
    CHL_OPERATOR("agreement"),
    .inputs = "tracks|sightings",
    .outputs = "out",
    .summary = "give an alarm if a camera's sightings and a radar's tracks keep differing",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(plan),
    .plan = plan_agreement,
    .cpu = &(const chl_backend){.create = create,
                                .execute = chl_monitor_execute,
                                .report = chl_monitor_report,
                                .reset = chl_monitor_reset,
                                .destroy = chl_free},
};
