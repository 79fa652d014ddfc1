#include "timing/verdict.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <string.h>

enum { DEEPEST = 4096 };

static void add_margin(chl_machine *machine, double margin) {
    double *const times_s[] = {&machine->handoff_s, &machine->spin_s,   &machine->wake_s,
                               &machine->timer_s,   &machine->notice_s, &machine->poll_s,
                               &machine->dispatch_s};
    for (size_t i = 0; i < CHL_COUNT(times_s); i++)
        *times_s[i] *= margin;
    machine->link_latency_s *= machine->latency_stated ? 1 : margin;
    machine->link_bytes_per_s /= machine->rate_stated ? 1 : margin;
}

static double *main_cost_s(chl_system_step *step) {
    return step->on_gpu ? &step->cost.gpu_s : &step->cost.host_s;
}

/* A stated cost holds with any number of workers, and the stage may still use them all. */
static void set_worst_cost(chl_system_step *step, const chl_machine *machine, double margin) {
    chl_step_cost *cost = &step->cost;
    *cost = (chl_step_cost){margin * cost->host_s, margin * cost->serial_s, margin * cost->gpu_s,
                            margin * cost->piece_s, cost->pieces};
    if (step->role == CHL_ROLE_RECEIVE)
        cost->host_s = step->bytes / machine->link_bytes_per_s;
    if (!(step->stated_s > 0))
        return;
    cost->piece_s = *main_cost_s(step) = step->stated_s * step->batch;
    cost->serial_s = cost->serial_s > 0 ? cost->host_s : 0;
}

/* Returns whether the budget is less than the step can take. */
static bool keep_to_budget(chl_system_step *step) {
    const double budget_s = step->budget_s * step->batch;
    if (!step->criticality || !(budget_s > 0) ||
        fmax(*main_cost_s(step), step->cost.serial_s) <= budget_s)
        return false;
    *main_cost_s(step) = fmin(*main_cost_s(step), budget_s);
    step->cost.serial_s = fmin(step->cost.serial_s, budget_s);
    return true;
}

/* Marks the steps that make an end's frames; with `held`, those that can hold them back too. */
static void mark_tied(const chl_system *system, int end, bool held, bool *tied) {
    memset(tied, 0, (size_t)system->step_count);
    tied[end] = true;
    for (bool more = true; more;) {
        more = false;
        for (const chl_system_link *link = system->links; link < system->links + system->link_count;
             link++) {
            if (tied[link->to] && !tied[link->from] && link->coupling <= CHL_COUPLING_DROP)
                more = tied[link->from] = true;
            if (held && tied[link->from] && !tied[link->to] && link->coupling == CHL_COUPLING_BLOCK)
                more = tied[link->to] = true;
        }
    }
}

static int find_lossy_link(const chl_system *system, const chl_system_bounds *bounds, int end) {
    bool tied[CHL_SYSTEM_MAX_STEPS];
    mark_tied(system, end, false, tied);
    for (int i = 0; i < system->link_count; i++) {
        const chl_system_link *link = &system->links[i];
        if (tied[link->to] && link->coupling == CHL_COUPLING_DROP &&
            bounds->needed_depth[i] > link->depth)
            return i;
    }
    return -1;
}

static void conclude(chl_system_verdict *verdict) {
    const chl_system *system = verdict->systems;
    bool any = false, bounded = true;
    verdict->meets = true;
    for (int i = 0; i < system->step_count; i++) {
        const chl_system_step *step = &system->steps[i];
        chl_end_verdict *end = &verdict->ends[i];
        if (!step->timed)
            continue;
        any |= step->deadline_s > 0;
        bounded &= !(step->period_s > 0) || !isinf(end->bound_s);
        end->meets =
            !(step->deadline_s > 0) || (end->bound_s <= step->deadline_s && end->lossy_link < 0);
        verdict->meets &= end->meets;
    }
    verdict->meets &= any || bounded;
}

chl_status chl_verdict_reach(const chl_system *measured, double margin, chl_system_verdict *verdict,
                             chl_error *error) {
    chl_system *worst = &verdict->systems[CHL_AT_WORST];
    chl_system *within = &verdict->systems[CHL_WITHIN_BUDGETS];
    *worst = *measured;
    add_margin(&worst->machine, margin);
    const int count = (int)chl_min(worst->step_count, CHL_SYSTEM_MAX_STEPS);
    for (int i = 0; i < count; i++)
        set_worst_cost(&worst->steps[i], &worst->machine, margin);
    CHL_TRY(chl_system_analyse(worst, &verdict->bounds[CHL_AT_WORST], error));
    *within = *worst;
    bool differs = false;
    for (int i = 0; i < count; i++)
        differs |= keep_to_budget(&within->steps[i]);
    if (differs)
        CHL_TRY(chl_system_analyse(within, &verdict->bounds[CHL_WITHIN_BUDGETS], error));
    else
        verdict->bounds[CHL_WITHIN_BUDGETS] = verdict->bounds[CHL_AT_WORST];
    for (int i = 0; i < count; i++) {
        const chl_scenario scenario =
            differs && !worst->steps[i].criticality ? CHL_WITHIN_BUDGETS : CHL_AT_WORST;
        const chl_system_bounds *bounds = &verdict->bounds[scenario];
        verdict->ends[i] = (chl_end_verdict){scenario, bounds->steps[i].latency_s,
                                             worst->steps[i].timed || worst->steps[i].checks
                                                 ? find_lossy_link(worst, bounds, i)
                                                 : -1,
                                             true};
    }
    conclude(verdict);
    return CHL_OK;
}

void chl_verdict_admit_latency(chl_system_verdict *verdict, int end, double latency_s) {
    verdict->ends[end].bound_s = fmax(verdict->ends[end].bound_s, latency_s);
    conclude(verdict);
}

/* How far apart in time a monitor's frame and the latest at another input can be. That one is at
 * most a period older than one that is still on its way, and is newer if the monitor is late.
 * Frames that are dropped come while an earlier one is on its way. The host's stall is in the
 * response. */
static double worst_age_s(const chl_system_verdict *verdict, int monitor) {
    const chl_system *system = verdict->systems;
    const chl_system_bounds *bounds = &verdict->bounds[verdict->ends[monitor].scenario];
    double age_s = 0;
    for (const chl_system_link *link = system->links; link < system->links + system->link_count;
         link++) {
        if (link->to != monitor || link->coupling != CHL_COUPLING_LATEST)
            continue;
        const double way_s = bounds->steps[link->from].finish_s;
        const double older_s = chl_system_step_period_s(&system->steps[link->from]) + way_s +
                               (find_lossy_link(system, bounds, link->from) < 0 ? 0 : way_s);
        age_s = fmax(age_s, fmax(older_s, bounds->steps[monitor].finish_s));
    }
    return age_s;
}

/* A fault may start just after the first sample of a frame that is taken. The next such frame
 * starts `every` periods later, and lasts one. A batch's filling is part of that one. */
chl_detection chl_verdict_detection(const chl_system_verdict *verdict, int monitor) {
    const chl_end_verdict *end = &verdict->ends[monitor];
    const chl_system_step *step = &verdict->systems->steps[monitor];
    const double apart_s = chl_system_step_period_s(step);
    const double filling_s = step->period_s * (step->batch - 1) / step->batch;
    const double age_s = worst_age_s(verdict, monitor);
    chl_detection made = {step->lag_s,
                          apart_s + step->period_s,
                          (step->checks - 1) * apart_s,
                          end->bound_s - filling_s,
                          INFINITY,
                          .stale =
                              isinf(age_s) || (step->max_age_s > 0 && age_s > step->max_age_s)};
    if (!made.stale && !(step->max_age_s > 0))
        made.lag_s += age_s;
    if (apart_s > 0 && end->lossy_link < 0 && !made.stale)
        made.all_s = made.lag_s + made.phase_s + made.checks_s + made.response_s;
    return made;
}

int chl_verdict_count_unwatched(const chl_system_verdict *verdict) {
    const chl_system *system = verdict->systems;
    int count = 0;
    for (int i = 0; i < system->step_count; i++)
        count += system->steps[i].checks && system->steps[i].period_s > 0 &&
                 isinf(chl_verdict_detection(verdict, i).all_s);
    return count;
}

static bool is_worse(const chl_system_verdict *verdict, int a, int b) {
    const double deadline_a_s = verdict->systems->steps[a].deadline_s;
    const double deadline_b_s = verdict->systems->steps[b].deadline_s;
    if (verdict->ends[a].meets != verdict->ends[b].meets)
        return !verdict->ends[a].meets;
    if ((deadline_a_s > 0) != (deadline_b_s > 0))
        return deadline_a_s > 0;
    return verdict->ends[a].bound_s - deadline_a_s > verdict->ends[b].bound_s - deadline_b_s;
}

int chl_verdict_worst_end(const chl_system_verdict *verdict, int pipeline) {
    const chl_system *system = verdict->systems;
    int worst = -1;
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].timed && chl_system_pipeline_of(system, i) == pipeline &&
            (worst < 0 || is_worse(verdict, i, worst)))
            worst = i;
    return worst;
}

double chl_system_step_load(const chl_system_step *step) {
    return step->own_thread || !(step->period_s > 0)
               ? 0
               : fmax(step->cost.host_s, step->cost.serial_s) / chl_system_step_period_s(step);
}

double chl_system_group_load(const chl_system *system, int group) {
    double load = 0;
    for (const chl_system_step *step = system->steps; step < system->steps + system->step_count;
         step++)
        load += step->group == group ? chl_system_step_load(step) : 0;
    return load;
}

/* Causes that one step shows by itself, the plainest first. */
static bool shows_cause(const chl_system *system, const chl_system_bounds *bounds, const bool *tied,
                        chl_cause *cause) {
    const chl_system_step *step = &system->steps[cause->step];
    const chl_step_bound *bound = &bounds->steps[cause->step];
    switch (cause->kind) {
    case CHL_CAUSE_NO_PERIOD:
        return step->role == CHL_ROLE_SOURCE && !(step->period_s > 0);
    case CHL_CAUSE_SLOW_STEP:
        return (cause->amount = bound->load) > 1;
    case CHL_CAUSE_FULL_GROUP:
        cause->amount = chl_system_group_load(system, step->group);
        return !step->own_thread && cause->amount > system->groups[step->group].workers;
    default:
        cause->rival = bound->rival;
        return cause->rival >= 0 && !tied[cause->rival] && isinf(bound->finish_s) &&
               isinf(bounds->steps[cause->rival].finish_s);
    }
}

typedef struct trial {
    chl_system system;
    chl_system_bounds bounds;
} trial;

/* A crossing has the depth of the link into its send, and replicas have theirs fixed. */
static bool is_users(const chl_system *system, const chl_system_link *link) {
    return !chl_system_is_wire(system, link) &&
           (system->steps[link->from].replicas <= 1 ||
            (system->steps[link->from].role == CHL_ROLE_COMPUTE &&
             system->steps[link->to].role == CHL_ROLE_COMPUTE));
}

static chl_status try_deeper_links(const chl_system *system, int end, const bool *tied,
                                   chl_cause *cause, chl_error *error) {
    trial *deep = chl_alloc(1, sizeof *deep, error);
    if (!deep)
        return CHL_FAILED;
    deep->system = *system;
    for (int i = 0; i < system->link_count; i++)
        if (system->steps[system->links[i].from].replicas <= 1 ||
            is_users(system, &system->links[i]))
            deep->system.links[i].depth = DEEPEST;
    const chl_status status = chl_system_analyse(&deep->system, &deep->bounds, error);
    double lack = 0;
    for (int i = 0; i < system->link_count && status == CHL_OK; i++) {
        const chl_system_link *link = &system->links[i];
        const double needed = deep->bounds.needed_depth[i];
        if (!tied[link->from] || !is_users(system, link) || link->coupling != CHL_COUPLING_BLOCK ||
            needed > DEEPEST || needed - link->depth <= lack ||
            isinf(deep->bounds.steps[end].finish_s))
            continue;
        lack = needed - link->depth;
        *cause = (chl_cause){CHL_CAUSE_SHALLOW, link->to, -1, i, needed};
    }
    chl_free(deep);
    return status;
}

chl_status chl_verdict_find_cause(const chl_system_verdict *verdict, int end, chl_cause *cause,
                                  chl_error *error) {
    const chl_system *system = &verdict->systems[verdict->ends[end].scenario];
    const chl_system_bounds *bounds = &verdict->bounds[verdict->ends[end].scenario];
    bool tied[CHL_SYSTEM_MAX_STEPS];
    mark_tied(system, end, true, tied);
    for (chl_cause_kind kind = CHL_CAUSE_NO_PERIOD; kind <= CHL_CAUSE_RIVAL; kind++)
        for (int i = 0; i < system->step_count; i++) {
            *cause = (chl_cause){kind, i, -1, -1, 0};
            if (tied[i] && shows_cause(system, bounds, tied, cause))
                return CHL_OK;
        }
    *cause = (chl_cause){CHL_CAUSE_CROWDED, end, -1, -1, 0};
    for (int i = 0; i < system->step_count; i++)
        if (tied[i] && bounds->steps[i].load > cause->amount)
            *cause = (chl_cause){CHL_CAUSE_CROWDED, i, -1, -1, bounds->steps[i].load};
    return try_deeper_links(system, end, tied, cause, error);
}
