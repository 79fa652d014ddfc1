/* A network on a device by itself, outside any pipeline: for arrays in host memory, and for timing.
 */
#ifndef CHL_NN_RUNNER_H
#define CHL_NN_RUNNER_H

#include "nn/engine.h"

typedef struct chl_nn_runner chl_nn_runner;

/* The network outlives it. Its input starts as seeded noise. Destroy it even if this fails. */
chl_status chl_nn_runner_create(const chl_network *network, const chl_device *device,
                                chl_nn_precision precision, chl_nn_runner **runner,
                                chl_error *error);

/* Accepts NULL. */
void chl_nn_runner_destroy(chl_nn_runner *self);

/* From host memory to host memory. The input stays on the device, for what is timed next. */
chl_status chl_nn_runner_run(chl_nn_runner *self, const float *input, float *output,
                             chl_error *error);

/* The latencies of `count` runs of the whole network, after a warm-up. Each is by the host's clock,
 * from the start to the end of the work, with the data on the device. A GPU runs a CUDA graph. */
chl_status chl_nn_runner_time(chl_nn_runner *self, int64_t count, double *times_s,
                              chl_error *error);

/* The time of each layer within `count` such runs, as [layer][run]. On a GPU they are by its own
 * clock, less what reading that clock costs. */
chl_status chl_nn_runner_time_layers(chl_nn_runner *self, int64_t count, double *times_s,
                                     chl_error *error);

chl_status chl_nn_runner_describe(chl_nn_runner *self, int layer,
                                  chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                                  chl_error *error);

#endif
