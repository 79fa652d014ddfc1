#include "monitor/monitor.h"

#include "core/report.h"
#include "detect/spectrum.h"
#include "device/context.h"

#include <inttypes.h>

chl_frame chl_frame_part(const chl_frame *frame, const chl_port *port, int64_t index) {
    const int64_t rows = chl_part_rows(port), first = index * rows;
    return chl_frame_rows(frame, first, chl_min(rows, chl_rows_of(frame) - first), &port->grid);
}

void chl_plan_verdicts(const chl_port *in, chl_port *out) {
    const int64_t rows = chl_part_rows(in), parts = chl_parts_in(in);
    const bool by_frame = rows > 1 && in->period_s > 0; /* a radar may pause between frames */
    *out = (chl_port){.fields[CHL_FIELD_SAMPLES].rows = parts,
                      .length =
                          in->length == CHL_ENDLESS ? CHL_ENDLESS : chl_ceil_div(in->length, rows),
                      .grid = {.first_time_s = in->grid.first_time_s,
                               .time_step_s = by_frame ? in->period_s / (double)parts
                                                       : in->grid.time_step_s * (double)rows}};
    chl_port_make_list(out, CHL_CONTENT_VERDICTS, CHL_VERDICT_COLUMNS, 1, sizeof(chl_verdict));
}

void chl_monitor_plan(const chl_monitor_config *config, const chl_port *in, int64_t first_checks,
                      chl_layout *layout) {
    chl_plan_verdicts(in, layout->out);
    layout->monitor =
        (chl_monitoring){.checks = chl_ceil_div(first_checks + config->confirm, chl_parts_in(in)),
                         .max_every = config->max_every,
                         .lag_s = config->lag_s};
}

static void raise_alarm(chl_monitor *self, const chl_context *context, const chl_frame *in,
                        const char *fault) {
    self->tally.confirmed = true;
    if (self->tally.alarms++)
        return;
    self->tally.first_alarm_s = in->due_s + (context->paced ? chl_now_s() - in->arrived_s : 0);
    chl_context_warnf(context, "alarm at %.6g s, in frame %" PRId64 ": %s",
                      self->tally.first_alarm_s, in->sequence, fault);
}

static void count(chl_monitor *self, const chl_finding *found) {
    struct chl_monitor_tally *tally = &self->tally;
    tally->checks++;
    tally->abstentions += found->abstains;
    if (found->abstains)
        return;
    tally->count = found->own_count
                       ? found->own_count
                       : chl_count_check(tally->count, found->fault, self->config->confirm);
    tally->highest_count = chl_max(tally->highest_count, tally->count);
    tally->worst_measure = fmax(tally->worst_measure, found->measure);
    tally->confirmed &= tally->count > 0;
}

chl_status chl_monitor_execute(void *state, chl_context *context, const chl_frame *in,
                               const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters, (void)error;
    chl_monitor *self = state;
    for (int64_t row = 0; row < chl_rows_of(out); row++) {
        const chl_frame part = chl_frame_part(in, self->port, row);
        const chl_finding found = self->check(self, context, &part, in);
        count(self, &found);
        if (found.fault && self->tally.count == self->config->confirm && !self->tally.confirmed)
            raise_alarm(self, context, in, found.fault);
        *(chl_verdict *)chl_list_items(out, row) =
            (chl_verdict){.alarm = self->tally.alarms > 0,
                          .suspect = found.fault != NULL,
                          .measure = found.abstains ? NAN : found.measure};
        *chl_list_found(out, row) = 1;
    }
    return CHL_OK;
}

void chl_monitor_report(void *state, chl_results *results) {
    const struct chl_monitor_tally *tally = &((const chl_monitor *)state)->tally;
    chl_results_count(results, "alarms", (double)tally->alarms);
    chl_results_count(results, "checks", (double)tally->checks);
    chl_results_count(results, "abstentions", (double)tally->abstentions);
    chl_results_number(results, "first_alarm_s", tally->alarms ? tally->first_alarm_s : NAN);
    chl_results_number(results, "measure", tally->worst_measure);
    chl_results_number(results, "highest_count", (double)tally->highest_count);
}

void chl_monitor_reset(void *state) {
    ((chl_monitor *)state)->tally = (struct chl_monitor_tally){0};
}
