#include "core/memory.h"
#include "nn/binary.h"
#include "nn/lower.h"

#include <string.h>

/* What folding may take. Weights are copied a few times, so large ones raise both limits. */
#ifndef CHL_FOLDING_BITS /* scripts/fuzz lowers it, since its build is far slower */
#define CHL_FOLDING_BITS 28
#endif
#define FOLDED_BYTES ((size_t)1 << CHL_FOLDING_BITS)
#define FOLDED_STEPS ((double)FOLDED_BYTES)
enum { WEIGHT_COPIES = 6, SPARE_INPUTS = 8 };

static void allow_for(chl_nn_compiler *c, const chl_tensor *tensor) {
    const double count = (double)WEIGHT_COPIES * chl_nn_shape_count(&tensor->shape);
    c->spare_bytes += count * sizeof(float);
    c->spare_steps += 4 * count;
}

static bool agrees(const chl_nn_shape *declared, const chl_nn_shape *shape) {
    if (declared->rank >= 0 && declared->rank != shape->rank)
        return false;
    for (int axis = 0; axis < declared->rank; axis++)
        if (declared->sizes[axis] >= 0 && declared->sizes[axis] != shape->sizes[axis])
            return false;
    return true;
}

static chl_status check_input(chl_nn_compiler *c, int index, const chl_nn_shape *shape) {
    const chl_nn_terminal *input = &c->model->inputs[index];
    if (shape->rank < 0 || shape->rank > CHL_NN_MAX_RANK)
        return chl_nn_refuse(c, "input '%.100s': expected 0 to %d axes, found %d", input->name,
                             CHL_NN_MAX_RANK, shape->rank);
    if (!chl_nn_shape_is_within_limit(shape))
        return chl_nn_refuse(c,
                             "input '%.100s': expected at most 2^30 elements, found the shape %s",
                             input->name, chl_nn_shape_spell(shape).text);
    if (!agrees(&input->shape, shape))
        return chl_nn_refuse(c, "input '%.100s': expected the shape %s, found %s", input->name,
                             chl_nn_shape_spell(&input->shape).text,
                             chl_nn_shape_spell(shape).text);
    if (!chl_nn_held_type(input->type))
        return chl_nn_refuse(c, "input '%.100s': expected a tensor of numbers, found the type %d",
                             input->name, (int)input->type);
    return CHL_OK;
}

static chl_status make_input(chl_nn_compiler *c, int index, chl_nn_term *term) {
    const chl_network_request *request = c->request;
    const chl_nn_terminal *input = &c->model->inputs[index];
    if (index > request->other_count)
        return chl_nn_refuse(c,
                             "the output needs the model's input %d, '%.100s', which has no value",
                             index + 1, input->name);
    if (index > 0) {
        CHL_TRY(check_input(c, index, &request->others[index - 1].shape));
        allow_for(c, &request->others[index - 1]);
        CHL_TRY(chl_nn_adopt(c, &request->others[index - 1], term));
        return chl_nn_convert(c, term, chl_nn_held_type(input->type), term);
    }
    CHL_TRY(chl_nn_create(c, request->input, chl_nn_held_type(input->type), false, term));
    if (!chl_nn_is_constant(term))
        c->network->values[term->value].place = CHL_PLACE_INPUT;
    return CHL_OK;
}

/* The terms of the needed initializers and inputs. */
static chl_status make_sources(chl_nn_compiler *c) {
    for (size_t i = 0; i < c->symbol_count; i++) {
        chl_nn_symbol *symbol = &c->symbols[i];
        if (!symbol->needed || symbol->node != CHL_NN_NONE)
            continue;
        chl_nn_term *term = chl_arena_alloc(&c->scratch, 1, sizeof *term, c->error);
        if (!term)
            return CHL_FAILED;
        if (symbol->tensor)
            allow_for(c, symbol->tensor);
        CHL_TRY(symbol->tensor ? chl_nn_adopt(c, symbol->tensor, term)
                               : make_input(c, symbol->index, term));
        term->bfloat16 =
            (symbol->tensor ? symbol->tensor->type : c->model->inputs[symbol->index].type) ==
            CHL_ONNX_BFLOAT16;
        symbol->term = term;
    }
    return CHL_OK;
}

static chl_status lower_node(chl_nn_compiler *c, int index) {
    const chl_nn_node *node = &c->model->nodes[index];
    c->node = index;
    c->label = node->op;
    c->in_count = node->input_count;
    c->out_count = node->output_count;
    c->in =
        chl_arena_alloc(&c->scratch, (size_t)c->in_count + SPARE_INPUTS, sizeof(void *), c->error);
    c->out = chl_arena_alloc(&c->scratch, (size_t)c->out_count, sizeof *c->out, c->error);
    if (!c->in || !c->out)
        return CHL_FAILED;
    for (int i = 0; i < c->in_count; i++)
        c->in[i] = *node->inputs[i] ? chl_nn_symbol_find(c, node->inputs[i])->term : NULL;
    for (int i = 0; i < c->out_count; i++)
        c->out[i].needed = *node->outputs[i] && chl_nn_symbol_find(c, node->outputs[i])->needed;
    if (!strcmp(node->op, "Constant") && node->attribute_count == 1)
        allow_for(c, &node->attributes[0].value);
    CHL_TRY(chl_nn_lower(c));
    for (int i = 0; i < c->out_count; i++) {
        chl_nn_symbol *symbol = chl_nn_symbol_find(c, node->outputs[i]);
        if (!symbol || !symbol->needed)
            continue;
        if (!c->out[i].type)
            return chl_nn_refuse(c, "its output %d, '%.100s', is not supported", i + 1,
                                 symbol->name);
        c->out[i].bfloat16 = c->out[i].type == CHL_ONNX_FLOAT && chl_nn_gives_bfloat16(c);
        symbol->term = &c->out[i];
    }
    c->network->node_shapes[index] = c->out[0].shape;
    return CHL_OK;
}

static chl_status lower_nodes(chl_nn_compiler *c) {
    chl_network *network = c->network;
    network->node_shapes = chl_arena_alloc(&network->arena, (size_t)c->model->node_count,
                                           sizeof *network->node_shapes, c->error);
    if (!network->node_shapes)
        return CHL_FAILED;
    for (int i = 0; i < c->model->node_count; i++)
        network->node_shapes[i].rank = -1;
    for (int i = 0; i < c->order_count; i++) {
        const chl_status status = lower_node(c, c->order[i]);
        if (status != CHL_OK) {
            chl_nn_blame(c, c->order[i]);
            return status;
        }
    }
    return CHL_OK;
}

/* A layer must write the output, even if that is the input or a constant. */
static chl_status make_output(chl_nn_compiler *c, const chl_nn_symbol *output) {
    chl_network *network = c->network;
    chl_nn_term term = *output->term;
    network->output = term.shape;
    if (!chl_nn_count(&term))
        return CHL_OK;
    if (chl_nn_is_constant(&term) || network->values[term.value].place == CHL_PLACE_INPUT) {
        c->node = output->node;
        c->label = c->node == CHL_NN_NONE ? "Identity" : c->model->nodes[c->node].op;
        CHL_TRY(chl_nn_copy_at_run_time(c, output->term, &term));
    }
    network->values[term.value].place = CHL_PLACE_OUTPUT;
    return CHL_OK;
}

static chl_status run_passes(chl_nn_compiler *c) {
    const chl_network_request *request = c->request;
    if (c->model->input_count)
        CHL_TRY(check_input(c, 0, &request->input));
    if (request->other_count > chl_max(c->model->input_count - 1, 0))
        return chl_nn_refuse(c, "the model has %d input%s, but %d were given",
                             c->model->input_count, c->model->input_count == 1 ? "" : "s",
                             request->other_count + 1);
    chl_nn_symbol *output = NULL;
    CHL_TRY(chl_nn_order(c, &output));
    CHL_TRY(chl_nn_check_operators(c));
    CHL_TRY(make_sources(c));
    CHL_TRY(lower_nodes(c));
    CHL_TRY(make_output(c, output));
    CHL_TRY(chl_nn_remove_dead(c));
    if (!request->unfused)
        CHL_TRY(chl_nn_fuse(c));
    if (!request->unpacked)
        CHL_TRY(chl_nn_binary_pack(c->network, c->error));
    CHL_TRY(chl_nn_remove_dead(c));
    return chl_nn_place_values(c);
}

chl_status chl_network_compile(const chl_nn_model *model, const chl_network_request *request,
                               chl_network *network, chl_error *error) {
    *network = (chl_network){.input = request->input};
    chl_nn_compiler compiler = {.model = model,
                                .request = request,
                                .network = network,
                                .error = error,
                                .spare_bytes = FOLDED_BYTES,
                                .spare_steps = FOLDED_STEPS};
    const chl_status status = run_passes(&compiler);
    chl_arena_release(&compiler.scratch);
    return status;
}
