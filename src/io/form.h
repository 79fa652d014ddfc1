/* How the samples of a stream lie once its packets are in order, and their conversion to rows. */
#ifndef CHL_IO_FORM_H
#define CHL_IO_FORM_H

#include "chirpline/frame.h"
#include "core/error.h"
#include "io/dca1000.h"

typedef enum chl_raw_format { CHL_RAW_CI16, CHL_RAW_CI8, CHL_RAW_CU8, CHL_RAW_CF32 } chl_raw_format;

#define CHL_RAW_FORMAT_CHOICES "ci16|ci8|cu8|cf32"

typedef struct chl_form {
    chl_protocol protocol;
    chl_raw_format format;
    chl_dca1000_layout layout;
    int bits;  /* that count in each of a DCA1000's words */
    bool flat; /* there is no radar, so a row is one sample of each channel */
    int64_t channels, columns;
    int64_t receivers;        /* the channels of one chirp */
    int64_t chirps_per_group; /* that a sensor sends of one receiver before the next */
    int64_t frame_rows;       /* of the radar's own frames, or 0 */

    /* Set by chl_form_complete. DIFI has a lane of samples for each channel; the others have one
     * lane of bytes. */
    chl_type type;
    int lanes, unit_bytes, sample_bytes;
    int64_t group_units, group_rows; /* the least that can be converted, in each lane */
    int64_t frame_units;             /* a stream starts, and restarts, at a multiple of this */
} chl_form;

/* Refuses a shape that the layout cannot have. */
chl_status chl_form_complete(chl_form *form, chl_error *error);

/* Converts whole groups, as many as fill `rows`. */
void chl_form_convert(const chl_form *form, const uint8_t *const *lanes, const chl_array *rows);

/* Writes the units that will convert to zeros, from `position` in the stream. */
void chl_form_silence(const chl_form *form, uint8_t *to, int64_t position, int64_t units);

/* The samples that the units [start, end) of a lane are part of. */
chl_mark chl_form_lost(const chl_form *form, int lane, int64_t start, int64_t end);

#endif
