/* The CPU's engine against the plain layers. */
#include "nn_layers.h"

static void random_layers_match_the_plain_ones(void **state) {
    (void)state;
    const chl_device device = chl_device_cpu(1);
    for (chl_nn_layer_kind kind = 0; kind < CHL_LAYER_BINARY; kind++)
        check_random_layers(kind, 100, &device, CHL_NN_FP32, 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_layers_match_the_plain_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
