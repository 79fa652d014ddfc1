#include "jobs/simulate_watch.h"

#include "sim/echo.h"
#include "sim/person.h"

enum {
    STEP_BUDGET = 200000, /* for all subjects together */
    MIN_STEPS = 2,
    MAX_STEPS = 128,
    MAX_CYCLES = 8, /* of a target that repeats */
    MAX_SEARCH_STEPS = 60,
    MAX_APPROACH_STEPS = 8,
};

/* A Gaussian beam this wide, in radians, does not underflow even at right angles. */
#define BROAD_WIDTH 0.7

/* Keeps a time on its own side of a turn, an appearance or the end of a cycle. */
#define MARGIN_S 1e-9

/* A span of time in which the subject exists and keeps one velocity. */
typedef struct stretch {
    const chl_watcher *watcher;
    chl_subject subject;
    double first_s, last_s;
    chl_watch *watch;
} stretch;

static void broaden(chl_antenna *antenna) {
    if (antenna->pattern == CHL_PATTERN_ISOTROPIC)
        return;
    antenna->pattern = CHL_PATTERN_GAUSSIAN;
    const double narrowest = fmin(antenna->azimuth_width ? antenna->azimuth_width : CHL_PI,
                                  antenna->elevation_width ? antenna->elevation_width : CHL_PI);
    const double factor = fmax(1, BROAD_WIDTH / narrowest);
    antenna->azimuth_width *= factor;
    antenna->elevation_width *= factor;
}

chl_watcher chl_watcher_make(const chl_scene *scene, int64_t subjects) {
    const int64_t later = scene->radar.transmitters - 1;
    const double turns_s = later ? (double)later * scene->radar.chirp_period_s : 0;
    chl_watcher watcher = {
        .scene = scene,
        .broad = *scene,
        .end_s =
            scene->pulses ? chl_pulse_time_s(&scene->radar, scene->pulses - 1) + turns_s : INFINITY,
        .steps = (int)chl_clamp(STEP_BUDGET / chl_max(subjects, 1), MIN_STEPS, MAX_STEPS),
    };
    broaden(&watcher.broad.platform.antenna);
    broaden(&watcher.broad.receiver_platform.antenna);
    return watcher;
}

double chl_window_share(const chl_scene *scene, double place) {
    if (scene->radar.waveform == CHL_WAVEFORM_STEPPED)
        return 1;
    if (scene->radar.waveform == CHL_WAVEFORM_FMCW)
        return place >= 0 && place < chl_highest_beat(&scene->radar);
    const double length = scene->radar.pulse_s * scene->radar.sample_rate_hz;
    const double lost = fmax(-place, 0) + fmax(place + length - (double)scene->samples, 0);
    return lost < 0.5 ? 1 : fmax(1 - lost / length, 0);
}

static chl_moment look(const chl_scene *scene, chl_subject subject, double time_s) {
    return (chl_moment){time_s, subject.target < 0
                                    ? chl_sight_point(scene, subject.position_m, 1, time_s)
                                    : chl_sight_target(scene, subject.target, time_s)};
}

/* A staring beam takes its centroid with it. */
static double centroid_hz(const chl_scene *scene, double time_s) {
    if (scene->platform.antenna.staring)
        return chl_sight_point(scene, scene->platform.antenna.spot_m, 1, time_s).doppler_hz;
    return isnan(scene->radar.doppler_centroid_hz) ? 0 : scene->radar.doppler_centroid_hz;
}

static void note(const stretch *self, const chl_moment *now) {
    const chl_scene *scene = self->watcher->scene;
    chl_watch *watch = self->watch;
    const bool lit = now->seen.pattern >= CHL_BEAM_EDGE;
    const bool was_lit = watch->exists && watch->best.seen.pattern >= CHL_BEAM_EDGE;
    const bool better = !watch->exists || now->seen.pattern > watch->best.seen.pattern;
    watch->exists = true;
    if (better)
        watch->best = *now;
    if (now->seen.power_w > watch->strongest.seen.power_w &&
        chl_window_share(scene, now->seen.place) > 0)
        watch->strongest = *now;
    if (!lit && !better)
        return;
    if (!was_lit || now->seen.place < watch->nearest.seen.place)
        watch->nearest = *now;
    if (!was_lit || now->seen.place > watch->farthest.seen.place)
        watch->farthest = *now;
    const double centroid = centroid_hz(scene, now->time_s);
    const chl_person *person = chl_person_of(scene, self->subject.target);
    chl_moment fastest = *now;
    if (person)
        fastest.seen = chl_sight_fastest(scene, person, centroid, now->time_s);
    if (!was_lit || fabs(fastest.seen.doppler_hz - centroid) >
                        fabs(watch->fastest.seen.doppler_hz - watch->centroid_hz)) {
        watch->fastest = fastest;
        watch->centroid_hz = centroid;
    }
}

/* Returns whether the subject is in the beam. */
static bool visit(const stretch *self, double time_s) {
    const chl_moment now = look(self->watcher->scene, self->subject, time_s);
    note(self, &now);
    return now.seen.pattern >= CHL_BEAM_EDGE;
}

static bool unresolved(const stretch *self, double a_s, double b_s, int step) {
    return step < MAX_SEARCH_STEPS && fabs(a_s - b_s) * self->watcher->scene->radar.prf_hz > 1;
}

static void find_edge(const stretch *self, double lit_s, double dark_s) {
    for (int step = 0; unresolved(self, lit_s, dark_s, step); step++) {
        const double middle_s = (lit_s + dark_s) / 2;
        *(visit(self, middle_s) ? &lit_s : &dark_s) = middle_s;
    }
}

static double lead_at(const stretch *self, double time_s) {
    const double lead = look(&self->watcher->broad, self->subject, time_s).seen.pattern;
    self->watch->lead = fmax(self->watch->lead, lead);
    return lead;
}

/* Narrows a bracket around `middle_s`, where the lead is highest, by golden sections. */
static double climb(const stretch *self, double low_s, double middle_s, double high_s) {
    double top = lead_at(self, middle_s);
    for (int step = 0; unresolved(self, low_s, high_s, step); step++) {
        const bool later = high_s - middle_s > middle_s - low_s;
        const double trial_s = middle_s + 0.382 * ((later ? high_s : low_s) - middle_s);
        const double lead = lead_at(self, trial_s);
        if (lead > top) {
            *(later ? &low_s : &high_s) = middle_s;
            middle_s = trial_s;
            top = lead;
        } else {
            *(later ? &high_s : &low_s) = trial_s;
        }
    }
    return middle_s;
}

/* A narrow beam can pass between two steps, and its centre lies between them in any case. */
static void find_passage(const stretch *self, int steps, double step_s) {
    double top = -1, top_s = self->first_s;
    for (int i = 0; i <= steps; i++) {
        const double time_s = self->first_s + i * step_s, lead = lead_at(self, time_s);
        if (lead > top) {
            top = lead;
            top_s = time_s;
        }
    }
    const double sides_s[2] = {fmax(top_s - step_s, self->first_s),
                               fmin(top_s + step_s, self->last_s)};
    top_s = climb(self, sides_s[0], top_s, sides_s[1]);
    if (!visit(self, top_s))
        return;
    for (int i = 0; i < 2; i++)
        if (!visit(self, sides_s[i]))
            find_edge(self, top_s, sides_s[i]);
}

static chl_vector offset_m(const chl_leg *leg, const chl_platform *platform, double time_s) {
    return chl_vector_minus(
        chl_vector_step(leg->position_m, time_s - leg->time_s, leg->velocity_m_per_s),
        chl_platform_fix(platform, time_s, true).position_m);
}

/* Newton's method from `time_s`, which takes one step if the platform flies straight. */
static void approach(const stretch *self, const chl_leg *leg, const chl_platform *platform,
                     double time_s, double last_s) {
    const double delta_s = 1e-4;
    for (int step = 0; step < MAX_APPROACH_STEPS; step++) {
        const chl_vector offset = offset_m(leg, platform, time_s);
        if (chl_vector_length(offset) < self->watch->closest_m) {
            self->watch->closest_m = chl_vector_length(offset);
            self->watch->closest_s = time_s;
        }
        const chl_vector moved =
            chl_vector_minus(offset_m(leg, platform, time_s + delta_s), offset);
        const double square = chl_vector_dot(moved, moved);
        const double wait_s = square > 0 ? -delta_s * chl_vector_dot(offset, moved) / square : 0;
        const double next_s = fmax(self->first_s, fmin(time_s + wait_s, last_s));
        if (fabs(next_s - time_s) < MARGIN_S)
            return;
        time_s = next_s;
    }
}

/* `leg` is NULL for a point at rest. */
static void follow(stretch self, const chl_leg *leg) {
    const chl_scene *scene = self.watcher->scene;
    const double last_s = self.last_s;
    if (!(self.first_s <= last_s))
        return;
    if (isinf(last_s))
        self.last_s = self.first_s + CHL_WATCH_S;
    const double span_s = self.last_s - self.first_s;
    const int steps = (int)fmin(self.watcher->steps, ceil(span_s * scene->radar.prf_hz));
    const double step_s = span_s / fmax(steps, 1);
    bool was_lit = false, always_lit = true;
    for (int i = 0; i <= steps; i++) {
        const double time_s = self.first_s + i * step_s;
        const bool lit = visit(&self, time_s);
        if (i && lit != was_lit)
            find_edge(&self, lit ? time_s : time_s - step_s, lit ? time_s - step_s : time_s);
        was_lit = lit;
        always_lit &= lit;
    }
    if (!always_lit)
        find_passage(&self, steps, step_s);
    if (!leg)
        return;
    for (int side = 0; side <= scene->bistatic; side++) {
        const chl_platform *platform = side ? &scene->receiver_platform : &scene->platform;
        for (int i = 0; i <= (platform->path == CHL_PATH_LINE ? 0 : steps); i++)
            approach(&self, leg, platform, self.first_s + i * step_s, last_s);
    }
    /* The closest point is the strongest, and the nearest in the window. */
    if (self.watch->closest_s > self.first_s && self.watch->closest_s < self.last_s)
        visit(&self, self.watch->closest_s);
}

chl_watch chl_watch_subject(const chl_watcher *watcher, chl_subject subject) {
    chl_watch watch = {.closest_m = INFINITY};
    if (subject.target < 0) {
        follow((stretch){watcher, subject, 0, watcher->end_s, &watch}, NULL);
        return watch;
    }
    const chl_target *target = &watcher->scene->targets[subject.target];
    const chl_leg *legs = watcher->scene->legs + target->first_leg;
    const double period_s = target->period_s ? target->period_s : INFINITY;
    /* In a long scene, the cycles are spread evenly and end with the last two. */
    const double last = isinf(watcher->end_s) ? 0 : floor(watcher->end_s / period_s);
    for (int cycle = 0; cycle < (target->period_s ? MAX_CYCLES : 1); cycle++) {
        const double spread = fmin(floor(cycle * (last - 1) / (MAX_CYCLES - 2)), last);
        const double start_s = fmax(cycle, spread) * target->period_s;
        for (int i = 0; i < target->leg_count; i++) {
            const double from_s = fmax(target->appear_s, i ? legs[i].time_s : 0);
            const double until_s = fmin(fmin(target->vanish_s, period_s),
                                        i + 1 < target->leg_count ? legs[i + 1].time_s : INFINITY);
            const double first_s = start_s + fmax(from_s, 0);
            chl_leg leg = legs[i];
            leg.time_s += start_s;
            follow(
                (stretch){watcher, subject,
                          first_s > 0 && first_s != watcher->end_s ? first_s + MARGIN_S : first_s,
                          fmin(start_s + until_s - MARGIN_S, watcher->end_s), &watch},
                &leg);
        }
    }
    return watch;
}
