#include "io/csv_writer.h"

#include "core/text.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* A quoted name, a sign, 19 digits, a point, 12 decimals and the punctuation fit. */
enum { FIELD_BYTES = 88, MAX_TEXT = 4096 };

static char *put_digits(char *at, uint64_t number, int least) {
    char digits[20];
    int count = 0;
    for (; number || count < least; number /= 10)
        digits[count++] = (char)('0' + number % 10);
    while (count)
        *at++ = digits[--count];
    return at;
}

/* printf would follow the caller's locale, and take longer than making the echoes. */
static char *put_number(char *at, double value, int decimals) {
    static const double scales[] = {1,   1e1, 1e2, 1e3,  1e4,  1e5, 1e6,
                                    1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    if (isnan(value))
        return at;
    const double size = fabs(value);
    if (size >= 0x1p63)
        return stpcpy(at, value < 0 ? "-inf" : "inf");
    uint64_t whole = (uint64_t)size;
    uint64_t fraction = (uint64_t)llrint((size - (double)whole) * scales[decimals]);
    if (fraction == (uint64_t)scales[decimals]) {
        whole++;
        fraction = 0;
    }
    if (value < 0 && (whole || fraction))
        *at++ = '-';
    at = put_digits(at, whole, 1);
    if (!fraction)
        return at;
    *at++ = '.';
    at = put_digits(at, fraction, decimals);
    while (at[-1] == '0')
        at--;
    return at;
}

chl_status chl_csv_writer_open(chl_csv_writer *writer, const char *path, bool live,
                               const chl_csv_column *columns, int column_count, chl_error *error) {
    writer->columns = columns;
    writer->column_count = column_count;
    writer->buffer[0] = '\0';
    for (int i = 0; i < column_count && !writer->json; i++)
        chl_text_append(writer->buffer, sizeof writer->buffer, "%s%c", columns[i].name,
                        i + 1 < column_count ? ',' : '\n');
    writer->held = strlen(writer->buffer);
    CHL_TRY(live ? chl_atomic_file_open_live(&writer->file, path, error)
                 : chl_atomic_file_open(&writer->file, path, error));
    return chl_csv_writer_flush(writer, error);
}

static char *put_line(char *at, const chl_csv_column *columns, int count, bool json,
                      const double *values) {
    for (int i = 0; i < count; i++) {
        if (json)
            at = stpcpy(stpcpy(stpcpy(at, i ? "\"" : "{\""), columns[i].name), "\":");
        at = json && !(fabs(values[i]) < 0x1p63) ? stpcpy(at, "null")
                                                 : put_number(at, values[i], columns[i].decimals);
        at = stpcpy(at, i + 1 < count ? "," : json ? "}\n" : "\n");
    }
    return at;
}

char *chl_csv_line(char *at, const chl_csv_column *columns, int count, const double *values) {
    return put_line(at, columns, count, false, values);
}

chl_status chl_csv_writer_add(chl_csv_writer *writer, const double *values, chl_error *error) {
    if ((size_t)writer->column_count * FIELD_BYTES >= sizeof writer->buffer - writer->held)
        CHL_TRY(chl_csv_writer_flush(writer, error));
    const char *at = put_line(writer->buffer + writer->held, writer->columns, writer->column_count,
                              writer->json, values);
    writer->held = (size_t)(at - writer->buffer);
    return CHL_OK;
}

/* A spreadsheet would run text that starts like a formula, unless an apostrophe comes first. */
static char *put_text(char *at, const char *text, bool json) {
    double number;
    const bool formula =
        !json && *text && strchr("=+-@", *text) && !chl_text_to_real(text, &number);
    const bool quoted = json || formula || strpbrk(text, ",;\"");
    at = stpcpy(at, formula ? "\"'" : quoted ? "\"" : "");
    for (size_t i = 0; text[i] && i < MAX_TEXT; i++) {
        if (text[i] == '"' || (json && text[i] == '\\'))
            *at++ = json ? '\\' : '"';
        *at++ = text[i];
    }
    return stpcpy(at, quoted ? "\"" : "");
}

/* Makes room for a field, and gives the place of its value. Only a line that is longer than the
 * buffer goes out in parts. */
static chl_status begin_field(chl_csv_writer *writer, const char *name, char **at,
                              chl_error *error) {
    const size_t most = sizeof writer->buffer - 4 * MAX_TEXT - FIELD_BYTES;
    if (writer->begun > most) {
        writer->held += writer->begun;
        writer->begun = 0;
    }
    const size_t whole = writer->held;
    if (whole + writer->begun > most) {
        CHL_TRY(chl_csv_writer_flush(writer, error));
        memmove(writer->buffer, writer->buffer + whole, writer->begun);
    }
    *at = stpcpy(writer->buffer + writer->held + writer->begun, writer->in_line ? ","
                                                                : writer->json  ? "{"
                                                                                : "");
    if (writer->json)
        *at = stpcpy(put_text(*at, name, true), ":");
    writer->in_line = true;
    return CHL_OK;
}

chl_status chl_csv_writer_number(chl_csv_writer *writer, const char *name, double value,
                                 int decimals, chl_error *error) {
    char *at;
    CHL_TRY(begin_field(writer, name, &at, error));
    at = writer->json && !(fabs(value) < 0x1p63) ? stpcpy(at, "null")
                                                 : put_number(at, value, decimals);
    writer->begun = (size_t)(at - writer->buffer) - writer->held;
    return CHL_OK;
}

chl_status chl_csv_writer_text(chl_csv_writer *writer, const char *name, const char *text,
                               chl_error *error) {
    char *at;
    CHL_TRY(begin_field(writer, name, &at, error));
    at = text ? put_text(at, text, writer->json) : stpcpy(at, writer->json ? "null" : "");
    writer->begun = (size_t)(at - writer->buffer) - writer->held;
    return CHL_OK;
}

void chl_csv_writer_end_line(chl_csv_writer *writer) {
    const char *at =
        stpcpy(writer->buffer + writer->held + writer->begun, writer->json ? "}\n" : "\n");
    writer->held = (size_t)(at - writer->buffer);
    writer->begun = 0;
    writer->in_line = false;
}

chl_status chl_csv_writer_flush(chl_csv_writer *writer, chl_error *error) {
    const size_t size = writer->held;
    writer->held = 0;
    return chl_atomic_file_write(&writer->file, writer->buffer, size, error);
}
