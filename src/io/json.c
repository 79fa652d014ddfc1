#include "io/json.h"

#include "core/memory.h"
#include "core/text.h"

chl_status chl_json_read(const char *path, size_t max_bytes, json_t **document, chl_error *error) {
    char *text;
    *document = NULL;
    CHL_TRY(chl_text_read(path, max_bytes, &text, error));
    json_error_t problem;
    *document = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
    chl_free(text);
    if (!*document)
        return chl_fail(error, CHL_INVALID, "%s:%d: expected JSON; %s", path, problem.line,
                        problem.text);
    return CHL_OK;
}
