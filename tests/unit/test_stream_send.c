/* The send stage's clock, and its failures. A loaded machine can only make it slower, so times are
 * checked from below. */
#include "check.h"

#include "core/memory.h"
#include "jobs/registry.h"
#include "jobs/send_pacer.h"

#include <stdio.h>
#include <unistd.h>

static chl_pacer pacer;
static const chl_context context;

/* How long a frame of 20 ms takes, in 100 batches of 16 KiB. */
static double send_frame(double time_s) {
    const double start_s = chl_now_s();
    chl_pacer_begin(&pacer, time_s, 0.02);
    for (int i = 1; i <= 100; i++)
        chl_pacer_wait(&pacer, i * 200e-6, 200e-6, 16384);
    chl_pacer_end(&pacer);
    return chl_now_s() - start_s;
}

static void a_frame_is_spread_over_its_duration(void **state) {
    (void)state;
    for (int leads = 0; leads < 2; leads++) {
        pacer = (chl_pacer){.context = &context, .leads = leads};
        assert_true(send_frame(0) > 0.019);
        assert_int_equal(pacer.errors.count, 100);
        assert_int_equal(pacer.underruns, 0);
    }
}

static void a_late_frame_is_counted_and_is_no_burst(void **state) {
    (void)state;
    pacer = (chl_pacer){.context = &context, .leads = true};
    send_frame(0);
    pacer.zero_s -= 10; /* as if the source had stalled for that long */
    pacer.left_s -= 10;
    assert_true(send_frame(0.02) > 0.009);
    assert_int_equal(pacer.underruns, 1);
    assert_true(pacer.errors.max_s > 9);
}

static void a_failed_allocation_leaves_no_capture(void **state) {
    (void)state;
    const int16_t samples[2 * 500] = {1, 2, 3};
    char words[1200], output[512];
    snprintf(output, sizeof output, "%s", scratch_path("out.pcap"));
    snprintf(words, sizeof words, "input=%s output=%s protocol=difi samples=100",
             scratch_file("in.ci16", samples, sizeof samples), output);
    chl_options *options = options_from(words);
    long failures = 0;
    for (long allowed = 0, left = -1; left < 0; allowed++) {
        json_t *result;
        unlink(output);
        chl_alloc_fail_after(allowed);
        const chl_status status =
            chl_job_execute(&chl_replay_job, options, NULL, &result, &last_error);
        left = chl_alloc_fail_after(-1);
        json_decref(result);
        require(status != CHL_INVALID && (left < 0 || status == CHL_OK), "%s", last_error.message);
        assert_int_equal(access(output, F_OK) == 0, status == CHL_OK);
        failures += status != CHL_OK;
    }
    assert_true(failures > 10);
    chl_options_destroy(options);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_spread_over_its_duration),
        cmocka_unit_test(a_late_frame_is_counted_and_is_no_burst),
        cmocka_unit_test(a_failed_allocation_leaves_no_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
