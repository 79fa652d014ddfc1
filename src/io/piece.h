/* A packet's samples, and how far its header says that they lie from another's. */
#ifndef CHL_IO_PIECE_H
#define CHL_IO_PIECE_H

#include "io/packet.h"

#include <stdbool.h>

#define CHL_MAX_LANES 64

typedef enum chl_placing {
    CHL_PLACE_AUTO,
    CHL_PLACE_BY_TIME,    /* VITA 49's timestamps */
    CHL_PLACE_BY_COUNT,   /* its 4-bit counter */
    CHL_PLACE_BY_ARRIVAL, /* there is nothing to go by */
    CHL_PLACE_BY_BYTES,   /* a DCA1000's byte count */
} chl_placing;

/* Lengths and positions are in units: samples if `bits` is set, and otherwise bytes. */
typedef struct chl_piece {
    const uint8_t *data;
    int64_t length, present; /* the second is less if a capture cut the packet short */
    int bits;                /* of each packed I and Q */
    int lane;                /* which of several streams */
    chl_placing placing;
    uint32_t counter; /* by arrival: how many were dropped before it */
    uint32_t seconds;
    uint64_t stamp;  /* the byte count, or the rest of the timestamp */
    bool in_samples; /* that rest is not picoseconds */
    bool after_drop; /* the kernel had no room for the packets just before it */
    double time_s;   /* when it came */
} chl_piece;

/* How far timestamps and counters can be believed. */
typedef struct chl_clock {
    double rate_hz;
    double jitter; /* samples */
    double drift;  /* more of that, for each sample of a gap */
    bool counts;   /* the counter goes up by one with each of a stream's packets */
    bool varied;   /* packets differ in length */
    double skew;   /* samples: lanes whose timestamps differ by no more are in step */
} chl_clock;

typedef enum chl_fit {
    CHL_FIT_WRONG, /* no sender makes both headers */
    CHL_FIT_LOOSE, /* time has jumped, which the counter does not explain */
    CHL_FIT_EXACT,
} chl_fit;

typedef struct chl_stride {
    int64_t distance, packets; /* from one start to the other; negative if it goes back */
    chl_fit fit;
} chl_stride;

/* Not for pieces that are placed by arrival. */
chl_stride chl_piece_stride(const chl_clock *clock, const chl_piece *from, const chl_piece *to);

/* The samples between two timestamps. */
double chl_piece_elapsed(double rate_hz, const chl_piece *from, const chl_piece *to);

/* Whether a DCA1000's two counters agree, which is all that tells its packets from other data. It
 * is true of other pieces. */
bool chl_piece_is_plausible(const chl_piece *piece);

/* Whether it is the packet that a DCA1000 starts with. */
static inline bool chl_piece_is_first(const chl_piece *piece) {
    return piece->placing == CHL_PLACE_BY_BYTES && piece->counter == 1 && !piece->stamp;
}

/* Whether it is one of a DCA1000's first three. Nobody joins a stream that soon. */
static inline bool chl_piece_is_early(const chl_piece *piece) {
    return piece->placing == CHL_PLACE_BY_BYTES && piece->counter >= 1 && piece->counter <= 3 &&
           chl_piece_is_plausible(piece);
}

/* False if the packet is too short to be a DCA1000's data. */
bool chl_piece_of_dca1000(const chl_packet *packet, chl_piece *piece);

static inline size_t chl_piece_bytes(const chl_piece *piece) {
    return (size_t)(piece->bits ? (piece->present * piece->bits + 3) / 4 : piece->present);
}

#endif
