/* Turns steps into nodes, and the executor's rules for being ready into arcs. */
#include "timing/system_net.h"

#include "core/memory.h"
#include "core/numeric.h"

/* After the groups' pools come their partitions of the GPU, and then these. */
enum { SHARED_SMS, UPLOADS, DOWNLOADS, COMMON_POOLS };

/* Where the GPU has no partitions, a group that asks for one has its streams go first. */
enum { PARTITION_RANK = 1 << 24 };

static const chl_system_step *step_of(const chl_net *net, int step) {
    return &net->system->steps[step];
}

static const chl_system_group *group_of(const chl_net *net, int step) {
    return &net->system->groups[step_of(net, step)->group];
}

static bool drives(const chl_system_link *link) {
    return link->coupling <= CHL_COUPLING_DROP;
}

static int add_thread(chl_net *net, int group, int home, bool realtime) {
    net->pools[net->pool_count] =
        (chl_net_pool){1, .home = home, .realtime = realtime, .group = group};
    return net->pool_count++;
}

static void add_common_pools(chl_net *net) {
    const chl_system *system = net->system;
    for (int i = 0; i < system->group_count; i++) {
        const chl_system_group *group = &system->groups[i];
        net->pools[net->pool_count++] =
            (chl_net_pool){group->workers,
                           .home = group->pinned ? i : -1,
                           .pinned = group->pinned,
                           .spin = group->spin,
                           .realtime = group->realtime && system->machine.realtime,
                           .group = i};
    }
    for (int i = 0; i < system->group_count + COMMON_POOLS; i++)
        net->pools[net->pool_count++] = (chl_net_pool){1, .gpu = true, .home = -1};
}

static int gpu_pool(const chl_net *net, int index) {
    const chl_system_step *step = step_of(net, index);
    const int groups = net->system->group_count;
    if (step->role == CHL_ROLE_UPLOAD || step->role == CHL_ROLE_DOWNLOAD)
        return 2 * groups + (step->role == CHL_ROLE_UPLOAD ? UPLOADS : DOWNLOADS);
    return group_of(net, index)->sms && net->system->machine.sm_step ? groups + step->group
                                                                     : 2 * groups + SHARED_SMS;
}

int chl_net_add_node(chl_net *net, const chl_net_node *like, int pool, double wake_s,
                     double cost_s) {
    chl_net_node *node = &net->nodes[net->node_count];
    *node = *like;
    node->every = (int)chl_max(like->every, 1);
    node->pool = pool;
    node->wake_s = wake_s;
    node->cost_s = node->alone_s = node->running_s = node->load_s = cost_s;
    node->helpers = node->sender = node->sibling = node->first_arc = node->before = node->rival =
        -1;
    node->finish_s = like->period_s > 0 ? like->earliest_s : INFINITY;
    return net->node_count++;
}

chl_net_arc *chl_net_add_arc(chl_net *net, int from, int to, chl_net_tie tie, double offset_s) {
    net->arcs[net->arc_count] =
        (chl_net_arc){from, to, tie, offset_s, net->nodes[to].first_arc, false};
    net->nodes[to].first_arc = net->arc_count;
    return &net->arcs[net->arc_count++];
}

/* Besides doing its share of a loop, the loop's owner may have to wait for a helper's last item. */
static void share_loops(chl_net *net, chl_net_node *node, const chl_system_step *step) {
    const int threads = net->pools[step->group].servers + step->own_thread;
    if (!(step->cost.serial_s > 0) || threads == 1)
        return;
    node->helpers = step->group;
    const int cores = net->pools[step->group].pinned ? net->pools[step->group].servers
                                                     : net->system->machine.cores;
    node->cost_s = chl_larger(node->cost_s, step->cost.serial_s / cores);
    node->running_s =
        chl_larger(node->cost_s, step->cost.serial_s + net->system->machine.handoff_s);
    node->alone_s = chl_larger(node->cost_s, step->cost.serial_s) + node->cost_s;
    node->load_s = chl_larger(node->alone_s, threads * node->cost_s);
}

static void add_host_cost(chl_net_node *host, double cost_s) {
    host->cost_s += cost_s;
    host->alone_s += cost_s;
    host->running_s += cost_s;
    host->load_s += cost_s;
}

static void add_gpu_cost(chl_net_node *device, const chl_step_cost *cost) {
    device->cost_s = device->alone_s = device->load_s = device->cost_s + cost->gpu_s;
    device->piece_s = chl_larger(device->piece_s, cost->piece_s > 0 ? cost->piece_s : cost->gpu_s);
    device->pieces += (int)chl_clamp(cost->pieces, 1, 1 << 20);
}

static int urgency_of(const chl_net *net, int step) {
    return group_of(net, step)->gpu_priority + (group_of(net, step)->sms ? PARTITION_RANK : 0);
}

/* For how much longer than alone a copy that goes in turns can keep its worker. */
static double turns_s(const chl_net *net, int index) {
    const chl_system_step *step = step_of(net, index);
    double yield_s = 0, engine_s = 0;
    for (int i = 0; i < net->system->step_count; i++) {
        const chl_system_step *other = step_of(net, i);
        if (other->on_gpu && other->period_s > 0 && urgency_of(net, i) > urgency_of(net, index))
            yield_s = CHL_LONGEST_YIELD_S;
        if (other->role == step->role) /* each has a turn at the same engine */
            engine_s += chl_system_step_in_turns(other) ? other->cost.piece_s : other->cost.gpu_s;
    }
    return step->cost.pieces * (engine_s + yield_s);
}

/* `other` is the reframer's first lane, whose threads this one shares, or NULL. */
static chl_net_lane add_lane(chl_net *net, const chl_net_node *like, const chl_net_lane *other) {
    const chl_machine *machine = &net->system->machine;
    const chl_system_step *step = step_of(net, like->step);
    const chl_system_group *group = group_of(net, like->step);
    const chl_net_pool *workers = &net->pools[step->group];
    const bool urgent =
        workers->realtime && !group->spin && step->role == CHL_ROLE_SOURCE && step->period_s > 0;
    const int pool = other              ? net->nodes[other->host].pool
                     : step->own_thread ? add_thread(net, step->group, workers->home, urgent)
                                        : step->group;
    const int host =
        chl_net_add_node(net, like, pool, net->pools[pool].spin ? machine->spin_s : machine->wake_s,
                         step->cost.host_s + machine->handoff_s);
    net->nodes[host].rank = step->rank;
    share_loops(net, &net->nodes[host], step);
    if (!step->on_gpu)
        return (chl_net_lane){host, host, host};

    const int device =
        chl_net_add_node(net, like, gpu_pool(net, like->step), machine->dispatch_s, 0);
    add_gpu_cost(&net->nodes[device], &step->cost);
    if (chl_system_step_in_turns(step))
        add_host_cost(&net->nodes[host], turns_s(net, like->step));
    if (step->role != CHL_ROLE_UPLOAD && step->role != CHL_ROLE_DOWNLOAD)
        net->nodes[device].rank = urgency_of(net, like->step);
    /* A worker polls before it starts anything else. A source waits for the GPU itself. */
    const bool polled = chl_system_group_polls(group) && step->role != CHL_ROLE_SOURCE;
    const int watcher = polled  ? step->group
                        : other ? net->nodes[other->watch].pool
                                : add_thread(net, step->group, -1, workers->realtime);
    const int watch = chl_net_add_node(
        net, like, watcher, polled ? machine->poll_s : machine->notice_s, machine->handoff_s);
    net->nodes[watch].rank = INT32_MAX;
    chl_net_add_arc(net, host, device, CHL_TIE_FRAME, 0);
    chl_net_add_arc(net, device, watch, CHL_TIE_FRAME, 0);
    return (chl_net_lane){host, device, watch};
}

/* Sources that the runtime paces all start at one moment. */
static int source_clock(chl_net *net, int index) {
    const chl_system_step *step = step_of(net, index);
    for (int i = 0; i < index && !step->live; i++) {
        const chl_system_step *other = step_of(net, i);
        if (other->role == CHL_ROLE_SOURCE && !other->live && other->period_s == step->period_s &&
            group_of(net, i)->pipeline == group_of(net, index)->pipeline)
            return net->nodes[net->steps[i].gives].clock;
    }
    return net->clock_count++;
}

/* A paced source makes a frame as soon as the last has left, and then sleeps until it is due. A
 * live one has all its work left, at worst, when the last sample comes; so has a punctual one. */
static void add_source(chl_net *net, int index) {
    const chl_machine *machine = &net->system->machine;
    const chl_system_step *step = step_of(net, index);
    chl_net_node like = {.step = index,
                         .clock = source_clock(net, index),
                         .period_s = step->period_s,
                         .earliest_s = step->punctual ? 0 : -step->period_s};
    const chl_net_lane lane = add_lane(net, &like, NULL);
    chl_net_node *host = &net->nodes[lane.host];
    int gives = lane.host;
    if (step->live) {
        host->release_s = step->jitter_s + machine->wake_s;
    } else if (step->punctual && !step->on_gpu) {
        host->release_s = step->jitter_s + machine->timer_s;
    } else {
        like.earliest_s = 0;
        like.release_s = step->jitter_s + machine->timer_s;
        gives = chl_net_add_node(net, &like, host->pool, 0, machine->handoff_s);
        chl_net_add_arc(net, lane.watch, gives, CHL_TIE_FRAME, 0);
        /* Handing one frame on and making the next are one stretch of work, so they wait once. */
        host->release_s = like.release_s - (step->punctual ? 0 : step->period_s);
        add_host_cost(host, machine->handoff_s);
        if (step->on_gpu)
            chl_net_add_arc(net, lane.watch, lane.host, CHL_TIE_EARLIER, -step->period_s);
    }
    for (int node = lane.host + 1; node <= lane.watch; node++)
        net->nodes[node].release_s = -step->period_s;
    net->steps[index] = (chl_net_step){lane, lane, gives, lane.watch, 0};
}

static void pair(chl_net *net, int a, int b) {
    net->nodes[a].sibling = b;
    net->nodes[b].sibling = a;
}

/* A join of frames from several clocks has its own, by the last of them. */
static void add_step(chl_net *net, int index) {
    const chl_system *system = net->system;
    const chl_system_step *step = step_of(net, index);
    chl_net_node like = {.step = index,
                         .clock = -1,
                         .every = chl_system_step_every(step),
                         .period_s = chl_system_step_period_s(step)};
    int before = 0;
    for (const chl_system_link *link = system->links; link < system->links + system->link_count;
         link++) {
        if (link->to != index || !drives(link))
            continue;
        const chl_net_node *given = &net->nodes[net->steps[before = link->from].gives];
        if (step->role == CHL_ROLE_REFRAME)
            like.period_s = given->period_s;
        const bool in_step = like.every > 1 ? step_of(net, before)->period_s == step->period_s &&
                                                  step_of(net, before)->replicas <= 1
                                            : given->period_s == like.period_s;
        like.clock = in_step && (like.clock < 0 || like.clock == given->clock) ? given->clock
                                                                               : net->clock_count++;
    }
    chl_net_step *made = &net->steps[index];
    if (step->follows) {
        *made = net->steps[before];
        add_host_cost(&net->nodes[made->in.host], step->cost.host_s);
        add_gpu_cost(&net->nodes[made->in.device], &step->cost);
        return;
    }
    made->in = made->out = add_lane(net, &like, NULL);
    if (step->role == CHL_ROLE_REFRAME) {
        like.clock = net->clock_count++;
        like.period_s = step->period_s;
        made->out = add_lane(net, &like, &made->in);
        pair(net, made->in.host, made->out.host);
        pair(net, made->in.device, made->out.device);
        pair(net, made->in.watch, made->out.watch);
    }
    /* A frame that stays on the GPU is handed on as soon as it is enqueued. */
    made->gives = step->role == CHL_ROLE_DOWNLOAD ? made->out.watch : made->out.host;
    made->frees = made->in.watch;
}

static bool stays_on_gpu(const chl_system_step *step) {
    return step->on_gpu && step->role != CHL_ROLE_DOWNLOAD;
}

static void feed(chl_net *net, const chl_system_link *link, const chl_net_lane *lane,
                 double offset_s) {
    const chl_net_step *from = &net->steps[link->from];
    const bool there = stays_on_gpu(step_of(net, link->from));
    const bool whole = there && chl_system_step_in_turns(step_of(net, link->to));
    chl_net_add_arc(net, whole ? from->out.watch : from->gives, lane->host, CHL_TIE_FRAME,
                    offset_s);
    if (there)
        chl_net_add_arc(net, from->out.device, lane->device, CHL_TIE_FRAME, offset_s);
}

/* A producer starts only when its frame has room. A reframer takes that room with a block's first
 * row, which may come with the last of the block before. */
static void hold_back(chl_net *net, int step, int until_node, double depth) {
    const chl_net_step *producer = &net->steps[step];
    const double period_s = net->nodes[producer->out.host].period_s;
    chl_net_add_arc(net, until_node, producer->out.host, CHL_TIE_EARLIER, -depth * period_s);
    if (producer->in.host != producer->out.host)
        chl_net_add_arc(net, until_node, producer->in.host, CHL_TIE_EARLIER,
                        -(depth - 1) * period_s);
}

static void add_link(chl_net *net, const chl_system_link *link) {
    const chl_net_step *from = &net->steps[link->from], *to = &net->steps[link->to];
    const chl_system_step *producer = step_of(net, link->from), *consumer = step_of(net, link->to);
    if ((drives(link) && consumer->follows) || chl_system_is_wire(net->system, link))
        return;
    if (drives(link))
        feed(net, link, &to->in, 0);
    if (drives(link) && consumer->role == CHL_ROLE_REFRAME)
        feed(net, link, &to->out, consumer->jitter_s);
    /* It needs room even for a frame that is left out, but those on the link are further apart. */
    const double apart = (double)chl_system_step_every(consumer) / chl_system_step_every(producer);
    if (link->coupling == CHL_COUPLING_BLOCK)
        hold_back(net, link->from, to->frees,
                  1 + apart * (double)chl_max(link->depth - to->later - 1, 0));
    if (link->coupling == CHL_COUPLING_BLOCK && producer->on_gpu)
        hold_back(net, link->from, from->out.watch, link->depth);
    const double round_s = producer->period_s == consumer->period_s ? consumer->period_s : 0;
    if (link->coupling == CHL_COUPLING_EXACT)
        chl_net_add_arc(net, from->out.watch, to->in.host, CHL_TIE_EARLIER, -round_s);
    if (link->coupling == CHL_COUPLING_LATEST && stays_on_gpu(producer))
        chl_net_add_arc(net, from->out.device, to->in.device,
                        link->from >= link->to ? CHL_TIE_EARLIER : CHL_TIE_NEWEST,
                        link->from >= link->to ? -round_s : 0);
}

/* A reframer fires at most twice for each frame of its faster side. */
static void limit_in_flight(chl_net *net, int index) {
    const chl_system_step *step = step_of(net, index);
    const chl_net_lane *in = &net->steps[index].in, *out = &net->steps[index].out;
    const double in_s = net->nodes[in->host].period_s, out_s = step->period_s;
    const int frames = step->in_flight / 2;
    if (step->role != CHL_ROLE_REFRAME) {
        hold_back(net, index, out->watch, step->in_flight);
    } else if (out_s < in_s) {
        hold_back(net, index, out->watch, frames);
    } else {
        chl_net_add_arc(net, in->watch, in->host, CHL_TIE_EARLIER, -frames * in_s);
        chl_net_add_arc(net, in->watch, out->host, CHL_TIE_EARLIER, step->jitter_s - frames * in_s);
    }
}

chl_status chl_net_create(const chl_system *system, chl_net *net, chl_error *error) {
    const size_t steps = (size_t)system->step_count;
    *net = (chl_net){.system = system};
    if (!(net->nodes = chl_alloc(6 * steps, sizeof *net->nodes, error)) ||
        !(net->company = chl_alloc(1, sizeof *net->company, error)) ||
        !(net->arcs =
              chl_alloc(6 * steps + 8 * (size_t)system->link_count, sizeof *net->arcs, error)) ||
        !(net->pools = chl_alloc(2 * (steps + (size_t)system->group_count) + COMMON_POOLS,
                                 sizeof *net->pools, error)))
        return CHL_FAILED;
    add_common_pools(net);
    for (int i = 0; i < system->step_count; i++) {
        const chl_role role = system->steps[i].role;
        net->irregular |= system->steps[i].live || role == CHL_ROLE_REFRAME;
        (role == CHL_ROLE_SOURCE    ? add_source
         : role == CHL_ROLE_RECEIVE ? chl_net_add_receive
                                    : add_step)(net, i);
    }
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].role == CHL_ROLE_SEND)
            chl_net_add_credits(net, i);
    for (int i = 0; i < system->link_count; i++)
        add_link(net, &system->links[i]);
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].on_gpu && !system->steps[i].follows)
            limit_in_flight(net, i);
    net->words = (net->node_count + 63) / 64;
    chl_net_find_rivals(net);
    return CHL_OK;
}

void chl_net_destroy(chl_net *net) {
    chl_free(net->nodes);
    chl_free(net->company);
    chl_free(net->arcs);
    chl_free(net->pools);
}
