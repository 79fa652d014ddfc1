/* The constant operands of binary layers, made from those of float layers. */
#ifndef CHL_NN_BINARY_CONSTANTS_H
#define CHL_NN_BINARY_CONSTANTS_H

#include "nn/binary_index.h"
#include "nn/network.h"

/* Float weights: element k of filter f, in the order [channels][taps], is at f * filter + k * step.
 */
typedef struct chl_bits_filters {
    const float *weights, *bias; /* the bias may be NULL */
    int64_t count, size, filter, step;
} chl_bits_filters;

/* Whether each filter's weights all have one finite magnitude. */
bool chl_bits_are_signs(const chl_bits_filters *filters);

/* Gives a layer of CHL_NN_BITS_TO_FLOATS its weights and lines, for an input of +-`magnitude`. */
chl_status chl_bits_add_filters(chl_network *network, const chl_bits_filters *filters,
                                float magnitude, chl_nn_layer *layer, chl_error *error);

/* Whether the function never falls. */
bool chl_bits_rises(chl_nn_activation activation);

/* If the map is monotonic in one value, all of which it reads and writes in order, and its other
 * operands are constants: that value. Or else CHL_NN_NONE. */
int chl_bits_map_input(const chl_network *network, const chl_nn_layer *map);

/* Whether those constants depend only on the channel of [batch][channels][pixels]. */
bool chl_bits_map_is_by_channel(const chl_network *network, const chl_nn_layer *map,
                                int64_t channels, int64_t pixels);

/* For the sign of what `maps`, last first, make of the output of a layer of CHL_NN_BITS_TO_FLOATS.
 * They see `pixels` in each channel. Gives two values: the thresholds, and the channels whose sign
 * is the opposite of sum >= threshold, or CHL_NN_NONE if there are none. */
chl_status chl_bits_add_thresholds(chl_network *network, const chl_nn_layer *layer,
                                   const chl_nn_layer *const maps[], int map_count, int64_t pixels,
                                   int *thresholds, int *flips, chl_error *error);

#endif
