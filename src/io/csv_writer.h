/* Writes a table of numbers as CSV or as JSON Lines, with a decimal point whatever the locale. */
#ifndef CHL_IO_CSV_WRITER_H
#define CHL_IO_CSV_WRITER_H

#include "io/atomic_file.h"

typedef struct chl_csv_column {
    const char *name; /* of at most 40 characters, which need no quoting */
    int decimals;     /* at most 12; zeros at the end are left out */
} chl_csv_column;

/* All zeros is a closed one. Flush it, and then commit and close `file`. */
typedef struct chl_csv_writer {
    chl_atomic_file file;
    bool json; /* an object on each line, and no header; set it before opening */
    const chl_csv_column *columns;
    int column_count;
    size_t held;
    size_t begun; /* bytes after those, of a line that is being added field by field */
    bool in_line;
    char buffer[1 << 16]; /* whole lines only, so that a live file ends with one */
} chl_csv_writer;

/* Starts with the names of the columns, of which there are at most 100. A `live` file appears as
 * it is flushed; any other, when it is committed. */
chl_status chl_csv_writer_open(chl_csv_writer *writer, const char *path, bool live,
                               const chl_csv_column *columns, int column_count, chl_error *error);

/* Adds a line with a value for each column. NAN leaves its field empty, or null. */
chl_status chl_csv_writer_add(chl_csv_writer *writer, const double *values, chl_error *error);

/* For a writer without columns: adds the next field of a line. Its name and its text may be any
 * printable UTF-8 of up to 4 KiB, and NULL is an empty text. */
chl_status chl_csv_writer_number(chl_csv_writer *writer, const char *name, double value,
                                 int decimals, chl_error *error);
chl_status chl_csv_writer_text(chl_csv_writer *writer, const char *name, const char *text,
                               chl_error *error);
void chl_csv_writer_end_line(chl_csv_writer *writer);

chl_status chl_csv_writer_flush(chl_csv_writer *writer, chl_error *error);

/* Puts the same line of CSV in memory, and returns its end. It needs this room for each column. */
enum { CHL_CSV_NUMBER_BYTES = 35 };
char *chl_csv_line(char *at, const chl_csv_column *columns, int count, const double *values);

#endif
