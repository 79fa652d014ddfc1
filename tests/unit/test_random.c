/* The random numbers' building blocks, against published values and the C library. */
#include "check.h"

#include "dsp/random.h"

/* From the known-answer file of Random123, the generator's reference implementation. */
static void philox_gives_the_published_values(void **state) {
    (void)state;
    const struct {
        chl_bits counter;
        uint64_t key;
        chl_bits expected;
    } cases[] = {
        {{0, 0, 0, 0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{~0U, ~0U, ~0U, ~0U}, UINT64_MAX, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         0x299f31d0a4093822,
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        const chl_bits found = chl_philox(cases[i].counter, cases[i].key);
        assert_memory_equal(&found, &cases[i].expected, sizeof found);
    }
}

static void exponential_is_a_logarithm(void **state) {
    (void)state;
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 1 + bits / 997)
        assert_near(chl_exponential((uint32_t)bits), -log((double)(bits >> 1 | 1) * 0x1p-31), 3e-6);
    for (uint32_t below = 0; below < 4096; below++)
        assert_true(chl_exponential(UINT32_MAX - below) >= 0);
}

static void phasor_is_a_cosine_and_a_sine(void **state) {
    (void)state;
    for (int step = -2048; step <= 2048; step++) {
        const chl_cf32 phasor = chl_phasor((float)step / 4096);
        assert_near(phasor.re, cos(CHL_PI * step / 2048), 1.5e-6);
        assert_near(phasor.im, sin(CHL_PI * step / 2048), 1.5e-6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_values),
        cmocka_unit_test(exponential_is_a_logarithm),
        cmocka_unit_test(phasor_is_a_cosine_and_a_sine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
