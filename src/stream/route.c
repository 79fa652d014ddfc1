/* Turns edges between stages into links between steps, and follows the paths that they make. */
#include "core/text.h"
#include "stream/compile.h"
#include "stream/port.h"

/* One frame can be on its way up, one computed and one on its way down. A deeper link keeps the
 * rest in host memory. */
enum { GPU_DEPTH = 3, REFRAMED_DEPTH = 2 };

int chl_route_link(chl_schedule *schedule, chl_edge edge) {
    edge.depth = (int)chl_min(edge.depth, schedule->steps[edge.from].frames);
    schedule->links[schedule->link_count] = (chl_link){.edge = edge};
    return schedule->link_count++;
}

int chl_route_insert(chl_schedule *schedule, chl_step_kind kind, chl_edge edge,
                     const chl_step *owner, const char *ports, int port, const char *name) {
    const chl_step *producer = &schedule->steps[edge.from];
    chl_step *step = &schedule->steps[schedule->step_count];
    edge.to = schedule->step_count++;
    edge.to_port = 0;
    edge.exact = false;
    *step = (chl_step){.kind = kind,
                       .stage = {.on_gpu = owner->stage.on_gpu,
                                 .group = owner->stage.group,
                                 .priority = owner->stage.priority},
                       .layout = {.out = {producer->layout.out[edge.from_port]},
                                  .packed = kind != CHL_STEP_REFRAME && producer->layout.packed},
                       .input_count = 1,
                       .output_count = 1,
                       .inputs = {chl_route_link(schedule, edge)},
                       .frames = producer->frames,
                       .parts = 1,
                       .lag_s = producer->lag_s,
                       .rank = owner->rank};
    chl_text_append(step->name, sizeof step->name, "%s%s%s.%s", owner->name, port ? "." : "",
                    port ? chl_port_name(ports, port).text : "", name);
    return edge.to;
}

/* Returns `edge` as it goes on from its transfer, which edges from one output share. Frames that
 * may be dropped are dropped in host memory, so that the GPU's buffers are always taken in turn. */
static chl_edge cross(chl_schedule *schedule, chl_edge edge, const chl_step *consumer) {
    const chl_step *producer = &schedule->steps[edge.from];
    const bool up = consumer->stage.on_gpu;
    const chl_step_kind kind = up ? CHL_STEP_UPLOAD : CHL_STEP_DOWNLOAD;
    chl_edge before = edge, after = edge;
    if (up && edge.policy == CHL_DROP)
        after.policy = CHL_BLOCK;
    else
        before.policy = CHL_BLOCK;
    (up ? &after : &before)->depth = (int)chl_min(edge.depth, GPU_DEPTH);
    after.from_port = 0;
    for (int i = 0; i < schedule->step_count && before.policy == CHL_BLOCK; i++) {
        chl_edge *shared = &schedule->links[schedule->steps[i].inputs[0]].edge;
        if (schedule->steps[i].kind != kind || shared->from != edge.from ||
            shared->from_port != edge.from_port || shared->policy != CHL_BLOCK)
            continue;
        shared->depth = (int)chl_max(shared->depth, chl_min(before.depth, producer->frames));
        after.from = i;
        return after;
    }
    after.from = up ? chl_route_insert(schedule, kind, before, consumer, consumer->stage.op->inputs,
                                       edge.to_port, "upload")
                    : chl_route_insert(schedule, kind, before, producer,
                                       producer->stage.op->outputs, edge.from_port, "download");
    return after;
}

static void cut_into(chl_step *step, chl_region region) {
    chl_port *port = step->layout.out;
    const double row_s = chl_port_row_s(port);
    step->lag_s += fmax(0, (double)(region.hop + region.after) * row_s - port->period_s);
    step->layout.region = region;
    step->frames = chl_region_frames(region, port->length);
    chl_set_rows(port->fields, chl_min(region.before + region.hop + region.after, port->length));
    port->batch = 1;
    port->period_s = row_s * (double)region.hop;
}

chl_edge chl_route_lead(chl_schedule *schedule, chl_edge edge, const chl_step *consumer) {
    const chl_region region = consumer->layout.region;
    chl_step *producer = &schedule->steps[edge.from];
    bool reframed = region.hop && consumer->kind != CHL_STEP_SOURCE;
    /* A batch job's reader has one consumer and a known length, so it can read straight into
     * overlapping frames. That spares a ring. */
    if (reframed && !schedule->group_count && producer->stage.op->cpu->read &&
        producer->frames != CHL_ENDLESS) {
        cut_into(producer, region);
        reframed = false;
    }
    /* Dropping whole blocks spares the others, where dropping their input would leave holes in all.
     * One input may make many blocks at once, so the link holds as many rows as was asked. */
    const chl_port *port = &producer->layout.out[edge.from_port];
    const double blocks =
        reframed ? 1 + ceil(edge.depth * (double)chl_capacity_of(port) / (double)region.hop) : 0;
    const bool sheds = edge.policy == CHL_DROP && blocks <= CHL_MAX_DEPTH;
    if (producer->stage.on_gpu != consumer->stage.on_gpu)
        edge = cross(schedule, edge, consumer);
    if (reframed) {
        const int step =
            chl_route_insert(schedule, CHL_STEP_REFRAME, edge, consumer, NULL, 0, "reframe");
        cut_into(&schedule->steps[step], region);
        edge = (chl_edge){.from = step,
                          .policy = sheds ? CHL_DROP : CHL_BLOCK,
                          .depth = sheds ? (int)blocks : REFRAMED_DEPTH};
    }
    return edge;
}

int chl_route(chl_schedule *schedule, chl_edge edge, const chl_step *consumer) {
    return chl_route_link(schedule, chl_route_lead(schedule, edge, consumer));
}

/* Marks the steps that `start` leads to, or that lead to it, by policies up to `loosest`. */
static void reach(const chl_schedule *schedule, int start, bool forwards, chl_policy loosest,
                  bool *reached) {
    reached[start] = true;
    for (bool more = true; more;) {
        more = false;
        for (int i = 0; i < schedule->link_count; i++) {
            const chl_edge *edge = &schedule->links[i].edge;
            const int near = forwards ? edge->from : edge->to,
                      far = forwards ? edge->to : edge->from;
            if (reached[near] && !reached[far] && edge->policy <= loosest)
                more = reached[far] = true;
        }
    }
}

/* A branch that joins by a latest link is one that nothing is meant to wait for. */
static chl_status find_loop(const chl_schedule *schedule, chl_link *link, chl_error *error) {
    bool after[CHL_MAX_STEPS] = {false};
    reach(schedule, link->edge.to, true, CHL_DROP, after);
    link->loose = !after[link->edge.from];
    const chl_policy loosest = link->loose ? CHL_LATEST : CHL_DROP;
    reach(schedule, link->edge.to, true, loosest, after);
    if (!after[link->edge.from])
        return chl_fail(error, CHL_INVALID,
                        "the feedback from %s to %s closes no cycle; give it policy: latest",
                        schedule->steps[link->edge.from].name, schedule->steps[link->edge.to].name);
    reach(schedule, link->edge.from, false, loosest, link->loop);
    for (int i = 0; i < schedule->step_count; i++) {
        link->loop[i] &= after[i];
        link->far |= link->loop[i] && schedule->steps[i].wires;
    }
    for (int i = 0; i < schedule->step_count && link->far; i++)
        if (link->loop[i] && schedule->steps[i].kind == CHL_STEP_REFRAME)
            return chl_fail(error, CHL_INVALID,
                            "the feedback to %s goes round several ranks and through %s, which "
                            "numbers its frames anew; put the cycle on one rank",
                            schedule->steps[link->edge.to].name, schedule->steps[i].name);
    return CHL_OK;
}

static bool can_fuse(const chl_step *first, const chl_step *second, const chl_link *link) {
    return first->kind == CHL_STEP_COMPUTE && second->stage.op && first->stage.on_gpu &&
           second->input_count == 1 && link->edge.policy == CHL_BLOCK &&
           first->stage.group == second->stage.group && second->stage.on_gpu &&
           first->stage.criticality == second->stage.criticality &&
           first->stage.keep_every == second->stage.keep_every && first->every == second->every;
}

chl_status chl_trace_paths(chl_schedule *schedule, chl_error *error) {
    int leaving[CHL_MAX_STEPS] = {0};
    bool feeds_back[CHL_MAX_STEPS] = {false};
    for (int i = 0; i < schedule->step_count; i++)
        schedule->steps[i].leaf = true;
    for (chl_link *link = schedule->links; link < schedule->links + schedule->link_count; link++) {
        leaving[link->edge.from]++;
        feeds_back[link->edge.from] |= link->edge.policy == CHL_FEEDBACK;
        if (link->edge.policy == CHL_FEEDBACK)
            CHL_TRY(find_loop(schedule, link, error));
        else if (!schedule->steps[link->edge.to].stage.onlooker)
            schedule->steps[link->edge.from].leaf = false;
    }
    if (schedule->ranks)
        chl_find_leaves_across_ranks(schedule);
    /* A download that only onlookers read is one of them. */
    for (chl_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
        step->stage.onlooker |=
            step->leaf && !step->stage.op && !feeds_back[step - schedule->steps];
    for (chl_link *link = schedule->links; link < schedule->links + schedule->link_count; link++) {
        chl_step *first = &schedule->steps[link->edge.from],
                 *second = &schedule->steps[link->edge.to];
        /* A transfer that only feeds back is where its stage's frames end. */
        if (second->leaf && !second->stage.op)
            second->stage.deadline_s = first->stage.deadline_s;
        if (leaving[link->edge.from] == 1 && can_fuse(first, second, link)) {
            link->fused = second->follows = true;
            first->next = link->edge.to;
        }
    }
    return CHL_OK;
}
