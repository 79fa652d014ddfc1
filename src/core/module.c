#include "core/module.h"

#include "core/text.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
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

/* Returns whether `folder` has the library, and otherwise adds the folder to `tried`. */
static bool holds_library(const char *folder, const char *name, char path[PATH_MAX], char *tried,
                          size_t size) {
    chl_text_append(tried, size, "%s%.200s", *tried ? ", " : "", folder);
    *path = '\0';
    chl_text_append(path, PATH_MAX, "%s/%s.so", folder, name);
    return strlen(path) < PATH_MAX - 1 && !access(path, F_OK);
}

chl_status chl_library_find(const char *name, const char *beside, char path[PATH_MAX],
                            chl_error *error) {
    char home[PATH_MAX], folder[2 * PATH_MAX], tried[1024] = "";
    const char *slash = beside ? strrchr(beside, '/') : NULL;
    snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash - beside) : 1,
             slash ? beside : ".");
    if (beside && holds_library(folder, name, path, tried, sizeof tried))
        return CHL_OK;
    const size_t places = own_folder(home) ? CHL_COUNT(folders) : 0;
    for (size_t i = 0; i < places; i++) { /* examples in place of the last, which is for modules */
        snprintf(folder, sizeof folder, "%s/%s", home, i ? folders[i - 1] : "examples");
        if (holds_library(folder, name, path, tried, sizeof tried))
            return CHL_OK;
    }
    return chl_fail(error, CHL_INVALID, "there is no %.80s.so in %s", name, tried);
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
