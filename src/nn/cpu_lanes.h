/* What the engine's kernels need beyond dsp/lanes.h. */
#ifndef CHL_NN_CPU_LANES_H
#define CHL_NN_CPU_LANES_H

#include "dsp/lanes.h"

/* All ones or all zeros in each lane, as a comparison gives. */
typedef int32_t mask __attribute__((vector_size(sizeof(vec))));

CHL_INLINE void store(float *to, vec value) {
    memcpy(to, &value, sizeof value);
}

CHL_INLINE vec splat(float value) {
    return value - (vec){0};
}

CHL_INLINE vec choose(mask condition, vec yes, vec no) {
    return (vec)((condition & (mask)yes) | (~condition & (mask)no));
}

CHL_INLINE mask first_lanes(int64_t count) {
    static const float indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(indices) < (float)count;
}

/* These two give `b` if either is NaN. */
CHL_INLINE vec larger(vec a, vec b) {
#if LANES == 16
    return _mm512_max_ps(a, b);
#elif LANES == 8
    return _mm256_max_ps(a, b);
#else
    return choose(a > b, a, b);
#endif
}

CHL_INLINE vec smaller(vec a, vec b) {
#if LANES == 16
    return _mm512_min_ps(a, b);
#elif LANES == 8
    return _mm256_min_ps(a, b);
#else
    return choose(a < b, a, b);
#endif
}

/* These two touch only the first `count` floats, which are fewer than LANES. */
CHL_INLINE vec load_first(const float *from, int64_t count) {
#if LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif LANES == 8
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
    vec value = {0};
    memcpy(&value, from, (size_t)count * sizeof *from);
    return value;
#endif
}

CHL_INLINE void store_first(float *to, vec value, int64_t count) {
#if LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
#elif LANES == 8
    _mm256_maskstore_ps(to, (__m256i)first_lanes(count), value);
#else
    memcpy(to, &value, (size_t)count * sizeof *to);
#endif
}

#endif
