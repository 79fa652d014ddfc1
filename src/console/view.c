#include "console/view.h"

#include "core/memory.h"

static const chl_view_kind *const kinds[] = {
    &chl_map_view,         &chl_points_view,  &chl_tracks_view, &chl_strip_view,
    &chl_spectrogram_view, &chl_picture_view, &chl_verdict_view};

const chl_view_kind *chl_view_kind_for(const chl_port *port) {
    for (size_t i = 0; i < CHL_COUNT(kinds); i++)
        if (kinds[i]->accepts(port))
            return kinds[i];
    return NULL;
}

static chl_status open_view(chl_tap *tap, const chl_port *port, chl_error *error) {
    chl_view *view = (chl_view *)tap;
    view->state = view->kind->create(port, error);
    return view->state ? CHL_OK : CHL_FAILED;
}

static void take(chl_tap *tap, const chl_context *context, const chl_frame *frame) {
    (void)context;
    chl_view *view = (chl_view *)tap;
    pthread_mutex_lock(&view->lock);
    view->revision = view->kind->take(view->state, frame);
    pthread_mutex_unlock(&view->lock);
}

void chl_view_init(chl_view *view, const chl_view_kind *kind) {
    *view = (chl_view){{open_view, take}, .kind = kind};
    pthread_mutex_init(&view->lock, NULL);
}

bool chl_view_read(chl_view *view, int64_t after, json_t **document) {
    pthread_mutex_lock(&view->lock);
    const json_int_t revision = view->revision;
    *document = revision > after ? view->kind->read(view->state, after) : NULL;
    pthread_mutex_unlock(&view->lock);
    json_object_update_new(*document,
                           json_pack("{s:s, s:I}", "kind", view->kind->name, "revision", revision));
    return revision > after;
}

void chl_view_close(chl_view *view) {
    pthread_mutex_destroy(&view->lock);
    chl_free(view->state);
}
