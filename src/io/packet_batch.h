/* Packets that leave together. */
#ifndef CHL_IO_PACKET_BATCH_H
#define CHL_IO_PACKET_BATCH_H

#include <stddef.h>
#include <stdint.h>

/* Enough that system calls cost little, and little enough to stay in a core's own cache. */
#define CHL_BATCH_BYTES ((size_t)256 << 10)
#define CHL_BATCH_PACKETS 256

typedef struct chl_packet_batch {
    uint8_t bytes[CHL_BATCH_BYTES]; /* end to end */
    size_t used;
    int count;
    uint32_t sizes[CHL_BATCH_PACKETS];
    int64_t times_us[CHL_BATCH_PACKETS]; /* POSIX time, for a capture */
} chl_packet_batch;

#endif
