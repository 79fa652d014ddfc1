/* An operator by name, planned once and executed on arrays in host memory. */
#ifndef CHIRPLINE_PLAN_H
#define CHIRPLINE_PLAN_H

#include "chirpline/array.h"
#include "chirpline/options.h"

typedef struct chl_plan chl_plan;

/* Checks the options and allocates everything, for inputs of the type and shape of `input`, whose
 * data is not read. The operator "focus" takes the radar's keys, with a doppler_centroid_hz that
 * is a number, and algorithm, window, device and threads. */
CHL_API chl_status chl_plan_create(const char *name, const chl_options *options,
                                   const chl_array *input, chl_plan **plan, chl_error *error);

/* The output's type and shape, without padding and without data, and its grid. */
CHL_API chl_array chl_plan_output(const chl_plan *plan);
CHL_API chl_grid chl_plan_grid(const chl_plan *plan);

/* Returns when `output` is complete. Rows of either array may be padded. A plan serves one thread
 * at a time. Samples are not checked: a NaN spreads. */
CHL_API chl_status chl_plan_execute(chl_plan *plan, const chl_array *input, const chl_array *output,
                                    chl_error *error);

/* Accepts NULL. */
CHL_API void chl_plan_destroy(chl_plan *plan);

#endif
