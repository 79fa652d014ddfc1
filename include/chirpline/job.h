/* Jobs: what the command's subcommands do, by name, with a JSON result. */
#ifndef CHIRPLINE_JOB_H
#define CHIRPLINE_JOB_H

#include "chirpline/options.h"

/* Hears about a running job. Any function may be NULL. They may be called from any thread; the
 * first two are never called at once. */
typedef struct chl_observer {
    void (*warning)(void *user, const char *text);
    void (*progress)(void *user, double fraction);
    void *user;
    /* Asked after each frame of an endless job, which ends cleanly once this is not 0. */
    int (*stopping)(void *user);
} chl_observer;

/* Runs the job `name`. On CHL_OK and CHL_UNMET, `*json` is the summary that --json prints;
 * release it with chl_job_free. Otherwise it is NULL. `observer` and `json` may be NULL. */
CHL_API chl_status chl_job_run(const char *name, const chl_options *options,
                               const chl_observer *observer, char **json, chl_error *error);

CHL_API void chl_job_free(char *json);

#endif
