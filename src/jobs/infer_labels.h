/* The names of a network's outputs, as a JSON array of strings, and tables that have them. */
#ifndef CHL_JOBS_INFER_LABELS_H
#define CHL_JOBS_INFER_LABELS_H

#include "core/operator.h"
#include "core/table.h"
#include "io/csv_writer.h"

/* In a model's metadata, and in a port's description. */
#define CHL_KEY_LABELS "labels"

/* From "a, b", "[a, b]" or a JSON array. Release `*labels` even if this fails. */
chl_status chl_labels_parse(const char *text, json_t **labels, chl_error *error);

/* The labels of a port whose rows have a score for each, or NULL. */
const json_t *chl_labels_of(const chl_port *port);

/* Refuses labels that would pass for a table's other columns. */
chl_status chl_labels_check_columns(const json_t *labels, chl_error *error);

/* For a writer that was opened without columns. */
chl_status chl_labels_write_header(chl_csv_writer *writer, const json_t *labels, chl_error *error);

chl_status chl_labels_write_line(chl_csv_writer *writer, const json_t *labels, int64_t row,
                                 double time_s, const float *scores, chl_error *error);

#endif
