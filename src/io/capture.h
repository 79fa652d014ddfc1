/* Parses pcap and pcapng captures as their bytes come, so that a pipe serves as well as a file. */
#ifndef CHL_IO_CAPTURE_H
#define CHL_IO_CAPTURE_H

#include "core/error.h"
#include "io/datagram.h"

#define CHL_CAPTURE_MAX_RECORD ((size_t)1 << 19) /* twice tcpdump's longest snapshot */
#define CHL_CAPTURE_MAX_INTERFACES 256

typedef struct chl_capture_interface {
    uint32_t link, snapshot;
    double tick_s, offset_s;
} chl_capture_interface;

/* Starts zeroed. */
typedef struct chl_capture {
    bool begun, blocks, big_endian; /* `blocks` is pcapng */
    uint64_t to_skip;               /* what is left of a block that holds no packet */
    double time_s;                  /* of the latest record */
    int interface_count;
    chl_capture_interface interfaces[CHL_CAPTURE_MAX_INTERFACES];
    chl_datagrams datagrams;
} chl_capture;

/* Takes one record from the start of `bytes`. `*used` is 0 if they hold only part of it, which is
 * never so for CHL_CAPTURE_MAX_RECORD of them. `packet->data` is NULL unless the record gave a UDP
 * datagram. Damage, after which no record can be found, is CHL_INVALID. */
chl_status chl_capture_parse(chl_capture *self, const uint8_t *bytes, size_t size, size_t *used,
                             chl_packet *packet, chl_error *error);

#endif
