/* Times the simulator through the real executor, until its frames are in host memory. */
#include "core/memory.h"
#include "core/statistics.h"
#include "jobs/bench_bus.h"
#include "jobs/bench_scenes.h"
#include "sim/simulate.h"
#include "stream/executor.h"
#include "stream/instance.h"
#include "stream/ring.h"

enum { GPU_FRAMES = 64, CPU_FRAMES = 3, GROUND_PULSES = 4096, CPU_GROUND_PULSES_PER_THREAD = 4 };

/* A sink that only notes when frames arrive. Its config and its plan are a pointer to this. */
typedef struct arrivals {
    double first_s, last_s;
} arrivals;

static chl_status plan_clock(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                             chl_error *error) {
    (void)in, (void)layout, (void)error;
    *(const void **)plan = config;
    return CHL_OK;
}

static chl_status create_clock(const void *plan, chl_context *context, void **state,
                               chl_error *error) {
    (void)context, (void)error;
    *state = *(void *const *)plan;
    return CHL_OK;
}

static chl_status note_arrival(void *state, chl_context *context, const chl_frame *in,
                               const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)out, (void)parameters, (void)error;
    arrivals *times = state;
    times->last_s = chl_now_s();
    if (in->sequence == 0)
        times->first_s = times->last_s;
    return CHL_OK;
}

static const chl_backend clock_cpu = {.create = create_clock, .execute = note_arrival};
static const chl_operator clock_operator = {CHL_OPERATOR("clock"), CHL_SINK_PORTS,
                                            .plan_bytes = sizeof(void *), .plan = plan_clock,
                                            .cpu = &clock_cpu};

typedef struct variant {
    const char *name;
    bool unpacked, unsliced, unpipelined, unfused;
} variant;

static const variant variants[] = {
    {.name = "all on"},
    {"no packing", .unpacked = true},
    {"no slicing", .unsliced = true},
    {"no pipelining", .unpipelined = true},
    {"no fusion", .unfused = true},
    {"all off", true, true, true, true},
};

typedef struct trial {
    chl_device device;
    chl_simulate_config config;
    arrivals times;
    chl_schedule schedule;
    chl_executor *executor;
    /* Medians of the runs; set-up comes before them. */
    double setup_s, total_s, first_frame_s, frame_s;
} trial;

static chl_status compile(trial *self, const variant *off, chl_error *error) {
    const chl_stage stages[] = {
        {&chl_simulate_operator, &self->config, .on_gpu = self->device.gpu != NULL},
        {&clock_operator, &self->times, .on_gpu = false}};
    self->config.unfused = off->unfused;
    CHL_TRY(chl_schedule_chain(stages, CHL_COUNT(stages), off->unpipelined ? 1 : 2, &self->schedule,
                               error));
    self->schedule.steps[0].unpacked = off->unpacked;
    if (off->unsliced)
        chl_schedule_slice(&self->schedule, 0);
    return CHL_OK;
}

static chl_status time_runs(trial *self, int64_t repeats, chl_error *error) {
    double totals_s[CHL_MAX_REPEATS + 1], firsts_s[CHL_MAX_REPEATS + 1];
    for (int64_t i = 0; i <= repeats; i++) {
        const double start_s = chl_now_s();
        CHL_TRY(chl_executor_run(self->executor, error));
        totals_s[i] = self->times.last_s - start_s;
        firsts_s[i] = self->times.first_s - start_s;
    }
    self->total_s = chl_median(totals_s + 1, (size_t)repeats);
    self->first_frame_s = chl_median(firsts_s + 1, (size_t)repeats);
    self->frame_s = self->total_s / (double)self->schedule.frames;
    return CHL_OK;
}

/* Leaves the schedule for the caller to read and destroy, even if it fails. */
static chl_status run_trial(trial *self, const variant *off, int64_t repeats, chl_error *error) {
    const double start_s = chl_now_s();
    CHL_TRY(compile(self, off, error));
    CHL_TRY(
        chl_executor_create(&self->schedule, &self->device, NULL, NULL, &self->executor, error));
    self->setup_s = chl_now_s() - start_s;
    const chl_status status = time_runs(self, repeats, error);
    chl_executor_destroy(self->executor);
    return status;
}

/* The operator alone, on a frame that stays on the GPU. */
typedef struct resident {
    chl_instance instance;
    chl_ring ring;
    chl_slot *slot;
} resident;

static chl_status make_frame(void *work, chl_error *error) {
    resident *self = work;
    return chl_instance_process(&self->instance, NULL, &self->slot->frame, error);
}

static chl_status time_resident(resident *self, const trial *of, int64_t repeats, double *seconds,
                                chl_error *error) {
    const chl_step *step = &of->schedule.steps[0];
    CHL_TRY(chl_instance_create(&self->instance, &of->schedule, step, &of->device, error));
    CHL_TRY(chl_instance_start(&self->instance, error));
    CHL_TRY(chl_ring_create(&self->ring, step, 0, NULL, &of->device, error));
    self->slot = chl_ring_take(&self->ring);
    return chl_bench_median(&self->instance.context, make_frame, self, repeats, seconds, error);
}

typedef struct model {
    chl_bus bus;
    double frame_bytes, compute_s;
} model;

static chl_status measure_model(const chl_bench_config *config, const trial *all_on, model *known,
                                chl_error *error) {
    resident alone = {0};
    const chl_status status =
        time_resident(&alone, all_on, config->repeats, &known->compute_s, error);
    chl_instance_destroy(&alone.instance);
    chl_ring_destroy(&alone.ring);
    CHL_TRY(status);
    return chl_bench_bus(config, (size_t)known->frame_bytes, &known->bus, error);
}

/* Each transfer takes a latency plus its bytes over the bandwidth. A frame's download starts after
 * its first slice, and frames overlap if they have two slots. */
static json_t *describe_variant(const model *known, const trial *done, const variant *off) {
    /* Unfused, each int16 pair is also written twice and read twice as a pair of floats. */
    const double extra_bytes = off->unfused ? 8 * known->frame_bytes : 0;
    const double transfers = off->unpacked ? (double)done->config.block_pulses : 1;
    const double slices = done->schedule.steps[0].slices;
    const double parameters_s = (transfers - 1) * known->bus.latency_s;
    const double compute_s = known->compute_s + extra_bytes / known->bus.memory_bytes_per_s;
    const double download_s =
        slices * known->bus.latency_s + known->frame_bytes / known->bus.download_bytes_per_s;
    const double alone_s =
        parameters_s + fmax(compute_s / slices + download_s, compute_s + download_s / slices);
    return json_pack("{s:s, s:f, s:f, s:f, s:f, s:f}", "variant", off->name, "frame_s",
                     done->frame_s, "predicted_frame_s",
                     off->unpipelined ? alone_s : fmax(parameters_s + compute_s, download_s),
                     "first_frame_s", done->first_frame_s, "predicted_first_frame_s", alone_s,
                     "bytes_per_s", known->frame_bytes / done->frame_s);
}

static double frame_bytes_of(const chl_schedule *schedule) {
    return schedule->steps[0].layout.moved_bytes;
}

static chl_status bench_gpu(const chl_bench_config *config, json_t *result, chl_error *error) {
    chl_bench_scene movers;
    chl_bench_movers(&movers, GPU_FRAMES);
    json_t *rows = json_array();
    json_object_set_new(result, "variants", rows);
    model known = {0};
    for (size_t i = 0; i < (config->ablate ? CHL_COUNT(variants) : 1); i++) {
        trial self = {config->device,
                      .config = {.block_pulses = movers.scene.radar.loops, .scene = &movers.scene}};
        chl_status status = run_trial(&self, &variants[i], config->repeats, error);
        known.frame_bytes = frame_bytes_of(&self.schedule);
        if (status == CHL_OK && i == 0)
            status = measure_model(config, &self, &known, error);
        if (status == CHL_OK)
            json_array_append_new(rows, describe_variant(&known, &self, &variants[i]));
        chl_schedule_destroy(&self.schedule);
        CHL_TRY(status);
    }
    json_object_update_new(result, json_pack("{s:f, s:f, s:f}", "bus_bytes_per_s",
                                             known.bus.download_bytes_per_s, "transfer_latency_s",
                                             known.bus.latency_s, "compute_s", known.compute_s));
    return CHL_OK;
}

static chl_status bench_cpu(const chl_bench_config *config, int threads, json_t *rows,
                            chl_error *error) {
    chl_bench_scene movers;
    chl_bench_movers(&movers, CPU_FRAMES);
    trial self = {chl_device_cpu(threads),
                  .config = {.block_pulses = movers.scene.radar.loops, .scene = &movers.scene}};
    const chl_status status = run_trial(&self, &variants[0], config->repeats, error);
    if (status == CHL_OK)
        json_array_append_new(rows, json_pack("{s:i, s:f, s:f}", "threads", threads, "frame_s",
                                              self.frame_s, "bytes_per_s",
                                              frame_bytes_of(&self.schedule) / self.frame_s));
    chl_schedule_destroy(&self.schedule);
    return status;
}

/* The CPU would take minutes over all the pulses, so it gets a few. */
static chl_status bench_ground(const chl_bench_config *config, json_t *result, chl_error *error) {
    chl_bench_scene ground;
    chl_bench_ground(&ground, config->device.gpu
                                  ? GROUND_PULSES
                                  : CPU_GROUND_PULSES_PER_THREAD * config->device.threads);
    trial self = {config->device, .config = {.scene = &ground.scene}};
    const chl_status status = run_trial(&self, &variants[0], config->repeats, error);
    if (status == CHL_OK) {
        const chl_simulate_summary *summary = self.schedule.steps[0].plan;
        json_object_set_new(
            result, "ground",
            json_pack("{s:I, s:I, s:f, s:f, s:f}", "scatterers", (json_int_t)summary->scatterers,
                      "pulses", (json_int_t)ground.scene.pulses, "time_s", self.total_s, "setup_s",
                      self.setup_s, "accuracy_db", summary->accuracy_db));
    }
    chl_schedule_destroy(&self.schedule);
    return status;
}

chl_status chl_bench_simulate(const chl_bench_config *config, chl_report *report, json_t *result,
                              chl_error *error) {
    if (config->ablate && !config->device.gpu)
        return chl_fail(error, CHL_INVALID,
                        "--ablate needs a GPU: it turns off what hides a GPU's transfers");
    if (config->device.gpu)
        CHL_TRY(bench_gpu(config, result, error));
    chl_progress(report, 0.3);
    json_t *rows = json_array();
    json_object_set_new(result, "cpu", rows);
    CHL_TRY(bench_cpu(config, 1, rows, error));
    if (config->device.threads > 1)
        CHL_TRY(bench_cpu(config, config->device.threads, rows, error));
    chl_progress(report, 0.7);
    return bench_ground(config, result, error);
}
