/* A verdict's reasons, advice and assumptions, in words. */
#include "jobs/timing_check.h"

#include "core/text.h"

#include <math.h>

#define say(phrase, ...) chl_text_append((phrase)->text, sizeof(phrase)->text, __VA_ARGS__)

#define FULL_LISTS "a list is timed at its max_detections or max_tracks"

chl_phrase chl_phrase_time(double seconds) {
    chl_phrase time = {""};
    const double size_s = fabs(seconds);
    if (size_s >= 0.9995)
        say(&time, "%.4g s", seconds);
    else if (size_s >= 0.9995e-3)
        say(&time, "%.3g ms", 1e3 * seconds);
    else
        say(&time, "%.3g us", 1e6 * seconds);
    return time;
}

chl_phrase chl_phrase_step(const chl_system *system, int step, int seen_from) {
    const int pipeline = chl_system_pipeline_of(system, step);
    chl_phrase name = {""};
    if (system->pipeline_count > 1 &&
        (seen_from < 0 || chl_system_pipeline_of(system, seen_from) != pipeline))
        say(&name, "%s.", system->pipelines[pipeline].name);
    say(&name, "%s", system->steps[step].name);
    return name;
}

static void advise_apart(const chl_system *system, int step, int rival, chl_phrase *advice) {
    const chl_system_step *own = &system->steps[step];
    if (system->groups[own->group].courier)
        say(advice, "leave a core free for the courier of rank %d, or let fewer links cross there",
            system->groups[own->group].process);
    else if (own->on_gpu && rival >= 0 && system->steps[rival].on_gpu &&
             system->steps[rival].group != own->group)
        say(advice, "give the group of %s sms or a higher gpu_priority", own->name);
    else if (rival >= 0 && system->steps[rival].group == own->group && !own->own_thread)
        say(advice, "give %s a higher priority, or a group with cores of its own", own->name);
    else
        say(advice, "put %s in a group with cores that no other thread uses", own->name);
}

static int heaviest_step(const chl_system *system, int group) {
    int heaviest = 0;
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].group == group && (system->steps[heaviest].group != group ||
                                                chl_system_step_load(&system->steps[i]) >
                                                    chl_system_step_load(&system->steps[heaviest])))
            heaviest = i;
    return heaviest;
}

static void explain_cause(const chl_system *system, const chl_cause *cause, chl_phrase *reason,
                          chl_phrase *advice) {
    const chl_system_step *step = &system->steps[cause->step];
    const chl_system_group *group = &system->groups[step->group];
    say(reason, "there is no bound, since ");
    if (group->courier &&
        (cause->kind == CHL_CAUSE_SLOW_STEP || cause->kind == CHL_CAUSE_FULL_GROUP)) {
        say(reason,
            "the transfers to rank %d, such as %s, can take %.3g times as long as their frames do "
            "to come",
            group->process, system->steps[heaviest_step(system, step->group)].name, cause->amount);
        say(advice, "use a faster link, or cross where the frames are smaller");
        return;
    }
    switch (cause->kind) {
    case CHL_CAUSE_NO_PERIOD:
        say(reason, "%s makes frames as fast as it can", step->name);
        say(advice, "give %s a period_s, in a pipeline that is not unpaced", step->name);
        break;
    case CHL_CAUSE_SLOW_STEP:
        say(reason, "%s can take %.3g times as long as its frames do to come", step->name,
            cause->amount);
        say(advice, "give it more workers, a GPU or a batch, or less work: %s",
            step->role == CHL_ROLE_SOURCE ? "a recording is cheaper than a simulation"
                                          : FULL_LISTS);
        break;
    case CHL_CAUSE_FULL_GROUP:
        say(reason, "group %s can have work for %.3g workers, and has %d", group->name,
            cause->amount, group->workers);
        say(advice,
            "%s takes the most; give the group more workers, move stages to another, or give them "
            "less work: " FULL_LISTS,
            system->steps[heaviest_step(system, step->group)].name);
        break;
    case CHL_CAUSE_RIVAL:
        say(reason, "%s can keep %s from catching up",
            chl_phrase_step(system, cause->rival, cause->step).text, step->name);
        advise_apart(system, cause->step, cause->rival, advice);
        break;
    case CHL_CAUSE_SHALLOW:
        say(reason, "the link from %s to %s can fill, and hold later frames back",
            system->steps[system->links[cause->link].from].name, step->name);
        say(advice, "give it a depth of %.0f", cause->amount);
        break;
    case CHL_CAUSE_CROWDED:
        say(reason, "frames can pile up while stages wait for each other, or for a core");
        advise_apart(system, cause->step, -1, advice);
        break;
    }
}

/* Speaks of the largest part of the critical path. */
static void advise_on_path(const chl_system *system, const chl_system_bounds *bounds, int end,
                           chl_phrase *advice) {
    const chl_system_step *last = &system->steps[end];
    double sums_s[CHL_DELAYS] = {0};
    int largest[CHL_DELAYS] = {0};
    chl_delay kind = CHL_DELAY_WORK;
    for (chl_delay i = 0; i < CHL_DELAYS; i++) {
        largest[i] = end;
        for (int at = end; at >= 0; at = bounds->steps[at].before) {
            sums_s[i] += bounds->steps[at].delays_s[i];
            if (bounds->steps[at].delays_s[i] >= bounds->steps[largest[i]].delays_s[i])
                largest[i] = at;
        }
        kind = sums_s[i] > sums_s[kind] ? i : kind;
    }
    const chl_step_bound *bound = &bounds->steps[end];
    const double stall_s = system->machine.stall_s;
    const char *name = system->steps[largest[kind]].name;
    if (bound->latency_s - stall_s <= last->deadline_s && stall_s > sums_s[kind]) {
        say(advice, "%s of it is the host's own stalls, which only a quieter machine removes",
            chl_phrase_time(stall_s).text);
        return;
    }
    if (bound->latency_s - stall_s - bound->finish_s > sums_s[kind]) {
        say(advice, "most of it is the wait for a batch to fill, so use a smaller one");
        return;
    }
    say(advice, "%s of it is ", chl_phrase_time(sums_s[kind]).text);
    if (kind == CHL_DELAY_WORK) {
        say(advice, "the stages' own work, most of all that of %s", name);
    } else if (kind == CHL_DELAY_WAKING) {
        say(advice, "waking threads, which a group with cores and spin avoids");
    } else if (kind == CHL_DELAY_RELEASE) {
        say(advice, "the wait for %s to have its frame", name);
    } else if (kind == CHL_DELAY_QUEUE) {
        say(advice, "the wait for earlier frames, most of all at %s", name);
    } else {
        say(advice, "the wait for other work, so ");
        advise_apart(system, largest[kind], bounds->steps[largest[kind]].rival, advice);
    }
}

chl_status chl_verdict_explain(const chl_system_verdict *verdict, int end, chl_phrase *reason,
                               chl_phrase *advice, chl_error *error) {
    const chl_end_verdict *found = &verdict->ends[end];
    const chl_system *system = &verdict->systems[found->scenario];
    const chl_system_bounds *bounds = &verdict->bounds[found->scenario];
    const chl_system_step *step = &system->steps[end];
    *reason = *advice = (chl_phrase){""};
    if (isinf(found->bound_s)) {
        chl_cause cause;
        CHL_TRY(chl_verdict_find_cause(verdict, end, &cause, error));
        explain_cause(system, &cause, reason, advice);
    } else if (!found->meets && found->bound_s > step->deadline_s) {
        say(reason, "a frame can take %s to get through %s, past the deadline of %s",
            chl_phrase_time(found->bound_s).text, step->name,
            chl_phrase_time(step->deadline_s).text);
        if (bounds->steps[end].latency_s > step->deadline_s)
            advise_on_path(system, bounds, end, advice);
        else
            say(advice,
                "the analysis gives %s, but the trial run had a later frame; see whether "
                "another program was running, or a stated cost_s is too low",
                chl_phrase_time(bounds->steps[end].latency_s).text);
    } else if (!found->meets) {
        const chl_system_link *link = &system->links[found->lossy_link];
        say(reason, "the link from %s to %s can drop frames", system->steps[link->from].name,
            system->steps[link->to].name);
        say(advice, "give it a depth of %.0f", bounds->needed_depth[found->lossy_link]);
    }
    return CHL_OK;
}

const char *chl_link_origin(const chl_machine *machine, bool stated) {
    return stated ? "stated" : machine->link_measured ? "measured" : "copy";
}

static void assume_of_link(const chl_machine *machine, json_t *list) {
    const char *const unstated = machine->link_measured ? "measured from rank 0 to each other"
                                                        : "that of a memory copy on this host";
    json_array_append_new(
        list,
        json_sprintf("Between ranks the latency is %s (%s), and the rate %.3g GB/s (%s).%s",
                     chl_phrase_time(machine->link_latency_s).text,
                     machine->latency_stated ? "stated" : unstated,
                     1e-9 * machine->link_bytes_per_s, machine->rate_stated ? "stated" : unstated,
                     machine->link_measured || (machine->latency_stated && machine->rate_stated)
                         ? ""
                         : " MPI is slower; check under mpirun, or state --link-latency-s and "
                           "--link-bytes-per-s."));
}

static void assume_of_ranks(const chl_system *system, json_t *list) {
    bool hosts = false, replicas = false, deadline = false, gpu = false;
    for (const chl_system_step *step = system->steps; step < system->steps + system->step_count;
         step++) {
        hosts |= system->groups[step->group].host > 0;
        replicas |= step->replicas > 1;
        deadline |= step->deadline_s > 0;
        gpu |= step->on_gpu;
    }
    assume_of_link(&system->machine, list);
    const int cores = system->machine.cores;
    json_array_append_new(
        list,
        json_sprintf(
            system->machine.ranks_bound
                ? "%s. Each is bound to %d core%s of its own, as mpirun bound them for the profile."
                : "%s. Any may use all its host's %d core%s, as with mpirun --bind-to none.",
            hosts ? "The ranks are on several hosts like this one, whose clocks agree"
                  : "All ranks share this machine, and any GPU",
            cores, cores > 1 ? "s" : ""));
    const char *const others[] = {
        "A transfer takes the link at both ends, and a core at the receiver. Couriers' polls "
        "between frames take none.",
        gpu ? "Ranks that share a GPU lose no time in changing from one to another." : NULL,
        replicas && !deadline ? "Replicas take frames in turn, which is certain only once the "
                                "pipeline has a deadline_s."
                              : NULL};
    for (size_t i = 0; i < CHL_COUNT(others); i++)
        if (others[i])
            json_array_append_new(list, json_string(others[i]));
}

json_t *chl_verdict_assumptions(const chl_system *system, double margin) {
    bool gpu = false, live = false, reframes = false, budgets = false, throttled = false;
    bool backlog = false, monitors = false;
    for (const chl_system_step *step = system->steps; step < system->steps + system->step_count;
         step++) {
        const chl_system_group *group = &system->groups[step->group];
        gpu |= step->on_gpu;
        live |= step->live;
        monitors |= step->checks;
        backlog |= step->period_s > 0 && system->machine.stall_s > step->period_s;
        reframes |= step->role == CHL_ROLE_REFRAME;
        budgets |= step->budget_s > 0;
        throttled |= group->spin && group->realtime;
    }
    json_t *list = json_array();
    json_array_append_new(
        list,
        json_sprintf("Execution times are measured, with a margin of %g; they are not proven. "
                     "Other data, or a slower clock, can take longer.",
                     margin));
    json_array_append_new(
        list, json_sprintf("No other program uses the machine, and the host stops a frame for at "
                           "most %s. A longer run will meet longer stalls than a short trial did.",
                           chl_phrase_time(system->machine.stall_s).text));
    json_array_append_new(
        list, json_sprintf("Threads that share cores get a free one if there is one, and otherwise "
                           "equal turns of at most %s.",
                           chl_phrase_time(system->machine.slice_s).text));
    const char *const others[] = {
        gpu ? "The GPU's vendor promises no forward progress. Streams are taken to have turns, and "
              "to be no slower together than one after another."
            : "A GPU's vendor promises no forward progress; these pipelines use no GPU.",
        system->pipeline_count > 1 ? "All the pipelines run in one process." : NULL,
        live ? "Live sources keep to their period_s and jitter_s, and their buffers lose nothing."
             : NULL,
        reframes ? "A stream's end is not covered: a short last frame comes early, and blocks are "
                   "flushed together."
                 : "A stream's end is not covered: a short last frame comes early.",
        backlog ? "A stall is longer than a period. The frames that pile up in it are taken not to "
                  "delay each other; a jitter_s as long as the stall covers that."
                : NULL,
        budgets
            ? "The lowest criticality has its bound only while the others keep to their budgets."
            : NULL,
        monitors ? "A time to detection holds for a fault that fails every check from its lag on, "
                   "while the monitor and its inputs are neither shed nor degraded."
                 : NULL,
        throttled
            ? "The kernel does not throttle real-time threads that spin, as it does by default."
            : NULL};
    for (size_t i = 0; i < CHL_COUNT(others); i++)
        if (others[i])
            json_array_append_new(list, json_string(others[i]));
    if (chl_system_ranks(system) > 1)
        assume_of_ranks(system, list);
    return list;
}
