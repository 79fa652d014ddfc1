/* The timing check job: will these pipelines meet their deadlines? */
#include "jobs/timing_check.h"

#include "cluster/ranks.h"
#include "core/memory.h"
#include "core/text.h"
#include "io/atomic_file.h"
#include "io/file.h"
#include "jobs/pipeline_ranks.h"
#include "jobs/registry.h"
#include "jobs/timing_report.h"

#include <math.h>

const chl_option chl_check_options[] = {
    {CHL_OPTION(chl_check_settings, profile, PATH),
     "analyse a saved profile, from this machine or another, and measure nothing", "FILE.json"},
    {CHL_OPTION(chl_check_settings, save_profile, PATH), "keep what was measured", "FILE.json"},
    {CHL_OPTION(chl_check_settings, margin, REAL), "multiplies every measured time", "X",
     .fallback = "1.2", .min = 1, .max = 100},
    {CHL_OPTION(chl_check_settings, stall_s, REAL_OR_AUTO),
     "for which the host itself may stop a frame; auto is the longest that was measured", "s",
     .fallback = "auto", .min = 0, .max = 1e3},
    {0},
};

typedef struct config {
    const char *pipelines, *set, *library, *report;
} config;

static const chl_option job_options[] = {
    {CHL_OPTION(config, pipelines, LINES),
     "the pipeline files that will run together; with --profile they may be left out", "PIPELINE"},
    {CHL_OPTION(config, report, PATH), "write a page with timelines and distributions",
     "FILE.html"},
    {CHL_OPTION(config, set, LINES),
     "replace a key of a file; among several, start with its name and a dot", "STAGE.KEY=VALUE"},
    {CHL_OPTION(config, library, LINES), "a shared library with more stages; may be repeated",
     "FILE.so"},
    {0},
};

static chl_status check_output(const chl_ensemble *ensemble, const char *path, chl_error *error) {
    CHL_TRY(chl_ensemble_check_output(ensemble, path, error));
    return chl_atomic_file_check(path, error);
}

static chl_status measure(const chl_ensemble *ensemble, const chl_options *options,
                          chl_report *report, chl_profile **profile, chl_error *error) {
    CHL_TRY(chl_profile_create(profile, error));
    CHL_TRY(chl_profile_measure(*profile, ensemble, options, report, error));
    return chl_profile_observe(*profile, ensemble, options, report, error);
}

static chl_status load_profile(const chl_check_settings *settings, const chl_options *options,
                               chl_profile **profile, chl_error *error) {
    if (settings->save_profile)
        return chl_options_refuse(
            options, "save_profile", error,
            "with --profile nothing is measured, so there is nothing to save");
    return chl_profile_load(settings->profile, profile, error);
}

/* `link` is what all ranks have measured, or all zeros. */
static chl_status add_link(chl_profile *profile, const chl_ensemble *ensemble, chl_machine link,
                           chl_error *error) {
    if (!ensemble->pipelines[0]->schedule.ranks ||
        chl_profile_machine(profile)->link_bytes_per_s > 0)
        return CHL_OK;
    if (!link.link_measured)
        CHL_TRY(chl_profile_measure_link(&link, error));
    chl_profile_set_link(profile, &link);
    return CHL_OK;
}

static chl_status get_profile(const chl_ensemble *ensemble, const chl_options *options,
                              chl_machine link, chl_report *report, chl_profile **profile,
                              chl_error *error) {
    chl_check_settings settings;
    *profile = NULL;
    CHL_TRY(chl_table_bind(chl_check_options, options, &settings, error));
    if (settings.profile)
        return load_profile(&settings, options, profile, error);
    if (settings.save_profile)
        CHL_TRY(check_output(ensemble, settings.save_profile, error));
    CHL_TRY(measure(ensemble, options, report, profile, error));
    CHL_TRY(add_link(*profile, ensemble, link, error));
    return settings.save_profile ? chl_profile_save(*profile, settings.save_profile, error)
                                 : CHL_OK;
}

chl_status chl_timing_profile(const chl_ensemble *ensemble, const chl_options *options,
                              chl_report *report, chl_profile **profile, chl_error *error) {
    return get_profile(ensemble, options, (chl_machine){0}, report, profile, error);
}

chl_status chl_timing_verdict(const chl_profile *profile, const chl_ensemble *ensemble,
                              const chl_check_settings *settings, chl_system_verdict *verdict,
                              chl_error *error) {
    chl_system *measured = chl_alloc(1, sizeof *measured, error);
    if (!measured)
        return CHL_FAILED;
    chl_status status = chl_profile_model(profile, ensemble, measured, error);
    if (!isnan(settings->stall_s))
        measured->machine.stall_s = settings->stall_s;
    if (status == CHL_OK)
        status = chl_timing_place_ranks(&settings->link, measured, error);
    if (status == CHL_OK)
        status = chl_verdict_reach(measured, settings->margin, verdict, error);
    chl_free(measured);
    return status;
}

/* A bound that the trial run has broken already is no bound, unless the user speaks for the host.
 */
static void hold_to_trial(chl_system_verdict *verdict, const chl_profile *profile,
                          const chl_ensemble *ensemble, bool raise, chl_report *report) {
    const chl_system *system = verdict->systems;
    for (int i = 0; i < system->step_count; i++) {
        json_t *evidence = chl_profile_evidence(profile, ensemble, system, i);
        const double seen_s =
            json_number_value(json_object_get(json_object_get(evidence, "latency_s"), "max"));
        json_decref(evidence);
        if (!system->steps[i].timed || seen_s <= verdict->ends[i].bound_s)
            continue;
        chl_warn(report,
                 "in the trial run a frame took %s to get through %s, where the analysis "
                 "gives %s; %s",
                 chl_phrase_time(seen_s).text, chl_phrase_step(system, i, -1).text,
                 chl_phrase_time(verdict->ends[i].bound_s).text,
                 raise ? "the bound is raised to that" : "is --stall-s too low for this machine?");
        if (raise)
            chl_verdict_admit_latency(verdict, i, seen_s);
    }
}

static void warn_of_budgets(const chl_system_verdict *verdict, chl_report *report) {
    const chl_system *system = &verdict->systems[CHL_AT_WORST];
    for (int i = 0; i < system->step_count; i++) {
        const chl_system_step *step = &system->steps[i];
        const double cost_s = (step->on_gpu ? step->cost.gpu_s : step->cost.host_s) / step->batch;
        if (step->budget_s > 0 && cost_s > step->budget_s && step->criticality)
            chl_notice(report, "%s can take %s, past its budget of %s, and so raise the mode",
                       chl_phrase_step(system, i, -1).text, chl_phrase_time(cost_s).text,
                       chl_phrase_time(step->budget_s).text);
    }
}

static void warn_of_monitors(const chl_system_verdict *verdict, chl_report *report) {
    const chl_system *system = verdict->systems;
    for (int i = 0; i < system->step_count; i++)
        if (system->steps[i].checks && system->steps[i].period_s > 0 &&
            isinf(chl_verdict_detection(verdict, i).all_s))
            chl_warn(report, "the monitor %s has no time to detection, since %s",
                     chl_phrase_step(system, i, -1).text,
                     isinf(verdict->ends[i].bound_s) ? "it can fall behind"
                     : verdict->ends[i].lossy_link >= 0
                         ? "a link on the way to it can drop frames"
                         : "the latest frame of one input can be too old for its max_age_s");
}

/* The first pipeline that fails gives the message. One without a deadline only warns. */
static chl_status conclude(const chl_system_verdict *verdict, const json_t *result,
                           chl_report *report, chl_error *error) {
    const json_t *pipelines = json_object_get(result, "pipelines");
    const char *name = NULL, *reason = NULL;
    for (int i = verdict->systems->pipeline_count - 1; i >= 0; i--) {
        const json_t *pipeline = json_array_get(pipelines, (size_t)i);
        const char *why = json_string_value(json_object_get(pipeline, "reason"));
        const bool fails = json_is_false(json_object_get(pipeline, "meets"));
        if (!why || (!fails && !json_is_number(json_object_get(pipeline, "period_s"))))
            continue;
        if (verdict->meets)
            chl_warn(report, "%s may fall behind: %s", verdict->systems->pipelines[i].name, why);
        if (fails || !reason) {
            name = verdict->systems->pipelines[i].name;
            reason = why;
        }
    }
    return verdict->meets ? CHL_OK
                          : chl_fail(error, CHL_UNMET, "%s: %s", name ? name : "the pipelines",
                                     reason ? reason : "there is no bound");
}

chl_status chl_timing_judge(const chl_profile *profile, const chl_ensemble *ensemble,
                            const chl_check_settings *settings, chl_report *report, json_t *result,
                            chl_error *error) {
    chl_system_verdict *verdict = chl_alloc(1, sizeof *verdict, error);
    if (!verdict)
        return CHL_FAILED;
    chl_status status = chl_timing_verdict(profile, ensemble, settings, verdict, error);
    if (status == CHL_OK) {
        hold_to_trial(verdict, profile, ensemble, isnan(settings->stall_s), report);
        warn_of_budgets(verdict, report);
        warn_of_monitors(verdict, report);
        status = chl_verdict_describe(verdict, profile, ensemble, result, error);
    }
    if (status == CHL_OK &&
        json_object_update_new(
            result, json_pack("{s:f, s:o}", "margin", settings->margin, "assumptions",
                              chl_verdict_assumptions(verdict->systems, settings->margin))))
        status = chl_fail(error, CHL_FAILED, "out of memory");
    if (status == CHL_OK)
        status = conclude(verdict, result, report, error);
    chl_free(verdict);
    return status;
}

chl_status chl_timing_admit(const chl_ensemble *ensemble, const chl_options *options,
                            chl_report *report, json_t *result, chl_error *error) {
    chl_check_settings settings = {0};
    CHL_TRY(chl_table_bind(chl_check_options, options, &settings, error));
    chl_profile *profile;
    chl_status status = chl_timing_profile(ensemble, options, report, &profile, error);
    if (status == CHL_OK)
        status = chl_timing_judge(profile, ensemble, &settings, report, result, error);
    chl_profile_destroy(profile);
    return status;
}

/* Before anything is measured. */
static chl_status check_report(const chl_options *options, const char *path,
                               const chl_check_settings *settings, const chl_ensemble *ensemble,
                               chl_error *error) {
    const char *profile = settings->profile ? settings->profile : settings->save_profile;
    if (!chl_text_ends_with(path, ".html") && !chl_text_ends_with(path, ".htm"))
        return chl_options_refuse(options, "report", error,
                                  "expected a name that ends in .html, found \"%.80s\"", path);
    if (profile && chl_file_same(path, profile))
        return chl_options_refuse(options, "report", error, "it would replace the profile");
    return check_output(ensemble, path, error);
}

static chl_status write_report(const char *path, json_t *result, chl_error *error) {
    CHL_TRY(chl_timing_report_write(result, path, error));
    json_object_set_new(result, "report", chl_json_text(path));
    return CHL_OK;
}

typedef struct checker {
    config job;
    chl_check_settings settings;
    chl_options *options; /* with the number of ranks */
    chl_machine link;     /* what all ranks have measured together, if they have */
    int sharers;          /* of the first rank's cores, likewise */
    chl_report *report;
    chl_ensemble ensemble;
    chl_profile *profile;
} checker;

/* A saved profile says what machine the pipelines are to be placed on. */
static chl_status open_pipelines(checker *self, chl_error *error) {
    const chl_machine *machine = self->profile ? chl_profile_machine(self->profile) : NULL;
    const int64_t per_host = self->settings.link.ranks_per_host;
    CHL_TRY(chl_ensemble_open(self->job.pipelines, self->options, machine, self->report,
                              &self->ensemble, error));
    CHL_TRY(chl_timing_fit_ranks(&self->ensemble,
                                 self->sharers                     ? self->sharers
                                 : machine && machine->ranks_bound ? 1
                                 : per_host                        ? (int)per_host
                                                                   : INT32_MAX,
                                 error));
    return machine ? add_link(self->profile, &self->ensemble, self->link, error) : CHL_OK;
}

static chl_status check(checker *self, json_t *result, chl_error *error) {
    const config *job = &self->job;
    const chl_options *options = self->options;
    if (self->settings.profile)
        CHL_TRY(load_profile(&self->settings, options, &self->profile, error));
    if (job->pipelines)
        CHL_TRY(open_pipelines(self, error));
    if (job->report)
        CHL_TRY(check_report(options, job->report, &self->settings, &self->ensemble, error));
    if (!self->profile)
        CHL_TRY(
            get_profile(&self->ensemble, options, self->link, self->report, &self->profile, error));
    const chl_status status =
        chl_timing_judge(self->profile, job->pipelines ? &self->ensemble : NULL, &self->settings,
                         self->report, result, error);
    if (status != CHL_OK && status != CHL_UNMET)
        return status;
    for (const chl_option *at = chl_link_options; at->name; at++)
        if (chl_options_find(options, at->name) && !json_object_get(result, "link"))
            chl_warn(self->report, "%s has no effect, since no link crosses between ranks",
                     chl_flag_of(at->name).text);
    if (job->report)
        CHL_TRY(write_report(job->report, result, error));
    return status;
}

static chl_status read_options(checker *self, const chl_options *options, chl_error *error) {
    CHL_TRY(chl_table_bind(job_options, options, &self->job, error));
    CHL_TRY(chl_table_bind(chl_check_options, options, &self->settings, error));
    CHL_TRY(chl_table_bind(chl_link_options, options, &self->settings.link, error));
    if (!self->job.pipelines && !self->settings.profile)
        return chl_fail(error, CHL_INVALID, "give a pipeline file, or a saved --profile");
    static const char *const changes[] = {"set",    "deadline_s", "batch",
                                          "device", "threads",    "ranks"};
    for (size_t i = 0; i < CHL_COUNT(changes) && !self->job.pipelines; i++)
        if (chl_options_find(options, changes[i]))
            return chl_options_refuse(options, changes[i], error,
                                      "to change a pipeline, give its file as well as the profile");
    CHL_TRY(chl_options_create(&self->options, error));
    CHL_TRY(chl_options_merge(self->options, options, error));
    chl_rank_choice choice = {0};
    if (self->job.pipelines && !chl_ranks_now().rank)
        CHL_TRY(chl_pipelines_choose_ranks(self->job.pipelines, options, false, &choice, error));
    return *choice.ranks ? chl_options_set(self->options, "ranks", choice.ranks, error) : CHL_OK;
}

/* All ranks measure the link. The first then does the rest alone, while the others sleep. */
static chl_status share_out(checker *self, json_t *result, chl_error *error) {
    if (chl_ranks_now().count == 1)
        return check(self, result, error);
    bool surveys = chl_options_find(self->options, "ranks") && !self->settings.profile, first;
    CHL_TRY(chl_ranks_broadcast(0, &surveys, sizeof surveys, error));
    if (surveys) {
        self->sharers = chl_ranks_now().sharers;
        CHL_TRY(chl_timing_survey_ranks(&self->link, error));
    }
    CHL_TRY(chl_ranks_narrow(1, &first, error));
    const chl_status status = first ? check(self, result, error) : CHL_OK;
    const chl_status widened = chl_ranks_widen(status == CHL_OK ? error : NULL);
    return status == CHL_OK ? widened : status;
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    checker self = {.report = report};
    chl_status status = read_options(&self, options, error);
    if (status == CHL_OK)
        status = share_out(&self, result, error);
    chl_profile_destroy(self.profile);
    chl_ensemble_close(&self.ensemble);
    chl_options_destroy(self.options);
    return status;
}

static const chl_option *const tables[] = {
    job_options,         chl_check_options,    chl_ranks_options,  chl_link_options,
    chl_profile_options, chl_pipeline_options, chl_device_options, NULL};

const chl_job chl_timing_check_job = {"timing check", tables, run};
