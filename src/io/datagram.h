/* Finds UDP datagrams in captured link-layer frames, and puts IP fragments together. */
#ifndef CHL_IO_DATAGRAM_H
#define CHL_IO_DATAGRAM_H

#include "io/packet.h"

#include <stdbool.h>

#define CHL_FRAGMENTED_DATAGRAMS 8 /* that can be incomplete at one time */
#define CHL_DATAGRAM_UNITS 8192    /* fragments are counted in units of 8 bytes */

typedef struct chl_fragments {
    uint8_t key[36];       /* identification, source and destination */
    int64_t began;         /* the number of its first frame; 0 if this place is free */
    size_t size, received; /* the first is 0 until the last fragment has come */
    bool has[CHL_DATAGRAM_UNITS];
    uint8_t bytes[8 * CHL_DATAGRAM_UNITS];
} chl_fragments;

/* Starts zeroed. */
typedef struct chl_datagrams {
    int64_t frames;
    uint32_t unknown_link; /* the last link type that could not be read, or 0 */
    chl_fragments partial[CHL_FRAGMENTED_DATAGRAMS];
} chl_datagrams;

/* `link` is a LINKTYPE_ number. Returns whether the frame holds or completes a datagram, and then
 * sets the packet's data, sizes and port. */
bool chl_datagram_find(chl_datagrams *self, uint32_t link, const uint8_t *frame, size_t size,
                       chl_packet *packet);

#endif
