/* The linker's --wrap sends three kinds of call here from the module's own copy of OpenBLAS. That
 * copy then starts no threads, takes no lock and maps no memory. A BLAS that the host program uses,
 * and its environment, stay as they are. */
#include "device/simd.h"
#include "nn/blas/blas.h"

#include <string.h>

char *real_getenv(const char *name) __asm__("__real_getenv");
void *real_alloc(int position) __asm__("__real_blas_memory_alloc");
void real_free(void *memory) __asm__("__real_blas_memory_free");

const char *chl_blas_getenv(const char *name) __asm__("__wrap_getenv");
void *chl_blas_alloc(int position) __asm__("__wrap_blas_memory_alloc");
void chl_blas_free(void *memory) __asm__("__wrap_blas_memory_free");

/* Whether its kernels are those for which CHL_BLAS_ROOM_BYTES is known to be enough. */
static bool fits_room;

/* OpenBLAS goes by the CPU's model number, and takes SSE3 for a model that is newer than itself. */
static const char *core_name(void) {
#ifdef __x86_64__
    __builtin_cpu_init(); /* this runs in a constructor */
#endif
    const chl_simd simd = chl_simd_best();
    fits_room = simd != CHL_SIMD_PLAIN;
    return simd == CHL_SIMD_AVX512 ? "SkylakeX" : simd == CHL_SIMD_AVX2 ? "Haswell" : NULL;
}

const char *chl_blas_getenv(const char *name) {
    if (!strcmp(name, "OPENBLAS_NUM_THREADS"))
        return "1";
    return strcmp(name, "OPENBLAS_CORETYPE") ? real_getenv(name) : core_name();
}

void *chl_blas_alloc(int position) {
    void *room = chl_blas_room();
    return fits_room && room ? room : real_alloc(position);
}

void chl_blas_free(void *memory) {
    if (memory != chl_blas_room())
        real_free(memory);
}
