/* Monitors' rates. They are shared out by max-min fairness: the monitor that checks least often is
 * served first, until it can go no faster, and the others then go on without it.
 *
 * A level is a time between checks, in periods of the fastest monitor's input. */
#include "jobs/timing_plan.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "jobs/profile_state.h"

enum { MAX_MONITORS = CHL_SYSTEM_MAX_PIPELINES * CHL_MAX_STAGES };

typedef struct monitor {
    int pipeline, stage;
    int most; /* that a plan may thin it */
    double period_s;
    bool settled; /* it can go no faster */
} monitor;

typedef struct rater {
    chl_planner *planner;
    chl_plan_searcher *search; /* NULL if only rates may change */
    monitor monitors[MAX_MONITORS];
    int count;
    double unit_s; /* of a level */
    chl_candidate next;
    chl_plan_trial trial;
} rater;

/* Thinning a stage thins all that it starts, which must not slow another input's frames. */
static bool starts_a_join(const chl_schedule *schedule, int step) {
    bool started[CHL_MAX_STEPS] = {false};
    started[step] = true;
    for (int i = step + 1; i < schedule->step_count; i++) {
        const chl_step *later = &schedule->steps[i];
        for (int port = 0; port < later->input_count; port++) {
            const chl_edge *edge = &schedule->links[later->inputs[port]].edge;
            started[i] |= started[edge->from] && chl_policy_drives(edge->policy);
        }
        if (started[i] && (later->input_count > 1 || later->kind == CHL_STEP_REFRAME))
            return true;
    }
    return false;
}

/* Frames that have no rate give no time to detection. A type's own `every` is not the runtime's. */
static void find_monitors(rater *self, int index) {
    const chl_pipeline *pipeline = self->planner->given.pipelines[index];
    const chl_schedule *schedule = &pipeline->schedule;
    for (int stage = 0; stage < pipeline->graph.stage_count; stage++) {
        const int at = chl_step_named(schedule, pipeline->stages[stage].name);
        const chl_step *step = &schedule->steps[at];
        if (!step->layout.monitor.checks || step->kind == CHL_STEP_SOURCE ||
            chl_tables_find(pipeline->members[stage].type.tables, "every"))
            continue;
        const double period_s =
            chl_link_port(schedule, &schedule->links[step->inputs[0]])->period_s;
        if (!(period_s > 0) || pipeline->settings.unpaced)
            continue;
        const int64_t most =
            starts_a_join(schedule, at) ? chl_max(step->stage.every, 1) : chl_step_max_every(step);
        self->monitors[self->count++] = (monitor){index, stage, (int)most, .period_s = period_s};
        self->unit_s = fmin(self->unit_s, period_s);
    }
}

static rater *create(chl_planner *planner, chl_error *error) {
    rater *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return NULL;
    self->planner = planner;
    self->unit_s = INFINITY;
    for (int i = 0; i < planner->given.count; i++)
        find_monitors(self, i);
    return self;
}

static int *every_of(chl_arrangement *arrangement, const monitor *at) {
    return &arrangement->parts[at->pipeline].every[at->stage];
}

static int64_t level_of(const rater *self, const monitor *at, int every) {
    return (int64_t)fmin(ceil(every * at->period_s / self->unit_s - 1e-9), 1e15);
}

/* Brings those that are not settled up to a level's rate, if they are slower. */
static void raise_to(const rater *self, int64_t level, chl_arrangement *arrangement) {
    for (const monitor *at = self->monitors; at < self->monitors + self->count; at++) {
        const double every = floor((double)level * self->unit_s / at->period_s + 1e-9);
        if (!at->settled)
            *every_of(arrangement, at) = (int)fmax(fmin(every, *every_of(arrangement, at)), 1);
    }
}

/* NULL if none can go faster. */
static monitor *find_slowest(rater *self, chl_arrangement *arrangement) {
    monitor *found = NULL;
    for (monitor *at = self->monitors; at < self->monitors + self->count; at++)
        if (!at->settled && *every_of(arrangement, at) > 1 &&
            (!found || *every_of(arrangement, at) * at->period_s >
                           *every_of(arrangement, found) * found->period_s))
            found = at;
    return found;
}

/* Whether `next` has kept the deadlines, and any slack and bounds that `best` has. */
static bool holds(const rater *self, const chl_candidate *best) {
    return self->next.score.grade <= best->score.grade && self->next.score.lost <= best->score.lost;
}

static chl_status assess_next(rater *self, chl_error *error) {
    chl_planner *planner = self->planner;
    json_t *changes;
    const chl_status status =
        chl_plan_changes(planner, &self->next.arrangement, NULL, &changes, error);
    const bool rejected = status == CHL_OK && chl_plan_is_noted(planner->rejected, changes);
    json_decref(changes);
    CHL_TRY(status);
    self->next.score.grade = CHL_GRADE_NONE;
    planner->tried += !rejected;
    return rejected ? CHL_OK : chl_plan_assess(planner, &self->next, &self->trial, error);
}

/* `next` is `best` with higher rates. It takes its place if it holds, or a search makes it do so.
 */
static chl_status try_next(rater *self, chl_candidate *best, bool *taken, chl_error *error) {
    CHL_TRY(assess_next(self, error));
    if (!holds(self, best) && self->search && !chl_plan_is_late(self->planner)) {
        chl_arrangement from = self->planner->start;
        for (const monitor *at = self->monitors; at < self->monitors + self->count; at++)
            *every_of(&from, at) = *every_of(&self->next.arrangement, at);
        CHL_TRY(self->search(self->planner, &from, &self->next, error));
    }
    if ((*taken = holds(self, best)))
        *best = self->next;
    return CHL_OK;
}

/* Raises all that are not settled together, to the lowest level above `failed` that holds. */
static chl_status bisect(rater *self, int64_t failed, chl_candidate *best, chl_error *error) {
    const monitor *last = find_slowest(self, &best->arrangement);
    int64_t held = level_of(self, last, *every_of(&best->arrangement, last));
    while (held - failed > 1) {
        const int64_t level = (held + failed) / 2;
        bool taken;
        self->next = *best;
        raise_to(self, level, &self->next.arrangement);
        CHL_TRY(try_next(self, best, &taken, error));
        *(taken ? &held : &failed) = level;
    }
    return CHL_OK;
}

/* Where they cannot all take the next step, each tries it in turn until one fails. */
static chl_status fill_up(rater *self, int64_t failed, chl_candidate *best, chl_error *error) {
    for (; find_slowest(self, &best->arrangement); failed = 0) {
        CHL_TRY(bisect(self, failed, best, error));
        bool taken = true;
        for (monitor *at; taken && (at = find_slowest(self, &best->arrangement));) {
            self->next = *best;
            --*every_of(&self->next.arrangement, at);
            CHL_TRY(try_next(self, best, &taken, error));
            at->settled = !taken;
        }
    }
    return CHL_OK;
}

chl_status chl_plan_raise_rates(chl_planner *planner, chl_candidate *best, chl_error *error) {
    rater *self = create(planner, error);
    chl_status status = self ? CHL_OK : CHL_FAILED;
    if (self && find_slowest(self, &best->arrangement)) {
        status = chl_plan_assess(planner, best, &self->trial, error);
        if (status == CHL_OK && best->score.grade <= CHL_GRADE_TIGHT)
            status = fill_up(self, 0, best, error);
    }
    chl_free(self);
    return status;
}

/* The search at full rates may fail slowly, so it gets only half of the time. */
static chl_status search_levels(rater *self, chl_plan_searcher *search, chl_candidate *best,
                                chl_error *error) {
    chl_planner *planner = self->planner;
    chl_arrangement slowest = planner->start, fastest = planner->start;
    for (const monitor *at = self->monitors; at < self->monitors + self->count; at++) {
        *every_of(&slowest, at) = at->most;
        *every_of(&fastest, at) = 1;
    }
    if (!find_slowest(self, &slowest))
        return search(planner, &fastest, best, error);
    const double until_s = planner->until_s;
    planner->until_s = (chl_now_s() + until_s) / 2;
    CHL_TRY(search(planner, &fastest, best, error));
    planner->until_s = until_s;
    if (best->score.grade <= CHL_GRADE_TIGHT && !best->score.lost)
        return CHL_OK;
    CHL_TRY(search(planner, &slowest, &self->next, error));
    const chl_score *fast = &best->score, *slow = &self->next.score;
    if (slow->grade > CHL_GRADE_TIGHT ||
        (fast->grade <= CHL_GRADE_TIGHT && fast->lost <= slow->lost)) {
        if (fast->grade > CHL_GRADE_TIGHT && chl_score_is_better(slow, fast))
            *best = self->next;
        return CHL_OK;
    }
    *best = self->next;
    self->search = search;
    return fill_up(self, 1, best, error);
}

chl_status chl_plan_search_rates(chl_planner *planner, chl_plan_searcher *search,
                                 chl_candidate *best, chl_error *error) {
    rater *self = create(planner, error);
    const chl_status status = self ? search_levels(self, search, best, error) : CHL_FAILED;
    chl_free(self);
    return status;
}
