/* Modules: parts with heavy dependencies, loaded on first use and never unloaded. */
#ifndef CHL_CORE_MODULE_H
#define CHL_CORE_MODULE_H

#include "core/error.h"

#include <limits.h>
#include <stdbool.h>
#include <string.h>

/* Marks a table of functions that a module offers. */
#define CHL_MODULE_EXPORT __attribute__((visibility("default")))

/* Finds `symbol` in chirpline-MODULE.so, which lies in modules/ beside the program or library in
 * a build tree, and in LIBDIR/chirpline/ once installed. If the module is absent, the status is
 * CHL_INVALID and the message says to install `package` and rebuild. */
chl_status chl_module_symbol(const char *module, const char *package, const char *symbol,
                             const void **address, chl_error *error);

/* Whether a library of stages is given by a bare name, such as "drive", and not by its path. */
static inline bool chl_library_is_named(const char *text) {
    return *text && !strpbrk(text, "/.");
}

/* Finds NAME.so in the folder of the file `beside`, which may be NULL; or else in examples/ beside
 * the program, or among the modules. The message lists those places. */
chl_status chl_library_find(const char *name, const char *beside, char path[PATH_MAX],
                            chl_error *error);

#endif
