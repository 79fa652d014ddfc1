#include "io/live_data.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/report.h"
#include "io/file.h"
#include "io/page_ahead.h"
#include "io/write_behind.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096 };

/* The margin for odd samples, and so the most that is written at once. */
#define ODD_MARGIN_BYTES ((int64_t)256 << 10)

/* One thread's write() manages 1 to 3 GB/s. Well below that it gets no help. */
#define FAST_BYTES_PER_S 0.5e9

/* The disk is given a batch as soon as it is full, and may fall a few behind before writing waits.
 * Left to itself, Linux would gather gigabytes, and then stall for seconds. */
#define BATCH_BYTES ((int64_t)8 << 20)
#define BACKLOG_BYTES (12 * BATCH_BYTES)

struct chl_live_data {
    chl_atomic_file staged;
    chl_live_meta *meta;
    int file;
    bool regular, in_memory, published;
    int64_t unit, bytes, margin;
    int64_t sent, settled; /* given to the disk; on it, and out of the page cache */

    /* A fast stream is helped by the first on a RAM disk, and by the second elsewhere. */
    chl_page_ahead *ahead;
    chl_write_behind *behind;
    bool may_help, help_at_once;
    int64_t capacity, helped_bytes, timed_bytes;
    double timed_s, busy_s; /* since the rate was last judged, and within write() since then */

    /* Freeing a long earlier recording takes seconds, and happens where it is last closed. */
    int replaced;
    bool closing;
    pthread_t closer;
};

static chl_status blame(const chl_live_data *self, chl_status status, chl_error *error) {
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", self->staged.path);
    return status;
}

static chl_status cannot_write(const chl_live_data *self, chl_error *error) {
    return blame(self, chl_fail(error, CHL_FAILED, "cannot write: %s", strerror(errno)), error);
}

static void wait_for_closer(chl_live_data *self) {
    if (self->closing)
        pthread_join(self->closer, NULL);
    self->closing = false;
}

/* Here and in widen_margin, the order hides a few samples for an instant, and never shows more. */
static chl_status drop_margin(chl_live_data *self, chl_error *error) {
    chl_page_ahead_stop(self->ahead);
    self->ahead = NULL;
    self->may_help = false;
    CHL_TRY(blame(self, chl_file_resize(self->file, self->bytes, error), error));
    const bool declared = self->margin > 0;
    self->margin = 0;
    return declared ? chl_live_meta_trail(self->meta, 0, error) : CHL_OK;
}

/* Near a limit on the size of files there is no room for a margin, and it does without. */
static chl_status widen_margin(chl_live_data *self, int64_t margin, chl_error *error) {
    self->margin = margin;
    CHL_TRY(chl_live_meta_trail(self->meta, margin, error));
    return ftruncate(self->file, self->bytes + margin) == 0 ? CHL_OK : drop_margin(self, error);
}

/* Odd samples need no margin while they are written behind. */
static chl_status go_behind(chl_live_data *self, chl_error *error) {
    const int64_t margin = self->margin;
    CHL_TRY(drop_margin(self, error));
    self->behind = chl_write_behind_start(self->file, self->bytes, self->unit);
    return margin && !self->behind ? widen_margin(self, margin, error) : CHL_OK;
}

static chl_status catch_up(chl_live_data *self, chl_error *error) {
    chl_write_behind *behind = self->behind;
    if (!behind)
        return CHL_OK;
    self->behind = NULL;
    wait_for_closer(self); /* which makes room */
    return blame(self, chl_write_behind_stop(behind, &self->bytes, error), error);
}

static chl_status go_ahead(chl_live_data *self, chl_error *error) {
    self->may_help = false;
    CHL_TRY(widen_margin(self, CHL_AHEAD_BYTES, error));
    if (!self->margin)
        return CHL_OK;
    self->ahead =
        chl_page_ahead_start(self->file, self->bytes, self->capacity, chl_page_ahead_threads());
    return self->ahead ? CHL_OK : drop_margin(self, error);
}

chl_status chl_live_data_open(const char *path, chl_live_meta *meta, int64_t unit,
                              chl_write_mode mode, double bytes_per_s, chl_live_data **data,
                              chl_error *error) {
    chl_live_data *self = *data = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->file = self->replaced = -1;
    self->meta = meta;
    self->unit = unit;
    self->timed_s = chl_now_s();
    CHL_TRY(chl_atomic_file_open(&self->staged, path, error));
    CHL_TRY(blame(self, chl_file_duplicate(self->staged.descriptor, &self->file, error), error));
    self->regular = !self->staged.direct;
    struct statfs disk;
    self->in_memory =
        self->regular && fstatfs(self->file, &disk) == 0 && disk.f_type == TMPFS_MAGIC;
    self->may_help = self->regular && mode == CHL_WRITE_AUTO &&
                     (!self->in_memory || chl_page_ahead_threads() > 1);
    self->help_at_once = (self->regular && mode == CHL_WRITE_FAST) ||
                         (self->may_help && bytes_per_s >= FAST_BYTES_PER_S);
    if (self->in_memory) {
        self->capacity =
            disk.f_blocks ? (int64_t)disk.f_blocks * disk.f_bsize : (int64_t)chl_memory_limit();
        if (self->help_at_once)
            CHL_TRY(go_ahead(self, error));
    }
    if (self->regular && mode != CHL_WRITE_PLAIN && !self->margin && PAGE_BYTES % unit)
        return widen_margin(self, ODD_MARGIN_BYTES, error);
    return CHL_OK;
}

static void *close_replaced(void *data) {
    chl_live_data *self = data;
    chl_file_close(&self->replaced);
    return NULL;
}

chl_status chl_live_data_publish(chl_live_data *data, chl_error *error) {
    if (data->regular)
        data->replaced = open(data->staged.target, O_PATH | O_CLOEXEC);
    const chl_status status = chl_live_meta_publish(data->meta, &data->staged, error);
    chl_atomic_file_close(&data->staged);
    data->closing =
        data->replaced >= 0 && pthread_create(&data->closer, NULL, close_replaced, data) == 0;
    if (!data->closing)
        chl_file_close(&data->replaced);
    data->published = status == CHL_OK;
    return status;
}

/* A file system that cannot be told when to write is left to choose. */
static chl_status sync_range(const chl_live_data *self, int64_t first, int64_t end, unsigned how,
                             chl_error *error) {
    if (sync_file_range(self->file, first, end - first, how) == 0 ||
        (errno != EIO && errno != ENOSPC && errno != EDQUOT))
        return CHL_OK;
    return cannot_write(self, error);
}

static chl_status write_back(chl_live_data *self, chl_error *error) {
    const int64_t full = self->bytes / BATCH_BYTES * BATCH_BYTES, due = full - BACKLOG_BYTES;
    if (full == self->sent)
        return CHL_OK;
    CHL_TRY(sync_range(self, self->sent, full, SYNC_FILE_RANGE_WRITE, error));
    self->sent = full;
    if (due <= self->settled)
        return CHL_OK;
    CHL_TRY(sync_range(
        self, self->settled, due,
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER, error));
    posix_fadvise(self->file, self->settled, due - self->settled, POSIX_FADV_DONTNEED);
    self->settled = due;
    return CHL_OK;
}

/* A stream is also fast if write() is slow, since that may be what holds it back. On a RAM disk
 * this waits for more than the margin's bytes, so that declaring it never hides the whole file. */
static chl_status watch_rate(chl_live_data *self, chl_error *error) {
    const int64_t bytes = self->bytes - self->timed_bytes;
    if (bytes <= (self->in_memory ? CHL_AHEAD_BYTES : BATCH_BYTES))
        return CHL_OK;
    const double now_s = chl_now_s(), taken_s = now_s - self->timed_s;
    const bool fast = (double)bytes >= FAST_BYTES_PER_S * taken_s || self->busy_s > taken_s / 2;
    self->busy_s = 0;
    self->timed_bytes = self->bytes;
    self->timed_s = now_s;
    if (!fast)
        return CHL_OK;
    return self->in_memory ? go_ahead(self, error) : go_behind(self, error);
}

/* Takes in `size` bytes that are now in the file. */
static chl_status advance(chl_live_data *self, int64_t size, chl_error *error) {
    self->bytes += size;
    if (self->margin && ftruncate(self->file, self->bytes + self->margin) != 0)
        CHL_TRY(drop_margin(self, error));
    if (self->ahead)
        chl_page_ahead_advance(self->ahead, self->bytes);
    if (self->behind)
        chl_write_behind_advance(self->behind, size);
    else if (self->regular && !self->in_memory)
        CHL_TRY(write_back(self, error));
    return self->may_help && self->published ? watch_rate(self, error) : CHL_OK;
}

chl_status chl_live_data_claim(chl_live_data *data, size_t *size, char **memory, chl_error *error) {
    /* Not sooner, since the first row must be in the file when that appears. */
    if (data->help_at_once && data->published && !data->in_memory) {
        data->help_at_once = false;
        CHL_TRY(go_behind(data, error));
    }
    const int64_t most = data->margin && !data->ahead ? data->margin : CHL_AHEAD_PIECE_BYTES;
    int64_t allowed = chl_min((int64_t)*size, most / data->unit * data->unit);
    *memory = NULL;
    if (data->ahead)
        *memory = chl_page_ahead_claim(data->ahead, allowed);
    else if (data->behind)
        *memory = chl_write_behind_claim(data->behind, &allowed);
    *size = (size_t)allowed;
    if (*memory)
        return CHL_OK;
    /* When the disk is nearly full, write() fills what is left and then says why it failed. */
    return data->ahead ? drop_margin(data, error) : catch_up(data, error);
}

chl_status chl_live_data_filled(chl_live_data *data, size_t size, chl_error *error) {
    data->helped_bytes += (int64_t)size;
    return advance(data, (int64_t)size, error);
}

chl_status chl_live_data_write(chl_live_data *data, const void *bytes, size_t size,
                               chl_error *error) {
    const double start_s = chl_now_s();
    for (size_t done = 0; done < size;) {
        const char *rest = (const char *)bytes + done;
        const ssize_t count = data->regular
                                  ? pwrite(data->file, rest, size - done, data->bytes + (off_t)done)
                                  : write(data->file, rest, size - done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (data->closing && (errno == ENOSPC || errno == EDQUOT)) {
            wait_for_closer(data); /* which makes room */
        } else if (errno != EINTR) {
            data->bytes += (int64_t)done;
            return cannot_write(data, error);
        }
    }
    data->busy_s += chl_now_s() - start_s;
    return advance(data, (int64_t)size, error);
}

bool chl_live_data_is_file(const chl_live_data *data) {
    return data->regular;
}

chl_status chl_live_data_skip(chl_live_data *data, int64_t size, chl_error *error) {
    const int64_t queued = data->behind ? chl_write_behind_skip(data->behind, size) : 0;
    data->bytes += queued;
    size -= queued;
    if (!size)
        return CHL_OK;
    CHL_TRY(catch_up(data, error));
    if (ftruncate(data->file, data->bytes + size + data->margin) != 0) {
        CHL_TRY(drop_margin(data, error));
        CHL_TRY(blame(data, chl_file_resize(data->file, data->bytes + size, error), error));
    }
    return advance(data, size, error);
}

chl_status chl_live_data_finish(chl_live_data *data, int64_t row_bytes, bool sync,
                                chl_error *error) {
    const chl_status status = catch_up(data, error);
    data->bytes -= data->bytes % row_bytes;
    if (!data->regular)
        return CHL_OK;
    CHL_TRY(drop_margin(data, error));
    CHL_TRY(status);
    if (sync && fdatasync(data->file) != 0 && errno != EINVAL)
        return cannot_write(data, error);
    return CHL_OK;
}

int64_t chl_live_data_bytes(const chl_live_data *data, int64_t *helped_bytes) {
    *helped_bytes = chl_min(data->helped_bytes, data->bytes);
    return data->bytes;
}

void chl_live_data_close(chl_live_data *data) {
    if (!data)
        return;
    catch_up(data, NULL);
    chl_page_ahead_stop(data->ahead);
    wait_for_closer(data);
    chl_atomic_file_close(&data->staged);
    chl_file_close(&data->file);
    chl_free(data);
}
