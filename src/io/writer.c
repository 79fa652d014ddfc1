#include "io/writer.h"

#include "core/memory.h"
#include "core/text.h"
#include "io/atomic_file.h"
#include "io/file.h"
#include "io/layout.h"
#include "io/output.h"
#include "io/sidecar.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef enum image_format { NPY, TIFF, PNG } image_format;

struct chl_writer {
    chl_atomic_file image, sidecar;
    char sidecar_path[PATH_MAX + 8]; /* empty for standard output */
    int64_t rows, columns, rows_done;
    chl_png *png; /* NULL for the other formats */
};

static chl_status find_format(const char *path, image_format *format, chl_error *error) {
    if (!strcmp(path, "-") && isatty(STDOUT_FILENO))
        return chl_fail(error, CHL_INVALID,
                        "standard output is a terminal; redirect it, or name a file");
    if (!strcmp(path, "-") || chl_text_ends_with(path, ".npy"))
        *format = NPY;
    else if (chl_text_ends_with(path, ".tif") || chl_text_ends_with(path, ".tiff"))
        *format = TIFF;
    else if (chl_text_ends_with(path, ".png"))
        *format = PNG;
    else
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected an output that ends in .npy, .tif, .tiff or .png, or - "
                        "for standard output",
                        path);
    return CHL_OK;
}

chl_status chl_writer_check(const char *path, chl_error *error) {
    image_format format;
    CHL_TRY(find_format(path, &format, error));
    if (!strcmp(path, "-"))
        return CHL_OK;
    char sidecar_path[PATH_MAX + 8];
    snprintf(sidecar_path, sizeof sidecar_path, "%s.json", path);
    CHL_TRY(chl_atomic_file_check(path, error));
    return chl_atomic_file_check(sidecar_path, error);
}

static chl_status blame(const chl_writer *self, chl_status status, chl_error *error) {
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", self->image.path);
    return status;
}

static chl_status begin(chl_writer *self, image_format format, chl_error *error) {
    if (format == PNG)
        return chl_png_create(self->rows, self->columns, &self->png, error);
    if (format == TIFF)
        return chl_tiff_write_header(self->image.descriptor, self->rows, self->columns, error);
    const chl_array whole = chl_array_view(NULL, CHL_CF32, self->rows, self->columns);
    return chl_npy_write_header(self->image.descriptor, &whole, error);
}

chl_status chl_writer_open(const char *path, int64_t rows, int64_t columns, chl_writer **writer,
                           chl_error *error) {
    *writer = NULL;
    image_format format;
    CHL_TRY(find_format(path, &format, error));
    if (rows < 1 || columns < 1 || rows > CHL_MAX_LENGTH || columns > CHL_MAX_LENGTH ||
        rows * columns >= (int64_t)1 << 57)
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected 1 to %" PRId64
                        " rows and columns, and under 2^60 bytes; found %" PRId64 " x %" PRId64,
                        path, CHL_MAX_LENGTH, rows, columns);
    chl_writer *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->rows = rows;
    self->columns = columns;
    if (strcmp(path, "-") != 0)
        snprintf(self->sidecar_path, sizeof self->sidecar_path, "%s.json", path);
    chl_status status = chl_atomic_file_open(&self->image, path, error);
    if (status == CHL_OK)
        status = blame(self, begin(self, format, error), error);
    if (status == CHL_OK)
        *writer = self;
    else
        chl_writer_close(self);
    return status;
}

static chl_status append(chl_writer *self, const chl_array *rows, chl_error *error) {
    if (rows->type != CHL_CF32 || rows->channels != 1 || rows->columns != self->columns ||
        rows->rows < 0 || rows->rows > self->rows - self->rows_done)
        return chl_fail(error, CHL_INVALID,
                        "expected up to %" PRId64 " more rows of %" PRId64
                        " cf32 samples, found %" PRId64 " x %" PRId64,
                        self->rows - self->rows_done, self->columns, rows->rows, rows->columns);
    for (int64_t row = 0; row < rows->rows; row++) {
        const int64_t column = chl_find_not_finite(chl_array_row(rows, row), rows->columns);
        if (column >= 0)
            return chl_fail(error, CHL_INVALID,
                            "the image has a NaN or infinity at row %" PRId64 ", column %" PRId64
                            "; are the input's values or gains too large for float32?",
                            self->rows_done + row, column);
    }
    const size_t bytes = chl_array_used_row_bytes(rows);
    if (self->png)
        CHL_TRY(chl_png_append(self->png, rows, error));
    else if (rows->row_bytes == (int64_t)bytes)
        CHL_TRY(
            chl_file_put(self->image.descriptor, rows->data, bytes * (size_t)rows->rows, error));
    else
        for (int64_t row = 0; row < rows->rows; row++)
            CHL_TRY(chl_file_put(self->image.descriptor, chl_array_row(rows, row), bytes, error));
    self->rows_done += rows->rows;
    return CHL_OK;
}

chl_status chl_writer_append(chl_writer *writer, const chl_array *rows, chl_error *error) {
    return blame(writer, append(writer, rows, error), error);
}

chl_status chl_writer_commit(chl_writer *writer, const json_t *description, chl_error *error) {
    if (writer->rows_done != writer->rows)
        return chl_fail(error, CHL_FAILED, "%.400s: expected %" PRId64 " rows, received %" PRId64,
                        writer->image.path, writer->rows, writer->rows_done);
    if (writer->png)
        CHL_TRY(blame(writer, chl_png_write(writer->png, writer->image.descriptor, error), error));
    const bool described = description && writer->sidecar_path[0];
    if (described)
        CHL_TRY(chl_sidecar_write(&writer->sidecar, writer->sidecar_path, CHL_SIDECAR_IMAGE,
                                  description, error));
    CHL_TRY(chl_atomic_file_commit(&writer->image, described ? &writer->sidecar : NULL, error));
    if (!described && writer->sidecar_path[0])
        unlink(writer->sidecar_path); /* an earlier one would describe the wrong image */
    return CHL_OK;
}

void chl_writer_close(chl_writer *writer) {
    if (!writer)
        return;
    chl_png_destroy(writer->png);
    chl_atomic_file_close(&writer->image);
    chl_atomic_file_close(&writer->sidecar);
    chl_free(writer);
}
