/* Puts rows of samples in the order and type that a file stores. */
#ifndef CHL_IO_STORAGE_H
#define CHL_IO_STORAGE_H

#include "core/array.h"

typedef struct chl_storage {
    bool multiplexed; /* the channels of each sample go side by side, as in SigMF */
    bool widened;     /* ci8 becomes ci16 */
    size_t unit;      /* the stored bytes that cannot be parted */
    size_t row_bytes; /* as stored */
} chl_storage;

chl_storage chl_storage_of(const chl_array *shape, bool multiplex, bool widen);

/* If the stored bytes of `rows` from `first` on lie in memory as they are, returns how many do, and
 * sets `*bytes`. Otherwise returns 0. */
size_t chl_storage_run(const chl_storage *storage, const chl_array *rows, size_t first,
                       const char **bytes);

/* Makes the stored bytes [first, first + size) of `rows`. Both are multiples of the unit. */
void chl_storage_fill(const chl_storage *storage, const chl_array *rows, size_t first, size_t size,
                      char *to);

#endif
