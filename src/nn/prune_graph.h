/* What pruning knows of a model's graph.
 *
 * Each output channel of a convolution or a product gets a number. A tensor carries those numbers
 * along one of its axes. Channels that must go together are tied, in a union-find forest whose
 * trees are the units. Wherever a constant has an entry for each channel, a cut is noted. */
#ifndef CHL_NN_PRUNE_GRAPH_H
#define CHL_NN_PRUNE_GRAPH_H

#include "nn/prune.h"

/* Which channel each index of one axis is. Tensors that no cut reaches have a count of 0. */
typedef struct chl_prune_axis {
    int axis, count;
    const int *channels;
} chl_prune_axis;

typedef struct chl_prune_tensor {
    const char *name;
    int node;                   /* that makes it, or CHL_NN_NONE */
    const chl_tensor *constant; /* an initializer, or the value of a Constant */
    chl_nn_shape shape;         /* the rank is -1 if it is not known */
    int readers;                /* inputs of nodes, and outputs of the graph */
    chl_prune_axis along;
} chl_prune_tensor;

typedef enum chl_prune_cut_kind {
    CHL_CUT_VALUES, /* slices the operand along the axis */
    CHL_CUT_SIZE,   /* the operand is a shape, and `axis` is the entry that counts the channels */
    CHL_CUT_GROUPS, /* the attribute "group" counts them; there is no operand */
} chl_prune_cut_kind;

/* A change to a node's constant operand. */
typedef struct chl_prune_cut {
    chl_prune_cut_kind kind;
    int input;
    chl_prune_axis along;
    struct chl_prune_cut *next;
} chl_prune_cut;

typedef struct chl_prune_channel {
    int parent;
    const char *frozen;
    /* Of the unit, in its root: */
    int group, rank; /* it is kept if its rank is less than the group's width */
    double importance;
} chl_prune_channel;

typedef struct chl_prune_graph {
    const chl_nn_model *model;
    chl_arena *arena;
    int tensor_count, channel_count, channel_room, cut_count;
    chl_prune_tensor *tensors;   /* in order of name, and then one that stands for any other */
    chl_prune_channel *channels; /* for chl_free */
    chl_prune_cut **cuts;        /* a list for each node */
} chl_prune_graph;

/* Fills `tensors`, once `model` and `arena` are set. */
chl_status chl_prune_graph_index(chl_prune_graph *graph, const chl_network *network,
                                 chl_error *error);

/* Never NULL: what does not exist has no name, no shape and no channels. */
chl_prune_tensor *chl_prune_find(const chl_prune_graph *graph, const char *name);
chl_prune_tensor *chl_prune_input(const chl_prune_graph *graph, int node, int input);
chl_prune_tensor *chl_prune_output(const chl_prune_graph *graph, int node);

/* Whether the node's operator is among the words, each of which has a space before and after. */
bool chl_prune_is(const chl_nn_node *node, const char *words);
int64_t chl_prune_integer(const chl_nn_node *node, const char *attribute, int64_t fallback);

/* The axis of a Transpose's input that becomes `axis`. */
int chl_prune_source_axis(const chl_nn_node *transpose, int rank, int axis);

/* The node's name, or else its output's. */
const char *chl_prune_node_name(const chl_nn_node *node);

chl_status chl_prune_new_channels(chl_prune_graph *graph, int axis, int64_t count,
                                  chl_prune_axis *along, chl_error *error);
chl_prune_channel *chl_prune_unit(const chl_prune_graph *graph, int channel);
void chl_prune_tie(chl_prune_graph *graph, int one, int other);

/* The reason reads as in: Softmax "name" `does`. With CHL_NN_NONE it is `does` alone. */
chl_status chl_prune_freeze(chl_prune_graph *graph, const chl_prune_axis *along, int node,
                            const char *does, chl_error *error);

/* The same channels after reshaping. The count is 0 if they lie along no single axis. */
chl_status chl_prune_reshape(chl_prune_graph *graph, const chl_prune_axis *along,
                             const chl_nn_shape *from, const chl_nn_shape *to,
                             chl_prune_axis *reshaped, chl_error *error);

/* In prune_rules.c: follows the channels through every node. */
chl_status chl_prune_trace(chl_prune_graph *graph, chl_error *error);

/* In prune_importance.c: sets that of every unit. */
chl_status chl_prune_weigh(chl_prune_graph *graph, chl_error *error);

/* In prune_slice.c: how many of the channels are left. */
int chl_prune_count_kept(const chl_prune_graph *graph, const chl_prune_axis *along,
                         const int *widths);

#define CHL_PRUNE_RESHAPES " Reshape Flatten Squeeze Unsqueeze "

/* Each element of their output comes from the same place of their operands, which broadcast. */
#define CHL_PRUNE_ELEMENTWISE                                                                      \
    " Abs Add BipolarQuant Cast Ceil Celu Clip Div Dropout Elu Erf Exp Floor Gelu HardSigmoid"     \
    " HardSwish Identity LeakyRelu Log Max Mean Min Mish Mul Neg Pow PRelu Reciprocal Relu Round"  \
    " Selu Sigmoid Sign Softplus Softsign Sqrt Sub Sum Tanh Where "

enum {
    CHL_PRUNE_MAX_CHANNELS = 1 << 22, /* of all layers together */
    CHL_PRUNE_MAX_DEPTH = 16,         /* of a chain of nodes that computes a constant */
};

#endif
