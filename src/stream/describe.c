#include "stream/describe.h"

#include "core/text.h"
#include "io/atomic_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *type_of(const chl_step *step) {
    if (step->stage.op)
        return step->stage.op->name;
    if (step->kind == CHL_STEP_SEND)
        return step->wires > 1 ? "deal" : "rank_send";
    if (step->kind == CHL_STEP_RECEIVE)
        return step->wires > 1 ? "merge" : "rank_receive";
    if (step->kind == CHL_STEP_REFRAME)
        return "reframe";
    return step->kind == CHL_STEP_UPLOAD ? "upload" : "download";
}

static json_t *describe_step(const chl_schedule *schedule, const chl_step *step,
                             const chl_device *device) {
    return json_pack("{s:s, s:s, s:s, s:i, s:b, s:o*, s:s*, s:o*}", "type", type_of(step), "device",
                     step->stage.on_gpu ? device->label : "cpu", "group",
                     schedule->groups[step->stage.group].name, "priority", step->stage.priority,
                     "own_thread", chl_step_has_own_thread(schedule, step), "deadline_s",
                     chl_step_is_timed(step) && step->stage.deadline_s > 0
                         ? json_real(step->stage.deadline_s)
                         : NULL,
                     "fused_with", step->next ? schedule->steps[step->next].name : NULL, "rank",
                     schedule->ranks ? json_integer(step->rank) : NULL);
}

/* With its port, if the step has several on that side. */
typedef struct end_name {
    char text[4 * CHL_MAX_NAME];
} end_name;

static end_name name_end(const chl_step *step, bool input, int port) {
    end_name name = {""};
    chl_text_append(name.text, sizeof name.text, "%s", step->name);
    if ((input ? step->input_count : step->output_count) > 1)
        chl_text_append(
            name.text, sizeof name.text, ".%s",
            chl_port_name(input ? step->stage.op->inputs : step->stage.op->outputs, port).text);
    return name;
}

static const char *space_of(const chl_schedule *schedule, const chl_link *link) {
    static const char *const names[] = {"host", "pinned", "gpu"};
    return link->wire ? "mpi" : names[chl_link_ring(schedule, link)->space];
}

static json_t *describe_link(const chl_schedule *schedule, const chl_link *link) {
    const chl_edge *edge = &link->edge;
    const chl_port *port = chl_link_port(schedule, link);
    const chl_array *samples = &port->fields[CHL_FIELD_SAMPLES];
    return json_pack(
        "{s:s, s:s, s:s, s:i, s:s, s:s, s:[I,I,I], s:o*, s:o*, s:o*, s:o*}", "from",
        name_end(&schedule->steps[edge->from], false, edge->from_port).text, "to",
        name_end(&schedule->steps[edge->to], true, edge->to_port).text, "policy",
        chl_policy_name(edge->policy), "depth", link->fused ? 1 : edge->depth, "memory",
        space_of(schedule, link), "type", chl_type_name(samples->type), "shape",
        (json_int_t)samples->rows, (json_int_t)samples->channels, (json_int_t)samples->columns,
        "period_s", port->period_s > 0 ? json_real(port->period_s) : NULL, "from_rank",
        schedule->ranks ? json_integer(schedule->steps[edge->from].rank) : NULL, "to_rank",
        schedule->ranks ? json_integer(schedule->steps[edge->to].rank) : NULL, "inherit",
        edge->detached && !chl_policy_drives(edge->policy) ? json_false() : NULL);
}

static json_t *describe_group(const chl_group *group) {
    json_t *cores = json_array();
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &group->cores))
            json_array_append_new(cores, json_integer(core));
    return json_pack("{s:i, s:o, s:i, s:b, s:o*, s:o*}", "workers", group->workers, "cores", cores,
                     "realtime_priority", group->realtime_priority, "spin", group->spin, "sms",
                     group->sms ? json_integer(group->sms) : NULL, "gpu_priority",
                     group->gpu_priority ? json_integer(group->gpu_priority) : NULL);
}

void chl_schedule_describe(const chl_schedule *schedule, const chl_device *device, json_t *object) {
    json_t *stages = json_object(), *links = json_array(), *groups = json_object();
    for (int i = 0; i < schedule->step_count; i++)
        if (!schedule->steps[i].stage.onlooker)
            json_object_set_new(stages, schedule->steps[i].name,
                                describe_step(schedule, &schedule->steps[i], device));
    for (int i = 0; i < schedule->link_count; i++)
        if (!schedule->steps[schedule->links[i].edge.to].stage.onlooker)
            json_array_append_new(links, describe_link(schedule, &schedule->links[i]));
    for (int i = 0; i < schedule->group_count; i++)
        json_object_set_new(groups, schedule->groups[i].name, describe_group(&schedule->groups[i]));
    json_object_update_new(object, json_pack("{s:I, s:I, s:I, s:o, s:o, s:o}", "batch",
                                             (json_int_t)schedule->batch, "host_bytes",
                                             (json_int_t)schedule->host_bytes, "gpu_bytes",
                                             (json_int_t)schedule->gpu_bytes, "groups", groups,
                                             "stages", stages, "links", links));
    if (schedule->ranks)
        json_object_set_new(object, "ranks", json_integer(schedule->ranks));
}

void chl_schedule_fold_replicas(const chl_schedule *schedule, json_t *object) {
    json_t *stages = json_object_get(object, "stages"), *folded = json_object();
    for (const chl_step *at = schedule->steps; at < schedule->steps + schedule->step_count; at++) {
        json_t *step = json_object_get(stages, at->name);
        if (at->replicas < 2) {
            json_object_set(folded, at->name, step);
            continue;
        }
        if (!at->replica) {
            json_t *whole = json_copy(step);
            json_object_del(whole, "rank");
            json_object_del(whole, "fused_with");
            json_object_update_new(whole, json_pack("{s:[], s:[]}", "ranks", "replicas"));
            json_object_set_new(folded, at->stage.name, whole);
        }
        const json_t *whole = json_object_get(folded, at->stage.name);
        json_array_append_new(json_object_get(whole, "ranks"), json_integer(at->rank));
        json_array_append(json_object_get(whole, "replicas"), step);
    }
    json_object_set_new(object, "stages", folded);
}

static void print_ranks(const chl_schedule *schedule, FILE *out) {
    for (int rank = 0; rank < schedule->ranks && rank < CHL_MAX_RANKS; rank++) {
        fprintf(out, "  subgraph cluster_%d {\n    label=\"rank %d\";\n", rank, rank);
        for (int i = 0; i < schedule->step_count; i++)
            if (schedule->steps[i].rank == rank)
                fprintf(out, "    \"%s\";\n", schedule->steps[i].name);
        fputs("  }\n", out);
    }
}

/* Names of stages, ports and types hold nothing that needs escaping. */
static void print_dot(const chl_schedule *schedule, FILE *out) {
    fputs("digraph pipeline {\n  rankdir=LR;\n  node [shape=box, fontname=sans];\n"
          "  edge [fontname=sans, fontsize=10];\n",
          out);
    for (const chl_step *step = schedule->steps; step < schedule->steps + schedule->step_count;
         step++)
        fprintf(out, "  \"%s\" [label=\"%s\\n%s, %s\", style=\"%s\", fillcolor=\"%s\"];\n",
                step->name, step->name, type_of(step), step->stage.on_gpu ? "GPU" : "CPU",
                step->stage.op ? "filled" : "filled,rounded,dashed",
                step->stage.on_gpu ? "palegreen" : "white");
    print_ranks(schedule, out);
    for (const chl_link *link = schedule->links; link < schedule->links + schedule->link_count;
         link++) {
        const chl_edge *edge = &link->edge;
        const chl_step *from = &schedule->steps[edge->from], *to = &schedule->steps[edge->to];
        const chl_array *samples = &chl_link_port(schedule, link)->fields[CHL_FIELD_SAMPLES];
        fprintf(
            out, "  \"%s\" -> \"%s\" [label=\"%s %" PRId64 " x %" PRId64 " x %" PRId64 "\\n%s, %s",
            from->name, to->name, chl_type_name(samples->type), samples->rows, samples->channels,
            samples->columns, chl_policy_name(edge->policy), space_of(schedule, link));
        if (from->output_count > 1)
            fprintf(out, "\\nfrom %s",
                    chl_port_name(from->stage.op->outputs, edge->from_port).text);
        if (to->input_count > 1)
            fprintf(out, "\\nto %s", chl_port_name(to->stage.op->inputs, edge->to_port).text);
        fprintf(out, "\", style=%s%s];\n", edge->policy == CHL_BLOCK ? "solid" : "dashed",
                edge->policy == CHL_FEEDBACK ? ", constraint=false" : "");
    }
    fputs("}\n", out);
}

chl_status chl_schedule_write_dot(const chl_schedule *schedule, const char *path,
                                  chl_error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out)
        print_dot(schedule, out);
    const chl_status status = out && fclose(out) == 0
                                  ? chl_file_write(path, text, size, error)
                                  : chl_fail(error, CHL_FAILED, "out of memory");
    free(text);
    return status;
}
