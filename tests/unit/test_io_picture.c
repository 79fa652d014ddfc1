/* How images look as PNG. */
#include "check.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "io/writer.h"

#include <float.h>
#include <png.h>
#include <stdio.h>

enum { SIZE = 400 };
static chl_cf32 scene[SIZE][SIZE];
static uint8_t picture[SIZE][SIZE];

static void take_picture(void) {
    const char *path = scratch_path("scene.png");
    const chl_array rows = chl_array_view(scene, CHL_CF32, SIZE, SIZE);
    chl_writer *writer;
    assert_ok(chl_writer_open(path, SIZE, SIZE, &writer, &last_error));
    for (int row = 0; row < SIZE; row += 50) {
        const chl_array block = chl_array_rows(&rows, row, 50);
        assert_ok(chl_writer_append(writer, &block, &last_error));
    }
    assert_ok(chl_writer_commit(writer, NULL, &last_error));
    chl_writer_close(writer);
    png_image image = {.version = PNG_IMAGE_VERSION};
    assert_true(png_image_begin_read_from_file(&image, path));
    assert_true(image.width == SIZE && image.height == SIZE && image.format == PNG_FORMAT_GRAY);
    assert_true(png_image_finish_read(&image, NULL, picture, 0, NULL));
}

static double mean_grey(int first_row, int rows, int columns) {
    double sum = 0;
    for (int row = first_row; row < first_row + rows; row++)
        for (int column = 0; column < columns; column++)
            sum += picture[row][column];
    return sum / rows / columns;
}

/* Sea with a ship, then land 15 dB brighter, then a town; `margin` scales the right half. */
static void paint_coast(double scale, double margin) {
    uint64_t seed = 1;
    for (int row = 0; row < SIZE; row++) {
        const double level = row < 240 ? 1 : row < 380 ? 5.6 : 14;
        for (int column = 0; column < SIZE; column++) {
            const double speckle = sqrt(-log(1 - fabs(random_signed(&seed))));
            const double size = scale * level * speckle * (column < SIZE / 2 ? 1 : margin);
            scene[row][column] = (chl_cf32){0.6 * size, -0.8 * size};
        }
    }
    scene[100][100].re = 300 * scale;
}

static void a_coast_looks_the_same_at_any_scale_and_margin(void **state) {
    (void)state;
    paint_coast(1, 1);
    take_picture();
    const double sea = mean_grey(0, 240, SIZE / 2), land = mean_grey(240, 140, SIZE / 2);
    require(sea > 10 && sea < 60 && land > 110 && land < 180, "sea %g, land %g", sea, land);
    assert_int_equal(picture[100][100], 255);

    const double cases[][2] = {{1e-35, 1}, {1e35, 1}, {1, 0}, {1, 1e-3}};
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        paint_coast(cases[i][0], cases[i][1]);
        take_picture();
        assert_near(mean_grey(0, 240, SIZE / 2), sea, 8);
        assert_near(mean_grey(240, 140, SIZE / 2), land, 8);
    }
}

static double sinc(double x) {
    return x == 0 ? 1 : sin(CHL_PI * x) / (CHL_PI * x);
}

static void a_point_shows_its_sidelobes_on_black(void **state) {
    (void)state;
    for (int row = 0; row < SIZE; row++)
        for (int column = 0; column < SIZE; column++)
            scene[row][column] =
                (chl_cf32){sinc((row - 200) / 2.0) * sinc((column - 200) / 2.0), 0};
    take_picture();
    assert_int_equal(picture[200][200], 255);
    assert_in_range(picture[200][203], 200, 250); /* the first sidelobe */
    assert_in_range(picture[221][200], 100, 180); /* the tenth */
    assert_true(mean_grey(0, SIZE, SIZE) < 5);
}

static void flat_and_extreme_images(void **state) {
    (void)state;
    memset(scene, 0, sizeof scene);
    take_picture();
    assert_true(mean_grey(0, SIZE, SIZE) == 0);
    scene[0][0].im = FLT_TRUE_MIN;
    take_picture();
    assert_true(picture[0][0] == 255 && picture[0][1] == 0);
    scene[0][1] = (chl_cf32){FLT_MAX, -FLT_MAX};
    take_picture();
    assert_true(picture[0][0] == 0 && picture[0][1] == 255);
}

static void more_rows_than_libpng_allows_by_default(void **state) {
    (void)state;
    chl_array rows;
    chl_writer *writer;
    assert_ok(chl_array_alloc(&rows, CHL_CF32, 1 << 20, 1, &last_error));
    assert_ok(chl_writer_open(scratch_path("tall.png"), rows.rows, 1, &writer, &last_error));
    assert_ok(chl_writer_append(writer, &rows, &last_error));
    assert_ok(chl_writer_commit(writer, NULL, &last_error));
    chl_writer_close(writer);
    chl_free(rows.data);
    FILE *file = fopen(scratch_path("tall.png"), "rb");
    require(file, "no picture");
    png_byte start[24];
    assert_int_equal(fread(start, 1, sizeof start, file), sizeof start);
    fclose(file);
    assert_int_equal(png_get_uint_32(start + 20), 1 << 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_coast_looks_the_same_at_any_scale_and_margin),
        cmocka_unit_test(a_point_shows_its_sidelobes_on_black),
        cmocka_unit_test(flat_and_extreme_images),
        cmocka_unit_test(more_rows_than_libpng_allows_by_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
