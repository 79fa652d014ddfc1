#include "check.h"

#include <ftw.h>
#include <stdio.h>

chl_error last_error;

chl_options *options_from(const char *words) {
    chl_options *options;
    assert_ok(chl_options_create(&options, &last_error));
    char copy[2048], *rest = NULL;
    snprintf(copy, sizeof copy, "%s", words);
    for (char *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        char *equals = strchr(word, '=');
        require(equals, "no '=' in %s", word);
        *equals = '\0';
        assert_ok(chl_options_set(options, word, equals + 1, &last_error));
    }
    return options;
}

static char folder[] = "/tmp/chirpline-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_path(const char *name) {
    static char paths[8][256];
    static unsigned calls;
    if (!calls) {
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    char *path = paths[calls++ % CHL_COUNT(paths)];
    snprintf(path, sizeof paths[0], "%s/%s", folder, name);
    return path;
}

const char *scratch_file(const char *name, const void *bytes, size_t size) {
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "wb");
    require(file, "cannot create %s", path);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

/* Knuth's MMIX linear congruential generator; the high bits are the good ones. */
double random_signed(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (double)(*seed >> 11) * 0x1p-52 - 1;
}
