/* Reads through one top-level element of a MAT v5 file, inflating it if it is compressed. */
#ifndef CHL_IO_MAT5_STREAM_H
#define CHL_IO_MAT5_STREAM_H

#include "core/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

/* Start with all zeros but for `file`. */
typedef struct chl_mat5_stream {
    int file;
    bool compressed;
    int64_t position;  /* of the next byte: in the file, or if compressed in the inflated bytes */
    int64_t next, end; /* the element's bytes in the file that the inflater has yet to get */
    z_stream inflater;
    bool started, ended;
    unsigned char packed[32768], buffer[65536];
} chl_mat5_stream;

/* Moves to the start of the bytes [start, end) of the file. */
chl_status chl_mat5_stream_begin(chl_mat5_stream *stream, int64_t start, int64_t end,
                                 bool compressed, chl_error *error);

chl_status chl_mat5_stream_read(chl_mat5_stream *stream, void *bytes, size_t size,
                                chl_error *error);

/* Goes forward to `position`, copying what it passes to the start of `copy` unless that is -1. */
chl_status chl_mat5_stream_advance(chl_mat5_stream *stream, int64_t position, int copy,
                                   chl_error *error);

/* Inflates what remains, which verifies the checksum of the whole element. */
chl_status chl_mat5_stream_verify(chl_mat5_stream *stream, chl_error *error);

void chl_mat5_stream_release(chl_mat5_stream *stream);

#endif
