/* The `control` stage. For each frame it brings its belief up to the frame's time, corrects that by
 * the sensors, and works out a command for the later moment at which the command will act. */
#include "control.h"

#include <stdlib.h>

enum { OBJECTS, LANE, VERDICT };

/* The share of a difference between the radar's speed and the model's that is taken up in a frame,
 * and the most of it that counts. A frame in which `ego` takes traffic for the ground does little
 * harm, and a lasting difference is still followed. */
#define SPEED_SHARE 0.3
#define SPEED_SURPRISE_M_PER_S 0.2

/* A lane that is this far from the expected one, at the distance below, is not believed at once. */
#define LANE_SURPRISE_M 0.08
#define LANE_CHECKED_M 0.5
#define LANE_PATIENCE_S 0.15 /* for which the car drives on without a lane */
#define LANE_LOST_S 0.5      /* after which that is a fault, and the stop is for good */

#define TAKEN_BACK_S 0.15     /* at most, since the model drifts */
#define STOPPING_M_PER_S2 3.0 /* a safe stop: 0.7 m from cruising, within the lane last seen */

typedef struct driver {
    belief car;
    belief trusted; /* as of the last frame that no monitor suspected */
    command_log log;
    double lane_seen_s, fault_s; /* NAN until it happens, so that no comparison holds */
    int64_t emergencies, frames_without_lane;
    bool emergency;
} driver;

static void correct_speed(belief *car, const chl_ego *ego) {
    const double *velocity = ego->velocity_m_per_s;
    const double surprise =
        velocity[0] * ego->forward[0] + velocity[1] * ego->forward[1] - car->speed_m_per_s;
    if (isfinite(surprise))
        car->speed_m_per_s +=
            SPEED_SHARE * drive_clamp(surprise, -SPEED_SURPRISE_M_PER_S, SPEED_SURPRISE_M_PER_S);
}

static bool has_lane(const driver *self) {
    return self->car.time_s - self->lane_seen_s < LANE_PATIENCE_S;
}

static void correct_lane(driver *self, const drive_lane *seen) {
    const double surprise_m =
        lane_y_m(seen, LANE_CHECKED_M) - lane_y_m(&self->car.lane, LANE_CHECKED_M);
    if (seen->confidence < LANE_TRUSTED || (has_lane(self) && fabs(surprise_m) > LANE_SURPRISE_M))
        return;
    self->car.lane = *seen;
    self->lane_seen_s = self->car.time_s;
}

/* A verdict does not say which sensor is at fault, so after an alarm neither corrects the belief.
 * What they said while the monitors were making sure is taken back too. */
static void observe(driver *self, const chl_frame *in) {
    const double time_s = in[OBJECTS].time_s;
    chl_verdict verdict = {0};
    if (chl_list_length(&in[VERDICT], 0))
        verdict = *(const chl_verdict *)chl_list_items(&in[VERDICT], 0);
    if (isnan(self->fault_s) && (verdict.alarm > 0 || time_s - self->lane_seen_s > LANE_LOST_S)) {
        self->fault_s = time_s;
        self->car = self->trusted;
    }
    self->car = model_predict(self->car, &self->log, time_s);
    if (!isnan(self->fault_s))
        return;
    correct_speed(&self->car, in[OBJECTS].fields[CHL_FIELD_EGO].data);
    correct_lane(self, chl_list_items(&in[LANE], 0));
    self->frames_without_lane += self->lane_seen_s != time_s;
    if (!verdict.suspect || time_s - self->trusted.time_s > TAKEN_BACK_S)
        self->trusted = self->car;
}

/* Objects count even during a safe stop: a false one can only shorten it. */
static drive_command decide(const driver *self, const chl_frame *list, double effect_s) {
    const belief then = model_predict(self->car, &self->log, effect_s + CAR_LAG_S);
    const bool fault = !isnan(self->fault_s);
    double acceleration =
        fault || !has_lane(self) ? -STOPPING_M_PER_S2 : law_cruise_m_per_s2(&then);
    const drive_object *objects = chl_list_items(list, 0);
    for (int64_t i = 0; i < chl_list_length(list, 0); i++)
        acceleration = fmin(acceleration, law_object_m_per_s2(&then, &self->car, &objects[i]));
    return (drive_command){.steer_rad = law_steer_rad(&then),
                           .acceleration_m_per_s2 = acceleration,
                           .emergency = acceleration < -EMERGENCY_M_PER_S2,
                           .fault = fault};
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters, (void)error;
    driver *self = state;
    if (!in[OBJECTS].fields[CHL_FIELD_SAMPLES].rows)
        return CHL_OK;
    observe(self, in);
    /* An unpaced run has no latency of its own, and takes the worst that the deadline allows. */
    const double latency_s = chl_context_now_s(context) - in[OBJECTS].due_s;
    const double effect_s =
        in[OBJECTS].due_s +
        (chl_context_paced(context) ? latency_s : chl_context_deadline_s(context));
    drive_command command = decide(self, &in[OBJECTS], effect_s);
    command.latency_s = latency_s;
    model_log(&self->log, &command, effect_s);
    self->emergencies += command.emergency && !self->emergency;
    self->emergency = command.emergency;
    *(drive_command *)chl_list_items(out, 0) = command;
    *chl_list_found(out, 0) = 1;
    return CHL_OK;
}

static chl_status plan(const void *config, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    (void)config, (void)planned;
    DRIVE_TRY(drive_expect_records(&in[OBJECTS], "objects", OBJECT_COLUMNS, error));
    DRIVE_TRY(drive_expect_records(&in[LANE], "lane", LANE_COLUMNS, error));
    DRIVE_TRY(drive_expect(&in[VERDICT], "verdict", CHL_CONTENT_VERDICTS, error));
    layout->out[0] =
        drive_list_port(in, CHL_CONTENT_SAMPLES, COMMAND_COLUMNS, 1, sizeof(drive_command));
    layout->state_bytes = sizeof(driver);
    return CHL_OK;
}

static void reset(void *state) {
    *(driver *)state = (driver){.lane_seen_s = NAN, .fault_s = NAN};
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)planned, (void)context;
    DRIVE_TRY(drive_allocate(state, sizeof(driver), error));
    reset(*state);
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const driver *self = state;
    chl_results_count(results, "emergencies", (double)self->emergencies);
    chl_results_count(results, "frames_without_lane", (double)self->frames_without_lane);
    chl_results_number(results, "fault_s", self->fault_s);
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .report = report, .reset = reset, .destroy = free};

const chl_operator drive_control = {
    CHL_OPERATOR("control"),
    .summary = "keep the lane, follow, brake for what is in the way, and stop on an alarm",
    .inputs = "objects|lane|verdict",
    .outputs = "command",
    .plan = plan,
    .cpu = &cpu,
};
