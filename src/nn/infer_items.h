/* How an array that holds many of a model's inputs, its items, is run in parts. */
#ifndef CHL_NN_INFER_ITEMS_H
#define CHL_NN_INFER_ITEMS_H

#include "nn/network.h"

/* Run r takes the array's elements from r times the network's input on, and its output follows the
 * one before. The last run may be short of items, and then its surplus output is left out. */
typedef struct chl_nn_parts {
    chl_network network;
    int64_t runs;
    int axes; /* of all the output */
    int64_t lengths[CHL_NN_MAX_RANK + 1];
    bool inseparable; /* it runs whole, though parts were wanted, since they might differ */
} chl_nn_parts;

/* `request->input` is the array's shape, which may be past the limit. `batch` is how many items run
 * at once where the model leaves that free, or 0 for as many as suit memory. Release the network
 * even if this fails. */
chl_status chl_nn_parts_plan(const chl_nn_model *model, const chl_network_request *request,
                             int64_t batch, chl_nn_parts *parts, chl_error *error);

/* Compiles the request, or if the model's first size is free, the request's is 1 and the items are
 * independent, an equal part of `items` such inputs that suits memory. */
chl_status chl_nn_compile_batch(const chl_nn_model *model, const chl_network_request *request,
                                int64_t items, chl_network *network, chl_error *error);

/* Whether `given` is `declared`, less some axes of size 1. If so, `fitted` has them back, and the
 * sizes that were free. */
bool chl_nn_shape_fit(const chl_nn_shape *given, const chl_nn_shape *declared,
                      chl_nn_shape *fitted);

/* Whether two networks of one model, without binary layers and for different numbers of items,
 * prove that each item's output depends neither on the others nor on their number. */
bool chl_nn_items_are_independent(const chl_network *one, const chl_network *other);

#endif
