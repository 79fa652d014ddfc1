/* Which vector instructions the CPU kernels may use. */
#ifndef CHL_DEVICE_SIMD_H
#define CHL_DEVICE_SIMD_H

typedef enum chl_simd { CHL_SIMD_PLAIN, CHL_SIMD_AVX2, CHL_SIMD_AVX512 } chl_simd;

/* The best that this CPU has. CHIRPLINE_SIMD=plain or avx2 in the environment lowers it. */
chl_simd chl_simd_best(void);

const char *chl_simd_name(chl_simd simd);

#endif
