/* Gain files as people save them. */
#include "check.h"

#include "core/memory.h"
#include "io/gain.h"

/* Expects 20, -6.5 and 0 dB. */
static chl_status read_bytes(const char *bytes, size_t size) {
    float *factors;
    CHL_TRY(chl_gain_read(scratch_file("g.txt", bytes, size), 3, &factors, &last_error));
    assert_near(factors[0], 10, 1e-6);
    assert_near(factors[1], 0.4731513, 1e-6);
    assert_near(factors[2], 1, 0);
    chl_free(factors);
    return CHL_OK;
}

static chl_status read_text(const char *text) {
    return read_bytes(text, strlen(text));
}

static void accepted_forms(void **state) {
    (void)state;
    const char *const texts[] = {
        "20\n-6.5\n0",
        "\xef\xbb\xbf+2.0e+01\r\n-6.5\r\n\r\n0\r\n",
        "# 3 pulses\n% dB\n20 // first\n\n  -6.5\t\n0 # last\n",
        "Receiver gain, 2 May\ngain_db\n20 dB\n-6.5dB\n0\n",
        "20, -6.5, 0,\n",
        "[20 -6.5\t0]",
        "20;-6,5;0;",
        "\"20\",\n\"-6.5\",\n\"0\",\n,\n",
        "pulse,gain_db\n0,20\n1,-6.5\n2,0\n",
        "7769;20\n7770;-6,5\n7771;0\n",
        "1\t20\n2\t-6.5\n3\t0\n",
    };
    for (size_t i = 0; i < CHL_COUNT(texts); i++)
        require(read_text(texts[i]) == CHL_OK, "form %zu: %s", i, last_error.message);
    const char utf16[] = {'\xff', '\xfe', '2', 0, '0', 0, '\n', 0, '-', 0,
                          '6',    0,      '.', 0, '5', 0, '\n', 0, '0', 0};
    assert_ok(read_bytes(utf16, sizeof utf16));
}

static void refusals_name_the_line(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"", "found 0"},
        {"20\n-6.5\n", "expected 3 gains, one for each pulse, found 2"},
        {"20\n-6.5\n0\n1\n", "found 4"},
        {"2O\n-6.5\n0\n", "found 2; line 1, \"2O\""},
        {"1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18", "pulse numbers"},
        {"20\nnan\n0\n", "g.txt:2: expected a number in dB, found \"nan\""},
        {"20\n-6.5.1\n0\n", "g.txt:2:"},
        {"20\n-6,5\n0\n", "use a decimal point"},
        {"20,0\n-6,5\n0,0\n", "decimal comma"},
        {"0 20\n2 -6.5\n3 0\n", "g.txt:2: expected one gain, or a pulse number"},
        {"0 1 20\n1 1 -6.5\n2 1 0\n", "g.txt:2: expected one gain on each line"},
        {"20\n6500\n0\n", "g.txt:2: expected a gain within"},
    };
    for (size_t i = 0; i < CHL_COUNT(cases); i++)
        assert_refused(read_text(cases[i][0]), cases[i][1]);
}

static void failing_allocations(void **state) {
    (void)state;
    for (long count = 0; count < 2; count++) {
        chl_alloc_fail_after(count);
        assert_int_equal(read_text("20 -6.5 0"), CHL_FAILED);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accepted_forms),
        cmocka_unit_test(refusals_name_the_line),
        cmocka_unit_test(failing_allocations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
