/* Structured pruning: whole channels are cut from a model, which stays an ordinary one.
 *
 *   prune_graph.h        tensors by name, channels that are tied, and where constants are cut
 *   prune_rules.c        how channels pass through each operator
 *   prune_groups.c       the groups that follow from that
 *   prune_importance.c   which channels of a group go first
 *   prune_slice.c        the model at given widths
 *   prune_fit.h          the widths that meet a deadline, and a map of its files
 */
#ifndef CHL_NN_PRUNE_H
#define CHL_NN_PRUNE_H

#include "nn/network.h"

/* An axis of size 1 would broadcast, or be squeezed away, so no group is cut that far. */
enum { CHL_PRUNE_LEAST_WIDTH = 2 };

/* Channels that can only be cut together form a unit: usually one channel, in every tensor that a
 * residual connection joins. A group is the units that lie in the same tensors, so the shapes
 * depend only on how many are kept. That is its width, and arrays of widths are by group. */
typedef struct chl_prune_group {
    const char *name;   /* of the first node that makes it */
    const char *frozen; /* why it cannot be cut, or NULL */
    int width;          /* in the original */
    int unit_channels;  /* in that node's output; more than 1 around a grouped convolution */
    double importance;  /* of all its units */
    double *kept;       /* [width + 1]: the share of that in the best units */
} chl_prune_group;

typedef struct chl_prune_term {
    int group, unit_channels;
} chl_prune_term;

/* The channels of a tensor are the sum of these, each times its group's width. */
typedef struct chl_prune_side {
    int term_count;
    chl_prune_term *terms;
} chl_prune_side;

/* What a node's time depends on. */
typedef struct chl_prune_part {
    chl_prune_side in, out;
} chl_prune_part;

typedef struct chl_pruning {
    chl_arena arena;
    const chl_nn_model *model;
    chl_network_request request;
    chl_network network; /* of the original */
    int group_count, part_count;
    chl_prune_group *groups;
    chl_prune_part *parts; /* one for each node */
    struct chl_prune_graph *graph;
} chl_pruning;

/* The model outlives the pruning. Release that even if this fails. */
chl_status chl_pruning_create(const chl_nn_model *model, const chl_network_request *request,
                              chl_pruning *pruning, chl_error *error);

/* Accepts a zeroed one. */
void chl_pruning_release(chl_pruning *pruning);

int chl_prune_side_channels(const chl_prune_side *side, const int *widths);

/* The geometric mean of the shares that the groups keep, weighted by their importance. Unlike a
 * sum, it cannot gain by emptying one layer, which would cut the network in two. */
double chl_prune_importance_kept(const chl_pruning *pruning, const int *widths);

/* The same share of every group that is not frozen. */
void chl_prune_uniform(const chl_pruning *pruning, double share, int *widths);

/* A pruned model, which shares all that is not cut with the original, and its network. */
typedef struct chl_pruned {
    chl_nn_model model;
    chl_network network;
} chl_pruned;

/* Release it even if this fails. */
chl_status chl_pruned_create(const chl_pruning *pruning, const int *widths, chl_pruned *pruned,
                             chl_error *error);

/* Accepts a zeroed one. */
void chl_pruned_release(chl_pruned *pruned);

/* The uniform widths whose operations are nearest to those at `like`. */
chl_status chl_prune_uniform_like(const chl_pruning *pruning, const int *like, int *widths,
                                  chl_error *error);

#endif
