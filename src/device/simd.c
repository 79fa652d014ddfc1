#include "device/simd.h"

#include <stdlib.h>
#include <strings.h>

static const char *const names[] = {"plain", "avx2", "avx512"};

static chl_simd supported(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return CHL_SIMD_PLAIN;
    const int wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return wide ? CHL_SIMD_AVX512 : CHL_SIMD_AVX2;
#else
    return CHL_SIMD_PLAIN;
#endif
}

chl_simd chl_simd_best(void) {
    const chl_simd best = supported();
    const char *limit = getenv("CHIRPLINE_SIMD");
    for (chl_simd simd = CHL_SIMD_PLAIN; limit && simd < best; simd++)
        if (!strcasecmp(limit, names[simd]))
            return simd;
    return best;
}

const char *chl_simd_name(chl_simd simd) {
    return names[simd];
}
