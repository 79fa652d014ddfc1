/* The infer stage: a network's output for each row of a stream, or for each window of rows. */
#include "core/memory.h"
#include "core/text.h"
#include "jobs/infer_labels.h"
#include "jobs/infer_model.h"
#include "jobs/infer_shelf.h"
#include "jobs/stage_type.h"
#include "nn/infer_backend.h"
#include "nn/infer_items.h"
#include "stream/port.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct config {
    const char *model, *shape, *output_name, *labels;
    int64_t hop;
    double scale, offset;
    chl_nn_precision precision;
    chl_shelved_model *shelved;
    chl_nn_shape declared; /* the model's input, or `shape` */
    json_t *names;         /* the labels, or NULL */
    json_t *description;   /* for the output port, which planning fills */
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, model, PATH), "the network, as an ONNX file with one input", "FILE",
     .required = true},
    {CHL_OPTION(config, hop, INTEGER),
     "rows from one input to the next; by default those of an input, so that none overlap", "N",
     .min = 1, .max = 1 << 30},
    {CHL_OPTION(config, shape, TEXT),
     "of one input, such as 1,1,64,128, where the model and the rows leave a size open", "SIZES"},
    {CHL_OPTION(config, scale, REAL), "the network gets each value times this", .fallback = "1",
     .min = -1e30, .max = 1e30},
    {CHL_OPTION(config, offset, REAL), "plus this", .fallback = "0", .min = -1e30, .max = 1e30},
    {CHL_OPTION(config, labels, TEXT),
     "a name for each number of the output; by default the model's metadata `labels`", "A,B,..."},
    {CHL_OPTION(config, output_name, TEXT), CHL_INFER_OUTPUT_HELP, "TENSOR"},
    {CHL_OPTION(config, precision, CHOICE), CHL_INFER_PRECISION_HELP, .choices = CHL_NN_PRECISIONS,
     .fallback = "fp32"},
    {0},
};

static chl_status read_labels(config *self, const chl_options *given, chl_report *report,
                              chl_error *error) {
    if (self->labels) {
        const chl_status status = chl_labels_parse(self->labels, &self->names, error);
        return status == CHL_INVALID ? chl_setting_blame(chl_options_find(given, "labels"), error)
                                     : status;
    }
    const char *own = chl_nn_model_metadata(&self->shelved->model, CHL_KEY_LABELS);
    chl_error reason;
    const chl_status status =
        own && !self->output_name ? chl_labels_parse(own, &self->names, &reason) : CHL_OK;
    if (status == CHL_INVALID) {
        chl_warn(report, "%.400s: its labels are not used: %s", self->model, reason.message);
        json_decref(self->names);
        self->names = NULL;
    }
    return status == CHL_FAILED ? chl_fail(error, status, "%s", reason.message) : CHL_OK;
}

static chl_status open_stage(const chl_options *given, chl_report *report, void *opened,
                             chl_error *error) {
    config *self = opened;
    CHL_TRY(chl_table_bind(options, given, self, error));
    CHL_TRY(chl_shelf_open(self->model, &self->shelved, error));
    const chl_nn_model *model = &self->shelved->model;
    if (model->input_count != 1)
        return chl_fail(error, CHL_INVALID, "%.400s: expected a model with one input, found %d",
                        self->model, model->input_count);
    self->declared = model->inputs[0].shape;
    if (self->shape && chl_infer_shape_parse(self->shape, &self->declared, error) != CHL_OK)
        return chl_setting_blame(chl_options_find(given, "shape"), error);
    if (!(self->description = json_object()))
        return chl_fail(error, CHL_FAILED, "out of memory");
    return read_labels(self, given, report, error);
}

static void close_stage(void *opened) {
    config *self = opened;
    json_decref(self->names);
    json_decref(self->description);
    chl_shelf_close(self->shelved);
}

/* Sizes that the model leaves open come from the row, if it alone fills them. */
static chl_status settle_shape(const config *self, const chl_array *row, chl_nn_shape *shape,
                               chl_error *error) {
    *shape = self->declared;
    if (shape->rank > 0 && shape->sizes[0] < 0)
        shape->sizes[0] = 1;
    if (shape->rank >= 0 && chl_nn_shape_is_within_limit(shape))
        return CHL_OK;
    const chl_nn_shape own = row->channels > 1 ? (chl_nn_shape){2, {row->channels, row->columns}}
                                               : (chl_nn_shape){1, {row->columns}};
    if (shape->rank >= 0 && chl_nn_shape_fit(&own, &self->declared, shape) &&
        chl_nn_shape_is_within_limit(shape))
        return CHL_OK;
    return chl_fail(error, CHL_INVALID,
                    "it takes %s, which rows of %" PRId64 " x %" PRId64
                    " do not settle; give all the sizes of one input as `shape`",
                    self->declared.rank < 0 ? "any shape"
                                            : chl_nn_shape_spell(&self->declared).text,
                    row->channels, row->columns);
}

/* How many rows make one input, or 0. A row must be the last axes, and its channels must not cut an
 * axis unless it is flat. At most one axis before them counts the rows. */
static int64_t rows_in(const chl_nn_shape *shape, const chl_array *row) {
    int64_t span = 1, rows = 1;
    int axis = shape->rank, row_axes = 0;
    bool aligned = row->columns == 1;
    while (axis > 0 && span < row->channels * row->columns) {
        span *= shape->sizes[--axis];
        row_axes += shape->sizes[axis] > 1;
        aligned |= span == row->columns;
    }
    for (; axis > 0 && (rows == 1 || shape->sizes[axis - 1] == 1); axis--)
        rows *= shape->sizes[axis - 1];
    return span == row->channels * row->columns && (aligned || row_axes == 1) && !axis ? rows : 0;
}

static chl_status choose_window(const config *self, const chl_port *in, chl_nn_shape *shape,
                                int64_t *window, chl_error *error) {
    const chl_array *row = &in->fields[CHL_FIELD_SAMPLES];
    CHL_TRY(settle_shape(self, row, shape, error));
    char sizes[48] = "";
    if (row->channels > 1)
        chl_text_append(sizes, sizeof sizes, "%" PRId64 ", ", row->channels);
    chl_text_append(sizes, sizeof sizes, "%" PRId64, row->columns);
    if (!(*window = rows_in(shape, row)))
        return chl_fail(error, CHL_INVALID,
                        "it takes %s, but each row is [%s]; apart from sizes of 1, expected an "
                        "input of [%s] for one row, or [T, %s] for a window of T rows",
                        chl_nn_shape_spell(shape).text, sizes, sizes, sizes);
    if (*window > in->length)
        return chl_fail(error, CHL_INVALID,
                        "its input %s takes %" PRId64 " rows, but the whole stream has %" PRId64,
                        chl_nn_shape_spell(shape).text, *window, in->length);
    return CHL_OK;
}

static chl_status plan_network(const config *self, const chl_port *in, chl_infer_plan *plan,
                               chl_error *error) {
    chl_network_request request = {.output = self->output_name};
    CHL_TRY(choose_window(self, in, &request.input, &plan->window, error));
    plan->hop = plan->window == 1 && self->hop <= 1 ? 0 : self->hop ? self->hop : plan->window;
    CHL_TRY(chl_shelf_compile(self->shelved, &request, plan->hop ? 1 : chl_capacity_of(in),
                              &plan->network, error));
    plan->batch = chl_nn_shape_count(&plan->network->input) / chl_nn_shape_count(&request.input);
    const int64_t outputs = chl_nn_shape_count(&plan->network->output) / plan->batch;
    if (!outputs)
        return chl_fail(error, CHL_INVALID, "its output %s is empty",
                        chl_nn_shape_spell(&plan->network->output).text);
    if ((int64_t)json_array_size(self->names) == outputs)
        plan->labels = self->names;
    else if (self->labels)
        return chl_fail(error, CHL_INVALID,
                        "expected a label for each of its %" PRId64 " outputs, found %zu", outputs,
                        json_array_size(self->names));
    else if (self->names)
        plan->warning = "the model's labels are not used, since they are not one for each output";
    return CHL_OK;
}

/* The output's last size that is not 1 gives the columns. A window has the time of its middle. */
static chl_port output_port(const chl_infer_plan *plan, const chl_port *in) {
    const chl_nn_shape *shape = &plan->network->output;
    const int64_t count = chl_nn_shape_count(shape) / plan->batch;
    int64_t columns = 1;
    for (int axis = shape->rank - 1; axis >= 0 && columns == 1; axis--)
        columns = axis ? shape->sizes[axis] : count;
    chl_port out = {.fields = {{NULL, CHL_F32, chl_capacity_of(in), count / columns, columns, 0}},
                    .length = in->length,
                    .grid = {in->grid.first_time_s, in->grid.time_step_s, 0, 0},
                    .radar = chl_port_pauses(in) && !plan->hop ? in->radar : NULL};
    if (!plan->hop)
        return out;
    chl_port unpaced = *in;
    unpaced.pace_s = 0;
    out.fields->rows = 1;
    out.length =
        in->length == CHL_ENDLESS ? CHL_ENDLESS : (in->length - plan->window) / plan->hop + 1;
    out.grid.first_time_s = (chl_port_time_s(in, 0) + chl_port_time_s(in, plan->window - 1)) / 2;
    out.grid.time_step_s = (double)plan->hop * chl_port_row_s(&unpaced);
    return out;
}

static void count_costs(const chl_infer_plan *plan, const chl_port *in, chl_layout *layout) {
    const chl_network *network = plan->network;
    const double runs = (double)chl_ceil_div(chl_capacity_of(layout->out), plan->batch);
    const double inputs = (double)chl_nn_shape_count(&network->input);
    const double outputs = (double)chl_nn_shape_count(&network->output);
    const double copied = inputs * (double)(chl_type_bytes(in->fields->type) + sizeof(float)) +
                          outputs * 2 * sizeof(float);
    layout->operations = runs * (network->operations + 2 * inputs);
    layout->moved_bytes = runs * (network->bytes + copied);
    layout->state_bytes = chl_nn_state_bytes(network) + (size_t)(inputs + outputs) * sizeof(float);
    layout->scratch_bytes = chl_nn_scratch_bytes(network);
    layout->parameter_bytes = sizeof(bool);
}

static chl_status plan_infer(const void *configured, const chl_port *in, void *planned,
                             chl_layout *layout, chl_error *error) {
    const config *self = configured;
    chl_infer_plan *plan = planned;
    const chl_type type = in->fields->type;
    if (in->fields[CHL_FIELD_COUNT].type || (type != CHL_F32 && type != CHL_U8))
        return chl_fail(
            error, CHL_INVALID,
            "expected rows of f32 or u8, such as doppler and spectrogram give, found %s",
            in->fields[CHL_FIELD_COUNT].type ? "lists" : chl_type_name(type));
    *plan = (chl_infer_plan){
        .precision = self->precision, .scale = (float)self->scale, .offset = (float)self->offset};
    const chl_status status = plan_network(self, in, plan, error);
    if (status != CHL_OK) {
        chl_error_prefix(error, "%.400s", self->model);
        return status;
    }
    *layout->out = output_port(plan, in);
    layout->out->description = self->description;
    layout->region =
        (chl_region){plan->hop, .after = plan->hop ? chl_max(plan->window - plan->hop, 0) : 0};
    layout->decimates = plan->hop;
    count_costs(plan, in, layout);
    if (json_object_update_new(
            self->description,
            json_pack("{s:o, s:I, s:I, s:O*}", "model", chl_json_text(self->model), "window_rows",
                      (json_int_t)plan->window, "hop_rows", (json_int_t)chl_max(plan->hop, 1),
                      CHL_KEY_LABELS, plan->labels ? self->names : NULL)))
        return chl_fail(error, CHL_FAILED, "out of memory");
    return CHL_OK;
}

/* A window that the stream's end cuts short gives no row. */
static void prepare(const void *planned, const chl_frame *in, chl_frame *out, void *parameters) {
    const chl_infer_plan *plan = planned;
    *(bool *)parameters = in->gap;
    if (!plan->hop)
        return;
    out->fields[CHL_FIELD_SAMPLES].rows = chl_rows_of(in) >= plan->window;
    out->first_row = in->sequence;
    if (!chl_rows_of(out) && in->length != CHL_ENDLESS)
        out->first_row =
            in->length < plan->window ? 0 : (in->length - plan->window) / plan->hop + 1;
}

static uint64_t checksum(const void *opened) {
    return ((const config *)opened)->shelved->checksum;
}

static const chl_options *data_files(const void *opened) {
    return &((const config *)opened)->shelved->model.data_files;
}

static const chl_operator op = {
    CHL_OPERATOR("infer"),
    CHL_FILTER_PORTS,
    .summary = "run a neural network on each row, or on each window of rows",
    .stateless = true,
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(chl_infer_plan),
    .plan = plan_infer,
    .prepare = prepare,
    .cpu = &chl_infer_backend,
    .cuda = chl_infer_find_cuda,
};

const chl_stage_type chl_infer_stage = {.op = &op,
                                        .open = open_stage,
                                        .close = close_stage,
                                        .inputs = data_files,
                                        .checksum = checksum};
