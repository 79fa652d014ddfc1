/* `infer --profile`: where a network's time goes, layer by layer. */
#ifndef CHL_JOBS_INFER_PROFILE_H
#define CHL_JOBS_INFER_PROFILE_H

#include "jobs/job.h"
#include "nn/runner.h"

/* `runs` and `trace`. */
extern const chl_option chl_infer_profile_options[];

/* Call it early, whether or not --profile is given. It refuses those options without that flag, and
 * a trace that cannot be written or is one of `files`, which end with NULL. */
chl_status chl_infer_profile_check(const chl_options *options, bool profile,
                                   const char *const *files, chl_error *error);

/* Times the runner's network on the input that it has. Adds `runs`, `latency_s`, `roofs` and
 * `layers` to the result, and writes the trace if the options ask for one. */
chl_status chl_infer_profile(const chl_options *options, const chl_network *network,
                             const chl_device *device, chl_nn_precision precision,
                             chl_nn_runner *runner, json_t *result, chl_error *error);

#endif
