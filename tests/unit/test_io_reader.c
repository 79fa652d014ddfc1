/* Reading regions from every format, and refusing damaged files. */
#include "check.h"

#include "core/memory.h"
#include "core/module.h"
#include "io/reader.h"
#include "io/writer.h"

#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

enum { ROWS = 6, COLUMNS = 10 };

/* A file being built. In all of them, sample (r, c) is r - cj. */
typedef struct bytes {
    unsigned char data[16384];
    size_t size;
    bool big_endian;
} bytes;

static void add(bytes *file, const void *data, size_t size) {
    require(file->size + size <= sizeof file->data, "the file is too large");
    memcpy(file->data + file->size, data, size);
    file->size += size;
}

static void add_number(bytes *file, int64_t value, int size) {
    for (int i = 0; i < size; i++)
        add(file, (const char *)&value + (file->big_endian ? size - 1 - i : i), 1);
}

static void add_pairs(bytes *file) {
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        add_number(file, i / COLUMNS, 2);
        add_number(file, -(i % COLUMNS), 2);
    }
}

static bytes npy_with(const char *header) {
    bytes file = {0};
    add(&file, "\x93NUMPY\1", 8);
    add_number(&file, (int64_t)strlen(header), 2);
    add(&file, header, strlen(header));
    add_pairs(&file);
    return file;
}

static void add_element(bytes *file, int type, const bytes *content) {
    add_number(file, type, 4);
    add_number(file, (int64_t)content->size, 4);
    add(file, content->data, content->size);
    add_number(file, 0, type == 15 ? 0 : (int)(-content->size % 8));
}

/* A complex double array as MATLAB stores whole numbers: here uint8 for I, and int16 for Q. */
static bytes mat5(bool big_endian, bool compressed) {
    const bytes empty = {.big_endian = big_endian};
    bytes flags = empty, size = empty, re = empty, im = empty, array = empty, file = empty;
    add_number(&flags, 0x806, 4);
    add_number(&flags, 0, 4);
    add_number(&size, ROWS, 4);
    add_number(&size, COLUMNS, 4);
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        add_number(&re, i % ROWS, 1);
        add_number(&im, -(i / ROWS), 2);
    }
    add_element(&array, 6, &flags);
    add_element(&array, 5, &size);
    add_number(&array, 4 << 16 | 1, 4);
    add(&array, "echo", 4);
    add_element(&array, 2, &re);
    add_element(&array, 3, &im);

    add(&file, (char[124]){"MATLAB 5.0 MAT-file"}, 124);
    add_number(&file, 0x100, 2);
    add_number(&file, 'M' << 8 | 'I', 2);
    bytes plain = empty, packed = {.size = sizeof packed.data};
    add_element(compressed ? &plain : &file, 14, &array);
    if (compressed) {
        assert_int_equal(compress(packed.data, &packed.size, plain.data, plain.size), Z_OK);
        add_element(&file, 15, &packed);
    }
    return file;
}

static bytes contents_of(const char *path) {
    bytes file = {0};
    FILE *stream = fopen(path, "rb");
    require(stream, "cannot open %s", path);
    file.size = fread(file.data, 1, sizeof file.data, stream);
    fclose(stream);
    return file;
}

static bytes tiff(void) {
    chl_cf32 samples[ROWS][COLUMNS];
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            samples[row][column] = (chl_cf32){row, -column};
    const chl_array rows = chl_array_view(samples, CHL_CF32, ROWS, COLUMNS);
    chl_writer *writer;
    assert_ok(chl_writer_open(scratch_path("made.tif"), ROWS, COLUMNS, &writer, &last_error));
    assert_ok(chl_writer_append(writer, &rows, &last_error));
    assert_ok(chl_writer_commit(writer, NULL, &last_error));
    chl_writer_close(writer);
    return contents_of(scratch_path("made.tif"));
}

typedef struct example {
    const char *name;
    bytes file;
    bool checksummed; /* so that no damage may change the samples unnoticed */
    bool by_module;   /* which takes milliseconds to load, so it gets fewer trials */
} example;

static example examples[8];
static size_t example_count;

static int make_examples(void **state) {
    (void)state;
    bytes pairs = {0}, meta = {0};
    add_pairs(&pairs);
    scratch_file("a.sigmf-data", pairs.data, pairs.size);
    const char *text = "{\"global\": {\"core:datatype\": \"ci16_le\", \"chirpline:samples\": 10, "
                       "\"core:sample_rate\": 2e6, \"chirpline:radar\": {\"prf_hz\": 0.1, "
                       "\"stop_and_go\": true}}, \"captures\": [{\"core:frequency\": 5300000000}]}";
    add(&meta, text, strlen(text));
    example *next = examples;
    *next++ = (example){"a.sigmf-meta", meta, false, false};
    *next++ = (example){"a.npy",
                        npy_with("{'descr': '<i2', 'fortran_order': False, 'shape': (6, 10, 2)}"),
                        false, false};
    *next++ = (example){"plain.mat", mat5(false, false), false, false};
    *next++ = (example){"packed.mat", mat5(false, true), true, false};
    *next++ = (example){"big-endian.mat", mat5(true, true), true, false};
    const void *module;
    if (chl_module_symbol("tiff", "libtiff-dev", "chl_tiff_module", &module, NULL) == CHL_OK)
        *next++ = (example){"a.tif", tiff(), false, true};
    if (chl_module_symbol("mat73", "libhdf5-dev", "chl_mat73_module", &module, NULL) == CHL_OK)
        *next++ = (example){"v73.mat", contents_of(FIXTURES "/echoes-v73.mat"), false, true};
    example_count = (size_t)(next - examples);
    return 0;
}

static chl_status open_with(const char *path, const char *words, chl_reader **reader) {
    chl_options *options = options_from(words);
    const chl_status status = chl_reader_open(path, options, 0, reader, &last_error);
    chl_options_destroy(options);
    return status;
}

/* Reads a whole file. `*right` says whether it holds the example's samples. */
static chl_status read_example(const char *name, const bytes *file, size_t size, bool *right) {
    chl_reader *reader;
    *right = false;
    unlink(scratch_path(name)); /* ext4 flushes a file that is rewritten in place */
    CHL_TRY(chl_reader_open(scratch_file(name, file->data, size), NULL, 0, &reader, &last_error));
    const chl_reader_info *info = chl_reader_describe(reader);
    chl_array all;
    chl_status status = chl_array_alloc(&all, CHL_CF32, info->rows, info->columns, &last_error);
    if (status == CHL_OK)
        status = chl_reader_read(reader, 0, 0, &all, &last_error);
    *right = status == CHL_OK && all.rows == ROWS && all.columns == COLUMNS;
    for (int row = 0; *right && row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            const chl_cf32 sample = ((const chl_cf32 *)chl_array_row(&all, row))[column];
            *right &= sample.re == row && sample.im == -column;
        }
    chl_free(all.data);
    chl_reader_close(reader);
    return status;
}

static void every_format_survives_failing_allocations(void **state) {
    (void)state;
    for (const example *e = examples; e < examples + example_count; e++) {
        bool right = false;
        for (long count = 0; !right; count++) {
            chl_alloc_fail_after(count);
            const chl_status status = read_example(e->name, &e->file, e->file.size, &right);
            const bool failed = chl_alloc_fail_after(-1) < 0;
            require(failed ? status == CHL_FAILED && strstr(last_error.message, "memory") : right,
                    "%s, allocation %ld: %s", e->name, count, last_error.message);
        }
    }
}

static void every_truncation_is_refused(void **state) {
    (void)state;
    for (const example *e = examples; e < examples + example_count; e++) {
        bool right;
        for (size_t size = 0; size < e->file.size; size += e->by_module ? 1 + e->file.size / 20 : 1)
            assert_refused(read_example(e->name, &e->file, size, &right), e->name);
    }
}

static void corruption_is_refused_or_harmless(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (const example *e = examples; e < examples + example_count; e++) {
        int refusals = 0;
        for (int trial = 0; trial < (e->by_module ? 60 : 600); trial++) {
            bytes file = e->file;
            for (int i = 0; i <= trial % 3; i++)
                file.data[(size_t)(fabs(random_signed(&seed)) * (double)file.size)] =
                    (unsigned char)(128 + 128 * random_signed(&seed));
            bool right;
            const chl_status status = read_example(e->name, &file, file.size, &right);
            refusals += status == CHL_INVALID;
            require(status == CHL_INVALID || (status == CHL_OK && (right || !e->checksummed)),
                    "%s, trial %d: status %d; %s", e->name, trial, status, last_error.message);
        }
        require(refusals > 3, "%s: only %d refusals", e->name, refusals);
    }
}

static void absurd_headers(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"'<i2', 'shape': (6, 10, 2), 'extra': 1", "expected a header"},
        {"'<i2', 'shape': (-6, 10, 2)", "expected a header"},
        {"'<i2', 'shape': (99999999999999999999, 4294967296, 2)", "no file holds"},
        {"'<i2', 'shape': (600000, 100000, 2)", "expected 240000000000 bytes"},
        {"'<i2', 'shape': (5, 10, 2)", "longer than its header"},
        {"'<i2', 'shape': (0, 10, 2)", "empty array"},
        {"'<i3', 'shape': (6, 10, 2)", "'<i3'"},
        {"'', 'shape': (6, 10, 2)", "the type ''"},
        {"[('i', '<i2'), ('q', '<i4')], 'shape': (4, 10)", "two fields of one real type"},
    };
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        char header[200];
        snprintf(header, sizeof header, "{'fortran_order': False, 'descr': %s}", cases[i][0]);
        const bytes file = npy_with(header);
        bool right;
        assert_refused(read_example("absurd.npy", &file, file.size, &right), cases[i][1]);
    }
}

static void sigmf_carries_the_radar(void **state) {
    (void)state;
    scratch_file("a.sigmf-meta", examples[0].file.data, examples[0].file.size);
    chl_reader *reader;
    assert_ok(open_with(scratch_path("a"), "", &reader));
    const chl_options *radar = chl_reader_describe(reader)->radar;
    assert_true(strtod(chl_options_find(radar, "prf_hz")->value, NULL) == 0.1);
    assert_true(strtod(chl_options_find(radar, "sample_rate_hz")->value, NULL) == 2e6);
    assert_string_equal(chl_options_find(radar, "carrier_hz")->value, "5300000000");
    assert_string_equal(chl_options_find(radar, "stop_and_go")->value, "true");
    chl_reader_close(reader);
}

static double value_at(const chl_array *array, int64_t row, int64_t index) {
    const void *values = chl_array_row(array, row);
    if (array->type == CHL_CI8)
        return ((const int8_t *)values)[index];
    return array->type == CHL_CI16 ? ((const int16_t *)values)[index]
                                   : ((const float *)values)[index];
}

enum { LINES = 37, SAMPLES = 17001 /* more than a tile, and than a band of them */, PAD = 8 };
static int8_t stored[LINES][SAMPLES][2];

static void check_region(chl_reader *reader, chl_type type, const int64_t region[4], bool transpose,
                         int q_sign) {
    chl_array into;
    assert_ok(chl_array_alloc(&into, type, region[2], region[3] + PAD, &last_error));
    into.columns = region[3];
    assert_ok(chl_reader_read(reader, region[0], region[1], &into, &last_error));
    for (int64_t r = 0; r < into.rows; r++) {
        for (int64_t c = 0; c < into.columns; c++) {
            const int64_t row = region[0] + r, column = region[1] + c;
            const int8_t *pair = transpose ? stored[column][row] : stored[row][column];
            require(value_at(&into, r, 2 * c) == pair[0] &&
                        value_at(&into, r, 2 * c + 1) == q_sign * pair[1],
                    "wrong at (%ld, %ld)", (long)row, (long)column);
        }
        assert_true(value_at(&into, r, 2 * into.columns) == 0);
    }
    chl_free(into.data);
}

static void regions_match_in_every_orientation(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (size_t i = 0; i < sizeof stored; i++)
        ((int8_t *)stored)[i] = (int8_t)floor(128 * random_signed(&seed));
    const char *path = scratch_file("r.ci8", stored, sizeof stored);
    for (int mode = 0; mode < 4; mode++) {
        const bool transpose = mode & 1, conjugate = mode & 2;
        char words[80];
        snprintf(words, sizeof words, "samples=%d transpose=%d conjugate=%d", SAMPLES, transpose,
                 conjugate);
        chl_reader *reader;
        assert_ok(open_with(path, words, &reader));
        const chl_reader_info *info = chl_reader_describe(reader);
        assert_int_equal(info->type, conjugate ? CHL_CI16 : CHL_CI8); /* -(-128) needs more */
        assert_true(info->held_bytes <= CHL_MIB);
        const int64_t rows = info->rows, columns = info->columns;
        const int64_t regions[][4] = {{0, 0, rows, columns},       {rows - 3, 0, 3, columns},
                                      {1, 0, rows / 20, columns},  {2, 0, 5, columns},
                                      {rows / 25, 0, 30, columns}, {5, 7, rows - 9, columns - 8},
                                      {rows - 1, 3, 1, 1}};
        for (size_t i = 0; i < 2 * CHL_COUNT(regions); i++)
            check_region(reader, i < CHL_COUNT(regions) ? CHL_CF32 : info->type,
                         regions[i % CHL_COUNT(regions)], transpose, conjugate ? -1 : 1);
        const chl_array two = chl_array_view(stored, info->type, 2, 2);
        assert_refused(chl_reader_read(reader, rows - 1, 0, &two, &last_error), "outside");
        assert_refused(chl_reader_read(reader, 0, -1, &two, &last_error), "outside");
        chl_reader_close(reader);
    }
}

static void the_type_is_the_smallest_that_fits(void **state) {
    (void)state;
    const struct {
        const char *words;
        chl_type type;
        double i, q;
    } cases[] = {
        {"samples=2 format=cu8", CHL_CF32, -127.5, 0.5},
        {"samples=2 format=cu8 iq_offset=128", CHL_CI8, -128, 0},
        {"samples=2 format=cu8 iq_offset=127", CHL_CI16, -127, 1},
        {"samples=2 format=ci8 conjugate=1", CHL_CI16, 0, 128},
        {"samples=1 format=ci16", CHL_CI16, -32768, -32768},
        {"samples=1 format=ci16 conjugate=1", CHL_CF32, -32768, 32768},
        {"samples=1 format=ci16 byte_order=big", CHL_CI16, 128, 128},
    };
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        chl_reader *reader;
        assert_ok(open_with(scratch_file("t.bin", "\0\x80\0\x80", 4), cases[i].words, &reader));
        assert_int_equal(chl_reader_describe(reader)->type, cases[i].type);
        chl_cf32 room;
        const chl_array into = chl_array_view(&room, cases[i].type, 1, 1);
        assert_ok(chl_reader_read(reader, 0, 0, &into, &last_error));
        assert_true(value_at(&into, 0, 0) == cases[i].i && value_at(&into, 0, 1) == cases[i].q);
        chl_reader_close(reader);
    }
}

static void a_file_that_shrinks_is_noticed(void **state) {
    (void)state;
    chl_cf32 samples[4] = {0};
    const char *path = scratch_file("s.cf32", samples, sizeof samples);
    chl_reader *reader;
    assert_ok(open_with(path, "samples=2", &reader));
    assert_int_equal(truncate(path, 20), 0);
    const chl_array into = chl_array_view(samples, CHL_CF32, 2, 2);
    assert_refused(chl_reader_read(reader, 0, 0, &into, &last_error), "s.cf32: truncated");
    chl_reader_close(reader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_survives_failing_allocations),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(corruption_is_refused_or_harmless),
        cmocka_unit_test(absurd_headers),
        cmocka_unit_test(sigmf_carries_the_radar),
        cmocka_unit_test(regions_match_in_every_orientation),
        cmocka_unit_test(the_type_is_the_smallest_that_fits),
        cmocka_unit_test(a_file_that_shrinks_is_noticed),
    };
    return cmocka_run_group_tests(tests, make_examples, NULL);
}
