#include "jobs/infer_labels.h"

#include "core/memory.h"
#include "core/text.h"
#include "nn/infer_rows.h"

#include <string.h>

enum { MAX_LABELS = 1 << 16, MAX_LABEL_BYTES = 255, TIME_DECIMALS = 9, SCORE_DECIMALS = 7 };

#define BLANKS " \t\r\n"
#define QUOTES "\"'"

static const char *const leading[] = {"frame", "time_s", "label"};

static const char *label_at(const json_t *labels, size_t index) {
    return json_string_value(json_array_get(labels, index));
}

static void trim(const char **start, const char **end) {
    while (*start < *end && strchr(BLANKS, **start))
        ++*start;
    while (*start < *end && strchr(BLANKS, (*end)[-1]))
        --*end;
}

/* `seen` has those so far as its keys. */
static chl_status add_label(json_t *labels, json_t *seen, const char *start, const char *end,
                            chl_error *error) {
    trim(&start, &end);
    const size_t number = json_array_size(labels) + 1, length = (size_t)(end - start);
    if (number > MAX_LABELS)
        return chl_fail(error, CHL_INVALID, "expected at most %d labels", MAX_LABELS);
    if (!length || length > MAX_LABEL_BYTES)
        return chl_fail(error, CHL_INVALID, "expected 1 to %d bytes in label %zu, found %zu",
                        MAX_LABEL_BYTES, number, length);
    char label[MAX_LABEL_BYTES + 1] = "";
    memcpy(label, start, length);
    if (strpbrk(label, "\r\n"))
        return chl_fail(error, CHL_INVALID, "expected one line in label %zu, found several",
                        number);
    chl_text_make_printable(label);
    if (json_object_get(seen, label))
        return chl_fail(error, CHL_INVALID, "expected labels that differ, found \"%s\" twice",
                        label);
    if (json_object_set_new(seen, label, json_null()) ||
        json_array_append_new(labels, json_string(label)))
        return chl_fail(error, CHL_FAILED, "out of memory");
    return CHL_OK;
}

/* The separator after a label, or `end`. One within quotes does not count. */
static const char *find_end(const char *at, const char *end, char separator) {
    while (at < end && *at != separator && strchr(BLANKS, *at))
        at++;
    const char *closing =
        at < end && strchr(QUOTES, *at) ? memchr(at + 1, *at, (size_t)(end - at - 1)) : NULL;
    at = closing ? closing : at;
    while (at < end && *at != separator)
        at++;
    return at;
}

static chl_status add_labels(json_t *labels, json_t *seen, const char *text, const json_t *list,
                             chl_error *error) {
    if (label_at(list, 0)) {
        for (size_t i = 0; i < json_array_size(list); i++) {
            const char *label = label_at(list, i) ? label_at(list, i) : "";
            CHL_TRY(add_label(labels, seen, label, label + strlen(label), error));
        }
        return CHL_OK;
    }
    const char *end = text + strlen(text);
    trim(&text, &end);
    if (end - text > 1 && *text == '[' && end[-1] == ']') {
        text++, end--;
        trim(&text, &end);
    }
    const char *separator = ",;\n\r\t"; /* the first of these that it has */
    while (separator[1] && !memchr(text, *separator, (size_t)(end - text)))
        separator++;
    do {
        const char *start = text, *stop = find_end(text, end, *separator);
        text = stop + 1;
        trim(&start, &stop);
        const bool quoted = stop - start > 1 && strchr(QUOTES, *start) && stop[-1] == *start;
        CHL_TRY(add_label(labels, seen, start + quoted, stop - quoted, error));
    } while (text < end);
    return CHL_OK;
}

chl_status chl_labels_parse(const char *text, json_t **labels, chl_error *error) {
    text += strncmp(text, "\xEF\xBB\xBF", 3) ? 0 : 3; /* a byte order mark */
    json_t *list = json_loads(text, 0, NULL), *seen = json_object();
    const chl_status status = add_labels(*labels = json_array(), seen, text, list, error);
    json_decref(list);
    json_decref(seen);
    return status;
}

const json_t *chl_labels_of(const chl_port *port) {
    const json_t *labels = json_object_get(port->description, CHL_KEY_LABELS);
    const chl_array *scores = &port->fields[CHL_FIELD_SAMPLES];
    bool fits = scores->type == CHL_F32 &&
                (int64_t)json_array_size(labels) == scores->channels * scores->columns;
    for (size_t i = 0; i < json_array_size(labels); i++)
        fits &= label_at(labels, i) != NULL;
    return fits ? labels : NULL;
}

chl_status chl_labels_check_columns(const json_t *labels, chl_error *error) {
    for (size_t i = 0; i < json_array_size(labels); i++)
        for (size_t column = 0; column < CHL_COUNT(leading); column++)
            if (!strcmp(label_at(labels, i), leading[column]))
                return chl_fail(error, CHL_INVALID,
                                "the table has a column \"%s\" of its own; rename that label with "
                                "the infer stage's `labels`",
                                leading[column]);
    return CHL_OK;
}

chl_status chl_labels_write_header(chl_csv_writer *writer, const json_t *labels, chl_error *error) {
    if (writer->json)
        return CHL_OK;
    for (size_t i = 0; i < CHL_COUNT(leading); i++)
        CHL_TRY(chl_csv_writer_text(writer, leading[i], leading[i], error));
    for (size_t i = 0; i < json_array_size(labels); i++)
        CHL_TRY(chl_csv_writer_text(writer, label_at(labels, i), label_at(labels, i), error));
    chl_csv_writer_end_line(writer);
    return chl_csv_writer_flush(writer, error);
}

chl_status chl_labels_write_line(chl_csv_writer *writer, const json_t *labels, int64_t row,
                                 double time_s, const float *scores, chl_error *error) {
    const int64_t winner = chl_infer_winner(scores, (int64_t)json_array_size(labels));
    CHL_TRY(chl_csv_writer_number(writer, leading[0], (double)row, 0, error));
    CHL_TRY(chl_csv_writer_number(writer, leading[1], time_s, TIME_DECIMALS, error));
    CHL_TRY(chl_csv_writer_text(writer, leading[2],
                                winner < 0 ? NULL : label_at(labels, (size_t)winner), error));
    for (size_t i = 0; i < json_array_size(labels); i++)
        CHL_TRY(
            chl_csv_writer_number(writer, label_at(labels, i), scores[i], SCORE_DECIMALS, error));
    chl_csv_writer_end_line(writer);
    return CHL_OK;
}
