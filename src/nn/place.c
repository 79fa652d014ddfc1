/* Which layers and values are needed, and where the values lie. */
#include "core/memory.h"
#include "nn/compile.h"

#define MAX_WORK_BYTES (16 * CHL_GIB)
#define MAX_OPERATIONS 1e13

chl_status chl_nn_remove_dead(chl_nn_compiler *c) {
    chl_network *network = c->network;
    bool *live = chl_arena_alloc(&c->scratch, (size_t)network->value_count, sizeof *live, c->error);
    if (!live)
        return CHL_FAILED;
    for (int i = 0; i < network->value_count; i++)
        live[i] = network->values[i].place == CHL_PLACE_OUTPUT;
    for (int i = network->layer_count - 1; i >= 0; i--) {
        const chl_nn_layer *layer = &network->layers[i];
        for (int j = 0; live[layer->out] && j < CHL_NN_OPERANDS; j++)
            if (layer->in[j] != CHL_NN_NONE)
                live[layer->in[j]] = true;
    }
    int kept = 0;
    for (int i = 0; i < network->layer_count; i++)
        if (live[network->layers[i].out])
            network->layers[kept++] = network->layers[i];
    network->layer_count = kept;
    return CHL_OK;
}

/* A part of the workspace that values take in turn, and that is as large as the largest of them.
 * Free ones are stacked by the power of two of their size, so finding one takes constant time. */
typedef struct slot {
    size_t bytes, offset;
    struct slot *below;
} slot;

enum { CLASSES = 64, MAX_EXCESS = 4 };

typedef struct life {
    int end; /* one more than the last layer that uses the value */
    slot *slot;
} life;

typedef struct workspace {
    slot *slots, *free[CLASSES];
    int count;
} workspace;

static int class_of(size_t bytes) {
    return 63 - __builtin_clzll(bytes | 1);
}

/* A slot that is a little larger, or else a smaller one to enlarge, or else a new one. A much
 * larger one is left for a value that needs it. */
static slot *take_slot(workspace *w, size_t bytes) {
    const int own = class_of(bytes);
    slot **stack = NULL;
    for (int i = own; !stack && i <= own + MAX_EXCESS && i < CLASSES; i++)
        stack = w->free[i] ? &w->free[i] : NULL;
    for (int i = own - 1; !stack && i >= 0; i--)
        stack = w->free[i] ? &w->free[i] : NULL;
    slot *taken = stack ? *stack : &w->slots[w->count++];
    if (stack)
        *stack = taken->below;
    if (taken->bytes < bytes)
        taken->bytes = chl_round_up(bytes, CHL_NN_ALIGNMENT);
    return taken;
}

static void share_slots(const chl_network *network, life *lives, workspace *w) {
    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_layer *layer = &network->layers[i];
        const chl_nn_value *out = &network->values[layer->out];
        if (out->place == CHL_PLACE_WORK && !lives[layer->out].slot)
            lives[layer->out].slot = take_slot(w, out->bytes);
        for (int j = 0; j < CHL_NN_OPERANDS; j++) {
            life *ending = layer->in[j] == CHL_NN_NONE ? NULL : &lives[layer->in[j]];
            if (!ending || ending->end != i + 1 || !ending->slot)
                continue;
            slot **stack = &w->free[class_of(ending->slot->bytes)];
            ending->slot->below = *stack;
            *stack = ending->slot;
            ending->end = CHL_NN_NONE; /* the layer may read it twice */
        }
    }
}

chl_status chl_nn_place_values(chl_nn_compiler *c) {
    chl_network *network = c->network;
    life *lives =
        chl_arena_alloc(&c->scratch, (size_t)network->value_count, sizeof *lives, c->error);
    workspace w = {.slots = chl_arena_alloc(&c->scratch, (size_t)network->layer_count, sizeof(slot),
                                            c->error)};
    if (!lives || !w.slots)
        return CHL_FAILED;
    for (int i = 0; i < network->layer_count; i++) {
        const chl_nn_layer *layer = &network->layers[i];
        lives[layer->out].end = i + 1;
        for (int j = 0; j < CHL_NN_OPERANDS; j++)
            if (layer->in[j] != CHL_NN_NONE)
                lives[layer->in[j]].end = i + 1;
        network->operations += layer->operations;
        network->bytes += layer->bytes;
    }
    share_slots(network, lives, &w);
    for (int i = 0; i < w.count; i++) {
        w.slots[i].offset = network->work_bytes;
        network->work_bytes += w.slots[i].bytes;
    }
    for (int i = 0; i < network->value_count; i++) {
        chl_nn_value *value = &network->values[i];
        if (!lives[i].end)
            *value = (chl_nn_value){.place = CHL_PLACE_NOWHERE};
        else if (lives[i].slot)
            value->offset = lives[i].slot->offset;
        else if (value->place == CHL_PLACE_CONSTANT)
            network->constant_bytes += value->bytes;
    }
    if (network->work_bytes > MAX_WORK_BYTES)
        return chl_nn_refuse(c,
                             "the network needs %zu bytes of workspace, over the limit of %zu GiB",
                             network->work_bytes, MAX_WORK_BYTES / CHL_GIB);
    if (network->operations + network->bytes > MAX_OPERATIONS)
        return chl_nn_refuse(c, "one run takes %.3g operations and bytes, over the limit of %g",
                             network->operations + network->bytes, MAX_OPERATIONS);
    return CHL_OK;
}
