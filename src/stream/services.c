/* What the executor does for a stage that asks through its context. */
#include "stream/runtime.h"

#include <stdarg.h>
#include <stdio.h>

void chl_executor_warn(chl_executor *executor, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&executor->report_lock);
    chl_warn(executor->report, "%s", text);
    pthread_mutex_unlock(&executor->report_lock);
}

bool chl_executor_stopping(chl_executor *executor) {
    if (!atomic_load(&executor->stop) && executor->stoppable && chl_stopping(executor->report))
        atomic_store(&executor->stop, true);
    return atomic_load(&executor->stop);
}

static chl_actor *actor_of(const chl_context *context) {
    return context->owner;
}

/* A live source's stream has a clock of its own, and a pause moves that of the others. So the time
 * is reckoned from the frame, which knows both when it was due and when it came. */
static double now_s(const chl_context *context) {
    const chl_actor *actor = actor_of(context);
    const chl_executor *executor = actor->executor;
    if (!executor->running)
        return 0;
    if (!context->paced)
        return actor->virtual_s;
    if (actor->arrived_s)
        return actor->virtual_s + (chl_now_s() - actor->arrived_s);
    const double real_s = executor->paused ? executor->paused_at_s : chl_now_s();
    return fmax(real_s - executor->start_s - executor->paused_s, 0);
}

static bool stopping(const chl_context *context) {
    return chl_executor_stopping(actor_of(context)->executor);
}

static void stop(const chl_context *context) {
    atomic_store(&actor_of(context)->executor->stop, true);
}

static void warn(const chl_context *context, const char *text) {
    const chl_actor *actor = actor_of(context);
    chl_executor_warn(actor->executor, "%s: %s", actor->step->name, text);
}

static bool misread(const chl_context *context, bool found) {
    atomic_bool *flag = &actor_of(context)->executor->misread;
    if (found)
        atomic_store(flag, true);
    return atomic_load(flag);
}

/* Of the task that this thread is in, if it is in one. */
static _Thread_local char *task_scratch;

/* Returns false once the loop has no more. */
static bool run_chunk(chl_loop *loop, const chl_context *context, int worker) {
    const int64_t first = atomic_fetch_add(&loop->next, loop->chunk);
    task_scratch = context->scratch + (size_t)worker * context->scratch_bytes;
    for (int64_t item = first; item < first + loop->chunk && item < loop->count; item++)
        loop->task(loop->job, item, task_scratch);
    task_scratch = NULL;
    return first + loop->chunk < loop->count;
}

/* A helper looks up after each chunk, since a more urgent actor may be ready. */
void chl_loop_help(chl_actor *actor, const chl_worker *worker) {
    chl_loop *loop = &actor->loop;
    loop->helpers++;
    chl_executor_unlock(actor->executor);
    const double began_s = chl_probed_cpu_s(actor->executor);
    bool more;
    do
        more = run_chunk(loop, &actor->instance.context, worker->index);
    while (more && !atomic_load_explicit(&worker->crew->ready, memory_order_relaxed));
    const double helped_s = chl_probed_cpu_s(actor->executor) - began_s;
    chl_executor_lock(actor->executor);
    loop->helped_s += helped_s;
    loop->open &= more;
    if (!--loop->helpers && loop->awaited)
        sem_post(&loop->finished);
}

static void share(const chl_context *context, int64_t count, chl_task *task, const void *job) {
    chl_actor *actor = actor_of(context);
    chl_executor *executor = actor->executor;
    chl_loop *loop = &actor->loop;
    const chl_probe *probe = executor->settings.probe;
    if (probe && !task_scratch && count > 1)
        loop->used = true;
    if (task_scratch || count == 1 || context->device.threads == 1 || (probe && probe->serial)) {
        for (int64_t item = 0; item < count; item++)
            task(job, item, task_scratch ? task_scratch : context->scratch);
        return;
    }
    chl_executor_lock(executor);
    loop->task = task;
    loop->job = job;
    loop->count = count;
    /* Neighbouring items share cache lines and pages, so each worker takes a run of them. */
    loop->chunk = 1 + count / 16 / context->device.threads;
    atomic_store(&loop->next, 0);
    loop->awaited = false;
    loop->open = actor->running;
    if (loop->open)
        chl_crews_call(executor);
    chl_executor_unlock(executor);
    while (run_chunk(loop, context, actor->worker))
        continue;
    chl_executor_lock(executor);
    loop->open = false;
    const bool waits = loop->awaited = loop->helpers > 0;
    chl_executor_unlock(executor);
    if (waits)
        chl_semaphore_wait(&loop->finished);
}

const chl_services chl_batch_services = {NULL, now_s, stopping, stop, warn, misread};
const chl_services chl_group_services = {share, now_s, stopping, stop, warn, misread};
