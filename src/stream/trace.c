#include "stream/trace.h"

#include "core/memory.h"
#include "io/atomic_file.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum { EVENTS = 1 << 16, TEXT_BYTES = 1 << 16, LONGEST_LINE = 512, WRITE_EVERY_NS = 10000000 };

/* A track's number holds its side too. */
enum { SIDES = 4 };

struct chl_trace {
    chl_atomic_file file;
    pthread_t thread;
    pthread_mutex_t lock;
    bool writing, finished; /* the thread exists; the file is complete */
    /* Under the lock. Events fill one half while the other is written. */
    bool ending;
    int half, count;
    int64_t dropped;
    double start_s;
    chl_trace_event events[2][EVENTS];
    /* The writer's own, once it has started: */
    int tracks;
    chl_status status;
    chl_error error;
    size_t held;
    char text[TEXT_BYTES];
};

static void drain(chl_trace *self) {
    if (self->status == CHL_OK)
        self->status = chl_atomic_file_write(&self->file, self->text, self->held, &self->error);
    self->held = 0;
}

CHL_PRINTF(2, 3) static void put(chl_trace *self, const char *format, ...) {
    if (self->held + LONGEST_LINE > TEXT_BYTES)
        drain(self);
    va_list arguments;
    va_start(arguments, format);
    self->held += (size_t)vsnprintf(self->text + self->held, LONGEST_LINE, format, arguments);
    va_end(arguments);
}

/* Microseconds, from whole numbers, so that no locale can put a comma in them. */
#define MICROSECONDS "%" PRId64 ".%03" PRId64

static void put_event(chl_trace *self, const chl_trace_event *event, double start_s) {
    const int64_t from_ns = llround(1e9 * fmax(event->start_s - start_s, 0));
    const int64_t span_ns = (int64_t)(1e9 * event->duration_s);
    put(self, ",\n{\"pid\":%d,\"tid\":%d,\"ts\":" MICROSECONDS ",", event->track % SIDES,
        event->track, from_ns / 1000, from_ns % 1000);
    if (event->moment)
        put(self, "\"ph\":\"i\",\"s\":\"t\",\"name\":\"%s: %s\"", event->name, event->moment);
    else
        put(self, "\"ph\":\"X\",\"dur\":" MICROSECONDS ",\"name\":\"%s\"", span_ns / 1000,
            span_ns % 1000, event->name);
    put(self, ",\"args\":{\"sequence\":%" PRId64 "}}", event->sequence);
}

static void *write_events(void *argument) {
    chl_trace *self = argument;
    for (bool ending = false; !ending;) {
        nanosleep(&(struct timespec){.tv_nsec = WRITE_EVERY_NS}, NULL);
        pthread_mutex_lock(&self->lock);
        const chl_trace_event *events = self->events[self->half];
        const int count = self->count;
        const double start_s = self->start_s;
        ending = self->ending;
        self->half ^= 1;
        self->count = 0;
        pthread_mutex_unlock(&self->lock);
        for (int i = 0; i < count; i++)
            put_event(self, &events[i], start_s);
        if (count)
            drain(self);
    }
    return NULL;
}

chl_status chl_trace_open(const char *path, chl_trace **trace, chl_error *error) {
    chl_trace *self = *trace = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    pthread_mutex_init(&self->lock, NULL);
    CHL_TRY(chl_atomic_file_open_live(&self->file, path, error));
    for (int side = CHL_TRACE_CPU; side <= CHL_TRACE_GPU; side++)
        put(self,
            "%s\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"%s\","
            "\"chirpline_trace_version\":%d}}",
            side == CHL_TRACE_CPU ? "[" : ",", side, side == CHL_TRACE_CPU ? "CPU" : "GPU",
            CHL_TRACE_VERSION);
    return CHL_OK;
}

chl_status chl_trace_launch(chl_trace *self, chl_error *error) {
    self->writing = pthread_create(&self->thread, NULL, write_events, self) == 0;
    return self->writing ? CHL_OK : chl_fail(error, CHL_FAILED, "cannot start a thread");
}

int chl_trace_track(chl_trace *trace, chl_trace_side side, const char *name, int number) {
    if (!trace)
        return 0;
    const int track = ++trace->tracks * SIDES + (int)side;
    char suffix[16] = "";
    if (number >= 0)
        snprintf(suffix, sizeof suffix, " %d", number);
    put(trace,
        ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\",\"args\":{\"name\":"
        "\"%s%s\"}}",
        side, track, name, suffix);
    return track;
}

void chl_trace_start(chl_trace *trace, double start_s) {
    pthread_mutex_lock(&trace->lock);
    trace->start_s = start_s;
    pthread_mutex_unlock(&trace->lock);
}

void chl_trace_add(chl_trace *trace, chl_trace_event event) {
    pthread_mutex_lock(&trace->lock);
    if (trace->count < EVENTS)
        trace->events[trace->half][trace->count++] = event;
    else
        trace->dropped++;
    pthread_mutex_unlock(&trace->lock);
}

chl_status chl_trace_finish(chl_trace *trace, int64_t *dropped, chl_error *error) {
    if (trace->writing) {
        pthread_mutex_lock(&trace->lock);
        trace->ending = true;
        pthread_mutex_unlock(&trace->lock);
        pthread_join(trace->thread, NULL);
        trace->writing = false;
    }
    if (trace->file.open && !trace->finished) {
        put(trace, "\n]\n");
        drain(trace);
    }
    trace->finished = true;
    *dropped = trace->dropped;
    return trace->status == CHL_OK ? CHL_OK
                                   : chl_fail(error, trace->status, "%s", trace->error.message);
}

void chl_trace_close(chl_trace *trace) {
    if (!trace)
        return;
    int64_t dropped;
    chl_trace_finish(trace, &dropped, NULL);
    chl_atomic_file_close(&trace->file);
    pthread_mutex_destroy(&trace->lock);
    chl_free(trace);
}
