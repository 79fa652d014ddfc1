#include "io/piece.h"

#include "core/numeric.h"
#include "io/dca1000.h"
#include "io/difi.h"

#define FARTHEST 0x1p52 /* samples; sums of such distances cannot overflow */

/* With only 4 bits to go by, up to this many packets back is reordering, and the rest is loss. */
#define COUNTED_BACK 4

static chl_stride reversed(chl_stride stride) {
    return (chl_stride){-stride.distance, -stride.packets, stride.fit};
}

/* The sequence number must agree with the count, unless the packets touch. */
static chl_stride by_bytes(const chl_piece *from, const chl_piece *to, int64_t distance) {
    const int64_t packets = (int32_t)(to->counter - from->counter);
    if (distance == from->length)
        return (chl_stride){distance, 1, CHL_FIT_EXACT};
    const int64_t longest = chl_max(CHL_DCA1000_PAYLOAD_BYTES, chl_max(from->length, to->length));
    const int64_t between = distance - from->length;
    if (distance ? packets > 1 && between >= packets - 1 && between <= (packets - 1) * longest
                 : !packets)
        return (chl_stride){distance, packets, CHL_FIT_EXACT};
    return (chl_stride){distance, chl_ceil_div(distance, longest), CHL_FIT_WRONG};
}

double chl_piece_elapsed(double rate_hz, const chl_piece *from, const chl_piece *to) {
    const double seconds = (int32_t)(to->seconds - from->seconds);
    const double rest = (double)(int64_t)(to->stamp - from->stamp);
    return to->in_samples ? seconds * rate_hz + rest
                          : (seconds + rest / (double)CHL_DIFI_PICOSECONDS) * rate_hz;
}

/* Timestamps jitter, so a distance that is nearly whole packets is taken as exactly that. */
static chl_stride by_time(const chl_clock *clock, const chl_piece *from, const chl_piece *to,
                          double elapsed) {
    const int64_t longest = chl_max(from->length, to->length);
    const double jitter = from->lane == to->lane ? clock->jitter : clock->skew;
    const double slack = fmin(jitter + clock->drift * elapsed, (double)longest / 2);
    const int64_t distance = llround(fmin(elapsed, FARTHEST));
    const int64_t counted = (to->counter - from->counter) & 15;
    if (elapsed <= fmin(slack, (double)from->length / 2))
        return (chl_stride){0, 0, CHL_FIT_EXACT};
    const double between = (double)(distance - from->length);
    const int64_t whole = chl_max(0, llround(between / (double)longest));
    const int64_t snapped = from->length + whole * longest;
    const bool free = !clock->counts || from->lane != to->lane;
    if (fabs(elapsed - (double)snapped) <= slack)
        return (chl_stride){snapped, whole + 1,
                            !whole || free || (whole + 1) % 16 == counted || clock->varied
                                ? CHL_FIT_EXACT
                                : CHL_FIT_LOOSE};
    const int64_t fewest = 1 + chl_max(1, (int64_t)ceil(between / (double)longest));
    if (clock->varied && !free && counted != 1)
        return (chl_stride){distance, fewest <= counted ? counted : fewest, CHL_FIT_EXACT};
    return (chl_stride){distance, fewest, free ? CHL_FIT_EXACT : CHL_FIT_LOOSE};
}

static chl_stride by_count(const chl_piece *from, const chl_piece *to) {
    const int64_t packets =
        (int64_t)((to->counter - from->counter + COUNTED_BACK) & 15) - COUNTED_BACK;
    const int64_t longest = chl_max(from->length, to->length);
    const int64_t distance = packets > 0   ? from->length + (packets - 1) * longest
                             : packets < 0 ? (packets + 1) * longest - to->length
                                           : 0;
    return (chl_stride){distance, packets, CHL_FIT_EXACT};
}

chl_stride chl_piece_stride(const chl_clock *clock, const chl_piece *from, const chl_piece *to) {
    if (to->placing == CHL_PLACE_BY_BYTES) {
        const int64_t ahead = (int64_t)((to->stamp - from->stamp) & CHL_DCA1000_COUNT_MASK);
        const int64_t back = (int64_t)CHL_DCA1000_COUNT_MASK + 1 - ahead;
        return ahead < back ? by_bytes(from, to, ahead) : reversed(by_bytes(to, from, back));
    }
    if (to->placing == CHL_PLACE_BY_COUNT)
        return by_count(from, to);
    const double elapsed = chl_piece_elapsed(clock->rate_hz, from, to);
    return elapsed >= 0 ? by_time(clock, from, to, elapsed)
                        : reversed(by_time(clock, to, from, -elapsed));
}

bool chl_piece_is_plausible(const chl_piece *piece) {
    const uint64_t before = piece->counter - 1;
    return piece->placing != CHL_PLACE_BY_BYTES ||
           (piece->stamp >= before &&
            piece->stamp <= before * (uint64_t)chl_max(piece->length, CHL_DCA1000_PAYLOAD_BYTES));
}

bool chl_piece_of_dca1000(const chl_packet *packet, chl_piece *piece) {
    const int64_t present = (int64_t)packet->size - CHL_DCA1000_HEADER_BYTES;
    if (present < 0 || present + (int64_t)packet->missing == 0)
        return false;
    const chl_dca1000_header header = chl_dca1000_load(packet->data);
    *piece = (chl_piece){.data = packet->data + CHL_DCA1000_HEADER_BYTES,
                         .length = present + (int64_t)packet->missing,
                         .present = present,
                         .placing = CHL_PLACE_BY_BYTES,
                         .counter = header.sequence,
                         .stamp = header.count,
                         .time_s = packet->time_s};
    return true;
}
