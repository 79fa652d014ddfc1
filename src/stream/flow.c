/* What is ready, and how frames move from queue to queue. */
#include "core/numeric.h"
#include "stream/runtime.h"

#include <string.h>

static chl_slot *peek(const chl_queue *queue) {
    return queue->count ? queue->slots[queue->head] : NULL;
}

static chl_slot *pop(chl_queue *queue) {
    chl_slot *slot = queue->slots[queue->head];
    queue->head = (queue->head + 1) % queue->link->edge.depth;
    queue->count--;
    return slot;
}

static bool drives(const chl_queue *queue) {
    return chl_policy_drives(queue->link->edge.policy);
}

static void let_go(chl_queue *queue, chl_slot *slot) {
    queue->held -= drives(queue);
    chl_ring_release(queue->ring, slot);
}

static void discard_head(chl_queue *queue) {
    queue->stats.unmatched += drives(queue);
    let_go(queue, pop(queue));
}

static void make_current(chl_queue *queue, chl_slot *slot) {
    queue->stats.superseded += !queue->seen && queue->current->frame.sequence >= 0;
    chl_ring_release(queue->ring, queue->current);
    queue->current = slot;
    queue->seen = false;
}

static void deliver(chl_queue *queue, chl_slot *slot, double now_s) {
    const chl_edge *edge = &queue->link->edge;
    if (queue->to->finished) {
        queue->stats.unmatched += drives(queue);
    } else if (edge->policy == CHL_DROP && queue->held == edge->depth) {
        queue->stats.dropped++;
        chl_account_event(queue->to, "dropped", slot->frame.sequence, now_s);
    } else if (drives(queue) || queue->blocks) {
        slot->holders++;
        queue->slots[(queue->head + queue->count++) % edge->depth] = slot;
        queue->held += !queue->blocks;
        if (queue->held > queue->stats.peak)
            queue->stats.peak = queue->held;
    } else {
        slot->holders++;
        make_current(queue, slot);
    }
}

static bool is_busy(const chl_actor *actor) {
    return actor->ready || actor->begun > actor->done;
}

/* Whether all that a feedback link's consumer has sent round has come back, or has been lost. */
static bool loop_is_empty(const chl_executor *executor, const chl_link *link) {
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_actor *actor = &executor->actors[i];
        if (!link->loop[i] || actor->step->follows)
            continue;
        if (is_busy(actor) || actor->kept_in)
            return false;
        for (int port = 0; port < actor->step->input_count; port++) {
            const chl_queue *queue = actor->in[port];
            if (queue->count && drives(queue) && link->loop[queue->link->edge.from])
                return false;
        }
    }
    return true;
}

/* Under the virtual clock, the latest frame is the last that is due by `due_s`. To know it, a later
 * one must have come. If that depends on this very firing, the whole pipeline falls quiet first,
 * and always in the same state. */
static bool has_latest(chl_actor *actor, chl_queue *queue, double due_s) {
    const double slack_s = 1e-9 + 1e-12 * due_s;
    while (queue->count && peek(queue)->frame.due_s <= due_s + slack_s) {
        queue->held--;
        make_current(queue, pop(queue));
    }
    actor->awaits_quiet = !queue->count && !queue->from->finished && !actor->had_quiet;
    return !actor->awaits_quiet;
}

/* The lowest sequence number that an idle actor can still make. It passes frames that were dropped
 * on the way, so that a join need not wait for a later one to learn of them. */
static int64_t find_floor(const chl_actor *actor) {
    if (actor->step->kind == CHL_STEP_SOURCE || actor->step->kind == CHL_STEP_REFRAME)
        return actor->reframer.sequence;
    int64_t floor = 0;
    for (int port = 0; port < actor->step->input_count; port++) {
        const chl_queue *queue = actor->in[port];
        if (drives(queue))
            floor = chl_max(floor, queue->count ? peek(queue)->frame.sequence : queue->from->floor);
    }
    return floor;
}

/* Leaves out a frame that a join's other inputs have passed. Returns whether there was one. */
static bool align(chl_actor *actor) {
    const int64_t newest = find_floor(actor);
    for (int port = 0; port < actor->step->input_count; port++) {
        chl_queue *queue = actor->in[port];
        if (drives(queue) && queue->count && peek(queue)->frame.sequence < newest) {
            discard_head(queue);
            return true;
        }
    }
    return false;
}

static bool has_tail(const chl_actor *actor) {
    return actor->step->kind == CHL_STEP_REFRAME && actor->executor->status == CHL_OK &&
           chl_reframer_has_tail(&actor->reframer, actor->step->layout.region);
}

/* Also notes the end of its stream. */
static bool has_inputs(chl_actor *actor) {
    const chl_executor *executor = actor->executor;
    const int count = actor->step->input_count;
    bool all = true;
    for (int port = 0; port < count && !actor->kept_in; port++) {
        const chl_queue *queue = actor->in[port];
        if (!drives(queue) || queue->count || (queue->from->finished && has_tail(actor)))
            continue;
        actor->ended |= queue->from->finished;
        all = false;
    }
    for (int port = 0; port < count && all; port++) {
        chl_queue *queue = actor->in[port];
        const chl_link *link = queue->link;
        if (link->edge.policy == CHL_FEEDBACK && (link->edge.exact || !executor->settings.paced))
            all = loop_is_empty(executor, link);
        else if (link->edge.policy == CHL_LATEST && queue->blocks)
            all =
                has_latest(actor, queue,
                           actor->step->kind == CHL_STEP_SOURCE ? actor->reframer.previous.due_s
                                                                : peek(actor->in[0])->frame.due_s);
    }
    return all;
}

static bool has_room(chl_actor *actor, double now_s) {
    bool room = true;
    for (int i = 0; i < actor->out_count && !actor->kept_out; i++) {
        chl_queue *queue = actor->out[i];
        const bool full =
            queue->blocks && !queue->to->finished && queue->held >= queue->link->edge.depth;
        if (full && !queue->blocked_since_s)
            queue->blocked_since_s = now_s;
        if (!full && queue->blocked_since_s) {
            actor->held_by = queue;
            actor->held_s = now_s > queue->blocked_since_s ? now_s - queue->blocked_since_s : 0;
            queue->stats.blocked_s += actor->held_s;
            queue->blocked_since_s = 0;
        }
        room &= !full;
    }
    const chl_actor *last = actor->last;
    for (int port = 0; port < last->step->output_count && room && !actor->kept_out; port++)
        room = last->rings[port].lender || chl_ring_find_free(&last->rings[port]);
    return room;
}

/* A source ends once none of its frames can reach a leaf. */
static void find_wanted(chl_executor *executor) {
    for (int i = executor->schedule->step_count - 1; i >= 0; i--) {
        chl_actor *actor = &executor->actors[i];
        if (actor->step->follows)
            continue;
        bool wanted = actor->last->step->leaf;
        for (int link = 0; link < actor->out_count; link++)
            wanted |=
                actor->out[link]->link->edge.policy != CHL_FEEDBACK && actor->out[link]->to->wanted;
        actor->wanted = wanted && !actor->finished;
    }
}

static void finish(chl_actor *actor) {
    actor->finished = true;
    actor->executor->unfinished--;
    if (actor->kept_in)
        let_go(actor->in[0], actor->kept_in);
    actor->kept_in = NULL;
    for (int port = 0; port < actor->step->input_count; port++) {
        chl_queue *queue = actor->in[port];
        while (queue->count)
            discard_head(queue);
        if (queue->current)
            chl_ring_release(queue->ring, queue->current);
    }
    find_wanted(actor->executor);
}

/* Returns whether it changed anything that other actors depend on. */
static bool advance(chl_actor *actor, double now_s) {
    chl_executor *executor = actor->executor;
    const chl_step *step = actor->step;
    if (actor->finished || actor->ready || actor->running)
        return false;
    const bool source = step->kind == CHL_STEP_SOURCE;
    const int64_t in_flight = actor->begun - actor->done;
    if (!in_flight)
        actor->floor = find_floor(actor);
    actor->awaits_quiet = false;
    actor->ended |= source && (!actor->wanted || executor->status != CHL_OK);
    if (!actor->ended && !source && step->input_count > 1 && align(actor))
        return true;
    int held = 0;
    for (int port = 0; port < step->input_count; port++)
        held += actor->in[port]->held;
    const bool fed = !actor->ended && has_inputs(actor);
    for (int port = 0; port < step->input_count; port++)
        held -= actor->in[port]->held;
    if (actor->ended && !in_flight) {
        finish(actor);
        return true;
    }
    if (!fed || in_flight >= step->sets || in_flight >= CHL_MAX_IN_FLIGHT ||
        !has_room(actor, now_s))
        return held;
    actor->awaits_quiet = source && executor->settings.rehearsal && !actor->had_quiet;
    if (!actor->awaits_quiet) {
        actor->ready = true;
        actor->ready_s = now_s;
        atomic_fetch_add_explicit(&actor->crew->ready, 1, memory_order_relaxed);
    }
    return held;
}

static void refuse_deadlock(chl_executor *executor) {
    const chl_queue *full = NULL;
    for (int i = 0; i < executor->schedule->link_count; i++)
        if (executor->queues[i].blocked_since_s &&
            (!full || executor->queues[i].to->step->input_count > 1))
            full = &executor->queues[i];
    chl_error error = {"the stages are all waiting for each other"};
    if (full)
        chl_error_set(&error,
                      "the stages are all waiting for each other, and the link from %s to %s is "
                      "full; give it more depth than %d",
                      full->from->last->step->name, full->to->step->name, full->link->edge.depth);
    chl_flow_fail(executor, NULL, CHL_FAILED, &error);
    for (int i = 0; i < executor->schedule->step_count; i++)
        executor->actors[i].ended = true;
}

/* When nothing is busy, lets one of the actors that wait for that go on: any other before a
 * source, and of sources the one whose clock is furthest behind. */
static bool break_quiet(chl_executor *executor) {
    chl_actor *chosen = NULL;
    for (int i = 0; i < executor->schedule->step_count; i++) {
        chl_actor *actor = &executor->actors[i];
        if (is_busy(actor))
            return false;
        if (actor->finished || !actor->awaits_quiet)
            continue;
        if (!chosen || (chosen->step->kind == CHL_STEP_SOURCE &&
                        (actor->step->kind != CHL_STEP_SOURCE ||
                         actor->reframer.previous.due_s < chosen->reframer.previous.due_s)))
            chosen = actor;
    }
    if (chosen)
        chosen->had_quiet = true;
    else if (executor->unfinished)
        refuse_deadlock(executor);
    return executor->unfinished;
}

void chl_flow_settle(chl_executor *executor, double now_s) {
    for (bool again = !executor->absent; again;) {
        again = false;
        for (int i = 0; i < executor->schedule->step_count; i++)
            again |= advance(&executor->actors[i], now_s);
        again = again || break_quiet(executor);
    }
    if (!executor->unfinished)
        executor->end_s = now_s;
}

static void take_input(chl_actor *actor, int port, chl_firing *firing) {
    chl_queue *queue = actor->in[port];
    chl_slot *slot = actor->kept_in;
    if (!drives(queue)) {
        slot = queue->current;
        slot->holders++;
        queue->stats.frames += !queue->seen && slot->frame.sequence >= 0;
        queue->seen = true;
    } else if (!slot && queue->count) {
        slot = pop(queue);
        queue->stats.frames++;
    }
    if (!(firing->in[port] = slot))
        return;
    chl_frame *frame = &firing->inputs[port];
    *frame = slot->frame;
    firing->awaited[port] = slot->pending;
    frame->skipped =
        frame->sequence > actor->expected[port] ? frame->sequence - actor->expected[port] : 0;
    actor->expected[port] = frame->sequence + 1;
}

chl_firing *chl_flow_begin(chl_actor *actor) {
    const int set = (int)(actor->begun++ % actor->step->sets);
    chl_firing *firing = &actor->firings[set];
    firing->set = set;
    firing->ready_s = actor->ready_s;
    firing->used = firing->made = true;
    firing->replayed = false;
    firing->held_by = actor->held_by;
    firing->held_s = actor->held_s;
    actor->held_by = NULL;
    actor->ready = actor->had_quiet = false;
    actor->running = true;
    atomic_fetch_sub_explicit(&actor->crew->ready, 1, memory_order_relaxed);
    memset(firing->awaited, 0, sizeof firing->awaited);
    for (int port = 0; port < actor->step->input_count; port++)
        take_input(actor, port, firing);
    for (int port = 0; port < actor->last->step->output_count; port++) {
        chl_ring *ring = &actor->last->rings[port];
        firing->out[port] = actor->kept_out || ring->lender ? actor->kept_out : chl_ring_take(ring);
    }
    for (int i = 0; i < actor->out_count && !actor->kept_out; i++)
        actor->out[i]->held += actor->out[i]->blocks;
    actor->kept_in = actor->kept_out = NULL;
    return firing;
}

static void pass_on(const chl_actor *actor, const chl_firing *firing, double now_s) {
    for (int i = 0; i < actor->out_count && firing->made; i++)
        deliver(actor->out[i], firing->out[actor->out[i]->link->edge.from_port], now_s);
}

/* Frames that stay on the GPU are passed on as soon as they are enqueued; streams keep the order.
 */
static bool stays_on_gpu(const chl_actor *actor) {
    return actor->step->stage.on_gpu && actor->step->kind != CHL_STEP_DOWNLOAD;
}

static void release(chl_actor *actor, const chl_firing *firing) {
    for (int port = 0; port < actor->step->input_count && firing->used; port++)
        if (firing->in[port])
            let_go(actor->in[port], firing->in[port]);
    for (int port = 0; port < actor->last->step->output_count && firing->made; port++) {
        firing->out[port]->pending = NULL;
        chl_ring_release(&actor->last->rings[port], firing->out[port]);
    }
}

void chl_flow_complete(chl_actor *actor, chl_firing *firing, double now_s) {
    if (!stays_on_gpu(actor))
        pass_on(actor, firing, now_s);
    release(actor, firing);
    actor->done++;
}

/* The slot of a lent buffer is known only once it is full. */
static chl_status take_lent(const chl_actor *actor, chl_firing *firing, chl_error *error) {
    const chl_ring *ring = actor->rings;
    const chl_frame *frame = actor->outputs;
    if (frame->buffer < 0 || frame->buffer >= ring->layout->slots ||
        ring->slots[frame->buffer].holders)
        return chl_fail(error, CHL_FAILED, "it gave buffer %d, which it does not have",
                        frame->buffer);
    chl_slot *slot = firing->out[0] = &ring->slots[frame->buffer];
    if (frame->mark_count)
        memcpy(slot->marks, frame->marks, (size_t)frame->mark_count * sizeof *frame->marks);
    slot->holders = 1;
    slot->frame = *frame;
    slot->frame.marks = slot->marks;
    slot->frame.fields[CHL_FIELD_SAMPLES].data = slot->memory;
    return CHL_OK;
}

void chl_flow_end(chl_actor *actor, chl_firing *firing, chl_status status, const chl_error *error,
                  double now_s) {
    chl_error own;
    if (status == CHL_OK && firing->made && actor->rings->lender) {
        status = take_lent(actor, firing, &own);
        error = &own;
    }
    actor->running = false;
    firing->left_s = now_s;
    if (status != CHL_OK) {
        chl_flow_fail(actor->executor, actor, status, error);
        firing->made = false;
        release(actor, firing);
        actor->begun--;
        return;
    }
    if (!firing->used)
        actor->kept_in = firing->in[0];
    if (!firing->made)
        actor->kept_out = firing->out[0];
    if (actor->step->kind == CHL_STEP_SOURCE)
        actor->ended |= actor->reframer.previous.end;
    if (!actor->step->stage.on_gpu) {
        chl_account_step(actor, actor, firing, firing->made_s - firing->start_s, now_s);
        chl_flow_complete(actor, firing, now_s);
        return;
    }
    if (stays_on_gpu(actor)) {
        for (int port = 0; port < actor->last->step->output_count && firing->made; port++)
            firing->out[port]->pending = &actor->gpu_sets[firing->set].pending;
        pass_on(actor, firing, now_s);
    }
    actor->enqueued++;
    sem_post(&actor->watch);
}

void chl_flow_fail(chl_executor *executor, chl_actor *actor, chl_status status,
                   const chl_error *error) {
    if (actor)
        actor->ended = true;
    atomic_store(&executor->stop, true);
    if (executor->status != CHL_OK)
        return;
    executor->status = status == CHL_INVALID ? status : CHL_FAILED;
    executor->error = *error;
    if (actor && actor->step->stage.name)
        chl_error_prefix(&executor->error, "%s", actor->step->name);
}

static void reset_queue(const chl_executor *executor, chl_queue *queue) {
    const chl_policy policy = queue->link->edge.policy;
    queue->head = queue->count = queue->held = 0;
    const bool by_clock =
        !executor->settings.paced && chl_link_port(executor->schedule, queue->link)->period_s > 0;
    queue->blocks = policy == CHL_BLOCK || (policy == CHL_LATEST && by_clock);
    queue->blocked_since_s = 0;
    queue->stats = (chl_link_stats){0};
    if (drives(queue))
        return;
    queue->current = &queue->ring->slots[queue->ring->layout->slots];
    queue->current->holders++;
}

void chl_flow_reset(chl_executor *executor) {
    executor->unfinished = 0;
    for (int i = 0; i < executor->schedule->step_count; i++) {
        chl_actor *actor = &executor->actors[i];
        for (int port = 0; port < actor->step->output_count; port++)
            chl_ring_reset(&actor->rings[port]);
        actor->finished = actor->step->follows;
        executor->unfinished += !actor->finished;
        actor->ended = actor->had_quiet = actor->warned_held = actor->warned_late = false;
        actor->frames_since_stop = 0;
        actor->begun = actor->done = actor->floor = actor->percent = 0;
        atomic_store(&actor->enqueued, 0);
        actor->kept_in = actor->kept_out = NULL;
        actor->held_by = NULL;
        actor->reframer = (chl_reframer){.length = CHL_ENDLESS};
        memset(actor->expected, 0, sizeof actor->expected);
        memset(&actor->stats, 0, sizeof actor->stats);
    }
    for (int i = 0; i < executor->schedule->link_count; i++)
        reset_queue(executor, &executor->queues[i]);
    find_wanted(executor);
}
