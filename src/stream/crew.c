/* The executor's threads. A worker takes its crew's most urgent ready actor, fires it to the end,
 * and looks again: fixed priorities, without preemption. */
#include "core/memory.h"
#include "stream/runtime.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* Waking a thread takes tens of microseconds, so one idle worker of a group polls about that long
 * before it sleeps. */
#define BRIEF_SPIN_S 50e-6

/* At the start, it looks this often whether its threads are all in their places. */
#define ARRIVAL_SLEEP_S 100e-6

/* The lock is held for well under a microsecond, which is not worth sleeping through. */
enum { LOCK_TRIES = 200 };

void chl_executor_lock(chl_executor *executor) {
    for (int i = 0; i < LOCK_TRIES; i++, chl_relax())
        if (!pthread_mutex_trylock(&executor->lock))
            return;
    pthread_mutex_lock(&executor->lock);
}

void chl_executor_unlock(chl_executor *executor) {
    enum { AT_ONCE = 8 };
    struct {
        chl_crew *crew;
        int posts;
    } owed[AT_ONCE];
    int count = 0;
    for (int i = 0; i < executor->crew_count && executor->owing; i++) {
        chl_crew *crew = &executor->crews[i];
        if (crew->owed && count < AT_ONCE) {
            owed[count].crew = crew;
            owed[count++].posts = crew->owed;
            crew->owed = 0;
        }
        for (; crew->owed; crew->owed--)
            sem_post(&crew->wake);
    }
    executor->owing = false;
    pthread_mutex_unlock(&executor->lock);
    for (int i = 0; i < count; i++)
        while (owed[i].posts--)
            sem_post(&owed[i].crew->wake);
}

static bool has_open_loop(const chl_crew *crew) {
    for (int i = 0; i < crew->actor_count && crew->group; i++)
        if (crew->actors[i]->loop.open)
            return true;
    return false;
}

void chl_crews_call(chl_executor *executor) {
    for (chl_crew *crew = executor->crews; crew < executor->crews + executor->crew_count; crew++) {
        const int wanted = !executor->unfinished || has_open_loop(crew)
                               ? crew->worker_count
                               : atomic_load_explicit(&crew->ready, memory_order_relaxed);
        if (wanted)
            atomic_fetch_add_explicit(&crew->epoch, 1, memory_order_relaxed);
        for (; crew->looking < wanted && crew->sleeping; crew->sleeping--) {
            crew->looking++;
            crew->owed++;
            executor->owing = true;
        }
    }
}

/* Returns whether the crew was called. */
static bool spin(chl_crew *crew) {
    const unsigned epoch = atomic_load_explicit(&crew->epoch, memory_order_relaxed);
    crew->looking++;
    chl_executor_unlock(crew->executor);
    const double until_s = chl_now_s() + BRIEF_SPIN_S;
    while (atomic_load_explicit(&crew->epoch, memory_order_relaxed) == epoch &&
           (crew->group->spin || chl_now_s() < until_s)) {
        chl_gpu_runs_poll(crew);
        if (crew->executor->courier && !crew->group->spin)
            sched_yield(); /* the next frame may need the courier to have this core */
        else
            chl_relax();
    }
    chl_executor_lock(crew->executor);
    crew->looking--;
    return atomic_load_explicit(&crew->epoch, memory_order_relaxed) != epoch;
}

static void idle(chl_crew *crew) {
    if (crew->group && !crew->keeps_time && (crew->group->spin || !crew->looking) && spin(crew))
        return;
    crew->sleeping++;
    chl_executor_unlock(crew->executor);
    chl_semaphore_wait(&crew->wake);
    chl_executor_lock(crew->executor);
    crew->looking--;
}

static void serve(const chl_worker *self, chl_actor *actor) {
    chl_executor *executor = actor->executor;
    if (actor->step->punctual && executor->settings.paced) {
        chl_crews_call(executor);
        chl_source_await(actor);
        if (!actor->ready) /* the mode has changed */
            return;
    }
    chl_firing *firing = chl_flow_begin(actor);
    actor->worker = actor->crew == actor->helpers || !actor->helpers ? self->index
                                                                     : actor->helpers->worker_count;
    firing->track = self->track;
    chl_crews_call(executor);
    chl_executor_unlock(executor);
    chl_error error;
    error.message[0] = '\0';
    firing->start_s = chl_now_s();
    if (actor->budget.each_s)
        chl_budget_start(actor, firing);
    const chl_status status = chl_fire(actor, firing, &error);
    atomic_store_explicit(&actor->budget.runs_out_s, 0, memory_order_relaxed);
    const double now_s = actor->step->kind == CHL_STEP_SOURCE ? chl_now_s() : firing->made_s;
    chl_gpu_runs_poll(self->crew); /* so that a worker that is never idle sees the GPU finish */
    chl_executor_lock(executor);
    chl_flow_end(actor, firing, status, &error, now_s);
    chl_settle(executor, now_s);
}

static chl_actor *most_urgent(const chl_crew *crew) {
    for (int i = 0; i < crew->actor_count; i++) {
        chl_actor *actor = crew->actors[i];
        if ((actor->ready && actor->crew == crew) || (actor->loop.open && crew->group))
            return actor;
    }
    return NULL;
}

static void *work(void *argument) {
    chl_worker *self = argument;
    chl_crew *crew = self->crew;
    chl_executor *executor = crew->executor;
    chl_thread_enter(executor, self);
    while (executor->unfinished) {
        chl_actor *actor = most_urgent(crew);
        if (actor && actor->ready) {
            serve(self, actor);
            continue;
        }
        chl_crews_call(executor);
        if (actor)
            chl_loop_help(actor, self);
        else
            idle(crew);
    }
    chl_crews_call(executor);
    chl_executor_unlock(executor);
    return NULL;
}

const cpu_set_t *chl_cores_for(const chl_executor *executor, const chl_actor *actor) {
    const bool own = actor && actor->helpers && actor->crew != actor->helpers;
    return own && CPU_COUNT(&actor->helpers->group->cores) ? &actor->helpers->group->cores
                                                           : &executor->spare_cores;
}

/* A frame is no sooner than its source's waking. So one that keeps a period goes just below its
 * group, unless workers that spin would then keep it from running at all. */
static int realtime_priority_of(const chl_crew *crew) {
    if (crew->group)
        return crew->group->realtime_priority;
    const chl_actor *actor = crew->actors[0];
    const chl_group *group = actor->helpers ? actor->helpers->group : NULL;
    if (!group || (group->spin && !actor->helpers->keeps_time) ||
        actor->step->kind != CHL_STEP_SOURCE || !crew->executor->settings.paced ||
        !(actor->step->layout.out->period_s > 0))
        return 0;
    return group->realtime_priority - (group->realtime_priority > 1);
}

/* Neither refusal stops the run. Each is reported by the group's first worker that meets it. */
static void take_place(chl_executor *executor, const chl_worker *worker) {
    const chl_group *group = worker ? worker->crew->group : NULL;
    if (!group || !CPU_COUNT(&group->cores)) {
        const cpu_set_t *cores =
            chl_cores_for(executor, worker && !group ? worker->crew->actors[0] : NULL);
        if (CPU_COUNT(cores))
            pthread_setaffinity_np(pthread_self(), sizeof *cores, cores);
    } else {
        const int core = chl_nth_core(&group->cores, worker->index);
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(core, &one);
        const int refusal = pthread_setaffinity_np(pthread_self(), sizeof one, &one);
        if (refusal)
            chl_executor_warn(executor, "group %s was refused core %d (%s), so it runs on any",
                              group->name, core, strerror(refusal));
    }
    const struct sched_param wish = {.sched_priority =
                                         worker ? realtime_priority_of(worker->crew) : 0};
    const int refusal =
        wish.sched_priority ? pthread_setschedparam(pthread_self(), SCHED_FIFO, &wish) : 0;
    if (refusal && group && !worker->index)
        chl_executor_warn(executor,
                          "group %s was refused SCHED_FIFO (%s), so other programs can delay it; "
                          "that needs CAP_SYS_NICE or ulimit -r %d",
                          group->name, strerror(refusal), group->realtime_priority);
}

/* For top and debuggers, which show 15 letters. */
static void name_thread(const chl_worker *worker) {
    const chl_crew *crew = worker ? worker->crew : NULL;
    char name[16];
    snprintf(name, sizeof name, "%.15s",
             !crew         ? "gpu-watcher"
             : crew->group ? crew->group->name
                           : crew->actors[0]->step->name);
    pthread_setname_np(pthread_self(), name);
}

static void arrive(chl_executor *executor) {
    if (--executor->absent)
        return;
    if (!executor->courier)
        executor->start_s = chl_now_s();
    if (executor->settings.trace)
        chl_trace_start(executor->settings.trace, executor->start_s);
    chl_settle(executor, executor->start_s);
    chl_crews_call(executor);
}

void chl_thread_enter(chl_executor *executor, chl_worker *worker) {
    /* By default, a sleep may last 50 us longer than was asked. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    take_place(executor, worker);
    name_thread(worker);
    chl_error error = {""};
    const chl_status status = !worker || worker->crew->uses_gpu
                                  ? executor->device.gpu->select(executor->device.index, &error)
                                  : CHL_OK;
    chl_executor_lock(executor);
    if (status != CHL_OK)
        chl_flow_fail(executor, NULL, status, &error);
    arrive(executor);
}

static bool start_thread(chl_executor *executor, pthread_t *thread, void *(*body)(void *),
                         void *argument) {
    const int refusal = pthread_create(thread, NULL, body, argument);
    if (!refusal) {
        executor->absent++;
        return true;
    }
    chl_error error;
    chl_error_set(&error, "cannot start a thread: %s", strerror(refusal));
    chl_flow_fail(executor, NULL, CHL_FAILED, &error);
    return false;
}

/* With the lock, which it lets go meanwhile: waits for its own threads, and then for the executors
 * beside it or on other ranks. */
static void meet_others(chl_executor *executor) {
    if (!executor->gate && !executor->courier)
        return;
    while (executor->absent > 1) {
        chl_executor_unlock(executor);
        chl_sleep_until(chl_now_s() + ARRIVAL_SLEEP_S);
        chl_executor_lock(executor);
    }
    chl_executor_unlock(executor);
    chl_error error = {""};
    double start_s = 0;
    chl_status status = CHL_OK;
    if (executor->courier)
        status = chl_courier_await_start(executor->courier, &start_s, &error);
    else
        chl_gate_pass(executor);
    chl_executor_lock(executor);
    executor->start_s = start_s;
    if (status != CHL_OK)
        chl_flow_fail(executor, NULL, status, &error);
}

void chl_crews_run(chl_executor *executor) {
    chl_crew *const end = executor->crews + executor->crew_count;
    chl_actor *const last = executor->actors + executor->schedule->step_count;
    chl_executor_lock(executor);
    executor->absent = 1;
    executor->running = true;
    for (chl_crew *crew = executor->crews; crew < end; crew++)
        for (chl_worker *at = crew->workers; at < crew->workers + crew->worker_count; at++)
            at->started = start_thread(executor, &at->thread, work, at);
    for (chl_actor *actor = executor->actors; actor < last; actor++)
        actor->watching = actor->gpu_sets && !actor->step->follows && !actor->polled &&
                          start_thread(executor, &actor->watcher, chl_gpu_run_watch, actor);
    if (executor->gate || executor->settings.lock_memory)
        meet_others(executor);
    /* Not sooner, so that the threads' stacks are locked too. */
    const bool locked = executor->settings.lock_memory && mlockall(MCL_CURRENT) == 0;
    if (executor->settings.lock_memory && !locked)
        chl_executor_warn(executor,
                          "locking memory was refused (%s), so paging can delay a frame; that "
                          "needs CAP_IPC_LOCK or a higher ulimit -l",
                          strerror(errno));
    meet_others(executor);
    arrive(executor);
    chl_executor_unlock(executor);
    if (executor->courier)
        chl_courier_run(executor->courier);

    for (chl_crew *crew = executor->crews; crew < end; crew++)
        for (int i = 0; i < crew->worker_count; i++)
            if (crew->workers[i].started)
                pthread_join(crew->workers[i].thread, NULL);
    for (chl_actor *actor = executor->actors; actor < last; actor++)
        if (actor->watching) {
            sem_post(&actor->watch);
            pthread_join(actor->watcher, NULL);
        }
    executor->running = false;
    if (locked && !executor->gate) /* the others may still need it */
        munlockall();
}

/* Over several ranks, a group has workers only where it has steps. */
static int workers_of(const chl_executor *executor, const chl_group *group) {
    const chl_schedule *schedule = executor->schedule;
    bool needed = !schedule->ranks;
    for (const chl_actor *at = executor->actors; at < executor->actors + schedule->step_count; at++)
        needed |=
            !at->foreign && !at->step->wires && &schedule->groups[at->step->stage.group] == group;
    return needed ? group->workers : 0;
}

static chl_status add_crew(chl_executor *executor, const chl_group *group, const char *name,
                           chl_error *error) {
    chl_crew *crew = &executor->crews[executor->crew_count++];
    crew->executor = executor;
    crew->group = group;
    sem_init(&crew->wake, 0, 0);
    const int workers = group ? workers_of(executor, group) : 1;
    if (!(crew->workers = chl_alloc((size_t)workers, sizeof *crew->workers, error)) ||
        !(crew->actors = chl_alloc(group ? (size_t)executor->schedule->step_count : 1,
                                   sizeof(chl_actor *), error)))
        return CHL_FAILED;
    for (; crew->worker_count < workers; crew->worker_count++)
        crew->workers[crew->worker_count] =
            (chl_worker){crew, crew->worker_count,
                         .track = chl_trace_track(executor->settings.trace, CHL_TRACE_CPU, name,
                                                  group ? crew->worker_count : -1)};
    return CHL_OK;
}

/* Among equals the later step goes first, so that frames leave before others enter. */
static void enlist(chl_crew *crew, chl_actor *actor) {
    int place = crew->actor_count++;
    for (;
         place && chl_step_urgency(crew->actors[place - 1]->step) <= chl_step_urgency(actor->step);
         place--)
        crew->actors[place] = crew->actors[place - 1];
    crew->actors[place] = actor;
}

static void find_spare_cores(chl_executor *executor) {
    cpu_set_t *spare = &executor->spare_cores, owned = executor->schedule->others_cores;
    for (int i = 0; i < executor->schedule->group_count; i++)
        CPU_OR(&owned, &owned, &executor->schedule->groups[i].cores);
    if (!CPU_COUNT(&owned) || sched_getaffinity(0, sizeof *spare, spare) != 0)
        return;
    CPU_AND(&owned, &owned, spare);
    CPU_XOR(spare, spare, &owned);
}

chl_status chl_crews_create(chl_executor *executor, chl_error *error) {
    const chl_schedule *schedule = executor->schedule;
    executor->crews = chl_alloc((size_t)schedule->group_count + (size_t)schedule->step_count,
                                sizeof(chl_crew), error);
    if (!executor->crews)
        return CHL_FAILED;
    find_spare_cores(executor);
    for (int i = 0; i < schedule->group_count; i++) {
        CHL_TRY(add_crew(executor, &schedule->groups[i], schedule->groups[i].name, error));
        executor->crews[i].keeps_time = chl_group_keeps_time(schedule, i);
    }
    for (int i = 0; i < schedule->step_count; i++) {
        chl_actor *actor = &executor->actors[i];
        if (actor->step->follows)
            continue;
        chl_crew *group = &executor->crews[actor->step->stage.group];
        actor->crew = group;
        actor->helpers = schedule->group_count ? group : NULL;
        if (actor->foreign || actor->step->wires)
            continue;
        if (schedule->group_count)
            enlist(group, actor);
        if (chl_step_has_own_thread(schedule, actor->step)) {
            actor->crew = &executor->crews[executor->crew_count];
            CHL_TRY(add_crew(executor, NULL, actor->step->name, error));
            enlist(actor->crew, actor);
        }
        actor->crew->uses_gpu |= actor->step->stage.on_gpu;
    }
    return CHL_OK;
}

void chl_crews_destroy(chl_executor *executor) {
    for (int i = 0; i < executor->crew_count; i++) {
        sem_destroy(&executor->crews[i].wake);
        chl_free(executor->crews[i].workers);
        chl_free(executor->crews[i].actors);
    }
    chl_free(executor->crews);
}
