#include "core/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Relative to the folder of the command, library or module that holds this code. */
static const char *const folders[] = {"modules", "chirpline", CHL_MODULES_FROM_BINDIR, "."};

static bool own_folder(char folder[static PATH_MAX]) {
    Dl_info info;
    struct link_map *object = NULL;
    if (!dladdr1(folders, &info, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    if (!realpath(object->l_name[0] ? object->l_name : "/proc/self/exe", folder))
        return false;
    *strrchr(folder, '/') = '\0';
    return true;
}

chl_status chl_module_symbol(const char *module, const char *package, const char *symbol,
                             const void **address, chl_error *error) {
    char folder[PATH_MAX], path[2 * PATH_MAX];
    const size_t places = own_folder(folder) ? CHL_COUNT(folders) : 0;
    for (size_t i = 0; i < places; i++) {
        snprintf(path, sizeof path, "%s/%s/chirpline-%s.so", folder, folders[i], module);
        if (access(path, F_OK) != 0)
            continue;
        void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        *address = handle ? dlsym(handle, symbol) : NULL;
        if (!*address)
            return chl_fail(error, CHL_INVALID, "cannot load the %s module, which needs %s: %s",
                            module, package, dlerror());
        return CHL_OK;
    }
    return chl_fail(error, CHL_INVALID, "this build has no %s module: install %s and build again",
                    module, package);
}
