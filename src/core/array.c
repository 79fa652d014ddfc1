#include "core/array.h"

#include "core/memory.h"

#include <string.h>

static const struct {
    const char *name;
    size_t bytes;
} types[] = {
    [CHL_CI8] = {"ci8", 2}, [CHL_CI16] = {"ci16", 4}, [CHL_CF32] = {"cf32", 8},
    [CHL_F32] = {"f32", 4}, [CHL_F64] = {"f64", 8},   [CHL_I32] = {"i32", 4},
    [CHL_U8] = {"u8", 1},
};

size_t chl_type_bytes(chl_type type) {
    return types[type].bytes;
}

const char *chl_type_name(chl_type type) {
    return types[type].name;
}

chl_array chl_array_view(void *data, chl_type type, int64_t rows, int64_t columns) {
    return (chl_array){data, type, rows, 1, columns, columns * (int64_t)chl_type_bytes(type)};
}

chl_status chl_array_alloc(chl_array *array, chl_type type, int64_t rows, int64_t columns,
                           chl_error *error) {
    *array = chl_array_view(NULL, type, rows, columns);
    array->data = chl_alloc((size_t)rows, (size_t)array->row_bytes, error);
    return array->data ? CHL_OK : CHL_FAILED;
}

chl_array chl_array_rows(const chl_array *array, int64_t first, int64_t count) {
    chl_array part = *array;
    part.data = chl_array_row(array, first);
    part.rows = count;
    return part;
}

size_t chl_array_used_row_bytes(const chl_array *array) {
    return (size_t)(array->channels * array->columns) * chl_type_bytes(array->type);
}

void chl_array_copy(const chl_array *to, const chl_array *from) {
    const size_t bytes = chl_array_used_row_bytes(from);
    if (to->row_bytes == from->row_bytes && bytes == (size_t)from->row_bytes)
        memmove(to->data, from->data, bytes * (size_t)from->rows);
    else
        for (int64_t row = 0; row < from->rows; row++)
            memmove(chl_array_row(to, row), chl_array_row(from, row), bytes);
}
