#include "io/framing.h"

#include "io/address.h"
#include "io/dca1000.h"

#include <string.h>

#define OLD_HEADER 14
#define BARE_BYTES ((size_t)1 << 16)

/* Samples do not by chance make the header of a card's first packets. */
static bool is_old_bin(const uint8_t *bytes) {
    const uint64_t sequence = chl_load_little(bytes, 4), length = chl_load_little(bytes + 4, 4);
    return sequence >= 1 && length >= 48 && length <= CHL_MAX_DATAGRAM &&
           chl_load_little(bytes + 8, 6) == (sequence - 1) * length;
}

static chl_framing_kind recognise(chl_protocol protocol, const uint8_t *bytes, size_t size) {
    if (chl_is_capture(bytes, size))
        return CHL_FRAMING_CAPTURE;
    if (protocol == CHL_PROTOCOL_DIFI)
        return CHL_FRAMING_VITA;
    return protocol == CHL_PROTOCOL_DCA1000 && size >= OLD_HEADER && is_old_bin(bytes)
               ? CHL_FRAMING_OLD_BIN
               : CHL_FRAMING_BARE;
}

static chl_status cut_vita(const uint8_t *bytes, size_t size, size_t *used, chl_packet *packet,
                           chl_error *error) {
    if (size < 4)
        return CHL_OK;
    const size_t length = 4 * chl_load_big(bytes + 2, 2);
    if (!length || bytes[0] >> 4 > 7)
        return chl_fail(error, CHL_INVALID,
                        "expected a capture or a VITA 49 packet, found the word 0x%08x",
                        (unsigned)chl_load_big(bytes, 4));
    if (size >= length)
        *packet = (chl_packet){.data = bytes, .size = *used = length};
    return CHL_OK;
}

static chl_status cut_old_bin(uint8_t *bytes, size_t size, size_t *used, chl_packet *packet,
                              chl_error *error) {
    if (size < OLD_HEADER)
        return CHL_OK;
    const size_t length = chl_load_little(bytes + 4, 4);
    if (length > CHL_MAX_DATAGRAM)
        return chl_fail(error, CHL_INVALID, "expected a packet, found a length of %zu bytes",
                        length);
    if (size < OLD_HEADER + length)
        return CHL_OK;
    memcpy(bytes + 4, bytes, 4); /* over the length, which leaves the header that the card sent */
    *packet = (chl_packet){.data = bytes + 4, .size = CHL_DCA1000_HEADER_BYTES + length};
    *used = OLD_HEADER + length;
    return CHL_OK;
}

chl_status chl_framing_cut(chl_framing *self, uint8_t *bytes, size_t size, bool last, size_t *used,
                           chl_packet *packet, chl_error *error) {
    *used = 0;
    *packet = (chl_packet){0};
    if (!size || (!self->kind && size < OLD_HEADER && !last))
        return CHL_OK;
    if (!self->kind)
        self->kind = recognise(self->protocol, bytes, size);
    switch (self->kind) {
    case CHL_FRAMING_CAPTURE:
        return chl_capture_parse(&self->capture, bytes, size, used, packet, error);
    case CHL_FRAMING_VITA:
        return cut_vita(bytes, size, used, packet, error);
    case CHL_FRAMING_OLD_BIN:
        return cut_old_bin(bytes, size, used, packet, error);
    default:
        *used = size < BARE_BYTES ? size : BARE_BYTES;
        *packet = (chl_packet){.data = bytes, .size = *used};
        return CHL_OK;
    }
}
