/* Makes the pages of a file on a RAM disk ready before they are filled.
 *
 * Most of a write there is the kernel finding and clearing pages, which write() does under a lock
 * of the file. Page faults take no such lock, so several threads fault ahead of a plain copy. They
 * do it with MADV_POPULATE_WRITE, which reports a full disk where a touch would raise SIGBUS. */
#ifndef CHL_IO_PAGE_AHEAD_H
#define CHL_IO_PAGE_AHEAD_H

#include <stdint.h>

/* How far the file must reach beyond what is written, and the most that is asked for at once. */
#define CHL_AHEAD_BYTES ((int64_t)32 << 20)
#define CHL_AHEAD_PIECE_BYTES ((int64_t)4 << 20)

typedef struct chl_page_ahead chl_page_ahead;

/* How many threads this machine can spare for it. */
int chl_page_ahead_threads(void);

/* `file` has `written` bytes, and can grow to `capacity`. NULL if the system refuses. */
chl_page_ahead *chl_page_ahead_start(int file, int64_t written, int64_t capacity, int threads);

/* Waits for the memory of the next `size` bytes. NULL if the disk has no room for them. */
char *chl_page_ahead_claim(chl_page_ahead *ahead, int64_t size);

/* Says that the file now has `written` bytes, and is CHL_AHEAD_BYTES longer. */
void chl_page_ahead_advance(chl_page_ahead *ahead, int64_t written);

/* Accepts NULL. */
void chl_page_ahead_stop(chl_page_ahead *ahead);

#endif
