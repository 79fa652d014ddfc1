#include "io/region.h"

#include "core/numeric.h"
#include "io/file.h"

#include <string.h>

/* A transposed tile has at least this many lines, so that its rows fill whole cache lines. */
enum { TRANSPOSED_LINES = 16 };

/* Part of the array, in the file's own axes. */
typedef struct patch {
    int64_t first_line, lines;
    int64_t first_sample, samples;
} patch;

/* Copies a patch of one plane as it is stored, putting its lines `step` bytes apart. */
static chl_status fetch(int file, const chl_plane *plane, int64_t sample_bytes, patch part,
                        char *into, int64_t step, chl_error *error) {
    const int64_t start =
        plane->offset + part.first_line * plane->line_bytes + part.first_sample * sample_bytes;
    const int64_t run = part.samples * sample_bytes;
    if (run == plane->line_bytes && run == step)
        return chl_file_read_at(file, start, into, (size_t)(run * part.lines), error);
    for (int64_t line = 0; line < part.lines; line++)
        CHL_TRY(chl_file_read_at(file, start + line * plane->line_bytes, into + line * step,
                                 (size_t)run, error));
    return CHL_OK;
}

static chl_status load_plane(int file, const chl_file_layout *layout, const chl_plane *plane,
                             patch part, void *stored, float *values, chl_error *error) {
    const int64_t per_sample = layout->planar || layout->real ? 1 : 2;
    const int64_t sample_bytes = per_sample * plane->scalar->bytes;
    const int64_t count = per_sample * part.lines * part.samples;
    CHL_TRY(fetch(file, plane, sample_bytes, part, stored, part.samples * sample_bytes, error));
    if (layout->big_endian)
        chl_swap_bytes(stored, plane->scalar->bytes, count);
    plane->scalar->to_float(stored, values, count, layout->zero);
    return CHL_OK;
}

/* Fills tile->samples, line after line. */
static chl_status load(int file, const chl_file_layout *layout, patch part, chl_tile *tile,
                       chl_error *error) {
    const int64_t count = part.lines * part.samples;
    chl_cf32 *samples = tile->samples;
    if (layout->planar) {
        for (int i = 0; i < 2; i++)
            CHL_TRY(load_plane(file, layout, &layout->planes[i], part, tile->stored,
                               tile->planes[i], error));
        for (int64_t i = 0; i < count; i++)
            samples[i] = (chl_cf32){tile->planes[0][i], tile->planes[1][i]};
    } else if (layout->real) {
        CHL_TRY(
            load_plane(file, layout, layout->planes, part, tile->stored, tile->planes[0], error));
        for (int64_t i = 0; i < count; i++)
            samples[i] = (chl_cf32){tile->planes[0][i], 0};
    } else {
        CHL_TRY(
            load_plane(file, layout, layout->planes, part, tile->stored, (float *)samples, error));
    }
    for (int64_t i = 0; layout->q_first && i < count; i++)
        samples[i] = (chl_cf32){samples[i].im, samples[i].re};
    for (int64_t i = 0; layout->conjugate && i < count; i++)
        samples[i].im = -samples[i].im;
    return CHL_OK;
}

/* Puts `count` adjacent samples at (row, column). They are whole numbers if `into` is integer. */
static void store(const chl_cf32 *samples, int64_t count, const chl_array *into, int64_t row,
                  int64_t column) {
    void *place = (char *)chl_array_row(into, row) + column * (int64_t)chl_type_bytes(into->type);
    const float *values = (const float *)samples;
    if (into->type == CHL_CF32)
        memcpy(place, samples, (size_t)count * sizeof *samples);
    else if (into->type == CHL_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)place)[i] = samples[i].re;
    else if (into->type == CHL_CI16)
        for (int64_t i = 0; i < 2 * count; i++)
            ((int16_t *)place)[i] = (int16_t)values[i];
    else
        for (int64_t i = 0; i < 2 * count; i++)
            ((int8_t *)place)[i] = (int8_t)values[i];
}

static void store_transposed(chl_tile *tile, patch part, const chl_array *into, int64_t first_row,
                             int64_t first_column) {
    chl_cf32 *row = (chl_cf32 *)tile->planes; /* free again, and as large as a tile */
    for (int64_t sample = 0; sample < part.samples; sample++) {
        for (int64_t line = 0; line < part.lines; line++)
            row[line] = tile->samples[line * part.samples + sample];
        store(row, part.lines, into, first_row + sample, first_column);
    }
}

static bool needs_no_conversion(const chl_file_layout *layout, chl_type type) {
    const chl_scalar *wanted = type == CHL_CF32 || type == CHL_F32
                                   ? chl_scalar_find('f', 4)
                                   : chl_scalar_find('i', (int64_t)chl_type_bytes(type) / 2);
    return layout->planes[0].scalar == wanted && (!layout->big_endian || type == CHL_CI8) &&
           !layout->planar && !layout->transposed && !layout->q_first && !layout->conjugate &&
           layout->zero == 0 && layout->real == (type == CHL_F32);
}

/* Inlined with a constant `bytes`, each copy is one move. */
static inline void pick(char *to, const char *from, int64_t count, size_t step, size_t bytes) {
    for (size_t i = 0; i < (size_t)count; i++)
        memcpy(to + i * bytes, from + i * step, bytes);
}

/* Takes one channel out of `count` multiplexed samples that need no conversion. */
static void store_channel(const void *stored, int64_t channel, int64_t channels, int64_t count,
                          const chl_array *into, int64_t row, int64_t column) {
    const size_t bytes = chl_type_bytes(into->type), step = (size_t)channels * bytes;
    char *to = (char *)chl_array_row(into, row) + (size_t)column * bytes;
    const char *from = (const char *)stored + (size_t)channel * bytes;
    if (bytes == 2)
        pick(to, from, count, step, 2);
    else if (bytes == 4)
        pick(to, from, count, step, 4);
    else
        pick(to, from, count, step, 8);
}

static chl_status read_multiplexed(int file, const chl_file_layout *layout, patch whole,
                                   const chl_array *into, chl_tile *tile, chl_error *error) {
    const int64_t channels = layout->channels, width = CHL_TILE_SAMPLES / channels;
    const int64_t end = whole.first_line + whole.lines;
    chl_file_layout stored = *layout;
    stored.planes[0].line_bytes *= channels;
    chl_cf32 *row = (chl_cf32 *)tile->planes; /* free again after each load */
    const bool as_stored = needs_no_conversion(layout, into->type);
    const int64_t bytes = (int64_t)chl_type_bytes(into->type);
    for (int64_t pulse = whole.first_line / channels; pulse * channels < end; pulse++) {
        for (int64_t sample = 0; sample < whole.samples; sample += width) {
            const int64_t count = chl_min(width, whole.samples - sample);
            const patch part = {pulse, 1, (whole.first_sample + sample) * channels,
                                count * channels};
            CHL_TRY(as_stored ? fetch(file, stored.planes, bytes, part, (char *)tile->stored,
                                      part.samples * bytes, error)
                              : load(file, &stored, part, tile, error));
            for (int64_t line = chl_max(pulse * channels, whole.first_line);
                 line < chl_min((pulse + 1) * channels, end); line++) {
                const int64_t channel = line - pulse * channels;
                if (as_stored) {
                    store_channel(tile->stored, channel, channels, count, into,
                                  line - whole.first_line, sample);
                    continue;
                }
                for (int64_t i = 0; i < count; i++)
                    row[i] = tile->samples[i * channels + channel];
                store(row, count, into, line - whole.first_line, sample);
            }
        }
    }
    return CHL_OK;
}

chl_status chl_region_read(int file, const chl_file_layout *layout, int64_t first_row,
                           int64_t first_column, const chl_array *into, chl_tile *tile,
                           chl_error *error) {
    const patch whole = layout->transposed
                            ? (patch){first_column, into->columns, first_row, into->rows}
                            : (patch){first_row, into->rows, first_column, into->columns};
    if (layout->multiplexed)
        return read_multiplexed(file, layout, whole, into, tile, error);
    if (needs_no_conversion(layout, into->type))
        return fetch(file, layout->planes, (int64_t)chl_type_bytes(into->type), whole, into->data,
                     into->row_bytes, error);

    const int64_t width =
        chl_clamp(whole.samples, 1, CHL_TILE_SAMPLES / (layout->transposed ? TRANSPOSED_LINES : 1));
    const int64_t height = CHL_TILE_SAMPLES / width;
    for (int64_t line = 0; line < whole.lines; line += height) {
        for (int64_t sample = 0; sample < whole.samples; sample += width) {
            const patch part = {whole.first_line + line, chl_min(height, whole.lines - line),
                                whole.first_sample + sample,
                                chl_min(width, whole.samples - sample)};
            CHL_TRY(load(file, layout, part, tile, error));
            if (layout->transposed)
                store_transposed(tile, part, into, sample, line);
            else
                for (int64_t i = 0; i < part.lines; i++)
                    store(tile->samples + i * part.samples, part.samples, into, line + i, sample);
        }
    }
    return CHL_OK;
}
