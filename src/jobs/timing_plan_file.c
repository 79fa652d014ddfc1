/* A pipeline's text, with flags folded in and its paths made right for another folder. */
#include "jobs/timing_plan.h"

#include "core/memory.h"
#include "core/module.h"
#include "core/text.h"
#include "io/file.h"
#include "jobs/pipeline_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES CHL_MIB

typedef struct folding {
    chl_yaml_edit *text;
    const chl_pipeline *pipeline;
    const char *output; /* or NULL */
    const char *folder; /* the output's, as find_folder gives it; or NULL */
} folding;

/* ---- Links ---- */

/* An end of a link: STAGE, or STAGE.PORT. */
typedef struct end {
    char text[2 * CHL_MAX_NAME + 2];
} end;

static end end_of(const chl_pipeline *pipeline, const chl_edge *edge, bool input) {
    const chl_stage *stage = &pipeline->stages[input ? edge->to : edge->from];
    const int port = input ? edge->to_port : edge->from_port;
    end made = {""};
    chl_text_append(made.text, sizeof made.text, "%s%s%s", stage->name, port ? "." : "",
                    port ? chl_port_name(input ? stage->op->inputs : stage->op->outputs, port).text
                         : "");
    return made;
}

/* Adds the edges of a row, from `first` up to `last`. A port's name breaks the row, since it could
 * be taken for that of either side. */
static int add_rows(json_t *items, const chl_pipeline *pipeline, int first, int last) {
    char row[(CHL_MAX_EDGES + 1) * (sizeof(end) + 4)] = "";
    int failed = 0;
    for (const chl_edge *edge = pipeline->edges + first; edge < pipeline->edges + last; edge++) {
        chl_text_append(row, sizeof row, "%s -> %s", *row ? "" : end_of(pipeline, edge, false).text,
                        end_of(pipeline, edge, true).text);
        if (edge + 1 < pipeline->edges + last && !edge->to_port && !edge[1].from_port)
            continue;
        failed |= json_array_append_new(items, json_string(row));
        *row = '\0';
    }
    return failed;
}

static json_t *split_row(const chl_pipeline *pipeline, int first, int last, int at, const char *key,
                         json_t *value) {
    const chl_edge *edge = &pipeline->edges[at];
    json_t *items = json_array();
    int failed = add_rows(items, pipeline, first, at);
    failed |= json_array_append_new(
        items, json_pack("{s:s, s:s, s:o}", "from", end_of(pipeline, edge, false).text, "to",
                         end_of(pipeline, edge, true).text, key, value));
    if (!failed && !add_rows(items, pipeline, at + 1, last))
        return items;
    json_decref(items);
    return NULL;
}

static int count_edges(const json_t *item) {
    int count = !json_is_string(item);
    for (const char *at = json_string_value(item); at && (at = strstr(at, "->")); at += 2)
        count++;
    return count;
}

chl_status chl_plan_set_link(chl_yaml_edit *text, const chl_pipeline *pipeline, int edge,
                             const char *key, json_t *value, chl_error *error) {
    const json_t *links = chl_yaml_edit_find(text, CHL_YAML_PATH("links"));
    for (int i = 0, first = 0; i < (int)json_array_size(links); i++) {
        const json_t *item = json_array_get(links, (size_t)i);
        const int last = first + count_edges(item);
        char index[16];
        snprintf(index, sizeof index, "%d", i);
        if (edge < last && json_is_object(item))
            return chl_yaml_edit_set(text, CHL_YAML_PATH("links", index, key), value, error);
        if (edge < last)
            return chl_yaml_edit_splice(text, CHL_YAML_PATH("links", index),
                                        split_row(pipeline, first, last, edge, key, value), error);
        first = last;
    }
    /* The file has one row, whether it spells that out or not. */
    return chl_yaml_edit_set(text, CHL_YAML_PATH("links"),
                             split_row(pipeline, 0, pipeline->graph.edge_count, edge, key, value),
                             error);
}

/* ---- Values ---- */

static chl_status quote(const char *text, json_t **value, chl_error *error) {
    return (*value = json_string(text))
               ? CHL_OK
               : chl_fail(error, CHL_INVALID,
                          "a pipeline file holds only UTF-8, so it cannot hold \"%.200s\"", text);
}

/* A list of numbers is written as one. It is read back as "[1, 2]", and a profile knows a stage by
 * its options' spelling, so only a group's may be spelt otherwise. */
static json_t *as_list(const char *text, bool respell) {
    const size_t length = strlen(text);
    if (length < 3 || *text != '[' || strspn(text + 1, "0123456789.e+-, ") != length - 2 ||
        text[length - 1] != ']')
        return NULL;
    json_t *list = json_array();
    bool fits = true;
    for (const char *at = text + 1; *at && fits;) {
        const size_t item = strcspn(at, ", ]"), gap = strspn(at + item, ", ]");
        fits = item && (respell || !strcmp(at + item, "]") || (gap == 2 && at[item + 1] == ' ')) &&
               !json_array_append_new(list, json_stringn(at, item));
        at += item + gap;
    }
    if (!fits)
        json_decref(list);
    return fits ? list : NULL;
}

/* Without a value, the key goes back to its default. */
static chl_status put(const folding *self, const char *const *path, const char *text,
                      chl_error *error) {
    if (!*text)
        return chl_yaml_edit_unset(self->text, path, error);
    json_t *value = as_list(text, !strcmp(*path, "groups"));
    if (!value)
        CHL_TRY(quote(text, &value, error));
    return chl_yaml_edit_set(self->text, path, value, error);
}

/* ---- Flags ---- */

static chl_status fold_link(const folding *self, char *const *names, const char *text,
                            chl_error *error) {
    const chl_pipeline *pipeline = self->pipeline;
    for (int i = 0; i < pipeline->graph.edge_count && *text; i++)
        if (chl_text_same_name(names[1], pipeline->stages[pipeline->edges[i].from].name) &&
            chl_text_same_name(names[2], pipeline->stages[pipeline->edges[i].to].name))
            CHL_TRY(chl_plan_set_link(self->text, pipeline, i, names[3], json_string(text), error));
    return CHL_OK;
}

/* The reader has accepted the line, so it has one of the forms that pipeline_file.c knows. */
static chl_status fold_override(const folding *self, char *line, chl_error *error) {
    char *name = strsep(&line, "="), *names[5] = {0};
    int count = 0;
    while (name && count < 4)
        names[count++] = strsep(&name, ".");
    if (!line || !count)
        return CHL_OK;
    if (count == 4)
        return fold_link(self, names, line, error);
    if (count == 3 && chl_text_same_name(*names, "groups"))
        return put(self, CHL_YAML_PATH("groups", names[1], names[2]), line, error);
    if (count > 1 && chl_pipeline_find(self->pipeline, *names, NULL) >= 0)
        return put(self, CHL_YAML_PATH("stages", names[0], names[1], names[2]), line, error);
    return put(self, CHL_YAML_PATH(names[count - 1]), line, error);
}

static chl_status fold_overrides(const folding *self, chl_error *error) {
    const chl_setting *set = chl_options_find(self->pipeline->options, "set");
    char *lines = chl_copy_text(set ? set->value : "", error);
    chl_status status = lines ? CHL_OK : CHL_FAILED;
    for (char *rest = lines; rest && status == CHL_OK;)
        status = fold_override(self, strsep(&rest, "\n"), error);
    chl_free(lines);
    return status;
}

static chl_status fold_flags(const folding *self, const chl_options *flags, chl_error *error) {
    static const chl_option *const tables[] = {chl_pipeline_options, chl_device_options, NULL};
    for (const chl_setting *flag = flags->first; flag; flag = flag->next) {
        const chl_option *option = chl_tables_find(tables, flag->name);
        if (option)
            CHL_TRY(put(self, CHL_YAML_PATH(option->name), flag->value, error));
    }
    /* --device cpu has overridden the stages' own. */
    for (const chl_member *member = self->pipeline->members;
         member < self->pipeline->members + self->pipeline->graph.stage_count; member++)
        if (!chl_options_find(member->options, "device"))
            CHL_TRY(put(self, CHL_YAML_PATH("stages", member->name.text, "device"), "", error));
    return CHL_OK;
}

/* ---- Paths ---- */

static bool is_relative(const char *path) {
    return *path && *path != '/' && !strstr(path, "://") && strcmp(path, "-") != 0;
}

/* The real path of the folder of `file`, or without one the current folder's. It ends in a slash.
 */
static chl_status find_folder(const char *file, char real[static PATH_MAX + 1], chl_error *error) {
    const char *slash = file ? strrchr(file, '/') : NULL;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - file) : 0,
             slash ? file : "");
    if (!realpath(folder, real))
        return chl_fail(error, CHL_INVALID, "%.400s: %s", folder, strerror(errno));
    chl_text_append(real, PATH_MAX + 1, "%s", real[1] ? "/" : "");
    return CHL_OK;
}

/* `path` is relative to `base`. Both folders are real, so only their .. can be taken at its word.
 */
static void move_path(const char *path, char *base, const char *folder, char *moved, size_t size) {
    for (; !strncmp(path, "./", 2) || (!strncmp(path, "../", 3) && base[1]);
         path += strspn(path, "/")) {
        if (path[1] == '.') {
            base[strlen(base) - 1] = '\0';
            strrchr(base, '/')[1] = '\0';
        }
        path += strspn(path, ".");
    }
    char whole[2 * PATH_MAX];
    snprintf(whole, sizeof whole, "%.4095s%.4095s", base, path);
    size_t shared = 0;
    for (size_t i = 0; folder && folder[i] && folder[i] == whole[i]; i++)
        shared = folder[i] == '/' && i ? i + 1 : shared;
    *moved = '\0';
    for (const char *at = shared ? folder + shared : ""; (at = strchr(at, '/')); at++)
        chl_text_append(moved, size, "../");
    chl_text_append(moved, size, "%s%s",
                    shared && !*moved && !is_relative(whole + shared) ? "./" : "", whole + shared);
}

/* A path that `file` gives, or without one the command line, as the new text must spell it. */
static chl_status moved_path(const folding *self, const char *path, const char *file,
                             json_t **value, chl_error *error) {
    char base[PATH_MAX + 1], moved[4 * PATH_MAX];
    CHL_TRY(find_folder(file, base, error));
    if (!is_relative(path) || (self->folder && !strcmp(base, self->folder)))
        return quote(path, value, error);
    move_path(path, base, self->folder, moved, sizeof moved);
    return quote(moved, value, error);
}

/* Moves those of `settings` that `tables` call paths. `stage` is NULL for the pipeline's own. */
static chl_status move_paths(const folding *self, const chl_options *settings,
                             const chl_option *const *tables, const char *stage, chl_error *error) {
    for (const chl_setting *at = settings->first; at; at = at->next) {
        const chl_option *option = chl_tables_find(tables, at->name);
        if (!option || option->kind != CHL_OPTION_PATH || !is_relative(at->value))
            continue;
        json_t *value;
        CHL_TRY(moved_path(self, at->value, at->line ? at->file : NULL, &value, error));
        const char *const path[] = {"stages", stage, at->name, NULL};
        CHL_TRY(chl_yaml_edit_set(self->text, stage ? path : path + 2, value, error));
    }
    return CHL_OK;
}

static chl_status add_library(const folding *self, const char *path, const char *file, json_t *list,
                              chl_error *error) {
    char place[2 * PATH_MAX] = "", found[PATH_MAX], again[PATH_MAX];
    const char *name = NULL; /* stays as it is, if it finds the same library from the new place */
    if (chl_library_is_named(path)) {
        CHL_TRY(chl_library_find(path, file, found, error));
        if (chl_library_find(path, self->output, again, NULL) == CHL_OK &&
            chl_file_same(found, again))
            name = path;
        path = found;
        file = NULL;
    }
    if (is_relative(path))
        CHL_TRY(find_folder(file, place, error));
    chl_text_append(place, sizeof place, "%s", path);
    if (self->output && chl_file_same(self->output, place))
        return chl_fail(error, CHL_INVALID, "%.400s would replace an input", self->output);
    json_t *value;
    CHL_TRY(name ? quote(name, &value, error) : moved_path(self, path, file, &value, error));
    return json_array_append_new(list, value) ? chl_fail(error, CHL_FAILED, "out of memory")
                                              : CHL_OK;
}

static chl_status list_libraries(const folding *self, const json_t *given, char *more, json_t *list,
                                 chl_error *error) {
    const chl_node alone = {.key = "libraries", .text = json_string_value(given)};
    const chl_node holder = {CHL_NODE_SECTION, .first = &alone};
    if (alone.text && chl_node_given(&holder, alone.key))
        CHL_TRY(add_library(self, alone.text, self->text->name, list, error));
    for (size_t i = 0; i < json_array_size(given); i++)
        CHL_TRY(add_library(self, json_string_value(json_array_get(given, i)), self->text->name,
                            list, error));
    while (more && *more)
        CHL_TRY(add_library(self, strsep(&more, "\n"), NULL, list, error));
    return CHL_OK;
}

static chl_status move_libraries(const folding *self, const chl_options *flags, chl_error *error) {
    const json_t *given = chl_yaml_edit_find(self->text, CHL_YAML_PATH("libraries"));
    const chl_setting *flag = chl_options_find(flags, "library");
    char *more = chl_copy_text(flag ? flag->value : "", error);
    json_t *list = json_array();
    chl_status status = more ? list_libraries(self, given, more, list, error) : CHL_FAILED;
    json_t *value = json_is_string(given) && !flag ? json_array_get(list, 0) : list;
    if (status == CHL_OK && json_array_size(list))
        status =
            chl_yaml_edit_set(self->text, CHL_YAML_PATH("libraries"), json_incref(value), error);
    json_decref(list);
    chl_free(more);
    return status;
}

chl_status chl_plan_fold(const chl_ensemble *given, int index, const chl_options *flags,
                         const char *output, chl_yaml_edit *text, chl_error *error) {
    static const chl_option *const own[] = {chl_stream_options, NULL};
    static const chl_option *const any_stage[] = {chl_placement_options, NULL};
    const chl_pipeline *pipeline = given->pipelines[index];
    char folder[PATH_MAX + 1];
    const folding self = {text, pipeline, output, output ? folder : NULL};
    CHL_TRY(chl_yaml_edit_open(given->paths[index], MAX_FILE_BYTES, text, error));
    CHL_TRY(find_folder(output, folder, error));
    CHL_TRY(move_libraries(&self, flags, error));
    CHL_TRY(fold_overrides(&self, error));
    CHL_TRY(fold_flags(&self, flags, error));
    for (const chl_member *member = pipeline->members;
         member < pipeline->members + pipeline->graph.stage_count; member++) {
        CHL_TRY(move_paths(&self, member->options, member->type.tables, member->name.text, error));
        CHL_TRY(move_paths(&self, member->options, any_stage, member->name.text, error));
    }
    return move_paths(&self, pipeline->options, own, NULL, error);
}
