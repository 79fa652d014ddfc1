/* Pictures of power: their axes, their reduction, and their form in the API. */
#ifndef CHL_CONSOLE_RASTER_H
#define CHL_CONSOLE_RASTER_H

#include "chirpline/frame.h"

#include <jansson.h>

/* The middle of cell i is at first + i * step. */
typedef struct chl_axis {
    const char *label, *unit;
    double first, step;
} chl_axis;

/* Of a port's columns, and of `bins` Doppler bins. Without a scale they count bins. */
chl_axis chl_range_axis(const chl_port *port);
chl_axis chl_velocity_axis(const chl_port *port, int64_t bins);

/* For cells that each stand for `factor` of these. */
chl_axis chl_axis_pooled(chl_axis axis, int64_t factor);

/* Raises each cell to the greatest power among its `factor` of the `count` samples, which are f32
 * powers or cf32 amplitudes. A mean would lose a point target among its neighbours. */
void chl_pool_row(const void *samples, chl_type type, int64_t count, int64_t factor, float *cells);

typedef struct chl_raster {
    chl_axis row_axis, column_axis;
    int64_t rows, columns;
    float *power; /* [rows][columns]; 0 where there is none */
} chl_raster;

/* Rows [first, first + count), each taken modulo the raster's rows, as a byte for each cell. NULL
 * for lack of memory. */
json_t *chl_raster_json(const chl_raster *raster, int64_t first, int64_t count);

/* Base64, of RFC 4648. Two bytes of zeros follow the `count`. */
json_t *chl_base64_json(const uint8_t *bytes, size_t count);

#endif
