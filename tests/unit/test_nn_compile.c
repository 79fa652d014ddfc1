/* What the command cannot show of the compiler. tests/cli/test_nn_compile.py checks its results. */
#include "check.h"

#include "core/memory.h"
#include "core/text.h"
#include "nn/network.h"

#include <stdio.h>

static void the_manual_lists_exactly_the_operators(void **state) {
    (void)state;
    char *text = NULL, listed[4096] = "";
    assert_ok(chl_text_read(FIXTURES "/../../docs/onnx-operators.md", CHL_MIB, &text, &last_error));
    int quotes = 0, count = 0;
    for (const char *row = strstr(text, "\n| `"); row; row = strstr(row + 1, "\n| `"))
        chl_text_append(listed, sizeof listed, "%.*s", (int)strcspn(row + 2, "|"), row + 2);
    chl_free(text);
    for (const char *at = listed; *at; at++)
        quotes += *at == '`';
    for (; chl_network_operator(count); count++) {
        char quoted[64];
        snprintf(quoted, sizeof quoted, "`%s`", chl_network_operator(count));
        require(strstr(listed, quoted), "the manual lacks %s", quoted);
        require(!count || strcmp(chl_network_operator(count - 1), chl_network_operator(count)) < 0,
                "%s is out of order", quoted);
    }
    assert_int_equal(quotes, 2 * count);
}

#define NODE(operator, output, count, ...)                                                         \
    {                                                                                              \
        .name = "", .op = (operator), .domain = "", .input_count = (count), .output_count = 1,     \
        .inputs = (const char *[]){__VA_ARGS__}, .outputs = (const char *[]) {                     \
            output                                                                                 \
        }                                                                                          \
    }

static chl_nn_node nodes[] = {
    NODE("MatMul", "a", 2, "x", "w"), NODE("Div", "b", 2, "a", "k"), NODE("Relu", "c", 1, "b"),
    NODE("Softmax", "d", 1, "c"),     NODE("Softmax", "e", 1, "d"),  NODE("Softmax", "f", 1, "e"),
    NODE("Softmax", "y", 1, "f"),     NODE("LSTM", "z", 1, "y"),
};
static chl_tensor constants[] = {
    {"w", CHL_ONNX_FLOAT, {2, {3, 2}}, (const float[]){1, 1, -1, 1, 1, -1}, NULL},
    {"k", CHL_ONNX_FLOAT, {1, {2}}, (const float[]){4, -2}, NULL},
};
static chl_nn_terminal ends[] = {{.name = "x", .type = CHL_ONNX_FLOAT, .shape = {2, {-1, 3}}},
                                 {.name = "y"}};
static const chl_nn_model MODEL = {.opset = 13,
                                   .node_count = CHL_COUNT(nodes),
                                   .constant_count = CHL_COUNT(constants),
                                   .input_count = 1,
                                   .output_count = 1,
                                   .nodes = nodes,
                                   .constants = constants,
                                   .inputs = ends,
                                   .outputs = ends + 1};
static const chl_network_request REQUEST = {.input = {2, {5, 3}}};

static void weights_are_scaled_by_column_and_values_share_room(void **state) {
    (void)state;
    chl_network network;
    assert_ok(chl_network_compile(&MODEL, &REQUEST, &network, &last_error));
    assert_int_equal(network.layer_count, 5);
    const chl_nn_layer *first = network.layers;
    const float weights[] = {0.25F, -0.25F, 0.25F, -0.5F, -0.5F, 0.5F};
    assert_string_equal(first->label, "MatMul+Div+Relu");
    assert_true(first->product.transposed[1]);
    assert_memory_equal(network.values[first->in[CHL_NN_WEIGHTS]].constant, weights,
                        sizeof weights);
    assert_near(first->operations, 2 * 5 * 3 * 2, 0);
    assert_int_equal(network.constant_bytes, (6 + 2) * sizeof(float));
    assert_int_equal(network.work_bytes, 2 * CHL_NN_ALIGNMENT);
    assert_true(chl_nn_shape_equals(&network.node_shapes[1], &(chl_nn_shape){2, {5, 2}}));
    assert_int_equal(network.node_shapes[7].rank, -1);
    chl_network_release(&network);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    for (long count = 0, left = -1; left < 0; count++) {
        chl_network network;
        chl_alloc_fail_after(count);
        const chl_status status = chl_network_compile(&MODEL, &REQUEST, &network, &last_error);
        left = chl_alloc_fail_after(-1);
        chl_network_release(&network);
        assert_int_equal(status, left < 0 ? CHL_FAILED : CHL_OK);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_manual_lists_exactly_the_operators),
        cmocka_unit_test(weights_are_scaled_by_column_and_values_share_room),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
