/* An ONNX model as plain data: what the file says, before any of it is interpreted. All of it lies
 * in the model's arena. No text is NULL, and all of it is valid UTF-8. */
#ifndef CHL_NN_MODEL_H
#define CHL_NN_MODEL_H

#include "core/arena.h"
#include "core/options.h"
#include "nn/shape.h"

/* TensorProto.DataType, as far as it is read. */
typedef enum chl_onnx_type {
    CHL_ONNX_FLOAT = 1,
    CHL_ONNX_UINT8 = 2,
    CHL_ONNX_INT8 = 3,
    CHL_ONNX_UINT16 = 4,
    CHL_ONNX_INT16 = 5,
    CHL_ONNX_INT32 = 6,
    CHL_ONNX_INT64 = 7,
    CHL_ONNX_BOOL = 9,
    CHL_ONNX_FLOAT16 = 10,
    CHL_ONNX_DOUBLE = 11,
    CHL_ONNX_UINT32 = 12,
    CHL_ONNX_UINT64 = 13,
    CHL_ONNX_BFLOAT16 = 16,
} chl_onnx_type;

/* Its shape is within the limit. Exactly one of `reals` and `integers` is set, even if it is empty.
 * Neither is aligned for vectors. */
typedef struct chl_tensor {
    const char *name;
    chl_onnx_type type; /* in the file */
    chl_nn_shape shape;
    const float *reals;
    const int64_t *integers;
} chl_tensor;

typedef enum chl_attribute_kind {
    CHL_ATTRIBUTE_OTHER, /* such as a graph, which is not read */
    CHL_ATTRIBUTE_REAL,
    CHL_ATTRIBUTE_INTEGER,
    CHL_ATTRIBUTE_REALS,
    CHL_ATTRIBUTE_INTEGERS,
    CHL_ATTRIBUTE_TENSOR,
    CHL_ATTRIBUTE_TEXT,
} chl_attribute_kind;

typedef struct chl_attribute {
    const char *name;
    chl_attribute_kind kind;
    chl_tensor value; /* a number is a tensor of rank 0, and a list one of rank 1 */
    const char *text;
} chl_attribute;

typedef struct chl_nn_node {
    const char *name, *op, *domain; /* the standard domain is "" */
    int input_count, output_count, attribute_count;
    const char **inputs, **outputs; /* "" for an optional one that is left out */
    chl_attribute *attributes;
} chl_nn_node;

/* An input or output of the graph. */
typedef struct chl_nn_terminal {
    const char *name;
    chl_onnx_type type; /* any number that the file gives; 0 if it is no tensor */
    chl_nn_shape shape; /* a size that is not fixed is -1, and so is an unknown rank */
    const char *symbols[CHL_NN_MAX_RANK]; /* the names of those sizes, such as "batch" */
} chl_nn_terminal;

typedef struct chl_nn_entry {
    const char *key, *value;
} chl_nn_entry;

typedef struct chl_nn_opset {
    const char *domain;
    int64_t version;
} chl_nn_opset;

typedef struct chl_nn_model {
    chl_arena arena;
    const char *name; /* of the graph */
    int64_t ir_version;
    int64_t opset; /* of the standard domain */
    int opset_count, node_count, constant_count, input_count, output_count, metadata_count;
    chl_nn_opset *opsets;
    chl_nn_node *nodes;      /* in the file's order, whose wiring has not been checked */
    chl_tensor *constants;   /* the initializers */
    chl_nn_terminal *inputs; /* without those that are initializers too */
    chl_nn_terminal *outputs;
    chl_nn_entry *metadata;
    chl_options data_files; /* of external data, as the `path` of each, which may be any bytes */
} chl_nn_model;

/* Messages start with the path. Release the model even if this fails. */
chl_status chl_nn_model_read(const char *path, chl_nn_model *model, chl_error *error);

/* The bytes of a standard ONNX file, for chl_free. */
chl_status chl_nn_model_encode(const chl_nn_model *model, void **bytes, size_t *size,
                               chl_error *error);

/* Accepts a zeroed model. */
void chl_nn_model_release(chl_nn_model *model);

/* These give NULL if there is none. */
const chl_attribute *chl_nn_node_attribute(const chl_nn_node *node, const char *name);
const char *chl_nn_model_metadata(const chl_nn_model *model, const char *key);

#endif
