/* Learns from the first VITA 49 packets what streams there are, and how to read them. Data packets
 * do not say their own bit depth or rate, and may come well before a context packet does. */
#ifndef CHL_IO_CENSUS_H
#define CHL_IO_CENSUS_H

#include "core/error.h"
#include "io/vita.h"

#define CHL_CENSUS_STREAMS (2 * CHL_MAX_LANES)
#define CHL_CENSUS_PACKETS 64 /* of each stream, whose timing is studied */

/* What the user has said of the streams, and then all that is known. 0 is for not known. */
typedef struct chl_streams {
    int count;
    int named; /* the first so many have their IDs; the rest go to new IDs as they appear */
    uint32_t ids[CHL_MAX_LANES];
    int told_bits, bits[CHL_MAX_LANES];
    double told_rate_hz, rate_hz, frequency_hz; /* as stated, never estimated */
    bool pulsed; /* a radar's samples follow each other, whatever time passes between pulses */
    chl_placing placing;
    chl_clock clock;
    char doubts[1024]; /* what the user should be told of how all this was settled */
} chl_streams;

typedef struct chl_census_stream {
    uint32_t id;
    int64_t packets;
    bool described;
    chl_vita_context context;
    chl_vita first[CHL_CENSUS_PACKETS]; /* only their headers can be used */
} chl_census_stream;

/* Starts zeroed. */
typedef struct chl_census {
    int64_t packets; /* of data */
    int count;
    chl_census_stream streams[CHL_CENSUS_STREAMS];
} chl_census;

/* Returns what kind of packet it was. */
chl_vita_kind chl_census_add(chl_census *self, const chl_packet *packet);

/* Whether the data that has come can be read. */
bool chl_census_can_read(const chl_census *self, const chl_streams *told);

/* Whether all the streams that were told of, or that have been described, have been seen enough. */
bool chl_census_is_complete(const chl_census *self, const chl_streams *told);

/* Needs a data packet. An unknown bit depth is taken as 16, and noted in `doubts`. */
chl_status chl_census_conclude(chl_census *self, chl_streams *streams, chl_error *error);

#endif
