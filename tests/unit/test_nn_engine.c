/* The plain layers against sums by hand, and the CPU's engine against the plain layers. */
#include "nn_layers.h"

#include "core/memory.h"
#include "core/module.h"
#include "device/simd.h"
#include "nn/cpu.h"
#include "nn/cpu_step.h"
#include "nn/plain.h"

#include <dirent.h>
#include <dlfcn.h>
#include <float.h>

#define TOLERANCE 1e-5

static const chl_blas *blas;

static chl_nn_window along_row(int64_t channels, int64_t in, int64_t out, int64_t taps,
                               int64_t stride, int64_t dilation, int64_t before, int64_t after) {
    return (chl_nn_window){1,
                           channels,
                           {1, 1, in},
                           {1, 1, out},
                           {1, 1, taps},
                           {1, 1, stride},
                           {1, 1, dilation},
                           {0, 0, before},
                           {0, 0, after}};
}

static void assert_plain(chl_nn_layer layer, const void *const in[CHL_NN_OPERANDS], int count,
                         const float *expected) {
    float out[8];
    chl_nn_plain(&layer, in, out);
    for (int i = 0; i < count; i++)
        assert_near(out[i], expected[i], 1e-6);
}

static void plain_layers_give_sums_by_hand(void **state) {
    (void)state;
    const float x[] = {1, 2, 3, 4, 5, 6}, w[] = {1, 10, 100, -1}, bias[] = {0.5F, 0};
    const void *const in[CHL_NN_OPERANDS] = {x, w, bias}, *const alone[CHL_NN_OPERANDS] = {x};
    assert_plain((chl_nn_layer){CHL_LAYER_CONVOLUTION, .activation = {CHL_NN_CLIP, -4, 1000},
                                .convolution = {along_row(2, 3, 2, 2, 1, 2, 1, 0), 2, 2}},
                 in, 4, (float[]){20.5F, 31.5F, -4, 394});
    assert_plain((chl_nn_layer){CHL_LAYER_PRODUCT, .product = {1, 3, 2, 2, .transposed = {1, 1}}},
                 in, 6, (float[]){41.5F, 96, 52.5F, 195, 63.5F, 294});

    /* The last window has an input, a place of padding, and a place beyond that. */
    const chl_nn_window window = along_row(1, 6, 4, 3, 2, 1, 1, 1);
    assert_plain((chl_nn_layer){CHL_LAYER_POOLING, .pooling = {window, true, true}}, alone, 4,
                 (float[]){1, 3, 5, 3});
    assert_plain((chl_nn_layer){CHL_LAYER_POOLING, .pooling = {window, true, false}}, alone, 4,
                 (float[]){1.5F, 3, 5, 6});
    assert_plain((chl_nn_layer){CHL_LAYER_POOLING, .pooling = {.window = window}}, alone, 4,
                 (float[]){2, 4, 6, 6});

    const chl_nn_map map = {CHL_NN_MULTIPLY, {2, {2, 3}}, {{2, {3, -1}}, {0, {1, 0}}}, {0, {1, 2}}};
    assert_plain((chl_nn_layer){CHL_LAYER_MAP, .map = map}, (const void *[]){x, w, NULL, NULL}, 6,
                 (float[]){3, 60, 2, 50, 1, 40});
    assert_plain((chl_nn_layer){CHL_LAYER_ALONG, .along = {CHL_NN_MEAN, 1, 3, 2, 0}}, alone, 2,
                 (float[]){3, 4});
    const float low = 1 / (1 + expf(1));
    assert_plain((chl_nn_layer){CHL_LAYER_ALONG, .along = {CHL_NN_SOFTMAX, 2, 2, 1, 0}}, alone, 4,
                 (float[]){low, 1 - low, low, 1 - low});
}

static int count_threads(void) {
    DIR *folder = opendir("/proc/self/task");
    require(folder, "cannot list the threads");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Before the other tests, which start OpenMP's threads. */
static void blas_starts_no_threads_and_stays_in_its_room(void **state) {
    enum { SIDE = CHL_BLAS_SIDE, FLOATS = SIDE * SIDE };
    char *room = chl_alloc(2, CHL_BLAS_ROOM_BYTES, &last_error);
    float *ones = chl_alloc(2 * FLOATS, sizeof *ones, &last_error);
    require(room && ones, "out of memory");
    for (int i = 0; i < FLOATS; i++)
        ones[i] = 1;
    const chl_matrix matrix = {ones, SIDE, false};
    blas->start();
    blas->multiply(
        &(chl_blas_product){SIDE, SIDE, SIDE, matrix, matrix, ones + FLOATS, SIDE, false}, room);
    assert_near(ones[2 * FLOATS - 1], SIDE, 0);
    assert_true(!memcmp(room + CHL_BLAS_ROOM_BYTES, room + CHL_BLAS_ROOM_BYTES + 1,
                        CHL_BLAS_ROOM_BYTES - 1));
    if (!dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_NOLOAD)) { /* it has its own copy */
        assert_int_equal(count_threads(), *(int *)*state);
        assert_true(chl_simd_best() == CHL_SIMD_PLAIN ||
                    memcmp(room, room + 1, CHL_BLAS_ROOM_BYTES));
    }
    chl_free(ones);
    chl_free(room);
}

/* A convolution of an image, padded to keep its size. */
typedef struct shape {
    int64_t batch, channels, filters, groups, height, width, taps, stride, dilation;
    const char *method;
} shape;

/* Each is cut in a way that small ones are not. */
static const shape shapes[] = {
    {1, 23, 21, 1, 19, 23, 3, 1, 1, "Winograd+sgemm"},
    {2, 28, 100, 2, 10, 11, 3, 1, 1, "Winograd+sgemm"},
    {1, 21, 21, 1, 3, 135, 3, 1, 1, "Winograd+sgemm"},
    {1, 50, 101, 1, 9, 9, 3, 2, 1, "unfold+sgemm"},
    {1, 9, 33, 1, 2, 301, 2, 1, 3, "unfold+sgemm"},
    {1, 24, 40, 1, 2, 2, 3, 2, 1, "unfold+sgemm"},
    {2, 66, 22, 2, 17, 19, 1, 1, 1, "sgemm"},
    {1, 600, 110, 1, 3, 3, 1, 1, 1, "sgemm"},
    {3, 70, 300, 1, 1, 1, 1, 1, 1, "sgemm"},
    {1, 3, 70, 1, 37, 41, 3, 2, 1, "direct"},
    {2, 37, 37, 37, 15, 14, 3, 1, 1, "direct"},
    {1, 2, 3, 1, 1, 2500, 3, 1, 700, "direct"},
    {1, 200, 2, 1, 12, 30, 3, 1, 1, "direct"},
    {1, 5, 9, 1, 33, 35, 1, 1, 1, "direct"},
};

static void shape_case(layer_case *made, const shape *of, uint64_t seed) {
    const int64_t pad = of->taps / 2 * of->dilation;
    const chl_nn_window window = {.batch = of->batch,
                                  .channels = of->channels,
                                  .in = {1, of->height, of->width},
                                  .taps = {1, of->taps, of->taps},
                                  .stride = {1, of->stride, of->stride},
                                  .dilation = {1, of->dilation, of->dilation},
                                  .before = {0, pad, pad},
                                  .after = {0, pad, pad}};
    convolution_case(made, (chl_nn_convolution){window, of->filters, of->groups}, seed);
    assert_string_equal(chl_nn_plan_convolution(&made->layer, 1).method, of->method);
}

static uint64_t check_all(int threads, int count) {
    const chl_device device = chl_device_cpu(threads);
    uint64_t hash = 0;
    for (chl_nn_layer_kind kind = 0; kind < CHL_LAYER_BINARY; kind++)
        hash += check_random_layers(kind, count, &device, CHL_NN_FP32, TOLERANCE);
    for (size_t i = 0; i < CHL_COUNT(shapes); i++) {
        layer_case made;
        shape_case(&made, &shapes[i], i + (size_t)count);
        if (count % 2)
            spoil_layer_case(&made);
        hash += check_layer_case(&made, &device, CHL_NN_FP32, TOLERANCE);
        release_layer_case(&made);
    }
    return hash;
}

static void every_instruction_set_matches_the_plain_layers(void **state) {
    (void)state;
    for (chl_simd simd = CHL_SIMD_PLAIN, best = chl_simd_best(); simd <= best; simd++) {
        setenv("CHIRPLINE_SIMD", chl_simd_name(simd), 1);
        check_all(1, simd == best ? 300 : 101);
    }
}

static void threads_change_no_bit(void **state) {
    (void)state;
    assert_int_equal(check_all(1, 24), check_all(3, 24));
}

static void a_pooling_may_have_any_window(void **state) {
    (void)state;
    const chl_device device = chl_device_cpu(1);
    for (uint64_t seed = 0; seed < 8; seed++) {
        layer_case made;
        random_layer_case(&made, CHL_LAYER_POOLING, seed);
        chl_nn_window *window = &made.layer.pooling.window;
        const int64_t more = seed % 2 ? 1 << 28 : 3;
        window->taps[2] += more;
        window->before[2] += more * window->dilation[2];
        check_layer_case(&made, &device, CHL_NN_FP32, TOLERANCE);
        release_layer_case(&made);
    }
}

static void activations_hold_over_all_magnitudes(void **state) {
    (void)state;
    enum { COUNT = 2003 };
    float x[COUNT] = {NAN, INFINITY, -INFINITY}, y[COUNT];
    for (int i = 3; i < COUNT; i++)
        x[i] = (float)((i % 2 ? 1 : -1) * pow(10, -12 + 16.0 * i / COUNT));
    const chl_nn_row_kernels *rows = CHL_SIMD_VARIANT(chl_nn_rows, chl_simd_best());
    for (chl_nn_function function = 0; function <= CHL_NN_ROUND; function++) {
        const chl_nn_activation how = {function, 0.25F, 0.5F};
        rows->activate(how, x, y, COUNT);
        for (int i = 0; i < COUNT; i++) {
            const float wanted = chl_nn_activate(how, x[i]);
            require(y[i] == wanted || (isnan(y[i]) && isnan(wanted)) ||
                        fabsf(y[i] - wanted) <= 1e-6 * fabsf(wanted) + 1e-35,
                    "function %d of %g is %.9g, not %.9g", function, x[i], y[i], wanted);
        }
    }
}

static void only_create_allocates_and_any_allocation_may_fail(void **state) {
    (void)state;
    const chl_device device = chl_device_cpu(1);
    layer_case made;
    chl_context context;
    shape_case(&made, &shapes[0], 0);
    float *out = malloc(made.values[made.layer.out].bytes);
    assert_ok(
        chl_context_create(&context, &device, chl_nn_scratch_bytes(&made.network), &last_error));
    chl_status status = CHL_FAILED;
    for (long allowed = 0; status != CHL_OK; allowed++) {
        void *engine = NULL;
        chl_alloc_fail_after(allowed);
        status =
            chl_nn_cpu_engine.create(&made.network, CHL_NN_FP32, &context, &engine, &last_error);
        if (status == CHL_OK)
            assert_ok(
                chl_nn_cpu_engine.run(engine, &context, made.data[0], out, 0, 1, &last_error));
        assert_int_equal(status, chl_alloc_fail_after(-1) < 0 ? CHL_FAILED : CHL_OK);
        if (engine)
            chl_nn_cpu_engine.destroy(engine);
    }
    /* The caller still has its numbers below FLT_MIN. */
    volatile float tiny = FLT_MIN;
    tiny /= 4;
    assert_true(tiny * 4 == FLT_MIN);
    free(out);
    chl_context_destroy(&context);
    release_layer_case(&made);
}

int main(void) {
    int threads = count_threads();
    const void *module = NULL;
    if (chl_module_symbol("blas", "libopenblas-dev", "chl_blas_module", &module, &last_error)) {
        print_message("%s\n", last_error.message);
        return strstr(last_error.message, "this build has no") ? EXIT_SKIPPED : EXIT_FAILURE;
    }
    blas = module;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_layers_give_sums_by_hand),
        cmocka_unit_test_prestate(blas_starts_no_threads_and_stays_in_its_room, &threads),
        cmocka_unit_test(every_instruction_set_matches_the_plain_layers),
        cmocka_unit_test(threads_change_no_bit),
        cmocka_unit_test(a_pooling_may_have_any_window),
        cmocka_unit_test(activations_hold_over_all_magnitudes),
        cmocka_unit_test(only_create_allocates_and_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
