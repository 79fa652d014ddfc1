/* Reads a flat YAML mapping into options. */
#include "core/memory.h"
#include "core/options.h"
#include "core/text.h"

#include <string.h>
#include <yaml.h>

enum { MAX_KEYS = 1000 };
#define MAX_FILE_BYTES CHL_MIB

typedef struct loader {
    const char *path;
    chl_options *options;
    yaml_event_t key; /* waits here for its value */
    bool in_mapping;
    int keys;
} loader;

static chl_status take_value(loader *self, const yaml_event_t *value, chl_error *error) {
    const char *name = (const char *)self->key.data.scalar.value;
    const int line = (int)self->key.start_mark.line + 1;
    if (value->type != YAML_SCALAR_EVENT)
        return chl_fail(error, CHL_INVALID, "%s:%d: %.80s: expected one value, found %s",
                        self->path, line, name,
                        value->type == YAML_ALIAS_EVENT ? "an alias" : "a list or nested keys");
    const chl_setting *earlier = chl_options_find(self->options, name);
    if (earlier)
        return chl_fail(error, CHL_INVALID, "%s:%d: %.80s is already set on line %d", self->path,
                        line, name, earlier->line);
    if (++self->keys > MAX_KEYS)
        return chl_fail(error, CHL_INVALID, "%s: more than %d keys", self->path, MAX_KEYS);
    return chl_options_set_from(self->options, name, (const char *)value->data.scalar.value,
                                self->path, line, error);
}

static chl_status take_event(loader *self, yaml_event_t *event, chl_error *error) {
    if (self->key.type == YAML_SCALAR_EVENT) {
        const chl_status status = take_value(self, event, error);
        yaml_event_delete(&self->key);
        return status;
    }
    switch (event->type) {
    case YAML_MAPPING_START_EVENT:
        if (self->in_mapping)
            break;
        self->in_mapping = true;
        return CHL_OK;
    case YAML_MAPPING_END_EVENT:
        self->in_mapping = false;
        return CHL_OK;
    case YAML_SCALAR_EVENT:
        if (self->in_mapping) {
            self->key = *event;
            *event = (yaml_event_t){0};
        } else if (event->data.scalar.length) { /* an empty one follows a final "---" */
            break;
        }
        return CHL_OK;
    case YAML_SEQUENCE_START_EVENT:
    case YAML_ALIAS_EVENT:
        break;
    default:
        return CHL_OK;
    }
    return chl_fail(error, CHL_INVALID, "%s:%zu: expected lines of \"key: value\"", self->path,
                    event->start_mark.line + 1);
}

static chl_status syntax_error(const loader *self, const yaml_parser_t *parser, chl_error *error) {
    if (parser->error == YAML_MEMORY_ERROR)
        return chl_fail(error, CHL_FAILED, "%s: out of memory", self->path);
    /* The scanner notices a line without a colon only on the next line. */
    const bool earlier = parser->error == YAML_SCANNER_ERROR && parser->context;
    const size_t line = earlier ? parser->context_mark.line : parser->problem_mark.line;
    return chl_fail(error, CHL_INVALID, "%s:%zu: expected \"key: value\"; %s", self->path, line + 1,
                    parser->problem);
}

/* YAML forbids tabs as indentation and wants UTF-8, even in comments; editors know neither. */
static void forgive(char *text) {
    for (char *line = text; line;) {
        char *end = strchr(line, '\n');
        if (end)
            *end = '\0';
        for (char *tab = line; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        chl_text_make_printable(line);
        if (end)
            *end++ = '\n';
        line = end;
    }
}

static chl_status parse(loader *self, char *text, chl_error *error) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return chl_fail(error, CHL_FAILED, "%s: out of memory", self->path);
    forgive(text);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    chl_status status = CHL_OK;
    for (bool ended = false; !ended && status == CHL_OK;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            status = syntax_error(self, &parser, error);
            break;
        }
        ended = event.type == YAML_STREAM_END_EVENT;
        status = take_event(self, &event, error);
        yaml_event_delete(&event);
    }
    yaml_event_delete(&self->key);
    yaml_parser_delete(&parser);
    if (status == CHL_OK && !self->keys)
        return chl_fail(error, CHL_INVALID, "%s: empty; expected lines of \"key: value\"",
                        self->path);
    return status;
}

chl_status chl_options_load(chl_options *options, const char *path, chl_error *error) {
    if (!options || !path)
        return chl_fail(error, CHL_INVALID, "chl_options_load: an argument is NULL");
    char *text;
    CHL_TRY(chl_text_read(path, MAX_FILE_BYTES, &text, error));
    loader self = {.path = path};
    chl_status status = chl_options_create(&self.options, error);
    if (status == CHL_OK)
        status = parse(&self, text, error);
    if (status == CHL_OK)
        status = chl_options_merge(options, self.options, error);
    chl_options_destroy(self.options);
    chl_free(text);
    return status;
}
