#include "nn/blas/blas.h"

#include "core/module.h"
#include "core/numeric.h"

#include <cblas.h>
#include <pthread.h>

/* A module's _Thread_local would be allocated on each thread's first use. */
static pthread_key_t room_key;
static bool has_key;

__attribute__((constructor)) static void create_key(void) {
    has_key = pthread_key_create(&room_key, NULL) == 0;
}

static void set_room(const chl_blas_room *room) {
    if (has_key)
        pthread_setspecific(room_key, room);
}

chl_blas_room *chl_blas_own_room(void) {
    return has_key ? pthread_getspecific(room_key) : NULL;
}

/* For a vector, nothing is repacked, and OpenBLAS copies at most the two vectors. */
enum { VECTOR_SIDE = 1 << 16 };

static void start(void) {
    if (openblas_get_num_threads() > 1)
        openblas_set_num_threads(1);
#ifdef CHL_BLAS_PRIVATE
    chl_blas_try_room();
#endif
}

static chl_matrix from(chl_matrix matrix, int64_t row, int64_t column) {
    matrix.data += matrix.transposed ? column * matrix.pitch + row : row * matrix.pitch + column;
    return matrix;
}

static chl_matrix turned(chl_matrix matrix) {
    matrix.transposed = !matrix.transposed;
    return matrix;
}

static enum CBLAS_TRANSPOSE order(chl_matrix matrix) {
    return matrix.transposed ? CblasTrans : CblasNoTrans;
}

static void by_column(chl_matrix matrix, int rows, int inner, chl_matrix column, float kept,
                      float *out, int out_step) {
    cblas_sgemv(CblasRowMajor, order(matrix), matrix.transposed ? inner : rows,
                matrix.transposed ? rows : inner, 1, matrix.data, (int)matrix.pitch, column.data,
                column.transposed ? 1 : (int)column.pitch, kept, out, out_step);
}

static void multiply_part(const chl_blas_product *whole, int64_t row, int64_t first, int64_t column,
                          int64_t side) {
    const int rows = (int)chl_min(side, whole->rows - row);
    const int inner = (int)chl_min(side, whole->inner - first);
    const int columns = (int)chl_min(side, whole->columns - column);
    const chl_matrix left = from(whole->left, row, first),
                     right = from(whole->right, first, column);
    const float kept = whole->adds || first ? 1 : 0;
    float *out = whole->out + row * whole->out_pitch + column;
    if (rows == 1)
        by_column(turned(right), columns, inner, turned(left), kept, out, 1);
    else if (columns == 1)
        by_column(left, rows, inner, right, kept, out, (int)whole->out_pitch);
    else
        cblas_sgemm(CblasRowMajor, order(left), order(right), rows, columns, inner, 1, left.data,
                    (int)left.pitch, right.data, (int)right.pitch, kept, out,
                    (int)whole->out_pitch);
}

static void multiply(const chl_blas_product *product, void *room) {
    const int64_t side = product->rows == 1 || product->columns == 1 ? VECTOR_SIDE : CHL_BLAS_SIDE;
    chl_blas_room own = {.memory = room};
    set_room(&own);
    for (int64_t row = 0; row < product->rows; row += side)
        for (int64_t column = 0; column < product->columns; column += side)
            for (int64_t first = 0; first < product->inner; first += side)
                multiply_part(product, row, first, column, side);
    set_room(NULL);
}

CHL_MODULE_EXPORT const chl_blas chl_blas_module = {start, multiply};
