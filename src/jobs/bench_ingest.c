/* The parts of the streaming benchmark that record: from the network, and to a disk. */
#include "core/memory.h"
#include "core/text.h"
#include "io/disk_rate.h"
#include "io/file.h"
#include "jobs/bench_stream.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { PULSE_SAMPLES = 4096, FRAME_PULSES = 256, FRAME_BYTES = 4 * PULSE_SAMPLES * FRAME_PULSES };

#define ONE_SENDER_BYTES_PER_S 1.2e9
#define BUFFERED_S 0.33 /* of packets, that a receiver has room for */

/* A folder for recordings, and the room that they may take. */
typedef struct scratch {
    char folder[PATH_MAX];
    double room_bytes;
} scratch;

static chl_status make_scratch(const char *parent, scratch *self, chl_error *error) {
    struct statvfs system;
    snprintf(self->folder, sizeof self->folder, "%.4000s/chirpline-XXXXXX", parent);
    if (statvfs(parent, &system) != 0 || !mkdtemp(self->folder))
        return chl_fail(error, CHL_INVALID, "%.400s: cannot make a folder there: %s", parent,
                        strerror(errno));
    self->room_bytes = (double)system.f_bavail * (double)system.f_frsize / 2;
    return CHL_OK;
}

static void empty_scratch(const scratch *self) {
    char path[PATH_MAX + 32];
    for (int i = 0; i < 2 * CHL_MAX_BENCH_STREAMS; i++) {
        snprintf(path, sizeof path, "%s/%d.sigmf-%s", self->folder, i / 2, i % 2 ? "data" : "meta");
        unlink(path);
    }
}

static void remove_scratch(const scratch *self) {
    empty_scratch(self);
    rmdir(self->folder);
}

/* The socket stays open, so that the next call finds another. */
static chl_status find_free_port(int *probe, int *port, chl_error *error) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    if ((*probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0 ||
        bind(*probe, (struct sockaddr *)&address, size) != 0 ||
        getsockname(*probe, (struct sockaddr *)&address, &size) != 0)
        return chl_fail(error, CHL_FAILED, "no loopback port: %s", strerror(errno));
    *port = ntohs(address.sin_port);
    return CHL_OK;
}

/* Two pipelines, with a branch for each stream. The sender starts once the other is listening. */
typedef struct trial {
    const chl_bench_config *config;
    chl_report *report;
    char sending[4096], receiving[8192], outputs[CHL_MAX_BENCH_STREAMS * (PATH_MAX + 64)];
    chl_memory_file radar;
    int listening;
    pthread_t thread;
    bool started;
    atomic_bool unwanted;
    chl_status status; /* the sender's */
    chl_error error;
    json_t *sent, *taken;
} trial;

static int stopping(void *user) {
    trial *self = user;
    return atomic_load(&self->unwanted) || chl_stopping(self->report);
}

static void *send_all(void *user) {
    trial *self = user;
    self->status = chl_bench_pipeline(self->config, self->sending, "",
                                      &(chl_observer){.user = self, .stopping = stopping},
                                      &self->sent, &self->error);
    return NULL;
}

static void start_sending(void *user, const char *notice) {
    (void)notice;
    trial *self = user;
    if (++self->listening == self->config->streams)
        self->started = pthread_create(&self->thread, NULL, send_all, self) == 0;
}

#define APPEND(text, ...) chl_text_append(text, sizeof(text), __VA_ARGS__)

static int send_threads(const chl_bench_config *config) {
    return config->bytes_per_s / (double)config->streams > ONE_SENDER_BYTES_PER_S ? 2 : 1;
}

/* A socket's buffer lasts a few milliseconds, and its thread can wait that long for a core that it
 * shares with the recorder. So each receiver gets two cores, and each sending thread one. */
static void write_groups(trial *self) {
    enum { FOR_THE_REST = 4 };
    const int streams = (int)self->config->streams;
    int cores[4 * CHL_MAX_BENCH_STREAMS];
    const int each = 2 + send_threads(self->config);
    const bool owned = chl_bench_find_cores(each * streams, FOR_THE_REST, cores);
    char senders[256] = "";
    APPEND(self->receiving, "groups:\n");
    for (int i = 0; i < streams; i++) {
        const int *own = cores + each * i;
        APPEND(self->receiving, "  port%d:", i);
        if (owned)
            APPEND(self->receiving, " {cores: [%d, %d]}", own[0], own[1]);
        for (int core = 2; core < each && owned; core++)
            APPEND(senders, "%s%d", *senders ? ", " : "", own[core]);
        APPEND(self->receiving, "\n");
    }
    if (owned) {
        APPEND(self->receiving, "  senders: {cores: [%s]}\n", senders);
        APPEND(self->sending, "groups: {main: {cores: [%s]}}\n", senders);
    }
}

/* Numbers are written without a decimal point, which a locale could change. */
static void write_pipelines(trial *self, const scratch *place, const int *ports, double prf_hz,
                            double frames) {
    const int streams = (int)self->config->streams;
    write_groups(self);
    APPEND(self->sending, "unpaced: true\nthreads: 1\nframes: %.0f\nstages:\n", frames);
    APPEND(self->receiving, "threads: 3\nframes: %.0f\nstages:\n", frames);
    for (int i = 0; i < streams; i++) {
        APPEND(self->sending,
               "  make%d: {type: generate, format: ci16, rows: %d, columns: 1, buffers: 8,"
               " period_s: %.0fe-15}\n"
               "  send%d: {type: send, output: 'udp://127.0.0.1:%d', protocol: difi,"
               " packet_bytes: 8972, speed: 1, sample_rate_hz: %.0f, send_threads: %d}\n",
               i, FRAME_PULSES * PULSE_SAMPLES, 1e15 * FRAME_PULSES / prf_hz, i, ports[i],
               prf_hz * PULSE_SAMPLES, send_threads(self->config));
        APPEND(
            self->receiving,
            "  receive%d: {type: receive, input: 'udp://127.0.0.1:%d', protocol: difi, radar: %s,"
            " samples: %d, frame_rows: %d, buffer: %.0f, group: port%d}\n"
            "  compress%d: {type: compress}\n  discard%d: {type: discard}\n"
            "  record%d: {type: record}\n",
            i, ports[i], self->radar.path, PULSE_SAMPLES, FRAME_PULSES,
            fmax(BUFFERED_S * prf_hz * PULSE_SAMPLES * 4, 16 * CHL_MIB), i, i, i, i);
        APPEND(self->outputs, "%srecord%d.output=%s/%d.sigmf-meta", i ? "\n" : "", i, place->folder,
               i);
    }
    APPEND(self->sending, "links:\n");
    APPEND(self->receiving, "links:\n");
    for (int i = 0; i < streams; i++) {
        APPEND(self->sending, "  - make%d -> send%d\n", i, i);
        APPEND(self->receiving,
               "  - {from: receive%d, to: compress%d, depth: 32}\n  - compress%d -> discard%d\n"
               "  - {from: receive%d, to: record%d, depth: 32}\n",
               i, i, i, i, i, i);
    }
}

static chl_status receive_all(trial *self, const scratch *place, double bytes, chl_error *error) {
    const int streams = (int)self->config->streams;
    const double prf_hz = ceil(self->config->bytes_per_s / streams / 4 / PULSE_SAMPLES);
    const double rate_hz = prf_hz * PULSE_SAMPLES;
    char radar[256] = "";
    APPEND(radar,
           "{carrier_hz: 1e10, sample_rate_hz: %.0f, prf_hz: %.0f, pulse_s: %.0fe-12,"
           " chirp_rate_hz_per_s: %.0f, near_range_m: 0}",
           rate_hz, prf_hz, 1e12 * 512 / rate_hz, 0.8 * rate_hz * rate_hz / 512);
    CHL_TRY(chl_memory_file_create(&self->radar, radar, error));
    int probes[CHL_MAX_BENCH_STREAMS], ports[CHL_MAX_BENCH_STREAMS] = {0}, found = 0;
    chl_status status = CHL_OK;
    for (; found < streams && status == CHL_OK; found++)
        status = find_free_port(&probes[found], &ports[found], error);
    while (found--)
        chl_file_close(&probes[found]);
    CHL_TRY(status);
    write_pipelines(self, place, ports, prf_hz, ceil(bytes / streams / FRAME_BYTES));
    const chl_observer observer = {.user = self, .stopping = stopping, .notice = start_sending};
    return chl_bench_pipeline(self->config, self->receiving, self->outputs, &observer, &self->taken,
                              error);
}

/* The sum over the streams of the number at `before`, the stream's number, and `after`. */
static double total_of(const trial *self, const char *before, const char *after) {
    double total = 0;
    for (int i = 0; i < self->config->streams; i++) {
        char path[96];
        snprintf(path, sizeof path, "%s%d/%s", before, i, after);
        total += chl_number_at(self->taken, path);
    }
    return total;
}

static void describe_ingest(const trial *self, json_t *part) {
    const double bytes = chl_number_at(self->sent, "bytes");
    const double recorded = total_of(self, "results/record", "bytes");
    const double lost = total_of(self, "results/receive", "lost_packets");
    const bool compressed =
        total_of(self, "stages/compress", "frames") == chl_number_at(self->sent, "frames");
    /* From the receiver's start, so the sender's own start counts against it. */
    const double elapsed_s = chl_number_at(self->taken, "elapsed_s");
    json_object_update_new(
        part, json_pack("{s:I, s:f, s:f, s:o, s:o, s:o, s:b, s:O, s:O}", "streams",
                        (json_int_t)self->config->streams, "duration_s", elapsed_s, "bytes_per_s",
                        recorded / elapsed_s, "sent_bytes", chl_json_real(bytes), "recorded_bytes",
                        chl_json_real(recorded), "lost_packets", chl_json_real(lost), "lossless",
                        lost == 0 && recorded == bytes && compressed, "sender", self->sent, "run",
                        self->taken));
}

chl_status chl_bench_ingest(const chl_bench_config *config, chl_report *report, json_t *part,
                            chl_error *error) {
    scratch place;
    CHL_TRY(make_scratch(config->ram_disk, &place, error));
    const double room_bytes = fmin(place.room_bytes, 0.4 * (double)chl_memory_limit());
    const double wanted_bytes = config->bytes_per_s * config->duration_s;
    if (wanted_bytes > room_bytes)
        chl_warn(report, "%.400s has room for only %.2g s of the stream", config->ram_disk,
                 room_bytes / config->bytes_per_s);
    trial self = {config, report, .radar = {.descriptor = -1}};
    chl_status status = receive_all(&self, &place, fmin(wanted_bytes, room_bytes), error);
    atomic_store(&self.unwanted, status != CHL_OK);
    if (self.started)
        pthread_join(self.thread, NULL);
    if (self.status != CHL_OK)
        status = chl_fail(error, self.status, "%s", self.error.message);
    if (status == CHL_OK)
        describe_ingest(&self, part);
    json_decref(self.sent);
    json_decref(self.taken);
    chl_file_close(&self.radar.descriptor);
    remove_scratch(&place);
    return status;
}

/* A disk's rate drifts, so its own is measured before and after. */
static chl_status time_disk(const chl_bench_config *config, const scratch *place,
                            chl_report *report, json_t *part, chl_error *error) {
    static const char text[] = "unpaced: true\n"
                               "stages:\n"
                               "  generate: {format: ci16, rows: 256, columns: 4096, buffers: 8,\n"
                               "             period_s: 1e-3}\n"
                               "  record:\n";
    const double duration_s = config->duration_s / 3;
    double own[2];
    CHL_TRY(chl_disk_rate(place->folder, duration_s, (int64_t)place->room_bytes, &own[0], error));
    char overrides[PATH_MAX + 64];
    snprintf(overrides, sizeof overrides, "frames=%.0f\nrecord.output=%s/0.sigmf-meta",
             ceil(fmin(own[0] * duration_s, place->room_bytes) / FRAME_BYTES), place->folder);
    json_t *summary;
    CHL_TRY(chl_bench_pipeline(config, text, overrides,
                               &(chl_observer){.user = report, .stopping = chl_bench_stopping},
                               &summary, error));
    json_object_set_new(part, "run", summary);
    empty_scratch(place);
    CHL_TRY(chl_disk_rate(place->folder, duration_s, (int64_t)place->room_bytes, &own[1], error));
    const double rate =
        chl_number_at(summary, "results/record/bytes") /
        (chl_number_at(summary, "elapsed_s") + chl_number_at(summary, "results/record/sync_s"));
    const double disk = (own[0] + own[1]) / 2;
    json_object_update_new(part, json_pack("{s:o, s:f, s:o}", "bytes_per_s", chl_json_real(rate),
                                           "disk_bytes_per_s", disk, "fraction",
                                           chl_json_real(rate / disk)));
    return CHL_OK;
}

chl_status chl_bench_disk(const chl_bench_config *config, chl_report *report, json_t *part,
                          chl_error *error) {
    scratch place;
    CHL_TRY(make_scratch(config->disk, &place, error));
    const chl_status status = time_disk(config, &place, report, part, error);
    remove_scratch(&place);
    return status;
}
