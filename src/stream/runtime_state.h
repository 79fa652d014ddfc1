/* What an executor consists of. runtime.h has the functions that work on it. */
#ifndef CHL_STREAM_RUNTIME_STATE_H
#define CHL_STREAM_RUNTIME_STATE_H

#include "stream/executor.h"
#include "stream/port.h"
#include "stream/reframe.h"
#include "stream/ring.h"
#include "stream/wait.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct chl_actor chl_actor;
typedef struct chl_courier chl_courier;
typedef struct chl_gate chl_gate;

/* The frames that wait on a link. */
typedef struct chl_queue {
    const chl_link *link;
    chl_actor *from, *to; /* each the first of its run */
    chl_ring *ring;
    const chl_port *port;
    chl_slot **slots; /* as many as the link is deep */
    int head, count;
    int held;    /* those, the ones being read and, if it blocks, the ones being made */
    bool blocks; /* a latest link does under the virtual clock, so that no run differs */
    /* On a latest or feedback link: */
    chl_slot *current;
    bool seen;
    double blocked_since_s; /* 0 while it is not in the producer's way */
    chl_link_stats stats;
} chl_queue;

/* One frame's passage through an actor. */
typedef struct chl_firing {
    chl_slot *in[CHL_MAX_PORTS], *out[CHL_MAX_PORTS];
    chl_frame inputs[CHL_MAX_PORTS]; /* the actor's own copies of their headers */
    const chl_pending *awaited[CHL_MAX_PORTS];
    bool used; /* the inputs are finished with; a reframer may keep its input, */
    bool made; /* and there are outputs to pass on; it may keep that too */
    bool replayed;
    bool shed; /* a source may pass over this frame, and only wait for its time */
    int set;
    int track;                               /* of the thread, in the trace */
    double ready_s, start_s, made_s, left_s; /* the last two differ when a source waits */
    const chl_queue *held_by;                /* what kept it from starting, if anything did, */
    double held_s;                           /* and for how long it has, in all */
    const chl_queue *dropping;
} chl_firing;

/* What a GPU step has for each set of buffers. */
typedef struct chl_gpu_set {
    void *begun;  /* an event, before the step */
    int64_t rows; /* of its frame */
    /* For the first step of a run: */
    chl_pending pending;
    void *graph;
} chl_gpu_set;

/* A call of chl_parallel_for that idle workers may join. */
typedef struct chl_loop {
    bool open;
    chl_task *task;
    const void *job;
    int64_t count, chunk;
    _Atomic int64_t next;
    int helpers;
    bool awaited; /* its owner is waiting on `finished` */
    sem_t finished;
    /* For a probe, since the firing began: */
    bool used;
    double helped_s;
} chl_loop;

enum { CHL_MAX_CHANGES = 4096 };

/* A live option's new value. */
typedef struct chl_change {
    chl_actor *actor;
    const chl_option *option;
    char value[48];
    int64_t frame; /* the first that it is for */
    void *plan;    /* if it was known before the start */
    bool applied;
} chl_change;

/* An actor's changes. */
typedef struct chl_tuning {
    void *config;           /* after the last of them, or NULL; under the tuning lock */
    int64_t last_scheduled; /* the frame of the last that was known before the start */
    void *plan;             /* of the last that was not, */
    bool fresh;             /* which has yet to be applied */
    int waiting, next;      /* how many in the log have yet to be, and where to look for them */
    /* With degraded options, each plan is a pair: as configured, and then degraded. */
    char *pair;    /* the one in force, or NULL without such options */
    bool degraded; /* which half of it the step has, */
    bool stale;    /* unless the pair has changed since */
} chl_tuning;

typedef struct chl_budget {
    double each_s;             /* for each of a source's frames; 0 for none */
    _Atomic double runs_out_s; /* for the firing in hand, if the warden is to look; otherwise 0 */
    chl_overrun overrun;       /* the last, */
    bool overrunning;          /* whose frame has yet to end */
    int64_t first_frame;       /* that overran, */
    atomic_bool unreported;    /* of which the warden has yet to warn */
} chl_budget;

typedef struct chl_worker {
    struct chl_crew *crew;
    int index, track;
    pthread_t thread;
    bool started;
} chl_worker;

/* Threads that serve the same actors: a group, or an actor's own thread. */
typedef struct chl_crew {
    chl_executor *executor;
    const chl_group *group; /* NULL for an own thread */
    chl_actor **actors;     /* by falling priority; with those whose loops it helps */
    chl_worker *workers;
    int actor_count, worker_count;
    bool uses_gpu;
    bool keeps_time;   /* see chl_group_keeps_time */
    atomic_int ready;  /* actors; changed under the lock */
    int sleeping;      /* workers on `wake` */
    int looking;       /* idle workers that will look at the actors without being woken */
    int owed;          /* posts of `wake` to make once the lock is let go */
    atomic_uint epoch; /* what spinning workers watch */
    sem_t wake;
} chl_crew;

#define CHL_UNCUT INT64_MAX

struct chl_actor {
    chl_executor *executor;
    const chl_step *step;
    chl_instance instance;
    chl_ring rings[CHL_MAX_PORTS];
    chl_actor *next, *last; /* in its run, which only the first actor fires */
    chl_queue *in[CHL_MAX_PORTS];
    chl_queue **out; /* of the run's last step */
    int out_count;
    chl_crew *crew, *helpers; /* the second, which may be NULL, shares its loops */
    chl_loop loop;
    int worker; /* its firing's, among the helpers */

    bool foreign; /* another rank's: it has no instance, ring or thread here */
    bool ready, running, finished;
    bool ended;               /* it has made its last frame, or failed */
    bool wanted;              /* its frames can still reach a leaf */
    bool parked;              /* it could go on, if the mode fell */
    bool awaits_quiet;        /* it goes on only when nothing else can */
    double quiet_due_s;       /* earliest first, */
    bool had_quiet;           /* and that has happened */
    double ready_s;           /* since when */
    int64_t begun, done;      /* firings; those between are running, or on the GPU */
    int64_t passed_sets;      /* that no firing has used; it changes only while none is in flight */
    _Atomic int64_t enqueued; /* firings that its watcher may wait for */
    int64_t floor;            /* no frame that it has yet to pass on has a lower sequence number */
    int64_t cut; /* the floor of a step that failed: this, or one before it here; or CHL_UNCUT */
    int64_t expected[CHL_MAX_PORTS]; /* sequence numbers */
    chl_firing *firings;             /* one for each set */
    chl_slot *kept_in, *kept_out;
    chl_reframer reframer;            /* a source uses its `sequence` and `previous` */
    chl_frame outputs[CHL_MAX_PORTS]; /* of the firing in hand */
    double virtual_s, arrived_s;      /* that firing's due_s; and its arrived_s, or 0 in a source */
    bool warned_held, warned_late;
    int frames_since_stop;
    const chl_queue *held_by;  /* for its next firing, */
    const chl_queue *dropping; /* as is a link that has dropped its first frame */
    int percent;
    chl_tuning tuning;
    chl_budget budget;
    _Atomic int64_t paused_frames; /* that a live source threw away */

    chl_gpu_set *gpu_sets;
    int graph_nodes;     /* of its run, if they were counted */
    bool polled;         /* by its group's workers, so that it has no watcher */
    atomic_bool polling; /* one of them is at it */
    pthread_t watcher;
    bool watching;
    sem_t watch;
    int track; /* of its work on the GPU, in the trace */
    double traced_until_s;
    chl_step_stats stats;
};

struct chl_executor {
    const chl_schedule *schedule;
    chl_device device;
    chl_run_settings settings;
    chl_gpu_shares *gpu_shares; /* if the settings gave no grants */
    chl_report *report;
    bool stoppable;
    chl_actor *actors;
    chl_queue *queues;
    chl_crew *crews;
    int crew_count;
    cpu_set_t spare_cores; /* that no group owns */
    chl_gate *gate;        /* where it meets the executors that start with it; or NULL */
    chl_courier *courier;  /* NULL in one process */
    bool linked;           /* it is at work, so a standstill here may be none */
    bool in_foreground;    /* those in the background go on for it; under the gate's lock */

    pthread_mutex_t lock, report_lock;
    pthread_mutex_t tuning_lock; /* one change is planned at a time */
    chl_change *changes;
    int change_count;
    int64_t unlogged_changes;
    atomic_bool stop, paused;
    atomic_bool misread; /* see chl_context_misread */
    _Atomic double paused_at_s;
    _Atomic double paused_s; /* how long the pauses that are over have lasted */
    bool running;            /* the threads exist */
    bool owing;              /* some crew is owed a post */
    int absent;              /* threads that have yet to start; the clock starts with the last */
    int unfinished;          /* actors */
    double start_s, end_s;
    chl_modes *modes;    /* NULL unless it has budgets, or runs beside others */
    int mode;            /* as of the last time that it settled */
    bool governed;       /* there are budgets, here or beside it */
    bool has_shed;       /* the mode has been above 0 */
    bool holds_mode;     /* see chl_modes_overrun */
    atomic_bool watched; /* its warden is to go on */
    chl_status status;   /* of the first step to fail */
    chl_error error;
    atomic_bool failing; /* one has, here or on a rank that sends to this one */
    bool broken;         /* the executor itself has, so its steps may never finish */
};

/* The set of buffers that an actor's firing of that number uses. */
static inline int chl_set_of(const chl_actor *actor, int64_t firing) {
    return (int)((firing + actor->passed_sets) % actor->step->sets);
}

#endif
