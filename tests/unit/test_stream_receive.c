/* The receive stage when memory runs out. */
#include "check.h"

#include "core/memory.h"
#include "io/difi.h"
#include "jobs/pipeline.h"

#include <stdio.h>

static chl_status run(const chl_options *options, json_t *result) {
    chl_stage_type source, sink;
    assert_ok(chl_stage_find("receive", &source, &last_error));
    assert_ok(chl_stage_find("discard", &sink, &last_error));
    const chl_stage_type *const types[] = {&source, &sink};
    return chl_pipeline_run_chain(types, 2, 2, options, NULL, result, &last_error);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    enum { PACKETS = 4, WORDS = 17 };
    uint8_t stream[PACKETS][4 * WORDS] = {0};
    for (unsigned i = 0; i < PACKETS; i++) {
        chl_store_big(stream[i], 4, CHL_DIFI_DATA_HEADER | i << 16 | WORDS);
        chl_store_big(stream[i] + 20, 8, i * 1000000);
    }
    char words[512];
    snprintf(words, sizeof words, "input=%s protocol=difi bits=16 unpaced=true",
             scratch_file("a.vrt", stream, sizeof stream));
    chl_options *options = options_from(words);
    for (long allowed = 0;; allowed++) {
        json_t *result = json_object();
        chl_alloc_fail_after(allowed);
        const chl_status status = run(options, result);
        const bool failed = chl_alloc_fail_after(-1) < 0;
        json_int_t samples = 0;
        json_unpack(result, "{s:{s:{s:I}}}", "results", "receive", "samples", &samples);
        json_decref(result);
        if (status == CHL_OK)
            assert_int_equal(samples, PACKETS * (WORDS - 7));
        else
            require(failed && status == CHL_FAILED && strstr(last_error.message, "out of memory"),
                    "after %ld allocations: %s", allowed, last_error.message);
        if (!failed)
            break;
    }
    chl_options_destroy(options);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
