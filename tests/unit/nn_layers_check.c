#include "nn_layers.h"

#include "core/array.h"
#include "nn/plain.h"

/* Floats on each side of the input and the output, which leaves those aligned to 16 bytes only. */
enum { GUARD = 68 };

/* Neither layers nor guards give this by chance. */
static const float untouched = -12345.678F;

/* Floats between guards, with a copy on the device. */
typedef struct guarded {
    int64_t count; /* with the guards */
    float *host, *device;
} guarded;

static chl_space space_of(const chl_context *context) {
    return context->device.gpu ? CHL_SPACE_GPU : CHL_SPACE_HOST;
}

static float *filled(int64_t count, float value) {
    float *data = malloc((size_t)count * sizeof *data);
    require(data, "out of memory");
    for (int64_t i = 0; i < count; i++)
        data[i] = value;
    return data;
}

static guarded guard(const chl_context *context, size_t bytes, float value) {
    guarded made = {.count = (int64_t)(bytes / sizeof(float)) + GUARD + GUARD};
    void *memory = NULL;
    assert_ok(chl_device_alloc(&context->device, space_of(context),
                               (size_t)made.count * sizeof(float), &memory, &last_error));
    made.device = memory;
    made.host = filled(made.count, value);
    return made;
}

static void release(const chl_context *context, const guarded *floats) {
    chl_device_free(&context->device, space_of(context), floats->device);
    free(floats->host);
}

static void copy(const chl_context *context, float *to, float *from, int64_t count) {
    const chl_array target = chl_array_view(to, CHL_F32, 1, count);
    const chl_array source = chl_array_view(from, CHL_F32, 1, count);
    const chl_gpu *gpu = context->device.gpu;
    if (!gpu) {
        chl_array_copy(&target, &source);
        return;
    }
    assert_ok(gpu->copy(&target, &source, context->stream, &last_error));
    assert_ok(gpu->stream_finish(context->stream, &last_error));
}

static uint64_t compare(const layer_case *made, const guarded *output, const char *method,
                        double tolerance) {
    float *expected = filled(output->count, untouched);
    chl_nn_plain(&made->layer, (const void *const *)made->data, expected + GUARD);
    uint64_t hash = 0;
    for (int64_t i = 0; i < output->count; i++) {
        const double found = output->host[i], wanted = expected[i];
        const bool exact = !isfinite(wanted) || expected[i] == untouched;
        require(found == wanted || (isnan(found) && isnan(wanted)) ||
                    (!exact && fabs(found - wanted) <= tolerance * (1 + fabs(wanted))),
                "kind %d, seed %d, by %s: output %d of %d is %.9g, not %.9g", made->layer.kind,
                (int)made->seed, method, (int)i - GUARD, (int)output->count - 2 * GUARD, found,
                wanted);
        uint32_t bits;
        memcpy(&bits, &output->host[i], sizeof bits);
        hash = hash * 1099511628211U + bits;
    }
    free(expected);
    return hash;
}

uint64_t check_layer_case(const layer_case *made, const chl_device *device,
                          chl_nn_precision precision, double tolerance) {
    const chl_nn_engine *engine = NULL;
    chl_context context;
    void *state = NULL;
    assert_ok(chl_nn_engine_find(device, &engine, &last_error));
    assert_ok(
        chl_context_create(&context, device, chl_nn_scratch_bytes(&made->network), &last_error));
    require(engine->create(&made->network, precision, &context, &state, &last_error) == CHL_OK,
            "kind %d, seed %d: %s", made->layer.kind, (int)made->seed, last_error.message);

    /* Whatever uses the input's guards gives NaN. */
    const guarded input = guard(&context, made->values[0].bytes, NAN);
    const guarded output = guard(&context, made->values[made->layer.out].bytes, untouched);
    float *in = input.device + GUARD, *out = output.device + GUARD;
    memcpy(input.host + GUARD, made->data[0], made->values[0].bytes);
    copy(&context, input.device, input.host, input.count);
    copy(&context, output.device, output.host, output.count);
    for (int run = 0; run < 2; run++)
        assert_ok(engine->run(state, &context, in, out, 0, 1, &last_error));
    copy(&context, output.host, output.device, output.count);

    chl_nn_launch launches[CHL_NN_MAX_LAUNCHES] = {0};
    int count = 0;
    assert_ok(engine->describe(state, &context, in, out, 0, launches, &count, &last_error));
    assert_in_range(count, 0, CHL_NN_MAX_LAUNCHES);
    for (int i = 0; i < count; i++)
        assert_true(launches[i].name[0] && launches[i].blocks > 0 && launches[i].at_once > 0);
    const uint64_t hash = compare(made, &output, launches[0].name, tolerance);

    engine->destroy(state);
    release(&context, &input);
    release(&context, &output);
    chl_context_destroy(&context);
    return hash;
}

uint64_t check_random_layers(chl_nn_layer_kind kind, int count, const chl_device *device,
                             chl_nn_precision precision, double tolerance) {
    uint64_t hash = 0;
    for (int seed = 0; seed < count; seed++) {
        layer_case made;
        random_layer_case(&made, kind, (uint64_t)seed);
        hash = hash * 31 + check_layer_case(&made, device, precision, tolerance);
        release_layer_case(&made);
    }
    return hash;
}
