/* What the compiler's passes share. In their order:
 *
 *   compile_order.c  names, and the nodes that the output needs
 *   lower*.c         each node as layers (lower.h); whatever is constant is computed at once
 *   fuse.c           element-wise layers into the layer before them
 *   binary.h         layers of signs as bits
 *   place.c          dead layers, and room for the values
 */
#ifndef CHL_NN_COMPILE_H
#define CHL_NN_COMPILE_H

#include "nn/network.h"

/* A tensor as the compiler knows it: a constant, or a value that exists at run time. An empty one
 * is always a constant. */
typedef struct chl_nn_term {
    chl_nn_shape shape;
    chl_onnx_type type;      /* CHL_ONNX_FLOAT for every real type; 0 until it is made */
    int value;               /* CHL_NN_NONE for constant integers */
    const float *reals;      /* a constant has either these */
    const int64_t *integers; /* or these */
    bool needed;             /* of a node's output: another node reads it */
    bool bfloat16;           /* in the model; a cast to that would have to round */
    /* How it came from another term, for readers that can take that one instead. */
    struct chl_nn_origin {
        enum { CHL_NN_PLAIN, CHL_NN_PADDED, CHL_NN_TRANSPOSED, CHL_NN_GATE } kind;
        const struct chl_nn_term *source;
        const int64_t *pads;     /* zeros before each axis, and then after each */
        chl_nn_activation gated; /* the same as this term times its source */
    } origin;
} chl_nn_term;

typedef struct chl_nn_symbol {
    const char *name;
    int node, index;          /* which output of which node, or CHL_NN_NONE and which input */
    const chl_tensor *tensor; /* of an initializer */
    bool needed;
    const chl_nn_term *term;
} chl_nn_symbol;

typedef struct chl_nn_compiler {
    const chl_nn_model *model;
    const chl_network_request *request;
    chl_network *network;
    chl_error *error;
    chl_arena scratch; /* for what the network does not keep */
    chl_nn_symbol *symbols;
    size_t symbol_count;
    int *order, order_count;         /* the needed nodes, each after those that it reads */
    double spare_bytes, spare_steps; /* that folding may still take */
    /* The node that is being lowered: */
    int node;
    const struct chl_nn_operator *op;
    const char *label;
    const chl_nn_term **in; /* NULL for one that is left out, up to the operator's most */
    chl_nn_term *out;
    int in_count, out_count;
} chl_nn_compiler;

#define chl_nn_refuse(c, ...) chl_fail((c)->error, CHL_INVALID, __VA_ARGS__)

/* Fills `symbols` and `order`, and finds the output. */
chl_status chl_nn_order(chl_nn_compiler *c, chl_nn_symbol **output);

/* NULL if there is none. */
chl_nn_symbol *chl_nn_symbol_find(const chl_nn_compiler *c, const char *name);

/* Puts the node's name and operator before the message. */
void chl_nn_blame(const chl_nn_compiler *c, int node);

/* Refuses all the needed operators that are not supported, in one message. */
chl_status chl_nn_check_operators(const chl_nn_compiler *c);

/* Makes the terms `out` of the current node from its terms `in`. */
chl_status chl_nn_lower(chl_nn_compiler *c);

chl_status chl_nn_fuse(chl_nn_compiler *c);

/* Keeps the layers that the output depends on. */
chl_status chl_nn_remove_dead(chl_nn_compiler *c);

/* Also sums the network's costs. */
chl_status chl_nn_place_values(chl_nn_compiler *c);

/* Sets a float layer's `operations` and `bytes`. */
void chl_nn_count_cost(const chl_network *network, chl_nn_layer *layer);

/* Whether the view shows elements 0, 1, 2 and so on. */
bool chl_nn_view_is_dense(const chl_nn_view *view, const chl_nn_shape *shape);

/* The element that the view shows at a row-major index of the shape. */
int64_t chl_nn_view_offset(const chl_nn_view *view, const chl_nn_shape *shape, int64_t index);

/* Counts work on constants against the limit. */
chl_status chl_nn_spend(chl_nn_compiler *c, double steps);

/* Zeroed room for a constant, within the limit, which lives as long as the network. */
chl_status chl_nn_reserve(chl_nn_compiler *c, int64_t count, size_t item_bytes, void **room);

#endif
