#include "io/census.h"

#include "core/numeric.h"
#include "core/text.h"

#include <stdlib.h>

#define ENOUGH_PACKETS 16
#define STRAY_SHARE 16  /* a short, undescribed stream under 1/this of the busiest is noise */
#define BASE_JITTER 2.5 /* samples: two timestamps that are each off by one */
#define ESTIMATE_DRIFT 1e-3

static void update(chl_vita_context *known, const chl_vita_context *news) {
    if (!known->rate_hz)
        known->rate_hz = news->rate_hz;
    if (!known->frequency_hz)
        known->frequency_hz = news->frequency_hz;
    if (!known->bits && !known->unreadable) {
        known->bits = news->bits;
        known->unreadable = news->unreadable;
    }
}

chl_vita_kind chl_census_add(chl_census *self, const chl_packet *packet) {
    chl_vita vita;
    const chl_vita_kind kind = chl_vita_decode(packet, &vita);
    if (kind != CHL_VITA_CONTEXT && (kind != CHL_VITA_DATA || !vita.payload_bits))
        return kind;
    int at = 0;
    while (at < self->count && self->streams[at].id != vita.stream)
        at++;
    if (at == CHL_CENSUS_STREAMS)
        return kind;
    self->count += at == self->count;
    chl_census_stream *stream = &self->streams[at];
    stream->id = vita.stream;
    if (kind == CHL_VITA_CONTEXT) {
        stream->described = true;
        update(&stream->context, &vita.context);
        return kind;
    }
    if (stream->packets < CHL_CENSUS_PACKETS)
        stream->first[stream->packets] = vita;
    stream->packets++;
    self->packets++;
    return kind;
}

/* A stream's own context, and for what that lacks, any other's. `own` may be NULL. */
static chl_vita_context context_of(const chl_census *self, const chl_census_stream *own) {
    chl_vita_context context = own ? own->context : (chl_vita_context){0};
    for (int i = 0; i < self->count; i++)
        update(&context, &self->streams[i].context);
    return context;
}

static chl_census_stream *find(chl_census *self, uint32_t id) {
    for (int i = 0; i < self->count; i++)
        if (self->streams[i].id == id)
            return &self->streams[i];
    return NULL;
}

bool chl_census_can_read(const chl_census *self, const chl_streams *told) {
    const chl_vita_context context = context_of(self, NULL);
    return self->packets && (told->told_bits || context.bits || context.unreadable);
}

bool chl_census_is_complete(const chl_census *self, const chl_streams *told) {
    int seen = 0;
    for (int i = 0; i < self->count; i++) {
        const chl_census_stream *stream = &self->streams[i];
        bool wanted = !told->named;
        for (int lane = 0; lane < told->named; lane++)
            wanted |= told->ids[lane] == stream->id;
        if (!told->count && stream->described && !stream->packets)
            return false;
        seen += wanted && stream->packets >= ENOUGH_PACKETS;
    }
    return seen >= chl_max(told->count, 1);
}

static int by_id(const void *a, const void *b) {
    const uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

static int by_value(const void *a, const void *b) {
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static int by_time(const void *a, const void *b) {
    const chl_piece *first = &((const chl_vita *)a)->piece, *second = &((const chl_vita *)b)->piece;
    if (first->seconds != second->seconds)
        return first->seconds < second->seconds ? -1 : 1;
    return (first->stamp > second->stamp) - (first->stamp < second->stamp);
}

/* Channels share their rows, so streams at another rate than the first are left out. */
static void choose(chl_census *self, chl_streams *streams) {
    int64_t busiest = 0;
    for (int i = 0; i < self->count; i++)
        busiest = chl_max(busiest, self->streams[i].packets);
    uint32_t ids[CHL_CENSUS_STREAMS];
    size_t count = 0;
    for (int i = 0; i < self->count; i++) {
        const chl_census_stream *stream = &self->streams[i];
        const bool stray = stream->packets < chl_min(busiest, ENOUGH_PACKETS) &&
                           (stream->packets < 2 || stream->packets * STRAY_SHARE < busiest);
        if (stream->packets && (stream->described || !stray))
            ids[count++] = stream->id;
    }
    qsort(ids, count, sizeof *ids, by_id);
    const int most = streams->count ? streams->count : CHL_MAX_LANES;
    for (size_t i = 0; i < count && streams->named < most; i++)
        if (context_of(self, find(self, ids[i])).rate_hz ==
            context_of(self, find(self, ids[0])).rate_hz)
            streams->ids[streams->named++] = ids[i];
    if (!streams->count)
        streams->count = streams->named;
}

/* Pairs of packets, next to each other in time, whose counters follow. */
typedef struct pairs {
    int count;
    const chl_piece *from[CHL_CENSUS_PACKETS], *to[CHL_CENSUS_PACKETS];
} pairs;

/* The rate at which most of the pairs touch, or 0. */
static double estimate_rate(const pairs *near) {
    double rates[CHL_CENSUS_PACKETS], samples = 0, seconds = 0;
    int count = 0;
    for (int i = 0; i < near->count; i++)
        if (chl_piece_elapsed(1, near->from[i], near->to[i]) > 0)
            rates[count++] =
                near->from[i]->length / chl_piece_elapsed(1, near->from[i], near->to[i]);
    qsort(rates, (size_t)count, sizeof *rates, by_value);
    for (int i = 0; i < near->count && count; i++) {
        const double step_s = chl_piece_elapsed(1, near->from[i], near->to[i]);
        if (fabs(step_s * rates[count / 2] / near->from[i]->length - 1) < 0.25) {
            samples += near->from[i]->length;
            seconds += step_s;
        }
    }
    return seconds > 0 ? samples / seconds : 0;
}

/* Returns whether timestamps can place the packets. */
static bool study_time(const pairs *near, chl_streams *streams) {
    chl_clock *clock = &streams->clock;
    if (!clock->rate_hz && near->count && !near->to[0]->in_samples) {
        clock->rate_hz = estimate_rate(near);
        clock->drift = ESTIMATE_DRIFT;
    }
    double errors[CHL_CENSUS_PACKETS];
    int good = 0, jumps = 0;
    for (int i = 0; i < near->count; i++) {
        const double length = near->from[i]->length;
        const double error = chl_piece_elapsed(clock->rate_hz, near->from[i], near->to[i]) - length;
        if (fabs(error) < length / 2)
            errors[good++] = fabs(error);
        else if (fabs(remainder(error, 16 * length)) >= length / 2) /* not a turn of the counter */
            jumps++;
    }
    qsort(errors, (size_t)good, sizeof *errors, by_value);
    if (good >= 4)
        clock->jitter += 3 * errors[good * 3 / 4 - 1];
    return clock->rate_hz && (jumps < 2 || (jumps <= good && !streams->pulsed));
}

static void study(chl_census_stream *stream, int bits, chl_streams *streams) {
    const int count = (int)chl_min(stream->packets, CHL_CENSUS_PACKETS);
    chl_vita *first = stream->first;
    int counted = 0, stuck = 0, timed = 0;
    for (int i = 0; i < count; i++) {
        chl_vita_measure(&first[i], bits);
        first[i].piece.length = chl_max(first[i].piece.length, 1);
        counted += i && ((first[i].piece.counter - first[i - 1].piece.counter) & 15) == 1;
        stuck += i && first[i].piece.counter == first[0].piece.counter;
    }
    qsort(first, (size_t)count, sizeof *first, by_time);
    pairs near = {0};
    for (int i = 1; i < count; i++) {
        const chl_piece *from = &first[i - 1].piece, *to = &first[i].piece;
        streams->clock.varied |= i + 1 < count && from->length != to->length;
        if (!by_time(&first[i - 1], &first[i]))
            continue;
        timed++;
        if (((to->counter - from->counter) & 15) == 1) {
            near.from[near.count] = from;
            near.to[near.count++] = to;
        }
    }
    streams->clock.counts = 2 * near.count >= timed;
    const bool by_clock = study_time(&near, streams) && (count < 2 || 4 * timed >= count - 1);
    if (streams->placing != CHL_PLACE_AUTO)
        return;
    streams->placing = by_clock                           ? CHL_PLACE_BY_TIME
                       : 2 * counted >= stuck + count / 2 ? CHL_PLACE_BY_COUNT
                                                          : CHL_PLACE_BY_ARRIVAL;
    if (!by_clock && count > 1)
        chl_text_append(streams->doubts, sizeof streams->doubts,
                        "%sthe timestamps do not follow the samples, so packets are placed %s",
                        *streams->doubts ? "; " : "",
                        streams->placing == CHL_PLACE_BY_COUNT
                            ? "by their 4-bit counter, which misjudges a gap of more than 10"
                            : "as they arrive, and losses cannot be seen");
}

/* The most that a stream's timestamps were seen to jitter, in samples. */
static double jitter_of(chl_census_stream *stream, int bits, const chl_clock *clock) {
    const int count = (int)chl_min(stream->packets, CHL_CENSUS_PACKETS);
    qsort(stream->first, (size_t)count, sizeof *stream->first, by_time);
    double most = 0;
    for (int i = 1; i < count; i++) {
        chl_vita from = stream->first[i - 1];
        chl_vita_measure(&from, bits);
        const double elapsed =
            chl_piece_elapsed(clock->rate_hz, &from.piece, &stream->first[i].piece);
        const double error = fabs(elapsed - (double)from.piece.length);
        if (error <= fmin(clock->jitter, (double)from.piece.length / 2))
            most = fmax(most, error);
    }
    return most;
}

/* Exact timestamps are believed to the sample. A few packets may show only half of the jitter. */
static void study_skew(chl_census *self, chl_streams *streams) {
    double seen = 0;
    for (int lane = 0; lane < streams->named; lane++) {
        chl_census_stream *stream = find(self, streams->ids[lane]);
        if (stream)
            seen = fmax(seen, jitter_of(stream, streams->bits[lane], &streams->clock));
    }
    streams->clock.skew = fmin(streams->clock.jitter, 0.5 + 2 * seen);
}

static chl_status settle_bits(const chl_vita_context *context, chl_streams *streams, int lane,
                              chl_error *error) {
    if ((streams->bits[lane] = streams->told_bits ? streams->told_bits : context->bits))
        return CHL_OK;
    if (context->unreadable)
        return chl_fail(error, CHL_INVALID,
                        "expected packed, signed I and Q of 4 to 16 bits, found a context packet "
                        "with the payload format 0x%08x",
                        context->unreadable);
    streams->bits[lane] = CHL_DIFI_MAX_BITS;
    if (!lane)
        chl_text_append(streams->doubts, sizeof streams->doubts,
                        "no context packet gave the bit depth, so the samples are taken to have "
                        "16 bits; --bits says otherwise");
    return CHL_OK;
}

chl_status chl_census_conclude(chl_census *self, chl_streams *streams, chl_error *error) {
    if (!streams->named)
        choose(self, streams);
    chl_census_stream *busiest = NULL;
    int bits = 0;
    for (int lane = 0; lane < streams->count; lane++) {
        chl_census_stream *stream = lane < streams->named ? find(self, streams->ids[lane]) : NULL;
        const chl_vita_context context = context_of(self, stream);
        CHL_TRY(settle_bits(&context, streams, lane, error));
        if (!lane) {
            streams->rate_hz = streams->told_rate_hz ? streams->told_rate_hz : context.rate_hz;
            streams->frequency_hz = context.frequency_hz;
        }
        if (stream && stream->packets > (busiest ? busiest->packets : 0)) {
            busiest = stream;
            bits = streams->bits[lane];
        }
    }
    if (!busiest) {
        char found[128] = "";
        for (int i = 0; i < self->count; i++)
            if (self->streams[i].packets)
                chl_text_append(found, sizeof found, "%s%u", *found ? ", " : "",
                                self->streams[i].id);
        return chl_fail(error, CHL_INVALID, "expected the stream ID %u, found only %s",
                        streams->ids[0], found);
    }
    streams->clock = (chl_clock){.rate_hz = streams->rate_hz, .jitter = BASE_JITTER};
    study(busiest, bits, streams);
    study_skew(self, streams);
    if (streams->placing == CHL_PLACE_BY_TIME && !streams->clock.rate_hz)
        return chl_fail(error, CHL_INVALID,
                        "placing packets by time needs their rate; give it with --sample-rate-hz");
    return CHL_OK;
}
