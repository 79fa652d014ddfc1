/* The jobs that measure images must fail cleanly at every allocation. */
#include "check.h"

#include "chirpline/job.h"
#include "core/array.h"
#include "core/memory.h"

#include <stdbool.h>

enum { SIDE = 24 };

static const char *blob_file(void) {
    chl_cf32 samples[SIDE][SIDE];
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            samples[row][column] = (chl_cf32){(float)exp(-hypot(row - 11.3, column - 12.6)), 0};
    return scratch_file("blob.cf32", samples, sizeof samples);
}

static void fail_each_allocation(const char *job, const char *words, bool with_reference) {
    chl_options *options = options_from(words);
    const char *path = blob_file();
    assert_ok(chl_options_set(options, "input", path, &last_error));
    if (with_reference)
        assert_ok(chl_options_set(options, "reference", path, &last_error));
    long failures = 0;
    for (long count = 0;; count++) {
        chl_alloc_fail_after(count);
        const chl_status status = chl_job_run(job, options, NULL, NULL, &last_error);
        if (chl_alloc_fail_after(-1) >= 0) {
            assert_ok(status);
            break;
        }
        require(status == CHL_FAILED, "allocation %ld gave status %d", count, status);
        failures++;
    }
    assert_true(failures > 3);
    chl_options_destroy(options);
}

static void quality_without_memory(void **state) {
    (void)state;
    fail_each_allocation("quality", "samples=24", false);
    fail_each_allocation("quality", "samples=24 at=9,9", false);
}

static void compare_without_memory(void **state) {
    (void)state;
    fail_each_allocation("compare", "samples=24 fit_gain=true", true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quality_without_memory),
        cmocka_unit_test(compare_without_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
