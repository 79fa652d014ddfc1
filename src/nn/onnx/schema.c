/* The numbers and types of the fields are those of onnx.proto, IR version 8. ONNX never changes
 * them; it only adds others. */
#include "nn/onnx/schema.h"

#include "core/error.h"

/* `of` is the descriptor of a MESSAGE, and otherwise NULL. */
#define FIELD(message, number, how, counter, kind, member, of)                                     \
    {                                                                                              \
        .name = #member, .id = (number), .label = (how), .quantifier_offset = (counter),           \
        .type = PROTOBUF_C_TYPE_##kind, .offset = offsetof(message, member), .descriptor = (of)    \
    }

/* Zero or empty is the same as absent. */
#define ONE(message, number, kind, member, of)                                                     \
    FIELD(message, number, PROTOBUF_C_LABEL_NONE, 0, kind, member, of)

/* A number that has a flag for its presence. */
#define FLAGGED(message, number, kind, member)                                                     \
    FIELD(message, number, PROTOBUF_C_LABEL_OPTIONAL, offsetof(message, has_##member), kind,       \
          member, NULL)

/* Lists of numbers are read whether they are packed or not. */
#define MANY(message, number, kind, member, of)                                                    \
    FIELD(message, number, PROTOBUF_C_LABEL_REPEATED, offsetof(message, n_##member), kind, member, \
          of)

static const ProtobufCFieldDescriptor entry[] = {
    ONE(chl_pb_entry, 1, STRING, key, NULL),
    ONE(chl_pb_entry, 2, STRING, value, NULL),
};

static const ProtobufCFieldDescriptor tensor[] = {
    MANY(chl_pb_tensor, 1, INT64, dims, NULL),
    ONE(chl_pb_tensor, 2, INT32, type, NULL),
    MANY(chl_pb_tensor, 4, FLOAT, floats, NULL),
    MANY(chl_pb_tensor, 5, INT32, int32s, NULL),
    MANY(chl_pb_tensor, 7, INT64, int64s, NULL),
    ONE(chl_pb_tensor, 8, STRING, name, NULL),
    ONE(chl_pb_tensor, 9, BYTES, raw, NULL),
    MANY(chl_pb_tensor, 10, DOUBLE, doubles, NULL),
    MANY(chl_pb_tensor, 11, UINT64, uint64s, NULL),
    MANY(chl_pb_tensor, 13, MESSAGE, external, &chl_pb.entry),
    ONE(chl_pb_tensor, 14, INT32, location, NULL),
};

static const ProtobufCFieldDescriptor attribute[] = {
    ONE(chl_pb_attribute, 1, STRING, name, NULL),
    FLAGGED(chl_pb_attribute, 2, FLOAT, real),
    FLAGGED(chl_pb_attribute, 3, INT64, integer),
    FIELD(chl_pb_attribute, 4, PROTOBUF_C_LABEL_OPTIONAL, 0, STRING, text, NULL), /* even "" */
    ONE(chl_pb_attribute, 5, MESSAGE, tensor, &chl_pb.tensor),
    MANY(chl_pb_attribute, 7, FLOAT, reals, NULL),
    MANY(chl_pb_attribute, 8, INT64, integers, NULL),
    ONE(chl_pb_attribute, 20, INT32, type, NULL),
};

static const ProtobufCFieldDescriptor node[] = {
    MANY(chl_pb_node, 1, STRING, inputs, NULL),
    MANY(chl_pb_node, 2, STRING, outputs, NULL),
    ONE(chl_pb_node, 3, STRING, name, NULL),
    ONE(chl_pb_node, 4, STRING, op, NULL),
    MANY(chl_pb_node, 5, MESSAGE, attributes, &chl_pb.attribute),
    ONE(chl_pb_node, 7, STRING, domain, NULL),
};

static const ProtobufCFieldDescriptor size[] = {
    FLAGGED(chl_pb_size, 1, INT64, value),
    ONE(chl_pb_size, 2, STRING, symbol, NULL),
};

static const ProtobufCFieldDescriptor shape[] = {
    MANY(chl_pb_shape, 1, MESSAGE, sizes, &chl_pb.size),
};

static const ProtobufCFieldDescriptor tensor_type[] = {
    ONE(chl_pb_tensor_type, 1, INT32, element, NULL),
    ONE(chl_pb_tensor_type, 2, MESSAGE, shape, &chl_pb.shape),
};

static const ProtobufCFieldDescriptor type[] = {
    ONE(chl_pb_type, 1, MESSAGE, tensor, &chl_pb.tensor_type),
};

static const ProtobufCFieldDescriptor terminal[] = {
    ONE(chl_pb_terminal, 1, STRING, name, NULL),
    ONE(chl_pb_terminal, 2, MESSAGE, type, &chl_pb.type),
};

static const ProtobufCFieldDescriptor graph[] = {
    MANY(chl_pb_graph, 1, MESSAGE, nodes, &chl_pb.node),
    ONE(chl_pb_graph, 2, STRING, name, NULL),
    MANY(chl_pb_graph, 5, MESSAGE, constants, &chl_pb.tensor),
    MANY(chl_pb_graph, 11, MESSAGE, inputs, &chl_pb.terminal),
    MANY(chl_pb_graph, 12, MESSAGE, outputs, &chl_pb.terminal),
    MANY(chl_pb_graph, 15, BYTES, sparse, NULL),
};

static const ProtobufCFieldDescriptor opset[] = {
    ONE(chl_pb_opset, 1, STRING, domain, NULL),
    ONE(chl_pb_opset, 2, INT64, version, NULL),
};

static const ProtobufCFieldDescriptor model[] = {
    ONE(chl_pb_model, 1, INT64, ir_version, NULL),
    ONE(chl_pb_model, 2, STRING, producer, NULL),
    ONE(chl_pb_model, 7, MESSAGE, graph, &chl_pb.graph),
    MANY(chl_pb_model, 8, MESSAGE, opsets, &chl_pb.opset),
    MANY(chl_pb_model, 14, MESSAGE, metadata, &chl_pb.entry),
};

/* protobuf-c finds a field through runs of consecutive numbers. Each is {its first number, that
 * field's index}, and {0, the number of fields} ends them. */
#define RUNS(...) ((const ProtobufCIntRange[]){__VA_ARGS__})
#define MESSAGE(message, table, ...)                                                               \
    {                                                                                              \
        .magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC, .name = #table,                             \
        .sizeof_message = sizeof(message), .n_fields = CHL_COUNT(table), .fields = (table),        \
        .n_field_ranges = CHL_COUNT(RUNS(__VA_ARGS__)),                                            \
        .field_ranges = RUNS(__VA_ARGS__, {0, CHL_COUNT(table)})                                   \
    }

const chl_pb_schema chl_pb = {
    .entry = MESSAGE(chl_pb_entry, entry, {1, 0}),
    .tensor = MESSAGE(chl_pb_tensor, tensor, {1, 0}, {4, 2}, {7, 4}, {13, 9}),
    .attribute = MESSAGE(chl_pb_attribute, attribute, {1, 0}, {7, 5}, {20, 7}),
    .node = MESSAGE(chl_pb_node, node, {1, 0}, {7, 5}),
    .size = MESSAGE(chl_pb_size, size, {1, 0}),
    .shape = MESSAGE(chl_pb_shape, shape, {1, 0}),
    .tensor_type = MESSAGE(chl_pb_tensor_type, tensor_type, {1, 0}),
    .type = MESSAGE(chl_pb_type, type, {1, 0}),
    .terminal = MESSAGE(chl_pb_terminal, terminal, {1, 0}),
    .graph = MESSAGE(chl_pb_graph, graph, {1, 0}, {5, 2}, {11, 3}, {15, 5}),
    .opset = MESSAGE(chl_pb_opset, opset, {1, 0}),
    .model = MESSAGE(chl_pb_model, model, {1, 0}, {7, 2}, {14, 4}),
};
