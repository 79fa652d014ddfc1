/* Decides where each piece belongs.
 *
 * One packet cannot show whether it is wild, a duplicate, or the first after a long gap or a
 * restart. So any that does not fit is set aside as a doubt. If the stream goes on as before, the
 * doubts are dropped. If instead they agree with each other, the stream follows them. */
#ifndef CHL_IO_SEQUENCER_H
#define CHL_IO_SEQUENCER_H

#include "io/assembly.h"
#include "io/packet.h"

#define CHL_DOUBTS 64
#define CHL_HISTORY 1024

typedef enum chl_finding {
    CHL_FITS,
    CHL_AHEAD,    /* its place is vacant, but far off or at odds with its counter */
    CHL_ECHO,     /* the same samples are in its place */
    CHL_LATE,     /* zeros are */
    CHL_CONFLICT, /* other samples are, or may be */
} chl_finding;

typedef struct chl_located {
    chl_piece piece;
    int64_t position, index;
    chl_fit fit;
} chl_located;

typedef struct chl_doubt {
    chl_piece piece;
    uint8_t *store; /* for its data */
    chl_finding finding;
    bool at_origin;   /* it is no later than the start of this run */
    bool near;        /* and not far from the run */
    bool after_pause; /* the sender was silent before it */
    bool trusted;     /* it is one of those that the stream has followed */
    int64_t placed;   /* how many pieces had been placed when it came */
} chl_doubt;

typedef struct chl_memory {
    int64_t position, length;
    uint64_t digest;
    int lane;
} chl_memory;

typedef struct chl_sequencer {
    int64_t placed, duplicates, reordered, late, wild, restarts;
    int64_t skipped_units; /* before the first whole frame of a run */
    int64_t strays;        /* pieces dropped as wild since one was placed */
    chl_piece start;       /* the header of the stream's first piece */

    /* The rest is its own. A run is the stream from one restart to the next. */
    chl_assembly *assembly;
    const chl_clock *clock;
    bool begun, restarting, moved; /* the last: a piece was placed since the stream last followed */
    int64_t origin, begin;         /* of the run's first piece, and of the first that is kept */
    chl_located leader, tops[CHL_MAX_LANES]; /* the furthest pieces; a length of 0 for none */
    int64_t credit, max_credit;              /* units of zeros that jumps may still cost */
    double last_s, interval_s;               /* of arrivals */
    int64_t stalled_at;
    double stalled_s;

    chl_doubt offered; /* with the caller's data, until it is placed or copied */
    bool has_offer, undecided;
    chl_doubt doubts[CHL_DOUBTS];
    int waiting, next, count; /* [0, waiting) wait, and [next, count) are to be judged again */
    uint8_t *stores;
    chl_memory history[CHL_HISTORY];
    int64_t remembered; /* in this run */
} chl_sequencer;

/* `self` starts zeroed. Close it even if this fails. */
chl_status chl_sequencer_open(chl_sequencer *self, chl_assembly *assembly, const chl_clock *clock,
                              chl_error *error);

/* Only when chl_sequencer_work has returned false. The data must stay until it next does. */
void chl_sequencer_offer(chl_sequencer *self, const chl_piece *piece);

/* Does a little, after which the caller takes what it can from the assembly. Returns false if there
 * is nothing to do without another piece. */
bool chl_sequencer_work(chl_sequencer *self);

/* These too are only for when it has nothing to do. The first decides on doubts that have waited
 * since `before_s`, and the second gives up on holes that have. */
void chl_sequencer_hurry(chl_sequencer *self, double before_s);
void chl_sequencer_expire(chl_sequencer *self, double now_s, double before_s);

/* At the stream's end. Returns false once no doubt is left; until then there is more work. */
bool chl_sequencer_settle(chl_sequencer *self);

void chl_sequencer_close(chl_sequencer *self);

#endif
