/* cmocka, and the assertions and scratch files that all unit tests share. */
#ifndef CHL_TESTS_CHECK_H
#define CHL_TESTS_CHECK_H

#include "core/options.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define EXIT_SKIPPED 77

/* The error that tests pass to the calls they check. */
extern chl_error last_error;

/* cmocka's fail() does not return, but only abort() tells the analysers so. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg(__VA_ARGS__);                                                                 \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_ok(call) require((call) == CHL_OK, "%s: %s", #call, last_error.message)

#define assert_refused(call, words)                                                                \
    require((call) == CHL_INVALID && strstr(last_error.message, words),                            \
            "expected a refusal with \"%s\", found \"%s\"", words, last_error.message)

#define assert_near(value, expected, tolerance)                                                    \
    require(fabs((double)(value) - (double)(expected)) <= (tolerance), "%s is %.9g, not %.9g",     \
            #value, (double)(value), (double)(expected))

/* Options from words such as "algorithm=csa window=hann". The caller destroys them. */
chl_options *options_from(const char *words);

/* A path in a folder that is removed at exit. It stays valid for the next seven calls. */
const char *scratch_path(const char *name);

/* Writes a file there, and returns its path. */
const char *scratch_file(const char *name, const void *bytes, size_t size);

/* Seeded numbers in [-1, 1). */
double random_signed(uint64_t *seed);

#endif
