/* Images, their sidecars, and files that appear whole or not at all. */
#include "check.h"

#include "core/memory.h"
#include "core/text.h"
#include "io/atomic_file.h"
#include "io/reader.h"
#include "io/sidecar.h"
#include "io/writer.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROWS = 40, COLUMNS = 300 };
static chl_cf32 samples[ROWS][COLUMNS];
static const char *const names[] = {"out.npy", "out.tif", "out.png"};
static const char *const sidecars[] = {"out.npy.json", "out.tif.json", "out.png.json"};

/* Returns how many files the scratch folder had. */
static int empty_the_folder(void) {
    DIR *folder = opendir(scratch_path(""));
    require(folder, "no scratch folder");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += unlinkat(dirfd(folder), entry->d_name, 0) == 0;
    closedir(folder);
    return count;
}

static int start_afresh(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            samples[row][column] = (chl_cf32){random_signed(&seed), random_signed(&seed)};
    empty_the_folder();
    return 0;
}

static void assert_holds(const char *name, const char *expected) {
    char *text;
    assert_ok(chl_text_read(scratch_path(name), CHL_MIB, &text, &last_error));
    assert_string_equal(text, expected);
    chl_free(text);
}

static void put_earlier(size_t format) {
    scratch_file(names[format], "image", 5);
    scratch_file(sidecars[format], "sidecar", 7);
}

static void assert_only_earlier(size_t format) {
    assert_holds(names[format], "image");
    assert_holds(sidecars[format], "sidecar");
    assert_int_equal(empty_the_folder(), 2);
}

static chl_status write_image(const char *name, double time_s) {
    const chl_array rows = chl_array_view(samples, CHL_CF32, ROWS, COLUMNS);
    chl_writer *writer;
    CHL_TRY(chl_writer_open(scratch_path(name), ROWS, COLUMNS, &writer, &last_error));
    json_t *description = json_pack("{s:f}", "first_time_s", time_s);
    chl_status status = chl_writer_append(writer, &rows, &last_error);
    if (status == CHL_OK)
        status = chl_writer_commit(writer, description, &last_error);
    json_decref(description);
    chl_writer_close(writer);
    return status;
}

static void padded_blocks_read_back(void **state) {
    (void)state;
    chl_array part = chl_array_view(samples, CHL_CF32, ROWS, COLUMNS);
    part.columns = 7;
    chl_writer *writer;
    scratch_file("out.npy.json", "stale", 5);
    assert_ok(chl_writer_open(scratch_path("out.npy"), ROWS, 7, &writer, &last_error));
    for (int row = 0; row < ROWS; row += 8) {
        const chl_array block = chl_array_rows(&part, row, 8);
        assert_int_equal(chl_writer_commit(writer, NULL, &last_error), CHL_FAILED);
        assert_ok(chl_writer_append(writer, &block, &last_error));
    }
    assert_refused(chl_writer_append(writer, &part, &last_error), "0 more rows");
    assert_ok(chl_writer_commit(writer, NULL, &last_error));
    chl_writer_close(writer);

    chl_reader *reader;
    chl_cf32 back[ROWS][7];
    const chl_array into = chl_array_view(back, CHL_CF32, ROWS, 7);
    assert_ok(chl_reader_open(scratch_path("out.npy"), NULL, 0, &reader, &last_error));
    assert_ok(chl_reader_read(reader, 0, 0, &into, &last_error));
    chl_reader_close(reader);
    for (int row = 0; row < ROWS; row++)
        assert_memory_equal(back[row], samples[row], sizeof back[row]);
    assert_int_equal(empty_the_folder(), 1);
}

static void failing_allocations_leave_earlier_files(void **state) {
    (void)state;
    for (size_t format = 0; format < CHL_COUNT(names); format++) {
        for (long count = 0;; count++) {
            put_earlier(format);
            chl_alloc_fail_after(count);
            const chl_status status = write_image(names[format], 0);
            const bool failed = chl_alloc_fail_after(-1) < 0;
            assert_int_equal(status, failed ? CHL_FAILED : CHL_OK);
            if (!failed)
                break;
            assert_only_earlier(format);
        }
        assert_int_equal(empty_the_folder(), 2);
    }
}

static void bad_samples_and_no_room_leave_earlier_files(void **state) {
    (void)state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t format = 0; format < CHL_COUNT(names); format++) {
        put_earlier(format);
        samples[39][299].im = format ? NAN : -INFINITY;
        assert_refused(write_image(names[format], 0), "row 39, column 299");
        samples[39][299].im = 0;
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max});
        const chl_status status = write_image(names[format], 0);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_int_equal(status, CHL_FAILED);
        assert_non_null(strstr(last_error.message, "too large"));
        assert_only_earlier(format);

        assert_int_equal(symlink("/dev/full", scratch_path(names[format])), 0);
        assert_int_equal(write_image(names[format], 0), CHL_FAILED);
        assert_true(strstr(last_error.message, names[format]) &&
                    strstr(last_error.message, "No space left"));
        assert_int_equal(empty_the_folder(), 1);
    }
}

static void a_kill_leaves_no_litter(void **state) {
    (void)state;
    const int trial = open(scratch_path(""), O_TMPFILE | O_WRONLY, 0600);
    if (trial < 0)
        skip(); /* this file system has no nameless files */
    close(trial);
    put_earlier(0);
    const pid_t child = fork();
    if (child == 0) {
        chl_writer *writer;
        if (chl_writer_open(scratch_path(names[0]), ROWS, COLUMNS, &writer, NULL) == CHL_OK)
            raise(SIGKILL);
        _exit(1);
    }
    int how = 0;
    assert_int_equal(waitpid(child, &how, 0), child);
    assert_true(WIFSIGNALED(how));
    assert_only_earlier(0);
}

static void a_failed_rename_restores_the_companion(void **state) {
    (void)state;
    for (int earlier = 0; earlier < 2; earlier++) {
        if (earlier)
            scratch_file("b", "old", 3);
        chl_atomic_file file, companion;
        assert_ok(chl_atomic_file_open(&file, scratch_path("a"), &last_error));
        assert_ok(chl_atomic_file_open(&companion, scratch_path("b"), &last_error));
        assert_int_equal(mkdir(scratch_path("a"), 0700), 0);
        assert_int_equal(chl_atomic_file_commit(&file, &companion, &last_error), CHL_FAILED);
        chl_atomic_file_close(&file);
        chl_atomic_file_close(&companion);
        assert_int_equal(rmdir(scratch_path("a")), 0);
        if (earlier)
            assert_holds("b", "old");
        assert_int_equal(empty_the_folder(), earlier);
    }
}

static void links_stay_and_pipes_are_written(void **state) {
    (void)state;
    struct stat facts;
    assert_int_equal(symlink("target", scratch_path("link")), 0);
    const mode_t usual = umask(027);
    assert_ok(chl_file_write(scratch_path("link"), "one", 3, &last_error));
    assert_ok(chl_file_write(scratch_path("link"), "two", 3, &last_error));
    umask(usual);
    assert_holds("target", "two");
    assert_true(lstat(scratch_path("link"), &facts) == 0 && S_ISLNK(facts.st_mode));
    assert_true(stat(scratch_path("link"), &facts) == 0 && (facts.st_mode & 0777) == 0640);

    assert_int_equal(mkfifo(scratch_path("pipe.npy"), 0600), 0);
    assert_ok(chl_writer_check(scratch_path("pipe.npy"), &last_error)); /* without a reader */
    const int end = open(scratch_path("pipe.npy"), O_RDONLY | O_NONBLOCK);
    assert_ok(chl_file_write(scratch_path("pipe.npy"), "three", 5, &last_error));
    char text[8] = "";
    assert_int_equal(read(end, text, 7), 5);
    close(end);
    assert_string_equal(text, "three");
    assert_int_equal(empty_the_folder(), 3);
}

static void bad_paths_are_refused_early(void **state) {
    (void)state;
    assert_refused(chl_writer_check(scratch_path("a.jpg"), &last_error), ".npy, .tif");
    assert_refused(chl_writer_check(scratch_path("no/a.png"), &last_error), "does not exist");
    assert_int_equal(symlink("loop.npy", scratch_path("loop.npy")), 0);
    assert_refused(chl_writer_check(scratch_path("loop.npy"), &last_error), "symbolic links");
    assert_int_equal(mkdir(scratch_path("d.npy.json"), 0700), 0);
    assert_refused(chl_writer_check(scratch_path("d.npy"), &last_error), "found a directory");
    assert_int_equal(rmdir(scratch_path("d.npy.json")), 0);
    assert_ok(chl_writer_check(scratch_path("A.TIFF"), &last_error));
    assert_int_equal(empty_the_folder(), 1);
}

/* The header comes first, so a pipe shows it without 4 GiB being written. */
static void tiff_turns_big_at_4_gib(void **state) {
    (void)state;
    assert_int_equal(mkfifo(scratch_path("pipe.tif"), 0600), 0);
    for (int big = 0; big < 2; big++) {
        const int end = open(scratch_path("pipe.tif"), O_RDONLY | O_NONBLOCK);
        chl_writer *writer;
        assert_ok(
            chl_writer_open(scratch_path("pipe.tif"), 127 + big, 1 << 22, &writer, &last_error));
        chl_writer_close(writer);
        char start[4];
        assert_int_equal(read(end, start, 4), 4);
        close(end);
        assert_memory_equal(start, big ? "II+" : "II*", 4);
    }
}

static double number_in(const json_t *description, const char *key) {
    return json_number_value(json_object_get(description, key));
}

static void sidecars_round_trip_and_are_checked(void **state) {
    (void)state;
    json_t *description;
    assert_ok(chl_sidecar_read(scratch_path("out.png"), &description, &last_error));
    assert_null(description);
    assert_ok(write_image("out.png", nextafter(0.1, 1)));
    assert_ok(chl_sidecar_read(scratch_path("out.png"), &description, &last_error));
    assert_true(number_in(description, "first_time_s") == nextafter(0.1, 1));
    assert_true(number_in(description, "format_version") == 1);
    json_decref(description);

    const char *const cases[][2] = {{"{\"format_version\": 2}", "newer"},
                                    {"{\"format_version\": \"1\"}", "whole number"},
                                    {"{\"format\": \"other\"}", "found other"},
                                    {"{\n\"format\": ", "out.png.json:2"},
                                    {"[]", "object"}};
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        scratch_file("out.png.json", cases[i][0], strlen(cases[i][0]));
        assert_refused(chl_sidecar_read(scratch_path("out.png"), &description, &last_error),
                       cases[i][1]);
        assert_null(description);
    }
}

static void version_1_still_opens(void **state) {
    (void)state;
    json_t *description;
    assert_ok(chl_sidecar_read(FIXTURES "/image-v1.npy", &description, &last_error));
    assert_true(number_in(description, "first_time_s") == -3.25);
    assert_true(number_in(description, "time_step_s") == 1 / 1256.98);
    assert_true(number_in(description, "first_range_m") == 993513);
    assert_true(number_in(description, "range_step_m") == 299792458 / 2.0 / 32.317e6);
    assert_true(number_in(description, "doppler_centroid_hz") == -7056.5);
    assert_int_equal(json_array_size(json_object_get(description, "valid")), 4);
    assert_true(json_is_object(json_object_get(description, "options")));
    json_decref(description);

    chl_reader *reader;
    chl_cf32 last;
    const chl_array into = chl_array_view(&last, CHL_CF32, 1, 1);
    assert_ok(chl_reader_open(FIXTURES "/image-v1.npy", NULL, 0, &reader, &last_error));
    assert_ok(chl_reader_read(reader, 2, 3, &into, &last_error));
    chl_reader_close(reader);
    assert_true(last.re == 11 && last.im == -5.5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(padded_blocks_read_back, start_afresh),
        cmocka_unit_test_setup(failing_allocations_leave_earlier_files, start_afresh),
        cmocka_unit_test_setup(bad_samples_and_no_room_leave_earlier_files, start_afresh),
        cmocka_unit_test_setup(a_kill_leaves_no_litter, start_afresh),
        cmocka_unit_test_setup(a_failed_rename_restores_the_companion, start_afresh),
        cmocka_unit_test_setup(links_stay_and_pipes_are_written, start_afresh),
        cmocka_unit_test_setup(bad_paths_are_refused_early, start_afresh),
        cmocka_unit_test_setup(tiff_turns_big_at_4_gib, start_afresh),
        cmocka_unit_test_setup(sidecars_round_trip_and_are_checked, start_afresh),
        cmocka_unit_test(version_1_still_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
