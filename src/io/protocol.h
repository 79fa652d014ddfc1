/* The ways that samples travel, and the byte orders of their headers. */
#ifndef CHL_IO_PROTOCOL_H
#define CHL_IO_PROTOCOL_H

#include <stdint.h>

typedef enum chl_protocol {
    CHL_PROTOCOL_DCA1000,
    CHL_PROTOCOL_DIFI,
    CHL_PROTOCOL_RAW, /* little-endian samples with no header, in the order of a frame */
} chl_protocol;

#define CHL_PROTOCOL_CHOICES "dca1000|difi|raw"

static inline const char *chl_protocol_name(chl_protocol protocol) {
    return protocol == CHL_PROTOCOL_DCA1000 ? "dca1000"
           : protocol == CHL_PROTOCOL_DIFI  ? "difi"
                                            : "raw";
}

#define CHL_MAX_DATAGRAM 65507 /* bytes of UDP payload over IPv4 */

/* Unsigned numbers of up to 8 bytes, at any alignment. */
static inline uint64_t chl_load_big(const uint8_t *from, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | from[i];
    return value;
}

static inline uint64_t chl_load_little(const uint8_t *from, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value |= (uint64_t)from[i] << 8 * i;
    return value;
}

static inline void chl_store_big(uint8_t *to, int bytes, uint64_t value) {
    for (int i = 0; i < bytes; i++)
        to[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
}

static inline void chl_store_little(uint8_t *to, int bytes, uint64_t value) {
    for (int i = 0; i < bytes; i++)
        to[i] = (uint8_t)(value >> 8 * i);
}

#endif
