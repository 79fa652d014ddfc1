/* Reads the bounds, and offers the moves that might improve them. */
#include "jobs/timing_plan_moves.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "jobs/pipeline_file.h"
#include "jobs/profile_state.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* ---- Reading the bounds ---- */

static bool is_inserted(const chl_system_step *step) {
    return step->role != CHL_ROLE_SOURCE && step->role != CHL_ROLE_COMPUTE;
}

/* An inserted step's name starts with its stage's, and a dot. */
static void name_stages(chl_mover *self) {
    for (int i = 0; i < self->system->step_count; i++) {
        const chl_system_step *step = &self->system->steps[i];
        const int index = chl_system_pipeline_of(self->system, i);
        chl_outlook *outlook = &self->outlooks[index];
        char name[CHL_SYSTEM_NAME];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(step->name, "."), step->name);
        const int stage = self->stage_of[i] =
            (int)chl_max(chl_pipeline_find(self->planner->given.pipelines[index], name, NULL), 0);
        outlook->cost_s[stage] += fmax(step->cost.host_s, step->cost.serial_s) + step->cost.gpu_s;
        if (is_inserted(step))
            continue;
        outlook->all |= chl_stage_bit(stage);
        outlook->threads |= step->own_thread ? chl_stage_bit(stage) : 0;
        outlook->looped |= step->cost.serial_s > 0 ? chl_stage_bit(stage) : 0;
        outlook->due_s[stage] = INFINITY;
        const double period_s = step->period_s / step->batch;
        if (step->role == CHL_ROLE_SOURCE && (!outlook->period_s || period_s < outlook->period_s))
            outlook->period_s = period_s;
    }
}

/* The stages that an end's frames wait for. */
static uint64_t leading_to(const chl_mover *self, int end) {
    const chl_system *system = self->system;
    bool marked[CHL_SYSTEM_MAX_STEPS] = {false};
    marked[end] = true;
    uint64_t stages = chl_stage_bit(self->stage_of[end]);
    for (bool more = true; more;) {
        more = false;
        for (const chl_system_link *link = system->links; link < system->links + system->link_count;
             link++)
            if (marked[link->to] && !marked[link->from] && link->coupling != CHL_COUPLING_LATEST) {
                more = marked[link->from] = true;
                stages |= chl_stage_bit(self->stage_of[link->from]);
            }
    }
    return stages;
}

static void follow_worst(const chl_mover *self, int end, chl_outlook *outlook) {
    const chl_system_verdict *verdict = &self->trial->verdict;
    const chl_step_bound *bounds = verdict->bounds[verdict->ends[end].scenario].steps;
    outlook->wanting = true;
    outlook->worst = leading_to(self, end);
    outlook->contended = outlook->unbounded =
        isinf(verdict->ends[end].bound_s) || verdict->ends[end].lossy_link >= 0;
    outlook->path = outlook->unbounded ? outlook->worst : 0;
    for (int at = end; at >= 0 && !outlook->unbounded; at = bounds[at].before) {
        outlook->path |= chl_stage_bit(self->stage_of[at]);
        for (chl_delay kind = CHL_DELAY_WORKERS; kind <= CHL_DELAY_QUEUE; kind++)
            outlook->contended |= bounds[at].delays_s[kind] > 1e-9;
    }
}

/* Nothing that a plan may change gives a bound to frames that come as fast as they can. */
static void read_ends(chl_mover *self, int index) {
    const chl_system *system = self->system;
    chl_outlook *outlook = &self->outlooks[index];
    double most = self->planner->target;
    for (int i = 0; i < system->step_count; i++) {
        if (chl_system_pipeline_of(system, i) != index || !chl_plan_cares_for(system, i))
            continue;
        const chl_end_verdict *end = &self->trial->verdict.ends[i];
        const double due_s = system->steps[i].deadline_s > 0 ? system->steps[i].deadline_s : 1e15;
        const uint64_t stages = leading_to(self, i);
        outlook->urgent |= stages;
        for (int stage = 0; stage < CHL_MAX_STAGES; stage++)
            if (stages & chl_stage_bit(stage))
                outlook->due_s[stage] = fmin(outlook->due_s[stage], due_s);
        const double use = end->lossy_link >= 0 ? INFINITY : end->bound_s / due_s;
        if (use > most && system->steps[i].period_s > 0) {
            most = use;
            follow_worst(self, i, outlook);
        }
    }
}

uint64_t chl_outlook_heaviest(const chl_outlook *outlook, uint64_t among) {
    int heaviest = -1;
    for (int i = 0; i < CHL_MAX_STAGES; i++)
        if (among & chl_stage_bit(i) &&
            (heaviest < 0 || outlook->cost_s[i] > outlook->cost_s[heaviest]))
            heaviest = i;
    return heaviest < 0 ? 0 : chl_stage_bit(heaviest);
}

void chl_mover_offer(chl_mover *self, bool made, int size) {
    if (made && self->status == CHL_OK) {
        chl_mover_tidy(self);
        self->status = self->take(self->user, &self->next, size, self->error);
    }
    *self->part = self->from->parts[self->index];
}

/* ---- Priorities ---- */

/* Deadline-monotonic: a stage's level is the number of longer deadlines. Among equals, the stages
 * of `first` go first. */
static void rank_by_deadline(chl_mover *self, uint64_t first) {
    const chl_outlook *outlook = self->outlook;
    const int count = self->pipeline->graph.stage_count;
    for (int i = 0; i < count; i++) {
        int level = 0;
        for (int other = 0; other < count; other++) {
            bool counts = outlook->due_s[other] > outlook->due_s[i];
            for (int earlier = 0; earlier < other; earlier++)
                counts &= outlook->due_s[earlier] != outlook->due_s[other];
            level += counts;
        }
        self->part->priorities[i] = first ? 2 * level + !!(first & chl_stage_bit(i)) : level;
    }
    chl_mover_offer(self, true, CHL_MOVE_SMALL);
}

static void put_first(chl_mover *self, uint64_t first) {
    int *priorities = self->part->priorities, others = INT32_MIN;
    for (int i = 0; i < self->pipeline->graph.stage_count; i++)
        if (!(first & chl_stage_bit(i)))
            others = (int)chl_max(others, priorities[i]);
    for (int i = 0; i < self->pipeline->graph.stage_count; i++)
        if (first & chl_stage_bit(i))
            priorities[i] = (int)chl_max(priorities[i], others + 1);
    chl_mover_offer(self, true, CHL_MOVE_SMALL);
}

static void offer_priorities(chl_mover *self) {
    rank_by_deadline(self, 0);
    put_first(self, self->outlook->worst);
    if (self->outlook->path != self->outlook->worst)
        rank_by_deadline(self, self->outlook->path);
}

/* ---- Depths ---- */

/* The step of a stage that makes what `step` hands on. */
static int maker_of(const chl_system *system, int step) {
    for (int i = 0; i < system->link_count && is_inserted(&system->steps[step]); i++)
        if (system->links[i].to == step) {
            step = system->links[i].from;
            i = -1;
        }
    return step;
}

/* An edge becomes several links where steps are inserted. Returns the most that one of them lacks,
 * going back from the link `last`, in frames of the edge. */
static double lack_along(const chl_mover *self, int last) {
    const chl_system *system = self->system;
    const double *needed = self->trial->deep.bounds[CHL_AT_WORST].needed_depth;
    const double period_s = system->steps[maker_of(system, system->links[last].from)].period_s;
    double lack = 0;
    for (int at = last; at >= 0;) {
        const chl_system_link *link = &system->links[at];
        const chl_system_step *from = &system->steps[link->from];
        if (needed[at] <= CHL_MAX_DEPTH && link->coupling <= CHL_COUPLING_DROP && period_s > 0)
            lack = fmax(lack, ceil((needed[at] - link->depth) * (from->period_s / period_s)));
        at = is_inserted(from) ? system->link_count - 1 : -1;
        while (at >= 0 && system->links[at].to != link->from)
            at--;
    }
    return lack;
}

static void offer_depths(chl_mover *self) {
    const chl_system *system = self->system;
    const int *had = self->from->parts[self->index].depths;
    for (int i = 0; i < system->link_count; i++) {
        const chl_system_link *link = &system->links[i];
        if (chl_system_pipeline_of(system, link->to) != self->index ||
            is_inserted(&system->steps[link->to]))
            continue;
        const double lack = lack_along(self, i);
        for (int at = 0; at < self->pipeline->graph.edge_count; at++) {
            const chl_edge *edge = &self->pipeline->edges[at];
            if (edge->to == self->stage_of[link->to] && chl_policy_drives(edge->policy) &&
                edge->from == self->stage_of[maker_of(system, link->from)])
                self->part->depths[at] =
                    (int)fmin(fmax(self->part->depths[at], had[at] + lack), CHL_MAX_DEPTH);
        }
    }
    chl_mover_offer(self, true, CHL_MOVE_SMALL);
}

/* ---- Batches ---- */

static bool was_measured_with(const chl_profile *profile, int batch) {
    for (int i = 0; i < profile->count; i++)
        if (profile->measured[i].key.batch == batch)
            return true;
    return false;
}

/* A smaller batch fills sooner, and keeps others waiting less. A larger one helps only a pipeline
 * that cannot keep up, and only while its filling fits the deadline. */
static void offer_batches(chl_mover *self) {
    const chl_outlook *outlook = self->outlook;
    const int now = self->part->batch;
    double due_s = INFINITY;
    for (int i = 0; i < self->pipeline->graph.edge_count; i++) {
        if (!chl_policy_drives(self->pipeline->edges[i].policy))
            return;
        due_s = fmin(due_s, outlook->due_s[self->pipeline->edges[i].to]);
    }
    const int most = !outlook->unbounded        ? now
                     : self->planner->measuring ? (int)chl_min(4 * (int64_t)now, CHL_MAX_BATCH)
                                                : CHL_MAX_BATCH;
    for (int batch = 1; batch <= most && (batch - 1) * outlook->period_s < due_s; batch++)
        if (!(batch & (batch - 1)) || was_measured_with(self->planner->profile, batch)) {
            self->part->batch = batch;
            chl_mover_offer(self, true, batch > now ? CHL_MOVE_LARGE : CHL_MOVE_SMALL);
        }
}

/* ---- Devices ---- */

/* A stated cost is that of the device that the stage has. */
uint64_t chl_plan_movable_stages(const chl_pipeline *pipeline) {
    uint64_t stages = 0;
    for (int i = 0; i < pipeline->graph.stage_count; i++) {
        const chl_stage *stage = &pipeline->stages[i];
        const chl_setting *own = chl_options_find(pipeline->members[i].options, "device");
        if (stage->op->cpu && stage->op->cuda && !(stage->cost_s > 0) &&
            (!own || !strcasecmp(own->value, "auto")))
            stages |= chl_stage_bit(i);
    }
    return stages;
}

static void offer_both_ways(chl_mover *self, uint64_t stages) {
    self->part->on_gpu |= stages;
    chl_mover_offer(self, true, CHL_MOVE_SMALL);
    self->part->on_gpu &= ~stages;
    chl_mover_offer(self, true, CHL_MOVE_SMALL);
}

/* Each crossing costs a copy, so stages mostly move together. Every cut has to be measured, which
 * is worth it only for the costliest stage. */
static void offer_devices(chl_mover *self) {
    const chl_outlook *outlook = self->outlook;
    if (!self->planner->has_gpu || self->planner->devices_fixed)
        return;
    const uint64_t stages = chl_plan_movable_stages(self->pipeline);
    offer_both_ways(self, stages);
    if (!outlook->wanting)
        return;
    offer_both_ways(self, stages & outlook->worst);
    offer_both_ways(self, stages & ~outlook->urgent);
    const uint64_t heaviest = chl_outlook_heaviest(outlook, stages & outlook->path);
    for (int i = 0; i < self->pipeline->graph.stage_count; i++) {
        const uint64_t stage = chl_stage_bit(i);
        if (!(stage & (self->planner->measuring ? heaviest : stages)))
            continue;
        offer_both_ways(self, stage);
        offer_both_ways(self, stages & (stage | (stage - 1)));
        offer_both_ways(self, stages & ~(stage - 1));
    }
}

static void offer_all(chl_mover *self) {
    const int count = self->planner->given.count;
    bool contended = false;
    name_stages(self);
    for (int i = 0; i < count; i++) {
        read_ends(self, i);
        contended |= self->outlooks[i].contended;
    }
    for (int i = 0; i < count; i++) {
        self->index = i;
        self->pipeline = self->planner->given.pipelines[i];
        self->outlook = &self->outlooks[i];
        self->part = &self->next.parts[i];
        if (self->outlook->contended)
            offer_priorities(self);
        if (!contended && !self->outlook->wanting)
            continue;
        offer_depths(self);
        offer_batches(self);
        offer_devices(self);
        if (contended)
            chl_mover_offer_yields(self);
        if (self->outlook->wanting)
            chl_mover_offer_gains(self);
    }
}

chl_status chl_plan_offer_moves(const chl_planner *self, const chl_arrangement *from,
                                const chl_plan_trial *trial, chl_move_taker *take, void *user,
                                chl_error *error) {
    chl_mover *mover = chl_alloc(1, sizeof *mover, error);
    if (!mover)
        return CHL_FAILED;
    *mover = (chl_mover){
        self,          from,         trial,        &trial->verdict.systems[CHL_AT_WORST],
        .next = *from, .take = take, .user = user, .error = error};
    offer_all(mover);
    const chl_status status = mover->status;
    chl_free(mover);
    return status;
}
