/* Holds back the first pieces of a run, since its very first may have been overtaken. */
#ifndef CHL_IO_OPENING_H
#define CHL_IO_OPENING_H

#include "io/assembly.h"
#include "io/doubt.h"

typedef struct chl_opening {
    chl_doubt *held; /* [next, count) wait, in the order that they came */
    int64_t next, count, capacity;
    int64_t window; /* how many pieces may overtake the first */
    uint8_t *bytes;
    size_t used, room;
} chl_opening;

/* All that has come of a run: some doubts, and then the pieces that are held. */
typedef struct chl_prospect {
    const chl_doubt *doubts;
    int count;
    const chl_piece *first; /* the earliest that the doubts agreed on */
    chl_leeway leeway;
} chl_prospect;

size_t chl_opening_bytes(const chl_form *form, const chl_reassembly_limits *limits);

/* `self` starts zeroed. Close it even if this fails. */
chl_status chl_opening_open(chl_opening *self, const chl_form *form,
                            const chl_reassembly_limits *limits, chl_error *error);

/* Copies the piece and its data. Returns false if there is no room. */
bool chl_opening_hold(chl_opening *self, const chl_doubt *doubt);

/* Whether an earlier piece can no longer come in time, and those that came can be judged. */
bool chl_opening_is_over(const chl_opening *self, const chl_prospect *run);

/* The piece that the run starts with. */
const chl_piece *chl_opening_earliest(const chl_opening *self, const chl_prospect *run);

void chl_opening_close(chl_opening *self);

#endif
