/* An 8-bit grey picture of an image's magnitude. Rows wait in a temporary file, as 16-bit levels,
 * until the histogram is complete. */
#include "core/memory.h"
#include "core/numeric.h"
#include "io/file.h"
#include "io/output.h"
#include "io/stretch.h"

#include <png.h>
#include <zlib.h>

enum { BUFFER_LEVELS = 1 << 16 };

struct chl_png {
    int64_t rows, columns;
    int spill;
    int64_t spilled; /* levels in that file */
    int64_t counts[CHL_LEVELS];
    uint8_t greys[CHL_LEVELS];
    uint16_t levels[BUFFER_LEVELS];
    int64_t waiting; /* in `levels`, to be spilled */

    /* For libpng's callbacks. */
    int file;
    chl_status status;
    chl_error *error;

    uint8_t row[];
};

chl_status chl_png_create(int64_t columns, chl_png **png, chl_error *error) {
    if (!(*png = chl_alloc(sizeof **png + (size_t)columns, 1, error)))
        return CHL_FAILED;
    (*png)->columns = columns;
    return chl_scratch_open(&(*png)->spill, error);
}

static chl_status spill(chl_png *self, chl_error *error) {
    for (int64_t i = 0; i < self->waiting; i++)
        self->counts[self->levels[i]]++;
    CHL_TRY(chl_scratch_write_at(self->spill, self->spilled * (int64_t)sizeof *self->levels,
                                 self->levels, (size_t)self->waiting * sizeof *self->levels,
                                 error));
    self->spilled += self->waiting;
    self->waiting = 0;
    return CHL_OK;
}

chl_status chl_png_append(chl_png *png, const chl_array *rows, chl_error *error) {
    for (int64_t row = 0; row < rows->rows; row++) {
        const chl_cf32 *samples = chl_array_row(rows, row);
        for (int64_t done = 0; done < png->columns;) {
            const int64_t count = chl_min(png->columns - done, BUFFER_LEVELS - png->waiting);
            chl_stretch_levels(samples + done, png->levels + png->waiting, count);
            done += count;
            png->waiting += count;
            if (png->waiting == BUFFER_LEVELS)
                CHL_TRY(spill(png, error));
        }
    }
    png->rows += rows->rows;
    return CHL_OK;
}

static void on_error(png_structp encoder, const char *message) {
    chl_png *self = png_get_error_ptr(encoder);
    if (self->status == CHL_OK)
        self->status = chl_fail(self->error, CHL_FAILED, "cannot encode the picture: %s", message);
    png_longjmp(encoder, 1);
}

static void on_warning(png_structp encoder, const char *message) {
    (void)encoder, (void)message;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libpng sets the type
static void on_bytes(png_structp encoder, png_bytep bytes, size_t size) {
    chl_png *self = png_get_io_ptr(encoder);
    self->status = chl_file_put(self->file, bytes, size, self->error);
    if (self->status != CHL_OK)
        png_error(encoder, "");
}

static void on_flush(png_structp encoder) {
    (void)encoder;
}

static void *allocate(png_structp encoder, png_alloc_size_t size) {
    (void)encoder;
    return chl_alloc(size, 1, NULL);
}

static void release(png_structp encoder, void *memory) {
    (void)encoder;
    chl_free(memory);
}

static chl_status encode_rows(chl_png *self, png_structp encoder, chl_error *error) {
    int64_t column = 0;
    for (int64_t first = 0; first < self->spilled; first += BUFFER_LEVELS) {
        const int64_t count = chl_min(BUFFER_LEVELS, self->spilled - first);
        CHL_TRY(chl_file_read_at(self->spill, first * (int64_t)sizeof *self->levels, self->levels,
                                 (size_t)count * sizeof *self->levels, error));
        for (int64_t i = 0; i < count; i++) {
            self->row[column++] = self->greys[self->levels[i]];
            if (column == self->columns) {
                png_write_row(encoder, self->row);
                column = 0;
            }
        }
    }
    return CHL_OK;
}

static chl_status encode(chl_png *self, png_structp encoder, png_infop info, chl_error *error) {
    if (setjmp(png_jmpbuf(encoder)))
        return self->status;
    png_set_write_fn(encoder, self, on_bytes, on_flush);
    png_set_user_limits(encoder, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* a million by default */
    /* Speckle neither repeats nor follows from its neighbours, so filters and the search for
     * matches only cost time. Runs remain, for black backgrounds. */
    png_set_filter(encoder, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
    png_set_compression_strategy(encoder, Z_RLE);
    png_set_compression_buffer_size(encoder, 64 * CHL_KIB);
    png_set_IHDR(encoder, info, (png_uint_32)self->columns, (png_uint_32)self->rows, 8,
                 PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_BASE,
                 PNG_FILTER_TYPE_BASE);
    png_write_info(encoder, info);
    CHL_TRY(encode_rows(self, encoder, error));
    png_write_end(encoder, info);
    return CHL_OK;
}

chl_status chl_png_write(chl_png *png, int file, chl_error *error) {
    CHL_TRY(spill(png, error));
    chl_stretch_greys(png->counts, png->greys);
    png->file = file;
    png->error = error;
    png_structp encoder = png_create_write_struct_2(PNG_LIBPNG_VER_STRING, png, on_error,
                                                    on_warning, NULL, allocate, release);
    png_infop info = encoder ? png_create_info_struct(encoder) : NULL;
    const chl_status status =
        info ? encode(png, encoder, info, error) : chl_fail(error, CHL_FAILED, "out of memory");
    png_destroy_write_struct(&encoder, &info);
    return status;
}

void chl_png_destroy(chl_png *png) {
    if (png)
        chl_file_close(&png->spill);
    chl_free(png);
}
