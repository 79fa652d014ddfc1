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

/* A recording in a folder of its own, and the room that it may take. */
typedef struct scratch {
    char folder[PATH_MAX], meta[PATH_MAX + 16], data[PATH_MAX + 16];
    double room_bytes;
} scratch;

static chl_status make_scratch(const char *parent, scratch *self, chl_error *error) {
    struct statvfs system;
    snprintf(self->folder, sizeof self->folder, "%.4000s/chirpline-XXXXXX", parent);
    if (statvfs(parent, &system) != 0 || !mkdtemp(self->folder))
        return chl_fail(error, CHL_INVALID, "%.400s: cannot make a folder there: %s", parent,
                        strerror(errno));
    self->room_bytes = (double)system.f_bavail * (double)system.f_frsize / 2;
    snprintf(self->meta, sizeof self->meta, "%s/run.sigmf-meta", self->folder);
    snprintf(self->data, sizeof self->data, "%s/run.sigmf-data", self->folder);
    return CHL_OK;
}

static void remove_scratch(const scratch *self) {
    unlink(self->meta);
    unlink(self->data);
    rmdir(self->folder);
}

static chl_status find_free_port(int *port, chl_error *error) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool found = probe >= 0 && bind(probe, (struct sockaddr *)&address, size) == 0 &&
                       getsockname(probe, (struct sockaddr *)&address, &size) == 0;
    const int cause = errno;
    chl_file_close(&probe);
    *port = ntohs(address.sin_port);
    return found ? CHL_OK : chl_fail(error, CHL_FAILED, "no loopback port: %s", strerror(cause));
}

/* A second pipeline, which starts once the first is listening. */
typedef struct sender {
    const chl_bench_config *config;
    chl_report *report;
    char overrides[256];
    pthread_t thread;
    bool started;
    atomic_bool unwanted;
    chl_status status;
    chl_error error;
    json_t *summary;
} sender;

static int stopping(void *user) {
    sender *self = user;
    return atomic_load(&self->unwanted) || chl_stopping(self->report);
}

static void *send_all(void *user) {
    static const char text[] = "unpaced: true\n"
                               "threads: 1\n"
                               "stages:\n"
                               "  generate: {format: ci16, rows: 1048576, columns: 1, buffers: 8}\n"
                               "  send: {protocol: difi, packet_bytes: 8972, speed: 1}\n";
    sender *self = user;
    self->status = chl_bench_pipeline(self->config, text, self->overrides,
                                      &(chl_observer){.user = self, .stopping = stopping},
                                      &self->summary, &self->error);
    return NULL;
}

static void start_sending(void *user, const char *notice) {
    (void)notice;
    sender *self = user;
    self->started = self->started || pthread_create(&self->thread, NULL, send_all, self) == 0;
}

/* Numbers are written without a decimal point, which a locale could change. */
static chl_status receive_all(sender *other, const scratch *place, double frames,
                              chl_memory_file *radar, json_t **summary, chl_error *error) {
    static const char text[] =
        "threads: 3\n"
        "stages:\n"
        "  receive: {protocol: difi, samples: 4096, frame_rows: 256, buffer: 1G, idle_timeout: 2}\n"
        "  compress:\n"
        "  discard:\n"
        "  record:\n"
        "links:\n"
        "  - {from: receive, to: compress, depth: 64}\n"
        "  - {from: receive, to: record, depth: 64}\n"
        "  - compress -> discard\n";
    const double prf_hz = ceil(other->config->bytes_per_s / 4 / PULSE_SAMPLES);
    const double rate_hz = prf_hz * PULSE_SAMPLES;
    char lines[PATH_MAX + 256];
    snprintf(lines, sizeof lines,
             "{carrier_hz: 1e10, sample_rate_hz: %.0f, prf_hz: %.0f, pulse_s: %.0fe-12,"
             " chirp_rate_hz_per_s: %.0f, near_range_m: 0}",
             rate_hz, prf_hz, 1e12 * 512 / rate_hz, 0.8 * rate_hz * rate_hz / 512);
    CHL_TRY(chl_memory_file_create(radar, lines, error));
    int port;
    CHL_TRY(find_free_port(&port, error));
    snprintf(other->overrides, sizeof other->overrides,
             "frames=%.0f\ngenerate.period_s=%.0fe-15\nsend.sample_rate_hz=%.0f\n"
             "send.output=udp://127.0.0.1:%d",
             frames, 1e15 * FRAME_PULSES / prf_hz, rate_hz, port);
    snprintf(lines, sizeof lines,
             "frames=%.0f\nreceive.input=udp://127.0.0.1:%d\nreceive.radar=%s\nrecord.output=%s",
             frames, port, radar->path, place->meta);
    const chl_observer observer = {.user = other, .stopping = stopping, .notice = start_sending};
    return chl_bench_pipeline(other->config, text, lines, &observer, summary, error);
}

static void describe_ingest(json_t *sent, json_t *taken, json_t *part) {
    const double bytes = chl_number_at(sent, "bytes");
    const double recorded = chl_number_at(taken, "results/record/bytes");
    const double lost = chl_number_at(taken, "results/receive/lost_packets");
    /* From the receiver's start, so the sender's own start counts against it. */
    const double elapsed_s = chl_number_at(taken, "elapsed_s");
    json_object_update_new(part, json_pack("{s:f, s:f, s:o, s:o, s:o, s:b, s:O, s:O}", "duration_s",
                                           elapsed_s, "bytes_per_s", recorded / elapsed_s,
                                           "sent_bytes", chl_json_real(bytes), "recorded_bytes",
                                           chl_json_real(recorded), "lost_packets",
                                           chl_json_real(lost), "lossless",
                                           lost == 0 && recorded == bytes &&
                                               chl_number_at(taken, "stages/compress/frames") ==
                                                   chl_number_at(sent, "frames"),
                                           "sender", sent, "run", taken));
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
    sender other = {config, report, .status = CHL_OK};
    chl_memory_file radar = {.descriptor = -1};
    json_t *summary = NULL;
    chl_status status =
        receive_all(&other, &place, ceil(fmin(wanted_bytes, room_bytes) / FRAME_BYTES), &radar,
                    &summary, error);
    atomic_store(&other.unwanted, status != CHL_OK);
    if (other.started)
        pthread_join(other.thread, NULL);
    if (other.status != CHL_OK)
        status = chl_fail(error, other.status, "%s", other.error.message);
    if (status == CHL_OK)
        describe_ingest(other.summary, summary, part);
    json_decref(other.summary);
    json_decref(summary);
    chl_file_close(&radar.descriptor);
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
    snprintf(overrides, sizeof overrides, "frames=%.0f\nrecord.output=%s",
             ceil(fmin(own[0] * duration_s, place->room_bytes) / FRAME_BYTES), place->meta);
    json_t *summary;
    CHL_TRY(chl_bench_pipeline(config, text, overrides,
                               &(chl_observer){.user = report, .stopping = chl_bench_stopping},
                               &summary, error));
    json_object_set_new(part, "run", summary);
    unlink(place->data);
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
