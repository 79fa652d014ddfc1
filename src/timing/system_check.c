/* Refuses a model that contradicts itself. One may come from a file. */
#include "timing/system_net.h"

#include <stddef.h>

#define MAX_TIME_S 1e9
enum { MAX_CORES = 1 << 16 };

static bool are_times(const double *times_s, int count) {
    for (int i = 0; i < count; i++)
        if (!(times_s[i] >= 0 && times_s[i] <= MAX_TIME_S))
            return false;
    return true;
}

static bool within(int value, int least, int most) {
    return value >= least && value <= most;
}

static chl_status check_machine(const chl_machine *machine, chl_error *error) {
    const double times_s[] = {machine->handoff_s,     machine->spin_s,     machine->wake_s,
                              machine->timer_s,       machine->dispatch_s, machine->notice_s,
                              machine->poll_s,        machine->slice_s,    machine->stall_s,
                              machine->link_latency_s};
    return within(machine->cores, 1, MAX_CORES) && are_times(times_s, CHL_COUNT(times_s))
               ? CHL_OK
               : chl_fail(error, CHL_INVALID, "the machine has no cores, or a time out of range");
}

/* A send has one input and some wires. No wire leads from a deal to a merge. */
static bool is_miswired(const chl_system *system, int index, int driving) {
    const chl_system_step *step = &system->steps[index];
    const bool sends = step->role == CHL_ROLE_SEND, receives = step->role == CHL_ROLE_RECEIVE;
    const int wires = sends || receives ? chl_system_wires(system, index) : 0;
    bool wrong =
        (sends || receives) != system->groups[step->group].courier ||
        (sends && (driving != 1 || !wires)) || (wires && (step->on_gpu || step->own_thread)) ||
        (step->replicas > 1 && (step->role == CHL_ROLE_SOURCE || step->role == CHL_ROLE_REFRAME));
    for (const chl_system_link *link = system->links; link < system->links + system->link_count;
         link++)
        if (link->to == index && (receives || chl_system_is_wire(system, link)))
            wrong |= !receives || !chl_system_is_wire(system, link) ||
                     link->coupling != CHL_COUPLING_BLOCK ||
                     (wires > 1 && chl_system_wires(system, link->from) > 1);
    return wrong;
}

static chl_status check_step(const chl_system *system, int index, chl_error *error) {
    const chl_system_step *step = &system->steps[index];
    const double times_s[] = {step->period_s,     step->jitter_s,   step->deadline_s,
                              step->cost.host_s,  step->cost.gpu_s, step->cost.serial_s,
                              step->cost.piece_s, step->lag_s,      step->max_age_s};
    const int every = chl_system_step_every(step);
    bool thinned_alike = every == 1 || (step->role != CHL_ROLE_SOURCE &&
                                        step->role != CHL_ROLE_REFRAME && step->replicas <= 1);
    int driving = 0, before = -1;
    for (const chl_system_link *link = system->links; link < system->links + system->link_count;
         link++)
        if (link->to == index && link->coupling <= CHL_COUPLING_DROP) {
            driving++;
            before = link->from;
            thinned_alike &= every % chl_system_step_every(&system->steps[before]) == 0;
        }
    const char *fault = NULL;
    if (!within(step->group, 0, system->group_count - 1) ||
        !within((int)step->role, 0, CHL_ROLE_RECEIVE))
        fault = "has no group, or no role";
    else if (!are_times(times_s, CHL_COUNT(times_s)) || step->cost.pieces < 0 || step->batch < 1)
        fault = "has a time or a count out of range";
    else if ((step->role == CHL_ROLE_SOURCE) != !driving)
        fault = "must be a source, or else have an input that blocks or drops";
    else if (step->role == CHL_ROLE_REFRAME && driving != 1)
        fault = "reframes, so it must have one input";
    else if (step->follows &&
             (driving != 1 || !step->on_gpu || !system->steps[before].on_gpu ||
              step->role != CHL_ROLE_COMPUTE || system->steps[before].role != CHL_ROLE_COMPUTE))
        fault = "can follow only one other stage, on the GPU";
    else if (!thinned_alike)
        fault = "cannot be thinned, or takes frames that its input lacks";
    else if (is_miswired(system, index, driving))
        fault = "does not fit the wires between ranks";
    else if (step->on_gpu && step->in_flight < 1)
        fault = "can have no frame on the GPU";
    return fault ? chl_fail(error, CHL_INVALID, "step %.100s %s", step->name, fault) : CHL_OK;
}

chl_status chl_system_check(const chl_system *system, chl_error *error) {
    if (!within(system->pipeline_count, 1, CHL_SYSTEM_MAX_PIPELINES) ||
        !within(system->group_count, 1, CHL_SYSTEM_MAX_GROUPS) ||
        !within(system->step_count, 1, CHL_SYSTEM_MAX_STEPS) ||
        !within(system->link_count, 0, CHL_SYSTEM_MAX_LINKS))
        return chl_fail(error, CHL_INVALID, "the model is empty, or too large");
    CHL_TRY(check_machine(&system->machine, error));
    for (int i = 0; i < system->group_count; i++) {
        const chl_system_group *group = &system->groups[i];
        if (!within(group->pipeline, 0, system->pipeline_count - 1) ||
            !within(group->workers, 1, group->courier ? 1 : MAX_CORES))
            return chl_fail(error, CHL_INVALID, "group %.100s has no pipeline, or no workers",
                            group->name);
    }
    for (int i = 0; i < system->link_count; i++) {
        const chl_system_link *link = &system->links[i];
        if (!within(link->from, 0, system->step_count - 1) ||
            !within(link->to, 0, system->step_count - 1) || link->depth < 1 ||
            !within((int)link->coupling, 0, CHL_COUPLING_EXACT) ||
            (link->coupling <= CHL_COUPLING_DROP && link->from >= link->to))
            return chl_fail(error, CHL_INVALID,
                            "link %d has no depth, or does not lead from a step to a later one", i);
    }
    for (int i = 0; i < system->step_count; i++)
        CHL_TRY(check_step(system, i, error));
    return CHL_OK;
}
