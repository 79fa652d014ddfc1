/* What a recording's annotations say about its samples: losses, restarts and gain. */
#ifndef CHL_IO_NOTES_H
#define CHL_IO_NOTES_H

#include "core/frame.h"

#include <jansson.h>

#define CHL_NOTE_TEXT_BYTES 192 /* holds any note as JSON */

typedef enum chl_note_kind {
    CHL_NOTE_LOST,    /* zeros stand in for samples that never came */
    CHL_NOTE_DROPPED, /* the same, for frames that a link dropped before the recorder */
    CHL_NOTE_GAP,     /* some of these samples are, or were made from, such zeros */
    CHL_NOTE_RESTART, /* the sender began again */
    CHL_NOTE_GAIN,    /* the amplitude factor from here to the next such note; at first it is 1 */
    CHL_NOTE_KINDS
} chl_note_kind;

typedef struct chl_note {
    chl_note_kind kind;
    int32_t channel;      /* -1 for all, or for several */
    int64_t first, count; /* in samples of one channel, as SigMF counts them */
    float gain;
} chl_note;

/* Writes one SigMF annotation, without a terminator, and returns its length. */
size_t chl_note_print(const chl_note *note, char text[static CHL_NOTE_TEXT_BYTES]);

/* Finds the notes among the `annotations` of a recording of `samples`, and sorts them. They are cut
 * to those samples, since a recording that was killed may describe more. Free `*notes` with
 * chl_free, even if this fails. */
chl_status chl_notes_parse(const json_t *annotations, int64_t samples, int64_t channels,
                           chl_note **notes, int64_t *count, chl_error *error);

/* Leaves out what lies past `samples`, and returns how many notes remain. */
int64_t chl_notes_cut(chl_note *notes, int64_t count, int64_t samples);

/* Adds the totals of each kind to a JSON object: lost_samples, restarts and so on. */
void chl_notes_summarise(const chl_note *notes, int64_t count, json_t *object);

#endif
