/* The world stage: it stands in for the car, its sensors and all that is around them.
 *
 * Frame n shows the moment n / 30 s, and is due a period later, when the sensors have been read. A
 * command that is made from it takes effect after that, by its delay. */
#include "world.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SCATTERERS = 48, MAX_WAITING = 64, STEPS_IN_A_FRAME = 8 };
#define LONGEST_DEADLINE_S 2.0 /* for which MAX_WAITING commands are enough */

typedef enum fault { NO_FAULT, INTERFERENCE, GHOST, RADAR_BLIND, CAMERA_BLIND } fault;

typedef struct config {
    int64_t seed;
    double duration_s, fault_s, witness_m;
    fault fault;
    bool autopilot, sensors;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, seed, INTEGER), "picks the track, the traffic and the light",
     .fallback = "0", .min = 0, .max = 1e15},
    {CHL_OPTION(config, duration_s, REAL), "how long to drive", "s", .fallback = "20", .min = 0.03,
     .max = WORLD_LONGEST_S},
    {CHL_OPTION(config, autopilot, FLAG), "ignore the commands, and drive from the truth"},
    {CHL_OPTION(config, sensors, FLAG),
     "false leaves both sensors blank, to save an autopilot time", .fallback = "true"},
    {CHL_OPTION(config, fault, CHOICE), "what goes wrong with a sensor", .fallback = "none",
     .choices = "none|interference|ghost|radar_blind|camera_blind"},
    {CHL_OPTION(config, fault_s, REAL), "when that begins", "s", .fallback = "5", .min = 0,
     .max = WORLD_LONGEST_S},
    {CHL_OPTION(config, witness_m, REAL),
     "how near the camera must see a thing, for a blind radar to be noticed", "m",
     .fallback = "1.8", .min = 0.1, .max = 7},
    {0},
};

typedef struct waiting {
    drive_command command;
    double effect_s;
} waiting;

typedef struct world {
    const config *config;
    world_scene scene;
    world_camera camera;
    struct progress {
        double time_s;
        drive_command command; /* in effect */
        waiting waiting[MAX_WAITING];
        int64_t queued, applied, next_sequence;
        double summed_delay_s, worst_delay_s, fault_visible_s;
        bool warned;
        world_score score;
    } run;
} world;

/* A port that is fed back has lost its columns' names, so its shape must do. */
static bool has_commands(const chl_port *in) {
    const chl_array *items = &in->fields[CHL_FIELD_SAMPLES];
    return in->content == CHL_CONTENT_SAMPLES && in->fields[CHL_FIELD_COUNT].type &&
           items->type == CHL_F64 && items->rows == 1 &&
           items->columns == sizeof(drive_command) / sizeof(double);
}

static chl_status plan(const void *settings, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    const config *self = settings;
    if (in->fields[CHL_FIELD_SAMPLES].type && !self->autopilot && !has_commands(in))
        return drive_refuse(error, "command: expected a list of %s in each frame", COMMAND_COLUMNS);
    *(config *)planned = *self;
    const chl_port clock = {.length = llround(self->duration_s / WORLD_PERIOD_S),
                            .grid.time_step_s = WORLD_PERIOD_S};
    layout->out[0] = drive_picture_port(&clock, CAMERA_WIDTH, CAMERA_HEIGHT);
    layout->out[1] = drive_list_port(&clock, CHL_CONTENT_SCATTERERS, CHL_SCATTERER_COLUMNS,
                                     MAX_SCATTERERS, sizeof(chl_scatterer));
    layout->state_bytes = sizeof(world);
    return CHL_OK;
}

static void reset(void *state) {
    world *self = state;
    world_scene *scene = &self->scene;
    const uint64_t seed = (uint64_t)self->config->seed;
    track_lay(&scene->track, seed, CAR_TOP_M_PER_S * self->config->duration_s + 60);
    uint64_t random = random_stream(seed, FOR_CAR);
    const double left_m = random_in(&random, -0.03, 0.03);
    car_put(scene, 0, left_m, random_in(&random, -0.03, 0.03));
    scene->car.bias_rad = random_in(&random, -0.01, 0.01);
    traffic_clear(scene, seed, 0);
    camera_seed(&self->camera, seed);
    self->run = (struct progress){.fault_visible_s = NAN,
                                  .score = {.least_gap_m = INFINITY, .rested_s = NAN}};
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    const double deadline_s = chl_context_deadline_s(context);
    if (deadline_s > LONGEST_DEADLINE_S)
        return drive_refuse(error, "expected a deadline_s of at most %g, found %g",
                            LONGEST_DEADLINE_S, deadline_s);
    DRIVE_TRY(drive_allocate(state, sizeof(world), error));
    world *self = *state;
    self->config = planned;
    camera_build(&self->camera);
    reset(self);
    return CHL_OK;
}

/* A command cannot act on time that has been simulated, nor before one that was made earlier. */
static void enqueue(struct progress *run, const drive_command *command, int64_t frame,
                    double delay_s) {
    if (run->queued - run->applied == MAX_WAITING)
        return;
    const double due_s = (double)(frame + 1) * WORLD_PERIOD_S;
    const waiting *before = &run->waiting[(run->queued + MAX_WAITING - 1) % MAX_WAITING];
    const double effect_s = fmax(due_s + delay_s, fmax(run->time_s, before->effect_s));
    run->waiting[run->queued++ % MAX_WAITING] = (waiting){*command, effect_s};
    run->summed_delay_s += effect_s - due_s;
    run->worst_delay_s = fmax(run->worst_delay_s, effect_s - due_s);
}

/* The link gives its newest frame again until there is another. */
static void take_command(struct progress *run, const chl_context *context, const chl_frame *in) {
    if (in->sequence < run->next_sequence || !chl_list_length(in, 0))
        return;
    run->next_sequence = in->sequence + 1;
    const drive_command *command = chl_list_items(in, 0);
    const double delay_s =
        chl_context_paced(context) ? command->latency_s : chl_context_deadline_s(context);
    if (isfinite(command->steer_rad + command->acceleration_m_per_s2 + delay_s)) {
        enqueue(run, command, in->sequence, fmax(delay_s, 0));
    } else if (!run->warned) {
        chl_context_warn(context, "commands with numbers that are not finite are ignored");
        run->warned = true;
    }
}

/* In short steps, which also end wherever a command takes effect. */
static void advance(world *self, double until_s) {
    const double instant_s = 1e-7;
    struct progress *run = &self->run;
    while (run->time_s < until_s - instant_s) {
        double step_s = fmin(until_s - run->time_s, WORLD_PERIOD_S / STEPS_IN_A_FRAME);
        if (run->applied < run->queued) {
            const waiting *next = &run->waiting[run->applied % MAX_WAITING];
            if (next->effect_s < run->time_s + instant_s) {
                run->command = next->command;
                run->applied++;
                continue;
            }
            step_s = fmin(step_s, next->effect_s - run->time_s);
        }
        traffic_move(&self->scene, step_s);
        car_move(&self->scene, &run->command, run->time_s, step_s, &run->score);
        run->time_s += step_s;
    }
    traffic_renew_posts(&self->scene);
    traffic_renew_hazards(&self->scene);
}

/* Another radar, which keeps ahead in the other lane. Its chirps have no round figures, so that
 * their crossings cannot keep falling between our samples. */
static const chl_scatterer interferer = {.x_m = 3,
                                         .y_m = LANE_WIDTH_M,
                                         .eirp_w = 1,
                                         .chirp_rate_hz_per_s = 53.7e12,
                                         .chirp_period_s = 41.37e-6};

/* A spoofed echo that rushes in and out again, over and over, harder than any tyre could grip. Its
 * Doppler fits its range, so a tracker follows it, and it keeps clear of real things' tracks. */
static chl_scatterer ghost(double age_s) {
    const double m_per_s2 = 13, cycle_s = 0.6, azimuth_rad = -0.9;
    const double from_turn_s = fmod(age_s + 1e-6, cycle_s) - cycle_s / 2;
    const double m_per_s = m_per_s2 * from_turn_s, range_m = 2.5 + m_per_s * from_turn_s / 2;
    return (chl_scatterer){.x_m = range_m * cos(azimuth_rad),
                           .y_m = range_m * sin(azimuth_rad),
                           .vx_m_per_s = m_per_s * cos(azimuth_rad),
                           .vy_m_per_s = m_per_s * sin(azimuth_rad),
                           .rcs_m2 = 0.1};
}

/* Whether the camera has a near thing in full view, whose echo would then be missed. */
static bool camera_has_witness(const world_scene *scene, double within_m) {
    chl_sighting seen[8];
    for (int i = shape_sightings(scene, seen, 8); i--;)
        if (seen[i].confidence > 0.9 && hypot(seen[i].x_m, seen[i].y_m) < within_m)
            return true;
    return false;
}

static void sense(world *self, const chl_frame *out, double time_s) {
    const config *settings = self->config;
    const fault now = time_s > settings->fault_s - 1e-9 ? settings->fault : NO_FAULT;
    if (now && isnan(self->run.fault_visible_s) &&
        (now != RADAR_BLIND || camera_has_witness(&self->scene, settings->witness_m)))
        self->run.fault_visible_s = time_s;
    camera_shoot(&self->camera, now == CAMERA_BLIND ? NULL : &self->scene,
                 out[0].fields[CHL_FIELD_SAMPLES].data);
    chl_scatterer *scatterers = chl_list_items(&out[1], 0);
    int count = radar_scatterers(&self->scene, scatterers, MAX_SCATTERERS - 1);
    if (now == INTERFERENCE || now == GHOST)
        scatterers[count++] = now == GHOST ? ghost(time_s - self->run.fault_visible_s) : interferer;
    *chl_list_found(&out[1], 0) = now == RADAR_BLIND ? 0 : count;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters, (void)error;
    world *self = state;
    if (!self->config->autopilot)
        take_command(&self->run, context, in);
    const double time_s = (double)out->first_row * WORLD_PERIOD_S;
    advance(self, time_s);
    if (self->config->autopilot) {
        const drive_command command = car_autopilot(&self->scene);
        enqueue(&self->run, &command, out->first_row, chl_context_deadline_s(context));
    }
    if (self->config->sensors) {
        sense(self, out, time_s);
    } else {
        memset(out[0].fields[CHL_FIELD_SAMPLES].data, 0, 3 * CAMERA_WIDTH * CAMERA_HEIGHT);
        *chl_list_found(&out[1], 0) = 0;
    }
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const world *self = state;
    const struct progress *run = &self->run;
    const world_score *score = &run->score;
    chl_results_count(results, "collisions", score->collisions);
    chl_results_count(results, "lane_departures", score->lane_departures);
    chl_results_number(results, "distance_m", score->distance_m);
    chl_results_number(results, "least_gap_m", score->least_gap_m);
    chl_results_number(results, "greatest_offset_m", score->greatest_offset_m);
    chl_results_number(results, "hardest_braking_m_per_s2", score->hardest_braking_m_per_s2);
    chl_results_number(results, "final_speed_m_per_s", self->scene.car.speed_m_per_s);
    chl_results_number(results, "came_to_rest_s", score->rested_s);
    chl_results_number(results, "steer_bias_rad", self->scene.car.bias_rad);
    chl_results_number(results, "fault_visible_s", run->fault_visible_s);
    if (run->queued) {
        chl_results_number(results, "mean_delay_s", run->summed_delay_s / (double)run->queued);
        chl_results_number(results, "worst_delay_s", run->worst_delay_s);
    }
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .report = report, .reset = reset, .destroy = free};

const chl_operator drive_world = {
    CHL_OPERATOR("world"),
    .summary = "simulate a miniature car on a track, with its camera and what its radar sees",
    .inputs = "command",
    .outputs = "camera|scatterers",
    .clocked = true,
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(config),
    .plan = plan,
    .cpu = &cpu,
};
