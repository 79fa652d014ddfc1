/* The example's stages, and the little that they share. A frame has one row throughout. */
#ifndef DRIVE_STAGES_H
#define DRIVE_STAGES_H

#include "records.h"

#include <math.h>

#define DRIVE_PI 3.14159265358979323846

/* Returns from the caller unless `call` gives CHL_OK. */
#define DRIVE_TRY(call)                                                                            \
    do {                                                                                           \
        const chl_status tried = (call);                                                           \
        if (tried != CHL_OK)                                                                       \
            return tried;                                                                          \
    } while (0)

/* Words the error as printf would, and returns CHL_INVALID. */
__attribute__((format(printf, 2, 3))) chl_status drive_refuse(chl_error *error, const char *format,
                                                              ...);

/* Sets *state to zeroed memory, for `free`. */
chl_status drive_allocate(void **state, size_t bytes, chl_error *error);

/* Ports with the length and times of `like`: a list with room for so many items, and a picture. A
 * list of the example's own records has CHL_CONTENT_SAMPLES. */
chl_port drive_list_port(const chl_port *like, chl_content content, const char *columns,
                         int64_t room, size_t item_bytes);
chl_port drive_picture_port(const chl_port *like, int64_t width, int64_t height);

/* These refuse the input called `name` unless it has one row, and the content; or is the car's
 * camera; or is a list of the records that have these columns. */
chl_status drive_expect(const chl_port *in, const char *name, chl_content content,
                        chl_error *error);
chl_status drive_expect_camera(const chl_port *in, const char *name, chl_error *error);
chl_status drive_expect_records(const chl_port *in, const char *name, const char *columns,
                                chl_error *error);

static inline double drive_clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

/* Each is defined in the file of its name, and listed in stages.c. */
extern const chl_operator drive_world;
extern const chl_operator drive_world_samples;
extern const chl_operator drive_lanes, drive_sightings, drive_overlay, drive_gauges;
extern const chl_operator drive_fuse, drive_control;

#endif
