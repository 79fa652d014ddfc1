/* Small stages that know nothing of radar: for trying a pipeline out, and for joining its parts. */
#ifndef CHL_STREAM_BASIC_H
#define CHL_STREAM_BASIC_H

#include "core/operator.h"

extern const chl_operator chl_generate_operator;
extern const chl_operator chl_scale_operator, chl_add_operator;
extern const chl_operator chl_delay_operator, chl_reframe_operator;
extern const chl_operator chl_digest_operator, chl_discard_operator;

/* A `create` for a back end whose only state is its plan. */
chl_status chl_create_stateless(const void *plan, chl_context *context, void **state,
                                chl_error *error);

#endif
