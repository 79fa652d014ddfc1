#include "io/picture.h"

#include "core/memory.h"
#include "io/file.h"

#include <inttypes.h>
#include <math.h>
#include <png.h>
#include <stdbool.h>

enum { SIGNATURE_BYTES = 8, PIXEL_BYTES = 8 }; /* every kind is expanded to 16-bit RGBA */

typedef struct decoding {
    int file;
    int64_t offset, max_pixels;
    chl_picture *picture;
    const chl_rgb_picture *colours; /* if not NULL, the pixels go there in place of the greys */
    uint8_t *row;

    /* For libpng's callbacks. */
    chl_status status;
    chl_error *error;
} decoding;

static void on_error(png_structp decoder, const char *message) {
    decoding *self = png_get_error_ptr(decoder);
    if (self->status == CHL_OK)
        self->status = chl_fail(self->error, CHL_INVALID, "a damaged PNG: %s", message);
    png_longjmp(decoder, 1);
}

static void on_warning(png_structp decoder, const char *message) {
    (void)decoder, (void)message;
}

static void on_bytes(png_structp decoder, png_bytep bytes, size_t size) {
    decoding *self = png_get_io_ptr(decoder);
    if (self->status == CHL_OK)
        self->status = chl_file_read_at(self->file, self->offset, bytes, size, self->error);
    self->offset += (int64_t)size;
    if (self->status != CHL_OK)
        png_error(decoder, "");
}

static void *allocate(png_structp decoder, png_alloc_size_t size) {
    decoding *self = png_get_mem_ptr(decoder);
    void *memory = chl_alloc(size, 1, self->error);
    if (!memory)
        self->status = CHL_FAILED;
    return memory;
}

static void release(png_structp decoder, void *memory) {
    (void)decoder;
    chl_free(memory);
}

/* The weights are those of ITU-R BT.601. */
static float grey_of(const uint8_t *pixel) {
    double parts[4];
    for (int i = 0; i < 4; i++, pixel += 2)
        parts[i] = (pixel[0] << 8 | pixel[1]) / 65535.0;
    return (float)((0.299 * parts[0] + 0.587 * parts[1] + 0.114 * parts[2]) * parts[3]);
}

static void put_colours(const uint8_t *pixel, uint8_t *rgb) {
    const double opacity = (pixel[6] << 8 | pixel[7]) / 65535.0;
    for (int i = 0; i < 3; i++, pixel += 2)
        rgb[i] = (uint8_t)lrint((pixel[0] << 8 | pixel[1]) * opacity / 257);
}

/* Each pass of an interlaced file is a smaller picture, whose pixels are spread out here. */
static void read_pass(decoding *self, png_structp decoder, int pass, bool interlaced) {
    const chl_picture *picture = self->picture;
    const int64_t first_row = interlaced ? PNG_PASS_START_ROW(pass) : 0;
    const int64_t first_column = interlaced ? PNG_PASS_START_COL(pass) : 0;
    const int64_t row_step = interlaced ? PNG_PASS_ROW_OFFSET(pass) : 1;
    const int64_t column_step = interlaced ? PNG_PASS_COL_OFFSET(pass) : 1;
    if (first_column >= picture->columns)
        return;
    for (int64_t row = first_row; row < picture->rows; row += row_step) {
        png_read_row(decoder, self->row, NULL);
        const uint8_t *pixel = self->row;
        for (int64_t column = first_column; column < picture->columns; column += column_step) {
            const int64_t place = row * picture->columns + column;
            if (self->colours)
                put_colours(pixel, self->colours->rgb + 3 * place);
            else
                picture->greys[place] = grey_of(pixel);
            pixel += PIXEL_BYTES;
        }
    }
}

static chl_status read_pixels(decoding *self, png_structp decoder, png_infop info) {
    chl_picture *picture = self->picture;
    picture->rows = png_get_image_height(decoder, info);
    picture->columns = png_get_image_width(decoder, info);
    const chl_rgb_picture *colours = self->colours;
    if (colours &&
        !(colours->rgb && colours->height == picture->rows && colours->width == picture->columns))
        return CHL_OK;
    if (picture->rows * picture->columns > self->max_pixels)
        return chl_fail(self->error, CHL_INVALID,
                        "%" PRId64 " x %" PRId64 " pixels are over the limit of %" PRId64
                        "; scale the picture down",
                        picture->columns, picture->rows, self->max_pixels);
    png_set_expand_16(decoder); /* palettes, small depths and transparent colours too */
    png_set_gray_to_rgb(decoder);
    png_set_add_alpha(decoder, 0xffff, PNG_FILLER_AFTER);
    png_read_update_info(decoder, info);
    const size_t pixels = (size_t)(picture->rows * picture->columns);
    if (!(self->row = chl_alloc((size_t)picture->columns, PIXEL_BYTES, self->error)) ||
        !(colours || (picture->greys = chl_alloc(pixels, sizeof(float), self->error))))
        return CHL_FAILED;
    const bool interlaced = png_get_interlace_type(decoder, info) != PNG_INTERLACE_NONE;
    for (int pass = 0; pass < (interlaced ? PNG_INTERLACE_ADAM7_PASSES : 1); pass++)
        read_pass(self, decoder, pass, interlaced);
    return self->status;
}

static chl_status decode(decoding *self, png_structp decoder, png_infop info) {
    if (setjmp(png_jmpbuf(decoder)))
        return self->status;
    png_set_read_fn(decoder, self, on_bytes);
    png_set_user_limits(decoder, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    /* Text and colour profiles are not needed, and may be compressed from any size. */
    png_set_keep_unknown_chunks(decoder, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(decoder, info);
    return read_pixels(self, decoder, info);
}

static chl_status read_png(decoding *self, chl_error *error) {
    png_structp decoder = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, self, on_error,
                                                   on_warning, self, allocate, release);
    png_infop info = decoder ? png_create_info_struct(decoder) : NULL;
    const chl_status status =
        info ? decode(self, decoder, info) : chl_fail(error, CHL_FAILED, "out of memory");
    png_destroy_read_struct(&decoder, &info, NULL);
    chl_free(self->row);
    return status;
}

static chl_status read_file(decoding *self, const char *path, chl_error *error) {
    int64_t size;
    CHL_TRY(chl_file_open(path, &self->file, &size, error));
    png_byte signature[SIGNATURE_BYTES] = {0};
    if (size >= SIGNATURE_BYTES)
        CHL_TRY(chl_file_read_at(self->file, 0, signature, sizeof signature, error));
    if (png_sig_cmp(signature, 0, sizeof signature))
        return chl_fail(error, CHL_INVALID, "expected a PNG, found another kind of file");
    return read_png(self, error);
}

chl_status chl_picture_read(const char *path, int64_t max_pixels, chl_picture *picture,
                            chl_error *error) {
    *picture = (chl_picture){0};
    decoding self = {.file = -1, .max_pixels = max_pixels, .picture = picture, .error = error};
    const chl_status status = read_file(&self, path, error);
    chl_file_close(&self.file);
    if (status != CHL_OK)
        chl_error_prefix(error, "%s", path);
    return status;
}

chl_status chl_picture_read_rgb(int file, chl_rgb_picture *picture, chl_error *error) {
    chl_picture size = {0};
    decoding self = {file, .max_pixels = INT64_MAX, .picture = &size, .colours = picture,
                     .error = error};
    CHL_TRY(read_png(&self, error));
    picture->width = size.columns;
    picture->height = size.rows;
    return CHL_OK;
}
