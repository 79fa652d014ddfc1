#include "jobs/send_relay.h"

#include "core/report.h"

#include <sched.h>

/* A turn takes about as long as waking a thread does, so a thread watches for a few turns' time
 * before it sleeps. */
#define WATCH_S 300e-6

static void await(chl_relay *self, atomic_int *turn, int runner) {
    if (*turn == runner)
        return;
    const double end_s = chl_now_s() + WATCH_S;
    while (chl_now_s() < end_s) {
        if (*turn == runner)
            return;
        sched_yield();
    }
    pthread_mutex_lock(&self->lock);
    self->sleepers++;
    while (*turn != runner)
        pthread_cond_wait(&self->woken, &self->lock);
    self->sleepers--;
    pthread_mutex_unlock(&self->lock);
}

static void hand_to(chl_relay *self, atomic_int *turn, int runner) {
    *turn = runner;
    if (!self->sleepers)
        return;
    pthread_mutex_lock(&self->lock);
    pthread_cond_broadcast(&self->woken);
    pthread_mutex_unlock(&self->lock);
}

/* Returns whether more may follow. */
static bool take_step(chl_relay *self, chl_relay_step *step, int runner) {
    bool more = true;
    if (self->halted)
        return false;
    self->statuses[runner] = step(self->user, runner, &more, &self->errors[runner]);
    if (self->statuses[runner] != CHL_OK)
        self->halted = true;
    return more && !self->halted;
}

static void deliver(chl_relay *self, int runner) {
    await(self, &self->delivering, runner);
    if (!take_step(self, self->deliver, runner))
        self->halted = true;
}

static void *run_second(void *relay) {
    chl_relay *self = relay;
    for (;;) {
        await(self, &self->filling, 1);
        if (self->closing)
            return NULL;
        self->more = take_step(self, self->fill, 1);
        hand_to(self, &self->filling, 0);
        deliver(self, 1);
        hand_to(self, &self->delivering, 0);
    }
}

void chl_relay_share(chl_relay *self) {
    self->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->woken = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    self->shared = pthread_create(&self->thread, NULL, run_second, self) == 0;
}

chl_status chl_relay_run(chl_relay *self, chl_error *error) {
    do {
        self->more = take_step(self, self->fill, 0);
        const bool passed = self->more && self->shared;
        if (passed)
            hand_to(self, &self->filling, 1);
        deliver(self, 0);
        if (passed) {
            hand_to(self, &self->delivering, 1);
            await(self, &self->filling, 0);
        }
    } while (self->more);
    await(self, &self->delivering, 0);
    for (int runner = 0; runner < CHL_RUNNERS; runner++)
        if (self->statuses[runner] != CHL_OK)
            return chl_fail(error, self->statuses[runner], "%s", self->errors[runner].message);
    return CHL_OK;
}

void chl_relay_close(chl_relay *self) {
    if (!self->shared)
        return;
    self->closing = true;
    hand_to(self, &self->filling, 1);
    pthread_join(self->thread, NULL);
}
