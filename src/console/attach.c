/* Adds the console's taps to a copy of a pipeline's graph. */
#include "console/state.h"
#include "core/text.h"
#include "stream/port.h"

typedef struct tapped_graph {
    chl_graph graph; /* of these arrays */
    chl_stage stages[CHL_MAX_STAGES];
    chl_edge edges[CHL_MAX_EDGES];
    const chl_graph *plain;
    const chl_schedule *schedule; /* of that */
    int left_out;
} tapped_graph;

/* A stage's step keeps its name. */
static const chl_step *step_of(const tapped_graph *self, int stage) {
    const chl_step *step = self->schedule->steps;
    while (step->stage.name != self->plain->stages[stage].name)
        step++;
    return step;
}

/* Of points from cfar, angles and cluster in a row, only the last say all that is known. But each
 * monitor has its own to say, even if a later stage joins their verdicts. */
static bool is_refined(const tapped_graph *self, int stage, int port, const chl_view_kind *kind) {
    const chl_edge *edges = self->plain->edges;
    if (kind == &chl_verdict_view)
        return false;
    for (const chl_edge *edge = edges; edge < edges + self->plain->edge_count; edge++) {
        if (edge->from != stage || edge->from_port != port || edge->to_port ||
            !chl_policy_drives(edge->policy))
            continue;
        const chl_step *consumer = step_of(self, edge->to);
        if (consumer->output_count && kind->accepts(consumer->layout.out))
            return true;
    }
    return false;
}

/* How many stages in a row have passed on a picture, from the output `*origin` that first had it.
 */
static int trace_picture(const chl_schedule *schedule, const chl_step *step, int port,
                         const chl_port **origin) {
    int count = 0;
    for (*origin = &step->layout.out[port]; step->kind != CHL_STEP_SOURCE; count++) {
        const chl_link *link = &schedule->links[step->inputs[0]];
        if (!chl_port_has_pictures(chl_link_port(schedule, link)))
            break;
        *origin = chl_link_port(schedule, link);
        step = &schedule->steps[link->edge.from];
    }
    return count;
}

/* A camera's pictures fan out to stages that only read them. The longest row is the one that draws.
 */
static bool is_side_picture(const chl_schedule *schedule, const chl_step *step, int port) {
    const chl_port *own, *other;
    const int length = trace_picture(schedule, step, port, &own);
    for (const chl_step *at = schedule->steps; at < schedule->steps + schedule->step_count; at++)
        if (at->stage.op && chl_port_has_pictures(at->layout.out) &&
            trace_picture(schedule, at, 0, &other) > length && other == own)
            return true;
    return false;
}

static const char *source_of(const chl_schedule *schedule, const chl_step *step) {
    while (step->kind != CHL_STEP_SOURCE)
        step = &schedule->steps[schedule->links[step->inputs[0]].edge.from];
    return step->name;
}

static bool has_room(tapped_graph *self) {
    const bool room =
        self->graph.stage_count < CHL_MAX_STAGES && self->graph.edge_count < CHL_MAX_EDGES;
    self->left_out += !room;
    return room;
}

static void add_tap(tapped_graph *self, chl_tap *tap, int stage, int port, int depth) {
    self->edges[self->graph.edge_count++] = (chl_edge){.from = stage,
                                                       .from_port = port,
                                                       .to = self->graph.stage_count,
                                                       .policy = CHL_DROP,
                                                       .depth = depth};
    self->stages[self->graph.stage_count++] = chl_tap_stage(tap);
}

static void add_views(chl_console *console, tapped_graph *self, int stage) {
    const chl_step *step = step_of(self, stage);
    for (int port = 0; port < step->output_count && !step->layout.lent_buffers; port++) {
        const chl_view_kind *kind = chl_view_kind_for(&step->layout.out[port]);
        if (!kind || is_refined(self, stage, port, kind) ||
            (kind == &chl_picture_view && is_side_picture(self->schedule, step, port)) ||
            !has_room(self))
            continue;
        chl_view *view = &console->views[console->view_count++];
        chl_view_init(view, kind);
        chl_text_append(view->name, sizeof view->name, "%s%s%s", step->name, port ? "." : "",
                        port ? chl_port_name(step->stage.op->outputs, port).text : "");
        chl_text_append(view->source.text, sizeof view->source.text, "%s",
                        source_of(self->schedule, step));
        add_tap(self, &view->tap, stage, port, kind->depth);
    }
}

static chl_status add_recording(chl_console *console, tapped_graph *self, int stage,
                                chl_error *error) {
    const chl_step *step = step_of(self, stage);
    const int depth = step->kind == CHL_STEP_SOURCE ? chl_recording_depth(&step->layout) : 0;
    if (!depth || !has_room(self))
        return CHL_OK;
    chl_recording **recording = &console->recordings[console->recording_count];
    CHL_TRY(chl_recording_create(step->stage.name, console->settings.folder, recording, error));
    console->recording_count++;
    add_tap(self, chl_recording_tap(*recording), stage, 0, depth);
    return CHL_OK;
}

chl_status chl_console_attach(chl_console *console, const chl_graph *graph, chl_schedule *schedule,
                              chl_error *error) {
    tapped_graph self = {*graph, .plain = graph, .schedule = schedule};
    self.graph.stages =
        memcpy(self.stages, graph->stages, (size_t)graph->stage_count * sizeof(chl_stage));
    self.graph.edges =
        memcpy(self.edges, graph->edges, (size_t)graph->edge_count * sizeof(chl_edge));
    for (int stage = 0; stage < graph->stage_count; stage++) {
        add_views(console, &self, stage);
        CHL_TRY(add_recording(console, &self, stage, error));
    }
    if (self.left_out)
        chl_warn(console->report,
                 "the console leaves out %d views and recorders, since each counts towards a "
                 "pipeline's %d stages and %d links",
                 self.left_out, CHL_MAX_STAGES, CHL_MAX_EDGES);
    chl_schedule_destroy(schedule);
    return chl_schedule_compile(&self.graph, schedule, error);
}
