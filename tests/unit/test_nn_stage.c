/* What the infer stage does that no pipeline file can show: bytes, lost frames and allocation. */
#include "check.h"
#include "rig.h"

#include "core/memory.h"
#include "device/context.h"
#include "jobs/infer_shelf.h"
#include "jobs/stage_type.h"
#include "nn/infer_backend.h"

extern const chl_stage_type chl_infer_stage;

enum { WINDOW = 4, COLUMNS = 3, FRAME_ROWS = 5, FIRST_LOST = 10, END_LOST = 25 };

/* It adds up all of an input of [rows, COLUMNS]. */
static const char *write_model(int64_t rows) {
    chl_nn_node node = {
        "sum", "ReduceSum", "", 1, 1, 0, (const char *[]){"x"}, (const char *[]){"y"}, NULL};
    chl_nn_terminal input = {"x", CHL_ONNX_FLOAT, {2, {rows, COLUMNS}}, {""}};
    chl_nn_terminal output = {"y", CHL_ONNX_FLOAT, {2, {1, 1}}, {""}};
    const chl_nn_model model = {.name = "",
                                .ir_version = 8,
                                .opset = 13,
                                .opset_count = 1,
                                .opsets = &(chl_nn_opset){"", 13},
                                .node_count = 1,
                                .nodes = &node,
                                .input_count = 1,
                                .inputs = &input,
                                .output_count = 1,
                                .outputs = &output};
    void *bytes;
    size_t size;
    assert_ok(chl_nn_model_encode(&model, &bytes, &size, &last_error));
    const char *path = scratch_file(rows == 1 ? "row.onnx" : "window.onnx", bytes, size);
    chl_free(bytes);
    return path;
}

typedef struct opened {
    chl_options *options;
    void *config;
} opened;

static opened open_stage(int64_t rows, const char *words) {
    const opened self = {options_from(words), chl_alloc(1, chl_infer_stage.op->config_bytes, NULL)};
    assert_ok(chl_options_set(self.options, "model", write_model(rows), &last_error));
    assert_ok(chl_infer_stage.open(self.options, NULL, self.config, &last_error));
    return self;
}

static void close_stage(opened self) {
    chl_infer_stage.close(self.config);
    chl_free(self.config);
    chl_options_destroy(self.options);
}

static chl_status plan_camera(const void *config, const chl_port *in, void *plan,
                              chl_layout *layout, chl_error *error) {
    (void)config, (void)plan, (void)error;
    *layout->out = *in;
    layout->out->fields->type = CHL_U8;
    return CHL_OK;
}

static bool is_lost(int64_t row) {
    return row >= FIRST_LOST && row < END_LOST;
}

static void lose_frames(const void *plan, const chl_frame *in, chl_frame *out, void *parameters) {
    (void)plan, (void)parameters;
    if (!is_lost(in->first_row))
        return;
    out->first_row = FIRST_LOST;
    out->fields->rows = 0;
}

static chl_status expose(void *state, chl_context *context, const chl_frame *in,
                         const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)context, (void)in, (void)parameters, (void)error;
    for (int64_t row = 0; row < chl_rows_of(out); row++)
        memset(chl_array_row(out->fields, row), 200 + (int)(out->first_row + row), COLUMNS);
    return CHL_OK;
}

/* Every byte of row r is 200 + r. */
static const chl_operator camera = {
    CHL_OPERATOR("camera"), CHL_FILTER_PORTS, .plan = plan_camera, .prepare = lose_frames,
    .cpu = &(const chl_backend){.create = chl_create_stateless, .execute = expose}};

static rig *run_camera(const opened *stage, kept *seen) {
    rig *self = rig_start(1);
    rig_stage(self, &chl_generate_operator, "format=f32 rows=5 columns=3 frames=8", false);
    rig_stage(self, &camera, "", false);
    self->stages[self->graph.stage_count++] =
        (chl_stage){chl_infer_stage.op, stage->config, .name = "net"};
    rig_keep(self, seen);
    for (int i = 0; i < 3; i++)
        rig_link(self, i, i + 1, 0, CHL_BLOCK, 2);
    assert_ok(rig_run(self));
    return self;
}

static void windows_keep_their_places_around_lost_rows(void **state) {
    (void)state;
    static kept seen;
    const opened stage = open_stage(WINDOW, "hop=2 scale=0.5");
    const rig *self = run_camera(&stage, &seen);
    int made = 0, gaps = 0;
    for (const chl_frame *frame = seen.frames; frame < seen.frames + seen.count; frame++) {
        if (!chl_rows_of(frame))
            continue;
        double sum = 0;
        bool gap = false;
        for (int64_t row = 2 * frame->first_row; row < 2 * frame->first_row + WINDOW; row++) {
            sum += is_lost(row) ? 0 : COLUMNS * 0.5 * (double)(200 + row);
            gap |= is_lost(row);
        }
        assert_near(seen.values[frame->first_row], sum, 0);
        assert_near(frame->time_s, (2.0 * (double)frame->first_row + 1.5) * 0.01 / FRAME_ROWS,
                    1e-12);
        assert_int_equal(frame->gap, gap);
        made++;
        gaps += gap;
    }
    assert_int_equal(made, 19 - 6); /* six would be all zeros */
    assert_near(rig_number(self, "results/net/inputs"), made, 0);
    assert_near(rig_number(self, "results/net/inputs_with_gaps"), gaps, 0);
    assert_int_equal(gaps, 3);
    close_stage(stage);
}

static void rows_of_bytes_are_scaled(void **state) {
    (void)state;
    static kept seen;
    const opened stage = open_stage(1, "scale=2 offset=-1");
    assert_near(rig_number(run_camera(&stage, &seen), "results/net/inputs"), 25, 0);
    for (int row = 0; row < 8 * FRAME_ROWS; row++)
        assert_near(seen.values[row], is_lost(row) ? 0 : COLUMNS * (2 * (200 + row) - 1), 0);
    close_stage(stage);
}

static void it_compiles_once_and_execute_allocates_nothing(void **state) {
    (void)state;
    const chl_operator *op = chl_infer_stage.op;
    const opened stage = open_stage(WINDOW, "");
    float numbers[WINDOW * COLUMNS] = {1, 2, [WINDOW * COLUMNS - 1] = 4}, sum = 0;
    const chl_frame in = {.fields = {chl_array_view(numbers, CHL_F32, WINDOW, COLUMNS)}};
    const chl_frame out = {.fields = {chl_array_view(&sum, CHL_F32, 1, 1)}};
    const chl_port port = {.fields = {*in.fields}, .length = CHL_ENDLESS};
    chl_infer_plan plan, again;
    void *instance;
    chl_layout layout = {0};
    chl_context context;
    const chl_device device = chl_device_cpu(2);
    assert_ok(op->plan(stage.config, &port, &plan, &layout, &last_error));
    assert_ok(op->plan(stage.config, &port, &again, &layout, &last_error));
    assert_ptr_equal(plan.network, again.network);
    assert_ok(chl_context_create(&context, &device, layout.scratch_bytes, &last_error));
    assert_ok(op->cpu->create(&plan, &context, &instance, &last_error));
    chl_alloc_fail_after(0);
    assert_ok(op->cpu->execute(instance, &context, &in, &out, &(bool){false}, &last_error));
    require(chl_alloc_fail_after(-1) == 0, "it allocated");
    assert_near(sum, 7, 0);
    op->cpu->destroy(instance);
    chl_context_destroy(&context);
    close_stage(stage);
}

static void a_model_is_read_once_until_it_changes(void **state) {
    (void)state;
    chl_shelved_model *first, *again, *changed;
    const char *path = write_model(WINDOW);
    assert_ok(chl_shelf_open(path, &first, &last_error));
    assert_ok(chl_shelf_open(path, &again, &last_error));
    assert_ptr_equal(first, again);
    assert_ok(chl_shelf_open(write_model(1000), &changed, &last_error));
    assert_int_equal(changed->model.inputs->shape.sizes[0], 1000);
    assert_int_not_equal(changed->checksum, first->checksum);
    chl_shelf_close(first);
    chl_shelf_close(again);
    chl_shelf_close(changed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_keep_their_places_around_lost_rows),
        cmocka_unit_test(rows_of_bytes_are_scaled),
        cmocka_unit_test(it_compiles_once_and_execute_allocates_nothing),
        cmocka_unit_test(a_model_is_read_once_until_it_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
