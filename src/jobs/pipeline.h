/* A pipeline of stages by name, as a file or a job describes it: checked, run and summarised. */
#ifndef CHL_JOBS_PIPELINE_H
#define CHL_JOBS_PIPELINE_H

#include "jobs/stage_type.h"

/* What any job that streams takes: unpaced, frames, duration_s and trace. */
extern const chl_option chl_stream_options[];

/* Runs stages in a row, each named after its type, through blocking links of `depth` frames. Each
 * takes what it knows from `options`, as do chl_stream_options and, if `device` is set,
 * chl_device_options; otherwise all is on the CPU. It adds what `run` gives to `result`: elapsed_s,
 * frames, stages, links, results and so on. A signal ends it cleanly. */
chl_status chl_pipeline_run_chain(const chl_stage_type *const *types, int count, int depth,
                                  const chl_options *options, chl_report *report, json_t *result,
                                  chl_error *error);

#endif
