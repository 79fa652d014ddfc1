/* A pipeline as its author gives it: stages, the edges between their ports, and worker groups. */
#ifndef CHL_STREAM_GRAPH_H
#define CHL_STREAM_GRAPH_H

#include "core/operator.h"
#include "core/options.h"

#include <sched.h>

enum {
    CHL_MAX_STAGES = 64,
    CHL_MAX_EDGES = 128,
    CHL_MAX_GROUPS = 16,
    CHL_MAX_DEPTH = 4096,
    CHL_MAX_BATCH = 1024,
    CHL_MAX_EVERY = 1000000,
    CHL_MAX_NAME = 40,
    CHL_MAX_CRITICALITY = 7,
    CHL_MAX_RANKS = 64, /* that can have stages */
};

typedef struct chl_stage {
    const chl_operator *op;
    const void *config; /* the operator's config struct, which outlives the schedule */
    bool on_gpu;
    const char *name;    /* starts its errors; NULL in a job's own chain, which users do not see */
    int group, priority; /* of two ready stages in a group, the higher goes first */
    double deadline_s;   /* for the frames that end here; 0 for none */
    bool own_deadline;   /* it holds for those that go on, too */
    /* A sink that only looks on, by a link that drops. It keeps no source going, and the summary
     * leaves it and its link out. */
    bool onlooker;
    /* Each of these is 0 unless it is given. */
    double period_s, jitter_s; /* of a source's single frames */
    int64_t every;             /* it takes only the frames whose number is a multiple of this */
    double cost_s;             /* the worst case that the timing analysis takes */
    double budget_s;           /* a frame that takes longer here raises the mode */
    int criticality;           /* it is shed or degraded in modes above this */
    /* In those modes it takes one frame in this many, or for 0 none; and these values of its live
     * options, which may be NULL. Compiling spreads the first, and the criticality, to the steps
     * that have to run with it. */
    int64_t keep_every;
    const chl_options *degraded;
    /* A bit for each rank that it runs on, as a replica if there are several. None is rank 0. Only
     * a graph with `ranks` heeds them, and only as many as it has. */
    uint64_t ranks;
} chl_stage;

/* In the order of CHL_POLICIES. */
typedef enum chl_policy {
    CHL_BLOCK,   /* when the link is full, its producer is not started */
    CHL_DROP,    /* when it is full, the new frame is dropped and counted */
    CHL_LATEST,  /* the consumer takes the newest frame, or zeros before the first */
    CHL_FEEDBACK /* the same, and it closes a cycle */
} chl_policy;

#define CHL_POLICIES "block|drop|latest|feedback"

/* Whether frames on such a link start their consumer. Several of them are joined by sequence. */
static inline bool chl_policy_drives(chl_policy policy) {
    return policy <= CHL_DROP;
}

const char *chl_policy_name(chl_policy policy);

typedef struct chl_edge {
    int from, from_port, to, to_port;
    chl_policy policy;
    int depth;     /* frames, counting those being made and read */
    bool exact;    /* feedback: the consumer waits until its last frame has gone round */
    bool detached; /* latest or feedback: the producer inherits no criticality by it */
} chl_edge;

typedef struct chl_group {
    const char *name;
    int workers;
    cpu_set_t cores;       /* one for each worker, or none to leave that to the system */
    int realtime_priority; /* for SCHED_FIFO; 0 for the ordinary policy */
    bool spin;             /* idle workers poll, and never sleep */
    int sms;               /* of the GPU, that only its stages use; 0 to share the others */
    int gpu_priority;      /* of its streams; the higher goes first */
} chl_group;

typedef struct chl_graph {
    const chl_stage *stages;
    const chl_edge *edges;
    /* Without groups it is a batch job: each step has a thread, and its loops use OpenMP. */
    const chl_group *groups;
    int stage_count, edge_count, group_count;
    int64_t batch;          /* frames that each source hands on at once; 0 is 1 */
    int64_t frames;         /* after which each source ends; 0 for no limit */
    double duration_s;      /* the same, on the stream's clock */
    double deadline_s;      /* the pipeline's own, or 0; each stage has the one that holds for it */
    cpu_set_t others_cores; /* that the pipelines beside it own */
    int ranks;              /* that it is spread over; 0 or 1 for one process */
} chl_graph;

#define CHL_EVERY_RANK UINT64_MAX

/* The number of a stage's rank `index`, counting from 0. */
static inline int chl_nth_rank(uint64_t ranks, int index) {
    while (index--)
        ranks &= ranks - 1;
    return ranks ? __builtin_ctzll(ranks) : 0;
}

/* The number of a set's core `index`, counting from 0. */
static inline int chl_nth_core(const cpu_set_t *cores, int index) {
    int core = 0;
    while (core < CPU_SETSIZE && (!CPU_ISSET(core, cores) || index--))
        core++;
    return core;
}

/* How many names a list of ports such as "a|b" has. It may be NULL. */
int chl_port_count(const char *names);

/* -1 if there is no such port. */
int chl_port_find(const char *names, const char *name);

typedef struct chl_name {
    char text[CHL_MAX_NAME + 1];
} chl_name;

chl_name chl_port_name(const char *names, int index);

/* Whether it makes frames by its own clock. */
static inline bool chl_operator_is_source(const chl_operator *op) {
    return !op->inputs || op->clocked;
}

/* Those that are wired, or must be. */
int chl_graph_input_count(const chl_graph *graph, int stage);

/* Refuses a descriptor that is of another version, or contradicts itself. */
chl_status chl_operator_check(const chl_operator *op, chl_error *error);

/* Refuses unwired ports, and cycles without feedback. Fills `order` with the stages, sources first,
 * so that only feedback leads backwards. */
chl_status chl_graph_sort(const chl_graph *graph, int order[static CHL_MAX_STAGES],
                          chl_error *error);

#endif
