/* The graph's wiring. Names are sorted and not hashed, so that no file can make look-ups slow. */
#include "core/text.h"
#include "nn/compile.h"

#include <stdlib.h>
#include <string.h>

static int by_name(const void *one, const void *other) {
    return strcmp(((const chl_nn_symbol *)one)->name, ((const chl_nn_symbol *)other)->name);
}

chl_nn_symbol *chl_nn_symbol_find(const chl_nn_compiler *c, const char *name) {
    const chl_nn_symbol key = {.name = name};
    return bsearch(&key, c->symbols, c->symbol_count, sizeof key, by_name);
}

void chl_nn_blame(const chl_nn_compiler *c, int node) {
    const chl_nn_node *at = &c->model->nodes[node];
    if (*at->name)
        chl_error_prefix(c->error, "node '%.150s' (%.60s)", at->name, at->op);
    else
        chl_error_prefix(c->error, "node %d (%.60s)", node, at->op);
}

static void declare(chl_nn_compiler *c, const char *name, int node, int index,
                    const chl_tensor *tensor) {
    if (*name)
        c->symbols[c->symbol_count++] =
            (chl_nn_symbol){.name = name, .node = node, .index = index, .tensor = tensor};
}

static chl_status list_symbols(chl_nn_compiler *c) {
    const chl_nn_model *model = c->model;
    size_t count = (size_t)model->input_count + (size_t)model->constant_count;
    for (int i = 0; i < model->node_count; i++)
        count += (size_t)model->nodes[i].output_count;
    if (!(c->symbols = chl_arena_alloc(&c->scratch, count, sizeof *c->symbols, c->error)))
        return CHL_FAILED;
    for (int i = 0; i < model->input_count; i++)
        declare(c, model->inputs[i].name, CHL_NN_NONE, i, NULL);
    for (int i = 0; i < model->constant_count; i++)
        declare(c, model->constants[i].name, CHL_NN_NONE, i, &model->constants[i]);
    for (int i = 0; i < model->node_count; i++)
        for (int j = 0; j < model->nodes[i].output_count; j++)
            declare(c, model->nodes[i].outputs[j], i, j, NULL);
    qsort(c->symbols, c->symbol_count, sizeof *c->symbols, by_name);
    for (size_t i = 1; i < c->symbol_count; i++) {
        const chl_nn_symbol *pair = &c->symbols[i - 1];
        if (by_name(pair, pair + 1))
            continue;
        chl_error_set(c->error, "the tensor '%.100s' is defined twice", pair->name);
        const int node = (int)chl_max(pair[0].node, pair[1].node);
        if (node != CHL_NN_NONE)
            chl_nn_blame(c, node);
        return CHL_INVALID;
    }
    return CHL_OK;
}

typedef struct visit {
    enum { UNSEEN, OPEN, DONE } state;
    int reader; /* the node to go back to */
    int next;   /* input */
} visit;

/* Appends `root` to the order, after all that it reads. The stack is the chain of readers. */
static chl_status walk(chl_nn_compiler *c, visit *visits, int root) {
    visits[root] = (visit){.state = OPEN, .reader = CHL_NN_NONE};
    for (int at = root; at != CHL_NN_NONE;) {
        const chl_nn_node *node = &c->model->nodes[at];
        if (visits[at].next == node->input_count) {
            visits[at].state = DONE;
            c->order[c->order_count++] = at;
            at = visits[at].reader;
            continue;
        }
        const char *name = node->inputs[visits[at].next++];
        if (!*name)
            continue;
        chl_nn_symbol *symbol = chl_nn_symbol_find(c, name);
        if (!symbol || (symbol->node != CHL_NN_NONE && visits[symbol->node].state == OPEN)) {
            chl_error_set(c->error, "its input '%.100s' %s", name,
                          symbol ? "depends on its own output, in a cycle" : "is not defined");
            chl_nn_blame(c, at);
            return CHL_INVALID;
        }
        symbol->needed = true;
        if (symbol->node != CHL_NN_NONE && visits[symbol->node].state == UNSEEN) {
            visits[symbol->node] = (visit){.state = OPEN, .reader = at};
            at = symbol->node;
        }
    }
    return CHL_OK;
}

static chl_status find_output(chl_nn_compiler *c, chl_nn_symbol **output) {
    if (!c->request->output && !c->model->output_count)
        return chl_nn_refuse(c, "the model has no output");
    const char *name = c->request->output ? c->request->output : c->model->outputs[0].name;
    if ((*output = chl_nn_symbol_find(c, name)))
        return CHL_OK;
    chl_suggestion suggestion = {.typed = name};
    for (size_t i = 0; c->request->output && i < c->symbol_count; i++)
        chl_suggestion_offer(&suggestion, c->symbols[i].name);
    if (suggestion.best)
        return chl_nn_refuse(c, "the output '%.100s' is not defined; did you mean '%.100s'?", name,
                             suggestion.best);
    return chl_nn_refuse(c, "the output '%.100s' is not defined", name);
}

chl_status chl_nn_order(chl_nn_compiler *c, chl_nn_symbol **output) {
    CHL_TRY(list_symbols(c));
    CHL_TRY(find_output(c, output));
    (*output)->needed = true;
    if ((*output)->node == CHL_NN_NONE)
        return CHL_OK;
    const int count = c->model->node_count;
    visit *needed = chl_arena_alloc(&c->scratch, 2 * (size_t)count, sizeof *needed, c->error);
    c->order = chl_arena_alloc(&c->scratch, (size_t)count, sizeof *c->order, c->error);
    if (!needed || !c->order)
        return CHL_FAILED;
    CHL_TRY(walk(c, needed, (*output)->node));
    /* A second walk keeps the file's order as far as that is valid. */
    visit *again = needed + count;
    c->order_count = 0;
    for (int i = 0; i < count; i++)
        if (needed[i].state == DONE && again[i].state == UNSEEN)
            CHL_TRY(walk(c, again, i));
    return CHL_OK;
}
