/* Batch jobs, whose stages are in a row, with an operator whose answer shows any misplaced row. */
#include "check.h"
#include "mock_gpu.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "stream/basic.h"
#include "stream/endpoints.h"
#include "stream/executor.h"

enum { ROWS = 103, COLUMNS = 5 };

/* Output row r is the sum of gain * input over the rows r - before to r + after. */
typedef struct summer {
    chl_region region;
    int64_t failing_frame;
} summer;

static int flushes;

static chl_status plan_sums(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                            chl_error *error) {
    (void)error;
    const summer *self = memcpy(plan, config, sizeof *self);
    layout->region = self->region;
    layout->out->fields[CHL_FIELD_SAMPLES] =
        chl_array_view(NULL, CHL_F32, self->region.hop, COLUMNS);
    layout->out->length = in->length;
    layout->parameter_bytes = sizeof(int64_t);
    return CHL_OK;
}

static void prepare_sums(const void *plan, const chl_frame *in, chl_frame *out, void *parameters) {
    const int64_t hop = ((const summer *)plan)->region.hop;
    out->first_row = in->sequence * hop;
    out->fields[CHL_FIELD_SAMPLES].rows = chl_min(hop, ROWS - out->first_row);
    *(int64_t *)parameters = out->first_row - in->first_row;
}

static chl_status create_sums(const void *plan, chl_context *context, void **state,
                              chl_error *error) {
    (void)context;
    *state = chl_alloc(1, sizeof(summer), error);
    return *state && memcpy(*state, plan, sizeof(summer)) ? CHL_OK : CHL_FAILED;
}

static chl_status execute_sums(void *state, chl_context *context, const chl_frame *in,
                               const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context;
    const summer *self = state;
    if (in->sequence == self->failing_frame)
        return chl_fail(error, CHL_INVALID, "a bad frame");
    const chl_array *samples = &in->fields[CHL_FIELD_SAMPLES],
                    *sums = &out->fields[CHL_FIELD_SAMPLES];
    const float *gain = in->fields[CHL_FIELD_GAIN].data;
    for (int64_t row = 0; row < sums->rows; row++) {
        const int64_t centre = row + *(const int64_t *)parameters;
        const int64_t end = chl_min(centre + self->region.after + 1, samples->rows);
        float *sum = memset(chl_array_row(sums, row), 0, COLUMNS * sizeof *sum);
        for (int64_t i = chl_max(centre - self->region.before, 0); i < end; i++)
            for (int column = 0; column < COLUMNS; column++)
                sum[column] += gain[i] * ((const float *)chl_array_row(samples, i))[column];
    }
    return CHL_OK;
}

static chl_status count_flush(void *state, chl_error *error) {
    (void)state, (void)error;
    flushes++;
    return CHL_OK;
}

static const chl_backend sums_backend = {
    .create = create_sums, .execute = execute_sums, .flush = count_flush, .destroy = chl_free};

static chl_status launch_sums(void *state, chl_context *context, const chl_frame *in,
                              const chl_frame *out, const void *parameters, chl_error *error) {
    if (in->sequence == ((const summer *)state)->failing_frame)
        return chl_fail(error, CHL_INVALID, "a bad frame");
    return mock_launch(&sums_backend, state, context, in, 1, out, 1, parameters);
}

static chl_status find_backend(const chl_backend **backend, chl_error *error) {
    static const chl_backend mock = {
        .create = create_sums, .execute = launch_sums, .flush = count_flush, .destroy = chl_free};
    (void)error;
    *backend = &mock;
    return CHL_OK;
}

static const chl_operator sums_operator = {
    CHL_OPERATOR("sums"),    CHL_FILTER_PORTS,     .plan_bytes = sizeof(summer), .plan = plan_sums,
    .prepare = prepare_sums, .cpu = &sums_backend, .cuda = find_backend};

static float input[ROWS][COLUMNS], output[ROWS][COLUMNS], gains[ROWS];
static chl_array input_view, output_view;

static chl_status compile(summer config, bool on_gpu, int slots, chl_schedule *schedule) {
    for (int row = 0; row < ROWS; row++) {
        gains[row] = (float)(1 + row % 3);
        for (int column = 0; column < COLUMNS; column++) {
            input[row][column] = (float)((row * row + column) % 251);
            output[row][column] = NAN;
        }
    }
    output_view = chl_array_view(output, CHL_F32, ROWS, COLUMNS);
    input_view = chl_array_view(input, CHL_F32, ROWS, COLUMNS);
    const chl_source_config source = {.shape = input_view, .array = &input_view, .gain = gains};
    const chl_sink_config sink = {.array = &output_view};
    const chl_stage stages[] = {{&chl_source_operator, &source, .on_gpu = false},
                                {&sums_operator, &config, .on_gpu = on_gpu},
                                {&chl_sink_operator, &sink, .on_gpu = false}};
    return chl_schedule_chain(stages, CHL_COUNT(stages), slots, schedule, &last_error);
}

static chl_status run(summer config, bool on_gpu, int slots) {
    chl_schedule schedule;
    chl_status status = compile(config, on_gpu, slots, &schedule);
    if (status == CHL_OK)
        status = chl_schedule_run(&schedule, &mock_device, NULL, &last_error);
    chl_schedule_destroy(&schedule);
    return status;
}

static void check_output(chl_region region) {
    for (int64_t row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            float sum = 0;
            for (int64_t i = chl_max(row - region.before, 0);
                 i <= chl_min(row + region.after, ROWS - 1); i++)
                sum += gains[i] * input[i][column];
            assert_near(output[row][column], sum, 0);
        }
}

static void any_overlap_is_supplied(void **state) {
    (void)state;
    uint64_t seed = 7;
    for (int trial = 0; trial < 120; trial++) {
        int64_t sizes[3];
        for (int i = 0; i < 3; i++)
            sizes[i] = (int64_t)(130 * pow(random_signed(&seed), 4));
        const summer config = {{1 + sizes[0], sizes[1], sizes[2], 0}, -1};
        assert_ok(run(config, trial % 2, 1 + trial % 3));
        check_output(config.region);
    }
}

static void transfers_are_inserted(void **state) {
    (void)state;
    chl_schedule schedule;
    assert_ok(compile((summer){{10, 3, 4, 0}, -1}, true, 2, &schedule));
    const char *const names[] = {"read", "sums.upload", "sums", "sums.download", "write"};
    const chl_space spaces[] = {CHL_SPACE_PINNED, CHL_SPACE_GPU, CHL_SPACE_GPU, CHL_SPACE_PINNED};
    assert_int_equal(schedule.step_count, CHL_COUNT(names));
    for (size_t i = 0; i < CHL_COUNT(names); i++)
        assert_string_equal(schedule.steps[i].name, names[i]);
    for (size_t i = 0; i < CHL_COUNT(spaces); i++)
        assert_int_equal(schedule.steps[i].rings->space, spaces[i]);
    assert_int_equal(schedule.frames, 11);
    assert_int_equal(schedule.steps[1].rings->fields[CHL_FIELD_GAIN].rows, 17);
    chl_schedule_destroy(&schedule);
}

static void a_second_run_allocates_nothing(void **state) {
    (void)state;
    const summer config = {{9, 20, 2, 0}, -1};
    chl_schedule schedule;
    chl_executor *executor;
    assert_ok(compile(config, false, 2, &schedule));
    assert_ok(chl_executor_create(&schedule, &mock_device, NULL, NULL, &executor, &last_error));
    chl_alloc_fail_after(0);
    for (int round = 0; round < 2; round++) {
        memset(output, 0, sizeof output);
        assert_ok(chl_executor_run(executor, &last_error));
        check_output(config.region);
    }
    assert_int_equal(chl_alloc_fail_after(-1), 0);
    chl_executor_destroy(executor);
    chl_schedule_destroy(&schedule);
}

static void a_failing_stage_stops_the_rest(void **state) {
    (void)state;
    flushes = 0;
    for (int frame = 0; frame < 11; frame++)
        assert_refused(run((summer){{10, 3, 4, 0}, frame}, frame % 2, 2), "a bad frame");
    assert_int_equal(flushes, 0);
    assert_ok(run((summer){{10, 3, 4, 0}, 11}, false, 2));
    assert_int_equal(flushes, 1);
}

/* A source whose rows hold their own numbers, which reach it through each row's parameters. */
static chl_status plan_numbers(const void *config, const chl_port *in, void *plan,
                               chl_layout *layout, chl_error *error) {
    (void)in, (void)plan, (void)error;
    layout->out->fields[CHL_FIELD_SAMPLES] = chl_array_view(NULL, CHL_F32, 20, COLUMNS);
    layout->out->length = *(const int64_t *)config;
    layout->row_parameter_bytes = sizeof(float);
    layout->parameter_bytes = 20 * sizeof(float);
    return CHL_OK;
}

static void prepare_numbers(const void *plan, const chl_frame *in, chl_frame *out,
                            void *parameters) {
    (void)plan, (void)in;
    for (int64_t row = 0; row < out->fields[CHL_FIELD_SAMPLES].rows; row++)
        ((float *)parameters)[row] = (float)(out->first_row + row);
}

static int executions;

static chl_status execute_numbers(void *state, chl_context *context, const chl_frame *in,
                                  const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)context, (void)in, (void)error;
    executions++;
    for (int64_t row = 0; row < out->fields[CHL_FIELD_SAMPLES].rows; row++)
        for (int column = 0; column < COLUMNS; column++)
            ((float *)chl_array_row(&out->fields[CHL_FIELD_SAMPLES], row))[column] =
                ((const float *)parameters)[row];
    return CHL_OK;
}

static const chl_backend numbers_backend = {.create = chl_create_stateless,
                                            .execute = execute_numbers};

static chl_status launch_numbers(void *state, chl_context *context, const chl_frame *in,
                                 const chl_frame *out, const void *parameters, chl_error *error) {
    (void)error;
    return mock_launch(&numbers_backend, state, context, in, 0, out, 1, parameters);
}

static chl_status find_numbers(const chl_backend **backend, chl_error *error) {
    static const chl_backend mock = {.create = chl_create_stateless, .execute = launch_numbers};
    (void)error;
    *backend = &mock;
    return CHL_OK;
}

static const chl_operator numbers_operator = {CHL_OPERATOR("numbers"), CHL_SOURCE_PORTS,
                                              .plan = plan_numbers,    .prepare = prepare_numbers,
                                              .cpu = &numbers_backend, .cuda = find_numbers};

static int stop_at_third_frame(void *frames) {
    return ++*(int *)frames == 3;
}

static void run_numbers(int64_t length, size_t slice_bytes, bool unpacked, int64_t expected_rows) {
    memset(output, 0, sizeof output);
    output_view = chl_array_view(output, CHL_F32, ROWS, COLUMNS);
    const chl_sink_config sink = {.array = &output_view};
    const chl_stage stages[] = {{&numbers_operator, &length, .on_gpu = true},
                                {&chl_sink_operator, &sink, .on_gpu = false}};
    chl_schedule schedule;
    assert_ok(chl_schedule_chain(stages, CHL_COUNT(stages), 2, &schedule, &last_error));
    chl_schedule_slice(&schedule, slice_bytes);
    schedule.steps[0].unpacked = unpacked;
    int frames = executions = 0;
    chl_report report = {&(chl_observer){.user = &frames, .stopping = stop_at_third_frame}, NULL};
    assert_ok(chl_schedule_run(&schedule, &mock_device, &report, &last_error));
    chl_schedule_destroy(&schedule);
    for (int row = 0; row < ROWS; row++)
        assert_near(output[row][COLUMNS - 1], row < expected_rows ? row : 0, 0);
}

static void slices_and_packing_change_no_row(void **state) {
    (void)state;
    run_numbers(ROWS, 0, true, ROWS);
    assert_int_equal(executions, 6);
    /* The last frame has three rows, so most of its slices are empty. */
    run_numbers(ROWS, 1, false, ROWS);
    assert_int_equal(executions, 5 * CHL_MAX_SLICES + 3);
}

static void an_endless_stream_ends_when_asked(void **state) {
    (void)state;
    run_numbers(CHL_ENDLESS, 1, false, 60);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    long allowed = 0;
    for (bool failed = true; failed; allowed++) {
        chl_alloc_fail_after(allowed);
        const chl_status status = run((summer){{10, 3, 4, 0}, -1}, true, 2);
        failed = chl_alloc_fail_after(-1) < 0;
        assert_int_equal(status, failed ? CHL_FAILED : CHL_OK);
    }
    assert_true(allowed > 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_overlap_is_supplied),
        cmocka_unit_test(transfers_are_inserted),
        cmocka_unit_test(a_second_run_allocates_nothing),
        cmocka_unit_test(a_failing_stage_stops_the_rest),
        cmocka_unit_test(slices_and_packing_change_no_row),
        cmocka_unit_test(an_endless_stream_ends_when_asked),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
