/* A verdict as JSON. A time that has no bound is null. */
#include "jobs/timing_check.h"

#include "core/numeric.h"
#include "stream/graph.h"

typedef struct teller {
    const chl_system_verdict *verdict;
    const chl_profile *profile;
    const chl_ensemble *ensemble;
} teller;

static json_t *positive(double value) {
    return value > 0 ? chl_json_real(value) : json_null();
}

static json_t *phrase(const chl_phrase *words) {
    return *words->text ? chl_json_text(words->text) : json_null();
}

static json_t *choice(const char *choices, int index) {
    return json_string(chl_port_name(choices, index).text);
}

/* A new reference, which is null if the profile has no such thing. */
static json_t *evidence(const teller *self, int step, const char *key) {
    json_t *all = chl_profile_evidence(self->profile, self->ensemble, self->verdict->systems, step);
    json_t *one = json_incref(json_object_get(all, key));
    json_decref(all);
    return one ? one : json_null();
}

static int leader_of(const chl_system *system, int step) {
    for (int i = system->link_count - 1; i >= 0 && system->steps[step].follows; i--)
        if (system->links[i].to == step) {
            step = system->links[i].from;
            i = system->link_count;
        }
    return step;
}

/* The steps of a run on the GPU have one entry, under the first's name. */
static json_t *describe_hop(const chl_system *system, const chl_system_bounds *bounds, int step) {
    const chl_step_bound *bound = &bounds->steps[step];
    const int leader = leader_of(system, step);
    json_t *delays = json_object(), *stages = json_array();
    for (int i = 0; i < CHL_DELAYS; i++)
        json_object_set_new(delays, chl_port_name(CHL_DELAY_NAMES, i).text,
                            chl_json_real(bound->delays_s[i]));
    for (int i = leader; i < system->step_count; i++)
        if (leader_of(system, i) == leader)
            json_array_append_new(stages, chl_json_text(system->steps[i].name));
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "stage",
                     chl_json_text(system->steps[leader].name), "stages", stages, "start_s",
                     chl_json_real(bound->before < 0 ? 0 : bounds->steps[bound->before].finish_s),
                     "finish_s", chl_json_real(bound->finish_s), "delays_s", delays, "rival",
                     bound->rival < 0
                         ? json_null()
                         : chl_json_text(chl_phrase_step(system, bound->rival, step).text));
}

static json_t *describe_end(const teller *self, int index, const chl_phrase *reason,
                            const chl_phrase *advice) {
    const chl_end_verdict *end = &self->verdict->ends[index];
    const chl_system *system = &self->verdict->systems[end->scenario];
    const chl_system_bounds *bounds = &self->verdict->bounds[end->scenario];
    const chl_system_step *step = &system->steps[index];
    const chl_step_bound *bound = &bounds->steps[index];
    json_t *path = json_array(), *names = json_array();
    for (int at = isinf(end->bound_s) ? -1 : index; at >= 0; at = bounds->steps[at].before)
        json_array_insert_new(path, 0, describe_hop(system, bounds, at));
    for (size_t i = 0; i < json_array_size(path); i++)
        json_array_extend(names, json_object_get(json_array_get(path, i), "stages"));
    const bool has_deadline = step->deadline_s > 0;
    const double stall_s = system->machine.stall_s;
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o}", "stage",
        chl_json_text(step->name), "meets", has_deadline ? json_boolean(end->meets) : json_null(),
        "period_s", positive(step->period_s / step->batch), "deadline_s",
        positive(step->deadline_s), "bound_s", chl_json_real(end->bound_s), "slack_s",
        chl_json_real(has_deadline ? step->deadline_s - end->bound_s : NAN), "filling_s",
        chl_json_real(step->period_s * (step->batch - 1) / step->batch), "stall_s",
        chl_json_real(stall_s), "unexplained_s", chl_json_real(end->bound_s - bound->latency_s),
        "critical_path", names, "within_budgets", end->scenario == CHL_WITHIN_BUDGETS, "reason",
        phrase(reason), "advice", phrase(advice), "path", path, "latency_s",
        evidence(self, index, "latency_s"));
}

static json_t *describe_step(const teller *self, int index) {
    const chl_system *system = &self->verdict->systems[CHL_AT_WORST];
    const chl_system_step *step = &system->steps[index];
    const chl_step_bound *bound = &self->verdict->bounds[CHL_AT_WORST].steps[index];
    return json_pack(
        "{s:i, s:i, s:i, s:o, s:s, s:o, s:b, s:i, s:o, s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o, "
        "s:o}",
        "every", chl_system_step_every(step), "rank", system->groups[step->group].process,
        "replicas", (int)chl_max(step->replicas, 1), "role", choice(CHL_ROLES, (int)step->role),
        "device", step->on_gpu ? "gpu" : "cpu", "group",
        chl_json_text(system->groups[step->group].name), "own_thread", step->own_thread,
        "criticality", step->criticality, "period_s", positive(step->period_s), "host_s",
        chl_json_real(step->cost.host_s), "serial_s", positive(step->cost.serial_s), "gpu_s",
        positive(step->cost.gpu_s), "stated", step->stated_s > 0, "budget_s",
        positive(step->budget_s), "load", chl_json_real(bound->load), "finish_s",
        chl_json_real(bound->finish_s), "slowdown", evidence(self, index, "slowdown"), "service_s",
        evidence(self, index, "service_s"));
}

static json_t *describe_links(const chl_system_verdict *verdict, int pipeline) {
    const chl_system *system = &verdict->systems[CHL_AT_WORST];
    json_t *links = json_array();
    for (int i = 0; i < system->link_count; i++) {
        const chl_system_link *link = &system->links[i];
        if (chl_system_pipeline_of(system, link->from) == pipeline)
            json_array_append_new(
                links, json_pack("{s:o, s:o, s:o, s:i, s:o}", "from",
                                 chl_json_text(system->steps[link->from].name), "to",
                                 chl_json_text(system->steps[link->to].name), "coupling",
                                 choice(CHL_COUPLINGS, (int)link->coupling), "depth", link->depth,
                                 "needed_depth",
                                 chl_json_real(verdict->bounds[CHL_AT_WORST].needed_depth[i])));
    }
    return links;
}

/* A frame's credit is back by `credited_s`, counted as a step's finish_s is. */
static json_t *describe_crossings(const chl_system_verdict *verdict, int pipeline) {
    const chl_system *system = &verdict->systems[CHL_AT_WORST];
    const chl_system_bounds *bounds = &verdict->bounds[CHL_AT_WORST];
    json_t *crossings = json_array();
    for (int i = 0; i < system->link_count; i++) {
        const chl_system_link *link = &system->links[i];
        const chl_system_step *from = &system->steps[link->from], *to = &system->steps[link->to];
        if (chl_system_is_wire(system, link) &&
            chl_system_pipeline_of(system, link->from) == pipeline)
            json_array_append_new(
                crossings,
                json_pack(
                    "{s:o, s:o, s:i, s:i, s:I, s:o, s:o, s:o}", "from", chl_json_text(from->name),
                    "to", chl_json_text(to->name), "from_rank", system->groups[from->group].process,
                    "to_rank", system->groups[to->group].process, "bytes", (json_int_t)to->bytes,
                    "transfer_s", chl_json_real(system->machine.link_latency_s + to->cost.host_s),
                    "pause_s", chl_json_real(bounds->pause_s[i]), "credited_s",
                    chl_json_real(bounds->credit_s[i])));
    }
    return crossings;
}

static json_t *describe_groups(const chl_system *system, int pipeline) {
    json_t *groups = json_object();
    for (int i = 0; i < system->group_count; i++) {
        const chl_system_group *group = &system->groups[i];
        if (group->pipeline == pipeline)
            json_object_set_new(
                groups, group->name,
                json_pack("{s:i, s:i, s:i, s:b, s:b, s:b, s:i, s:o}", "rank", group->process,
                          "host", group->host, "workers", group->workers, "own_cores",
                          group->pinned, "spin", group->spin, "realtime",
                          group->realtime && system->machine.realtime, "sms", group->sms, "load",
                          chl_json_real(chl_system_group_load(system, i))));
    }
    return groups;
}

/* It has the figures of its worst end. */
static chl_status describe_pipeline(const teller *self, int index, json_t *pipeline,
                                    chl_error *error) {
    static const char *const shared[] = {"meets",   "period_s",      "deadline_s", "bound_s",
                                         "slack_s", "critical_path", "reason",     "advice"};
    const chl_system *system = &self->verdict->systems[CHL_AT_WORST];
    const int worst = chl_verdict_worst_end(self->verdict, index);
    int failed = json_object_update_new(
        pipeline, json_pack("{s:o, s:o*, s:[], s:{}, s:o, s:o, s:o}", "name",
                            chl_json_text(system->pipelines[index].name), "file",
                            self->ensemble ? chl_json_text(self->ensemble->paths[index]) : NULL,
                            "ends", "stages", "groups", describe_groups(system, index), "links",
                            describe_links(self->verdict, index), "crossings",
                            describe_crossings(self->verdict, index)));
    for (int i = 0; i < system->step_count && !failed; i++) {
        if (chl_system_pipeline_of(system, i) != index)
            continue;
        failed |= json_object_set_new(json_object_get(pipeline, "stages"), system->steps[i].name,
                                      describe_step(self, i));
        if (!system->steps[i].timed)
            continue;
        chl_phrase reason, advice;
        CHL_TRY(chl_verdict_explain(self->verdict, i, &reason, &advice, error));
        json_t *end = describe_end(self, i, &reason, &advice);
        for (size_t key = 0; key < CHL_COUNT(shared) && i == worst; key++)
            failed |= json_object_set(pipeline, shared[key], json_object_get(end, shared[key]));
        failed |= json_array_insert_new(
            json_object_get(pipeline, "ends"),
            i == worst ? 0 : json_array_size(json_object_get(pipeline, "ends")), end);
    }
    return failed ? chl_fail(error, CHL_FAILED, "out of memory") : CHL_OK;
}

static json_t *describe_monitor(const chl_system_verdict *verdict, int index) {
    const chl_system *system = verdict->systems;
    const chl_system_step *step = &system->steps[index];
    const chl_detection found = chl_verdict_detection(verdict, index);
    return json_pack("{s:o, s:o, s:i, s:o, s:i, s:o, s:{s:f, s:f, s:f, s:o}}", "pipeline",
                     chl_json_text(system->pipelines[chl_system_pipeline_of(system, index)].name),
                     "stage", chl_json_text(step->name), "every", chl_system_step_every(step),
                     "rate_hz", chl_json_real(step->batch / chl_system_step_period_s(step)),
                     "checks", step->checks, "detection_s", chl_json_real(found.all_s), "parts_s",
                     "lag", found.lag_s, "phase", found.phase_s, "checks", found.checks_s,
                     "response", chl_json_real(found.response_s));
}

static int describe_monitors(const chl_system_verdict *verdict, json_t *result) {
    json_t *monitors = json_array();
    double worst_s = NAN;
    int failed = 0;
    for (int i = 0; i < verdict->systems->step_count; i++) {
        if (!verdict->systems->steps[i].checks)
            continue;
        failed |= json_array_append_new(monitors, describe_monitor(verdict, i));
        worst_s = fmax(worst_s, chl_verdict_detection(verdict, i).all_s);
    }
    return failed |
           json_object_update_new(result, json_pack("{s:o, s:o}", "monitors", monitors,
                                                    "worst_detection_s", chl_json_real(worst_s)));
}

static json_t *describe_machine(const chl_machine *machine) {
    return json_pack("{s:i, s:i, s:b, s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:f}", "cores",
                     machine->cores, "sms", machine->sms, "realtime", machine->realtime,
                     "handoff_s", machine->handoff_s, "spin_s", machine->spin_s, "wake_s",
                     machine->wake_s, "timer_s", machine->timer_s, "dispatch_s",
                     machine->dispatch_s, "notice_s", machine->notice_s, "poll_s", machine->poll_s,
                     "slice_s", machine->slice_s, "stall_s", machine->stall_s);
}

/* NULL for one process. */
static json_t *describe_link(const chl_system *system) {
    const chl_machine *machine = &system->machine;
    if (chl_system_ranks(system) == 1)
        return NULL;
    return json_pack("{s:f, s:s, s:f, s:s}", "latency_s", machine->link_latency_s, "latency_from",
                     chl_link_origin(machine, machine->latency_stated), "bytes_per_s",
                     machine->link_bytes_per_s, "rate_from",
                     chl_link_origin(machine, machine->rate_stated));
}

chl_status chl_verdict_describe(const chl_system_verdict *verdict, const chl_profile *profile,
                                const chl_ensemble *ensemble, json_t *result, chl_error *error) {
    const teller self = {verdict, profile, ensemble};
    if (json_object_update_new(result, json_pack("{s:b, s:[], s:o, s:i, s:o*, s:o?}", "meets",
                                                 verdict->meets, "pipelines", "machine",
                                                 describe_machine(&verdict->systems->machine),
                                                 "ranks", chl_system_ranks(verdict->systems),
                                                 "link", describe_link(verdict->systems), "origin",
                                                 chl_profile_origin(profile))) ||
        describe_monitors(verdict, result))
        return chl_fail(error, CHL_FAILED, "out of memory");
    for (int i = 0; i < verdict->systems->pipeline_count; i++) {
        json_t *pipeline = json_object();
        if (json_array_append_new(json_object_get(result, "pipelines"), pipeline))
            return chl_fail(error, CHL_FAILED, "out of memory");
        CHL_TRY(describe_pipeline(&self, i, pipeline, error));
    }
    return CHL_OK;
}
