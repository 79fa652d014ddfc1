#include "system_models.h"

#include "core/numeric.h"
#include "system_sim.h"

chl_system model;

void start_model(int cores) {
    model.machine = (chl_machine){.cores = cores, .realtime = true, .slice_s = 1};
    model.pipeline_count = 1;
    model.group_count = model.step_count = model.link_count = 0;
}

int add_group(int workers) {
    model.groups[model.group_count] =
        (chl_system_group){.pipeline = model.pipeline_count - 1, .workers = workers};
    return model.group_count++;
}

void add_link(int from, int to, chl_coupling coupling, int depth) {
    model.links[model.link_count++] = (chl_system_link){from, to, coupling, depth};
}

int add_source(int in_group, double period) {
    model.steps[model.step_count] =
        (chl_system_step){.group = in_group, .own_thread = true, .batch = 1, .period_s = period};
    return model.step_count++;
}

int add_stage(int after, int in_group, double cost) {
    model.steps[model.step_count] = (chl_system_step){.group = in_group,
                                                      .role = CHL_ROLE_COMPUTE,
                                                      .timed = true,
                                                      .batch = 1,
                                                      .in_flight = 4,
                                                      .period_s = model.steps[after].period_s,
                                                      .cost.host_s = cost};
    add_link(after, model.step_count, CHL_COUPLING_BLOCK, 4);
    return model.step_count++;
}

int move_to_gpu(int step, chl_role role, int pieces, double piece) {
    model.machine.sms = 128;
    model.machine.sm_step = 8;
    model.steps[step].on_gpu = true;
    model.steps[step].role = role;
    model.steps[step].cost =
        (chl_step_cost){model.steps[step].cost.host_s, 0, pieces * piece, piece, pieces};
    return step;
}

static bool one_in(uint64_t *seed, int count) {
    return !draw(seed, 0, count - 1);
}

static void draw_loop(uint64_t *seed, chl_system_step *step) {
    const int items = draw(seed, 2, 4), each = draw(seed, 1, 2);
    step->cost = (chl_step_cost){.serial_s = items * each, .piece_s = each, .pieces = items};
}

/* What a profile would find, with the cores that its threads have. */
static void time_loop(chl_system_step *step, int spare) {
    const chl_system_group *home = &model.groups[step->group];
    const int threads = home->workers + step->own_thread;
    const int cores = home->pinned ? home->workers : spare ? spare : model.machine.cores;
    chl_step_cost *cost = &step->cost;
    const int64_t rounds = chl_ceil_div(cost->pieces, chl_min(threads, cores));
    cost->host_s = (double)rounds * cost->piece_s + (threads > 1) * model.machine.wake_s +
                   (threads > cores) * cost->piece_s;
}

static int draw_stage(uint64_t *seed, int after, int in_group, bool gpu, bool may_drop) {
    const chl_system_step *before = &model.steps[after];
    const bool there = before->on_gpu && before->role != CHL_ROLE_DOWNLOAD;
    const int made = add_stage(after, in_group, gpu ? 1 : draw(seed, 1, 6));
    chl_system_step *step = &model.steps[made];
    chl_system_link *link = &model.links[model.link_count - 1];
    link->depth = draw(seed, 1, 4);
    if (may_drop && one_in(seed, 6))
        link->coupling = CHL_COUPLING_DROP;
    step->rank = one_in(seed, 3) ? draw(seed, -1, 2) : 0;
    if (there || (gpu && one_in(seed, 2)))
        move_to_gpu(made,
                    !there            ? CHL_ROLE_UPLOAD
                    : one_in(seed, 2) ? CHL_ROLE_DOWNLOAD
                                      : CHL_ROLE_COMPUTE,
                    draw(seed, 1, 2), draw(seed, 1, 3));
    if (step->role == CHL_ROLE_COMPUTE && !may_drop && step->period_s > 0 && one_in(seed, 5)) {
        step->role = CHL_ROLE_REFRAME;
        step->period_s = floor(step->period_s * draw(seed, 2, 12) / 4);
        for (int block = 1; block <= before->period_s; block++)
            step->jitter_s = fmax(step->jitter_s, (double)chl_modulo(-block * (int)step->period_s,
                                                                     (int)before->period_s));
        step->cost.host_s = 1;
    } else if (!step->on_gpu) {
        step->own_thread = one_in(seed, 8);
        if (one_in(seed, 4))
            draw_loop(seed, step);
    }
    return made;
}

/* By blocking links, and through no reframer. */
static bool leads_to(int from, int to) {
    bool reached[SIM_STEPS] = {false};
    reached[from] = true;
    for (int step = from + 1; step <= to; step++)
        for (const chl_system_link *at = model.links; at < model.links + model.link_count; at++)
            reached[step] |= at->to == step && at->coupling == CHL_COUPLING_BLOCK &&
                             model.steps[step].role != CHL_ROLE_REFRAME && reached[at->from];
    return reached[to];
}

/* A join, a latest link or feedback, between two steps of one source's. */
static void draw_cross_link(uint64_t *seed, int first) {
    const int from = draw(seed, first, model.step_count - 1);
    const int to = draw(seed, first, model.step_count - 1);
    const chl_system_step *a = &model.steps[from], *b = &model.steps[to];
    const bool there = a->on_gpu && a->role != CHL_ROLE_DOWNLOAD;
    if (b->role != CHL_ROLE_COMPUTE || there != b->on_gpu || from == to)
        return;
    if (from < to && leads_to(first, from) && leads_to(first, to))
        add_link(from, to, CHL_COUPLING_BLOCK, draw(seed, 2, 4));
    else if (from < to)
        add_link(from, to, CHL_COUPLING_LATEST, 1);
    else if (leads_to(to, from))
        add_link(from, to, one_in(seed, 2) ? CHL_COUPLING_EXACT : CHL_COUPLING_LATEST, 1);
}

static void draw_pipeline(uint64_t *seed, int *spare, bool endless) {
    const int first_group = model.group_count;
    const bool gpu = one_in(seed, 3);
    for (int count = draw(seed, 1, 2); count--;) {
        chl_system_group *made = &model.groups[add_group(draw(seed, 1, 3))];
        made->pinned = made->workers <= *spare && one_in(seed, 2);
        *spare -= made->pinned * made->workers;
        made->spin = one_in(seed, made->pinned ? 4 : 10);
        made->realtime = !made->spin && one_in(seed, 10);
        made->sms = 8 * one_in(seed, 3);
        made->gpu_priority = draw(seed, 0, 1);
    }
    for (int sources = 1 + one_in(seed, 4); sources-- && model.step_count < SIM_STEPS - 6;) {
        const int first = add_source(draw(seed, first_group, model.group_count - 1),
                                     endless && !sources ? 0 : draw(seed, 8, 32));
        chl_system_step *radar = &model.steps[first];
        radar->live = radar->period_s > 0 && one_in(seed, 3);
        radar->cost.host_s = draw(seed, 1, 3);
        radar->jitter_s = one_in(seed, 3) ? draw(seed, 0, 20) : 0;
        if (!radar->live && one_in(seed, 5))
            draw_loop(seed, radar);
        else if (!radar->live && radar->period_s > 0)
            radar->punctual = (int)radar->period_s % 3 == 0;
        const bool may_drop = one_in(seed, 2);
        for (int count = draw(seed, 1, 5); count--;)
            draw_stage(seed,
                       draw(seed, (int)chl_max(first, model.step_count - 2), model.step_count - 1),
                       draw(seed, first_group, model.group_count - 1), gpu, may_drop);
        draw_cross_link(seed, first);
        draw_cross_link(seed, first);
    }
}

void draw_system(uint64_t *seed) {
    int spare = draw(seed, 1, 10);
    start_model(spare);
    model.machine.handoff_s = one_in(seed, 4);
    model.machine.wake_s = draw(seed, 0, 2);
    model.machine.timer_s = draw(seed, 0, 1);
    model.machine.dispatch_s = draw(seed, 0, 1);
    model.machine.notice_s = model.machine.poll_s = draw(seed, 0, 2);
    draw_pipeline(seed, &spare, false);
    if (one_in(seed, 3)) {
        model.pipeline_count++;
        draw_pipeline(seed, &spare, one_in(seed, 2));
    }
    for (int i = 0; i < model.step_count; i++)
        if (model.steps[i].cost.serial_s > 0)
            time_loop(&model.steps[i], spare);
}

/* Returns whether the steps after it can follow. */
static bool thin(int first, int every) {
    model.steps[first].every = every;
    for (int step = first; step < model.step_count; step++) {
        chl_system_step *own = &model.steps[step];
        for (const chl_system_link *at = model.links; at < model.links + model.link_count; at++) {
            const int given = chl_system_step_every(&model.steps[at->from]);
            const int had = chl_system_step_every(own);
            if (at->to == step && at->coupling <= CHL_COUPLING_DROP)
                own->every = had * given / (int)chl_gcd(had, given);
        }
        if (own->every > 1 && (own->role == CHL_ROLE_REFRAME || own->replicas > 1))
            return false;
    }
    return true;
}

/* The simulation's exact feedback counts firings, so both its ends must have as many. */
static bool can_be_played(void) {
    for (const chl_system_link *at = model.links; at < model.links + model.link_count; at++)
        if (at->coupling == CHL_COUPLING_EXACT && chl_system_step_every(&model.steps[at->from]) !=
                                                      chl_system_step_every(&model.steps[at->to]))
            return false;
    return true;
}

/* A thinned stage may take longer than a period. */
void draw_thinned(uint64_t *seed) {
    bool fits;
    do {
        (one_in(seed, 50) ? draw_ranks : draw_system)(seed);
        fits = true;
        for (int count = draw(seed, 1, 3); count--;) {
            const int index = draw(seed, 1, model.step_count - 1), every = draw(seed, 2, 4);
            chl_system_step *step = &model.steps[index];
            if (step->role != CHL_ROLE_COMPUTE || step->every > 1)
                continue;
            fits &= thin(index, every);
            if (!step->on_gpu && !(step->cost.serial_s > 0))
                step->cost.host_s *= draw(seed, 1, 2 * every);
        }
    } while (!fits || !can_be_played());
}

int add_courier(int rank) {
    chl_system_group *made = &model.groups[add_group(1)];
    made->process = rank;
    made->courier = true;
    return model.group_count - 1;
}

int add_carrier(int after, int courier, chl_role role, int depth) {
    chl_system_step *step = &model.steps[add_stage(after, courier, 0)];
    step->role = role;
    step->timed = false;
    model.links[model.link_count - 1].depth = depth;
    return model.step_count - 1;
}

/* Rank r has the workers of group 2 r, and the courier of the next. */
static int draw_work(uint64_t *seed, int after, int rank, int depth, int longest) {
    const int made = add_stage(after, 2 * rank, draw(seed, 1, longest));
    model.steps[made].rank = draw(seed, 0, 1);
    model.links[model.link_count - 1].depth = depth;
    return made;
}

static int draw_carrier(uint64_t *seed, int after, int rank, chl_role role, int depth) {
    const int made = add_carrier(after, 2 * rank + 1, role, depth);
    model.steps[made].cost.host_s = role == CHL_ROLE_RECEIVE ? draw(seed, 1, 4) : 1;
    model.steps[made].rank = draw(seed, 0, 2); /* which the analysis must not rely on */
    return made;
}

static int rank_of(int step) {
    return model.groups[model.steps[step].group].process;
}

static void draw_crossing(uint64_t *seed, int after, int rank) {
    const int depth = draw(seed, 1, 4);
    const int send = draw_carrier(seed, after, rank_of(after), CHL_ROLE_SEND, depth);
    if (one_in(seed, 5))
        model.links[model.link_count - 1].coupling = CHL_COUPLING_DROP;
    const int receive = draw_carrier(seed, send, rank, CHL_ROLE_RECEIVE, depth);
    if (one_in(seed, 4))
        draw_work(seed, receive, rank, draw(seed, 1, depth), 6);
    draw_work(seed, receive, rank, depth, 8);
}

static void draw_replicas(uint64_t *seed, int after, int ranks) {
    const int deal = draw_carrier(seed, after, rank_of(after), CHL_ROLE_SEND, draw(seed, 1, 4));
    const int count = draw(seed, 2, ranks), last = draw(seed, 0, ranks - 1);
    int sends[3] = {0};
    for (int i = 0; i < count; i++) {
        const int rank = ranks - count + i,
                  receive = draw_carrier(seed, deal, rank, CHL_ROLE_RECEIVE, 2);
        const int work = draw_work(seed, receive, rank, 2, count * (int)model.steps->period_s);
        sends[i] = draw_carrier(seed, work, rank, CHL_ROLE_SEND, 2);
    }
    for (int i = deal + 1; i < model.step_count; i++)
        model.steps[i].replicas = count;
    const int merge = draw_carrier(seed, sends[0], last, CHL_ROLE_RECEIVE, 2);
    model.steps[merge].cost.host_s = 1;
    for (int i = 1; i < count; i++)
        add_link(sends[i], merge, CHL_COUPLING_BLOCK, 2);
    draw_work(seed, merge, last, draw(seed, 1, 4), 6);
}

void draw_ranks(uint64_t *seed) {
    const int ranks = draw(seed, 2, 3);
    start_model(draw(seed, 1, 12));
    model.machine.handoff_s = one_in(seed, 4);
    model.machine.wake_s = draw(seed, 0, 2);
    model.machine.spin_s = model.machine.timer_s = draw(seed, 0, 2);
    model.machine.link_latency_s = draw(seed, 0, 6);
    for (int rank = 0; rank < ranks; rank++) {
        chl_system_group *workers = &model.groups[add_group(draw(seed, 1, 2))];
        workers->process = rank;
        model.groups[add_courier(rank)].spin = workers->spin = one_in(seed, 10);
    }
    chl_system_step *radar = &model.steps[add_source(0, draw(seed, 16, 48))];
    radar->live = one_in(seed, 3);
    radar->cost.host_s = draw(seed, 1, 3);
    radar->jitter_s = one_in(seed, 3) ? draw(seed, 0, 30) : 0;
    if (one_in(seed, 2))
        draw_replicas(seed, 0, ranks);
    while (model.step_count <= SIM_STEPS - 4 && (model.step_count == 1 || one_in(seed, 2))) {
        const int after = one_in(seed, 4) ? 0 : model.step_count - 1;
        draw_crossing(seed, after, (rank_of(after) + draw(seed, 1, ranks - 1)) % ranks);
    }
}
