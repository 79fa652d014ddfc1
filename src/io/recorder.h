/* Writes echoes, [pulse][channel][sample], or the frames of any stream, as they come: to SigMF, to
 * .npy or to standard output. */
#ifndef CHL_IO_RECORDER_H
#define CHL_IO_RECORDER_H

#include "core/frame.h"
#include "io/live_data.h"

#include <jansson.h>

/* The most memory that a recorder holds; one that takes frames has their notes too. */
#define CHL_RECORDER_BYTES ((size_t)1 << 20)
#define CHL_RECORDER_NOTE_BYTES (CHL_MAX_NOTES * (sizeof(chl_note) + sizeof(int32_t)))

struct chl_context;
typedef struct chl_recorder chl_recorder;

/* Says, before any work is done, whether `path` has a known extension and can be created. Without
 * that extension it is `*stem_length` long. */
chl_status chl_recorder_check(const char *path, bool endless, int *stem_length, chl_error *error);

/* `whole` has the type and shape of all the echoes, and no data. The files appear whole or not at
 * all, unless its rows are CHL_ENDLESS: then they are put in place with the first row, and grow as
 * more come. "-" is bare samples on standard output. The members of `description`, such as
 * "radar" and "uv_per_count", go into the metadata or the sidecar. */
chl_status chl_recorder_open(const char *path, const chl_array *whole, const json_t *description,
                             chl_recorder **recorder, chl_error *error);

/* A NaN or infinity is CHL_INVALID. */
chl_status chl_recorder_append(chl_recorder *recorder, const chl_array *rows, chl_error *error);

/* Says whether a port's frames could be recorded at `path`, and changes nothing. With NULL it
 * checks only the path. */
chl_status chl_recorder_check_port(const char *path, const chl_port *port, chl_error *error);

/* Whether recording to `path` would replace the file, or the SigMF recording, `other`. */
bool chl_recorder_replaces(const char *path, const char *other);

/* Records a port's stream, to SigMF or "-", as an endless one. Integers become ci16. `port` must
 * outlive the recorder, which reads its description at the first row and again on commit. The
 * workers of `context`, unless that is NULL, help with a fast stream. */
chl_status chl_recorder_open_port(const char *path, const chl_port *port, chl_write_mode mode,
                                  const struct chl_context *context, chl_recorder **recorder,
                                  chl_error *error);

/* Adds a frame of that port, with its marks and gain, after zeros for any rows that were dropped.
 * If it fails, the recording ends with the last whole row, and the message says how long it is. */
chl_status chl_recorder_take(chl_recorder *recorder, const chl_frame *frame, chl_error *error);

/* Adds samples, bytes, annotations and so on to a JSON object. */
void chl_recorder_summarise(const chl_recorder *recorder, json_t *object);

/* Whether the reader of an endless stream has closed its pipe. That is no error, and further rows
 * are dropped. */
bool chl_recorder_abandoned(const chl_recorder *recorder);

/* An endless recording that got no rows leaves no files. */
chl_status chl_recorder_commit(chl_recorder *recorder, chl_error *error);

/* Accepts NULL. An endless recording keeps its rows even without a commit. */
void chl_recorder_close(chl_recorder *recorder);

#endif
