/* Options by name. Values are text, written as in a YAML file or on the command line. */
#ifndef CHIRPLINE_OPTIONS_H
#define CHIRPLINE_OPTIONS_H

#include "chirpline/status.h"

typedef struct chl_options chl_options;

CHL_API chl_status chl_options_create(chl_options **options, chl_error *error);

/* Copies both strings and replaces an earlier value. Names ignore case, and '-' equals '_'.
 * The name and the value are checked by the job or operator that takes the options. */
CHL_API chl_status chl_options_set(chl_options *options, const char *name, const char *value,
                                   chl_error *error);

/* Sets every key of a YAML mapping, such as a radar file. Paths in it are relative to it. */
CHL_API chl_status chl_options_load(chl_options *options, const char *path, chl_error *error);

/* Accepts NULL. */
CHL_API void chl_options_destroy(chl_options *options);

#endif
