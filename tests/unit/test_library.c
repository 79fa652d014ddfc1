/* Focusing through the public interface: the job and the plan. */
#include "check.h"

#include "chirpline/job.h"
#include "chirpline/plan.h"
#include "core/array.h"
#include "core/memory.h"

#include <unistd.h>

static void any_allocation_may_fail(void **state) {
    (void)state;
    static int8_t echoes[40][2 * 70];
    uint64_t seed = 3;
    for (size_t i = 0; i < sizeof echoes; i++)
        ((int8_t *)echoes)[i] = (int8_t)(100 * random_signed(&seed));
    chl_options *options = options_from(
        "samples=70 carrier_hz=9.6e9 sample_rate_hz=120e6 prf_hz=400 chirp_rate_hz_per_s=5e14 "
        "pulse_s=2e-7 near_range_m=500 speed_m_per_s=150 autofocus=true looks=2 device=cpu "
        "threads=1");
    const char *output = scratch_path("image.npy");
    assert_ok(chl_options_set(options, "input", scratch_file("raw.ci8", echoes, sizeof echoes),
                              &last_error));
    assert_ok(chl_options_set(options, "output", output, &last_error));

    long failures = 0;
    for (long allowed = 0, left = -1; left < 0; allowed++) {
        char *json;
        chl_alloc_fail_after(allowed);
        const chl_status status = chl_job_run("focus", options, NULL, &json, &last_error);
        left = chl_alloc_fail_after(-1);
        /* A few allocations only serve the summary's text, and the image is whole without them. */
        require(status == CHL_OK || (status == CHL_FAILED && left < 0), "%s", last_error.message);
        assert_int_equal(unlink(output) == 0, status == CHL_OK);
        assert_int_equal(json != NULL, status == CHL_OK);
        failures += status == CHL_FAILED;
        chl_job_free(json);
    }
    assert_true(failures > 100);
    chl_options_destroy(options);
}

static void a_plan_is_reused_without_allocating(void **state) {
    (void)state;
    enum { ROWS = 50, COLUMNS = 60, PITCH = 67 };
    static chl_cf32 echoes[ROWS][PITCH], images[2][ROWS][PITCH];
    chl_options *options = options_from(
        "carrier_hz=9.6e9 sample_rate_hz=120e6 prf_hz=400 chirp_rate_hz_per_s=5e14 pulse_s=2e-7 "
        "near_range_m=500 speed_m_per_s=150 device=cpu");
    const chl_array input = {echoes, CHL_CF32, ROWS, 1, COLUMNS, sizeof echoes[0]};
    chl_plan *plan;
    assert_refused(chl_plan_create("focus", options, &input, &plan, &last_error),
                   "doppler_centroid_hz");
    assert_ok(chl_options_set(options, "doppler_centroid_hz", "0", &last_error));
    assert_refused(chl_plan_create("blur", options, &input, &plan, &last_error), "there is focus");
    assert_ok(chl_plan_create("focus", options, &input, &plan, &last_error));
    chl_options_destroy(options);

    chl_array output = chl_plan_output(plan);
    assert_refused(chl_plan_execute(plan, &input, &output, &last_error), "output has no data");
    output.row_bytes = sizeof images[0][0];
    chl_alloc_fail_after(0);
    for (int round = 0; round < 2; round++) {
        echoes[25][30].re = (float)(1 + round);
        output.data = images[round];
        assert_ok(chl_plan_execute(plan, &input, &output, &last_error));
    }
    assert_int_equal(chl_alloc_fail_after(-1), 0);
    assert_true(hypotf(images[0][25][30].re, images[0][25][30].im) > 0.01F);
    for (int row = 0; row < ROWS; row++) {
        assert_near(images[1][row][30].re, 2 * images[0][row][30].re, 1e-7);
        assert_near(images[1][row][COLUMNS].re, 0, 0);
    }
    output.rows--;
    assert_refused(chl_plan_execute(plan, &input, &output, &last_error), "50 x 1 x 60");
    chl_plan_destroy(plan);
}

static void unknown_names_are_refused(void **state) {
    (void)state;
    assert_refused(chl_job_run("fokus", NULL, NULL, NULL, &last_error), "focus");
    assert_refused(chl_job_run("focus", NULL, NULL, NULL, &last_error), "input is missing");
    assert_int_equal(chl_job_run("focus", NULL, NULL, NULL, NULL), CHL_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail),
                                       cmocka_unit_test(a_plan_is_reused_without_allocating),
                                       cmocka_unit_test(unknown_names_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
