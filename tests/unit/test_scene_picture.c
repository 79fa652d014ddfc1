/* PNGs of every kind, as reflectivity. */
#include "scene_text.h"

#include "core/memory.h"
#include "io/picture.h"

#include <png.h>
#include <stdio.h>
#include <unistd.h>

enum { ROWS = 9, COLUMNS = 3 }; /* so narrow that one of the interlaced passes is empty */

/* Of a channel or a palette's entry, from 0 to `top`. */
static int level_at(int pixel, int channel, int top) {
    return (pixel * 7919 + channel * 1201 + pixel / 2) % (top + 1);
}

static const char *write_png(int type, int depth, int interlace) {
    const char *path = scratch_path("a.png");
    FILE *file = fopen(path, "wb");
    png_structp encoder = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(encoder);
    require(file && info, "cannot write %s", path);
    png_init_io(encoder, file);
    png_set_IHDR(encoder, info, COLUMNS, ROWS, depth, type, interlace, 0, 0);
    const int top = (1 << depth) - 1;
    if (type == PNG_COLOR_TYPE_PALETTE) { /* shades of green, of which the last is transparent */
        png_color palette[256];
        png_byte opacities[256];
        for (int i = 0; i <= top; i++) {
            palette[i] = (png_color){0, (png_byte)(255 * i / top), 0};
            opacities[i] = i == top ? 0 : 255;
        }
        png_set_PLTE(encoder, info, palette, top + 1);
        png_set_tRNS(encoder, info, opacities, top + 1, NULL);
    }
    png_write_info(encoder, info);
    png_set_packing(encoder);
    png_byte bytes[ROWS][COLUMNS * 8], *rows[ROWS];
    for (int row = 0; row < ROWS; row++) {
        png_byte *out = rows[row] = bytes[row];
        const int channels = png_get_channels(encoder, info);
        for (int i = 0; i < COLUMNS * channels; i++) {
            const int level = level_at(row * COLUMNS + i / channels, i % channels, top);
            if (depth == 16)
                *out++ = (png_byte)(level >> 8);
            *out++ = (png_byte)level;
        }
    }
    png_write_image(encoder, rows);
    png_write_end(encoder, info);
    png_destroy_write_struct(&encoder, &info);
    fclose(file);
    return path;
}

static double expected_grey(int type, int depth, int pixel) {
    const int top = (1 << depth) - 1;
    double part[4];
    for (int channel = 0; channel < 4; channel++)
        part[channel] = level_at(pixel, channel, top) / (double)top;
    if (type == PNG_COLOR_TYPE_PALETTE)
        return part[0] == 1 ? 0 : 0.587 * part[0];
    if (!(type & PNG_COLOR_MASK_COLOR))
        return part[0] * (type & PNG_COLOR_MASK_ALPHA ? part[1] : 1);
    return (0.299 * part[0] + 0.587 * part[1] + 0.114 * part[2]) *
           (type & PNG_COLOR_MASK_ALPHA ? part[3] : 1);
}

static void every_type_depth_and_interlacing(void **state) {
    (void)state;
    const struct {
        int type, least_depth, most_depth;
    } kinds[] = {{PNG_COLOR_TYPE_GRAY, 1, 16},
                 {PNG_COLOR_TYPE_PALETTE, 1, 8},
                 {PNG_COLOR_TYPE_GA, 8, 16},
                 {PNG_COLOR_TYPE_RGB, 8, 16},
                 {PNG_COLOR_TYPE_RGBA, 8, 16}};
    for (size_t i = 0; i < 2 * CHL_COUNT(kinds); i++) {
        const int type = kinds[i / 2].type;
        for (int depth = kinds[i / 2].least_depth; depth <= kinds[i / 2].most_depth; depth *= 2) {
            chl_picture picture;
            assert_ok(
                chl_picture_read(write_png(type, depth, (int)(i % 2)), 27, &picture, &last_error));
            assert_true(picture.rows == ROWS && picture.columns == COLUMNS);
            for (int pixel = 0; pixel < ROWS * COLUMNS; pixel++)
                assert_near(picture.greys[pixel], expected_grey(type, depth, pixel), 1e-6);
            chl_free(picture.greys);
        }
    }
}

static void grey_is_amplitude_on_the_ground(void **state) {
    (void)state;
    write_png(PNG_COLOR_TYPE_GRAY, 8, 0);
    assert_ok(read_scene(STRIPMAP "surfaces:\n- &s {image: a.png, centre_m: [1, 2]}\n"
                                  "- {<<: *s, size_m: 18}\n- {<<: *s, size_m: [9, 12]}\n"));
    const chl_surface *surface = scene->surfaces;
    assert_true(surface->rows == ROWS && surface->columns == COLUMNS);
    assert_near(surface->reflectivity[5], pow(level_at(5, 0, 255) / 255.0, 2), 1e-6);
    assert_near(surface->row_step_m, 150.0 / 400, 1e-12);
    assert_near(surface->column_step_m, 299792458 / 240e6, 1e-12);
    assert_true(surface[1].row_step_m == 2 && surface[1].column_step_m == 2);
    assert_true(surface[2].row_step_m == 1 && surface[2].column_step_m == 4);
}

static chl_status read_and_release(const char *path, int64_t max_pixels) {
    chl_picture picture;
    const chl_status status = chl_picture_read(path, max_pixels, &picture, &last_error);
    chl_free(picture.greys);
    return status;
}

static void bad_pictures(void **state) {
    (void)state;
    const char *path = write_png(PNG_COLOR_TYPE_RGB, 16, 0);
    assert_int_equal(truncate(path, 60), 0);
    assert_refused(read_and_release(path, 27), "a.png");
    assert_refused(read_and_release(path, 26), "3 x 9 pixels are over the limit of 26");
    assert_refused(read_and_release(text_file("b.png", "GIF89a and so on"), 27), "expected a PNG");
    assert_refused(read_and_release(text_file("b.png", "\x89PNG\r\n\x1a\n????????"), 27),
                   "damaged");
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    const char *path = write_png(PNG_COLOR_TYPE_PALETTE, 4, 1);
    long count = 0;
    for (bool failed = true; failed; count++) {
        chl_alloc_fail_after(count);
        const chl_status status = read_and_release(path, 27);
        failed = chl_alloc_fail_after(-1) < 0;
        assert_int_equal(status, failed ? CHL_FAILED : CHL_OK);
    }
    assert_true(count > 5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_depth_and_interlacing),
        cmocka_unit_test(grey_is_amplitude_on_the_ground),
        cmocka_unit_test(bad_pictures),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, close_scene);
}
