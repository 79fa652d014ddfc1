/* Option tables, and the YAML files that fill them. */
#include "check.h"

#include "core/table.h"

typedef struct config {
    bool loud;
    int64_t count;
    double speed_m_per_s, centre_hz;
    size_t memory;
    int method;
    const char *file;
} config;

static const chl_option table[] = {
    {CHL_OPTION(config, loud, FLAG), "a flag"},
    {CHL_OPTION(config, count, INTEGER), "a count", .fallback = "3", .min = 1, .max = 9},
    {CHL_OPTION(config, speed_m_per_s, REAL), "a speed", "m/s", .min = 1, .max = 100},
    {CHL_OPTION(config, centre_hz, REAL_OR_AUTO), "a frequency", "Hz"},
    {CHL_OPTION(config, memory, BYTES), "a size"},
    {CHL_OPTION(config, method, CHOICE), "a choice", .choices = "rda|csa"},
    {CHL_OPTION(config, file, PATH), "a path"},
    {0},
};

static config bound;

static chl_status bind_and_destroy(chl_options *options) {
    const chl_option *const tables[] = {table, NULL};
    chl_status status = chl_tables_check(tables, options, &last_error);
    if (status == CHL_OK)
        status = chl_table_bind(table, options, &bound, &last_error);
    chl_options_destroy(options);
    return status;
}

static chl_status bind_words(const char *words) {
    return bind_and_destroy(options_from(words));
}

static chl_status bind_bytes(const char *bytes, size_t size) {
    chl_options *options = options_from("");
    const chl_status status =
        chl_options_load(options, scratch_file("a.yaml", bytes, size), &last_error);
    if (status == CHL_OK)
        return bind_and_destroy(options);
    chl_options_destroy(options);
    return status;
}

static chl_status bind_yaml(const char *text) {
    return bind_bytes(text, strlen(text));
}

static void values_and_defaults(void **state) {
    (void)state;
    assert_ok(bind_words(""));
    assert_true(!bound.loud && bound.count == 3 && isnan(bound.speed_m_per_s) && !bound.file);
    assert_ok(bind_words("LOUD=Yes speed-m-per-s=2.5e1 centre_hz=Auto method=CSA"));
    assert_true(bound.loud && bound.speed_m_per_s == 25 && isnan(bound.centre_hz));
    assert_int_equal(bound.method, 1);
}

static void sizes(void **state) {
    (void)state;
    const struct {
        const char *words;
        size_t bytes;
    } cases[] = {{"memory=64M", 64 << 20}, {"memory=1.5GiB", 3U << 29}, {"memory=2mb", 2000000},
                 {"memory=1e6", 1000000},  {"memory=100B", 100},        {"memory=auto", 0}};
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        assert_ok(bind_words(cases[i].words));
        assert_int_equal(bound.memory, cases[i].bytes);
    }
    assert_refused(bind_words("memory=lots"), "512M");
    assert_refused(bind_words("memory=-4G"), "512M");
}

static void bad_values_name_the_cause(void **state) {
    (void)state;
    assert_refused(bind_words("count=2.5"), "--count: expected a whole number");
    assert_refused(bind_words("count=10"), "expected 1 to 9");
    assert_refused(bind_words("speed_m_per_s=nan"), "a plain number in m/s");
    assert_refused(bind_words("speed_m_per_s=2,5"), "decimal point");
    assert_refused(bind_words("method=omega"), "rda|csa");
    assert_refused(bind_words("cuont=2"), "did you mean --count?");
    assert_refused(bind_yaml("count: 2\nspeed_km_h: 3\n"), "a.yaml:2: speed_km_h: unknown key; "
                                                           "did you mean speed_m_per_s?");
    assert_refused(bind_yaml("count:\n"), "empty");
}

static void files_as_people_save_them(void **state) {
    (void)state;
    const char *const texts[] = {"\357\273\277count: 7\r\n",
                                 "---\n# 5 \xb5s\nCount:\t7 # seven\n\t\n---\n",
                                 "loud: no\rcount: '7'", "{\"count\": 7}"};
    for (size_t i = 0; i < CHL_COUNT(texts); i++) {
        assert_ok(bind_yaml(texts[i]));
        assert_int_equal(bound.count, 7);
    }
    const char utf16[] = {'\xff', '\xfe', 'c', 0,   'o', 0,   'u', 0,   'n',
                          0,      't',    0,   ':', 0,   ' ', 0,   '8', 0};
    assert_ok(bind_bytes(utf16, sizeof utf16));
    assert_int_equal(bound.count, 8);
}

static void broken_files(void **state) {
    (void)state;
    assert_refused(bind_yaml("# nothing\n"), "empty");
    assert_refused(bind_yaml("count: 1\ncount: 2\n"), "already set on line 1");
    assert_refused(bind_yaml("count: [[[[1]]]]\n"), "expected one value");
    assert_refused(bind_yaml("count: 1\nloud = true\nmethod: rda\n"), "a.yaml:2:");
    assert_refused(bind_yaml("just words"), "key: value");
    assert_refused(bind_bytes("a\0b", 3), "binary");
}

static void paths_are_relative_to_their_file(void **state) {
    (void)state;
    chl_options *options = options_from("");
    assert_ok(chl_options_load(options, scratch_file("b.yaml", "file: g.txt", 11), &last_error));
    assert_ok(chl_table_bind(table, options, &bound, &last_error));
    assert_string_equal(bound.file, scratch_path("g.txt"));
    chl_options_destroy(options);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_defaults),
        cmocka_unit_test(sizes),
        cmocka_unit_test(bad_values_name_the_cause),
        cmocka_unit_test(files_as_people_save_them),
        cmocka_unit_test(broken_files),
        cmocka_unit_test(paths_are_relative_to_their_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
