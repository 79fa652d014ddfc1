/* Most of a packet's cost is its trip through the kernel. With UDP_SEGMENT a run of equal packets
 * makes the trip once, and is cut up at the end of it. */
#include "io/outlet_udp.h"

#include "io/protocol.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stdalign.h>
#include <string.h>

enum { MAX_SEGMENTS = 64 /* in older kernels */, MESSAGES = 64, MAX_SETBACKS = 1000 };
enum { SEND_BUFFER_BYTES = 4 << 20 };

/* A capture on the sending machine shows such a run as one packet, so slow streams go singly. */
enum { LEAST_OFFLOADED = 8 };

static bool set_number(int socket, int level, int name, int value) {
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

static bool choose_interface(int socket, const chl_endpoint *peer) {
    if (!peer->multicast || !peer->interface)
        return true;
    if (peer->address.ss_family == AF_INET6)
        return set_number(socket, IPPROTO_IPV6, IPV6_MULTICAST_IF, (int)peer->interface);
    const struct ip_mreqn request = {.imr_ifindex = (int)peer->interface};
    return setsockopt(socket, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request) == 0;
}

/* The largest payload that the route takes whole. */
static size_t route_bytes(int socket, bool six) {
    int mtu = 0;
    socklen_t size = sizeof mtu;
    if (getsockopt(socket, six ? IPPROTO_IPV6 : IPPROTO_IP, six ? IPV6_MTU : IP_MTU, &mtu, &size))
        return CHL_MAX_DATAGRAM;
    return (size_t)mtu - (six ? 48 : 28);
}

chl_status chl_outlet_open_udp(chl_outlet *self, chl_outlet_needs needs, chl_error *error) {
    const char *name = self->address->text;
    chl_endpoint peer;
    CHL_TRY(chl_address_resolve(self->address, &peer, error));
    self->socket = socket(peer.address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* Only a connected socket hears that nobody listens. */
    if (self->socket < 0 || !set_number(self->socket, SOL_SOCKET, SO_BROADCAST, 1) ||
        !choose_interface(self->socket, &peer) ||
        connect(self->socket, (const struct sockaddr *)&peer.address, peer.length) != 0)
        return chl_fail(error, CHL_FAILED, "%s: cannot send there: %s", name, strerror(errno));
    set_number(self->socket, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES);
    const size_t whole = route_bytes(self->socket, peer.address.ss_family == AF_INET6);
    if (needs.packet_bytes > whole)
        chl_context_warnf(self->context,
                          "%s: packets of %zu bytes will be fragmented, since the network takes "
                          "%zu; lower packet_bytes, or raise its MTU",
                          name, needs.packet_bytes, whole);
    /* A kernel without the option would ignore it in a message, and send one huge packet. */
    self->offload = needs.offload && needs.packet_bytes <= whole &&
                    set_number(self->socket, SOL_UDP, UDP_SEGMENT, 0);
    return CHL_OK;
}

typedef struct message {
    struct iovec bytes;
    int packets;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint16_t))];
} message;

/* Makes one message from the packets that start with number `first`, at `bytes`. */
static struct msghdr compose(const chl_outlet *self, const chl_packet_batch *batch, int first,
                             const uint8_t *bytes, message *made) {
    const uint16_t size = (uint16_t)batch->sizes[first];
    const bool offload = self->offload && batch->count >= LEAST_OFFLOADED;
    int count = 1;
    while (offload && first + count < batch->count && batch->sizes[first + count] == size &&
           count < MAX_SEGMENTS && (count + 1) * size <= CHL_MAX_DATAGRAM)
        count++;
    *made = (message){{(void *)bytes, (size_t)count * size}, count, {0}};
    struct msghdr header = {.msg_iov = &made->bytes, .msg_iovlen = 1};
    if (count > 1) {
        const struct cmsghdr control = {
            .cmsg_len = CMSG_LEN(sizeof size), .cmsg_level = SOL_UDP, .cmsg_type = UDP_SEGMENT};
        memcpy(made->control, &control, sizeof control);
        memcpy(made->control + CMSG_LEN(0), &size, sizeof size);
        header.msg_control = made->control;
        header.msg_controllen = sizeof made->control;
    }
    return header;
}

/* Returns whether to try again. A failed send has sent nothing, even when all it reports is the
 * fate of an earlier packet. */
static bool recover(chl_outlet *self, int cause) {
    if (cause == ECONNREFUSED || cause == EHOSTUNREACH) {
        if (!self->refused++)
            chl_context_warnf(self->context, "%s: nobody is listening (%s), so packets are lost",
                              self->address->text, strerror(cause));
        return true;
    }
    if (self->offload && (cause == EIO || cause == EINVAL || cause == EMSGSIZE)) {
        self->offload = false; /* the interface cannot do it */
        return true;
    }
    if (cause == ENOBUFS)
        poll(NULL, 0, 1);
    return cause == ENOBUFS || cause == EINTR || cause == EMSGSIZE /* the route has narrowed */;
}

chl_status chl_outlet_send_udp(chl_outlet *self, const chl_packet_batch *batch, chl_error *error) {
    const uint8_t *bytes = batch->bytes;
    for (int first = 0, setbacks = 0; first < batch->count;) {
        message messages[MESSAGES];
        struct mmsghdr headers[MESSAGES];
        int count = 0;
        const uint8_t *at = bytes;
        for (int packet = first; packet < batch->count && count < MESSAGES; count++) {
            headers[count] =
                (struct mmsghdr){compose(self, batch, packet, at, &messages[count]), 0};
            packet += messages[count].packets;
            at += messages[count].bytes.iov_len;
        }
        const int sent = sendmmsg(self->socket, headers, (unsigned)count, 0), cause = errno;
        if (sent < 0 && (!recover(self, cause) || ++setbacks == MAX_SETBACKS))
            return chl_fail(error, CHL_FAILED, "%s: cannot send: %s", self->address->text,
                            strerror(cause));
        for (int i = 0; i < sent && i < count; i++) {
            first += messages[i].packets;
            bytes += messages[i].bytes.iov_len;
            setbacks = 0;
        }
    }
    return CHL_OK;
}

void chl_outlet_finish_udp(chl_outlet *self) {
    int cause = 0;
    socklen_t size = sizeof cause;
    if (!getsockopt(self->socket, SOL_SOCKET, SO_ERROR, &cause, &size) && cause)
        recover(self, cause);
}
