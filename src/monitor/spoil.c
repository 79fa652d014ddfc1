/* The spoil stage, which passes frames on until it is told to fail as a sensor might. */
#include "core/memory.h"
#include "monitor/monitor.h"
#include "monitor/stages.h"

#define MAX_KEPT_BYTES 0x1p40

typedef struct config {
    enum { NONE, FREEZE, REPLAY } fault;
    double from_s, span_s;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, fault, CHOICE),
     "repeat the last good frame, or play those of the last span_s in a loop",
     .choices = "none|freeze|replay", .fallback = "none"},
    {CHL_OPTION(config, from_s, REAL), "when it starts, from the start of the stream", "s",
     .fallback = "0", .min = 0, .max = 1e9},
    {CHL_OPTION(config, span_s, REAL), "of what is replayed", "s", .fallback = "1", .min = 1e-9,
     .max = 1e6},
    {0},
};

typedef struct plan {
    chl_port port;
    double from_s;
    int64_t span; /* the parts that it keeps; 0 without a fault */
    size_t part_bytes;
} plan;

typedef struct spoiler {
    const plan *plan;
    int64_t kept, spoiled;
    double first_s;
    char *ring;
} spoiler;

static chl_status plan_spoil(const void *configured, const chl_port *in, void *planned,
                             chl_layout *layout, chl_error *error) {
    const config *given = configured;
    plan *self = planned;
    *self = (plan){*in, given->from_s, .span = given->fault != NONE};
    for (const chl_array *field = in->fields; field < in->fields + CHL_FIELDS; field++)
        if (field->type)
            self->part_bytes += (size_t)chl_part_rows(in) * chl_array_used_row_bytes(field);
    if (given->fault == REPLAY) {
        if (!(in->period_s > 0))
            return chl_fail(error, CHL_INVALID,
                            "to replay span_s it needs the frames' rate; give the source period_s");
        const double span = fmax(round(given->span_s / in->period_s * (double)chl_parts_in(in)), 1);
        if (span * (double)self->part_bytes > MAX_KEPT_BYTES)
            return chl_fail(error, CHL_INVALID, "a span_s of %g s is over 1 TiB", given->span_s);
        self->span = (int64_t)span;
    }
    *layout->out = *in;
    layout->state_bytes = (size_t)self->span * self->part_bytes;
    layout->moved_bytes = 2 * (double)chl_parts_in(in) * (double)self->part_bytes;
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const plan *given = planned;
    spoiler *self = *state =
        chl_alloc(1, sizeof *self + (size_t)given->span * given->part_bytes, error);
    if (!self)
        return CHL_FAILED;
    *self = (spoiler){given, .ring = (char *)(self + 1)};
    return CHL_OK;
}

/* A place in the ring, as a frame with the rows of `like`. */
static chl_frame kept_part(const spoiler *self, int64_t index, chl_frame like) {
    const plan *planned = self->plan;
    char *data = self->ring + (size_t)(index % planned->span) * planned->part_bytes;
    for (chl_array *field = like.fields; field < like.fields + CHL_FIELDS; field++) {
        if (!field->type)
            continue;
        field->data = data;
        field->row_bytes = (int64_t)chl_array_used_row_bytes(field);
        data += chl_part_rows(&planned->port) * field->row_bytes;
    }
    return like;
}

static void copy(chl_frame to, chl_frame from) {
    for (int field = 0; field < CHL_FIELDS; field++)
        if (from.fields[field].type)
            chl_array_copy(&to.fields[field], &from.fields[field]);
}

/* The first frame is always good, so that there is something to repeat. */
static chl_frame part_to_give(spoiler *self, chl_frame part) {
    const plan *planned = self->plan;
    const double time_s = part.time_s - planned->port.grid.first_time_s;
    if (!self->spoiled && (!self->kept || time_s < planned->from_s - 1e-9)) {
        copy(kept_part(self, self->kept++, part), part);
        return part;
    }
    if (!self->spoiled)
        self->first_s = time_s;
    const int64_t length = chl_min(self->kept, planned->span);
    return kept_part(self, self->kept - length + self->spoiled++ % length, part);
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)parameters, (void)error;
    spoiler *self = state;
    const chl_port *port = &self->plan->port;
    for (int64_t i = 0; i * chl_part_rows(port) < chl_rows_of(in); i++) {
        const chl_frame part = chl_frame_part(in, port, i);
        copy(chl_frame_part(out, port, i), self->plan->span ? part_to_give(self, part) : part);
    }
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const spoiler *self = state;
    chl_results_count(results, "spoiled_frames", (double)self->spoiled);
    chl_results_number(results, "first_spoiled_s", self->spoiled ? self->first_s : NAN);
}

static void reset(void *state) {
    spoiler *self = state;
    self->kept = self->spoiled = 0;
}

const chl_operator chl_spoil_operator = {
    CHL_OPERATOR("spoil"),
    CHL_FILTER_PORTS,
    .summary = "pass any frames on, and from some time freeze or replay them, to test monitors",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(plan),
    .plan = plan_spoil,
    .cpu = &(const chl_backend){.create = create,
                                .execute = execute,
                                .report = report,
                                .reset = reset,
                                .destroy = chl_free},
};
