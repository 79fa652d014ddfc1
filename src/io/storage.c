#include "io/storage.h"

#include "core/numeric.h"

#include <string.h>

enum { PREFETCH_BYTES = 2048 };

chl_storage chl_storage_of(const chl_array *shape, bool multiplex, bool widen) {
    const bool widened = widen && shape->type == CHL_CI8;
    const size_t bytes = chl_type_bytes(widened ? CHL_CI16 : shape->type);
    const size_t group = bytes * (size_t)shape->channels;
    return (chl_storage){multiplex && shape->channels > 1 && shape->columns > 1, widened,
                         multiplex ? group : bytes, group * (size_t)shape->columns};
}

/* The stored bytes from `first` on that come from adjacent samples, and where those start. */
static size_t find_run(const chl_storage *storage, const chl_array *rows, size_t first,
                       const char **start) {
    const size_t within = first % storage->row_bytes;
    *start = (const char *)chl_array_row(rows, (int64_t)(first / storage->row_bytes)) +
             within / (storage->widened ? 2 : 1);
    if ((size_t)rows->row_bytes == chl_array_used_row_bytes(rows))
        return (size_t)rows->rows * storage->row_bytes - first;
    return storage->row_bytes - within;
}

size_t chl_storage_run(const chl_storage *storage, const chl_array *rows, size_t first,
                       const char **bytes) {
    return storage->multiplexed || storage->widened ? 0 : find_run(storage, rows, first, bytes);
}

static inline void widen(char *restrict to, const char *restrict from, size_t values) {
    for (size_t i = 0; i < values; i++)
        ((int16_t *)to)[i] = (int16_t)((const int8_t *)from)[i];
}

/* Inlined with constant `bytes` and `channels`, this becomes vector shuffles. */
CHL_INLINE void interleave(char *restrict to, const char *restrict from, size_t line, size_t count,
                           size_t channels, size_t bytes) {
    for (size_t sample = 0; sample < count; sample++)
        for (size_t channel = 0; channel < channels; channel++)
            memcpy(to + (sample * channels + channel) * bytes,
                   from + channel * line + sample * bytes, bytes);
}

/* The same for any multiple of four channels of four bytes, as 4 x 4 transpositions. */
static void interleave_fours(char *restrict to, const char *restrict from, size_t line,
                             size_t count, size_t channels) {
    typedef uint32_t four __attribute__((vector_size(16)));
    const size_t whole = count / 4 * 4, group = 4 * channels;
    for (size_t sample = 0; sample < whole; sample += 4) {
        for (size_t channel = 0; channel < channels; channel += 4) {
            /* The hardware does not follow so many short lines, so the next row is fetched in
             * order, a cache line for each that is made. */
            const size_t made = sample * group + 16 * channel;
            __builtin_prefetch(from + channels * line + made, 0, 2);
            __builtin_prefetch(to + made + PREFETCH_BYTES, 1);
            four in[4];
            for (size_t i = 0; i < 4; i++)
                memcpy(&in[i], from + (channel + i) * line + 4 * sample, sizeof(four));
            const four low[2] = {{in[0][0], in[1][0], in[0][1], in[1][1]},
                                 {in[2][0], in[3][0], in[2][1], in[3][1]}};
            const four high[2] = {{in[0][2], in[1][2], in[0][3], in[1][3]},
                                  {in[2][2], in[3][2], in[2][3], in[3][3]}};
            const four out[4] = {{low[0][0], low[0][1], low[1][0], low[1][1]},
                                 {low[0][2], low[0][3], low[1][2], low[1][3]},
                                 {high[0][0], high[0][1], high[1][0], high[1][1]},
                                 {high[0][2], high[0][3], high[1][2], high[1][3]}};
            for (size_t i = 0; i < 4; i++)
                memcpy(to + (sample + i) * group + 4 * channel, &out[i], sizeof(four));
        }
    }
    interleave(to + whole * group, from + 4 * whole, line, count - whole, channels, 4);
}

CHL_INLINE void interleave_any(char *to, const char *from, size_t line, size_t count,
                               size_t channels, size_t bytes) {
    if (channels == 2)
        interleave(to, from, line, count, 2, bytes);
    else if (channels == 4)
        interleave(to, from, line, count, 4, bytes);
    else if (channels == 8)
        interleave(to, from, line, count, 8, bytes);
    else
        interleave(to, from, line, count, channels, bytes);
}

/* Returns how many stored bytes it made, which is up to the end of a row. */
static size_t multiplex(const chl_storage *storage, const chl_array *rows, size_t first,
                        size_t size, char *to) {
    const size_t bytes = chl_type_bytes(rows->type), channels = (size_t)rows->channels;
    const size_t line = (size_t)rows->columns * bytes, within = first % storage->row_bytes;
    const size_t count =
        (size_t)chl_min((int64_t)size, (int64_t)(storage->row_bytes - within)) / storage->unit;
    const char *from = (const char *)chl_array_row(rows, (int64_t)(first / storage->row_bytes)) +
                       within / storage->unit * bytes;
    if (storage->widened)
        for (size_t sample = 0; sample < count; sample++)
            for (size_t channel = 0; channel < channels; channel++)
                widen(to + (sample * channels + channel) * 4, from + channel * line + sample * 2,
                      2);
    else if (bytes == 2)
        interleave(to, from, line, count, channels, 2);
    else if (bytes == 4 && channels % 4 == 0 && channels > 4)
        interleave_fours(to, from, line, count, channels);
    else if (bytes == 4)
        interleave_any(to, from, line, count, channels, 4);
    else
        interleave_any(to, from, line, count, channels, 8);
    return count * storage->unit;
}

static size_t copy(const chl_storage *storage, const chl_array *rows, size_t first, size_t size,
                   char *to) {
    const char *from;
    size = (size_t)chl_min((int64_t)size, (int64_t)find_run(storage, rows, first, &from));
    if (storage->widened)
        widen(to, from, size / 2);
    else
        memcpy(to, from, size);
    return size;
}

void chl_storage_fill(const chl_storage *storage, const chl_array *rows, size_t first, size_t size,
                      char *to) {
    for (size_t done = 0; done < size;)
        done += storage->multiplexed
                    ? multiplex(storage, rows, first + done, size - done, to + done)
                    : copy(storage, rows, first + done, size - done, to + done);
}
