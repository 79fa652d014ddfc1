#include "io/write_behind.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum {
    BLOCK_BYTES = 4096, /* O_DIRECT needs addresses, offsets and sizes in a disk's blocks */
    /* A write is made when this much waits, or after this long. The kernel splits a long one into
     * many requests, which keeps the disk's queue full. */
    LEAST_WRITE_BYTES = 8 << 20,
    MOST_WRITE_BYTES = 32 << 20,
    PATIENCE_NS = 50000000,
    MAX_HOLES = 256
};

/* Holes wait in line with the data. To empty the ring for each would keep the disk so slow that a
 * link which had begun to drop frames would never stop. */
typedef struct hole {
    int64_t at, size; /* both whole grains */
} hole;

/* Offsets are the file's, less its holes. The lock guards all that changes. */
struct chl_write_behind {
    int file, flags;
    char *memory, *ring;
    int64_t grain;      /* whole blocks and whole units */
    int64_t ring_bytes; /* whole grains */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    int64_t written, filled;
    int64_t skipped; /* the holes before `written` */
    int64_t holes_passed, holes_added;
    hole holes[MAX_HOLES];
    bool failed, stopping;
};

/* Passes any holes at `written`, and returns the bytes from there to the next, or to the wrap. */
static int64_t next_run(chl_write_behind *self) {
    int64_t end = self->filled;
    for (; self->holes_passed < self->holes_added; self->holes_passed++) {
        const hole *next = &self->holes[self->holes_passed % MAX_HOLES];
        if (next->at > self->written) {
            end = next->at;
            break;
        }
        self->skipped += next->size;
    }
    return chl_min(end - self->written, self->ring_bytes - self->written % self->ring_bytes);
}

/* Only one thread at a time moves `written` and `skipped`, so it needs no lock to read them. */
static chl_status put_run(const chl_write_behind *self, int64_t size, chl_error *error) {
    return chl_file_put_at(self->file, self->written + self->skipped,
                           self->ring + self->written % self->ring_bytes, (size_t)size, error);
}

static void wait_for_work(chl_write_behind *self) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_nsec += PATIENCE_NS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    while (!self->stopping && self->holes_passed == self->holes_added &&
           self->filled - self->written < LEAST_WRITE_BYTES)
        if (pthread_cond_timedwait(&self->work, &self->lock, &until) == ETIMEDOUT)
            return;
}

static void *empty_ring(void *behind) {
    chl_write_behind *self = behind;
    pthread_mutex_lock(&self->lock);
    while (!self->failed) {
        wait_for_work(self);
        const int64_t size = chl_min(next_run(self), MOST_WRITE_BYTES) / self->grain * self->grain;
        if (!size && self->stopping)
            break;
        pthread_mutex_unlock(&self->lock);
        const bool done = put_run(self, size, NULL) == CHL_OK;
        pthread_mutex_lock(&self->lock);
        self->written += done ? size : 0;
        self->failed = !done;
        pthread_cond_signal(&self->progress);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void release(chl_write_behind *self) {
    pthread_cond_destroy(&self->progress);
    pthread_cond_destroy(&self->work);
    pthread_mutex_destroy(&self->lock);
    chl_free(self->memory);
    chl_free(self);
}

/* The ring begins with the part of a grain that the file already has. */
static bool launch(chl_write_behind *self) {
    if (self->flags < 0 || !(self->memory = chl_alloc(CHL_BEHIND_BYTES + BLOCK_BYTES, 1, NULL)))
        return false;
    self->ring = self->memory + (BLOCK_BYTES - (uintptr_t)self->memory % BLOCK_BYTES);
    if (chl_file_read_at(self->file, self->written, self->ring + self->written % self->ring_bytes,
                         (size_t)(self->filled - self->written), NULL) != CHL_OK ||
        fcntl(self->file, F_SETFL, self->flags | O_DIRECT) != 0)
        return false;
    if (pthread_create(&self->thread, NULL, empty_ring, self) == 0)
        return true;
    fcntl(self->file, F_SETFL, self->flags);
    return false;
}

chl_write_behind *chl_write_behind_start(int file, int64_t written, int64_t unit) {
    int64_t grain = unit;
    while (grain % BLOCK_BYTES)
        grain *= 2;
    chl_write_behind *self = grain <= LEAST_WRITE_BYTES ? chl_alloc(1, sizeof *self, NULL) : NULL;
    if (!self)
        return NULL;
    *self = (chl_write_behind){
        .file = file,
        .flags = fcntl(file, F_GETFL),
        .grain = grain,
        .ring_bytes = CHL_BEHIND_BYTES / grain * grain,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .progress = PTHREAD_COND_INITIALIZER,
        .written = written / grain * grain,
        .filled = written,
    };
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&self->work, &steady);
    pthread_condattr_destroy(&steady);
    if (launch(self))
        return self;
    release(self);
    return NULL;
}

char *chl_write_behind_claim(chl_write_behind *behind, int64_t *size) {
    pthread_mutex_lock(&behind->lock);
    const int64_t place = behind->filled % behind->ring_bytes;
    *size = chl_min(*size, behind->ring_bytes - place);
    while (!behind->failed && behind->filled + *size - behind->written > behind->ring_bytes)
        pthread_cond_wait(&behind->progress, &behind->lock);
    const bool failed = behind->failed;
    pthread_mutex_unlock(&behind->lock);
    return failed ? NULL : behind->ring + place;
}

void chl_write_behind_advance(chl_write_behind *behind, int64_t size) {
    pthread_mutex_lock(&behind->lock);
    behind->filled += size;
    if (behind->filled - behind->written >= LEAST_WRITE_BYTES)
        pthread_cond_signal(&behind->work);
    pthread_mutex_unlock(&behind->lock);
}

static bool add_hole(chl_write_behind *self, int64_t size) {
    pthread_mutex_lock(&self->lock);
    while (!self->failed && self->holes_added - self->holes_passed == MAX_HOLES)
        pthread_cond_wait(&self->progress, &self->lock);
    const bool added = !self->failed;
    if (added)
        self->holes[self->holes_added++ % MAX_HOLES] = (hole){self->filled, size};
    pthread_cond_signal(&self->work);
    pthread_mutex_unlock(&self->lock);
    return added;
}

int64_t chl_write_behind_skip(chl_write_behind *behind, int64_t size) {
    int64_t done = 0;
    while (done < size) {
        const int64_t within = behind->filled % behind->grain;
        int64_t step = within ? 0 : (size - done) / behind->grain * behind->grain;
        if (step && !add_hole(behind, step))
            break;
        if (!step) {
            step = chl_min(size - done, behind->grain - within);
            char *zeros = chl_write_behind_claim(behind, &step);
            if (!zeros)
                break;
            memset(zeros, 0, (size_t)step);
            chl_write_behind_advance(behind, step);
        }
        done += step;
    }
    return done;
}

chl_status chl_write_behind_stop(chl_write_behind *behind, int64_t *written, chl_error *error) {
    pthread_mutex_lock(&behind->lock);
    behind->stopping = true;
    pthread_cond_signal(&behind->work);
    pthread_mutex_unlock(&behind->lock);
    pthread_join(behind->thread, NULL);
    fcntl(behind->file, F_SETFL, behind->flags);
    chl_status status = CHL_OK;
    for (int64_t size; status == CHL_OK && (size = next_run(behind)) > 0; behind->written += size)
        status = put_run(behind, size, error);
    *written = behind->written + behind->skipped;
    struct stat facts;
    if (status != CHL_OK && fstat(behind->file, &facts) == 0)
        *written = facts.st_size;
    release(behind);
    return status;
}
