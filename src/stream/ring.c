#include "stream/ring.h"

#include "core/memory.h"

#include <string.h>

static chl_status borrow(chl_ring *ring, int index, chl_error *error) {
    const chl_ring_layout *layout = ring->layout;
    const chl_array *samples = &layout->fields[CHL_FIELD_SAMPLES];
    chl_slot *slot = &ring->slots[index];
    if (!(slot->memory = ring->lender->backend->lend(ring->lender->state, index)))
        return chl_fail(error, CHL_FAILED, "it has no buffer %d to lend", index);
    if (layout->space != CHL_SPACE_PINNED)
        return CHL_OK;
    CHL_TRY(
        ring->device->gpu->pin(slot->memory, (size_t)(samples->rows * samples->row_bytes), error));
    ring->pinned++;
    return CHL_OK;
}

/* The GPU's own allocator gives small pages, with which a core fills frames an eighth slower. */
static chl_status pin_block(chl_ring *ring, size_t bytes, chl_error *error) {
    enum { PAGE = 65536 }; /* no smaller than any system's, since a page can be pinned only once */
    bytes = chl_round_up(bytes, PAGE);
    if (!(ring->block = chl_alloc(bytes + PAGE, 1, error)))
        return CHL_FAILED;
    char *start = ring->block + (PAGE - (uintptr_t)ring->block % PAGE);
    CHL_TRY(ring->device->gpu->pin(start, bytes, error));
    ring->pinned_block = start;
    return CHL_OK;
}

static chl_status make_initial(chl_ring *ring, void *stream, chl_error *error) {
    const chl_ring_layout *layout = ring->layout;
    chl_slot *slot = &ring->slots[layout->slots];
    slot->frame = chl_ring_frame(ring, slot);
    slot->frame.sequence = -1;
    if (layout->space != CHL_SPACE_GPU) {
        memset(slot->memory, 0, layout->slot_bytes);
        return CHL_OK;
    }
    const chl_array all = chl_array_view(slot->memory, CHL_U8, 1, (int64_t)layout->slot_bytes);
    CHL_TRY(ring->device->gpu->clear(&all, stream, error));
    return ring->device->gpu->stream_finish(stream, error);
}

chl_status chl_ring_create(chl_ring *ring, const chl_step *step, int port,
                           const chl_instance *producer, const chl_device *device,
                           chl_error *error) {
    const chl_ring_layout *layout = &step->rings[port];
    const bool lent = step->layout.lent_buffers && producer->backend;
    *ring = (chl_ring){.layout = layout, .device = device, .lender = lent ? producer : NULL};
    const int count = layout->slots + layout->initial;
    if (!(ring->slots = chl_alloc((size_t)count, sizeof *ring->slots, error)))
        return CHL_FAILED;
    const size_t marks = (size_t)step->layout.max_marks * (size_t)step->parts;
    if (lent && marks && !(ring->unlent.marks = chl_alloc(marks, sizeof(chl_mark), error)))
        return CHL_FAILED;
    const int first_own = lent ? layout->slots : 0;
    if (layout->space == CHL_SPACE_PINNED && first_own < count)
        CHL_TRY(pin_block(ring, (size_t)(count - first_own) * layout->slot_bytes, error));
    for (int i = 0; i < count; i++) {
        chl_slot *slot = &ring->slots[i];
        if (marks && !(slot->marks = chl_alloc(marks, sizeof *slot->marks, error)))
            return CHL_FAILED;
        void *memory = NULL;
        if (i < first_own)
            CHL_TRY(borrow(ring, i, error));
        else if (ring->block)
            slot->memory = ring->pinned_block + (size_t)(i - first_own) * layout->slot_bytes;
        else
            CHL_TRY(chl_device_alloc(device, layout->space, layout->slot_bytes, &memory, error));
        if (memory)
            slot->memory = memory;
    }
    return layout->initial ? make_initial(ring, producer->context.stream, error) : CHL_OK;
}

void chl_ring_destroy(chl_ring *ring) {
    const chl_ring_layout *layout = ring->layout;
    for (int i = 0; ring->slots && i < layout->slots + layout->initial; i++) {
        if (i < ring->pinned)
            ring->device->gpu->unpin(ring->slots[i].memory);
        else if (layout->space != CHL_SPACE_PINNED && (!ring->lender || i == layout->slots))
            chl_device_free(ring->device, layout->space, ring->slots[i].memory);
        chl_free(ring->slots[i].marks);
    }
    if (ring->pinned_block)
        ring->device->gpu->unpin(ring->pinned_block);
    chl_free(ring->block);
    chl_free(ring->unlent.marks);
    chl_free(ring->slots);
    *ring = (chl_ring){0};
}

void chl_ring_touch(chl_ring *ring) {
    if (ring->layout->space == CHL_SPACE_HOST && !ring->lender)
        for (int i = 0; i < ring->layout->slots; i++)
            memset(ring->slots[i].memory, 0, ring->layout->slot_bytes);
}

void chl_ring_reset(chl_ring *ring) {
    ring->turn = 0;
    for (int i = 0; i < ring->layout->slots + ring->layout->initial; i++) {
        ring->slots[i].holders = 0;
        ring->slots[i].pending = NULL;
    }
}

chl_frame chl_ring_frame(const chl_ring *ring, const chl_slot *slot) {
    const chl_ring_layout *layout = ring->layout;
    chl_frame frame = {.length = CHL_ENDLESS, .marks = slot->marks};
    for (int field = 0; field < CHL_FIELDS; field++) {
        frame.fields[field] = layout->fields[field];
        if (layout->fields[field].type && slot->memory)
            frame.fields[field].data = slot->memory + layout->offsets[field];
    }
    return frame;
}

chl_slot *chl_ring_find_free(const chl_ring *ring) {
    for (int i = 0; i < ring->layout->slots; i++) {
        chl_slot *slot = &ring->slots[(ring->turn + i) % ring->layout->slots];
        if (!slot->holders)
            return slot;
    }
    return NULL;
}

chl_slot *chl_ring_take(chl_ring *ring) {
    chl_slot *slot = chl_ring_find_free(ring);
    /* Graphs need a GPU's slots in turn. On the host, the fewer that are used, the warmer. */
    if (ring->layout->space == CHL_SPACE_GPU)
        ring->turn = (int)(slot - ring->slots) + 1;
    slot->holders = 1;
    slot->frame = chl_ring_frame(ring, slot);
    return slot;
}

void chl_ring_release(const chl_ring *ring, chl_slot *slot) {
    const int index = (int)(slot - ring->slots);
    if (!--slot->holders && ring->lender && index < ring->layout->slots)
        ring->lender->backend->take_back(ring->lender->state, index);
}
