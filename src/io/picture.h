/* Reads any PNG as grey levels, or in colour. */
#ifndef CHL_IO_PICTURE_H
#define CHL_IO_PICTURE_H

#include "core/error.h"

#include <stdint.h>

typedef struct chl_picture {
    int64_t rows, columns;
    float *greys; /* [rows][columns], from 0 to 1, as stored: no gamma is undone */
} chl_picture;

/* Colours count by their luma, and what is transparent is black. A picture of over `max_pixels` is
 * refused before it is decoded. Release `picture->greys` with chl_free, even if this fails. */
chl_status chl_picture_read(const char *path, int64_t max_pixels, chl_picture *picture,
                            chl_error *error);

typedef struct chl_rgb_picture {
    int64_t width, height;
    uint8_t *rgb; /* the caller's, [height][width][3]; or NULL */
} chl_rgb_picture;

/* Gives `picture` the size of the PNG in `file`. If it had that size already, this fills `rgb` too.
 * What is transparent is black. The caller adds the file's name to the message. */
chl_status chl_picture_read_rgb(int file, chl_rgb_picture *picture, chl_error *error);

#endif
