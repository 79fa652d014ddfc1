/* Finds the largest batch that meets a pipeline's deadlines, by rehearsing it. */
#ifndef CHL_STREAM_BATCH_H
#define CHL_STREAM_BATCH_H

#include "stream/schedule.h"

typedef struct chl_batch_choice {
    int64_t batch;
    double latency_s; /* predicted for it, at the leaf with the least slack */
    double load;      /* of the busiest stage: its time over that between its frames */
    bool meets;       /* if not, the batch is 1 */
} chl_batch_choice;

/* A batch's first frame waits for the others, and then for the stages, whose time is measured and
 * given a margin. Schedules stay within `host_bytes` and half of the GPU's memory. */
chl_status chl_batch_choose(const chl_graph *graph, const chl_device *device, size_t host_bytes,
                            chl_batch_choice *choice, chl_error *error);

#endif
