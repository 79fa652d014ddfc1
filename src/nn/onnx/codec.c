#include "nn/onnx/codec.h"

#include "core/module.h"

CHL_MODULE_EXPORT const chl_onnx_codec chl_onnx_module = {chl_onnx_read, chl_onnx_encode};
