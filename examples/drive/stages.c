#include "stages.h"

#include "car.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const chl_operator *const *chirpline_stages(void) {
    static const chl_operator *const stages[] = {
        &drive_world,     &drive_world_samples, &drive_lanes,
        &drive_sightings, &drive_fuse,          &drive_control,
        &drive_overlay,   &drive_gauges,        NULL,
    };
    return stages;
}

chl_status drive_refuse(chl_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (error)
        vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return CHL_INVALID;
}

chl_status drive_allocate(void **state, size_t bytes, chl_error *error) {
    *state = calloc(1, bytes);
    if (*state)
        return CHL_OK;
    drive_refuse(error, "out of memory");
    return CHL_FAILED;
}

chl_port drive_list_port(const chl_port *like, chl_content content, const char *columns,
                         int64_t room, size_t item_bytes) {
    const int64_t numbers = (int64_t)(item_bytes / sizeof(double));
    return (chl_port){.fields = {[CHL_FIELD_SAMPLES] = {NULL, CHL_F64, 1, room, numbers, 0},
                                 [CHL_FIELD_COUNT] = {NULL, CHL_I32, 1, 1, 1, 0}},
                      .length = like->length,
                      .grid = {like->grid.first_time_s, like->grid.time_step_s, 0, 0},
                      .content = content,
                      .columns = columns};
}

chl_port drive_picture_port(const chl_port *like, int64_t width, int64_t height) {
    return (chl_port){.fields = {[CHL_FIELD_SAMPLES] = {NULL, CHL_U8, 1, height, 3 * width, 0}},
                      .length = like->length,
                      .grid = {like->grid.first_time_s, like->grid.time_step_s, 0, 0},
                      .content = CHL_CONTENT_PICTURE};
}

static const char *content_name(chl_content content) {
    static const char *const names[] = {"samples",   "a map",   "a cube",   "a spectrogram",
                                        "points",    "tracks",  "pictures", "scatterers",
                                        "sightings", "verdicts"};
    return content < sizeof names / sizeof *names ? names[content] : "something else";
}

static chl_status expect_one_row(const chl_port *in, const char *name, chl_error *error) {
    const long long rows = in->fields[CHL_FIELD_SAMPLES].rows;
    if (rows != 1)
        return drive_refuse(error, "%s: expected one row in a frame, found %lld; batch must be 1",
                            name, rows);
    return CHL_OK;
}

chl_status drive_expect(const chl_port *in, const char *name, chl_content content,
                        chl_error *error) {
    if (in->content != content)
        return drive_refuse(error, "%s: expected %s, found %s", name, content_name(content),
                            content_name(in->content));
    return expect_one_row(in, name, error);
}

chl_status drive_expect_camera(const chl_port *in, const char *name, chl_error *error) {
    DRIVE_TRY(drive_expect(in, name, CHL_CONTENT_PICTURE, error));
    const chl_array *pixels = &in->fields[CHL_FIELD_SAMPLES];
    if (pixels->channels != CAMERA_HEIGHT || pixels->columns != 3 * CAMERA_WIDTH)
        return drive_refuse(
            error,
            "%s: expected pictures of %d x %d pixels, found %lld x %lld; scale them, or "
            "change the camera in car.h and train the network again",
            name, CAMERA_WIDTH, CAMERA_HEIGHT, (long long)pixels->columns / 3,
            (long long)pixels->channels);
    return CHL_OK;
}

chl_status drive_expect_records(const chl_port *in, const char *name, const char *columns,
                                chl_error *error) {
    if (!in->columns || strcmp(in->columns, columns))
        return drive_refuse(error, "%s: expected a list of %s, found %s", name, columns,
                            in->columns ? in->columns : content_name(in->content));
    return expect_one_row(in, name, error);
}
