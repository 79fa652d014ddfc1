#include "stream/graph.h"

#include "core/text.h"

#include <stdio.h>
#include <string.h>

const char *chl_policy_name(chl_policy policy) {
    static const char *const names[] = {"block", "drop", "latest", "feedback"};
    return names[policy];
}

int chl_port_count(const char *names) {
    int count = names != NULL;
    for (; names && (names = strchr(names, '|')); names++)
        count++;
    return count;
}

chl_name chl_port_name(const char *names, int index) {
    for (; index > 0; index--)
        names += strcspn(names, "|") + 1;
    chl_name name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(names, "|"), names);
    return name;
}

int chl_port_find(const char *names, const char *name) {
    int index = chl_port_count(names) - 1;
    while (index >= 0 && !chl_text_same_name(chl_port_name(names, index).text, name))
        index--;
    return index;
}

static const char *flaw_of(const chl_operator *op) {
    const chl_backend *cpu = op->cpu;
    if (!op->plan || !cpu || !cpu->create || !cpu->execute == !cpu->read)
        return "it needs plan, and a CPU back end with create and one of execute and read";
    if (!op->inputs && !op->outputs)
        return "it has no ports";
    if (chl_port_count(op->inputs) > CHL_MAX_PORTS || chl_port_count(op->outputs) > CHL_MAX_PORTS)
        return "it has over 4 inputs or outputs";
    if (op->optional_inputs && op->optional_inputs >= chl_port_count(op->inputs))
        return "its first input cannot be optional";
    if (chl_operator_is_source(op) && !op->outputs)
        return "it is a source without an output";
    if (cpu->read && (op->inputs || chl_port_count(op->outputs) != 1))
        return "only a source with one output can read";
    if (op->cuda && (op->blocking || cpu->read))
        return "a stage that waits on I/O cannot run on a GPU";
    for (const chl_option *option = op->options; option && option->name; option++)
        if (option->live && option->kind > CHL_OPTION_REAL_OR_AUTO &&
            option->kind != CHL_OPTION_CHOICE)
            return "only a number, a flag or a choice can be a live option";
    return NULL;
}

chl_status chl_operator_check(const chl_operator *op, chl_error *error) {
    if (op->size != sizeof *op || op->abi != CHL_OPERATOR_ABI)
        return chl_fail(error, CHL_INVALID,
                        "a stage has interface version %d and %zu bytes; expected %d and %zu",
                        op->abi, op->size, CHL_OPERATOR_ABI, sizeof *op);
    if (!op->name)
        return chl_fail(error, CHL_INVALID, "a stage has no name");
    const char *flaw = flaw_of(op);
    return flaw ? chl_fail(error, CHL_INVALID, "the stage %.80s is unusable: %s", op->name, flaw)
                : CHL_OK;
}

static const char *name_of(const chl_graph *graph, int index) {
    const chl_stage *stage = &graph->stages[index];
    return stage->name ? stage->name : stage->op->name;
}

int chl_graph_input_count(const chl_graph *graph, int stage) {
    const chl_operator *op = graph->stages[stage].op;
    int count = chl_port_count(op->inputs) - op->optional_inputs;
    for (const chl_edge *edge = graph->edges; edge < graph->edges + graph->edge_count; edge++)
        if (edge->to == stage && edge->to_port >= count && op->optional_inputs)
            count = edge->to_port + 1;
    return count;
}

static chl_status check_input(const chl_graph *graph, int stage, int port, chl_error *error) {
    const chl_operator *op = graph->stages[stage].op;
    const chl_name name = chl_port_name(op->inputs, port);
    const chl_edge *found = NULL;
    for (const chl_edge *edge = graph->edges; edge < graph->edges + graph->edge_count; edge++) {
        if (edge->to != stage || edge->to_port != port)
            continue;
        if (found)
            return chl_fail(error, CHL_INVALID,
                            "both %s and %s lead into %s.%s; an input takes one link",
                            name_of(graph, found->from), name_of(graph, edge->from),
                            name_of(graph, stage), name.text);
        found = edge;
    }
    if (!found)
        return chl_fail(error, CHL_INVALID, "the input %s.%s is not wired: no link leads into it",
                        name_of(graph, stage), name.text);
    const bool drives = chl_policy_drives(found->policy);
    if (op->clocked && drives)
        return chl_fail(error, CHL_INVALID,
                        "%s keeps its own time, so the link into %s must be latest or feedback",
                        name_of(graph, stage), name.text);
    if (op->in_step && !drives)
        return chl_fail(
            error, CHL_INVALID,
            "%s needs the same frame at all its inputs, so the link into %s must block or drop",
            name_of(graph, stage), name.text);
    if (!op->clocked && port == 0 && !drives)
        return chl_fail(error, CHL_INVALID,
                        "%s.%s is a first input, whose frames start the stage, so its link must "
                        "block or drop",
                        name_of(graph, stage), name.text);
    return CHL_OK;
}

static chl_status check_output(const chl_graph *graph, int stage, int port, chl_error *error) {
    for (int i = 0; i < graph->edge_count; i++)
        if (graph->edges[i].from == stage && graph->edges[i].from_port == port)
            return CHL_OK;
    return chl_fail(error, CHL_INVALID,
                    "the output %s.%s is not wired; link it to a discard stage if it is not wanted",
                    name_of(graph, stage),
                    chl_port_name(graph->stages[stage].op->outputs, port).text);
}

static chl_status check_replicas(const chl_graph *graph, int index, chl_error *error) {
    const chl_operator *op = graph->stages[index].op;
    const char *flaw = NULL;
    if (chl_operator_is_source(op))
        flaw = "is a source";
    else if (!op->outputs)
        flaw = "is a sink";
    else if (!op->stateless)
        flaw = "keeps state from frame to frame, or does not declare that it is stateless";
    if (flaw)
        return chl_fail(error, CHL_INVALID,
                        "%s cannot be replicated, since %s %s; give it one rank",
                        name_of(graph, index), op->name, flaw);
    for (const chl_edge *edge = graph->edges; edge < graph->edges + graph->edge_count; edge++)
        if (edge->to == index && !chl_policy_drives(edge->policy))
            return chl_fail(
                error, CHL_INVALID,
                "%s cannot be replicated, since its link from %s is %s; give it one rank",
                name_of(graph, index), name_of(graph, edge->from), chl_policy_name(edge->policy));
    return CHL_OK;
}

static chl_status check_stage(const chl_graph *graph, int index, chl_error *error) {
    const chl_stage *stage = &graph->stages[index];
    CHL_TRY(chl_operator_check(stage->op, error));
    if (stage->on_gpu && !stage->op->cuda)
        return chl_fail(error, CHL_INVALID, "%s cannot run on a GPU", name_of(graph, index));
    for (int port = 0; port < chl_graph_input_count(graph, index); port++)
        CHL_TRY(check_input(graph, index, port, error));
    for (int port = 0; port < chl_port_count(stage->op->outputs); port++)
        CHL_TRY(check_output(graph, index, port, error));
    return stage->ranks & (stage->ranks - 1) ? check_replicas(graph, index, error) : CHL_OK;
}

/* A stage that feeds `stage` and is not placed yet, or -1. */
static int unplaced_feeder(const chl_graph *graph, const bool *placed, int stage) {
    for (const chl_edge *edge = graph->edges; edge < graph->edges + graph->edge_count; edge++)
        if (edge->to == stage && edge->policy != CHL_FEEDBACK && !placed[edge->from])
            return edge->from;
    return -1;
}

/* Every stage that is left has such a feeder, so going back from any leads into a cycle. */
static chl_status refuse_cycle(const chl_graph *graph, const bool *placed, chl_error *error) {
    int start = 0;
    while (placed[start])
        start++;
    for (int i = 0; i < graph->stage_count; i++)
        start = unplaced_feeder(graph, placed, start);
    char cycle[600] = "";
    int stage = start;
    do {
        chl_text_append(cycle, sizeof cycle, "%s <- ", name_of(graph, stage));
        stage = unplaced_feeder(graph, placed, stage);
    } while (stage != start);
    return chl_fail(error, CHL_INVALID,
                    "the links form a cycle, %s%s; give one of them policy: feedback", cycle,
                    name_of(graph, start));
}

static int next_to_place(const chl_graph *graph, const bool *placed) {
    int found = -1;
    for (int stage = 0; stage < graph->stage_count; stage++) {
        if (placed[stage] || unplaced_feeder(graph, placed, stage) >= 0)
            continue;
        if (chl_operator_is_source(graph->stages[stage].op))
            return stage;
        if (found < 0)
            found = stage;
    }
    return found;
}

chl_status chl_graph_sort(const chl_graph *graph, int order[static CHL_MAX_STAGES],
                          chl_error *error) {
    if (graph->stage_count < 1 || graph->stage_count > CHL_MAX_STAGES ||
        graph->edge_count > CHL_MAX_EDGES)
        return chl_fail(error, CHL_INVALID, "a pipeline has 1 to %d stages, and at most %d links",
                        CHL_MAX_STAGES, CHL_MAX_EDGES);
    for (int stage = 0; stage < graph->stage_count; stage++)
        CHL_TRY(check_stage(graph, stage, error));
    bool placed[CHL_MAX_STAGES] = {false};
    for (int i = 0; i < graph->stage_count; i++) {
        if ((order[i] = next_to_place(graph, placed)) < 0)
            return refuse_cycle(graph, placed, error);
        placed[order[i]] = true;
    }
    return CHL_OK;
}
