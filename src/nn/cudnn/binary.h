/* Binary layers on a GPU. */
#ifndef CHL_NN_CUDNN_BINARY_H
#define CHL_NN_CUDNN_BINARY_H

#include "core/error.h"
#include "nn/layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Enqueues one kernel. `in` has the operands' addresses on the device, with NULL for none. */
chl_status chl_nn_binary_launch(const chl_nn_layer *layer, const void *const in[], void *out,
                                void *stream, chl_error *error);

#ifdef __cplusplus
}
#endif

#endif
