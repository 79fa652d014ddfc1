/* What the planner may change, and its changes as keys of a pipeline file. */
#include "jobs/timing_plan.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void chl_part_read(const chl_pipeline *pipeline, const chl_yaml_edit *text, chl_part *part) {
    const chl_graph *graph = &pipeline->graph;
    *part = (chl_part){(int)graph->batch, .group_count = graph->group_count};
    for (int i = 0; i < graph->group_count; i++) {
        chl_group *group = &part->groups[i];
        *group = graph->groups[i];
        snprintf(part->names[i].text, sizeof(chl_name), "%s", group->name);
        if (CPU_COUNT(&group->cores) ||
            !chl_yaml_edit_find(text, CHL_YAML_PATH("groups", group->name, "workers")))
            group->workers = 0;
        group->name = NULL;
    }
    for (int i = 0; i < graph->stage_count; i++) {
        part->group_of[i] = graph->stages[i].group;
        part->priorities[i] = graph->stages[i].priority;
        part->every[i] = (int)fmax((double)graph->stages[i].every, 1);
        part->on_gpu |= graph->stages[i].on_gpu ? chl_stage_bit(i) : 0;
    }
    for (int i = 0; i < graph->edge_count; i++)
        part->depths[i] = graph->edges[i].depth;
}

uint64_t chl_part_members(const chl_part *part, const chl_pipeline *pipeline, int group) {
    uint64_t members = 0;
    for (int i = 0; i < pipeline->graph.stage_count; i++)
        members |= part->group_of[i] == group ? chl_stage_bit(i) : 0;
    return members;
}

/* The first failure stays in `status`, and nothing more is done. */
typedef struct differ {
    const chl_pipeline *pipeline;
    chl_yaml_edit *text; /* or NULL */
    json_t *changes;
    chl_status status;
    chl_error *error;
    bool may_close_gpu;
} differ;

/* YAML has only text, where the result has numbers and flags. */
static json_t *as_text(const json_t *value) {
    if (json_is_string(value))
        return json_copy((json_t *)value);
    if (json_is_true(value))
        return json_string("true");
    if (json_is_integer(value))
        return json_sprintf("%d", (int)json_integer_value(value));
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(
            list, json_sprintf("%d", (int)json_integer_value(json_array_get(value, i))));
    return list;
}

/* Takes the three values. Returns `to` if it is a change that the text is to have. */
static const json_t *record(differ *self, json_t *key, json_t *from, json_t *to) {
    const bool same = json_equal(from, to);
    json_t *change = json_pack("{s:o, s:o, s:o}", "key", key, "from", from, "to", to);
    if (self->status == CHL_OK && !same && json_array_append(self->changes, change))
        self->status = chl_fail(self->error, CHL_FAILED, "out of memory");
    json_decref(change);
    return self->status == CHL_OK && !same && self->text ? to : NULL;
}

/* `section` is "stages" or "groups". Null stands for a key that is left out. */
static void compare(differ *self, const char *section, const char *owner, const char *key,
                    json_t *from, json_t *to) {
    const char *prefix = strcmp(section, "groups") ? "" : "groups.";
    const json_t *value = record(self, json_sprintf("%s%s.%s", prefix, owner, key), from, to);
    const char *const path[] = {section, owner, key, NULL};
    if (value)
        self->status = json_is_null(value)
                           ? chl_yaml_edit_unset(self->text, path, self->error)
                           : chl_yaml_edit_set(self->text, path, as_text(value), self->error);
}

/* The same for a key of the pipeline itself. */
static void compare_own(differ *self, const char *key, json_t *from, json_t *to) {
    const json_t *value = record(self, json_string(key), from, to);
    if (value)
        self->status =
            chl_yaml_edit_set(self->text, CHL_YAML_PATH(key), as_text(value), self->error);
}

static json_t *number(int value) {
    return value ? json_integer(value) : json_null();
}

static json_t *core_list(const cpu_set_t *cores) {
    json_t *list = CPU_COUNT(cores) ? json_array() : json_null();
    for (int i = 0; i < CPU_COUNT(cores); i++)
        json_array_append_new(list, json_integer(chl_nth_core(cores, i)));
    return list;
}

static void compare_group(differ *self, const char *name, const chl_group *from,
                          const chl_group *to) {
    const struct {
        const char *key;
        json_t *from, *to;
    } keys[] = {
        {"cores", core_list(&from->cores), core_list(&to->cores)},
        {"workers", number(from->workers), number(to->workers)},
        {"spin", from->spin ? json_true() : json_null(), to->spin ? json_true() : json_null()},
        {"realtime_priority", number(from->realtime_priority), number(to->realtime_priority)},
        {"sms", number(from->sms), number(to->sms)},
        {"gpu_priority", number(from->gpu_priority), number(to->gpu_priority)},
    };
    for (size_t i = 0; i < CHL_COUNT(keys); i++)
        compare(self, "groups", name, keys[i].key, keys[i].from, keys[i].to);
}

/* A pipeline has one GPU, so a stage that moves there names the one in use. */
static json_t *device_of(const differ *self, const chl_part *part, int stage) {
    const char *label = self->pipeline->device.label;
    if (!(part->on_gpu & chl_stage_bit(stage)))
        return json_string("cpu");
    return json_string(strcmp(label, "cpu") != 0 && strcmp(label, "cuda:0") != 0 ? label : "cuda");
}

/* A pipeline whose own device is a GPU opens that, and keeps it awake, even with no stage there. */
static bool closes_gpu(const differ *self, const chl_part *from, const chl_part *to) {
    return self->may_close_gpu && from->on_gpu && !to->on_gpu;
}

static json_t *written(const chl_options *options, const char *key) {
    const chl_setting *setting = chl_options_find(options, key);
    return setting ? chl_json_text(setting->value) : json_null();
}

static void compare_stage(differ *self, int stage, const chl_part *from, const chl_part *to) {
    const char *name = self->pipeline->stages[stage].name;
    const chl_options *options = self->pipeline->members[stage].options;
    const chl_swap *swap = &chl_swaps[to->swaps[stage]];
    if (to->swaps[stage])
        compare(self, "stages", name, swap->key,
                strcmp(swap->key, "type") ? written(options, swap->key) : json_string(swap->type),
                json_string(swap->value));
    if ((from->on_gpu ^ to->on_gpu) & chl_stage_bit(stage) &&
        (!closes_gpu(self, from, to) || chl_options_find(options, "device")))
        compare(self, "stages", name, "device", device_of(self, from, stage),
                device_of(self, to, stage));
    if (from->group_of[stage] != to->group_of[stage])
        compare(self, "stages", name, "group", json_string(from->names[from->group_of[stage]].text),
                json_string(to->names[to->group_of[stage]].text));
    if (from->priorities[stage] != to->priorities[stage])
        compare(self, "stages", name, "priority", number(from->priorities[stage]),
                number(to->priorities[stage]));
    if (from->every[stage] != to->every[stage])
        compare(self, "stages", name, "every", number(from->every[stage]),
                number(to->every[stage]));
}

static void compare_link(differ *self, int index, int from, int to) {
    const chl_pipeline *pipeline = self->pipeline;
    const chl_edge *edge = &pipeline->edges[index];
    json_t *key = json_sprintf("links.%s.%s.depth", pipeline->stages[edge->from].name,
                               pipeline->stages[edge->to].name);
    const json_t *value = record(self, key, number(from), number(to));
    if (value)
        self->status =
            chl_plan_set_link(self->text, pipeline, index, "depth", as_text(value), self->error);
}

/* `batch: auto` could choose otherwise in another run, so the plan always names the number. */
static void compare_part(differ *self, const chl_part *from, const chl_part *to) {
    const chl_pipeline *pipeline = self->pipeline;
    compare_own(self, "batch",
                isnan(pipeline->settings.batch) ? json_string("auto") : number(from->batch),
                number(to->batch));
    if (closes_gpu(self, from, to))
        compare_own(self, "device", written(pipeline->options, "device"), json_string("cpu"));
    for (int i = 0; i < to->group_count; i++)
        if (i < from->group_count || chl_part_members(to, pipeline, i))
            compare_group(self, to->names[i].text, &from->groups[i], &to->groups[i]);
    for (int i = 0; i < pipeline->graph.stage_count; i++)
        compare_stage(self, i, from, to);
    for (int i = 0; i < pipeline->graph.edge_count; i++)
        if (from->depths[i] != to->depths[i])
            compare_link(self, i, from->depths[i], to->depths[i]);
}

chl_status chl_plan_changes(const chl_planner *self, const chl_arrangement *arrangement,
                            chl_yaml_edit *texts, json_t **changes, chl_error *error) {
    *changes = json_array();
    for (int i = 0; i < self->given.count; i++) {
        differ one = {
            self->given.pipelines[i], texts ? &texts[i] : NULL, json_array(), CHL_OK, error,
            self->assessed != NULL};
        if (json_array_append_new(*changes, one.changes))
            return chl_fail(error, CHL_FAILED, "out of memory");
        compare_part(&one, &self->start.parts[i], &arrangement->parts[i]);
        CHL_TRY(one.status);
    }
    return CHL_OK;
}

bool chl_plan_breaks_promise(const chl_planner *self, const chl_arrangement *arrangement) {
    bool made[CHL_CHANGES] = {false}, broken = false;
    for (int i = 0; i < self->given.count; i++) {
        const chl_part *from = &self->start.parts[i], *to = &arrangement->parts[i];
        made[CHL_CHANGE_DEVICE] |= from->on_gpu != to->on_gpu;
        made[CHL_CHANGE_BATCH] |= from->batch != to->batch;
        for (int stage = 0; stage < CHL_MAX_STAGES; stage++)
            made[CHL_CHANGE_ALGORITHM] |= to->swaps[stage] != 0;
        for (const chl_group *had = from->groups, *has = to->groups;
             has < to->groups + to->group_count; had++, has++) {
            made[CHL_CHANGE_SPIN] |= had->spin != has->spin;
            made[CHL_CHANGE_SMS] |= had->sms != has->sms;
            made[CHL_CHANGE_WORKERS] |=
                had->workers != has->workers || !CPU_EQUAL(&had->cores, &has->cores);
        }
    }
    for (int kind = 0; kind < CHL_CHANGES; kind++)
        broken |= made[kind] && self->kept[kind];
    return broken;
}
