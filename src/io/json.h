/* Reads a JSON file. */
#ifndef CHL_IO_JSON_H
#define CHL_IO_JSON_H

#include "core/error.h"

#include <jansson.h>

/* The message names the file and line. Release `*document` with json_decref. */
chl_status chl_json_read(const char *path, size_t max_bytes, json_t **document, chl_error *error);

#endif
