#include "core/memory.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Blocks from this size on are mapped, so that freeing one returns it to the system at once.
 * AddressSanitizer only guards the heap, so its builds map nothing. */
#ifdef __SANITIZE_ADDRESS__
#define MAPPED_FROM SIZE_MAX
#else
#define MAPPED_FROM (256 * CHL_KIB)
#endif

static atomic_long failure_countdown = -1;

long chl_alloc_fail_after(long count) {
    return atomic_exchange(&failure_countdown, count);
}

static int must_fail(void) {
    return atomic_load(&failure_countdown) >= 0 && atomic_fetch_sub(&failure_countdown, 1) == 0;
}

/* Each block starts with one aligned header, which holds its whole size. */
static void *obtain(size_t bytes) {
    if (bytes < MAPPED_FROM) {
        void *block = NULL;
        return posix_memalign(&block, CHL_ALIGNMENT, bytes) ? NULL : memset(block, 0, bytes);
    }
    void *block = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    /* A column of a large array touches a new small page on every row. */
    madvise(block, bytes, MADV_HUGEPAGE);
    return block;
}

void *chl_alloc(size_t count, size_t item_bytes, chl_error *error) {
    const double wanted = (double)count * (double)item_bytes;
    const size_t bytes = count * item_bytes + CHL_ALIGNMENT;
    char *block = wanted > 0x1p46 || must_fail() ? NULL : obtain(bytes);
    if (!block) {
        chl_error_set(error, "out of memory: could not allocate %.0f bytes", wanted);
        return NULL;
    }
    memcpy(block, &bytes, sizeof bytes);
    return block + CHL_ALIGNMENT;
}

char *chl_copy_text(const char *text, chl_error *error) {
    const size_t bytes = strlen(text) + 1;
    char *copy = chl_alloc(bytes, 1, error);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

void chl_free(void *memory) {
    if (!memory)
        return;
    char *block = (char *)memory - CHL_ALIGNMENT;
    size_t bytes;
    memcpy(&bytes, block, sizeof bytes);
    if (bytes < MAPPED_FROM)
        free(block);
    else
        munmap(block, bytes);
}

size_t chl_memory_limit(void) {
    size_t limit = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
    if (file) {
        char line[32];
        const size_t group = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
        if (group > 0 && group < limit) /* "max" reads as 0 */
            limit = group;
        fclose(file);
    }
    return limit;
}
