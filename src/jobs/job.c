#include "jobs/job.h"

#include "jobs/registry.h"

#include <stdlib.h>

chl_status chl_job_execute(const chl_job *job, const chl_options *options,
                           const chl_observer *observer, json_t **result, chl_error *error) {
    *result = NULL;
    CHL_TRY(chl_tables_check(job->tables, options, error));
    json_t *summary =
        json_pack("{s:s, s:i}", "job", job->name, "format_version", CHL_RESULT_VERSION);
    chl_report report = {observer, json_array()};
    const chl_status status = summary && report.warnings
                                  ? job->run(options, &report, summary, error)
                                  : chl_fail(error, CHL_FAILED, "out of memory");
    if (status == CHL_OK || status == CHL_UNMET) {
        json_object_set(summary, "warnings", report.warnings);
        *result = json_incref(summary);
    }
    json_decref(report.warnings);
    json_decref(summary);
    return status;
}

chl_status chl_job_run(const char *name, const chl_options *options, const chl_observer *observer,
                       char **json, chl_error *error) {
    if (json)
        *json = NULL;
    const chl_job *job;
    CHL_TRY(chl_registry_job(name ? name : "", &job, error));
    json_t *result;
    chl_status status = chl_job_execute(job, options, observer, &result, error);
    if (json && result && !(*json = json_dumps(result, JSON_INDENT(2))))
        status = chl_fail(error, CHL_FAILED, "out of memory");
    json_decref(result);
    return status;
}

void chl_job_free(char *json) {
    free(json);
}
