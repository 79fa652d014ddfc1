/* Every job, by name. */
#ifndef CHL_JOBS_REGISTRY_H
#define CHL_JOBS_REGISTRY_H

#include "jobs/job.h"

extern const chl_job chl_bench_job;
extern const chl_job chl_detect_job;
extern const chl_job chl_score_job;
extern const chl_job chl_calibrate_job;
extern const chl_job chl_convert_job;
extern const chl_job chl_geocode_job;
extern const chl_job chl_prune_job;
extern const chl_job chl_focus_job;
extern const chl_job chl_infer_job;
extern const chl_job chl_info_job;
extern const chl_job chl_init_job;
extern const chl_job chl_quality_job;
extern const chl_job chl_compare_job;
extern const chl_job chl_record_job;
extern const chl_job chl_replay_job;
extern const chl_job chl_run_job;
extern const chl_job chl_simulate_job;
extern const chl_job chl_timing_check_job;
extern const chl_job chl_timing_plan_job;
extern const chl_job chl_timing_cache_job;
extern const chl_job chl_timing_tail_job;
extern const chl_job chl_timing_jobs_job;
extern const chl_job chl_timing_tasks_job;
extern const chl_job chl_energy_measure_job;
extern const chl_job chl_energy_predict_job;
extern const chl_job chl_energy_calibrate_job;
extern const chl_job chl_energy_clocks_job;

chl_status chl_registry_job(const char *name, const chl_job **job, chl_error *error);

#endif
