/* Tries one arrangement: reads it from the text that would be written, analyses it and scores it.
 */
#include "jobs/timing_plan.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <string.h>

/* A move must bring the distance down by this much to be worth making. */
#define DISTANCE_PER_SIZE 0.004

/* Past this load, a step or a group is likely to be what leaves an end without a bound. */
#define HEAVY 0.5

/* What a worker counts for as a resource, where owning its core adds 1. */
#define SHARED_WORKER 0.1

chl_status chl_plan_open(const chl_planner *self, const chl_arrangement *arrangement,
                         chl_plan_trial *trial, chl_error *error) {
    const char *texts[CHL_SYSTEM_MAX_PIPELINES];
    const int count = self->given.count;
    for (int i = 0; i < count; i++)
        CHL_TRY(chl_yaml_edit_copy(&self->bases[i], &trial->texts[i], error));
    CHL_TRY(chl_plan_changes(self, arrangement, trial->texts, &trial->changes, error));
    for (int i = 0; i < count; i++)
        texts[i] = trial->texts[i].text;
    const chl_machine *machine = self->settings.profile ? chl_profile_machine(self->profile) : NULL;
    CHL_TRY(
        chl_ensemble_open_texts(self->places, texts, NULL, machine, NULL, &trial->ensemble, error));
    /* The profile knows them by the names that they came with. */
    memcpy(trial->ensemble.names, self->given.names, sizeof self->given.names);
    return CHL_OK;
}

void chl_plan_close(chl_plan_trial *trial) {
    chl_ensemble_close(&trial->ensemble);
    for (int i = 0; i < CHL_SYSTEM_MAX_PIPELINES; i++)
        chl_yaml_edit_close(&trial->texts[i]);
    json_decref(trial->changes);
    trial->changes = NULL;
}

static bool has_deadline(const chl_system *system, int pipeline) {
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].deadline_s > 0 &&
            (pipeline < 0 || chl_system_pipeline_of(system, i) == pipeline))
            return true;
    return false;
}

static bool is_paced_end(const chl_system_step *step) {
    return step->timed && step->period_s > 0;
}

bool chl_plan_cares_for(const chl_system *system, int step) {
    return system->steps[step].deadline_s > 0 ||
           (is_paced_end(&system->steps[step]) && !has_deadline(system, -1));
}

int chl_plan_count_bounded(const chl_system_verdict *verdict) {
    const chl_system *system = verdict->systems;
    int count = 0;
    for (int i = 0; i < system->step_count; i++)
        count += is_paced_end(&system->steps[i]) && !chl_plan_cares_for(system, i) &&
                 !isinf(verdict->ends[i].bound_s);
    return count;
}

/* From 0 up to 1, so that no excess outweighs a worse kind of failure. */
static double squash(double excess) {
    return excess > 0 ? 1 - 1 / (1 + log1p(excess)) : 0;
}

static double use_of(const chl_system_verdict *verdict, int end) {
    const double deadline_s = verdict->systems->steps[end].deadline_s;
    const double bound_s = verdict->ends[end].bound_s;
    return deadline_s > 0 ? bound_s / deadline_s : isinf(bound_s) ? INFINITY : 0;
}

/* How far a pipeline that has no bound is from having one. */
static double overload_of(const chl_system_verdict *verdict, int end) {
    const chl_system *system = &verdict->systems[verdict->ends[end].scenario];
    const chl_step_bound *bounds = verdict->bounds[verdict->ends[end].scenario].steps;
    const int pipeline = chl_system_pipeline_of(system, end);
    double excess = 0;
    for (int i = 0; i < system->step_count; i++)
        if (chl_system_pipeline_of(system, i) == pipeline)
            excess += fmax(bounds[i].load - HEAVY, 0) + (isinf(bounds[i].finish_s) ? 0.1 : 0);
    for (int i = 0; i < system->group_count; i++)
        if (system->groups[i].pipeline == pipeline)
            excess += fmax(chl_system_group_load(system, i) / system->groups[i].workers - HEAVY, 0);
    return excess;
}

static bool lacks_bound(const chl_system_verdict *verdict, int end) {
    return isinf(verdict->ends[end].bound_s) || verdict->ends[end].lossy_link >= 0;
}

/* Each kind of failure has a unit of its own: too little slack, a miss, no bound until a link is
 * deeper, and none even then. */
static double distance_of(const chl_planner *self, const chl_plan_trial *trial, int end) {
    if (!lacks_bound(&trial->verdict, end))
        return !trial->verdict.ends[end].meets +
               squash(use_of(&trial->verdict, end) - self->target);
    if (!lacks_bound(&trial->deep, end))
        return 2 + squash(use_of(&trial->deep, end) - self->target);
    return 3 + squash(overload_of(&trial->deep, end));
}

static void count_resources(const chl_system *system, chl_score *score) {
    const chl_machine *machine = &system->machine;
    int spare_cores = machine->cores, spare_sms = machine->sms;
    bool used[CHL_SYSTEM_MAX_GROUPS] = {false}, on_gpu[CHL_SYSTEM_MAX_GROUPS] = {false};
    for (const chl_system_step *step = system->steps; step < system->steps + system->step_count;
         step++) {
        used[step->group] = true;
        on_gpu[step->group] |= step->on_gpu;
    }
    for (const chl_system_group *at = system->groups; at < system->groups + system->group_count;
         at++) {
        spare_cores -= at->pinned * at->workers;
        spare_sms -= at->sms;
        score->taken +=
            (at->pinned + at->spin) * at->workers + (double)at->sms / fmax(machine->sms, 1);
    }
    for (int i = 0; i < system->group_count; i++) {
        const chl_system_group *group = &system->groups[i];
        const bool background = !has_deadline(system, group->pipeline);
        score->taken += used[i] && !background ? SHARED_WORKER * group->workers : 0;
        if (!used[i] || !background)
            continue;
        score->left += fmin(group->workers, group->pinned ? INFINITY : spare_cores);
        score->left += on_gpu[i] ? (double)(group->sms ? group->sms : spare_sms) / machine->sms : 0;
    }
}

static void give_score(const chl_planner *self, const chl_plan_trial *trial, chl_score *score) {
    const chl_system_verdict *verdict = &trial->verdict;
    const chl_system *system = verdict->systems;
    for (int i = 0; i < system->step_count; i++) {
        if (!chl_plan_cares_for(system, i))
            continue;
        score->distance += distance_of(self, trial, i);
        score->use = fmax(score->use, use_of(verdict, i));
    }
    score->lost = (int)chl_max(self->bounded - chl_plan_count_bounded(verdict), 0) +
                  chl_verdict_count_unwatched(verdict);
    score->distance += 0.5 * score->lost;
    score->grade = !verdict->meets       ? CHL_GRADE_MISSES
                   : score->distance > 0 ? CHL_GRADE_TIGHT
                                         : CHL_GRADE_GOOD;
    count_resources(system, score);
    for (size_t i = 0; i < json_array_size(trial->changes); i++)
        score->keys += (int)json_array_size(json_array_get(trial->changes, i));
}

/* The costs at their worst have the margin already. */
static chl_status analyse_deep(chl_plan_trial *trial, chl_error *error) {
    chl_system *system = chl_alloc(1, sizeof *system, error);
    if (!system)
        return CHL_FAILED;
    *system = trial->verdict.systems[CHL_AT_WORST];
    for (int i = 0; i < system->link_count; i++)
        system->links[i].depth = CHL_MAX_DEPTH;
    const chl_status status = chl_verdict_reach(system, 1, &trial->deep, error);
    chl_free(system);
    return status;
}

/* The same holds here, and stated costs grow like measured ones. */
static chl_status stretch_gpu(chl_system_verdict *verdict, double stretch, chl_error *error) {
    chl_system *system = chl_alloc(1, sizeof *system, error);
    if (!system)
        return CHL_FAILED;
    *system = verdict->systems[CHL_AT_WORST];
    for (chl_system_step *at = system->steps; at < system->steps + system->step_count; at++) {
        at->cost.gpu_s *= stretch;
        at->cost.piece_s *= at->on_gpu ? stretch : 1;
        at->stated_s *= at->on_gpu ? stretch : 1;
    }
    const chl_status status = chl_verdict_reach(system, 1, verdict, error);
    chl_free(system);
    return status;
}

/* The analysis takes the SMs that a group asks for, which the GPU may not have. */
static chl_status check_sms(const chl_system *system, chl_error *error) {
    const int step = (int)chl_max(system->machine.sm_step, 1);
    int64_t owned = 0;
    bool others = false;
    for (int i = 0; i < system->group_count; i++) {
        bool on_gpu = false;
        for (int at = 0; at < system->step_count; at++)
            on_gpu |= system->steps[at].on_gpu && system->steps[at].group == i;
        owned += on_gpu * chl_ceil_div(system->groups[i].sms, step) * step;
        others |= on_gpu && !system->groups[i].sms;
    }
    return owned + others <= system->machine.sms
               ? CHL_OK
               : chl_fail(error, CHL_INVALID, "the groups own more SMs than there are");
}

static chl_status analyse(chl_planner *self, const chl_arrangement *arrangement,
                          chl_plan_trial *trial, chl_error *error) {
    CHL_TRY(chl_plan_open(self, arrangement, trial, error));
    if (self->measuring)
        CHL_TRY(chl_profile_measure(self->profile, &trial->ensemble, self->options, &self->quiet,
                                    error));
    const chl_status status = chl_timing_verdict(self->profile, &trial->ensemble, &self->settings,
                                                 &trial->verdict, error);
    self->unmeasured += status == CHL_INVALID;
    CHL_TRY(status);
    if (self->gpu_stretch > 1)
        CHL_TRY(stretch_gpu(&trial->verdict, self->gpu_stretch, error));
    CHL_TRY(check_sms(trial->verdict.systems, error));
    return analyse_deep(trial, error);
}

chl_status chl_plan_assess(chl_planner *self, chl_candidate *candidate, chl_plan_trial *trial,
                           chl_error *error) {
    chl_score *score = &candidate->score;
    *score = (chl_score){CHL_GRADE_NONE, .size = score->size};
    chl_plan_close(trial);
    if (chl_plan_breaks_promise(self, &candidate->arrangement))
        return CHL_OK;
    chl_status status = analyse(self, &candidate->arrangement, trial, error);
    if (status == CHL_OK) {
        give_score(self, trial, score);
        status = self->assessed ? self->assessed(self->user, candidate, trial, error) : CHL_OK;
    } else if (status == CHL_INVALID) {
        status = CHL_OK;
    }
    chl_plan_close(trial);
    return chl_stopping(self->report) ? chl_fail(error, CHL_FAILED, "the search was interrupted")
                                      : status;
}

bool chl_score_is_better(const chl_score *a, const chl_score *b) {
    const double order[][2] = {
        {a->grade, b->grade},
        {a->distance + DISTANCE_PER_SIZE * a->size, b->distance + DISTANCE_PER_SIZE * b->size},
        {-a->left, -b->left},
        {a->taken, b->taken},
        {a->keys, b->keys},
        {a->use, b->use},
    };
    for (size_t i = 0; i < CHL_COUNT(order); i++)
        if (fabs(order[i][0] - order[i][1]) > 1e-9)
            return order[i][0] < order[i][1];
    return false;
}
