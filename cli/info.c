#include "command.h"

#include <string.h>

static void print_devices(const json_t *result, FILE *out) {
    const json_t *devices = json_object_get(result, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        fprintf(out, "%-7s %s, %.1f GiB\n", text_at(device, "device"), text_at(device, "name"),
                number_at(device, "memory_bytes") / 0x1p30);
    }
    if (json_object_get(result, "cuda_unavailable"))
        fprintf(out, "cuda    %s\n", text_at(result, "cuda_unavailable"));
}

/* One line for each member. The keys carry the units, so they serve as labels. A sidecar is the
 * user's text, so strings go through chl_json_text. */
static void print_members(const json_t *object, FILE *out) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)object, key, value) {
        if (json_is_object(value) || !strcmp(key, "job") || !strcmp(key, "format_version") ||
            !strcmp(key, "warnings"))
            continue;
        json_t *label = chl_json_text(key);
        json_t *text = json_is_string(value) ? chl_json_text(json_string_value(value)) : NULL;
        fprintf(out, "%-28s", label ? json_string_value(label) : "");
        if (text)
            fputs(json_string_value(text), out);
        else if (json_is_real(value))
            fprintf(out, "%.7g", json_real_value(value));
        else
            json_dumpf(value, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        fputc('\n', out);
        json_decref(text);
        json_decref(label);
    }
}

static void print(const json_t *result, FILE *out) {
    if (json_object_get(result, "devices")) {
        print_devices(result, out);
        return;
    }
    print_members(result, out);
    if (json_object_get(result, "image")) {
        fputs("\nFrom its sidecar:\n", out);
        print_members(json_object_get(result, "image"), out);
    }
}

const command info_command = {
    .job = &chl_info_job,
    .summary = "Describe a file, a radar's resolution and ambiguities, or the devices.",
    .usage = "[FILE] [OPTIONS]",
    .example = "english-bay.radar.yaml",
    .arguments = {"input"},
    .print = print,
};
