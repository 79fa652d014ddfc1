#include "io/form.h"

#include "core/array.h"
#include "core/numeric.h"

#include <inttypes.h>
#include <string.h>

#define MAX_GROUP_BYTES ((int64_t)1 << 30)

static int64_t common_multiple(int64_t a, int64_t b) {
    int64_t multiple = a;
    while (multiple % b)
        multiple += a;
    return multiple;
}

static bool has_layout(const chl_form *form, chl_dca1000_layout a, chl_dca1000_layout b) {
    return form->protocol == CHL_PROTOCOL_DCA1000 && (form->layout == a || form->layout == b);
}

static bool is_paired(const chl_form *form) {
    return has_layout(form, CHL_DCA1000_IIQQ, CHL_DCA1000_QQII);
}

static bool is_interleaved(const chl_form *form) {
    return has_layout(form, CHL_DCA1000_LANES4, CHL_DCA1000_OFFSET4);
}

/* The samples of a flat stream whose words are mixed, or that must start together. */
static int64_t word_group(const chl_form *form) {
    return is_interleaved(form) ? 4 : is_paired(form) ? 2 : 1;
}

chl_status chl_form_complete(chl_form *form, chl_error *error) {
    const bool raw = form->protocol == CHL_PROTOCOL_RAW, difi = form->protocol == CHL_PROTOCOL_DIFI;
    form->type = raw && form->format == CHL_RAW_CF32 ? CHL_CF32 : CHL_CI16;
    form->sample_bytes = !raw || form->format == CHL_RAW_CI16 ? 4 : form->type == CHL_CF32 ? 8 : 2;
    form->lanes = difi ? (int)form->channels : 1;
    form->unit_bytes = difi ? 4 : 1;
    if (!form->flat && is_paired(form) && form->columns % 2)
        return chl_fail(error, CHL_INVALID,
                        "this layout sends samples in pairs, and the radar has %" PRId64
                        " in each chirp",
                        form->columns);
    if (form->chirps_per_group > 1 && (form->flat || is_interleaved(form)))
        return chl_fail(error, CHL_INVALID,
                        "chirps_per_group needs a radar, and the layout iiqq, qqii or iq");
    const int64_t chirps = form->channels / form->receivers;
    form->group_rows = form->flat
                           ? common_multiple(form->channels, word_group(form)) / form->channels
                           : common_multiple(chirps, form->chirps_per_group) / chirps;
    const double row_bytes = (double)form->channels * form->columns * form->sample_bytes;
    if (row_bytes * form->group_rows > MAX_GROUP_BYTES)
        return chl_fail(error, CHL_INVALID, "expected at most 1 GiB in a pulse, found %.0f bytes",
                        row_bytes * form->group_rows);
    const int64_t row_units = difi ? form->columns : (int64_t)row_bytes;
    form->group_units = form->group_rows * row_units;
    /* Only a DCA1000 says where in a frame it is. */
    const int64_t rows = form->protocol == CHL_PROTOCOL_DCA1000 ? chl_max(form->frame_rows, 1) : 1;
    form->frame_units = common_multiple(rows, form->group_rows) * row_units;
    return CHL_OK;
}

/* From `group` I and as many Q. With constant arguments, compilers make it vector shuffles. */
CHL_INLINE void undo_groups(const int16_t *restrict from, int16_t *restrict to, int64_t samples,
                            int group, bool q_first) {
    for (int64_t at = 0; at < samples / group; at++, from += 2 * group, to += 2 * group)
        for (int i = 0; i < group; i++) {
            to[2 * i + q_first] = from[i];
            to[2 * i + !q_first] = from[group + i];
        }
}

/* `count` samples that follow each other, with a DCA1000's word groups undone. */
static void convert_run(const chl_form *form, const uint8_t *restrict from, void *restrict into,
                        int64_t count) {
    const int16_t *words = (const int16_t *)from;
    int16_t *to = into;
    if (form->sample_bytes == 2) {
        const uint8_t flip = form->format == CHL_RAW_CU8 ? 0x80 : 0;
        for (int64_t i = 0; i < 2 * count; i++)
            to[i] = (int16_t)((from[i] ^ flip ^ 0x80) - 0x80);
    } else if (form->protocol != CHL_PROTOCOL_DCA1000 || form->layout == CHL_DCA1000_IQ) {
        memcpy(to, from, (size_t)(count * form->sample_bytes));
    } else if (form->layout == CHL_DCA1000_OFFSET4) {
        for (int64_t i = 0; i < 2 * count; i++)
            to[i] = (int16_t)(words[i] ^ INT16_MIN);
    } else if (form->layout == CHL_DCA1000_IIQQ) {
        undo_groups(words, to, count, 2, false);
    } else if (form->layout == CHL_DCA1000_QQII) {
        undo_groups(words, to, count, 2, true);
    } else {
        undo_groups(words, to, count, 4, false);
    }
}

/* One receiver's line, from a chirp that has all of theirs side by side. */
CHL_INLINE void gather_words(const int16_t *restrict from, int64_t receivers, bool offset,
                             int64_t columns, int16_t *restrict to) {
    const int16_t flip = offset ? INT16_MIN : 0;
    for (int64_t column = 0; column < columns; column++, from += 2 * receivers) {
        to[2 * column] = (int16_t)(from[0] ^ flip);
        to[2 * column + 1] = (int16_t)(from[offset ? 1 : receivers] ^ flip);
    }
}

static void gather_line(const chl_form *form, const int16_t *chirp, int64_t receiver, int16_t *to) {
    const bool offset = form->layout == CHL_DCA1000_OFFSET4;
    if (form->receivers != 4)
        gather_words(chirp + (1 + offset) * receiver, form->receivers, offset, form->columns, to);
    else if (offset)
        gather_words(chirp + 2 * receiver, 4, true, form->columns, to);
    else
        gather_words(chirp + receiver, 4, false, form->columns, to);
}

static void convert_line(const chl_form *form, const uint8_t *const *lanes, int64_t row,
                         int64_t channel, void *to) {
    const int64_t bytes = form->columns * form->sample_bytes, group = form->chirps_per_group;
    const int64_t line = row * form->channels + channel;
    const int64_t chirp = line / form->receivers, receiver = line % form->receivers;
    if (form->protocol == CHL_PROTOCOL_DIFI)
        memcpy(to, lanes[channel] + row * bytes, (size_t)bytes);
    else if (is_interleaved(form))
        gather_line(form, (const int16_t *)(lanes[0] + chirp * form->receivers * bytes), receiver,
                    to);
    else
        convert_run(form,
                    lanes[0] +
                        ((chirp / group * form->receivers + receiver) * group + chirp % group) *
                            bytes,
                    to, form->columns);
}

static void interleave(const uint8_t *const *lanes, int64_t count, int64_t rows,
                       uint32_t *restrict to) {
    if (count == 2) { /* which can be vectorised */
        const uint32_t *first = (const uint32_t *)lanes[0], *second = (const uint32_t *)lanes[1];
        for (int64_t row = 0; row < rows; row++)
            to[2 * row] = first[row], to[2 * row + 1] = second[row];
        return;
    }
    for (int64_t lane = 0; lane < count; lane++)
        for (int64_t row = 0; row < rows; row++)
            to[row * count + lane] = ((const uint32_t *)lanes[lane])[row];
}

static void extend_signs(const chl_form *form, int16_t *words, int64_t samples) {
    if (form->protocol != CHL_PROTOCOL_DCA1000 || form->bits == 16)
        return;
    const int16_t sign = (int16_t)(1 << (form->bits - 1)), mask = (int16_t)(2 * sign - 1);
    for (int64_t i = 0; i < 2 * samples; i++)
        words[i] = (int16_t)(((words[i] & mask) ^ sign) - sign);
}

void chl_form_convert(const chl_form *form, const uint8_t *const *lanes, const chl_array *rows) {
    if (form->flat) {
        if (form->lanes > 1)
            interleave(lanes, form->lanes, rows->rows, rows->data);
        else
            convert_run(form, lanes[0], rows->data, rows->rows * form->channels);
        extend_signs(form, rows->data, rows->rows * form->channels);
        return;
    }
    const int64_t line_bytes = form->columns * (int64_t)chl_type_bytes(form->type);
    for (int64_t row = 0; row < rows->rows; row++) {
        char *to = chl_array_row(rows, row);
        for (int64_t channel = 0; channel < form->channels; channel++)
            convert_line(form, lanes, row, channel, to + channel * line_bytes);
        extend_signs(form, (int16_t *)to, form->channels * form->columns);
    }
}

void chl_form_silence(const chl_form *form, uint8_t *to, int64_t position, int64_t units) {
    const bool unsigned_bytes = form->protocol == CHL_PROTOCOL_RAW && form->format == CHL_RAW_CU8;
    memset(to, unsigned_bytes ? 0x80 : 0, (size_t)(units * form->unit_bytes));
    if (has_layout(form, CHL_DCA1000_OFFSET4, CHL_DCA1000_OFFSET4))
        for (int64_t i = 1 - position % 2; i < units; i += 2)
            to[i] = 0x80;
}

chl_mark chl_form_lost(const chl_form *form, int lane, int64_t start, int64_t end) {
    if (form->protocol == CHL_PROTOCOL_DIFI)
        return (chl_mark){CHL_MARK_LOST, form->lanes > 1 ? lane : -1, start, end - start};
    /* A stripe is a line, or a chirp's lines if they are side by side. */
    const int64_t columns = form->columns;
    const int64_t side = is_interleaved(form) && !form->flat ? form->receivers : 1;
    const int64_t together = is_paired(form) ? 2 : 1, bytes = together * side * form->sample_bytes;
    const int64_t first = start / bytes * together, last = chl_ceil_div(end, bytes) * together;
    const int64_t stripe = first / columns, stripes = form->channels / side;
    if (!form->flat && form->group_rows * form->chirps_per_group == 1 &&
        (stripes == 1 || stripe == (last - 1) / columns))
        return (chl_mark){CHL_MARK_LOST,
                          side == 1 && stripes > 1 ? (int32_t)(stripe % stripes) : -1,
                          stripe / stripes * columns + first % columns, last - first};
    const int64_t group = form->group_rows * columns, groups = start / form->group_units;
    return (chl_mark){CHL_MARK_LOST, -1, groups * group,
                      (chl_ceil_div(end, form->group_units) - groups) * group};
}
