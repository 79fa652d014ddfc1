/* A model's file, and the files of external data beside it. */
#ifndef CHL_NN_ONNX_FILE_H
#define CHL_NN_ONNX_FILE_H

#include "core/arena.h"
#include "core/memory.h"
#include "core/options.h"
#include "nn/onnx/schema.h"

#define CHL_ONNX_MAX_FILE_BYTES CHL_GIB

/* The messages lie in `scratch`, and the model among them has a graph. */
chl_status chl_onnx_file_parse(const char *path, chl_arena *scratch, const chl_pb_model **model,
                               chl_error *error);

/* Reads the `size` bytes of a tensor whose data is external into `scratch`. */
chl_status chl_onnx_file_external(const char *model_path, const chl_pb_tensor *tensor, size_t size,
                                  chl_arena *scratch, const uint8_t **bytes, chl_error *error);

/* Adds the file of a tensor that has been read from external data to `files`. */
chl_status chl_onnx_file_note(const char *model_path, const chl_pb_tensor *tensor, chl_arena *arena,
                              chl_options *files, chl_error *error);

#endif
