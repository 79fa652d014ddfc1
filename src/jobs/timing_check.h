/* Profiling pipelines and judging their deadlines, for `timing check`, `timing plan` and admission.
 *
 *   timing_check.c         the steps, and the job
 *   timing_check_ranks.c   a pipeline over ranks
 *   timing_check_result.c  the verdict as JSON
 *   timing_check_words.c   its reasons, advice and assumptions */
#ifndef CHL_JOBS_TIMING_CHECK_H
#define CHL_JOBS_TIMING_CHECK_H

#include "jobs/profile.h"
#include "timing/verdict.h"

/* A figure that is not stated is NAN. */
typedef struct chl_link_settings {
    double link_latency_s, link_bytes_per_s;
    int64_t ranks_per_host;
} chl_link_settings;

extern const chl_option chl_link_options[];

typedef struct chl_check_settings {
    const char *profile, *save_profile;
    double margin, stall_s;
    chl_link_settings link; /* needed only over ranks */
} chl_check_settings;

/* All but `link`. A job that takes them takes chl_profile_options too. */
extern const chl_option chl_check_options[];

/* Loads the profile that `options` name, or else measures and observes the ensemble. Destroy it
 * even if this fails. */
chl_status chl_timing_profile(const chl_ensemble *ensemble, const chl_options *options,
                              chl_report *report, chl_profile **profile, chl_error *error);

/* From the profile's figures alone. `ensemble` may be NULL, as for chl_profile_model. */
chl_status chl_timing_verdict(const chl_profile *profile, const chl_ensemble *ensemble,
                              const chl_check_settings *settings, chl_system_verdict *verdict,
                              chl_error *error);

/* Adds the verdict to `result`, as docs/timing.md describes. If a deadline can be missed, it then
 * gives CHL_UNMET and the reason. */
chl_status chl_timing_judge(const chl_profile *profile, const chl_ensemble *ensemble,
                            const chl_check_settings *settings, chl_report *report, json_t *result,
                            chl_error *error);

/* The profile, and then the judgement, for pipelines that are about to run here. */
chl_status chl_timing_admit(const chl_ensemble *ensemble, const chl_options *options,
                            chl_report *report, json_t *result, chl_error *error);

/* timing_check_ranks.c */

/* Collective. Sets what `link` says of the link, and of the ranks' binding. */
chl_status chl_timing_survey_ranks(chl_machine *link, chl_error *error);

/* Gives pipelines that were opened in one process the workers that each rank would have, if up to
 * `sharers` have the same cores. */
chl_status chl_timing_fit_ranks(const chl_ensemble *ensemble, int sharers, chl_error *error);

/* Puts the stated link and hosts into a model, and refuses one that no bound would hold for. */
chl_status chl_timing_place_ranks(const chl_link_settings *settings, chl_system *system,
                                  chl_error *error);

/* timing_check_result.c */

chl_status chl_verdict_describe(const chl_system_verdict *verdict, const chl_profile *profile,
                                const chl_ensemble *ensemble, json_t *result, chl_error *error);

/* timing_check_words.c */

typedef struct chl_phrase {
    char text[400];
} chl_phrase;

/* Such as "1.25 ms". */
chl_phrase chl_phrase_time(double seconds);

/* A step's name, with its pipeline's if that is not the one of `seen_from`. */
chl_phrase chl_phrase_step(const chl_system *system, int step, int seen_from);

/* Why an end can miss its deadline or has no bound, and what might help. Both are empty if neither
 * is so. */
chl_status chl_verdict_explain(const chl_system_verdict *verdict, int end, chl_phrase *reason,
                               chl_phrase *advice, chl_error *error);

/* "stated", "measured", or "copy" for that of a copy in memory. */
const char *chl_link_origin(const chl_machine *machine, bool stated);

json_t *chl_verdict_assumptions(const chl_system *system, double margin);

#endif
