/* Spreads the stages' `every` downstream. Frames are chosen by their numbers, so a step after a
 * thinned one gets only some, and a join takes those that all its inputs have. */
#include "core/numeric.h"
#include "stream/compile.h"

#include <inttypes.h>

/* Why it cannot go without frames, or NULL. After a reframer, whole blocks can be left out. */
static const char *need_of_all(const chl_step *step) {
    if (step->kind == CHL_STEP_SOURCE)
        return "is a source, whose period_s sets its rate";
    if (step->kind == CHL_STEP_REFRAME)
        return "needs every row";
    if (step->replicas > 1 || step->wires > 1)
        return "deals with replicas, which take turns already";
    return NULL;
}

static chl_status check_step(const chl_step *step, const char *cause, chl_error *error) {
    const chl_monitoring *monitor = &step->layout.monitor;
    if (monitor->checks < 0 || monitor->max_every < 0 || !(monitor->lag_s >= 0) ||
        monitor->checks > CHL_MAX_EVERY * 16 || monitor->lag_s > 1e12 ||
        !(monitor->max_age_s >= 0) || monitor->max_age_s > 1e12)
        return chl_fail(error, CHL_INVALID, "%s: its plan declares a monitor out of range",
                        step->name);
    if (step->every == 1)
        return CHL_OK;
    if (need_of_all(step))
        return chl_fail(error, CHL_INVALID, "%s can have no every, since %s %s", cause, step->name,
                        need_of_all(step));
    const int64_t most = chl_step_max_every(step);
    if (step->every > most)
        return chl_fail(error, CHL_INVALID,
                        "with the every of %s, %s takes one frame in %" PRId64
                        "; expected at most %" PRId64 "%s",
                        cause, step->name, step->every, most,
                        monitor->checks ? ", or this monitor could miss its faults" : "");
    return CHL_OK;
}

chl_status chl_spread_every(chl_schedule *schedule, chl_error *error) {
    const char *causes[CHL_MAX_STEPS];
    for (int i = 0; i < schedule->step_count; i++) {
        chl_step *step = &schedule->steps[i];
        step->every = step->stage.op ? chl_max(step->stage.every, 1) : 1;
        causes[i] = step->name;
        for (const chl_link *link = schedule->links; link < schedule->links + schedule->link_count;
             link++) {
            if (link->edge.to != i || !chl_policy_drives(link->edge.policy) ||
                step->every > CHL_MAX_EVERY)
                continue;
            const int64_t given = schedule->steps[link->edge.from].every;
            if (given <= 1)
                continue;
            if (step->every == 1)
                causes[i] = causes[link->edge.from];
            step->every *= given / chl_gcd(step->every, given);
        }
        CHL_TRY(check_step(step, causes[i], error));
    }
    return CHL_OK;
}
