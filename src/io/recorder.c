#include "io/recorder.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/text.h"
#include "io/file.h"
#include "io/json.h"
#include "io/output.h"
#include "io/region.h"
#include "io/sidecar.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Small enough to stay in the cache between filling and writing. */
#define BUFFER_BYTES (256 * CHL_KIB)

typedef struct names {
    enum { RAW, NPY, SIGMF } format;
    int stem_length;
    char data[PATH_MAX + 16], meta[PATH_MAX + 16];
} names;

struct chl_recorder {
    chl_atomic_file data, meta;
    chl_array whole;
    int64_t rows_done;
    bool live, multiplexed, abandoned;
    size_t held;
    _Alignas(CHL_ALIGNMENT) char buffer[BUFFER_BYTES];
};

static chl_status find_names(const char *path, bool endless, names *found, chl_error *error) {
    const int length = (int)strlen(path);
    *found = (names){RAW, length, "-", ""};
    if (chl_text_ends_with(path, ".npy")) {
        if (endless)
            return chl_fail(error, CHL_INVALID,
                            "%.400s: a .npy file cannot hold an endless stream; give the number of "
                            "pulses, or write to .sigmf-meta or -",
                            path);
        found->format = NPY;
        found->stem_length -= (int)strlen(".npy");
        snprintf(found->data, sizeof found->data, "%s", path);
        snprintf(found->meta, sizeof found->meta, "%s.json", path);
    } else if (chl_text_ends_with(path, ".sigmf-meta") || chl_text_ends_with(path, ".sigmf-data")) {
        found->format = SIGMF;
        found->stem_length -= (int)strlen(".sigmf-meta");
        snprintf(found->data, sizeof found->data, "%.*s.sigmf-data", found->stem_length, path);
        snprintf(found->meta, sizeof found->meta, "%.*s.sigmf-meta", found->stem_length, path);
    } else if (strcmp(path, "-") != 0) {
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected an output that ends in .sigmf-meta or .npy, or - for "
                        "bare samples on standard output",
                        path);
    } else if (isatty(STDOUT_FILENO)) {
        return chl_fail(error, CHL_INVALID,
                        "standard output is a terminal; redirect it, or name a file");
    }
    return CHL_OK;
}

chl_status chl_recorder_check(const char *path, bool endless, int *stem_length, chl_error *error) {
    names found;
    CHL_TRY(find_names(path, endless, &found, error));
    *stem_length = found.stem_length;
    if (found.format == RAW)
        return CHL_OK;
    CHL_TRY(chl_atomic_file_check(path, error));
    CHL_TRY(chl_atomic_file_check(found.data, error));
    return chl_atomic_file_check(found.meta, error);
}

static chl_status blame(const chl_recorder *self, chl_status status, chl_error *error) {
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", self->data.path);
    return status;
}

static chl_status describe(chl_recorder *self, const names *found, const json_t *description,
                           chl_error *error) {
    const chl_array *whole = &self->whole;
    json_t *document;
    chl_status status;
    if (found->format == SIGMF) {
        document = chl_sigmf_describe(whole, self->live, description);
        status = chl_json_write(&self->meta, found->meta, document, error);
    } else {
        document = json_pack("{s:I, s:I, s:I}", "pulses", (json_int_t)whole->rows, "channels",
                             (json_int_t)whole->channels, "samples", (json_int_t)whole->columns);
        status =
            json_object_update(document, (json_t *)description) == 0
                ? chl_sidecar_write(&self->meta, found->meta, CHL_SIDECAR_ECHOES, document, error)
                : chl_fail(error, CHL_FAILED, "%.400s: out of memory", found->meta);
    }
    json_decref(document);
    return status;
}

static chl_status begin(chl_recorder *self, const names *found, const json_t *description,
                        chl_error *error) {
    if (found->format == RAW)
        return chl_atomic_file_open(&self->data, found->data, error);
    CHL_TRY(describe(self, found, description, error));
    if (self->live) {
        /* Emptied first, so that the new metadata never describes an earlier run's samples. */
        CHL_TRY(chl_atomic_file_open_live(&self->data, found->data, error));
        return chl_atomic_file_commit(&self->meta, NULL, error);
    }
    CHL_TRY(chl_atomic_file_open(&self->data, found->data, error));
    if (found->format == NPY)
        return blame(self, chl_npy_write_header(self->data.descriptor, &self->whole, error), error);
    return CHL_OK;
}

chl_status chl_recorder_open(const char *path, const chl_array *whole, const json_t *description,
                             chl_recorder **recorder, chl_error *error) {
    *recorder = NULL;
    names found;
    CHL_TRY(find_names(path, whole->rows == CHL_ENDLESS, &found, error));
    if (!chl_type_is_complex(whole->type) || whole->channels < 1 ||
        whole->channels > CHL_TILE_SAMPLES)
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected 1 to %d channels of complex samples, found %" PRId64
                        " of %s",
                        path, CHL_TILE_SAMPLES, whole->channels, chl_type_name(whole->type));
    chl_recorder *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->whole = *whole;
    self->live = whole->rows == CHL_ENDLESS;
    self->multiplexed = found.format == SIGMF && whole->channels > 1;
    const chl_status status = begin(self, &found, description, error);
    if (status == CHL_OK)
        *recorder = self;
    else
        chl_recorder_close(self);
    return status;
}

static chl_status put(chl_recorder *self, const void *bytes, size_t size, chl_error *error) {
    if (self->abandoned)
        return CHL_OK;
    const chl_status status = chl_file_put(self->data.descriptor, bytes, size, error);
    self->abandoned = status != CHL_OK && self->live && errno == EPIPE;
    return self->abandoned ? CHL_OK : status;
}

static chl_status drain(chl_recorder *self, chl_error *error) {
    const size_t size = self->held;
    self->held = 0;
    return put(self, self->buffer, size, error);
}

/* Short rows are gathered, to spare a system call for each. */
static chl_status put_row(chl_recorder *self, const char *row, size_t size, chl_error *error) {
    if (size > BUFFER_BYTES - self->held)
        CHL_TRY(drain(self, error));
    if (size > BUFFER_BYTES / 2 && !self->held)
        return put(self, row, size, error);
    memcpy(self->buffer + self->held, row, size);
    self->held += size;
    return CHL_OK;
}

/* Inlined with a constant `bytes`, each copy is one move. */
static inline void multiplex(char *to, const char *from, const chl_array *shape, int64_t count,
                             size_t bytes) {
    const size_t channels = (size_t)shape->channels, line = (size_t)shape->columns * bytes;
    for (size_t sample = 0; sample < (size_t)count; sample++)
        for (size_t channel = 0; channel < channels; channel++)
            memcpy(to + (sample * channels + channel) * bytes,
                   from + channel * line + sample * bytes, bytes);
}

/* SigMF puts the channels of each sample side by side. */
static chl_status put_multiplexed(chl_recorder *self, const char *row, chl_error *error) {
    const chl_array *shape = &self->whole;
    const size_t bytes = chl_type_bytes(shape->type), group = bytes * (size_t)shape->channels;
    for (int64_t done = 0; done < shape->columns;) {
        if (group > BUFFER_BYTES - self->held)
            CHL_TRY(drain(self, error));
        const int64_t count =
            chl_min(shape->columns - done, (int64_t)((BUFFER_BYTES - self->held) / group));
        char *to = self->buffer + self->held;
        const char *from = row + (size_t)done * bytes;
        if (bytes == 2)
            multiplex(to, from, shape, count, 2);
        else if (bytes == 4)
            multiplex(to, from, shape, count, 4);
        else
            multiplex(to, from, shape, count, 8);
        self->held += (size_t)count * group;
        done += count;
    }
    return CHL_OK;
}

static chl_status append(chl_recorder *self, const chl_array *rows, chl_error *error) {
    const chl_array *whole = &self->whole;
    if (rows->type != whole->type || rows->channels != whole->channels ||
        rows->columns != whole->columns || rows->rows > whole->rows - self->rows_done)
        return chl_fail(error, CHL_INVALID, "the rows do not fit the array that was opened");
    for (int64_t i = 0; i < rows->rows; i++, self->rows_done++) {
        const void *row = chl_array_row(rows, i);
        if (rows->type == CHL_CF32 && chl_find_not_finite(row, rows->channels * rows->columns) >= 0)
            return chl_fail(error, CHL_INVALID,
                            "pulse %" PRId64 " has a NaN or infinity; are the echoes too strong "
                            "for float32?",
                            self->rows_done);
        CHL_TRY(self->multiplexed ? put_multiplexed(self, row, error)
                                  : put_row(self, row, chl_array_used_row_bytes(rows), error));
    }
    return drain(self, error);
}

chl_status chl_recorder_append(chl_recorder *recorder, const chl_array *rows, chl_error *error) {
    return blame(recorder, append(recorder, rows, error), error);
}

bool chl_recorder_abandoned(const chl_recorder *recorder) {
    return recorder->abandoned;
}

chl_status chl_recorder_commit(chl_recorder *recorder, chl_error *error) {
    if (!recorder->live && recorder->rows_done != recorder->whole.rows)
        return chl_fail(error, CHL_FAILED, "%.400s: expected %" PRId64 " pulses, received %" PRId64,
                        recorder->data.path, recorder->whole.rows, recorder->rows_done);
    const bool waiting = recorder->meta.open && !recorder->live;
    return chl_atomic_file_commit(&recorder->data, waiting ? &recorder->meta : NULL, error);
}

void chl_recorder_close(chl_recorder *recorder) {
    if (!recorder)
        return;
    chl_atomic_file_close(&recorder->data);
    chl_atomic_file_close(&recorder->meta);
    chl_free(recorder);
}
