/* What a run's pieces held, to tell a duplicate from other samples for the same place. */
#ifndef CHL_IO_HISTORY_H
#define CHL_IO_HISTORY_H

#include "io/piece.h"

#define CHL_HISTORY 1024     /* of the latest pieces */
#define CHL_HISTORY_START 64 /* and of the first */

typedef enum chl_finding {
    CHL_FITS,
    CHL_AHEAD,    /* its place is vacant, but far off or at odds with its counter */
    CHL_ECHO,     /* the same samples are in its place */
    CHL_LATE,     /* zeros are, or it is just before the run's start */
    CHL_CONFLICT, /* other samples are, or may be */
} chl_finding;

typedef struct chl_memory {
    int64_t position, length;
    uint64_t digest;
    int lane;
} chl_memory;

/* A count of 0 empties it. */
typedef struct chl_history {
    int64_t count;
    chl_memory first[CHL_HISTORY_START], latest[CHL_HISTORY];
} chl_history;

/* Of a few bytes from all over the piece: enough to tell new samples from a duplicate. */
uint64_t chl_history_digest(const chl_piece *piece);

void chl_history_add(chl_history *self, const chl_piece *piece, int64_t position);

/* For a piece whose place is not vacant: an echo, late or a conflict. */
chl_finding chl_history_recall(const chl_history *self, const chl_piece *piece, int64_t position);

#endif
