/* Working with array views. */
#ifndef CHL_CORE_ARRAY_H
#define CHL_CORE_ARRAY_H

#include "chirpline/array.h"
#include "core/error.h"

#include <stdbool.h>
#include <stddef.h>

/* A CHL_CF32 sample. C's own complex type multiplies slowly, and CUDA lacks it. */
typedef struct chl_cf32 {
    float re, im;
} chl_cf32;

size_t chl_type_bytes(chl_type type);
const char *chl_type_name(chl_type type); /* such as "ci16" or "cf32" */

static inline bool chl_type_is_complex(chl_type type) {
    return type >= CHL_CI8 && type <= CHL_CF32;
}

/* A single-channel view without padding. */
chl_array chl_array_view(void *data, chl_type type, int64_t rows, int64_t columns);

/* The same, in new zeroed memory. Release `array->data` with chl_free. */
chl_status chl_array_alloc(chl_array *array, chl_type type, int64_t rows, int64_t columns,
                           chl_error *error);

/* Rows [first, first + count) of `array`. */
chl_array chl_array_rows(const chl_array *array, int64_t first, int64_t count);

/* The bytes of one row that hold samples. */
size_t chl_array_used_row_bytes(const chl_array *array);

/* Copies the rows of `from`, in host memory. `to` may be earlier rows of the same array. */
void chl_array_copy(const chl_array *to, const chl_array *from);

static inline void *chl_array_row(const chl_array *array, int64_t row) {
    return (char *)array->data + row * array->row_bytes;
}

#endif
