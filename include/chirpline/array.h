/* A view of samples in memory. It owns nothing. */
#ifndef CHIRPLINE_ARRAY_H
#define CHIRPLINE_ARRAY_H

#include <stdint.h>

/* Complex types are interleaved: I, then Q. */
typedef enum chl_type {
    CHL_CI8 = 1,
    CHL_CI16 = 2,
    CHL_CF32 = 3,
    CHL_F32 = 4,
    CHL_F64 = 5,
    CHL_I32 = 6,
    CHL_U8 = 7,
} chl_type;

/* Row-major [rows][channels][columns]: pulses, receive channels and samples, for echoes. */
typedef struct chl_array {
    void *data;
    chl_type type;
    int64_t rows;
    int64_t channels;
    int64_t columns;
    int64_t row_bytes; /* from one row to the next; may include padding */
} chl_array;

/* Where an array's samples lie: row r at first_time_s + r * time_step_s, and columns likewise. */
typedef struct chl_grid {
    double first_time_s, time_step_s;
    double first_range_m, range_step_m;
} chl_grid;

#endif
