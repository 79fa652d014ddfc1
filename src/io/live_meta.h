/* The metadata of a SigMF recording that is still being made. It is valid at every instant.
 *
 * Its lists end in white space, and a note is one small write there that stays within a page, which
 * not even SIGKILL can cut. So a note costs microseconds, needs no room on the disk, and is in the
 * file before the samples that it describes. When the space is used up, a longer file replaces it.
 */
#ifndef CHL_IO_LIVE_META_H
#define CHL_IO_LIVE_META_H

#include "io/atomic_file.h"
#include "io/notes.h"

/* The last covers all further losses. This keeps the file within the 16 MiB that readers take. */
#define CHL_MAX_NOTES 50000

typedef struct chl_live_meta chl_live_meta;

/* `document` has "global" and the first of the "captures"; NULL is one that lacked memory. Nothing
 * appears at `path` yet. Close `*meta` even if this fails. */
chl_status chl_live_meta_open(const char *path, const json_t *document, chl_live_meta **meta,
                              chl_error *error);

/* Puts the metadata in place, together with `data`. */
chl_status chl_live_meta_publish(chl_live_meta *meta, chl_atomic_file *data, chl_error *error);

/* A loss that follows directly on a like one extends it. A restart also begins a capture. */
chl_status chl_live_meta_note(chl_live_meta *meta, chl_note note, chl_error *error);

/* Sets core:trailing_bytes, or with 0 removes it. */
chl_status chl_live_meta_trail(chl_live_meta *meta, int64_t bytes, chl_error *error);

/* Writes it for the last time, for `samples` and without the white space. This works on a full disk
 * too. `document`, unless NULL, replaces the first. */
chl_status chl_live_meta_finish(chl_live_meta *meta, const json_t *document, int64_t samples,
                                chl_error *error);

const chl_note *chl_live_meta_notes(const chl_live_meta *meta, int64_t *count);

/* Accepts NULL. */
void chl_live_meta_close(chl_live_meta *meta);

#endif
