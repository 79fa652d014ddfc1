#include "io/capture.h"

#include "io/address.h"
#include "io/protocol.h"

#include <math.h>

enum {
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_PACKET = 2,
    BLOCK_SIMPLE_PACKET = 3,
    BLOCK_PACKET = 6,
    BLOCK_SECTION = 0x0a0d0d0a,
};

enum { OPTION_RESOLUTION = 9, OPTION_OFFSET = 14 };

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define NANOSECOND_MAGIC 0xa1b23c4d

static uint64_t load(const chl_capture *self, const uint8_t *from, int bytes) {
    return self->big_endian ? chl_load_big(from, bytes) : chl_load_little(from, bytes);
}

static void find_packet(chl_capture *self, uint32_t link, const uint8_t *frame, size_t size,
                        chl_packet *packet) {
    if (chl_datagram_find(&self->datagrams, link, frame, size, packet))
        packet->time_s = self->time_s;
}

static chl_status parse_record(chl_capture *self, const uint8_t *bytes, size_t size, size_t *used,
                               chl_packet *packet, chl_error *error) {
    if (size < 16)
        return CHL_OK;
    const size_t captured = load(self, bytes + 8, 4);
    if (captured > CHL_CAPTURE_MAX_RECORD - 16)
        return chl_fail(error, CHL_INVALID, "expected a packet, found a length of %zu bytes",
                        captured);
    if (size < 16 + captured)
        return CHL_OK;
    self->time_s = (double)load(self, bytes, 4) +
                   (double)load(self, bytes + 4, 4) * self->interfaces[0].tick_s;
    find_packet(self, self->interfaces[0].link, bytes + 16, captured, packet);
    *used = 16 + captured;
    return CHL_OK;
}

static chl_status add_interface(chl_capture *self, const uint8_t *body, size_t size,
                                chl_error *error) {
    if (size < 8)
        return chl_fail(error, CHL_INVALID, "an interface's description is too short");
    if (self->interface_count == CHL_CAPTURE_MAX_INTERFACES)
        return chl_fail(error, CHL_INVALID, "expected at most %d interfaces",
                        CHL_CAPTURE_MAX_INTERFACES);
    chl_capture_interface *interface = &self->interfaces[self->interface_count++];
    *interface = (chl_capture_interface){(uint32_t)load(self, body, 2),
                                         (uint32_t)load(self, body + 4, 4), 1e-6, 0};
    for (size_t at = 8; at + 4 <= size;) {
        const size_t code = load(self, body + at, 2), length = load(self, body + at + 2, 2);
        const uint8_t *value = body + at + 4;
        if (!code || length > size - at - 4)
            break;
        if (code == OPTION_RESOLUTION && length == 1)
            interface->tick_s = pow(*value & 0x80 ? 2 : 10, -(*value & 0x7f));
        if (code == OPTION_OFFSET && length == 8)
            interface->offset_s = (double)(int64_t)load(self, value, 8);
        at += 4 + (length + 3) / 4 * 4;
    }
    return CHL_OK;
}

static chl_status parse_packet(chl_capture *self, uint32_t type, const uint8_t *body, size_t size,
                               chl_packet *packet, chl_error *error) {
    const bool simple = type == BLOCK_SIMPLE_PACKET; /* which has no time of its own */
    const size_t header = simple ? 4 : 20;
    if (size < header)
        return chl_fail(error, CHL_INVALID, "a packet's block is too short");
    const uint64_t index = simple ? 0 : load(self, body, type == BLOCK_PACKET ? 4 : 2);
    if (index >= (uint64_t)self->interface_count)
        return chl_fail(error, CHL_INVALID, "a packet is from interface %u, which is not described",
                        (unsigned)index);
    const chl_capture_interface *interface = &self->interfaces[index];
    size_t captured = load(self, body + (simple ? 0 : 12), 4);
    if (simple && interface->snapshot && captured > interface->snapshot)
        captured = interface->snapshot;
    if (captured > size - header)
        return chl_fail(error, CHL_INVALID, "a packet of %zu bytes is longer than its block",
                        captured);
    if (!simple)
        self->time_s =
            interface->offset_s +
            (double)(load(self, body + 4, 4) << 32 | load(self, body + 8, 4)) * interface->tick_s;
    find_packet(self, interface->link, body + header, captured, packet);
    return CHL_OK;
}

static chl_status parse_block(chl_capture *self, const uint8_t *bytes, size_t size, size_t *used,
                              chl_packet *packet, chl_error *error) {
    if (size < 12)
        return CHL_OK;
    const uint32_t type = (uint32_t)load(self, bytes, 4);
    if (type == BLOCK_SECTION) {
        self->big_endian = chl_load_big(bytes + 8, 4) == BYTE_ORDER_MAGIC;
        self->interface_count = 0;
        if (load(self, bytes + 8, 4) != BYTE_ORDER_MAGIC)
            return chl_fail(error, CHL_INVALID, "a section has no byte-order mark");
    }
    const size_t length = load(self, bytes + 4, 4);
    const bool needed = type == BLOCK_INTERFACE || type == BLOCK_OLD_PACKET ||
                        type == BLOCK_SIMPLE_PACKET || type == BLOCK_PACKET;
    if (length < 12 || length % 4 || (needed && length > CHL_CAPTURE_MAX_RECORD))
        return chl_fail(error, CHL_INVALID, "expected a block, found a length of %zu bytes",
                        length);
    if (!needed) {
        *used = 12;
        self->to_skip = length - 12;
        return CHL_OK;
    }
    if (size < length)
        return CHL_OK;
    if (load(self, bytes + length - 4, 4) != length)
        return chl_fail(error, CHL_INVALID, "a block's two lengths differ");
    *used = length;
    return type == BLOCK_INTERFACE
               ? add_interface(self, bytes + 8, length - 12, error)
               : parse_packet(self, type, bytes + 8, length - 12, packet, error);
}

chl_status chl_capture_parse(chl_capture *self, const uint8_t *bytes, size_t size, size_t *used,
                             chl_packet *packet, chl_error *error) {
    *used = 0;
    *packet = (chl_packet){0};
    if (self->to_skip) {
        *used = size < self->to_skip ? size : self->to_skip;
        self->to_skip -= *used;
        return CHL_OK;
    }
    if (self->begun)
        return (self->blocks ? parse_block : parse_record)(self, bytes, size, used, packet, error);
    if (size < 24)
        return CHL_OK;
    if (!chl_is_capture(bytes, size))
        return chl_fail(error, CHL_INVALID, "expected a pcap or pcapng capture");
    self->begun = true;
    self->blocks = load(self, bytes, 4) == BLOCK_SECTION;
    if (self->blocks)
        return parse_block(self, bytes, size, used, packet, error);
    self->big_endian = bytes[0] == 0xa1;
    /* The link type's top bits tell of a frame check sequence, which IP's length leaves out. */
    self->interfaces[0].link = load(self, bytes + 20, 4) & 0xffff;
    self->interfaces[0].tick_s = load(self, bytes, 4) == NANOSECOND_MAGIC ? 1e-9 : 1e-6;
    *used = 24;
    return CHL_OK;
}
