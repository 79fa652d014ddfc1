/* The write stage: a stream of any length to an array or a picture, with its sidecar; or a
 * camera's frames to numbered PNG files. */
#include "core/memory.h"
#include "core/numeric.h"
#include "core/text.h"
#include "detect/spectrum.h"
#include "device/context.h"
#include "dsp/description.h"
#include "io/canvas.h"
#include "io/numbered.h"
#include "io/writer.h"
#include "jobs/stage_type.h"
#include "radar/acquisition.h"
#include "stream/port.h"

#include <string.h>
#include <unistd.h>

#define ZEROS_BYTES (256 * CHL_KIB)

typedef struct config {
    const char *output;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, output, PATH),
     ".npy, or - for that on standard output; .tif or .png for one channel of cf32; .nitf for a "
     "focused image as SICD; a pattern such as cam%04d.png for a camera's pictures",
     "FILE", .required = true},
    {0},
};

typedef struct write_plan {
    const char *path;
    chl_port in;
    chl_array zeros;         /* the shape of the rows that stand in for dropped ones */
    bool pictures, numbered; /* a camera's; and each to a file of its own */
} write_plan;

typedef struct sink {
    const write_plan *plan;
    chl_writer *writer;
    chl_array zeros;
    int64_t rows, dropped_rows;
} sink;

/* Adds what the stages before have said. Returns 0, or -1 without memory. */
static int describe_port(const chl_port *in, json_t *sidecar) {
    int failed =
        in->description ? json_object_update_missing(sidecar, (json_t *)in->description) : 0;
    const bool focused = json_object_get(in->description, "detected") ||
                         json_object_get(in->description, "first_x_m");
    if (focused && in->acquisition && in->acquisition->path.count)
        failed |= json_object_set_new(sidecar, CHL_KEY_ACQUISITION,
                                      chl_acquisition_to_json(in->acquisition));
    return failed;
}

static chl_status check_image(const write_plan *plan, chl_error *error) {
    json_t *description = json_object();
    const chl_status status = !description || describe_port(&plan->in, description)
                                  ? chl_fail(error, CHL_FAILED, "out of memory")
                                  : chl_writer_check_image(plan->path, description, error);
    json_decref(description);
    return status;
}

static chl_status plan_write(const void *configured, const chl_port *in, void *planned,
                             chl_layout *layout, chl_error *error) {
    write_plan *plan = planned;
    *plan = (write_plan){((const config *)configured)->output, *in, in->fields[CHL_FIELD_SAMPLES],
                         .pictures = chl_port_has_pictures(in)};
    if (in->fields[CHL_FIELD_COUNT].type)
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected rows of one length, found lists; `table` takes those",
                        plan->path);
    if (in->content && !in->spectrum)
        plan->in.content = CHL_CONTENT_SAMPLES; /* a user's own, whose axes are not known */
    if (plan->pictures && chl_text_ends_with(plan->path, ".png")) {
        plan->numbered = true;
        return CHL_OK;
    }
    if (plan->pictures && strcmp(plan->path, "-") != 0 && !chl_text_ends_with(plan->path, ".npy"))
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected .npy for a camera's pictures, or a pattern such as "
                        "cam%%04d.png",
                        plan->path);
    if (plan->pictures) { /* so that the colours can be an axis */
        plan->zeros.channels *= plan->zeros.columns / 3;
        plan->zeros.columns = 3;
    }
    CHL_TRY(chl_writer_check_stream(plan->path, &plan->zeros, error));
    CHL_TRY(check_image(plan, error));
    plan->zeros.row_bytes = (int64_t)chl_array_used_row_bytes(&plan->zeros);
    plan->zeros.rows = chl_max((int64_t)ZEROS_BYTES / plan->zeros.row_bytes, 1);
    layout->state_bytes = CHL_WRITER_BYTES + (size_t)(plan->zeros.rows * plan->zeros.row_bytes);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    const write_plan *plan = planned;
    sink *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->plan = plan;
    if (plan->numbered)
        return CHL_OK;
    self->zeros = plan->zeros;
    self->zeros.data = chl_alloc((size_t)plan->zeros.rows, (size_t)plan->zeros.row_bytes, error);
    if (!self->zeros.data)
        return CHL_FAILED;
    if (plan->in.fields[CHL_FIELD_GAIN].type)
        chl_context_warnf(context, "%.400s gets the samples without their pulses' gains",
                          plan->path);
    CHL_TRY(chl_writer_open_stream(plan->path, &plan->zeros, &self->writer, error));
    chl_writer_split_rows(self->writer, chl_description_image_rows(plan->in.description));
    if (plan->pictures)
        chl_writer_split_channels(self->writer, plan->in.fields->channels);
    const chl_spectrum *spectrum = plan->in.spectrum;
    if (plan->in.content == CHL_CONTENT_CUBE)
        chl_writer_split_channels(self->writer, spectrum->bins);
    if (plan->in.content == CHL_CONTENT_MAP)
        chl_writer_split_channels(self->writer, spectrum->maps > 1 ? spectrum->maps : -1);
    return CHL_OK;
}

/* A frame that was dropped leaves its number out. */
static chl_status write_numbered(sink *self, const chl_frame *in, chl_error *error) {
    self->dropped_rows += in->first_row - self->rows;
    self->rows = in->first_row;
    for (int64_t row = 0; row < chl_rows_of(in); row++, self->rows++) {
        const chl_canvas canvas = {(int)(in->fields->columns / 3), (int)in->fields->channels,
                                   chl_array_row(in->fields, row)};
        CHL_TRY(
            chl_canvas_write(&canvas, chl_numbered_name(self->plan->path, self->rows).text, error));
    }
    return CHL_OK;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)out, (void)parameters;
    sink *self = state;
    chl_array samples = in->fields[CHL_FIELD_SAMPLES];
    /* A link that takes the latest frame starts with zeros, and may give a frame twice. */
    if (in->sequence < 0 || in->first_row < self->rows)
        return CHL_OK;
    if (self->plan->numbered)
        return write_numbered(self, in, error);
    while (self->rows < in->first_row) {
        const chl_array zeros =
            chl_array_rows(&self->zeros, 0, chl_min(self->zeros.rows, in->first_row - self->rows));
        CHL_TRY(chl_writer_append(self->writer, &zeros, error));
        self->rows += zeros.rows;
        self->dropped_rows += zeros.rows;
    }
    if (self->plan->pictures) {
        samples.channels = self->zeros.channels;
        samples.columns = self->zeros.columns;
    }
    self->rows += samples.rows;
    return chl_writer_append(self->writer, &samples, error);
}

/* The sidecar's `valid`, now that the rows are known. */
static json_t *describe_valid(const json_t *description, int64_t rows, int64_t columns) {
    json_int_t valid[4];
    for (size_t axis = 0; axis < 4; axis += 2) {
        const int64_t length = axis ? columns : rows;
        valid[axis] = chl_clamp(chl_description_margin(description, axis), 0, length);
        valid[axis + 1] =
            chl_clamp(length - chl_description_margin(description, axis + 1), valid[axis], length);
    }
    return json_pack("[I,I,I,I]", valid[0], valid[1], valid[2], valid[3]);
}

/* All of these return 0, or -1 without memory. */
static int describe_axis(json_t *sidecar, const char *first_key, double first, const char *step_key,
                         double step) {
    if (!(step > 0))
        return 0;
    return json_object_update_new(sidecar,
                                  json_pack("{s:f, s:f}", first_key, first, step_key, step));
}

static int describe_image(const sink *self, json_t *sidecar) {
    const chl_port *in = &self->plan->in;
    const chl_grid *grid = &in->grid;
    const int64_t columns = self->zeros.columns;
    int failed = json_object_update_new(
        sidecar, json_pack("{s:I, s:I, s:I}", "rows", (json_int_t)self->rows, "channels",
                           (json_int_t)self->zeros.channels, "columns", (json_int_t)columns));
    failed |= describe_axis(sidecar, "first_time_s", grid->first_time_s, "time_step_s",
                            grid->time_step_s);
    failed |= describe_axis(sidecar, "first_range_m", grid->first_range_m, "range_step_m",
                            grid->range_step_m);
    if (json_object_get(in->description, CHL_KEY_MARGINS))
        failed |= json_object_set_new(sidecar, "valid",
                                      describe_valid(in->description, self->rows, columns));
    return failed;
}

static int describe_spectra(const sink *self, json_t *sidecar) {
    const chl_port *in = &self->plan->in;
    const chl_spectrum *spectrum = in->spectrum;
    const bool ranged = in->content != CHL_CONTENT_SPECTROGRAM;
    const bool cube = in->content == CHL_CONTENT_CUBE;
    const int64_t zero = spectrum->bins / 2;
    const double step = spectrum->velocity_step_m_per_s;
    json_t *axes = json_pack("[s, s*, s, s*, s*]", "time",
                             ranged && !cube && spectrum->maps > 1 ? "channel" : NULL, "velocity",
                             cube ? "channel" : NULL, ranged ? "range" : NULL);
    int failed = json_object_update_new(
        sidecar, json_pack("{s:s, s:o, s:I, s:f, s:f}", "content",
                           cube     ? "cube"
                           : ranged ? "map"
                                    : "spectrogram",
                           "axes", axes, "rows", (json_int_t)self->rows, "first_velocity_m_per_s",
                           (double)-zero * step, "velocity_step_m_per_s", step));
    failed |= describe_axis(sidecar, "first_time_s", in->grid.first_time_s, "time_step_s",
                            in->grid.time_step_s);
    failed |= describe_axis(sidecar, "first_range_m", in->grid.first_range_m, "range_step_m",
                            ranged ? in->grid.range_step_m : 0);
    return failed;
}

static int describe_pictures(const sink *self, json_t *sidecar) {
    const chl_grid *grid = &self->plan->in.grid;
    const int failed = json_object_update_new(
        sidecar, json_pack("{s:s, s:[s,s,s,s], s:I}", "content", "pictures", "axes", "time", "line",
                           "pixel", "colour", "rows", (json_int_t)self->rows));
    return failed | describe_axis(sidecar, "first_time_s", grid->first_time_s, "time_step_s",
                                  grid->time_step_s);
}

static int describe_echoes(const sink *self, json_t *sidecar) {
    return json_object_update_new(sidecar,
                                  json_pack("{s:I, s:I, s:I}", "pulses", (json_int_t)self->rows,
                                            "channels", (json_int_t)self->zeros.channels, "samples",
                                            (json_int_t)self->zeros.columns));
}

static chl_status commit(void *state, chl_error *error) {
    sink *self = state;
    const chl_port *in = &self->plan->in;
    if (!self->rows || self->plan->numbered)
        return CHL_OK;
    const bool raw = in->radar && chl_type_is_complex(self->zeros.type) &&
                     !json_is_true(json_object_get(in->description, CHL_KEY_COMPRESSED));
    json_t *sidecar = json_object();
    const chl_sidecar_kind kind = in->content ? CHL_SIDECAR_SPECTRA
                                  : raw       ? CHL_SIDECAR_ECHOES
                                              : CHL_SIDECAR_IMAGE;
    int failed = self->plan->pictures ? describe_pictures(self, sidecar)
                 : in->content        ? describe_spectra(self, sidecar)
                 : raw                ? describe_echoes(self, sidecar)
                                      : describe_image(self, sidecar);
    failed |= json_object_set_new(sidecar, "dropped_rows", json_integer(self->dropped_rows));
    failed |= describe_port(in, sidecar);
    json_object_del(sidecar, CHL_KEY_MARGINS);
    const chl_status status =
        failed ? chl_fail(error, CHL_FAILED, "%.400s: out of memory", self->plan->path)
               : chl_writer_commit_as(self->writer, kind, sidecar, error);
    json_decref(sidecar);
    return status;
}

static void report(void *state, chl_results *results) {
    const sink *self = state;
    if (self->rows)
        json_object_set_new(results->object, "output", chl_json_text(self->plan->path));
    else
        chl_warn(results->report, "%.400s is not written, since no rows came", self->plan->path);
    const chl_path next = chl_numbered_name(self->plan->path, self->rows);
    if (self->plan->numbered && !access(next.text, F_OK))
        chl_warn(results->report, "%.400s is left from an earlier, longer run", next.text);
    json_object_update_new(results->object,
                           json_pack("{s:I, s:I}", "rows", (json_int_t)self->rows, "dropped_rows",
                                     (json_int_t)self->dropped_rows));
}

static void destroy(void *state) {
    sink *self = state;
    chl_writer_close(self->writer);
    chl_free(self->zeros.data);
    chl_free(self);
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .flush = commit, .report = report, .destroy = destroy};

static const chl_operator writer = {
    CHL_OPERATOR("write"),
    CHL_SINK_PORTS,
    .summary = "write an image or any array, which appears when the stream ends",
    .blocking = true,
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(write_plan),
    .plan = plan_write,
    .cpu = &cpu,
};

const chl_stage_type chl_write_stage = {.op = &writer};
