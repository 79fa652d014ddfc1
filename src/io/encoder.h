/* Cuts frames into the packets of a protocol. Packets straddle frames, so what is left of one frame
 * waits for the next. */
#ifndef CHL_IO_ENCODER_H
#define CHL_IO_ENCODER_H

#include "io/payload.h"

#define CHL_MAX_SENT_STREAMS 1024

typedef struct chl_encoder_plan {
    chl_packing packing;
    chl_array shape;     /* of a frame */
    int64_t streams;     /* one for each channel in DIFI, and otherwise 1 */
    int64_t group;       /* from chl_packing_group */
    int64_t samples;     /* in a full packet */
    size_t packet_bytes; /* of the largest packet */
} chl_encoder_plan;

/* `packet_bytes` is the most that a packet may take. */
chl_status chl_encoder_plan_for(const chl_packing *packing, const chl_array *shape,
                                size_t packet_bytes, chl_encoder_plan *plan, chl_error *error);

/* What an encoder allocates. */
size_t chl_encoder_bytes(const chl_encoder_plan *plan);

typedef struct chl_encoder_tally {
    int64_t packets, context_packets;
    int64_t samples; /* of all channels */
    int64_t clipped; /* values of I or Q */
    int64_t padded;  /* zero samples that filled a group */
} chl_encoder_tally;

typedef struct chl_encoder {
    /* The caller sets these before the first packet: */
    float scale;            /* counts for each unit of the samples; 0 leaves integers unchanged */
    chl_difi_signal signal; /* for DIFI */
    int64_t context_every;  /* full packets of one DIFI stream between its context packets */
    /* And may read these: */
    chl_encoder_tally tally;
    double row; /* where the latest packet belongs in the stream, for even spacing */

    const chl_encoder_plan *plan;
    chl_array frame;
    int64_t taken;   /* of each stream's samples in `frame` */
    int64_t missing; /* samples to leave out before it */
    bool ending;
    /* The next packet of every stream is staged, in the frames' type, and then sent in turn. */
    char *staged;
    const char *direct; /* instead, where the first stream's samples lie whole in the frame */
    int16_t *words;
    int64_t first, count;             /* of the staged samples, in a stream */
    int64_t number;                   /* of those packets, from 0 */
    int64_t data_left, contexts_left; /* how many of them, and of context packets, are ready */
    int64_t contexts, next_context;   /* how many rounds so far, and the packet that has the next */
} chl_encoder;

/* `plan` outlives the encoder. Close it even if this fails. */
chl_status chl_encoder_open(chl_encoder *self, const chl_encoder_plan *plan, chl_error *error);

/* The rows of `frame` follow `missing_rows` that were lost, which the packets' counts will show.
 * They must stay until chl_encoder_next has no more. */
void chl_encoder_take(chl_encoder *self, const chl_array *frame, int64_t missing_rows);

/* Lets the last, short packets out. */
void chl_encoder_end(chl_encoder *self);

/* Writes a packet of at most plan->packet_bytes, or sets `*bytes` to 0 if it needs another frame.
 * An integer that does not fit is CHL_INVALID. */
chl_status chl_encoder_next(chl_encoder *self, uint8_t *packet, size_t *bytes, chl_error *error);

/* Accepts a zeroed one. */
void chl_encoder_close(chl_encoder *self);

#endif
