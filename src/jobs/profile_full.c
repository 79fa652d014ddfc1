/* The stage runs in a pipeline of its own: a source with an output for each of its inputs, and a
 * sink for each of its outputs. So the executor makes any copies to and from a GPU, as ever. */
#include "jobs/profile_full.h"

#include "chirpline/lists.h"
#include "core/memory.h"
#include "core/numeric.h"
#include "stream/basic.h"

#include <string.h>

/* For frames that come at no steady rate. */
#define USUAL_STEP_S 0.05

/* A tracker takes a few frames to confirm its tracks, and a few more to fill up with others. */
enum { FRAMES_WITH_MEMORY = 8, FRAMES_WITHOUT = 3 };

typedef struct feed {
    int count;
    chl_port ports[CHL_MAX_PORTS];
    chl_crowd crowds[CHL_MAX_PORTS];
    int64_t *most_made;
} feed;

static bool is_list(const chl_port *port) {
    return port->fields[CHL_FIELD_COUNT].type == CHL_I32;
}

bool chl_step_counts_items(const chl_schedule *schedule, const chl_step *step) {
    bool counts = false;
    for (int i = 0; i < step->input_count; i++) {
        const chl_port *in = chl_link_port(schedule, &schedule->links[step->inputs[i]]);
        counts |= is_list(in) || (in->content == CHL_CONTENT_MAP && is_list(step->layout.out));
    }
    return counts && step->stage.op && step->kind != CHL_STEP_SOURCE;
}

static chl_status plan_feed(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                            chl_error *error) {
    (void)error;
    const feed *self = *(const feed **)plan = config;
    if (!in)
        memcpy(layout->out, self->ports, sizeof self->ports);
    return CHL_OK;
}

static chl_status fill(void *state, chl_context *context, const chl_frame *in, const chl_frame *out,
                       const void *parameters, chl_error *error) {
    (void)context, (void)in, (void)parameters, (void)error;
    const feed *self = *(const feed **)state;
    for (int i = 0; i < self->count; i++)
        chl_crowd_fill(&self->crowds[i], &self->ports[i], &out[i]);
    return CHL_OK;
}

static chl_status count(void *state, chl_context *context, const chl_frame *in,
                        const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)out, (void)parameters, (void)error;
    const feed *self = *(const feed **)state;
    for (int64_t row = 0; in->fields[CHL_FIELD_COUNT].type == CHL_I32 && row < chl_rows_of(in);
         row++)
        *self->most_made = chl_max(*self->most_made, chl_list_length(in, row));
    return CHL_OK;
}

static const chl_operator feed_operator = {
    CHL_OPERATOR("crowd"),
    .plan_bytes = sizeof(const feed *),
    .plan = plan_feed,
    .cpu = &(const chl_backend){.create = chl_create_stateless, .execute = fill},
};

static const chl_operator count_operator = {
    CHL_OPERATOR("count"),
    CHL_SINK_PORTS,
    .plan_bytes = sizeof(const feed *),
    .plan = plan_feed,
    .cpu = &(const chl_backend){.create = chl_create_stateless, .execute = count},
};

/* What the stage was planned with, before any copy or reframing. */
static chl_port port_before(const chl_schedule *schedule, const chl_step *step, int input) {
    const chl_link *link = &schedule->links[step->inputs[input]];
    while (!schedule->steps[link->edge.from].stage.op)
        link = &schedule->links[schedule->steps[link->edge.from].inputs[0]];
    chl_port port = *chl_link_port(schedule, link);
    port.length = CHL_ENDLESS;
    if (!(port.grid.time_step_s > 0))
        port.grid.time_step_s = USUAL_STEP_S;
    return port;
}

static chl_status compile(const chl_schedule *whole, const chl_step *step, const feed *frames,
                          const chl_operator *source, chl_schedule *schedule, chl_error *error) {
    chl_stage stages[2 + CHL_MAX_PORTS] = {{.op = source, .config = frames}, step->stage};
    stages[1].every = 1;
    chl_edge edges[2 * CHL_MAX_PORTS];
    chl_graph graph = {stages, edges, whole->groups, .stage_count = 2,
                       .group_count = whole->group_count};
    for (int i = 0; i < step->input_count; i++)
        edges[graph.edge_count++] = (chl_edge){0, i, 1, i, .depth = 2};
    for (int i = 0; i < step->output_count; i++) {
        edges[graph.edge_count++] = (chl_edge){1, i, graph.stage_count, .depth = 2};
        stages[graph.stage_count++] =
            (chl_stage){.op = i ? &chl_discard_operator : &count_operator, .config = frames};
    }
    return chl_schedule_compile(&graph, schedule, error);
}

static void keep_worst(chl_step_times *worst, const chl_step_times *times) {
    worst->host_s = fmax(worst->host_s, times->host_s);
    worst->gpu_s = fmax(worst->gpu_s, times->gpu_s);
    worst->cpu_s = fmax(worst->cpu_s, times->cpu_s);
    worst->sleeps |= times->sleeps;
    worst->looped |= times->looped;
    chl_histogram_merge(&worst->service, &times->service);
}

static chl_status time_crowds(chl_trial *trial, const chl_step *step, feed *frames,
                              chl_step_times *worst, chl_error *error) {
    chl_step_times *times = chl_alloc((size_t)trial->schedule->step_count, sizeof *times, error);
    chl_status status = times ? CHL_OK : CHL_FAILED;
    const int subject = chl_step_named(trial->schedule, step->name);
    trial->subject = &trial->schedule->steps[subject];
    for (int kind = 0; kind < CHL_CROWD_KINDS && status == CHL_OK; kind++) {
        for (int i = 0; i < frames->count; i++)
            frames->crowds[i].kind = (chl_crowd_kind)kind;
        trial->known_s = step->stage.on_gpu ? worst->gpu_s : worst->host_s;
        if ((status = chl_trial_run(trial, times, error)) == CHL_OK)
            keep_worst(worst, &times[subject]);
    }
    chl_free(times);
    return status;
}

chl_status chl_time_full(const chl_trial *like, const chl_step *step, const chl_array *items,
                         chl_full_times *times, chl_error *error) {
    static const char *const outputs[CHL_MAX_PORTS] = {"a", "a|b", "a|b|c", "a|b|c|d"};
    const chl_port *out = step->layout.out;
    *times = (chl_full_times){.room = is_list(out) ? out->fields->channels : 0};
    feed frames = {.count = step->input_count, .most_made = &times->most_made};
    for (int i = 0; i < frames.count; i++) {
        frames.ports[i] = port_before(like->schedule, step, i);
        frames.crowds[i] = (chl_crowd){.peaks = times->room, .items = items[i]};
    }
    chl_operator source = feed_operator;
    source.outputs = outputs[frames.count - 1];
    chl_schedule schedule;
    chl_trial trial = *like;
    trial.schedule = &schedule;
    trial.look = NULL;
    trial.share_s /= CHL_CROWD_KINDS;
    trial.least_frames = out->content == CHL_CONTENT_TRACKS ? FRAMES_WITH_MEMORY : FRAMES_WITHOUT;
    chl_status status = compile(like->schedule, step, &frames, &source, &schedule, error);
    if (status == CHL_OK)
        status = time_crowds(&trial, step, &frames, &times->worst, error);
    chl_schedule_destroy(&schedule);
    return status;
}
