/* The data file of a SigMF recording that is still being made. Whenever the process dies, the file
 * less its core:trailing_bytes is whole samples, all of which were written.
 *
 * Usually it is simply appended to. In two cases it is kept longer than its samples by a margin,
 * which the metadata declares, so that its length moves only in single steps after each write:
 * when pages are made ready ahead, and when a sample's channels do not divide a page, since SIGKILL
 * ends a write at any page. */
#ifndef CHL_IO_LIVE_DATA_H
#define CHL_IO_LIVE_DATA_H

#include "io/live_meta.h"

/* Threads can help with writing: io/page_ahead.h on a RAM disk, and io/write_behind.h elsewhere. */
typedef enum chl_write_mode {
    CHL_WRITE_AUTO, /* once the stream proves fast */
    CHL_WRITE_FAST, /* from the start */
    CHL_WRITE_PLAIN /* never; nor is there a margin for any reason */
} chl_write_mode;

typedef struct chl_live_data chl_live_data;

/* A `unit` is the bytes of one sample of all channels. `bytes_per_s` is 0 if it is not known.
 * Nothing appears at `path` yet. Close `*data` even if this fails. */
chl_status chl_live_data_open(const char *path, chl_live_meta *meta, int64_t unit,
                              chl_write_mode mode, double bytes_per_s, chl_live_data **data,
                              chl_error *error);

/* Puts both files in place of any earlier recording. */
chl_status chl_live_data_publish(chl_live_data *data, chl_error *error);

/* Lowers `*size` to what may be added at once. If `*memory` is then not NULL, fill it and call
 * chl_live_data_filled; otherwise call chl_live_data_write. Sizes are whole units. */
chl_status chl_live_data_claim(chl_live_data *data, size_t *size, char **memory, chl_error *error);
chl_status chl_live_data_filled(chl_live_data *data, size_t size, chl_error *error);
chl_status chl_live_data_write(chl_live_data *data, const void *bytes, size_t size,
                               chl_error *error);

/* Whether it is a file, in which zeros can be a hole, and not a pipe or device. */
bool chl_live_data_is_file(const chl_live_data *data);

/* Adds such a hole. It takes no time, which a disk that has fallen behind could not spare. */
chl_status chl_live_data_skip(chl_live_data *data, int64_t size, chl_error *error);

/* Cuts the file to a multiple of `row_bytes`. With `sync`, waits until the disk has it all. */
chl_status chl_live_data_finish(chl_live_data *data, int64_t row_bytes, bool sync,
                                chl_error *error);

/* How many bytes it has, and how many of them threads helped with. */
int64_t chl_live_data_bytes(const chl_live_data *data, int64_t *helped_bytes);

/* Accepts NULL. */
void chl_live_data_close(chl_live_data *data);

#endif
