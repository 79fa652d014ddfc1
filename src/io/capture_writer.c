/* Both formats are written little-endian, in microseconds, which every reader knows. Packets go
 * from and to 127.0.0.1, so that playing a capture back reaches no device. */
#include "io/capture_writer.h"

#include "core/memory.h"
#include "core/text.h"
#include "io/protocol.h"

#include <netinet/in.h>
#include <string.h>

enum { ETHERNET_BYTES = 14, IP_BYTES = 20, UDP_BYTES = 8 };
enum { HEADERS_BYTES = ETHERNET_BYTES + IP_BYTES + UDP_BYTES, BLOCK_BYTES = 32 };
enum { LINK_ETHERNET = 1, SNAP_BYTES = 262144, SOURCE_PORT = 1024, MICROSECONDS = 1000000 };

bool chl_capture_is_named(const char *path) {
    return chl_text_ends_with(path, ".pcap") || chl_text_ends_with(path, ".pcapng");
}

static void put_words(chl_capture_writer *self, const uint32_t *words, size_t count) {
    for (size_t i = 0; i < count; i++, self->used += 4)
        chl_store_little(self->bytes + self->used, 4, words[i]);
}

chl_status chl_capture_begin(chl_capture_writer *self, const char *path, int port,
                             chl_error *error) {
    /* Version 2.4. */
    static const uint32_t classic[] = {0xa1b2c3d4, 2 | 4 << 16, 0, 0, SNAP_BYTES, LINK_ETHERNET};
    /* A section of version 1.0 and unknown length, and its one interface. */
    static const uint32_t section[] = {0x0a0d0d0a, 28, 0x1a2b3c4d, 1, UINT32_MAX, UINT32_MAX, 28};
    static const uint32_t interface[] = {1, 20, LINK_ETHERNET, SNAP_BYTES, 20};
    const size_t room =
        CHL_BATCH_BYTES + (size_t)CHL_BATCH_PACKETS * (BLOCK_BYTES + HEADERS_BYTES + 3);
    *self = (chl_capture_writer){.bytes = chl_alloc(room, 1, error),
                                 .next_generation = chl_text_ends_with(path, ".pcapng"),
                                 .port = (uint16_t)port};
    if (!self->bytes)
        return CHL_FAILED;
    if (self->next_generation) {
        put_words(self, section, CHL_COUNT(section));
        put_words(self, interface, CHL_COUNT(interface));
    } else {
        put_words(self, classic, CHL_COUNT(classic));
    }
    return CHL_OK;
}

/* Over IPv4 a UDP checksum of 0 means that there is none. */
static void put_frame(chl_capture_writer *self, const uint8_t *payload, uint32_t size) {
    enum { TYPE_IPV4 = 0x0800, VERSION_AND_LENGTH = 0x45, DO_NOT_FRAGMENT = 0x4000, HOPS = 64 };
    uint8_t *frame = self->bytes + self->used, *ip = frame + ETHERNET_BYTES, *udp = ip + IP_BYTES;
    memset(frame, 0, HEADERS_BYTES);
    chl_store_big(frame + 12, 2, TYPE_IPV4);
    ip[0] = VERSION_AND_LENGTH;
    chl_store_big(ip + 2, 2, IP_BYTES + UDP_BYTES + size);
    chl_store_big(ip + 4, 2, self->identification++);
    chl_store_big(ip + 6, 2, DO_NOT_FRAGMENT);
    ip[8] = HOPS;
    ip[9] = IPPROTO_UDP;
    chl_store_big(ip + 12, 4, INADDR_LOOPBACK);
    chl_store_big(ip + 16, 4, INADDR_LOOPBACK);
    uint64_t sum = 0;
    for (int i = 0; i < IP_BYTES; i += 2)
        sum += chl_load_big(ip + i, 2);
    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    chl_store_big(ip + 10, 2, ~sum);
    chl_store_big(udp, 2, SOURCE_PORT);
    chl_store_big(udp + 2, 2, self->port);
    chl_store_big(udp + 4, 2, UDP_BYTES + size);
    memcpy(udp + UDP_BYTES, payload, size);
    self->used += HEADERS_BYTES + size;
}

void chl_capture_wrap(chl_capture_writer *self, const chl_packet_batch *batch) {
    enum { ENHANCED_PACKET = 6 };
    const uint8_t *payload = batch->bytes;
    self->used = 0;
    for (int i = 0; i < batch->count; payload += batch->sizes[i++]) {
        const uint64_t time = (uint64_t)batch->times_us[i];
        const uint32_t size = HEADERS_BYTES + batch->sizes[i], padding = -size % 4;
        const uint32_t length = BLOCK_BYTES + size + padding;
        const uint32_t record[] = {(uint32_t)(time / MICROSECONDS), (uint32_t)(time % MICROSECONDS),
                                   size, size};
        const uint32_t block[] = {ENHANCED_PACKET, length, 0,   (uint32_t)(time >> 32),
                                  (uint32_t)time,  size,   size};
        if (self->next_generation)
            put_words(self, block, CHL_COUNT(block));
        else
            put_words(self, record, CHL_COUNT(record));
        put_frame(self, payload, batch->sizes[i]);
        if (self->next_generation) {
            memset(self->bytes + self->used, 0, padding);
            self->used += padding;
            put_words(self, &length, 1);
        }
    }
}
