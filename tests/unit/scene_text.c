#include "scene_text.h"

chl_scene_file loaded;
const chl_scene *const scene = &loaded.scene;
static chl_report report;

const char *text_file(const char *name, const char *text) {
    return scratch_file(name, text, strlen(text));
}

int close_scene(void **state) {
    (void)state;
    chl_scene_file_close(&loaded);
    json_decref(report.warnings);
    report.warnings = NULL;
    return 0;
}

chl_status read_scene_with(const char *text, const char *flags) {
    close_scene(NULL);
    report.warnings = json_array();
    chl_options *options = options_from(flags);
    const chl_status status =
        chl_scene_file_read(text_file("scene.yaml", text), options, &report, &loaded, &last_error);
    chl_options_destroy(options);
    return status;
}

chl_status read_scene(const char *text) {
    return read_scene_with(text, "");
}

bool warned(const char *words) {
    for (size_t i = 0; i < json_array_size(report.warnings); i++)
        if (strstr(json_string_value(json_array_get(report.warnings, i)), words))
            return true;
    return false;
}

double carried(const char *key) {
    const json_t *value = json_object_get(loaded.radar_keys, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}
