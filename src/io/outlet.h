/* Where packets go: UDP, TCP, a pipe, a plain file or a capture file. */
#ifndef CHL_IO_OUTLET_H
#define CHL_IO_OUTLET_H

#include "device/context.h"
#include "io/address.h"
#include "io/atomic_file.h"
#include "io/capture_writer.h"
#include "io/packet_batch.h"

typedef struct chl_outlet {
    /* The caller may read these: */
    bool regular;    /* a file, which takes packets at any speed */
    bool abandoned;  /* the reader has left, or the run was stopped while waiting for it */
    int64_t refused; /* times that UDP was told that nobody listens */

    const chl_address *address;
    const chl_context *context;
    int socket; /* or a FIFO; -1 for a file */
    bool offload;
    chl_atomic_file file;
    chl_capture_writer capture;
} chl_outlet;

typedef struct chl_outlet_needs {
    size_t packet_bytes; /* the most */
    int port;            /* that a capture's packets go to */
    bool endless;        /* so a file is written as it goes */
    bool offload;        /* UDP may hand several packets to the kernel as one */
} chl_outlet_needs;

/* Says whether a file could be written, and touches nothing. */
chl_status chl_outlet_check(const chl_address *address, chl_error *error);

/* Waits for the other end of a FIFO or of a TCP port that it listens on, until `context` stops.
 * `address` and `context` outlive the outlet. Close it even if this fails. */
chl_status chl_outlet_open(chl_outlet *self, const chl_address *address, chl_outlet_needs needs,
                           const chl_context *context, chl_error *error);

/* Does nothing once the outlet is abandoned. */
chl_status chl_outlet_send(chl_outlet *self, const chl_packet_batch *batch, chl_error *error);

/* Puts a file in place. */
chl_status chl_outlet_commit(chl_outlet *self, chl_error *error);

/* Accepts a zeroed one. */
void chl_outlet_close(chl_outlet *self);

#endif
