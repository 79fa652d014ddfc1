/* The executor's insides.
 *
 * Each step is an actor. One lock guards every queue and ring; it is held to start and to finish a
 * frame, never during the work. An actor is ready when it has all its inputs and room for all its
 * outputs, so that nothing that it then does has to wait. A thread of its crew fires it. On a GPU,
 * firing only enqueues: the run's watcher thread waits for the GPU, and completes the firing.
 *
 *   runtime_state.h the actors, queues and crews
 *   queue.c    the frames on a link
 *   ready.c    which actors can start, and which have finished
 *   flow.c     what a firing takes and gives back
 *   crew.c     threads: picking by priority, sleeping, privileges
 *   services.c what stages ask of it: loops, the clock, warnings
 *   fire.c     the work of one firing
 *   probe.c    its times, for a profiler
 *   source.c   a source's rows, clock and pace
 *   gpu_run.c  events, graphs and watchers
 *   gpu_grants.c its share of the GPU
 *   gpu_way.c  holding copies back for more urgent groups
 *   rank_courier.h links to other ranks
 *   changes.c  live options
 *   budget.c   overruns, which raise the mode of modes.c
 *   shed.c     what a mode does to the flow of frames
 *   account.c  statistics and the trace */
#ifndef CHL_STREAM_RUNTIME_H
#define CHL_STREAM_RUNTIME_H

#include "stream/runtime_state.h"

/* queue.c. These, and those of the next two files, are called with the lock. */

static inline chl_slot *chl_queue_peek(const chl_queue *queue) {
    return queue->count ? queue->slots[queue->head] : NULL;
}

static inline bool chl_queue_drives(const chl_queue *queue) {
    return chl_policy_drives(queue->link->edge.policy);
}

/* Every count is of the sources' frames, of which a slot may hold a batch. */
static inline int64_t chl_queue_frames_in(const chl_queue *queue, const chl_slot *slot) {
    return slot->frame.sequence < 0 ? 0
                                    : chl_port_frames_in(queue->port, chl_rows_of(&slot->frame));
}

void chl_queue_reset(const chl_executor *executor, chl_queue *queue);

/* Offers it a frame. If it blocks, the room was reserved when the frame was begun. */
void chl_queue_deliver(chl_queue *queue, chl_slot *slot, double now_s);

/* A frame that is taken keeps its room until it is let go. */
chl_slot *chl_queue_pop(chl_queue *queue);
void chl_queue_let_go(chl_queue *queue, chl_slot *slot);

/* Both, for a frame that is counted as unmatched. */
void chl_queue_discard(chl_queue *queue);

/* Makes the first frame that waits on a latest link its current one. */
void chl_queue_take_latest(chl_queue *queue);

/* ready.c */

/* Finds what has become ready or has finished, by `now_s`. */
void chl_settle(chl_executor *executor, double now_s);

void chl_find_wanted(chl_executor *executor);

/* For sends and receives, which are never fired. The second also notes a link that is in the way.
 */
void chl_actor_finish(chl_actor *actor);
bool chl_links_have_room(chl_actor *actor, double now_s);

/* What would be done if nothing else could move. */
typedef struct chl_standstill {
    double due_s; /* the earliest time that anything waits for, or INFINITY */
    int waiter;   /* the step that does, or CHL_MAX_STEPS for the first frame of a full link, */
    int latest;   /* which is this latest link; otherwise -1 */
    int jam;      /* 0 if no link holds its producer back, 2 if one into a join does, else 1; */
    int jammed;   /* and that link */
    bool dropped; /* frames have been, or shed */
} chl_standstill;

/* Returns false if some actor is busy. */
bool chl_find_standstill(const chl_executor *executor, chl_standstill *found);

/* Does that, now that nothing moves on other ranks either. `dropped` is theirs. */
void chl_break_standstill(chl_executor *executor, bool dropped, double now_s);

/* flow.c */

/* Makes the queues and actors ready for a new stream. */
void chl_flow_reset(chl_executor *executor);

/* Takes a ready actor's inputs and reserves its outputs. */
chl_firing *chl_flow_begin(chl_actor *actor);

/* After the firing's work on the host, which may have failed. */
void chl_flow_end(chl_actor *actor, chl_firing *firing, chl_status status, const chl_error *error,
                  double now_s);

/* After its work on the GPU. */
void chl_flow_complete(chl_actor *actor, chl_firing *firing, double now_s);

/* Keeps the first failure, and stops the sources. `actor` may be NULL. */
void chl_flow_fail(chl_executor *executor, chl_actor *actor, chl_status status,
                   const chl_error *error);

/* shed.c. These are called with the lock too; all but the first and last only in a mode above 0. */

/* Takes up the mode, if it has changed. */
void chl_shed_follow(chl_executor *executor, double now_s);

/* Whether a link's consumer does without a frame, which is then to be counted. */
bool chl_shed_refuses(const chl_queue *queue, const chl_slot *slot);
void chl_shed_count(chl_queue *queue, const chl_slot *slot, double now_s);

/* Clears such frames from the heads of an actor's links. Returns whether there were any. */
bool chl_shed_inputs(chl_actor *actor, double now_s);

/* Whether an actor that has its inputs must wait for the mode to fall. */
bool chl_shed_parks(const chl_actor *actor);

/* Whether a source need not make its next frame. */
bool chl_shed_skips(const chl_actor *source);

/* Before a run with graphs begins a firing, in any mode once frames have been shed. */
void chl_shed_realign(chl_actor *actor);

/* Those that it has gone without, whether they were shed here or on their way. A reframer's are
 * its own blocks, unless they are wanted `as_input`. */
int64_t chl_shed_frames(const chl_actor *actor, bool as_input);

/* budget.c */

chl_status chl_budgets_create(chl_executor *executor, chl_error *error);
void chl_budgets_destroy(chl_executor *executor);

/* chl_crews_run, with a warden if there are budgets here or beside it. */
void chl_budgets_run(chl_executor *executor);

/* For an actor with a budget: without the lock as a firing starts, and with it once its time is
 * known. */
void chl_budget_start(chl_actor *actor, const chl_firing *firing);
void chl_budget_end(const chl_actor *first, chl_actor *actor, const chl_firing *firing,
                    double service_s, double now_s);

/* crew.c */

void chl_executor_lock(chl_executor *executor);

/* Also wakes the workers that were called while it was held. */
void chl_executor_unlock(chl_executor *executor);

/* With the lock: calls idle workers to what is ready, or at the end calls them all. */
void chl_crews_call(chl_executor *executor);

/* Gives every actor its crews, and finds the spare cores. */
chl_status chl_crews_create(chl_executor *executor, chl_error *error);
void chl_crews_destroy(chl_executor *executor);

/* Where an actor's own threads go, or with NULL any other that is no worker. None means anywhere.
 */
const cpu_set_t *chl_cores_for(const chl_executor *executor, const chl_actor *actor);

/* Starts the threads, watchers included, and waits until all actors have finished. */
void chl_crews_run(chl_executor *executor);

/* Each thread calls this first. `worker` is NULL for a watcher. It returns with the lock. */
void chl_thread_enter(chl_executor *executor, chl_worker *worker);

/* together.c */

/* Without the lock: waits until each executor of its gate has called this as often. */
void chl_gate_pass(chl_executor *executor);

/* Those in the background need no longer go on for this one. It may be called with the lock. */
void chl_gate_release_background(chl_executor *executor);

/* rank_courier.h has a map of these. Each that returns a status is collective. */

chl_status chl_courier_create(chl_executor *executor, chl_error *error);
void chl_courier_destroy(chl_courier *self);

/* Waits until a moment that is the same on all ranks, and gives it on this one's clock. */
chl_status chl_courier_await_start(const chl_courier *self, double *start_s, chl_error *error);

/* Without the lock: serves the wires until all ranks have finished, or that is given up. */
void chl_courier_run(chl_courier *self);

/* With the lock: something has changed that it may care about. */
void chl_courier_stir(chl_courier *self);

/* After a run, brings rank 0 all figures, results and changes; and adds the last two to a summary.
 */
chl_status chl_courier_gather(chl_courier *self, chl_error *error);
void chl_courier_summarise(const chl_courier *self, json_t *summary);

/* summary.c */

/* What this rank's stages report, by step. So `sums`, unless it is NULL, gets their `sums`. */
json_t *chl_collect_results(const chl_executor *executor, json_t *sums);

/* services.c */

/* What stages get: with OpenMP's loops, and with their group's. */
extern const chl_services chl_batch_services, chl_group_services;

void chl_executor_warn(chl_executor *executor, const char *format, ...) CHL_PRINTF(2, 3);
bool chl_executor_stopping(chl_executor *executor);

/* With the lock, which it lets go meanwhile: works on an actor's open loop. */
void chl_loop_help(chl_actor *actor, const chl_worker *worker);

/* fire.c. Called without the lock. */

chl_status chl_fire(chl_actor *actor, chl_firing *firing, chl_error *error);

/* For the first frame that a link drops. It is said at once, since a run may last for hours. */
void chl_warn_of_dropping(const chl_actor *actor, const chl_queue *queue);

/* Prepares and executes each step of the actor's run. A source's outputs have their header. */
chl_status chl_fire_steps(chl_actor *actor, chl_firing *firing, chl_error *error);

/* probe.c. Called without the lock. */

typedef struct chl_probe_mark {
    double start_s, cpu_s;
    long sleeps;
} chl_probe_mark;

/* Around a firing's work on the host, in a run that has a probe. */
chl_probe_mark chl_probe_begin(chl_actor *actor);
void chl_probe_end(chl_actor *actor, const chl_firing *firing, chl_probe_mark mark);

/* For how long the calling thread has had a core. It is a system call, so 0 without a probe. */
double chl_probed_cpu_s(const chl_executor *executor);

/* source.c */

/* With the lock, which it lets go meanwhile: waits until a punctual source's next frame is due. */
void chl_source_await(chl_actor *actor);

chl_status chl_source_fire(chl_actor *actor, chl_firing *firing, chl_error *error);

/* gpu_run.c */

/* Makes the events, and captures the graphs. */
chl_status chl_gpu_run_create(chl_actor *actor, chl_error *error);
void chl_gpu_run_destroy(chl_actor *actor);

/* Beginning a firing claims the right of way, and its completion or failure gives that up. */
void chl_gpu_run_claim(const chl_actor *actor, int change);

/* Makes the run's stream wait for the firing's inputs, and marks its beginning. */
chl_status chl_gpu_run_begin(const chl_actor *actor, const chl_firing *firing, chl_error *error);

/* Enqueues the run's steps, from its graph if they are the frames that it was captured with. */
chl_status chl_gpu_run_enqueue(chl_actor *actor, chl_firing *firing, chl_error *error);

/* Marks the end of what the firing has enqueued. */
chl_status chl_gpu_run_end(const chl_actor *actor, const chl_firing *firing, chl_error *error);

/* The watcher thread, whose argument is the actor. */
void *chl_gpu_run_watch(void *argument);

/* Without the lock: completes what the GPU has finished, for the runs that this crew polls. */
void chl_gpu_runs_poll(const chl_crew *crew);

/* gpu_grants.c */

/* Shares out the GPU among its own groups, unless the settings have grants. */
chl_status chl_gpu_grants_find(chl_executor *executor, chl_error *error);

chl_gpu_grant chl_gpu_grant_of(const chl_actor *actor);

/* Adds to the `groups` and `stages` of a schedule's description. */
void chl_gpu_grants_summarise(const chl_executor *executor, json_t *details);

/* changes.c */

/* Plans those of the run's settings. */
chl_status chl_changes_create(chl_executor *executor, chl_error *error);

/* With the lock, just before the actor starts on `frame`. */
void chl_changes_apply(chl_actor *actor, int64_t frame);

/* After that, for an actor with degraded options: gives it those, or its own again. */
void chl_changes_degrade(chl_actor *actor, bool degraded);

void chl_changes_summarise(const chl_executor *executor, json_t *summary);
void chl_changes_destroy(chl_executor *executor);

/* account.c. All are called with the lock. */

/* Counts a firing of one step of the run that starts with `first`. */
void chl_account_step(chl_actor *first, chl_actor *actor, const chl_firing *firing,
                      double service_s, double now_s);

/* Marks a moment in the trace, on an actor's behalf. */
void chl_account_event(const chl_actor *actor, const char *what, int64_t sequence, double now_s);

#endif
