/* Which actors can start, and which have finished. */
#include "core/numeric.h"
#include "stream/runtime.h"

#define REHEARSED_LAST_S 1e9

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
            if (queue->count && chl_queue_drives(queue) && link->loop[queue->link->edge.from])
                return false;
        }
    }
    return true;
}

/* Other ranks cannot be seen, but the floor comes round behind the frame. */
static bool has_come_round(const chl_actor *actor, const chl_queue *queue) {
    const bool source = actor->step->kind == CHL_STEP_SOURCE;
    return queue->from->finished ||
           queue->from->floor >= (source ? actor->reframer.sequence : actor->expected[0]);
}

/* The time of an actor's next firing, as far as it is known. */
static double next_due_s(const chl_actor *actor) {
    if (actor->step->kind == CHL_STEP_SOURCE)
        return actor->reframer.previous.due_s;
    const chl_slot *first = chl_queue_peek(actor->in[0]);
    return first ? first->frame.due_s : INFINITY;
}

/* Under the virtual clock, the latest frame is the last that is due by `due_s`. To know it, a later
 * one must have come. If that depends on this very firing, the whole pipeline falls quiet first,
 * and always in the same state. */
static bool has_latest(chl_actor *actor, chl_queue *queue, double due_s) {
    while (queue->count && chl_queue_peek(queue)->frame.due_s <= due_s + 1e-9 + 1e-12 * due_s)
        chl_queue_take_latest(queue);
    actor->awaits_quiet = !queue->count && !queue->from->finished && !actor->had_quiet;
    actor->quiet_due_s = due_s;
    return !actor->awaits_quiet;
}

/* Where a loop has a latest link, nothing shows that a frame has come round. Under the virtual
 * clock its consumer goes on after all else that waits for its last frame's time. */
static bool has_loose_feedback(chl_actor *actor, const chl_queue *queue) {
    const bool source = actor->step->kind == CHL_STEP_SOURCE;
    const double due_s = next_due_s(actor) - (source ? 0 : actor->in[0]->port->period_s);
    actor->awaits_quiet = !queue->from->finished && !actor->had_quiet;
    actor->quiet_due_s = due_s + 2e-9 + 2e-12 * due_s;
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
        if (chl_queue_drives(queue))
            floor = chl_max(floor, queue->count ? chl_queue_peek(queue)->frame.sequence
                                                : queue->from->floor);
    }
    return floor;
}

/* Leaves out a frame that a join's other inputs have passed. Returns whether there was one. */
static bool align(chl_actor *actor) {
    const int64_t newest = find_floor(actor);
    for (int port = 0; port < actor->step->input_count; port++) {
        chl_queue *queue = actor->in[port];
        if (chl_queue_drives(queue) && queue->count &&
            chl_queue_peek(queue)->frame.sequence < newest) {
            chl_queue_discard(queue);
            return true;
        }
    }
    return false;
}

static bool has_tail(const chl_actor *actor) {
    return actor->step->kind == CHL_STEP_REFRAME && !actor->executor->failing &&
           chl_reframer_has_tail(&actor->reframer, actor->step->layout.region);
}

/* Also notes the end of its stream. */
static bool has_inputs(chl_actor *actor) {
    const chl_executor *executor = actor->executor;
    const int count = actor->step->input_count;
    bool all = true;
    for (int port = 0; port < count && !actor->kept_in; port++) {
        const chl_queue *queue = actor->in[port];
        if (!chl_queue_drives(queue) || queue->count || (queue->from->finished && has_tail(actor)))
            continue;
        actor->ended |= queue->from->finished;
        all = false;
    }
    for (int port = 0; port < count && all; port++) {
        chl_queue *queue = actor->in[port];
        const chl_link *link = queue->link;
        if (link->loose && !executor->settings.paced)
            all = has_loose_feedback(actor, queue);
        else if (link->edge.policy == CHL_FEEDBACK &&
                 (link->edge.exact || !executor->settings.paced))
            all = link->far ? has_come_round(actor, queue) : loop_is_empty(executor, link);
        else if (link->edge.policy == CHL_LATEST && queue->blocks)
            all = has_latest(actor, queue, next_due_s(actor));
    }
    return all;
}

/* A copy that goes in turns keeps its worker, which should not also wait for the frame's making. */
static bool awaits_gpu(const chl_actor *actor) {
    const chl_slot *slot = actor->instance.in_turns ? chl_queue_peek(actor->in[0]) : NULL;
    return slot && slot->pending;
}

bool chl_links_have_room(chl_actor *actor, double now_s) {
    bool room = true;
    for (int i = 0; i < actor->out_count && !actor->kept_out; i++) {
        chl_queue *queue = actor->out[i];
        const bool full =
            queue->blocks && !queue->to->finished && queue->held >= queue->link->edge.depth;
        if (full && !queue->blocked_since_s)
            queue->blocked_since_s = now_s;
        if (!full && queue->blocked_since_s) {
            actor->held_by = queue;
            queue->stats.blocked_s += chl_larger(now_s - queue->blocked_since_s, 0);
            queue->blocked_since_s = 0;
        }
        room &= !full;
    }
    return room;
}

static bool has_room(chl_actor *actor, double now_s) {
    bool room = chl_links_have_room(actor, now_s);
    const chl_actor *last = actor->last;
    for (int port = 0; port < last->step->output_count && room && !actor->kept_out; port++)
        room = chl_ring_find_free(&last->rings[port]);
    return room;
}

/* A source ends once none of its frames can reach a leaf. */
void chl_find_wanted(chl_executor *executor) {
    for (int i = executor->schedule->step_count - 1; i >= 0; i--) {
        chl_actor *actor = &executor->actors[i];
        if (actor->step->follows || actor->foreign)
            continue;
        bool wanted = actor->last->step->leaf && !actor->last->step->stage.onlooker;
        for (int link = 0; link < actor->out_count; link++)
            wanted |=
                actor->out[link]->link->edge.policy != CHL_FEEDBACK && actor->out[link]->to->wanted;
        actor->wanted = wanted && !actor->finished;
    }
}

void chl_actor_finish(chl_actor *actor) {
    actor->finished = true;
    actor->executor->unfinished--;
    if (actor->kept_in)
        chl_queue_let_go(actor->in[0], actor->kept_in);
    actor->kept_in = NULL;
    for (int port = 0; port < actor->step->input_count; port++) {
        chl_queue *queue = actor->in[port];
        if (!actor->step->wires)
            actor->cut = chl_min(actor->cut, queue->from->cut);
        while (queue->count)
            chl_queue_discard(queue);
        if (queue->current)
            chl_ring_release(queue->ring, queue->current);
    }
    chl_find_wanted(actor->executor);
}

/* Returns whether it changed anything that other actors depend on. */
static bool advance(chl_actor *actor, double now_s) {
    chl_executor *executor = actor->executor;
    const chl_step *step = actor->step;
    if (executor->mode && chl_shed_inputs(actor, now_s))
        return true;
    if (actor->finished || actor->ready || actor->running || step->wires)
        return false;
    const bool source = step->kind == CHL_STEP_SOURCE;
    const int64_t in_flight = actor->begun - actor->done;
    const int64_t floor = actor->floor;
    if (!in_flight)
        actor->floor = find_floor(actor);
    if (executor->linked && actor->floor != floor) /* an earlier step may be waiting for that */
        return true;
    actor->awaits_quiet = actor->parked = false;
    actor->ended |= source && (!actor->wanted || executor->failing);
    if (!actor->ended && !source && step->input_count > 1 && align(actor))
        return true;
    int held = 0;
    for (int port = 0; port < step->input_count; port++)
        held += actor->in[port]->held;
    const bool fed = !actor->ended && has_inputs(actor);
    for (int port = 0; port < step->input_count; port++)
        held -= actor->in[port]->held;
    if (actor->ended && !in_flight) {
        chl_actor_finish(actor);
        return true;
    }
    actor->parked = fed && executor->mode && chl_shed_parks(actor);
    if (!fed || actor->parked || awaits_gpu(actor) || in_flight >= step->sets ||
        in_flight >= CHL_MAX_IN_FLIGHT || !has_room(actor, now_s))
        return held;
    const bool alone = executor->settings.probe && executor->settings.probe->alone;
    actor->awaits_quiet = (alone || (source && executor->settings.rehearsal)) && !actor->had_quiet;
    /* Sources go after every other waiter, and by their own clocks; other steps, the last first. */
    actor->quiet_due_s = source ? REHEARSED_LAST_S + actor->reframer.previous.due_s
                                : -REHEARSED_LAST_S - (double)(actor - executor->actors);
    if (!actor->awaits_quiet) {
        actor->ready = true;
        actor->ready_s = now_s;
        atomic_fetch_add_explicit(&actor->crew->ready, 1, memory_order_relaxed);
    }
    return held;
}

static bool is_join(const chl_actor *actor) {
    int driving = 0;
    for (int port = 0; port < actor->step->input_count; port++)
        driving += chl_queue_drives(actor->in[port]);
    return driving > 1;
}

static bool any_parked(const chl_executor *executor) {
    for (int i = 0; i < executor->schedule->step_count; i++)
        if (executor->actors[i].parked)
            return true;
    return false;
}

static bool sources_have_finished(const chl_executor *executor) {
    for (int i = 0; i < executor->schedule->step_count; i++)
        if (executor->actors[i].step->kind == CHL_STEP_SOURCE && !executor->actors[i].finished)
            return false;
    return true;
}

/* The last is furthest downstream, and so not waiting for room itself. */
static void find_jam(const chl_executor *executor, chl_standstill *found) {
    found->dropped = executor->has_shed;
    for (int i = 0; i < executor->schedule->link_count; i++) {
        const chl_queue *queue = &executor->queues[i];
        found->dropped |= queue->stats.dropped > 0;
        if (queue->blocked_since_s && queue->count && chl_queue_drives(queue) &&
            (!found->jam || is_join(queue->to))) {
            found->jam = 1 + is_join(queue->to);
            found->jammed = i;
        }
    }
}

/* After drops or shedding, a reframer may need later rows than a join's other link has room to wait
 * for. That is overload, so the join gives up a frame. If all that is left waits for the mode to
 * fall, this pipeline has nothing more to protect. Otherwise it could never have worked. Returns
 * false if it has to wait for other pipelines. */
static bool break_deadlock(chl_executor *executor, const chl_standstill *found, double now_s) {
    chl_queue *full = found->jam ? &executor->queues[found->jammed] : NULL;
    if (found->dropped && full && is_join(full->to)) {
        chl_queue_discard(full);
        return true;
    }
    if (any_parked(executor)) {
        chl_modes_release(executor->modes, &executor->holds_mode, now_s);
        /* Its last frames must not wait for a mode that the background holds until they end. */
        if (executor->gate && sources_have_finished(executor))
            chl_gate_release_background(executor);
        return chl_modes_now(executor->modes) != executor->mode;
    }
    chl_error error = {"the stages are all waiting for each other"};
    if (full)
        chl_error_set(&error,
                      "the stages are all waiting for each other, and the link from %s to %s is "
                      "full; give it more depth than %d",
                      full->from->last->step->name, full->to->step->name, full->link->edge.depth);
    chl_flow_fail(executor, NULL, CHL_FAILED, &error);
    for (int i = 0; i < executor->schedule->step_count; i++)
        executor->actors[i].ended = true;
    return true;
}

/* When nothing is busy, whatever waits at the earliest time can go on, since nothing earlier can
 * come now. That is an actor that waits for quiet, or the first frame of a full latest link. */
bool chl_find_standstill(const chl_executor *executor, chl_standstill *found) {
    *found = (chl_standstill){.due_s = INFINITY, .waiter = CHL_MAX_STEPS, .latest = -1};
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_actor *actor = &executor->actors[i];
        if (is_busy(actor))
            return false;
        if (!actor->finished && actor->awaits_quiet &&
            (found->waiter == CHL_MAX_STEPS || actor->quiet_due_s < found->due_s)) {
            found->waiter = i;
            found->due_s = actor->quiet_due_s;
        }
    }
    for (int i = 0; i < executor->schedule->link_count; i++) {
        const chl_queue *queue = &executor->queues[i];
        if (!chl_queue_drives(queue) && queue->count == queue->link->edge.depth &&
            chl_queue_peek(queue)->frame.due_s < found->due_s &&
            chl_queue_peek(queue)->frame.due_s <= next_due_s(queue->to)) {
            found->waiter = CHL_MAX_STEPS;
            found->latest = i;
            found->due_s = chl_queue_peek(queue)->frame.due_s;
        }
    }
    find_jam(executor, found);
    return true;
}

static bool break_quiet(chl_executor *executor, bool dropped, double now_s) {
    chl_standstill found;
    if (!chl_find_standstill(executor, &found))
        return false;
    found.dropped |= dropped;
    if (found.latest >= 0)
        chl_queue_take_latest(&executor->queues[found.latest]);
    else if (found.waiter < CHL_MAX_STEPS)
        executor->actors[found.waiter].had_quiet = true;
    else if (executor->unfinished)
        return break_deadlock(executor, &found, now_s);
    return executor->unfinished;
}

void chl_break_standstill(chl_executor *executor, bool dropped, double now_s) {
    break_quiet(executor, dropped, now_s);
    chl_settle(executor, now_s);
}

void chl_settle(chl_executor *executor, double now_s) {
    for (bool again = !executor->absent; again;) {
        again = false;
        if (executor->governed)
            chl_shed_follow(executor, now_s);
        for (int i = 0; i < executor->schedule->step_count; i++)
            again |= advance(&executor->actors[i], now_s);
        again = again || (!executor->linked && break_quiet(executor, false, now_s));
    }
    if (!executor->unfinished)
        executor->end_s = now_s;
    if (executor->linked)
        chl_courier_stir(executor->courier);
}
