#include "nn/onnx/elements.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw_data is copied as it is");

size_t chl_onnx_element_bytes(int type) {
    static const size_t bytes[] = {
        [CHL_ONNX_BOOL] = 1,     [CHL_ONNX_INT8] = 1,   [CHL_ONNX_UINT8] = 1,
        [CHL_ONNX_INT16] = 2,    [CHL_ONNX_UINT16] = 2, [CHL_ONNX_FLOAT16] = 2,
        [CHL_ONNX_BFLOAT16] = 2, [CHL_ONNX_INT32] = 4,  [CHL_ONNX_UINT32] = 4,
        [CHL_ONNX_FLOAT] = 4,    [CHL_ONNX_INT64] = 8,  [CHL_ONNX_UINT64] = 8,
        [CHL_ONNX_DOUBLE] = 8,
    };
    return (size_t)type < CHL_COUNT(bytes) ? bytes[type] : 0;
}

bool chl_onnx_is_real(int type) {
    return type == CHL_ONNX_FLOAT || type == CHL_ONNX_DOUBLE || type == CHL_ONNX_FLOAT16 ||
           type == CHL_ONNX_BFLOAT16;
}

/* IEEE 754 binary16: a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. */
static float from_half(uint64_t bits) {
    const int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    float size = fraction ? NAN : INFINITY;
    if (exponent < 31)
        size = ldexpf((float)(exponent ? 1024 + fraction : fraction), chl_max(exponent, 1) - 25);
    return bits & 0x8000 ? -size : size;
}

static uint64_t to_half(float value) {
    const float size = fabsf(value);
    const uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (!(size < 65520)) /* halfway from the largest number to 2^16 */
        return sign | (isnan(size) ? 0x7e00 : 0x7c00);
    /* The leading 1, and any carry from rounding, add to the exponent's field. */
    const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    return sign | (uint64_t)((exponent + 14) * 1024 + lrintf(ldexpf(size, 10 - exponent)));
}

float chl_onnx_real_of(int type, uint64_t bits) {
    if (type == CHL_ONNX_FLOAT16)
        return from_half(bits);
    if (type == CHL_ONNX_DOUBLE) {
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        return (float)wide;
    }
    const uint32_t word = (uint32_t)(type == CHL_ONNX_BFLOAT16 ? bits << 16 : bits);
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

int64_t chl_onnx_integer_of(int type, uint64_t bits) {
    switch (type) {
    case CHL_ONNX_BOOL:
        return (uint8_t)bits != 0;
    case CHL_ONNX_INT8:
        return (int8_t)bits;
    case CHL_ONNX_UINT8:
        return (uint8_t)bits;
    case CHL_ONNX_INT16:
        return (int16_t)bits;
    case CHL_ONNX_UINT16:
        return (uint16_t)bits;
    case CHL_ONNX_INT32:
        return (int32_t)bits;
    case CHL_ONNX_UINT32:
        return (uint32_t)bits;
    case CHL_ONNX_UINT64:
        return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
    default:
        return (int64_t)bits;
    }
}

uint64_t chl_onnx_bits_of(int type, float value) {
    if (type == CHL_ONNX_FLOAT16)
        return to_half(value);
    if (type == CHL_ONNX_DOUBLE) {
        const double wide = value;
        uint64_t bits;
        memcpy(&bits, &wide, sizeof bits);
        return bits;
    }
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    if (type != CHL_ONNX_BFLOAT16)
        return word;
    return isnan(value) ? 0x7fc0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
}
