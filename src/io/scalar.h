/* The numbers that files store I and Q as, and their conversion to float. */
#ifndef CHL_IO_SCALAR_H
#define CHL_IO_SCALAR_H

#include "core/array.h"

#include <stdbool.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "file access assumes little-endian");

/* Converts `count` numbers, and subtracts `zero` from each. */
typedef void chl_to_float(const void *stored, float *values, int64_t count, double zero);

typedef struct chl_scalar {
    char kind; /* 'i', 'u' or 'f', as in NumPy and SigMF */
    int bytes;
    const char *name; /* "int16" */
    chl_to_float *to_float;
} chl_scalar;

/* NULL if there is no such type. */
const chl_scalar *chl_scalar_find(char kind, int64_t bytes);

/* The value that means zero unless the user gives another: mid-scale if unsigned, such as 127.5. */
double chl_scalar_zero(const chl_scalar *scalar);

/* The smallest sample type that holds every value less `zero`, and if `negated` its negative. */
chl_type chl_scalar_sample_type(const chl_scalar *scalar, double zero, bool negated);

/* Reverses the bytes of each of `count` aligned numbers. */
void chl_swap_bytes(void *numbers, int bytes, int64_t count);

/* The index of the first sample with a NaN or infinity, or -1. */
int64_t chl_find_not_finite(const chl_cf32 *samples, int64_t count);

#endif
