/* Modules: parts with heavy dependencies, loaded on first use and never unloaded. */
#ifndef CHL_CORE_MODULE_H
#define CHL_CORE_MODULE_H

#include "core/error.h"

/* Marks a table of functions that a module offers. */
#define CHL_MODULE_EXPORT __attribute__((visibility("default")))

/* Finds `symbol` in chirpline-MODULE.so, which lies in modules/ beside the program or library in
 * a build tree, and in LIBDIR/chirpline/ once installed. If the module is absent, the status is
 * CHL_INVALID and the message says to install `package` and rebuild. */
chl_status chl_module_symbol(const char *module, const char *package, const char *symbol,
                             const void **address, chl_error *error);

#endif
