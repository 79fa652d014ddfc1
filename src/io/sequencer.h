/* Decides where each piece belongs.
 *
 * One packet cannot show whether it is wild, a duplicate, or the first after a long gap or a
 * restart. So any that does not fit is set aside as a doubt. If the stream goes on as before, the
 * doubts are dropped. If instead they agree with each other, the stream follows them. */
#ifndef CHL_IO_SEQUENCER_H
#define CHL_IO_SEQUENCER_H

#include "io/opening.h"
#include "io/packet.h"

typedef struct chl_located {
    chl_piece piece;
    int64_t position, index;
    chl_fit fit;
} chl_located;

/* The two furthest pieces of a lane; a length of 0 for none. */
typedef struct chl_front {
    chl_located top, second;
    int64_t followers; /* came after `top`, and were in order but for it */
} chl_front;

typedef struct chl_sequencer {
    int64_t placed, duplicates, reordered, late, wild, restarts;
    int64_t skipped_units; /* before the first whole frame of a run */
    int64_t strays;        /* pieces dropped as wild since one was placed */
    chl_piece start;       /* the header of the stream's first piece */
    int64_t start_count;   /* a DCA1000's byte count at the stream's first sample */
    bool armed;            /* set this if the card was started for us, and so counts from 0 */

    /* The rest is its own. A run is the stream from one restart to the next. */
    chl_assembly *assembly;
    const chl_clock *clock;
    bool begun, restarting, moved; /* the last: a piece was placed since the stream last followed */
    int64_t origin, begin;         /* of the run's first piece, and of the first that is kept */
    bool holding;                  /* the run that is to begin waits for earlier pieces */
    chl_piece first;               /* the header of its earliest so far */
    chl_located leader;            /* the furthest piece */
    chl_front fronts[CHL_MAX_LANES];
    int64_t credit, max_credit; /* units of zeros that jumps may still cost */
    double last_s, interval_s;  /* of arrivals */
    int64_t stalled_at;
    double stalled_s;

    chl_doubt offered; /* with the caller's data, until it is placed or copied */
    bool has_offer, undecided;
    chl_doubt doubts[CHL_DOUBTS];
    int waiting, next, count; /* [0, waiting) wait, and [next, count) are to be judged again */
    uint8_t *stores;
    chl_opening opening;
    chl_history history; /* of this run */
} chl_sequencer;

/* `self` starts zeroed. Close it even if this fails. */
chl_status chl_sequencer_open(chl_sequencer *self, chl_assembly *assembly, const chl_clock *clock,
                              chl_error *error);

/* Only when chl_sequencer_work has returned false. The data must stay until it next does. */
void chl_sequencer_offer(chl_sequencer *self, const chl_piece *piece);

/* Does a little, after which the caller takes what it can from the assembly. Returns false if there
 * is nothing to do without another piece. */
bool chl_sequencer_work(chl_sequencer *self);

/* These too are only for when it has nothing to do. The first decides on doubts and starts that
 * have waited since `before_s`, and the second gives up on holes that have. */
void chl_sequencer_hurry(chl_sequencer *self, double before_s);
void chl_sequencer_expire(chl_sequencer *self, double now_s, double before_s);

/* At the stream's end. Returns false once no doubt is left; until then there is more work. */
bool chl_sequencer_settle(chl_sequencer *self);

void chl_sequencer_close(chl_sequencer *self);

#endif
