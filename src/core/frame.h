/* Working with frames. */
#ifndef CHL_CORE_FRAME_H
#define CHL_CORE_FRAME_H

#include "chirpline/frame.h"
#include "core/array.h"

static inline int64_t chl_rows_of(const chl_frame *frame) {
    return frame->fields[CHL_FIELD_SAMPLES].rows;
}

static inline int64_t chl_capacity_of(const chl_port *port) {
    return port->fields[CHL_FIELD_SAMPLES].rows;
}

/* Gives all the `fields` of a frame or a port this many rows. */
static inline void chl_set_rows(chl_array *fields, int64_t rows) {
    for (int field = 0; field < CHL_FIELDS; field++)
        if (fields[field].type)
            fields[field].rows = rows;
}

/* Rows [first, first + count) of a frame on `grid`, as a frame. */
static inline chl_frame chl_frame_rows(const chl_frame *frame, int64_t first, int64_t count,
                                       const chl_grid *grid) {
    chl_frame part = *frame;
    part.first_row += first;
    part.time_s += (double)first * grid->time_step_s;
    for (int field = 0; field < CHL_FIELDS; field++)
        if (frame->fields[field].type)
            part.fields[field] = chl_array_rows(&frame->fields[field], first, count);
    return part;
}

#endif
