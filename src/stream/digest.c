/* The digest and discard stages: ends of a pipeline that keep no samples. */
#include "core/memory.h"
#include "stream/basic.h"
#include "stream/port.h"

#include <stdio.h>
#include <zlib.h>

typedef struct digest {
    const chl_port *port;
    int64_t frames, rows, skipped, gaps;
    unsigned long crc;
    double last_time_s;
} digest;

static chl_status plan(const void *config, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    (void)config, (void)layout, (void)error;
    *(chl_port *)planned = *in;
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    digest *self = *state = chl_alloc(1, sizeof *self, error);
    if (self)
        self->port = planned;
    return self ? CHL_OK : CHL_FAILED;
}

static void reset(void *state) {
    digest *self = state;
    *self = (digest){.port = self->port};
}

static chl_status take(void *state, chl_context *context, const chl_frame *in, const chl_frame *out,
                       const void *parameters, chl_error *error) {
    (void)context, (void)out, (void)parameters, (void)error;
    digest *self = state;
    const chl_array *samples = &in->fields[CHL_FIELD_SAMPLES];
    const size_t bytes = chl_array_used_row_bytes(samples);
    const int64_t together = bytes == (size_t)samples->row_bytes ? samples->rows : 1;
    for (int64_t row = 0; row < samples->rows; row += together)
        self->crc = crc32_z(self->crc, chl_array_row(samples, row), bytes * (size_t)together);
    const int64_t frames = chl_port_frames_in(self->port, samples->rows);
    self->frames += frames;
    self->rows += samples->rows;
    self->skipped += in->skipped * self->port->batch;
    self->gaps += in->gap * frames;
    self->last_time_s = in->time_s;
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const digest *self = state;
    char crc[16];
    snprintf(crc, sizeof crc, "%08lx", self->crc);
    chl_results_text(results, "crc32", crc);
    chl_results_number(results, "frames", (double)self->frames);
    chl_results_number(results, "rows", (double)self->rows);
    chl_results_number(results, "skipped_frames", (double)self->skipped);
    chl_results_number(results, "frames_with_gaps", (double)self->gaps);
    chl_results_number(results, "last_time_s", self->last_time_s);
}

static const chl_backend digest_cpu = {
    .create = create, .execute = take, .report = report, .reset = reset, .destroy = chl_free};

const chl_operator chl_digest_operator = {
    CHL_OPERATOR("digest"),
    CHL_SINK_PORTS,
    .summary = "count the frames and give the CRC-32 of their samples, to compare two runs",
    .plan_bytes = sizeof(chl_port),
    .plan = plan,
    .cpu = &digest_cpu};

static chl_status ignore(void *state, chl_context *context, const chl_frame *in,
                         const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)context, (void)in, (void)out, (void)parameters, (void)error;
    return CHL_OK;
}

static const chl_backend discard_cpu = {.create = chl_create_stateless, .execute = ignore};

const chl_operator chl_discard_operator = {
    CHL_OPERATOR("discard"),        CHL_SINK_PORTS, .summary = "end a stream that is not wanted",
    .plan_bytes = sizeof(chl_port), .plan = plan,   .cpu = &discard_cpu};
