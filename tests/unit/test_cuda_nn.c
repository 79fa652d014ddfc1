/* The GPU's engine against the plain layers, with each of its methods. */
#include "nn_layers.h"
#include "on_gpu.h"

#include "nn/runner.h"

#include <pthread.h>

#define METHOD "CHIRPLINE_GPU_METHOD"

/* Operands that are rounded to TF32 cannot meet the first. */
static const double tolerances[] = {[CHL_NN_FP32] = 2e-5, [CHL_NN_TF32] = 1e-2};
static const char *const methods[] = {"direct", "tiled", "fused", "unfused"};

static chl_context context;

static void check_random(chl_nn_layer_kind kind, int count, chl_nn_precision precision) {
    check_random_layers(kind, count, &context.device, precision, tolerances[precision]);
}

static int allow_all_methods(void **state) {
    (void)state;
    return unsetenv(METHOD);
}

static void layers_without_weights(void **state) {
    (void)state;
    check_random(CHL_LAYER_POOLING, 150, CHL_NN_FP32);
    check_random(CHL_LAYER_MAP, 150, CHL_NN_FP32);
    check_random(CHL_LAYER_ALONG, 150, CHL_NN_FP32);
}

static void own_kernels(void **state) {
    (void)state;
    setenv(METHOD, "tiled", 1);
    check_random(CHL_LAYER_CONVOLUTION, 120, CHL_NN_FP32);
    setenv(METHOD, "direct", 1);
    check_random(CHL_LAYER_CONVOLUTION, 120, CHL_NN_FP32);
    check_random(CHL_LAYER_PRODUCT, 120, CHL_NN_FP32);
}

static void library_kernels(void **state) {
    (void)state;
    for (chl_nn_precision precision = CHL_NN_FP32; precision <= CHL_NN_TF32; precision++)
        for (int fused = 0; fused < 2; fused++) {
            setenv(METHOD, fused ? "fused" : "unfused", 1);
            check_random(CHL_LAYER_CONVOLUTION, 48, precision);
            check_random(CHL_LAYER_PRODUCT, 48, precision);
        }
}

static chl_nn_convolution square(int64_t batch, int64_t channels, int64_t side, int64_t filters,
                                 int64_t taps, int64_t stride, int64_t groups) {
    const int64_t padding = taps / 2;
    return (chl_nn_convolution){.window = {.batch = batch,
                                           .channels = channels,
                                           .in = {1, side, side},
                                           .taps = {1, taps, taps},
                                           .stride = {1, stride, stride},
                                           .dilation = {1, 1, 1},
                                           .before = {0, padding, padding},
                                           .after = {0, padding, padding}},
                                .filters = filters,
                                .groups = groups};
}

/* With a bias, and an activation that the libraries can fuse. */
static void fusable_case(layer_case *made, chl_nn_convolution convolution, bool adds, bool relu) {
    for (uint64_t seed = 0;; seed++) {
        convolution_case(made, convolution, seed);
        if (made->data[CHL_NN_BIAS] && !made->data[CHL_NN_ADDEND] == !adds)
            break;
        release_layer_case(made);
    }
    made->layer.activation = (chl_nn_activation){relu ? CHL_NN_CLIP : CHL_NN_IDENTITY, 0, INFINITY};
}

/* They have several tiles, long sums, and the sizes for which cuDNN has its other engines. */
static void wide_convolutions(void **state) {
    (void)state;
    const chl_nn_convolution layers[] = {
        square(1, 3, 64, 64, 7, 2, 1),   square(1, 64, 14, 64, 3, 1, 1),
        square(1, 256, 7, 72, 3, 2, 1),  square(3, 130, 9, 134, 1, 1, 2),
        square(2, 96, 14, 96, 5, 1, 96), square(1, 2, 20, 5, 17, 1, 1)};
    for (size_t i = 0; i < CHL_COUNT(layers); i++) {
        layer_case made;
        fusable_case(&made, layers[i], i % 2, i % 3 != 2);
        for (size_t method = 0; method < CHL_COUNT(methods); method++) {
            setenv(METHOD, methods[method], 1);
            check_layer_case(&made, &context.device, CHL_NN_FP32, tolerances[CHL_NN_FP32]);
            check_layer_case(&made, &context.device, CHL_NN_TF32, tolerances[CHL_NN_TF32]);
        }
        release_layer_case(&made);
    }
}

/* A fused kernel gets the output in place of an addend that the layer lacks. */
static void an_earlier_output_leaves_no_trace(void **state) {
    (void)state;
    enum { CHANNELS = 32, SIDE = 12, COUNT = CHANNELS * SIDE * SIDE };
    static float huge[COUNT], first[COUNT], again[COUNT];
    for (int i = 0; i < COUNT; i++)
        huge[i] = i % 37 ? 0 : INFINITY;
    layer_case made;
    fusable_case(&made, square(1, CHANNELS, SIDE, CHANNELS, 3, 1, 1), false, true);
    setenv(METHOD, "fused", 1);
    for (chl_nn_precision precision = CHL_NN_FP32; precision <= CHL_NN_TF32; precision++) {
        chl_nn_runner *runner;
        assert_ok(
            chl_nn_runner_create(&made.network, &context.device, precision, &runner, &last_error));
        assert_ok(chl_nn_runner_run(runner, made.data[0], first, &last_error));
        assert_ok(chl_nn_runner_run(runner, huge, again, &last_error));
        assert_ok(chl_nn_runner_run(runner, made.data[0], again, &last_error));
        assert_memory_equal(first, again, sizeof first);
        chl_nn_runner_destroy(runner);
    }
    release_layer_case(&made);
}

static void a_process_keeps_its_choices(void **state) {
    (void)state;
    uint64_t hashes[2];
    for (int i = 0; i < 2; i++)
        hashes[i] = check_random_layers(CHL_LAYER_CONVOLUTION, 16, &context.device, CHL_NN_FP32,
                                        tolerances[CHL_NN_FP32]);
    assert_int_equal(hashes[0], hashes[1]);
}

static void an_unknown_method_is_refused(void **state) {
    (void)state;
    layer_case made;
    chl_nn_runner *runner;
    random_layer_case(&made, CHL_LAYER_PRODUCT, 0);
    setenv(METHOD, "fastest", 1);
    assert_refused(
        chl_nn_runner_create(&made.network, &context.device, CHL_NN_FP32, &runner, &last_error),
        "found 'fastest'");
    chl_nn_runner_destroy(runner);
    release_layer_case(&made);
}

static void check_with_each_method(const chl_device *device, int64_t channels) {
    layer_case made[2];
    fusable_case(&made[0], square(1, channels, 14, 64, 3, 1, 1), true, true);
    random_layer_case(&made[1], CHL_LAYER_PRODUCT, 8 * (uint64_t)channels + 7);
    for (int i = 0; i < 2; i++) {
        for (size_t method = 0; method < CHL_COUNT(methods); method++) {
            setenv(METHOD, methods[method], 1);
            check_layer_case(&made[i], device, CHL_NN_TF32, tolerances[CHL_NN_TF32]);
        }
        release_layer_case(&made[i]);
    }
}

static void in_a_partition(void **state) {
    (void)state;
    chl_device device = context.device;
    chl_gpu_partition own = {.sms = 16};
    const chl_status made = device.gpu->partitions_create(device.index, &own, 1, NULL, &last_error);
    device.place = (chl_gpu_place){.partition = own.handle, .sms = own.sms};
    if (made == CHL_OK)
        check_with_each_method(&device, 64);
    device.gpu->partition_destroy(own.handle);
    if (made != CHL_OK)
        skip();
    check_with_each_method(&context.device, 56); /* with the handles that served the partition */
}

static pthread_barrier_t barrier;

static void *capture_meanwhile(void *status) {
    const chl_gpu *gpu = context.device.gpu;
    void *graph = NULL;
    gpu->select(context.device.index, NULL);
    gpu->capture_begin(context.stream, NULL);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    *(chl_status *)status = gpu->capture_end(context.stream, &graph, NULL);
    gpu->graph_destroy(graph);
    return NULL;
}

/* It comes first, so that the libraries are loaded and started meanwhile too. */
static void while_another_thread_captures(void **state) {
    (void)state;
    static chl_status status;
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, capture_meanwhile, &status), 0);
    pthread_barrier_wait(&barrier);
    check_with_each_method(&context.device, 48);
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    assert_int_equal(status, CHL_OK);
}

int main(int count, char **words) {
    const int missing = open_gpu(&context, count, words);
    if (missing)
        return missing;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(while_another_thread_captures, allow_all_methods),
        cmocka_unit_test_setup(layers_without_weights, allow_all_methods),
        cmocka_unit_test_setup(own_kernels, allow_all_methods),
        cmocka_unit_test_setup(library_kernels, allow_all_methods),
        cmocka_unit_test_setup(wide_convolutions, allow_all_methods),
        cmocka_unit_test_setup(an_earlier_output_leaves_no_trace, allow_all_methods),
        cmocka_unit_test_setup(a_process_keeps_its_choices, allow_all_methods),
        cmocka_unit_test_setup(an_unknown_method_is_refused, allow_all_methods),
        cmocka_unit_test_setup(in_a_partition, allow_all_methods),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    chl_context_destroy(&context);
    return failures;
}
