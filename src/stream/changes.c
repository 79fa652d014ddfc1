/* Live options. A change is planned away from the workers, and its plan replaces the stage's own
 * between two frames. Every change is logged with that frame, so that another run can repeat it.
 * A stage's degraded options are planned beside each of its plans, so a mode has only to choose. */
#include "core/memory.h"
#include "core/numeric.h"
#include "core/table.h"
#include "core/text.h"
#include "stream/control.h"
#include "stream/runtime.h"

#include <stdio.h>
#include <string.h>

static const chl_option *next_live(const chl_option *option) {
    while (option && option->name && !option->live)
        option++;
    return option && option->name ? option : NULL;
}

static const chl_option *first_live(const chl_step *step) {
    return step->stage.op ? next_live(step->stage.op->options) : NULL;
}

static const char *name_of(const chl_step *step) {
    return step->replicas > 1 ? step->stage.name : step->name;
}

static chl_status find_actor(chl_executor *executor, const char *name, chl_actor **actor,
                             chl_error *error) {
    char known[512] = "";
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_step *step = (*actor = &executor->actors[i])->step;
        /* Of a stage's replicas, it takes this rank's or else the last. */
        if (!first_live(step) || ((*actor)->foreign && step->replica + 1 < step->replicas))
            continue;
        if (chl_text_same_name(name, name_of(step)))
            return CHL_OK;
        chl_text_append(known, sizeof known, "%s%s", *known ? ", " : "", name_of(step));
    }
    return chl_fail(error, CHL_INVALID, "expected a stage with live options (%s), found \"%.80s\"",
                    *known ? known : "there is none", name);
}

static chl_status find_option(const chl_step *step, const char *name, const chl_option **option,
                              chl_error *error) {
    char known[512] = "";
    for (*option = first_live(step); *option; *option = next_live(*option + 1)) {
        if (chl_text_same_name(name, (*option)->name))
            return CHL_OK;
        chl_text_append(known, sizeof known, "%s%s", *known ? ", " : "", (*option)->name);
    }
    return chl_fail(error, CHL_INVALID, "expected a live option of %s (%s), found \"%.80s\"",
                    step->name, *known ? known : "it has none", name);
}

/* The port that a step was planned with, before any step was inserted. */
static const chl_port *planned_input(const chl_schedule *schedule, const chl_step *step, int port) {
    const chl_link *link = &schedule->links[step->inputs[port]];
    while (!schedule->steps[link->edge.from].stage.op)
        link = &schedule->links[schedule->steps[link->edge.from].inputs[0]];
    return chl_link_port(schedule, link);
}

static bool fits(const chl_step *step, const chl_layout *layout) {
    const chl_layout *had = &step->layout;
    bool same = layout->parameter_bytes == had->parameter_bytes &&
                layout->scratch_bytes <= had->scratch_bytes &&
                layout->state_bytes <= had->state_bytes;
    for (int port = 0; port < step->output_count; port++) {
        const chl_array *is = layout->out[port].fields, *was = had->out[port].fields;
        same &= is->type == was->type && is->rows * step->parts == was->rows &&
                is->channels == was->channels && is->columns == was->columns;
    }
    return same;
}

static chl_status replan(const chl_actor *actor, const void *config, void *plan, chl_error *error) {
    const chl_step *step = actor->step;
    chl_port in[CHL_MAX_PORTS] = {0};
    for (int port = 0; port < step->input_count; port++)
        in[port] = *planned_input(actor->executor->schedule, step, port);
    chl_layout layout = {0};
    CHL_TRY(step->stage.op->plan(config, step->input_count ? in : NULL, plan, &layout, error));
    return fits(step, &layout)
               ? CHL_OK
               : chl_fail(error, CHL_INVALID, "that changes a size, so it needs a new run");
}

/* Where the second plan of a pair begins. */
static size_t half_of(const chl_actor *actor) {
    return chl_round_up(actor->step->stage.op->plan_bytes, CHL_ALIGNMENT);
}

static size_t plan_bytes(const chl_actor *actor) {
    return actor->step->stage.op->plan_bytes + (actor->step->stage.degraded ? half_of(actor) : 0);
}

static chl_status set_degraded(const chl_actor *actor, void *config, chl_error *error) {
    for (const chl_setting *at = actor->step->stage.degraded->first; at; at = at->next) {
        const chl_option *option;
        if (find_option(actor->step, at->name, &option, error) != CHL_OK ||
            chl_option_set(option, at->value, config, error) != CHL_OK)
            return chl_setting_blame(at, error);
    }
    return CHL_OK;
}

/* Makes the second plan of `pair`: that of `config`, with the degraded options over it. */
static chl_status plan_degraded(const chl_actor *actor, const void *config, char *pair,
                                chl_error *error) {
    const size_t bytes = actor->step->stage.op->config_bytes;
    void *copy = chl_alloc(1, bytes, error);
    if (!copy)
        return CHL_FAILED;
    chl_status status = set_degraded(actor, memcpy(copy, config, bytes), error);
    if (status == CHL_OK && (status = replan(actor, copy, pair + half_of(actor), error)) != CHL_OK)
        chl_error_prefix(error, "%s.degrade", actor->step->name);
    chl_free(copy);
    return status;
}

static const void *config_of(const chl_actor *actor) {
    return actor->tuning.config ? actor->tuning.config : actor->step->stage.config;
}

/* Fills `change`, and lets later changes build on this one. Release its plan even if this fails. */
static chl_status plan_change(chl_actor *actor, const char *name, const char *value,
                              chl_change *change, chl_error *error) {
    const chl_operator *op = actor->step->stage.op;
    const chl_option *option;
    CHL_TRY(find_option(actor->step, name, &option, error));
    if (strlen(value) >= sizeof change->value)
        return chl_fail(error, CHL_INVALID, "%s.%s: expected at most %zu characters",
                        actor->step->name, option->name, sizeof change->value - 1);
    *change = (chl_change){actor, option, .plan = chl_alloc(1, plan_bytes(actor), error)};
    snprintf(change->value, sizeof change->value, "%s", value);
    void *config = change->plan ? chl_alloc(1, op->config_bytes, error) : NULL;
    if (!config)
        return CHL_FAILED;
    memcpy(config, config_of(actor), op->config_bytes);
    chl_status status = chl_option_set(option, value, config, error);
    if (status == CHL_OK)
        status = replan(actor, config, change->plan, error);
    if (status == CHL_OK && actor->step->stage.degraded)
        status = plan_degraded(actor, config, change->plan, error);
    chl_free(status == CHL_OK ? actor->tuning.config : config);
    if (status == CHL_OK)
        actor->tuning.config = config;
    else
        chl_error_prefix(error, "%s.%s", actor->step->name, option->name);
    return status;
}

static chl_status make_log(chl_executor *executor, chl_error *error) {
    chl_change *log = executor->changes;
    if (!log && !(log = chl_alloc(CHL_MAX_CHANGES, sizeof *log, error)))
        return CHL_FAILED;
    chl_executor_lock(executor);
    executor->changes = log;
    chl_executor_unlock(executor);
    return CHL_OK;
}

static void log_change(chl_executor *executor, chl_change change) {
    if (executor->change_count == CHL_MAX_CHANGES) {
        executor->unlogged_changes++;
        return;
    }
    chl_tuning *tuning = &change.actor->tuning;
    if (!tuning->waiting++)
        tuning->next = executor->change_count;
    executor->changes[executor->change_count++] = change;
}

/* `text` is STAGE.KEY=VALUE@FRAME, and is cut up. */
static chl_status schedule_change(chl_executor *executor, char *text, chl_error *error) {
    char *dot = strchr(text, '.'), *equals = dot ? strchr(dot, '=') : NULL;
    char *at = equals ? strchr(equals, '@') : NULL;
    double frame;
    if (!at || !chl_text_to_real(at + 1, &frame) || frame < 0 || frame > 1e15 ||
        frame > floor(frame))
        return chl_fail(error, CHL_INVALID, "expected STAGE.KEY=VALUE@FRAME, found \"%.80s\"",
                        text);
    if (executor->change_count == CHL_MAX_CHANGES)
        return chl_fail(error, CHL_INVALID, "expected at most %d", CHL_MAX_CHANGES);
    *dot = *equals = *at = '\0';
    chl_actor *actor;
    CHL_TRY(find_actor(executor, text, &actor, error));
    if ((int64_t)frame < actor->tuning.last_scheduled)
        return chl_fail(error, CHL_INVALID, "expected those of %s in the order of their frames",
                        actor->step->name);
    CHL_TRY(make_log(executor, error));
    chl_change change = {0};
    const chl_status status = plan_change(actor, dot + 1, equals + 1, &change, error);
    change.frame = actor->tuning.last_scheduled = (int64_t)frame;
    if (status == CHL_OK)
        log_change(executor, change);
    else
        chl_free(change.plan);
    return status;
}

static chl_status create_pair(chl_actor *actor, chl_error *error) {
    const chl_step *step = actor->step;
    if (!(actor->tuning.pair = chl_alloc(1, plan_bytes(actor), error)))
        return CHL_FAILED;
    memcpy(actor->tuning.pair, step->plan, step->stage.op->plan_bytes);
    return plan_degraded(actor, step->stage.config, actor->tuning.pair, error);
}

chl_status chl_changes_create(chl_executor *executor, chl_error *error) {
    for (int i = 0; i < executor->schedule->step_count; i++)
        if (executor->actors[i].step->stage.degraded)
            CHL_TRY(create_pair(&executor->actors[i], error));
    for (const char *at = executor->settings.changes; at && *at; at += strspn(at, "\n")) {
        char line[256];
        const size_t length = strcspn(at, "\n");
        snprintf(line, sizeof line, "%.*s", (int)length, at);
        const chl_status status = schedule_change(executor, line, error);
        if (status != CHL_OK)
            chl_error_prefix(error, "--change");
        CHL_TRY(status);
        at += length;
    }
    return CHL_OK;
}

static void take_plan(chl_actor *actor, const void *plan) {
    chl_tuning *tuning = &actor->tuning;
    memcpy(tuning->pair ? tuning->pair : actor->step->plan, plan, plan_bytes(actor));
    tuning->stale = true;
}

void chl_changes_degrade(chl_actor *actor, bool degraded) {
    chl_tuning *tuning = &actor->tuning;
    if (tuning->stale || degraded != tuning->degraded)
        memcpy(actor->step->plan, tuning->pair + degraded * half_of(actor),
               actor->step->stage.op->plan_bytes);
    tuning->stale = false;
    tuning->degraded = degraded;
}

void chl_changes_apply(chl_actor *actor, int64_t frame) {
    chl_tuning *tuning = &actor->tuning;
    for (; tuning->waiting; tuning->next++) {
        chl_change *change = &actor->executor->changes[tuning->next];
        if (change->actor != actor)
            continue;
        if (change->frame > frame)
            break;
        if (change->plan)
            take_plan(actor, change->plan);
        if (actor->step->replicas < 2) /* another replica may have had the first such frame */
            change->frame = frame;
        change->applied = true;
        tuning->waiting--;
    }
    if (tuning->fresh)
        take_plan(actor, tuning->plan);
    tuning->fresh = false;
}

static chl_status tune(chl_executor *executor, const char *stage, const char *option,
                       const char *value, void **spare, chl_error *error) {
    chl_actor *actor;
    CHL_TRY(find_actor(executor, stage, &actor, error));
    CHL_TRY(make_log(executor, error));
    chl_tuning *tuning = &actor->tuning;
    chl_executor_lock(executor);
    const bool scheduled = tuning->waiting && !tuning->plan;
    chl_executor_unlock(executor);
    if (scheduled)
        return chl_fail(error, CHL_INVALID, "%s follows --change until frame %ld",
                        actor->step->name, (long)tuning->last_scheduled);
    chl_change change = {0};
    const chl_status status = plan_change(actor, option, value, &change, error);
    *spare = change.plan;
    CHL_TRY(status);
    chl_executor_lock(executor);
    *spare = tuning->plan;
    tuning->plan = change.plan;
    tuning->fresh = true;
    change.plan = NULL;
    log_change(executor, change);
    chl_executor_unlock(executor);
    return CHL_OK;
}

chl_status chl_executor_tune(chl_executor *executor, const char *stage, const char *option,
                             const char *value, chl_error *error) {
    void *spare = NULL;
    pthread_mutex_lock(&executor->tuning_lock);
    const chl_status status = tune(executor, stage, option, value, &spare, error);
    pthread_mutex_unlock(&executor->tuning_lock);
    chl_free(spare);
    return status;
}

static json_t *describe_option(const chl_option *option, const json_t *values) {
    const bool limited = option->min < option->max;
    json_t *value = json_object_get(values, option->name);
    return json_pack("{s:O, s:o, s:s, s:s*, s:o*, s:o*, s:s*}", "value",
                     value ? value : json_null(), "help", chl_json_text(option->help), "kind",
                     option->kind == CHL_OPTION_FLAG      ? "flag"
                     : option->kind == CHL_OPTION_CHOICE  ? "choice"
                     : option->kind == CHL_OPTION_INTEGER ? "integer"
                                                          : "number",
                     "unit", option->unit, "min", limited ? json_real(option->min) : NULL, "max",
                     limited ? json_real(option->max) : NULL, "choices", option->choices);
}

chl_status chl_executor_live_options(chl_executor *executor, json_t *stages, chl_error *error) {
    int failed = 0;
    pthread_mutex_lock(&executor->tuning_lock);
    for (int i = 0; i < executor->schedule->step_count; i++) {
        const chl_actor *actor = &executor->actors[i];
        const chl_option *option = first_live(actor->step);
        if (!option)
            continue;
        json_t *values = json_object(), *options = json_object();
        chl_table_to_json(option, config_of(actor), values);
        for (; option; option = next_live(option + 1))
            failed |= json_object_set_new(options, option->name, describe_option(option, values));
        failed |= json_object_set_new(stages, actor->step->name, options);
        json_decref(values);
    }
    pthread_mutex_unlock(&executor->tuning_lock);
    return failed ? chl_fail(error, CHL_FAILED, "out of memory") : CHL_OK;
}

void chl_changes_summarise(const chl_executor *executor, json_t *summary) {
    json_t *list = json_array();
    for (int i = 0; i < executor->change_count; i++) {
        const chl_change *change = &executor->changes[i];
        char text[256] = "";
        chl_text_append(text, sizeof text, "%s.%s=%s@%ld", name_of(change->actor->step),
                        change->option->name, change->value, (long)change->frame);
        if (change->applied)
            json_array_append_new(list, chl_json_text(text));
    }
    json_object_set_new(summary, "changes", list);
    if (executor->unlogged_changes)
        chl_warn(executor->report, "the summary lists only the first %d changes, and not %ld more",
                 CHL_MAX_CHANGES, (long)executor->unlogged_changes);
}

void chl_changes_destroy(chl_executor *executor) {
    for (int i = 0; executor->actors && i < executor->schedule->step_count; i++) {
        if (executor->actors[i].tuning.degraded) /* the plan is the schedule's */
            chl_changes_degrade(&executor->actors[i], false);
        chl_free(executor->actors[i].tuning.pair);
        chl_free(executor->actors[i].tuning.config);
        chl_free(executor->actors[i].tuning.plan);
    }
    for (int i = 0; i < executor->change_count; i++)
        chl_free(executor->changes[i].plan);
    chl_free(executor->changes);
}
