#include "stream/reframe.h"

#include "stream/port.h"

/* Copies the rows [first, end) of the stream. */
static chl_status move(const chl_instance *instance, const chl_frame *to, const chl_frame *from,
                       int64_t first, int64_t end, chl_error *error) {
    if (end <= first)
        return CHL_OK;
    const chl_grid *grid = &instance->step->layout.out->grid;
    const chl_frame into = chl_frame_rows(to, first - to->first_row, end - first, grid);
    if (!from)
        return chl_instance_copy(instance, &into, NULL, error);
    const chl_frame rows = chl_frame_rows(from, first - from->first_row, end - first, grid);
    return chl_instance_copy(instance, &into, &rows, error);
}

chl_status chl_carry_overlap(const chl_instance *instance, const chl_frame *previous,
                             const chl_frame *frame, int64_t *shared, chl_error *error) {
    const int64_t end = previous->first_row + chl_rows_of(previous);
    *shared = chl_max(end - frame->first_row, 0);
    return move(instance, frame, previous, frame->first_row, end, error);
}

bool chl_reframer_has_tail(const chl_reframer *self, chl_region region) {
    return self->sequence < chl_region_frames(region, self->filled);
}

/* A frame that would be all zeros is not made. Its stage would take as long over it as over a real
 * one, and so never catch up. */
static void skip_gap(chl_reframer *self, chl_region region, const chl_frame *in) {
    if (self->real_end > chl_region_first(region, self->sequence, self->length) ||
        in->first_row < chl_region_end(region, self->sequence, self->length))
        return;
    self->sequence = (in->first_row - region.after) / region.hop;
    self->filled = chl_max(self->filled, chl_region_first(region, self->sequence, self->length));
}

static void finish(chl_reframer *self, const chl_instance *instance, chl_frame *out) {
    const chl_step *step = instance->step;
    const chl_port *port = step->layout.out;
    chl_set_rows(out->fields, self->filled - out->first_row);
    out->sequence = self->sequence++;
    out->time_s =
        port->grid.time_step_s > 0 ? chl_port_time_s(port, out->first_row) : self->newest.time_s;
    out->due_s = self->newest.due_s;
    /* Its own last sample has waited for the rest of the input. */
    const int64_t later_rows = self->newest.first_row + chl_rows_of(&self->newest) - self->filled;
    out->arrived_s = self->newest.arrived_s;
    if (instance->context.paced)
        out->arrived_s -=
            (double)chl_clamp(later_rows, 0, chl_rows_of(&self->newest)) * chl_port_row_s(port);
    out->length = self->length;
    out->gap = self->gap_end > out->first_row;
    out->end = self->sequence == chl_region_frames(step->layout.region, self->length);
    self->previous = *out;
    self->begun = false;
}

chl_status chl_reframe(chl_reframer *self, const chl_instance *instance, const chl_frame *in,
                       chl_frame *out, bool *used, bool *full, chl_error *error) {
    const chl_region region = instance->step->layout.region;
    const int64_t in_end = in ? in->first_row + chl_rows_of(in) : self->filled;
    if (in_end > instance->in->length)
        return chl_fail(error, CHL_FAILED, "its input runs past the %ld rows that were planned",
                        (long)instance->in->length);
    if (!in || in->end)
        self->length = chl_max(in_end, self->filled);
    if (!self->begun) {
        int64_t shared;
        if (in && chl_rows_of(in))
            skip_gap(self, region, in);
        out->first_row = chl_region_first(region, self->sequence, self->length);
        CHL_TRY(chl_carry_overlap(instance, &self->previous, out, &shared, error));
        self->begun = true;
    }
    const int64_t end = chl_region_end(region, self->sequence, self->length);
    if (in) {
        self->newest = *in;
        const int64_t start = chl_clamp(in->first_row, self->filled, end);
        CHL_TRY(move(instance, out, NULL, self->filled, start, error));
        if (start > self->filled)
            self->gap_end = start;
        self->filled = chl_clamp(in_end, start, end);
        CHL_TRY(move(instance, out, in, start, self->filled, error));
        if (self->filled > start)
            self->real_end = self->filled;
        if (in->gap)
            self->gap_end = self->filled;
    }
    *used = in_end <= self->filled;
    *full = self->filled == end && self->sequence < chl_region_frames(region, self->length);
    if (*full)
        finish(self, instance, out);
    return CHL_OK;
}
