#include "io/frame_notes.h"

#include "core/numeric.h"

#include <inttypes.h>

/* Notes the changes of gain in the rows from `*row` to `end`. */
static chl_status note_gain(chl_live_meta *meta, const chl_frame *frame, int64_t *row, int64_t end,
                            float *gain, chl_error *error) {
    const chl_array *gains = &frame->fields[CHL_FIELD_GAIN];
    for (; gains->type && *row < end; ++*row) {
        const float value = *(const float *)chl_array_row(gains, *row);
        if (value == *gain)
            continue;
        const int64_t pulse = frame->first_row + *row;
        if (!isfinite(value))
            return chl_fail(error, CHL_INVALID, "the gain of pulse %" PRId64 " is NaN or infinite",
                            pulse);
        *gain = value;
        const int64_t first = pulse * frame->fields[CHL_FIELD_SAMPLES].columns;
        CHL_TRY(chl_live_meta_note(meta, (chl_note){CHL_NOTE_GAIN, -1, first, 0, value}, error));
    }
    return CHL_OK;
}

/* Gain and marks are merged in order, since a note out of order rewrites the whole file. */
chl_status chl_note_frame(chl_live_meta *meta, const chl_frame *frame, float *gain,
                          chl_error *error) {
    const chl_array *samples = &frame->fields[CHL_FIELD_SAMPLES];
    const int64_t start = frame->first_row * samples->columns;
    const int64_t end = start + samples->rows * samples->columns;
    int64_t row = 0;
    /* Past a stage that processes them, frames say only that something was lost. */
    if (frame->gap && !frame->mark_count)
        CHL_TRY(
            chl_live_meta_note(meta, (chl_note){CHL_NOTE_GAP, -1, start, end - start, 0}, error));
    for (int64_t i = 0; i < frame->mark_count; i++) {
        const chl_mark *mark = &frame->marks[i];
        const bool restart = mark->kind == CHL_MARK_RESTART;
        const int64_t first = chl_clamp(mark->first, start, end);
        const int64_t count = chl_clamp(mark->count - (first - mark->first), 0, end - first);
        if (restart ? mark->first < start : !count)
            continue;
        const bool one =
            samples->channels > 1 && mark->channel >= 0 && mark->channel < samples->channels;
        const chl_note note = {restart ? CHL_NOTE_RESTART : CHL_NOTE_LOST, one ? mark->channel : -1,
                               first, count, 0};
        CHL_TRY(note_gain(meta, frame, &row, chl_ceil_div(first - start, samples->columns), gain,
                          error));
        CHL_TRY(chl_live_meta_note(meta, note, error));
    }
    return note_gain(meta, frame, &row, samples->rows, gain, error);
}
