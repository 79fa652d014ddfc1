/* From a model to a standard ONNX file, with all of its weights inside. */
#include "nn/onnx/codec.h"

#include "core/memory.h"
#include "nn/onnx/elements.h"
#include "nn/onnx/file.h"

#include <string.h>

/* The messages lie in the arena, and point into the model. */
typedef struct encoder {
    chl_arena arena;
    chl_error *error;
} encoder;

static void *new_message(encoder *self, const ProtobufCMessageDescriptor *descriptor) {
    ProtobufCMessage *message =
        chl_arena_alloc(&self->arena, 1, descriptor->sizeof_message, self->error);
    if (message)
        message->descriptor = descriptor;
    return message;
}

/* An array of pointers to `count` empty messages. */
static void *new_messages(encoder *self, const ProtobufCMessageDescriptor *descriptor, int count) {
    void **list = chl_arena_alloc(&self->arena, (size_t)count, sizeof *list, self->error);
    for (int i = 0; list && i < count; i++) {
        list[i] = new_message(self, descriptor);
        if (!list[i])
            return NULL;
    }
    return list;
}

static chl_status put_tensor(encoder *self, const chl_tensor *tensor, chl_pb_tensor *to) {
    const size_t count = (size_t)chl_nn_shape_count(&tensor->shape);
    const size_t width = chl_onnx_element_bytes(tensor->type);
    if (!width || !(chl_onnx_is_real(tensor->type) ? !!tensor->reals : !!tensor->integers))
        return chl_fail(self->error, CHL_INVALID, "tensor '%s': it has no elements of type %d",
                        tensor->name, tensor->type);
    to->name = tensor->name;
    to->type = tensor->type;
    to->n_dims = (size_t)tensor->shape.rank;
    to->dims = tensor->shape.sizes;
    to->raw = (ProtobufCBinaryData){count * width, (uint8_t *)tensor->reals};
    if (tensor->type == CHL_ONNX_FLOAT)
        return CHL_OK;
    to->raw.data = chl_arena_alloc(&self->arena, count, width, self->error);
    if (!to->raw.data)
        return CHL_FAILED;
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = chl_onnx_is_real(tensor->type)
                                  ? chl_onnx_bits_of(tensor->type, tensor->reals[i])
                                  : (uint64_t)tensor->integers[i];
        memcpy(to->raw.data + i * width, &bits, width);
    }
    return CHL_OK;
}

static chl_status put_attribute(encoder *self, const chl_nn_node *node, const chl_attribute *from,
                                chl_pb_attribute *to) {
    const size_t count = (size_t)chl_nn_shape_count(&from->value.shape);
    to->name = from->name;
    switch (from->kind) {
    case CHL_ATTRIBUTE_REAL:
        to->type = CHL_PB_FLOAT, to->has_real = true, to->real = from->value.reals[0];
        return CHL_OK;
    case CHL_ATTRIBUTE_INTEGER:
        to->type = CHL_PB_INT, to->has_integer = true, to->integer = from->value.integers[0];
        return CHL_OK;
    case CHL_ATTRIBUTE_REALS:
        to->type = CHL_PB_FLOATS, to->n_reals = count, to->reals = from->value.reals;
        return CHL_OK;
    case CHL_ATTRIBUTE_INTEGERS:
        to->type = CHL_PB_INTS, to->n_integers = count, to->integers = from->value.integers;
        return CHL_OK;
    case CHL_ATTRIBUTE_TEXT:
        to->type = CHL_PB_STRING, to->text = from->text;
        return CHL_OK;
    case CHL_ATTRIBUTE_TENSOR:
        to->type = CHL_PB_TENSOR, to->tensor = new_message(self, &chl_pb.tensor);
        return to->tensor ? put_tensor(self, &from->value, to->tensor) : CHL_FAILED;
    default:
        return chl_fail(self->error, CHL_INVALID,
                        "node '%s' (%s): attribute '%s' cannot be written: expected numbers or a "
                        "text, found a subgraph or another kind of value",
                        node->name, node->op, from->name);
    }
}

static chl_status put_node(encoder *self, const chl_nn_node *node, chl_pb_node *to) {
    to->name = node->name, to->op = node->op, to->domain = node->domain;
    to->n_inputs = (size_t)node->input_count, to->inputs = node->inputs;
    to->n_outputs = (size_t)node->output_count, to->outputs = node->outputs;
    to->n_attributes = (size_t)node->attribute_count;
    to->attributes = new_messages(self, &chl_pb.attribute, node->attribute_count);
    if (!to->attributes)
        return CHL_FAILED;
    for (int i = 0; i < node->attribute_count; i++)
        CHL_TRY(put_attribute(self, node, &node->attributes[i], to->attributes[i]));
    return CHL_OK;
}

static chl_pb_shape *new_shape(encoder *self, const chl_nn_terminal *terminal) {
    chl_pb_shape *shape = new_message(self, &chl_pb.shape);
    chl_pb_size **sizes = new_messages(self, &chl_pb.size, terminal->shape.rank);
    if (!shape || !sizes)
        return NULL;
    shape->n_sizes = (size_t)terminal->shape.rank, shape->sizes = sizes;
    for (int axis = 0; axis < terminal->shape.rank; axis++) {
        sizes[axis]->value = terminal->shape.sizes[axis];
        sizes[axis]->has_value = sizes[axis]->value >= 0;
        sizes[axis]->symbol = sizes[axis]->has_value ? NULL : terminal->symbols[axis];
    }
    return shape;
}

static chl_status put_terminal(encoder *self, const chl_nn_terminal *terminal,
                               chl_pb_terminal *to) {
    to->name = terminal->name;
    if (!terminal->type)
        return CHL_OK;
    to->type = new_message(self, &chl_pb.type);
    chl_pb_tensor_type *tensor = new_message(self, &chl_pb.tensor_type);
    if (!to->type || !tensor)
        return CHL_FAILED;
    to->type->tensor = tensor;
    tensor->element = terminal->type;
    if (terminal->shape.rank < 0)
        return CHL_OK;
    tensor->shape = new_shape(self, terminal);
    return tensor->shape ? CHL_OK : CHL_FAILED;
}

static chl_status put_graph(encoder *self, const chl_nn_model *model, chl_pb_graph *to) {
    to->name = model->name[0] ? model->name : "graph"; /* ONNX requires one */
    to->nodes = new_messages(self, &chl_pb.node, model->node_count);
    to->constants = new_messages(self, &chl_pb.tensor, model->constant_count);
    to->inputs = new_messages(self, &chl_pb.terminal, model->input_count);
    to->outputs = new_messages(self, &chl_pb.terminal, model->output_count);
    if (!to->nodes || !to->constants || !to->inputs || !to->outputs)
        return CHL_FAILED;
    for (int i = 0; i < model->node_count; i++)
        CHL_TRY(put_node(self, &model->nodes[i], to->nodes[to->n_nodes++]));
    for (int i = 0; i < model->constant_count; i++)
        CHL_TRY(put_tensor(self, &model->constants[i], to->constants[to->n_constants++]));
    for (int i = 0; i < model->input_count; i++)
        CHL_TRY(put_terminal(self, &model->inputs[i], to->inputs[to->n_inputs++]));
    for (int i = 0; i < model->output_count; i++)
        CHL_TRY(put_terminal(self, &model->outputs[i], to->outputs[to->n_outputs++]));
    return CHL_OK;
}

static void add_opset(chl_pb_model *to, const char *domain, int64_t version) {
    for (size_t i = 0; i < to->n_opsets; i++)
        if (strcmp(to->opsets[i]->domain, domain) == 0)
            return;
    chl_pb_opset *opset = to->opsets[to->n_opsets++];
    opset->domain = domain, opset->version = version;
}

/* ONNX requires one for each node's domain, though Brevitas's exports have none for their own. */
static void put_opsets(const chl_nn_model *model, chl_pb_model *to) {
    add_opset(to, "", chl_max(model->opset, 1));
    for (int i = 0; i < model->opset_count; i++)
        add_opset(to, model->opsets[i].domain, model->opsets[i].version);
    for (int i = 0; i < model->node_count; i++)
        add_opset(to, model->nodes[i].domain, 1);
}

static chl_status put_model(encoder *self, const chl_nn_model *model, chl_pb_model *to) {
    /* Version 4 is the first in which an initializer need not be an input. */
    to->ir_version = model->ir_version < 4 ? 4 : model->ir_version;
    to->producer = "chirpline";
    to->graph = new_message(self, &chl_pb.graph);
    to->opsets = new_messages(self, &chl_pb.opset, 1 + model->opset_count + model->node_count);
    to->metadata = new_messages(self, &chl_pb.entry, model->metadata_count);
    if (!to->graph || !to->opsets || !to->metadata)
        return CHL_FAILED;
    put_opsets(model, to);
    for (int i = 0; i < model->metadata_count; i++) {
        chl_pb_entry *entry = to->metadata[to->n_metadata++];
        entry->key = model->metadata[i].key, entry->value = model->metadata[i].value;
    }
    return put_graph(self, model, to->graph);
}

static chl_status pack(const chl_pb_model *message, void **bytes, size_t *size, chl_error *error) {
    *size = protobuf_c_message_get_packed_size(&message->base);
    if (*size > CHL_ONNX_MAX_FILE_BYTES)
        return chl_fail(error, CHL_INVALID, "expected a model of at most 1 GiB, found %zu bytes",
                        *size);
    *bytes = chl_alloc(*size, 1, error);
    if (!*bytes)
        return CHL_FAILED;
    protobuf_c_message_pack(&message->base, *bytes);
    return CHL_OK;
}

chl_status chl_onnx_encode(const chl_nn_model *model, void **bytes, size_t *size,
                           chl_error *error) {
    encoder self = {.error = error};
    chl_pb_model message = {.base.descriptor = &chl_pb.model};
    chl_status status = put_model(&self, model, &message);
    if (status == CHL_OK)
        status = pack(&message, bytes, size, error);
    chl_arena_release(&self.arena);
    return status;
}
