#include "jobs/send_pacer.h"

#include "core/report.h"

#include <math.h>
#include <sys/prctl.h>
#include <time.h>

#define UNDERRUN_S 1e-3
#define LONGEST_SLEEP_S 0.02 /* between looks at whether the run is stopping */
#define SHORTEST_SLEEP_S 10e-6

/* After a delay, packets go twice as fast as the stream. A fast stream's receiver has less to
 * spare, so the extra is at most the larger of a rate and a fraction. */
#define CATCH_UP 2.0
#define EXTRA_BYTES_PER_S 250e6
#define EXTRA_FRACTION 0.15

/* Since sleeps overshoot, a little may go at once: the larger of these, which a receiver's buffer
 * holds. */
#define BURST_S 250e-6
#define BURST_BYTES 32768.0

/* When something else keeps the time, its clock may run faster than ours, and its frames may come
 * in bunches. So each frame is given a little less than its duration, and less again for as long as
 * the next is found waiting. That shows as a shorter idle time than any wake-up takes. */
#define USUAL_SHARE 0.98
#define SHARE_STEP 0.08
#define IDLE_S 15e-6

void chl_pacer_begin(chl_pacer *self, double time_s, double duration_s) {
    const double now_s = chl_now_s();
    if (!self->started) {
        prctl(PR_SET_TIMERSLACK, 1000UL); /* nanoseconds; the thread is the stage's own */
        self->zero_s = now_s - time_s;
        self->end_s = now_s;
        self->started = true;
    }
    if (self->leads) {
        self->start_s = self->zero_s + time_s;
        self->share = 1;
    } else {
        self->start_s = now_s;
        self->share = now_s - self->left_s > IDLE_S ? USUAL_SHARE
                                                    : fmax(self->share - SHARE_STEP, 1 / CATCH_UP);
    }
    /* Lateness from before this frame was asked for is no fault of the frame's. */
    const double wanted_s = fmax(self->leads ? self->start_s : self->end_s, self->left_s);
    self->underruns += now_s > wanted_s + UNDERRUN_S;
    /* Frames that were hurried leave time in hand, but drift must not add up. */
    self->end_s = fmin(fmax(self->end_s, now_s), now_s + 8 * duration_s) + duration_s;
}

void chl_pacer_wait(chl_pacer *self, double offset_s, double duration_s, size_t bytes) {
    const double due_s = self->start_s + self->share * offset_s;
    const double extra = fmax(EXTRA_BYTES_PER_S * duration_s / (double)bytes, EXTRA_FRACTION);
    double now_s, cost_s = duration_s / fmin(1 + extra, CATCH_UP);
    bool stopping;
    for (;;) {
        /* A run that is stopping still sends what it has, but need not take its time. */
        stopping = chl_context_stopping(self->context);
        now_s = chl_now_s();
        const double left_s = fmax(stopping ? 0 : due_s, self->free_s) - now_s;
        if (left_s < SHORTEST_SLEEP_S || (stopping && left_s > LONGEST_SLEEP_S))
            break;
        nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * fmin(left_s, LONGEST_SLEEP_S))}, NULL);
    }
    if (stopping) {
        cost_s = fmin(cost_s, (double)bytes / CHL_GENTLE_RATE);
        self->free_s = fmin(self->free_s, now_s + SHORTEST_SLEEP_S);
    } else {
        chl_histogram_add(&self->errors, fabs(now_s - due_s));
    }
    const double burst_s = fmax(BURST_S, cost_s * BURST_BYTES / (double)bytes);
    self->free_s = fmax(self->free_s, now_s - burst_s) + cost_s;
}

void chl_pacer_end(chl_pacer *self) {
    self->left_s = chl_now_s();
}
