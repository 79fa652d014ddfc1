/* From units to groups, and a trial of each. */
#include "core/memory.h"
#include "dsp/random.h"
#include "nn/prune_graph.h"

#include <stdlib.h>
#include <string.h>

/* Every unit has at least this, so that no share is 0 / 0. */
#define LEAST_IMPORTANCE 1e-12

typedef struct entry {
    uint64_t mark; /* the same for units that lie in the same tensors, as often */
    int channel;   /* the unit's root */
    double importance;
} entry;

static int by_mark_and_importance(const void *one, const void *other) {
    const entry *a = one, *b = other;
    if (a->mark != b->mark)
        return a->mark < b->mark ? -1 : 1;
    if (a->importance != b->importance)
        return a->importance > b->importance ? -1 : 1;
    return a->channel - b->channel;
}

/* Lists the units group by group, each from the most important down. Gives their number. */
static int sort_units(const chl_prune_graph *graph, entry *units) {
    for (int t = 0; t < graph->tensor_count; t++) {
        const chl_prune_axis *along = &graph->tensors[t].along;
        const chl_bits bits = chl_draw(0, 0, t, 0, 0);
        for (int i = 0; i < along->count; i++)
            units[chl_prune_unit(graph, along->channels[i])->parent].mark +=
                (uint64_t)bits.a << 32 | bits.b;
    }
    int count = 0;
    for (int i = 0; i < graph->channel_count; i++) {
        const chl_prune_channel *unit = &graph->channels[i];
        if (unit->parent == i)
            units[count++] = (entry){units[i].mark + (unit->frozen != NULL), i,
                                     fmax(unit->importance, LEAST_IMPORTANCE)};
    }
    qsort(units, (size_t)count, sizeof *units, by_mark_and_importance);
    return count;
}

/* Makes a group of the units that share the first one's mark. */
static chl_status add_group(chl_pruning *pruning, const entry *units, const entry *end,
                            chl_error *error) {
    chl_prune_group *group = &pruning->groups[pruning->group_count];
    while (units + group->width < end && units[group->width].mark == units->mark)
        group->importance += units[group->width++].importance;
    group->frozen = pruning->graph->channels[units->channel].frozen;
    if (!group->frozen && group->width <= CHL_PRUNE_LEAST_WIDTH)
        group->frozen = "it is as narrow as it can be";
    group->kept = chl_arena_alloc(&pruning->arena, (size_t)group->width + 1, sizeof(double), error);
    if (!group->kept)
        return CHL_FAILED;
    double sum = 0;
    for (int rank = 0; rank < group->width; rank++) {
        pruning->graph->channels[units[rank].channel].group = pruning->group_count;
        pruning->graph->channels[units[rank].channel].rank = rank;
        sum += units[rank].importance;
        group->kept[rank + 1] = sum / group->importance;
    }
    pruning->group_count++;
    return CHL_OK;
}

/* The groups are in the order of the nodes that make them. */
static chl_status find_groups(chl_pruning *pruning, entry *units, chl_error *error) {
    chl_prune_graph *graph = pruning->graph;
    const int count = sort_units(graph, units);
    size_t groups = 0;
    for (int i = 0, first = 0; i < count; i++) {
        first = units[i].mark == units[first].mark ? first : i;
        groups += first == i;
        graph->channels[units[i].channel].group = CHL_NN_NONE;
        graph->channels[units[i].channel].rank = first; /* until it has a group */
    }
    if (!(pruning->groups =
              chl_arena_alloc(&pruning->arena, groups + 1, sizeof *pruning->groups, error)))
        return CHL_FAILED;
    for (int i = 0; i < graph->channel_count; i++)
        if (graph->channels[i].group == CHL_NN_NONE)
            CHL_TRY(add_group(pruning, units + graph->channels[i].rank, units + count, error));
    return CHL_OK;
}

/* A group's units are alike, so the best one stands for all. */
static chl_status find_terms(chl_pruning *pruning, const chl_prune_axis *along,
                             chl_prune_side *side, chl_error *error) {
    for (int i = 0; i < along->count; i++) {
        const chl_prune_channel *unit = chl_prune_unit(pruning->graph, along->channels[i]);
        if (unit->rank)
            continue;
        int term = 0;
        while (term < side->term_count && side->terms[term].group != unit->group)
            term++;
        if (term == side->term_count) {
            if (!(side->terms = chl_arena_extend(&pruning->arena, side->terms, term,
                                                 sizeof *side->terms, error)))
                return CHL_FAILED;
            side->terms[side->term_count++] = (chl_prune_term){unit->group, 0};
        }
        side->terms[term].unit_channels++;
    }
    return CHL_OK;
}

static chl_status find_parts(chl_pruning *pruning, chl_error *error) {
    pruning->part_count = pruning->model->node_count;
    pruning->parts = chl_arena_alloc(&pruning->arena, (size_t)pruning->part_count + 1,
                                     sizeof *pruning->parts, error);
    if (!pruning->parts)
        return CHL_FAILED;
    for (int node = 0; node < pruning->part_count; node++) {
        chl_prune_part *part = &pruning->parts[node];
        CHL_TRY(find_terms(pruning, &chl_prune_input(pruning->graph, node, 0)->along, &part->in,
                           error));
        CHL_TRY(
            find_terms(pruning, &chl_prune_output(pruning->graph, node)->along, &part->out, error));
        for (int i = 0; i < part->out.term_count; i++) {
            chl_prune_group *group = &pruning->groups[part->out.terms[i].group];
            if (!group->name) {
                group->name = chl_prune_node_name(&pruning->model->nodes[node]);
                group->unit_channels = part->out.terms[i].unit_channels;
            }
        }
    }
    return CHL_OK;
}

/* Every tensor that carries channels must lose just those. */
static chl_status check_shapes(const chl_pruning *pruning, const int *widths,
                               const chl_network *network, chl_error *error) {
    for (int node = 0; node < pruning->model->node_count; node++) {
        const chl_prune_tensor *out = chl_prune_output(pruning->graph, node);
        chl_nn_shape expected = out->shape;
        if (!out->along.count)
            continue;
        expected.sizes[out->along.axis] = chl_prune_count_kept(pruning->graph, &out->along, widths);
        if (!chl_nn_shape_equals(&expected, &network->node_shapes[node]))
            return chl_fail(error, CHL_INVALID, "the shape of \"%s\" does not follow", out->name);
    }
    if (!chl_nn_shape_equals(&pruning->network.output, &network->output))
        return chl_fail(error, CHL_INVALID, "the shape of the output changes");
    return CHL_OK;
}

/* Cuts the groups [first, end), to widths that differ so that no two match by chance. */
static chl_status try_cut(const chl_pruning *pruning, int first, int end, int *widths,
                          chl_error *error) {
    chl_prune_uniform(pruning, 1, widths);
    for (int g = first; g < end; g++)
        if (!pruning->groups[g].frozen)
            widths[g] = (int)chl_min(CHL_PRUNE_LEAST_WIDTH + g % 7, widths[g] - 1);
    chl_pruned pruned;
    chl_status status = chl_pruned_create(pruning, widths, &pruned, error);
    if (status == CHL_OK)
        status = check_shapes(pruning, widths, &pruned.network, error);
    chl_pruned_release(&pruned);
    return status;
}

/* A model may compute a shape in ways that no rule follows. So the cuts are tried, and the groups
 * whose cut the compiler refuses are found by halving, and frozen. */
// NOLINTNEXTLINE(misc-no-recursion): the range halves
static chl_status freeze_failures(chl_pruning *pruning, int first, int end, int *widths,
                                  chl_error *error) {
    chl_error why;
    const chl_status status = try_cut(pruning, first, end, widths, &why);
    if (status != CHL_INVALID)
        return status == CHL_OK ? CHL_OK : chl_fail(error, status, "%s", why.message);
    if (end - first > 1) {
        CHL_TRY(freeze_failures(pruning, first, (first + end) / 2, widths, error));
        return freeze_failures(pruning, (first + end) / 2, end, widths, error);
    }
    chl_error_prefix(&why, "a trial cut fails");
    pruning->groups[first].frozen =
        chl_arena_text(&pruning->arena, why.message, strlen(why.message), error);
    return pruning->groups[first].frozen ? CHL_OK : CHL_FAILED;
}

chl_status chl_pruning_create(const chl_nn_model *model, const chl_network_request *request,
                              chl_pruning *pruning, chl_error *error) {
    *pruning = (chl_pruning){.model = model, .request = *request};
    CHL_TRY(chl_network_compile(model, request, &pruning->network, error));
    if (!(pruning->graph = chl_arena_alloc(&pruning->arena, 1, sizeof *pruning->graph, error)))
        return CHL_FAILED;
    *pruning->graph = (chl_prune_graph){.model = model, .arena = &pruning->arena};
    CHL_TRY(chl_prune_graph_index(pruning->graph, &pruning->network, error));
    CHL_TRY(chl_prune_trace(pruning->graph, error));
    CHL_TRY(chl_prune_weigh(pruning->graph, error));
    entry *units = chl_alloc((size_t)pruning->graph->channel_count + 1, sizeof *units, error);
    const chl_status status = units ? find_groups(pruning, units, error) : CHL_FAILED;
    chl_free(units);
    CHL_TRY(status);
    CHL_TRY(find_parts(pruning, error));
    int *widths =
        chl_arena_alloc(&pruning->arena, (size_t)pruning->group_count + 1, sizeof(int), error);
    if (!widths)
        return CHL_FAILED;
    return pruning->group_count ? freeze_failures(pruning, 0, pruning->group_count, widths, error)
                                : CHL_OK;
}

void chl_pruning_release(chl_pruning *pruning) {
    if (pruning->graph)
        chl_free(pruning->graph->channels);
    chl_network_release(&pruning->network);
    chl_arena_release(&pruning->arena);
}

int chl_prune_side_channels(const chl_prune_side *side, const int *widths) {
    int channels = 0;
    for (int i = 0; i < side->term_count; i++)
        channels += side->terms[i].unit_channels * widths[side->terms[i].group];
    return channels;
}

double chl_prune_importance_kept(const chl_pruning *pruning, const int *widths) {
    double sum = 0, total = 0;
    for (int g = 0; g < pruning->group_count; g++) {
        const chl_prune_group *group = &pruning->groups[g];
        sum += group->importance * log(group->kept[widths[g]]);
        total += group->frozen ? 0 : group->importance;
    }
    return total > 0 ? exp(sum / total) : 1;
}
