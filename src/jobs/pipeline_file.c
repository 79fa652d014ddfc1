#include "jobs/pipeline_file.h"

#include "core/memory.h"
#include "core/module.h"
#include "core/text.h"
#include "jobs/pipeline_degrade.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_FILE_BYTES CHL_MIB
enum { MAX_LIBRARIES = 32, MAX_TABLES = 16, MAX_WORKERS = 1024 };

typedef struct file_config {
    int64_t version;
} file_config;

static const chl_option file_options[] = {
    {CHL_OPTION(file_config, version, INTEGER), "of the format", .fallback = "1"},
    {CHL_NESTED(libraries), "shared libraries with more stages"},
    {CHL_NESTED(groups), "workers, by name"},
    {CHL_NESTED(stages), "what is done, by name"},
    {CHL_NESTED(links), "what feeds what"},
    {0},
};

typedef struct group_config {
    const char *cores;
    int64_t workers, realtime_priority, sms, gpu_priority;
    bool spin;
} group_config;

static const chl_option group_options[] = {
    {CHL_OPTION(group_config, cores, LIST), "that it owns, with a worker on each",
     .max = CPU_SETSIZE - 1},
    {CHL_OPTION(group_config, workers, INTEGER), "for a group without cores", .min = 1,
     .max = MAX_WORKERS},
    {CHL_OPTION(group_config, realtime_priority, INTEGER), "for SCHED_FIFO", .min = 1, .max = 99},
    {CHL_OPTION(group_config, spin, FLAG), "idle workers poll, and never sleep"},
    {CHL_OPTION(group_config, sms, INTEGER), "of the GPU, that only its stages use", .max = 4096},
    {CHL_OPTION(group_config, gpu_priority, INTEGER), "of its GPU streams; the higher goes first",
     .min = -100, .max = 100},
    {0},
};

typedef struct reader {
    const chl_pipeline_source *source;
    const chl_options *flags;
    chl_yaml yaml;
    chl_options *overrides; /* by their whole name, such as "focus.window" */
    chl_options *section;   /* the settings of the section in hand */
    chl_pipeline *pipeline;
    int groups_in_file; /* with main; the others come from overrides */
} reader;

typedef chl_status line_taker(void *user, char *line, chl_error *error);

static chl_status each_line(const chl_options *flags, const char *name, line_taker *take,
                            void *user, chl_error *error) {
    const chl_setting *setting = chl_options_find(flags, name);
    if (!setting)
        return CHL_OK;
    char *lines = chl_copy_text(setting->value, error), *rest = lines;
    chl_status status = lines ? CHL_OK : CHL_FAILED;
    while (rest && status == CHL_OK)
        status = take(user, strsep(&rest, "\n"), error);
    chl_free(lines);
    if (status == CHL_INVALID)
        chl_setting_blame(setting, error);
    return status;
}

static chl_status take_override(void *overrides, char *line, chl_error *error) {
    char *value = strchr(line, '=');
    if (!value || value == line)
        return chl_fail(error, CHL_INVALID, "expected STAGE.KEY=VALUE, found \"%.80s\"", line);
    *value = '\0';
    return chl_options_set(overrides, line, value + 1, error);
}

// NOLINTNEXTLINE(readability-non-const-parameter): a line_taker may change its line
static chl_status take_library(void *user, char *line, chl_error *error) {
    (void)user;
    return chl_library_is_named(line) ? chl_stage_load_named(line, NULL, error)
                                      : chl_stage_load(line, error);
}

chl_status chl_pipeline_load_libraries(const chl_options *flags, chl_error *error) {
    return each_line(flags, "library", take_library, NULL, error);
}

/* Applies the overrides of `owner` to `section`, and uses them up. One without a value unsets its
 * key. */
static chl_status override(reader *self, const char *owner, chl_error *error) {
    char place[128], name[128];
    snprintf(place, sizeof place, "--set%s%.80s", *owner ? " " : "", owner);
    for (const chl_setting *at = self->overrides->first, *next; at; at = next) {
        next = at->next;
        const char *dot = strrchr(at->name, '.'), *key = dot ? dot + 1 : at->name;
        snprintf(name, sizeof name, "%.*s", dot ? (int)(dot - at->name) : 0, at->name);
        if (!chl_text_same_name(name, owner))
            continue;
        if (at->value[0])
            CHL_TRY(chl_options_set_from(self->section, key, at->value, place, 0, error));
        else
            chl_options_unset(self->section, key);
        chl_options_unset(self->overrides, at->name);
    }
    return CHL_OK;
}

/* Makes `section` the keys of `node`, and then the overrides of `owner`. */
static chl_status gather(reader *self, const chl_node *node, const chl_option *const *tables,
                         const char *owner, chl_error *error) {
    chl_options_destroy(self->section);
    CHL_TRY(chl_options_create(&self->section, error));
    if (node)
        CHL_TRY(tables ? chl_node_options(node, tables, self->section, error)
                       : chl_stage_node_options(node, self->section, error));
    return override(self, owner, error);
}

static chl_status load_libraries(reader *self, chl_error *error) {
    const chl_node *node = chl_node_given(&self->yaml.root, "libraries");
    int64_t count = 1;
    if (!node || node->kind != CHL_NODE_TEXT)
        CHL_TRY(chl_node_list(&self->yaml.root, "libraries", MAX_LIBRARIES, &node, &count, error));
    for (; count--; node = node->next) {
        if (!*node->text)
            return chl_node_refuse(node, NULL, error,
                                   "expected the name or path of a shared library");
        CHL_TRY(chl_options_set_from(self->section, "libraries", node->text, node->file, node->line,
                                     error));
        const chl_setting *library = chl_options_find(self->section, "libraries");
        if ((chl_library_is_named(node->text) ? chl_stage_load_named(node->text, node->file, error)
                                              : chl_stage_load(library->path, error)) != CHL_OK)
            return chl_setting_blame(library, error);
    }
    return chl_pipeline_load_libraries(self->flags, error);
}

static chl_status read_settings(reader *self, chl_report *report, chl_error *error) {
    static const chl_option *const tables[] = {file_options,       chl_pipeline_options,
                                               chl_admit_options,  chl_stream_options,
                                               chl_device_options, NULL};
    /* First, since a later version may have other keys. */
    const chl_node *version = chl_node_given(&self->yaml.root, "version");
    double number = 0;
    if (version && !(chl_text_to_real(version->text, &number) && number == CHL_PIPELINE_VERSION))
        return chl_node_refuse(version, NULL, error,
                               "expected %d, found \"%.80s\"; is the file for a later Chirpline?",
                               CHL_PIPELINE_VERSION, version->text);
    const chl_node *stages = chl_node_given(&self->yaml.root, "stages");
    if (!stages)
        return chl_node_refuse(&self->yaml.root, NULL, error,
                               "stages is missing, so this is not a pipeline file");
    CHL_TRY(gather(self, &self->yaml.root, tables, "", error));
    if (self->source->name && !chl_node_find(stages, self->source->name))
        CHL_TRY(override(self, self->source->name, error));
    CHL_TRY(chl_tables_check(tables, self->section, error));
    CHL_TRY(chl_options_merge(self->section, self->flags, error));
    CHL_TRY(chl_pipeline_create_for(self->source->machine, self->section, report, &self->pipeline,
                                    error));
    return load_libraries(self, error);
}

static chl_status take_cores(const reader *self, const char *list, chl_group *group,
                             chl_error *error) {
    double cores[CPU_SETSIZE];
    const int64_t count = chl_list_numbers(list, NULL);
    if (count < 1 || count > CPU_SETSIZE)
        return chl_fail(error, CHL_INVALID, "expected 1 to %d cores", CPU_SETSIZE);
    chl_list_numbers(list, cores);
    const chl_graph *graph = &self->pipeline->graph;
    for (const double *core = cores; core < cores + count; core++) {
        if (*core != floor(*core))
            return chl_fail(error, CHL_INVALID, "expected whole numbers, found %g", *core);
        for (const chl_group *other = graph->groups; other < graph->groups + graph->group_count;
             other++)
            if (CPU_ISSET((size_t)*core, &other->cores))
                return chl_fail(error, CHL_INVALID, "core %g belongs to %s already", *core,
                                other->name);
        CPU_SET((size_t)*core, &group->cores);
    }
    group->workers = (int)count;
    return CHL_OK;
}

static chl_status read_group(reader *self, const chl_node *node, const char *name,
                             chl_error *error) {
    chl_pipeline *pipeline = self->pipeline;
    const int index = chl_text_same_name(name, "main") ? 0 : pipeline->graph.group_count;
    if (node && index == CHL_MAX_GROUPS)
        return chl_node_refuse(node, NULL, error, "there are at most %d groups", CHL_MAX_GROUPS);
    if (node && chl_check_name(name, error) != CHL_OK) {
        chl_error_prefix(error, "%s:%d", node->file, node->line);
        return CHL_INVALID;
    }
    char owner[64];
    snprintf(owner, sizeof owner, "groups.%s", name);
    const chl_option *const tables[] = {group_options, NULL};
    group_config config;
    const bool empty = !node || (node->kind == CHL_NODE_TEXT && !*node->text);
    CHL_TRY(gather(self, empty ? NULL : node, tables, owner, error));
    CHL_TRY(chl_tables_check(tables, self->section, error));
    CHL_TRY(chl_table_bind(group_options, self->section, &config, error));
    if (config.cores && config.workers)
        return chl_options_refuse(
            self->section, "workers", error,
            "a group with cores has a worker for each; give one or the other");
    chl_group *group = &pipeline->groups[index];
    snprintf(pipeline->group_names[index].text, sizeof(chl_name), "%s", name);
    *group = (chl_group){pipeline->group_names[index].text,
                         (int)config.workers,
                         .realtime_priority = (int)config.realtime_priority,
                         .spin = config.spin,
                         .sms = (int)config.sms,
                         .gpu_priority = (int)config.gpu_priority};
    pipeline->graph.group_count += index > 0;
    if (config.cores && take_cores(self, config.cores, group, error) != CHL_OK)
        return chl_setting_blame(chl_options_find(self->section, "cores"), error);
    if (index && !group->workers)
        group->workers = 1;
    return CHL_OK;
}

static chl_status check_section(const chl_node *node, chl_error *error) {
    if (node->kind == CHL_NODE_SECTION)
        return CHL_OK;
    return chl_node_refuse(node, NULL, error,
                           "expected names, each with its keys, as in \"first: {...}\"; found %s",
                           node->kind == CHL_NODE_LIST ? "a list" : "one value");
}

/* Overrides of a group that the file lacks make it. */
static chl_status add_groups(reader *self, chl_error *error) {
    self->groups_in_file = self->pipeline->graph.group_count;
    for (const chl_setting *at = self->overrides->first; at;) {
        const char *first = strchr(at->name, '.'), *last = strrchr(at->name, '.');
        if (strncasecmp(at->name, "groups.", 7) != 0 || first == last) {
            at = at->next;
            continue;
        }
        char name[2 * CHL_MAX_NAME];
        snprintf(name, sizeof name, "%.*s", (int)(last - first - 1), first + 1);
        const chl_status status =
            self->pipeline->graph.group_count < CHL_MAX_GROUPS
                ? chl_check_name(name, error)
                : chl_fail(error, CHL_INVALID, "there are at most %d groups", CHL_MAX_GROUPS);
        if (status != CHL_OK)
            chl_error_prefix(error, "--set %.80s", at->name);
        CHL_TRY(status);
        CHL_TRY(read_group(self, NULL, name, error));
        at = self->overrides->first;
    }
    return CHL_OK;
}

/* Such a group without a stage is most likely a slip of the finger. */
static chl_status refuse_unused_group(const reader *self, chl_error *error) {
    const chl_graph *graph = &self->pipeline->graph;
    bool used[CHL_MAX_GROUPS] = {false};
    for (int i = 0; i < graph->stage_count; i++)
        used[graph->stages[i].group] = true;
    for (int i = self->groups_in_file; i < graph->group_count; i++) {
        if (used[i])
            continue;
        chl_suggestion nearest = {.typed = graph->groups[i].name};
        for (int j = 0; j < graph->group_count; j++)
            if (j < self->groups_in_file || used[j])
                chl_suggestion_offer(&nearest, graph->groups[j].name);
        return chl_fail(error, CHL_INVALID,
                        "--set groups.%s: the file has no such group, and no stage is put in it; "
                        "%s%s%s",
                        nearest.typed, nearest.best ? "did you mean " : "add --set STAGE.group=",
                        nearest.best ? nearest.best : nearest.typed, nearest.best ? "?" : "");
    }
    return CHL_OK;
}

static chl_status read_groups(reader *self, chl_error *error) {
    const chl_node *groups = chl_node_given(&self->yaml.root, "groups");
    if (groups)
        CHL_TRY(check_section(groups, error));
    if (!chl_node_find(groups, "main"))
        CHL_TRY(read_group(self, NULL, "main", error));
    for (const chl_node *node = groups ? groups->first : NULL; node; node = node->next)
        CHL_TRY(read_group(self, node, node->key, error));
    return add_groups(self, error);
}

/* Checks a stage's keys, and takes those of its timing that its type has no use of its own for. */
static chl_status take_keys(const chl_stage_type *type, const chl_options *options,
                            chl_placement *placement, chl_error *error) {
    const chl_option *tables[MAX_TABLES] = {chl_placement_options, chl_stage_timing_options,
                                            type->op->options};
    const chl_option **own = tables + 2;
    for (int i = 0; type->tables && type->tables[i]; i++)
        own[i] = type->tables[i];
    for (const chl_option *key = group_options; key->name; key++)
        if (chl_options_find(options, key->name) && !chl_tables_find(tables, key->name))
            return chl_options_refuse(options, key->name, error,
                                      "this is a group's key; put it under groups, and give the "
                                      "stage that group");
    CHL_TRY(chl_tables_check(tables, options, error));
    for (const chl_option *key = chl_stage_timing_options; key->name; key++)
        if (!chl_tables_find(own, key->name))
            CHL_TRY(chl_table_bind((const chl_option[]){*key, {0}}, options, placement, error));
    return CHL_OK;
}

static chl_status read_degrade(reader *self, const chl_node *stage, chl_error *error) {
    if (chl_options_find(self->section, "degrade"))
        return chl_options_refuse(self->section, "degrade", error,
                                  "expected a key under it, as in degrade.every=4");
    char owner[64];
    snprintf(owner, sizeof owner, "%s.degrade", stage->key);
    CHL_TRY(gather(self, chl_node_given(stage, "degrade"), NULL, owner, error));
    return chl_pipeline_degrade(self->pipeline, self->section, error);
}

/* A stage with nothing after its name is of the type of that name. */
static chl_status read_stage(reader *self, const chl_node *stages, const chl_node *node,
                             chl_error *error) {
    chl_placement placement = {0};
    CHL_TRY(gather(self, chl_node_given(stages, node->key), NULL, node->key, error));
    /* So that any pipeline can be tried on a machine without a GPU. */
    const chl_setting *flag = chl_options_find(self->flags, "device");
    const chl_setting *own = chl_options_find(self->section, "device");
    if (flag && !strcasecmp(flag->value, "cpu") && own && own->line)
        chl_options_unset(self->section, "device");
    CHL_TRY(chl_table_bind(chl_placement_options, self->section, &placement, error));
    chl_stage_type type;
    chl_status status = chl_stage_find(placement.type ? placement.type : node->key, &type, error);
    if (status == CHL_OK) {
        CHL_TRY(take_keys(&type, self->section, &placement, error));
        status =
            chl_pipeline_add(self->pipeline, node->key, &type, self->section, &placement, error);
    }
    if (status == CHL_OK)
        return read_degrade(self, node, error);
    if (error && strncmp(error->message, node->file, strlen(node->file)) != 0 &&
        strncmp(error->message, "--set", 5) != 0)
        chl_error_prefix(error, "%s:%d: %.80s", node->file, node->line, node->key);
    return status;
}

static chl_status override_links(reader *self, chl_error *error) {
    chl_pipeline *pipeline = self->pipeline;
    for (chl_edge *edge = pipeline->edges; edge < pipeline->edges + pipeline->graph.edge_count;
         edge++) {
        char owner[128];
        snprintf(owner, sizeof owner, "links.%s.%s", pipeline->stages[edge->from].name,
                 pipeline->stages[edge->to].name);
        CHL_TRY(gather(self, NULL, NULL, owner, error));
        CHL_TRY(chl_pipeline_change_link(edge, self->section, error));
    }
    return CHL_OK;
}

static chl_status refuse_unused_override(const reader *self, chl_error *error) {
    const chl_setting *unused = self->overrides->first;
    if (!unused)
        return CHL_OK;
    char stage[128];
    snprintf(stage, sizeof stage, "%.*s", (int)strcspn(unused->name, "."), unused->name);
    if (chl_text_same_name(stage, "groups") || chl_text_same_name(stage, "links") ||
        chl_pipeline_find(self->pipeline, stage, error) >= 0)
        chl_error_set(
            error,
            "expected STAGE.KEY, groups.GROUP.KEY, or links.FROM.TO.KEY for one in the file");
    chl_error_prefix(error, "--set %.80s", unused->name);
    return CHL_INVALID;
}

static chl_status read_file(reader *self, chl_report *report, chl_error *error) {
    CHL_TRY(chl_options_create(&self->overrides, error));
    CHL_TRY(each_line(self->flags, "set", take_override, self->overrides, error));
    CHL_TRY(chl_yaml_read_text(self->source->path, self->source->text, MAX_FILE_BYTES, &self->yaml,
                               error));
    CHL_TRY(read_settings(self, report, error));
    CHL_TRY(read_groups(self, error));
    const chl_node *stages = chl_node_given(&self->yaml.root, "stages");
    CHL_TRY(check_section(stages, error));
    for (const chl_node *node = stages->first; node; node = node->next)
        CHL_TRY(read_stage(self, stages, node, error));
    CHL_TRY(chl_pipeline_read_links(self->pipeline, &self->yaml.root, error));
    CHL_TRY(override_links(self, error));
    CHL_TRY(refuse_unused_group(self, error));
    return refuse_unused_override(self, error);
}

chl_status chl_pipeline_read(const char *path, const chl_options *flags, chl_report *report,
                             chl_pipeline **pipeline, chl_error *error) {
    return chl_pipeline_read_from(&(chl_pipeline_source){.path = path}, flags, report, pipeline,
                                  error);
}

chl_status chl_pipeline_read_from(const chl_pipeline_source *source, const chl_options *flags,
                                  chl_report *report, chl_pipeline **pipeline, chl_error *error) {
    reader self = {.source = source, .flags = flags};
    const chl_status status = read_file(&self, report, error);
    *pipeline = self.pipeline;
    chl_options_destroy(self.section);
    chl_options_destroy(self.overrides);
    chl_yaml_close(&self.yaml);
    return status;
}
