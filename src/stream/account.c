/* Counts what each firing did, and tells the trace. */
#include "chirpline/lists.h"
#include "stream/runtime.h"

void chl_account_event(const chl_actor *actor, const char *what, int64_t sequence, double now_s) {
    if (!actor->executor->settings.trace)
        return;
    const int track = actor->step->wires ? actor->track : actor->crew->workers->track;
    chl_trace_add(actor->executor->settings.trace,
                  (chl_trace_event){actor->step->name, what, track, sequence, now_s, 0});
}

/* A profiler cuts the stream off, which hurries its last frame and flushes blocks together. Their
 * latencies are its own doing, and count only for want of others. */
static bool is_cut_off(const chl_actor *leaf, const chl_frame *in) {
    const chl_executor *executor = leaf->executor;
    if (!executor->settings.probe || !leaf->stats.end_to_end.count)
        return false;
    for (const chl_actor *at = executor->actors; at < leaf; at++)
        if (at->step->kind == CHL_STEP_SOURCE && at->ended && !at->running &&
            at->reframer.previous.due_s == in->due_s)
            return true;
    return false;
}

/* The earlier frames of a batch have also waited for the later ones. */
static void count_end_to_end(const chl_actor *first, chl_actor *leaf, const chl_frame *in,
                             double now_s) {
    const chl_port *port = first->instance.in;
    const double deadline_s = leaf->step->stage.deadline_s;
    const int64_t frames = chl_port_frames_in(port, chl_rows_of(in));
    const double apart_s =
        first->executor->settings.paced ? port->period_s / (double)port->batch : 0;
    for (int64_t i = 0; i < frames; i++) {
        const double latency_s = now_s - in->arrived_s + (double)i * apart_s;
        chl_histogram_add(&leaf->stats.end_to_end, latency_s);
        leaf->stats.over_bound += leaf->step->bound_s > 0 && latency_s > leaf->step->bound_s;
        if (deadline_s > 0 && latency_s > deadline_s) {
            leaf->stats.misses++;
            chl_account_event(first, "deadline missed", in->sequence, now_s);
        }
    }
}

/* The items that a frame's lists have no room for. Those on a GPU cannot be seen. */
static int64_t overflow_of(const chl_frame *frame, const chl_ring *ring) {
    const chl_array *counts = &frame->fields[CHL_FIELD_COUNT];
    int64_t lost = 0;
    for (int64_t row = 0;
         counts->type == CHL_I32 && ring->layout->space != CHL_SPACE_GPU && row < counts->rows;
         row++)
        lost += chl_max(*chl_list_found(frame, row) - frame->fields->channels, 0);
    return lost;
}

/* A stage may pass on the count of a list that overflowed before it; that is no further loss. */
static void count_outputs(const chl_actor *first, chl_actor *actor, const chl_firing *firing) {
    const int64_t earlier = first->step->input_count && firing->in[0]
                                ? overflow_of(firing->inputs, first->in[0]->ring)
                                : 0;
    for (int port = 0; port < actor->step->output_count; port++) {
        const chl_frame *frame = &firing->out[port]->frame;
        actor->stats.bytes += chl_rows_of(frame) * (int64_t)chl_array_used_row_bytes(frame->fields);
        if (actor->step->kind != CHL_STEP_REFRAME)
            actor->stats.overflow += chl_max(overflow_of(frame, &actor->rings[port]) - earlier, 0);
    }
}

static void trace(chl_actor *first, const chl_actor *actor, const chl_firing *firing,
                  int64_t sequence, double service_s, double now_s) {
    chl_trace *file = actor->executor->settings.trace;
    if (actor == first)
        chl_trace_add(file, (chl_trace_event){actor->step->name, NULL, firing->track, sequence,
                                              firing->start_s, firing->made_s - firing->start_s});
    if (!actor->gpu_sets)
        return;
    /* The GPU says how long it took, and the watcher when it ended, a little late. */
    const double start_s = chl_larger(now_s - service_s, first->traced_until_s);
    chl_trace_add(file, (chl_trace_event){actor->step->name, NULL, actor->track, sequence, start_s,
                                          service_s});
    first->traced_until_s = start_s + service_s;
}

static void count_pacing(chl_actor *source, const chl_firing *firing, int64_t frames) {
    if (!source->executor->settings.paced || source->step->layout.live)
        return;
    const double due_s = firing->out[0]->frame.arrived_s;
    const bool punctual = source->step->punctual; /* it has until the next frame is due */
    const double allowed_s = punctual ? source->step->layout.out->period_s : 0;
    chl_histogram_add(&source->stats.pacing,
                      fmax((punctual ? firing->start_s : firing->left_s) - due_s, 0));
    source->stats.underruns += firing->made_s > due_s + allowed_s ? frames : 0;
}

void chl_account_step(chl_actor *first, chl_actor *actor, const chl_firing *firing,
                      double service_s, double now_s) {
    const chl_step *step = actor->step;
    chl_step_stats *stats = &actor->stats;
    const bool source = step->kind == CHL_STEP_SOURCE;
    if (source && !firing->made)
        return;
    if (actor->budget.each_s)
        chl_budget_end(first, actor, firing, service_s, now_s);
    const chl_probe *probe = actor->executor->settings.probe;
    if (probe && probe->on_gpu && step->stage.on_gpu)
        probe->on_gpu(probe->user, (int)(actor - actor->executor->actors), service_s);
    const chl_frame *frame =
        firing->made && first->last->step->output_count ? &firing->out[0]->frame : firing->inputs;
    const double wait_s = firing->start_s - firing->ready_s;
    chl_histogram_add(&stats->wait, wait_s);
    chl_histogram_add(&stats->service, service_s);
    chl_histogram_add(&stats->latency, source ? wait_s + service_s : now_s - firing->ready_s);
    if (actor->executor->settings.trace)
        trace(first, actor, firing, frame->sequence, service_s, now_s);
    if (!firing->made)
        return;
    const chl_port *port = step->output_count ? step->layout.out : actor->instance.in;
    const int64_t rows = actor->next ? actor->gpu_sets[firing->set].rows : chl_rows_of(frame);
    const int64_t frames = chl_port_frames_in(port, rows);
    stats->frames += frames;
    stats->gaps += frame->gap * frames;
    stats->replays += firing->replayed * frames;
    if (!actor->next && step->output_count)
        count_outputs(first, actor, firing);
    else
        stats->bytes += port->fields[CHL_FIELD_SAMPLES].row_bytes * rows;
    if (source)
        count_pacing(actor, firing, frames);
    else if (chl_step_is_timed(step) && !is_cut_off(actor, firing->inputs))
        count_end_to_end(first, actor, firing->inputs, now_s);
}
