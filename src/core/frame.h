/* What flows between operators: frames, and the ports that describe them at plan time. */
#ifndef CHL_CORE_FRAME_H
#define CHL_CORE_FRAME_H

#include "core/array.h"

#include <stdbool.h>

/* The arrays that a frame can hold. All have the same rows. */
typedef enum chl_field {
    CHL_FIELD_SAMPLES,
    CHL_FIELD_GAIN, /* f32 [rows][1]: the amplitude factor of each pulse */
    CHL_FIELDS
} chl_field;

#define CHL_ENDLESS INT64_MAX

typedef struct chl_port {
    /* Each field's type and shape, without data. `rows` is the capacity of one frame, and a
     * field that the port lacks is all zero. */
    chl_array fields[CHL_FIELDS];
    int64_t length; /* rows in the whole stream, or CHL_ENDLESS */
    chl_grid grid;
    const struct chl_radar *radar; /* what made the echoes; NULL for other data */
} chl_port;

/* The header is always in host memory; the fields' data is where the reading operator runs. */
typedef struct chl_frame {
    int64_t sequence;  /* from 0 */
    int64_t first_row; /* of this frame in its stream: the first pulse, for echoes */
    double time_s;     /* of that row */
    bool end;          /* no frame follows */
    chl_array fields[CHL_FIELDS];
} chl_frame;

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
