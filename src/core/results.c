/* What users' stages need of JSON: their results, and the keys of a port's radar. */
#include "core/operator.h"
#include "core/table.h"

#include <math.h>

static void put(chl_results *results, const char *key, json_t *value) {
    json_t *name = chl_json_text(key);
    json_object_set_new(results->object, json_string_value(name), value);
    json_decref(name);
}

void chl_results_number(chl_results *results, const char *key, double value) {
    const bool whole = fabs(value) <= 0x1p53 && value == floor(value);
    put(results, key, whole ? json_integer((json_int_t)value) : json_real(value));
}

void chl_results_text(chl_results *results, const char *key, const char *text) {
    put(results, key, chl_json_text(text));
}

void chl_results_count(chl_results *results, const char *key, double count) {
    chl_results_number(results, key, count);
    if (results->sums)
        put(&(chl_results){.object = results->sums}, key, json_pack("[f]", count));
}

void chl_results_ratio(chl_results *results, const char *key, double part, double whole) {
    chl_results_number(results, key, whole ? part / whole : 0);
    if (results->sums)
        put(&(chl_results){.object = results->sums}, key, json_pack("[f,f]", part, whole));
}

chl_results chl_results_group(chl_results *results, const char *key) {
    put(results, key, json_object());
    if (results->sums)
        put(&(chl_results){.object = results->sums}, key, json_object());
    return (chl_results){json_object_get(results->object, key), results->report,
                         json_object_get(results->sums, key)};
}

double chl_port_radar(const chl_port *port, const char *key) {
    const json_t *value = json_object_get(json_object_get(port->description, "radar"), key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}
