/* The costs of a pipeline's steps, each with nothing else running. */
#include "chirpline/lists.h"
#include "core/memory.h"
#include "core/numeric.h"
#include "jobs/profile_double.h"
#include "jobs/profile_full.h"

#include <string.h>

/* Of the time for a pipeline: for its real data, with all workers and then with one. The rest is
 * for full lists. */
#define REAL_SHARE 0.3

#define WAKING_S 100e-6

/* Behind a reframer these are blocks, of which the first and the last may be short. */
enum { LEAST_FRAMES = 4 };

/* What has been found of one of the pipeline's steps. */
typedef struct finding {
    bool wanted, looped;
    bool sleeps; /* with one worker */
    double host_s, serial_s, cpu_s, gpu_s;
    double usual_s, usual_cpu_s, usual_gpu_s;
    chl_mean_cost mean;
    chl_pieces pieces;
    chl_histogram service;
    chl_array items[CHL_MAX_PORTS]; /* real ones, of lists that cannot be made up */
} finding;

typedef struct survey {
    chl_profile *profile;
    const chl_ensemble *ensemble;
    chl_gpu_shares **shares; /* made when they are first needed */
    int index;
    const chl_pipeline *pipeline;
    const char *name;
    const chl_step_key *keys;
    chl_trial trial;
    chl_double *twin;
    finding *found; /* for each of the pipeline's steps */
} survey;

/* For a step of the double's. NULL if there is none, or it needs no measuring. */
static finding *finding_for(const survey *self, const chl_step *step) {
    const int index = chl_step_named(&self->pipeline->schedule, step->name);
    return index >= 0 && self->found[index].wanted ? &self->found[index] : NULL;
}

/* Only points and tracks can be made up, so other full lists repeat the longest real one. */
static void keep_items(void *user, int index, const chl_frame *inputs) {
    const survey *self = user;
    const chl_schedule *schedule = self->trial.schedule;
    const chl_step *step = &schedule->steps[index];
    for (int port = 0; port < step->input_count && !step->stage.on_gpu; port++) {
        const chl_port *in = chl_link_port(schedule, &schedule->links[step->inputs[port]]);
        if (in->fields[CHL_FIELD_COUNT].type != CHL_I32 || in->content == CHL_CONTENT_POINTS ||
            in->content == CHL_CONTENT_TRACKS || !step->stage.op || !chl_rows_of(&inputs[port]) ||
            !finding_for(self, step))
            continue;
        chl_array *items = &finding_for(self, step)->items[port];
        const int64_t length = chl_list_length(&inputs[port], 0);
        const size_t bytes = chl_array_used_row_bytes(in->fields);
        if (length <= items->channels ||
            (!items->data && !(items->data = chl_alloc(bytes, 1, NULL))))
            continue;
        memcpy(items->data, chl_list_items(&inputs[port], 0), bytes);
        items->channels = length;
    }
}

static void keep_worst(finding *found, const chl_step_times *times, bool serial) {
    if (serial) {
        found->serial_s = fmax(found->serial_s, times->host_s);
        found->sleeps |= times->sleeps;
        return;
    }
    found->host_s = fmax(found->host_s, times->host_s);
    found->gpu_s = fmax(found->gpu_s, times->gpu_s);
    found->cpu_s = fmax(found->cpu_s, times->cpu_s);
    found->looped |= times->looped;
    chl_histogram_merge(&found->service, &times->service);
}

/* A step with a thread of its own has its group's workers as well. */
static bool has_help(const survey *self, const chl_step *step, const finding *found) {
    const chl_schedule *schedule = self->trial.schedule;
    return found->looped && (schedule->groups[step->stage.group].workers > 1 ||
                             chl_step_has_own_thread(schedule, step));
}

static chl_status time_real_data(survey *self, chl_step_times *times, chl_error *error) {
    chl_trial *trial = &self->trial;
    const chl_schedule *schedule = trial->schedule;
    CHL_TRY(chl_trial_run(trial, times, error));
    bool helped = false;
    for (int i = 0; i < schedule->step_count; i++) {
        finding *found = finding_for(self, &schedule->steps[i]);
        if (!found)
            continue;
        keep_worst(found, &times[i], trial->serial);
        if (trial->serial)
            continue;
        found->usual_s = times[i].usual_s;
        found->usual_cpu_s = times[i].usual_cpu_s;
        found->usual_gpu_s = times[i].usual_gpu_s;
        found->mean = times[i].mean;
        found->pieces = times[i].pieces;
        helped |= has_help(self, &schedule->steps[i], found);
    }
    if (!trial->serial && trial->rounds == 1 && trial->effort->profile_rounds > 1)
        chl_profile_caveat(self->profile,
                           "%s was timed in one round only, to keep within "
                           "profile_limit_s, so its costs may include the host's stalls.",
                           self->name);
    self->profile->frames = (int)chl_max(self->profile->frames, trial->frames);
    trial->serial = helped;
    return CHL_OK;
}

static chl_status time_full(survey *self, const chl_step *step, finding *found,
                            chl_full_times *times, chl_error *error) {
    self->trial.serial = false;
    CHL_TRY(chl_time_full(&self->trial, step, found->items, times, error));
    if (step->stage.on_gpu) /* enqueuing does not depend on the data, but does on the run */
        times->worst.host_s = 0;
    keep_worst(found, &times->worst, false);
    const bool detects =
        !chl_link_port(self->trial.schedule, &self->trial.schedule->links[step->inputs[0]])
             ->fields[CHL_FIELD_COUNT]
             .type;
    if ((detects || step->layout.out->content == CHL_CONTENT_TRACKS) &&
        times->most_made < times->room)
        chl_profile_caveat(self->profile,
                           "%s of %s has room for %ld items, and was timed with %ld, the most that "
                           "it could be made to give.",
                           step->name, self->name, (long)times->room, (long)times->most_made);
    if (!has_help(self, step, found))
        return CHL_OK;
    self->trial.serial = true;
    CHL_TRY(chl_time_full(&self->trial, step, found->items, times, error));
    keep_worst(found, &times->worst, true);
    return CHL_OK;
}

static chl_status time_all_full(survey *self, chl_error *error) {
    const chl_schedule *schedule = self->trial.schedule;
    const chl_step *const end = schedule->steps + schedule->step_count;
    int count = 1;
    for (const chl_step *step = schedule->steps; step < end; step++)
        count += chl_step_counts_items(schedule, step);
    self->trial.share_s = self->trial.effort->profile_s * (1 - 2 * REAL_SHARE) / count;
    chl_full_times times;
    for (const chl_step *step = schedule->steps; step < end; step++) {
        finding *found = finding_for(self, step);
        if (!found || !chl_step_counts_items(schedule, step))
            continue;
        const chl_status status = time_full(self, step, found, &times, error);
        if (status != CHL_OK)
            chl_error_prefix(error, "with full lists, which a stated cost_s would spare it");
        CHL_TRY(status);
    }
    return CHL_OK;
}

/* The double is one process, where copies and reframers may lie otherwise than over ranks. */
static chl_status check_likeness(const survey *self, chl_error *error) {
    const chl_schedule *own = &self->pipeline->schedule, *twin = &self->twin->schedule;
    for (const chl_step *step = own->steps; own->ranks && step < own->steps + own->step_count;
         step++) {
        const int index = chl_step_named(twin, step->name);
        if (step->kind == CHL_STEP_SOURCE || !finding_for(self, step))
            continue;
        const chl_step *like = &twin->steps[chl_max(index, 0)];
        if (index < 0 || like->stage.on_gpu != step->stage.on_gpu ||
            like->follows != step->follows ||
            like->layout.out->fields->rows != step->layout.out->fields->rows)
            return chl_fail(error, CHL_INVALID,
                            "%s has no like in one process, so it cannot be timed; put its stage "
                            "on the CPU, or on the rank of the one before it",
                            step->name);
    }
    return CHL_OK;
}

/* Workers that poll, or that nothing can preempt, would only get in the way of the one step. */
static chl_status compile_double(survey *self, bool own_sources, chl_error *error) {
    chl_double_destroy(self->twin);
    CHL_TRY(chl_double_create(self->pipeline, self->name, own_sources, self->profile, &self->twin,
                              error));
    for (int i = 0; i < self->twin->graph.group_count; i++) {
        self->twin->groups[i].spin = false;
        self->twin->groups[i].realtime_priority = 0;
    }
    for (int i = 0; i < self->twin->graph.stage_count; i++)
        self->twin->stages[i].every = 1;
    self->trial.schedule = &self->twin->schedule;
    CHL_TRY(chl_schedule_compile(&self->twin->graph, &self->twin->schedule, error));
    return check_likeness(self, error);
}

static chl_status time_double(survey *self, bool own_sources, chl_error *error) {
    CHL_TRY(compile_double(self, own_sources, error));
    chl_step_times *times =
        chl_alloc((size_t)self->twin->schedule.step_count, sizeof *times, error);
    if (!times)
        return CHL_FAILED;
    self->trial.serial = false;
    chl_status status = time_real_data(self, times, error);
    if (status == CHL_OK && self->trial.serial)
        status = time_real_data(self, times, error);
    chl_free(times);
    return status;
}

/* Where workers share work that never sleeps, any time beyond all their processor time and the
 * waking of one is time for which the host had their cores. */
static double helped_s(const finding *found) {
    return found->serial_s > 0 && !found->sleeps ? fmin(found->host_s, found->cpu_s + WAKING_S)
                                                 : found->host_s;
}

static chl_status record(const survey *self, int index, chl_error *error) {
    finding *found = &self->found[index];
    const chl_step_key *key = &self->keys[index];
    if (!key->on_gpu)
        chl_histogram_limit(&found->service, helped_s(found));
    chl_measured *added;
    CHL_TRY(chl_profile_add(self->profile, &added, error));
    *added = (chl_measured){
        *key,
        {.host_s = helped_s(found),
         .serial_s = found->looped && !key->on_gpu ? fmax(found->serial_s, helped_s(found)) : 0,
         .gpu_s = found->gpu_s,
         .piece_s = found->gpu_s * found->pieces.longest_share,
         .pieces = found->pieces.count},
        found->usual_s,
        found->usual_cpu_s,
        found->usual_gpu_s,
        .service = chl_profile_distribution(&found->service),
        .mean = found->mean};
    if (self->pipeline->schedule.steps[index].stage.onlooker)
        chl_profile_caveat(self->profile, "The console's views of %s count as taking no time.",
                           self->name);
    return CHL_OK;
}

static chl_status survey_pipeline(survey *self, chl_error *error) {
    const chl_schedule *schedule = &self->pipeline->schedule;
    bool any = false;
    for (int i = 0; i < schedule->step_count; i++)
        any |= self->found[i].wanted = !(schedule->steps[i].stage.cost_s > 0) &&
                                       !schedule->steps[i].wires &&
                                       chl_step_named(schedule, schedule->steps[i].name) == i &&
                                       !chl_profile_find(self->profile, &self->keys[i]);
    if (!any)
        return CHL_OK;
    CHL_TRY(chl_profile_check_here(self->profile, self->pipeline, error));
    if (!*self->shares)
        CHL_TRY(chl_ensemble_share_gpu(self->ensemble, self->shares, error));
    self->trial.grants = chl_gpu_shares_of(*self->shares, self->index);
    CHL_TRY(time_double(self, false, error));
    if (self->twin->spared)
        CHL_TRY(time_double(self, true, error));
    CHL_TRY(time_all_full(self, error));
    for (int i = 0; i < schedule->step_count; i++)
        if (self->found[i].wanted)
            CHL_TRY(record(self, i, error));
    return CHL_OK;
}

static chl_status measure_pipeline(survey *self, chl_error *error) {
    const int count = self->pipeline->schedule.step_count;
    if (!(self->found = chl_alloc((size_t)count, sizeof *self->found, error)))
        return CHL_FAILED;
    self->trial.user = self;
    const chl_status status = survey_pipeline(self, error);
    chl_double_destroy(self->twin);
    for (int i = 0; i < count; i++)
        for (int port = 0; port < CHL_MAX_PORTS; port++)
            chl_free(self->found[i].items[port].data);
    chl_free(self->found);
    if (status != CHL_OK)
        chl_error_prefix(error, "profiling %s", self->name);
    return status;
}

/* The stall is settled with the machine, so that later placements are compared fairly. */
static chl_status measure(chl_profile *profile, const chl_ensemble *ensemble,
                          const chl_outline *outline, const chl_effort *effort,
                          const chl_report *report, chl_gpu_shares **shares, chl_error *error) {
    const bool first = !profile->count;
    const double began_s = chl_now_s();
    const chl_step_key *keys = outline->keys;
    double stall_s = 0;
    for (int i = 0; i < ensemble->count; keys += ensemble->pipelines[i++]->schedule.step_count) {
        survey self = {profile,
                       ensemble,
                       shares,
                       i,
                       ensemble->pipelines[i],
                       ensemble->names[i].text,
                       keys,
                       .trial = {.device = &ensemble->pipelines[i]->device,
                                 .effort = effort,
                                 .report = report,
                                 .began_s = began_s,
                                 .share_s = REAL_SHARE * effort->profile_s,
                                 .least_frames = LEAST_FRAMES,
                                 .look = keep_items}};
        CHL_TRY(measure_pipeline(&self, error));
        stall_s = fmax(stall_s, self.trial.stall_s);
    }
    if (chl_now_s() > began_s + effort->profile_limit_s)
        chl_profile_caveat(
            profile,
            "Profiling reached profile_limit_s, so some stages were timed on very few frames.");
    CHL_TRY(chl_profile_measure_machine(profile, ensemble, effort, error));
    if (first) {
        profile->machine.stall_s = fmax(profile->machine.stall_s, stall_s);
        profile->rounds = (int)effort->profile_rounds;
    }
    profile->outline = *outline;
    return CHL_OK;
}

chl_status chl_profile_measure(chl_profile *profile, const chl_ensemble *ensemble,
                               const chl_options *options, chl_report *report, chl_error *error) {
    chl_effort effort;
    CHL_TRY(chl_table_bind(chl_profile_options, options, &effort, error));
    chl_outline *outline;
    chl_gpu_shares *shares = NULL;
    chl_status status = chl_outline_create(ensemble, &outline, error);
    if (status == CHL_OK)
        status = measure(profile, ensemble, outline, &effort, report, &shares, error);
    chl_gpu_shares_destroy(shares);
    chl_free(outline);
    return status;
}
