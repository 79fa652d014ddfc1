/* Where pieces are laid side by side: for each lane, a window that slides along the stream. What
 * has been given up on becomes zeros, so that everything else stays in its place. */
#ifndef CHL_IO_ASSEMBLY_H
#define CHL_IO_ASSEMBLY_H

#include "io/marks.h"
#include "io/piece.h"

typedef struct chl_reassembly_limits {
    int64_t reorder;      /* packets that may overtake one before it is lost */
    size_t reach_bytes;   /* how far all lanes together may run ahead of a hole */
    size_t packet_bytes;  /* of the longest packet */
    size_t max_gap_bytes; /* that is filled with zeros */
} chl_reassembly_limits;

/* Pieces that touch, and wait behind a hole. Indices number a lane's packets. */
typedef struct chl_island {
    int64_t start, end, first_index, last_index, packets;
} chl_island;

typedef struct chl_lane {
    uint8_t *bytes; /* from the position `base` */
    int64_t base;
    int64_t filled; /* all before this is samples or zeros */
    int64_t floor;  /* holes before this are given up on, as soon as there is room */
    int64_t index;  /* of the last packet before `filled`, if `indexed` */
    bool indexed;
    int64_t hole, hole_packets; /* the zeros just before `filled`, and what they were counted as */
    chl_island *islands;
    int64_t island_count, waiting; /* the second is all their packets */
} chl_lane;

typedef struct chl_assembly {
    const chl_form *form;
    chl_marks *marks;
    chl_reassembly_limits limits;
    int64_t capacity; /* of a window */
    int64_t taken;    /* where the windows start */
    int64_t head;     /* the end of the furthest piece */
    int64_t longest;  /* of all pieces */
    bool padding;     /* the zeros now being made stand for nothing that was sent */
    int64_t lost_packets, lost_units, padded_units;
    chl_lane lanes[CHL_MAX_LANES];
} chl_assembly;

size_t chl_assembly_bytes(const chl_form *form, const chl_reassembly_limits *limits);

/* `self` starts zeroed. Close it even if this fails. */
chl_status chl_assembly_open(chl_assembly *self, const chl_form *form, chl_marks *marks,
                             const chl_reassembly_limits *limits, chl_error *error);

/* Whether none of this part of the lane `number` is filled, or given up on. */
bool chl_assembly_is_vacant(const chl_assembly *self, int number, int64_t start, int64_t end);

/* The place must be vacant, but for the first `skip` units, which are left out. If there is no
 * room it returns false, having made sure that a group can be taken. */
bool chl_assembly_put(chl_assembly *self, const chl_piece *piece, int64_t position, int64_t index,
                      int64_t skip);

/* After a seal: the next packet has the index 0, and the stream is known to reach `head`. */
void chl_assembly_expect(chl_assembly *self, int64_t head);

/* Takes back a lane's furthest piece, which is at `position`, so that the stream ends at `head`.
 * Returns false if it touches another, or the hole before it has been given up on. */
bool chl_assembly_withdraw(chl_assembly *self, int number, int64_t position, int64_t head);

/* Stops waiting for anything before `position`, in the lane `number` or, with -1, in all. */
void chl_assembly_give_up(chl_assembly *self, int number, int64_t position);

/* Fills all lanes to the head, and pads them to a multiple of `multiple`. Returns false as
 * chl_assembly_put does; call it again until it succeeds. */
bool chl_assembly_seal(chl_assembly *self, int64_t multiple);

/* How far all lanes are filled. */
int64_t chl_assembly_filled(const chl_assembly *self);

/* Where each lane's unit `taken` is. */
void chl_assembly_view(const chl_assembly *self, const uint8_t **lanes);

void chl_assembly_take(chl_assembly *self, int64_t units);

void chl_assembly_close(chl_assembly *self);

#endif
