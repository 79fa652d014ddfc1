/* Spreads the stages' criticalities, and their ways to degrade, over a schedule's steps. Afterwards
 * no step that runs in some mode depends on one that does not, but by a detached link. */
#include "core/numeric.h"
#include "stream/compile.h"

/* Onlookers need nothing kept running. Nor does an inserted step that feeds only them. */
static void find_needy(const chl_schedule *schedule, bool *needy) {
    for (int i = 0; i < schedule->step_count; i++)
        needy[i] = schedule->steps[i].stage.op && !schedule->steps[i].stage.onlooker;
    for (bool more = true; more;) {
        more = false;
        for (int i = 0; i < schedule->link_count; i++) {
            const chl_edge *edge = &schedule->links[i].edge;
            const int from = edge->from;
            if (needy[edge->to] && !needy[from] && !schedule->steps[from].stage.op)
                more = needy[from] = true;
        }
    }
}

/* What was split off a detached link keeps the flag, but only the part that does not drive heeds
 * it. */
static bool is_detached(const chl_edge *edge) {
    return edge->detached && !chl_policy_drives(edge->policy);
}

/* What a link's producer needs. Copies on a detached link last as long as what they copy. */
static int level_for(const chl_schedule *schedule, const chl_edge *edge) {
    const chl_step *origin = &schedule->steps[edge->from];
    const int level = schedule->steps[edge->to].stage.criticality;
    if (!is_detached(edge))
        return level;
    while (!origin->stage.op)
        origin = &schedule->steps[schedule->links[origin->inputs[0]].edge.from];
    return (int)chl_min(level, origin->stage.criticality);
}

/* An inserted step has no criticality of its own: it is there for those that it feeds. */
static void inherit_levels(chl_schedule *schedule, const bool *needy) {
    for (int i = 0; i < schedule->step_count; i++)
        if (!schedule->steps[i].stage.op)
            schedule->steps[i].stage.criticality = 0;
    for (bool more = true; more;) {
        more = false;
        for (int i = 0; i < schedule->link_count; i++) {
            const chl_edge *edge = &schedule->links[i].edge;
            int *from = &schedule->steps[edge->from].stage.criticality;
            const int to = level_for(schedule, edge);
            if (needy[edge->to] && to > *from) {
                *from = to;
                more = true;
            }
        }
    }
}

/* What a degraded step makes would be wasted if its equals downstream were shed. A reframer numbers
 * its frames anew, so it takes all that come. */
static void carry_downstream(chl_schedule *schedule, chl_step *step) {
    for (int port = 0; port < step->input_count; port++) {
        const chl_edge *edge = &schedule->links[step->inputs[port]].edge;
        const chl_stage *producer = &schedule->steps[edge->from].stage;
        if (chl_policy_drives(edge->policy) && producer->keep_every &&
            producer->criticality == step->stage.criticality)
            step->stage.keep_every = step->kind == CHL_STEP_REFRAME
                                         ? 1
                                         : chl_max(step->stage.keep_every, producer->keep_every);
    }
}

/* A step that feeds degraded ones takes the frames that any of them does. */
static void carry_upstream(chl_schedule *schedule, const bool *needy, const bool *stated) {
    for (bool more = true; more;) {
        more = false;
        for (int i = 0; i < schedule->link_count; i++) {
            const chl_edge *edge = &schedule->links[i].edge;
            chl_step *from = &schedule->steps[edge->from];
            const int64_t wanted = schedule->steps[edge->to].stage.keep_every;
            if (!wanted || stated[edge->from] || !needy[edge->to] || is_detached(edge))
                continue;
            const bool in_step = chl_policy_drives(edge->policy) && from->kind != CHL_STEP_REFRAME;
            const int64_t every = chl_gcd(from->stage.keep_every, in_step ? wanted : 1);
            more |= every != from->stage.keep_every;
            from->stage.keep_every = every;
        }
    }
}

chl_status chl_spread_criticality(chl_schedule *schedule, chl_error *error) {
    bool needy[CHL_MAX_STEPS] = {false}, stated[CHL_MAX_STEPS] = {false};
    find_needy(schedule, needy);
    inherit_levels(schedule, needy);
    for (int i = 0; i < schedule->step_count; i++) {
        chl_step *step = &schedule->steps[i];
        if (step->layout.live && step->stage.budget_s > 0)
            return chl_fail(error, CHL_INVALID,
                            "%s: a live source spends its time waiting for its sender, so it can "
                            "have no budget_s",
                            step->name);
        stated[i] = step->stage.keep_every;
        if (needy[i] && !stated[i])
            carry_downstream(schedule, step);
    }
    carry_upstream(schedule, needy, stated);
    /* Onlookers see whatever is still made. */
    for (int i = 0; i < schedule->step_count; i++) {
        chl_step *step = &schedule->steps[i];
        if (needy[i] || !step->input_count)
            continue;
        const chl_stage *seen = &schedule->steps[schedule->links[step->inputs[0]].edge.from].stage;
        step->stage.criticality = seen->criticality;
        step->stage.keep_every = seen->keep_every > 0;
    }
    return CHL_OK;
}
