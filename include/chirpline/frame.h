/* What flows between stages: frames, and the ports that describe them at plan time. */
#ifndef CHIRPLINE_FRAME_H
#define CHIRPLINE_FRAME_H

#include "chirpline/array.h"
#include "chirpline/status.h"

#include <stdbool.h>

/* The arrays that a frame can hold. All have the same rows. */
typedef enum chl_field {
    CHL_FIELD_SAMPLES,
    CHL_FIELD_GAIN, /* f32 [rows][1]: the amplitude factor of each pulse */
    /* i32 [rows][1]. It makes each row a list, with an item in each channel, and says how many
     * items were found. Those beyond the channels are lost, and the summary counts them. */
    CHL_FIELD_COUNT,
    CHL_FIELD_EGO,   /* f64 [rows][1][...]: a chl_ego of chirpline/lists.h for each row */
    CHL_FIELD_SHOT,  /* f64 [rows][1][...]: a chl_shot of chirpline/shot.h for each pulse */
    CHL_FIELD_SIGHT, /* the library's own, on profiles that are ready for backprojection */
    CHL_FIELDS = 8   /* the others are reserved */
} chl_field;

/* What a port's rows are. From CHL_CONTENT_MAP on, a row stands for one of the radar's frames, and
 * has the time of its middle. Velocities rise with the index, and zero is at index bins / 2. */
typedef enum chl_content {
    CHL_CONTENT_SAMPLES,     /* echoes, range profiles, an image, or anything else */
    CHL_CONTENT_MAP,         /* f32 power, [row][map and Doppler bin][range bin] */
    CHL_CONTENT_CUBE,        /* cf32, [row][Doppler bin and channel][range bin] */
    CHL_CONTENT_SPECTROGRAM, /* f32 power, [row][1][Doppler bin]; a row may be part of a frame */
    CHL_CONTENT_POINTS,      /* a list of chl_point */
    CHL_CONTENT_TRACKS,      /* a list of chl_track */
    CHL_CONTENT_PICTURE,     /* u8, [row][line from the top][pixel, and red, green and blue] */
    CHL_CONTENT_SCATTERERS,  /* a list of chl_scatterer */
    CHL_CONTENT_SIGHTINGS,   /* a list of chl_sighting */
    CHL_CONTENT_VERDICTS,    /* a list of one chl_verdict */
} chl_content;

#define CHL_ENDLESS INT64_MAX

/* A stream is a run of rows, such as pulses, cut into frames. */
typedef struct chl_port {
    /* Each field's type and shape, without data. `rows` is the capacity of one frame, and a
     * field that the port lacks is all zero. */
    chl_array fields[CHL_FIELDS];
    int64_t length;                   /* the most rows that the whole stream has, or CHL_ENDLESS */
    chl_grid grid;                    /* a time step of 0 means that the rate is not known */
    const struct chl_radar *radar;    /* what made the echoes; NULL for other data */
    const struct json_t *description; /* what a recording of them would say; may be NULL */
    chl_content content;
    /* For a list of f64, a name for each number of an item, as in "x_m|y_m". Tables leave out those
     * whose name is empty or missing. */
    const char *columns;
    const struct chl_spectrum *spectrum;     /* the Doppler transform behind it, or NULL */
    const struct chl_collection *collection; /* what a mission's file says of its pulses, or NULL */
    const struct chl_acquisition *acquisition; /* how the scene was flown, or NULL */
    const struct chl_itinerary *itinerary;     /* all its shots, ahead of their frames, or NULL */
    /* Set by the runtime: */
    int64_t batch;   /* how many of the source's frames each frame holds */
    double period_s; /* from one frame to the next, or 0 if that is not known */
    double pace_s;   /* from one row to the next, if the pipeline gives its source a period; or 0 */
    int64_t reserved[2];
} chl_port;

typedef enum chl_mark_kind {
    CHL_MARK_LOST = 1, /* zeros stand in for samples that never came */
    CHL_MARK_RESTART,  /* the sender began again here, so time is not continuous */
} chl_mark_kind;

/* Something that a source knows about some of its samples. */
typedef struct chl_mark {
    chl_mark_kind kind;
    int32_t channel;      /* -1 for all, or for several */
    int64_t first, count; /* in the stream: row * columns + column */
} chl_mark;

/* The header is always in host memory; the fields' data is where the stage runs. */
typedef struct chl_frame {
    int64_t sequence;  /* from 0; -1 for the zeros that a latest or feedback link starts with */
    int64_t first_row; /* of this frame in its stream: the first pulse, for echoes */
    double time_s;     /* of that row */
    double due_s;      /* when, on the same clock, the last sample that it needs exists */
    /* When that sample really came, on CLOCK_MONOTONIC; latency runs from here. A live source may
     * set it, and otherwise the runtime does. */
    double arrived_s;
    int64_t length;  /* of the stream, once that is known; until then CHL_ENDLESS */
    int64_t skipped; /* frames that were dropped just before this one */
    bool gap;        /* some of it is, or was made from, zeros that stand in for lost samples */
    bool end;        /* no frame follows. A stream that is stopped may end without this. */
    int32_t buffer;  /* which of a source's own buffers it is in */
    /* Only on a source's own frames, in order, and with room for the layout's max_marks: */
    chl_mark *marks;
    int64_t mark_count;
    chl_array fields[CHL_FIELDS];
    int64_t reserved[4];
} chl_frame;

/* A key of the radar that made a port's echoes, such as "prf_hz". NAN if it is not known. */
CHL_API double chl_port_radar(const chl_port *port, const char *key);

#endif
