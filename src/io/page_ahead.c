#include "io/page_ahead.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/mman.h>

/* From Linux 5.14. An older kernel refuses it, and write() takes over. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* More threads only contend for the file's tree of pages. */
enum { MAX_THREADS = 6 };

/* What one page table maps, so that no two threads want the same table's lock. */
#define CHUNK_BYTES ((int64_t)2 << 20)

/* Filled pages leave the address space in small steps, which keeps the resident size flat. Their
 * tables go in large ones, since that stalls every fault in the process. */
#define SWEEP_BYTES ((int64_t)16 << 20)
#define UNMAP_BYTES ((int64_t)1 << 30)

#define IDLE INT64_MAX

typedef struct helper {
    chl_page_ahead *owner;
    pthread_t thread;
    int64_t chunk; /* the offset that it is working on, or IDLE */
} helper;

/* Offsets are the file's. The lock guards all that changes. */
struct chl_page_ahead {
    char *map;
    int64_t capacity;
    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    int64_t written, next, refused, swept, unmapped;
    bool sweeping, stopping;
    int count;
    helper helpers[MAX_THREADS];
};

int chl_page_ahead_threads(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return MAX_THREADS; /* there are more cores than a set holds */
    return (int)chl_min(CPU_COUNT(&allowed) / 2, MAX_THREADS);
}

static int64_t chunk_of(int64_t offset) {
    return offset / CHUNK_BYTES * CHUNK_BYTES;
}

/* No helper is, or will be, faulting before this. */
static int64_t settled(const chl_page_ahead *self) {
    int64_t end = self->next;
    for (int i = 0; i < MAX_THREADS; i++)
        end = chl_min(end, self->helpers[i].chunk);
    return end;
}

static bool can_fault(const chl_page_ahead *self) {
    return self->next < self->refused &&
           self->next + CHUNK_BYTES <= self->written + CHL_AHEAD_BYTES;
}

static void fault(chl_page_ahead *self, helper *me) {
    const int64_t chunk = me->chunk = self->next;
    self->next += CHUNK_BYTES;
    if (can_fault(self))
        pthread_cond_signal(&self->work);
    pthread_mutex_unlock(&self->lock);
    const bool done = madvise(self->map + chunk, CHUNK_BYTES, MADV_POPULATE_WRITE) == 0;
    pthread_mutex_lock(&self->lock);
    me->chunk = IDLE;
    if (!done)
        self->refused = chl_min(self->refused, chunk);
    pthread_cond_signal(&self->progress);
}

static void sweep(chl_page_ahead *self, int64_t end) {
    const int64_t first = self->swept, unmapped = self->unmapped;
    self->sweeping = true;
    pthread_mutex_unlock(&self->lock);
    madvise(self->map + first, (size_t)(end - first), MADV_DONTNEED);
    const bool unmap = end - unmapped >= UNMAP_BYTES &&
                       munmap(self->map + unmapped, (size_t)(end - unmapped)) == 0;
    pthread_mutex_lock(&self->lock);
    self->sweeping = false;
    self->swept = end;
    self->unmapped = unmap ? end : unmapped;
}

static void *help(void *argument) {
    helper *me = argument;
    chl_page_ahead *self = me->owner;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        const int64_t behind =
            chl_min(chl_min(chunk_of(self->written), self->capacity), settled(self));
        if (!self->sweeping && behind - self->swept >= SWEEP_BYTES)
            sweep(self, behind);
        else if (can_fault(self))
            fault(self, me);
        else
            pthread_cond_wait(&self->work, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

chl_page_ahead *chl_page_ahead_start(int file, int64_t written, int64_t capacity, int threads) {
    chl_page_ahead *self = chl_alloc(1, sizeof *self, NULL);
    if (!self)
        return NULL;
    *self = (chl_page_ahead){
        .capacity = chunk_of(capacity),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .progress = PTHREAD_COND_INITIALIZER,
        .written = written,
        .next = chunk_of(written),
        .refused = chunk_of(capacity),
    };
    self->map = mmap(NULL, (size_t)self->capacity, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (self->map == MAP_FAILED) {
        chl_free(self);
        return NULL;
    }
    for (int i = 0; i < MAX_THREADS; i++)
        self->helpers[i] = (helper){.owner = self, .chunk = IDLE};
    for (helper *next = self->helpers; self->count < chl_clamp(threads, 1, MAX_THREADS); next++) {
        if (pthread_create(&next->thread, NULL, help, next) != 0)
            break;
        self->count++;
    }
    if (self->count)
        return self;
    chl_page_ahead_stop(self);
    return NULL;
}

char *chl_page_ahead_claim(chl_page_ahead *ahead, int64_t size) {
    pthread_mutex_lock(&ahead->lock);
    const int64_t first = ahead->written, end = first + size;
    while (end <= ahead->refused && end > settled(ahead))
        pthread_cond_wait(&ahead->progress, &ahead->lock);
    const bool ready = end <= ahead->refused;
    pthread_mutex_unlock(&ahead->lock);
    return ready ? ahead->map + first : NULL;
}

void chl_page_ahead_advance(chl_page_ahead *ahead, int64_t written) {
    pthread_mutex_lock(&ahead->lock);
    ahead->written = written;
    ahead->next = chl_max(ahead->next, chunk_of(written)); /* past a hole */
    const bool wanted = can_fault(ahead);
    pthread_mutex_unlock(&ahead->lock);
    if (wanted)
        pthread_cond_signal(&ahead->work);
}

void chl_page_ahead_stop(chl_page_ahead *ahead) {
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->stopping = true;
    pthread_cond_broadcast(&ahead->work);
    pthread_mutex_unlock(&ahead->lock);
    for (int i = 0; i < ahead->count; i++)
        pthread_join(ahead->helpers[i].thread, NULL);
    if (ahead->unmapped < ahead->capacity)
        munmap(ahead->map + ahead->unmapped, (size_t)(ahead->capacity - ahead->unmapped));
    pthread_cond_destroy(&ahead->progress);
    pthread_cond_destroy(&ahead->work);
    pthread_mutex_destroy(&ahead->lock);
    chl_free(ahead);
}
