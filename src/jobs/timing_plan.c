/* The timing plan job: finds an arrangement that meets the deadlines, checks it, and writes it. */
#include "jobs/timing_plan.h"

#include "core/memory.h"
#include "core/text.h"
#include "jobs/energy_plan.h"
#include "jobs/registry.h"

#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Plans that may fail their check before the search gives up. Each raises the slack that it seeks.
 */
enum { MAX_CHECKS = 4 };
#define CAUTION 0.8

typedef struct config {
    const char *pipelines, *output, *set, *library, *cores;
    double slack, search_s;
} config;

static const chl_option job_options[] = {
    {CHL_OPTION(config, pipelines, LINES), "the pipeline files that will run together", "PIPELINE",
     .required = true},
    {CHL_OPTION(config, output, LINES),
     "the file to write, or - for standard output; for several, a folder, or one for each",
     "FILE.yaml", .required = true},
    {CHL_OPTION(config, slack, REAL), "the part of each deadline that a plan should leave unused",
     "FRACTION", .fallback = "0.1", .min = 0, .max = 0.99},
    {CHL_OPTION(config, cores, LIST),
     "the cores that groups may be given; by default, those that this process may use",
     .max = CPU_SETSIZE - 1},
    {CHL_OPTION(config, search_s, REAL), "try no further arrangement after this long", "s",
     .fallback = "60", .min = 1e-9, .max = 1e6},
    {CHL_OPTION(config, set, LINES),
     "replace a key of a file; among several, start with its name and a dot", "STAGE.KEY=VALUE"},
    {CHL_OPTION(config, library, LINES), "a shared library with more stages; may be repeated",
     "FILE.so"},
    {0},
};

typedef struct job {
    config config;
    chl_planner planner;
    chl_observer listener; /* the quiet report's */
    chl_plan_outputs outputs;
    chl_candidate best;
    chl_arrangement judged; /* the last that was, */
    chl_plan_trial trial;   /* as it was read, */
    json_t *judgement;      /* what `timing check` says of it, */
    json_t *warnings;
    chl_error why; /* and why it fails, if it does */
    json_t *before;
    chl_energy_planner energy; /* it has a planner only if energy is minimised, */
    chl_arrangement baseline;  /* and then starts from this */
} job;

static chl_status no_memory(chl_error *error) {
    return chl_fail(error, CHL_FAILED, "out of memory");
}

/* ---- Setting out ---- */

static chl_status read_texts(job *self, chl_error *error) {
    chl_planner *planner = &self->planner;
    const chl_ensemble *given = &planner->given;
    const size_t size = (size_t)given->count * PATH_MAX;
    if (!(planner->places = chl_alloc(size, 1, error)))
        return CHL_FAILED;
    for (int i = 0; i < given->count; i++) {
        const char *output = chl_plan_output_file(&self->outputs, i);
        struct stat found;
        if (stat(given->paths[i], &found) == 0 && !S_ISREG(found.st_mode))
            return chl_fail(error, CHL_INVALID,
                            "%.400s: expected a file, which can be read again, found a pipe",
                            given->paths[i]);
        CHL_TRY(chl_plan_fold(given, i, planner->options, output, &planner->bases[i], error));
        chl_part_read(given->pipelines[i], &planner->bases[i], &planner->start.parts[i]);
        chl_text_append(planner->places, size, "%s%s", i ? "\n" : "",
                        output ? output : given->paths[i]);
    }
    return CHL_OK;
}

/* A profile has only the number of its cores. If this process has another number, the profile is of
 * another machine, whose cores are taken to count from 0. */
static chl_status choose_cores(job *self, chl_error *error) {
    chl_planner *planner = &self->planner;
    cpu_set_t allowed;
    const int profiled = planner->profile ? chl_profile_machine(planner->profile)->cores : 0;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        (profiled && CPU_COUNT(&allowed) != profiled)) {
        CPU_ZERO(&allowed);
        for (int core = 0; core < profiled && core < CPU_SETSIZE; core++)
            CPU_SET(core, &allowed);
    }
    if (!self->config.cores) {
        planner->cores = allowed;
        return CHL_OK;
    }
    double cores[CPU_SETSIZE];
    const int64_t count = chl_list_numbers(self->config.cores, NULL);
    if (count > CPU_SETSIZE)
        return chl_options_refuse(planner->options, "cores", error, "expected at most %d cores",
                                  CPU_SETSIZE);
    chl_list_numbers(self->config.cores, cores);
    for (const double *core = cores; core < cores + count; core++) {
        if (*core != floor(*core) || (!profiled && !CPU_ISSET((size_t)*core, &allowed)))
            return chl_options_refuse(planner->options, "cores", error,
                                      "expected cores that this process may use, found %g", *core);
        CPU_SET((size_t)*core, &planner->cores);
    }
    return CHL_OK;
}

/* The search gives out the cores and the GPU of one process. */
static chl_status refuse_ranks(const chl_ensemble *given, chl_error *error) {
    for (int i = 0; i < given->count; i++) {
        const chl_graph *graph = &given->pipelines[i]->graph;
        for (const chl_stage *at = graph->stages; at < graph->stages + graph->stage_count; at++)
            if (at->ranks > 1)
                return chl_fail(error, CHL_INVALID,
                                "%.400s: %s has a rank, and a plan is for one process; take the "
                                "ranks out, or try placements with timing check --set",
                                given->paths[i], at->name);
    }
    return CHL_OK;
}

static chl_status set_out(job *self, chl_error *error) {
    chl_planner *planner = &self->planner;
    const chl_options *options = planner->options;
    CHL_TRY(chl_table_bind(job_options, options, &self->config, error));
    CHL_TRY(chl_table_bind(chl_check_options, options, &planner->settings, error));
    if (planner->settings.profile)
        CHL_TRY(chl_timing_profile(NULL, options, planner->report, &planner->profile, error));
    CHL_TRY(choose_cores(self, error));
    CHL_TRY(chl_ensemble_open(self->config.pipelines, options,
                              planner->profile ? chl_profile_machine(planner->profile) : NULL,
                              planner->report, &planner->given, error));
    CHL_TRY(refuse_ranks(&planner->given, error));
    CHL_TRY(chl_plan_outputs_name(&self->outputs, planner, self->config.output, error));
    CHL_TRY(read_texts(self, error));
    CHL_TRY(chl_energy_plan_open(&self->energy, planner, &self->outputs, error));
    if (!planner->profile)
        CHL_TRY(chl_timing_profile(&planner->given, options, planner->report, &planner->profile,
                                   error));
    const chl_setting *device = chl_options_find(options, "device");
    planner->devices_fixed = device && strcasecmp(device->value, "auto") != 0;
    planner->target = 1 - self->config.slack;
    if (self->energy.planner)
        CHL_TRY(chl_energy_plan_start(&self->energy, error));
    return (planner->rejected = json_object()) ? CHL_OK : no_memory(error);
}

/* ---- Planning ---- */

/* Reads the best arrangement from its texts, and judges it as `timing check` would: with `observe`,
 * after running it. */
static chl_status judge(job *self, bool observe, bool *meets, chl_error *error) {
    chl_planner *planner = &self->planner;
    const chl_ensemble *ensemble = &self->trial.ensemble;
    chl_plan_close(&self->trial);
    json_decref(self->judgement);
    json_decref(self->warnings);
    self->judgement = json_object();
    self->warnings = json_array();
    self->judged = self->best.arrangement;
    chl_report report = {&self->listener, self->warnings};
    CHL_TRY(chl_plan_open(planner, &self->best.arrangement, &self->trial, error));
    if (observe) {
        chl_notice(planner->report, "running the plan, to check it");
        CHL_TRY(chl_profile_measure(planner->profile, ensemble, planner->options, &report, error));
        CHL_TRY(chl_profile_observe(planner->profile, ensemble, planner->options, &report, error));
    }
    const chl_status status = chl_timing_judge(planner->profile, ensemble, &planner->settings,
                                               &report, self->judgement, &self->why);
    *meets = status == CHL_OK;
    return *meets || status == CHL_UNMET ? CHL_OK
                                         : chl_fail(error, status, "%s", self->why.message);
}

/* Pipelines that the file keeps on the CPU have not looked for a GPU. */
static bool can_find_gpu(void) {
    chl_device device;
    return chl_device_open(NULL, &device, NULL) == CHL_OK && device.gpu;
}

/* Measuring is what takes time, so it first does without. */
static chl_status search(chl_planner *planner, const chl_arrangement *from, chl_candidate *best,
                         chl_error *error) {
    planner->has_gpu |= chl_profile_machine(planner->profile)->sms > 0;
    CHL_TRY(chl_plan_search(planner, from, best, error));
    if (best->score.grade == CHL_GRADE_GOOD || planner->settings.profile || planner->cut_short)
        return CHL_OK;
    chl_notice(planner->report, "measuring the stages in other arrangements");
    planner->has_gpu |= !planner->devices_fixed && can_find_gpu();
    planner->measuring = true;
    const chl_status status = chl_plan_search(planner, from, best, error);
    planner->measuring = false;
    planner->unmeasured = 0;
    return status;
}

/* For files that need nothing else. If faster monitors fail their trial run, the files stand. */
static chl_status raise_rates(job *self, bool *meets, chl_error *error) {
    chl_planner *planner = &self->planner;
    CHL_TRY(chl_plan_raise_rates(planner, &self->best, error));
    if (!self->best.score.keys)
        return CHL_OK;
    CHL_TRY(judge(self, !planner->settings.profile, meets, error));
    if (*meets)
        return CHL_OK;
    chl_warn(planner->report, "the monitors keep their rates, since higher ones failed in a run");
    self->best.arrangement = planner->start;
    return judge(self, false, meets, error);
}

/* Leaves the judgement of the plan; or if there is none, of the best that was found. */
static chl_status plan(job *self, bool *meets, chl_error *error) {
    chl_planner *planner = &self->planner;
    chl_score *score = &self->best.score;
    self->best.arrangement = planner->start;
    CHL_TRY(judge(self, false, meets, error));
    self->before = json_incref(json_object_get(self->judgement, "pipelines"));
    CHL_TRY(chl_timing_verdict(planner->profile, &self->trial.ensemble, &planner->settings,
                               &self->trial.verdict, error));
    planner->bounded = chl_plan_count_bounded(&self->trial.verdict);
    /* The analysis may pass what a trial run has shown to fail. */
    bool refuted = self->trial.verdict.meets && !*meets, known;
    const bool sound = *meets && !chl_verdict_count_unwatched(&self->trial.verdict);
    if (refuted || self->energy.planner)
        CHL_TRY(chl_plan_assess(planner, &self->best, &self->trial, error));
    if (sound)
        return raise_rates(self, meets, error);
    /* From here, since pricing the start counts its work on the GPU, which takes seconds. */
    planner->until_s = chl_now_s() + self->config.search_s;
    for (int checks = 0; checks < MAX_CHECKS && (!checks || !*meets); checks++) {
        if (refuted) {
            CHL_TRY(
                chl_plan_note(planner, &self->best.arrangement, planner->rejected, &known, error));
            planner->target = CAUTION * fmin(planner->target, score->use);
        }
        CHL_TRY(chl_plan_search_rates(planner, search, &self->best, error));
        if (score->grade > CHL_GRADE_TIGHT)
            return refuted || score->grade == CHL_GRADE_NONE ? CHL_OK
                                                             : judge(self, false, meets, error);
        CHL_TRY(judge(self, !planner->settings.profile, meets, error));
        refuted = true;
    }
    return CHL_OK;
}

/* Goes back along the descent until an arrangement passes its check. Their trial runs change the
 * profile, so the judgement of the plan that it started from is kept to fall back on: this is
 * CHL_UNMET if it must be. */
static chl_status check_descent(job *self, bool *meets, chl_error *error) {
    chl_energy_planner *energy = &self->energy;
    for (int checks = 0; energy->steps; energy->steps--) {
        chl_priced *point = energy->trail[energy->steps - 1];
        bool passed = false;
        if (energy->baseline && json_equal(point->changes, energy->baseline->changes))
            break;
        if (checks++ >= MAX_CHECKS)
            continue;
        self->best.arrangement = *point->arrangement;
        CHL_TRY(judge(self, !self->planner.settings.profile, &passed, error));
        if (passed) {
            *meets = true;
            return CHL_OK;
        }
        point->refuted = true;
    }
    return CHL_UNMET;
}

static chl_status save_energy(job *self, bool *meets, chl_error *error) {
    chl_planner *planner = &self->planner;
    const chl_arrangement *from = &self->baseline;
    self->baseline = self->judged;
    json_t *judgement = json_incref(self->judgement), *warnings = json_incref(self->warnings);
    const chl_error why = self->why;
    chl_status status =
        chl_energy_plan_search(&self->energy, from, *meets, self->config.search_s, error);
    if (status == CHL_OK)
        status = check_descent(self, meets, error);
    if (status == CHL_UNMET) {
        json_decref(self->judgement);
        json_decref(self->warnings);
        self->judgement = json_incref(judgement);
        self->warnings = json_incref(warnings);
        self->why = why;
        chl_plan_close(&self->trial);
        status = chl_plan_open(planner, from, &self->trial, error);
    }
    json_decref(judgement);
    json_decref(warnings);
    /* A saved profile describes the pipelines that were measured last. */
    return status == CHL_OK && planner->settings.save_profile
               ? chl_profile_measure(planner->profile, &self->trial.ensemble, planner->options,
                                     &planner->quiet, error)
               : status;
}

/* ---- The result ---- */

static chl_status describe(job *self, bool meets, json_t *result, chl_error *error) {
    const chl_planner *planner = &self->planner;
    const json_t *pipelines = json_object_get(self->judgement, "pipelines");
    int failed = json_object_update(result, self->judgement);
    size_t changes = 0;
    for (size_t i = 0; i < json_array_size(pipelines); i++) {
        json_t *own = json_array_get(self->trial.changes, i);
        const json_t *before = json_array_get(self->before, i);
        changes += json_array_size(own);
        failed |= json_object_update_new(
            json_array_get(pipelines, i),
            json_pack("{s:o, s:o, s:o, s:{s:O?, s:O?, s:O?}}", "file",
                      chl_json_text(planner->given.paths[i]), "output",
                      meets ? chl_json_text(self->outputs.paths[i]) : json_null(), "changes",
                      own ? json_incref(own) : json_array(), "before", "meets",
                      json_object_get(before, "meets"), "bound_s",
                      json_object_get(before, "bound_s"), "reason",
                      json_object_get(before, "reason")));
    }
    failed |= json_object_update_new(
        result,
        json_pack("{s:o*, s:b, s:{s:i, s:i, s:b}}", "output",
                  planner->given.count == 1 && (meets || !chl_plan_output_file(&self->outputs, 0))
                      ? chl_json_text(self->outputs.paths[0])
                      : NULL,
                  "changed", changes > 0, "search", "tried", planner->tried, "unmeasured",
                  planner->unmeasured, "complete", !planner->cut_short));
    return failed ? no_memory(error) : CHL_OK;
}

/* The least part of a deadline that the judgement leaves unused. */
static double least_slack(const job *self) {
    const json_t *pipelines = json_object_get(self->judgement, "pipelines");
    double least = 1;
    for (size_t i = 0; i < json_array_size(pipelines); i++) {
        const json_t *ends = json_object_get(json_array_get(pipelines, i), "ends");
        for (size_t at = 0; at < json_array_size(ends); at++) {
            const json_t *end = json_array_get(ends, at);
            const double deadline_s = json_number_value(json_object_get(end, "deadline_s"));
            if (deadline_s > 0)
                least =
                    fmin(least, json_number_value(json_object_get(end, "slack_s")) / deadline_s);
        }
    }
    return least;
}

static void pass_on_warnings(const job *self, bool meets) {
    chl_report *report = self->planner.report;
    for (size_t i = 0; i < json_array_size(self->warnings); i++)
        chl_warn(report, "%s", json_string_value(json_array_get(self->warnings, i)));
    if (self->planner.cut_short)
        chl_warn(report, "the search ended at its limit of %g s; a longer --search-s may do better",
                 self->config.search_s);
    if (meets && self->planner.tried && least_slack(self) < self->config.slack)
        chl_warn(report, "the plan leaves %.2g%% of a deadline unused, where --slack asks for %g%%",
                 100 * least_slack(self), 100 * self->config.slack);
}

static chl_status run_job(job *self, json_t *result, chl_error *error) {
    const chl_planner *planner = &self->planner;
    bool meets;
    CHL_TRY(set_out(self, error));
    CHL_TRY(plan(self, &meets, error));
    if (self->energy.planner)
        CHL_TRY(save_energy(self, &meets, error));
    if (chl_stopping(planner->report))
        return chl_fail(error, CHL_FAILED, "the search was interrupted");
    if (planner->settings.save_profile && (planner->tried || self->energy.planner))
        CHL_TRY(chl_profile_save(planner->profile, planner->settings.save_profile, error));
    pass_on_warnings(self, meets);
    CHL_TRY(describe(self, meets, result, error));
    if (self->energy.planner)
        CHL_TRY(chl_energy_plan_describe(&self->energy, result, error));
    return meets ? chl_plan_outputs_write(&self->outputs, self->trial.texts, planner->report, error)
                 : chl_fail(error, CHL_UNMET,
                            "found no plan that meets the deadlines; at best, %.700s",
                            self->why.message);
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    job *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    chl_planner *planner = &self->planner;
    if (report->observer)
        self->listener =
            (chl_observer){.user = report->observer->user, .stopping = report->observer->stopping};
    planner->options = options;
    planner->report = report;
    planner->quiet.observer = &self->listener;
    const chl_status status = run_job(self, result, error);
    for (int i = 0; i < CHL_SYSTEM_MAX_PIPELINES; i++)
        chl_yaml_edit_close(&planner->bases[i]);
    chl_plan_outputs_close(&self->outputs);
    json_t *const owned[] = {self->judgement, self->warnings, self->before, planner->rejected};
    for (size_t i = 0; i < CHL_COUNT(owned); i++)
        json_decref(owned[i]);
    chl_plan_close(&self->trial);
    chl_energy_plan_close(&self->energy);
    chl_profile_destroy(planner->profile);
    chl_ensemble_close(&planner->given);
    chl_free(planner->places);
    chl_free(self);
    return status;
}

static const chl_option *const tables[] = {job_options,
                                           chl_energy_plan_options,
                                           chl_check_options,
                                           chl_profile_options,
                                           chl_pipeline_options,
                                           chl_device_options,
                                           NULL};

const chl_job chl_timing_plan_job = {"timing plan", tables, run};
