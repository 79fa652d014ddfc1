/* From parsed messages to a model, within limits. */
#include "nn/onnx/codec.h"

#include "core/memory.h"
#include "core/text.h"
#include "nn/onnx/elements.h"
#include "nn/onnx/file.h"
#include "nn/onnx/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_NODES = 16384,
    MAX_TENSORS = 32768, /* initializers; inputs; outputs */
    MAX_OPERANDS = 1024, /* a node's inputs; its outputs */
    MAX_ATTRIBUTES = 64,
    MAX_ENTRIES = 1024, /* operator sets; metadata */
    MAX_NAME_BYTES = 4096,
    MAX_TEXT_BYTES = 1 << 20,
};
#define MAX_WEIGHT_BYTES (2 * CHL_GIB)

typedef struct reader {
    const char *path;
    chl_nn_model *model;
    chl_arena *scratch;
    size_t weight_bytes;
    chl_error *error;
} reader;

static chl_status check_count(reader *self, size_t count, int limit, const char *what) {
    if (count > (size_t)limit)
        return chl_fail(self->error, CHL_INVALID, "expected at most %d %s, found %zu", limit, what,
                        count);
    return CHL_OK;
}

/* `array` is the address of the pointer to set. */
static chl_status make_array(reader *self, size_t count, int limit, const char *what,
                             size_t item_bytes, void *array) {
    CHL_TRY(check_count(self, count, limit, what));
    void *items = chl_arena_alloc(&self->model->arena, count, item_bytes, self->error);
    memcpy(array, (const void *)&items, sizeof items);
    return items ? CHL_OK : CHL_FAILED;
}

/* Says where a failure lies. */
static chl_status within(reader *self, const char *part, const char *name, chl_status status) {
    if (status != CHL_OK)
        chl_error_prefix(self->error, "%s '%.100s'", part, name);
    return status;
}

/* Bytes that are neither printable UTF-8 nor in `kept` are spelled \xNN, so that names which differ
 * only in those stay apart. */
static chl_status read_escaped(reader *self, const char *from, const char *kept, const char **to) {
    const size_t length = strlen(from);
    char *masked = chl_arena_text(&self->model->arena, from, length, self->error);
    if (!masked)
        return CHL_FAILED;
    chl_text_make_printable(masked);
    *to = masked;
    if (strcmp(masked, from) == 0)
        return CHL_OK;
    char *out = chl_arena_alloc(&self->model->arena, length + 1, 4, self->error);
    if (!out)
        return CHL_FAILED;
    *to = out;
    for (size_t i = 0; i < length; i++)
        if (masked[i] == from[i] || strchr(kept, from[i]))
            *out++ = from[i];
        else
            out += snprintf(out, 5, "\\x%02x", (unsigned char)from[i]);
    return CHL_OK;
}

static chl_status read_name(reader *self, const char *from, const char **to) {
    CHL_TRY(check_count(self, from ? strlen(from) : 0, MAX_NAME_BYTES, "bytes in a name"));
    return read_escaped(self, from ? from : "", "", to);
}

static chl_status read_text(reader *self, const char *from, const char **to) {
    CHL_TRY(check_count(self, from ? strlen(from) : 0, MAX_TEXT_BYTES, "bytes in a text"));
    return read_escaped(self, from ? from : "", "\t\r\n", to);
}

static chl_status read_domain(reader *self, const char *from, const char **to) {
    return read_name(self, from && strcmp(from, "ai.onnx") == 0 ? "" : from, to);
}

static chl_status measure(reader *self, const chl_pb_tensor *from, chl_tensor *tensor) {
    size_t bytes = 0;
    CHL_TRY(chl_onnx_tensor_measure(from, tensor, &bytes, self->error));
    self->weight_bytes += bytes;
    if (self->weight_bytes > MAX_WEIGHT_BYTES)
        return chl_fail(self->error, CHL_INVALID,
                        "expected at most 2 GiB of weights, found %zu bytes up to this one",
                        self->weight_bytes);
    return CHL_OK;
}

static chl_status fill(reader *self, const chl_pb_tensor *from, chl_tensor *tensor) {
    chl_nn_model *model = self->model;
    CHL_TRY(chl_onnx_tensor_read(from, self->path, &model->arena, tensor, self->error));
    return from->location == CHL_PB_EXTERNAL ? chl_onnx_file_note(self->path, from, &model->arena,
                                                                  &model->data_files, self->error)
                                             : CHL_OK;
}

/* All are measured first, so that too many weights are refused before any is read. */
static chl_status read_constants(reader *self, const chl_pb_graph *graph) {
    chl_nn_model *model = self->model;
    if (graph->n_sparse)
        return chl_fail(self->error, CHL_INVALID, "expected dense initializers, found sparse ones");
    CHL_TRY(make_array(self, graph->n_constants, MAX_TENSORS, "initializers",
                       sizeof *model->constants, &model->constants));
    model->constant_count = (int)graph->n_constants;
    for (int i = 0; i < model->constant_count; i++) {
        chl_tensor *tensor = &model->constants[i];
        CHL_TRY(read_name(self, graph->constants[i]->name, &tensor->name));
        CHL_TRY(within(self, "tensor", tensor->name, measure(self, graph->constants[i], tensor)));
    }
    for (int i = 0; i < model->constant_count; i++) {
        chl_tensor *tensor = &model->constants[i];
        CHL_TRY(within(self, "tensor", tensor->name, fill(self, graph->constants[i], tensor)));
    }
    return CHL_OK;
}

/* The first version of the format did not say which field holds the value. */
static int attribute_type(const chl_pb_attribute *from) {
    if (from->type != CHL_PB_UNDEFINED)
        return from->type;
    if (from->has_real || from->has_integer)
        return from->has_real ? CHL_PB_FLOAT : CHL_PB_INT;
    if (from->n_reals || from->n_integers)
        return from->n_reals ? CHL_PB_FLOATS : CHL_PB_INTS;
    if (from->text)
        return CHL_PB_STRING;
    return from->tensor ? CHL_PB_TENSOR : CHL_PB_UNDEFINED;
}

/* Every kind of attribute that holds numbers is read as a tensor. */
static chl_status read_value(reader *self, const chl_pb_attribute *from, chl_attribute *to) {
    const int64_t reals = (int64_t)from->n_reals, integers = (int64_t)from->n_integers;
    chl_pb_tensor value = {.type = CHL_ONNX_FLOAT};
    switch (attribute_type(from)) {
    case CHL_PB_FLOAT:
        to->kind = CHL_ATTRIBUTE_REAL;
        value.floats = &from->real, value.n_floats = 1;
        break;
    case CHL_PB_FLOATS:
        to->kind = CHL_ATTRIBUTE_REALS;
        value.floats = from->reals, value.n_floats = from->n_reals;
        value.dims = &reals, value.n_dims = 1;
        break;
    case CHL_PB_INT:
        to->kind = CHL_ATTRIBUTE_INTEGER;
        value = (chl_pb_tensor){.type = CHL_ONNX_INT64, .int64s = &from->integer, .n_int64s = 1};
        break;
    case CHL_PB_INTS:
        to->kind = CHL_ATTRIBUTE_INTEGERS;
        value.type = CHL_ONNX_INT64;
        value.int64s = from->integers, value.n_int64s = from->n_integers;
        value.dims = &integers, value.n_dims = 1;
        break;
    case CHL_PB_TENSOR:
        if (!from->tensor || !chl_onnx_element_bytes(from->tensor->type))
            return CHL_OK;
        to->kind = CHL_ATTRIBUTE_TENSOR;
        value = *from->tensor;
        break;
    case CHL_PB_STRING:
        to->kind = CHL_ATTRIBUTE_TEXT;
        return read_text(self, from->text, &to->text);
    default:
        return CHL_OK;
    }
    CHL_TRY(measure(self, &value, &to->value));
    return fill(self, &value, &to->value);
}

static chl_status read_operands(reader *self, const char **from, size_t count, const char *what,
                                const char ***names) {
    CHL_TRY(make_array(self, count, MAX_OPERANDS, what, sizeof **names, (void *)names));
    for (size_t i = 0; i < count; i++)
        CHL_TRY(read_name(self, from[i], &(*names)[i]));
    return CHL_OK;
}

static chl_status read_node(reader *self, const chl_pb_node *from, chl_nn_node *node) {
    CHL_TRY(read_name(self, from->name, &node->name));
    CHL_TRY(read_name(self, from->op, &node->op));
    CHL_TRY(read_domain(self, from->domain, &node->domain));
    CHL_TRY(read_operands(self, from->inputs, from->n_inputs, "inputs", &node->inputs));
    CHL_TRY(read_operands(self, from->outputs, from->n_outputs, "outputs", &node->outputs));
    CHL_TRY(make_array(self, from->n_attributes, MAX_ATTRIBUTES, "attributes",
                       sizeof *node->attributes, &node->attributes));
    node->input_count = (int)from->n_inputs;
    node->output_count = (int)from->n_outputs;
    node->attribute_count = (int)from->n_attributes;
    for (int i = 0; i < node->attribute_count; i++) {
        chl_attribute *to = &node->attributes[i];
        *to = (chl_attribute){.kind = CHL_ATTRIBUTE_OTHER, .value.name = "", .text = ""};
        CHL_TRY(read_name(self, from->attributes[i]->name, &to->name));
        CHL_TRY(within(self, "attribute", to->name, read_value(self, from->attributes[i], to)));
    }
    return CHL_OK;
}

static chl_status read_nodes(reader *self, const chl_pb_graph *graph) {
    chl_nn_model *model = self->model;
    CHL_TRY(
        make_array(self, graph->n_nodes, MAX_NODES, "nodes", sizeof *model->nodes, &model->nodes));
    model->node_count = (int)graph->n_nodes;
    for (int i = 0; i < model->node_count; i++) {
        chl_nn_node *node = &model->nodes[i];
        node->name = "";
        const chl_status status = read_node(self, graph->nodes[i], node);
        if (status != CHL_OK && !node->name[0]) {
            chl_error_prefix(self->error, "node %d", i);
            return status;
        }
        CHL_TRY(within(self, "node", node->name, status));
    }
    return CHL_OK;
}

static chl_status read_type(reader *self, const chl_pb_type *from, chl_nn_terminal *terminal) {
    const chl_pb_tensor_type *tensor = from ? from->tensor : NULL;
    terminal->type = (chl_onnx_type)(tensor ? tensor->element : 0);
    terminal->shape.rank = -1;
    for (int axis = 0; axis < CHL_NN_MAX_RANK; axis++)
        terminal->symbols[axis] = "";
    if (!tensor || !tensor->shape)
        return CHL_OK;
    CHL_TRY(check_count(self, tensor->shape->n_sizes, CHL_NN_MAX_RANK, "axes"));
    chl_nn_shape least = {.rank = terminal->shape.rank = (int)tensor->shape->n_sizes};
    for (int axis = 0; axis < least.rank; axis++) {
        const chl_pb_size *size = tensor->shape->sizes[axis];
        const bool fixed = size->has_value && size->value >= 0;
        terminal->shape.sizes[axis] = fixed ? size->value : -1;
        least.sizes[axis] = fixed ? size->value : 1;
        if (!fixed)
            CHL_TRY(read_name(self, size->symbol, &terminal->symbols[axis]));
    }
    if (!chl_nn_shape_is_within_limit(&least))
        return chl_fail(self->error, CHL_INVALID,
                        "expected at most 2^30 elements, found the shape %s",
                        chl_nn_shape_spell(&terminal->shape).text);
    return CHL_OK;
}

static chl_status read_terminals(reader *self, chl_pb_terminal **from, size_t count,
                                 const char *part, chl_nn_terminal **terminals) {
    CHL_TRY(make_array(self, count, MAX_TENSORS, "inputs or outputs", sizeof **terminals,
                       (void *)terminals));
    for (size_t i = 0; i < count; i++) {
        chl_nn_terminal *terminal = &(*terminals)[i];
        CHL_TRY(read_name(self, from[i]->name, &terminal->name));
        CHL_TRY(within(self, part, terminal->name, read_type(self, from[i]->type, terminal)));
    }
    return CHL_OK;
}

static int by_name(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* Before IR version 4, every initializer had to be listed as an input too. */
static chl_status keep_true_inputs(reader *self, size_t listed) {
    chl_nn_model *model = self->model;
    const size_t count = (size_t)model->constant_count;
    const char **names = chl_arena_alloc(self->scratch, count, sizeof *names, self->error);
    if (!names)
        return CHL_FAILED;
    for (size_t i = 0; i < count; i++)
        names[i] = model->constants[i].name;
    qsort(names, count, sizeof *names, by_name);
    for (size_t i = 0; i < listed; i++)
        if (!bsearch(&model->inputs[i].name, names, count, sizeof *names, by_name))
            model->inputs[model->input_count++] = model->inputs[i];
    return CHL_OK;
}

static chl_status read_opsets(reader *self, const chl_pb_model *from) {
    chl_nn_model *model = self->model;
    CHL_TRY(make_array(self, from->n_opsets, MAX_ENTRIES, "operator sets", sizeof *model->opsets,
                       &model->opsets));
    model->opset_count = (int)from->n_opsets;
    model->opset = from->ir_version < 3 ? 1 : 0; /* such files had no list */
    for (int i = 0; i < model->opset_count; i++) {
        chl_nn_opset *opset = &model->opsets[i];
        CHL_TRY(read_domain(self, from->opsets[i]->domain, &opset->domain));
        opset->version = from->opsets[i]->version;
        if (!opset->domain[0])
            model->opset = opset->version;
    }
    if (model->opset_count == 0 && model->opset == 0)
        return chl_fail(self->error, CHL_INVALID,
                        "expected opset_import after the graph, found none: is it truncated?");
    if (model->opset < 0 || model->opset > INT32_MAX)
        return chl_fail(self->error, CHL_INVALID,
                        "expected a version of the standard operators, found %" PRId64,
                        model->opset);
    return CHL_OK;
}

static chl_status read_metadata(reader *self, const chl_pb_model *from) {
    chl_nn_model *model = self->model;
    CHL_TRY(make_array(self, from->n_metadata, MAX_ENTRIES, "entries of metadata",
                       sizeof *model->metadata, &model->metadata));
    model->metadata_count = (int)from->n_metadata;
    for (int i = 0; i < model->metadata_count; i++) {
        chl_nn_entry *entry = &model->metadata[i];
        CHL_TRY(read_name(self, from->metadata[i]->key, &entry->key));
        CHL_TRY(within(self, "metadata", entry->key,
                       read_text(self, from->metadata[i]->value, &entry->value)));
    }
    return CHL_OK;
}

static chl_status read_model(reader *self, const chl_pb_model *from) {
    chl_nn_model *model = self->model;
    const chl_pb_graph *graph = from->graph;
    model->ir_version = from->ir_version;
    CHL_TRY(read_name(self, graph->name, &model->name));
    CHL_TRY(read_opsets(self, from));
    CHL_TRY(read_metadata(self, from));
    CHL_TRY(read_terminals(self, graph->inputs, graph->n_inputs, "input", &model->inputs));
    CHL_TRY(read_terminals(self, graph->outputs, graph->n_outputs, "output", &model->outputs));
    model->output_count = (int)graph->n_outputs;
    CHL_TRY(read_nodes(self, graph));
    CHL_TRY(read_constants(self, graph));
    return keep_true_inputs(self, graph->n_inputs);
}

chl_status chl_onnx_read(const char *path, chl_nn_model *model, chl_error *error) {
    chl_arena scratch = {0};
    reader self = {.path = path, .model = model, .scratch = &scratch, .error = error};
    const chl_pb_model *parsed = NULL;
    chl_status status = chl_onnx_file_parse(path, &scratch, &parsed, error);
    if (status == CHL_OK)
        status = read_model(&self, parsed);
    chl_arena_release(&scratch);
    return status;
}
