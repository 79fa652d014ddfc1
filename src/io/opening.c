#include "io/opening.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_WINDOW 16384 /* pieces, of all lanes together */

static int64_t window_of(const chl_form *form, const chl_reassembly_limits *limits) {
    return chl_min(limits->reorder * form->lanes, LONGEST_WINDOW);
}

/* A second run that begins as the window ends needs as long again to reach the first's place. */
static int64_t capacity_of(const chl_form *form, const chl_reassembly_limits *limits) {
    return 2 * window_of(form, limits) + CHL_CONVINCING;
}

static size_t room_of(const chl_form *form, const chl_reassembly_limits *limits) {
    return (size_t)chl_min(capacity_of(form, limits) * (int64_t)limits->packet_bytes,
                           (int64_t)limits->reach_bytes);
}

size_t chl_opening_bytes(const chl_form *form, const chl_reassembly_limits *limits) {
    return (size_t)capacity_of(form, limits) * sizeof(chl_doubt) + room_of(form, limits);
}

chl_status chl_opening_open(chl_opening *self, const chl_form *form,
                            const chl_reassembly_limits *limits, chl_error *error) {
    self->window = window_of(form, limits);
    self->capacity = capacity_of(form, limits);
    self->room = room_of(form, limits);
    return (self->held = chl_alloc((size_t)self->capacity, sizeof *self->held, error)) &&
                   (self->bytes = chl_alloc(self->room, 1, error))
               ? CHL_OK
               : CHL_FAILED;
}

bool chl_opening_hold(chl_opening *self, const chl_doubt *doubt) {
    if (self->next == self->count) {
        self->next = self->count = 0;
        self->used = 0;
    }
    const size_t bytes = chl_piece_bytes(&doubt->piece);
    if (self->count == self->capacity || bytes > self->room - self->used)
        return false;
    chl_doubt *copy = &self->held[self->count++];
    *copy = *doubt;
    copy->piece.data = memcpy(self->bytes + self->used, doubt->piece.data, bytes);
    self->used += bytes;
    return true;
}

static int64_t count_of(const chl_opening *self, const chl_prospect *run) {
    return run->count + self->count - self->next;
}

static const chl_doubt *arrival(const chl_opening *self, const chl_prospect *run, int64_t at) {
    return at < run->count ? &run->doubts[at] : &self->held[self->next + at - run->count];
}

/* Returns false if the piece is no part of the run. */
static bool find_offset(const chl_prospect *run, const chl_piece *piece, int64_t *offset) {
    const chl_stride stride = chl_piece_stride(run->leeway.clock, run->first, piece);
    *offset = stride.distance;
    return stride.fit == CHL_FIT_EXACT && stride.distance >= -run->leeway.reach &&
           stride.distance <= 2 * run->leeway.reach;
}

bool chl_opening_is_over(const chl_opening *self, const chl_prospect *run) {
    const int64_t count = count_of(self, run);
    if (count <= self->window)
        return false;
    for (int64_t at = chl_max(0, count - CHL_CONVINCING), offset; at < count; at++)
        if (find_offset(run, &arrival(self, run, at)->piece, &offset) && offset < 0)
            return false;
    return true;
}

/* The first pieces that came, before any that lies earlier than they. */
typedef struct vanguard {
    int count;
    const chl_piece *pieces[CHL_DOUBTS];
    int64_t offsets[CHL_DOUBTS];
} vanguard;

static chl_finding compare(const vanguard *front, const chl_piece *piece, int64_t offset) {
    for (int i = 0; i < front->count; i++)
        if (front->pieces[i]->lane == piece->lane &&
            2 * llabs(front->offsets[i] - offset) <= piece->length)
            return chl_history_digest(front->pieces[i]) == chl_history_digest(piece) ? CHL_ECHO
                                                                                     : CHL_CONFLICT;
    return CHL_FITS;
}

/* Earlier pieces were overtaken, unless they go on to overlap those that came first: then they are
 * a second run. So they are also if they follow a pause, and stop short of the first. */
const chl_piece *chl_opening_earliest(const chl_opening *self, const chl_prospect *run) {
    const chl_piece *certain = run->first, *earliest = run->first;
    vanguard front = {0};
    int64_t least = 0, furthest = 0, covered = 0, echoes = 0;
    bool paused = false;
    for (int64_t at = 0, offset; at < count_of(self, run); at++) {
        const chl_doubt *doubt = arrival(self, run, at);
        const chl_piece *piece = &doubt->piece;
        if (!find_offset(run, piece, &offset))
            continue;
        if (offset < 0) {
            paused |= doubt->after_pause;
            covered += piece->length;
            if (offset < least && at <= self->window) {
                least = offset;
                earliest = piece;
            }
            continue;
        }
        const chl_finding finding = compare(&front, piece, offset);
        if (covered) {
            echoes += finding == CHL_ECHO;
            if (finding == CHL_CONFLICT ||
                echoes >= chl_clamp(front.count, CHL_SHORTEST_RUN, CHL_CONVINCING))
                return certain;
        } else if (finding == CHL_FITS && front.count < CHL_DOUBTS) {
            front.pieces[front.count] = piece;
            front.offsets[front.count++] = offset;
        }
        if (offset > furthest) { /* the first run goes on */
            furthest = offset;
            certain = earliest;
            echoes = 0;
        }
    }
    return paused && covered < -least ? certain : earliest;
}

void chl_opening_close(chl_opening *self) {
    chl_free(self->held);
    chl_free(self->bytes);
}
