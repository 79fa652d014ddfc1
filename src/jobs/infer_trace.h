/* A network's profile as a timeline, in the JSON trace format that Perfetto and Chrome open. */
#ifndef CHL_JOBS_INFER_TRACE_H
#define CHL_JOBS_INFER_TRACE_H

#include "core/error.h"

#include <jansson.h>
#include <stdint.h>

enum { CHL_MAX_TRACED_LAYERS = 4096 }; /* over all runs, unless one run has more */

/* `layers` are the profile's, and `times_s` is [run][layer]. The spans lie end to end. */
chl_status chl_infer_trace(const char *path, const char *device, const json_t *layers,
                           const double *times_s, int64_t runs, chl_error *error);

#endif
