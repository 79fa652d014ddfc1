/* The 99.9% latency of a network whose median is known, from the runs of others like it. */
#ifndef CHL_NN_PRUNE_TAIL_H
#define CHL_NN_PRUNE_TAIL_H

#include <stdint.h>

enum {
    CHL_PRUNE_LEAST_RUNS = 15, /* of one measurement */
    CHL_PRUNE_MAX_RUNS = 100000,
    CHL_PRUNE_MAX_MEASUREMENTS = 4, /* in one tail */
    CHL_PRUNE_LONGEST = 640,        /* runs that are kept of each: over 0.15% of all */
};

typedef struct chl_prune_latency {
    int64_t runs;
    double median_s, p999_s;
    double reference_s; /* the original's median, in runs between these */
    /* Without the machine's stalls: */
    double steady_s; /* the 99.9% latency */
    int64_t steady_runs;
    double longest_s[CHL_PRUNE_LONGEST]; /* of those runs, in falling order */
} chl_prune_latency;

/* Sets all but `reference_s`, from times in the order of their runs. It overwrites those. */
void chl_prune_summarise(double *times_s, int64_t runs, chl_prune_latency *latency);

/* Starts as zeros. */
typedef struct chl_prune_tail {
    double added_s, added_share; /* to the median; one of them is 0 */
    int count;
    chl_prune_latency seen[CHL_PRUNE_MAX_MEASUREMENTS];
} chl_prune_tail;

void chl_prune_tail_add(chl_prune_tail *tail, const chl_prune_latency *latency);

/* Each is the other's inverse. */
double chl_prune_tail_p999_s(const chl_prune_tail *tail, double median_s);
double chl_prune_tail_median_s(const chl_prune_tail *tail, double p999_s);

#endif
