/* A source's firing: which rows come next, when they are due, and the wait until then. */
#include "stream/port.h"
#include "stream/runtime.h"

/* A long wait is broken up this often, to see whether the run is ending. */
#define LONGEST_SLEEP_S 0.05

/* A paused source looks this often whether the run goes on. */
#define PAUSED_SLEEP_S 0.002

/* Being held back for less than this, or than a frame, is within any buffer's slack. */
#define NOTICED_DELAY_S 1e-3

static void set_times(const chl_port *port, chl_frame *frame) {
    if (!(port->grid.time_step_s > 0))
        return;
    frame->time_s = chl_port_time_s(port, frame->first_row);
    frame->due_s = chl_port_time_s(port, frame->first_row + chl_rows_of(frame) - 1) +
                   port->grid.time_step_s - port->grid.first_time_s;
}

/* A period from the pipeline says when frames are due, whatever their samples' own times are. */
static void keep_pace(const chl_step *step, chl_frame *frame) {
    const chl_port *port = step->layout.out;
    if (!(port->pace_s > 0) || step->layout.live)
        return;
    if (!(port->grid.time_step_s > 0))
        frame->time_s = (double)frame->first_row * port->pace_s;
    frame->due_s = (double)(frame->first_row + chl_rows_of(frame)) * port->pace_s;
}

static void fill_header(const chl_actor *actor, chl_frame *frame) {
    const chl_step *step = actor->step;
    const chl_port *port = step->layout.out;
    const chl_region region = step->layout.region;
    frame->sequence = actor->reframer.sequence;
    if (actor->executor->stoppable) { /* the frame before may have been short */
        frame->first_row =
            actor->reframer.previous.first_row + chl_rows_of(&actor->reframer.previous);
        chl_set_rows(frame->fields, chl_min(region.hop, port->length - frame->first_row));
        frame->end = frame->first_row + chl_rows_of(frame) == port->length;
    } else {
        frame->first_row = chl_region_first(region, frame->sequence, port->length);
        chl_set_rows(frame->fields,
                     chl_region_end(region, frame->sequence, port->length) - frame->first_row);
        frame->end = frame->sequence + 1 == step->frames;
        frame->length = port->length;
    }
    frame->time_s = frame->due_s = actor->reframer.previous.due_s;
    set_times(port, frame);
    keep_pace(step, frame);
}

/* Reads one of the source's own frames, of `wanted` rows, after the `*rows` that `frame` has. */
static chl_status read_part(chl_actor *actor, chl_frame *frame, int64_t wanted, int64_t *rows,
                            bool *last, chl_error *error) {
    const chl_step *step = actor->step;
    const chl_port *port = step->layout.out;
    chl_frame part = *frame;
    if (!actor->rings->lender)
        part = chl_frame_rows(frame, *rows, wanted, &port->grid);
    part.sequence = frame->sequence * step->parts + *rows / (step->layout.region.hop / step->parts);
    part.marks = frame->marks ? frame->marks + frame->mark_count : NULL;
    part.mark_count = 0;
    part.gap = part.end = false;
    part.arrived_s = 0;
    set_times(port, &part);
    CHL_TRY(actor->instance.backend->read(actor->instance.state, &actor->instance.context, &part,
                                          error));
    const int64_t given = chl_rows_of(&part);
    if (given < 0 || given > wanted ||
        (given < wanted && !part.end && !(given && step->layout.live)) || part.mark_count < 0 ||
        part.mark_count > step->layout.max_marks)
        return chl_fail(error, CHL_FAILED,
                        "it gave %ld rows and %ld marks; expected %ld rows, or the end, and at "
                        "most %ld marks",
                        (long)given, (long)part.mark_count, (long)wanted,
                        (long)step->layout.max_marks);
    if (!*rows)
        frame->time_s = part.time_s;
    if (given) {
        frame->due_s = part.due_s;
        frame->arrived_s = part.arrived_s;
    }
    frame->buffer = part.buffer;
    frame->gap |= part.gap;
    frame->mark_count += part.mark_count;
    *rows += given;
    *last = part.end || given < wanted;
    /* Rows that did not come may yet, even in what was to be the last frame. */
    frame->end = part.end || (frame->end && !*last);
    return CHL_OK;
}

/* A reader gives each row once, in order; any overlap comes from the frame before. */
static chl_status read_rows(chl_actor *actor, chl_frame *frame, chl_error *error) {
    const chl_step *step = actor->step;
    const int64_t wanted = chl_rows_of(frame);
    const int64_t each = step->parts > 1 ? step->layout.region.hop / step->parts : wanted;
    int64_t rows = 0;
    if (step->layout.region.before + step->layout.region.after)
        CHL_TRY(
            chl_carry_overlap(&actor->instance, &actor->reframer.previous, frame, &rows, error));
    bool last = false;
    while (rows < wanted && !last)
        CHL_TRY(read_part(actor, frame, chl_min(each, wanted - rows), &rows, &last, error));
    if (rows < wanted) {
        chl_set_rows(frame->fields, rows);
        set_times(step->layout.out, frame);
    }
    keep_pace(step, frame);
    return CHL_OK;
}

/* Other outputs have rows in proportion to the first's. */
static chl_status compute_rows(chl_actor *actor, chl_firing *firing, chl_error *error) {
    const chl_port *ports = actor->step->layout.out;
    const chl_frame *first = actor->outputs;
    for (int port = 1; port < actor->step->output_count; port++) {
        const chl_frame room = chl_ring_frame(&actor->rings[port], firing->out[port]);
        chl_frame *frame = &actor->outputs[port];
        *frame = *first;
        frame->marks = room.marks;
        for (int field = 0; field < CHL_FIELDS; field++)
            frame->fields[field] = room.fields[field];
        frame->first_row = first->sequence * chl_capacity_of(&ports[port]);
        frame->length = CHL_ENDLESS;
        chl_set_rows(frame->fields,
                     chl_ceil_div(chl_rows_of(first) * chl_rows_of(&room), chl_capacity_of(ports)));
    }
    return chl_fire_steps(actor, firing, error);
}

static void wait_until(const chl_actor *actor, double until_s) {
    const bool polls = actor->helpers && actor->helpers->keeps_time;
    for (double now_s; (now_s = chl_now_s()) < until_s && !chl_executor_stopping(actor->executor);)
        if (polls)
            chl_relax();
        else
            chl_sleep_until(fmin(until_s, now_s + LONGEST_SLEEP_S));
}

/* Waits out any pause, and for a paced frame its time, which is moved by as much. */
static void wait_to_leave(const chl_actor *actor, bool paced, chl_frame *frame) {
    chl_executor *executor = actor->executor;
    for (double moved_s = -1; executor->paused || moved_s != executor->paused_s;) {
        while (executor->paused && !chl_executor_stopping(executor))
            chl_sleep_until(chl_now_s() + PAUSED_SLEEP_S);
        moved_s = executor->paused_s;
        if (paced)
            wait_until(actor, frame->arrived_s = executor->start_s + moved_s + frame->due_s);
        if (atomic_load(&executor->stop))
            break;
    }
    if (!paced)
        frame->arrived_s = chl_now_s();
    else if (atomic_load(&executor->stop))
        frame->arrived_s = fmin(frame->arrived_s, chl_now_s());
}

void chl_source_await(chl_actor *actor) {
    chl_frame next = {0};
    *next.fields = *actor->step->layout.out->fields;
    fill_header(actor, &next);
    chl_executor_unlock(actor->executor);
    wait_to_leave(actor, true, &next);
    chl_executor_lock(actor->executor);
    actor->ready_s = fmax(actor->ready_s, next.arrived_s);
}

static void throw_away(chl_actor *actor, chl_firing *firing, const chl_frame *frame) {
    firing->made = false;
    actor->paused_frames += chl_port_frames_in(actor->step->layout.out, chl_rows_of(frame));
    if (actor->rings->lender)
        actor->instance.backend->take_back(actor->instance.state, frame->buffer);
}

/* Said at once, since a run may last for hours. `late_s` is 0 for a live source. */
static void warn_if_behind(chl_actor *actor, const chl_firing *firing, double late_s) {
    const chl_step *step = actor->step;
    const double noticed_s = fmax(step->layout.out->period_s, NOTICED_DELAY_S);
    const chl_queue *queue = firing->held_by;
    const bool held = queue && firing->held_s > fmax(noticed_s, late_s / 2) &&
                      (step->layout.live || late_s > noticed_s);
    if (held && !actor->warned_held)
        chl_executor_warn(actor->executor,
                          "%s is too slow, and held %s back for %.3g s; give that link more depth "
                          "than %d, or policy: drop",
                          queue->to->step->name, step->name, firing->held_s,
                          queue->link->edge.depth);
    actor->warned_held |= held;
    if (!queue && late_s > 10 * noticed_s && !actor->warned_late && !actor->warned_held) {
        chl_executor_warn(actor->executor, "%s cannot keep to real time, and is %.3g s behind",
                          step->name, late_s);
        actor->warned_late = true;
    }
}

/* The frame is made ahead of its time, as a radar records it, and leaves when its last sample is
 * due. A punctual source's is past due, so its work counts as latency. */
static chl_status pace(chl_actor *actor, chl_firing *firing, chl_frame *frame, chl_error *error) {
    chl_executor *executor = actor->executor;
    const bool live = actor->step->layout.live && !executor->settings.rehearsal;
    const bool paced = executor->settings.paced && !live;
    if (paced && actor->gpu_sets)
        CHL_TRY(
            executor->device.gpu->event_finish(actor->gpu_sets[firing->set].pending.whole, error));
    firing->made_s = chl_now_s();
    if (paced && !executor->paused)
        warn_if_behind(actor, firing,
                       firing->made_s - (executor->start_s + executor->paused_s + frame->due_s));
    if (!live) {
        wait_to_leave(actor, paced, frame);
        return CHL_OK;
    }
    if (!frame->arrived_s)
        frame->arrived_s = firing->made_s;
    warn_if_behind(actor, firing, 0);
    if (executor->paused)
        throw_away(actor, firing, frame);
    return CHL_OK;
}

static bool is_last(chl_actor *actor, const chl_frame *frame) {
    chl_executor *executor = actor->executor;
    const chl_step *step = actor->step;
    const double limit_s = executor->schedule->duration_s;
    const chl_port *port = step->layout.out;
    const bool by_clock = step->layout.live ? !(port->grid.time_step_s > 0) : !port->period_s;
    if (frame->end || (limit_s > 0 && by_clock && frame->due_s >= limit_s))
        return true;
    /* A live source says itself when it has handed on all that it took in. */
    return chl_executor_stopping(executor) && (!step->layout.live || !actor->instance.backend ||
                                               ++actor->frames_since_stop > CHL_MAX_DEPTH);
}

chl_status chl_source_fire(chl_actor *actor, chl_firing *firing, chl_error *error) {
    const chl_backend *backend = actor->instance.backend;
    chl_ring *ring = actor->rings;
    chl_frame *frame = actor->outputs;
    *frame = chl_ring_frame(ring, ring->lender ? &ring->unlent : firing->out[0]);
    fill_header(actor, frame);
    actor->virtual_s = frame->due_s;
    firing->shed = firing->shed && !frame->end && !chl_executor_stopping(actor->executor);
    if (firing->shed) {
        wait_to_leave(actor, actor->executor->settings.paced, frame);
        actor->reframer.previous = *frame;
        actor->reframer.sequence++;
        return CHL_OK;
    }
    CHL_TRY(backend && backend->read ? read_rows(actor, frame, error)
                                     : compute_rows(actor, firing, error));
    /* A batch job's last frames may be empty of input, and still have their output. */
    firing->made = chl_rows_of(frame) || !actor->executor->stoppable;
    if (firing->made)
        CHL_TRY(pace(actor, firing, frame, error));
    else
        firing->made_s = chl_now_s();
    frame->end = is_last(actor, frame);
    if (frame->end && actor->executor->stoppable)
        frame->length = frame->first_row + chl_rows_of(frame);
    for (int port = 0; port < actor->step->output_count && !ring->lender; port++) {
        actor->outputs[port].arrived_s = frame->arrived_s;
        actor->outputs[port].end = frame->end;
        firing->out[port]->frame = actor->outputs[port];
    }
    actor->reframer.previous = *frame;
    actor->reframer.sequence++;
    return CHL_OK;
}
