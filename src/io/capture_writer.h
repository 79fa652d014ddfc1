/* Packets as a pcap or pcapng capture of UDP over Ethernet. */
#ifndef CHL_IO_CAPTURE_WRITER_H
#define CHL_IO_CAPTURE_WRITER_H

#include "core/error.h"
#include "io/packet_batch.h"

#include <stdbool.h>

/* All zeros is a closed one. */
typedef struct chl_capture_writer {
    uint8_t *bytes;
    size_t used;
    bool next_generation;
    uint16_t port, identification;
} chl_capture_writer;

/* By its extension. */
bool chl_capture_is_named(const char *path);

/* Leaves the file's header in `bytes`. Release them with chl_free. */
chl_status chl_capture_begin(chl_capture_writer *self, const char *path, int port,
                             chl_error *error);

/* Leaves the batch's records there instead. */
void chl_capture_wrap(chl_capture_writer *self, const chl_packet_batch *batch);

#endif
