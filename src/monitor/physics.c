/* The physics monitor: tracks that move as no object could.
 *
 * A tracker's estimates are too noisy to differentiate from one frame to the next. So rates of
 * change are averaged, with weights that fall exponentially over `window_s`. Each track has its own
 * count of failures, so that a crowd's occasional ones do not add up. */
#include "core/memory.h"
#include "monitor/monitor.h"
#include "monitor/stages.h"

#define JUMP_SIGMAS 5.0

typedef struct config {
    chl_monitor_config monitor;
    double max_speed_m_per_s, max_acceleration_m_per_s2, max_jump_m, max_mismatch_m_per_s;
    double across_factor, window_s, apart_m, min_snr_db;
    int64_t min_hits;
} config;

static const chl_option options[] = {
    CHL_MONITOR_OPTIONS("3"),
    {CHL_OPTION(config, max_speed_m_per_s, REAL), "on the tracks' own axes", "m/s",
     .fallback = "100", .min = 1e-6, .max = 1e9},
    {CHL_OPTION(config, max_acceleration_m_per_s2, REAL), "averaged over the window", "m/s2",
     .fallback = "30", .min = 1e-6, .max = 1e9},
    {CHL_OPTION(config, across_factor, REAL),
     "raises that limit across the line of sight, where a radar measures motion badly", "X",
     .fallback = "1", .min = 1, .max = 1e9},
    {CHL_OPTION(config, max_jump_m, REAL),
     "how far a track may go beyond what its velocity and its position's error explain", "m",
     .fallback = "3", .min = 1e-6, .max = 1e9},
    {CHL_OPTION(config, max_mismatch_m_per_s, REAL),
     "between its Doppler velocity and its range's change, averaged over the window", "m/s",
     .fallback = "3", .min = 1e-6, .max = 1e9},
    {CHL_OPTION(config, window_s, REAL), "the time constant of those averages", "s",
     .fallback = "0.5", .min = 1e-9, .max = 1e6},
    {CHL_OPTION(config, apart_m, REAL),
     "tracks that are nearer than this may merge or swap, so only their speed is judged", "m",
     .fallback = "2", .min = 0, .max = 1e9},
    {CHL_OPTION(config, min_hits, INTEGER), "detections before which a track is too new to judge",
     "N", .fallback = "8", .min = 0, .max = 1e6},
    {CHL_OPTION(config, min_snr_db, REAL), "below which a track is too weak to judge", "dB",
     .fallback = "0", .min = -1e3, .max = 1e3},
    {0},
};

typedef struct plan {
    config config;
    chl_port port;
} plan;

/* A track's motion on three axes. Without angles it has only the first, along its range. */
typedef struct memory {
    double track, position_m[3], velocity_m_per_s[3], error_m;
    double range_m, radial_m_per_s;
    bool crowded;
    /* What has been gathered from earlier checks: */
    double acceleration_m_per_s2[3], jump_m[3], mismatch_m_per_s;
    bool displaced;
    int64_t count;
} memory;

typedef struct watcher {
    chl_monitor monitor;
    const config *config;
    double time_s;
    int64_t length;
    memory *before, *now;
    memory room[];
} watcher;

static double norm(const double vector[static 3]) {
    return sqrt(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]);
}

static memory memory_of(const chl_track *track) {
    const bool placed = !isnan(track->x_m);
    return (memory){
        track->track,
        {placed ? track->x_m : track->range_m, chl_or_zero(track->y_m), chl_or_zero(track->z_m)},
        {placed ? track->vx_m_per_s : track->velocity_m_per_s, chl_or_zero(track->vy_m_per_s),
         chl_or_zero(track->vz_m_per_s)},
        chl_or_zero(track->position_error_m),
        track->range_m,
        .radial_m_per_s = track->velocity_m_per_s};
}

static void find_crowded(memory *tracks, int64_t length, double apart_m) {
    for (memory *a = tracks; a < tracks + length; a++)
        for (memory *b = tracks; b < a; b++) {
            const double *p = a->position_m, *q = b->position_m;
            if (fabs(p[0] - q[0]) < apart_m &&
                norm((const double[]){p[0] - q[0], p[1] - q[1], p[2] - q[2]}) < apart_m)
                a->crowded = b->crowded = true;
        }
}

/* Lists mostly keep their order, so the search starts at `*next`, after the last that was found. */
static const memory *recall(const watcher *self, double track, int64_t *next) {
    for (int64_t tried = 0; tried < self->length; tried++) {
        const memory *at = &self->before[(*next)++ % self->length];
        if (at->track == track)
            return at;
    }
    return NULL;
}

/* A jump is not forgotten while it is over the limit, so it fails each check until it is undone. A
 * step with an unknown figure adds nothing, or the track could never be judged again. */
static void gather(const config *limits, const memory *was, double step_s, memory *is) {
    const double kept = exp(-step_s / limits->window_s), weight = (1 - kept) / step_s;
    for (int a = 0; a < 3; a++) {
        const double from = was->velocity_m_per_s[a], to = is->velocity_m_per_s[a];
        is->acceleration_m_per_s2[a] =
            kept * was->acceleration_m_per_s2[a] + weight * chl_or_zero(to - from);
        is->jump_m[a] =
            (was->displaced ? 1 : kept) * was->jump_m[a] +
            chl_or_zero(is->position_m[a] - was->position_m[a] - (from + to) / 2 * step_s);
    }
    is->mismatch_m_per_s =
        kept * was->mismatch_m_per_s +
        weight * chl_or_zero(is->range_m - was->range_m -
                             (was->radial_m_per_s + is->radial_m_per_s) / 2 * step_s);
}

static void keep_worse(chl_finding *worst, double measure, const char *fault) {
    if (!(measure > worst->measure))
        return;
    worst->measure = measure;
    worst->fault = measure > 1 ? fault : NULL;
}

/* With its part across the line of sight scaled down. */
static double acceleration_m_per_s2(const config *limits, const memory *track, const chl_ego *ego) {
    double sight_m[3], along = 0;
    for (int a = 0; a < 3; a++) {
        sight_m[a] = track->position_m[a] - (ego ? ego->position_m[a] : 0);
        along += sight_m[a] * track->acceleration_m_per_s2[a];
    }
    along /= fmax(norm(sight_m), 1e-9);
    const double whole = norm(track->acceleration_m_per_s2);
    return hypot(along, sqrt(fmax(whole * whole - along * along, 0)) / limits->across_factor);
}

/* The measure is the largest of its four figures, each over its limit. */
static chl_finding judge(const config *limits, memory *track, const chl_ego *ego) {
    const double jump = norm(track->jump_m) / (limits->max_jump_m + JUMP_SIGMAS * track->error_m);
    track->displaced = jump > 1;
    chl_finding worst = {0};
    keep_worse(&worst, norm(track->velocity_m_per_s) / limits->max_speed_m_per_s,
               "a track is impossibly fast");
    keep_worse(&worst,
               acceleration_m_per_s2(limits, track, ego) / limits->max_acceleration_m_per_s2,
               "a track accelerates impossibly");
    keep_worse(&worst, fabs(track->mismatch_m_per_s) / limits->max_mismatch_m_per_s,
               "a track's Doppler contradicts the change of its range");
    keep_worse(&worst, jump, "a track has jumped");
    return worst;
}

static chl_finding check(void *state, chl_context *context, const chl_frame *part,
                         const chl_frame *in) {
    (void)context;
    watcher *self = state;
    const config *limits = self->config;
    const chl_track *tracks = chl_list_items(part, 0);
    const int64_t length = chl_list_length(part, 0);
    const double step_s = part->time_s - self->time_s;
    /* Over a long loss, a track's two velocities no longer tell where it should be. */
    const bool resumes = in->skipped && step_s > limits->window_s;
    for (int64_t i = 0; i < length; i++)
        self->now[i] = memory_of(&tracks[i]);
    find_crowded(self->now, length, limits->apart_m);
    chl_finding worst = {0};
    for (int64_t i = 0, next = 0; i < length; i++) {
        memory *is = &self->now[i];
        if (tracks[i].hits < (double)limits->min_hits || tracks[i].snr_db < limits->min_snr_db) {
            is->track = NAN; /* what it is now is no starting point either */
            continue;
        }
        const memory *was = recall(self, is->track, &next);
        if (was && step_s > 0 && !resumes && !was->crowded && !is->crowded)
            gather(limits, was, step_s, is);
        const chl_finding own = judge(limits, is, part->fields[CHL_FIELD_EGO].data);
        is->count = chl_count_check(was ? was->count : 0, own.fault, limits->monitor.confirm);
        worst.own_count = chl_max(worst.own_count, is->count);
        keep_worse(&worst, own.measure, own.fault);
    }
    memory *spare = self->before;
    self->before = self->now;
    self->now = spare;
    self->length = length;
    self->time_s = part->time_s;
    return worst;
}

static size_t state_bytes(const plan *self) {
    return sizeof(watcher) +
           2 * (size_t)self->port.fields[CHL_FIELD_SAMPLES].channels * sizeof(memory);
}

static chl_status plan_physics(const void *configured, const chl_port *in, void *planned,
                               chl_layout *layout, chl_error *error) {
    if (in->content != CHL_CONTENT_TRACKS)
        return chl_fail(error, CHL_INVALID, "expected tracks; put it after a track stage");
    plan *self = planned;
    *self = (plan){*(const config *)configured, *in};
    const config *given = &self->config;
    /* The first check of a track gives no rates. Averages then take their window to rise. */
    chl_monitor_plan(&given->monitor, in, 1, layout);
    layout->monitor.lag_s +=
        given->window_s + (double)given->min_hits * in->period_s / (double)chl_capacity_of(in);
    if (in->period_s > 0)
        layout->monitor.max_every = (int64_t)fmax(
            fmin((double)given->monitor.max_every, given->window_s / in->period_s + 1e-9), 1);
    layout->state_bytes = state_bytes(self);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const plan *given = planned;
    watcher *self = *state = chl_alloc(1, state_bytes(given), error);
    if (!self)
        return CHL_FAILED;
    self->monitor = (chl_monitor){&given->config.monitor, &given->port, .check = check};
    self->config = &given->config;
    self->before = self->room;
    self->now = self->room + given->port.fields[CHL_FIELD_SAMPLES].channels;
    return CHL_OK;
}

static void reset(void *state) {
    chl_monitor_reset(state);
    ((watcher *)state)->length = 0;
}

const chl_operator chl_physics_operator = {
    CHL_OPERATOR("physics"),
    CHL_FILTER_PORTS,
    .summary = "give an alarm if a track moves as no object could",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(plan),
    .plan = plan_physics,
    .cpu = &(const chl_backend){.create = create,
                                .execute = chl_monitor_execute,
                                .report = chl_monitor_report,
                                .reset = reset,
                                .destroy = chl_free},
};
