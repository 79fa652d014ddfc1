#include "io/vita.h"

#include "core/numeric.h"

#include <string.h>

enum { TYPE_DATA_ALONE, TYPE_DATA, TYPE_EXTENSION_ALONE, TYPE_CONTEXT = 4, LAST_TYPE = 7 };
enum { FRACTION_NONE, FRACTION_PICOSECONDS = 2 };
enum { FIELD_FORMAT = 15, FIELD_RATE = 21, FIELD_FREQUENCY = 27, FIRST_FIELD = 30 };

#define MAX_RATE_HZ 1e12

static uint32_t word_at(const uint8_t *bytes, size_t index) {
    return (uint32_t)chl_load_big(bytes + 4 * index, 4);
}

static double hertz_at(const uint8_t *bytes) {
    return (double)(int64_t)chl_load_big(bytes, 8) / CHL_DIFI_HERTZ;
}

static void decode_format(uint32_t format, chl_vita_context *context) {
    const int bits = (int)(format & 63) + 1, field = (int)(format >> 6 & 63) + 1;
    /* Where samples fill their words, packing for the link and for processors are the same. */
    const bool packed = format >> 31 || 32 % bits == 0;
    const bool signed_pairs = (format >> 16 & 0x7fff) == 0x2000;
    if (packed && signed_pairs && field == bits && bits >= CHL_DIFI_MIN_BITS &&
        bits <= CHL_DIFI_MAX_BITS)
        context->bits = bits;
    else
        context->unreadable = format;
}

/* The fields that are present follow the indicators, from the top bit down (VITA 49.2, 9.1). */
static bool decode_context(const uint8_t *bytes, size_t words, chl_vita_context *context) {
    static const uint8_t lengths[] = {1, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 1, 1, 2, 1, 2};
    if (!words)
        return false;
    const uint32_t indicators = word_at(bytes, 0);
    size_t at = 1 + (size_t)__builtin_popcount(indicators & 0x8e); /* more words of indicators */
    if (indicators & 0x80) /* each field then comes with attributes, and DIFI has none */
        return true;
    for (int field = FIRST_FIELD; field >= FIELD_FORMAT; field--) {
        if (!(indicators >> field & 1))
            continue;
        const uint8_t *value = bytes + 4 * chl_min((int64_t)at, (int64_t)words);
        if ((at += lengths[FIRST_FIELD - field]) > words)
            return false;
        if (field == FIELD_FREQUENCY)
            context->frequency_hz = hertz_at(value);
        if (field == FIELD_RATE && hertz_at(value) > 0 && hertz_at(value) <= MAX_RATE_HZ)
            context->rate_hz = hertz_at(value);
        if (field == FIELD_FORMAT)
            decode_format(word_at(value, 0), context);
    }
    return true;
}

chl_vita_kind chl_vita_decode(const chl_packet *packet, chl_vita *vita) {
    const uint8_t *bytes = packet->data;
    const uint32_t header = packet->size >= 4 ? word_at(bytes, 0) : 0;
    const unsigned type = header >> 28, epoch = header >> 22 & 3, fraction = header >> 20 & 3;
    const bool named = type != TYPE_DATA_ALONE && type != TYPE_EXTENSION_ALONE;
    const bool classed = header >> 27 & 1, trailer = type <= TYPE_DATA && header >> 26 & 1;
    const size_t words = header & 0xffff;
    const size_t prologue = 1u + named + 2u * classed + (epoch != 0) + 2u * (fraction != 0);
    /* That the size agrees is all that tells these packets from others. */
    if (type > LAST_TYPE || words != (packet->size + packet->missing) / 4 ||
        words < prologue + trailer || packet->size < 4 * prologue)
        return CHL_VITA_MALFORMED;
    *vita = (chl_vita){.stream = named ? word_at(bytes, 1) : 0, .epoch = (int)epoch};
    if (type == TYPE_CONTEXT)
        return decode_context(bytes + 4 * prologue, packet->size / 4 - prologue, &vita->context)
                   ? CHL_VITA_CONTEXT
                   : CHL_VITA_MALFORMED;
    if (type > TYPE_DATA)
        return CHL_VITA_OTHER;
    const size_t time = 1u + named + 2u * classed;
    const bool runs_free = fraction == 3; /* so it does not start again each second */
    vita->piece = (chl_piece){
        .data = bytes + 4 * prologue,
        .counter = header >> 16 & 15,
        .seconds = epoch && !runs_free ? word_at(bytes, time) : 0,
        .stamp = fraction ? chl_load_big(bytes + 4 * (prologue - 2), 8) : 0,
        .in_samples = fraction != FRACTION_PICOSECONDS && fraction != FRACTION_NONE,
        .time_s = packet->time_s,
    };
    const int64_t pad_bits = classed ? word_at(bytes, 1u + named) >> 27 : 0;
    vita->payload_bits = chl_max(0, 32 * (int64_t)(words - prologue - trailer) - pad_bits);
    vita->present_bits = chl_min(vita->payload_bits, 8 * (int64_t)(packet->size - 4 * prologue));
    return CHL_VITA_DATA;
}

static int16_t signed_of(uint32_t value, int bits) {
    const int32_t sign = 1 << (bits - 1);
    return (int16_t)((int32_t)((value & (uint32_t)(2 * sign - 1)) ^ (uint32_t)sign) - sign);
}

void chl_vita_unpack(const uint8_t *restrict from, int bits, int64_t samples,
                     int16_t *restrict to) {
    if (bits == 16) {
        for (int64_t i = 0; i < 2 * samples; i++) {
            uint16_t word;
            memcpy(&word, from + 2 * i, sizeof word);
            to[i] = (int16_t)(word << 8 | word >> 8);
        }
    } else if (bits == 8) {
        for (int64_t i = 0; i < 2 * samples; i++)
            to[i] = signed_of(from[i], 8);
    } else {
        /* Eight bytes hold a sample wherever it starts; the last few are read one by one. */
        const int64_t bytes = (samples * bits + 3) / 4;
        for (int64_t i = 0, bit = 0; i < samples; i++, bit += 2 * bits) {
            const int64_t left = bytes - bit / 8;
            uint64_t window = 0;
            if (left >= 8)
                memcpy(&window, from + bit / 8, 8);
            else
                memcpy(&window, from + bit / 8, (size_t)left);
            window = __builtin_bswap64(window) << bit % 8;
            to[2 * i] = signed_of((uint32_t)(window >> (64 - bits)), bits);
            to[2 * i + 1] = signed_of((uint32_t)(window >> (64 - 2 * bits)), bits);
        }
    }
}
