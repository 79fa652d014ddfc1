/* The header of a .npy file, for arrays that are not samples. */
#ifndef CHL_IO_NPY_H
#define CHL_IO_NPY_H

#include "io/layout.h"

typedef struct chl_npy_array {
    chl_shape shape;
    const chl_scalar *scalar;
    int64_t offset; /* of the numbers */
    bool big_endian;
} chl_npy_array;

/* The file's size is not checked. */
chl_status chl_npy_read_header(int file, chl_npy_array *array, chl_error *error);

/* The same for an array of real numbers. Bools count as bytes. */
chl_status chl_npy_read_real_header(int file, chl_npy_array *array, chl_error *error);

#endif
