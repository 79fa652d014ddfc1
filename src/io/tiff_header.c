/* The header of an uncompressed complex float TIFF, so that the rows stream to the file and libtiff
 * need not be loaded. Its directory precedes the rows if their number is known, and else follows.
 */
#include "core/numeric.h"
#include "io/file.h"
#include "io/output.h"

#include <stdbool.h>
#include <string.h>

enum { SHORT = 3, LONG = 4, LONG8 = 16 };
enum { FIELDS = 11, DIRECTORY_BYTES = 240 /* rounded up */ };
enum { STRIP_BYTES = 1 << 16, MAX_STRIPS = 1 << 16 };

typedef struct encoder {
    unsigned char bytes[4096];
    int64_t used;
    int64_t word; /* the bytes of an offset or count: 4, or 8 in BigTIFF */
} encoder;

static void put(encoder *self, int64_t value, int64_t bytes) {
    memcpy(self->bytes + self->used, &value, (size_t)bytes);
    self->used += bytes;
}

/* `value` is the value itself if `count` is 1, and otherwise the offset of the values. */
static void put_field(encoder *self, int tag, int type, int64_t count, int64_t value) {
    put(self, tag, 2);
    put(self, type, 2);
    put(self, count, self->word);
    put(self, value, self->word);
}

/* Writes first, first + step and so on, but `last` in the last place. */
static chl_status write_table(int file, encoder *self, int64_t count, int64_t first, int64_t step,
                              int64_t last, chl_error *error) {
    for (int64_t i = 0; i < count;) {
        for (self->used = 0; i < count && self->used < (int64_t)sizeof self->bytes; i++)
            put(self, i + 1 < count ? first + i * step : last, self->word);
        CHL_TRY(chl_file_put(file, self->bytes, (size_t)self->used, error));
    }
    return CHL_OK;
}

static int64_t bytes_of(int64_t rows, int64_t columns) {
    return rows * columns * (int64_t)sizeof(chl_cf32);
}

static int64_t strip_rows_of(int64_t rows, int64_t columns) {
    return chl_clamp(STRIP_BYTES / bytes_of(1, columns), chl_ceil_div(rows, MAX_STRIPS), rows);
}

static bool is_big(int64_t rows, int64_t columns) {
    const int64_t strips = chl_ceil_div(rows, strip_rows_of(rows, columns));
    return CHL_TIFF_LEAD_BYTES + DIRECTORY_BYTES + 8 * strips + bytes_of(rows, columns) >
           UINT32_MAX;
}

static chl_status write_lead(int file, bool big, int64_t directory_at, chl_error *error) {
    encoder self = {.word = big ? 8 : 4};
    put(&self, 'I' << 8 | 'I', 2);
    put(&self, big ? 43 : 42, 2);
    if (big)
        put(&self, 8, 4); /* the size of an offset */
    put(&self, directory_at, self.word);
    return chl_file_put(file, self.bytes, CHL_TIFF_LEAD_BYTES, error);
}

/* The directory, and its tables of strips. */
static chl_status write_directory(int file, int64_t rows, int64_t columns, bool after_rows,
                                  chl_error *error) {
    const int64_t image_bytes = bytes_of(rows, columns), strip_rows = strip_rows_of(rows, columns);
    const int64_t strips = chl_ceil_div(rows, strip_rows);
    const int64_t strip_bytes = bytes_of(strip_rows, columns);
    const int64_t last_strip = (strips - 1) * strip_bytes;
    const bool big = is_big(rows, columns);
    encoder self = {.word = big ? 8 : 4};
    const int64_t offsets_at =
        CHL_TIFF_LEAD_BYTES + (after_rows ? image_bytes : 0) + DIRECTORY_BYTES;
    const int64_t sizes_at = offsets_at + strips * self.word;
    const int64_t image_at = after_rows ? CHL_TIFF_LEAD_BYTES : sizes_at + strips * self.word;
    const int word_type = big ? LONG8 : LONG;

    put(&self, FIELDS, big ? 8 : 2);
    put_field(&self, 256, LONG, 1, columns); /* ImageWidth */
    put_field(&self, 257, LONG, 1, rows);    /* ImageLength */
    put_field(&self, 258, SHORT, 1, 64);     /* BitsPerSample */
    put_field(&self, 259, SHORT, 1, 1);      /* Compression: none */
    put_field(&self, 262, SHORT, 1, 1);      /* PhotometricInterpretation: zero is black */
    put_field(&self, 273, word_type, strips, strips > 1 ? offsets_at : image_at); /* offsets */
    put_field(&self, 277, SHORT, 1, 1);         /* SamplesPerPixel */
    put_field(&self, 278, LONG, 1, strip_rows); /* RowsPerStrip */
    put_field(&self, 279, word_type, strips, strips > 1 ? sizes_at : image_bytes); /* sizes */
    put_field(&self, 284, SHORT, 1, 1); /* PlanarConfiguration: interleaved */
    put_field(&self, 339, SHORT, 1, 6); /* SampleFormat: complex float */
    /* The zeros that follow say that there is no other directory. */
    CHL_TRY(chl_file_put(file, self.bytes, DIRECTORY_BYTES, error));
    CHL_TRY(write_table(file, &self, strips, image_at, strip_bytes, image_at + last_strip, error));
    return write_table(file, &self, strips, strip_bytes, 0, image_bytes - last_strip, error);
}

chl_status chl_tiff_write_header(int file, int64_t rows, int64_t columns, chl_error *error) {
    CHL_TRY(write_lead(file, is_big(rows, columns), CHL_TIFF_LEAD_BYTES, error));
    return write_directory(file, rows, columns, false, error);
}

chl_status chl_tiff_write_lead(int file, int64_t rows, int64_t columns, chl_error *error) {
    return write_lead(file, is_big(rows, columns), CHL_TIFF_LEAD_BYTES + bytes_of(rows, columns),
                      error);
}

chl_status chl_tiff_write_trailer(int file, int64_t rows, int64_t columns, chl_error *error) {
    return write_directory(file, rows, columns, true, error);
}
