/* The repeats monitor. A real sensor has noise, so it never gives the same frame twice. */
#include "core/memory.h"
#include "monitor/monitor.h"
#include "monitor/stages.h"

#include <string.h>

enum { LANES = 4 }; /* of the hash, so that its multiplications overlap */

typedef struct config {
    chl_monitor_config monitor;
    int64_t history;
} config;

static const chl_option options[] = {
    CHL_MONITOR_OPTIONS("2"),
    {CHL_OPTION(config, history, INTEGER),
     "earlier frames that each is compared with; 1 finds only freezing, and may be thinned", "N",
     .fallback = "1024", .min = 1, .max = 1 << 20},
    {0},
};

typedef struct plan {
    config config;
    chl_port port;
} plan;

typedef struct watcher {
    chl_monitor monitor;
    int64_t history, seen;
    uint64_t hashes[]; /* a ring */
} watcher;

typedef struct hash {
    uint64_t lanes[LANES];
    uint64_t any_bits;
} hash;

/* Each step can be undone, so a change to one word always changes its lane. The shift brings a
 * change of high bits down, where the next product spreads it. The factor is 2^64 over the golden
 * ratio. */
static uint64_t mix(uint64_t lane, uint64_t word) {
    lane = (lane ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return lane ^ lane >> 29;
}

static inline void add_block(hash *self, const char *bytes, size_t count) {
    uint64_t words[LANES] = {0};
    memcpy(words, bytes, count);
    CHL_UNROLLED
    for (int i = 0; i < LANES; i++) {
        self->lanes[i] = mix(self->lanes[i], words[i]);
        self->any_bits |= words[i];
    }
}

/* Leaves out rows' padding, and the unused end of a list. */
static hash hash_of(const chl_frame *part) {
    const chl_array *samples = &part->fields[CHL_FIELD_SAMPLES];
    hash made = {.lanes = {1, 2, 3, 4}}; /* 0 would stay 0, and hide where in zeros a word is */
    for (int64_t row = 0; row < samples->rows; row++) {
        const char *bytes = chl_array_row(samples, row);
        size_t left = chl_array_used_row_bytes(samples);
        if (part->fields[CHL_FIELD_COUNT].type)
            left = left / (size_t)samples->channels * (size_t)chl_list_length(part, row);
        for (; left >= sizeof made.lanes; left -= sizeof made.lanes, bytes += sizeof made.lanes)
            add_block(&made, bytes, sizeof made.lanes);
        add_block(&made, bytes, left);
    }
    for (int i = 1; i < LANES; i++)
        made.lanes[0] = mix(mix(made.lanes[0], 0), made.lanes[i]);
    return made;
}

/* Lost frames and empty lists are all alike, and tell nothing. Other zeros may be losses that
 * nobody has flagged, so they count only if they go on. */
static chl_finding check(void *state, chl_context *context, const chl_frame *part,
                         const chl_frame *in) {
    (void)context, (void)in;
    watcher *self = state;
    const hash own = hash_of(part);
    if (!own.any_bits && (part->gap || part->fields[CHL_FIELD_COUNT].type))
        return (chl_finding){.abstains = true};
    const int64_t reach = chl_min(self->seen, own.any_bits ? self->history : 1);
    const int64_t place = self->seen++ % self->history;
    chl_finding found = {0};
    for (int64_t back = 1; back <= reach && !found.fault; back++)
        if (self->hashes[place - back + (back > place ? self->history : 0)] == own.lanes[0])
            found = (chl_finding){(double)back, .fault = back == 1 ? "the frames are frozen"
                                                                   : "earlier frames are replayed"};
    self->hashes[place] = own.lanes[0];
    return found;
}

static chl_status plan_repeats(const void *configured, const chl_port *in, void *planned,
                               chl_layout *layout, chl_error *error) {
    (void)error;
    plan *self = planned;
    *self = (plan){*(const config *)configured, *in};
    /* The first frozen frame that it checks may be new to it. */
    chl_monitor_plan(&self->config.monitor, in, 1, layout);
    /* A replayed frame would be known only if its original had been checked too. */
    if (self->config.history > 1)
        layout->monitor.max_every = 1;
    layout->state_bytes = (size_t)self->config.history * sizeof(uint64_t);
    layout->moved_bytes =
        (double)chl_capacity_of(in) * (double)in->fields[CHL_FIELD_SAMPLES].row_bytes;
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const plan *given = planned;
    watcher *self = *state =
        chl_alloc(1, sizeof *self + (size_t)given->config.history * sizeof *self->hashes, error);
    if (!self)
        return CHL_FAILED;
    self->monitor = (chl_monitor){&given->config.monitor, &given->port, .check = check};
    self->history = given->config.history;
    return CHL_OK;
}

static void reset(void *state) {
    chl_monitor_reset(state);
    ((watcher *)state)->seen = 0;
}

const chl_operator chl_repeats_operator = {
    CHL_OPERATOR("repeats"),
    CHL_FILTER_PORTS,
    .summary = "give an alarm if any kind of frames are frozen or replayed",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(plan),
    .plan = plan_repeats,
    .cpu = &(const chl_backend){.create = create,
                                .execute = chl_monitor_execute,
                                .report = chl_monitor_report,
                                .reset = reset,
                                .destroy = chl_free},
};
