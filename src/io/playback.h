/* The source that plays a file as a stream, with the marks and gain that were recorded in it. */
#ifndef CHL_IO_PLAYBACK_H
#define CHL_IO_PLAYBACK_H

#include "core/operator.h"
#include "io/reader.h"

typedef struct chl_playback_config {
    chl_reader *reader;
    /* What it makes, but for the length. Its rows may each hold several of the file's, as further
     * channels: a card sends one receiver after another. */
    chl_port port;
    int64_t rows;      /* in one pass through the file */
    int64_t repeat;    /* how many passes; 0 for no end */
    const float *gain; /* of each row, or NULL */
} chl_playback_config;

extern const chl_operator chl_playback_operator;

#endif
