#include "jobs/registry.h"

#include "core/text.h"

static const chl_job *const jobs[] = {
    &chl_bench_job,          &chl_focus_job,
    &chl_info_job,           &chl_init_job,
    &chl_quality_job,        &chl_compare_job,
    &chl_simulate_job,       &chl_run_job,
    &chl_record_job,         &chl_replay_job,
    &chl_detect_job,         &chl_calibrate_job,
    &chl_score_job,          &chl_geocode_job,
    &chl_convert_job,        &chl_timing_check_job,
    &chl_timing_plan_job,    &chl_timing_jobs_job,
    &chl_timing_tail_job,    &chl_timing_cache_job,
    &chl_timing_tasks_job,   &chl_energy_measure_job,
    &chl_energy_predict_job, &chl_energy_calibrate_job,
    &chl_energy_clocks_job,  &chl_infer_job,
    &chl_prune_job,
};

chl_status chl_registry_job(const char *name, const chl_job **job, chl_error *error) {
    char known[512] = "";
    for (size_t i = 0; i < CHL_COUNT(jobs); i++) {
        *job = jobs[i];
        if (chl_text_same_name(name, jobs[i]->name))
            return CHL_OK;
        chl_text_append(known, sizeof known, "%s%s", i ? ", " : "", jobs[i]->name);
    }
    return chl_fail(error, CHL_INVALID, "no job is called \"%.80s\"; there are %s", name, known);
}
