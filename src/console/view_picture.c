/* A camera's latest picture. A large one is reduced by the mean of each square of pixels. */
#include "console/raster.h"
#include "console/view.h"
#include "core/memory.h"
#include "core/report.h"
#include "core/table.h"
#include "stream/port.h"

#include <string.h>

enum { MAX_SIDE = 640 };

/* No screen shows pictures faster. */
#define SHORTEST_PERIOD_S 0.02

typedef struct picture {
    int64_t width, height, factor;
    int64_t frames; /* up to the one shown */
    double step_s, time_s, taken_s;
    uint8_t rgb[];
} picture;

static void *create(const chl_port *port, chl_error *error) {
    const int64_t across = port->fields->columns / 3, down = port->fields->channels;
    const int64_t factor = chl_ceil_div(chl_max(across, down), MAX_SIDE);
    const int64_t width = chl_ceil_div(across, factor), height = chl_ceil_div(down, factor);
    picture *self = chl_alloc(1, sizeof *self + (size_t)(3 * width * height) + 2, error);
    if (self)
        *self = (picture){width, height, factor, .step_s = port->grid.time_step_s};
    return self;
}

/* `first` is one colour of the square's top left pixel. */
static uint8_t mean_of(const uint8_t *first, int64_t across, int64_t down, int64_t line_bytes) {
    int64_t sum = 0;
    for (int64_t y = 0; y < down; y++)
        for (int64_t x = 0; x < across; x++)
            sum += first[y * line_bytes + 3 * x];
    return (uint8_t)lrint((double)sum / (double)(across * down));
}

static void reduce(picture *self, const chl_array *shape, const uint8_t *pixels) {
    const int64_t factor = self->factor, across = shape->columns / 3;
    uint8_t *to = self->rgb;
    for (int64_t y = 0; y < shape->channels; y += factor)
        for (int64_t x = 0; x < across; x += factor)
            for (int colour = 0; colour < 3; colour++)
                *to++ = mean_of(pixels + y * shape->columns + 3 * x + colour,
                                chl_min(factor, across - x), chl_min(factor, shape->channels - y),
                                shape->columns);
}

static int64_t take(void *state, const chl_frame *frame) {
    picture *self = state;
    const double now_s = chl_now_s();
    if (now_s - self->taken_s < SHORTEST_PERIOD_S && !frame->end)
        return self->frames;
    const int64_t row = chl_rows_of(frame) - 1;
    const uint8_t *pixels = chl_array_row(frame->fields, row);
    if (self->factor == 1)
        memcpy(self->rgb, pixels, chl_array_used_row_bytes(frame->fields));
    else
        reduce(self, frame->fields, pixels);
    self->taken_s = now_s;
    self->time_s = frame->time_s + (double)row * self->step_s;
    return self->frames = frame->first_row + row + 1;
}

static json_t *read_picture(const void *state, int64_t after) {
    (void)after;
    const picture *self = state;
    return json_pack("{s:I, s:o, s:I, s:I, s:o}", "frame", (json_int_t)self->frames - 1, "time_s",
                     chl_json_real(self->time_s), "width", (json_int_t)self->width, "height",
                     (json_int_t)self->height, "rgb",
                     chl_base64_json(self->rgb, (size_t)(3 * self->width * self->height)));
}

const chl_view_kind chl_picture_view = {"picture", 2,    chl_port_has_pictures,
                                        create,    take, read_picture};
