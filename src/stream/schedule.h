/* A pipeline compiled to plain data: its steps, copies included, their rings, and the links between
 * them. The executor runs it and analyses read it. Compiling allocates no frames and touches no
 * device. Over several ranks, each compiles the whole and runs its own steps. */
#ifndef CHL_STREAM_SCHEDULE_H
#define CHL_STREAM_SCHEDULE_H

#include "device/device.h"
#include "stream/graph.h"

enum {
    CHL_MAX_STEPS = 1024, /* which only replicas can reach */
    CHL_MAX_SLICES = 8,
    CHL_MAX_IN_FLIGHT = 4, /* frames that a step has enqueued on a GPU */
};

/* The slots that one output fills, and where each field lies in one. All its links share them. */
typedef struct chl_ring_layout {
    chl_space space;
    int slots;
    bool initial; /* it has one more slot, of zeros, for latest and feedback links to start with */
    size_t slot_bytes;
    size_t offsets[CHL_FIELDS];
    chl_array fields[CHL_FIELDS]; /* capacity and pitch, without data */
} chl_ring_layout;

typedef struct chl_link {
    chl_edge edge; /* between steps */
    int lag;       /* frames of its depth that wait there for a join's other input */
    bool fused;    /* within a run of GPU steps, so no frame waits on it */
    bool wire;     /* from a send to a receive; its depth is the frames on their way */
    bool far;      /* for feedback: its cycles cross ranks */
    bool loose;    /* each of them has a latest link, so no frame goes all the way round */
    bool loop[CHL_MAX_STEPS]; /* the steps of those cycles that have none; if it is loose, of all */
} chl_link;

typedef enum chl_step_kind {
    CHL_STEP_SOURCE,
    CHL_STEP_COMPUTE,
    CHL_STEP_SINK,
    CHL_STEP_UPLOAD,
    CHL_STEP_DOWNLOAD,
    CHL_STEP_REFRAME, /* cuts a stream into the overlapping frames of its consumer's region */
    CHL_STEP_SEND,    /* to another rank; with several wires, it deals each frame to one of them */
    CHL_STEP_RECEIVE, /* with several wires, it merges their frames in order */
} chl_step_kind;

typedef struct chl_step {
    chl_step_kind kind;
    char name[2 * CHL_MAX_NAME + 16]; /* the stage's, or such as "focus.upload" */
    chl_stage stage;                  /* without an operator, in a step that was inserted */
    void *plan;
    chl_layout layout; /* a source's or a reframer's region is how it cuts its own frames */
    int input_count, output_count;
    int inputs[CHL_MAX_PORTS]; /* links */
    chl_ring_layout rings[CHL_MAX_PORTS];
    int64_t frames; /* the most that it makes, or CHL_ENDLESS */
    int64_t every;  /* it takes one frame in so many, for its stage's sake or an earlier one's */
    int parts;      /* a source makes a batch in this many parts; otherwise 1 */
    double lag_s;   /* how long its rows can wait to be reframed on their way here */
    bool leaf;      /* only feedback leaves it */
    /* A source that would miss its feedback by working ahead, so it starts when it is due. */
    bool punctual;
    double loop_deadline_s; /* see chl_context_deadline_s */
    int next;               /* in its run of GPU steps, which are enqueued as one; 0 for none */
    bool follows;           /* it is in a run, and not the first */
    int sets;               /* of buffers that its run goes through in turn */
    bool replayed;          /* its run has a CUDA graph for each */
    /* Over 1 for a GPU step and the download after it, which then starts on each slice of rows as
     * soon as that is made. */
    int slices;
    double bound_s; /* on its latency, if the analysis has given one; frames over it are counted */
    bool unpacked;  /* send each row's parameters in a transfer of its own: for benchmarks */
    int rank;       /* that runs it */
    /* A stage's replicas are `replicas` steps in a row, such as "focus@1", which share the first's
     * plan. Stages whose replicas take the same frames have the same `dealing`, which is not 0. */
    int replicas, replica, dealing;
    int wires;    /* of a send or a receive; `inputs` has only the first */
    bool in_turn; /* it deals by sequence number, for a join or a deadline, and not by room */
} chl_step;

/* Steps are in an order in which only feedback leads backwards. */
typedef struct chl_schedule {
    chl_step *steps;
    chl_link *links;
    int step_count, link_count, group_count;
    int ranks; /* 0 for one process */
    chl_group groups[CHL_MAX_GROUPS];
    cpu_set_t others_cores;
    int64_t batch;
    double duration_s;            /* for sources whose rate is not known; 0 for no limit */
    int64_t frames;               /* of the first source */
    size_t host_bytes, gpu_bytes; /* rings and state, on all ranks together */
    size_t scratch_bytes;         /* for each CPU thread, on top of those */
} chl_schedule;

/* Checks the wiring, shapes and rates. Destroy the schedule even if this fails. */
chl_status chl_schedule_compile(const chl_graph *graph, chl_schedule *schedule, chl_error *error);

/* The same for a batch job whose stages are in a row. With links two frames deep, every step
 * overlaps its neighbours. */
chl_status chl_schedule_chain(const chl_stage *stages, int count, int depth, chl_schedule *schedule,
                              chl_error *error);

/* Cuts results that leave the GPU into slices of at least `bytes`, or not at all for 0. Compiling
 * has set a size at which a transfer's latency no longer counts. */
void chl_schedule_slice(chl_schedule *schedule, size_t bytes);

/* Its rings and state on the host, or on the GPU. */
size_t chl_step_bytes(const chl_step *step, bool gpu);

/* The first step that runs `op`, or NULL. */
const chl_step *chl_schedule_find(const chl_schedule *schedule, const chl_operator *op);

/* Gives `status` as a failure, and the message `cause` as that of a step. */
chl_status chl_step_blame(const chl_step *step, chl_status status, const chl_error *cause,
                          chl_error *error);

/* What a link carries. */
static inline const chl_port *chl_link_port(const chl_schedule *schedule, const chl_link *link) {
    return &schedule->steps[link->edge.from].layout.out[link->edge.from_port];
}

static inline const chl_ring_layout *chl_link_ring(const chl_schedule *schedule,
                                                   const chl_link *link) {
    return &schedule->steps[link->edge.from].rings[link->edge.from_port];
}

/* Whether frames' latency is taken here, and held against its deadline. */
static inline bool chl_step_is_timed(const chl_step *step) {
    return step->kind != CHL_STEP_SOURCE && !step->stage.onlooker &&
           (step->leaf || step->stage.own_deadline);
}

static inline int64_t chl_step_max_every(const chl_step *step) {
    const chl_monitoring *monitor = &step->layout.monitor;
    return !monitor->checks || monitor->max_every > CHL_MAX_EVERY ? CHL_MAX_EVERY
           : monitor->max_every                                   ? monitor->max_every
                                                                  : 1;
}

/* Of two ready steps in a group, the higher goes first. Among equal priorities that is a copy,
 * which is brief and keeps links moving. */
static inline int chl_step_urgency(const chl_step *step) {
    return 2 * step->stage.priority + !step->stage.op;
}

/* Sources, and stages that wait on I/O, never take a worker. Nor do sends and receives, which share
 * one thread on each rank. */
static inline bool chl_step_has_own_thread(const chl_schedule *schedule, const chl_step *step) {
    return !schedule->group_count || step->kind == CHL_STEP_SOURCE || step->wires ||
           (step->stage.op && step->stage.op->blocking);
}

/* Whether a group with `spin` has cores for nothing but one source that the runtime paces. That
 * source then polls the clock, and the workers sleep. */
bool chl_group_keeps_time(const chl_schedule *schedule, int group);

/* Accepts a zeroed schedule. */
void chl_schedule_destroy(chl_schedule *schedule);

#endif
