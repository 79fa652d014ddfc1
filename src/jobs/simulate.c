/* The simulate job: a scene file to echoes and their truth. */
#include "sim/simulate.h"
#include "core/text.h"
#include "io/file.h"
#include "io/recorder.h"
#include "jobs/registry.h"
#include "jobs/scene_file.h"
#include "jobs/simulate_review.h"
#include "jobs/simulate_sink.h"
#include "sim/truth.h"
#include "stream/executor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A converter with fewer bits spends much of its time at its limits by design. */
#define WARNED_SATURATION 1e-3
#define WARNED_FROM_BITS 4

/* The mean accuracy at which a scene could fall under 40 dB. */
#define WARNED_ACCURACY_DB 43

typedef struct config {
    const char *scene, *output, *truth, *nav;
    bool no_truth;
} config;

static const chl_option job_options[] = {
    {CHL_OPTION(config, scene, PATH), "the scene file: a radar, and what it sees", "SCENE",
     .required = true},
    {CHL_OPTION(config, output, PATH),
     "the echoes, given with -o: .sigmf-meta, .npy, or - for bare samples on standard output",
     "FILE", .required = true},
    {CHL_OPTION(config, truth, PATH),
     "where each target is in each frame; by default NAME.truth.csv beside the echoes", "FILE"},
    {CHL_OPTION(config, nav, PATH),
     "the platform's path; by default NAME.nav.csv, unless it is the default straight line",
     "FILE"},
    {CHL_OPTION(config, no_truth, FLAG), "write no truth file, which is large for many targets"},
    {0},
};

static const char *const table_keys[CHL_TABLES] = {"truth", "nav", "receiver_nav"};

typedef struct job_state {
    config settings;
    chl_device device;
    chl_scene_file file;
    chl_simulate_config simulate;
    chl_echo_sink_config sink;
    chl_echo_tally tally;
    chl_schedule schedule;
    json_t *description;
    const chl_observer *observer; /* the caller's; may be NULL */
    char table_paths[CHL_TABLES][PATH_MAX + 24];
} job_state;

static chl_status take_options(job_state *job, const chl_options *options, chl_error *error) {
    const config *settings = &job->settings;
    CHL_TRY(chl_table_bind(job_options, options, &job->settings, error));
    CHL_TRY(chl_table_bind(chl_simulate_options, options, &job->simulate, error));
    if (settings->truth && settings->no_truth)
        return chl_fail(error, CHL_INVALID, "give --truth or --no-truth, not both");
    return chl_device_open(options, &job->device, error);
}

/* Whether the radar's keys say all that there is to say of the path. */
static bool is_default_path(const chl_scene *scene) {
    const chl_platform *platform = &scene->platform;
    const chl_vector velocity = platform->velocity_m_per_s;
    const double speed = isnan(scene->radar.speed_m_per_s) ? 0 : scene->radar.speed_m_per_s;
    return platform->path == CHL_PATH_LINE && chl_vector_length(platform->position_m) == 0 &&
           velocity.x == speed && velocity.y == 0 && velocity.z == 0 && platform->heading == 0;
}

static bool same_place(const char *a, const char *b) {
    return a && b && (!strcmp(a, b) || chl_file_same(a, b));
}

static bool is_input(const job_state *job, const char *path) {
    bool found = same_place(path, job->settings.scene);
    for (const chl_setting *input = job->file.inputs->first; input && !found; input = input->next)
        found = same_place(path, input->path);
    return found;
}

/* The echoes are two files. */
static bool is_echoes(const char *output, int stem_length, const char *path) {
    const char *const npy[] = {".npy.json", NULL}, *const sigmf[] = {".sigmf-meta", ".sigmf-data",
                                                                     NULL};
    bool found = same_place(path, output);
    for (const char *const *ending = chl_text_ends_with(output, ".npy") ? npy : sigmf; *ending;
         ending++) {
        char other[PATH_MAX + 24];
        snprintf(other, sizeof other, "%.*s%s", stem_length, output, *ending);
        found |= same_place(path, other);
    }
    return found;
}

static chl_status name_outputs(job_state *job, chl_report *report, chl_error *error) {
    static const char *const endings[CHL_TABLES] = {"truth", "nav", "receiver.nav"};
    const config *settings = &job->settings;
    const chl_scene *scene = &job->file.scene;
    int stem_length;
    CHL_TRY(chl_recorder_check(settings->output, !scene->pulses, &stem_length, error));
    if (is_input(job, settings->output))
        return chl_fail(error, CHL_INVALID,
                        "%.400s: the echoes would replace a file that the scene reads",
                        settings->output);
    const char *given[CHL_TABLES] = {settings->truth, settings->nav, NULL};
    const bool wanted[CHL_TABLES] = {!settings->no_truth, !is_default_path(scene), scene->bistatic};
    for (int i = 0; i < CHL_TABLES; i++) {
        const char *path = given[i];
        if (!path && strcmp(settings->output, "-") != 0) {
            snprintf(job->table_paths[i], sizeof job->table_paths[i], "%.*s.%s.csv", stem_length,
                     settings->output, endings[i]);
            if (wanted[i])
                path = job->table_paths[i];
            else if (access(job->table_paths[i], F_OK) == 0 && !is_input(job, job->table_paths[i]))
                chl_warn(report, "%.400s is left from before, and does not describe these echoes",
                         job->table_paths[i]);
        }
        if (!path)
            continue;
        if (!strcmp(path, "-"))
            return chl_fail(error, CHL_INVALID, "--%s: expected a file's name, found -",
                            table_keys[i]);
        bool taken = is_input(job, path) || is_echoes(settings->output, stem_length, path);
        for (int earlier = 0; earlier < i; earlier++)
            taken |= same_place(path, job->sink.tables[earlier]);
        if (taken)
            return chl_fail(error, CHL_INVALID,
                            "%.400s: the %s table would replace the scene, a file that it reads, "
                            "or another output",
                            path, table_keys[i]);
        CHL_TRY(chl_atomic_file_check(path, error));
        job->sink.tables[i] = path;
    }
    return CHL_OK;
}

/* What the recording or the sidecar says. It names no file, so that the files can be moved. */
static chl_status describe(job_state *job, chl_error *error) {
    const chl_scene *scene = &job->file.scene;
    const chl_simulate_summary *chosen = job->schedule.steps[0].plan;
    const bool fft = chosen->method == CHL_METHOD_FFT;
    json_t *simulation = json_pack(
        "{s:s, s:o*, s:o*, s:I, s:I, s:I, s:o*, s:o*, s:f, s:i}", "method", fft ? "fft" : "direct",
        "oversampling", fft ? json_integer(chosen->oversampling) : NULL, "accuracy_db",
        fft ? json_real(chosen->accuracy_db) : NULL, "seed", (json_int_t)scene->seed, "targets",
        (json_int_t)scene->target_count, "scatterers", (json_int_t)chosen->scatterers, "adc_bits",
        scene->adc_bits ? json_integer(scene->adc_bits) : NULL, "full_scale_uv",
        json_real(scene->full_scale_uv), "noise_rms_uv",
        sqrt(scene->noise_w * CHL_SQUARED_UV_PER_W), "tables_version", CHL_TABLES_VERSION);
    json_t *found = json_pack("{s:f, s:O, s:o}", "uv_per_count", chosen->uv_per_count, "radar",
                              job->file.radar_keys, "simulation", simulation);
    return json_object_update_new(job->description, found) == 0
               ? CHL_OK
               : chl_fail(error, CHL_FAILED, "cannot describe the echoes");
}

static chl_status plan(job_state *job, chl_error *error) {
    job->simulate.scene = job->sink.scene = &job->file.scene;
    job->sink.path = job->settings.output;
    job->sink.description = job->description;
    job->sink.tally = &job->tally;
    const chl_stage stages[] = {
        {&chl_simulate_operator, &job->simulate, .on_gpu = job->device.gpu != NULL},
        {&chl_echo_sink_operator, &job->sink, .on_gpu = false}};
    CHL_TRY(chl_schedule_chain(stages, CHL_COUNT(stages), 2, &job->schedule, error));
    return describe(job, error);
}

static int stopping(void *user) {
    job_state *job = user;
    const chl_observer *observer = job->observer;
    return atomic_load(&job->tally.abandoned) ||
           (observer && observer->stopping && observer->stopping(observer->user));
}

/* An endless stream also ends when its reader leaves, and has no progress to show. */
static chl_status run_endless(job_state *job, chl_error *error) {
    const chl_observer observer = {.user = job, .stopping = stopping};
    /* The first question tells the caller, before any file exists, that the job can be stopped. */
    stopping(job);
    return chl_schedule_run(&job->schedule, &job->device, &(chl_report){&observer, NULL}, error);
}

static void summarise(const job_state *job, double run_s, bool warned_of_clipping,
                      chl_report *report, json_t *result) {
    const chl_scene *scene = &job->file.scene;
    const chl_array *frame = &job->schedule.steps[0].layout.out->fields[CHL_FIELD_SAMPLES];
    const int64_t pulses = job->tally.pulses;
    const double samples = (double)pulses * (double)(frame->channels * frame->columns);
    const double bytes = samples * (double)chl_type_bytes(frame->type);
    const double duration_s = chl_pulse_time_s(&scene->radar, pulses);
    const double saturated = (double)job->tally.saturated / fmax(2 * samples, 1);
    if (saturated > WARNED_SATURATION && !warned_of_clipping &&
        (!scene->adc_bits || scene->adc_bits >= WARNED_FROM_BITS))
        chl_warn(report, "the echoes clip: %.3g%% of I and Q reach full_scale_uv = %.4g",
                 100 * saturated, scene->full_scale_uv);

    json_object_set_new(result, "output", chl_json_text(job->settings.output));
    for (int i = 0; i < CHL_TABLES; i++)
        if (job->sink.tables[i])
            json_object_set_new(result, table_keys[i], chl_json_text(job->sink.tables[i]));
    json_object_update(result, json_object_get(job->description, "simulation"));
    json_object_update_new(
        result, json_pack("{s:s, s:s, s:I, s:I, s:I, s:s, s:O, s:f, s:I, s:b, s:f, s:o, s:o, s:O}",
                          "device", job->device.label, "device_name", job->device.description,
                          "pulses", (json_int_t)pulses, "channels", (json_int_t)frame->channels,
                          "samples", (json_int_t)frame->columns, "type", chl_type_name(frame->type),
                          "uv_per_count", json_object_get(job->description, "uv_per_count"),
                          "saturated_fraction", saturated, "block_pulses", (json_int_t)frame->rows,
                          "endless", !scene->pulses, "duration_s", duration_s, "bytes_per_s",
                          chl_json_real(bytes / run_s), "real_time_factor",
                          chl_json_real(duration_s / run_s), "radar", job->file.radar_keys));
}

static chl_status simulate(job_state *job, const chl_options *options, chl_report *report,
                           json_t *result, chl_error *error) {
    const double start_s = chl_now_s();
    chl_scene *scene = &job->file.scene;
    CHL_TRY(take_options(job, options, error));
    CHL_TRY(chl_scene_file_read(job->settings.scene, options, report, &job->file, error));
    CHL_TRY(name_outputs(job, report, error));
    bool clips = false;
    const chl_status status = chl_scene_review(scene, report, &clips, error);
    if (status != CHL_OK) {
        chl_error_prefix(error, "%.400s", job->settings.scene);
        return status;
    }
    CHL_TRY(plan(job, error));
    const chl_simulate_summary *chosen = job->schedule.steps[0].plan;
    if (!job->simulate.oversampling && chosen->accuracy_db < WARNED_ACCURACY_DB)
        chl_warn(report,
                 "--method fft reaches only about %.0f dB for this pulse, at the most oversampling "
                 "that fits, %ld; direct is exact",
                 chosen->accuracy_db, (long)chosen->oversampling);
    const double planned_s = chl_now_s();
    CHL_TRY(scene->pulses ? chl_schedule_run(&job->schedule, &job->device, report, error)
                          : run_endless(job, error));
    summarise(job, chl_now_s() - planned_s, clips, report, result);
    json_object_set_new(result, "elapsed_s", json_real(chl_now_s() - start_s));
    return CHL_OK;
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    job_state job = {.description = json_object(), .observer = report->observer};
    const chl_status status = simulate(&job, options, report, result, error);
    json_decref(job.description);
    chl_schedule_destroy(&job.schedule);
    chl_scene_file_close(&job.file);
    return status;
}

static const chl_option *const tables[] = {job_options, chl_scene_options, chl_simulate_options,
                                           chl_device_options, NULL};

const chl_job chl_simulate_job = {"simulate", tables, run};
