/* The linker's --wrap sends these calls here from the module's own copy of OpenBLAS. That
 * copy then starts no threads, takes no lock and allocates nothing. A BLAS that the host program
 * uses, and its environment, stay as they are. */
#include "device/simd.h"
#include "nn/blas/blas.h"

#include <pthread.h>
#include <stdlib.h>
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

/* Whether CHL_BLAS_ROOM_BYTES is enough. If not, OpenBLAS takes its own buffers, under a lock. */
static bool fits_room;

/* Where OpenBLAS repacks the operands depends on its version and its build. So one product, too
 * large for the kernels that repack nothing, gets ample room and is asked where it put them. */
static void try_room(void) {
    enum { SIDE = 256, FLOATS = SIDE * SIDE, AMPLE_BYTES = 32 << 20, LINE = 64 };
    char *memory = chl_simd_best() == CHL_SIMD_PLAIN ? NULL : calloc(1, AMPLE_BYTES);
    if (!memory)
        return;
    float *left = (void *)(memory + LINE - (uintptr_t)memory % LINE), *right = left + FLOATS;
    float *out = right + FLOATS, *room = out + FLOATS;
    for (int i = 0; i < FLOATS; i++) {
        left[i] = 1;
        right[i] = 2;
    }
    const chl_blas_product product = {
        SIDE, SIDE, SIDE, {left, SIDE, false}, {right, SIDE, false}, out, SIDE, .adds = true};
    fits_room = true;
    chl_blas_module.multiply(&product, room);
    /* Each must start early enough for the largest operand, with its padding. */
    const size_t last =
        CHL_BLAS_ROOM_BYTES / sizeof(float) - (size_t)CHL_BLAS_SIDE * (CHL_BLAS_SIDE + LINE);
    bool has_left = false, has_right = false;
    for (size_t i = 0; i < last && !(has_left && has_right); i++) {
        has_left |= room[i] == 1;
        has_right |= room[i] == 2;
    }
    fits_room = has_left && has_right;
    real_free(memory);
}

void chl_blas_try_room(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, try_room);
}

/* OpenBLAS goes by the CPU's model number, and takes SSE3 for a model that is newer than itself. */
static const char *core_name(void) {
#ifdef __x86_64__
    __builtin_cpu_init(); /* this runs in a constructor */
#endif
    const chl_simd simd = chl_simd_best();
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
