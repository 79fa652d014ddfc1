#include "io/playback.h"

#include "core/memory.h"
#include "core/numeric.h"

/* A frame that has more is still flagged as a gap. */
enum { MAX_MARKS = 4096 };

typedef struct playback_plan {
    chl_playback_config config;
    int64_t group; /* the file's rows in each of the stream's */
    int64_t length, max_marks;
} playback_plan;

typedef struct playback {
    const playback_plan *plan;
    int64_t rows_done;
    int64_t next_note; /* those before it end before the rows to come in this pass */
} playback;

static chl_status plan_playback(const void *given, const chl_port *in, void *planned,
                                chl_layout *layout, chl_error *error) {
    (void)in, (void)error;
    const chl_playback_config *config = given;
    const chl_reader_info *info = chl_reader_describe(config->reader);
    const chl_array *samples = &config->port.fields[CHL_FIELD_SAMPLES];
    const bool endless = !config->repeat || config->repeat > CHL_ENDLESS / config->rows;
    playback_plan *plan = planned;
    *plan = (playback_plan){*config, samples->channels / info->channels,
                            endless ? CHL_ENDLESS : config->repeat * config->rows,
                            info->note_count ? MAX_MARKS : 0};
    layout->out[0] = config->port;
    layout->out->length = plan->length;
    if (config->gain)
        layout->out->fields[CHL_FIELD_GAIN] = chl_array_view(NULL, CHL_F32, samples->rows, 1);
    layout->packed = true;
    layout->max_marks = plan->max_marks;
    layout->state_bytes =
        info->held_bytes + (config->gain ? (size_t)config->rows * sizeof *config->gain : 0);
    layout->moved_bytes = (double)samples->rows * (double)chl_array_used_row_bytes(samples);
    return CHL_OK;
}

static chl_status create(const void *plan, chl_context *context, void **state, chl_error *error) {
    (void)context;
    playback *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->plan = plan;
    return CHL_OK;
}

static void reset(void *state) {
    playback *self = state;
    self->rows_done = self->next_note = 0;
}

static void add_mark(const playback_plan *plan, chl_frame *out, chl_mark mark) {
    if (out->mark_count >= plan->max_marks)
        return;
    int64_t at = out->mark_count++;
    for (; at > 0 && out->marks[at - 1].first > mark.first; at--)
        out->marks[at] = out->marks[at - 1];
    out->marks[at] = mark;
}

/* Marks the file's samples [first, end) of a note. The pass began at the stream's `origin` row. */
static void add_marks(const playback_plan *plan, const chl_note *note, int64_t first, int64_t end,
                      int64_t origin, chl_frame *out) {
    const chl_reader_info *info = chl_reader_describe(plan->config.reader);
    const int64_t columns = info->columns, group = plan->group, span = group * columns;
    chl_mark mark = {note->kind == CHL_NOTE_RESTART ? CHL_MARK_RESTART : CHL_MARK_LOST,
                     note->channel, origin * columns + first, end - first};
    if (group == 1) {
        add_mark(plan, out, mark);
        return;
    }
    /* What is one run in the file is here a piece in each channel, and whole rows between. */
    const int64_t channel = info->channels == 1 ? 0 : note->channel;
    do {
        const bool whole = first % span == 0 && end - first >= span && note->channel < 0;
        const int64_t rows = whole ? (end - first) / span : 0;
        mark.first = (origin + first / span) * columns + first % columns;
        mark.count = whole ? rows * columns : chl_min(end - first, columns - first % columns);
        mark.channel = whole || channel < 0 || mark.kind == CHL_MARK_RESTART
                           ? -1
                           : (int32_t)(first / columns % group * info->channels + channel);
        add_mark(plan, out, mark);
        first += whole ? rows * span : mark.count;
    } while (first < end);
}

/* For the rows [row, row + rows) of a pass. */
static void replay_notes(playback *self, int64_t row, int64_t rows, chl_frame *out) {
    const playback_plan *plan = self->plan;
    const chl_reader_info *info = chl_reader_describe(plan->config.reader);
    const int64_t span = plan->group * info->columns, first = row * span, end = first + rows * span;
    if (row == 0)
        self->next_note = 0;
    for (int64_t i = self->next_note; i < info->note_count && info->notes[i].first < end; i++) {
        const chl_note *note = &info->notes[i];
        const int64_t from = chl_max(note->first, first), to = note->first + note->count;
        if (i == self->next_note && to <= end)
            self->next_note++;
        if (note->kind == CHL_NOTE_RESTART) {
            if (note->first >= first)
                add_marks(plan, note, from, chl_min(to, end), self->rows_done - row, out);
        } else if (note->kind != CHL_NOTE_GAIN && to > from) {
            out->gap = true;
            if (note->kind != CHL_NOTE_GAP)
                add_marks(plan, note, from, chl_min(to, end), self->rows_done - row, out);
        }
    }
}

static chl_status read_frame(void *state, chl_context *context, chl_frame *out, chl_error *error) {
    (void)context;
    playback *self = state;
    const chl_playback_config *config = &self->plan->config;
    const chl_array *samples = &out->fields[CHL_FIELD_SAMPLES];
    chl_set_rows(out->fields, chl_min(samples->rows, self->plan->length - self->rows_done));
    for (int64_t done = 0; done < samples->rows;) {
        const int64_t row = self->rows_done % config->rows;
        const int64_t rows = chl_min(samples->rows - done, config->rows - row);
        const chl_array lines = chl_array_view(chl_array_row(samples, done), samples->type,
                                               rows * samples->channels, samples->columns);
        CHL_TRY(chl_reader_read(config->reader, row * samples->channels, 0, &lines, error));
        for (int64_t i = 0; config->gain && i < rows; i++)
            *(float *)chl_array_row(&out->fields[CHL_FIELD_GAIN], done + i) = config->gain[row + i];
        replay_notes(self, row, rows, out);
        done += rows;
        self->rows_done += rows;
    }
    out->end = self->rows_done == self->plan->length;
    if (!(config->port.grid.time_step_s > 0))
        out->time_s = out->due_s = 0;
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const playback *self = state;
    const chl_playback_config *config = &self->plan->config;
    const chl_reader_info *info = chl_reader_describe(config->reader);
    chl_results_number(results, "rows", (double)self->rows_done);
    chl_results_number(results, "passes", (double)self->rows_done / (double)config->rows);
    if (info->note_count)
        chl_notes_summarise(info->notes, info->note_count, results->object);
}

static const chl_backend cpu = {
    .create = create, .read = read_frame, .report = report, .reset = reset, .destroy = chl_free};

const chl_operator chl_playback_operator = {
    CHL_OPERATOR("read"),
    .summary = "Plays a file or a recording as a stream.",
    CHL_SOURCE_PORTS,
    .blocking = true,
    .config_bytes = sizeof(chl_playback_config),
    .plan_bytes = sizeof(playback_plan),
    .plan = plan_playback,
    .cpu = &cpu,
};
