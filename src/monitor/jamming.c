/* The jamming monitor: other radars' bursts in raw echoes. */
#include "core/memory.h"
#include "detect/interference.h"
#include "monitor/monitor.h"
#include "monitor/stages.h"

typedef struct config {
    chl_monitor_config monitor;
    double threshold_db, max_share;
} config;

static const chl_option options[] = {
    CHL_MONITOR_OPTIONS("3"),
    {CHL_OPTION(config, threshold_db, REAL),
     "how far above the median power a raw sample must be to count as a burst", "dB",
     .fallback = "20", .min = 3, .max = 200},
    {CHL_OPTION(config, max_share, REAL), "of a frame's chirps or pulses that may hold a burst",
     "FRACTION", .fallback = "0.01", .min = 0, .max = 1},
    {0},
};

typedef struct plan {
    config config;
    chl_port port;
    chl_blanking blanking;
} plan;

typedef struct watcher {
    chl_monitor monitor;
    double max_share;
    chl_burst_search search;
} watcher;

static chl_finding check(void *state, chl_context *context, const chl_frame *part,
                         const chl_frame *in) {
    (void)in;
    const watcher *self = state;
    const chl_struck_lines found = chl_count_struck_lines(&self->search, context, part);
    const double share = (double)found.struck / (double)found.lines;
    if (found.struck >= CHL_LEAST_STRUCK_LINES && share > self->max_share)
        return (chl_finding){share, .fault = "another radar's bursts are in the echoes"};
    return (chl_finding){share, .abstains = part->gap && !found.struck};
}

static chl_status plan_jamming(const void *configured, const chl_port *in, void *planned,
                               chl_layout *layout, chl_error *error) {
    plan *self = planned;
    *self = (plan){*(const config *)configured, .port = *in};
    chl_port part = *in;
    chl_set_rows(part.fields, chl_part_rows(in));
    CHL_TRY(chl_plan_burst_watch(self->config.threshold_db, &part, &self->blanking, layout, error));
    if (self->blanking.group < 2)
        return chl_fail(error, CHL_INVALID,
                        "it compares a frame's pulses or loops, so it needs 2 or more, found 1");
    layout->operations *= (double)chl_parts_in(in);
    chl_monitor_plan(&self->config.monitor, in, 0, layout);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const plan *given = planned;
    watcher *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->monitor = (chl_monitor){&given->config.monitor, &given->port, .check = check};
    self->max_share = given->config.max_share;
    return chl_burst_search_create(&self->search, &given->blanking, error);
}

static void destroy(void *state) {
    chl_burst_search_destroy(&((watcher *)state)->search);
    chl_free(state);
}

const chl_operator chl_jamming_operator = {
    CHL_OPERATOR("jamming"),
    CHL_FILTER_PORTS,
    .summary = "give an alarm if raw echoes hold another radar's bursts",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(plan),
    .plan = plan_jamming,
    .cpu = &(const chl_backend){.create = create,
                                .execute = chl_monitor_execute,
                                .report = chl_monitor_report,
                                .reset = chl_monitor_reset,
                                .destroy = destroy},
};
