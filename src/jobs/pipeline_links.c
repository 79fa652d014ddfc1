/* The links of a pipeline file. */
#include "core/text.h"
#include "jobs/pipeline_file.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Enough for a stage's neighbours to work beside it, with a frame to spare. */
enum { USUAL_DEPTH = 4 };

typedef struct link_config {
    const char *from, *to;
    chl_policy policy;
    int64_t depth;
    bool exact, inherit;
} link_config;

static const chl_option link_options[] = {
    {CHL_OPTION(link_config, from, TEXT), "STAGE or STAGE.PORT", .required = true},
    {CHL_OPTION(link_config, to, TEXT), "STAGE or STAGE.PORT", .required = true},
    {CHL_OPTION(link_config, policy, CHOICE), "what happens when it is full",
     .choices = CHL_POLICIES, .fallback = "block"},
    {CHL_OPTION(link_config, depth, INTEGER), "frames that it holds", .min = 1,
     .max = CHL_MAX_DEPTH},
    {CHL_OPTION(link_config, exact, FLAG), "feedback: wait for the last frame to come round"},
    {CHL_OPTION(link_config, inherit, FLAG),
     "latest or feedback: whether the producer inherits the consumer's criticality",
     .fallback = "true"},
    {0},
};

#define DETACHED_DRIVES                                                                            \
    "inherit: false is for a link with policy: latest or feedback, since the consumer cannot run " \
    "without the frames of any other"

chl_status chl_pipeline_change_link(chl_edge *edge, const chl_options *settings, chl_error *error) {
    const chl_option *after_ends = link_options + 2;
    link_config link;
    CHL_TRY(chl_tables_check((const chl_option *const[]){after_ends, NULL}, settings, error));
    CHL_TRY(chl_table_bind(after_ends, settings, &link, error));
    if (chl_options_find(settings, "policy"))
        edge->policy = link.policy;
    if (link.depth)
        edge->depth = (int)link.depth;
    if (chl_options_find(settings, "exact"))
        edge->exact = link.exact;
    const bool stated = chl_options_find(settings, "inherit");
    if (stated)
        edge->detached = !link.inherit;
    if (edge->detached && chl_policy_drives(edge->policy))
        return chl_options_refuse(settings, stated ? "inherit" : "policy", error, DETACHED_DRIVES);
    return CHL_OK;
}

int chl_pipeline_find(const chl_pipeline *pipeline, const char *name, chl_error *error) {
    chl_suggestion nearest = {.typed = name};
    for (int i = 0; i < pipeline->graph.stage_count; i++) {
        if (chl_text_same_name(name, pipeline->stages[i].name))
            return i;
        chl_suggestion_offer(&nearest, pipeline->stages[i].name);
    }
    return chl_fail(error, -1, "there is no stage called \"%.80s\"%s%s%s", name,
                    nearest.best ? "; did you mean " : "", nearest.best ? nearest.best : "",
                    nearest.best ? "?" : "");
}

/* `text` is STAGE or STAGE.PORT, up to `length`. In the middle of a row of arrows a port's name may
 * be that of either side. */
static chl_status find_end(const chl_pipeline *pipeline, const char *text, size_t length,
                           bool input, bool middle, int *stage, int *port, chl_error *error) {
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    char name[4 * CHL_MAX_NAME];
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    char *dot = strchr(name, '.');
    if (dot)
        *dot = '\0';
    if ((*stage = chl_pipeline_find(pipeline, name, error)) < 0)
        return CHL_INVALID;
    const chl_operator *op = pipeline->stages[*stage].op;
    const char *ports = input ? op->inputs : op->outputs, *side = input ? "input" : "output";
    if (!ports)
        return chl_fail(error, CHL_INVALID, "%s has no %s", name, side);
    *port = dot ? chl_port_find(ports, dot + 1) : 0;
    if (*port < 0 && middle && chl_port_find(input ? op->outputs : op->inputs, dot + 1) >= 0)
        *port = 0;
    if (*port < 0)
        return chl_fail(error, CHL_INVALID, "%s has no %s called \"%s\"; it has %s", name, side,
                        dot + 1, ports);
    return CHL_OK;
}

static chl_status add_row(chl_pipeline *pipeline, const char *text, chl_error *error) {
    const char *arrow = strstr(text, "->");
    if (!arrow)
        return chl_fail(error, CHL_INVALID, "expected stages joined by ->, found \"%.80s\"", text);
    for (const char *from = text, *to; arrow; from = to) {
        chl_edge edge = {.depth = USUAL_DEPTH};
        CHL_TRY(find_end(pipeline, from, (size_t)(arrow - from), false, from != text, &edge.from,
                         &edge.from_port, error));
        to = arrow + 2;
        arrow = strstr(to, "->");
        CHL_TRY(find_end(pipeline, to, arrow ? (size_t)(arrow - to) : strlen(to), true, arrow,
                         &edge.to, &edge.to_port, error));
        CHL_TRY(chl_pipeline_link(pipeline, edge, error));
    }
    return CHL_OK;
}

static chl_status add_link(chl_pipeline *pipeline, const link_config *link, chl_error *error) {
    chl_edge edge = {.policy = link->policy,
                     .depth = link->depth ? (int)link->depth : USUAL_DEPTH,
                     .exact = link->exact,
                     .detached = !link->inherit};
    if (link->exact && link->policy != CHL_FEEDBACK)
        return chl_fail(error, CHL_INVALID, "exact is for a link with policy: feedback");
    if (edge.detached && chl_policy_drives(edge.policy))
        return chl_fail(error, CHL_INVALID, DETACHED_DRIVES);
    CHL_TRY(find_end(pipeline, link->from, strlen(link->from), false, false, &edge.from,
                     &edge.from_port, error));
    CHL_TRY(find_end(pipeline, link->to, strlen(link->to), true, false, &edge.to, &edge.to_port,
                     error));
    return chl_pipeline_link(pipeline, edge, error);
}

static chl_status read_link(chl_pipeline *pipeline, const chl_node *node, chl_error *error) {
    link_config link;
    chl_options *owner = NULL;
    const bool row = node->kind == CHL_NODE_TEXT;
    chl_status status = row ? CHL_OK : chl_node_bind(node, link_options, &link, &owner, error);
    if (status == CHL_OK) {
        status = row ? add_row(pipeline, node->text, error) : add_link(pipeline, &link, error);
        if (status != CHL_OK)
            chl_error_prefix(error, "%s:%d", node->file, node->line);
    }
    chl_options_destroy(owner);
    return status;
}

chl_status chl_pipeline_read_links(chl_pipeline *pipeline, const chl_node *root, chl_error *error) {
    const chl_node *node = chl_node_given(root, "links");
    if (node && node->kind == CHL_NODE_TEXT)
        return read_link(pipeline, node, error);
    int64_t count;
    CHL_TRY(chl_node_list(root, "links", CHL_MAX_EDGES, &node, &count, error));
    for (; node; node = node->next)
        CHL_TRY(read_link(pipeline, node, error));
    for (int i = 1; i < pipeline->graph.stage_count && !count; i++) {
        const chl_stage *from = &pipeline->stages[i - 1], *to = &pipeline->stages[i];
        if (!from->op->outputs || !to->op->inputs)
            return chl_node_refuse(root, "stages", error,
                                   "without links, the stages form a row, but %s cannot feed %s",
                                   from->name, to->name);
        CHL_TRY(chl_pipeline_link(pipeline,
                                  (chl_edge){.from = i - 1, .to = i, .depth = USUAL_DEPTH}, error));
    }
    return CHL_OK;
}
