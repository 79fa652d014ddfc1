#include "io/live_meta.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "io/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    PAGE_BYTES = 4096, /* the smallest that Linux has */
    ENTRY_BYTES = CHL_NOTE_TEXT_BYTES + 32,
    GROWTH_BYTES = 16, /* after a loss, for the digits that its count may gain */
    TRAIL_BYTES = 48,
    LOOK_BACK = 64 /* notes that may be extended: one for each channel of a large array */
};

/* How jansson starts and ends {"global": ...}. The trailing bytes are said after the start. */
static const char opening[] = "{\n  \"global\": {", closing[] = "\n}";

/* The white space at the end of a list. */
typedef struct room {
    int64_t at, end;
} room;

typedef struct entry {
    size_t size;
    char text[ENTRY_BYTES];
} entry;

struct chl_live_meta {
    char path[PATH_MAX];
    chl_atomic_file staged;
    bool published;
    int file;
    char *global, *capture; /* as JSON */
    char frequency[64];     /* the member that later captures repeat */
    int64_t trailing_bytes, last_capture;
    room captures, annotations;
    int64_t count;
    chl_note notes[CHL_MAX_NOTES];
    int32_t offsets[CHL_MAX_NOTES];
};

static entry note_entry(const chl_live_meta *self, int64_t index, bool live) {
    const chl_note *note = &self->notes[index];
    entry made;
    made.size = (size_t)snprintf(made.text, sizeof made.text, "%s\n    ", index ? "," : "");
    made.size += chl_note_print(note, made.text + made.size);
    memset(made.text + made.size, ' ', GROWTH_BYTES);
    made.size += live && note->kind <= CHL_NOTE_GAP ? GROWTH_BYTES : 0;
    return made;
}

/* It is empty unless the note begins a capture. Several channels may restart at one place. */
static entry capture_entry(chl_live_meta *self, const chl_note *note) {
    entry made = {0};
    if (note->kind == CHL_NOTE_RESTART && note->first > self->last_capture) {
        self->last_capture = note->first;
        made.size = (size_t)snprintf(made.text, sizeof made.text,
                                     ",\n    {\"core:sample_start\": %" PRId64 "%s}", note->first,
                                     self->frequency);
    }
    return made;
}

static entry trail_entry(const chl_live_meta *self) {
    entry made = {TRAIL_BYTES, ""};
    char member[TRAIL_BYTES] = "";
    if (self->trailing_bytes)
        snprintf(member, sizeof member, " \"core:trailing_bytes\": %" PRId64 ",",
                 self->trailing_bytes);
    snprintf(made.text, sizeof made.text, "%-*s", TRAIL_BYTES, member);
    return made;
}

/* The bytes to pass over at `at`, so that an entry lies within one page. */
static int64_t page_skip(int64_t at, const entry *item) {
    const int64_t left = PAGE_BYTES - at % PAGE_BYTES;
    return (int64_t)item->size > left ? left : 0;
}

/* Writes a file from its start, and keeps the first failure. */
typedef struct printer {
    int file;
    int64_t at;
    size_t held;
    chl_status status;
    chl_error *error;
    char buffer[4 * PAGE_BYTES];
} printer;

static void spill(printer *out) {
    if (out->status == CHL_OK)
        out->status = chl_file_put_at(out->file, out->at - (int64_t)out->held, out->buffer,
                                      out->held, out->error);
    out->held = 0;
}

/* NULL stands for spaces. */
static void print_bytes(printer *out, const char *text, size_t size) {
    for (size_t i = 0; i < size; i++) {
        if (out->held == sizeof out->buffer)
            spill(out);
        out->buffer[out->held++] = (char)(text ? text[i] : ' ');
        out->at++;
    }
}

static void print_text(printer *out, const char *text) {
    print_bytes(out, text, strlen(text));
}

/* The room grows with the list, so that all the rewriting takes a time in proportion to it. */
static room print_room(printer *out, int64_t list_start, int64_t least) {
    const int64_t at = out->at;
    print_bytes(out, NULL, (size_t)chl_max(least, (at - list_start) / 4));
    return (room){at, out->at};
}

/* Returns the file's size in `*size`. */
static chl_status print(chl_live_meta *self, int file, bool live, int64_t *size, chl_error *error) {
    printer out = {.file = file, .error = error};
    const size_t skipped = strlen(opening);
    const entry trail = trail_entry(self);
    print_text(&out, opening);
    print_bytes(&out, trail.text, live || self->trailing_bytes ? trail.size : 0);
    print_bytes(&out, self->global + skipped, strlen(self->global + skipped) - strlen(closing));
    print_text(&out, ",\n  \"captures\": [\n    ");
    print_text(&out, self->capture);
    int64_t start = out.at;
    self->last_capture = 0;
    for (int64_t i = 0; i < self->count; i++) {
        const entry item = capture_entry(self, &self->notes[i]);
        print_bytes(&out, item.text, item.size);
    }
    if (live)
        self->captures = print_room(&out, start, PAGE_BYTES / 4);
    print_text(&out, "\n  ],\n  \"annotations\": [");
    start = out.at;
    for (int64_t i = 0; i < self->count; i++) {
        const entry item = note_entry(self, i, live);
        print_bytes(&out, NULL, live ? (size_t)page_skip(out.at, &item) : 0);
        self->offsets[i] = (int32_t)out.at;
        print_bytes(&out, item.text, item.size);
    }
    if (live)
        self->annotations = print_room(&out, start, self->count ? 4 * PAGE_BYTES : PAGE_BYTES / 2);
    print_text(&out, live || self->count ? "\n  ]\n}\n" : "]\n}\n");
    spill(&out);
    *size = out.at;
    return out.status;
}

static chl_status blame(const chl_live_meta *self, chl_status status, chl_error *error) {
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", self->path);
    return status;
}

/* If this fails the file stays as it was, but the rooms and offsets are no longer its own. */
static chl_status rewrite(chl_live_meta *self, bool live, chl_error *error) {
    chl_atomic_file *staged = &self->staged;
    int64_t size;
    chl_atomic_file_close(staged);
    CHL_TRY(chl_atomic_file_open(staged, self->path, error));
    if (staged->direct)
        return chl_fail(error, CHL_INVALID, "%.400s: expected a file, found a pipe or device",
                        self->path);
    CHL_TRY(blame(self, print(self, staged->descriptor, live, &size, error), error));
    int file;
    CHL_TRY(blame(self, chl_file_duplicate(staged->descriptor, &file, error), error));
    const chl_status status =
        self->published ? chl_atomic_file_commit(staged, NULL, error) : CHL_OK;
    chl_file_close(status == CHL_OK ? &self->file : &file);
    if (status == CHL_OK)
        self->file = file;
    return status;
}

static char *dump(const json_t *value, size_t flags, chl_error *error) {
    const size_t size = value ? json_dumpb(value, NULL, 0, flags) : 0;
    char *text = size ? chl_alloc(size + 1, 1, error) : NULL;
    if (text && json_dumpb(value, text, size, flags) == size)
        return text;
    chl_free(text);
    return NULL;
}

static chl_status take_document(chl_live_meta *self, const json_t *document, chl_error *error) {
    const json_t *first = json_array_get(json_object_get(document, "captures"), 0);
    json_t *alone = json_pack("{s:O}", "global", json_object_get(document, "global"));
    char *global = dump(alone, JSON_INDENT(2), error), *capture = dump(first, 0, error);
    json_decref(alone);
    const bool made = global && capture;
    chl_free(made ? self->global : global);
    chl_free(made ? self->capture : capture);
    if (!made)
        return chl_fail(error, CHL_FAILED, "%.400s: out of memory", self->path);
    self->global = global;
    self->capture = capture;
    char number[32] = "";
    const json_t *frequency = json_object_get(first, "core:frequency");
    if (frequency && json_dumpb(frequency, number, sizeof number - 1, JSON_ENCODE_ANY))
        snprintf(self->frequency, sizeof self->frequency, ", \"core:frequency\": %s", number);
    return CHL_OK;
}

chl_status chl_live_meta_open(const char *path, const json_t *document, chl_live_meta **meta,
                              chl_error *error) {
    chl_live_meta *self = *meta = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->file = -1;
    snprintf(self->path, sizeof self->path, "%s", path);
    CHL_TRY(take_document(self, document, error));
    return rewrite(self, true, error);
}

chl_status chl_live_meta_publish(chl_live_meta *meta, chl_atomic_file *data, chl_error *error) {
    CHL_TRY(chl_atomic_file_commit(&meta->staged, data, error));
    meta->published = true;
    return CHL_OK;
}

static chl_status put(const chl_live_meta *self, int64_t at, const entry *item, chl_error *error) {
    return blame(self, chl_file_put_at(self->file, at, item->text, item->size, error), error);
}

/* Returns the entry's offset, or -1 if the room is used up. */
static int64_t take_room(room *list, const entry *item) {
    const int64_t at = list->at + page_skip(list->at, item);
    list->at = at + (int64_t)item->size;
    return list->at <= list->end ? at : -1;
}

static chl_status extend(chl_live_meta *self, int64_t index, int64_t end, chl_error *error) {
    chl_note *note = &self->notes[index];
    note->count = chl_max(note->count, end - note->first);
    const entry item = note_entry(self, index, false);
    return put(self, self->offsets[index], &item, error);
}

static chl_status insert(chl_live_meta *self, chl_note note, chl_error *error) {
    int64_t index = self->count++;
    for (; index > 0 && self->notes[index - 1].first > note.first; index--)
        self->notes[index] = self->notes[index - 1];
    self->notes[index] = note;
    const entry annotation = note_entry(self, index, true), capture = capture_entry(self, &note);
    const int64_t annotation_at = take_room(&self->annotations, &annotation);
    const int64_t capture_at = take_room(&self->captures, &capture);
    if (index + 1 < self->count || annotation_at < 0 || capture_at < 0)
        return rewrite(self, true, error);
    self->offsets[index] = (int32_t)annotation_at;
    CHL_TRY(put(self, annotation_at, &annotation, error));
    return put(self, capture_at, &capture, error);
}

chl_status chl_live_meta_note(chl_live_meta *meta, chl_note note, chl_error *error) {
    const int64_t end = note.first + note.count;
    const int64_t oldest = note.kind <= CHL_NOTE_GAP ? meta->count - LOOK_BACK : meta->count;
    for (int64_t i = meta->count - 1; i >= 0 && i >= oldest; i--) {
        const chl_note *earlier = &meta->notes[i];
        if (earlier->kind == note.kind && earlier->channel == note.channel &&
            earlier->first + earlier->count == note.first)
            return extend(meta, i, end, error);
    }
    if (meta->count < CHL_MAX_NOTES - 1)
        return insert(meta, note, error);
    if (note.kind == CHL_NOTE_GAIN)
        return chl_fail(error, CHL_FAILED,
                        "%.400s: a recording holds at most %d losses and changes of gain",
                        meta->path, CHL_MAX_NOTES - 1);
    if (meta->count == CHL_MAX_NOTES)
        return extend(meta, CHL_MAX_NOTES - 1, end, error);
    const int64_t first = chl_max(note.first, meta->notes[meta->count - 1].first);
    return insert(meta, (chl_note){CHL_NOTE_GAP, -1, first, chl_max(end - first, 1), 0}, error);
}

chl_status chl_live_meta_trail(chl_live_meta *meta, int64_t bytes, chl_error *error) {
    meta->trailing_bytes = bytes;
    const entry item = trail_entry(meta);
    return put(meta, (int64_t)strlen(opening), &item, error);
}

chl_status chl_live_meta_finish(chl_live_meta *meta, const json_t *document, int64_t samples,
                                chl_error *error) {
    if (document)
        CHL_TRY(take_document(meta, document, error));
    meta->count = chl_notes_cut(meta->notes, meta->count, samples);
    if (rewrite(meta, false, NULL) == CHL_OK)
        return CHL_OK;
    /* There is no room for a second file, but the white space makes the first long enough. */
    chl_atomic_file_close(&meta->staged);
    int64_t size;
    CHL_TRY(blame(meta, print(meta, meta->file, false, &size, error), error));
    return blame(meta, chl_file_resize(meta->file, size, error), error);
}

const chl_note *chl_live_meta_notes(const chl_live_meta *meta, int64_t *count) {
    *count = meta->count;
    return meta->notes;
}

void chl_live_meta_close(chl_live_meta *meta) {
    if (!meta)
        return;
    chl_atomic_file_close(&meta->staged);
    chl_file_close(&meta->file);
    chl_free(meta->global);
    chl_free(meta->capture);
    chl_free(meta);
}
