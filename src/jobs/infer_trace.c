#include "jobs/infer_trace.h"

#include "io/json.h"
#include "stream/trace.h"

#include <math.h>

static int add_span(json_t *events, const char *name, double start_s, double time_s, json_t *args) {
    return json_array_append_new(
        events, json_pack("{s:s, s:i, s:i, s:s, s:f, s:f, s:o}", "ph", "X", "pid", 1, "tid", 1,
                          "name", name, "ts", 1e6 * start_s, "dur", 1e6 * time_s, "args", args));
}

static json_t *figures_of(json_t *layer) {
    static const char *const keys[] = {"name",     "shape", "operations", "bytes",
                                       "roofline", "waves", "idle_tail"};
    json_t *figures = json_object();
    for (size_t i = 0; i < CHL_COUNT(keys); i++)
        json_object_set(figures, keys[i], json_object_get(layer, keys[i]));
    return figures;
}

/* Times are whole nanoseconds, so that rounding never makes neighbours overlap. */
static double rounded_s(double time_s) {
    return floor(1e9 * time_s) / 1e9;
}

static json_t *list_events(const char *device, const json_t *layers, const double *times_s,
                           int64_t runs) {
    const size_t count = json_array_size(layers);
    json_t *events =
        json_pack("[{s:s, s:i, s:s, s:{s:s, s:i}}]", "ph", "M", "pid", 1, "name", "process_name",
                  "args", "name", device, "chirpline_trace_version", CHL_TRACE_VERSION);
    int failed = 0;
    double now_s = 0;
    for (int64_t run = 0; run < runs; run++, times_s += count) {
        double total_s = 0;
        for (size_t i = 0; i < count; i++)
            total_s += rounded_s(times_s[i]);
        failed |=
            add_span(events, "run", now_s, total_s, json_pack("{s:I}", "run", (json_int_t)run));
        for (size_t i = 0; i < count; i++) {
            json_t *layer = json_array_get(layers, i);
            failed |= add_span(events, json_string_value(json_object_get(layer, "label")), now_s,
                               rounded_s(times_s[i]), figures_of(layer));
            now_s += rounded_s(times_s[i]);
        }
    }
    if (failed)
        json_decref(events);
    return failed ? NULL : events;
}

chl_status chl_infer_trace(const char *path, const char *device, const json_t *layers,
                           const double *times_s, int64_t runs, chl_error *error) {
    json_t *document = list_events(device, layers, times_s, runs);
    chl_atomic_file file = {0};
    chl_status status = chl_json_write(&file, path, document, error);
    if (status == CHL_OK)
        status = chl_atomic_file_commit(&file, NULL, error);
    chl_atomic_file_close(&file);
    json_decref(document);
    return status;
}
