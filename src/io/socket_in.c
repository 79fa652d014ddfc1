#include "io/socket_in.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#define FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define WANTED_BUFFER (64 << 20) /* the kernel lowers it to net.core.rmem_max, then doubles it */

static int join(int file, const chl_endpoint *group) {
    const struct group_req request = {group->interface, group->address};
    const int level = group->address.ss_family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
    return setsockopt(file, level, MCAST_JOIN_GROUP, &request, sizeof request);
}

chl_status chl_socket_bind(const chl_address *address, int *file, chl_error *error) {
    chl_endpoint endpoint;
    CHL_TRY(chl_address_resolve(address, &endpoint, error));
    const bool udp = address->transport == CHL_TRANSPORT_UDP;
    *file = socket(endpoint.address.ss_family, (udp ? SOCK_DGRAM : SOCK_STREAM) | FLAGS, 0);
    if (*file < 0)
        return chl_fail(error, CHL_FAILED, "%s: cannot make a socket: %s", address->text,
                        strerror(errno));
    const int on = 1, bytes = WANTED_BUFFER;
    if (udp)
        setsockopt(*file, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
    /* Not for plain UDP, where a second receiver would silently take the first one's packets. */
    if (!udp || endpoint.multicast)
        setsockopt(*file, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (endpoint.multicast && endpoint.interface && endpoint.address.ss_family == AF_INET6)
        ((struct sockaddr_in6 *)&endpoint.address)->sin6_scope_id = endpoint.interface;
    if (bind(*file, (struct sockaddr *)&endpoint.address, endpoint.length) ||
        (!udp && listen(*file, 1))) {
        const char *advice =
            errno == EADDRINUSE      ? "; another program has that port"
            : errno != EADDRNOTAVAIL ? ""
            : udp ? "; give this machine's address and not the sender's, or 0.0.0.0 for any"
                  : "; give this machine's address, or add ?connect to call another";
        return chl_fail(error, CHL_INVALID, "%s: cannot listen: %s%s", address->text,
                        strerror(errno), advice);
    }
    if (udp && endpoint.multicast && join(*file, &endpoint))
        return chl_fail(error, CHL_INVALID,
                        "%s: cannot join the group: %s; ?interface=NAME chooses the network",
                        address->text, strerror(errno));
    return CHL_OK;
}

int chl_socket_dial(const chl_endpoint *endpoint) {
    const int file = socket(endpoint->address.ss_family, SOCK_STREAM | FLAGS, 0);
    if (file < 0 || !connect(file, (const struct sockaddr *)&endpoint->address, endpoint->length) ||
        errno == EINPROGRESS)
        return file;
    const int cause = errno;
    close(file);
    errno = cause;
    return -1;
}
