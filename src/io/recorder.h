/* Writes echoes, [pulse][channel][sample], as they come: to SigMF, to .npy or to standard output.
 */
#ifndef CHL_IO_RECORDER_H
#define CHL_IO_RECORDER_H

#include "core/frame.h"

#include <jansson.h>

/* The most memory that a recorder holds. */
#define CHL_RECORDER_BYTES ((size_t)1 << 20)

typedef struct chl_recorder chl_recorder;

/* Says, before any work is done, whether `path` has a known extension and can be created. Without
 * that extension it is `*stem_length` long. */
chl_status chl_recorder_check(const char *path, bool endless, int *stem_length, chl_error *error);

/* `whole` has the type and shape of all the echoes, and no data. The files appear whole or not at
 * all, unless its rows are CHL_ENDLESS: then the metadata is put in place at once, and the samples
 * as they come. "-" is bare samples on standard output. The members of `description`, such as
 * "radar" and "uv_per_count", go into the metadata or the sidecar. */
chl_status chl_recorder_open(const char *path, const chl_array *whole, const json_t *description,
                             chl_recorder **recorder, chl_error *error);

/* A NaN or infinity is CHL_INVALID. */
chl_status chl_recorder_append(chl_recorder *recorder, const chl_array *rows, chl_error *error);

/* Whether the reader of an endless stream has closed its pipe. That is no error, and further rows
 * are dropped. */
bool chl_recorder_abandoned(const chl_recorder *recorder);

chl_status chl_recorder_commit(chl_recorder *recorder, chl_error *error);

/* Accepts NULL. */
void chl_recorder_close(chl_recorder *recorder);

#endif
