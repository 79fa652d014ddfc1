/* Reads a pipeline file. */
#ifndef CHL_JOBS_PIPELINE_FILE_H
#define CHL_JOBS_PIPELINE_FILE_H

#include "core/yaml.h"
#include "jobs/pipeline.h"

#define CHL_PIPELINE_VERSION 1

/* `flags` replace the file's own settings. Its `set` has a line for each override, and its
 * `library` one for each further shared library. Destroy the pipeline even if this fails. */
chl_status chl_pipeline_read(const char *path, const chl_options *flags, chl_report *report,
                             chl_pipeline **pipeline, chl_error *error);

typedef struct chl_pipeline_source {
    const char *path;
    const char *name;           /* if not NULL, NAME.KEY in `set` is a setting of the whole */
    const chl_machine *machine; /* as for chl_pipeline_create_for */
    const char *text;           /* if not NULL, it is read in place of what the file holds */
} chl_pipeline_source;

chl_status chl_pipeline_read_from(const chl_pipeline_source *source, const chl_options *flags,
                                  chl_report *report, chl_pipeline **pipeline, chl_error *error);

/* Loads the libraries of those flags. */
chl_status chl_pipeline_load_libraries(const chl_options *flags, chl_error *error);

/* pipeline_links.c: adds the file's `links`, or if it has none, joins its stages in a row. */
chl_status chl_pipeline_read_links(chl_pipeline *pipeline, const chl_node *root, chl_error *error);

/* Gives a link whichever of policy, depth, exact and inherit `settings` has. */
chl_status chl_pipeline_change_link(chl_edge *edge, const chl_options *settings, chl_error *error);

/* -1 if it has no such stage, and then the message suggests the nearest. */
int chl_pipeline_find(const chl_pipeline *pipeline, const char *name, chl_error *error);

#endif
