#include "split/dealer.h"

#include "cluster/ranks.h"
#include "core/memory.h"

#include <math.h>
#include <time.h>

enum { TAG_UP = CHL_TAG_DEALER, TAG_DOWN };

/* MPI has no way to sleep until a message comes. So a dealer looks for one after a share of the
 * time since the last, which takes well under 1% of a core that is busy computing. */
#define PAUSE_SHARE 0.25
#define SHORTEST_PAUSE_S 100e-6
#define EAGER_PAUSE_S 1e-3 /* the longest, if a hand may be waiting */
#define IDLE_PAUSE_S 5e-3

void chl_dealer_init(chl_dealer *self, const chl_split *split) {
    self->split = split;
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_mutex_init(&self->lock, NULL);
    for (size_t i = 0; i < CHL_COUNT(self->writing); i++)
        pthread_mutex_init(&self->writing[i], NULL);
    pthread_cond_init(&self->answered, &steady);
    pthread_cond_init(&self->stirred, &steady);
    pthread_condattr_destroy(&steady);
}

void chl_dealer_destroy(chl_dealer *self) {
    chl_free(self->hands);
    chl_free(self->overtaken);
    chl_free(self->deal.hands);
    chl_free(self->deal.pieces);
    chl_free(self->rank_of);
    chl_free(self->waits);
    pthread_cond_destroy(&self->answered);
    pthread_cond_destroy(&self->stirred);
    pthread_mutex_destroy(&self->lock);
    for (size_t i = 0; i < CHL_COUNT(self->writing); i++)
        pthread_mutex_destroy(&self->writing[i]);
}

static void end(chl_dealer *self) {
    self->over = true;
    pthread_cond_broadcast(&self->answered);
    pthread_cond_signal(&self->stirred);
}

/* Once all pieces are in, a hand's failure is only that of work that was cut short. But hands
 * with fixed pieces work together, and may still wait for this one. */
void chl_dealer_fail(chl_dealer *self, chl_status status, const chl_error *error) {
    if (status == CHL_OK || self->status != CHL_OK || (self->over && !self->split->fixed))
        return;
    self->error = *error;
    self->status = chl_ranks_fail(status == CHL_UNMET ? CHL_FAILED : status, error);
    end(self);
}

/* A word is small enough for MPI to take it at once. */
static void send_word(chl_dealer *self, int to, chl_word word) {
    chl_transfer transfer;
    chl_error error;
    chl_status status =
        chl_send_bytes(to, to ? TAG_DOWN : TAG_UP, &word, sizeof word, &transfer, &error);
    if (status == CHL_OK)
        status = chl_transfers_finish(&transfer, 1, &error);
    chl_dealer_fail(self, status, &error);
}

static void hear_answer(chl_dealer *self, chl_word word) {
    if (word.kind == CHL_WORD_GIVEN) {
        self->hands[word.hand - self->first_hand].given = word.piece;
        pthread_cond_broadcast(&self->answered);
    } else if (word.kind == CHL_WORD_OVERTAKEN) {
        self->overtaken[word.piece] = true;
    } else {
        send_word(self, 0, (chl_word){.kind = CHL_WORD_BYE});
        end(self);
    }
}

static void answer(chl_dealer *self, chl_word word) {
    if (self->rank_of[word.hand])
        send_word(self, self->rank_of[word.hand], word);
    else
        hear_answer(self, word);
}

static void set_waiting(chl_dealer *self, int hand, bool waits) {
    self->waiting += waits - self->waits[hand];
    self->waits[hand] = waits;
}

static void deal_round(chl_dealer *self) {
    chl_deal *deal = &self->deal;
    if (!deal->left && !self->over) {
        for (int rank = 1; rank < chl_ranks_now().count; rank++)
            send_word(self, rank, (chl_word){.kind = CHL_WORD_OVER});
        end(self);
    }
    if (self->over || !self->waiting)
        return;
    chl_deal_look(deal, chl_now_s());
    for (int hand = 0; hand < deal->hand_count; hand++) {
        const int64_t piece = self->waits[hand] ? chl_deal_give(deal, &deal->hands[hand]) : -1;
        if (piece >= 0) {
            set_waiting(self, hand, false);
            answer(self, (chl_word){CHL_WORD_GIVEN, hand, piece, 0});
        }
    }
}

static void hear_finished(chl_dealer *self, chl_word word) {
    chl_deal *deal = &self->deal;
    if (!chl_deal_finish(deal, &deal->hands[word.hand], word.piece, chl_now_s()))
        return;
    self->store.tally += word.tally;
    for (int hand = 0; deal->pieces[word.piece].holders && hand < deal->hand_count; hand++)
        if (chl_deal_place_of(&deal->hands[hand], word.piece) >= 0)
            answer(self, (chl_word){CHL_WORD_OVERTAKEN, hand, word.piece, 0});
}

static void hear_left(chl_dealer *self, int hand) {
    chl_deal_leave(&self->deal, &self->deal.hands[hand]);
    set_waiting(self, hand, false);
    if (++self->left_hands < self->deal.hand_count || !self->deal.left)
        return;
    chl_error error;
    chl_dealer_fail(self,
                    chl_fail(&error, CHL_FAILED, "every device has stopped, with %ld pieces to do",
                             (long)self->deal.left),
                    &error);
}

static void hear(chl_dealer *self, chl_word word) {
    if (word.kind == CHL_WORD_BYE)
        self->byes++;
    else if (word.kind == CHL_WORD_ASK)
        set_waiting(self, word.hand, true);
    else if (word.kind == CHL_WORD_FINISHED)
        hear_finished(self, word);
    else if (word.kind == CHL_WORD_DROPPED)
        chl_deal_drop(&self->deal, &self->deal.hands[word.hand], word.piece, chl_now_s());
    else
        hear_left(self, word.hand);
    deal_round(self);
}

void chl_dealer_say(chl_dealer *self, chl_word word) {
    if (self->over)
        return;
    if (chl_ranks_now().rank == 0) {
        hear(self, word);
        return;
    }
    send_word(self, 0, word);
    self->active_s = chl_now_s();
    if (word.kind == CHL_WORD_ASK)
        pthread_cond_signal(&self->stirred);
}

void chl_dealer_wait(chl_dealer *self, pthread_cond_t *condition, double time_s) {
    const double end_s = chl_now_s() + time_s;
    const struct timespec wake = {(time_t)end_s, (long)(1e9 * (end_s - floor(end_s)))};
    pthread_cond_timedwait(condition, &self->lock, &wake);
}

static double pause_s(const chl_dealer *self) {
    const chl_ranks ranks = chl_ranks_now();
    if (ranks.count == 1)
        return IDLE_PAUSE_S;
    bool eager = ranks.rank == 0;
    for (int hand = 0; hand < self->hand_count; hand++)
        eager |= self->hands[hand].asking && self->hands[hand].given < 0;
    return fmin(fmax(PAUSE_SHARE * (chl_now_s() - self->active_s), SHORTEST_PAUSE_S),
                eager ? EAGER_PAUSE_S : IDLE_PAUSE_S);
}

/* Every word is received, so that none is left to confuse a later job. */
static bool expects_more(const chl_dealer *self) {
    const chl_ranks ranks = chl_ranks_now();
    return self->status == CHL_OK &&
           (!self->over || (ranks.rank == 0 && self->byes < ranks.count - 1));
}

typedef struct inbox {
    chl_word word;
    chl_transfer transfer;
    bool posted;
} inbox;

/* Hears all the words that have come. */
static chl_status collect(chl_dealer *self, inbox *box, chl_error *error) {
    const bool first = chl_ranks_now().rank == 0;
    for (bool came = chl_ranks_now().count > 1; came && expects_more(self);) {
        if (!box->posted)
            CHL_TRY(chl_receive_bytes(first ? CHL_ANY_RANK : 0, first ? TAG_UP : TAG_DOWN,
                                      &box->word, sizeof box->word, &box->transfer, error));
        box->posted = true;
        CHL_TRY(chl_transfer_poll(&box->transfer, &came, error));
        if (came) {
            box->posted = false;
            self->active_s = chl_now_s();
            (first ? hear : hear_answer)(self, box->word);
        }
    }
    return chl_ranks_check(error);
}

void chl_dealer_serve(chl_dealer *self, chl_dealer_progress *progress, void *user) {
    const bool first = chl_ranks_now().rank == 0;
    const chl_array *shape = &self->split->shape;
    inbox box = {0};
    pthread_mutex_lock(&self->lock);
    self->active_s = chl_now_s();
    for (int64_t shown = -1; expects_more(self);) {
        chl_error error;
        const chl_status status = collect(self, &box, &error);
        if (status != CHL_OK && self->status == CHL_OK) {
            self->status = status;
            self->error = error;
            end(self);
        }
        if (first)
            deal_round(self); /* as time passes, a hand that is late may be overtaken */
        if (first && shown != self->deal.left) {
            shown = self->deal.left;
            const double left = self->deal.left_work / (double)(shape->rows * shape->columns);
            pthread_mutex_unlock(&self->lock);
            progress(user, 1 - left);
            pthread_mutex_lock(&self->lock);
        } else if (expects_more(self)) {
            chl_dealer_wait(self, &self->stirred, pause_s(self));
        }
    }
    pthread_mutex_unlock(&self->lock);
    if (box.posted)
        chl_transfer_cancel(&box.transfer);
}
