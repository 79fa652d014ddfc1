#include "jobs/timing_model.h"

#include "core/numeric.h"
#include "core/text.h"
#include "stream/port.h"

#include <stdio.h>

static chl_role role_of(const chl_step *step) {
    static const chl_role roles[] = {
        [CHL_STEP_SOURCE] = CHL_ROLE_SOURCE,     [CHL_STEP_COMPUTE] = CHL_ROLE_COMPUTE,
        [CHL_STEP_SINK] = CHL_ROLE_COMPUTE,      [CHL_STEP_UPLOAD] = CHL_ROLE_UPLOAD,
        [CHL_STEP_DOWNLOAD] = CHL_ROLE_DOWNLOAD, [CHL_STEP_REFRAME] = CHL_ROLE_REFRAME,
        [CHL_STEP_SEND] = CHL_ROLE_SEND,         [CHL_STEP_RECEIVE] = CHL_ROLE_RECEIVE};
    return roles[step->kind];
}

/* A block's last row comes with the rest of its frame. Where in that frame it lies repeats in steps
 * of the common divisor of the two lengths. */
static double block_jitter_s(const chl_step *step, const chl_port *in) {
    const int64_t rows = chl_capacity_of(in);
    const int64_t apart = chl_gcd(rows, step->layout.region.hop);
    const int64_t later = rows - apart + chl_modulo(-step->layout.region.after, apart);
    return in->period_s * (double)later / (double)rows;
}

/* Padding between rows may be sent too. */
static double frame_bytes(const chl_step *receive) {
    double bytes = (double)receive->layout.max_marks * sizeof(chl_mark);
    for (int i = 0; i < CHL_FIELDS; i++) {
        const chl_array *field = &receive->rings->fields[i];
        bytes += field->type ? (double)field->rows * (double)field->row_bytes : 0;
    }
    return bytes;
}

/* A step that was inserted has the frames of the one before it, unless it is at a wire's end. */
static int replicas_of(const chl_schedule *schedule, const chl_step *step) {
    while (!step->stage.op) {
        const bool receives = step->kind == CHL_STEP_RECEIVE;
        step = &schedule->steps[schedule->links[step->inputs[0]].edge.from];
        if (receives)
            return step->wires;
    }
    return step->replicas;
}

static chl_system_step outline_step(const chl_pipeline *pipeline, const chl_step *step) {
    const chl_schedule *schedule = &pipeline->schedule;
    const bool source = step->kind == CHL_STEP_SOURCE, reframes = step->kind == CHL_STEP_REFRAME;
    const chl_port *in =
        source ? step->layout.out : chl_link_port(schedule, &schedule->links[step->inputs[0]]);
    chl_system_step made = {.role = role_of(step),
                            .on_gpu = step->stage.on_gpu,
                            .own_thread = !step->wires && chl_step_has_own_thread(schedule, step),
                            .live = source && step->layout.live,
                            .punctual = step->punctual,
                            .follows = step->follows,
                            .timed = chl_step_is_timed(step),
                            .rank = chl_step_urgency(step),
                            .in_flight = (int)chl_min(step->sets, CHL_MAX_IN_FLIGHT),
                            .batch = (int)in->batch,
                            .criticality = step->stage.criticality,
                            .replicas = replicas_of(schedule, step),
                            .every = (int)step->every,
                            .checks = (int)step->layout.monitor.checks,
                            .bytes = step->kind == CHL_STEP_RECEIVE ? frame_bytes(step) : 0,
                            .period_s = reframes ? step->layout.out->period_s : in->period_s,
                            .jitter_s = reframes ? block_jitter_s(step, in) : step->stage.jitter_s,
                            .max_age_s = step->layout.monitor.max_age_s,
                            .budget_s = step->stage.budget_s,
                            .stated_s = step->stage.cost_s};
    made.lag_s = made.checks ? step->layout.monitor.lag_s + step->lag_s : 0;
    made.deadline_s = made.timed ? step->stage.deadline_s : 0;
    if (pipeline->settings.unpaced)
        made.period_s = made.jitter_s = 0;
    snprintf(made.name, sizeof made.name, "%s", step->name);
    return made;
}

static chl_system_link outline_link(const chl_schedule *schedule, const chl_link *link) {
    const chl_edge *edge = &link->edge;
    chl_system_link made = {edge->from, edge->to, CHL_COUPLING_LATEST, edge->depth - link->lag};
    if (chl_policy_drives(edge->policy))
        made.coupling = edge->policy == CHL_DROP ? CHL_COUPLING_DROP : CHL_COUPLING_BLOCK;
    else if (edge->policy == CHL_FEEDBACK && edge->exact)
        made.coupling = CHL_COUPLING_EXACT;
    /* A source that lends its buffers has no more than those. */
    const int lent = schedule->steps[edge->from].layout.lent_buffers;
    if (lent && edge->policy == CHL_BLOCK)
        made.depth = (int)chl_min(made.depth, lent - link->lag);
    made.depth = (int)chl_max(made.depth, 1);
    return made;
}

static chl_system_group outline_group(const chl_schedule *schedule, int index) {
    const chl_group *group = &schedule->groups[index];
    chl_system_group made = {.workers = group->workers,
                             .pinned = CPU_COUNT(&group->cores),
                             .spin = group->spin && !chl_group_keeps_time(schedule, index),
                             .realtime = group->realtime_priority,
                             .sms = group->sms,
                             .gpu_priority = group->gpu_priority};
    snprintf(made.name, sizeof made.name, "%s", group->name);
    return made;
}

static chl_system_group outline_courier(const chl_schedule *schedule, int rank) {
    chl_system_group made = {"courier", .workers = 1, .courier = true};
    for (const chl_step *at = schedule->steps; at < schedule->steps + schedule->step_count; at++)
        made.spin |= at->rank == rank && !at->wires && schedule->groups[at->stage.group].spin;
    return made;
}

/* Adds a group on each rank that has a step of its; the couriers for -1. A group without any still
 * has its cores, and in one process its workers. */
static chl_status add_groups(const chl_schedule *schedule, int index, chl_system_step *steps,
                             chl_system *system, chl_error *error) {
    const int first = system->group_count,
              ranks = (int)chl_clamp(schedule->ranks, 1, CHL_MAX_RANKS);
    for (int rank = 0; rank <= ranks; rank++) {
        bool used = false;
        for (int i = 0; i < schedule->step_count; i++) {
            const chl_step *step = &schedule->steps[i];
            if (step->rank == rank && (step->wires ? -1 : step->stage.group) == index) {
                steps[i].group = system->group_count;
                used = true;
            }
        }
        if (!used && (rank < ranks || index < 0 || system->group_count > first))
            continue;
        if (system->group_count == CHL_SYSTEM_MAX_GROUPS)
            return chl_fail(error, CHL_INVALID,
                            "the pipelines have over %d groups, counting each on every rank",
                            CHL_SYSTEM_MAX_GROUPS);
        chl_system_group *group = &system->groups[system->group_count];
        *group = index < 0 ? outline_courier(schedule, rank) : outline_group(schedule, index);
        group->pipeline = system->pipeline_count;
        group->process = used ? rank : 0;
        group->spin &= used || !schedule->ranks;
        group->repeats = system->group_count++ > first;
        if (used && schedule->ranks)
            chl_text_append(group->name, sizeof group->name, "@%d", rank);
    }
    return CHL_OK;
}

static chl_status outline_pipeline(const chl_pipeline *pipeline, chl_system *system,
                                   chl_error *error) {
    const chl_schedule *schedule = &pipeline->schedule;
    const int first_step = system->step_count;
    for (int i = 0; i < schedule->step_count; i++)
        system->steps[system->step_count++] = outline_step(pipeline, &schedule->steps[i]);
    for (int i = 0; i <= schedule->group_count; i++)
        CHL_TRY(add_groups(schedule, i < schedule->group_count ? i : -1, system->steps + first_step,
                           system, error));
    for (int i = 0; i < schedule->link_count; i++) {
        chl_system_link *link = &system->links[system->link_count++];
        *link = outline_link(schedule, &schedule->links[i]);
        link->from += first_step;
        link->to += first_step;
    }
    return CHL_OK;
}

chl_status chl_system_outline(const chl_ensemble *ensemble, chl_system *system, chl_error *error) {
    system->pipeline_count = system->group_count = system->step_count = system->link_count = 0;
    for (int i = 0; i < ensemble->count; i++) {
        const chl_schedule *schedule = &ensemble->pipelines[i]->schedule;
        if (system->step_count + schedule->step_count > CHL_SYSTEM_MAX_STEPS ||
            system->link_count + schedule->link_count > CHL_SYSTEM_MAX_LINKS)
            return chl_fail(error, CHL_INVALID,
                            "the pipelines have over %d steps or %d links, copies included",
                            CHL_SYSTEM_MAX_STEPS, CHL_SYSTEM_MAX_LINKS);
        CHL_TRY(outline_pipeline(ensemble->pipelines[i], system, error));
        snprintf(system->pipelines[system->pipeline_count++].name, CHL_SYSTEM_NAME, "%s",
                 ensemble->names[i].text);
    }
    return CHL_OK;
}
