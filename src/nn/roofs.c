#include "nn/roofs.h"

#include "core/statistics.h"
#include "nn/runner.h"

enum { IN, OUT, RUNS = 5 };

/* The best time of a network with this one layer, between two square matrices. */
static chl_status time_layer(const chl_device *device, chl_nn_precision precision,
                             chl_nn_layer layer, int64_t side, double *time_s, chl_error *error) {
    const size_t bytes = (size_t)(side * side) * sizeof(float);
    chl_nn_value values[] = {
        [IN] = {CHL_PLACE_INPUT, .bytes = bytes}, [OUT] = {CHL_PLACE_OUTPUT, .bytes = bytes}};
    layer.out = OUT;
    layer.name = layer.label = "roof";
    layer.shape = (chl_nn_shape){2, {side, side}};
    layer.bytes = 2.0 * (double)bytes;
    const chl_network network = {.layer_count = 1,
                                 .value_count = CHL_COUNT(values),
                                 .layers = &layer,
                                 .values = values,
                                 .input = layer.shape,
                                 .output = layer.shape};
    chl_nn_runner *runner;
    double times_s[RUNS] = {0};
    chl_status status = chl_nn_runner_create(&network, device, precision, &runner, error);
    if (status == CHL_OK)
        status = chl_nn_runner_time(runner, RUNS, times_s, error);
    chl_nn_runner_destroy(runner);
    chl_sort(times_s, RUNS);
    *time_s = times_s[0];
    return status;
}

chl_status chl_nn_roofs_measure(const chl_device *device, chl_nn_precision precision,
                                chl_nn_roofs *roofs, chl_error *error) {
    /* Enough work for all of the device, and more data than its caches hold. */
    const int64_t n = device->gpu ? 4096 : device->threads > 2 ? 1536 : 512;
    const int64_t side = device->gpu ? 8192 : device->threads > 2 ? 6144 : 3072;
    const chl_nn_layer product = {.kind = CHL_LAYER_PRODUCT,
                                  .in = {IN, IN, CHL_NN_NONE, CHL_NN_NONE},
                                  .product = {.batch = 1, .rows = n, .inner = n, .columns = n},
                                  .operations = 2 * pow((double)n, 3)};
    const chl_nn_layer copy = {
        .kind = CHL_LAYER_MAP,
        .in = {IN, CHL_NN_NONE, CHL_NN_NONE, CHL_NN_NONE},
        .map = {.shape = {1, {side * side}}, .in = {{.steps = {1}}}, .out = {.steps = {1}}}};
    double product_s, copy_s;
    CHL_TRY(time_layer(device, precision, product, n, &product_s, error));
    CHL_TRY(time_layer(device, precision, copy, side, &copy_s, error));
    *roofs = (chl_nn_roofs){product.operations / product_s,
                            2.0 * (double)(side * side) * sizeof(float) / copy_s};
    return CHL_OK;
}
