/* Finds things in a YAML tree, and turns its sections into options. */
#include "core/memory.h"
#include "core/text.h"
#include "core/yaml.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define MAX_FLAT_FILE_BYTES CHL_MIB
enum { MAX_LIST_DEPTH = 2 }; /* a list of vectors */

const chl_node *chl_node_find(const chl_node *section, const char *key) {
    const chl_node *child = section && section->kind == CHL_NODE_SECTION ? section->first : NULL;
    while (child && !chl_text_same_name(child->key, key))
        child = child->next;
    return child;
}

const chl_node *chl_node_given(const chl_node *section, const char *key) {
    const chl_node *node = chl_node_find(section, key);
    if (!node || node->kind != CHL_NODE_TEXT)
        return node;
    return node->text[0] && strcmp(node->text, "~") != 0 && strcasecmp(node->text, "null") != 0
               ? node
               : NULL;
}

void chl_node_error(const chl_node *node, const char *key, chl_error *error, const char *format,
                    ...) {
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const chl_node *child = key ? chl_node_find(node, key) : NULL;
    if (child)
        node = child;
    if (node->key)
        chl_error_set(error, "%s:%d: %.80s: %s", node->file, node->line, node->key, cause);
    else
        chl_error_set(error, "%s: %s", node->file, cause);
}

static chl_status refuse_kind(const chl_node *node, const char *expected, chl_error *error) {
    if (node->kind == CHL_NODE_TEXT)
        return chl_node_refuse(node, NULL, error, "expected %s, found \"%.80s\"", expected,
                               node->text);
    return chl_node_refuse(node, NULL, error, "expected %s, found %s", expected,
                           node->kind == CHL_NODE_LIST ? "a list" : "nested keys");
}

chl_status chl_node_list(const chl_node *section, const char *key, int64_t max_items,
                         const chl_node **first, int64_t *count, chl_error *error) {
    const chl_node *list = chl_node_given(section, key);
    *first = NULL;
    *count = 0;
    if (!list)
        return CHL_OK;
    if (list->kind != CHL_NODE_LIST)
        return refuse_kind(list, "a list, with \"- \" before each item", error);
    if (list->count > max_items)
        return chl_node_refuse(list, NULL, error, "expected at most %" PRId64 ", found %" PRId32,
                               max_items, list->count);
    *first = list->first;
    *count = list->count;
    return CHL_OK;
}

static void put(char *out, size_t *length, const char *text) {
    if (out)
        stpcpy(out + *length, text);
    *length += strlen(text);
}

/* Only measures if `out` is NULL. Returns false for a list with keys in it. */
static bool spell_list(const chl_node *list, char *out, size_t *length) {
    put(out, length, "[");
    for (const chl_node *item = list->first; item; item = item->next) {
        if (item->kind == CHL_NODE_SECTION || item->depth >= MAX_LIST_DEPTH)
            return false;
        put(out, length, item->kind == CHL_NODE_LIST ? "[" : item->text);
        for (const chl_node *part = item->first; part; part = part->next) {
            put(out, length, part->text);
            put(out, length, part->next ? ", " : "");
        }
        put(out, length, item->kind == CHL_NODE_LIST ? "]" : "");
        put(out, length, item->next ? ", " : "");
    }
    put(out, length, "]");
    return true;
}

static chl_status set_entry(const chl_node *entry, chl_options *options, chl_error *error) {
    if (entry->kind == CHL_NODE_TEXT)
        return chl_options_set_from(options, entry->key, entry->text, entry->file, entry->line,
                                    error);
    size_t length = 0;
    if (entry->kind == CHL_NODE_SECTION || !spell_list(entry, NULL, &length))
        return chl_node_refuse(entry, NULL, error,
                               "expected one value or a list of numbers, found nested %s",
                               entry->kind == CHL_NODE_SECTION ? "keys" : "keys or lists");
    char *text = chl_alloc(length + 1, 1, error);
    if (!text)
        return CHL_FAILED;
    length = 0;
    spell_list(entry, text, &length);
    const chl_status status =
        chl_options_set_from(options, entry->key, text, entry->file, entry->line, error);
    chl_free(text);
    return status;
}

chl_status chl_node_options(const chl_node *section, const chl_option *const *tables,
                            chl_options *options, chl_error *error) {
    if (section->kind != CHL_NODE_SECTION)
        return refuse_kind(section, "keys with values", error);
    for (const chl_node *entry = section->first; entry; entry = entry->next) {
        const chl_option *option = tables ? chl_tables_find(tables, entry->key) : NULL;
        if (tables && !option) {
            chl_setting unknown = {(char *)entry->key, .file = (char *)entry->file,
                                   .line = entry->line};
            return chl_tables_check(tables, &(chl_options){&unknown}, error);
        }
        if (!option || option->kind != CHL_OPTION_NESTED)
            CHL_TRY(set_entry(entry, options, error));
    }
    return CHL_OK;
}

static chl_status bind_section(const chl_node *section, const chl_option *table, void *config,
                               chl_options *options, chl_error *error) {
    if (section) {
        CHL_TRY(
            chl_node_options(section, (const chl_option *const[]){table, NULL}, options, error));
        for (const chl_option *option = table; option->name; option++)
            if (option->required && !chl_node_find(section, option->name))
                return chl_node_refuse(section, NULL, error, "%s is missing: %s", option->name,
                                       option->help);
    }
    return chl_table_bind(table, options, config, error);
}

chl_status chl_node_bind(const chl_node *section, const chl_option *table, void *config,
                         chl_options **owner, chl_error *error) {
    chl_options *options;
    CHL_TRY(chl_options_create(&options, error));
    const chl_status status = bind_section(section, table, config, options, error);
    if (owner)
        *owner = options;
    else
        chl_options_destroy(options);
    return status;
}

chl_status chl_options_load(chl_options *options, const char *path, chl_error *error) {
    if (!options || !path)
        return chl_fail(error, CHL_INVALID, "chl_options_load: an argument is NULL");
    chl_yaml yaml;
    chl_options *loaded = NULL; /* so that a bad file changes nothing */
    chl_status status = chl_yaml_read(path, MAX_FLAT_FILE_BYTES, &yaml, error);
    if (status == CHL_OK)
        status = chl_options_create(&loaded, error);
    if (status == CHL_OK)
        status = chl_node_options(&yaml.root, NULL, loaded, error);
    if (status == CHL_OK)
        status = chl_options_merge(options, loaded, error);
    chl_options_destroy(loaded);
    chl_yaml_close(&yaml);
    return status;
}
