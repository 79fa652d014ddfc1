/* Jobs: what the command's subcommands do, by name, with a JSON result. */
#ifndef CHIRPLINE_JOB_H
#define CHIRPLINE_JOB_H

#include "chirpline/options.h"

/* Hears about a running job. Any function may be NULL. They may be called from any thread; only
 * `stopping` is ever called while another is. */
typedef struct chl_observer {
    void (*warning)(void *user, const char *text);
    void (*progress)(void *user, double fraction);
    void *user;
    /* Asked often by a job that streams, which ends cleanly once this is not 0. */
    int (*stopping)(void *user);
    /* News that is no warning, such as that a job is now listening. */
    void (*notice)(void *user, const char *text);
} chl_observer;

/* Runs the job `name`. On CHL_OK and CHL_UNMET, `*json` is the summary that --json prints;
 * release it with chl_job_free. Otherwise it is NULL. `observer` and `json` may be NULL. */
CHL_API chl_status chl_job_run(const char *name, const chl_options *options,
                               const chl_observer *observer, char **json, chl_error *error);

CHL_API void chl_job_free(char *json);

#endif
