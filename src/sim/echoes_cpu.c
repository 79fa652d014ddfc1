/* Turns each list into a small scene for the simulator's lines. Its time is 0 at the list's. */
#include "chirpline/lists.h"
#include "core/frame.h"
#include "core/memory.h"
#include "device/context.h"
#include "device/simd.h"
#include "radar/design.h"
#include "sim/echo.h"
#include "sim/echoes.h"
#include "sim/simulate_cpu.h"

typedef struct echoer {
    const chl_echoes_plan *plan;
    chl_line_maker *make_line;
    chl_model model;        /* its counts are those of the list in hand */
    chl_chirp at_rest;      /* the radar's pose */
    chl_body_point *points; /* at time 0 */
    chl_interferer interferers[CHL_MAX_INTERFERERS];
    int64_t scatterers, left_out;
} echoer;

typedef struct frame_job {
    const echoer *self;
    chl_array samples; /* one frame of the radar */
    int64_t first_pulse;
} frame_job;

/* False for NAN. The limits below are those of a scene file. */
static bool within(double value, double low, double high) {
    return value >= low && value <= high;
}

static bool add_point(echoer *self, const chl_scatterer *given) {
    const chl_vector position_m = {given->x_m, given->y_m, given->z_m};
    const chl_vector velocity = {given->vx_m_per_s, given->vy_m_per_s, given->vz_m_per_s};
    if (!within(chl_vector_length(position_m), 0, 1e9) ||
        !within(chl_vector_length(velocity), 0, CHL_MAX_SPEED_M_PER_S) ||
        !within(given->rcs_m2, 0, 1e20) || !within(given->phase_deg, -1e9, 1e9))
        return false;
    self->points[self->model.body_point_count++] = (chl_body_point){
        position_m, velocity,
        chl_cf32_times((float)sqrt(given->rcs_m2), chl_turned(given->phase_deg / 360))};
    return true;
}

/* Its ramps follow each other from time 0 of the lists' clock. They start where an FMCW radar's own
 * do, and are centred on a pulsed radar's carrier. */
static bool add_interferer(echoer *self, const chl_scatterer *given, double time_s) {
    const chl_radar *radar = &self->plan->radar;
    const bool fmcw = radar->waveform == CHL_WAVEFORM_FMCW;
    const double rate = given->chirp_rate_hz_per_s;
    const bool lent = fmcw && (given->chirp_period_s == 0 || isnan(given->chirp_period_s));
    const double period_s = lent ? radar->chirp_period_s : given->chirp_period_s;
    if (self->model.interferer_count == CHL_MAX_INTERFERERS || given->eirp_w > 1e15 ||
        !within(rate, -1e20, 1e20) || !within(period_s, 1e-7, 10))
        return false;
    self->interferers[self->model.interferer_count++] = (chl_interferer){
        .position_m = {given->x_m, given->y_m, given->z_m},
        .velocity_m_per_s = {given->vx_m_per_s, given->vy_m_per_s, given->vz_m_per_s},
        .eirp_w = given->eirp_w,
        .start_hz = fmcw ? radar->start_hz : radar->carrier_hz - rate * period_s / 2,
        .chirp_rate_hz_per_s = rate,
        .chirp_period_s = period_s,
        .ramp_s = period_s,
        .offset_s = -fmod(time_s, period_s)};
    return true;
}

static void take_list(echoer *self, const chl_context *context, const chl_frame *in, int64_t row) {
    const chl_scatterer *given = chl_list_items(in, row);
    const int64_t count = chl_list_length(in, row);
    const double time_s =
        self->plan->first_time_s + (double)(in->first_row + row) * self->plan->radar.frame_period_s;
    self->model.body_point_count = self->model.interferer_count = 0;
    self->scatterers += count;
    for (int64_t i = 0; i < count; i++) {
        const bool taken = add_point(self, &given[i]) &&
                           (!(given[i].eirp_w > 0) || add_interferer(self, &given[i], time_s));
        if (!taken && !self->left_out++)
            chl_context_warn(context, "scatterers or their interference were left out: a value is "
                                      "NaN or out of range, or over 16 in a list have eirp_w");
    }
}

static void place_chirp(const frame_job *job, int64_t loop, int64_t transmitter, chl_chirp *chirp) {
    const echoer *self = job->self;
    const chl_radar *radar = &self->plan->radar;
    const double turn_s = transmitter ? (double)transmitter * radar->chirp_period_s : 0;
    const double time_s = (double)loop / radar->prf_hz + turn_s - self->plan->lead_s;
    *chirp = self->at_rest;
    chirp->pulse = job->first_pulse + loop;
    chirp->time_s = time_s;
    chl_body_point *moved = (chl_body_point *)(chirp + 1);
    for (int32_t i = 0; i < self->model.body_point_count; i++) {
        const chl_body_point *point = &self->points[i];
        moved[i] = *point;
        moved[i].position_m = chl_vector_step(point->position_m, time_s, point->velocity_m_per_s);
    }
}

static void make_loop(const void *argument, int64_t loop, void *scratch) {
    const frame_job *job = argument;
    const chl_model *model = &job->self->model;
    char *chirps = (char *)scratch + job->self->plan->line_scratch_bytes;
    for (int64_t transmitter = 0; transmitter < model->radar.transmitters; transmitter++)
        place_chirp(job, loop, transmitter,
                    (chl_chirp *)(chirps + (size_t)transmitter * chl_chirp_bytes(model)));
    char *row = chl_array_row(&job->samples, loop);
    const size_t line_bytes = (size_t)model->samples * chl_type_bytes(model->type);
    for (int32_t channel = 0; channel < model->channels; channel++)
        job->self->make_line(model, NULL, (const chl_chirp *)chirps, channel,
                             row + (size_t)channel * line_bytes, scratch);
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters, (void)error;
    echoer *self = state;
    const int64_t loops = self->plan->radar.loops;
    for (int64_t row = 0; row < chl_rows_of(in); row++) {
        take_list(self, context, in, row);
        const frame_job job = {self,
                               chl_array_rows(&out->fields[CHL_FIELD_SAMPLES], row * loops, loops),
                               out->first_row + row * loops};
        chl_parallel_for(context, loops, make_loop, &job);
    }
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    echoer *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->plan = planned;
    self->make_line = CHL_SIMD_VARIANT(chl_make_line, chl_simd_best());
    self->at_rest = chl_chirp_at(self->plan->simulation.scene, 0);
    CHL_TRY(
        chl_model_create(&self->plan->simulation, context->device.threads, &self->model, error));
    self->model.interferers = self->interferers;
    self->points = chl_alloc((size_t)self->plan->room, sizeof *self->points, error);
    return self->points ? CHL_OK : CHL_FAILED;
}

static void reset(void *state) {
    echoer *self = state;
    self->scatterers = self->left_out = 0;
}

static void report(void *state, chl_results *results) {
    const echoer *self = state;
    chl_results_count(results, "scatterers", (double)self->scatterers);
    chl_results_count(results, "left_out", (double)self->left_out);
}

static void destroy(void *state) {
    echoer *self = state;
    chl_model_destroy(&self->model);
    chl_free(self->points);
    chl_free(self);
}

const chl_backend chl_echoes_cpu = {
    .create = create, .execute = execute, .report = report, .reset = reset, .destroy = destroy};
