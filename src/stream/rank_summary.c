/* Brings the figures and results of all ranks to rank 0, and makes one of each stage's replicas. */
#include "stream/describe.h"
#include "stream/rank_courier.h"

/* Rank 0 keeps them in the actor or queue that stands for the other rank's. */
static chl_status collect(const chl_courier *self, int owner, void *figures, size_t size,
                          chl_error *error) {
    chl_transfer transfer = {0};
    if (owner && !self->ranks.rank)
        CHL_TRY(chl_receive_bytes(owner, CHL_TAG_FIGURES, figures, size, &transfer, error));
    else if (owner && owner == self->ranks.rank)
        CHL_TRY(chl_send_bytes(0, CHL_TAG_FIGURES, figures, size, &transfer, error));
    return chl_transfers_finish(&transfer, 1, error);
}

chl_status chl_courier_gather(chl_courier *self, chl_error *error) {
    chl_executor *executor = self->executor;
    const chl_schedule *schedule = executor->schedule;
    for (chl_actor *at = executor->actors; at < executor->actors + schedule->step_count; at++)
        CHL_TRY(collect(self, at->step->rank, &at->stats, sizeof at->stats, error));
    for (chl_queue *at = executor->queues; at < executor->queues + schedule->link_count; at++)
        CHL_TRY(collect(self, at->from->step->rank, &at->stats, sizeof at->stats, error));
    json_t *sums = json_object(), *results = chl_collect_results(executor, sums);
    json_t *own = json_pack(
        "{s:o, s:o, s:f, s:b, s:{s:i, s:i, s:s, s:s, s:f, s:f}}", "results", results, "sums", sums,
        "elapsed_s", executor->end_s - executor->start_s, "stopped", atomic_load(&executor->stop),
        "about", "rank", self->ranks.rank, "host", self->ranks.host, "device",
        executor->device.label, "device_name", executor->device.description, "clock_offset_s",
        self->offset_s, "clock_error_s", self->offset_error_s);
    if (!own)
        return chl_fail(error, CHL_FAILED, "out of memory");
    chl_changes_summarise(executor, own);
    const chl_status status = chl_ranks_gather_json(own, &self->gathered, error);
    json_decref(own);
    size_t rank;
    json_array_foreach(self->gathered, rank, own) {
        const double elapsed_s = json_number_value(json_object_get(own, "elapsed_s"));
        executor->end_s = fmax(executor->end_s, executor->start_s + elapsed_s);
        if (json_is_true(json_object_get(own, "stopped")))
            atomic_store(&executor->stop, true);
    }
    return status;
}

/* `kind` is "results" or "sums". */
static json_t *reported(const chl_courier *self, const char *kind, const chl_step *step) {
    return json_object_get(
        json_object_get(json_array_get(self->gathered, (size_t)step->rank), kind), step->name);
}

/* Counts and ratios are added up. Anything else is given once if the replicas agree on it, and
 * otherwise as a list with each one's. */
static void merge_result(const chl_courier *self, const chl_step *first, const char *key,
                         chl_results *merged) {
    json_t *each = json_array();
    double part = 0, whole = 0;
    size_t terms = 0;
    bool same = true;
    for (const chl_step *step = first; step < first + first->replicas; step++) {
        const json_t *sum = json_object_get(reported(self, "sums", step), key);
        json_t *value = json_object_get(reported(self, "results", step), key);
        terms = json_array_size(sum);
        part += terms ? json_number_value(json_array_get(sum, 0)) : NAN;
        whole += json_number_value(json_array_get(sum, 1));
        json_array_append(each, value ? value : json_null());
        same &= json_equal(value, json_array_get(each, 0));
    }
    if (isnan(part))
        json_object_set(merged->object, key, same ? json_array_get(each, 0) : each);
    else if (terms == 1)
        chl_results_count(merged, key, part);
    else
        chl_results_ratio(merged, key, part, whole);
    json_decref(each);
}

static void merge_group(const chl_courier *self, const chl_step *first, const char *key,
                        chl_results *merged) {
    chl_results group = chl_results_group(merged, key);
    const char *name;
    json_t *sum;
    for (const chl_step *step = first; step < first + first->replicas; step++)
        json_object_foreach(json_object_get(reported(self, "sums", step), key), name, sum) {
            chl_results_count(&group, name,
                              json_number_value(json_object_get(group.object, name)) +
                                  json_number_value(json_array_get(sum, 0)));
        }
}

static json_t *merge_results(const chl_courier *self, const chl_step *first) {
    chl_results merged = {.object = json_object()};
    const char *key;
    json_t *value;
    for (const chl_step *step = first; step < first + first->replicas; step++)
        json_object_foreach(reported(self, "results", step), key, value) {
            if (json_object_get(merged.object, key))
                continue;
            if (json_is_object(json_object_get(reported(self, "sums", step), key)))
                merge_group(self, first, key, &merged);
            else
                merge_result(self, first, key, &merged);
        }
    return merged.object;
}

/* Each replica makes the same changes, as far as its frames go. */
static json_t *merge_changes(const chl_courier *self) {
    json_t *all = json_array(), *makers = json_object(), *own, *change;
    size_t rank, index;
    json_array_foreach(self->gathered, rank, own) {
        json_array_foreach(json_object_get(own, "changes"), index, change) {
            const json_t *maker = json_object_get(makers, json_string_value(change));
            if (maker && json_integer_value(maker) != (json_int_t)rank)
                continue;
            json_object_set_new(makers, json_string_value(change), json_integer((json_int_t)rank));
            json_array_append(all, change);
        }
    }
    json_decref(makers);
    return all;
}

void chl_courier_summarise(const chl_courier *self, json_t *summary) {
    const chl_schedule *schedule = self->executor->schedule;
    json_t *results = json_object(), *about = json_array(), *own;
    size_t rank;
    json_array_foreach(self->gathered, rank, own) {
        json_array_append(about, json_object_get(own, "about"));
    }
    for (const chl_step *at = schedule->steps; at < schedule->steps + schedule->step_count; at++) {
        if (at->stage.on_gpu)
            json_object_set(json_object_get(json_object_get(summary, "stages"), at->name), "device",
                            json_object_get(json_array_get(about, (size_t)at->rank), "device"));
        if (!at->replica && reported(self, "results", at))
            json_object_set_new(results, at->stage.name, merge_results(self, at));
    }
    chl_schedule_fold_replicas(schedule, summary);
    json_object_update_new(summary, json_pack("{s:o, s:o, s:o}", "per_rank", about, "changes",
                                              merge_changes(self), "results", results));
}
