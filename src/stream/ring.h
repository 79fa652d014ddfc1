/* A bounded ring of preallocated frames, from one producer to one consumer, without copies.
 *
 * The producer reserves a slot, fills it and commits it; the consumer acquires it, reads it and
 * releases it. A GPU step commits or releases as soon as its work is enqueued, and the slot's
 * events say when that work is done: a host step waits for them, a GPU step makes its stream wait.
 */
#ifndef CHL_STREAM_RING_H
#define CHL_STREAM_RING_H

#include "device/context.h"
#include "stream/schedule.h"

#include <pthread.h>

typedef struct chl_slot {
    chl_frame frame;
    char *memory;
    void *written, *read;         /* events; NULL in a ring of ordinary host memory */
    void *slices[CHL_MAX_SLICES]; /* events, in a sliced ring */
} chl_slot;

typedef struct chl_ring {
    const chl_link *link;
    const chl_device *device;
    chl_slot slots[CHL_MAX_SLOTS];
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t committed, released; /* frames so far */
    bool cancelled;
} chl_ring;

/* Destroy the ring even if this fails. */
chl_status chl_ring_create(chl_ring *ring, const chl_link *link, const chl_device *device,
                           chl_error *error);

/* Accepts a zeroed ring. */
void chl_ring_destroy(chl_ring *ring);

/* Empties the ring for a new stream. No thread may be using it. */
void chl_ring_reset(chl_ring *ring);

/* Makes every reserve and acquire, now and later, fail with CHL_FAILED. */
void chl_ring_cancel(chl_ring *ring);

/* `context` is the caller's. A reserved slot has its sequence number, and fields of full capacity
 * that still hold their last contents. */
chl_status chl_ring_reserve(chl_ring *ring, const chl_context *context, chl_slot **slot,
                            chl_error *error);
chl_status chl_ring_commit(chl_ring *ring, const chl_context *context, chl_error *error);
chl_status chl_ring_acquire(chl_ring *ring, const chl_context *context, chl_slot **slot,
                            chl_error *error);
chl_status chl_ring_release(chl_ring *ring, const chl_context *context, chl_error *error);

#endif
