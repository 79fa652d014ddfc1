/* A bound on a whole path, after Graham (1969) and, for several pools, Jaffe (1980).
 *
 * Going back from a node, each was made ready by the one before, until one that waited for
 * something else. At every moment since, that path was at work, or waking, or all its pool's
 * servers were busy, or another thread had its core. So each rival's work counts once, however many
 * nodes of the path it could have met. */
#include "timing/system_net.h"

#include "core/numeric.h"

enum { MAX_ROUNDS = 32 };

/* Which of a rival's frames can meet some node of the path: earlier ones, the same, later ones. */
typedef struct reach {
    bool earlier, same, later;
} reach;

static reach reach_of(const chl_net *net, const chl_net_node *rival, const chl_net_set *victims,
                      const chl_net_set *path) {
    reach found = {0};
    for (int word = 0; word < net->words; word++) {
        const uint64_t met = victims->words[word] & path->words[word];
        const uint64_t not_after = met & ~rival->descendants.words[word];
        found.earlier |= not_after != 0;
        found.later |= (met & ~rival->ancestors.words[word]) != 0;
        found.same |= (not_after & ~rival->ancestors.words[word]) != 0;
    }
    return found;
}

static double count_frames(const chl_net_node *node, const chl_net_node *rival, reach can,
                           double until_s) {
    if (!can.earlier && !can.later)
        return 0;
    const chl_net_frames active = chl_net_active(node, rival, 0, until_s);
    if (rival->clock != node->clock)
        return chl_net_count(active);
    const chl_net_frames earlier = {active.first, -1, active.every};
    const chl_net_frames later = {1, active.last, active.every};
    return (can.earlier ? chl_net_count(earlier) : 0) + can.same +
           (can.later ? chl_net_count(later) : 0);
}

/* The pool whose servers a rival takes from others. */
static const chl_net_pool *contested(const chl_net *net, const chl_net_node *rival) {
    return &net->pools[rival->helpers >= 0 ? rival->helpers : rival->pool];
}

static double waking_s(const chl_net *net, const chl_net_node *rival) {
    return contested(net, rival)->spin ? net->system->machine.spin_s : net->system->machine.wake_s;
}

/* How many threads must be running before one of the path's has to wait for a core: of other pools,
 * and in all. The second is 0 if there is no such number. */
static void find_crowds(const chl_net *net, const chl_net_set *path, int *others, int *all) {
    *others = *all = INT32_MAX;
    for (int i = 0; i < net->node_count; i++) {
        const chl_net_pool *pool = &net->pools[net->nodes[i].pool];
        if (!chl_net_has(path, i) || !pool->crowded)
            continue;
        *others = (int)chl_min(*others, chl_net_crowd(net, &net->nodes[i]));
        *all = (int)chl_min(*all, net->nodes[i].helpers < 0 ? pool->vacant : 0);
    }
}

static double interference_s(const chl_net *net, const chl_net_node *node, const chl_net_set *path,
                             double until_s) {
    double workers_s = 0, running_s = 0, others_s = 0, mates_s = 0;
    chl_company_clear(net->company, net);
    for (const chl_net_node *rival = net->nodes; rival < net->nodes + net->node_count; rival++) {
        if (!(rival->load_s > 0))
            continue;
        const double as_mate =
            count_frames(node, rival, reach_of(net, rival, &rival->mates, path), until_s);
        const double as_neighbour =
            count_frames(node, rival, reach_of(net, rival, &rival->neighbours, path), until_s);
        workers_s += as_mate * rival->load_s / contested(net, rival)->servers;
        /* It may take a worker that was woken for the path. With two, `length_s` covers that. */
        if (contested(net, rival)->servers > 2 && waking_s(net, rival) > 0)
            workers_s += as_mate * fmin(waking_s(net, rival), rival->load_s);
        mates_s += as_mate * rival->load_s;
        running_s += as_neighbour * rival->running_s;
        chl_company_add_neighbour(net->company, rival, as_neighbour);
        others_s += as_neighbour * rival->load_s;
    }
    int others, all;
    find_crowds(net, path, &others, &all);
    const double cores_s =
        fmin(fmin(running_s, others_s / others), chl_company_crowded_s(net->company, net, others));
    return workers_s + (all ? fmin(cores_s, (others_s + mates_s) / all) : cores_s);
}

/* The longest path's own time, less what `interference_s` counts of it. */
static double length_s(const chl_net *net, int last, const chl_net_set *path, double until_s) {
    double ends_s[CHL_NET_MAX_NODES], end_s = 0;
    for (int i = 0; i <= last; i++) {
        const chl_net_node *node = &net->nodes[i];
        if (!chl_net_has(path, i))
            continue;
        double ready_s = chl_larger(node->release_s, node->finish_s - node->period_s);
        for (int at = node->first_arc; at >= 0; at = net->arcs[at].next) {
            const chl_net_arc *arc = &net->arcs[at];
            const chl_net_node *from = &net->nodes[arc->from];
            double time_s = chl_net_arc_s(net, arc);
            if (arc->tie == CHL_TIE_NEWEST || isinf(time_s))
                return INFINITY;
            if (arc->tie == CHL_TIE_FRAME && arc->from < i && chl_net_has(path, arc->from))
                time_s += ends_s[arc->from] - from->finish_s;
            ready_s = chl_larger(ready_s, time_s);
        }
        end_s = ready_s + chl_net_work_s(net, i, 1, 0, until_s);
        if (net->pools[node->pool].servers > 1)
            end_s += node->wake_s;
        if (reach_of(net, node, &node->mates, path).same)
            end_s -= node->load_s / contested(net, node)->servers;
        ends_s[i] = end_s;
    }
    return end_s;
}

/* Paths start after a source's own work, and after a reframer. */
static bool can_be_on_path(const chl_net *net, const chl_net_node *node) {
    return node->earliest_s == 0 && node->sibling < 0 && !net->pools[node->pool].endlessly;
}

double chl_net_path_bound(const chl_net *net, int index, double limit_s) {
    const chl_net_node *node = &net->nodes[index];
    if (!can_be_on_path(net, node))
        return INFINITY;
    /* A node that is left out counts with its own bound, so the path ends there. */
    chl_net_set path = {0};
    chl_net_put(&path, index);
    for (int i = index; i >= 0; i--)
        for (int at = net->nodes[i].first_arc; at >= 0 && chl_net_has(&path, i);
             at = net->arcs[at].next) {
            const int from = net->arcs[at].from;
            if (net->arcs[at].tie == CHL_TIE_FRAME && chl_net_has(&node->ancestors, from) &&
                can_be_on_path(net, &net->nodes[from]))
                chl_net_put(&path, from);
        }
    double until_s = 0;
    for (int round = 0; round < MAX_ROUNDS && until_s < limit_s; round++) {
        const double needed_s =
            length_s(net, index, &path, until_s) + interference_s(net, node, &path, until_s);
        if (needed_s <= until_s)
            return until_s;
        until_s = needed_s;
    }
    return INFINITY;
}
