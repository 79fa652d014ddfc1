/* Where a stream comes from or goes to:
 *
 *   udp://HOST:PORT     HOST may be a name, an IPv4 address or [an IPv6 address]
 *   tcp://HOST:PORT     a receiver listens and a sender connects, unless ?listen or ?connect
 * follows
 *   -                   standard input or output
 *   anything else       a file or a FIFO
 *
 * ?interface=NAME chooses the network for a multicast group.
 */
#ifndef CHL_IO_ADDRESS_H
#define CHL_IO_ADDRESS_H

#include "core/error.h"

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>

typedef enum chl_transport {
    CHL_TRANSPORT_UDP,
    CHL_TRANSPORT_TCP,
    CHL_TRANSPORT_STANDARD,
    CHL_TRANSPORT_FILE,
} chl_transport;

typedef struct chl_address {
    const char *text; /* as it was given, which for a file is its path */
    chl_transport transport;
    bool listens;   /* it is bound here; otherwise it is connected or sent to */
    char host[256]; /* without brackets; empty for all of this machine's addresses */
    int port;
    char interface[IF_NAMESIZE]; /* empty for the system's choice */
} chl_address;

typedef struct chl_endpoint {
    struct sockaddr_storage address;
    socklen_t length;
    bool multicast;
    unsigned interface; /* its index, or 0 */
} chl_endpoint;

/* Whether `text` has the form SCHEME://..., and so is not a path. */
bool chl_address_is_url(const char *text);

/* Looks at nothing but `text`, which must outlive the address. The message quotes it. */
chl_status chl_address_parse(const char *text, bool receiving, chl_address *address,
                             chl_error *error);

/* For UDP and TCP. It may ask a name server. A name with both kinds of address gives its IPv4 one,
 * so that a sender and a receiver that are given the same name meet. */
chl_status chl_address_resolve(const chl_address *address, chl_endpoint *endpoint,
                               chl_error *error);

/* Whether these first bytes of a file are those of a pcap or pcapng capture. */
bool chl_is_capture(const void *bytes, size_t size);

#endif
