/* What runs a compiled network on a device. */
#ifndef CHL_NN_ENGINE_H
#define CHL_NN_ENGINE_H

#include "device/context.h"
#include "nn/network.h"

/* With TF32, a GPU's convolutions and products round their operands to 11 bits. CPUs ignore it. */
typedef enum chl_nn_precision { CHL_NN_FP32, CHL_NN_TF32 } chl_nn_precision;

#define CHL_NN_PRECISIONS "fp32|tf32"

/* One kernel of a layer, or one loop of the CPU's workers. It takes blocks / at_once waves. */
typedef struct chl_nn_launch {
    char name[96];
    int64_t blocks;  /* or items of the loop */
    int64_t at_once; /* how many of them the device holds */
} chl_nn_launch;

enum { CHL_NN_MAX_LAUNCHES = 8 }; /* of one layer; further ones are not described */

typedef struct chl_nn_engine {
    /* Allocates everything, and chooses each layer's method. The network outlives the instance,
     * which runs with this context only. If this fails, `destroy` still gets whatever *state holds.
     */
    chl_status (*create)(const chl_network *network, chl_nn_precision precision,
                         chl_context *context, void **state, chl_error *error);
    /* Runs the layers [first, end). It allocates nothing, and on a GPU only enqueues, the same way
     * each time. `input` and `output` are on the device, aligned to 16 bytes, and do not overlap.
     */
    chl_status (*run)(void *state, chl_context *context, const float *input, float *output,
                      int first, int end, chl_error *error);
    /* What `run` would start for one layer. Not during a capture. */
    chl_status (*describe)(void *state, chl_context *context, const float *input, float *output,
                           int layer, chl_nn_launch launches[CHL_NN_MAX_LAUNCHES], int *count,
                           chl_error *error);
    /* Not called with NULL. */
    void (*destroy)(void *state);
} chl_nn_engine;

/* The device's engine, which may mean loading a module. The module "cudnn" exports the GPU's as
 * `const chl_nn_engine chl_nn_cuda_engine`. */
chl_status chl_nn_engine_find(const chl_device *device, const chl_nn_engine **engine,
                              chl_error *error);

/* On the CPU: what each worker of the context needs, and about what `create` allocates. */
size_t chl_nn_scratch_bytes(const chl_network *network);
size_t chl_nn_state_bytes(const chl_network *network);

#endif
