/* The preallocated frames that one output fills. Its consumers read them in place, and a slot is
 * free again when the last of them has let go. The executor's lock guards a ring. */
#ifndef CHL_STREAM_RING_H
#define CHL_STREAM_RING_H

#include "stream/instance.h"

/* Events that say when a frame that is still being made on a GPU will be there. */
typedef struct chl_pending {
    void *whole;
    void *slices[CHL_MAX_SLICES];
} chl_pending;

typedef struct chl_slot {
    chl_frame frame;
    char *memory;
    chl_mark *marks;
    int holders;
    const chl_pending *pending; /* NULL once it is there */
} chl_slot;

typedef struct chl_ring {
    const chl_ring_layout *layout;
    const chl_device *device;
    const chl_instance *lender; /* the source whose buffers the slots are, or NULL */
    chl_slot *slots;            /* the initial one, if any, is the last */
    chl_slot unlent;            /* what a lender reads into: marks, and no memory */
    char *block, *pinned_block; /* that pinned slots lie in, as allocated and as pinned */
    int turn;                   /* the slot to try first */
    int pinned;                 /* of a lender's buffers */
} chl_ring;

/* For output `port` of a step. Its instance, `producer`, is needed for an initial frame on a GPU,
 * and must be started if it is to lend its buffers. Destroy the ring even if this fails. */
chl_status chl_ring_create(chl_ring *ring, const chl_step *step, int port,
                           const chl_instance *producer, const chl_device *device,
                           chl_error *error);

/* Accepts a zeroed ring. */
void chl_ring_destroy(chl_ring *ring);

/* Touches all of its host memory, so that no frame waits for the system to supply a page. */
void chl_ring_touch(chl_ring *ring);

/* Frees every slot, for a new stream. */
void chl_ring_reset(chl_ring *ring);

/* A frame of full capacity in the slot's memory, with an empty header. */
chl_frame chl_ring_frame(const chl_ring *ring, const chl_slot *slot);

/* The next free slot, or NULL. */
chl_slot *chl_ring_find_free(const chl_ring *ring);

/* Holds that slot, and gives it such a frame. Its memory still has its last contents. */
chl_slot *chl_ring_take(chl_ring *ring);

void chl_ring_release(const chl_ring *ring, chl_slot *slot);

#endif
