/* Plans each stage in turn, from the ports of those before it. */
#include "core/memory.h"
#include "stream/compile.h"
#include "stream/port.h"

#include <stdio.h>
#include <string.h>

#define MAX_FRAME_BYTES 0x1p40
#define MAX_REGION_ROWS ((int64_t)1 << 40)

typedef struct compiler {
    const chl_graph *graph;
    chl_schedule *schedule;
    int order[CHL_MAX_STAGES], step_of[CHL_MAX_STAGES];
    chl_port fed_back[CHL_MAX_EDGES]; /* what feedback edges carried in the pass before */
} compiler;

static const chl_edge *edge_into(const chl_graph *graph, int stage, int port) {
    const chl_edge *edge = graph->edges;
    while (edge->to != stage || edge->to_port != port)
        edge++;
    return edge;
}

static chl_step *producer_of(const compiler *self, const chl_edge *edge) {
    return &self->schedule->steps[self->step_of[edge->from]];
}

static chl_status check_port(chl_port *port, chl_error *error) {
    if (!port->fields[CHL_FIELD_SAMPLES].type || chl_capacity_of(port) < 1 || port->length < 0 ||
        !(port->grid.time_step_s >= 0))
        return chl_fail(error, CHL_INVALID, "its plan gives an output no samples, or no rate");
    chl_set_rows(port->fields, chl_capacity_of(port));
    for (chl_array *field = port->fields; field < port->fields + CHL_FIELDS; field++) {
        if (!field->type)
            continue;
        if (field->type < CHL_CI8 || field->type > CHL_U8)
            return chl_fail(error, CHL_INVALID, "its plan gives an output the unknown type %d",
                            field->type);
        if (field->channels < 1 || field->columns < 1 ||
            (double)field->rows * (double)field->channels * (double)field->columns *
                    (double)chl_type_bytes(field->type) >
                MAX_FRAME_BYTES)
            return chl_fail(error, CHL_INVALID,
                            "frames of %s %ld x %ld x %ld are empty or over 1 TiB",
                            chl_type_name(field->type), (long)field->rows, (long)field->channels,
                            (long)field->columns);
        field->row_bytes = (int64_t)chl_array_used_row_bytes(field);
    }
    if (!port->length)
        port->length = CHL_ENDLESS;
    return CHL_OK;
}

/* A live source's period is only the shortest, so its own rate says better what a duration holds.
 */
static int64_t limited_length(const chl_graph *graph, const chl_step *source) {
    const chl_port *port = source->layout.out;
    chl_port own = *port;
    own.pace_s = 0;
    const double row_s = chl_port_row_s(source->layout.live && chl_port_row_s(&own) ? &own : port);
    double limit = graph->frames ? (double)graph->frames * (double)chl_capacity_of(port) : INFINITY;
    if (graph->duration_s > 0 && row_s > 0)
        limit = fmin(limit, fmax(1, round(graph->duration_s / row_s)));
    return limit < fmin((double)port->length, 0x1p62) ? (int64_t)limit : port->length;
}

/* Gives a source its pace, its batch and its limit. */
static chl_status shape_source(const compiler *self, chl_step *step, chl_error *error) {
    const chl_backend *cpu = step->stage.op->cpu;
    chl_layout *layout = &step->layout;
    chl_port *first = layout->out;
    const int64_t rows = chl_capacity_of(first);
    step->parts = (int)self->schedule->batch;
    if (layout->lent_buffers && (!cpu->read || !cpu->lend || !cpu->take_back))
        return chl_fail(error, CHL_INVALID, "to lend buffers it needs read, lend and take_back");
    if (layout->lent_buffers && step->parts > 1)
        return chl_fail(error, CHL_INVALID, "it lends buffers of one frame, so batch must be 1");
    for (chl_port *port = first; port < first + step->output_count; port++)
        port->pace_s = step->stage.period_s / (double)chl_capacity_of(port);
    first->length = limited_length(self->graph, step);
    layout->region = (chl_region){.hop = rows * step->parts};
    step->frames = chl_region_frames(layout->region, first->length);
    const double period_s = chl_port_row_s(first) * (double)layout->region.hop;
    for (chl_port *port = first; port < first + step->output_count; port++) {
        chl_set_rows(port->fields, chl_capacity_of(port) * step->parts);
        port->batch = step->parts;
        port->period_s = period_s;
        CHL_TRY(check_port(port, error));
    }
    return CHL_OK;
}

static chl_status check_region(const chl_step *step, chl_error *error) {
    const chl_region region = step->layout.region;
    if (!region.hop && !region.before && !region.after && !region.extra)
        return CHL_OK;
    if (step->input_count != 1 || step->kind == CHL_STEP_SOURCE)
        return chl_fail(error, CHL_INVALID, "only a stage with one input can have a region");
    if (region.hop < 1 || region.before < 0 || region.after < 0 || region.extra < 0 ||
        chl_max(chl_max(region.hop, region.extra), chl_max(region.before, region.after)) >
            MAX_REGION_ROWS)
        return chl_fail(error, CHL_INVALID,
                        "its region needs a hop of 1 or more, and sizes of 0 to 2^40");
    for (const chl_port *port = step->layout.out; port < step->layout.out + step->output_count;
         port++)
        if (!step->layout.decimates && chl_capacity_of(port) < chl_min(region.hop, port->length))
            return chl_fail(error, CHL_INVALID,
                            "its frames hold %ld rows, which is less than its region's hop of %ld",
                            (long)chl_capacity_of(port), (long)region.hop);
    return CHL_OK;
}

static chl_status plan_stage(const compiler *self, int index, chl_step *step, chl_error *error) {
    const chl_stage *stage = &step->stage;
    chl_port in[CHL_MAX_PORTS] = {0};
    for (int port = 0; port < step->input_count; port++) {
        const chl_edge *edge = edge_into(self->graph, index, port);
        in[port] = edge->policy == CHL_FEEDBACK
                       ? self->fed_back[edge - self->graph->edges]
                       : producer_of(self, edge)->layout.out[edge->from_port];
    }
    CHL_TRY(stage->op->plan(stage->config, step->input_count ? in : NULL, step->plan, &step->layout,
                            error));
    for (int port = 0; port < step->output_count; port++)
        CHL_TRY(check_port(&step->layout.out[port], error));
    CHL_TRY(check_region(step, error));
    return step->kind == CHL_STEP_SOURCE ? shape_source(self, step, error) : CHL_OK;
}

static bool same_period(double a_s, double b_s) {
    return !(a_s > 0) || !(b_s > 0) || fabs(a_s - b_s) <= 1e-9 * a_s;
}

/* Frames are joined by sequence, so they must come at one rate. One branch may hold its rows back
 * to reframe them, and the others then need the room to wait for it. */
static chl_status join_inputs(chl_schedule *schedule, chl_step *step, chl_error *error) {
    const chl_link *first = &schedule->links[step->inputs[0]];
    const chl_port *lead = chl_link_port(schedule, first);
    step->frames = CHL_ENDLESS;
    for (int port = 0; port < step->input_count; port++) {
        const chl_link *link =
            step->inputs[port] >= 0 ? &schedule->links[step->inputs[port]] : NULL;
        if (!link || !chl_policy_drives(link->edge.policy))
            continue;
        const chl_step *producer = &schedule->steps[link->edge.from];
        const double period_s = chl_link_port(schedule, link)->period_s;
        if (!same_period(lead->period_s, period_s))
            return chl_fail(error, CHL_INVALID,
                            "its inputs differ in rate: %s has a frame every %g s, and %s every %g "
                            "s; reframe one, or give the second link policy: latest",
                            schedule->steps[first->edge.from].name, lead->period_s, producer->name,
                            period_s);
        step->lag_s = fmax(step->lag_s, producer->lag_s);
        step->frames = chl_min(step->frames, producer->frames);
    }
    for (int port = 0; port < step->input_count && lead->period_s > 0; port++) {
        chl_link *link = step->inputs[port] >= 0 ? &schedule->links[step->inputs[port]] : NULL;
        if (!link || !chl_policy_drives(link->edge.policy))
            continue;
        const double lag_s = step->lag_s - schedule->steps[link->edge.from].lag_s;
        link->lag = (int)fmin(ceil(lag_s / lead->period_s - 1e-9), CHL_MAX_DEPTH);
        link->edge.depth += link->lag;
    }
    const int64_t hop = step->layout.decimates ? 0 : step->layout.region.hop;
    for (chl_port *out = step->layout.out; out < step->layout.out + step->output_count; out++) {
        out->batch = lead->batch;
        out->period_s = lead->period_s;
        out->pace_s =
            lead->pace_s > 0 ? lead->period_s / (double)(hop ? hop : chl_capacity_of(out)) : 0;
    }
    return CHL_OK;
}

static void route(const compiler *self, const chl_edge *edge, const chl_step *consumer,
                  int *links) {
    chl_edge from_step = *edge;
    from_step.from = self->step_of[edge->from];
    chl_route_all(self->schedule, from_step, consumer, links);
}

static uint64_t ranks_of(const chl_graph *graph, int stage) {
    const uint64_t all =
        graph->ranks < CHL_MAX_RANKS ? ((uint64_t)1 << graph->ranks) - 1 : UINT64_MAX;
    return graph->stages[stage].ranks & all ? graph->stages[stage].ranks & all : 1;
}

static int replicas_of(const chl_graph *graph, int stage) {
    return __builtin_popcountll(ranks_of(graph, stage));
}

/* Frames stay with their replica if all of a stage's inputs come straight from one dealing. */
static int find_dealing(const compiler *self, int index, const chl_step *step) {
    int dealing = 0;
    for (int port = 0; port < step->input_count; port++) {
        const chl_edge *edge = edge_into(self->graph, index, port);
        const chl_step *producer = producer_of(self, edge);
        if (edge->policy != CHL_BLOCK || step->layout.region.hop ||
            producer->stage.ranks != step->stage.ranks || (port && producer->dealing != dealing))
            return index + 1;
        dealing = producer->dealing;
    }
    return dealing;
}

/* Adds the planned stage's steps, after those that lead to them. The schedule then owns its plan.
 */
static chl_status add_steps(compiler *self, int index, chl_step *step, chl_error *error) {
    chl_schedule *schedule = self->schedule;
    int links[CHL_MAX_PORTS][CHL_MAX_RANKS];
    step->stage.ranks = ranks_of(self->graph, index);
    step->replicas = replicas_of(self->graph, index);
    step->rank = chl_nth_rank(step->stage.ranks, 0);
    step->dealing = step->replicas > 1 ? find_dealing(self, index, step) : 0;
    memset(links, -1, sizeof links);
    for (int port = 0; port < step->input_count; port++) {
        const chl_edge *edge = edge_into(self->graph, index, port);
        if (edge->policy != CHL_FEEDBACK)
            route(self, edge, step, links[port]);
    }
    self->step_of[index] = schedule->step_count;
    for (int i = 0; i < step->replicas; i++) {
        chl_step *added = &schedule->steps[schedule->step_count++];
        *added = chl_replica_of(step, i);
        for (int port = 0; port < step->input_count; port++)
            if ((added->inputs[port] = links[port][i]) >= 0)
                schedule->links[links[port][i]].edge.to = schedule->step_count - 1;
        if (step->kind != CHL_STEP_SOURCE)
            CHL_TRY(join_inputs(schedule, added, error));
    }
    return CHL_OK;
}

static chl_status add_stage(compiler *self, int index, chl_error *error) {
    const chl_stage *stage = &self->graph->stages[index];
    const chl_operator *op = stage->op;
    chl_step step = {.kind = op->outputs ? CHL_STEP_COMPUTE : CHL_STEP_SINK,
                     .stage = *stage,
                     .plan = chl_alloc(1, op->plan_bytes, error),
                     .input_count = chl_graph_input_count(self->graph, index),
                     .output_count = chl_port_count(op->outputs),
                     .parts = 1};
    if (chl_operator_is_source(op))
        step.kind = CHL_STEP_SOURCE;
    snprintf(step.name, sizeof step.name, "%.*s", CHL_MAX_NAME,
             stage->name ? stage->name : op->name);
    if (!step.plan)
        return CHL_FAILED;
    chl_error cause = {""};
    chl_status status = plan_stage(self, index, &step, &cause);
    if (status != CHL_OK) {
        chl_free(step.plan);
        return chl_step_blame(&step, status, &cause, error);
    }
    status = add_steps(self, index, &step, &cause);
    return status == CHL_OK ? CHL_OK : chl_step_blame(&step, status, &cause, error);
}

static void forget_steps(chl_schedule *schedule) {
    for (int i = 0; i < schedule->step_count; i++)
        if (!schedule->steps[i].replica)
            chl_free(schedule->steps[i].plan);
    schedule->step_count = schedule->link_count = 0;
}

/* Plans all stages, and says whether each got what is really fed back to it. */
static chl_status plan_all(compiler *self, bool *settled, chl_error *error) {
    const chl_graph *graph = self->graph;
    forget_steps(self->schedule);
    for (int i = 0; i < graph->stage_count; i++)
        CHL_TRY(add_stage(self, self->order[i], error));
    *settled = true;
    for (int i = 0; i < graph->edge_count; i++) {
        const chl_edge *edge = &graph->edges[i];
        if (edge->policy != CHL_FEEDBACK)
            continue;
        chl_port port = producer_of(self, edge)->layout.out[edge->from_port];
        for (int field = 0; field < CHL_FIELDS; field++) {
            const chl_array *was = &self->fed_back[i].fields[field], *is = &port.fields[field];
            *settled &= was->type == is->type && was->rows == is->rows &&
                        was->channels == is->channels && was->columns == is->columns;
        }
        port.radar = NULL; /* these may lie in a plan, which the next pass replaces */
        port.spectrum = NULL;
        port.columns = NULL;
        port.description = NULL;
        self->fed_back[i] = port;
    }
    return CHL_OK;
}

/* An edge takes a transfer and a reframer at most, and across ranks two steps for each replica at
 * either end. */
static size_t most_steps(const chl_graph *graph) {
    int count = 0;
    for (int i = 0; i < graph->stage_count; i++)
        count += replicas_of(graph, i);
    for (const chl_edge *edge = graph->edges; edge < graph->edges + graph->edge_count; edge++)
        count += graph->ranks > 1
                     ? 3 + 2 * (replicas_of(graph, edge->from) + replicas_of(graph, edge->to))
                     : 2;
    return (size_t)count;
}

/* The timing analysis has to know which frames each replica gets. */
static void deal_in_turn_for_deadlines(chl_schedule *schedule) {
    bool any = false;
    for (int i = 0; i < schedule->step_count; i++)
        any |= schedule->steps[i].stage.deadline_s > 0;
    for (int i = 0; i < schedule->step_count; i++)
        schedule->steps[i].in_turn |= any && schedule->steps[i].kind == CHL_STEP_SEND;
}

/* A loop through a source ends where its frames are fed back, so a deadline holds there, even if
 * they also go on. */
static void close_loops(const compiler *self, int stage) {
    const chl_graph *graph = self->graph;
    chl_step *step = &self->schedule->steps[self->step_of[stage]];
    double shortest_s = INFINITY;
    bool fed = false;
    for (const chl_edge *edge = graph->edges; edge < graph->edges + graph->edge_count; edge++) {
        if (edge->to != stage || edge->policy != CHL_FEEDBACK)
            continue;
        const bool source = step->kind == CHL_STEP_SOURCE;
        chl_step *producer = producer_of(self, edge);
        fed = true;
        step->punctual |= source && !step->layout.live && !edge->exact;
        if (!(producer->stage.deadline_s > 0))
            continue;
        shortest_s = fmin(shortest_s, producer->stage.deadline_s);
        for (int i = 0; i < producer->replicas; i++)
            producer[i].stage.own_deadline |= source;
    }
    for (int i = 0; i < step->replicas; i++)
        step[i].loop_deadline_s = !fed ? graph->deadline_s : isinf(shortest_s) ? 0 : shortest_s;
}

static chl_status compile(compiler *self, chl_error *error) {
    const chl_graph *graph = self->graph;
    chl_schedule *schedule = self->schedule;
    CHL_TRY(chl_graph_sort(graph, self->order, error));
    const size_t edges = (size_t)graph->edge_count;
    if (!(schedule->steps = chl_alloc(most_steps(graph), sizeof(chl_step), error)) ||
        !(schedule->links = chl_alloc(2 * most_steps(graph), sizeof(chl_link), error)))
        return CHL_FAILED;
    bool settled;
    CHL_TRY(plan_all(self, &settled, error));
    if (!settled)
        CHL_TRY(plan_all(self, &settled, error));
    if (!settled)
        return chl_fail(error, CHL_INVALID,
                        "the shape of what is fed back changes each time round");
    for (const chl_edge *edge = graph->edges; edge < graph->edges + edges; edge++) {
        if (edge->policy != CHL_FEEDBACK)
            continue;
        chl_step *consumer = &schedule->steps[self->step_of[edge->to]];
        route(self, edge, consumer, &consumer->inputs[edge->to_port]);
        schedule->links[consumer->inputs[edge->to_port]].edge.to = self->step_of[edge->to];
    }
    if (schedule->step_count > CHL_MAX_STEPS)
        return chl_fail(error, CHL_INVALID,
                        "expected at most %d steps, with replicas and transfers, found %d",
                        CHL_MAX_STEPS, schedule->step_count);
    for (int i = 0; i < graph->stage_count; i++)
        close_loops(self, i);
    deal_in_turn_for_deadlines(schedule);
    schedule->frames = schedule->steps[0].frames;
    CHL_TRY(chl_spread_every(schedule, error));
    CHL_TRY(chl_spread_criticality(schedule, error));
    CHL_TRY(chl_trace_paths(schedule, error));
    return chl_lay_out_rings(schedule, error);
}

chl_status chl_schedule_compile(const chl_graph *graph, chl_schedule *schedule, chl_error *error) {
    *schedule = (chl_schedule){.group_count = graph->group_count,
                               .ranks = graph->ranks > 1 ? graph->ranks : 0,
                               .others_cores = graph->others_cores,
                               .batch = chl_max(graph->batch, 1),
                               .duration_s = graph->duration_s};
    for (int i = 0; i < graph->group_count; i++)
        schedule->groups[i] = graph->groups[i];
    compiler *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->graph = graph;
    self->schedule = schedule;
    const chl_status status = compile(self, error);
    chl_free(self);
    return status;
}

chl_status chl_schedule_chain(const chl_stage *stages, int count, int depth, chl_schedule *schedule,
                              chl_error *error) {
    chl_edge edges[CHL_MAX_STAGES];
    for (int i = 0; i + 1 < count && i < CHL_MAX_STAGES; i++)
        edges[i] = (chl_edge){.from = i, .to = i + 1, .depth = depth};
    const chl_graph graph = {stages, edges, .stage_count = count, .edge_count = count - 1};
    return chl_schedule_compile(&graph, schedule, error);
}

chl_status chl_step_blame(const chl_step *step, chl_status status, const chl_error *cause,
                          chl_error *error) {
    chl_error_set(error, "%s", *cause->message ? cause->message : "it failed, and did not say why");
    if (step && step->stage.name)
        chl_error_prefix(error, "%s", step->name);
    return status == CHL_INVALID ? status : CHL_FAILED;
}

const chl_step *chl_schedule_find(const chl_schedule *schedule, const chl_operator *op) {
    for (int i = 0; i < schedule->step_count; i++)
        if (schedule->steps[i].stage.op == op)
            return &schedule->steps[i];
    return NULL;
}

bool chl_group_keeps_time(const chl_schedule *schedule, int group) {
    if (group >= schedule->group_count || !schedule->groups[group].spin ||
        !CPU_COUNT(&schedule->groups[group].cores))
        return false;
    int count = 0;
    bool paced = true;
    for (const chl_step *at = schedule->steps; at < schedule->steps + schedule->step_count; at++)
        if (at->stage.group == group) {
            count++;
            paced &= at->kind == CHL_STEP_SOURCE && !at->layout.live && !at->stage.on_gpu;
        }
    return count == 1 && paced;
}

void chl_schedule_destroy(chl_schedule *schedule) {
    forget_steps(schedule);
    chl_free(schedule->steps);
    chl_free(schedule->links);
    schedule->steps = NULL;
    schedule->links = NULL;
}
