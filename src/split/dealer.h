/* Each rank has a dealer. The first rank's keeps the deal, and answers its own hands directly; the
 * others pass their hands' words on to it. One lock guards a dealer and its hands. */
#ifndef CHL_SPLIT_DEALER_H
#define CHL_SPLIT_DEALER_H

#include "split/store.h"

#include <pthread.h>
#include <stdatomic.h>

typedef enum chl_word_kind {
    /* To the first rank: */
    CHL_WORD_ASK,
    CHL_WORD_FINISHED,
    CHL_WORD_DROPPED,
    CHL_WORD_LEFT,
    CHL_WORD_BYE, /* a rank's last, in answer to OVER */
    /* From it: */
    CHL_WORD_GIVEN,
    CHL_WORD_OVERTAKEN,
    CHL_WORD_OVER,
} chl_word_kind;

typedef struct chl_word {
    chl_word_kind kind;
    int hand; /* among those of all ranks */
    int64_t piece, tally;
} chl_word;

/* A piece that a hand holds. */
typedef struct chl_held {
    int64_t piece;
    int64_t rows; /* that have been put */
    chl_store_sums sums;
} chl_held;

typedef struct chl_dealer chl_dealer;

struct chl_hand {
    chl_dealer *dealer;
    chl_device device;
    chl_context writers; /* the threads that store what it puts */
    chl_report *report;
    pthread_t thread;
    int index;
    bool asking;
    int64_t given;               /* the answer, until it is taken; else -1 */
    chl_held held[CHL_MAX_HELD]; /* oldest first */
    int held_count;
    bool overlaps;      /* it has asked for a piece while holding one */
    int64_t next_owned; /* where owners are fixed */
};

struct chl_dealer {
    const chl_split *split;
    chl_store store;
    /* A mapped store gets piece n under lock n, modulo their number. */
    pthread_mutex_t writing[64];
    pthread_mutex_t lock;
    pthread_cond_t answered; /* for the hands */
    pthread_cond_t stirred;  /* for chl_dealer_serve */
    chl_hand *hands;         /* this rank's */
    int hand_count, first_hand;
    atomic_bool *overtaken; /* for each piece */
    atomic_bool over;       /* all pieces are in, or the job has failed */
    chl_status status;
    chl_error error;
    double active_s; /* when a word last came or went */
    chl_deal deal;   /* other ranks use only what was done at the start */
    int *rank_of;    /* for each hand */
    /* On the first rank: */
    bool *waits; /* for each hand: for a piece */
    int waiting, left_hands, byes;
};

void chl_dealer_init(chl_dealer *self, const chl_split *split);

/* Frees all its arrays, but leaves the store to the caller. */
void chl_dealer_destroy(chl_dealer *self);

/* These two need the lock. A word that cannot be sent fails the job. */
void chl_dealer_say(chl_dealer *self, chl_word word);
void chl_dealer_fail(chl_dealer *self, chl_status status, const chl_error *error);

/* Waits, with the lock, for a signal or for that long. */
void chl_dealer_wait(chl_dealer *self, pthread_cond_t *condition, double time_s);

/* Carries words until the job is over, and reports its progress. */
typedef void chl_dealer_progress(void *user, double fraction);
void chl_dealer_serve(chl_dealer *self, chl_dealer_progress *progress, void *user);

/* A hand's thread. */
void *chl_hand_run(void *hand);

#endif
