#include "io/scalar.h"

#include <byteswap.h>
#include <math.h>
#include <string.h>

/* `exact` is a type in which the subtraction loses nothing that a float could keep. */
#define DEFINE_TO_FLOAT(name, type, exact)                                                         \
    static void name(const void *stored, float *values, int64_t count, double zero) {              \
        for (int64_t i = 0; i < count; i++)                                                        \
            values[i] = (float)((exact)((const type *)stored)[i] - (exact)zero);                   \
    }

DEFINE_TO_FLOAT(from_int8, int8_t, float)
DEFINE_TO_FLOAT(from_uint8, uint8_t, float)
DEFINE_TO_FLOAT(from_int16, int16_t, float)
DEFINE_TO_FLOAT(from_uint16, uint16_t, float)
DEFINE_TO_FLOAT(from_int32, int32_t, double)
DEFINE_TO_FLOAT(from_uint32, uint32_t, double)
DEFINE_TO_FLOAT(from_int64, int64_t, double)
DEFINE_TO_FLOAT(from_uint64, uint64_t, long double)
DEFINE_TO_FLOAT(from_float32, float, float)
DEFINE_TO_FLOAT(from_float64, double, double)

/* IEEE 754 binary16: a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. */
static void from_float16(const void *stored, float *values, int64_t count, double zero) {
    for (int64_t i = 0; i < count; i++) {
        const int bits = ((const uint16_t *)stored)[i];
        const int exponent = bits >> 10 & 31, fraction = bits & 1023;
        float size = (float)fraction * 0x1p-24F;
        if (exponent == 31)
            size = fraction ? NAN : INFINITY;
        else if (exponent)
            size = (float)(1024 + fraction) * (float)(1 << exponent) * 0x1p-25F;
        values[i] = (bits >> 15 ? -size : size) - (float)zero;
    }
}

static const chl_scalar scalars[] = {
    {'i', 1, "int8", from_int8},       {'u', 1, "uint8", from_uint8},
    {'i', 2, "int16", from_int16},     {'u', 2, "uint16", from_uint16},
    {'i', 4, "int32", from_int32},     {'u', 4, "uint32", from_uint32},
    {'i', 8, "int64", from_int64},     {'u', 8, "uint64", from_uint64},
    {'f', 2, "float16", from_float16}, {'f', 4, "float32", from_float32},
    {'f', 8, "float64", from_float64},
};

const chl_scalar *chl_scalar_find(char kind, int64_t bytes) {
    for (size_t i = 0; i < CHL_COUNT(scalars); i++)
        if (scalars[i].kind == kind && scalars[i].bytes == bytes)
            return &scalars[i];
    return NULL;
}

double chl_scalar_zero(const chl_scalar *scalar) {
    return scalar->kind == 'u' ? ldexp(1, 8 * scalar->bytes - 1) - 0.5 : 0;
}

chl_type chl_scalar_sample_type(const chl_scalar *scalar, double zero, bool negated) {
    if (scalar->kind == 'f' || zero != floor(zero))
        return CHL_CF32;
    const double span = ldexp(1, 8 * scalar->bytes);
    const double low = (scalar->kind == 'u' ? 0 : -span / 2) - zero;
    const double high = fmax(low + span - 1, negated ? -low : low);
    if (low >= INT8_MIN && high <= INT8_MAX)
        return CHL_CI8;
    return low >= INT16_MIN && high <= INT16_MAX ? CHL_CI16 : CHL_CF32;
}

void chl_swap_bytes(void *numbers, int bytes, int64_t count) {
    uint16_t *twos = numbers;
    uint32_t *fours = numbers;
    uint64_t *eights = numbers;
    for (int64_t i = 0; bytes == 2 && i < count; i++)
        twos[i] = bswap_16(twos[i]);
    for (int64_t i = 0; bytes == 4 && i < count; i++)
        fours[i] = bswap_32(fours[i]);
    for (int64_t i = 0; bytes == 8 && i < count; i++)
        eights[i] = bswap_64(eights[i]);
}

int64_t chl_find_not_finite(const chl_cf32 *samples, int64_t count) {
    /* Adding one to an exponent of all ones carries into the sign. Without an early exit or a
     * floating-point comparison, this loop vectorises. */
    uint32_t carried = 0;
    for (int64_t i = 0; i < 2 * count; i++) {
        uint32_t bits;
        memcpy(&bits, (const char *)samples + 4 * i, sizeof bits);
        carried |= (bits & 0x7f800000U) + 0x00800000U;
    }
    for (int64_t i = 0; carried >> 31 && i < count; i++)
        if (!isfinite(samples[i].re) || !isfinite(samples[i].im))
            return i;
    return -1;
}
