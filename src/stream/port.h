/* Where a port's rows and frames lie, in time and in its stream. */
#ifndef CHL_STREAM_PORT_H
#define CHL_STREAM_PORT_H

#include "core/numeric.h"
#include "core/operator.h"
#include "radar/radar.h"

/* A radar may pause between its frames. */
static inline bool chl_port_pauses(const chl_port *port) {
    return port->content == CHL_CONTENT_SAMPLES && port->radar && port->radar->frame_period_s > 0 &&
           port->grid.time_step_s > 0;
}

static inline bool chl_port_has_pictures(const chl_port *port) {
    return port->content == CHL_CONTENT_PICTURE && port->fields->type == CHL_U8 &&
           port->fields->columns % 3 == 0;
}

static inline double chl_port_time_s(const chl_port *port, int64_t row) {
    return port->grid.first_time_s + (chl_port_pauses(port) ? chl_pulse_time_s(port->radar, row)
                                                            : (double)row * port->grid.time_step_s);
}

/* The mean time from one row's coming to the next's, or 0 if that is not known. */
static inline double chl_port_row_s(const chl_port *port) {
    if (port->pace_s > 0)
        return port->pace_s;
    return chl_port_pauses(port) ? port->radar->frame_period_s / (double)port->radar->loops
                                 : port->grid.time_step_s;
}

/* How many of its source's frames a batch of `rows` holds. */
static inline int64_t chl_port_frames_in(const chl_port *port, int64_t rows) {
    return chl_max(chl_ceil_div(rows * port->batch, chl_capacity_of(port)), 1);
}

/* How many frames a region makes of `length` rows. */
static inline int64_t chl_region_frames(chl_region region, int64_t length) {
    return length == CHL_ENDLESS || !length ? length
                                            : chl_ceil_div(length + region.extra, region.hop);
}

/* The rows that frame `sequence` gets of them are [first, end). */
static inline int64_t chl_region_first(chl_region region, int64_t sequence, int64_t length) {
    return chl_clamp(sequence * region.hop - region.before, 0, length);
}

static inline int64_t chl_region_end(chl_region region, int64_t sequence, int64_t length) {
    return chl_min((sequence + 1) * region.hop + region.after, length);
}

#endif
