/* Pieces that do not fit the stream, and what those that agree with each other amount to. */
#ifndef CHL_IO_DOUBT_H
#define CHL_IO_DOUBT_H

#include "io/history.h"

/* In packets: */
#define CHL_DOUBTS 64
#define CHL_CONTINUES 4    /* one that is this near a doubt may be of its run */
#define CHL_CONVINCING 8   /* so many in a row are no accident of the network */
#define CHL_SHORTEST_RUN 3 /* that is told from duplicates when it is sent again */

typedef struct chl_doubt {
    chl_piece piece;
    uint8_t *store; /* for its data */
    chl_finding finding;
    bool at_origin;   /* it is no later than the start of this run */
    bool at_top;      /* it is no earlier than the furthest piece of its lane */
    bool near;        /* it is not far from the run */
    bool after_pause; /* the sender was silent before it */
    bool trusted;     /* it is one of those that the stream has followed */
    int64_t placed;   /* how many pieces had been placed when it came */
} chl_doubt;

/* How far apart, in units, two pieces may lie and still agree. */
typedef struct chl_leeway {
    const chl_clock *clock;
    int64_t reach;
    int64_t proven; /* if the counters prove the gap between them; 0 if that is no help */
} chl_leeway;

/* The doubts that agree with one of them. */
typedef struct chl_faction {
    uint64_t members;
    int size, earliest, latest;
    int findings[CHL_CONFLICT + 1];
    int repeated; /* echoes that came in order from a DCA1000's very first packet */
    bool from_origin, to_top, after_pause;
    bool begins_anew; /* it has a DCA1000's very first packet, with other samples than before */
} chl_faction;

/* Gathers those that agree with `seed`, from there on. */
chl_faction chl_faction_gather(const chl_doubt *doubts, int count, int seed,
                               const chl_leeway *leeway);

/* Whether doubts that lie behind a run of `pieces` are a new run, and not stragglers of that. */
bool chl_faction_is_new_run(const chl_faction *self, int64_t pieces);

static inline bool chl_doubt_begins_anew(const chl_doubt *doubt) {
    return doubt->finding == CHL_CONFLICT && chl_piece_is_first(&doubt->piece);
}

#endif
