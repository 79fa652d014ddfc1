/* Runs the doubles of all pipelines at once, with their real placement and pace.
 *
 * Waiting for a core or for shared SMs is the analysis's to bound. What it cannot know is how much
 * slower the work itself goes while others use the same caches and memory. So a step's processor
 * time is compared with that alone, and by the median, which no stall moves. */
#include "core/memory.h"
#include "core/numeric.h"
#include "jobs/profile_double.h"
#include "stream/executor.h"

#include <stdio.h>
#include <string.h>

/* What a brief frame loses is mostly fixed, so it is a share of at least this, or of the cost. */
#define BRIEF_S 1e-3

enum {
    WANTED_FRAMES = 4, /* of each step; for them the run may last */
    MOST_STRETCH = 10, /* so many times observe_s */
    LEAST_FIRINGS = 3, /* for a median to say anything */
};

typedef struct watched {
    chl_histogram cpu, gpu;
} watched;

typedef struct member {
    chl_double *twin;
    watched *steps; /* of the double */
    chl_probe probe;
    chl_observer observer;
    chl_report report;
    const chl_report *outer;
    double until_s;
} member;

typedef struct watch {
    chl_profile *profile;
    const chl_ensemble *ensemble;
    const chl_outline *outline;
    chl_effort effort;
    chl_gpu_shares *shares;
    member members[CHL_SYSTEM_MAX_PIPELINES];
    chl_party parties[CHL_SYSTEM_MAX_PIPELINES];
} watch;

static bool after(void *user, int step, const chl_sample *sample) {
    chl_histogram_add(&((member *)user)->steps[step].cpu, sample->cpu_s);
    return true;
}

static void on_gpu(void *user, int step, double seconds) {
    chl_histogram_add(&((member *)user)->steps[step].gpu, seconds);
}

static int is_over(void *user) {
    const member *self = user;
    return chl_now_s() > self->until_s || chl_stopping(self->outer);
}

static double period_of(const chl_step *step) {
    return (double)step->every * step->layout.out->period_s;
}

/* The time in which each step of a pipeline gets a few frames. */
static double needed_s(const watch *self, const chl_pipeline *pipeline, const chl_step_key *keys) {
    double paced_s = 0, work_s = 0;
    for (int i = 0; i < pipeline->schedule.step_count; i++) {
        const chl_step *step = &pipeline->schedule.steps[i];
        const chl_measured *alone = chl_profile_find(self->profile, &keys[i]);
        paced_s = fmax(paced_s, step->lag_s + WANTED_FRAMES * period_of(step));
        work_s += alone ? WANTED_FRAMES * (alone->usual_s + alone->usual_gpu_s) : 0;
    }
    return pipeline->settings.unpaced ? work_s : paced_s;
}

/* A step that cannot get enough frames to show a slowdown is not waited for beyond its first. */
static double worthwhile_s(const watch *self, const chl_pipeline *pipeline, double needs_s) {
    const double least_s = self->effort.observe_s, most_s = MOST_STRETCH * least_s;
    double worth_s = pipeline->settings.unpaced ? needs_s : 0;
    for (int i = 0; i < pipeline->schedule.step_count && !pipeline->settings.unpaced; i++) {
        const chl_step *step = &pipeline->schedule.steps[i];
        const double period_s = period_of(step);
        const bool enough = step->lag_s + LEAST_FIRINGS * period_s <= most_s;
        worth_s = fmax(worth_s, step->lag_s + (enough ? WANTED_FRAMES * period_s : least_s));
    }
    return fmin(worth_s, most_s);
}

/* A paced stream ends at its own time if it can, since one that is stopped hurries its last frame.
 */
static chl_status prepare(watch *self, int index, double duration_s, bool ends, chl_error *error) {
    const chl_pipeline *pipeline = self->ensemble->pipelines[index];
    member *own = &self->members[index];
    CHL_TRY(chl_double_create(pipeline, self->ensemble->names[index].text, true, self->profile,
                              &own->twin, error));
    chl_graph *graph = &own->twin->graph;
    if (ends && !(graph->duration_s > 0 && graph->duration_s < duration_s))
        graph->duration_s = duration_s;
    CHL_TRY(chl_schedule_compile(graph, &own->twin->schedule, error));
    own->steps = chl_alloc((size_t)own->twin->schedule.step_count, sizeof *own->steps, error);
    if (!own->steps)
        return CHL_FAILED;
    own->until_s = INFINITY;
    own->probe = (chl_probe){.user = own, .after = after, .on_gpu = on_gpu};
    own->observer = (chl_observer){.user = own, .stopping = is_over};
    own->report.observer = &own->observer;
    const chl_run_settings settings = {.paced = !pipeline->settings.unpaced,
                                       .no_budgets = true,
                                       .probe = &own->probe,
                                       .gpu_grants = chl_gpu_shares_of(self->shares, index)};
    return chl_executor_create(&own->twin->schedule, &pipeline->device, &settings, &own->report,
                               &self->parties[index].executor, error);
}

static chl_status blame(const watch *self, int index, chl_status status, chl_error *error) {
    chl_error_prefix(error, "profiling %s", self->ensemble->names[index].text);
    return status;
}

static chl_status run(watch *self, const chl_report *report, chl_error *error) {
    const chl_ensemble *ensemble = self->ensemble;
    const chl_effort *effort = &self->effort;
    double needs_s[CHL_SYSTEM_MAX_PIPELINES], duration_s = effort->observe_s;
    const chl_step_key *keys = self->outline->keys;
    bool paced = false, ends[CHL_SYSTEM_MAX_PIPELINES];
    for (int i = 0; i < ensemble->count; keys += ensemble->pipelines[i++]->schedule.step_count) {
        needs_s[i] = needed_s(self, ensemble->pipelines[i], keys);
        duration_s = fmax(duration_s, worthwhile_s(self, ensemble->pipelines[i], needs_s[i]));
        paced |= !ensemble->pipelines[i]->settings.unpaced;
    }
    duration_s = fmin(duration_s, effort->profile_limit_s);
    CHL_TRY(chl_ensemble_share_gpu(ensemble, &self->shares, error));
    for (int i = 0; i < ensemble->count; i++) {
        const bool unpaced = ensemble->pipelines[i]->settings.unpaced;
        self->members[i].outer = report;
        self->parties[i].background = unpaced && paced;
        ends[i] = !unpaced && needs_s[i] > 0 && needs_s[i] <= duration_s;
        const chl_status status = prepare(self, i, duration_s, ends[i], error);
        if (status != CHL_OK)
            return blame(self, i, status, error);
    }
    /* One that cannot keep up is stopped after twice its time. */
    for (int i = 0; i < ensemble->count; i++)
        self->members[i].until_s =
            chl_now_s() + fmin((ends[i] || self->parties[i].background ? 2 : 1) * duration_s,
                               effort->profile_limit_s);
    const int failed = chl_run_together(self->parties, ensemble->count);
    if (failed < 0)
        return chl_stopping(report) ? chl_fail(error, CHL_FAILED, "profiling was interrupted")
                                    : CHL_OK;
    chl_error_set(error, "%s", self->parties[failed].error.message);
    return blame(self, failed, self->parties[failed].status, error);
}

static double factor_of(double beside_s, double alone_s, double usual_s, double cost_s) {
    const double base_s = fmax(fmax(alone_s, usual_s), fmin(cost_s, BRIEF_S));
    return beside_s > alone_s && base_s > 0 ? 1 + (beside_s - alone_s) / base_s : 1;
}

/* On SMs or a copy engine that others use too, only the briefest time is free of waiting. */
static double slowdown_of(const chl_measured *alone, const watched *seen, bool partitioned) {
    if (alone->key.on_gpu)
        return factor_of(chl_histogram_quantile_s(&seen->gpu, partitioned ? 0.5 : 1e-9),
                         alone->usual_gpu_s, 0, alone->cost.gpu_s);
    return factor_of(chl_histogram_quantile_s(&seen->cpu, 0.5), alone->usual_cpu_s, alone->usual_s,
                     alone->cost.host_s);
}

/* Returns the step's latencies, or NULL. */
static json_t *take_step(const watch *self, int index, const chl_step *step,
                         const chl_step_key *key) {
    const member *own = &self->members[index];
    const int twin = chl_step_named(&own->twin->schedule, step->name);
    if (twin < 0)
        return NULL;
    const watched *seen = &own->steps[twin];
    chl_measured *alone = chl_profile_find(self->profile, key);
    const chl_gpu_sharing sharing =
        chl_gpu_shares_of(self->shares, index)[step->stage.group].sharing;
    if (alone && (key->on_gpu ? seen->gpu : seen->cpu).count >= LEAST_FIRINGS)
        alone->slowdown =
            fmin(slowdown_of(alone, seen, step->stage.op && sharing == CHL_GPU_PARTITION),
                 CHL_MAX_SLOWDOWN);
    else if (alone)
        chl_profile_caveat(self->profile,
                           "Some stages of %s got too few frames beside the others to show a "
                           "slowdown; a longer observe_s may give more.",
                           key->pipeline);
    if (self->ensemble->pipelines[index]->schedule.ranks) {
        chl_profile_caveat(
            self->profile,
            "The stages were tried in one process, so no latency over ranks was seen.");
        return NULL;
    }
    return chl_profile_distribution(
        &chl_executor_step_stats(self->parties[index].executor, twin)->end_to_end);
}

static void take_results(const watch *self) {
    chl_profile *profile = self->profile;
    const chl_step_key *key = self->outline->keys;
    json_array_clear(profile->latencies);
    for (int i = 0; i < self->ensemble->count; i++) {
        const chl_schedule *schedule = &self->ensemble->pipelines[i]->schedule;
        for (int step = 0; step < schedule->step_count; step++) {
            json_t *latency = take_step(self, i, &schedule->steps[step], key++);
            json_array_append_new(profile->latencies, latency ? latency : json_null());
        }
    }
    memcpy(profile->observed, self->outline->digest, sizeof profile->observed);
}

/* A live source with no stand-in has got this far only if all its pipeline's costs are stated. */
static bool can_run(const watch *self) {
    for (int i = 0; i < self->ensemble->count; i++) {
        const chl_pipeline *pipeline = self->ensemble->pipelines[i];
        for (int index = 0; index < pipeline->schedule.step_count; index++) {
            const chl_step *step = &pipeline->schedule.steps[index];
            if (!step->layout.live || step->kind != CHL_STEP_SOURCE ||
                chl_options_find(chl_member_of(pipeline, step)->options, "profile_from"))
                continue;
            chl_profile_caveat(self->profile,
                               "The pipelines were not run together, since %s of %s is live and "
                               "has no profile_from.",
                               step->name, self->ensemble->names[i].text);
            return false;
        }
    }
    return true;
}

chl_status chl_profile_observe(chl_profile *profile, const chl_ensemble *ensemble,
                               const chl_options *options, chl_report *report, chl_error *error) {
    CHL_TRY(chl_profile_measure(profile, ensemble, options, report, error));
    for (int i = 0; i < ensemble->count; i++)
        CHL_TRY(chl_profile_check_here(profile, ensemble->pipelines[i], error));
    watch *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->profile = profile;
    self->ensemble = ensemble;
    self->outline = &profile->outline;
    chl_status status = chl_table_bind(chl_profile_options, options, &self->effort, error);
    if (status == CHL_OK && can_run(self) && (status = run(self, report, error)) == CHL_OK)
        take_results(self);
    for (int i = 0; i < ensemble->count; i++) {
        chl_executor_destroy(self->parties[i].executor);
        chl_double_destroy(self->members[i].twin);
        chl_free(self->members[i].steps);
    }
    chl_gpu_shares_destroy(self->shares);
    chl_free(self);
    return status;
}
