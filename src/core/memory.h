/* Host allocation. All of it passes through here, so that tests can make any one fail. */
#ifndef CHL_CORE_MEMORY_H
#define CHL_CORE_MEMORY_H

#include "core/error.h"

#include <stddef.h>

#define CHL_KIB ((size_t)1 << 10)
#define CHL_MIB ((size_t)1 << 20)
#define CHL_GIB ((size_t)1 << 30)
#define CHL_ALIGNMENT 64 /* a cache line, and an AVX-512 vector */

/* Zeroed, aligned memory for `count` items, or NULL with the message set (status CHL_FAILED).
 * Large blocks use huge pages, and take no physical memory until they are touched. */
void *chl_alloc(size_t count, size_t item_bytes, chl_error *error);

char *chl_copy_text(const char *text, chl_error *error);

/* Accepts NULL. */
void chl_free(void *memory);

/* What this process may use: physical memory, or its control group's limit if that is lower. */
size_t chl_memory_limit(void);

/* For tests: lets `count` more allocations succeed and fails the next one. Negative turns it off.
 * Returns what was left of the previous count, which is negative if the failure happened. */
long chl_alloc_fail_after(long count);

static inline size_t chl_round_up(size_t value, size_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

#endif
