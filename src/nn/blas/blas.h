/* What the module "blas" exports as `const chl_blas chl_blas_module`: matrix products on the
 * calling thread. */
#ifndef CHL_NN_BLAS_BLAS_H
#define CHL_NN_BLAS_BLAS_H

#include <stdbool.h>
#include <stdint.h>

/* OpenBLAS repacks both operands. Its x86 kernels set aside at most 1.2 MiB for one (GEMM_P by
 * GEMM_Q floats, in its param.h), and the other is cut to CHL_BLAS_SIDE squared, or 1 MiB. */
enum { CHL_BLAS_SIDE = 512, CHL_BLAS_ROOM_BYTES = 3 << 20 };

typedef struct chl_matrix {
    const float *data;
    int64_t pitch; /* from one stored row to the next */
    bool transposed;
} chl_matrix;

/* [rows][inner] times [inner][columns]. */
typedef struct chl_blas_product {
    int64_t rows, inner, columns;
    chl_matrix left, right;
    float *out;
    int64_t out_pitch;
    bool adds; /* to what `out` holds */
} chl_blas_product;

typedef struct chl_blas {
    void (*start)(void);
    /* `room` has CHL_BLAS_ROOM_BYTES, aligned to a cache line. */
    void (*multiply)(const chl_blas_product *product, void *room);
} chl_blas;

/* Within the module: the room of the product that this thread is working on, or NULL. */
void *chl_blas_room(void);

#endif
