/* The models that stages have open, each with the networks that were compiled from it. A search for
 * a plan opens and plans one pipeline many times, and this makes that cheap. Any thread may call.
 */
#ifndef CHL_JOBS_INFER_SHELF_H
#define CHL_JOBS_INFER_SHELF_H

#include "nn/network.h"

typedef struct chl_shelved_model {
    chl_nn_model model;
    uint64_t checksum; /* of its file, and of weights that lie in others */
    /* The shelf's own: */
    uint64_t file[5]; /* which one it is, and when it changed */
    int users;
    struct chl_shelved_network *networks;
    struct chl_shelved_model *next;
} chl_shelved_model;

/* Reads the file, unless it is open and has not changed. `*model` stays NULL if this fails. */
chl_status chl_shelf_open(const char *path, chl_shelved_model **model, chl_error *error);

/* Accepts NULL. */
void chl_shelf_close(chl_shelved_model *model);

/* A network for up to `items` inputs of the request's shape at once: for one, unless the model's
 * first size is free and its items are independent. It lasts as long as the model. */
chl_status chl_shelf_compile(chl_shelved_model *model, const chl_network_request *request,
                             int64_t items, const chl_network **network, chl_error *error);

#endif
