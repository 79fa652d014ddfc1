#include "io/datagram.h"

#include "io/protocol.h"

#include <netinet/in.h>
#include <string.h>

enum {
    LINK_NULL = 0,
    LINK_ETHERNET = 1,
    LINK_OLD_RAW = 12,
    LINK_RAW = 101,
    LINK_LOOP = 108,
    LINK_SLL = 113,
    LINK_IPV4 = 228,
    LINK_IPV6 = 229,
    LINK_SLL2 = 276,
};

/* Identifications wrap, so the remains of a datagram must not wait for ever. */
#define FRAGMENT_LIFE_FRAMES 4096

/* What an IP packet carries. */
typedef struct cargo {
    const uint8_t *data;
    size_t size, stated; /* as captured, and as sent */
    size_t offset;       /* in the datagram */
    bool more;           /* fragments follow */
    uint8_t key[36];
} cargo;

static size_t load16(const uint8_t *from) {
    return (size_t)chl_load_big(from, 2);
}

/* Where the IP header starts, or SIZE_MAX if there is none. */
static size_t skip_link(chl_datagrams *self, uint32_t link, const uint8_t *frame, size_t size) {
    size_t type_at, start;
    switch (link) {
    case LINK_NULL:
    case LINK_LOOP: /* the family's number differs between systems; IP's own version does not */
        return 4;
    case LINK_OLD_RAW:
    case LINK_RAW:
    case LINK_IPV4:
    case LINK_IPV6:
        return 0;
    case LINK_ETHERNET:
        type_at = 12, start = 14;
        break;
    case LINK_SLL:
        type_at = 14, start = 16;
        break;
    case LINK_SLL2:
        type_at = 0, start = 20;
        break;
    default:
        self->unknown_link = link;
        return SIZE_MAX;
    }
    for (; start <= size; type_at = start + 2, start += 4) {
        const size_t type = load16(frame + type_at);
        if (type == 0x0800 || type == 0x86dd)
            return start;
        if (type != 0x8100 && type != 0x88a8 && type != 0x9100) /* VLAN tags */
            break;
    }
    return SIZE_MAX;
}

static bool bound(cargo *load, const uint8_t *ip, size_t size, size_t header, size_t total) {
    if (header > size || header > total)
        return false;
    load->data = ip + header;
    load->stated = total - header;
    load->size = (size < total ? size : total) - header; /* Ethernet pads short frames */
    return true;
}

static bool open_ipv4(const uint8_t *ip, size_t size, cargo *load) {
    if (size < 20 || ip[9] != IPPROTO_UDP || (ip[0] & 15) < 5)
        return false;
    load->offset = 8 * (load16(ip + 6) & 0x1fff);
    load->more = ip[6] & 0x20;
    memcpy(load->key, ip + 4, 2);
    memcpy(load->key + 4, ip + 12, 8);
    /* A sender's own capture has no length if its card is left to fill that in. */
    return bound(load, ip, size, 4 * (size_t)(ip[0] & 15), load16(ip + 2) ? load16(ip + 2) : size);
}

static bool open_ipv6(const uint8_t *ip, size_t size, cargo *load) {
    if (size < 40)
        return false;
    size_t at = 40;
    for (int next = ip[6]; next != IPPROTO_UDP;) {
        if (at + 8 > size)
            return false;
        const uint8_t *extension = ip + at;
        if (next == IPPROTO_FRAGMENT) {
            load->offset = load16(extension + 2) & 0xfff8;
            load->more = extension[3] & 1;
            memcpy(load->key, extension + 4, 4);
            memcpy(load->key + 4, ip + 8, 32);
            at += 8;
        } else if (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS) {
            at += 8 * ((size_t)extension[1] + 1);
        } else {
            return false;
        }
        next = extension[0];
    }
    return bound(load, ip, size, at, 40 + load16(ip + 4));
}

static chl_fragments *place_for(chl_datagrams *self, const cargo *load) {
    chl_fragments *oldest = self->partial;
    for (int i = 0; i < CHL_FRAGMENTED_DATAGRAMS; i++) {
        chl_fragments *partial = &self->partial[i];
        if (partial->began && self->frames - partial->began < FRAGMENT_LIFE_FRAMES &&
            !memcmp(partial->key, load->key, sizeof load->key))
            return partial;
        if (partial->began < oldest->began)
            oldest = partial;
    }
    memcpy(oldest->key, load->key, sizeof load->key);
    memset(oldest->has, 0, sizeof oldest->has);
    oldest->began = self->frames;
    oldest->size = oldest->received = 0;
    return oldest;
}

/* Returns whether the datagram is now whole, and then makes `load` all of it. */
static bool add_fragment(chl_datagrams *self, cargo *load) {
    const size_t end = load->offset + load->size;
    if (load->size < load->stated || end > 8 * CHL_DATAGRAM_UNITS || (load->more && end % 8))
        return false;
    chl_fragments *partial = place_for(self, load);
    memcpy(partial->bytes + load->offset, load->data, load->size);
    memset(partial->has + load->offset / 8, true, (load->size + 7) / 8);
    if (!load->more)
        partial->size = end;
    while (partial->received < 8 * CHL_DATAGRAM_UNITS && partial->has[partial->received / 8])
        partial->received += 8;
    if (!partial->size || partial->received < partial->size)
        return false;
    partial->began = 0;
    load->data = partial->bytes;
    load->size = load->stated = partial->size;
    return true;
}

bool chl_datagram_find(chl_datagrams *self, uint32_t link, const uint8_t *frame, size_t size,
                       chl_packet *packet) {
    self->frames++;
    const size_t start = skip_link(self, link, frame, size);
    if (start >= size)
        return false;
    const uint8_t *ip = frame + start;
    cargo load = {0};
    if (!(ip[0] >> 4 == 4 && open_ipv4(ip, size - start, &load)) &&
        !(ip[0] >> 4 == 6 && open_ipv6(ip, size - start, &load)))
        return false;
    if (((load.offset || load.more) && !add_fragment(self, &load)) || load.size < 8)
        return false;
    /* Checksums are not looked at: where the card computes them, captures have wrong ones. */
    const size_t length = load16(load.data + 4);
    if (length < 8 || length > load.stated)
        return false;
    packet->port = (int)load16(load.data + 2);
    packet->data = load.data + 8;
    packet->size = (load.size < length ? load.size : length) - 8;
    packet->missing = length - 8 - packet->size;
    return true;
}
