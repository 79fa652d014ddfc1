#include "io/notes.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const labels[CHL_NOTE_KINDS] = {"lost", "dropped", "gap", "restart", "gain"};

/* Nine digits give a float back exactly. The locale may have put a comma among them. */
static void print_gain(float gain, char *text, size_t size) {
    char number[32];
    snprintf(number, sizeof number, "%.9g", (double)gain);
    char *comma = strchr(number, ',');
    if (comma)
        *comma = '.';
    snprintf(text, size, ", \"chirpline:gain\": %s", number);
}

size_t chl_note_print(const chl_note *note, char text[static CHL_NOTE_TEXT_BYTES]) {
    char count[48] = "", more[56] = "";
    if (note->kind == CHL_NOTE_GAIN)
        print_gain(note->gain, more, sizeof more);
    else
        snprintf(count, sizeof count, ", \"core:sample_count\": %" PRId64, note->count);
    if (note->channel >= 0)
        snprintf(more, sizeof more, ", \"chirpline:channel\": %d", note->channel);
    return (size_t)snprintf(text, CHL_NOTE_TEXT_BYTES,
                            "{\"core:sample_start\": %" PRId64 "%s, \"core:label\": \"%s\"%s}",
                            note->first, count, labels[note->kind], more);
}

/* An absent key is `fallback`, and anything but a count is -2. */
static int64_t count_at(const json_t *annotation, const char *key, int64_t fallback) {
    const json_t *item = json_object_get(annotation, key);
    const double value = json_number_value(item);
    if (!item)
        return fallback;
    return json_is_number(item) && value >= 0 && value <= 0x1p53 && value == floor(value)
               ? (int64_t)value
               : -2;
}

static chl_status parse_note(const json_t *annotation, int64_t channels, chl_note *note,
                             chl_error *error) {
    const int64_t channel = count_at(annotation, "chirpline:channel", -1);
    note->first = count_at(annotation, "core:sample_start", -1);
    note->count = count_at(annotation, "core:sample_count", 0);
    if (note->first < 0 || note->count < 0)
        return chl_fail(error, CHL_INVALID,
                        "expected whole numbers from 0 to 2^53 for core:sample_start and "
                        "core:sample_count");
    if (channel < -1 || channel >= channels)
        return chl_fail(error, CHL_INVALID, "chirpline:channel: expected 0 to %" PRId64,
                        channels - 1);
    note->channel = (int32_t)channel;
    if (note->kind != CHL_NOTE_GAIN)
        return CHL_OK;
    const json_t *gain = json_object_get(annotation, "chirpline:gain");
    if (!json_is_number(gain) || !isfinite((float)json_number_value(gain)))
        return chl_fail(error, CHL_INVALID, "chirpline:gain: expected an amplitude factor");
    note->gain = (float)json_number_value(gain);
    return CHL_OK;
}

/* CHL_NOTE_KINDS for an annotation that someone else added. */
static chl_note_kind kind_of(const json_t *annotation) {
    const char *label = json_string_value(json_object_get(annotation, "core:label"));
    int kind = label ? 0 : CHL_NOTE_KINDS;
    while (kind < CHL_NOTE_KINDS && strcmp(label, labels[kind]) != 0)
        kind++;
    return (chl_note_kind)kind;
}

static int by_place(const void *a, const void *b) {
    const chl_note *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

chl_status chl_notes_parse(const json_t *annotations, int64_t samples, int64_t channels,
                           chl_note **notes, int64_t *count, chl_error *error) {
    *notes = NULL;
    *count = 0;
    bool sorted = true;
    for (size_t i = 0; i < json_array_size(annotations); i++) {
        const json_t *annotation = json_array_get(annotations, i);
        const chl_note_kind kind = kind_of(annotation);
        if (kind == CHL_NOTE_KINDS)
            continue;
        if (!*notes && !(*notes = chl_alloc(json_array_size(annotations), sizeof **notes, error)))
            return CHL_FAILED;
        chl_note *note = &(*notes)[(*count)++];
        note->kind = kind;
        if (parse_note(annotation, channels, note, error) != CHL_OK) {
            chl_error_prefix(error, "annotation %zu", i + 1);
            return CHL_INVALID;
        }
        sorted = sorted && (*count == 1 || note[-1].first <= note->first);
    }
    if (!sorted)
        qsort(*notes, (size_t)*count, sizeof **notes, by_place);
    *count = chl_notes_cut(*notes, *count, samples);
    return CHL_OK;
}

int64_t chl_notes_cut(chl_note *notes, int64_t count, int64_t samples) {
    while (count > 0 && notes[count - 1].first >= samples)
        count--;
    for (int64_t i = 0; i < count; i++)
        notes[i].count = chl_min(notes[i].count, samples - notes[i].first);
    return count;
}

/* Samples that several channels lost count once. */
static int64_t covered(const chl_note *notes, int64_t count, chl_note_kind kind) {
    int64_t total = 0, reached = 0;
    for (const chl_note *note = notes; count-- > 0; note++) {
        const int64_t end = note->first + note->count;
        if (note->kind == kind && end > reached) {
            total += end - chl_max(note->first, reached);
            reached = end;
        }
    }
    return total;
}

void chl_notes_summarise(const chl_note *notes, int64_t count, json_t *object) {
    json_int_t found[CHL_NOTE_KINDS] = {0};
    for (int64_t i = 0; i < count; i++)
        found[notes[i].kind]++;
    json_object_update_new(
        object,
        json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}", "losses",
                  found[CHL_NOTE_LOST] + found[CHL_NOTE_DROPPED] + found[CHL_NOTE_GAP],
                  "lost_samples", (json_int_t)covered(notes, count, CHL_NOTE_LOST),
                  "dropped_samples", (json_int_t)covered(notes, count, CHL_NOTE_DROPPED),
                  "gap_samples", (json_int_t)covered(notes, count, CHL_NOTE_GAP), "restarts",
                  found[CHL_NOTE_RESTART], "gain_changes", found[CHL_NOTE_GAIN]));
}
