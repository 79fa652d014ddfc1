/* Layers on packed bits, for networks whose weights and activations are signs.
 *
 * A set bit is positive. Of n pairs of signs, the m that differ multiply to -1 and the others to 1,
 * so their products sum to n - 2 m, and m is the population count of an exclusive or.
 *
 * A value of bits is uint32_t [batch][pixels][words]. Channel c is bit c % 32 of its pixel's word
 * c / 32, and the bits past the last channel are clear. */
#ifndef CHL_NN_BINARY_H
#define CHL_NN_BINARY_H

#include "core/error.h"
#include "device/simd.h"
#include "nn/layer.h"

enum { CHL_NN_WORD = 32, CHL_NN_BLOCK = 64 }; /* channels in a word, and filters in a block */

typedef enum chl_nn_binary_kind {
    /* From floats [batch][channels][pixels] to the bits of x >= 0. Its window has one tap. */
    CHL_NN_BITS_PACK,
    /* The OR of each window. Then the bits that are set in the second operand, which is one pixel
     * and optional, are inverted. */
    CHL_NN_BITS_POOL,
    /* Convolutions. A dense layer is one whose window covers the whole input. */
    CHL_NN_BITS_TO_BITS,   /* sum >= threshold */
    CHL_NN_BITS_TO_FLOATS, /* activation(scale * sum + bias + addend), as [batch][filters][pixels]
                            */
} chl_nn_binary_kind;

/* A convolution's operands are those of a float one, with filters of zeros to fill the last block:
 *
 *   weights  uint32_t [blocks][taps * words, made even][CHL_NN_BLOCK], so that a vector holds the
 *            same channels of many filters;
 *            then the same as uint8_t [blocks][taps][4 * words][CHL_NN_BLOCK], for CPUs that count
 *            bits by table;
 *            then int32_t for each filter, how many of its nibbles are odd (binary_count.h);
 *            then, if `padded`, int32_t [blocks][taps][CHL_NN_BLOCK], the sum of each tap's signs.
 *            Padding is read as clear bits, which stand for -1, and adding that sum undoes it.
 *   bias     for each filter, an int32_t threshold or a chl_nn_binary_line
 */
typedef struct chl_nn_binary {
    chl_nn_binary_kind kind;
    chl_nn_window window;
    int64_t filters; /* the output's channels, for every kind */
    bool padded;     /* some window reaches outside the input */
    chl_simd simd;   /* of the CPU's kernels, which is too slow to ask for each time */
} chl_nn_binary;

typedef struct chl_nn_binary_line {
    float scale, bias;
} chl_nn_binary_line;

struct chl_network;

/* Replaces each convolution or product of signs with constant signs by layers on bits. It needs the
 * output to be marked by its place, and leaves behind float layers that nothing reads any more. */
chl_status chl_nn_binary_pack(struct chl_network *network, chl_error *error);

#endif
