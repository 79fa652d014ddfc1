/* Reads binary PPM and PGM pictures (P6 and P5), one after another, from a file or a pipe. Callers
 * add the name to the messages. */
#ifndef CHL_IO_PPM_H
#define CHL_IO_PPM_H

#include "core/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Set the first three, and leave the rest zero. */
typedef struct chl_ppm_reader {
    int file;
    bool (*gives_up)(const void *user); /* asked now and then while it waits; may be NULL */
    const void *user;
    bool ended;       /* by the end of the file, or by giving up */
    int failure;      /* the errno of a read that failed, or 0 */
    int skipped;      /* bytes of comments and white space in this header */
    bool lone_return; /* it ends its lines with CR alone */
    size_t at, held;
    uint8_t buffer[1 << 14];
} chl_ppm_reader;

typedef struct chl_ppm_header {
    int64_t width, height;
    int colours, white; /* 1 or 3 samples in a pixel, and the level of full brightness */
} chl_ppm_header;

/* Whether anything but white space is left. */
bool chl_ppm_has_more(chl_ppm_reader *reader);

chl_status chl_ppm_read_header(chl_ppm_reader *reader, chl_ppm_header *header, chl_error *error);

/* Fills [height][width][3], from 0 to 255. */
chl_status chl_ppm_read_pixels(chl_ppm_reader *reader, const chl_ppm_header *header, uint8_t *rgb,
                               chl_error *error);

#endif
