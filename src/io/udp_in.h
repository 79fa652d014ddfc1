/* Receives UDP. A thread does nothing but empty the socket into a ring, since the kernel's own
 * buffer lasts only milliseconds at high rates. */
#ifndef CHL_IO_UDP_IN_H
#define CHL_IO_UDP_IN_H

#include "io/address.h"
#include "io/packet.h"

#define CHL_UDP_MIN_RING ((size_t)1 << 20)

typedef struct chl_udp_in chl_udp_in;

typedef struct chl_udp_figures {
    int64_t dropped;     /* by the kernel; a batch that it had merged counts as one */
    size_t socket_bytes; /* the kernel's buffer */
    size_t peak_bytes;   /* the most that the ring has held */
} chl_udp_figures;

/* With `merge` the kernel may hand over several datagrams at once, which is much faster, but makes
 * its count of drops inexact. Close `*udp` even if this fails. */
chl_status chl_udp_in_open(const chl_address *address, size_t ring_bytes, bool merge,
                           chl_udp_in **udp, chl_error *error);

/* May give CHL_NOT_YET before `wait_s` is over. */
chl_status chl_udp_in_next(chl_udp_in *self, double wait_s, chl_packet *packet,
                           chl_arrival *arrival, chl_error *error);

/* Ends the stream after what has already reached the socket. */
void chl_udp_in_finish(chl_udp_in *self);

chl_udp_figures chl_udp_in_figures(const chl_udp_in *self);

/* Accepts NULL. */
void chl_udp_in_close(chl_udp_in *self);

#endif
