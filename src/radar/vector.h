/* Vectors in space, for C and CUDA. */
#ifndef CHL_RADAR_VECTOR_H
#define CHL_RADAR_VECTOR_H

#include "core/numeric.h"

typedef struct chl_vector {
    double x, y, z;
} chl_vector;

/* a + factor * b */
CHL_INLINE chl_vector chl_vector_step(chl_vector a, double factor, chl_vector b) {
    const chl_vector sum = {a.x + factor * b.x, a.y + factor * b.y, a.z + factor * b.z};
    return sum;
}

CHL_INLINE chl_vector chl_vector_minus(chl_vector a, chl_vector b) {
    return chl_vector_step(a, -1, b);
}

CHL_INLINE chl_vector chl_vector_times(double factor, chl_vector a) {
    const chl_vector product = {factor * a.x, factor * a.y, factor * a.z};
    return product;
}

CHL_INLINE double chl_vector_dot(chl_vector a, chl_vector b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

CHL_INLINE double chl_vector_length(chl_vector a) {
    return sqrt(chl_vector_dot(a, a));
}

#endif
