/* Nested YAML, and the vectors and lists of option tables. */
#include "scene_text.h"

#include "core/memory.h"
#include "core/text.h"
#include "core/yaml.h"

static chl_yaml yaml;

static chl_status read_yaml(const char *text) {
    chl_yaml_close(&yaml);
    return chl_yaml_read(text_file("a.yaml", text), CHL_MIB, &yaml, &last_error);
}

static const chl_node *at(const char *section, const char *key) {
    const chl_node *node = chl_node_find(chl_node_find(&yaml.root, section), key);
    require(node, "%s has no %s", section, key);
    return node;
}

static void aliases_keep_their_own_key_and_line(void **state) {
    (void)state;
    assert_ok(read_yaml("a:\n  p: &v\n  - 1\n  - &n 2\nb:\n  Q: *v\n  r: *n\n"));
    assert_int_equal(at("a", "p")->line, 2);
    assert_int_equal(at("b", "q")->line, 6);
    assert_int_equal(at("b", "q")->count, 2);
    assert_string_equal(at("b", "q")->first->next->text, "2");
    assert_string_equal(at("b", "r")->text, "2");
    assert_refused(read_yaml("a: *v\n"), "a.yaml:1: *v");
    assert_refused(read_yaml("a: &v [*v]\n"), "*v");
}

static void own_keys_win_over_merged_ones_and_earlier_over_later(void **state) {
    (void)state;
    assert_ok(read_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\n"
                        "d: {w: 4, <<: *b}\n"));
    assert_string_equal(at("c", "x")->text, "3");
    assert_string_equal(at("c", "y")->text, "1");
    assert_string_equal(at("c", "z")->text, "2");
    assert_int_equal(chl_node_find(&yaml.root, "c")->count, 3);
    assert_int_equal(chl_node_find(&yaml.root, "d")->count, 3);
    assert_int_equal(chl_node_find(&yaml.root, "a")->count, 2);
    assert_refused(read_yaml("a: {<<: 1}\n"), "keys to merge");
}

static void limits_hold_for_what_aliases_stand_for(void **state) {
    (void)state;
    char wide[2048] = "a0: &a0 [1, 1]\n", deep[2048] = "a0: &a0 [1]\n", plain[256] = "a: ";
    for (int i = 1; i < 40; i++) {
        chl_text_append(wide, sizeof wide, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
        chl_text_append(deep, sizeof deep, "a%d: &a%d [*a%d]\n", i, i, i - 1);
        chl_text_append(plain, sizeof plain, "[");
    }
    assert_refused(read_yaml(wide), "limit of 131072 values");
    assert_refused(read_yaml(deep), "limit of 32 levels");
    assert_refused(read_yaml(plain), "limit of 32 levels");
}

static void broken_structure(void **state) {
    (void)state;
    assert_refused(read_yaml("a:\n  x: 1\n  X: 2\n"), "a.yaml:3: X is already set on line 2");
    assert_refused(read_yaml("- 1\n"), "key: value");
    assert_refused(read_yaml("[1]: 2\n"), "key: value");
    assert_refused(read_yaml("a:\n\tx: 1\n  y: 2\n"), "line 2 is indented with a tab");
}

typedef struct config {
    chl_vector place_m;
    const char *places_m;
} config;

static config bound;

static chl_status bind_yaml(const char *text) {
    static const chl_option table[] = {
        {CHL_OPTION(config, place_m, VECTOR), "a place", "m", .min = -9, .max = 9},
        {CHL_OPTION(config, places_m, VECTORS), "places", "m"},
        {0},
    };
    assert_ok(read_yaml(text));
    return chl_node_bind(&yaml.root, table, &bound, NULL, &last_error);
}

static void vectors(void **state) {
    (void)state;
    assert_ok(bind_yaml("place_m: [1, -2.5]"));
    assert_vector(bound.place_m, 1, -2.5, 0, 0);
    assert_ok(bind_yaml("place_m:\n- 1\n- 2\n- 3e0\n"));
    assert_vector(bound.place_m, 1, 2, 3, 0);
    assert_ok(bind_yaml("places_m: [[1, 2], [3, 4, 5]]"));
    assert_true(isnan(bound.place_m.x));
    double values[6];
    assert_int_equal(chl_list_vectors("[[1, 2], [3, 4, 5]]", values), 2);
    assert_memory_equal(values, ((double[]){1, 2, 0, 3, 4, 5}), sizeof values);

    const char *const bad[] = {"place_m: 1",           "place_m: []",
                               "place_m: [1]",         "place_m: [1, 2, 3, 4]",
                               "place_m: [1, 2 m]",    "place_m: [1, .nan]",
                               "place_m: [1, [2, 3]]", "place_m: [[1, 2], [3, 4]]",
                               "places_m: [[1], [2]]", "places_m: [1, 2, 3, 4]"};
    for (size_t i = 0; i < CHL_COUNT(bad); i++)
        assert_refused(bind_yaml(bad[i]), "[x, y, z]");
    assert_refused(bind_yaml("place_m: [1, 10]"),
                   "a.yaml:1: place_m: expected numbers from -9 to 9");
    assert_refused(bind_yaml("place_m: {x: 1}"), "nested keys");
    assert_refused(bind_yaml("plase_m: {x: 1}"), "did you mean place_m?");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(aliases_keep_their_own_key_and_line),
        cmocka_unit_test(own_keys_win_over_merged_ones_and_earlier_over_later),
        cmocka_unit_test(limits_hold_for_what_aliases_stand_for),
        cmocka_unit_test(broken_structure),
        cmocka_unit_test(vectors),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    chl_yaml_close(&yaml);
    return failures;
}
