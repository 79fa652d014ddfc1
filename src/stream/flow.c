/* What a firing takes from the queues and rings, and what it gives back. */
#include "core/numeric.h"
#include "stream/runtime.h"

#include <string.h>

static void take_input(chl_actor *actor, int port, chl_firing *firing) {
    chl_queue *queue = actor->in[port];
    chl_slot *slot = actor->kept_in;
    if (!chl_queue_drives(queue)) {
        slot = queue->current;
        slot->holders++;
        queue->stats.frames += !queue->seen * chl_queue_frames_in(queue, slot);
        queue->seen = true;
    } else if (!slot && queue->count) {
        slot = chl_queue_pop(queue);
        queue->stats.frames += chl_queue_frames_in(queue, slot);
    }
    if (!(firing->in[port] = slot))
        return;
    chl_frame *frame = &firing->inputs[port];
    *frame = slot->frame;
    firing->awaited[port] = slot->pending;
    /* Frames that `every` leaves out are not lost. */
    const int64_t every =
        chl_queue_drives(queue) ? actor->step->every : queue->from->last->step->every;
    frame->skipped = chl_max(frame->sequence - actor->expected[port], 0) / every;
    actor->expected[port] = frame->sequence + 1;
}

static void apply_changes(chl_actor *first, const chl_firing *firing) {
    const bool source = first->step->kind == CHL_STEP_SOURCE;
    for (chl_actor *actor = first; actor; actor = actor->next) {
        if (actor->tuning.waiting || actor->tuning.fresh)
            chl_changes_apply(actor, source ? first->reframer.sequence * first->step->parts
                                            : firing->inputs->sequence * first->instance.in->batch);
        if (!actor->tuning.pair)
            continue;
        chl_changes_degrade(actor, actor->step->stage.criticality < actor->executor->mode);
        if (actor->tuning.degraded && !firing->shed)
            actor->stats.degraded +=
                source ? first->step->parts : chl_queue_frames_in(first->in[0], firing->in[0]);
    }
}

chl_firing *chl_flow_begin(chl_actor *actor) {
    const chl_executor *executor = actor->executor;
    if ((executor->has_shed || actor->step->every > 1) && actor->step->replayed)
        chl_shed_realign(actor);
    const int set = chl_set_of(actor, actor->begun++);
    chl_firing *firing = &actor->firings[set];
    firing->set = set;
    firing->ready_s = actor->ready_s;
    firing->used = firing->made = true;
    firing->replayed = false;
    firing->shed = executor->mode && actor->step->kind == CHL_STEP_SOURCE && chl_shed_skips(actor);
    firing->held_by = actor->held_by;
    firing->held_s = actor->held_by ? actor->held_by->stats.blocked_s : 0;
    firing->dropping = actor->dropping;
    actor->held_by = actor->dropping = NULL;
    actor->ready = actor->had_quiet = false;
    actor->running = true;
    atomic_fetch_sub_explicit(&actor->crew->ready, 1, memory_order_relaxed);
    memset(firing->awaited, 0, sizeof firing->awaited);
    for (int port = 0; port < actor->step->input_count; port++)
        take_input(actor, port, firing);
    apply_changes(actor, firing);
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
    if (actor->executor->governed)
        chl_shed_follow(actor->executor, now_s);
    for (int i = 0; i < actor->out_count && firing->made; i++)
        chl_queue_deliver(actor->out[i], firing->out[actor->out[i]->link->edge.from_port], now_s);
}

/* Frames that stay on the GPU are passed on as soon as they are enqueued; streams keep the order.
 */
static bool stays_on_gpu(const chl_actor *actor) {
    return actor->step->stage.on_gpu && actor->step->kind != CHL_STEP_DOWNLOAD;
}

static void release(chl_actor *actor, const chl_firing *firing) {
    for (int port = 0; port < actor->step->input_count && firing->used; port++)
        if (firing->in[port])
            chl_queue_let_go(actor->in[port], firing->in[port]);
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

/* A source has made nothing, and has enqueued nothing on a GPU. */
static void pass_over(chl_actor *source, const chl_firing *firing, double now_s) {
    source->stats.shed +=
        chl_port_frames_in(source->step->layout.out, chl_rows_of(source->outputs));
    chl_account_event(source, "shed", source->outputs->sequence, now_s);
    for (int i = 0; i < source->out_count; i++)
        source->out[i]->held -= source->out[i]->blocks;
    release(source, firing);
    source->begun--;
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
    if (firing->shed) {
        pass_over(actor, firing, now_s);
        return;
    }
    if (!firing->used)
        actor->kept_in = firing->in[0];
    if (!firing->made)
        actor->kept_out = firing->out[0];
    /* A lender has no slot to keep, so its links get their room back. */
    for (int i = 0; i < actor->out_count && !firing->made && actor->rings->lender; i++)
        actor->out[i]->held -= actor->out[i]->blocks;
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
    if (!actor->polled)
        sem_post(&actor->watch);
}

void chl_flow_fail(chl_executor *executor, chl_actor *actor, chl_status status,
                   const chl_error *error) {
    if (actor) {
        actor->ended = true;
        actor->cut = chl_min(actor->cut, actor->floor);
    }
    executor->broken |= !actor;
    executor->failing = true;
    atomic_store(&executor->stop, true);
    if (executor->status == CHL_OK)
        executor->status =
            chl_step_blame(actor ? actor->step : NULL, status, error, &executor->error);
}

void chl_flow_reset(chl_executor *executor) {
    executor->unfinished = executor->mode = 0;
    executor->has_shed = executor->broken = false;
    executor->failing = false;
    executor->linked = executor->courier;
    for (int i = 0; i < executor->schedule->step_count; i++) {
        chl_actor *actor = &executor->actors[i];
        for (int port = 0; port < actor->step->output_count && !actor->foreign; port++)
            chl_ring_reset(&actor->rings[port]);
        actor->finished = actor->step->follows || actor->foreign;
        actor->wanted = actor->foreign; /* until its rank says otherwise */
        executor->unfinished += !actor->finished;
        actor->ended = actor->had_quiet = actor->warned_held = actor->warned_late = false;
        actor->frames_since_stop = 0;
        actor->cut = CHL_UNCUT;
        actor->begun = actor->done = actor->passed_sets = actor->floor = actor->percent = 0;
        atomic_store(&actor->enqueued, 0);
        actor->kept_in = actor->kept_out = NULL;
        actor->held_by = actor->dropping = NULL;
        actor->reframer = (chl_reframer){.length = CHL_ENDLESS};
        memset(actor->expected, 0, sizeof actor->expected);
        memset(&actor->stats, 0, sizeof actor->stats);
    }
    for (int i = 0; i < executor->schedule->link_count; i++)
        chl_queue_reset(executor, &executor->queues[i]);
    chl_find_wanted(executor);
}
