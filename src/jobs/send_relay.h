/* Lets two threads take turns, so that one fills a batch while the other delivers the one before.
 * Each delivers what it filled, which is still in its own core's cache. */
#ifndef CHL_JOBS_SEND_RELAY_H
#define CHL_JOBS_SEND_RELAY_H

#include "core/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { CHL_RUNNERS = 2 };

/* Works on the batch of `runner`, and clears `*more` if none should follow. */
typedef chl_status chl_relay_step(void *user, int runner, bool *more, chl_error *error);

/* Set the first three in a zeroed one. Neither step runs on both threads at once. */
typedef struct chl_relay {
    chl_relay_step *fill, *deliver;
    void *user;

    bool shared, more;
    atomic_int filling, delivering; /* whose turn each is; runner 0 is the caller */
    atomic_int sleepers;
    atomic_bool halted, closing;
    chl_status statuses[CHL_RUNNERS];
    chl_error errors[CHL_RUNNERS];
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t woken;
} chl_relay;

/* Starts the second thread, which takes after the caller. Without it the caller does everything. */
void chl_relay_share(chl_relay *self);

/* Fills and delivers batches, in order, until there are no more. After a failure, or once
 * delivering has cleared `more`, it does nothing further. */
chl_status chl_relay_run(chl_relay *self, chl_error *error);

void chl_relay_close(chl_relay *self);

#endif
