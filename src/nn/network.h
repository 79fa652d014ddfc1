/* A model that is compiled for one shape of input: layers in order, and a place for every value. It
 * is the same for every device.
 *
 *   file -> model (model.h) -> network -> engine (engine.h) -> the `infer` stage, profiles, pruning
 */
#ifndef CHL_NN_NETWORK_H
#define CHL_NN_NETWORK_H

#include "nn/layer.h"
#include "nn/model.h"

typedef enum chl_nn_place {
    CHL_PLACE_NOWHERE, /* no layer uses it */
    CHL_PLACE_INPUT,
    CHL_PLACE_OUTPUT,
    CHL_PLACE_WORK,
    CHL_PLACE_CONSTANT,
} chl_nn_place;

enum { CHL_NN_ALIGNMENT = 256 }; /* of offsets */

/* Floats, unless a layer says otherwise. No layer's output overlaps its operands. */
typedef struct chl_nn_value {
    chl_nn_place place;
    size_t bytes;
    size_t offset;        /* in the workspace, where values that never live together share room */
    const void *constant; /* in host memory, and not aligned for vectors */
} chl_nn_value;

typedef struct chl_network {
    chl_arena arena;
    int layer_count, value_count; /* there are no layers only if the output is empty */
    chl_nn_layer *layers;
    chl_nn_value *values;
    chl_nn_shape input, output;
    size_t work_bytes, constant_bytes;
    double operations, bytes; /* of all layers */
    /* For each node of the model, the shape of its first output. The rank is -1 if the network's
     * output does not need it. */
    chl_nn_shape *node_shapes;
} chl_network;

typedef struct chl_network_request {
    /* The model's first input. It must agree with the sizes that the model fixes. */
    chl_nn_shape input;
    /* Values for its other inputs, in order. They become constants. */
    const chl_tensor *others;
    int other_count;
    const char *output; /* the name of any tensor; NULL for the model's first output */
    bool unfused;       /* keep each node as its own layers */
    bool unpacked;      /* run binary layers as floats */
} chl_network_request;

/* The model and the request's tensors must outlive the network. CHL_INVALID names the node and its
 * operator. Release the network even if this fails. */
chl_status chl_network_compile(const chl_nn_model *model, const chl_network_request *request,
                               chl_network *network, chl_error *error);

/* Accepts a zeroed network. */
void chl_network_release(chl_network *network);

/* The supported operators' names, in order from index 0. NULL past the last. */
const char *chl_network_operator(int index);

/* For the compiler's passes. Gives the index of a new value, which is a constant unless that is
 * NULL. It may move `values`. */
chl_status chl_network_add_value(chl_network *network, size_t bytes, const void *constant,
                                 int *index, chl_error *error);

#endif
