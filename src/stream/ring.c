#include "stream/ring.h"

chl_status chl_ring_create(chl_ring *ring, const chl_link *link, const chl_device *device,
                           chl_error *error) {
    *ring = (chl_ring){.link = link, .device = device};
    pthread_mutex_init(&ring->lock, NULL);
    pthread_cond_init(&ring->changed, NULL);
    for (int i = 0; i < link->slots; i++) {
        chl_slot *slot = &ring->slots[i];
        void *memory;
        CHL_TRY(chl_device_alloc(device, link->space, link->slot_bytes, &memory, error));
        slot->memory = memory;
        if (link->space != CHL_SPACE_HOST) {
            CHL_TRY(device->gpu->event_create(&slot->written, error));
            CHL_TRY(device->gpu->event_create(&slot->read, error));
        }
        for (int slice = 0; slice < CHL_MAX_SLICES && link->sliced; slice++)
            CHL_TRY(device->gpu->event_create(&slot->slices[slice], error));
    }
    return CHL_OK;
}

void chl_ring_destroy(chl_ring *ring) {
    if (!ring->link)
        return;
    for (int i = 0; i < ring->link->slots; i++) {
        chl_device_free(ring->device, ring->link->space, ring->slots[i].memory);
        if (ring->link->space != CHL_SPACE_HOST) {
            ring->device->gpu->event_destroy(ring->slots[i].written);
            ring->device->gpu->event_destroy(ring->slots[i].read);
        }
        for (int slice = 0; slice < CHL_MAX_SLICES && ring->link->sliced; slice++)
            ring->device->gpu->event_destroy(ring->slots[i].slices[slice]);
    }
    pthread_cond_destroy(&ring->changed);
    pthread_mutex_destroy(&ring->lock);
}

void chl_ring_reset(chl_ring *ring) {
    ring->committed = ring->released = 0;
    ring->cancelled = false;
}

void chl_ring_cancel(chl_ring *ring) {
    pthread_mutex_lock(&ring->lock);
    ring->cancelled = true;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
}

/* Only the producer changes `committed` and only the consumer `released`, so each may read its
 * own without the lock. */
static chl_slot *slot_of(chl_ring *ring, int64_t sequence) {
    return &ring->slots[sequence % ring->link->slots];
}

/* Waits until the ring no longer holds exactly `frames`, and then for `event`. */
static chl_status wait_while(chl_ring *ring, int64_t frames, void *event,
                             const chl_context *context, chl_error *error) {
    pthread_mutex_lock(&ring->lock);
    while (!ring->cancelled && ring->committed - ring->released == frames)
        pthread_cond_wait(&ring->changed, &ring->lock);
    const bool cancelled = ring->cancelled;
    pthread_mutex_unlock(&ring->lock);
    if (cancelled)
        return chl_fail(error, CHL_FAILED, "stopped, because another stage failed");
    if (!event)
        return CHL_OK;
    return context->stream ? ring->device->gpu->stream_wait(context->stream, event, error)
                           : ring->device->gpu->event_finish(event, error);
}

static chl_status advance(chl_ring *ring, int64_t *count, void *event, const chl_context *context,
                          chl_error *error) {
    if (context->stream)
        CHL_TRY(ring->device->gpu->event_record(event, context->stream, error));
    pthread_mutex_lock(&ring->lock);
    ++*count;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
    return CHL_OK;
}

chl_status chl_ring_reserve(chl_ring *ring, const chl_context *context, chl_slot **slot,
                            chl_error *error) {
    const chl_link *link = ring->link;
    *slot = slot_of(ring, ring->committed);
    CHL_TRY(wait_while(ring, link->slots, (*slot)->read, context, error));
    chl_frame *frame = &(*slot)->frame;
    *frame = (chl_frame){.sequence = ring->committed};
    for (int field = 0; field < CHL_FIELDS; field++) {
        frame->fields[field] = link->fields[field];
        if (link->fields[field].type)
            frame->fields[field].data = (*slot)->memory + link->offsets[field];
    }
    return CHL_OK;
}

chl_status chl_ring_commit(chl_ring *ring, const chl_context *context, chl_error *error) {
    return advance(ring, &ring->committed, slot_of(ring, ring->committed)->written, context, error);
}

chl_status chl_ring_acquire(chl_ring *ring, const chl_context *context, chl_slot **slot,
                            chl_error *error) {
    *slot = slot_of(ring, ring->released);
    return wait_while(ring, 0, ring->link->sliced ? NULL : (*slot)->written, context, error);
}

chl_status chl_ring_release(chl_ring *ring, const chl_context *context, chl_error *error) {
    return advance(ring, &ring->released, slot_of(ring, ring->released)->read, context, error);
}
