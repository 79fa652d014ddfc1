#include "io/sequencer.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <stdlib.h>
#include <string.h>

/* In packets: */
#define DOUBT_LIFE 16 /* a doubt is dropped when this many have fitted since it came */
#define OUTRUN 16     /* a lone one that is this far ahead, after this many more came, is wild */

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
    return chl_opening_open(&self->opening, form, &assembly->limits, error);
}

/* How far from the stream a piece is still taken for part of it. */
static int64_t reach_of(const chl_sequencer *self, const chl_piece *piece) {
    return chl_max(self->assembly->limits.reorder, CHL_DOUBTS) *
           chl_max(self->assembly->longest, piece->length);
}

static chl_located locate(const chl_sequencer *self, const chl_piece *piece) {
    const chl_located *top = &self->fronts[piece->lane].top;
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

static chl_finding judge(const chl_sequencer *self, const chl_located *at, bool trusted) {
    const int64_t end = at->position + at->piece.length, jump = at->position - self->assembly->head;
    if (at->position < self->origin)
        return end <= self->origin && at->fit == CHL_FIT_EXACT &&
                       at->position >= self->origin - reach_of(self, &at->piece)
                   ? CHL_LATE
                   : CHL_CONFLICT;
    if (end > self->begin && !chl_assembly_is_vacant(self->assembly, at->piece.lane,
                                                     chl_max(at->position, self->begin), end))
        return chl_history_recall(&self->history, &at->piece, at->position);
    if (end <= self->begin) { /* it is to be skipped, but only once */
        const chl_finding finding = chl_history_recall(&self->history, &at->piece, at->position);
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
    chl_history_add(&self->history, piece, at->position);
    chl_front *front = &self->fronts[piece->lane];
    if (front->top.piece.length && at->position < front->top.position) {
        self->reordered++;
        if (!front->second.piece.length || at->position > front->second.position) {
            front->second = *at;
            front->followers++;
        }
    } else {
        front->second = front->top;
        front->top = *at;
        front->followers = 0;
    }
    if (at->position > self->leader.position)
        self->leader = *at;
    self->placed++;
    self->strays = 0;
    self->moved = true;
    drop_doubts(self, 0);
    return true;
}

/* A piece that was placed as an early one is wild after all, if the stream never came near it. */
static void withdraw_outrunners(chl_sequencer *self) {
    for (int lane = 0; lane < self->assembly->form->lanes; lane++) {
        chl_front *front = &self->fronts[lane];
        if (front->followers < OUTRUN || front->top.index - front->second.index <= OUTRUN)
            continue;
        const chl_located *leader = &front->second;
        int64_t head = chl_max(self->begin, leader->position + leader->piece.length);
        for (int other = 0; other < self->assembly->form->lanes; other++) {
            const chl_located *top = &self->fronts[other].top;
            if (other == lane || !top->piece.length)
                continue;
            head = chl_max(head, top->position + top->piece.length);
            leader = top->position > leader->position ? top : leader;
        }
        if (!chl_assembly_withdraw(self->assembly, lane, front->top.position, head))
            continue;
        self->leader = *leader;
        self->stalled_at = chl_min(self->stalled_at, head);
        self->reordered -= front->followers;
        self->placed--;
        self->wild++;
        for (int i = 0; i < self->waiting; i++)
            self->doubts[i].placed--;
        *front = (chl_front){.top = front->second};
    }
}

/* Whether a run that starts with this piece is known to have begun at a byte count of 0. */
static bool counts_from_zero(const chl_sequencer *self, const chl_piece *piece) {
    return piece->placing == CHL_PLACE_BY_BYTES && (int64_t)piece->stamp <= self->credit &&
           (chl_piece_is_early(piece) ||
            (self->armed && !self->begun && chl_piece_is_plausible(piece)));
}

static bool follow(chl_sequencer *self, const chl_faction *group) {
    const chl_piece *piece = &self->doubts[group->earliest].piece;
    if (self->begun) {
        const chl_located at = locate(self, piece);
        const chl_finding finding = judge(self, &at, true);
        const int64_t jump = chl_max(0, at.position - self->assembly->head);
        const bool ahead = finding == CHL_FITS || finding == CHL_AHEAD;
        const bool exact = at.fit == CHL_FIT_EXACT && jump <= self->credit;
        /* One packet cannot prove a gap, unless the kernel saw it too. */
        if (ahead ? group->size == 1 && !(exact && piece->after_drop)
                  : !chl_faction_is_new_run(group, self->history.count))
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
            self->leader = at;
            self->fronts[piece->lane] = (chl_front){.top = at};
            self->assembly->head = at.position;
        }
    } else {
        self->restarting =
            group->size > 1 || (!self->wild && self->waiting <= 2 && chl_piece_is_plausible(piece));
        if (!self->restarting)
            return false;
    }
    if (self->restarting) {
        withdraw_outrunners(self);
        self->first = *piece;
        self->holding = piece->placing != CHL_PLACE_BY_COUNT && !counts_from_zero(self, piece);
    }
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
    const int sizes[] = {CHL_CONVINCING, 2, 1};
    self->undecided = false;
    for (size_t pass = 0; pass < CHL_COUNT(sizes) && sizes[pass] >= fewest && self->moved; pass++)
        for (int seed = 0; seed < self->waiting; seed++) {
            /* A stream's first few packets may be followed by a long gap. */
            const chl_leeway leeway = {self->clock, reach_of(self, &self->doubts[seed].piece),
                                       self->begun ? 0 : self->credit};
            const chl_faction group =
                chl_faction_gather(self->doubts, self->waiting, seed, &leeway);
            /* No piece may have fitted since the last of them came. */
            if (group.size + group.begins_anew >= sizes[pass] &&
                self->doubts[group.latest].placed == self->placed && follow(self, &group))
                return true;
        }
    return false;
}

static chl_prospect prospect_of(const chl_sequencer *self) {
    return (chl_prospect){self->doubts + self->next,
                          self->count - self->next,
                          &self->first,
                          {self->clock, reach_of(self, &self->first), 0}};
}

/* Returns false if it needs another piece. */
static bool hold(chl_sequencer *self) {
    const chl_prospect run = prospect_of(self);
    const bool over = chl_opening_is_over(&self->opening, &run);
    if (!over && !self->has_offer)
        return false;
    self->holding = !over && chl_opening_hold(&self->opening, &self->offered);
    if (self->holding)
        self->has_offer = false;
    return true;
}

static bool begin_run(chl_sequencer *self) {
    chl_assembly *assembly = self->assembly;
    const chl_form *form = assembly->form;
    if (!chl_assembly_seal(assembly, form->frame_units))
        return false;
    const chl_prospect run = prospect_of(self);
    const chl_piece *piece = self->first.placing == CHL_PLACE_BY_COUNT
                                 ? &self->first
                                 : chl_opening_earliest(&self->opening, &run);
    if (!self->begun)
        self->start = *piece;
    else
        chl_marks_add(
            assembly->marks,
            (chl_mark){CHL_MARK_RESTART, -1,
                       assembly->head / form->group_units * form->group_rows * form->columns, 0});
    self->restarts += self->begun;
    self->origin = self->begin = assembly->head;
    self->leader = (chl_located){*piece, self->origin, 0, CHL_FIT_EXACT};
    if (counts_from_zero(self, piece)) { /* what lies before it is a hole like any other */
        self->leader.position += (int64_t)piece->stamp;
        self->leader.index = piece->counter - 1;
        self->credit -= (int64_t)piece->stamp;
        chl_assembly_expect(assembly, self->leader.position);
    } else if (piece->placing == CHL_PLACE_BY_BYTES) {
        const int64_t skip = chl_modulo(-(int64_t)piece->stamp, form->frame_units);
        self->leader.position = self->origin -= skip;
        if (!self->begun)
            self->start_count = (int64_t)piece->stamp + skip;
    }
    memset(self->fronts, 0, sizeof self->fronts);
    self->history.count = 0;
    self->begun = true;
    self->restarting = false;
    return true;
}

/* A new run that catches up with a short old one has pieces that fit both. */
static bool continues_doubts(const chl_sequencer *self, const chl_piece *piece) {
    if (!self->waiting || self->doubts[self->waiting - 1].placed != self->placed)
        return false;
    const chl_doubt *last = &self->doubts[self->waiting - 1];
    return (self->waiting > 1 || chl_doubt_begins_anew(last)) && last->finding != CHL_AHEAD &&
           llabs(chl_piece_stride(self->clock, &last->piece, piece).packets) <= CHL_CONTINUES;
}

static void set_aside(chl_sequencer *self, chl_doubt *doubt) {
    doubt->placed = self->placed;
    doubt->trusted = false;
    self->undecided = true;
    if (self->next < self->count) {
        swap_doubts(self, self->waiting++, self->next++);
        return;
    }
    chl_doubt *copy = &self->doubts[self->waiting++];
    doubt->store = copy->store;
    doubt->piece.data = memcpy(copy->store, doubt->piece.data, chl_piece_bytes(&doubt->piece));
    *copy = *doubt;
    if (doubt == &self->offered)
        self->has_offer = false;
    else
        self->opening.next++;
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
        doubt->at_origin = at.position <= self->origin || chl_piece_is_early(piece);
        doubt->at_top = at.position >= self->fronts[piece->lane].top.position;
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
    if (self->holding)
        return hold(self);
    if (self->restarting) {
        begin_run(self);
    } else if (self->next < self->count) {
        const bool placed = consider(self, &self->doubts[self->next]);
        self->next += placed;
    } else if (self->waiting == CHL_DOUBTS) {
        /* While any of the old stream still comes, the doubts are another sender's. */
        if (self->doubts[CHL_DOUBTS / 2].placed != self->placed || !decide(self, CHL_CONVINCING))
            drop_doubts(self, CHL_DOUBTS / 4);
    } else if (self->opening.next < self->opening.count) {
        const bool placed = consider(self, &self->opening.held[self->opening.next]);
        self->opening.next += placed;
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
    if (self->holding && self->first.time_s <= before_s)
        self->holding = false;
}

void chl_sequencer_expire(chl_sequencer *self, double now_s, double before_s) {
    if (chl_assembly_filled(self->assembly) >= self->stalled_at) {
        self->stalled_at = self->assembly->head;
        self->stalled_s = now_s;
    } else if (self->stalled_s <= before_s) {
        withdraw_outrunners(self);
        chl_assembly_give_up(self->assembly, -1, self->stalled_at);
    }
}

bool chl_sequencer_settle(chl_sequencer *self) {
    if (self->holding || decide(self, 1)) {
        self->holding = false;
        return true;
    }
    drop_doubts(self, self->waiting);
    withdraw_outrunners(self);
    return false;
}

void chl_sequencer_close(chl_sequencer *self) {
    chl_opening_close(&self->opening);
    chl_free(self->stores);
}
