#include "io/mat5_stream.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "io/file.h"

static void *allocate(void *context, unsigned count, unsigned item_bytes) {
    (void)context;
    return chl_alloc(count, item_bytes, NULL);
}

static void release(void *context, void *memory) {
    (void)context;
    chl_free(memory);
}

chl_status chl_mat5_stream_begin(chl_mat5_stream *stream, int64_t start, int64_t end,
                                 bool compressed, chl_error *error) {
    chl_mat5_stream_release(stream);
    stream->compressed = compressed;
    stream->position = compressed ? 0 : start;
    stream->next = start;
    stream->end = end;
    stream->ended = false;
    stream->inflater = (z_stream){.zalloc = allocate, .zfree = release};
    stream->started = compressed && inflateInit(&stream->inflater) == Z_OK;
    return compressed && !stream->started ? chl_fail(error, CHL_FAILED, "out of memory") : CHL_OK;
}

/* Fills `bytes`, unless the element ends first; `avail_out` then says by how much. */
static chl_status inflate_some(chl_mat5_stream *self, void *bytes, size_t size, chl_error *error) {
    z_stream *inflater = &self->inflater;
    inflater->next_out = bytes;
    inflater->avail_out = (unsigned)size;
    while (inflater->avail_out && !self->ended) {
        if (!inflater->avail_in) {
            inflater->next_in = self->packed;
            inflater->avail_in = (unsigned)chl_min(sizeof self->packed, self->end - self->next);
            CHL_TRY(
                chl_file_read_at(self->file, self->next, self->packed, inflater->avail_in, error));
            self->next += inflater->avail_in;
        }
        const int result = inflate(inflater, Z_NO_FLUSH);
        self->ended = result == Z_STREAM_END;
        if (result == Z_MEM_ERROR)
            return chl_fail(error, CHL_FAILED, "out of memory");
        if (result != Z_OK && !self->ended)
            return chl_fail(error, CHL_INVALID, "corrupt: a compressed variable is damaged (%s)",
                            inflater->msg ? inflater->msg : "it stops short");
    }
    return CHL_OK;
}

chl_status chl_mat5_stream_read(chl_mat5_stream *stream, void *bytes, size_t size,
                                chl_error *error) {
    const int64_t position = stream->position;
    stream->position += (int64_t)size;
    if (!stream->compressed)
        return chl_file_read_at(stream->file, position, bytes, size, error);
    CHL_TRY(inflate_some(stream, bytes, size, error));
    if (stream->inflater.avail_out)
        return chl_fail(error, CHL_INVALID,
                        "corrupt: a compressed variable is shorter than its header says");
    return CHL_OK;
}

chl_status chl_mat5_stream_advance(chl_mat5_stream *stream, int64_t position, int copy,
                                   chl_error *error) {
    if (!stream->compressed && copy < 0)
        stream->position = position;
    for (int64_t done = 0; stream->position < position;) {
        const size_t size = (size_t)chl_min(sizeof stream->buffer, position - stream->position);
        CHL_TRY(chl_mat5_stream_read(stream, stream->buffer, size, error));
        if (copy >= 0)
            CHL_TRY(chl_scratch_write_at(copy, done, stream->buffer, size, error));
        done += (int64_t)size;
    }
    return CHL_OK;
}

chl_status chl_mat5_stream_verify(chl_mat5_stream *stream, chl_error *error) {
    while (stream->compressed && !stream->ended)
        CHL_TRY(inflate_some(stream, stream->buffer, sizeof stream->buffer, error));
    return CHL_OK;
}

void chl_mat5_stream_release(chl_mat5_stream *stream) {
    if (stream->started)
        inflateEnd(&stream->inflater);
    stream->started = false;
}
