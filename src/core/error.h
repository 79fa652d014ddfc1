/* Raising and passing on errors. */
#ifndef CHL_CORE_ERROR_H
#define CHL_CORE_ERROR_H

#include "chirpline/status.h"

#define CHL_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define CHL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the calling function if `call` fails. */
#define CHL_TRY(call)                                                                              \
    do {                                                                                           \
        const chl_status tried_ = (call);                                                          \
        if (tried_ != CHL_OK)                                                                      \
            return tried_;                                                                         \
    } while (0)

/* Sets the message and yields `status`. It is a macro so that analysers see which status. */
#define chl_fail(error, status, ...) (chl_error_set(error, __VA_ARGS__), (status))

#ifdef __cplusplus
extern "C" {
#endif

/* Control characters, which could drive a terminal, become '?'. */
void chl_error_set(chl_error *error, const char *format, ...) CHL_PRINTF(2, 3);

/* Puts "prefix: " before the message. */
void chl_error_prefix(chl_error *error, const char *format, ...) CHL_PRINTF(2, 3);

#ifdef __cplusplus
}
#endif

#endif
