/* Runs a schedule. Each step has a thread, so reading, transfers, compute and writing overlap. */
#ifndef CHL_STREAM_EXECUTOR_H
#define CHL_STREAM_EXECUTOR_H

#include "core/report.h"
#include "stream/schedule.h"

typedef struct chl_executor chl_executor;

/* Allocates everything. `schedule` outlives the executor. */
chl_status chl_executor_create(const chl_schedule *schedule, const chl_device *device,
                               chl_executor **executor, chl_error *error);

/* Resets the operators, runs the stream to its end, and flushes them. The first step to fail stops
 * the others and gives the error; nothing is flushed then. An endless stream ends when the report's
 * observer is stopping. */
chl_status chl_executor_run(chl_executor *executor, chl_report *report, chl_error *error);

/* Accepts NULL. */
void chl_executor_destroy(chl_executor *executor);

/* All three in turn. */
chl_status chl_schedule_run(const chl_schedule *schedule, const chl_device *device,
                            chl_report *report, chl_error *error);

#endif
