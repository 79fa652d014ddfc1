/* The `record` stage: any stream of samples to a SigMF recording that survives a crash. */
#ifndef CHL_JOBS_STAGE_RECORD_H
#define CHL_JOBS_STAGE_RECORD_H

#include "jobs/stage_type.h"

/* output and write_mode. */
extern const chl_option chl_record_options[];

extern const chl_stage_type chl_record_stage;

#endif
