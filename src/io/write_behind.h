/* Appends to a file on a disk past the page cache, from a ring that a thread of its own empties.
 *
 * Through the cache, a write costs a whole core at about 2 GB/s, which is less than many disks
 * take. The file's length moves only when a write is complete, and always by whole units. */
#ifndef CHL_IO_WRITE_BEHIND_H
#define CHL_IO_WRITE_BEHIND_H

#include "core/error.h"

#include <stdint.h>

/* The ring: the most that has been given and is not yet in the file. */
#define CHL_BEHIND_BYTES ((int64_t)64 << 20)

typedef struct chl_write_behind chl_write_behind;

/* `file` has `written` bytes, and is not to be used until the stop. NULL if the system refuses. */
chl_write_behind *chl_write_behind_start(int file, int64_t written, int64_t unit);

/* Waits for room, and lowers `*size` to the whole units that fit there. NULL if a write failed. */
char *chl_write_behind_claim(chl_write_behind *behind, int64_t *size);

/* Says that the next `size` bytes are now in the ring. */
void chl_write_behind_advance(chl_write_behind *behind, int64_t size);

/* Adds zeros, most of them as a hole. Returns how many, which is fewer if a write failed. */
int64_t chl_write_behind_skip(chl_write_behind *behind, int64_t size);

/* Writes the rest in the ordinary way, and sets `*written` to what the file has, even if that
 * fails. */
chl_status chl_write_behind_stop(chl_write_behind *behind, int64_t *written, chl_error *error);

#endif
