/* Keeps what a pipeline writes from replacing what it reads, or anything else that it writes. */
#ifndef CHL_JOBS_PIPELINE_OUTPUTS_H
#define CHL_JOBS_PIPELINE_OUTPUTS_H

#include "jobs/pipeline.h"

/* Outputs are each stage's `output`, and the settings `trace` and `graph`. Inputs are the stages'
 * other paths, and the setting `pipeline`. */
chl_status chl_pipeline_check_outputs(const chl_pipeline *self, chl_error *error);

/* Whether one of those outputs is "-". */
bool chl_pipeline_uses_stdout(const chl_pipeline *self);

#endif
