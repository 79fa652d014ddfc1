/* Plans a simulation: the method, its oversampling, and the size of a frame. */
#include "sim/simulate.h"

#include "core/memory.h"
#include "core/table.h"
#include "sim/ground.h"
#include "sim/person.h"
#include "sim/response.h"
#include "sim/simulate_cpu.h"
#include "sim/truth.h"

enum { MAX_OVERSAMPLING = 8192, MAX_BLOCK_CHIRPS = 1 << 14 };

/* The FFT method is chosen only if it reaches this. The margin over 40 dB is for scenes whose few
 * delays are worse than the mean. */
#define WANTED_ACCURACY_DB 48.0

#define MAX_SAMPLES ((int64_t)1 << 24)
#define MAX_RESPONSE ((int64_t)1 << 25) /* entries, for one line */
#define USUAL_FRAME_BYTES (16 * CHL_MIB)
#define ENDLESS_FRAME_OPERATIONS 2e9 /* a fraction of a second on one core */
#define MAX_FRAME_BYTES (4 * CHL_GIB)

const chl_option chl_simulate_options[] = {
    {CHL_OPTION(chl_simulate_config, method, CHOICE),
     "direct sums each echo exactly; fft convolves all at once; auto takes the cheaper",
     .choices = "auto|direct|fft", .fallback = "auto"},
    {CHL_OPTION(chl_simulate_config, oversampling, INTEGER),
     "of the fft method; 0 is the least that gives 48 dB", .fallback = "0",
     .max = MAX_OVERSAMPLING},
    {CHL_OPTION(chl_simulate_config, block_pulses, INTEGER),
     "pulses made at a time, which changes no sample; 0 is about 16 MiB of them, or in real time "
     "a frame of the radar or 25 ms",
     .fallback = "0", .max = MAX_BLOCK_CHIRPS},
    {0},
};

/* A code is exact if its chips are whole numbers of parts. Returns 0 if no oversampling does that.
 */
static int64_t oversampling_for_chips(const chl_model *model) {
    for (int64_t parts = 1; parts <= MAX_OVERSAMPLING; parts++)
        if (fabs(chl_wrap((double)parts / model->pulse_rate, 1)) * model->pulse_rate *
                model->pulse_samples <
            1e-6)
            return parts;
    return 0;
}

/* Returns the accuracy. The model needs its pulse table. */
static double choose_oversampling(chl_model *model) {
    const int64_t exact =
        model->radar.waveform == CHL_WAVEFORM_CODE ? oversampling_for_chips(model) : 0;
    for (int64_t parts = 1;; parts *= 2) {
        const double accuracy_db =
            chl_response_plan(model, exact && exact <= parts ? exact : parts);
        if (accuracy_db >= WANTED_ACCURACY_DB || parts == MAX_OVERSAMPLING ||
            2 * chl_response_size(model) > MAX_RESPONSE)
            return accuracy_db;
    }
}

/* Costs are for one line, in the time that adding one sample of one echo takes. They are the same
 * on every device, so that all choose alike. Both methods work out each scatterer's geometry. */
static double direct_cost(const chl_model *model, int64_t scatterers) {
    const double reach =
        model->pulse_samples > 0 ? fmin(model->pulse_samples, model->samples) : model->samples;
    return (double)scatterers * model->senders * reach;
}

static double fft_cost(double length, double oversampling) {
    return (2 * oversampling + 1) * length * (log2(length) / 2 + 2);
}

static chl_status choose_method(const chl_simulate_config *config, chl_simulation *plan,
                                chl_error *error) {
    const double direct = direct_cost(&plan->model, plan->summary.scatterers);
    const bool forced = config->method == CHL_METHOD_FFT;
    plan->summary.method = CHL_METHOD_DIRECT;
    if (config->method == CHL_METHOD_DIRECT ||
        (!forced && direct < 2 * fft_cost(plan->model.samples + 1, 1)))
        return CHL_OK;

    chl_model trial = plan->model;
    CHL_TRY(chl_pulse_table(plan->scene, &trial.pulse, error));
    const double accuracy_db = config->oversampling
                                   ? chl_response_plan(&trial, config->oversampling)
                                   : choose_oversampling(&trial);
    chl_free((void *)trial.pulse);
    trial.pulse = NULL;
    const bool fits = chl_response_size(&trial) <= MAX_RESPONSE;
    if (forced && !fits)
        return chl_fail(
            error, CHL_INVALID,
            "--method fft: oversampling %d times a transform of %d points passes the limit "
            "of %ld points",
            trial.oversampling, trial.length, (long)MAX_RESPONSE / 2);
    /* Direct summation is exact, so it is worth up to twice the time. */
    const bool better = fits && 2 * fft_cost(trial.length, trial.oversampling) < direct &&
                        (config->oversampling || accuracy_db >= WANTED_ACCURACY_DB);
    if (forced || better) {
        plan->model = trial;
        plan->summary.method = CHL_METHOD_FFT;
        plan->summary.oversampling = trial.oversampling;
        plan->summary.accuracy_db = accuracy_db;
    }
    return CHL_OK;
}

static chl_status check_sizes(const chl_scene *scene, chl_error *error) {
    const double pulse =
        chl_radar_has_tones(&scene->radar) ? 0 : scene->radar.pulse_s * scene->radar.sample_rate_hz;
    if (scene->samples < 1 || scene->samples > MAX_SAMPLES || pulse > (double)MAX_SAMPLES)
        return chl_fail(error, CHL_INVALID,
                        "lines of %ld samples and a pulse of %.0f: the limit is %ld each",
                        (long)scene->samples, pulse, (long)MAX_SAMPLES);
    if (scene->adc_bits && !(scene->full_scale_uv > 0))
        return chl_fail(error, CHL_INVALID, "a converter of %d bits needs its full_scale_uv",
                        scene->adc_bits);
    return CHL_OK;
}

static double operations_per_line(const chl_simulation *plan) {
    enum { PER_SAMPLE = 40, PER_SCATTERER = 150 };
    const chl_model *model = &plan->model;
    const double echoes = model->length ? fft_cost(model->length, model->oversampling)
                                        : direct_cost(model, plan->summary.scatterers);
    return PER_SAMPLE * (echoes + model->samples) +
           PER_SCATTERER * model->senders * (double)plan->summary.scatterers;
}

/* An endless scene is waited for, and stops between frames, so its frames must be quick too. They
 * still need a line for each of many cores. */
static int64_t usual_block(const chl_simulation *plan, int64_t row_bytes) {
    enum { LEAST_LINES = 16 };
    const chl_model *model = &plan->model;
    int64_t pulses = (int64_t)USUAL_FRAME_BYTES / row_bytes;
    if (!plan->scene->pulses) {
        const int64_t lines =
            (int64_t)fmax(ENDLESS_FRAME_OPERATIONS / operations_per_line(plan), LEAST_LINES);
        pulses = chl_min(pulses, lines / model->channels);
    }
    return chl_clamp(pulses, 1, MAX_BLOCK_CHIRPS / model->radar.transmitters);
}

static chl_status plan_frames(const chl_simulate_config *config, chl_simulation *plan,
                              chl_layout *layout, chl_error *error) {
    const chl_model *model = &plan->model;
    const int64_t pulses = plan->scene->pulses ? plan->scene->pulses : CHL_ENDLESS;
    chl_array *samples = &layout->out->fields[CHL_FIELD_SAMPLES];
    *samples =
        (chl_array){.type = model->type, .channels = model->channels, .columns = model->samples};
    samples->row_bytes = (int64_t)chl_array_used_row_bytes(samples);
    /* People can take more room than the samples. */
    const int64_t row_bytes = samples->row_bytes + model->radar.transmitters *
                                                       model->body_point_count *
                                                       (int64_t)sizeof(chl_body_point);
    const int64_t usual = usual_block(plan, row_bytes);
    samples->rows = plan->block_pulses =
        chl_min(config->block_pulses ? config->block_pulses : usual, pulses);
    if ((size_t)(samples->rows * row_bytes) > MAX_FRAME_BYTES)
        return chl_fail(error, CHL_INVALID,
                        "a block of %ld pulses of %ld bytes passes the limit of 4 GiB",
                        (long)samples->rows, (long)row_bytes);
    layout->out->length = pulses;
    layout->out->radar = &plan->scene->radar;
    layout->out->description = config->description;
    layout->out->grid = chl_echo_grid(&plan->scene->radar);
    layout->row_parameter_bytes = (size_t)model->radar.transmitters * chl_chirp_bytes(model);
    layout->parameter_bytes = (size_t)samples->rows * layout->row_parameter_bytes;
    return CHL_OK;
}

static void count_cost(const chl_simulation *plan, chl_layout *layout) {
    const chl_model *model = &plan->model;
    const double lines = (double)plan->block_pulses * model->channels;
    layout->operations = lines * operations_per_line(plan);
    layout->moved_bytes = lines * model->samples * (double)chl_type_bytes(model->type);
    layout->scratch_bytes = chl_line_scratch_bytes(model);
    layout->state_bytes =
        (size_t)plan->ground_scatterers * sizeof(chl_grain) +
        (size_t)model->patch_count * sizeof(chl_patch) +
        (size_t)(plan->gain_entries + plan->pulse_entries + chl_response_size(model)) *
            sizeof(chl_cf32);
}

static chl_status plan_simulation(const void *configured, const chl_port *in, void *planned,
                                  chl_layout *layout, chl_error *error) {
    (void)in;
    const chl_simulate_config *config = configured;
    const chl_scene *scene = config->scene;
    chl_simulation *plan = planned;
    CHL_TRY(check_sizes(scene, error));
    *plan = (chl_simulation){.scene = scene,
                             .model = chl_model_of(scene),
                             .gain_entries = chl_gain_entries(&scene->radar),
                             .pulse_entries = chl_pulse_entries(scene),
                             .ground_scatterers = chl_ground_scatterer_count(scene),
                             .unfused = config->unfused};
    plan->model.patch_count = (int32_t)chl_ground_patch_count(scene);
    plan->summary =
        (chl_simulate_summary){.accuracy_db = NAN,
                               .scatterers = plan->model.target_count +
                                             plan->model.body_point_count + plan->ground_scatterers,
                               .uv_per_count = 1 / (double)plan->model.counts_per_uv};
    CHL_TRY(choose_method(config, plan, error));
    plan->summary.pulse_operations = plan->model.channels * operations_per_line(plan);
    CHL_TRY(plan_frames(config, plan, layout, error));
    count_cost(plan, layout);
    return CHL_OK;
}

static void prepare(const void *planned, const chl_frame *in, chl_frame *out, void *parameters) {
    (void)in;
    const chl_simulation *plan = planned;
    const chl_scene *scene = plan->scene;
    chl_chirp *chirp = parameters;
    out->time_s = chl_pulse_time_s(&scene->radar, out->first_row);
    for (int64_t row = 0; row < out->fields[CHL_FIELD_SAMPLES].rows; row++)
        for (int64_t transmitter = 0; transmitter < scene->radar.transmitters; transmitter++) {
            const double turn_s =
                transmitter ? (double)transmitter * scene->radar.chirp_period_s : 0;
            *chirp =
                chl_chirp_at(scene, chl_pulse_time_s(&scene->radar, out->first_row + row) + turn_s);
            chirp->pulse = out->first_row + row;
            chl_people_at(scene, chirp->time_s, (chl_body_point *)(chirp + 1));
            chirp = (chl_chirp *)((char *)chirp + chl_chirp_bytes(&plan->model));
        }
}

static chl_status find_cuda(const chl_backend **backend, chl_error *error) {
    return chl_device_find_backend("chl_simulate_cuda", backend, error);
}

const chl_operator chl_simulate_operator = {
    CHL_OPERATOR("simulate"),
    CHL_SOURCE_PORTS,
    .summary = "make the echoes of a scene",
    .options = chl_simulate_options,
    .plan_bytes = sizeof(chl_simulation),
    .plan = plan_simulation,
    .prepare = prepare,
    .cpu = &chl_simulate_cpu,
    .cuda = find_cuda,
};
