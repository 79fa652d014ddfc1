/* Reading a tensor's shape and elements, wherever the file keeps them. */
#ifndef CHL_NN_ONNX_TENSOR_H
#define CHL_NN_ONNX_TENSOR_H

#include "nn/model.h"
#include "nn/onnx/schema.h"

/* Checks the type and the shape, and gives the bytes that the elements take once they are read. */
chl_status chl_onnx_tensor_measure(const chl_pb_tensor *from, chl_tensor *tensor, size_t *bytes,
                                   chl_error *error);

/* Reads the elements of a measured tensor into `arena`. */
chl_status chl_onnx_tensor_read(const chl_pb_tensor *from, const char *model_path, chl_arena *arena,
                                chl_tensor *tensor, chl_error *error);

#endif
