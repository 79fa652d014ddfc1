/* What the module "blas" exports as `const chl_blas chl_blas_module`: matrix products on the
 * calling thread. */
#ifndef CHL_NN_BLAS_BLAS_H
#define CHL_NN_BLAS_BLAS_H

#include <stdbool.h>
#include <stdint.h>

/* OpenBLAS repacks both operands. For one it sets aside GEMM_P by GEMM_Q floats, which with AVX-512
 * in 0.3.21 is 0.8 MiB. The other is cut to CHL_BLAS_SIDE squared, or 1 MiB. */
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

typedef struct chl_blas_room {
    void *memory;
    bool lent;
} chl_blas_room;

/* The rest is within the module. */
extern const chl_blas chl_blas_module;

/* In private_copy.c: finds out whether OpenBLAS can work in a room. */
void chl_blas_try_room(void);

/* The room of the product that this thread is working on, or NULL. */
chl_blas_room *chl_blas_own_room(void);

#endif
