/* Pipelines on one machine or several alike, as the executor runs them, and bounds on their
 * latency.
 *
 * The model is plain data, in seconds. It has no pointers, so that it can be copied and changed.
 * docs/timing.md gives the method and its assumptions. */
#ifndef CHL_TIMING_SYSTEM_H
#define CHL_TIMING_SYSTEM_H

#include "core/error.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    CHL_SYSTEM_MAX_PIPELINES = 8,
    CHL_SYSTEM_MAX_GROUPS = 128,
    CHL_SYSTEM_MAX_STEPS = 512,
    CHL_SYSTEM_MAX_LINKS = 1024,
    CHL_SYSTEM_NAME = 104,
};

/* Before each piece of a copy, a group waits at most this long for more urgent ones. */
#define CHL_LONGEST_YIELD_S 0.5e-3

/* A courier sleeps between polls for this share of the time that it has been idle, within these. */
#define CHL_PAUSE_SHARE (1.0 / 16)
#define CHL_SHORTEST_PAUSE_S 20e-6
#define CHL_LONGEST_PAUSE_S 1e-3

/* For so long after it has begun on a wire, a courier goes on to the frames that have piled up. */
#define CHL_GATHERING_S 100e-6

/* What the machine adds to the steps' own times. Each is the longest that was measured. */
typedef struct chl_machine {
    int cores;
    int sms;           /* of the GPU; 0 without one */
    int sm_step;       /* partitions come in multiples of this; 0 if the GPU has none */
    bool realtime;     /* SCHED_FIFO is granted */
    double handoff_s;  /* from a worker's finishing one step to its starting the next */
    double spin_s;     /* from a step's being ready to a polling worker's starting it */
    double wake_s;     /* the same, for a thread that sleeps */
    double timer_s;    /* by which a timed sleep ends late */
    double dispatch_s; /* from an enqueue to an idle GPU's starting on it */
    double notice_s;   /* from the GPU's finishing to a sleeping watcher's knowing, */
    double poll_s;     /* and a polling one's */
    double slice_s;    /* for which the system lets one of the threads on a core run */
    double stall_s;    /* for which the host itself stopped a thread that had a core */
    double link_latency_s, link_bytes_per_s; /* between ranks; the rate is 0 if it is not known */
    bool link_measured;                      /* with MPI, and not as a copy in memory */
    bool latency_stated, rate_stated;        /* and so without a margin */
    bool ranks_bound;                        /* each has `cores` of its own, even on one host */
} chl_machine;

typedef struct chl_system_group {
    char name[CHL_SYSTEM_NAME];
    int pipeline, workers;
    bool pinned; /* it owns a core for each worker */
    bool spin, realtime;
    int sms; /* of its own; with 0 it shares those that no group owns */
    int gpu_priority;
    int process, host; /* the rank that has these workers, and where that runs */
    bool repeats;      /* an earlier group is the same one, on another rank */
    bool courier;      /* its one thread serves the rank's sends and receives, in any order */
} chl_system_group;

/* Whether its own workers ask the GPU what has finished, in place of watcher threads. */
static inline bool chl_system_group_polls(const chl_system_group *group) {
    return group->spin && (group->sms || group->gpu_priority);
}

/* In the order of CHL_ROLES. */
typedef enum chl_role {
    CHL_ROLE_SOURCE,
    CHL_ROLE_COMPUTE,
    CHL_ROLE_UPLOAD,
    CHL_ROLE_DOWNLOAD,
    CHL_ROLE_REFRAME,
    CHL_ROLE_SEND,   /* its links are wires to another rank; several get its frames in turn */
    CHL_ROLE_RECEIVE /* with several wires, it merges their frames in order */
} chl_role;

#define CHL_ROLES "source|compute|upload|download|reframe|send|receive"

/* The longest that a step takes over one frame. */
typedef struct chl_step_cost {
    double host_s;   /* with all its group's workers free; on a GPU, that of enqueuing it */
    double serial_s; /* with one; 0 if it opens no loop that others can join */
    double gpu_s;    /* the GPU's own time, with its share of the SMs to itself */
    double piece_s;  /* the longest of its kernels or copies, */
    int pieces;      /* and how many there are */
} chl_step_cost;

typedef struct chl_system_step {
    char name[CHL_SYSTEM_NAME];
    int group; /* which gives its pipeline */
    chl_role role;
    bool on_gpu;
    bool own_thread; /* it never takes a worker */
    bool live;       /* a source that cannot work ahead of its frames */
    bool punctual;   /* a paced one that does not: it starts on each when it is due */
    bool follows;    /* it is enqueued with the step before it, in a run on the GPU */
    bool timed;      /* latency is taken here */
    int rank;        /* of two that are ready in a group, the higher goes first; then the later */
    int in_flight;   /* the most frames that it can have on the GPU */
    int batch;       /* how many of the source's frames each of its inputs holds */
    int criticality;
    int replicas;    /* if over 1, it takes one frame in so many */
    int every;       /* the same, for another reason: those whose number is a multiple of this */
    double bytes;    /* of each frame that it receives */
    double period_s; /* of the frames that it makes, or a sink takes; 0 for as fast as it can */
    /* How late a source can be with a frame; or how long a reframer's block can wait for the rest
     * of the frame that has its last row. */
    double jitter_s;
    double deadline_s; /* 0 for none */
    double budget_s;   /* the same */
    double stated_s;   /* the worst case that the file states, or 0 */
    int checks;        /* over 0 in a monitor: how many it takes to find a fault, */
    double lag_s;      /* after this long for the fault to reach it */
    double max_age_s;  /* of its inputs that take the latest, or 0 for any */
    chl_step_cost cost;
} chl_system_step;

static inline int chl_system_step_every(const chl_system_step *step) {
    return step->every > 1 ? step->every : 1;
}

/* The time from one of its own frames to the next. */
static inline double chl_system_step_period_s(const chl_system_step *step) {
    return (step->replicas > 1 ? step->replicas : chl_system_step_every(step)) * step->period_s;
}

/* Whether it is a copy in several pieces, which starts once its frame is complete, and keeps its
 * worker until the last is through. */
static inline bool chl_system_step_in_turns(const chl_system_step *step) {
    return (step->role == CHL_ROLE_UPLOAD || step->role == CHL_ROLE_DOWNLOAD) &&
           step->cost.piece_s > 0 && step->cost.piece_s < step->cost.gpu_s;
}

/* In the order of CHL_COUPLINGS. */
typedef enum chl_coupling {
    CHL_COUPLING_BLOCK,
    CHL_COUPLING_DROP,
    CHL_COUPLING_LATEST, /* or feedback that is not exact: nothing waits for it */
    CHL_COUPLING_EXACT,  /* feedback that the next frame waits for */
} chl_coupling;

#define CHL_COUPLINGS "block|drop|latest|exact"

typedef struct chl_system_link {
    int from, to;
    chl_coupling coupling;
    int depth; /* less the frames that wait there for a join's other input */
} chl_system_link;

typedef struct chl_system_pipeline {
    char name[CHL_SYSTEM_NAME];
} chl_system_pipeline;

/* Only feedback leads from a step to an earlier one. It is too large for a stack. */
typedef struct chl_system {
    chl_machine machine;
    int pipeline_count, group_count, step_count, link_count;
    chl_system_pipeline pipelines[CHL_SYSTEM_MAX_PIPELINES];
    chl_system_group groups[CHL_SYSTEM_MAX_GROUPS];
    chl_system_step steps[CHL_SYSTEM_MAX_STEPS];
    chl_system_link links[CHL_SYSTEM_MAX_LINKS];
} chl_system;

static inline bool chl_system_is_wire(const chl_system *system, const chl_system_link *link) {
    return system->steps[link->from].role == CHL_ROLE_SEND;
}

/* How many wires a send or a receive has. */
static inline int chl_system_wires(const chl_system *system, int step) {
    int count = 0;
    for (const chl_system_link *at = system->links; at < system->links + system->link_count; at++)
        count += chl_system_is_wire(system, at) && (at->from == step || at->to == step);
    return count;
}

/* The last rank that has a step, plus one. */
static inline int chl_system_ranks(const chl_system *system) {
    int count = 1;
    for (int i = 0; i < system->group_count; i++)
        count = system->groups[i].process < count ? count : system->groups[i].process + 1;
    return count;
}

/* What can keep a step from finishing sooner. */
typedef enum chl_delay {
    CHL_DELAY_WORK,    /* its own */
    CHL_DELAY_WAKING,  /* hand-offs, wake-ups, launches and timers */
    CHL_DELAY_WORKERS, /* other steps have its group's workers */
    CHL_DELAY_CORES,   /* other threads have its core */
    CHL_DELAY_GPU,     /* other streams have its SMs or its copy engine */
    CHL_DELAY_QUEUE,   /* earlier frames, here or on a full link further on */
    CHL_DELAY_RELEASE, /* a source's jitter, a block's last row, or the filling of a batch */
    CHL_DELAYS
} chl_delay;

#define CHL_DELAY_NAMES "work|waking|workers|cores|gpu|queue|release"

/* Times count from when a frame's last sample is due, and leave out the host's stalls. */
typedef struct chl_step_bound {
    double finish_s;             /* INFINITY if there is no bound */
    int before;                  /* the step whose frame it waits for longest, or -1 */
    double delays_s[CHL_DELAYS]; /* from that one's finish_s to its own */
    int rival;                   /* the step that delays it most, or -1 */
    double latency_s;            /* finish_s, with a batch's filling and the host's stall */
    double load;                 /* its own work, over its period */
} chl_step_bound;

typedef struct chl_system_bounds {
    chl_step_bound steps[CHL_SYSTEM_MAX_STEPS];
    /* The most frames that each link may need to hold. Past its depth it blocks or drops. */
    double needed_depth[CHL_SYSTEM_MAX_LINKS];
    /* For each wire: what couriers' sleeps add to a frame, and by when its credit is back. */
    double pause_s[CHL_SYSTEM_MAX_LINKS], credit_s[CHL_SYSTEM_MAX_LINKS];
} chl_system_bounds;

/* Refuses a model that contradicts itself. Having no bound is CHL_OK. */
chl_status chl_system_analyse(const chl_system *system, chl_system_bounds *bounds,
                              chl_error *error);

#endif
