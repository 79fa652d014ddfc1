#include "stream/batch.h"

#include "stream/executor.h"
#include "stream/port.h"

/* A few rehearsed frames do not show the worst of a long run. */
#define MARGIN 1.5
#define WAKING_S 200e-6

/* After this, the search keeps the best that it has. */
#define LONGEST_SEARCH_S 5.0

enum { REHEARSED_FRAMES = 3 };

static bool has_deadline(const chl_step *step) {
    return chl_step_is_timed(step) && step->stage.deadline_s > 0;
}

/* The time that a leaf's frames need, so that a stage that reframes is timed too. */
static double rehearsed_s(const chl_schedule *schedule) {
    double longest_s = 0;
    for (const chl_step *step = schedule->steps; step < schedule->steps + schedule->step_count;
         step++)
        longest_s = fmax(longest_s, step->lag_s + REHEARSED_FRAMES * step->layout.out->period_s);
    return longest_s;
}

/* Keeps the step that has the least slack, and the one that is busiest. */
static void judge(const chl_schedule *schedule, const chl_executor *executor,
                  chl_batch_choice *trial) {
    double least_slack_s = INFINITY, filling_s = 0;
    trial->load = 0;
    for (int i = 0; i < schedule->step_count; i++) {
        const chl_step *step = &schedule->steps[i];
        const chl_step_stats *stats = chl_executor_step_stats(executor, i);
        if (step->kind == CHL_STEP_SOURCE) {
            filling_s = fmax(filling_s, step->layout.out->period_s * (1 - 1 / (double)step->parts));
            continue;
        }
        const double period_s =
            chl_link_port(schedule, &schedule->links[step->inputs[0]])->period_s;
        trial->load = fmax(trial->load, chl_histogram_quantile_s(&stats->service, 0.5) / period_s);
        const double latency_s = filling_s + WAKING_S + MARGIN * stats->end_to_end.max_s;
        if (has_deadline(step) && step->stage.deadline_s - latency_s < least_slack_s) {
            least_slack_s = step->stage.deadline_s - latency_s;
            trial->latency_s = latency_s;
        }
    }
    trial->meets = least_slack_s >= 0;
}

/* The first run warms the caches and touches the memory. Another program may disturb the second,
 * so a trial that fails has a third. */
static chl_status rehearse(const chl_schedule *schedule, const chl_device *device,
                           chl_batch_choice *trial, chl_error *error) {
    chl_executor *executor;
    CHL_TRY(chl_executor_create(schedule, device, &(chl_run_settings){.rehearsal = true}, NULL,
                                &executor, error));
    chl_status status = chl_executor_run(executor, error);
    for (int run = 0; run < 2 && status == CHL_OK && !trial->meets; run++)
        if ((status = chl_executor_run(executor, error)) == CHL_OK)
            judge(schedule, executor, trial);
    chl_executor_destroy(executor);
    return status;
}

static chl_status try_batch(chl_graph graph, const chl_device *device, size_t host_bytes,
                            chl_batch_choice *trial, chl_error *error) {
    chl_schedule schedule;
    graph.batch = trial->batch;
    chl_status status = chl_schedule_compile(&graph, &schedule, error);
    const bool possible = status == CHL_OK && schedule.host_bytes <= host_bytes &&
                          schedule.gpu_bytes <= device->memory_bytes / 2;
    const double limit_s = graph.duration_s > 0 ? graph.duration_s : INFINITY;
    if (possible)
        graph.duration_s = fmin(rehearsed_s(&schedule), limit_s);
    chl_schedule_destroy(&schedule);
    if (!possible) /* such as with a source that lends its buffers */
        return status == CHL_INVALID && trial->batch > 1 ? CHL_OK : status;
    status = chl_schedule_compile(&graph, &schedule, error);
    if (status == CHL_OK)
        status = rehearse(&schedule, device, trial, error);
    chl_schedule_destroy(&schedule);
    return status;
}

/* A batch that takes longer than a deadline just to fill needs no trial. */
static chl_status find_limit(const chl_schedule *schedule, int64_t *limit, chl_error *error) {
    double frames = CHL_MAX_BATCH;
    bool any = false;
    for (const chl_step *step = schedule->steps; step < schedule->steps + schedule->step_count;
         step++) {
        if (step->kind == CHL_STEP_SOURCE && !(step->layout.out->period_s > 0))
            return chl_fail(error, CHL_INVALID,
                            "batch: auto needs the rate of %s, which is not known", step->name);
        if (step->kind == CHL_STEP_SOURCE)
            frames = fmin(frames, (double)step->frames);
        if (!has_deadline(step))
            continue;
        any = true;
        frames = fmin(frames, 1 + step->stage.deadline_s / schedule->steps->layout.out->period_s);
    }
    /* A batch would change what such a link gives, and so the results. */
    for (int i = 0; i < schedule->link_count; i++)
        if (!chl_policy_drives(schedule->links[i].edge.policy))
            frames = 1;
    *limit = (int64_t)frames;
    return any ? CHL_OK : chl_fail(error, CHL_INVALID, "batch: auto needs deadline_s");
}

chl_status chl_batch_choose(const chl_graph *graph, const chl_device *device, size_t host_bytes,
                            chl_batch_choice *choice, chl_error *error) {
    chl_graph single = *graph;
    single.batch = 1;
    chl_schedule schedule;
    int64_t high = 1;
    chl_status status = chl_schedule_compile(&single, &schedule, error);
    if (status == CHL_OK)
        status = find_limit(&schedule, &high, error);
    chl_schedule_destroy(&schedule);
    CHL_TRY(status);
    *choice = (chl_batch_choice){.batch = 1, .latency_s = NAN};
    const double until_s = chl_now_s() + LONGEST_SEARCH_S;
    CHL_TRY(try_batch(*graph, device, host_bytes, choice, error));
    while (choice->meets && choice->batch < high && chl_now_s() < until_s) {
        chl_batch_choice trial = {.batch = (choice->batch + high + 1) / 2};
        CHL_TRY(try_batch(*graph, device, host_bytes, &trial, error));
        if (trial.meets)
            *choice = trial;
        else
            high = trial.batch - 1;
    }
    return CHL_OK;
}
