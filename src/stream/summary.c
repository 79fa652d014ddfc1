/* What a run did, as JSON. */
#include "stream/describe.h"
#include "stream/runtime.h"

#include <math.h>

static json_t *describe_times(const chl_histogram *times) {
    if (!times->count)
        return NULL;
    return json_pack("{s:f, s:f, s:f, s:f, s:f, s:f}", "mean", times->sum_s / (double)times->count,
                     "p50", chl_histogram_quantile_s(times, 0.5), "p90",
                     chl_histogram_quantile_s(times, 0.9), "p99",
                     chl_histogram_quantile_s(times, 0.99), "p999",
                     chl_histogram_quantile_s(times, 0.999), "max", times->max_s);
}

static json_t *count_if(bool wanted, int64_t count) {
    return wanted ? json_integer(count) : NULL;
}

static json_t *describe_step(const chl_actor *actor, double elapsed_s) {
    const chl_step_stats *stats = &actor->stats;
    const chl_step *step = actor->step;
    return json_pack(
        "{s:I, s:I, s:o, s:I, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*}", "frames",
        (json_int_t)stats->frames, "bytes", (json_int_t)stats->bytes, "bytes_per_s",
        chl_json_real((double)stats->bytes / elapsed_s), "frames_with_gaps",
        (json_int_t)stats->gaps, "overflowed_items", count_if(stats->overflow, stats->overflow),
        "graph_replays", count_if(step->stage.on_gpu && step->stage.op, stats->replays), "wait_s",
        describe_times(&stats->wait), "service_s", describe_times(&stats->service), "latency_s",
        describe_times(&stats->latency), "end_to_end_s", describe_times(&stats->end_to_end),
        "deadline_misses", count_if(chl_step_is_timed(step), stats->misses), "pacing_error_s",
        describe_times(&stats->pacing), "underruns",
        count_if(stats->pacing.count, stats->underruns));
}

typedef struct totals {
    int64_t frames, bytes, gaps, misses, underruns, dropped, unmatched;
    chl_histogram end_to_end;
} totals;

static void add_step(const chl_actor *actor, totals *all) {
    const chl_step_stats *stats = &actor->stats;
    if (actor->step->kind == CHL_STEP_SOURCE) {
        all->frames += stats->frames;
        all->bytes += stats->bytes;
    }
    all->gaps = chl_max(all->gaps, stats->gaps);
    all->misses += stats->misses;
    all->underruns += stats->underruns;
    if (actor->step->leaf)
        chl_histogram_merge(&all->end_to_end, &stats->end_to_end);
}

static void add_link(const chl_queue *queue, json_t *object, totals *all) {
    const chl_link_stats *stats = &queue->stats;
    const int64_t frames = queue->link->fused ? queue->to->stats.frames : stats->frames;
    json_object_update_new(
        object, json_pack("{s:I, s:I, s:I, s:I, s:i, s:f}", "frames", (json_int_t)frames, "dropped",
                          (json_int_t)stats->dropped, "superseded", (json_int_t)stats->superseded,
                          "unmatched", (json_int_t)stats->unmatched, "peak", stats->peak,
                          "blocked_s", stats->blocked_s));
    all->dropped += stats->dropped;
    all->unmatched += stats->unmatched;
}

void chl_executor_review(const chl_executor *executor) {
    chl_report *report = executor->report;
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_step *step = executor->actors[i].step;
        const chl_step_stats *stats = &executor->actors[i].stats;
        if (stats->misses)
            chl_warn(report,
                     "%s: %ld of %ld frames missed the deadline of %g s; the worst took %.3g s",
                     step->name, (long)stats->misses, (long)stats->end_to_end.count,
                     step->stage.deadline_s, stats->end_to_end.max_s);
        if (stats->overflow)
            chl_warn(report, "%s: %ld items did not fit in its lists", step->name,
                     (long)stats->overflow);
    }
    for (int i = 0; i < executor->schedule->link_count; i++) {
        const chl_queue *queue = &executor->queues[i];
        const chl_link_stats *stats = &queue->stats;
        const char *from = executor->schedule->steps[queue->link->edge.from].name;
        if (stats->dropped)
            chl_warn(report, "%s was too slow for %s: %ld of %ld frames were dropped",
                     queue->to->step->name, from, (long)stats->dropped,
                     (long)(stats->dropped + stats->frames + stats->unmatched));
        if (stats->unmatched && executor->status == CHL_OK)
            chl_warn(report, "%s left out %ld frames from %s, for which it had no other input",
                     queue->to->step->name, (long)stats->unmatched, from);
    }
}

static json_t *collect_results(const chl_executor *executor) {
    json_t *all = json_object();
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_instance *instance = &executor->actors[i].instance;
        if (!instance->backend || !instance->backend->report)
            continue;
        chl_results results = {json_object(), executor->report};
        instance->backend->report(instance->state, &results);
        json_object_set_new(all, instance->step->name, results.object);
    }
    return all;
}

void chl_executor_summarise(const chl_executor *executor, json_t *summary) {
    const chl_schedule *schedule = executor->schedule;
    const double elapsed_s = executor->end_s - executor->start_s;
    json_t *details = json_object();
    chl_schedule_describe(schedule, &executor->device, details);
    totals all = {0};
    for (int i = 0; i < schedule->step_count; i++) {
        const chl_actor *actor = &executor->actors[i];
        json_object_update_new(
            json_object_get(json_object_get(details, "stages"), actor->step->name),
            describe_step(actor, elapsed_s));
        add_step(actor, &all);
    }
    for (int i = 0; i < schedule->link_count; i++)
        add_link(&executor->queues[i], json_array_get(json_object_get(details, "links"), (size_t)i),
                 &all);
    json_object_update_new(
        summary,
        json_pack("{s:b, s:b, s:f, s:I, s:I, s:o, s:o, s:I, s:I, s:I, s:I, s:I, s:o*}", "paced",
                  executor->settings.paced, "stopped", atomic_load(&executor->stop), "elapsed_s",
                  elapsed_s, "frames", (json_int_t)all.frames, "bytes", (json_int_t)all.bytes,
                  "frames_per_s", chl_json_real((double)all.frames / elapsed_s), "bytes_per_s",
                  chl_json_real((double)all.bytes / elapsed_s), "dropped_frames",
                  (json_int_t)all.dropped, "unmatched_frames", (json_int_t)all.unmatched,
                  "frames_with_gaps", (json_int_t)all.gaps, "deadline_misses",
                  (json_int_t)all.misses, "underruns", (json_int_t)all.underruns, "latency_s",
                  describe_times(&all.end_to_end)));
    json_object_update_new(summary, details);
    json_object_set_new(summary, "results", collect_results(executor));
}
