/* The messages of onnx.proto that a model needs, laid out for protobuf-c.
 *
 * Fields that are not listed, such as subgraphs, functions and sequence types, stay opaque bytes.
 * So no message contains its own kind, and no file can nest more than seven deep. A text or message
 * that the file leaves out is NULL. */
#ifndef CHL_NN_ONNX_SCHEMA_H
#define CHL_NN_ONNX_SCHEMA_H

#include <protobuf-c/protobuf-c.h>

/* StringStringEntryProto */
typedef struct chl_pb_entry {
    ProtobufCMessage base;
    const char *key, *value;
} chl_pb_entry;

enum { CHL_PB_EXTERNAL = 1 }; /* TensorProto.DataLocation */

typedef struct chl_pb_tensor {
    ProtobufCMessage base;
    const char *name;
    int32_t type, location;
    ProtobufCBinaryData raw;
    size_t n_dims, n_floats, n_int32s, n_int64s, n_doubles, n_uint64s, n_external;
    const int64_t *dims;
    const float *floats;
    const int32_t *int32s;
    const int64_t *int64s;
    const double *doubles;
    const uint64_t *uint64s;
    chl_pb_entry **external;
} chl_pb_tensor;

/* AttributeProto.AttributeType */
enum {
    CHL_PB_UNDEFINED = 0,
    CHL_PB_FLOAT = 1,
    CHL_PB_INT = 2,
    CHL_PB_STRING = 3,
    CHL_PB_TENSOR = 4,
    CHL_PB_FLOATS = 6,
    CHL_PB_INTS = 7,
};

typedef struct chl_pb_attribute {
    ProtobufCMessage base;
    const char *name, *text;
    int32_t type;
    protobuf_c_boolean has_real, has_integer;
    float real;
    int64_t integer;
    chl_pb_tensor *tensor;
    size_t n_reals, n_integers;
    const float *reals;
    const int64_t *integers;
} chl_pb_attribute;

typedef struct chl_pb_node {
    ProtobufCMessage base;
    const char *name, *op, *domain;
    size_t n_inputs, n_outputs, n_attributes;
    const char **inputs, **outputs;
    chl_pb_attribute **attributes;
} chl_pb_node;

/* TensorShapeProto.Dimension */
typedef struct chl_pb_size {
    ProtobufCMessage base;
    protobuf_c_boolean has_value;
    int64_t value;
    const char *symbol;
} chl_pb_size;

typedef struct chl_pb_shape {
    ProtobufCMessage base;
    size_t n_sizes;
    chl_pb_size **sizes;
} chl_pb_shape;

/* TypeProto.Tensor */
typedef struct chl_pb_tensor_type {
    ProtobufCMessage base;
    int32_t element;
    chl_pb_shape *shape;
} chl_pb_tensor_type;

typedef struct chl_pb_type {
    ProtobufCMessage base;
    chl_pb_tensor_type *tensor;
} chl_pb_type;

/* ValueInfoProto */
typedef struct chl_pb_terminal {
    ProtobufCMessage base;
    const char *name;
    chl_pb_type *type;
} chl_pb_terminal;

typedef struct chl_pb_graph {
    ProtobufCMessage base;
    const char *name;
    size_t n_nodes, n_constants, n_inputs, n_outputs, n_sparse;
    chl_pb_node **nodes;
    chl_pb_tensor **constants;
    chl_pb_terminal **inputs, **outputs;
    ProtobufCBinaryData *sparse;
} chl_pb_graph;

/* OperatorSetIdProto */
typedef struct chl_pb_opset {
    ProtobufCMessage base;
    const char *domain;
    int64_t version;
} chl_pb_opset;

typedef struct chl_pb_model {
    ProtobufCMessage base;
    int64_t ir_version;
    const char *producer;
    chl_pb_graph *graph;
    size_t n_opsets, n_metadata;
    chl_pb_opset **opsets;
    chl_pb_entry **metadata;
} chl_pb_model;

typedef struct chl_pb_schema {
    ProtobufCMessageDescriptor entry, tensor, attribute, node, size, shape, tensor_type, type,
        terminal, graph, opset, model;
} chl_pb_schema;

extern const chl_pb_schema chl_pb;

#endif
