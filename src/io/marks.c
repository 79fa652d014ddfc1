#include "io/marks.h"

#include "core/numeric.h"

#include <string.h>

static void cover(chl_mark *mark, const chl_mark *other) {
    mark->count = chl_max(mark->first + mark->count, other->first + other->count) - mark->first;
    if (mark->channel != other->channel)
        mark->channel = -1;
}

void chl_marks_add(chl_marks *self, chl_mark mark) {
    const bool full = self->count == CHL_MAX_MARKS;
    int64_t at = self->count;
    while (at > 0 && self->items[at - 1].first > mark.first)
        at--;
    for (int64_t i = at - 1; i >= 0 && mark.kind == CHL_MARK_LOST; i--) {
        chl_mark *earlier = &self->items[i];
        if (earlier->kind != CHL_MARK_LOST || (!full && earlier->channel != mark.channel))
            continue;
        if (!full && earlier->first + earlier->count < mark.first)
            break;
        cover(earlier, &mark);
        return;
    }
    if (full) { /* one mark for everything still says where to be careful */
        for (int64_t i = 0; i < self->count; i++)
            if (self->items[i].first >= mark.first && mark.kind == CHL_MARK_LOST)
                cover(&mark, &self->items[i]);
        if (mark.kind == CHL_MARK_LOST)
            self->items[chl_min(at, self->count - 1)] = mark;
        return;
    }
    memmove(self->items + at + 1, self->items + at, (size_t)(self->count++ - at) * sizeof mark);
    self->items[at] = mark;
}

void chl_marks_deal(chl_marks *self, int64_t end, chl_frame *frame) {
    int64_t kept = 0;
    for (int64_t i = 0; i < self->count; i++) {
        chl_mark mark = self->items[i];
        if (mark.first < end) {
            const int64_t inside = chl_min(mark.count, end - mark.first);
            frame->marks[frame->mark_count++] =
                (chl_mark){mark.kind, mark.channel, mark.first, inside};
            frame->gap |= mark.kind == CHL_MARK_LOST;
            mark.first += inside;
            if (!(mark.count -= inside))
                continue;
        }
        self->items[kept++] = mark;
    }
    self->count = kept;
}
