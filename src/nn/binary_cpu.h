/* Binary layers on the CPU. */
#ifndef CHL_NN_BINARY_CPU_H
#define CHL_NN_BINARY_CPU_H

#include "device/context.h"
#include "nn/layer.h"

/* `in` has the operands' data, with NULL for none. */
void chl_nn_binary_run(const chl_nn_layer *layer, const void *const in[], void *out,
                       chl_context *context);

/* For each worker of the context. */
size_t chl_nn_binary_scratch_bytes(const chl_nn_layer *layer);

/* Of the layer's one loop. */
int64_t chl_nn_binary_items(const chl_nn_layer *layer, int threads);

#endif
