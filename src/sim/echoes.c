/* Plans the echoes of lists: their shape is the simulator's, and their times are the lists'. */
#include "sim/echoes.h"

#include "chirpline/lists.h"
#include "core/frame.h"

#include <jansson.h>

enum { MAX_SCATTERERS = 65536 };

/* A period such as 1 / 30 s can only be written roughly. */
#define SAME_PERIOD_WITHIN 0.002

static chl_status check_lists(const chl_port *in, chl_error *error) {
    const chl_array *items = &in->fields[CHL_FIELD_SAMPLES];
    if (in->content != CHL_CONTENT_SCATTERERS || items->type != CHL_F64 ||
        items->columns != sizeof(chl_scatterer) / sizeof(double) ||
        in->fields[CHL_FIELD_COUNT].type != CHL_I32)
        return chl_fail(error, CHL_INVALID,
                        "expected lists of chl_scatterer; for a scene with targets, use simulate");
    if (items->channels > MAX_SCATTERERS)
        return chl_fail(error, CHL_INVALID, "lists with room for %ld scatterers: the limit is %d",
                        (long)items->channels, MAX_SCATTERERS);
    return CHL_OK;
}

static chl_status take_period(const chl_port *in, chl_radar *radar, chl_error *error) {
    const double period_s = in->grid.time_step_s > 0 ? in->grid.time_step_s : in->pace_s;
    const double frame_s = (double)radar->loops / radar->prf_hz;
    if (!(period_s > 0))
        return chl_fail(error, CHL_INVALID,
                        "expected lists at a steady rate; give their source a period_s");
    if (frame_s > period_s * CHL_ROUNDING_SLACK)
        return chl_fail(error, CHL_INVALID,
                        "the radar's %ld loops take %g s, but a list comes every %g s",
                        (long)radar->loops, frame_s, period_s);
    if (fabs(radar->frame_period_s / period_s - 1) > SAME_PERIOD_WITHIN)
        return chl_fail(error, CHL_INVALID,
                        "the radar has frame_period_s = %g, but a list comes every %g s; leave the "
                        "key out",
                        radar->frame_period_s, period_s);
    radar->frame_period_s = period_s;
    return CHL_OK;
}

/* The simulator's layout is for one frame of nothing but noise. */
static void lay_out(const chl_port *in, chl_echoes_plan *plan, chl_layout *layout) {
    enum { ALIGNMENT = 64, PER_SAMPLE = 4, PER_SCATTERER = 150 };
    chl_model full = plan->simulation.model;
    full.body_point_count = (int32_t)plan->room;
    const int64_t frames = chl_capacity_of(in), loops = plan->radar.loops;
    const double echoes = (double)(loops * full.channels * full.senders) * (double)plan->room;
    chl_port *out = layout->out;
    out->fields[CHL_FIELD_SAMPLES].rows = frames * loops;
    out->length = in->length < CHL_ENDLESS / loops ? in->length * loops : CHL_ENDLESS;
    out->radar = &plan->radar;
    out->grid.first_time_s = plan->first_time_s - plan->lead_s;
    layout->parameter_bytes = layout->row_parameter_bytes = 0;
    layout->moved_bytes *= (double)frames;
    layout->operations =
        (double)frames *
        (layout->operations + echoes * (PER_SAMPLE * (double)full.samples + PER_SCATTERER));
    layout->state_bytes += (size_t)plan->room * sizeof(chl_body_point);
    plan->line_scratch_bytes = (layout->scratch_bytes / ALIGNMENT + 1) * ALIGNMENT;
    layout->scratch_bytes =
        plan->line_scratch_bytes + (size_t)plan->radar.transmitters * chl_chirp_bytes(&full);
}

static chl_status plan_echoes(const void *configured, const chl_port *in, void *planned,
                              chl_layout *layout, chl_error *error) {
    const chl_simulate_config *config = configured;
    chl_echoes_plan *plan = planned;
    chl_radar *radar = &plan->radar;
    *radar = config->scene->radar;
    CHL_TRY(check_lists(in, error));
    CHL_TRY(take_period(in, radar, error));
    CHL_TRY(chl_simulate_operator.plan(config, NULL, &plan->simulation, layout, error));
    plan->room = in->fields[CHL_FIELD_SAMPLES].channels;
    plan->lead_s = chl_frame_middle_s(radar, radar->loops);
    plan->first_time_s = in->grid.first_time_s;
    lay_out(in, plan, layout);
    json_t *keys = json_object_get(config->description, "radar");
    if (keys && json_object_set_new(keys, "frame_period_s", json_real(radar->frame_period_s)))
        return chl_fail(error, CHL_FAILED, "cannot describe the echoes");
    return CHL_OK;
}

static void prepare(const void *planned, const chl_frame *in, chl_frame *out, void *parameters) {
    (void)parameters;
    const int64_t loops = ((const chl_echoes_plan *)planned)->radar.loops;
    out->first_row = in->first_row * loops;
    out->fields[CHL_FIELD_SAMPLES].rows = chl_rows_of(in) * loops;
}

const chl_operator chl_echoes_operator = {
    CHL_OPERATOR("echoes"),
    CHL_FILTER_PORTS,
    .summary = "lists of scatterers to the samples that a radar takes of them, a frame for each",
    .stateless = true,
    .plan_bytes = sizeof(chl_echoes_plan),
    .plan = plan_echoes,
    .prepare = prepare,
    .cpu = &chl_echoes_cpu,
};
