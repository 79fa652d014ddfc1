/* How a job's time goes with its ranks and its size: the laws of Amdahl, Gustafson, and Sun and Ni,
 * with overhead. All three are one formula, read along different lines. For n ranks and work w:
 *
 *   T(n, w) = serial + parallel w / m + per_rank (m - 1) + exchange w (m - 1) / m^2
 *             + shared w (m - 1) / m
 *
 * Here m is how many ranks are busy on average, which is n if the pieces divide evenly. An idle
 * rank gets in nobody's way. With w = w1 G(n), Amdahl's law has G = 1, Gustafson's has G = n, and
 * Sun and Ni's has the G that fills the memory of n ranks. */
#ifndef CHL_TIMING_SCALING_H
#define CHL_TIMING_SCALING_H

#include "core/error.h"

#include <stdbool.h>
#include <stddef.h>

/* In the order in which a fit takes them up, as it gets more runs. */
typedef enum chl_scaling_term {
    CHL_TERM_SERIAL,   /* s */
    CHL_TERM_PARALLEL, /* s for a unit of work */
    CHL_TERM_PER_RANK, /* s for each busy rank after the first */
    CHL_TERM_EXCHANGE, /* s for a unit of work that a rank hands to others, as in a corner turn */
    CHL_TERM_SHARED,   /* s for a unit of work at what ranks use in turn, such as one file */
    CHL_SCALING_TERMS,
} chl_scaling_term;

typedef struct chl_scaling_model {
    double terms[CHL_SCALING_TERMS]; /* none is negative */
    int tried;                       /* how many of them the runs could decide; the rest are 0 */
} chl_scaling_model;

typedef struct chl_scaling_run {
    double ranks, work;
    double pieces; /* equal ones, which cannot be split; 0 if the work divides evenly */
    double time_s;
} chl_scaling_run;

/* The share of the work that the busiest rank has. */
double chl_scaling_busiest(double ranks, double pieces);

/* T for a run, whose own time is not read. */
double chl_scaling_time_s(const chl_scaling_model *model, const chl_scaling_run *run);

/* T(1, w) / T(n, w): how many times as fast as one process the run is, on its own work. */
double chl_scaling_speedup(const chl_scaling_model *model, const chl_scaling_run *run);

/* The f of the laws: the serial part of one process's time for `work`. */
double chl_scaling_serial_fraction(const chl_scaling_model *model, double work);

/* Minimises the sum of squared relative errors over the first `terms` terms, or as many as there
 * are different runs. Returns false unless they have two rank counts, and two amounts of work for
 * the busiest rank. All times are positive. */
bool chl_scaling_fit(const chl_scaling_run *runs, size_t count, int terms,
                     chl_scaling_model *model);

/* Rates are infinite where they set no limit. */
typedef struct chl_cluster {
    double nodes, ranks_per_node;
    double work_per_s;       /* of one rank */
    double link_bytes_per_s; /* of each node, each way */
    double disk_bytes_per_s; /* of the file system that they share, in all */
    double latency_s;
} chl_cluster;

/* What a job moves. */
typedef struct chl_scaling_job {
    double work, pieces;
    double file_bytes;     /* read or written by one rank each */
    double common_bytes;   /* read by every node */
    double exchange_bytes; /* dealt from all ranks to all. Then no transfer overlaps computing. */
} chl_scaling_job;

typedef enum chl_resource {
    CHL_RESOURCE_COMPUTE,
    CHL_RESOURCE_DISK,
    CHL_RESOURCE_LINK,
    CHL_RESOURCE_LATENCY,
    CHL_RESOURCE_SERIAL,
    CHL_RESOURCE_OVERHEAD,
    CHL_RESOURCES,
} chl_resource;

typedef struct chl_forecast {
    double time_s;
    double needs_s[CHL_RESOURCES]; /* what each would take alone */
    chl_resource limit;            /* the one that takes longest */
} chl_forecast;

chl_forecast chl_scaling_predict(const chl_scaling_model *model, const chl_scaling_job *job,
                                 const chl_cluster *cluster);

#endif
