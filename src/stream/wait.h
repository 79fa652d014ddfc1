/* Waiting on a semaphore. */
#ifndef CHL_STREAM_WAIT_H
#define CHL_STREAM_WAIT_H

#include <semaphore.h>

/* Unlike sem_wait, it goes on waiting when a signal comes. */
static inline void chl_semaphore_wait(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

#endif
