/* Option tables. One row describes an option once: its YAML key, flag, checks and help. */
#ifndef CHL_CORE_TABLE_H
#define CHL_CORE_TABLE_H

#include "core/options.h"

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each kind gives the C type of the field, and its value when unset and without a default. */
typedef enum chl_option_kind {
    CHL_OPTION_FLAG,         /* bool; false */
    CHL_OPTION_INTEGER,      /* int64_t; 0 */
    CHL_OPTION_REAL,         /* double; NAN */
    CHL_OPTION_REAL_OR_AUTO, /* double; NAN, as for "auto" */
    CHL_OPTION_BYTES,        /* size_t, from "512M" or "2GB"; 0, as for "auto" */
    CHL_OPTION_CHOICE,       /* int or enum: the index in `choices`; 0 */
    CHL_OPTION_TEXT,         /* const char *, owned by the options; NULL */
    CHL_OPTION_PATH,         /* the same, made relative to the file that set it */
    CHL_OPTION_VECTOR,       /* three doubles, from "[x, y, z]" or "[x, y]"; NAN */
    CHL_OPTION_LIST,         /* const char *, checked, for chl_list_numbers; NULL */
    CHL_OPTION_VECTORS,      /* the same, for chl_list_vectors */
    CHL_OPTION_NESTED,       /* no field: a YAML section or list that has its own table */
} chl_option_kind;

/* A table is an array of these that ends with {0}. */
typedef struct chl_option {
    const char *name;
    chl_option_kind kind;
    size_t offset; /* of the field in the table's struct */
    const char *help;
    const char *unit;     /* or what stands for the value in the help, such as FILE */
    const char *fallback; /* the default, as a user would write it */
    const char *choices;  /* "rda|csa" */
    double min, max;      /* for numbers; both 0 for no limit */
    bool required;
} chl_option;

/* Starts a row whose option is named after its field. */
#define CHL_OPTION(type, field, of_kind)                                                           \
    .name = #field, .kind = CHL_OPTION_##of_kind, .offset = offsetof(type, field)

/* Starts a row for a key that holds more keys. */
#define CHL_NESTED(key) .name = #key, .kind = CHL_OPTION_NESTED, .offset = 0

/* Fills the struct `config` from the settings that `table` names, ignoring any others. */
chl_status chl_table_bind(const chl_option *table, const chl_options *options, void *config,
                          chl_error *error);

/* Refuses a setting that none of the NULL-terminated `tables` names, suggesting the nearest. */
chl_status chl_tables_check(const chl_option *const *tables, const chl_options *options,
                            chl_error *error);

/* NULL if no table has it. */
const chl_option *chl_tables_find(const chl_option *const *tables, const char *name);

/* Both return how many items an option's text holds. They store them unless `values` is NULL; a
 * vector takes three. */
int64_t chl_list_numbers(const char *text, double *values);
int64_t chl_list_vectors(const char *text, double *values);

/* Adds the values in `config` to a JSON object, leaving out those that are unset. */
void chl_table_to_json(const chl_option *table, const void *config, json_t *object);

/* A JSON string, with '?' for what JSON cannot hold or a terminal should not see. */
json_t *chl_json_text(const char *text);

/* A JSON number, or null if `value` is not finite. */
json_t *chl_json_real(double value);

#endif
