/* A view keeps what the page shows of one output, reduced to a bounded size.
 *
 * To add a kind, write a view_NAME.c, list it in view.c, and give page/panels.js a panel for it. */
#ifndef CHL_CONSOLE_VIEW_H
#define CHL_CONSOLE_VIEW_H

#include "console/tap.h"

#include <jansson.h>
#include <pthread.h>

/* No two calls for one view overlap. */
typedef struct chl_view_kind {
    const char *name;
    int depth; /* of its link */
    bool (*accepts)(const chl_port *port);
    /* One block from chl_alloc, or NULL. `port` outlives it. */
    void *(*create)(const chl_port *port, chl_error *error);
    /* Allocates nothing. Returns the revision: a count that rises whenever there is more to see. */
    int64_t (*take)(void *state, const chl_frame *frame);
    /* What there is to see, for a client that has had revision `after`. */
    json_t *(*read)(const void *state, int64_t after);
} chl_view_kind;

extern const chl_view_kind chl_map_view, chl_points_view, chl_tracks_view, chl_strip_view,
    chl_spectrogram_view, chl_picture_view, chl_verdict_view;

typedef struct chl_view {
    chl_tap tap;
    const chl_view_kind *kind;
    char name[2 * CHL_MAX_NAME + 2]; /* its stage's, and the port's if that is not the first */
    chl_name source;                 /* whose frames it comes from */
    pthread_mutex_t lock;            /* never held while a client is waited for */
    void *state;
    int64_t revision; /* 0 before the first frame */
} chl_view;

/* NULL if no kind shows such an output. */
const chl_view_kind *chl_view_kind_for(const chl_port *port);

/* The caller then names it. */
void chl_view_init(chl_view *view, const chl_view_kind *kind);

/* Returns false if there is nothing since revision `after`. Otherwise `*document` is the view, or
 * NULL for lack of memory. */
bool chl_view_read(chl_view *view, int64_t after, json_t **document);

void chl_view_close(chl_view *view);

#endif
