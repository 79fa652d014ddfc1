/* The `lanes` stage, and its search for paint: bright ridges along the picture's rows. */
#include "lanes.h"

#include "stages.h"

#include <stdlib.h>

/* Paint must be this many times as bright as the road on both sides. A ratio is the same in any
 * light, and the edge of a shadow is darker on one side only. */
#define MIN_CONTRAST 1.25f
#define NOISE_LEVELS 8.0f /* and brighter by this much, of 255 */

/* A line that runs askew, as in a bend, is smeared along the row. This much slope is allowed for
 * each metre ahead. */
#define SLOPE_PER_M 0.3

/* How far each pixel passes the threshold that those `flank` pixels to either side set. */
static void find_ridges(const uint8_t *rgb, int flank, float excess[CAMERA_WIDTH]) {
    float white[CAMERA_WIDTH]; /* the weakest colour, in which grass and cars are dark */
    for (int u = 0; u < CAMERA_WIDTH; u++, rgb += 3) {
        const uint8_t weaker = rgb[0] < rgb[1] ? rgb[0] : rgb[1];
        white[u] = weaker < rgb[2] ? weaker : rgb[2];
    }
    for (int u = 0; u < CAMERA_WIDTH; u++) {
        const float left = white[u < flank ? 0 : u - flank];
        const float right = white[u + flank < CAMERA_WIDTH ? u + flank : CAMERA_WIDTH - 1];
        excess[u] = white[u] - MIN_CONTRAST * (left > right ? left : right) - NOISE_LEVELS;
    }
}

/* Each ridge that is wide enough gives a mark at its centroid. */
static int mark_row(const uint8_t *rgb, double v, lane_mark marks[MARKS_IN_ROW]) {
    lane_mark mark;
    double far_m, near_m, y_m;
    camera_to_ground(CAMERA_WIDTH / 2.0 - 1, v, &mark.x_m, &mark.across_m);
    camera_to_ground(0, v - 0.5, &far_m, &y_m);
    camera_to_ground(0, v + 0.5, &near_m, &y_m);
    mark.along_m = far_m - near_m;
    const double line_pixels = LINE_WIDTH_M / mark.across_m;
    const double smear_pixels = SLOPE_PER_M * mark.x_m * mark.along_m / mark.across_m;
    float excess[CAMERA_WIDTH];
    find_ridges(rgb, (int)ceil(line_pixels + smear_pixels / 2) + 1, excess);

    int count = 0;
    for (int u = 0; u < CAMERA_WIDTH; u++) {
        const int first = u;
        double sum = 0, moment = 0;
        for (; u < CAMERA_WIDTH && excess[u] > 0; u++) {
            sum += excess[u];
            moment += excess[u] * (u + 0.5);
        }
        if (u - first < line_pixels / 2)
            continue;
        if (count == MARKS_IN_ROW)
            return 0; /* no road has so many lines: this is noise or a pattern */
        mark.y_m = (CAMERA_WIDTH / 2.0 - moment / sum) * mark.across_m;
        marks[count++] = mark;
    }
    return count;
}

int lanes_find_marks(const uint8_t *picture, lane_mark marks[MAX_MARKS]) {
    double u, top;
    camera_project(LANE_SIGHT_M, 0, 0, &u, &top);
    int count = 0;
    for (ptrdiff_t row = CAMERA_HEIGHT - 1; row >= 0 && (double)row + 0.5 >= top; row--)
        count += mark_row(picture + row * 3 * CAMERA_WIDTH, (double)row + 0.5, marks + count);
    return count;
}

typedef struct finder {
    drive_lane last;
    lane_mark marks[MAX_MARKS];
} finder;

static chl_status plan(const void *config, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    (void)config, (void)planned;
    DRIVE_TRY(drive_expect_camera(in, "picture", error));
    layout->out[0] = drive_list_port(in, CHL_CONTENT_SAMPLES, LANE_COLUMNS, 1, sizeof(drive_lane));
    layout->state_bytes = sizeof(finder);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)planned, (void)context;
    return drive_allocate(state, sizeof(finder), error);
}

static void reset(void *state) {
    ((finder *)state)->last = (drive_lane){0};
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)parameters, (void)error;
    finder *self = state;
    if (!in->fields[CHL_FIELD_SAMPLES].rows)
        return CHL_OK;
    const int count = lanes_find_marks(in->fields[CHL_FIELD_SAMPLES].data, self->marks);
    self->last = lanes_fit(self->marks, count, &self->last);
    *(drive_lane *)chl_list_items(out, 0) = self->last;
    *chl_list_found(out, 0) = 1;
    return CHL_OK;
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .reset = reset, .destroy = free};

const chl_operator drive_lanes = {
    CHL_OPERATOR("lanes"), .summary = "find the car's lane in the camera's pictures",
    .inputs = "picture",   .outputs = "lane",
    .plan = plan,          .cpu = &cpu,
};
