#include "io/doubt.h"

#include "core/numeric.h"

#include <stdlib.h>

/* Whether one of `count` doubts has other samples for the same place as `piece`. */
static bool has_rival(const chl_doubt *doubts, int count, const chl_piece *piece) {
    for (const chl_doubt *other = doubts; other < doubts + count; other++)
        if (other->piece.lane == piece->lane && other->piece.stamp == piece->stamp &&
            other->piece.seconds == piece->seconds &&
            chl_history_digest(&other->piece) != chl_history_digest(piece))
            return true;
    return false;
}

static bool agrees(const chl_leeway *leeway, const chl_piece *first, const chl_piece *other,
                   chl_stride stride) {
    const bool provable =
        first->placing == CHL_PLACE_BY_BYTES ||
        (leeway->clock->counts && !leeway->clock->varied && other->lane == first->lane);
    if (provable && stride.fit == CHL_FIT_EXACT && stride.distance > 0)
        return stride.distance <= chl_max(leeway->proven, leeway->reach);
    return stride.fit != CHL_FIT_WRONG && llabs(stride.distance) <= leeway->reach;
}

chl_faction chl_faction_gather(const chl_doubt *doubts, int count, int seed,
                               const chl_leeway *leeway) {
    const chl_piece *first = &doubts[seed].piece;
    chl_faction found = {.earliest = seed, .after_pause = doubts[seed].after_pause};
    int64_t least = 0, previous = 0;
    bool orderly = true, paused = false;
    for (int i = seed; i < count; i++) {
        const chl_doubt *doubt = &doubts[i];
        const chl_stride stride = chl_piece_stride(leeway->clock, first, &doubt->piece);
        paused |= i > seed && doubt->after_pause;
        if (!agrees(leeway, first, &doubt->piece, stride) ||
            (i > seed && !stride.distance && doubt->piece.lane == first->lane))
            continue;
        if (stride.distance < least && stride.fit == CHL_FIT_EXACT &&
            first->placing != CHL_PLACE_BY_COUNT) {
            /* That may be a second run; if it is not, the opening finds it again. */
            if (paused || (found.size > 1 && has_rival(doubt, count - i, first)) ||
                (orderly && found.size >= CHL_CONVINCING && stride.packets < -CHL_CONTINUES &&
                 doubt->piece.lane == first->lane))
                break;
            least = stride.distance;
            found.earliest = i;
        }
        orderly &= stride.distance >= previous;
        found.repeated += orderly && (i == seed || stride.distance > previous) &&
                          doubt->finding == CHL_ECHO && chl_piece_is_first(first);
        previous = stride.distance;
        found.members |= (uint64_t)1 << i;
        found.latest = i;
        found.size++;
        found.findings[doubt->finding]++;
        found.from_origin |= doubt->at_origin;
        found.to_top |= doubt->at_top;
        found.begins_anew |= chl_doubt_begins_anew(doubt);
    }
    return found;
}

bool chl_faction_is_new_run(const chl_faction *self, int64_t pieces) {
    const int conflicts = self->findings[CHL_CONFLICT], late = self->findings[CHL_LATE];
    const int echoes = self->findings[CHL_ECHO];
    if (self->begins_anew || conflicts >= (self->from_origin ? 2 : CHL_CONTINUES) ||
        late >= CHL_DOUBTS / 2)
        return true;
    if (self->after_pause)
        return self->from_origin ? echoes >= 2 || late >= CHL_SHORTEST_RUN
                                 : echoes >= CHL_CONVINCING;
    /* A repeat of only part of the run is duplicates, unless it is too long to see its end. */
    return self->repeated >= chl_max(pieces, CHL_SHORTEST_RUN) ||
           (self->from_origin && echoes >= CHL_CONVINCING &&
            (self->to_top || conflicts || self->size > CHL_DOUBTS - CHL_CONVINCING));
}
