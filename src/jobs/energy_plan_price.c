/* The energy of an arrangement: its steps' mean costs and counted work, as energy/frame.h takes
 * them. */
#include "jobs/energy_plan.h"

#include "core/frame.h"
#include "core/memory.h"
#include "jobs/energy_capture.h"
#include "jobs/energy_files.h"
#include "jobs/profile_state.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct pricing {
    chl_energy_planner *energy;
    chl_profile *profile;
    const chl_ensemble *ensemble;
    chl_outline *outline;
    bool uses_gpu, lacks_counts;
    chl_step_load steps[CHL_SYSTEM_MAX_STEPS];
    chl_group_load groups[CHL_SYSTEM_MAX_GROUPS];
    chl_pipeline_load pipelines[CHL_SYSTEM_MAX_PIPELINES];
} pricing;

void chl_schedule_rates(const chl_schedule *schedule, double *rates) {
    const double lead_s = schedule->steps->layout.out->period_s;
    for (int i = 0; i < schedule->step_count; i++) {
        const chl_step *step = &schedule->steps[i];
        const double period_s = step->layout.out->period_s;
        if (step->kind == CHL_STEP_SOURCE) {
            rates[i] =
                (lead_s > 0 && period_s > 0 ? lead_s / period_s : 1) / (double)schedule->batch;
            continue;
        }
        const chl_link *link = &schedule->links[step->inputs[0]];
        rates[i] = rates[link->edge.from] * (double)schedule->steps[link->edge.from].every /
                   (double)step->every;
        if (step->kind == CHL_STEP_REFRAME)
            rates[i] *= (double)chl_capacity_of(chl_link_port(schedule, link)) /
                        (double)step->layout.region.hop;
    }
}

/* ---- Counted work. The profile has it by step, and within that by the SMs that the step had. ----
 */

typedef struct work_key {
    char step[2 * CHL_SYSTEM_NAME], sms[16];
} work_key;

static work_key key_of(const chl_step_key *key) {
    work_key made;
    snprintf(made.step, sizeof made.step, "%s %s %d", key->step, key->digest, key->batch);
    snprintf(made.sms, sizeof made.sms, "%d", key->sms);
    return made;
}

/* The work hardly depends on the SMs, and counting takes seconds, so any number will do. */
static const json_t *find_work(const chl_profile *profile, const chl_step_key *step) {
    const work_key key = key_of(step);
    json_t *shares = json_object_get(profile->gpu_work, key.step);
    const json_t *work = json_object_get(shares, key.sms);
    return work ? work : json_object_iter_value(json_object_iter(shares));
}

/* Null stands for a step that enqueues nothing. */
static chl_status keep_work(chl_profile *profile, const chl_step_key *step, const chl_gpu_work *all,
                            chl_error *error) {
    chl_gpu_work own = *all;
    if (!(own.items = chl_alloc((size_t)all->count + 1, sizeof *own.items, error)))
        return CHL_FAILED;
    own.count = 0;
    own.span_s = 0;
    for (const chl_work_item *item = all->items; item < all->items + all->count; item++)
        if (!strcmp(item->stage, step->step)) {
            own.items[own.count++] = *item;
            own.span_s += item->time_s;
        }
    own.busy_s = own.span_s;
    const work_key key = key_of(step);
    if (!json_is_object(json_object_get(profile->gpu_work, key.step)))
        json_object_set_new(profile->gpu_work, key.step, json_object());
    const int failed = json_object_set_new(json_object_get(profile->gpu_work, key.step), key.sms,
                                           own.count ? chl_gpu_work_to_json(&own) : json_null());
    chl_free(own.items);
    return failed ? chl_fail(error, CHL_FAILED, "out of memory") : CHL_OK;
}

static bool is_transfer(const chl_step *step) {
    return step->kind == CHL_STEP_UPLOAD || step->kind == CHL_STEP_DOWNLOAD;
}

/* Without the counters the plan can still go by time, so a failure is only a warning. */
static chl_status count_work(pricing *self, int index, const chl_step_key *keys, chl_error *error) {
    chl_planner *planner = self->energy->planner;
    const chl_schedule *schedule = &self->ensemble->pipelines[index]->schedule;
    const int count = schedule->step_count;
    bool wanted = false;
    for (int i = 0; i < count; i++)
        wanted |= keys[i].on_gpu && !is_transfer(&schedule->steps[i]) &&
                  !find_work(self->profile, &keys[i]);
    if (!wanted || planner->settings.profile || self->energy->cannot_count ||
        self->energy->uncounted)
        return CHL_OK;
    chl_gpu_work work = chl_gpu_work_empty();
    chl_error why = {"no frame was counted"};
    chl_status status = CHL_OK;
    if (chl_energy_capture_frames(self->ensemble, index, &work, &planner->quiet, &why) != CHL_OK ||
        work.frames < 1) {
        self->energy->cannot_count = true;
        chl_warn(planner->report, "the GPU's work could not be counted: %s", why.message);
    }
    for (int i = 0; i < count && status == CHL_OK && !self->energy->cannot_count; i++)
        if (keys[i].on_gpu)
            status = keep_work(self->profile, &keys[i], &work, error);
    chl_gpu_work_destroy(&work);
    return status;
}

static chl_status add_amounts(pricing *self, const chl_step_key *key, double *amounts,
                              chl_error *error) {
    const json_t *kept = find_work(self->profile, key);
    self->lacks_counts |= !kept;
    if (!kept || json_is_null(kept))
        return CHL_OK;
    chl_gpu_work work = chl_gpu_work_empty();
    chl_status status = chl_gpu_work_from_json(kept, &work, error);
    if (status == CHL_OK && work.frames < 1)
        status = chl_fail(error, CHL_INVALID, "frames: expected at least 1, found none");
    for (int i = 0; i < work.count && status == CHL_OK; i++) {
        double own[CHL_TERMS];
        chl_terms_of(&work.items[i], own);
        for (int term = 0; term < CHL_TERMS; term++)
            amounts[term] += own[term] / (double)work.frames;
    }
    chl_gpu_work_destroy(&work);
    const char *path = self->energy->planner->settings.profile;
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s: gpu_work of %s", path ? path : "the profile", key->step);
    return status;
}

/* A transfer that was not traced moves whole frames, so a new cut needs no counting. */
static void estimate_transfer(const chl_step *step, double rate, double *amounts) {
    chl_work_item item = {step->kind == CHL_STEP_UPLOAD ? CHL_WORK_UPLOAD : CHL_WORK_DOWNLOAD,
                          .launches = 1};
    const chl_array *fields = step->layout.out->fields;
    for (const chl_array *field = fields; field < fields + CHL_FIELDS; field++)
        if (field->type)
            item.bytes += (double)field->rows * (double)chl_array_used_row_bytes(field);
    chl_terms_of(&item, amounts);
    for (int term = 0; term < CHL_TERMS; term++)
        amounts[term] *= rate;
}

/* ---- The load ---- */

/* Beside its own work, each firing is handed on, and a run on the GPU again by its watcher. The
 * machine's `wake_s` has no place here: it is the longest wait, for most of which nothing runs. */
static double overhead_s(const chl_machine *machine, const chl_system_step *step) {
    return step->follows ? 0 : (1 + step->on_gpu) * machine->handoff_s;
}

static chl_status load_pipeline(pricing *self, int index, int first, chl_error *error) {
    const chl_pipeline *pipeline = self->ensemble->pipelines[index];
    const chl_schedule *schedule = &pipeline->schedule;
    const chl_system_step *steps = self->outline->system.steps + first;
    const chl_step_key *keys = self->outline->keys + first;
    double rates[CHL_MAX_STEPS];
    chl_schedule_rates(schedule, rates);
    CHL_TRY(count_work(self, index, keys, error));
    for (int i = 0; i < schedule->step_count; i++) {
        const chl_step *step = &schedule->steps[i];
        const chl_mean_cost mean = chl_profile_mean(self->profile, self->outline, first + i);
        const double extra_s = overhead_s(&self->profile->machine, &steps[i]);
        /* A reframer fires for each frame that it takes, and for each that it makes. */
        const double rate = step->kind == CHL_STEP_REFRAME
                                ? fmax(rates[i], rates[schedule->links[*step->inputs].edge.from])
                                : rates[i];
        chl_step_load *load = &self->steps[first + i];
        *load = (chl_step_load){steps[i].group,
                                steps[i].own_thread,
                                is_transfer(step),
                                rate * (mean.host_s + extra_s),
                                rate * (mean.cpu_s + extra_s),
                                .gpu_s = rate * mean.gpu_s};
        self->groups[load->group].keeps_time = chl_group_keeps_time(schedule, step->stage.group);
        self->uses_gpu |= steps[i].on_gpu;
        if (!steps[i].on_gpu || self->energy->uncounted)
            continue;
        if (load->copy && !find_work(self->profile, &keys[i]))
            estimate_transfer(step, rate, load->amounts);
        else
            CHL_TRY(add_amounts(self, &keys[i], load->amounts, error));
    }
    self->pipelines[index] =
        (chl_pipeline_load){steps->period_s > 0 ? (double)schedule->batch / steps->period_s : 0,
                            strcmp(pipeline->device.label, "cpu") != 0};
    return CHL_OK;
}

static chl_status load_all(pricing *self, chl_error *error) {
    const chl_system *system = &self->outline->system;
    for (int i = 0; i < system->group_count; i++)
        self->groups[i] = (chl_group_load){system->groups[i].pipeline, system->groups[i].workers,
                                           .spins = system->groups[i].spin};
    for (int i = 0, first = 0; i < self->ensemble->count;
         first += self->ensemble->pipelines[i++]->schedule.step_count)
        CHL_TRY(load_pipeline(self, i, first, error));
    return CHL_OK;
}

/* All arrangements on the GPU are priced alike: by their counts, or if the first lacks them, by
 * time. Returns whether this one can be. */
static bool settle_counts(pricing *self) {
    chl_energy_planner *energy = self->energy;
    if (!self->lacks_counts)
        return true;
    for (int i = 0; i < energy->count; i++)
        if (energy->points[i].uses_gpu)
            return false;
    energy->uncounted = true;
    for (int i = 0; i < self->outline->system.step_count; i++)
        memset(self->steps[i].amounts, 0, sizeof self->steps[i].amounts);
    chl_warn(energy->planner->report,
             "without counts of its instructions and bytes, the GPU's work is charged by its time "
             "alone, which is too little%s",
             energy->planner->settings.profile ? "; save the profile with --minimise energy" : "");
    return true;
}

/* ---- The point ---- */

/* Sums are the same in any order, and leave out the steps that a placement inserts. */
static void note_start(const pricing *self, const chl_frame_energy *parts) {
    chl_energy_planner *energy = self->energy;
    const chl_system *system = &self->outline->system;
    for (int i = 0; i < system->step_count; i++) {
        const chl_system_step *step = &system->steps[i];
        if (step->role == CHL_ROLE_SOURCE || step->role == CHL_ROLE_COMPUTE)
            energy->digests[chl_system_pipeline_of(system, i)] +=
                strtoull(self->outline->keys[i].digest, NULL, 16);
        if (step->deadline_s > 0 && (!energy->deadline_s || step->deadline_s < energy->deadline_s))
            energy->deadline_s = step->deadline_s;
    }
    for (int i = 0; i < system->pipeline_count; i++) {
        energy->rates_hz[i] = parts[i].rate_hz;
        energy->paced[i] = self->pipelines[i].rate_hz > 0;
    }
}

static double latency_of(const chl_energy_planner *energy, const chl_system_verdict *verdict,
                         const chl_priced *point) {
    const chl_system *system = verdict->systems;
    double bound_s = 0, frame_s = 0;
    if (energy->deadline_s > 0)
        return point->score.use * energy->deadline_s;
    for (int i = 0; i < system->step_count; i++)
        if (chl_plan_cares_for(system, i))
            bound_s = fmax(bound_s, verdict->ends[i].bound_s);
    for (int i = 0; i < system->pipeline_count; i++)
        frame_s = fmax(frame_s, 1 / point->parts[i].rate_hz);
    return bound_s > 0 ? bound_s : frame_s;
}

/* The analysis passes these, since it lets an overrun shed the less critical stages. */
static int count_overruns(const chl_system *system) {
    int count = 0;
    for (const chl_system_step *at = system->steps; at < system->steps + system->step_count; at++)
        count += at->budget_s > 0 &&
                 (at->on_gpu ? at->cost.gpu_s : at->cost.host_s) > at->budget_s * at->batch;
    return count;
}

/* One that is tried again may have been measured since, so it takes its earlier point's place. */
static chl_priced *find_point(chl_energy_planner *energy, json_t *changes) {
    for (chl_priced *at = energy->points; at < energy->points + energy->count; at++)
        if (at->clocks == energy->clocks && json_equal(at->changes, changes))
            return at;
    if (energy->count == (energy->clocks ? energy->capacity : CHL_MAX_PRICED))
        return NULL;
    chl_priced *added = &energy->points[energy->count];
    if (!(added->arrangement = chl_alloc(1, sizeof *added->arrangement, NULL)))
        return NULL;
    added->changes = json_incref(changes);
    added->clocks = energy->clocks;
    energy->count++;
    return added;
}

static chl_status price(pricing *self, const chl_candidate *candidate, const chl_plan_trial *trial,
                        chl_error *error) {
    chl_energy_planner *energy = self->energy;
    CHL_TRY(chl_outline_create(self->ensemble, &self->outline, error));
    CHL_TRY(load_all(self, error));
    const bool first = !energy->count;
    chl_priced *point = settle_counts(self) ? find_point(energy, trial->changes) : NULL;
    if (!point) {
        energy->planner->unmeasured++;
        return CHL_OK;
    }
    const chl_system *system = &self->outline->system;
    const chl_load_model load = {self->steps,
                                 self->groups,
                                 self->pipelines,
                                 system->step_count,
                                 system->group_count,
                                 system->pipeline_count,
                                 self->profile->machine.cores};
    chl_frame_energy_predict(&load, &energy->tariff, point->parts);
    if (first)
        note_start(self, point->parts);
    *point->arrangement = candidate->arrangement;
    point->score = candidate->score;
    point->uses_gpu = self->uses_gpu;
    point->overruns = count_overruns(&trial->verdict.systems[CHL_AT_WORST]);
    point->latency_s = latency_of(energy, &trial->verdict, point);
    point->cost_j = 0;
    for (int i = 0; i < system->pipeline_count; i++)
        point->cost_j += point->parts[i].frame_j * energy->rates_hz[i];
    return CHL_OK;
}

chl_status chl_energy_price(void *user, const chl_candidate *candidate, const chl_plan_trial *trial,
                            chl_error *error) {
    pricing *self = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->energy = user;
    self->profile = self->energy->planner->profile;
    self->ensemble = &trial->ensemble;
    const chl_status status = price(self, candidate, trial, error);
    chl_free(self->outline);
    chl_free(self);
    return status;
}
