/* A monitor's latest verdict, and what it has found before. */
#include "chirpline/lists.h"
#include "console/view.h"
#include "core/memory.h"
#include "core/table.h"
#include "stream/port.h"

/* Verdicts are small, and one that is dropped would go uncounted. */
enum { DEPTH = 64 };

typedef struct history {
    chl_verdict last;
    int64_t frames; /* up to that one */
    int64_t checks, suspects, alarms;
    double step_s, time_s, first_alarm_s;
} history;

static bool accepts(const chl_port *port) {
    return port->content == CHL_CONTENT_VERDICTS && port->fields->type == CHL_F64 &&
           (size_t)port->fields->columns * sizeof(double) == sizeof(chl_verdict) &&
           port->fields[CHL_FIELD_COUNT].type == CHL_I32;
}

static void *create(const chl_port *port, chl_error *error) {
    history *self = chl_alloc(1, sizeof *self, error);
    if (self)
        *self = (history){.step_s = port->grid.time_step_s, .first_alarm_s = NAN};
    return self;
}

static int64_t take(void *state, const chl_frame *frame) {
    history *self = state;
    for (int64_t row = 0; row < chl_rows_of(frame); row++) {
        if (!chl_list_length(frame, row))
            continue;
        self->last = *(const chl_verdict *)chl_list_items(frame, row);
        self->time_s = frame->time_s + (double)row * self->step_s;
        self->frames = frame->first_row + row + 1;
        self->checks++;
        self->suspects += self->last.suspect > 0;
        if (self->last.alarm > 0 && !self->alarms++)
            self->first_alarm_s = self->time_s;
    }
    return self->frames;
}

static json_t *read_history(const void *state, int64_t after) {
    (void)after;
    const history *self = state;
    return json_pack("{s:I, s:o, s:b, s:b, s:o, s:I, s:I, s:I, s:o}", "frame",
                     (json_int_t)self->frames - 1, "time_s", chl_json_real(self->time_s), "alarm",
                     self->last.alarm > 0, "suspect", self->last.suspect > 0, "measure",
                     chl_json_real(self->last.measure), "checks", (json_int_t)self->checks,
                     "suspects", (json_int_t)self->suspects, "alarms", (json_int_t)self->alarms,
                     "first_alarm_s", chl_json_real(self->first_alarm_s));
}

const chl_view_kind chl_verdict_view = {"verdict", DEPTH, accepts, create, take, read_history};
