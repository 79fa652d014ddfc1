/* Cuts a stream into the overlapping frames of a region, with zeros for rows that were dropped. */
#ifndef CHL_STREAM_REFRAME_H
#define CHL_STREAM_REFRAME_H

#include "stream/instance.h"

typedef struct chl_reframer {
    int64_t sequence;           /* of the frame being filled */
    int64_t filled;             /* the first row of the stream that has not been placed */
    int64_t length;             /* CHL_ENDLESS until it is known */
    int64_t gap_end;            /* the row after the last that may stand in for a lost one */
    int64_t real_end;           /* and after the last that came */
    bool begun;                 /* the frame has its overlap */
    chl_frame previous, newest; /* the last output, and the header of the last input */
} chl_reframer;

/* Starts `frame` with the rows that it shares with `previous`, which may be in the same slot, and
 * gives their number. */
chl_status chl_carry_overlap(const chl_instance *instance, const chl_frame *previous,
                             const chl_frame *frame, int64_t *shared, chl_error *error);

/* Whether frames are left to make, now that no more input will come. */
bool chl_reframer_has_tail(const chl_reframer *self, chl_region region);

/* Moves rows from `in`, which is NULL for the tail, to `out`, until one of them is `*used` up or
 * `*full`. The other comes again in the next call. */
chl_status chl_reframe(chl_reframer *self, const chl_instance *instance, const chl_frame *in,
                       chl_frame *out, bool *used, bool *full, chl_error *error);

#endif
