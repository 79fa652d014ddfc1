/* What the parts of the streaming benchmark share. Each runs a pipeline as `run` would. */
#ifndef CHL_JOBS_BENCH_STREAM_H
#define CHL_JOBS_BENCH_STREAM_H

#include "jobs/bench.h"

/* A file in memory, which other code can open by its path. */
typedef struct chl_memory_file {
    int descriptor;
    char path[32];
} chl_memory_file;

/* Close its descriptor with chl_file_close, even if this fails. */
chl_status chl_memory_file_create(chl_memory_file *file, const char *text, chl_error *error);

/* Runs the pipeline whose file is `text`, with a line of `overrides` for each --set. The observer
 * may be NULL. `*summary` is NULL on failure. */
chl_status chl_bench_pipeline(const chl_bench_config *config, const char *text,
                              const char *overrides, const chl_observer *observer, json_t **summary,
                              chl_error *error);

/* An observer's `stopping`, whose `user` is the benchmark's report. */
int chl_bench_stopping(void *report);

/* The last `count` cores that the process may use, since the system's own work favours the first.
 * Returns false unless that leaves `spare` more. */
bool chl_bench_find_cores(int count, int spare, int *cores);

/* The number at a path such as "stages/record/bytes", or NAN. */
double chl_number_at(const json_t *object, const char *path);

/* Each adds its figures to `part`. */
chl_status chl_bench_ingest(const chl_bench_config *config, chl_report *report, json_t *part,
                            chl_error *error);
chl_status chl_bench_disk(const chl_bench_config *config, chl_report *report, json_t *part,
                          chl_error *error);

#endif
