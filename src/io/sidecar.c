#include "io/sidecar.h"

#include "core/memory.h"
#include "io/json.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_SIDECAR_BYTES (4 * CHL_MIB)

static chl_status check_format(const json_t *description, const char *path, chl_error *error) {
    const char *format = json_string_value(json_object_get(description, "format"));
    const json_t *version = json_object_get(description, "format_version");
    if (!json_is_object(description))
        return chl_fail(error, CHL_INVALID, "%s: expected a JSON object, found a list", path);
    /* Both may be missing from one that a user wrote to give an image its grid. */
    if (format && strcmp(format, CHL_SIDECAR_FORMAT) != 0)
        return chl_fail(error, CHL_INVALID, "%s: format: expected %s, found %.80s", path,
                        CHL_SIDECAR_FORMAT, format);
    if (version && json_integer_value(version) < 1)
        return chl_fail(error, CHL_INVALID, "%s: format_version: expected a whole number from 1",
                        path);
    if (json_integer_value(version) > CHL_SIDECAR_VERSION)
        return chl_fail(error, CHL_INVALID,
                        "%s: format_version: expected at most %d, found %" JSON_INTEGER_FORMAT
                        "; a newer Chirpline wrote it",
                        path, CHL_SIDECAR_VERSION, json_integer_value(version));
    return CHL_OK;
}

chl_status chl_sidecar_read(const char *image_path, json_t **description, chl_error *error) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s.json", image_path);
    *description = NULL;
    if (access(path, F_OK) != 0)
        return CHL_OK;
    CHL_TRY(chl_json_read(path, MAX_SIDECAR_BYTES, description, error));
    const chl_status status = check_format(*description, path, error);
    if (status != CHL_OK) {
        json_decref(*description);
        *description = NULL;
    }
    return status;
}
