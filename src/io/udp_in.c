#include "io/udp_in.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/report.h"
#include "io/file.h"
#include "io/socket_in.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define BATCH 32
#define WRAP UINT32_MAX /* as an entry's size: the next one is at the ring's start */

/* Waking a thread costs the waker, which on loopback is the sender, and tends to put both on one
 * core. So while traffic is heavy, and for a while after, each of our two threads naps instead of
 * waiting to be woken. That needs a socket which can hold what comes meanwhile. */
#define NAP_S 50e-6
#define NAP_NEEDS_BYTES (4 * CHL_MIB)
#define HEAVY_BYTES (256 * CHL_KIB) /* within HEAVY_S */
#define HEAVY_S 1e-3
#define LINGER_S 0.1

/* A core that goes idle can take 10 ms to come back, above all in a virtual machine. If the socket
 * would fill sooner than that, its thread does not even nap. */
#define WAKING_S 10e-3

/* In the ring, before each message's bytes. */
typedef struct entry {
    _Alignas(CHL_ALIGNMENT) uint32_t size;
    uint32_t segment; /* the size of each datagram that was merged into it; the last may be less */
    uint32_t dropped;
    double time_s;
} entry;

#define SLOT (sizeof(entry) + 64 * CHL_KIB)

struct chl_udp_in {
    int socket, bell; /* the second wakes the thread */
    uint8_t *ring;
    size_t ring_bytes, socket_bytes;
    pthread_t thread;
    bool running;
    pthread_mutex_t lock;
    pthread_cond_t news;
    atomic_bool finishing, closing, ended;
    int cause; /* an errno, which is set before `ended` */

    /* Counts of bytes, which never wrap. Each thread's own have their own cache line. */
    _Alignas(CHL_ALIGNMENT) atomic_size_t written;
    atomic_size_t peak_bytes;
    atomic_bool heavy;
    uint32_t drops;
    _Alignas(CHL_ALIGNMENT) atomic_size_t released;
    size_t seen;          /* `written`, when it was last looked at */
    const entry *current; /* which is being handed out */
    size_t handed;
};

/* A long message keeps its whole slot, so that the next need not be moved. */
static size_t span_of(size_t size) {
    return size > SLOT / 2 ? SLOT : sizeof(entry) + chl_round_up(size, CHL_ALIGNMENT);
}

static void announce(chl_udp_in *self) {
    pthread_mutex_lock(&self->lock);
    pthread_cond_signal(&self->news);
    pthread_mutex_unlock(&self->lock);
}

static void nap(void) {
    nanosleep(&(struct timespec){.tv_nsec = (long)(NAP_S * 1e9)}, NULL);
}

/* How many of the longest messages fit in a row at `*at`, which may move to the ring's start. */
static int make_room(chl_udp_in *self, size_t *at) {
    size_t vacant = self->ring_bytes - (*at - atomic_load(&self->released));
    size_t to_end = self->ring_bytes - *at % self->ring_bytes;
    if (to_end < SLOT) {
        if (vacant < to_end + SLOT)
            return 0;
        ((entry *)(self->ring + *at % self->ring_bytes))->size = WRAP;
        *at += to_end;
        vacant -= to_end;
        to_end = self->ring_bytes;
    }
    return (int)chl_min(BATCH, chl_min((int64_t)vacant, (int64_t)to_end) / (int64_t)SLOT);
}

static entry describe(chl_udp_in *self, struct mmsghdr *message, double time_s) {
    entry made = {.size = message->msg_len, .segment = message->msg_len, .time_s = time_s};
    for (struct cmsghdr *note = CMSG_FIRSTHDR(&message->msg_hdr); note;
         note = CMSG_NXTHDR(&message->msg_hdr, note)) {
        uint32_t value;
        memcpy(&value, CMSG_DATA(note), sizeof value);
        if (note->cmsg_level == SOL_UDP && note->cmsg_type == UDP_GRO && value)
            made.segment = value;
        if (note->cmsg_level == SOL_SOCKET && note->cmsg_type == SO_RXQ_OVFL) {
            made.dropped = value - self->drops;
            self->drops = value;
        }
    }
    return made;
}

/* Returns how many messages came, or -1 with errno set. Their sizes are not known beforehand, so
 * each gets a whole slot, and short ones are then moved together. */
static int take_batch(chl_udp_in *self, int room, size_t *at) {
    uint8_t *start = self->ring + *at % self->ring_bytes;
    struct mmsghdr messages[BATCH];
    struct iovec places[BATCH];
    _Alignas(struct cmsghdr) char notes[BATCH][2 * CMSG_SPACE(sizeof(uint32_t))];
    for (int i = 0; i < room; i++) {
        places[i] = (struct iovec){start + i * SLOT + sizeof(entry), SLOT - sizeof(entry)};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &places[i],
                                              .msg_iovlen = 1,
                                              .msg_control = notes[i],
                                              .msg_controllen = sizeof notes[i]};
    }
    const int count = recvmmsg(self->socket, messages, (unsigned)room, MSG_DONTWAIT, NULL);
    const double time_s = count > 0 ? chl_now_s() : 0;
    for (int i = 0; i < count && i < room; i++) {
        entry *head = (entry *)(self->ring + *at % self->ring_bytes);
        if (head + 1 != places[i].iov_base)
            memmove(head + 1, places[i].iov_base, messages[i].msg_len);
        *head = describe(self, &messages[i], time_s);
        *at += span_of(head->size);
    }
    return count;
}

typedef struct traffic {
    size_t bytes; /* that had come at `since_s` */
    double since_s, heavy_s, urgent_s;
} traffic;

static bool is_heavy(chl_udp_in *self, traffic *seen, size_t bytes) {
    const double now_s = chl_now_s();
    if (now_s - seen->since_s > HEAVY_S)
        *seen = (traffic){bytes, now_s, seen->heavy_s, seen->urgent_s};
    if (bytes - seen->bytes >= HEAVY_BYTES && self->socket_bytes >= NAP_NEEDS_BYTES)
        seen->heavy_s = now_s;
    if ((double)(bytes - seen->bytes) * WAKING_S >= (double)self->socket_bytes * HEAVY_S)
        seen->urgent_s = now_s;
    const bool heavy = now_s - seen->heavy_s < LINGER_S;
    atomic_store_explicit(&self->heavy, heavy, memory_order_relaxed);
    return heavy;
}

/* From Linux 6.12, a thread with a short time slice gets a busy core sooner. That needs no
 * privilege, and older kernels ignore it. */
static void ask_for_short_turns(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_ns = 100000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *drain(void *argument) {
    chl_udp_in *self = argument;
    size_t at = 0, last = SIZE_MAX;
    traffic seen = {.heavy_s = -LINGER_S, .urgent_s = -LINGER_S};
    const bool may_spin = sysconf(_SC_NPROCESSORS_ONLN) >= 4;
    ask_for_short_turns();
    while (at < last && !atomic_load(&self->closing)) {
        const bool finishing = atomic_load(&self->finishing);
        if (finishing && last == SIZE_MAX) /* a sender that goes on must not keep us */
            last = at + 2 * self->socket_bytes;
        const int room = make_room(self, &at);
        const int count = room ? take_batch(self, room, &at) : 0;
        if (count < 0 && errno != EAGAIN && errno != EINTR) {
            self->cause = errno;
            break;
        }
        const bool heavy = is_heavy(self, &seen, at);
        if (count > 0) {
            atomic_store(&self->written, at);
            announce(self);
            const size_t held = at - atomic_load(&self->released);
            if (held > atomic_load(&self->peak_bytes))
                atomic_store(&self->peak_bytes, held);

        } else if (finishing && room) {
            break;
        } else if (heavy && room && may_spin && chl_now_s() - seen.urgent_s < LINGER_S) {
            for (const double until_s = chl_now_s() + NAP_S; chl_now_s() < until_s;)
                chl_relax();
            sched_yield(); /* in case the decoder is on this core */
        } else if (heavy || !room) {
            nap();
        } else {
            poll((struct pollfd[]){{self->socket, POLLIN, 0}, {self->bell, POLLIN, 0}}, 2, -1);
        }
    }
    atomic_store(&self->ended, true);
    announce(self);
    return NULL;
}

static void tune(chl_udp_in *self, bool merge) {
    const int on = 1;
    int bytes = 0;
    socklen_t length = sizeof bytes;
    /* Older kernels lack these, and work without them. */
    setsockopt(self->socket, SOL_SOCKET, SO_RXQ_OVFL, &on, sizeof on);
    if (merge)
        setsockopt(self->socket, SOL_UDP, UDP_GRO, &on, sizeof on);
    getsockopt(self->socket, SOL_SOCKET, SO_RCVBUF, &bytes, &length);
    self->socket_bytes = (size_t)bytes;
}

static chl_status start(chl_udp_in *self, chl_error *error) {
    if ((self->bell = eventfd(0, EFD_CLOEXEC)) < 0)
        return chl_fail(error, CHL_FAILED, "cannot make an event: %s", strerror(errno));
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int cause = pthread_create(&self->thread, NULL, drain, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause)
        return chl_fail(error, CHL_FAILED, "cannot start a thread: %s", strerror(cause));
    pthread_setname_np(self->thread, "chl-socket");
    self->running = true;
    return CHL_OK;
}

/* A page fault can take longer than the socket's buffer lasts. Making all the pages can take a
 * second, so it is done once the thread is already receiving. Linux before 5.14 refuses. */
static void prefault(const chl_udp_in *self) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = (uintptr_t)self->ring % page;
    madvise(self->ring - lead, lead + self->ring_bytes, MADV_POPULATE_WRITE);
}

chl_status chl_udp_in_open(const chl_address *address, size_t ring_bytes, bool merge,
                           chl_udp_in **udp, chl_error *error) {
    chl_udp_in *self = *udp = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->socket = self->bell = -1;
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&self->news, &steady);
    pthread_condattr_destroy(&steady);
    pthread_mutex_init(&self->lock, NULL);

    self->ring_bytes = chl_round_up(ring_bytes, CHL_UDP_MIN_RING);
    if (!(self->ring = chl_alloc(self->ring_bytes, 1, error)))
        return CHL_FAILED;
    CHL_TRY(chl_socket_bind(address, &self->socket, error));
    tune(self, merge);
    CHL_TRY(start(self, error));
    prefault(self);
    return CHL_OK;
}

static void await(chl_udp_in *self, size_t at, double wait_s) {
    if (atomic_load_explicit(&self->heavy, memory_order_relaxed)) {
        nap();
        return;
    }
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    const int64_t nanoseconds = until.tv_nsec + (int64_t)(wait_s * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_mutex_lock(&self->lock);
    while (atomic_load(&self->written) == at && !atomic_load(&self->ended))
        if (pthread_cond_timedwait(&self->news, &self->lock, &until))
            break;
    pthread_mutex_unlock(&self->lock);
}

/* Releases the current entry, and makes the next one current if it comes in time. */
static chl_arrival advance(chl_udp_in *self, double wait_s) {
    size_t at = atomic_load(&self->released);
    if (self->current) {
        at += span_of(self->current->size);
        atomic_store_explicit(&self->released, at, memory_order_release);
        self->current = NULL;
    }
    if (self->seen == at && (self->seen = atomic_load(&self->written)) == at) {
        await(self, at, wait_s);
        const bool ended = atomic_load(&self->ended);
        if ((self->seen = atomic_load(&self->written)) == at)
            return ended ? CHL_ENDED : CHL_NOT_YET;
    }
    self->current = (const entry *)(self->ring + at % self->ring_bytes);
    if (self->current->size == WRAP) {
        atomic_store(&self->released, at + self->ring_bytes - at % self->ring_bytes);
        self->current = (const entry *)self->ring;
    }
    self->handed = 0;
    return CHL_ARRIVED;
}

chl_status chl_udp_in_next(chl_udp_in *self, double wait_s, chl_packet *packet,
                           chl_arrival *arrival, chl_error *error) {
    const bool more = self->current && self->handed < self->current->size;
    *arrival = more ? CHL_ARRIVED : advance(self, wait_s);
    if (*arrival == CHL_ENDED && self->cause)
        return chl_fail(error, CHL_FAILED, "cannot receive: %s", strerror(self->cause));
    if (*arrival != CHL_ARRIVED)
        return CHL_OK;
    const entry *from = self->current;
    *packet = (chl_packet){
        .data = (const uint8_t *)(from + 1) + self->handed,
        .size = (size_t)chl_min(from->segment, (int64_t)(from->size - self->handed)),
        .dropped = more ? 0 : from->dropped,
        .time_s = from->time_s,
    };
    self->handed += packet->size;
    return CHL_OK;
}

void chl_udp_in_finish(chl_udp_in *self) {
    if (!atomic_exchange(&self->finishing, true))
        eventfd_write(self->bell, 1);
}

chl_udp_figures chl_udp_in_figures(const chl_udp_in *self) {
    uint32_t facts[SK_MEMINFO_VARS] = {0};
    socklen_t length = sizeof facts;
    getsockopt(self->socket, SOL_SOCKET, SO_MEMINFO, facts, &length);
    return (chl_udp_figures){facts[SK_MEMINFO_DROPS], self->socket_bytes,
                             atomic_load(&self->peak_bytes)};
}

void chl_udp_in_close(chl_udp_in *self) {
    if (!self)
        return;
    if (self->running) {
        atomic_store(&self->closing, true);
        chl_udp_in_finish(self);
        pthread_join(self->thread, NULL);
    }
    chl_file_close(&self->socket);
    chl_file_close(&self->bell);
    pthread_cond_destroy(&self->news);
    pthread_mutex_destroy(&self->lock);
    chl_free(self->ring);
    chl_free(self);
}
