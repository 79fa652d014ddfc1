/* The types of a tensor's elements, and how they are stored in raw_data. */
#ifndef CHL_NN_ONNX_ELEMENTS_H
#define CHL_NN_ONNX_ELEMENTS_H

#include "nn/model.h"

/* 0 for a type that is not read. */
size_t chl_onnx_element_bytes(int type);

bool chl_onnx_is_real(int type);

/* The value of the element whose bits are the low ones of `bits`. The largest uint64 values become
 * INT64_MAX. */
float chl_onnx_real_of(int type, uint64_t bits);
int64_t chl_onnx_integer_of(int type, uint64_t bits);

/* Rounds to the nearest, and ties to even. */
uint64_t chl_onnx_bits_of(int type, float value);

#endif
