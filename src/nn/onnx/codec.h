/* The module that reads and writes ONNX files, with protobuf-c.
 *
 *   schema.c    the messages of onnx.proto, as far as they are used
 *   file.c      the model's file, external data, and files that are something else
 *   read.c      messages to a model; tensor.c does so for tensors
 *   encode.c    a model to messages
 *   elements.c  the types of numbers */
#ifndef CHL_NN_ONNX_CODEC_H
#define CHL_NN_ONNX_CODEC_H

#include "nn/model.h"

typedef struct chl_onnx_codec {
    chl_status (*read)(const char *path, chl_nn_model *model, chl_error *error);
    chl_status (*encode)(const chl_nn_model *model, void **bytes, size_t *size, chl_error *error);
} chl_onnx_codec;

/* These exist only in the module. The model starts zeroed, and messages lack the path. */
chl_status chl_onnx_read(const char *path, chl_nn_model *model, chl_error *error);
chl_status chl_onnx_encode(const chl_nn_model *model, void **bytes, size_t *size, chl_error *error);

#endif
