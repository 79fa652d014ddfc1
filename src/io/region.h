/* Reads a region of a laid-out array, a cache-sized tile at a time. */
#ifndef CHL_IO_REGION_H
#define CHL_IO_REGION_H

#include "io/layout.h"

#define CHL_TILE_SAMPLES 16384 /* also the most channels that can be multiplexed */

/* Working memory: one tile as it is stored, as planes of float, and as samples. */
typedef struct chl_tile {
    double stored[2 * CHL_TILE_SAMPLES];
    float planes[2][CHL_TILE_SAMPLES];
    chl_cf32 samples[CHL_TILE_SAMPLES];
} chl_tile;

/* The region lies within the array, and the type of `into` holds its values. */
chl_status chl_region_read(int file, const chl_file_layout *layout, int64_t first_row,
                           int64_t first_column, const chl_array *into, chl_tile *tile,
                           chl_error *error);

#endif
