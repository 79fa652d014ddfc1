/* Times detection with the real stages, on simulated frames that are already in the device's
 * memory. A time counts only if every target of the scene was found.
 *
 * A GPU gets the workload of the radar example in NVIDIA's MatX, beside a copy of its echoes. One
 * CPU core gets a TI board's frame, through to tracks. */
#include "chirpline/lists.h"
#include "core/statistics.h"
#include "detect/doppler.h"
#include "jobs/bench.h"
#include "jobs/bench_scenes.h"
#include "jobs/bench_steps.h"
#include "jobs/pipeline.h"
#include "sim/simulate.h"
#include "sim/truth.h"

#include <inttypes.h>
#include <string.h>

/* In each timed run. Tracks are confirmed in the first few, so the median frame has them all. */
enum { FRAMES = 16 };

typedef struct workload {
    const char *name;
    void (*scene)(chl_bench_scene *scene, int64_t frames);
    const char *const *stages;   /* after the source; ends with NULL */
    const char *const *settings; /* names and values in turn; ends with NULL */
    const char *combine;
} workload;

static const char *const pulse_stages[] = {"compress", "doppler", "cfar", "discard", NULL};

/* CFAR's window is 13 ranges by 5 velocities, without the middle 3 by 3. */
static const char *const pulse_settings[] = {"window",
                                             "hamming",
                                             "doppler_window",
                                             "hamming",
                                             "canceller",
                                             "three_pulse",
                                             "doppler_bins",
                                             "256",
                                             "cfar",
                                             "ca",
                                             "guard_cells",
                                             "1",
                                             "training_cells",
                                             "5,1",
                                             NULL};

static const char *const ramp_stages[] = {"compress", "doppler", "cfar",    "angles",
                                          "cluster",  "track",   "discard", NULL};

/* The defaults of `detect`. */
static const char *const ramp_settings[] = {"window", "hann", NULL};

static const workload on_gpu[] = {
    {"pulse_doppler", chl_bench_radial_movers, pulse_stages, pulse_settings, "separate"},
    {"pulse_doppler_summed", chl_bench_radial_movers, pulse_stages, pulse_settings, "sum"},
};
static const workload on_cpu = {"fmcw", chl_bench_street, ramp_stages, ramp_settings, "sum"};

typedef struct trial {
    const workload *work;
    int64_t repeats;
    const char *echoes_path; /* or NULL */
    chl_bench_scene scene;
    chl_simulate_config source;
    chl_options *options;
    chl_pipeline *pipeline;
    chl_bench_steps steps;
} trial;

static chl_status add_stage(const trial *self, const char *name, chl_error *error) {
    chl_stage_type type;
    CHL_TRY(chl_stage_find(name, &type, error));
    chl_placement placement = {0};
    if (!strcmp(name, "simulate"))
        placement.opened = (void *)&self->source;
    if (!strcmp(name, "discard")) /* so that the list comes to the host */
        placement.device = "cpu";
    return chl_pipeline_add(self->pipeline, name, &type, self->options, &placement, error);
}

static chl_status link_stages(const trial *self, int from, int to, int port, chl_error *error) {
    return chl_pipeline_link(self->pipeline, (chl_edge){from, 0, to, port, .depth = 1}, error);
}

static chl_status add_stages(const trial *self, chl_error *error) {
    enum { SOURCE, PROFILES };
    int last = SOURCE;
    CHL_TRY(add_stage(self, "simulate", error));
    for (const char *const *name = self->work->stages; *name; name++, last++) {
        CHL_TRY(add_stage(self, *name, error));
        CHL_TRY(link_stages(self, last, last + 1, 0, error));
        if (!strcmp(*name, "angles"))
            CHL_TRY(link_stages(self, PROFILES, last + 1, 1, error));
    }
    if (!self->echoes_path)
        return CHL_OK;
    CHL_TRY(chl_options_set(self->options, "output", self->echoes_path, error));
    CHL_TRY(add_stage(self, "write", error));
    return link_stages(self, SOURCE, last + 1, 0, error);
}

static chl_status set_up(trial *self, const char *device, chl_report *report, chl_error *error) {
    self->work->scene(&self->scene, FRAMES);
    self->source = (chl_simulate_config){.scene = &self->scene.scene,
                                         .method = CHL_METHOD_DIRECT,
                                         .block_pulses = self->scene.scene.radar.loops};
    CHL_TRY(chl_options_create(&self->options, error));
    CHL_TRY(chl_options_set(self->options, "device", device, error));
    CHL_TRY(chl_options_set(self->options, "threads", "1", error));
    CHL_TRY(chl_options_set(self->options, "combine", self->work->combine, error));
    for (const char *const *setting = self->work->settings; *setting; setting += 2)
        CHL_TRY(chl_options_set(self->options, setting[0], setting[1], error));
    CHL_TRY(chl_pipeline_create(self->options, report, &self->pipeline, error));
    CHL_TRY(add_stages(self, error));
    CHL_TRY(chl_schedule_compile(&self->pipeline->graph, &self->pipeline->schedule, error));
    return chl_bench_steps_create(&self->steps, &self->pipeline->schedule, &self->pipeline->device,
                                  error);
}

/* The last step that makes lists of this kind, or -1. */
static int maker_of(const chl_schedule *schedule, chl_content content) {
    int index = schedule->step_count - 1;
    while (index >= 0 && schedule->steps[index].layout.out->content != content)
        index--;
    return index;
}

/* Each map of the last frame must have a point within a cell of each target. */
static chl_status check_targets(const trial *self, json_t *row, chl_error *error) {
    const chl_scene *scene = &self->scene.scene;
    const chl_schedule *schedule = self->steps.schedule;
    const int maker = maker_of(schedule, CHL_CONTENT_POINTS);
    const chl_port *port = schedule->steps[maker].layout.out;
    const chl_frame *frame = &self->steps.frames[maker];
    const chl_spectrum *spectrum = port->spectrum;
    const chl_point *points = chl_list_items(frame, 0);
    const int64_t count = chl_list_length(frame, 0);
    const double cell_m_per_s =
        spectrum->velocity_step_m_per_s * (double)spectrum->bins / (double)spectrum->loops;
    for (int64_t target = 0; target < scene->target_count; target++) {
        const chl_glimpse truth = chl_sight_target(scene, target, frame->time_s);
        uint32_t maps = 0;
        for (const chl_point *point = points; point < points + count; point++)
            if (fabs(point->range_m - truth.range_m) <= port->grid.range_step_m &&
                fabs(point->velocity_m_per_s - truth.range_rate_m_per_s) <= cell_m_per_s)
                maps |= 1U << (spectrum->maps > 1 ? (int)point->channel : 0);
        if (__builtin_popcount(maps) != spectrum->maps)
            return chl_fail(error, CHL_FAILED,
                            "%s: the target at %.1f m and %.2f m/s is in %d of %" PRId64 " maps",
                            self->work->name, truth.range_m, truth.range_rate_m_per_s,
                            __builtin_popcount(maps), spectrum->maps);
    }
    json_object_update_new(row, json_pack("{s:I, s:I}", "targets", (json_int_t)scene->target_count,
                                          "points", (json_int_t)count));
    const int tracker = maker_of(schedule, CHL_CONTENT_TRACKS);
    if (tracker >= 0)
        json_object_set_new(row, "tracks",
                            json_integer(chl_list_length(&self->steps.frames[tracker], 0)));
    return CHL_OK;
}

static bool is_timed(const chl_step *step) {
    return step->input_count && step->output_count;
}

/* The median time of each step in one run. In the source's place is that of all the timed ones. */
static chl_status time_run(trial *self, double *medians_s, chl_error *error) {
    const chl_schedule *schedule = self->steps.schedule;
    double times_s[CHL_MAX_BENCH_STEPS][FRAMES] = {{0}}, ends_s[CHL_MAX_BENCH_STEPS];
    for (int frame = 0; frame < FRAMES; frame++) {
        CHL_TRY(chl_bench_steps_run(&self->steps, frame, ends_s, error));
        for (int step = 1; step < schedule->step_count; step++)
            if (is_timed(&schedule->steps[step]))
                times_s[0][frame] += times_s[step][frame] = ends_s[step] - ends_s[step - 1];
    }
    for (int step = 0; step < schedule->step_count; step++)
        medians_s[step] = chl_median(times_s[step], FRAMES);
    return CHL_OK;
}

/* The profiles have room for the echoes. */
static chl_status copy_echoes(void *work, chl_error *error) {
    const chl_bench_steps *steps = work;
    const chl_array *echoes = &steps->frames[0].fields[CHL_FIELD_SAMPLES];
    const int64_t bytes = echoes->rows * (int64_t)chl_array_used_row_bytes(echoes);
    const chl_array from = chl_array_view(echoes->data, CHL_U8, 1, bytes);
    const chl_array to =
        chl_array_view(steps->frames[1].fields[CHL_FIELD_SAMPLES].data, CHL_U8, 1, bytes);
    return steps->context.device.gpu->copy(&to, &from, steps->context.stream, error);
}

static chl_status measure(trial *self, json_t *row, chl_error *error) {
    const chl_schedule *schedule = self->steps.schedule;
    double runs_s[CHL_MAX_BENCH_STEPS][CHL_MAX_REPEATS], medians_s[CHL_MAX_BENCH_STEPS];
    for (int64_t run = 0; run < self->repeats; run++) {
        CHL_TRY(time_run(self, medians_s, error));
        for (int step = 0; step < schedule->step_count; step++)
            runs_s[step][run] = medians_s[step];
    }
    json_t *stages = json_object();
    json_object_update_new(row, json_pack("{s:f, s:o}", "time_s",
                                          chl_median(runs_s[0], (size_t)self->repeats), "stages_s",
                                          stages));
    for (int step = 1; step < schedule->step_count; step++)
        if (is_timed(&schedule->steps[step]))
            json_object_set_new(stages, schedule->steps[step].name,
                                json_real(chl_median(runs_s[step], (size_t)self->repeats)));
    if (!self->steps.context.stream)
        return CHL_OK;
    double copy_s;
    CHL_TRY(
        chl_bench_median(&self->steps.context, copy_echoes, &self->steps, FRAMES, &copy_s, error));
    json_object_set_new(row, "copy_s", json_real(copy_s));
    return CHL_OK;
}

/* The run that warms up is the one that is checked, and the only one that a file gets. */
static chl_status warm_up(trial *self, json_t *row, chl_error *error) {
    double medians_s[CHL_MAX_BENCH_STEPS];
    CHL_TRY(time_run(self, medians_s, error));
    CHL_TRY(check_targets(self, row, error));
    return chl_bench_steps_flush(&self->steps, error);
}

static chl_status run_trial(trial self, const char *device, chl_report *report, json_t *row,
                            chl_error *error) {
    chl_status status = set_up(&self, device, report, error);
    if (status == CHL_OK)
        status = warm_up(&self, row, error);
    if (status == CHL_OK && !self.echoes_path)
        status = measure(&self, row, error);
    chl_bench_steps_destroy(&self.steps);
    chl_pipeline_destroy(self.pipeline);
    chl_options_destroy(self.options);
    return status;
}

static json_t *add_row(json_t *result, const workload *work) {
    json_object_set_new(result, work->name, json_object());
    return json_object_get(result, work->name);
}

chl_status chl_bench_detect(const chl_bench_config *config, chl_report *report, json_t *result,
                            chl_error *error) {
    json_t *row = add_row(result, &on_cpu);
    if (config->echoes)
        CHL_TRY(
            run_trial((trial){&on_cpu, .echoes_path = config->echoes}, "cpu", report, row, error));
    CHL_TRY(run_trial((trial){&on_cpu, .repeats = config->repeats}, "cpu", report, row, error));
    for (size_t i = 0; config->device.gpu && i < CHL_COUNT(on_gpu); i++)
        CHL_TRY(run_trial((trial){&on_gpu[i], .repeats = config->repeats}, config->device.label,
                          report, add_row(result, &on_gpu[i]), error));
    return CHL_OK;
}
