/* A .npy file of real numbers with any shape, which is read in parts and in row-major order. */
#ifndef CHL_IO_NPY_TENSOR_H
#define CHL_IO_NPY_TENSOR_H

#include "io/atomic_file.h"
#include "io/npy.h"

/* All zeros is a closed one. */
typedef struct chl_npy_tensor {
    const char *path; /* the caller's; NULL while it is closed */
    int file;
    chl_npy_array array;
    int64_t count, file_bytes;
    char *block;  /* numbers as they are stored, on their way */
    char *mapped; /* the whole file, if it is in Fortran's order */
} chl_npy_tensor;

/* Messages start with the path. Close it even if this fails. */
chl_status chl_npy_tensor_open(chl_npy_tensor *tensor, const char *path, chl_error *error);

void chl_npy_tensor_close(chl_npy_tensor *tensor);

/* Elements [first, first + count). */
chl_status chl_npy_tensor_read(chl_npy_tensor *tensor, int64_t first, int64_t count, float *values,
                               chl_error *error);

/* All of them, exactly. A file of floats is refused. */
chl_status chl_npy_tensor_read_integers(chl_npy_tensor *tensor, int64_t *values, chl_error *error);

/* The header of an array of float32, whose numbers the caller writes next. */
chl_status chl_npy_tensor_start(chl_atomic_file *file, int axes, const int64_t *lengths,
                                chl_error *error);

#endif
