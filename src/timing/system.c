/* Raises the nodes' claims until they hold, and gives them back as the steps'. */
#include "timing/system_net.h"

#include "core/memory.h"
#include "core/numeric.h"

/* There is no bound on a claim that still rises after a round for each step, and so many more. */
enum { MAX_ROUNDS = 12 };

/* Each rise is a little more than it need be, so that rounding cannot keep a cycle rising. */
#define NUDGE_S 1e-12

static bool raise_claim(chl_net *net, int index, bool give_up) {
    chl_net_node *node = &net->nodes[index];
    if (isinf(node->finish_s))
        return false;
    double claim_s = chl_net_window_bound(net, index);
    if (claim_s > node->finish_s)
        claim_s = fmin(claim_s, chl_net_path_bound(net, index, claim_s));
    if (claim_s <= node->finish_s)
        return false;
    node->finish_s =
        give_up || claim_s > CHL_NET_MAX_PERIODS * node->period_s ? INFINITY : claim_s + NUDGE_S;
    return true;
}

static void settle(chl_net *net) {
    bool rose = true;
    for (int round = 0; rose; round++) {
        rose = false;
        for (int i = 0; i < net->node_count; i++)
            rose |= raise_claim(net, i, round >= MAX_ROUNDS + net->system->step_count);
    }
}

/* The bound on a path meets fewer rivals than its nodes do one by one. */
static void fit_delays(const chl_net *net, chl_net_node *node) {
    static const chl_delay order[] = {CHL_DELAY_RELEASE, CHL_DELAY_WORK,  CHL_DELAY_WAKING,
                                      CHL_DELAY_WORKERS, CHL_DELAY_CORES, CHL_DELAY_GPU};
    if (isinf(node->finish_s))
        return;
    double left_s = node->finish_s - (node->before < 0 ? 0 : net->nodes[node->before].finish_s);
    for (size_t i = 0; i < CHL_COUNT(order); i++)
        left_s -= node->delays_s[order[i]] = fmax(fmin(node->delays_s[order[i]], left_s), 0);
    node->delays_s[CHL_DELAY_QUEUE] = left_s;
}

/* The path goes on from a GPU step when the GPU has finished it, not when the host knows. */
static int last_node(const chl_net *net, int step) {
    const chl_system_step *self = &net->system->steps[step];
    const chl_net_step *nodes = &net->steps[step];
    if (self->role == CHL_ROLE_SOURCE && !self->live)
        return nodes->gives;
    return self->timed || self->role == CHL_ROLE_DOWNLOAD ? nodes->out.watch : nodes->out.device;
}

/* Sums the step's own nodes on the path. */
static chl_step_bound gather(const chl_net *net, int step) {
    const chl_net_node *node = &net->nodes[last_node(net, step)];
    chl_step_bound bound = {.finish_s = node->finish_s, .before = -1, .rival = -1};
    double worst_s = -1;
    for (const int own = node->step; node && node->step == own;
         node = node->before < 0 ? NULL : &net->nodes[node->before]) {
        const double *delays_s = node->delays_s;
        const double waited_s = delays_s[CHL_DELAY_WORKERS] + delays_s[CHL_DELAY_CORES] +
                                delays_s[CHL_DELAY_GPU] + delays_s[CHL_DELAY_QUEUE];
        for (int i = 0; i < CHL_DELAYS; i++)
            bound.delays_s[i] += delays_s[i];
        if (node->rival >= 0 && net->nodes[node->rival].step != own && waited_s > worst_s) {
            worst_s = waited_s;
            bound.rival = net->nodes[node->rival].step;
        }
    }
    if (node)
        bound.before = node->step;
    return bound;
}

static double load_of(const chl_net *net, int step) {
    const chl_net_lane *lane = &net->steps[step].in;
    const chl_net_node *host = &net->nodes[lane->host];
    const double cost_s = fmax(fmax(host->cost_s, net->nodes[lane->device].cost_s),
                               net->system->steps[step].cost.host_s); /* a merge's transfers */
    return host->period_s > 0 ? cost_s / host->period_s : NAN;
}

static void give_steps(const chl_net *net, chl_system_bounds *bounds) {
    const chl_system *system = net->system;
    for (int i = 0; i < system->step_count; i++) {
        const chl_system_step *step = &system->steps[i];
        chl_step_bound *bound = &bounds->steps[i];
        *bound = gather(net, i);
        const double filling_s = step->period_s * (step->batch - 1) / step->batch;
        bound->latency_s = bound->finish_s + filling_s + system->machine.stall_s;
        bound->load = load_of(net, i);
    }
}

static double needed_depth(const chl_net *net, const chl_system_link *link) {
    const chl_net_node *maker = &net->nodes[net->steps[link->from].out.host];
    const chl_net_node *reader = &net->nodes[net->steps[link->to].frees];
    if (link->coupling > CHL_COUPLING_DROP || net->system->steps[link->to].follows)
        return 1;
    const double from_s = link->coupling == CHL_COUPLING_BLOCK ? maker->earliest_s : 0;
    const double maker_s = chl_system_is_wire(net->system, link) ? maker->period_s : 0;
    /* Frames keep coming while the host has stopped their reader. A producer that blocks wants room
     * for its very next one, even if the reader leaves that out. */
    const bool thinned = link->coupling == CHL_COUPLING_BLOCK && reader->every > maker->every;
    const double held_s = reader->finish_s + net->system->machine.stall_s - from_s +
                          (thinned ? reader->period_s - maker->period_s : 0);
    return isinf(held_s)
               ? INFINITY
               : floor(held_s / fmax(reader->period_s, maker_s)) + 1 + net->steps[link->to].later;
}

static void give_links(const chl_net *net, chl_system_bounds *bounds) {
    const chl_system *system = net->system;
    for (int i = 0; i < system->link_count; i++) {
        const bool wire = chl_system_is_wire(system, &system->links[i]);
        bounds->needed_depth[i] = needed_depth(net, &system->links[i]);
        bounds->pause_s[i] = wire ? chl_net_pause_s(net, &net->arcs[net->wires[i].arc]) : 0;
        bounds->credit_s[i] = wire ? net->nodes[net->wires[i].credited].finish_s : 0;
    }
}

chl_status chl_system_analyse(const chl_system *system, chl_system_bounds *bounds,
                              chl_error *error) {
    CHL_TRY(chl_system_check(system, error));
    chl_net net;
    const chl_status status = chl_net_create(system, &net, error);
    if (status == CHL_OK) {
        settle(&net);
        for (int i = 0; i < net.node_count; i++)
            fit_delays(&net, &net.nodes[i]);
        give_steps(&net, bounds);
        give_links(&net, bounds);
    }
    chl_net_destroy(&net);
    return status;
}
