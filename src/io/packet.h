/* What a transport delivers. */
#ifndef CHL_IO_PACKET_H
#define CHL_IO_PACKET_H

#include <stddef.h>
#include <stdint.h>

#define CHL_MAX_PACKET_BYTES ((size_t)1 << 18) /* VITA 49 counts words in 16 bits */

/* A UDP payload, or part of a stream of bytes. It stays valid until the next is asked for. */
typedef struct chl_packet {
    const uint8_t *data;
    size_t size;     /* what is here */
    size_t missing;  /* what followed that, but a capture left out */
    int64_t dropped; /* how many the kernel had no room for, just before this one */
    int port;        /* where a captured one went; 0 for others */
    double time_s;   /* when it came: by chl_now_s, or by a capture's own clock */
} chl_packet;

/* The outcome of asking for one. */
typedef enum chl_arrival { CHL_ARRIVED, CHL_NOT_YET, CHL_ENDED } chl_arrival;

#endif
