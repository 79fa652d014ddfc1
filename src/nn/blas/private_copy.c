/* The linker's --wrap sends these calls here from the module's own copy of OpenBLAS. That
 * copy then starts no threads, takes no lock and allocates nothing. A BLAS that the host program
 * uses, and its environment, stay as they are. */
#include "device/simd.h"
#include "nn/blas/blas.h"

#include <string.h>

char *real_getenv(const char *name) __asm__("__real_getenv");
void *real_take_buffer(int position) __asm__("__real_blas_memory_alloc");
void real_leave_buffer(void *memory) __asm__("__real_blas_memory_free");
void *real_malloc(size_t bytes) __asm__("__real_malloc");
void real_free(void *memory) __asm__("__real_free");

const char *chl_blas_getenv(const char *name) __asm__("__wrap_getenv");
void *chl_blas_take_buffer(int position) __asm__("__wrap_blas_memory_alloc");
void chl_blas_leave_buffer(void *memory) __asm__("__wrap_blas_memory_free");
void *chl_blas_malloc(size_t bytes) __asm__("__wrap_malloc");
void chl_blas_free(void *memory) __asm__("__wrap_free");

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

static void *borrow(void) {
    chl_blas_room *room = chl_blas_own_room();
    if (!fits_room || !room || room->lent)
        return NULL;
    room->lent = true;
    return room->memory;
}

static bool give_back(const void *memory) {
    chl_blas_room *room = chl_blas_own_room();
    if (!room || memory != room->memory)
        return false;
    room->lent = false;
    return true;
}

void *chl_blas_take_buffer(int position) {
    void *memory = borrow();
    return memory ? memory : real_take_buffer(position);
}

void chl_blas_leave_buffer(void *memory) {
    if (!give_back(memory))
        real_leave_buffer(memory);
}

/* Its AVX-512 kernels for small matrices take no buffer, but allocate one for their last columns.
 */
void *chl_blas_malloc(size_t bytes) {
    void *memory = bytes <= CHL_BLAS_ROOM_BYTES ? borrow() : NULL;
    return memory ? memory : real_malloc(bytes);
}

void chl_blas_free(void *memory) {
    if (!give_back(memory))
        real_free(memory);
}
