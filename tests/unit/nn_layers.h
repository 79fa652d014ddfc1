/* Seeded random networks of one float layer, and the check of any device's engine against the plain
 * layers. */
#ifndef CHL_TESTS_NN_LAYERS_H
#define CHL_TESTS_NN_LAYERS_H

#include "check.h"

#include "nn/engine.h"

/* The first operand is the input, and the others are constants. It points into itself, so it cannot
 * be copied. */
typedef struct layer_case {
    chl_network network;
    chl_nn_layer layer;
    chl_nn_value values[CHL_NN_OPERANDS + 1]; /* the operands, then the output */
    void *data[CHL_NN_OPERANDS];
    uint64_t seed, random;
} layer_case;

/* Most are tiny. One seed in eight gives a layer that is large enough to be cut into pieces. One in
 * four puts a NaN into the input, unless the layer is a convolution or a product. */
void random_layer_case(layer_case *made, chl_nn_layer_kind kind, uint64_t seed);

/* A convolution of this geometry, whose `out` it fills in, with random everything else. */
void convolution_case(layer_case *made, chl_nn_convolution convolution, uint64_t seed);

/* Puts a NaN somewhere into the input. */
void spoil_layer_case(layer_case *made);

void release_layer_case(layer_case *made);

/* Runs it twice on the device's engine, between guard bytes, and describes it. Each output must be
 * within tolerance * (1 + |expected|) of the plain layer's; the inputs and sums are about 1 in
 * size. Gives a hash of the output's bits. */
uint64_t check_layer_case(const layer_case *made, const chl_device *device,
                          chl_nn_precision precision, double tolerance);

/* Checks the random cases of the seeds [0, count), and gives a hash of all their outputs. */
uint64_t check_random_layers(chl_nn_layer_kind kind, int count, const chl_device *device,
                             chl_nn_precision precision, double tolerance);

#endif
