/* The alarms stage, which joins verdicts into one. */
#include "core/memory.h"
#include "monitor/monitor.h"
#include "monitor/stages.h"

static const char *const inputs[CHL_MAX_PORTS] = {"a", "b", "c", "d"};

typedef struct plan {
    bool verdicts[CHL_MAX_PORTS];
} plan;

typedef struct joiner {
    const plan *plan;
    bool raised[CHL_MAX_PORTS];
} joiner;

/* The first input may be anything else, and then only sets the pace. */
static chl_status plan_alarms(const void *config, const chl_port *in, void *planned,
                              chl_layout *layout, chl_error *error) {
    (void)config;
    plan *self = planned;
    for (int port = 0; port < CHL_MAX_PORTS; port++) {
        self->verdicts[port] = in[port].content == CHL_CONTENT_VERDICTS;
        if (!self->verdicts[port] && (port || !in[1].fields->type) && in[port].fields->type)
            return chl_fail(error, CHL_INVALID, "expected a monitor's verdicts at its input %s",
                            inputs[port]);
    }
    chl_plan_verdicts(in, layout->out);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    joiner *self = *state = chl_alloc(1, sizeof *self, error);
    if (self)
        self->plan = planned;
    return self ? CHL_OK : CHL_FAILED;
}

/* Any verdict in a batch counts for all of it. */
static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)parameters, (void)error;
    joiner *self = state;
    chl_verdict joined = {0};
    for (int port = 0; port < CHL_MAX_PORTS; port++) {
        for (int64_t row = 0; self->plan->verdicts[port] && row < chl_rows_of(&in[port]); row++) {
            const chl_verdict *given = chl_list_items(&in[port], row);
            const bool any = chl_list_length(&in[port], row);
            self->raised[port] |= any && given->alarm > 0;
            joined.suspect = fmax(joined.suspect, any && given->suspect > 0);
        }
        joined.measure += self->raised[port];
    }
    joined.alarm = joined.measure > 0;
    for (int64_t row = 0; row < chl_rows_of(out); row++) {
        *(chl_verdict *)chl_list_items(out, row) = joined;
        *chl_list_found(out, row) = 1;
    }
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    int count = 0;
    for (int port = 0; port < CHL_MAX_PORTS; port++)
        count += ((const joiner *)state)->raised[port];
    chl_results_count(results, "alarms", count);
}

static void reset(void *state) {
    joiner *self = state;
    *self = (joiner){.plan = self->plan};
}

const chl_operator chl_alarms_operator = {
    CHL_OPERATOR("alarms"),
    .inputs = "a|b|c|d",
    .optional_inputs = 3,
    .outputs = "out",
    .summary = "join up to four verdicts into one, which has an alarm once any of them does",
    .plan_bytes = sizeof(plan),
    .plan = plan_alarms,
    .cpu = &(const chl_backend){.create = create,
                                .execute = execute,
                                .report = report,
                                .reset = reset,
                                .destroy = chl_free},
};
