/* Spreads the packets of frames evenly in time. */
#ifndef CHL_JOBS_SEND_PACER_H
#define CHL_JOBS_SEND_PACER_H

#include "device/context.h"
#include "stream/histogram.h"

/* What a receiver with a small socket buffer keeps up with, in bytes per second. */
#define CHL_GENTLE_RATE 20e6

/* Set `context` and `leads` in a zeroed one. */
typedef struct chl_pacer {
    const chl_context *context;
    bool leads; /* it keeps the stream's time itself, and frames come as fast as it takes them */
    int64_t underruns;    /* frames that came after they were due */
    chl_histogram errors; /* how late each batch left */

    bool started;
    /* On chl_now_s: */
    double zero_s;         /* the stream's start */
    double start_s, end_s; /* of the frame in hand */
    double free_s, left_s; /* when the rate limit allows a batch; when the last frame was done */
    double share;          /* of its duration that the frame is given */
} chl_pacer;

/* The next frame starts `time_s` into the stream. */
void chl_pacer_begin(chl_pacer *self, double time_s, double duration_s);

/* Waits until a batch is due, `offset_s` into the frame. It stands for `duration_s` of the stream.
 */
void chl_pacer_wait(chl_pacer *self, double offset_s, double duration_s, size_t bytes);

void chl_pacer_end(chl_pacer *self);

#endif
