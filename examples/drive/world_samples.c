/* The world_samples stage: unrelated pictures with their truth, to train and test perception. Each
 * has its own track, light, pose and things, which depend only on the seed and its number. */
#include "world.h"

#include <stdlib.h>

enum { MAX_SIGHTINGS = 8 };
#define LANE_REACH_M 2.0

typedef struct config {
    int64_t seed, count, things;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, seed, INTEGER), "picks the whole set", .fallback = "0", .min = 0,
     .max = 1e15},
    {CHL_OPTION(config, count, INTEGER), "how many pictures", .fallback = "100", .min = 1,
     .max = 1e9},
    {CHL_OPTION(config, things, INTEGER), "the most cars, obstacles and walkers in one",
     .fallback = "5", .min = 0, .max = MAX_SIGHTINGS},
    {0},
};

typedef struct sampler {
    const config *config;
    world_scene scene;
    world_camera camera;
} sampler;

static chl_status plan(const void *settings, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    (void)in, (void)error;
    const config *self = settings;
    *(config *)planned = *self;
    const chl_port clock = {.length = self->count, .grid.time_step_s = WORLD_PERIOD_S};
    layout->out[0] = drive_picture_port(&clock, CAMERA_WIDTH, CAMERA_HEIGHT);
    layout->out[1] = drive_list_port(&clock, CHL_CONTENT_SIGHTINGS, CHL_SIGHTING_COLUMNS,
                                     MAX_SIGHTINGS, sizeof(chl_sighting));
    layout->out[2] =
        drive_list_port(&clock, CHL_CONTENT_SAMPLES, LANE_COLUMNS, 1, sizeof(drive_lane));
    layout->state_bytes = sizeof(sampler);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    DRIVE_TRY(drive_allocate(state, sizeof(sampler), error));
    sampler *self = *state;
    self->config = planned;
    camera_build(&self->camera);
    return CHL_OK;
}

/* Within a limit either way, and mostly small. */
static double random_around(uint64_t *random, double limit) {
    const double first = random_in(random, -limit, limit);
    return (first + random_in(random, -limit, limit)) / 2;
}

/* Whether the newest thing is too near another. */
static bool is_crowded(const world_scene *scene) {
    const thing *it = &scene->things[scene->count - 1];
    for (const thing *other = scene->things; other < it; other++)
        if (fabs(it->along_m - other->along_m) < (it->length_m + other->length_m) / 2 + 0.05 &&
            fabs(it->left_m - other->left_m) < (it->width_m + other->width_m) / 2 + 0.05)
            return true;
    return false;
}

static void scatter_thing(world_scene *scene, uint64_t *random) {
    const int kind = (int)(random_bits(random) % KINDS);
    const double ahead_m = (kind == KIND_CAR ? 0.33 : 0.18) + 6 * pow(random_in(random, 0, 1), 1.7);
    const double left_m =
        random_chance(random, 0.35) ? random_around(random, 0.15) : random_in(random, -0.6, 0.9);
    double turn_rad = random_around(random, 0.5);
    if (kind == KIND_WALKER)
        turn_rad += (random_chance(random, 0.5) ? 1 : -1) * DRIVE_PI / 2;
    thing *it = traffic_add(scene, kind, scene->car.place.along_m + ahead_m, left_m, turn_rad);
    if (!it)
        return;
    it->braking = random_chance(random, 0.3);
    it->speed_m_per_s = random_chance(random, 0.7) ? 0.4 : 0;
    scene->count -= is_crowded(scene);
}

/* The cubic through four points of the lane's middle, by Newton's divided differences. They are
 * closer together at the ends, which evens out its error. */
static drive_lane true_lane(const world_scene *scene) {
    static const double shares[4] = {0, 0.28, 0.72, 1};
    double x[4], c[4];
    for (int i = 0; i < 4; i++) {
        const double along_m = scene->car.place.along_m + shares[i] * LANE_REACH_M;
        const vec at = point_in(scene->car.pose, track_pose(&scene->track, along_m, 0, 0).at);
        x[i] = at.x, c[i] = at.y;
    }
    for (int order = 1; order < 4; order++)
        for (int i = 3; i >= order; i--)
            c[i] = (c[i] - c[i - 1]) / (x[i] - x[i - order]);
    /* Multiplied out, into powers of x. */
    for (int order = 2; order >= 0; order--)
        for (int i = order; i < 3; i++)
            c[i] -= x[order] * c[i + 1];
    return (drive_lane){c[0], c[1], 2 * c[2], 6 * c[3], .reach_m = x[3], .confidence = 1};
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)in, (void)parameters, (void)error;
    sampler *self = state;
    world_scene *scene = &self->scene;
    const uint64_t seed = random_stream(random_stream((uint64_t)self->config->seed, FOR_SAMPLE),
                                        (uint64_t)out->first_row);
    uint64_t random = random_stream(seed, FOR_SAMPLE);
    track_lay(&scene->track, seed, 80);
    const double along_m = random_in(&random, 0, 30), left_m = random_around(&random, 0.15);
    car_put(scene, along_m, left_m, random_around(&random, 0.2));
    traffic_clear(scene, seed, along_m - 1);
    traffic_renew_posts(scene);
    for (uint64_t left = random_bits(&random) % (uint64_t)(self->config->things + 1); left; left--)
        scatter_thing(scene, &random);

    camera_seed(&self->camera, seed);
    camera_shoot(&self->camera, scene, out[0].fields[CHL_FIELD_SAMPLES].data);
    *chl_list_found(&out[1], 0) = shape_sightings(scene, chl_list_items(&out[1], 0), MAX_SIGHTINGS);
    *(drive_lane *)chl_list_items(&out[2], 0) = true_lane(scene);
    *chl_list_found(&out[2], 0) = 1;
    return CHL_OK;
}

static const chl_backend cpu = {.create = create, .execute = execute, .destroy = free};

const chl_operator drive_world_samples = {
    CHL_OPERATOR("world_samples"),
    .summary = "make unrelated pictures of the simulated world, with the true sightings and lane",
    .outputs = "camera|sightings|lane",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(config),
    .plan = plan,
    .cpu = &cpu,
};
