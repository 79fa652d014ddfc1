/* The widths that meet a deadline, found by measuring.
 *
 *   prune_timer.c    measures the network at given widths, on a device
 *   prune_times.c    each layer's time at any widths, from those that were measured
 *   prune_tail.h     the 99.9% latency at any median
 *   prune_search.c   the best widths for those times
 *   prune_fit.c      what to measure next, and the verdict
 */
#ifndef CHL_NN_PRUNE_FIT_H
#define CHL_NN_PRUNE_FIT_H

#include "nn/engine.h"
#include "nn/prune.h"
#include "nn/prune_tail.h"

typedef struct chl_prune_probe {
    double *parts_s; /* the median of each node's layers, or 0 if it has none */
    double whole_s, reference_s;
} chl_prune_probe;

typedef struct chl_prune_timer {
    void *state;
    /* A few runs, layer by layer. `parts_s` is the caller's, and starts as zeros. */
    chl_status (*probe)(void *state, const int *widths, chl_prune_probe *probe, chl_error *error);
    /* Many runs of the whole, for about that share of the time that is left. */
    chl_status (*measure)(void *state, const int *widths, double share, chl_prune_latency *latency,
                          chl_error *error);
    /* The share that has gone of the time. */
    double (*spent)(void *state);
} chl_prune_timer;

/* It plans to be used for `limit_s` from now. Release it even if this fails. */
chl_status chl_prune_timer_create(const chl_pruning *pruning, const chl_device *device,
                                  chl_nn_precision precision, double limit_s,
                                  chl_prune_timer *timer, chl_error *error);

/* Accepts a zeroed one. */
void chl_prune_timer_release(chl_prune_timer *timer);

typedef enum chl_prune_verdict {
    CHL_PRUNE_MET,
    CHL_PRUNE_STALLED, /* the network is fast enough, but the machine stalled or slowed down */
    CHL_PRUNE_UNREACHABLE,
} chl_prune_verdict;

typedef struct chl_prune_fit {
    chl_prune_verdict verdict;
    chl_prune_latency original, measured;
    /* From before that measurement; NAN if there was no search. */
    double predicted_median_s, predicted_p999_s;
    int probes, attempts;
} chl_prune_fit;

/* Fills `widths`: with the fastest that were found, if the deadline is unreachable. Of the pruning
 * it reads only the groups and the parts. */
chl_status chl_prune_fit_deadline(const chl_pruning *pruning, const chl_prune_timer *timer,
                                  double deadline_s, chl_report *report, int *widths,
                                  chl_prune_fit *fit, chl_error *error);

/* The rest is between these files. Its times are shares of the original's, which cancels drift. */

enum { CHL_PRUNE_MAX_PROBES = 96 };

typedef struct chl_prune_times {
    const chl_pruning *pruning;
    chl_arena arena;
    struct chl_prune_table **tables; /* for each part; NULL until it has taken any time */
    double *scratch;
} chl_prune_times;

/* Start from one that has only `pruning`, and release its arena in the end. */
chl_status chl_prune_times_add(chl_prune_times *times, const int *widths,
                               const chl_prune_probe *probe, chl_error *error);

/* A part's time. It was measured at these widths, or else estimated. */
double chl_prune_time(chl_prune_times *times, int part, const int *widths, bool *measured);

/* The sum of all parts, and how many of them are estimates. */
double chl_prune_total(chl_prune_times *times, const int *widths, int *estimates);

typedef struct chl_prune_goal {
    double budget; /* for the sum of the parts */
    double doubt;  /* an estimate counts as so much more than itself */
    bool fine;     /* widths in small steps */
    bool measured; /* a result may rest on no estimate; the start must not either */
    uint64_t seed;
} chl_prune_goal;

/* The step between a group's candidate widths, which are its multiples and the full width. */
int chl_prune_step(const chl_prune_group *group, bool fine);

/* The candidate that is `steps` from a width, as far as there is one. */
int chl_prune_move(const chl_prune_group *group, bool fine, int width, int steps);

/* Improves `widths` to the most important within the budget, or else to the fastest. */
chl_status chl_prune_search(chl_prune_times *times, const chl_prune_goal *goal, int *widths,
                            chl_error *error);

#endif
