/* The inside of the latency analysis.
 *
 * Each step becomes a few nodes, one for each thing that it occupies in turn: a thread, the GPU, a
 * watcher. A node handles one frame at a time, in order. Its `finish_s` claims that it has done
 * frame k by k periods plus that time. Arcs say what a node waits for. The claims are raised until
 * none follows from the others that is later than itself; no frame can then be the first to break
 * one.
 *
 *   system_check.c   refuses a model that contradicts itself
 *   system_net.c     nodes and arcs
 *   system_wires.c   those of frames that cross between ranks, and of their credits
 *   system_rivals.c  which nodes can delay which, and with how many frames
 *   system_company.c for how long they can keep every worker busy
 *   system_window.c  a bound on one node, from the bounds on those that it waits for
 *   system_path.c    a bound on a whole path, which meets each rival only once
 *   system.c         the iteration, and its results */
#ifndef CHL_TIMING_SYSTEM_NET_H
#define CHL_TIMING_SYSTEM_NET_H

#include "timing/system.h"

#include <math.h>

/* A reframer on a GPU has six. */
enum { CHL_NET_MAX_NODES = 6 * CHL_SYSTEM_MAX_STEPS, CHL_NET_WORDS = CHL_NET_MAX_NODES / 64 };

/* There is taken to be no bound on anything that is so many periods long. */
#define CHL_NET_MAX_PERIODS 1e5

/* A set of nodes. */
typedef struct chl_net_set {
    uint64_t words[CHL_NET_WORDS];
} chl_net_set;

static inline bool chl_net_has(const chl_net_set *set, int node) {
    return set->words[node / 64] >> (node % 64) & 1;
}

static inline void chl_net_put(chl_net_set *set, int node) {
    set->words[node / 64] |= (uint64_t)1 << (node % 64);
}

/* What serves nodes: a group's workers, a thread of one step's own, some SMs, a copy engine. */
typedef struct chl_net_pool {
    int servers;
    bool gpu;
    int home;    /* the group on whose cores its threads run, or -1 for the spare ones */
    bool pinned; /* each thread has one of those cores */
    bool spin, realtime;
    int group; /* whose rank its threads are in */
    int busy;  /* the most of its threads that can want a core at once */
    /* What the system's scheduler can do to those threads: */
    bool crowded;   /* keep them from a core, */
    int crowd;      /* but only while this many others run, */
    bool endlessly; /* which may be always, */
    double turns;   /* and for at most this many turns of others to each of theirs */
    int vacant;     /* cores that nothing spins on, if its threads may take any of them; or 0 */
} chl_net_pool;

typedef struct chl_net_node {
    int step, pool;
    int helpers; /* the pool that shares its loops, or -1 */
    int sender;  /* of a transfer: the courier at the far end, whose link it takes too; or -1 */
    int clock;   /* nodes of one clock number their frames alike, */
    int every;   /* though each has only those whose number is a multiple of this */
    int sibling; /* a reframer's other node, whose firings take turns with its own; or -1 */
    int rank;
    double period_s;   /* of the frames that it has */
    double earliest_s; /* that it can start: negative in a source, which works ahead */
    double release_s;  /* before which it may not be able to */
    double wake_s;     /* that starting takes, when something outside its pool makes it ready */
    double cost_s;     /* with all the help that it can get, */
    double alone_s;    /* and with none */
    double running_s;  /* for which any of its threads has a core */
    double load_s;     /* of all the threads that work on it */
    double piece_s;
    int pieces;
    chl_net_set ancestors, descendants; /* for the same frame */
    chl_net_set mates, neighbours;      /* whose servers it can take, and whose cores */
    /* The first and, in that one, the last of some nodes of a pool that each frame takes in turn.
     */
    int chain, chain_end;
    int first_arc;
    /* The claim, and what it was last made of: */
    double finish_s;
    double delays_s[CHL_DELAYS];
    int before, rival; /* nodes, or -1 */
} chl_net_node;

typedef enum chl_net_tie {
    CHL_TIE_FRAME,   /* it waits for the same frame */
    CHL_TIE_EARLIER, /* for an earlier one to have made room, or to have come round */
    CHL_TIE_NEWEST,  /* once it is ready, for whichever frame was last enqueued on the GPU */
} chl_net_tie;

typedef struct chl_net_arc {
    int from, to;
    chl_net_tie tie;
    double offset_s; /* from the time of the frame that waits to that of the one awaited */
    int next;        /* into the same node, or -1 */
    bool far;        /* the word has to come from another rank */
} chl_net_arc;

/* The nodes that one kind of firing goes through. On a CPU they are all the same. */
typedef struct chl_net_lane {
    int host, device, watch;
} chl_net_lane;

/* The steps of a run on the GPU share theirs. */
typedef struct chl_net_step {
    chl_net_lane in, out; /* they differ in a reframer */
    int gives;            /* the node that hands its frames on */
    /* The node that gives back a frame's room in the link before it, so many frames later. */
    int frees, later;
} chl_net_step;

/* Arcs of the same frame lead forwards. */
typedef struct chl_net {
    const chl_system *system;
    chl_net_node *nodes;
    chl_net_arc *arcs;
    struct chl_company *company; /* room to work in */
    chl_net_pool *pools;         /* the groups' come first */
    int node_count, arc_count, pool_count, clock_count;
    int words;      /* that a set uses */
    bool irregular; /* some first frame may come long after the start */
    struct {
        int arc, credited; /* that brings its frames; the node that has heard of their credit */
    } wires[CHL_SYSTEM_MAX_LINKS];
    chl_net_step steps[CHL_SYSTEM_MAX_STEPS];
} chl_net;

chl_status chl_system_check(const chl_system *system, chl_error *error);

/* Destroy it even if this fails. */
chl_status chl_net_create(const chl_system *system, chl_net *net, chl_error *error);
void chl_net_destroy(chl_net *net);

/* For building it. `like` gives a node its step, clock and times. */
int chl_net_add_node(chl_net *net, const chl_net_node *like, int pool, double wake_s,
                     double cost_s);
chl_net_arc *chl_net_add_arc(chl_net *net, int from, int to, chl_net_tie tie, double offset_s);

/* Adds the nodes of a receive; and when all steps have theirs, those of a send's credits. */
void chl_net_add_receive(chl_net *net, int index);
void chl_net_add_credits(chl_net *net, int send);

/* For how long couriers can sleep on a far arc. */
double chl_net_pause_s(const chl_net *net, const chl_net_arc *arc);

static inline const chl_system_group *chl_net_group_of(const chl_net *net,
                                                       const chl_net_node *node) {
    return &net->system->groups[net->system->steps[node->step].group];
}

/* Fills the nodes' sets, and what the pools say of the system's scheduler. */
void chl_net_find_rivals(chl_net *net);

/* How many threads of rivals must be running before one of a node's has to wait for a core. */
int chl_net_crowd(const chl_net *net, const chl_net_node *node);

/* Frames are numbered from that of the node in question. Of the numbers from `first` to `last`, one
 * in `every` is a frame, in any phase. */
typedef struct chl_net_frames {
    double first, last;
    int every;
} chl_net_frames;

static inline double chl_net_count(chl_net_frames frames) {
    return frames.last < frames.first ? 0 : ceil((frames.last - frames.first + 1) / frames.every);
}

/* Those of `rival` that can be at work between two times of `node`'s frame 0. Unless the two have
 * one clock, only their number means anything: that many whole frames have as much work. */
chl_net_frames chl_net_active(const chl_net_node *node, const chl_net_node *rival, double from_s,
                              double to_s);

/* Those of them that can be at work while `node` has one of its next `frames` ready. */
chl_net_frames chl_net_meetings(const chl_net *net, int node, int rival, double frames,
                                double from_s, double to_s);

/* The time that `frames` of a node's own work take between two times, given the help that rivals
 * can take from its loops. */
double chl_net_work_s(const chl_net *net, int node, double frames, double from_s, double to_s);

/* By when an arc has let its node start, if a server is free. */
double chl_net_arc_s(const chl_net *net, const chl_net_arc *arc);

/* Rivals that count as one. */
typedef struct chl_party {
    double demand_s, higher_s; /* all their work, and that of a higher rank */
    int width;                 /* how many threads they can have at once */
    chl_net_frames frames;
} chl_party;

typedef struct chl_company {
    int count, chain_count;
    chl_party rivals[CHL_NET_MAX_NODES], chains[CHL_NET_MAX_NODES];
    int places[CHL_NET_MAX_NODES];      /* of each chain among them, or -1 */
    chl_party pools[CHL_NET_MAX_NODES]; /* those that take cores, by whose threads they run on */
} chl_company;

void chl_company_clear(chl_company *company, const chl_net *net);

/* `count` of the rival's `frames` have to be reckoned with. */
void chl_company_add(chl_company *company, const chl_net *net, const chl_net_node *node,
                     const chl_net_node *rival, chl_net_frames frames, double count, bool higher);

/* The longest time for which they can keep all of `servers` busy. */
double chl_company_busy_s(const chl_company *company, int servers, bool with_lower);

/* The same for rivals that take cores, and for how long they can have `cores` at once. */
void chl_company_add_neighbour(chl_company *company, const chl_net_node *rival, double count);
double chl_company_crowded_s(const chl_company *company, const chl_net *net, int cores);

/* For how long one frame can have a worker or a core. A loop's owner keeps its worker while it
 * sleeps, but a thread of its own is then in nobody's way. */
static inline double chl_net_in_way_s(const chl_net_node *rival) {
    return rival->pool == rival->helpers ? rival->alone_s : rival->running_s;
}

/* Both give a claim that follows from the others. The first also says what it is made of. The
 * second gives up at `limit_s`. */
double chl_net_window_bound(chl_net *net, int index);
double chl_net_path_bound(const chl_net *net, int index, double limit_s);

#endif
