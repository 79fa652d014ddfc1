#include "system_sim.h"

#include "check.h"
#include "core/numeric.h"

enum { THREADS = 32, DEPTH = 8, IN_FLIGHT = 4, CORES = 16, ENGINES = 16 };

typedef struct frame {
    int sequence, due;
    int firing; /* of its maker, which may still be on the GPU */
    int heard;  /* when word of it is at a wire's far end */
} frame;

typedef struct queue {
    frame frames[DEPTH];
    int count, held;
    /* Of a wire: */
    int sent, passed, freed;
    int credits, known; /* as the receiver has given them, and as the sender has heard */
    int news[DEPTH],
        moves[DEPTH]; /* when it hears of each further credit, and that a frame has gone */
} queue;

typedef struct firing {
    frame made;
    bool used, full;
    int awaited[SIM_LINKS]; /* for each input, how many firings its maker's stream must have run */
    int start, pieces, piece_left, known; /* on the GPU */
} firing;

typedef struct actor {
    const chl_system_step *step;
    bool ready, running, has_room;
    int begun, enqueued, executed, done;
    firing firings[IN_FLIGHT];
    int next;              /* frame of a source, or block of a reframer */
    int items, busy_items; /* of its loop: not handed out, and not finished */
    int turn;              /* when its stream last ran */
} actor;

typedef enum doing { ASLEEP, WAKING, LOOKING, WORKING, HELPING, JOINING, PACING, LEAVING } doing;

typedef struct thread {
    int group, own; /* the step that it alone serves, or -1 */
    int core;       /* that it is pinned to, or -1 */
    unsigned cores;
    doing doing;
    int step, left; /* ticks */
    int turn;       /* when it last ran */
    bool runs;
} thread;

typedef struct sim {
    const chl_system *system;
    uint64_t seed;
    bool worst;
    int now, thread_count;
    actor actors[SIM_STEPS];
    queue queues[SIM_LINKS];
    thread threads[THREADS];
    int engines[ENGINES]; /* the step whose piece each is running, or -1 */
    int stirred[THREADS]; /* when each group was last handed a frame on its own rank */
    system_play play;
} sim;

int draw(uint64_t *seed, int least, int most) {
    return least + (int)((random_signed(seed) + 1) / 2 * (most - least + 1));
}

static int up_to(sim *self, int least, double most) {
    return self->worst || most <= least || draw(&self->seed, 0, 2)
               ? (int)most
               : draw(&self->seed, least, (int)most);
}

static bool drives(const chl_system_link *link) {
    return link->coupling <= CHL_COUPLING_DROP;
}

static void pop(queue *line) {
    memmove(line->frames, line->frames + 1, (size_t)--line->count * sizeof(frame));
}

static int crossing(sim *self) {
    const chl_machine *machine = &self->system->machine;
    return self->now + up_to(self, 0, machine->link_latency_s + machine->timer_s);
}

/* The one wire of a send or a receive that a frame takes. */
static int wire_for(const sim *self, int step, int sequence) {
    const chl_system *system = self->system;
    int turn = sequence % (int)chl_max(chl_system_wires(system, step), 1), i = 0;
    while (!chl_system_is_wire(system, &system->links[i]) ||
           (system->links[i].from != step && system->links[i].to != step) || turn--)
        i++;
    return i;
}

/* Whether a step's next frame has nothing to do with a link. */
static bool passes_by(const sim *self, int index, int link) {
    return self->actors[index].step->role == CHL_ROLE_RECEIVE &&
           self->system->links[link].to == index &&
           link != wire_for(self, index, self->actors[index].begun);
}

static queue *input_of(sim *self, int step) {
    int i = 0;
    while (self->system->links[i].to != step)
        i++;
    return &self->queues[i];
}

/* Sends credits back, and frees the room before the send. */
static void serve_wire(sim *self, int index) {
    const chl_system *system = self->system;
    const chl_system_link *wire = &system->links[index];
    queue *line = &self->queues[index];
    int room = wire->depth;
    for (int i = 0; i < system->link_count && chl_system_wires(system, wire->to) == 1; i++)
        if (system->links[i].from == wire->to && system->links[i].coupling == CHL_COUPLING_BLOCK)
            room = (int)chl_min(room, system->links[i].depth - self->queues[i].held);
    for (; line->credits < line->passed + room; line->credits++)
        line->news[line->credits % DEPTH] = self->now ? crossing(self) : 0;
    while (line->known < line->credits && line->news[line->known % DEPTH] <= self->now)
        line->known++;
    const bool deals = chl_system_wires(system, wire->from) > 1;
    for (; line->freed < line->passed && line->moves[line->freed % DEPTH] <= self->now &&
           (deals || line->freed < line->known - wire->depth);
         line->freed++)
        input_of(self, wire->from)->held--;
}

static bool has_credit(sim *self, int send) {
    const queue *in = input_of(self, send),
                *wire = &self->queues[wire_for(self, send, in->frames->sequence)];
    return wire->sent < wire->known;
}

/* Also leaves out a frame that a join's other input has passed. */
static bool is_ready(sim *self, int index) {
    const actor *me = &self->actors[index];
    int newest = 0;
    for (int i = 0; i < self->system->link_count; i++) {
        const chl_system_link *link = &self->system->links[i];
        if (link->to == index && self->queues[i].count && !passes_by(self, index, i))
            newest = (int)chl_max(newest, self->queues[i].frames->sequence);
    }
    bool ready = me->begun - me->done < (me->step->on_gpu ? me->step->in_flight : 1);
    for (int i = 0; i < self->system->link_count; i++) {
        const chl_system_link *link = &self->system->links[i];
        queue *line = &self->queues[i];
        if (passes_by(self, index, i))
            continue;
        if (link->from == index && me->step->role == CHL_ROLE_SEND) {
            ready &= has_credit(self, index);
            continue;
        }
        ready &= link->to != index || line->frames->heard <= self->now;
        for (; link->to == index && line->count && line->frames->sequence < newest; line->held--)
            pop(line);
        if (link->to == index && link->coupling == CHL_COUPLING_EXACT)
            ready &= self->actors[link->from].done >= me->begun;
        ready &= link->to != index || !drives(link) || line->count;
        if (link->to == index && drives(link) && line->count && chl_system_step_in_turns(me->step))
            ready &= self->actors[link->from].done > line->frames->firing;
        ready &= link->from != index || link->coupling != CHL_COUPLING_BLOCK || me->has_room ||
                 line->held < link->depth;
    }
    return ready;
}

static firing *firing_of(actor *me, int number) {
    return &me->firings[number % IN_FLIGHT];
}

/* A reframer's input stays on its link until it is used up. */
static void take_inputs(sim *self, int index, firing *now) {
    actor *me = &self->actors[index];
    for (int i = 0; i < self->system->link_count; i++) {
        const chl_system_link *link = &self->system->links[i];
        queue *line = &self->queues[i];
        if (link->to == index && !drives(link))
            now->awaited[i] = self->actors[link->from].enqueued;
        if (link->to != index || !drives(link) || passes_by(self, index, i))
            continue;
        now->awaited[i] = line->frames->firing + 1;
        now->made.sequence = line->frames->sequence;
        now->made.due = (int)chl_max(now->made.due, line->frames->due);
        if (me->step->role == CHL_ROLE_REFRAME) {
            const int rows = (int)self->system->steps[link->from].period_s;
            const int have = (line->frames->sequence + 1) * rows;
            const int end = (me->next + 1) * (int)me->step->period_s;
            now->used = have <= end;
            now->full = have >= end;
            now->made = (frame){me->next, now->made.due - (have - end), 0, 0};
            me->next += now->full;
        }
        if (now->used)
            pop(line);
    }
}

static bool waits_first(const chl_system_step *step) {
    return step->live || step->punctual;
}

static void begin(sim *self, thread *worker, int index) {
    actor *me = &self->actors[index];
    const chl_system_step *step = me->step;
    firing *now = firing_of(me, me->begun);
    *now = (firing){.used = true, .full = true};
    if (step->role == CHL_ROLE_SOURCE) {
        now->made = (frame){me->next, (me->next + 1) * (int)step->period_s + step->batch, 0, 0};
        now->made.due += step->live * (5 * index + 3); /* on a clock of its own */
        now->made.due = step->period_s > 0 ? now->made.due : self->now;
        me->next++;
    }
    take_inputs(self, index, now);
    now->made.firing = me->begun++;
    for (int i = 0; i < self->system->link_count; i++) {
        const chl_system_link *link = &self->system->links[i];
        self->queues[i].held +=
            link->from == index && link->coupling == CHL_COUPLING_BLOCK && !me->has_room;
    }
    me->has_room = !now->full;
    me->ready = false;
    me->running = true;
    worker->step = index;
    worker->doing = waits_first(step) ? PACING : WORKING;
    const bool loops = step->cost.serial_s > 0;
    me->items = me->busy_items = loops ? step->cost.pieces : 0;
    const double turns_s = chl_system_step_in_turns(step) ? step->cost.gpu_s : 0;
    worker->left =
        loops ? 0 : up_to(self, 1, step->cost.host_s + turns_s + self->system->machine.handoff_s);
    if (waits_first(step))
        worker->left = now->made.due - self->now + up_to(self, 0, step->jitter_s) +
                       up_to(self, 0, step->punctual * self->system->machine.timer_s);
}

static void hand_on(sim *self, int index, const firing *now) {
    for (int i = 0; i < self->system->link_count; i++) {
        const chl_system_link *link = &self->system->links[i];
        queue *line = &self->queues[i];
        if (link->from != index || !drives(link) || !now->full)
            continue;
        if (now->made.sequence % chl_max(self->system->steps[link->to].every, 1)) {
            line->held -= link->coupling == CHL_COUPLING_BLOCK;
            continue;
        }
        if (link->coupling == CHL_COUPLING_DROP && line->held == link->depth) {
            self->play.dropped[i] = true;
            continue;
        }
        line->held += link->coupling == CHL_COUPLING_DROP;
        line->frames[line->count++] = now->made;
        self->stirred[self->system->steps[link->to].group] = self->now;
    }
}

static void complete(sim *self, int index) {
    actor *me = &self->actors[index];
    const firing *now = firing_of(me, me->done++);
    const chl_role role = me->step->role;
    queue *wire =
        role < CHL_ROLE_SEND ? NULL : &self->queues[wire_for(self, index, now->made.sequence)];
    if (role == CHL_ROLE_SEND) {
        wire->sent++;
        wire->frames[wire->count] = now->made;
        wire->frames[wire->count++].heard = crossing(self);
    } else if (!me->step->on_gpu || role == CHL_ROLE_DOWNLOAD) {
        hand_on(self, index, now);
    }
    if (role == CHL_ROLE_RECEIVE)
        wire->moves[wire->passed++ % DEPTH] = crossing(self);
    for (int i = 0; i < self->system->link_count && !wire; i++) {
        const chl_system_link *link = &self->system->links[i];
        self->queues[i].held -= link->to == index && drives(link) && now->used;
    }
    if (now->full)
        self->play.latest[index] =
            (int)chl_max(self->play.latest[index], self->now - now->made.due);
}

static void end_firing(sim *self, thread *worker) {
    actor *me = &self->actors[worker->step];
    firing *now = firing_of(me, me->begun - 1);
    if (me->step->role == CHL_ROLE_SOURCE && !waits_first(me->step) && worker->doing != LEAVING) {
        const int until = now->made.due + up_to(self, 0, me->step->jitter_s) +
                          up_to(self, 0, self->system->machine.timer_s);
        worker->doing = PACING;
        worker->left = until - self->now;
        return;
    }
    worker->doing = LOOKING;
    me->running = false;
    if (!me->step->on_gpu) {
        complete(self, worker->step);
        return;
    }
    now->start = self->now + up_to(self, 0, self->system->machine.dispatch_s);
    now->pieces = me->step->cost.pieces;
    me->enqueued++;
    if (me->step->role != CHL_ROLE_DOWNLOAD)
        hand_on(self, worker->step, now);
}

static bool serves(const thread *worker, const actor *me, int index) {
    return worker->own >= 0 ? worker->own == index
                            : me->step->group == worker->group && !me->step->own_thread;
}

/* Completes what the GPU has finished for a group that polls, or with -1 for all others. */
static void notice(sim *self, int group) {
    for (int i = 0; i < self->system->step_count; i++) {
        actor *me = &self->actors[i];
        const bool polled = chl_system_group_polls(&self->system->groups[me->step->group]);
        while ((polled ? me->step->group : -1) == group && me->done < me->executed &&
               firing_of(me, me->done)->known <= self->now)
            complete(self, i);
    }
}

static void settle(sim *self) {
    for (int i = 0; i < self->system->link_count; i++)
        if (chl_system_is_wire(self->system, &self->system->links[i]))
            serve_wire(self, i);
    for (int i = 0; i < self->system->step_count; i++) {
        actor *me = &self->actors[i];
        me->ready = me->ready || (!me->running && is_ready(self, i));
    }
}

static void look(sim *self, thread *worker) {
    if (worker->own < 0 && self->system->machine.sms) {
        notice(self, worker->group);
        settle(self);
    }
    int best = -1;
    for (int i = 0; i < self->system->step_count; i++) {
        const actor *me = &self->actors[i];
        if (((me->ready && serves(worker, me, i)) ||
             (me->items && worker->own < 0 && me->step->group == worker->group)) &&
            (best < 0 || me->step->rank >= self->actors[best].step->rank))
            best = i;
    }
    if (best < 0) {
        const bool spins = worker->own < 0 && self->system->groups[worker->group].spin;
        worker->doing = spins ? LOOKING : ASLEEP;
    } else if (self->actors[best].ready) {
        begin(self, worker, best);
    } else {
        worker->doing = HELPING;
        worker->step = best;
        self->actors[best].items--;
        worker->left = up_to(self, 1, self->actors[best].step->cost.piece_s);
    }
}

/* What a thread does in no time. Returns whether it did anything. */
static bool react(sim *self, thread *worker) {
    actor *me = &self->actors[worker->step];
    const doing was = worker->doing;
    if (worker->left > 0 || was == ASLEEP)
        return false;
    if (was == WAKING || was == HELPING) {
        worker->doing = LOOKING;
    } else if (was == PACING) {
        worker->doing = waits_first(me->step) ? WORKING : LEAVING;
        worker->left = waits_first(me->step) ? up_to(self, 1, me->step->cost.host_s)
                                             : (int)self->system->machine.handoff_s;
    } else if (was == LOOKING) {
        if (worker->runs)
            look(self, worker);
    } else if (was == WORKING && me->items) {
        me->items--;
        worker->left = up_to(self, 1, me->step->cost.piece_s);
        return true;
    } else if (me->busy_items) {
        worker->doing = JOINING;
    } else {
        end_firing(self, worker);
    }
    return worker->doing != was;
}

/* Wakes a thread for each ready actor that no other will come to, or all for an open loop. */
static void call(sim *self, thread *worker) {
    int wanted = 0;
    for (int i = 0; i < self->system->step_count; i++) {
        const actor *me = &self->actors[i];
        wanted += me->ready && serves(worker, me, i);
        wanted += me->items && worker->own < 0 && me->step->group == worker->group ? THREADS : 0;
    }
    for (const thread *other = self->threads; other < self->threads + self->thread_count; other++)
        wanted -= other->group == worker->group && other->own == worker->own &&
                  (other->doing == WAKING || other->doing == LOOKING);
    if (wanted > 0) {
        worker->doing = WAKING;
        /* A courier that finds something by polling is awake already. */
        const bool polls =
            self->system->groups[worker->group].courier && self->stirred[worker->group] < self->now;
        worker->left = polls ? 0 : up_to(self, 0, self->system->machine.wake_s);
    }
}

static void react_all(sim *self) {
    for (bool again = true; again;) {
        again = false;
        settle(self);
        for (thread *at = self->threads; at < self->threads + self->thread_count; at++) {
            if (at->doing == ASLEEP)
                call(self, at);
            for (; react(self, at); again = true)
                settle(self);
        }
    }
}

static bool wants_core(const thread *worker) {
    return worker->doing == LOOKING || worker->doing == WORKING || worker->doing == HELPING ||
           worker->doing == LEAVING;
}

static int urgency(const sim *self, const thread *worker) {
    int level = 2;
    if (worker->own >= 0) {
        const chl_system_step *own = self->actors[worker->own].step;
        level = own->role == CHL_ROLE_SOURCE && own->period_s > 0;
    }
    return self->system->groups[worker->group].realtime * level * (1 << 20) - worker->turn;
}

/* Gives one of the `*vacant` cores to the thread that has waited longest. */
static bool place_next(sim *self, unsigned *vacant) {
    thread *best = NULL;
    unsigned claimed = 0;
    for (thread *at = self->threads; at < self->threads + self->thread_count; at++) {
        if (at->runs || !wants_core(at) || !(at->cores & *vacant))
            continue;
        claimed |= at->core >= 0 ? at->cores : 0;
        best = !best || urgency(self, at) > urgency(self, best) ? at : best;
    }
    if (!best)
        return false;
    unsigned choice = best->cores & *vacant;
    choice = choice & ~claimed ? choice & ~claimed : choice;
    best->runs = true;
    react_all(self);
    if (wants_core(best))
        *vacant &= ~(choice & -choice);
    else
        best->runs = false;
    return true;
}

static void run_threads(sim *self) {
    thread *const end = self->threads + self->thread_count;
    react_all(self);
    for (thread *at = self->threads; at < end; at++)
        at->runs = false;
    for (unsigned vacant = ~0U; place_next(self, &vacant);)
        continue;
    for (thread *at = self->threads; at < end; at++) {
        actor *me = &self->actors[at->step];
        at->runs &= wants_core(at);
        if (at->runs)
            at->turn = self->now * THREADS + (int)(at - self->threads);
        if ((at->runs || !wants_core(at)) && at->left > 0 && !--at->left && me->busy_items &&
            (at->doing == WORKING || at->doing == HELPING))
            me->busy_items--;
    }
}

static int engine_of(const sim *self, const chl_system_step *step) {
    if (step->role == CHL_ROLE_UPLOAD || step->role == CHL_ROLE_DOWNLOAD)
        return step->role == CHL_ROLE_UPLOAD;
    return self->system->groups[step->group].sms ? 3 + step->group : 2;
}

static bool can_run(sim *self, int index) {
    actor *me = &self->actors[index];
    const firing *now = firing_of(me, me->executed);
    bool can = me->executed < me->enqueued && now->start <= self->now;
    for (int i = 0; i < self->system->link_count; i++) {
        const chl_system_link *link = &self->system->links[i];
        const actor *from = &self->actors[link->from];
        can &= link->to != index || !from->step->on_gpu || from->executed >= now->awaited[i];
    }
    return can;
}

static int stream_urgency(const sim *self, const actor *me, int engine) {
    return (engine > 1) * self->system->groups[me->step->group].gpu_priority * (1 << 20) - me->turn;
}

/* Each engine runs one piece at a time, of the streams in turn. */
static void run_gpu(sim *self) {
    int chosen[ENGINES];
    memcpy(chosen, self->engines, sizeof chosen);
    for (int i = 0; i < self->system->step_count; i++) {
        const int engine = engine_of(self, self->actors[i].step);
        if (self->engines[engine] < 0 && can_run(self, i) &&
            (chosen[engine] < 0 || stream_urgency(self, &self->actors[i], engine) >
                                       stream_urgency(self, &self->actors[chosen[engine]], engine)))
            chosen[engine] = i;
    }
    for (int engine = 0; engine < ENGINES; engine++) {
        if (chosen[engine] < 0)
            continue;
        actor *me = &self->actors[chosen[engine]];
        firing *now = firing_of(me, me->executed);
        if (self->engines[engine] < 0)
            now->piece_left = up_to(self, 1, me->step->cost.piece_s);
        me->turn = self->now + 1;
        self->engines[engine] = --now->piece_left ? chosen[engine] : -1;
        if (now->piece_left || --now->pieces)
            continue;
        now->known = self->now + 1 + up_to(self, 0, self->system->machine.notice_s);
        me->executed++;
    }
}

static void add_threads(sim *self) {
    const chl_system *system = self->system;
    unsigned owned[CHL_SYSTEM_MAX_GROUPS] = {0}, spare = (1U << system->machine.cores) - 1;
    int core = 0;
    for (int i = 0; i < system->group_count; i++)
        for (int worker = 0; worker < system->groups[i].workers; worker++) {
            const bool pinned = system->groups[i].pinned;
            self->threads[self->thread_count++] =
                (thread){i, -1, pinned ? core : -1, pinned ? 1U << core : 0, .doing = LOOKING};
            owned[i] |= pinned ? 1U << core++ : 0;
        }
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].own_thread)
            self->threads[self->thread_count++] = (thread){
                system->steps[i].group, i, -1, owned[system->steps[i].group], .doing = LOOKING};
    if (core < system->machine.cores)
        spare &= ~0U << core;
    for (thread *at = self->threads; at < self->threads + self->thread_count; at++)
        at->cores = at->cores ? at->cores : spare;
}

system_play play_system(const chl_system *system, int ticks, bool worst, uint64_t seed) {
    sim self = {.system = system, .seed = seed, .worst = worst};
    for (int i = 0; i < SIM_STEPS; i++) {
        self.actors[i].step = &system->steps[i];
        self.play.latest[i] = -1;
    }
    memset(self.engines, -1, sizeof self.engines);
    add_threads(&self);
    for (; self.now < ticks; self.now++) {
        notice(&self, -1);
        run_threads(&self);
        if (system->machine.sms)
            run_gpu(&self);
    }
    return self.play;
}
