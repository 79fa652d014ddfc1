#include "io/assembly.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "io/vita.h"

#include <string.h>

/* Zeros are made only this many units before they are taken, so that they stay in the cache. Were
 * a loss dearer than the data, a receiver that once fell behind would never catch up. */
#define ZEROS_AHEAD 8192

#define STRIDE 512 /* bytes written between prefetches */
#define PREFETCH_BYTES 4096
#define PREFAULTED_BYTES (4 << 20) /* of each window: what the usual holes take */

/* At 4 bits, each byte of a packet is a unit. */
static int64_t capacity_of(const chl_form *form, const chl_reassembly_limits *limits) {
    return form->group_units + (int64_t)limits->packet_bytes +
           (int64_t)limits->reach_bytes / form->lanes / form->unit_bytes;
}

/* Twice the windows, so that sliding them moves no more than has been taken. */
size_t chl_assembly_bytes(const chl_form *form, const chl_reassembly_limits *limits) {
    return (size_t)(2 * capacity_of(form, limits) * form->unit_bytes * form->lanes);
}

chl_status chl_assembly_open(chl_assembly *self, const chl_form *form, chl_marks *marks,
                             const chl_reassembly_limits *limits, chl_error *error) {
    self->form = form;
    self->marks = marks;
    self->limits = *limits;
    self->capacity = capacity_of(form, limits);
    self->longest = 1;
    const size_t bytes = chl_assembly_bytes(form, limits) / (size_t)form->lanes;
    for (int i = 0; i < form->lanes; i++) {
        chl_lane *lane = &self->lanes[i];
        if (!(lane->bytes = chl_alloc(bytes, 1, error)) ||
            !(lane->islands = chl_alloc((size_t)limits->reorder + 1, sizeof *lane->islands, error)))
            return CHL_FAILED;
        memset(lane->bytes, 0, (size_t)chl_min((int64_t)bytes, PREFAULTED_BYTES));
    }
    return CHL_OK;
}

static uint8_t *place_of(const chl_assembly *self, const chl_lane *lane, int64_t position) {
    return lane->bytes + (position - lane->base) * self->form->unit_bytes;
}

/* The first island that ends after `position`. New pieces are mostly at the far end. */
static int64_t island_after(const chl_lane *lane, int64_t position) {
    int64_t at = lane->island_count;
    while (at > 0 && lane->islands[at - 1].end > position)
        at--;
    return at;
}

bool chl_assembly_is_vacant(const chl_assembly *self, int number, int64_t start, int64_t end) {
    const chl_lane *lane = &self->lanes[number];
    const int64_t next = island_after(lane, start);
    return start >= chl_max(lane->filled, lane->floor) &&
           (next == lane->island_count || lane->islands[next].start >= end);
}

static void remove_island(chl_lane *lane, int64_t at) {
    memmove(lane->islands + at, lane->islands + at + 1,
            (size_t)(--lane->island_count - at) * sizeof *lane->islands);
}

static void count_hole(chl_assembly *self, chl_lane *lane, int64_t packets) {
    self->lost_packets += packets - lane->hole_packets;
    lane->hole_packets = packets;
}

static void fill_zeros(chl_assembly *self, chl_lane *lane, int64_t end) {
    const int64_t units = end - lane->filled;
    chl_form_silence(self->form, place_of(self, lane, lane->filled), lane->filled, units);
    chl_marks_add(self->marks,
                  chl_form_lost(self->form, (int)(lane - self->lanes), lane->filled, end));
    lane->filled = end;
    if (self->padding) {
        self->padded_units += units;
        return;
    }
    self->lost_units += units;
    lane->hole += units;
    count_hole(self, lane, chl_ceil_div(lane->hole, self->longest)); /* until its end is known */
}

static void advance(chl_assembly *self, chl_lane *lane) {
    for (;;) {
        const chl_island *next = lane->island_count ? lane->islands : NULL;
        if (next && next->start == lane->filled) {
            if (lane->hole && lane->indexed)
                count_hole(self, lane, chl_max(1, next->first_index - lane->index - 1));
            lane->hole = lane->hole_packets = 0;
            lane->filled = next->end;
            lane->index = next->last_index;
            lane->indexed = true;
            lane->waiting -= next->packets;
            remove_island(lane, 0);
            continue;
        }
        int64_t end = chl_min(lane->floor, self->taken + self->form->group_units + ZEROS_AHEAD);
        end = chl_min(end, self->taken + self->capacity);
        if (next)
            end = lane->waiting > self->limits.reorder ? next->start : chl_min(end, next->start);
        if (end <= lane->filled)
            return;
        fill_zeros(self, lane, end);
    }
}

static bool merge_islands(chl_island *first, const chl_island *second) {
    if (first->end != second->start)
        return false;
    first->end = second->end;
    first->last_index = second->last_index;
    first->packets += second->packets;
    return true;
}

static void add_island(chl_lane *lane, const chl_island *island) {
    int64_t at = island_after(lane, island->start);
    lane->waiting++;
    if (at > 0 && merge_islands(&lane->islands[at - 1], island)) {
        at--;
    } else {
        memmove(lane->islands + at + 1, lane->islands + at,
                (size_t)(lane->island_count++ - at) * sizeof *island);
        lane->islands[at] = *island;
    }
    if (at + 1 < lane->island_count && merge_islands(&lane->islands[at], &lane->islands[at + 1]))
        remove_island(lane, at + 1);
}

/* Packets come from another core, or from memory, and the processor's own prefetching stops at
 * each page. Asking ahead, which runs on into the next packet, is a quarter to a half faster. */
static void copy_in(const chl_piece *piece, int64_t skip, uint8_t *to) {
    const int bits = piece->bits;
    const int64_t units = piece->present - skip, step = bits ? STRIDE / 4 : STRIDE;
    for (int64_t at = 0; at < units; at += step, to += STRIDE) {
        const uint8_t *from = piece->data + (bits ? at * bits / 4 : skip + at);
        for (int line = 0; line < STRIDE; line += CHL_ALIGNMENT)
            __builtin_prefetch(from + PREFETCH_BYTES + line, 0, 2);
        if (bits)
            chl_vita_unpack(from, bits, chl_min(step, units - at), (int16_t *)to);
        else if (units - at < step)
            memcpy(to, from, (size_t)(units - at));
        else
            for (int line = 0; line < STRIDE; line += CHL_ALIGNMENT) /* inline, and so in step */
                memcpy(to + line, from + line, CHL_ALIGNMENT);
    }
}

bool chl_assembly_put(chl_assembly *self, const chl_piece *piece, int64_t position, int64_t index,
                      int64_t skip) {
    const int64_t start = position + skip, end = position + piece->length;
    self->longest = chl_max(self->longest, piece->length);
    if (self->form->lanes == 1 && self->lanes->filled < self->lanes->floor)
        return false;
    if (end > self->taken + self->capacity) {
        chl_assembly_give_up(self, -1, end - self->capacity + self->form->group_units);
        return false;
    }
    self->head = chl_max(self->head, end);
    if (piece->present <= skip)
        return true;
    chl_lane *lane = &self->lanes[piece->lane];
    copy_in(piece, skip, place_of(self, lane, start));
    add_island(lane, &(chl_island){start, position + piece->present, index, index, 1});
    advance(self, lane);
    return true;
}

void chl_assembly_expect(chl_assembly *self, int64_t head) {
    self->head = head;
    for (int i = 0; i < self->form->lanes; i++) {
        self->lanes[i].index = -1;
        self->lanes[i].indexed = true;
    }
}

bool chl_assembly_withdraw(chl_assembly *self, int number, int64_t position, int64_t head) {
    chl_lane *lane = &self->lanes[number];
    const chl_island *last = lane->island_count ? &lane->islands[lane->island_count - 1] : NULL;
    if (!last || last->start != position || last->packets != 1)
        return false;
    for (int i = 0; i < self->form->lanes; i++)
        if (chl_max(self->lanes[i].floor, self->lanes[i].filled) > head)
            return false;
    lane->island_count--;
    lane->waiting--;
    self->head = head;
    return true;
}

void chl_assembly_give_up(chl_assembly *self, int number, int64_t position) {
    for (int i = 0; i < self->form->lanes; i++)
        if (number < 0 || number == i) {
            self->lanes[i].floor = chl_max(self->lanes[i].floor, position);
            advance(self, &self->lanes[i]);
        }
}

bool chl_assembly_seal(chl_assembly *self, int64_t multiple) {
    chl_assembly_give_up(self, -1, self->head);
    if (chl_assembly_filled(self) < self->head)
        return false;
    const int64_t end = chl_ceil_div(self->head, multiple) * multiple;
    self->padding = true;
    chl_assembly_give_up(self, -1, end);
    if (chl_assembly_filled(self) < end)
        return false;
    self->padding = false;
    self->head = end;
    for (int i = 0; i < self->form->lanes; i++) {
        self->lanes[i].indexed = false;
        self->lanes[i].hole = self->lanes[i].hole_packets = 0;
    }
    return true;
}

int64_t chl_assembly_filled(const chl_assembly *self) {
    int64_t filled = self->lanes[0].filled;
    for (int i = 1; i < self->form->lanes; i++)
        filled = chl_min(filled, self->lanes[i].filled);
    return filled;
}

void chl_assembly_view(const chl_assembly *self, const uint8_t **lanes) {
    for (int i = 0; i < self->form->lanes; i++)
        lanes[i] = place_of(self, &self->lanes[i], self->taken);
}

/* A stream in good order keeps to the first few kilobytes of each window, and so to the cache. */
void chl_assembly_take(chl_assembly *self, int64_t units) {
    self->taken += units;
    for (int i = 0; i < self->form->lanes; i++) {
        chl_lane *lane = &self->lanes[i];
        const int64_t top =
            lane->island_count ? lane->islands[lane->island_count - 1].end : lane->filled;
        if (top - self->taken <= self->taken - lane->base) {
            memcpy(lane->bytes, place_of(self, lane, self->taken),
                   (size_t)((top - self->taken) * self->form->unit_bytes));
            lane->base = self->taken;
        }
        advance(self, lane);
    }
}

void chl_assembly_close(chl_assembly *self) {
    for (int i = 0; i < CHL_MAX_LANES; i++) {
        chl_free(self->lanes[i].bytes);
        chl_free(self->lanes[i].islands);
    }
}
