#include "core/error.h"

#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>

const char *chl_version(void) {
    return CHL_VERSION;
}

void chl_error_set(chl_error *error, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    chl_text_make_printable(error->message);
}

void chl_error_prefix(chl_error *error, const char *format, ...) {
    if (!error)
        return;
    const chl_error cause = *error;
    char prefix[sizeof cause.message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    chl_error_set(error, "%s: %s", prefix, cause.message);
}
