#include "detect/ego.h"

#include "core/angle.h"
#include "core/memory.h"
#include "core/report.h"
#include "core/table.h"
#include "detect/ego_fit.h"
#include "device/context.h"
#include "radar/radar.h"

#include <string.h>

#define ACCELERATION_M_PER_S2 4.0 /* rms, of the platform */
#define SHORTEST_LEVER_M 0.3      /* nearer to the axle than this, side speed tells no yaw rate */
#define LONGEST_WINDOW_S 0.2      /* over which a path's velocity is averaged */

#define MOUNT_ANGLE "deg", .fallback = "0", .min = -360, .max = 360

const chl_option chl_ego_options[] = {
    {CHL_OPTION(chl_ego_config, odometry, PATH),
     "the platform's positions, or its speed and yaw rate; without it, the radar's velocity is "
     "estimated from returns at rest",
     "FILE"},
    {CHL_OPTION(chl_ego_config, odometry_start_s, REAL_OR_AUTO),
     "that file's time at the radar's time 0; auto is 0 if it then covers the first frame, and "
     "otherwise its first time",
     "s", .fallback = "auto", .min = -1e12, .max = 1e12},
    {CHL_OPTION(chl_ego_config, mount_m, VECTOR),
     "the radar's place on the platform: forward, left and up, from the middle of a car's rear "
     "axle",
     "m", .fallback = "[0, 0, 0]", .min = -1e3, .max = 1e3},
    {CHL_OPTION(chl_ego_config, mount_yaw_deg, REAL), "how far it is turned to the left",
     MOUNT_ANGLE},
    {CHL_OPTION(chl_ego_config, mount_pitch_deg, REAL), "how far it is then tilted up",
     MOUNT_ANGLE},
    {CHL_OPTION(chl_ego_config, mount_roll_deg, REAL), "how far its left side is then raised",
     MOUNT_ANGLE},
    {CHL_OPTION(chl_ego_config, ego_min_points, INTEGER),
     "with fewer returns at rest, the last estimated velocity is kept", "N", .fallback = "3",
     .min = 2, .max = 1e6, .live = true},
    {CHL_OPTION(chl_ego_config, ego_gate, REAL),
     "how far such a return's velocity may be from the fit, in standard deviations", "SIGMAS",
     .fallback = "3", .min = 0.5, .max = 30, .live = true},
    {CHL_OPTION(chl_ego_config, ego_max_speed_m_per_s, REAL_OR_AUTO),
     "the fastest that the platform goes; auto is 1.5 times that of max_speed_m_per_s", "m/s",
     .fallback = "auto", .min = 1e-3, .max = 1e5},
    {CHL_OPTION(chl_ego_config, ego_turn_radius_m, REAL),
     "the tightest that a car's rear axle turns; velocities further sideways are then ruled out",
     "m", .min = 1e-3, .max = 1e5},
    {0},
};

typedef struct ego_plan {
    chl_resolution resolution;
    chl_path path; /* its fixes belong to the stage, and outlive every plan */
    chl_stance mount;
    double start_s, period_s, gate, max_speed_m_per_s, sideways;
    int32_t min_points, room;
} ego_plan;

typedef struct navigator {
    const ego_plan *plan;
    chl_ego_return *returns;
    chl_ego_belief belief; /* the radar's velocity, on the platform's axes */
    chl_stance platform;
    double time_s, fitted_s;
    int64_t frames, fitted, agreeing, beyond;
    chl_ego last;
} navigator;

static chl_status plan_ego(const void *configured, const chl_port *in, void *planned,
                           chl_layout *layout, chl_error *error) {
    const chl_ego_config *given = configured;
    ego_plan *plan = planned;
    CHL_TRY(chl_resolution_of(in, &plan->resolution, error));
    const chl_radar *radar = in->radar;
    if (!given->path.count && radar &&
        (radar->unknown_positions || radar->transmitters * radar->receivers < 2))
        return chl_fail(error, CHL_INVALID,
                        "this radar measures no angles, so its own velocity cannot be estimated; "
                        "give odometry");
    if (!given->path.count && isinf(plan->resolution.cell[CHL_VELOCITY]))
        return chl_fail(error, CHL_INVALID,
                        "frames of under 3 loops give no velocities to estimate the radar's own "
                        "from; give odometry");
    plan->path = given->path;
    plan->mount =
        (chl_stance){given->mount_m, chl_radians(given->mount_yaw_deg),
                     chl_radians(given->mount_pitch_deg), chl_radians(given->mount_roll_deg)};
    plan->period_s = in->grid.time_step_s;
    if (!(plan->period_s > 0) && chl_capacity_of(in) > 1)
        return chl_fail(error, CHL_INVALID, "frames that come at uneven times need a batch of 1");
    plan->start_s = given->odometry_start_s;
    plan->gate = given->ego_gate;
    plan->max_speed_m_per_s = isnan(given->ego_max_speed_m_per_s)
                                  ? 1.5 * chl_usual_top_speed_m_per_s(&plan->resolution)
                                  : given->ego_max_speed_m_per_s;
    /* On a turn of radius r, the radar goes round at r - y forward for each x to the side. */
    if (given->ego_turn_radius_m <= fabs(given->mount_m.y))
        return chl_fail(
            error, CHL_INVALID,
            "ego_turn_radius_m: expected more than the %g m that mount_m is to a side, found %g",
            fabs(given->mount_m.y), given->ego_turn_radius_m);
    plan->sideways = fabs(given->mount_m.x) / (given->ego_turn_radius_m - fabs(given->mount_m.y));
    plan->min_points = (int32_t)given->ego_min_points;
    plan->room = (int32_t)in->fields[CHL_FIELD_SAMPLES].channels;
    if (isnan(plan->start_s) && plan->path.count) {
        const double first_s = plan->path.fixes->time_s, radar_s = in->grid.first_time_s;
        const bool covers = first_s <= radar_s + fmax(plan->period_s, LONGEST_WINDOW_S) &&
                            plan->path.fixes[plan->path.count - 1].time_s >= radar_s;
        plan->start_s = covers ? 0 : first_s;
    }
    *layout->out = *in;
    layout->out->fields[CHL_FIELD_EGO] =
        (chl_array){NULL, CHL_F64, chl_capacity_of(in), 1, sizeof(chl_ego) / sizeof(double), 0};
    layout->state_bytes = (size_t)plan->room * sizeof(chl_ego_return);
    layout->moved_bytes = 2.0 * (double)(chl_capacity_of(in) * plan->room) * sizeof(chl_point);
    return CHL_OK;
}

static chl_ego follow_path(navigator *self, const chl_context *context, double time_s) {
    const ego_plan *plan = self->plan;
    const chl_path *path = &plan->path;
    const double window_s =
        plan->period_s > 0 ? fmin(plan->period_s, LONGEST_WINDOW_S) : LONGEST_WINDOW_S;
    const double first_s = path->fixes->time_s, last_s = path->fixes[path->count - 1].time_s;
    const double at_s = time_s + plan->start_s;
    if ((at_s < first_s - LONGEST_WINDOW_S || at_s > last_s + LONGEST_WINDOW_S) && !self->beyond++)
        chl_context_warnf(
            context,
            "the odometry runs from %.12g to %.12g s, but a frame is at %.12g s on its clock; "
            "the platform is taken to go straight on",
            first_s, last_s, at_s);

    return chl_ego_on_path(path, &plan->mount, at_s, window_s);
}

static int32_t gather_returns(navigator *self, const chl_point *points, int64_t count) {
    const chl_ego radar = chl_ego_mounted(&(chl_stance){0}, &self->plan->mount);
    int32_t gathered = 0;
    for (int64_t i = 0; i < count; i++) {
        const chl_measurement seen = chl_measurement_of(&self->plan->resolution, &points[i]);
        const double azimuth = seen.value[CHL_AZIMUTH];
        const double elevation = isnan(seen.value[CHL_ELEVATION]) ? 0 : seen.value[CHL_ELEVATION];
        if (isnan(azimuth) || isnan(seen.value[CHL_VELOCITY]))
            continue;
        const double forward = cos(elevation) * cos(azimuth), left = cos(elevation) * sin(azimuth);
        const double up = sin(elevation);
        self->returns[gathered++] = (chl_ego_return){
            forward * radar.forward[0] + left * radar.left[0] + up * radar.up[0],
            forward * radar.forward[1] + left * radar.left[1] + up * radar.up[1],
            seen.value[CHL_VELOCITY], seen.variance[CHL_VELOCITY], seen.variance[CHL_AZIMUTH]};
    }
    return gathered;
}

/* Turning about itself gives a radar no Doppler. But a car's rear axle does not slide, so a radar
 * ahead of it or behind it moves sideways at the yaw rate times that distance. */
static void advance(navigator *self, double x_m_per_s, double y_m_per_s, double step_s) {
    const chl_vector mount_m = self->plan->mount.position_m;
    const double yaw_rate = fabs(mount_m.x) >= SHORTEST_LEVER_M ? y_m_per_s / mount_m.x : 0;
    const double forward_m = step_s * (x_m_per_s + yaw_rate * mount_m.y);
    const double left_m = step_s * (y_m_per_s - yaw_rate * mount_m.x);
    const double heading = self->platform.yaw + yaw_rate * step_s / 2;
    self->platform.position_m.x += forward_m * cos(heading) - left_m * sin(heading);
    self->platform.position_m.y += forward_m * sin(heading) + left_m * cos(heading);
    self->platform.yaw += yaw_rate * step_s;
}

static chl_ego estimate(navigator *self, const chl_point *points, int64_t count, int64_t frame,
                        double time_s) {
    const ego_plan *plan = self->plan;
    const chl_ego_problem problem = {self->returns,
                                     gather_returns(self, points, count),
                                     plan->min_points,
                                     plan->resolution.velocity_span_m_per_s,
                                     plan->max_speed_m_per_s,
                                     plan->gate,
                                     frame,
                                     plan->sideways,
                                     plan->resolution.cell[CHL_VELOCITY] / 2};
    chl_ego_belief was = self->belief, now = was;
    const double drift =
        self->fitted ? ACCELERATION_M_PER_S2 * (time_s - self->fitted_s) : INFINITY;
    now.variance = fmin(was.variance + drift * drift, pow(plan->max_speed_m_per_s / 2, 2));
    const int32_t agreeing = chl_ego_fit(&problem, &now);
    if (agreeing) {
        was = self->fitted++ ? was : now;
        self->belief = now;
        self->fitted_s = time_s;
        self->agreeing += agreeing;
    }
    /* A radar's clock starts within its first frame; a file's may start anywhere. */
    if (!self->frames)
        self->time_s = time_s >= 0 && time_s <= plan->period_s ? 0 : time_s;
    advance(self, (was.x_m_per_s + now.x_m_per_s) / 2, (was.y_m_per_s + now.y_m_per_s) / 2,
            time_s - self->time_s);
    self->time_s = time_s;
    chl_ego ego = chl_ego_mounted(&self->platform, &plan->mount);
    const double cosine = cos(self->platform.yaw), sine = sin(self->platform.yaw);
    ego.velocity_m_per_s[0] = cosine * now.x_m_per_s - sine * now.y_m_per_s;
    ego.velocity_m_per_s[1] = sine * now.x_m_per_s + cosine * now.y_m_per_s;
    return ego;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters, (void)error;
    navigator *self = state;
    for (int64_t row = 0; row < chl_rows_of(in); row++, self->frames++) {
        const int64_t count = chl_list_length(in, row);
        const double time_s = in->time_s + (double)row * self->plan->period_s;
        memcpy(chl_list_items(out, row), chl_list_items(in, row),
               (size_t)count * sizeof(chl_point));
        *chl_list_found(out, row) = (int32_t)count;
        self->last = self->plan->path.count ? follow_path(self, context, time_s)
                                            : estimate(self, chl_list_items(in, row), count,
                                                       in->first_row + row, time_s);
        *(chl_ego *)chl_array_row(&out->fields[CHL_FIELD_EGO], row) = self->last;
    }
    return CHL_OK;
}

static void reset(void *state) {
    navigator *self = state;
    *self = (navigator){.plan = self->plan, .returns = self->returns};
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    navigator *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->plan = planned;
    self->returns = chl_alloc((size_t)self->plan->room, sizeof *self->returns, error);
    return self->returns ? CHL_OK : CHL_FAILED;
}

static void report(void *state, chl_results *results) {
    const navigator *self = state;
    const chl_ego *last = &self->last;
    chl_results_number(results, "x_m", last->position_m[0]);
    chl_results_number(results, "y_m", last->position_m[1]);
    chl_results_number(results, "yaw_deg", chl_degrees(atan2(last->forward[1], last->forward[0])));
    chl_results_number(results, "vx_m_per_s", last->velocity_m_per_s[0]);
    chl_results_number(results, "vy_m_per_s", last->velocity_m_per_s[1]);
    if (self->plan->path.count) {
        chl_results_number(results, "frames_beyond_odometry", (double)self->beyond);
        return;
    }
    chl_results_number(results, "coasted_frames", (double)(self->frames - self->fitted));
    chl_results_number(results, "points_at_rest", (double)self->agreeing / (double)self->fitted);
    if (2 * self->fitted < self->frames)
        chl_warn(results->report,
                 "ego: only %ld of %ld frames had enough returns at rest to give the radar's "
                 "velocity; give odometry, or lower ego_min_points",
                 (long)self->fitted, (long)self->frames);
}

static void destroy(void *state) {
    chl_free(((navigator *)state)->returns);
    chl_free(state);
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .report = report, .reset = reset, .destroy = destroy};

const chl_operator chl_ego_operator = {
    CHL_OPERATOR("ego"),
    CHL_FILTER_PORTS,
    .summary = "say where a moving radar is, from odometry or from the returns at rest",
    .options = chl_ego_options,
    .config_bytes = sizeof(chl_ego_config),
    .plan_bytes = sizeof(ego_plan),
    .plan = plan_ego,
    .cpu = &cpu,
};
