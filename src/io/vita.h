/* Decodes VITA 49 packets: DIFI's, and those that lack its class or have a trailer. */
#ifndef CHL_IO_VITA_H
#define CHL_IO_VITA_H

#include "io/difi.h"
#include "io/packet.h"
#include "io/piece.h"

typedef enum chl_vita_kind {
    CHL_VITA_MALFORMED,
    CHL_VITA_DATA,
    CHL_VITA_CONTEXT,
    CHL_VITA_OTHER, /* versions, extensions and commands */
} chl_vita_kind;

/* What a context packet does not say is 0. */
typedef struct chl_vita_context {
    double rate_hz, frequency_hz;
    int bits;
    uint32_t unreadable; /* the format's first word, if it is not packed, signed I and Q */
} chl_vita_context;

typedef struct chl_vita {
    uint32_t stream; /* 0 if it has no ID */
    int epoch;       /* of its seconds: 0 none, 1 UTC, 2 GPS, 3 other, which is POSIX in DIFI */
    chl_piece piece; /* the data, counter and timestamp, until chl_vita_measure adds the rest */
    int64_t payload_bits, present_bits;
    chl_vita_context context;
} chl_vita;

chl_vita_kind chl_vita_decode(const chl_packet *packet, chl_vita *vita);

/* Gives a data packet's piece its length. */
static inline void chl_vita_measure(chl_vita *vita, int bits) {
    vita->piece.bits = bits;
    vita->piece.length = vita->payload_bits / (2 * bits);
    vita->piece.present = vita->present_bits / (2 * bits);
}

/* Values are kept as they are, not scaled to 16 bits. */
void chl_vita_unpack(const uint8_t *from, int bits, int64_t samples, int16_t *to);

#endif
