/* A profile: what a machine and the steps of some pipelines were measured to take. */
#ifndef CHL_JOBS_PROFILE_H
#define CHL_JOBS_PROFILE_H

#include "jobs/ensemble.h"

/* Version 2 adds ranks, 3 energy and 4 monitors. A file has the lowest that can hold it. */
#define CHL_PROFILE_VERSION 4

typedef struct chl_profile chl_profile;

/* How much to measure, for any job that profiles. */
extern const chl_option chl_profile_options[];

/* One that has nothing yet. */
chl_status chl_profile_create(chl_profile **profile, chl_error *error);

/* Measures the machine, if the profile lacks it, and each step that it lacks as that is placed now:
 * with its device, workers, SMs and batch. Nothing outside is changed. `options` has
 * chl_profile_options. */
chl_status chl_profile_measure(chl_profile *profile, const chl_ensemble *ensemble,
                               const chl_options *options, chl_report *report, chl_error *error);

/* Runs the pipelines together and paced, as they are placed, and keeps the latencies that it saw
 * and by how much each step was slowed. Nothing outside is changed. */
chl_status chl_profile_observe(chl_profile *profile, const chl_ensemble *ensemble,
                               const chl_options *options, chl_report *report, chl_error *error);

/* Collective. Sets the link's figures in `link`: the worst from rank 0 to any other, or on one rank
 * those of a copy in memory. */
chl_status chl_profile_measure_link(chl_machine *link, chl_error *error);

/* Gives it the link's figures and `ranks_bound` of `link`, unless it has a link. */
void chl_profile_set_link(chl_profile *profile, const chl_machine *link);

const chl_machine *chl_profile_machine(const chl_profile *profile);

/* Fills `system` with the ensemble's outline, the machine, and each step's cost: the longest that
 * was measured, times its slowdown beside other work, without a margin. A step that the profile has
 * no safe figure for, as it is configured and placed, is CHL_INVALID. With no `ensemble`, it gives
 * the one that was last measured. */
chl_status chl_profile_model(const chl_profile *profile, const chl_ensemble *ensemble,
                             chl_system *system, chl_error *error);

/* What was measured of step `step` of such a model, or NULL. The caller owns it:
 *   slowdown    the factor that its cost includes
 *   service_s   of its work alone: a distribution
 *   latency_s   at a timed step, if this very ensemble was observed: a distribution
 * A distribution has count, mean, p50, p90, p99, p999, max and `histogram`, a list of
 * [top of a bucket, count]. */
json_t *chl_profile_evidence(const chl_profile *profile, const chl_ensemble *ensemble,
                             const chl_system *system, int step);

/* Where and how it was made: cpu, gpu, frames, rounds, and `caveats`, a list of sentences. */
json_t *chl_profile_origin(const chl_profile *profile);

chl_status chl_profile_save(const chl_profile *profile, const char *path, chl_error *error);

/* Destroy the profile even if this fails. */
chl_status chl_profile_load(const char *path, chl_profile **profile, chl_error *error);

/* Accepts NULL. */
void chl_profile_destroy(chl_profile *profile);

#endif
