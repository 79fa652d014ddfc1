/* The shapes of a network's tensors, which are all row-major and without padding. */
#ifndef CHL_NN_SHAPE_H
#define CHL_NN_SHAPE_H

#include "core/numeric.h"

#include <stdbool.h>

enum { CHL_NN_MAX_RANK = 8 };

/* No tensor has more elements, so that kernels can index with 32 bits. */
#define CHL_NN_MAX_ELEMENTS ((int64_t)1 << 30)

typedef struct chl_nn_shape {
    int rank;
    int64_t sizes[CHL_NN_MAX_RANK];
} chl_nn_shape;

/* The product of the sizes of the axes [first, end). The shape must be within the limit. */
CHL_INLINE int64_t chl_nn_shape_span(const chl_nn_shape *shape, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= shape->sizes[axis];
    return count;
}

CHL_INLINE int64_t chl_nn_shape_count(const chl_nn_shape *shape) {
    return chl_nn_shape_span(shape, 0, shape->rank);
}

#ifndef __CUDACC__
/* Whether no size is negative, and those that are not 0 multiply to CHL_NN_MAX_ELEMENTS at most. */
bool chl_nn_shape_is_within_limit(const chl_nn_shape *shape);

bool chl_nn_shape_equals(const chl_nn_shape *one, const chl_nn_shape *other);

typedef struct chl_nn_shape_words {
    char text[CHL_NN_MAX_RANK * 22 + 3];
} chl_nn_shape_words;

/* As in "[1, 3, 224, 224]". A negative size is written "?". */
chl_nn_shape_words chl_nn_shape_spell(const chl_nn_shape *shape);
#endif

#endif
