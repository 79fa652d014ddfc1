/* Which nodes can delay which, and with how many frames. */
#include "timing/system_net.h"

#include "core/numeric.h"

static void find_relatives(chl_net *net) {
    for (int i = 0; i < net->node_count; i++) {
        chl_net_node *node = &net->nodes[i];
        for (int at = node->first_arc; at >= 0; at = net->arcs[at].next) {
            const chl_net_arc *arc = &net->arcs[at];
            const chl_net_node *parent = &net->nodes[arc->from];
            if (arc->tie != CHL_TIE_FRAME || parent->clock != node->clock)
                continue;
            chl_net_put(&node->ancestors, arc->from);
            for (int word = 0; word < net->words; word++)
                node->ancestors.words[word] |= parent->ancestors.words[word];
        }
        for (int other = 0; other < i; other++)
            if (chl_net_has(&node->ancestors, other))
                chl_net_put(&net->nodes[other].descendants, i);
    }
}

static void find_chains(chl_net *net) {
    for (int i = 0; i < net->node_count; i++) {
        chl_net_node *node = &net->nodes[i];
        int head = 0;
        while (head < i && (net->nodes[head].chain != head || net->nodes[head].pool != node->pool ||
                            !chl_net_has(&node->ancestors, net->nodes[head].chain_end)))
            head++;
        node->chain = head;
        net->nodes[head].chain_end = i;
    }
}

static void count_busy_threads(chl_net *net) {
    for (const chl_net_node *node = net->nodes; node < net->nodes + net->node_count; node++) {
        net->pools[node->pool].busy++;
        if (node->helpers >= 0)
            net->pools[node->helpers].busy += net->pools[node->helpers].servers;
    }
    for (chl_net_pool *pool = net->pools; pool < net->pools + net->pool_count; pool++)
        if (pool->spin || pool->busy > pool->servers)
            pool->busy = pool->servers;
}

/* Every rank keeps off the cores of all groups, wherever those run. */
static int spare_cores(const chl_system *system) {
    int cores = system->machine.cores;
    for (int i = 0; i < system->group_count; i++)
        cores -=
            (system->groups[i].pinned && !system->groups[i].repeats) * system->groups[i].workers;
    return cores;
}

static int cores_of(const chl_net *net, const chl_net_pool *pool, int spare) {
    if (pool->home >= 0)
        return net->pools[pool->home].servers;
    return spare > 0 ? spare : net->system->machine.cores;
}

static bool share_cores(const chl_system *system, const chl_net_pool *one,
                        const chl_net_pool *other) {
    const chl_system_group *a = &system->groups[one->group], *b = &system->groups[other->group];
    return a->host == b->host && (a->process == b->process || !system->machine.ranks_bound);
}

/* Where groups own every core, other threads run on any. A pool with more threads than cores gets
 * in its own way. */
static bool can_displace(const chl_net *net, const chl_net_pool *other, const chl_net_pool *pool,
                         int spare) {
    if (pool->gpu || other->gpu || (pool->realtime && !other->realtime) ||
        !share_cores(net->system, pool, other))
        return false;
    if (other == pool)
        return pool->busy > cores_of(net, pool, spare);
    return other->home == pool->home || (spare <= 0 && (other->home < 0 || pool->home < 0));
}

/* A thread that may move finds a free core if there is one. One that is pinned waits for its own.
 */
static void size_up_crowd(const chl_net *net, chl_net_pool *pool, int spare) {
    const int cores = cores_of(net, pool, spare);
    int others = 0, spinning = 0;
    bool fair = !pool->realtime;
    for (const chl_net_pool *other = net->pools; other < net->pools + net->pool_count; other++) {
        if (other == pool || !other->busy || !can_displace(net, other, pool, spare))
            continue;
        others += other->busy;
        spinning += other->spin * other->busy;
        fair &= !other->realtime;
    }
    pool->crowd = pool->pinned ? 1 : (int)chl_max(cores - pool->busy + 1, 1);
    pool->crowded = !pool->gpu && (others >= pool->crowd || pool->busy > cores);
    pool->endlessly = spinning >= pool->crowd || (pool->spin && pool->busy > cores);
    pool->crowd = (int)chl_max(pool->crowd - spinning, 1);
    pool->vacant = pool->pinned || pool->spin ? 0 : (int)chl_max(cores - spinning, 0);
    const int64_t turns = pool->pinned ? others : chl_ceil_div(others + pool->busy - 1, cores);
    pool->turns = fair ? (double)turns : INFINITY;
}

/* Each host has a GPU of its own. A transfer takes the link at both its ends. */
static bool takes_servers(const chl_net *net, const chl_net_node *rival, const chl_net_node *node) {
    if (net->pools[node->pool].gpu &&
        chl_net_group_of(net, rival)->host != chl_net_group_of(net, node)->host)
        return false;
    return node->pool == rival->pool || node->pool == rival->helpers ||
           node->pool == rival->sender ||
           (node->sender >= 0 && (node->sender == rival->pool || node->sender == rival->sender));
}

void chl_net_find_rivals(chl_net *net) {
    find_relatives(net);
    find_chains(net);
    count_busy_threads(net);
    const int spare = spare_cores(net->system);
    for (int i = 0; i < net->pool_count; i++)
        size_up_crowd(net, &net->pools[i], spare);
    for (int i = 0; i < net->node_count; i++) {
        chl_net_node *rival = &net->nodes[i];
        for (int victim = 0; victim < net->node_count; victim++) {
            const chl_net_node *node = &net->nodes[victim];
            const chl_net_pool *pool = &net->pools[node->pool];
            /* What takes turns on a step's own thread or stream counts as its own work. */
            if (victim == i || victim == rival->sibling ||
                (rival->step == node->step && rival->pool == node->pool &&
                 node->pool >= net->system->group_count))
                continue;
            if (takes_servers(net, rival, node))
                chl_net_put(&rival->mates, victim);
            if (pool->crowded && (can_displace(net, &net->pools[rival->pool], pool, spare) ||
                                  (rival->helpers >= 0 &&
                                   can_displace(net, &net->pools[rival->helpers], pool, spare))))
                chl_net_put(&rival->neighbours, victim);
        }
    }
}

/* The workers that help a thread of its own are part of the crowd around that. */
int chl_net_crowd(const chl_net *net, const chl_net_node *node) {
    const bool helped = node->helpers >= 0 && node->helpers != node->pool;
    const int own = helped ? net->pools[node->helpers].servers : 0;
    return (int)chl_max(net->pools[node->pool].crowd - own, 1);
}

chl_net_frames chl_net_active(const chl_net_node *node, const chl_net_node *rival, double from_s,
                              double to_s) {
    if (isinf(rival->finish_s))
        return (chl_net_frames){-INFINITY, INFINITY, 1};
    if (rival->clock != node->clock) {
        /* To do all its work within the window, the first must be that far from its finish. */
        const double span_s = rival->finish_s - rival->earliest_s;
        const double slack_s = rival->helpers < 0 ? chl_larger(span_s - rival->cost_s, 0) : span_s;
        return (chl_net_frames){0, floor((to_s - from_s + slack_s) / rival->period_s), 1};
    }
    const double period_s = rival->period_s / rival->every;
    return (chl_net_frames){floor((from_s - rival->finish_s) / period_s) + 1,
                            floor((to_s - rival->earliest_s) / period_s), rival->every};
}

chl_net_frames chl_net_meetings(const chl_net *net, int node, int rival, double frames,
                                double from_s, double to_s) {
    const chl_net_node *self = &net->nodes[node];
    chl_net_frames active = chl_net_active(self, &net->nodes[rival], from_s, to_s);
    if (chl_net_has(&self->ancestors, rival))
        active.first = chl_larger(active.first, 1);
    if (chl_net_has(&self->descendants, rival))
        active.last = fmin(active.last, (frames - 1) * self->every - 1);
    return active;
}

/* Items are handed out in order, so losing a helper for a while delays a loop by at most as long.
 */
double chl_net_work_s(const chl_net *net, int node, double frames, double from_s, double to_s) {
    const chl_net_node *self = &net->nodes[node];
    double work_s = frames * self->cost_s;
    for (int i = 0; i < net->node_count && self->helpers >= 0; i++) {
        const chl_net_node *rival = &net->nodes[i];
        if (rival->step != self->step && rival->load_s > 0 &&
            (rival->pool == self->helpers || rival->helpers == self->helpers))
            work_s += chl_net_count(chl_net_meetings(net, node, i, frames, from_s, to_s)) *
                      rival->alone_s;
    }
    return fmin(work_s, frames * self->alone_s);
}

/* The thread that finishes a frame looks for the next itself, so no other has to be woken. */
double chl_net_arc_s(const chl_net *net, const chl_net_arc *arc) {
    const chl_net_node *from = &net->nodes[arc->from], *to = &net->nodes[arc->to];
    if (arc->far)
        return from->finish_s + net->system->machine.link_latency_s + chl_net_pause_s(net, arc);
    const bool woken = from->pool != to->pool || net->pools[to->pool].gpu;
    return from->finish_s + arc->offset_s + woken * to->wake_s;
}
