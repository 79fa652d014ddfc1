/* The display: `overlay` enlarges the camera's picture and draws what the car perceives, and
 * `gauges` adds what it does about it. */
#include "car.h"
#include "stages.h"

#include <string.h>

enum { ZOOM = 3, WIDTH = ZOOM * CAMERA_WIDTH, HEIGHT = ZOOM * CAMERA_HEIGHT };

#define STALE_S 0.25 /* an input that is this much older than the picture is not drawn */

typedef struct colour {
    uint8_t rgb[3];
} colour;

static const colour black = {{16, 16, 16}}, white = {{255, 255, 255}}, grey = {{90, 90, 90}},
                    green = {{40, 230, 110}}, amber = {{255, 180, 0}}, red = {{240, 40, 40}},
                    cyan = {{0, 240, 255}};
static const colour kind_colours[KINDS] = {[KIND_CAR] = {{255, 255, 255}},
                                           [KIND_OBSTACLE] = {{255, 235, 0}},
                                           [KIND_WALKER] = {{255, 80, 255}}};

/* All drawing goes through this, which takes any numbers and clips them to the picture. */
static void fill(uint8_t *picture, double left, double top, double width, double height,
                 colour paint) {
    if (!isfinite(left + top + width + height))
        return;
    const long u0 = lrint(drive_clamp(left, 0, WIDTH)), v0 = lrint(drive_clamp(top, 0, HEIGHT));
    const long u1 = lrint(drive_clamp(left + width, 0, WIDTH));
    const long v1 = lrint(drive_clamp(top + height, 0, HEIGHT));
    for (long v = v0; v < v1; v++)
        for (long u = u0; u < u1; u++)
            memcpy(picture + 3 * (v * WIDTH + u), paint.rgb, 3);
}

/* A square about a point of the car's axes. */
static void dot(uint8_t *picture, double x_m, double y_m, double z_m, double size, colour paint) {
    double u, v;
    if (camera_project(x_m, y_m, z_m, &u, &v))
        fill(picture, ZOOM * u - size / 2, ZOOM * v - size / 2, size, size, paint);
}

static void enlarge(const uint8_t *camera, uint8_t *picture) {
    const size_t line_bytes = (size_t)3 * WIDTH;
    for (int v = 0; v < CAMERA_HEIGHT; v++) {
        const uint8_t *line = picture;
        for (int u = 0; u < CAMERA_WIDTH; u++, camera += 3)
            for (int copy = 0; copy < ZOOM; copy++, picture += 3)
                memcpy(picture, camera, 3);
        for (int copy = 1; copy < ZOOM; copy++, picture += line_bytes)
            memcpy(picture, line, line_bytes);
    }
}

/* Its two lines, and dots along its middle, as far as it was seen. */
static void draw_lane(uint8_t *picture, const drive_lane *lane) {
    const colour paint = lane->confidence < 0.5 ? amber : green;
    for (int step = 0; step < 600; step++) {
        const double x_m = 0.2 * exp(0.005 * step), y_m = lane_y_m(lane, x_m);
        if (x_m > lane->reach_m)
            break;
        const double slope = lane_slope(lane, x_m);
        const double across_m = LANE_WIDTH_M / 2 / sqrt(1 + slope * slope);
        dot(picture, x_m - slope * across_m, y_m + across_m, 0, 2, paint);
        dot(picture, x_m + slope * across_m, y_m - across_m, 0, 2, paint);
        if (step % 30 == 0)
            dot(picture, x_m, y_m, 0, 3, paint);
    }
}

static void draw_sighting(uint8_t *picture, const chl_sighting *seen) {
    const colour paint =
        seen->kind >= 0 && seen->kind < KINDS ? kind_colours[(int)seen->kind] : grey;
    const double left = ZOOM * seen->left - 2, width = ZOOM * (seen->right - seen->left) + 4;
    const double top = ZOOM * seen->top - 2, height = ZOOM * (seen->bottom - seen->top) + 4;
    fill(picture, left, top, width, 2, paint);
    fill(picture, left, top + height - 2, width, 2, paint);
    fill(picture, left, top, 2, height, paint);
    fill(picture, left + width - 2, top, 2, height, paint);
}

/* Its range and azimuth are from the radar, whatever the frame of its x and y. */
static void draw_track(uint8_t *picture, const chl_track *track) {
    const double azimuth_rad = track->azimuth_deg * DRIVE_PI / 180;
    const double x_m = track->range_m * cos(azimuth_rad), y_m = track->range_m * sin(azimuth_rad);
    dot(picture, x_m, y_m, RADAR_HEIGHT_M, 7, black);
    dot(picture, x_m, y_m, RADAR_HEIGHT_M, 5, cyan);
}

static int64_t fresh_items(const chl_frame *list, const chl_frame *picture) {
    const bool fresh =
        list->fields[CHL_FIELD_SAMPLES].rows && picture->time_s - list->time_s < STALE_S;
    return fresh ? chl_list_length(list, 0) : 0;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)planned, (void)context, (void)state, (void)error;
    return CHL_OK;
}

enum { IN_PICTURE, IN_LANE, IN_SIGHTINGS, IN_TRACKS, IN_COMMAND = IN_LANE };

static chl_status plan_overlay(const void *config, const chl_port *in, void *planned,
                               chl_layout *layout, chl_error *error) {
    (void)config, (void)planned;
    DRIVE_TRY(drive_expect_camera(&in[IN_PICTURE], "picture", error));
    DRIVE_TRY(drive_expect_records(&in[IN_LANE], "lane", LANE_COLUMNS, error));
    DRIVE_TRY(drive_expect(&in[IN_SIGHTINGS], "sightings", CHL_CONTENT_SIGHTINGS, error));
    DRIVE_TRY(drive_expect(&in[IN_TRACKS], "tracks", CHL_CONTENT_TRACKS, error));
    layout->out[0] = drive_picture_port(in, WIDTH, HEIGHT);
    return CHL_OK;
}

static chl_status draw_overlay(void *state, chl_context *context, const chl_frame *in,
                               const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)context, (void)parameters, (void)error;
    if (!in->fields[CHL_FIELD_SAMPLES].rows)
        return CHL_OK;
    uint8_t *picture = out->fields[CHL_FIELD_SAMPLES].data;
    enlarge(in[IN_PICTURE].fields[CHL_FIELD_SAMPLES].data, picture);
    if (fresh_items(&in[IN_LANE], in))
        draw_lane(picture, chl_list_items(&in[IN_LANE], 0));
    const chl_sighting *sightings = chl_list_items(&in[IN_SIGHTINGS], 0);
    for (int64_t i = 0; i < fresh_items(&in[IN_SIGHTINGS], in); i++)
        draw_sighting(picture, &sightings[i]);
    const chl_track *tracks = chl_list_items(&in[IN_TRACKS], 0);
    for (int64_t i = 0; i < fresh_items(&in[IN_TRACKS], in); i++)
        draw_track(picture, &tracks[i]);
    return CHL_OK;
}

const chl_operator drive_overlay = {
    CHL_OPERATOR("overlay"),
    .summary = "enlarge the camera's picture, and draw the lane, sightings and tracks on it",
    .inputs = "picture|lane|sightings|tracks",
    .outputs = "picture",
    .plan = plan_overlay,
    .cpu = &(const chl_backend){.create = create, .execute = draw_overlay},
};

/* Only the letters that the gauges need, of 3 x 5 dots. Each octal digit is a row, from the top. */
static void write_word(uint8_t *picture, double left, double top, const char *word, colour paint) {
    static const char letters[] = "ABDEFKLPRSTU";
    static const unsigned glyphs[] = {025755, 065656, 065556, 074647, 074644, 055655,
                                      044447, 065644, 065655, 034216, 072222, 055557};
    for (int i = 0; word[i]; i++) {
        const unsigned glyph = glyphs[strchr(letters, word[i]) - letters];
        for (int row = 0; row < 5; row++)
            for (int column = 0; column < 3; column++)
                if (glyph >> (14 - 3 * row - column) & 1)
                    fill(picture, left + 8 * i + 2 * column, top + 2 * row, 2, 2, paint);
    }
}

/* A bar from the middle of its scale, for a share from -1 to 1. */
static void draw_gauge(uint8_t *picture, double top, const char *name, double share, colour paint) {
    const double middle = 106, half = 50, length = half * drive_clamp(share, -1, 1);
    write_word(picture, 10, top, name, white);
    fill(picture, middle - half, top, 2 * half, 10, grey);
    fill(picture, middle + fmin(length, 0), top, fabs(length), 10, paint);
    fill(picture, middle - 1, top - 1, 2, 12, white);
}

static void draw_lamp(uint8_t *picture, double top, const char *word, colour paint) {
    fill(picture, WIDTH - 56, top, 50, 16, paint);
    write_word(picture, WIDTH - 50, top + 3, word, black);
}

static void draw_command(uint8_t *picture, const drive_command *command) {
    const double push = command->acceleration_m_per_s2;
    const double most = push < 0 ? CAR_MAX_BRAKING_M_PER_S2 : CAR_MAX_ACCELERATION_M_PER_S2;
    fill(picture, 6, 6, 154, 34, black);
    draw_gauge(picture, 10, "STEER", -command->steer_rad / CAR_MAX_STEER_RAD, cyan);
    draw_gauge(picture, 26, "PEDAL", push / most, push < 0 ? red : green);
    if (command->emergency > 0)
        draw_lamp(picture, 6, "BRAKE", red);
    if (command->fault > 0)
        draw_lamp(picture, 24, "FAULT", amber);
}

static chl_status plan_gauges(const void *config, const chl_port *in, void *planned,
                              chl_layout *layout, chl_error *error) {
    (void)config, (void)planned;
    DRIVE_TRY(drive_expect(&in[IN_PICTURE], "picture", CHL_CONTENT_PICTURE, error));
    const chl_array *pixels = &in[IN_PICTURE].fields[CHL_FIELD_SAMPLES];
    if (pixels->channels != HEIGHT || pixels->columns != (int64_t)3 * WIDTH)
        return drive_refuse(error,
                            "picture: expected %d x %d pixels, found %lld x %lld; put `overlay` "
                            "before it",
                            WIDTH, HEIGHT, (long long)pixels->columns / 3,
                            (long long)pixels->channels);
    DRIVE_TRY(drive_expect_records(&in[IN_COMMAND], "command", COMMAND_COLUMNS, error));
    layout->out[0] = drive_picture_port(in, WIDTH, HEIGHT);
    return CHL_OK;
}

/* A command holds until the next, so it is never stale. */
static chl_status draw_gauges(void *state, chl_context *context, const chl_frame *in,
                              const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)context, (void)parameters, (void)error;
    if (!in->fields[CHL_FIELD_SAMPLES].rows)
        return CHL_OK;
    uint8_t *picture = out->fields[CHL_FIELD_SAMPLES].data;
    memcpy(picture, in[IN_PICTURE].fields[CHL_FIELD_SAMPLES].data, (size_t)3 * WIDTH * HEIGHT);
    if (in[IN_COMMAND].fields[CHL_FIELD_SAMPLES].rows && chl_list_length(&in[IN_COMMAND], 0))
        draw_command(picture, chl_list_items(&in[IN_COMMAND], 0));
    return CHL_OK;
}

const chl_operator drive_gauges = {
    CHL_OPERATOR("gauges"),
    .summary = "draw a command's steering, pedal and warnings on the overlay's picture",
    .inputs = "picture|command",
    .outputs = "picture",
    .plan = plan_gauges,
    .cpu = &(const chl_backend){.create = create, .execute = draw_gauges},
};
