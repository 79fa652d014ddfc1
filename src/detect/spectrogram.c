#include "detect/spectrogram.h"

#include "core/memory.h"
#include "detect/doppler_cpu.h"

#include <inttypes.h>
#include <string.h>

enum { USUAL_SEGMENT = 128, MAX_ROWS_PER_FRAME = 65536 };

#define OPTION(name, kind) CHL_OPTION(chl_spectrogram_config, spectrogram_##name, kind)

const chl_option chl_spectrogram_options[] = {
    {OPTION(segment, INTEGER),
     "pulses or loops in each transform; by default 128, or a frame if the radar pauses", "N",
     .min = 1, .max = CHL_MAX_DOPPLER_BINS},
    {OPTION(overlap, REAL), "the fraction of a segment that the next one shares",
     .fallback = "0.75", .min = 0, .max = 0.999},
    {OPTION(bins, INTEGER), "the FFT's length; by default the segment's, and more is padding", "N",
     .min = 1, .max = CHL_MAX_DOPPLER_BINS},
    {OPTION(window, TEXT), "weighting across a segment", CHL_WINDOW_SYNTAX, .fallback = "hann"},
    {OPTION(canceller, CHOICE), "remove what stands still during a segment",
     .choices = CHL_CANCELLERS, .fallback = "none"},
    {OPTION(min_range_m, REAL), "leave out nearer ranges", "m"},
    {OPTION(max_range_m, REAL), "leave out farther ranges", "m"},
    {0},
};

/* Rows are evenly spaced in time, and repeat in cycles: the frames of a radar that pauses, or else
 * single hops. Row j of a cycle starts at the pulse nearest to j * hop. Only the first `filled`
 * rows end before the pause, and the others are zeros. */
typedef struct timing {
    int64_t segment;
    int64_t pulses, rows, filled; /* of a cycle */
    double hop;
    bool pauses;
} timing;

typedef struct spectrogram_plan {
    chl_doppler_plan transform;
    timing timing;
    int64_t first_column; /* of the gate, which has the spectrum's `ranges` */
    int64_t width;        /* the gates of all channels side by side, in whole strips */
    int64_t room;         /* pulses that are held: a frame, and the start of a segment before it */
} spectrogram_plan;

static int64_t offset_in_cycle(const timing *self, int64_t row) {
    return llround((double)row * self->hop);
}

/* The first pulse of a row's segment, or -1 for a row in a pause. */
static int64_t segment_start(const timing *self, int64_t row) {
    if (row % self->rows >= self->filled)
        return -1;
    return row / self->rows * self->pulses + offset_in_cycle(self, row % self->rows);
}

/* How many rows the stream's first `pulses` complete. A pause comes with its frame's last pulse. */
static int64_t rows_after(const timing *self, int64_t pulses) {
    if (!self->pauses)
        return pulses < self->segment ? 0 : (pulses - self->segment) / self->pulses + 1;
    int64_t done = 0;
    while (done < self->filled &&
           offset_in_cycle(self, done) + self->segment <= pulses % self->pulses)
        done++;
    return pulses / self->pulses * self->rows + done;
}

static bool pauses(const chl_radar *radar) {
    return radar->frame_period_s * radar->prf_hz > (double)radar->loops * (1 + 1e-6);
}

static chl_status choose_segment(const chl_spectrogram_config *config, const chl_port *in,
                                 int64_t *segment, chl_error *error) {
    const int64_t unbroken = pauses(in->radar) ? in->radar->loops : CHL_ENDLESS;
    *segment = config->spectrogram_segment;
    if (!*segment)
        *segment = chl_clamp(in->length, 1, pauses(in->radar) ? unbroken : USUAL_SEGMENT);
    if (*segment > unbroken)
        return chl_fail(error, CHL_INVALID,
                        "spectrogram_segment: expected at most the %" PRId64
                        " loops between the radar's pauses, found %" PRId64,
                        unbroken, *segment);
    if (*segment > in->length)
        return chl_fail(error, CHL_INVALID,
                        "spectrogram_segment: expected at most the stream's %" PRId64
                        " pulses, found %" PRId64,
                        in->length, *segment);
    return CHL_OK;
}

static chl_status plan_timing(const chl_radar *radar, int64_t segment, double overlap, timing *self,
                              chl_error *error) {
    const int64_t hop = chl_max(llround((double)segment * (1 - overlap)), 1);
    *self = (timing){.segment = segment, .pulses = hop, .rows = 1, .filled = 1, .hop = (double)hop};
    if (!pauses(radar))
        return CHL_OK;
    const double period = radar->frame_period_s * radar->prf_hz; /* in pulses */
    const double rows = segment + hop > radar->loops ? 1 : ceil(period / (double)hop - 1e-6);
    if (rows > MAX_ROWS_PER_FRAME)
        return chl_fail(error, CHL_INVALID,
                        "expected at most %d rows for a frame and its pause, found %.0f; raise "
                        "spectrogram_segment or lower spectrogram_overlap",
                        MAX_ROWS_PER_FRAME, rows);
    self->pauses = true;
    self->pulses = radar->loops;
    self->rows = (int64_t)rows;
    self->hop = period / rows;
    while (self->filled < self->rows &&
           offset_in_cycle(self, self->filled) + segment <= radar->loops)
        self->filled++;
    return CHL_OK;
}

/* Each limit takes in the bin that it lies in. */
static chl_status plan_gate(const chl_spectrogram_config *config, const chl_port *in,
                            spectrogram_plan *plan, chl_error *error) {
    chl_spectrum *spectrum = &plan->transform.spectrum;
    const double near_m = config->spectrogram_min_range_m, far_m = config->spectrogram_max_range_m;
    const double first_m = in->grid.first_range_m - in->radar->range_bias_m;
    const double step_m = in->grid.range_step_m, end = (double)(spectrum->ranges - 1);
    const double first = fmax(round((near_m - first_m) / step_m), 0);
    const double last = fmin(round((far_m - first_m) / step_m), end);
    if (near_m > far_m)
        return chl_fail(error, CHL_INVALID,
                        "spectrogram_max_range_m: expected at least spectrogram_min_range_m = %g, "
                        "found %g",
                        near_m, far_m);
    if (first > last)
        return chl_fail(error, CHL_INVALID,
                        "spectrogram_%s_range_m: expected a gate that meets the profiles' %g to %g "
                        "m, found %g",
                        last < 0 ? "max" : "min", first_m, first_m + end * step_m,
                        last < 0 ? far_m : near_m);
    plan->first_column = (int64_t)first;
    spectrum->ranges = (int64_t)(last - first) + 1;
    plan->width =
        chl_ceil_div(spectrum->channels * spectrum->ranges, CHL_STRIP_COLUMNS) * CHL_STRIP_COLUMNS;
    return CHL_OK;
}

static size_t held_bytes(const spectrogram_plan *plan) {
    return (size_t)(plan->room * plan->width) * sizeof(chl_cf32);
}

static void lay_out(const chl_port *in, const spectrogram_plan *plan, chl_layout *layout) {
    const chl_spectrum *spectrum = &plan->transform.spectrum;
    const timing *time = &plan->timing;
    const int64_t cycles = chl_ceil_div(chl_capacity_of(in), time->pulses);
    *layout->out =
        (chl_port){.fields = {chl_array_view(NULL, CHL_F32, cycles * time->rows, spectrum->bins)},
                   .length = in->length == CHL_ENDLESS ? CHL_ENDLESS : rows_after(time, in->length),
                   .grid = {.first_time_s = in->grid.first_time_s +
                                            chl_frame_middle_s(in->radar, time->segment),
                            .time_step_s = time->hop / in->radar->prf_hz},
                   .radar = in->radar,
                   .description = in->description,
                   .content = CHL_CONTENT_SPECTROGRAM,
                   .spectrum = spectrum};
    const double transforms = (double)(cycles * time->filled) * (double)plan->width;
    layout->operations = transforms * chl_doppler_operations(&plan->transform);
    layout->moved_bytes =
        2 * (double)held_bytes(plan) + transforms * (double)time->segment * sizeof(chl_cf32);
    layout->state_bytes = held_bytes(plan) + chl_doppler_table_bytes(&plan->transform);
    layout->scratch_bytes = chl_doppler_scratch_bytes(&plan->transform) +
                            (size_t)spectrum->bins * CHL_STRIP_COLUMNS * sizeof(float);
}

static chl_status plan_spectrogram(const void *configured, const chl_port *in, void *planned,
                                   chl_layout *layout, chl_error *error) {
    const chl_spectrogram_config *config = configured;
    spectrogram_plan *plan = planned;
    chl_doppler_choice choice = {.bins = config->spectrogram_bins,
                                 .canceller = config->spectrogram_canceller,
                                 .window = config->spectrogram_window,
                                 .prefix = "spectrogram"};
    CHL_TRY(chl_doppler_check_profiles(in, error));
    CHL_TRY(choose_segment(config, in, &choice.loops, error));
    CHL_TRY(chl_doppler_plan_transform(in, &choice, &plan->transform, error));
    CHL_TRY(
        plan_timing(in->radar, choice.loops, config->spectrogram_overlap, &plan->timing, error));
    CHL_TRY(plan_gate(config, in, plan, error));
    plan->room = choice.loops - 1 + chl_capacity_of(in);
    lay_out(in, plan, layout);
    if (!config->description)
        return CHL_OK;
    layout->out->description = config->description;
    chl_spectrogram_config settled = *config;
    settled.spectrogram_segment = choice.loops;
    settled.spectrogram_bins = plan->transform.spectrum.bins;
    json_t *used = json_object();
    chl_table_to_json(chl_spectrogram_options, &settled, used);
    return chl_doppler_describe(in, used, config->description, error);
}

static void prepare(const void *plan, const chl_frame *in, chl_frame *out, void *parameters) {
    (void)parameters;
    const timing *time = &((const spectrogram_plan *)plan)->timing;
    out->first_row = rows_after(time, in->first_row);
    out->fields[CHL_FIELD_SAMPLES].rows =
        rows_after(time, in->first_row + chl_rows_of(in)) - out->first_row;
}

/* A segment may straddle frames, so the gate's latest pulses wait in the instance. */
typedef struct analyser {
    const spectrogram_plan *plan;
    chl_doppler_transform transform;
    chl_cf32 *held;     /* [room][width]; what rounds the width up stays zero */
    int64_t first, end; /* the pulses of the stream that it holds */
} analyser;

typedef struct frame_job {
    const analyser *self;
    const chl_frame *out;
} frame_job;

static void hold(analyser *self, const chl_frame *in) {
    const spectrogram_plan *plan = self->plan;
    const chl_array *profiles = &in->fields[CHL_FIELD_SAMPLES];
    const int64_t ranges = plan->transform.spectrum.ranges, width = plan->width;
    const int64_t held = self->end - self->first;
    const int64_t kept = in->first_row == self->end ? chl_min(held, plan->timing.segment - 1) : 0;
    memmove(self->held, self->held + (held - kept) * width,
            (size_t)(kept * width) * sizeof(chl_cf32));
    for (int64_t row = 0; row < profiles->rows; row++) {
        const chl_cf32 *gate = (const chl_cf32 *)chl_array_row(profiles, row) + plan->first_column;
        for (int64_t channel = 0; channel < profiles->channels; channel++)
            memcpy(self->held + (kept + row) * width + channel * ranges,
                   gate + channel * profiles->columns, (size_t)ranges * sizeof *gate);
    }
    self->first = in->first_row - kept;
    self->end = in->first_row + profiles->rows;
}

/* All the held columns are summed, so each strip of them can pass for a channel of a narrow map. */
static void analyse_row(const void *shared, int64_t row, void *scratch) {
    const frame_job *job = shared;
    const analyser *self = job->self;
    const spectrogram_plan *plan = self->plan;
    const int64_t bins = plan->transform.spectrum.bins;
    const int64_t start = segment_start(&plan->timing, job->out->first_row + row);
    float *powers = chl_array_row(&job->out->fields[CHL_FIELD_SAMPLES], row);
    memset(powers, 0, (size_t)bins * sizeof *powers);
    if (start < self->first) /* in a pause, or begun in a frame that was dropped */
        return;
    const chl_doppler_strip strip = {.first = self->held + (start - self->first) * plan->width,
                                     .row_bytes = plan->width * (int64_t)sizeof(chl_cf32),
                                     .channel_step = CHL_STRIP_COLUMNS,
                                     .channels = plan->width / CHL_STRIP_COLUMNS,
                                     .columns = CHL_STRIP_COLUMNS};
    float *map = scratch;
    self->transform.passes->map(&self->transform, &strip, map, CHL_STRIP_COLUMNS,
                                map + bins * CHL_STRIP_COLUMNS);
    for (int64_t index = 0; index < bins; index++)
        for (int column = 0; column < CHL_STRIP_COLUMNS; column++)
            powers[index] += map[index * CHL_STRIP_COLUMNS + column];
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)parameters, (void)error;
    hold(state, in);
    chl_parallel_for(context, chl_rows_of(out), analyse_row, &(frame_job){state, out});
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    analyser *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->plan = planned;
    self->held = chl_alloc(1, held_bytes(self->plan), error);
    if (!self->held)
        return CHL_FAILED;
    return chl_doppler_transform_create(&self->plan->transform, &self->transform, error);
}

static void reset(void *state) {
    analyser *self = state;
    self->first = self->end = 0;
}

static void destroy(void *state) {
    analyser *self = state;
    chl_doppler_transform_destroy(&self->transform);
    chl_free(self->held);
    chl_free(self);
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .reset = reset, .destroy = destroy};

const chl_operator chl_spectrogram_operator = {
    CHL_OPERATOR("spectrogram"),
    CHL_FILTER_PORTS,
    .summary = "micro-Doppler: the power at each velocity over time, from range profiles",
    .options = chl_spectrogram_options,
    .config_bytes = sizeof(chl_spectrogram_config),
    .plan_bytes = sizeof(spectrogram_plan),
    .plan = plan_spectrogram,
    .prepare = prepare,
    .cpu = &cpu,
};
