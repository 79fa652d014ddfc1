/* The table stage: lists, such as points or tracks, to CSV or JSON Lines with a line for each item;
 * or a network's labelled scores, with a line for each row. */
#include "chirpline/lists.h"
#include "core/memory.h"
#include "core/text.h"
#include "device/context.h"
#include "io/csv_writer.h"
#include "jobs/infer_labels.h"
#include "jobs/stage_type.h"
#include "stream/graph.h"
#include "stream/port.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { LEADING = 2, MAX_COLUMNS = 64 }; /* frame and time_s come first */

typedef struct config {
    const char *output;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, output, PATH), ".csv, or JSON Lines as .jsonl, or as - on standard output",
     "FILE", .required = true},
    {0},
};

typedef struct table_plan {
    const char *path;
    bool json;
    chl_port in;
    const json_t *labels; /* NULL for lists */
    int count;
    chl_name names[MAX_COLUMNS];
    int places[MAX_COLUMNS]; /* in an item */
} table_plan;

typedef struct table {
    const table_plan *plan;
    chl_csv_column columns[LEADING + MAX_COLUMNS];
    chl_csv_writer writer;
    bool abandoned; /* by the reader of its pipe */
    int64_t next_row, frames, items;
} table;

static chl_status take_columns(const chl_port *in, table_plan *plan, chl_error *error) {
    const int named = chl_port_count(in->columns);
    if (named > MAX_COLUMNS || named > in->fields->columns)
        return chl_fail(error, CHL_INVALID,
                        "expected names for at most %d of an item's %ld numbers, found %d",
                        MAX_COLUMNS, (long)in->fields->columns, named);
    for (int place = 0; place < named; place++) {
        const chl_name name = chl_port_name(in->columns, place);
        if (!*name.text)
            continue;
        CHL_TRY(chl_check_name(name.text, error)); /* so that it needs no quoting */
        plan->names[plan->count] = name;
        plan->places[plan->count++] = place;
    }
    return CHL_OK;
}

static chl_status plan_table(const void *configured, const chl_port *in, void *planned,
                             chl_layout *layout, chl_error *error) {
    table_plan *plan = planned;
    const char *path = plan->path = ((const config *)configured)->output;
    plan->labels = chl_labels_of(in);
    if (!plan->labels && (in->fields[CHL_FIELD_COUNT].type != CHL_I32 ||
                          in->fields->type != CHL_F64 || !in->columns))
        return chl_fail(
            error, CHL_INVALID,
            "expected lists, such as points or tracks, or the scores of an infer stage with "
            "`labels`, one for each; `write` takes arrays");
    plan->json = !strcmp(path, "-") || chl_text_ends_with(path, ".jsonl") ||
                 chl_text_ends_with(path, ".ndjson");
    if (!plan->json && !chl_text_ends_with(path, ".csv") && strncmp(path, "/dev/", 5) != 0)
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected an output that ends in .csv or .jsonl, or - for JSON "
                        "Lines on standard output",
                        path);
    plan->in = *in;
    layout->state_bytes = sizeof(table);
    return plan->labels ? chl_labels_check_columns(plan->labels, error)
                        : take_columns(in, plan, error);
}

static int decimals_of(const char *name) {
    return chl_text_ends_with(name, "_db") ? 2 : chl_text_ends_with(name, "_deg") ? 3 : 6;
}

/* A run in real time may go on for days, so its lines appear as they come. */
static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    const table_plan *plan = planned;
    table *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->plan = plan;
    self->columns[0] = (chl_csv_column){"frame", 0};
    self->columns[1] = (chl_csv_column){"time_s", 9};
    for (int i = 0; i < plan->count; i++)
        self->columns[LEADING + i] =
            (chl_csv_column){plan->names[i].text, decimals_of(plan->names[i].text)};
    self->writer.json = plan->json;
    CHL_TRY(chl_csv_writer_open(&self->writer, plan->path, context->paced, self->columns,
                                plan->labels ? 0 : LEADING + plan->count, error));
    return plan->labels ? chl_labels_write_header(&self->writer, plan->labels, error) : CHL_OK;
}

static chl_status add_scores(table *self, const chl_frame *in, chl_error *error) {
    const chl_port *port = &self->plan->in;
    for (int64_t row = 0; row < chl_rows_of(in); row++, self->frames++, self->items++) {
        const int64_t number = in->first_row + row;
        const double time_s =
            port->grid.time_step_s > 0 ? chl_port_time_s(port, number) : in->time_s;
        CHL_TRY(chl_labels_write_line(&self->writer, self->plan->labels, number, time_s,
                                      chl_array_row(in->fields, row), error));
    }
    return CHL_OK;
}

static chl_status add_lines(table *self, const chl_frame *in, chl_error *error) {
    const table_plan *plan = self->plan;
    for (int64_t row = 0; row < chl_rows_of(in); row++) {
        double values[LEADING + MAX_COLUMNS] = {
            (double)(in->first_row + row), in->time_s + (double)row * plan->in.grid.time_step_s};
        const double *item = chl_list_items(in, row);
        const int64_t length = chl_list_length(in, row);
        for (int64_t i = 0; i < length; i++, item += in->fields->columns) {
            for (int column = 0; column < plan->count; column++)
                values[LEADING + column] = item[plan->places[column]];
            CHL_TRY(chl_csv_writer_add(&self->writer, values, error));
        }
        self->items += length;
        self->frames++;
    }
    return CHL_OK;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)out, (void)parameters;
    table *self = state;
    /* A link that takes the latest frame starts with zeros, and may give a frame twice. */
    if (self->abandoned || in->sequence < 0 || in->first_row < self->next_row)
        return CHL_OK;
    self->next_row = in->first_row + chl_rows_of(in);
    chl_status status =
        self->plan->labels ? add_scores(self, in, error) : add_lines(self, in, error);
    if (status == CHL_OK && self->writer.file.direct)
        status = chl_csv_writer_flush(&self->writer, error);
    if (status == CHL_OK || errno != EPIPE)
        return status;
    self->abandoned = true;
    chl_context_stop(context);
    return CHL_OK;
}

static chl_status commit(void *state, chl_error *error) {
    table *self = state;
    if (self->abandoned)
        return CHL_OK;
    CHL_TRY(chl_csv_writer_flush(&self->writer, error));
    return chl_atomic_file_commit(&self->writer.file, NULL, error);
}

static void report(void *state, chl_results *results) {
    const table *self = state;
    json_object_update_new(results->object,
                           json_pack("{s:o, s:I, s:I}", "output", chl_json_text(self->plan->path),
                                     "frames", (json_int_t)self->frames, "lines",
                                     (json_int_t)self->items));
}

static void destroy(void *state) {
    chl_atomic_file_close(&((table *)state)->writer.file);
    chl_free(state);
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .flush = commit, .report = report, .destroy = destroy};

static const chl_operator op = {
    CHL_OPERATOR("table"),
    CHL_SINK_PORTS,
    .summary = "write points, tracks, other lists or labelled scores, with a line for each",
    .blocking = true,
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(table_plan),
    .plan = plan_table,
    .cpu = &cpu,
};

const chl_stage_type chl_table_stage = {.op = &op};
