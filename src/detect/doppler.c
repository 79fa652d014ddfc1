#include "detect/doppler.h"

#include "detect/doppler_cpu.h"
#include "device/device.h"

#include <inttypes.h>

const chl_option chl_doppler_options[] = {
    {CHL_OPTION(chl_doppler_config, combine, CHOICE),
     "sum the channels' powers in one map, or keep a map for each", .choices = "sum|separate",
     .fallback = "sum"},
    {CHL_OPTION(chl_doppler_config, doppler_window, TEXT),
     "weighting across a frame's pulses, for lower sidelobes in velocity", CHL_WINDOW_SYNTAX,
     .fallback = "hann"},
    {CHL_OPTION(chl_doppler_config, doppler_bins, INTEGER),
     "the Doppler FFT's length; by default the radar's loops, and more is padding", "N", .min = 1,
     .max = CHL_MAX_DOPPLER_BINS},
    {CHL_OPTION(chl_doppler_config, canceller, CHOICE),
     "remove what stands still: by each frame's mean, or by differences of two or three pulses",
     .choices = CHL_CANCELLERS, .fallback = "none"},
    {0},
};

static chl_status check_frames(const chl_port *in, chl_error *error) {
    const int64_t loops = in->radar->loops, rows = chl_capacity_of(in);
    if (in->length < loops)
        return chl_fail(error, CHL_INVALID,
                        "expected at least one frame of %" PRId64
                        " loops, as the radar says, found %" PRId64 " in all",
                        loops, in->length);
    if (rows % loops && rows < in->length)
        return chl_fail(error, CHL_INVALID,
                        "expected whole frames of the radar's %" PRId64 " loops, found %" PRId64
                        " rows at a time; put reframe before it, with rows: %" PRId64,
                        loops, rows, loops);
    return CHL_OK;
}

static void lay_out(const chl_port *in, const chl_doppler_plan *plan, chl_layout *layout) {
    const chl_spectrum *spectrum = &plan->spectrum;
    const chl_radar *radar = in->radar;
    const int64_t loops = spectrum->loops, frames = plan->frames;
    *layout->out = (chl_port){
        .length = in->length == CHL_ENDLESS ? CHL_ENDLESS : in->length / loops,
        .grid = {.first_time_s = in->grid.first_time_s + chl_frame_middle_s(radar, loops),
                 .time_step_s = chl_pulse_time_s(radar, loops),
                 .first_range_m = in->grid.first_range_m - radar->range_bias_m,
                 .range_step_m = in->grid.range_step_m},
        .radar = radar,
        .description = in->description,
        .content = plan->cube ? CHL_CONTENT_CUBE : CHL_CONTENT_MAP,
        .spectrum = spectrum};
    chl_array *out = &layout->out->fields[CHL_FIELD_SAMPLES];
    *out = (chl_array){.type = plan->cube ? CHL_CF32 : CHL_F32,
                       .rows = frames,
                       .channels = spectrum->maps * spectrum->bins,
                       .columns = spectrum->ranges};
    out->row_bytes = (int64_t)chl_array_used_row_bytes(out);

    const double transforms = (double)(frames * spectrum->channels * spectrum->ranges);
    layout->operations = transforms * chl_doppler_operations(plan);
    layout->moved_bytes =
        transforms * (double)loops * sizeof(chl_cf32) + (double)frames * (double)out->row_bytes;
    layout->state_bytes = chl_doppler_table_bytes(plan);
    layout->scratch_bytes = chl_doppler_scratch_bytes(plan);
}

static chl_status plan_either(const chl_doppler_config *config, const chl_port *in, bool cube,
                              chl_doppler_plan *plan, chl_layout *layout, chl_error *error) {
    CHL_TRY(chl_doppler_check_profiles(in, error));
    const chl_doppler_choice choice = {in->radar->loops, config->doppler_bins, config->canceller,
                                       config->doppler_window, "doppler"};
    CHL_TRY(chl_doppler_plan_transform(in, &choice, plan, error));
    CHL_TRY(check_frames(in, error));
    plan->frames = chl_capacity_of(in) / choice.loops;
    plan->cube = cube;
    if (cube || config->combine == CHL_COMBINE_SEPARATE) {
        plan->spectrum.maps = plan->spectrum.channels;
        plan->spectrum.summed = 1;
    }
    lay_out(in, plan, layout);
    if (!config->description)
        return CHL_OK;
    layout->out->description = config->description;
    json_t *used = json_object();
    chl_table_to_json(chl_doppler_options + cube, config, used);
    json_object_set_new(used, "doppler_bins", json_integer(plan->spectrum.bins));
    return chl_doppler_describe(in, used, config->description, error);
}

static chl_status plan_maps(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                            chl_error *error) {
    return plan_either(config, in, false, plan, layout, error);
}

static chl_status plan_cubes(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                             chl_error *error) {
    return plan_either(config, in, true, plan, layout, error);
}

/* Pieces of the radar's frames are left out: the last of a stream that was cut short, and those
 * that a live source hands on early. */
static void prepare(const void *plan, const chl_frame *in, chl_frame *out, void *parameters) {
    (void)parameters;
    const int64_t loops = ((const chl_doppler_plan *)plan)->spectrum.loops;
    out->first_row = chl_ceil_div(in->first_row, loops);
    out->fields[CHL_FIELD_SAMPLES].rows = in->first_row % loops ? 0 : chl_rows_of(in) / loops;
}

static chl_status find_cuda(const chl_backend **backend, chl_error *error) {
    return chl_device_find_backend("chl_doppler_cuda", backend, error);
}

const chl_operator chl_doppler_operator = {
    CHL_OPERATOR("doppler"),
    CHL_FILTER_PORTS,
    .summary = "range profiles to range-Doppler maps of power: canceller, window and Doppler FFT",
    .stateless = true,
    .options = chl_doppler_options,
    .config_bytes = sizeof(chl_doppler_config),
    .plan_bytes = sizeof(chl_doppler_plan),
    .plan = plan_maps,
    .prepare = prepare,
    .cpu = &chl_doppler_cpu,
    .cuda = find_cuda,
};

const chl_operator chl_cube_operator = {
    CHL_OPERATOR("cube"),
    CHL_FILTER_PORTS,
    .summary = "range profiles to the complex value of each Doppler bin, channel and range",
    .stateless = true,
    .options = chl_doppler_options + 1,
    .config_bytes = sizeof(chl_doppler_config),
    .plan_bytes = sizeof(chl_doppler_plan),
    .plan = plan_cubes,
    .prepare = prepare,
    .cpu = &chl_doppler_cpu,
    .cuda = find_cuda,
};
