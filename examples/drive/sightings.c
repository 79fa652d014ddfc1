/* The `sightings` stage: objects from the grid that the network of train_sightings.py gives for a
 * picture. */
#include "car.h"
#include "stages.h"

#include <stdlib.h>

/* The grid leaves out the sky. These, and the planes, are as train_sightings.py has them. */
enum { CELL_PIXELS = 8, SKY_ROWS = 24 };
enum {
    GRID_WIDTH = CAMERA_WIDTH / CELL_PIXELS,
    GRID_HEIGHT = (CAMERA_HEIGHT - SKY_ROWS) / CELL_PIXELS,
    CELLS = GRID_WIDTH * GRID_HEIGHT,
    MAX_SIGHTINGS = 16,
};

/* What the network says of each cell. */
enum {
    PLANE_OBJECT,                    /* the logit that an object's middle is here */
    PLANE_KIND,                      /* a logit for each kind */
    PLANE_LEFT = PLANE_KIND + KINDS, /* its box, as asinh(pixels from the cell's middle / 4) */
    PLANE_TOP,
    PLANE_RIGHT,
    PLANE_BOTTOM,
    PLANE_FOOT_U, /* likewise, the ground under the middle of its near side */
    PLANE_FOOT_V,
    PLANE_WIDTH, /* the logarithm of its width in metres */
    PLANE_DOUBT, /* and of the mean error of PLANE_FOOT_V */
    PLANES
};

#define MAX_OVERLAP 0.3 /* of a box, which a more confident one may cover */
#define MAX_DOUBT 0.2   /* the error of a place, over its distance */

typedef struct config {
    double min_confidence;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, min_confidence, REAL), "leave out sightings that are less sure than this",
     .fallback = "0.7", .min = 0.01, .max = 1, .live = true},
    {0},
};

typedef struct decoder {
    const config *plan;
    chl_sighting candidates[CELLS];
} decoder;

static double confidence_of(float logit) {
    return 1 / (1 + exp(-(double)logit));
}

static double distance_m(const chl_sighting *seen) {
    return hypot(hypot(seen->x_m, seen->y_m), CAMERA_HEIGHT_M);
}

/* False unless the cell gives a box, and a place that is worth having. */
static bool decode_cell(const float *grid, int cell, chl_sighting *seen) {
    double said[PLANES];
    for (int plane = 0; plane < PLANES; plane++)
        said[plane] = grid[plane * CELLS + cell];
    const int row = cell / GRID_WIDTH, column = cell % GRID_WIDTH;
    const double u = (column + 0.5) * CELL_PIXELS, v = SKY_ROWS + (row + 0.5) * CELL_PIXELS;
    int kind = 0;
    for (int other = 1; other < KINDS; other++)
        kind = said[PLANE_KIND + other] > said[PLANE_KIND + kind] ? other : kind;
    *seen = (chl_sighting){
        .width_m = exp(said[PLANE_WIDTH]),
        .confidence = confidence_of(grid[PLANE_OBJECT * CELLS + cell]),
        .kind = kind,
        .left = u + 4 * sinh(said[PLANE_LEFT]),
        .top = v + 4 * sinh(said[PLANE_TOP]),
        .right = u + 4 * sinh(said[PLANE_RIGHT]),
        .bottom = v + 4 * sinh(said[PLANE_BOTTOM]),
    };
    const double foot_v = v + 4 * sinh(said[PLANE_FOOT_V]);
    if (!camera_to_ground(u + 4 * sinh(said[PLANE_FOOT_U]), foot_v, &seen->x_m, &seen->y_m))
        return false;
    /* Errors are trained as Laplace's, whose deviation is root 2 times their mean size. Distance
     * from the camera is in inverse proportion to the rows below the horizon. */
    const double error_rows = sqrt(2) * exp(said[PLANE_DOUBT]) * 4 * cosh(said[PLANE_FOOT_V]);
    const double horizon_v = CAMERA_HEIGHT / 2.0 - CAMERA_FOCAL_PIXELS * tan(CAMERA_PITCH_RAD);
    seen->position_error_m = error_rows / (foot_v - horizon_v) * distance_m(seen);
    const double width = seen->right - seen->left, height = seen->bottom - seen->top;
    return width > 0 && height > 0 && isfinite(width + height + seen->width_m) &&
           seen->position_error_m < MAX_DOUBT * distance_m(seen);
}

/* The share of the box of `a` that lies in that of `b`. */
static double overlap(const chl_sighting *a, const chl_sighting *b) {
    const double width = fmin(a->right, b->right) - fmax(a->left, b->left);
    const double height = fmin(a->bottom, b->bottom) - fmax(a->top, b->top);
    return fmax(width, 0) * fmax(height, 0) / ((a->right - a->left) * (a->bottom - a->top));
}

/* Several cells see one object. The most confident of them speaks for it. */
static int keep_best(chl_sighting *candidates, int count) {
    int kept = 0;
    while (kept < count) {
        int best = kept;
        for (int i = kept + 1; i < count; i++)
            best = candidates[i].confidence > candidates[best].confidence ? i : best;
        const chl_sighting winner = candidates[best];
        candidates[best] = candidates[kept];
        candidates[kept++] = winner;
        for (int i = count - 1; i >= kept; i--)
            if (overlap(&candidates[i], &winner) > MAX_OVERLAP)
                candidates[i] = candidates[--count];
    }
    return kept;
}

static int nearest_first(const void *a, const void *b) {
    const double a_m = ((const chl_sighting *)a)->x_m, b_m = ((const chl_sighting *)b)->x_m;
    return (a_m > b_m) - (a_m < b_m);
}

static chl_status plan(const void *settings, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    const chl_array *grid = &in->fields[CHL_FIELD_SAMPLES];
    if (grid->type != CHL_F32 || grid->channels != (int64_t)PLANES * GRID_HEIGHT ||
        grid->columns != GRID_WIDTH)
        return drive_refuse(
            error,
            "grid: expected rows of %d x %d f32, found %lld x %lld; put `infer` "
            "before it, with a model that train_sightings.py made for the camera of car.h",
            PLANES * GRID_HEIGHT, GRID_WIDTH, (long long)grid->channels, (long long)grid->columns);
    DRIVE_TRY(drive_expect(in, "grid", CHL_CONTENT_SAMPLES, error));
    *(config *)planned = *(const config *)settings;
    layout->out[0] = drive_list_port(in, CHL_CONTENT_SIGHTINGS, CHL_SIGHTING_COLUMNS, MAX_SIGHTINGS,
                                     sizeof(chl_sighting));
    layout->state_bytes = sizeof(decoder);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    DRIVE_TRY(drive_allocate(state, sizeof(decoder), error));
    ((decoder *)*state)->plan = planned;
    return CHL_OK;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)parameters, (void)error;
    decoder *self = state;
    if (!in->fields[CHL_FIELD_SAMPLES].rows)
        return CHL_OK;
    const float *grid = in->fields[CHL_FIELD_SAMPLES].data;
    int count = 0;
    for (int cell = 0; cell < CELLS; cell++)
        if (confidence_of(grid[PLANE_OBJECT * CELLS + cell]) >= self->plan->min_confidence)
            count += decode_cell(grid, cell, &self->candidates[count]);
    count = keep_best(self->candidates, count);
    qsort(self->candidates, (size_t)count, sizeof(chl_sighting), nearest_first);
    chl_sighting *listed = chl_list_items(out, 0);
    for (int i = 0; i < count && i < MAX_SIGHTINGS; i++)
        listed[i] = self->candidates[i];
    *chl_list_found(out, 0) = count;
    return CHL_OK;
}

static const chl_backend cpu = {.create = create, .execute = execute, .destroy = free};

const chl_operator drive_sightings = {
    CHL_OPERATOR("sightings"),
    .summary = "list the cars, obstacles and walkers that the network sees",
    .inputs = "grid",
    .outputs = "sightings",
    .stateless = true,
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(config),
    .plan = plan,
    .cpu = &cpu,
};
