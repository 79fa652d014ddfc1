/* Saves and loads a profile, as JSON. */
#include "core/memory.h"
#include "core/text.h"
#include "io/json.h"
#include "jobs/profile_layout.h"

#include <stdio.h>
#include <string.h>

#define FORMAT "chirpline profile"
#define MAX_FILE_BYTES (64 * CHL_MIB)

/* ---- Saving. These return 0, or -1 without memory. ---- */

static int put_fields(json_t *object, const field *table, const void *owner, int version) {
    int failed = 0;
    for (const field *at = table; at->name; at++) {
        const void *value = (const char *)owner + at->offset;
        if (at->since > version)
            continue;
        failed |= json_object_set_new(
            object, at->name,
            at->kind == WHOLE    ? json_integer(*(const int *)value)
            : at->kind == REAL   ? json_real(*(const double *)value)
            : at->kind == FLAG   ? json_boolean(*(const bool *)value)
            : at->kind == CHOICE ? json_string(chl_port_name(at->choices, *(const int *)value).text)
                                 : chl_json_text(value));
    }
    return failed;
}

static int put_list(json_t *document, const list *kept, const chl_outline *outline, int version) {
    const char *base = (const char *)outline;
    json_t *items = json_array();
    int failed = 0;
    for (int i = 0; i < *(const int *)(const void *)(base + kept->count_offset); i++) {
        json_t *item = json_object();
        failed |= put_fields(item, kept->fields, base + kept->offset + (size_t)i * kept->item_bytes,
                             version);
        failed |= json_array_append_new(items, item);
    }
    return failed | json_object_set_new(document, kept->name, items);
}

static int put_profile(json_t *document, const chl_profile *profile, int version) {
    json_t *machine = json_object(), *measurements = json_array();
    int failed = put_fields(document, profile_fields, profile, version);
    failed |= json_object_set(document, "caveats", profile->caveats);
    failed |= put_fields(machine, machine_fields, &profile->machine, version);
    failed |= json_object_set_new(document, "machine", machine);
    for (size_t i = 0; i < CHL_COUNT(lists); i++)
        failed |= put_list(document, &lists[i], &profile->outline, version);
    for (int i = 0; i < profile->count; i++) {
        const chl_measured *at = &profile->measured[i];
        json_t *item = json_object();
        failed |= put_fields(item, key_fields, &at->key, version);
        failed |= put_fields(item, measured_fields, at, version);
        failed |= json_object_set(item, "service_s", at->service ? at->service : json_null());
        failed |= json_array_append_new(measurements, item);
    }
    failed |= json_object_set_new(document, "measurements", measurements);
    if (profile->gpu_work)
        failed |= json_object_set(document, "gpu_work", profile->gpu_work) |
                  json_object_set(document, "agreement_db", profile->agreement);
    return failed | json_object_set(document, "latencies_s", profile->latencies);
}

/* The first that has all that the profile holds. */
static int version_of(const chl_profile *profile) {
    const chl_system *system = &profile->outline.system;
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].every > 1 || system->steps[i].checks)
            return WITH_MONITORS;
    return profile->gpu_work ? WITH_ENERGY : profile->machine.link_bytes_per_s > 0 ? WITH_RANKS : 1;
}

chl_status chl_profile_save(const chl_profile *profile, const char *path, chl_error *error) {
    if (!profile->outline.system.step_count)
        return chl_fail(error, CHL_INVALID, "the profile is empty");
    const int version = version_of(profile);
    json_t *document = json_pack("{s:s, s:i}", "format", FORMAT, "version", version);
    chl_atomic_file file = {0};
    chl_status status = chl_json_write(
        &file, path, put_profile(document, profile, version) ? NULL : document, error);
    if (status == CHL_OK)
        status = chl_atomic_file_commit(&file, NULL, error);
    chl_atomic_file_close(&file);
    json_decref(document);
    return status;
}

/* ---- Loading ---- */

static chl_status refuse(const char *name, const char *expected, const json_t *found,
                         chl_error *error) {
    char text[48] = "nothing";
    const size_t size = found ? json_dumpb(found, text, sizeof text - 1, JSON_ENCODE_ANY) : 7;
    text[size < sizeof text ? size : 0] = '\0';
    chl_text_make_printable(text);
    return chl_fail(error, CHL_INVALID, "%s: expected %s, found %s", name, expected,
                    *text                   ? text
                    : json_is_array(found)  ? "a long list"
                    : json_is_object(found) ? "an object"
                                            : "a long text");
}

static bool is_within(const json_t *value, double min, double max) {
    return json_is_number(value) && json_number_value(value) >= min &&
           json_number_value(value) <= max;
}

static chl_status take_field(const field *at, const json_t *value, void *place, chl_error *error) {
    const char *text = json_string_value(value);
    const double number = json_number_value(value);
    char expected[96];
    if (at->kind == FLAG) {
        *(bool *)place = json_is_true(value);
        return json_is_boolean(value) ? CHL_OK : refuse(at->name, "true or false", value, error);
    }
    if (at->kind == CHOICE) {
        *(int *)place = text ? chl_port_find(at->choices, text) : -1;
        return *(int *)place >= 0 ? CHL_OK : refuse(at->name, at->choices, value, error);
    }
    if (at->kind == TEXT) {
        snprintf(expected, sizeof expected, "text of under %.0f bytes", at->max);
        if (!text || (double)strlen(text) >= at->max)
            return refuse(at->name, expected, value, error);
        chl_text_make_printable(memcpy(place, text, strlen(text) + 1));
        return CHL_OK;
    }
    snprintf(expected, sizeof expected, "a%s number from %.10g to %.10g",
             at->kind == WHOLE ? " whole" : "", at->min, at->max);
    if (!is_within(value, at->min, at->max) || (at->kind == WHOLE && number != (int)number))
        return refuse(at->name, expected, value, error);
    if (at->kind == WHOLE)
        *(int *)place = (int)number;
    else
        *(double *)place = number;
    return CHL_OK;
}

static chl_status take_fields(const json_t *object, const field *table, void *owner, int version,
                              chl_error *error) {
    for (const field *at = table; at->name; at++)
        if (at->since <= version && (!at->optional || json_object_get(object, at->name)))
            CHL_TRY(take_field(at, json_object_get(object, at->name), (char *)owner + at->offset,
                               error));
    return CHL_OK;
}

static chl_status find_list(const json_t *document, const char *name, int most, json_t **items,
                            chl_error *error) {
    char expected[48];
    snprintf(expected, sizeof expected, "a list of at most %d", most);
    *items = json_object_get(document, name);
    return json_is_array(*items) && json_array_size(*items) <= (size_t)most
               ? CHL_OK
               : refuse(name, expected, *items, error);
}

static chl_status at_item(chl_status status, const char *name, size_t index, chl_error *error) {
    if (status != CHL_OK)
        chl_error_prefix(error, "%s[%zu]", name, index);
    return status;
}

static chl_status take_list(const json_t *document, const list *kept, chl_outline *outline,
                            int version, chl_error *error) {
    char *base = (char *)outline;
    int *count = (int *)(void *)(base + kept->count_offset);
    json_t *items;
    CHL_TRY(find_list(document, kept->name, kept->most, &items, error));
    if (*count && (size_t)*count != json_array_size(items))
        return chl_fail(error, CHL_INVALID, "%s: expected one for each of %d steps, found %zu",
                        kept->name, *count, json_array_size(items));
    *count = (int)json_array_size(items);
    if (!*count)
        return refuse(kept->name, "at least one", items, error);
    for (size_t i = 0; i < json_array_size(items); i++)
        CHL_TRY(at_item(take_fields(json_array_get(items, i), kept->fields,
                                    base + kept->offset + i * kept->item_bytes, version, error),
                        kept->name, i, error));
    return CHL_OK;
}

/* Gives a copy with only the keys that a distribution has, or NULL for null. */
static chl_status take_distribution(const char *name, const json_t *given, json_t **kept,
                                    chl_error *error) {
    static const char *const names[] = {"count", "mean", "p50", "p90", "p99", "p999", "max"};
    if (json_is_null(given))
        return CHL_OK;
    if (!json_is_object(given))
        return refuse(name, "a distribution or null", given, error);
    int failed = !(*kept = json_object());
    for (size_t i = 0; i < CHL_COUNT(names); i++) {
        json_t *value = json_object_get(given, names[i]);
        if (!is_within(value, 0, MAX_S))
            return refuse(names[i], "a number of 0 or more", value, error);
        failed |= json_object_set(*kept, names[i], value);
    }
    json_t *buckets;
    CHL_TRY(find_list(given, "histogram", CHL_HISTOGRAM_BUCKETS, &buckets, error));
    for (size_t i = 0; i < json_array_size(buckets); i++) {
        const json_t *bucket = json_array_get(buckets, i);
        if (json_array_size(bucket) != 2 || !is_within(json_array_get(bucket, 0), 0, MAX_S) ||
            !is_within(json_array_get(bucket, 1), 1, MAX_S))
            return refuse("histogram", "a time and a count", bucket, error);
    }
    failed |= json_object_set(*kept, "histogram", buckets);
    return failed ? chl_fail(error, CHL_FAILED, "out of memory") : CHL_OK;
}

static chl_status take_measurement(const json_t *item, chl_profile *profile, chl_error *error) {
    chl_measured *added;
    CHL_TRY(chl_profile_add(profile, &added, error));
    const int version = profile->gpu_work ? WITH_ENERGY : 1;
    CHL_TRY(take_fields(item, key_fields, &added->key, version, error));
    CHL_TRY(take_fields(item, measured_fields, added, version, error));
    if (version < WITH_ENERGY) /* medians are the nearest that it has */
        added->mean = (chl_mean_cost){added->usual_s, added->usual_cpu_s, added->usual_gpu_s};
    if (added->slowdown > 0 && added->slowdown < 1)
        return refuse("slowdown", "0, or at least 1", json_object_get(item, "slowdown"), error);
    return take_distribution("service_s", json_object_get(item, "service_s"), &added->service,
                             error);
}

static chl_status take_latency(const json_t *item, chl_profile *profile, chl_error *error) {
    json_t *kept = NULL;
    const chl_status status = take_distribution("latency", item, &kept, error);
    return json_array_append_new(profile->latencies, kept ? kept : json_null())
               ? chl_fail(error, CHL_FAILED, "out of memory")
               : status;
}

static chl_status take_caveat(const json_t *item, chl_profile *profile, chl_error *error) {
    if (!json_is_string(item))
        return refuse("caveat", "text", item, error);
    chl_profile_caveat(profile, "%s", json_string_value(item));
    return CHL_OK;
}

static chl_status take_each(const json_t *document, const char *name, int most,
                            chl_status (*take)(const json_t *, chl_profile *, chl_error *),
                            chl_profile *profile, chl_error *error) {
    json_t *items;
    CHL_TRY(find_list(document, name, most, &items, error));
    for (size_t i = 0; i < json_array_size(items); i++)
        CHL_TRY(at_item(take(json_array_get(items, i), profile, error), name, i, error));
    return CHL_OK;
}

/* Counters come and go with the model, so the work is checked by what uses it. */
static chl_status take_energy(const json_t *document, chl_profile *profile, chl_error *error) {
    profile->gpu_work = json_incref(json_object_get(document, "gpu_work"));
    profile->agreement = json_incref(json_object_get(document, "agreement_db"));
    if (!json_is_object(profile->gpu_work))
        return refuse("gpu_work", "an object", profile->gpu_work, error);
    if (!json_is_object(profile->agreement))
        return refuse("agreement_db", "an object", profile->agreement, error);
    const char *key;
    json_t *value;
    json_object_foreach(profile->agreement, key, value) {
        if (!json_is_number(value) && !json_is_null(value))
            return refuse("agreement_db", "numbers or null", value, error);
    }
    return CHL_OK;
}

static chl_status check_index(const char *list_name, int item, const char *name, int index,
                              int count, chl_error *error) {
    return index < count ? CHL_OK
                         : chl_fail(error, CHL_INVALID, "%s[%d]: %s: expected under %d, found %d",
                                    list_name, item, name, count, index);
}

static chl_status check_outline(const chl_outline *outline, chl_error *error) {
    const chl_system *system = &outline->system;
    for (int i = 0; i < system->group_count; i++)
        CHL_TRY(check_index("groups", i, "pipeline", system->groups[i].pipeline,
                            system->pipeline_count, error));
    for (int i = 0; i < system->step_count; i++) {
        const chl_system_step *step = &system->steps[i];
        CHL_TRY(check_index("steps", i, "group", step->group, system->group_count, error));
        const chl_step_key *key = &outline->keys[i];
        if (!chl_step_is_named(step->name, key->step) || key->on_gpu != step->on_gpu ||
            (!key->on_gpu && !system->groups[step->group].courier &&
             key->workers != system->groups[step->group].workers))
            return chl_fail(error, CHL_INVALID,
                            "keys[%d]: expected the name, device and workers of the step %s", i,
                            step->name);
    }
    for (int i = 0; i < system->link_count; i++) {
        CHL_TRY(check_index("links", i, "from", system->links[i].from, system->step_count, error));
        CHL_TRY(check_index("links", i, "to", system->links[i].to, system->step_count, error));
    }
    return CHL_OK;
}

static chl_status take_profile(const json_t *document, chl_profile *profile, chl_error *error) {
    const json_t *format = json_object_get(document, "format");
    const json_t *stated = json_object_get(document, "version");
    if (!json_is_string(format) || strcmp(json_string_value(format), FORMAT) != 0)
        return refuse("format", "\"" FORMAT "\"", format, error);
    if (!json_is_number(stated))
        return refuse("version", "a number", stated, error);
    const int version =
        is_within(stated, 1, CHL_PROFILE_VERSION) ? (int)json_number_value(stated) : 1;
    if (json_number_value(stated) != version)
        return chl_fail(error, CHL_INVALID,
                        "version: expected 1 to %d, found %g; is the file from a later Chirpline?",
                        CHL_PROFILE_VERSION, json_number_value(stated));
    if (version == WITH_ENERGY || (version > WITH_ENERGY && json_object_get(document, "gpu_work")))
        CHL_TRY(take_energy(document, profile, error));
    CHL_TRY(take_fields(document, profile_fields, profile, version, error));
    if (take_fields(json_object_get(document, "machine"), machine_fields, &profile->machine,
                    version, error) != CHL_OK) {
        chl_error_prefix(error, "machine");
        return CHL_INVALID;
    }
    for (size_t i = 0; i < CHL_COUNT(lists); i++)
        CHL_TRY(take_list(document, &lists[i], &profile->outline, version, error));
    CHL_TRY(check_outline(&profile->outline, error));
    CHL_TRY(take_each(document, "caveats", MAX_CAVEATS, take_caveat, profile, error));
    CHL_TRY(take_each(document, "latencies_s", CHL_SYSTEM_MAX_STEPS, take_latency, profile, error));
    return take_each(document, "measurements", CHL_MAX_MEASUREMENTS, take_measurement, profile,
                     error);
}

chl_status chl_profile_load(const char *path, chl_profile **profile, chl_error *error) {
    CHL_TRY(chl_profile_create(profile, error));
    json_t *document;
    CHL_TRY(chl_json_read(path, MAX_FILE_BYTES, &document, error));
    const chl_status status = take_profile(document, *profile, error);
    json_decref(document);
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", path);
    return status;
}
