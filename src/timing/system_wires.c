/* Frames that cross between ranks, and the credits that come back for them.
 *
 * A send only tells of a frame. The transfer is the work of the receiver's courier, and takes the
 * sender's link meanwhile. A credit is written by one courier, and read by the other. */
#include "timing/system_net.h"

#include "core/numeric.h"

/* On the courier of `step`, for the frames of the node `with`. */
static int add_errand(chl_net *net, int step, int with, double cost_s) {
    const chl_machine *machine = &net->system->machine;
    const int pool = net->system->steps[step].group;
    const chl_net_node like = {.step = step,
                               .clock = net->nodes[with].clock,
                               .every = net->nodes[with].every,
                               .period_s = net->nodes[with].period_s};
    return chl_net_add_node(net, &like, pool,
                            net->pools[pool].spin ? machine->spin_s : machine->wake_s,
                            cost_s + machine->handoff_s);
}

/* A replica's frames are not numbered as the whole stream's are. */
static void set_period(chl_net *net, int node, double period_s) {
    if (net->nodes[node].period_s == period_s)
        return;
    net->nodes[node].period_s = period_s;
    net->nodes[node].every = 1;
    net->nodes[node].clock = net->clock_count++;
}

/* A merge's transfers do not wait for each other, though its frames then do. */
void chl_net_add_receive(chl_net *net, int index) {
    const chl_system *system = net->system;
    const chl_system_step *step = &system->steps[index];
    const int first = net->node_count;
    for (int i = 0; i < system->link_count; i++) {
        if (system->links[i].to != index)
            continue;
        const int sent = net->steps[system->links[i].from].gives;
        const int node = add_errand(net, index, sent, step->cost.host_s);
        set_period(net, node, fmax(net->nodes[sent].period_s, chl_system_step_period_s(step)));
        net->nodes[node].sender = net->nodes[sent].pool;
        net->wires[i].arc = net->arc_count;
        chl_net_add_arc(net, sent, node, CHL_TIE_FRAME, 0)->far = true;
    }
    int last = first;
    if (net->node_count > first + 1) {
        set_period(net, last = add_errand(net, index, first, 0), step->period_s);
        for (int node = first; node < last; node++)
            chl_net_add_arc(net, node, last, CHL_TIE_FRAME, 0);
    }
    const chl_net_lane lane = {last, last, last};
    net->steps[index] = (chl_net_step){lane, lane, last, last, 0};
}

/* A node that is thinned may not have the same frame at all. */
static void await(chl_net *net, int from, int to, int frames) {
    const bool earlier = frames || net->nodes[from].every > net->nodes[to].every;
    chl_net_add_arc(net, from, to, earlier ? CHL_TIE_EARLIER : CHL_TIE_FRAME,
                    -frames * net->nodes[to].period_s);
}

/* A merge has slots of its own. Any other frame needs room in the links after its wire. */
static bool limits(const chl_system *system, const chl_system_link *link, int receive) {
    return link->from == receive && link->coupling == CHL_COUPLING_BLOCK &&
           chl_system_wires(system, receive) == 1;
}

/* Returns how many frames the sender can be ahead of their credits. */
static int add_credit(chl_net *net, int index) {
    const chl_system *system = net->system;
    const chl_system_link *wire = &system->links[index], *end = system->links + system->link_count;
    int depth = wire->depth;
    for (const chl_system_link *link = system->links; link < end; link++)
        if (limits(system, link, wire->to))
            depth = (int)chl_min(depth, link->depth);
    const int moved = net->arcs[net->wires[index].arc].to;
    const int written = add_errand(net, wire->to, moved, 0);
    await(net, net->steps[wire->to].gives, written, wire->depth - depth);
    for (const chl_system_link *link = system->links; link < end; link++)
        if (limits(system, link, wire->to))
            await(net, net->steps[link->to].in.watch, written, link->depth - depth);
    const int read = net->wires[index].credited = add_errand(net, wire->from, moved, 0);
    chl_net_add_arc(net, written, read, CHL_TIE_FRAME, 0)->far = true;
    chl_net_add_arc(net, read, net->steps[wire->from].gives, CHL_TIE_EARLIER,
                    -depth * net->nodes[read].period_s);
    return depth;
}

/* A frame keeps its room before a send until it is credited, and before a deal until it is sent. */
void chl_net_add_credits(chl_net *net, int send) {
    const chl_system *system = net->system;
    chl_net_step *own = &net->steps[send];
    const bool deals = chl_system_wires(system, send) > 1;
    if (deals)
        own->frees = add_errand(net, send, own->gives, 0);
    for (int i = 0; i < system->link_count; i++) {
        if (system->links[i].from != send)
            continue;
        const int depth = add_credit(net, i);
        if (deals) {
            chl_net_add_arc(net, net->arcs[net->wires[i].arc].to, own->frees, CHL_TIE_FRAME, 0)
                ->far = true;
        } else {
            own->frees = net->wires[i].credited;
            own->later = system->links[i].depth - depth;
        }
    }
}

static double one_pause_s(const chl_net *net, int pool, double idle_s) {
    const chl_machine *machine = &net->system->machine;
    return net->pools[pool].spin
               ? machine->spin_s
               : fmin(fmax(idle_s * CHL_PAUSE_SHARE, CHL_SHORTEST_PAUSE_S), CHL_LONGEST_PAUSE_S) +
                     machine->timer_s;
}

/* A courier has been idle at most since it heard of the frame before, which was not early. Before
 * the end of a transfer, each may doze off again while it waits for the other. A frame that the
 * next can catch up with may be handed on together with it. */
double chl_net_pause_s(const chl_net *net, const chl_net_arc *arc) {
    const chl_net_node *from = &net->nodes[arc->from], *to = &net->nodes[arc->to];
    const double idle_s = fmax(from->period_s, to->period_s) + from->finish_s;
    const double first_s = one_pause_s(net, to->pool, net->irregular ? INFINITY : idle_s);
    if (to->sender < 0)
        return first_s;
    const double again_s = first_s + net->system->machine.link_latency_s + to->cost_s;
    const double gathering_s = to->finish_s < to->period_s ? 0 : CHL_GATHERING_S + to->cost_s;
    return gathering_s + first_s + one_pause_s(net, from->pool, again_s) +
           one_pause_s(net, to->pool, again_s);
}
