/* Replays inputs that the fuzzers made. Each name starts with its target and a dash. */
#include "../unit/check.h"
#include "targets.h"

#include <glob.h>

static void every_kept_input_passes(void **state) {
    (void)state;
    glob_t found;
    assert_int_equal(glob(INPUTS "/*-*", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        static uint8_t bytes[1 << 16];
        const char *path = found.gl_pathv[i], *name = strrchr(path, '/') + 1;
        char target[32];
        snprintf(target, sizeof target, "%.*s", (int)strcspn(name, "-"), name);
        FILE *file = fopen(path, "rb");
        require(file && fuzz_find(target), "cannot replay %s", path);
        const size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        assert_in_range(size, 1, sizeof bytes - 1);
        print_message("%s\n", name);
        uint8_t *copy = fuzz_copy(bytes, size);
        fuzz_find(target)(copy, size);
        free(copy);
    }
    globfree(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kept_input_passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
