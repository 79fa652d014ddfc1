/* Which vector instructions the CPU kernels may use. */
#ifndef CHL_DEVICE_SIMD_H
#define CHL_DEVICE_SIMD_H

typedef enum chl_simd { CHL_SIMD_PLAIN, CHL_SIMD_AVX2, CHL_SIMD_AVX512 } chl_simd;

/* The best that this CPU has. CHIRPLINE_SIMD=plain or avx2 in the environment lowers it. */
chl_simd chl_simd_best(void);

const char *chl_simd_name(chl_simd simd);

/* In a file that is compiled for each instruction set: `name` followed by _plain, _avx2 or _avx512.
 */
#define CHL_SIMD_NAME(name) CHL_SIMD_JOIN(name, CHL_SIMD)
#define CHL_SIMD_JOIN(name, simd) CHL_SIMD_PASTE(name, simd)
#define CHL_SIMD_PASTE(name, simd) name##_##simd

/* The address of the variant of `name` for `simd`. */
#ifdef __x86_64__
#define CHL_SIMD_VARIANT(name, simd)                                                               \
    ((simd) == CHL_SIMD_AVX512 ? &name##_avx512                                                    \
     : (simd) == CHL_SIMD_AVX2 ? &name##_avx2                                                      \
                               : &name##_plain)
#else
#define CHL_SIMD_VARIANT(name, simd) ((void)(simd), &name##_plain)
#endif

#endif
