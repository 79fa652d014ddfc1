/* The frames on one link, under each policy. */
#include "stream/runtime.h"

chl_slot *chl_queue_pop(chl_queue *queue) {
    chl_slot *slot = queue->slots[queue->head];
    queue->head = (queue->head + 1) % queue->link->edge.depth;
    queue->count--;
    return slot;
}

void chl_queue_let_go(chl_queue *queue, chl_slot *slot) {
    queue->held -= chl_queue_drives(queue);
    chl_ring_release(queue->ring, slot);
}

void chl_queue_discard(chl_queue *queue) {
    chl_slot *slot = chl_queue_pop(queue);
    queue->stats.unmatched += chl_queue_drives(queue) * chl_queue_frames_in(queue, slot);
    chl_queue_let_go(queue, slot);
}

static void make_current(chl_queue *queue, chl_slot *slot) {
    queue->stats.superseded += !queue->seen * chl_queue_frames_in(queue, queue->current);
    chl_ring_release(queue->ring, queue->current);
    queue->current = slot;
    queue->seen = false;
}

void chl_queue_take_latest(chl_queue *queue) {
    queue->held--;
    make_current(queue, chl_queue_pop(queue));
}

void chl_queue_deliver(chl_queue *queue, chl_slot *slot, double now_s) {
    const chl_edge *edge = &queue->link->edge;
    if (chl_queue_drives(queue) && slot->frame.sequence % queue->to->step->every) {
        queue->held -= queue->blocks;
    } else if (queue->to->finished) {
        queue->stats.unmatched += chl_queue_drives(queue) * chl_queue_frames_in(queue, slot);
    } else if (queue->to->executor->mode && chl_shed_refuses(queue, slot)) {
        queue->held -= queue->blocks;
        chl_shed_count(queue, slot, now_s);
    } else if (edge->policy == CHL_DROP && queue->held == edge->depth) {
        if (queue->to->step->stage.onlooker)
            return;
        if (!queue->stats.dropped)
            queue->from->dropping = queue;
        queue->stats.dropped += chl_queue_frames_in(queue, slot);
        chl_account_event(queue->to, "dropped", slot->frame.sequence, now_s);
    } else if (chl_queue_drives(queue) || queue->blocks) {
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

void chl_queue_reset(const chl_executor *executor, chl_queue *queue) {
    const chl_policy policy = queue->link->edge.policy;
    queue->head = queue->count = queue->held = 0;
    const bool by_clock = !executor->settings.paced && queue->port->period_s > 0;
    queue->blocks = policy == CHL_BLOCK || (policy == CHL_LATEST && by_clock);
    queue->blocked_since_s = 0;
    queue->stats = (chl_link_stats){0};
    if (chl_queue_drives(queue) || queue->to->foreign)
        return;
    queue->current = &queue->ring->slots[queue->ring->layout->slots];
    queue->current->holders++;
}
