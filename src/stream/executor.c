/* Makes an executor from a schedule, and takes it through a run. */
#include "cluster/ranks.h"
#include "core/memory.h"
#include "core/noise.h"
#include "core/numeric.h"
#include "stream/control.h"
#include "stream/runtime.h"

static chl_actor *first_of_run(chl_executor *executor, int step) {
    while (executor->schedule->steps[step].follows)
        step = executor->schedule->links[executor->schedule->steps[step].inputs[0]].edge.from;
    return &executor->actors[step];
}

static chl_status connect(chl_executor *executor, chl_error *error) {
    const chl_schedule *schedule = executor->schedule;
    for (int i = 0; i < schedule->link_count; i++) {
        const chl_edge *edge = &schedule->links[i].edge;
        chl_queue *queue = &executor->queues[i];
        *queue = (chl_queue){.link = &schedule->links[i],
                             .from = first_of_run(executor, edge->from),
                             .to = &executor->actors[edge->to],
                             .ring = &executor->actors[edge->from].rings[edge->from_port],
                             .port = chl_link_port(schedule, &schedule->links[i]),
                             .slots = chl_alloc((size_t)edge->depth, sizeof(chl_slot *), error)};
        chl_actor *from = queue->from;
        if (!queue->slots || (!from->out && !(from->out = chl_alloc((size_t)schedule->link_count,
                                                                    sizeof(chl_queue *), error))))
            return CHL_FAILED;
        queue->to->in[edge->to_port] = queue;
        if (!queue->link->fused)
            from->out[from->out_count++] = queue;
    }
    return CHL_OK;
}

static chl_status create_instance(chl_actor *actor, chl_error *error) {
    chl_executor *executor = actor->executor;
    const chl_step *step = actor->step;
    chl_device device = executor->device;
    device.place = chl_gpu_grant_of(actor).place;
    if (step->wires)
        device.threads = 1;
    else if (actor->helpers)
        device.threads = actor->helpers->worker_count + (actor->crew != actor->helpers);
    if (!(actor->firings = chl_alloc((size_t)step->sets, sizeof *actor->firings, error)))
        return CHL_FAILED;
    CHL_TRY(chl_instance_create(&actor->instance, executor->schedule, step, &device, error));
    chl_context *context = &actor->instance.context;
    context->services = executor->schedule->group_count ? &chl_group_services : &chl_batch_services;
    context->owner = actor;
    const chl_probe *probe = executor->settings.probe;
    context->paced = executor->settings.paced || (probe && probe->alone);
    context->deadline_s = step->loop_deadline_s;
    if (step->follows) {
        const int first = (int)(actor - executor->actors);
        device.gpu->stream_destroy(context->stream);
        context->stream = first_of_run(executor, first)->instance.context.stream;
    }
    return CHL_OK;
}

static chl_status create_rings(chl_actor *actor, chl_error *error) {
    const chl_executor *executor = actor->executor;
    for (int port = 0; port < actor->step->output_count; port++) {
        chl_ring *ring = &actor->rings[port];
        CHL_TRY(
            chl_ring_create(ring, actor->step, port, &actor->instance, &executor->device, error));
        if (executor->schedule->group_count)
            chl_ring_touch(ring);
        if (!executor->settings.rehearsal || actor->step->kind != CHL_STEP_SOURCE ||
            ring->layout->space == CHL_SPACE_GPU)
            continue;
        for (int i = 0; i < ring->layout->slots; i++) {
            const chl_frame frame = chl_ring_frame(ring, &ring->slots[i]);
            chl_fill_noise(&frame.fields[CHL_FIELD_SAMPLES], 1, 0);
        }
    }
    return CHL_OK;
}

/* Whatever takes long comes before a source opens, since samples then begin to arrive. Sinks open
 * last, so that a source that fails leaves no file behind. */
typedef enum phase { CONTEXTS, INNER, GRAPHS, SOURCES, SINKS, PHASES } phase;

static phase phase_of(const chl_step *step) {
    const chl_operator *op = step->stage.op;
    if (op && op->cpu->read)
        return SOURCES;
    return op && op->blocking ? SINKS : INNER;
}

static chl_status create_in_phase(chl_actor *actor, phase now, chl_error *error) {
    const chl_step *step = actor->step;
    const bool left_out = actor->executor->settings.rehearsal &&
                          (phase_of(step) != INNER || step->kind == CHL_STEP_SOURCE);
    if (actor->foreign)
        return CHL_OK;
    if (now == CONTEXTS)
        return create_instance(actor, error);
    if (now == GRAPHS)
        return step->stage.on_gpu && !step->follows ? chl_gpu_run_create(actor, error) : CHL_OK;
    if (now == phase_of(step) && !left_out)
        CHL_TRY(chl_instance_start(&actor->instance, error));
    return now == (step->layout.lent_buffers ? SOURCES : INNER) ? create_rings(actor, error)
                                                                : CHL_OK;
}

static chl_status create_actors(chl_executor *executor, chl_error *error) {
    const chl_schedule *schedule = executor->schedule;
    if (!(executor->actors = chl_alloc((size_t)schedule->step_count, sizeof(chl_actor), error)))
        return CHL_FAILED;
    for (int i = schedule->step_count - 1; i >= 0; i--) {
        chl_actor *actor = &executor->actors[i];
        const chl_step *step = actor->step = &schedule->steps[i];
        actor->executor = executor;
        actor->foreign = schedule->ranks && step->rank != chl_ranks_now().rank;
        actor->next = step->next ? &executor->actors[step->next] : NULL;
        actor->last = actor->next ? actor->next->last : actor;
        sem_init(&actor->watch, 0, 0);
        sem_init(&actor->loop.finished, 0, 0);
        executor->stoppable |= step->kind == CHL_STEP_SOURCE && step->frames == CHL_ENDLESS;
    }
    if (!(executor->queues = chl_alloc((size_t)schedule->link_count, sizeof(chl_queue), error)))
        return CHL_FAILED;
    CHL_TRY(connect(executor, error));
    return chl_crews_create(executor, error);
}

/* Threads that a stage starts inherit the cores of this one, so it moves to where they belong. */
static void move_for(const chl_executor *executor, const chl_actor *actor,
                     const cpu_set_t *anywhere) {
    const cpu_set_t *cores = chl_cores_for(executor, actor);
    if (executor->schedule->group_count)
        sched_setaffinity(0, sizeof *cores, CPU_COUNT(cores) ? cores : anywhere);
}

/* Over several ranks, no rank goes on before all have come this far. */
static chl_status keep_step(const chl_executor *executor, chl_error *error) {
    return executor->courier ? chl_ranks_agree(CHL_OK, error) : CHL_OK;
}

static chl_status start_actors(chl_executor *executor, const cpu_set_t *anywhere,
                               chl_error *error) {
    const chl_schedule *schedule = executor->schedule;
    for (phase now = CONTEXTS; now < PHASES; now++) {
        for (chl_actor *at = executor->actors; at < executor->actors + schedule->step_count; at++) {
            chl_error cause = {""};
            move_for(executor, now == phase_of(at->step) ? at : NULL, anywhere);
            const chl_status status = create_in_phase(at, now, &cause);
            if (status != CHL_OK)
                return chl_step_blame(at->step, status, &cause, error);
        }
        CHL_TRY(keep_step(executor, error));
    }
    move_for(executor, NULL, anywhere);
    return executor->settings.trace ? chl_trace_launch(executor->settings.trace, error) : CHL_OK;
}

static chl_status start_and_return(chl_executor *executor, chl_error *error) {
    if (executor->schedule->ranks)
        CHL_TRY(chl_courier_create(executor, error));
    CHL_TRY(chl_gpu_grants_find(executor, error));
    cpu_set_t before;
    CPU_ZERO(&before); /* which the system refuses, should it not say where this thread is */
    sched_getaffinity(0, sizeof before, &before);
    const chl_status status = start_actors(executor, &before, error);
    if (executor->schedule->group_count)
        sched_setaffinity(0, sizeof before, &before);
    return status;
}

/* Threads of ordinary priority take it too, and must not keep a real-time worker waiting. */
static void create_lock(chl_executor *executor) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    for (int i = 0; i < executor->schedule->group_count; i++)
        if (executor->schedule->groups[i].realtime_priority)
            pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    if (pthread_mutex_init(&executor->lock, &kind) != 0)
        pthread_mutex_init(&executor->lock, NULL);
    pthread_mutexattr_destroy(&kind);
}

/* All that has no effect outside. Destroy the executor even if this fails. */
static chl_status assemble(const chl_schedule *schedule, const chl_device *device,
                           const chl_run_settings *settings, chl_executor **executor,
                           chl_error *error) {
    chl_executor *self = *executor = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->schedule = schedule;
    self->device = *device;
    self->stoppable = schedule->group_count;
    if (settings)
        self->settings = *settings;
    create_lock(self);
    pthread_mutex_init(&self->report_lock, NULL);
    pthread_mutex_init(&self->tuning_lock, NULL);
    CHL_TRY(create_actors(self, error));
    CHL_TRY(chl_budgets_create(self, error));
    return chl_changes_create(self, error);
}

chl_status chl_schedule_check_changes(const chl_schedule *schedule, const chl_device *device,
                                      const char *changes, chl_error *error) {
    chl_executor *executor;
    const chl_status status =
        assemble(schedule, device, &(chl_run_settings){.changes = changes}, &executor, error);
    chl_executor_destroy(executor);
    return status;
}

chl_status chl_executor_create(const chl_schedule *schedule, const chl_device *device,
                               const chl_run_settings *settings, chl_report *report,
                               chl_executor **executor, chl_error *error) {
    chl_status status = assemble(schedule, device, settings, executor, error);
    if (status == CHL_OK) {
        (*executor)->report = report;
        status = start_and_return(*executor, error);
    }
    if (status != CHL_OK) {
        chl_executor_destroy(*executor);
        *executor = NULL;
    }
    return status;
}

/* Stages that write files go last, so that another's failure leaves none in place. */
static chl_status flush(const chl_executor *executor, bool writers, chl_error *error) {
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_instance *instance = &executor->actors[i].instance;
        if (!instance->backend || !instance->backend->flush ||
            writers != (phase_of(instance->step) == SINKS))
            continue;
        chl_error cause = {""};
        const chl_status status = instance->backend->flush(instance->state, &cause);
        if (status != CHL_OK)
            return chl_step_blame(instance->step, status, &cause, error);
    }
    return keep_step(executor, error);
}

chl_status chl_executor_run(chl_executor *executor, chl_error *error) {
    executor->status = CHL_OK;
    atomic_store(&executor->stop, false);
    chl_executor_lock(executor); /* against a snapshot */
    chl_flow_reset(executor);
    /* Beside others it has a new thread, on which its stages are reset and flushed. */
    chl_error cause = {""};
    if (executor->gate && executor->device.gpu &&
        executor->device.gpu->select(executor->device.index, &cause) != CHL_OK)
        chl_flow_fail(executor, NULL, CHL_FAILED, &cause);
    chl_executor_unlock(executor);
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_instance *instance = &executor->actors[i].instance;
        if (instance->backend && instance->backend->reset)
            instance->backend->reset(instance->state);
    }
    if (executor->schedule->frames != CHL_ENDLESS)
        chl_progress(executor->report, 0);
    chl_budgets_run(executor);

    if (executor->courier)
        chl_ranks_fail(executor->status, &executor->error);
    if (executor->status != CHL_OK)
        return chl_fail(error, executor->status, "%s", executor->error.message);
    CHL_TRY(keep_step(executor, error));
    CHL_TRY(flush(executor, false, error));
    CHL_TRY(flush(executor, true, error));
    return executor->courier ? chl_courier_gather(executor->courier, error) : CHL_OK;
}

void chl_executor_pause(chl_executor *executor, bool paused) {
    chl_executor_lock(executor);
    const double now_s = chl_now_s();
    if (paused && !executor->paused)
        executor->paused_at_s = now_s;
    /* A source that sees the run go on must find the clock moved already. */
    if (!paused && executor->paused && executor->start_s)
        executor->paused_s =
            executor->paused_s + now_s - fmax(executor->paused_at_s, executor->start_s);
    executor->paused = paused;
    chl_executor_unlock(executor);
}

const chl_step_stats *chl_executor_step_stats(const chl_executor *executor, int step) {
    return &executor->actors[step].stats;
}

void chl_executor_times(const chl_executor *executor, double *start_s, double *end_s) {
    *start_s = executor->start_s;
    *end_s = executor->end_s;
}

void chl_executor_destroy(chl_executor *executor) {
    if (!executor)
        return;
    const int count = executor->actors ? executor->schedule->step_count : 0;
    /* Any stream may still be using any ring. */
    for (int i = 0; i < count; i++)
        if (executor->actors[i].instance.context.stream)
            executor->device.gpu->stream_finish(executor->actors[i].instance.context.stream, NULL);
    for (int i = count - 1; i >= 0; i--) {
        chl_actor *actor = &executor->actors[i];
        chl_gpu_run_destroy(actor);
        for (int port = 0; port < actor->step->output_count; port++)
            chl_ring_destroy(&actor->rings[port]);
        if (actor->step->follows && actor->instance.context.owner)
            actor->instance.context.stream = NULL; /* the run's */
        chl_instance_destroy(&actor->instance);
        sem_destroy(&actor->watch);
        sem_destroy(&actor->loop.finished);
        chl_free(actor->firings);
        chl_free(actor->out);
    }
    for (int i = 0; executor->queues && i < executor->schedule->link_count; i++)
        chl_free(executor->queues[i].slots);
    chl_courier_destroy(executor->courier);
    chl_changes_destroy(executor);
    chl_budgets_destroy(executor);
    chl_crews_destroy(executor);
    chl_gpu_shares_destroy(executor->gpu_shares);
    pthread_mutex_destroy(&executor->tuning_lock);
    pthread_mutex_destroy(&executor->lock);
    pthread_mutex_destroy(&executor->report_lock);
    chl_free(executor->queues);
    chl_free(executor->actors);
    chl_free(executor);
}

chl_status chl_schedule_run(const chl_schedule *schedule, const chl_device *device,
                            chl_report *report, chl_error *error) {
    return chl_schedule_run_into(schedule, device, report, NULL, error);
}

static void add_results(chl_executor *executor, json_t *result) {
    json_t *summary = json_object();
    chl_executor_summarise(executor, summary);
    json_t *results = json_object_get(summary, "results");
    if (json_object_size(results) && !json_object_get(result, "results"))
        json_object_set_new(result, "results", json_object());
    json_object_update(json_object_get(result, "results"), results);
    json_decref(summary);
}

chl_status chl_schedule_run_into(const chl_schedule *schedule, const chl_device *device,
                                 chl_report *report, json_t *result, chl_error *error) {
    chl_executor *executor;
    CHL_TRY(chl_executor_create(schedule, device, NULL, report, &executor, error));
    const chl_status status = chl_executor_run(executor, error);
    if (status == CHL_OK && result)
        add_results(executor, result);
    chl_executor_destroy(executor);
    return status;
}
