/* The focus job: raw stripmap echoes in a file to an image in a file. */
#include "core/memory.h"
#include "io/file.h"
#include "io/gain.h"
#include "io/writer.h"
#include "jobs/focus_estimates.h"
#include "jobs/radar_file.h"
#include "jobs/registry.h"
#include "radar/physics.h"
#include "stream/executor.h"

typedef struct config {
    const char *input, *output, *radar;
    bool autofocus, keep_bias;
    size_t memory;
} config;

static const chl_option job_options[] = {
    {CHL_OPTION(config, input, PATH),
     "raw echoes, a pulse in each row: .npy, .mat, SigMF or raw I/Q", "ECHOES", .required = true},
    {CHL_OPTION(config, output, PATH),
     "the image, given with -o: .npy, .tif, .png, or - for .npy on "
     "standard output",
     "FILE", .required = true},
    {CHL_OPTION(config, radar, PATH),
     "the radar file; `chirpline init stripmap` writes one. Its keys are also flags, which win",
     "FILE"},
    {CHL_OPTION(config, autofocus, FLAG), "refine the speed, for the sharpest image"},
    {CHL_OPTION(config, keep_bias, FLAG), "do not remove the mean of I and Q"},
    {CHL_OPTION(config, memory, BYTES),
     "the most memory to use, such as 512M; a longer strip goes through in blocks",
     .fallback = "auto"},
    {0},
};

typedef struct job_state {
    config settings;
    chl_options *radar_options; /* owns the radar's strings */
    chl_radar radar;
    float *gain;
    chl_focus_pipeline pipeline;
    chl_looks looks;
    chl_window window;
    chl_survey survey;
    double beam_hz;
    chl_schedule schedule;
    json_t *description;
} job_state;

/* Whatever can be refused without reading the echoes is refused here. */
static chl_status take_options(job_state *job, const chl_options *options, chl_error *error) {
    chl_focus_pipeline *pipeline = &job->pipeline;
    CHL_TRY(chl_table_bind(job_options, options, &job->settings, error));
    CHL_TRY(chl_table_bind(chl_focus_options, options, &pipeline->focus, error));
    CHL_TRY(chl_table_bind(chl_multilook_options, options, &pipeline->multilook, error));
    CHL_TRY(chl_window_parse(pipeline->focus.window, &job->window, error));
    CHL_TRY(chl_looks_parse(pipeline->multilook.looks, &job->looks, error));
    if (job->looks.rows * job->looks.columns == 1)
        pipeline->multilook.looks = NULL;
    if (chl_file_same(job->settings.input, job->settings.output))
        return chl_fail(error, CHL_INVALID, "%s: the output would replace the input",
                        job->settings.output);
    CHL_TRY(chl_writer_check(job->settings.output, error));
    pipeline->memory_bytes = job->settings.memory;
    return chl_device_open(options, &pipeline->device, error);
}

static chl_status open_input(job_state *job, const chl_options *options, chl_error *error) {
    chl_source_config *source = &job->pipeline.source;
    const size_t memory = job->settings.memory ? job->settings.memory : chl_memory_limit() / 2;
    CHL_TRY(chl_reader_open(job->settings.input, options, memory / 8, &source->reader, error));
    const chl_reader_info *info = chl_reader_describe(source->reader);
    CHL_TRY(chl_reader_expect_one_channel(source->reader, error));
    CHL_TRY(chl_radar_gather(info->radar, job->settings.radar, options, &job->radar_options,
                             &job->radar, error));
    if ((double)info->columns * job->radar.prf_hz > 1.001 * job->radar.sample_rate_hz)
        return chl_fail(
            error, CHL_INVALID,
            "%s: rows of %ld samples are longer than the pulse period, sample_rate_hz / "
            "prf_hz = %.0f samples; check those, --samples and --transpose",
            job->settings.input, (long)info->columns,
            job->radar.sample_rate_hz / job->radar.prf_hz);
    if (job->radar.pulse_gain_db)
        CHL_TRY(chl_gain_read(job->radar.pulse_gain_db, info->rows, &job->gain, error));
    else
        CHL_TRY(chl_reader_gain(source->reader, &job->gain, error));
    source->shape = chl_array_view(NULL, info->type, info->rows, info->columns);
    source->gain = job->gain;
    source->radar = &job->radar;
    return CHL_OK;
}

static chl_status estimate(job_state *job, chl_report *report, chl_error *error) {
    chl_radar *radar = &job->radar;
    chl_focus_pipeline *pipeline = &job->pipeline;
    if (radar->near_range_m > 0 &&
        radar->near_range_m < fmin(50, CHL_LIGHT_M_PER_S * radar->pulse_s / 4))
        chl_warn(
            report,
            "near_range_m is %g, which is well within the pulse's own %g m; is it in kilometres?",
            radar->near_range_m, CHL_LIGHT_M_PER_S * radar->pulse_s / 2);
    CHL_TRY(chl_estimate_centroid(pipeline, radar, &job->survey, report, error));
    if (!job->settings.keep_bias)
        pipeline->focus.bias = job->survey.bias;
    if (job->survey.has_empty_pulses &&
        (pipeline->focus.bias.re != 0 || pipeline->focus.bias.im != 0))
        CHL_TRY(chl_estimate_gaps(&pipeline->source, &job->gain, error));
    pipeline->source.gain = job->gain;
    pipeline->held_bytes = job->gain ? (size_t)pipeline->source.shape.rows * sizeof *job->gain : 0;
    job->beam_hz =
        isnan(radar->antenna_length_m)
            ? chl_survey_beam_hz(&job->survey, radar->prf_hz, radar->doppler_centroid_hz)
            : fmin(chl_beam_bandwidth_hz(radar, radar->doppler_centroid_hz), radar->prf_hz);
    /* A window lowers sidelobes only if it ends where the signal does. */
    if (job->window.kind != CHL_WINDOW_NONE && isnan(radar->doppler_bandwidth_hz))
        radar->doppler_bandwidth_hz = job->beam_hz;
    return CHL_OK;
}

/* Compiles the schedule so that it leaves `spare_bytes` of the memory limit. */
static chl_status fit_memory(job_state *job, size_t spare_bytes, chl_report *report,
                             chl_error *error) {
    chl_radar *radar = &job->radar;
    chl_focus_pipeline *pipeline = &job->pipeline;
    pipeline->held_bytes += spare_bytes;
    chl_schedule_destroy(&job->schedule);
    chl_status status = chl_focus_pipeline_compile(pipeline, &job->schedule, error);
    /* A PRF far above the beam's band makes the overlap long for nothing. */
    if (status == CHL_INVALID && isnan(radar->doppler_bandwidth_hz) &&
        1.25 * job->beam_hz < radar->prf_hz) {
        radar->doppler_bandwidth_hz = 1.25 * job->beam_hz;
        chl_schedule_destroy(&job->schedule);
        status = chl_focus_pipeline_compile(pipeline, &job->schedule, error);
        if (status == CHL_OK)
            chl_warn(report, "to fit in memory, only the beam's %.4g Hz of the %g Hz PRF are kept",
                     radar->doppler_bandwidth_hz, radar->prf_hz);
    }
    pipeline->held_bytes -= spare_bytes;
    return status;
}

static chl_status plan(job_state *job, chl_report *report, chl_error *error) {
    chl_focus_pipeline *pipeline = &job->pipeline;
    if (job->settings.autofocus) {
        /* First, so that a refusal names the memory that the whole job needs. */
        CHL_TRY(fit_memory(job,
                           chl_estimate_speed_bytes(&pipeline->source, &job->survey, job->beam_hz),
                           report, error));
        CHL_TRY(
            chl_estimate_speed(pipeline, &job->survey, job->beam_hz, &job->radar, report, error));
    }
    CHL_TRY(fit_memory(job, 0, report, error));
    chl_stripmap_review(chl_focus_plan_of(&job->schedule), job->beam_hz, report);
    return CHL_OK;
}

static json_t *describe_survey(const job_state *job) {
    static const char *const methods[] = {"unknown", "range walk", "wavelength diversity"};
    const chl_survey *survey = &job->survey;
    return json_pack("{s:f, s:i, s:s, s:f, s:f, s:[f,f]}", "baseband_centroid_hz",
                     survey->baseband_hz, "ambiguity", survey->ambiguity, "ambiguity_method",
                     methods[survey->method], "pulse_correlation", survey->correlation,
                     "beam_bandwidth_hz", job->beam_hz, "iq_bias", (double)survey->bias.re,
                     (double)survey->bias.im);
}

static json_t *describe_valid(const job_state *job) {
    int64_t valid[4];
    chl_stripmap_valid(chl_focus_plan_of(&job->schedule), job->beam_hz, valid);
    json_t *list = json_array();
    for (int axis = 0; axis < 4; axis += 2) {
        const int64_t looks = axis ? job->looks.columns : job->looks.rows;
        const int64_t end = valid[axis + 1] / looks;
        json_array_append_new(list, json_integer(chl_min(chl_ceil_div(valid[axis], looks), end)));
        json_array_append_new(list, json_integer(end));
    }
    return list;
}

/* Fills the image's sidecar. */
static chl_status describe(job_state *job, const chl_options *options, chl_error *error) {
    const chl_focus_pipeline *pipeline = &job->pipeline;
    const chl_port *image = job->schedule.steps[job->schedule.step_count - 2].layout.out;
    json_t *used = json_object(), *radar = json_object();
    for (const chl_option *option = chl_reader_options; option->name; option++) {
        const chl_setting *setting = chl_options_find(options, option->name);
        if (setting)
            json_object_set_new(used, option->name, chl_json_text(setting->value));
    }
    chl_table_to_json(job_options, &job->settings, used);
    chl_table_to_json(chl_focus_options, &pipeline->focus, used);
    chl_table_to_json(chl_multilook_options, &pipeline->multilook, used);
    json_object_set_new(used, "device", json_string(pipeline->device.label));
    chl_table_to_json(chl_radar_options, &job->radar, radar);
    const chl_grid grid = image->grid;
    json_t *found = json_pack(
        "{s:I, s:I, s:f, s:f, s:f, s:f, s:f, s:f, s:o, s:b, s:o, s:o, s:o}", "rows",
        (json_int_t)image->length, "columns", (json_int_t)image->fields[CHL_FIELD_SAMPLES].columns,
        "first_time_s", grid.first_time_s, "time_step_s", grid.time_step_s, "first_range_m",
        grid.first_range_m, "range_step_m", grid.range_step_m, "doppler_centroid_hz",
        job->radar.doppler_centroid_hz, "speed_m_per_s", job->radar.speed_m_per_s, "valid",
        describe_valid(job), "detected", pipeline->multilook.looks != NULL, "options", used,
        "radar", radar, "measured", describe_survey(job));
    return json_object_update_new(job->description, found) == 0
               ? CHL_OK
               : chl_fail(error, CHL_FAILED, "cannot describe the image");
}

static chl_status focus(job_state *job, const chl_options *options, chl_report *report,
                        json_t *result, chl_error *error) {
    const double start_s = chl_now_s();
    CHL_TRY(take_options(job, options, error));
    CHL_TRY(open_input(job, options, error));
    CHL_TRY(estimate(job, report, error));
    job->pipeline.sink = (chl_sink_config){job->settings.output, job->description, NULL, 0};
    CHL_TRY(plan(job, report, error));
    CHL_TRY(describe(job, options, error));
    const chl_device *device = &job->pipeline.device;
    CHL_TRY(chl_schedule_run(&job->schedule, device, report, error));

    const chl_device used = device->gpu ? *device : chl_device_cpu(device->threads);
    json_object_update(result, job->description);
    json_object_update_new(result,
                           json_pack("{s:o, s:s, s:s, s:I, s:I, s:f}", "output",
                                     chl_json_text(job->settings.output), "device", used.label,
                                     "device_name", used.description, "blocks",
                                     (json_int_t)job->schedule.frames, "block_pulses",
                                     (json_int_t)chl_focus_plan_of(&job->schedule)->azimuth_length,
                                     "elapsed_s", chl_now_s() - start_s));
    return CHL_OK;
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    job_state job = {.description = json_object()};
    const chl_status status = focus(&job, options, report, result, error);
    json_decref(job.description);
    chl_schedule_destroy(&job.schedule);
    chl_reader_close(job.pipeline.source.reader);
    chl_free(job.gain);
    chl_options_destroy(job.radar_options);
    return status;
}

static const chl_option *const tables[] = {job_options,
                                           chl_focus_options,
                                           chl_multilook_options,
                                           chl_device_options,
                                           chl_reader_options,
                                           chl_radar_options,
                                           NULL};

const chl_job chl_focus_job = {"focus", tables, run};
