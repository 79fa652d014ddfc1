/* The JSON description beside an image: OUT.npy.json. */
#ifndef CHL_IO_SIDECAR_H
#define CHL_IO_SIDECAR_H

#include "core/error.h"

#include <jansson.h>

#define CHL_SIDECAR_FORMAT "chirpline-image"
#define CHL_SIDECAR_VERSION 1

/* Reads the description of the image at `image_path`. `*description` is NULL if there is none.
 * One that is damaged, or whose "format_version" is newer than ours, is CHL_INVALID. */
chl_status chl_sidecar_read(const char *image_path, json_t **description, chl_error *error);

#endif
