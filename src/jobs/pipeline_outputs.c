#include "jobs/pipeline_outputs.h"

#include "core/text.h"
#include "io/atomic_file.h"
#include "io/file.h"
#include "io/recorder.h"
#include "jobs/pipeline_ranks.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { OWN_OUTPUTS = 2 };

static bool is_path(const chl_member *member, const chl_setting *setting) {
    const chl_option *option = chl_tables_find(member->type.tables, setting->name);
    return option ? option->kind == CHL_OPTION_PATH
                  : chl_text_same_name(setting->name, "profile_from");
}

static int output_count(const chl_pipeline *self) {
    return OWN_OUTPUTS + self->graph.stage_count;
}

/* NULL if that one is not set. */
static const chl_setting *output_at(const chl_pipeline *self, int index) {
    if (index < OWN_OUTPUTS)
        return chl_options_find(self->options, index ? "graph" : "trace");
    const chl_member *member = &self->members[index - OWN_OUTPUTS];
    return chl_tables_find(member->type.tables, "output")
               ? chl_options_find(member->options, "output")
               : NULL;
}

/* A recording is two files, and so is an array with its sidecar. */
static bool collide(const char *output, const char *other) {
    char sidecars[2][PATH_MAX + 8];
    snprintf(sidecars[0], sizeof sidecars[0], "%s.json", output);
    snprintf(sidecars[1], sizeof sidecars[1], "%s.json", other);
    return chl_file_same(output, other) || chl_recorder_replaces(output, other) ||
           chl_recorder_replaces(other, output) || chl_file_same(sidecars[0], other) ||
           chl_file_same(output, sidecars[1]);
}

static bool is_read(const chl_pipeline *self, const char *output) {
    const chl_setting *file = chl_options_find(self->options, "pipeline");
    const chl_setting *profile = chl_options_find(self->options, "profile");
    bool found =
        (file && collide(output, file->path)) || (profile && collide(output, profile->path));
    for (int i = 0; i < self->graph.stage_count; i++) {
        const chl_member *member = &self->members[i];
        for (const chl_setting *at = member->options->first; at; at = at->next)
            found |= !chl_text_same_name(at->name, "output") &&
                     (is_path(member, at) || chl_text_same_name(at->name, "input")) &&
                     collide(output, at->path);
        found |= member->type.reads && member->type.reads(member->config, output);
        const chl_options *more = member->type.inputs ? member->type.inputs(member->config) : NULL;
        for (const chl_setting *at = more ? more->first : NULL; at; at = at->next)
            found |= collide(output, at->path);
    }
    return found;
}

/* An address, or a device such as /dev/null, can take any number of outputs. */
static bool is_shared(const char *path) {
    struct stat found;
    return strstr(path, "://") || (stat(path, &found) == 0 && S_ISCHR(found.st_mode));
}

static chl_status check_output(const chl_pipeline *self, int index, const char *path,
                               chl_error *error) {
    if (is_shared(path))
        return CHL_OK;
    if (strcmp(path, "-") != 0 && is_read(self, path))
        return chl_fail(error, CHL_INVALID, "%.400s would replace an input", path);
    for (int i = 0; i < index; i++)
        if (output_at(self, i) && collide(path, output_at(self, i)->path))
            return chl_fail(error, CHL_INVALID, "%.400s is the place of another output too", path);
    const chl_stage *stage = index < OWN_OUTPUTS ? NULL : &self->stages[index - OWN_OUTPUTS];
    const bool here = !self->imagined && chl_pipeline_runs_here(self, stage);
    return strcmp(path, "-") != 0 && here ? chl_atomic_file_check(path, error) : CHL_OK;
}

chl_status chl_pipeline_check_outputs(const chl_pipeline *self, chl_error *error) {
    for (int i = 0; i < output_count(self); i++) {
        const chl_setting *output = output_at(self, i);
        const chl_status status = output ? check_output(self, i, output->path, error) : CHL_OK;
        /* A job's flags for its stages' outputs have names of their own, and the path is in the
         * message. */
        if (status != CHL_OK && (output->file || i < OWN_OUTPUTS))
            chl_setting_blame(output, error);
        CHL_TRY(status);
    }
    return CHL_OK;
}

chl_status chl_pipeline_check_path(const chl_pipeline *self, const char *file, const char *path,
                                   chl_error *error) {
    const bool standard = !strcmp(path, "-");
    if (standard && chl_pipeline_uses_stdout(self))
        return chl_fail(error, CHL_INVALID, "%.400s writes to standard output too", file);
    if (standard || is_shared(path))
        return CHL_OK;
    if (is_read(self, path))
        return chl_fail(error, CHL_INVALID, "%.400s would replace an input of %.400s", path, file);
    for (int i = 0; i < output_count(self); i++)
        if (output_at(self, i) && collide(path, output_at(self, i)->path))
            return chl_fail(error, CHL_INVALID, "%.400s is the place of an output of %.400s too",
                            path, file);
    return CHL_OK;
}

chl_status chl_pipeline_check_beside(const chl_pipeline *self, const chl_pipeline *other,
                                     const char *file, chl_error *error) {
    for (int i = 0; i < output_count(self); i++) {
        const chl_setting *output = output_at(self, i);
        if (output && chl_pipeline_check_path(other, file, output->path, error) != CHL_OK)
            return chl_setting_blame(output, error);
    }
    return CHL_OK;
}

bool chl_pipeline_uses_stdout(const chl_pipeline *self) {
    for (int i = 0; i < output_count(self); i++)
        if (output_at(self, i) && !strcmp(output_at(self, i)->value, "-"))
            return true;
    return false;
}
