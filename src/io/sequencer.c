#include "io/sequencer.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <stdlib.h>
#include <string.h>

/* In packets: */
#define DOUBT_LIFE 16  /* a doubt is dropped when this many have fitted since it came */
#define LAST_JUMP 4096 /* the longest gap that a stream's very last one can prove alone */
#define CONTINUES 4    /* one that is this near a doubt may be of its run */
#define CONVINCING 8   /* so many in a row are no accident of the network */

/* Each unit that comes earns this many of zeros, which bounds what any sender can make us write. */
#define EARNING 16

/* A silence is a pause if it is this long, and this many times the interval before it. */
#define PAUSE_S 0.1
#define PAUSE_RATIO 10

chl_status chl_sequencer_open(chl_sequencer *self, chl_assembly *assembly, const chl_clock *clock,
                              chl_error *error) {
    const chl_form *form = assembly->form;
    const size_t longest = assembly->limits.packet_bytes;
    const int64_t max_gap =
        (int64_t)assembly->limits.max_gap_bytes / form->unit_bytes / form->lanes;
    self->assembly = assembly;
    self->clock = clock;
    self->credit = self->max_credit = chl_max(max_gap, form->frame_units);
    self->moved = true;
    if (!(self->stores = chl_alloc(CHL_DOUBTS, longest, error)))
        return CHL_FAILED;
    for (int i = 0; i < CHL_DOUBTS; i++)
        self->doubts[i].store = self->stores + i * longest;
    return CHL_OK;
}

/* Of a few bytes from all over the piece: enough to tell new samples from a duplicate. */
static uint64_t digest_of(const chl_piece *piece) {
    const size_t bytes = chl_piece_bytes(piece), width = bytes < 8 ? bytes : 8;
    uint64_t digest = bytes;
    for (size_t i = 0; i < 4; i++) {
        uint64_t word = 0;
        memcpy(&word, piece->data + (bytes - width) * i / 3, width);
        digest = (digest ^ word) * 0x9e3779b97f4a7c15;
    }
    return digest;
}

/* How far from the stream a piece is still taken for part of it. */
static int64_t reach_of(const chl_sequencer *self, const chl_piece *piece) {
    return chl_max(self->assembly->limits.reorder, CHL_DOUBTS) *
           chl_max(self->assembly->longest, piece->length);
}

static chl_located locate(const chl_sequencer *self, const chl_piece *piece) {
    const chl_located *top = &self->tops[piece->lane];
    if (piece->placing == CHL_PLACE_BY_ARRIVAL) {
        const int64_t length = top->piece.length ? top->piece.length : piece->length;
        return (chl_located){*piece, top->position + top->piece.length + piece->counter * length,
                             top->index + piece->counter + 1, CHL_FIT_EXACT};
    }
    if (!top->piece.length && piece->placing == CHL_PLACE_BY_COUNT && self->moved)
        return (chl_located){*piece, chl_max(self->begin, self->assembly->lanes[piece->lane].floor),
                             0, CHL_FIT_EXACT};
    if (!top->piece.length)
        top = &self->leader;
    const chl_stride stride = chl_piece_stride(self->clock, &top->piece, piece);
    return (chl_located){*piece, top->position + stride.distance, top->index + stride.packets,
                         stride.fit};
}

static chl_finding recall(const chl_sequencer *self, const chl_located *at) {
    const int64_t known = chl_min(self->remembered, CHL_HISTORY);
    bool within = self->remembered <= CHL_HISTORY;
    for (int64_t i = 1; i <= known; i++) {
        const chl_memory *past = &self->history[(self->remembered - i) % CHL_HISTORY];
        if (past->lane != at->piece.lane || past->position >= at->position + at->piece.length)
            continue;
        if (past->position + past->length > at->position)
            return past->position == at->position && past->digest == digest_of(&at->piece)
                       ? CHL_ECHO
                       : CHL_CONFLICT;
        within = true;
    }
    return within ? CHL_LATE : CHL_CONFLICT;
}

static chl_finding judge(const chl_sequencer *self, const chl_located *at, bool trusted) {
    const int64_t end = at->position + at->piece.length, jump = at->position - self->assembly->head;
    if (at->position < self->origin)
        return CHL_CONFLICT;
    if (end > self->begin && !chl_assembly_is_vacant(self->assembly, at->piece.lane,
                                                     chl_max(at->position, self->begin), end))
        return recall(self, at);
    if (end <= self->begin) { /* it is to be skipped, but only once */
        const chl_finding finding = recall(self, at);
        if (finding != CHL_LATE)
            return finding;
    }
    const bool near = jump <= chl_min(reach_of(self, &at->piece), self->credit);
    return near && (trusted || at->fit == CHL_FIT_EXACT) ? CHL_FITS : CHL_AHEAD;
}

static void count_dropped(chl_sequencer *self, const chl_doubt *doubt) {
    if (doubt->finding == CHL_ECHO) {
        self->duplicates++;
    } else if (doubt->finding != CHL_AHEAD && doubt->near) {
        self->late++;
    } else {
        self->wild++;
        self->strays++;
    }
}

/* Each place keeps a store of its own. */
static void swap_doubts(chl_sequencer *self, int a, int b) {
    const chl_doubt first = self->doubts[a];
    self->doubts[a] = self->doubts[b];
    self->doubts[b] = first;
}

/* Drops the oldest `count`, and those that the stream has outlived. */
static void drop_doubts(chl_sequencer *self, int count) {
    int kept = 0;
    for (int i = 0; i < self->waiting; i++) {
        const chl_doubt *doubt = &self->doubts[i];
        const int64_t life =
            doubt->finding == CHL_ECHO || doubt->finding == CHL_LATE ? 1 : DOUBT_LIFE;
        if (i < count || self->placed - doubt->placed >= life)
            count_dropped(self, doubt);
        else
            swap_doubts(self, kept++, i);
    }
    self->waiting = kept;
}

static bool place(chl_sequencer *self, const chl_located *at) {
    chl_assembly *assembly = self->assembly;
    const chl_piece *piece = &at->piece;
    const int64_t jump = chl_max(0, at->position - assembly->head);
    const int64_t skip = chl_clamp(self->begin - at->position, 0, piece->length);
    if (piece->after_drop && assembly->form->lanes == 1) /* those will never come */
        chl_assembly_give_up(assembly, -1, at->position);
    if (skip < piece->length && !chl_assembly_put(assembly, piece, at->position, at->index, skip))
        return false;
    self->credit = chl_max(0, self->credit - jump);
    self->skipped_units += skip;
    self->history[self->remembered++ % CHL_HISTORY] =
        (chl_memory){at->position, piece->length, digest_of(piece), piece->lane};
    chl_located *top = &self->tops[piece->lane];
    if (top->piece.length && at->position < top->position)
        self->reordered++;
    else
        *top = *at;
    if (at->position > self->leader.position)
        self->leader = *at;
    self->placed++;
    self->strays = 0;
    self->moved = true;
    drop_doubts(self, 0);
    return true;
}

/* The doubts that agree with one of them. */
typedef struct faction {
    uint64_t members;
    int size, earliest;
    int findings[CHL_CONFLICT + 1];
    bool current; /* no piece has fitted since the last of them came */
    bool from_origin, after_pause;
} faction;

/* Whether one of the doubts from `from` on has other samples for the same place as `piece`. */
static bool has_rival(const chl_sequencer *self, const chl_piece *piece, int from) {
    for (const chl_doubt *other = self->doubts + from; other < self->doubts + self->waiting;
         other++)
        if (other->piece.lane == piece->lane && other->piece.stamp == piece->stamp &&
            other->piece.seconds == piece->seconds && digest_of(&other->piece) != digest_of(piece))
            return true;
    return false;
}

/* A stream's first few packets may be followed by a long gap, which only counters can prove. */
static bool agrees(const chl_sequencer *self, const chl_piece *first, const chl_piece *other,
                   chl_stride stride) {
    const bool provable =
        first->placing == CHL_PLACE_BY_BYTES ||
        (self->clock->counts && !self->clock->varied && other->lane == first->lane);
    if (!self->begun && provable && stride.fit == CHL_FIT_EXACT && stride.distance > 0)
        return stride.distance <= chl_max(self->credit, reach_of(self, first));
    return stride.fit != CHL_FIT_WRONG && llabs(stride.distance) <= reach_of(self, first);
}

static faction gather(const chl_sequencer *self, int seed) {
    const chl_piece *first = &self->doubts[seed].piece;
    faction found = {.earliest = seed};
    int64_t least = 0, previous = 0;
    bool orderly = true, paused = false;
    for (int i = seed; i < self->waiting; i++) {
        const chl_doubt *doubt = &self->doubts[i];
        const chl_stride stride = chl_piece_stride(self->clock, first, &doubt->piece);
        paused |= i > seed && doubt->after_pause;
        if (!agrees(self, first, &doubt->piece, stride) ||
            (i > seed && !stride.distance && doubt->piece.lane == first->lane))
            continue;
        if (stride.distance < least && stride.fit == CHL_FIT_EXACT &&
            first->placing != CHL_PLACE_BY_COUNT) {
            /* That is no reordering, but a second run. */
            if (paused || (found.size > 1 && has_rival(self, first, i)) ||
                (orderly && found.size >= CONVINCING && stride.packets < -CONTINUES &&
                 doubt->piece.lane == first->lane))
                break;
            least = stride.distance;
            found.earliest = i;
        }
        orderly &= stride.distance >= previous;
        previous = stride.distance;
        found.members |= (uint64_t)1 << i;
        found.size++;
        found.findings[doubt->finding]++;
        found.current = doubt->placed == self->placed;
        found.from_origin |= doubt->at_origin;
    }
    found.after_pause = self->doubts[seed].after_pause;
    return found;
}

/* Whether doubts that lie behind the stream are a new run, and not stragglers of this one. */
static bool is_new_run(const faction *group) {
    const int *findings = group->findings;
    return findings[CHL_CONFLICT] >= (group->from_origin ? 2 : CONTINUES) ||
           findings[CHL_LATE] >= CHL_DOUBTS / 2 ||
           (group->from_origin && group->after_pause && findings[CHL_ECHO] >= 2) ||
           ((group->from_origin || group->after_pause) && findings[CHL_ECHO] >= CONVINCING);
}

static bool follow(chl_sequencer *self, const faction *group) {
    const chl_piece *piece = &self->doubts[group->earliest].piece;
    if (self->begun) {
        const chl_located at = locate(self, piece);
        const chl_finding finding = judge(self, &at, true);
        const int64_t jump = chl_max(0, at.position - self->assembly->head);
        const bool ahead = finding == CHL_FITS || finding == CHL_AHEAD;
        const bool exact = at.fit == CHL_FIT_EXACT && jump <= self->credit;
        if (group->size == 1 ? !ahead || !exact || jump > LAST_JUMP * piece->length
                             : !ahead && !is_new_run(group))
            return false;
        self->restarting = !ahead || (finding == CHL_AHEAD && !exact);
        if (self->restarting) {
            const int64_t padding =
                chl_modulo(-self->assembly->head, self->assembly->form->frame_units);
            if (!(self->restarting = padding <= self->credit))
                return false;
            self->credit -= padding;
        } else if (jump) {
            self->credit -= jump;
            self->leader = self->tops[piece->lane] = at;
            self->assembly->head = at.position;
        }
    } else {
        self->restarting =
            group->size > 1 || (!self->wild && self->waiting <= 2 && chl_piece_is_plausible(piece));
        if (!self->restarting)
            return false;
    }
    if (self->restarting)
        self->leader.piece = *piece;
    for (int i = 0; i < self->waiting; i++)
        self->doubts[i].trusted = group->members >> i & 1;
    /* All are judged again, before any that were still to be. */
    int count = self->waiting;
    for (int i = self->next; i < self->count; i++)
        swap_doubts(self, count++, i);
    self->count = count;
    self->waiting = self->next = 0;
    self->moved = false;
    return true;
}

/* Follows the first faction that is large enough and makes sense. */
static bool decide(chl_sequencer *self, int fewest) {
    const int sizes[] = {CONVINCING, 2, 1};
    self->undecided = false;
    for (size_t pass = 0; pass < CHL_COUNT(sizes) && sizes[pass] >= fewest && self->moved; pass++)
        for (int seed = 0; seed + sizes[pass] <= self->waiting; seed++) {
            const faction group = gather(self, seed);
            if (group.size >= sizes[pass] && group.current && follow(self, &group))
                return true;
        }
    return false;
}

static bool begin_run(chl_sequencer *self) {
    chl_assembly *assembly = self->assembly;
    const chl_form *form = assembly->form;
    if (!chl_assembly_seal(assembly, form->frame_units))
        return false;
    const chl_piece *piece = &self->leader.piece;
    if (!self->begun)
        self->start = *piece;
    else
        chl_marks_add(
            assembly->marks,
            (chl_mark){CHL_MARK_RESTART, -1,
                       assembly->head / form->group_units * form->group_rows * form->columns, 0});
    self->restarts += self->begun;
    const bool counted = piece->placing == CHL_PLACE_BY_BYTES;
    self->begin = assembly->head;
    self->origin =
        self->begin - (counted ? chl_modulo(-(int64_t)piece->stamp, form->frame_units) : 0);
    memset(self->tops, 0, sizeof self->tops);
    self->leader.position = self->origin;
    self->leader.index = 0;
    self->remembered = 0;
    self->begun = true;
    self->restarting = false;
    return true;
}

/* A new run that catches up with a short old one has pieces that fit both. */
static bool continues_doubts(const chl_sequencer *self, const chl_piece *piece) {
    if (self->waiting < 2 || self->doubts[self->waiting - 1].placed != self->placed)
        return false;
    const chl_doubt *last = &self->doubts[self->waiting - 1];
    return last->finding != CHL_AHEAD &&
           llabs(chl_piece_stride(self->clock, &last->piece, piece).packets) <= CONTINUES;
}

static void set_aside(chl_sequencer *self, chl_doubt *doubt) {
    doubt->placed = self->placed;
    doubt->trusted = false;
    self->undecided = true;
    if (doubt != &self->offered) {
        swap_doubts(self, self->waiting++, self->next++);
        return;
    }
    chl_doubt *copy = &self->doubts[self->waiting++];
    doubt->store = copy->store;
    doubt->piece.data = memcpy(copy->store, doubt->piece.data, chl_piece_bytes(&doubt->piece));
    *copy = *doubt;
    self->has_offer = false;
}

/* Returns whether the piece has been placed. */
static bool consider(chl_sequencer *self, chl_doubt *doubt) {
    const chl_piece *piece = &doubt->piece;
    if (piece->placing == CHL_PLACE_BY_ARRIVAL) {
        chl_located at = locate(self, piece);
        const chl_lane *lane = &self->assembly->lanes[piece->lane];
        at.position = chl_max(at.position, chl_max(lane->floor, lane->filled));
        self->assembly->longest = chl_max(self->assembly->longest, piece->length);
        chl_assembly_give_up(self->assembly, piece->lane, at.position);
        if (!self->placed)
            self->start = *piece;
        return place(self, &at);
    }
    doubt->finding = CHL_AHEAD;
    if (self->begun) {
        const chl_located at = locate(self, piece);
        doubt->finding = judge(self, &at, doubt->trusted);
        if (doubt->finding == CHL_FITS)
            return !(continues_doubts(self, piece) && decide(self, 2)) && place(self, &at);
        doubt->at_origin = at.position <= self->origin;
        doubt->near =
            at.fit != CHL_FIT_WRONG && at.position >= self->origin - reach_of(self, piece);
    }
    set_aside(self, doubt);
    return false;
}

void chl_sequencer_offer(chl_sequencer *self, const chl_piece *piece) {
    const double interval_s = piece->time_s - self->last_s;
    self->offered = (chl_doubt){
        .piece = *piece, .after_pause = interval_s > fmax(PAUSE_S, PAUSE_RATIO * self->interval_s)};
    self->has_offer = true;
    self->interval_s = self->last_s ? interval_s : 0;
    self->last_s = piece->time_s;
    self->credit = chl_min(self->max_credit, self->credit + EARNING * piece->length);
}

bool chl_sequencer_work(chl_sequencer *self) {
    if (self->restarting) {
        begin_run(self);
    } else if (self->next < self->count) {
        const bool placed = consider(self, &self->doubts[self->next]);
        self->next += placed;
    } else if (self->waiting == CHL_DOUBTS) {
        /* While any of the old stream still comes, the doubts are another sender's. */
        if (self->doubts[CHL_DOUBTS / 2].placed != self->placed || !decide(self, CONVINCING))
            drop_doubts(self, CHL_DOUBTS / 4);
    } else if (self->has_offer) {
        if (consider(self, &self->offered))
            self->has_offer = false;
    } else {
        return false;
    }
    return true;
}

void chl_sequencer_hurry(chl_sequencer *self, double before_s) {
    for (int i = 0; i < self->waiting && self->undecided; i++)
        if (self->doubts[i].placed == self->placed && self->doubts[i].piece.time_s <= before_s)
            decide(self, 2);
}

void chl_sequencer_expire(chl_sequencer *self, double now_s, double before_s) {
    if (chl_assembly_filled(self->assembly) >= self->stalled_at) {
        self->stalled_at = self->assembly->head;
        self->stalled_s = now_s;
    } else if (self->stalled_s <= before_s) {
        chl_assembly_give_up(self->assembly, -1, self->stalled_at);
    }
}

bool chl_sequencer_settle(chl_sequencer *self) {
    if (decide(self, 1))
        return true;
    drop_doubts(self, self->waiting);
    return false;
}

void chl_sequencer_close(chl_sequencer *self) {
    chl_free(self->stores);
}
