#include "jobs/pipeline.h"

#include "cluster/ranks.h"
#include "core/memory.h"
#include "core/text.h"
#include "jobs/pipeline_outputs.h"
#include "jobs/pipeline_place.h"
#include "jobs/pipeline_ranks.h"
#include "stream/describe.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

const chl_option chl_stream_options[] = {
    {CHL_OPTION(chl_pipeline_settings, unpaced, FLAG),
     "go as fast as possible, rather than at the sources' own rate"},
    {CHL_OPTION(chl_pipeline_settings, frames, INTEGER), "end each source after this many frames",
     .min = 1, .max = 1e15},
    {CHL_OPTION(chl_pipeline_settings, duration_s, REAL),
     "end each source after this much of its stream", "s", .min = 1e-9, .max = 1e9},
    {CHL_OPTION(chl_pipeline_settings, trace, PATH), "write a timeline that Perfetto opens",
     "FILE.json"},
    {0},
};

const chl_option chl_pipeline_options[] = {
    {CHL_OPTION(chl_pipeline_settings, deadline_s, REAL),
     "the longest that a frame should take, from its last sample to each end of the pipeline", "s",
     .min = 1e-9, .max = 1e6},
    {CHL_OPTION(chl_pipeline_settings, criticality, TEXT),
     "of the stages that state none: 0 to 7, low for 0 or high for 1", "LEVEL"},
    {CHL_OPTION(chl_pipeline_settings, modes, CHOICE),
     "whether budgets count and raise the mode; with paced, they do not in an unpaced run",
     .fallback = "on", .choices = "on|paced|off"},
    {CHL_OPTION(chl_pipeline_settings, recover_s, REAL),
     "the mode steps down after this long without an overrun", "s", .fallback = "1", .min = 1e-6,
     .max = 1e6},
    {CHL_OPTION(chl_pipeline_settings, batch, REAL_OR_AUTO),
     "frames that sources hand on at once; auto is the most that meet the deadline",
     .fallback = "1", .min = 1, .max = CHL_MAX_BATCH},
    {CHL_OPTION(chl_pipeline_settings, memory, BYTES),
     "refuse to start if the rings and stages need more host memory than this", .fallback = "auto"},
    {CHL_OPTION(chl_pipeline_settings, lock_memory, FLAG), "keep the process from being paged out"},
    {CHL_OPTION(chl_pipeline_settings, background, FLAG),
     "among several pipelines, end when those that are not in the background have"},
    {0},
};

const chl_option chl_admit_options[] = {
    {CHL_OPTION(chl_pipeline_settings, admit, FLAG),
     "analyse the timing first, and exit 3 without starting if a deadline can be missed"},
    {0},
};

const chl_option chl_change_options[] = {
    {CHL_OPTION(chl_pipeline_settings, change, LINES),
     "change a live option from a frame on, as a summary's `changes` say; may be given many times",
     "STAGE.KEY=VALUE@FRAME"},
    {0},
};

const chl_option chl_placement_options[] = {
    {CHL_OPTION(chl_placement, type, TEXT), "what it does; by default, its name", "TYPE"},
    {CHL_OPTION(chl_placement, device, TEXT), "where it runs; by default, the pipeline's device",
     "auto|cpu|cuda[:N]"},
    {CHL_OPTION(chl_placement, group, TEXT), "whose workers run it", "NAME", .fallback = "main"},
    {CHL_OPTION(chl_placement, priority, INTEGER),
     "of two stages that are ready in a group, the higher goes first", .fallback = "0",
     .min = -1000000, .max = 1000000},
    {CHL_OPTION(chl_placement, deadline_s, REAL),
     "for frames to get through this stage, in place of the pipeline's", "s", .min = 1e-9,
     .max = 1e6},
    {CHL_OPTION(chl_placement, no_deadline, FLAG), "frames that end here may take any time"},
    {CHL_OPTION(chl_placement, profile_from, PATH),
     "a recording, capture or scene that stands in for a source while its pipeline is profiled",
     "FILE"},
    {0},
};

const chl_option chl_stage_timing_options[] = {
    {CHL_OPTION(chl_placement, criticality, TEXT),
     "the highest mode that it runs in: 0 to 7, low for 0 or high for 1; by default the pipeline's",
     "LEVEL"},
    {CHL_OPTION(chl_placement, budget_s, REAL), "a frame that takes longer here raises the mode",
     "s", .min = 1e-9, .max = 1e6},
    {CHL_NESTED(degrade),
     "in place of being shed: {every: N} to take one frame in N, and values of live options"},
    {CHL_OPTION(chl_placement, every, INTEGER),
     "take only one frame in this many, which is no loss; the stages after it follow", "N",
     .fallback = "1", .min = 1, .max = CHL_MAX_EVERY},
    {CHL_OPTION(chl_placement, cost_s, REAL),
     "the longest that a frame takes here, for the timing analysis", "s", .min = 1e-9, .max = 1e6},
    {CHL_OPTION(chl_placement, period_s, REAL),
     "from one of a source's frames to the next; for a live one, the shortest", "s", .min = 1e-9,
     .max = 1e6},
    {CHL_OPTION(chl_placement, jitter_s, REAL),
     "how late after its last sample a source can hand on a frame, for the timing analysis", "s",
     .min = 0, .max = 1e6},
    {CHL_OPTION(chl_placement, rank, TEXT),
     "the rank that runs it under mpirun, by default 0; a list, or all, replicates it",
     "K|[K, ...]|all"},
    {CHL_OPTION(chl_placement, ranks, TEXT), "the same as rank", "K|[K, ...]|all"},
    {0},
};

/* Leaves `level` as it is without a `text`. */
static chl_status read_criticality(const char *text, const chl_options *options, int *level,
                                   chl_error *error) {
    if (!text)
        return CHL_OK;
    double number = !strcasecmp(text, "high");
    if (number || !strcasecmp(text, "low") ||
        (chl_text_to_real(text, &number) && number >= 0 && number <= CHL_MAX_CRITICALITY &&
         number == floor(number))) {
        *level = (int)number;
        return CHL_OK;
    }
    chl_error_set(error, "expected 0 to %d, low or high, found \"%.80s\"", CHL_MAX_CRITICALITY,
                  text);
    const chl_setting *setting = chl_options_find(options, "criticality");
    return setting ? chl_setting_blame(setting, error) : CHL_INVALID;
}

chl_status chl_pipeline_create(const chl_options *options, chl_report *report,
                               chl_pipeline **pipeline, chl_error *error) {
    return chl_pipeline_create_for(NULL, options, report, pipeline, error);
}

chl_status chl_pipeline_create_for(const chl_machine *machine, const chl_options *options,
                                   chl_report *report, chl_pipeline **pipeline, chl_error *error) {
    chl_pipeline *self = *pipeline = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    const chl_pipeline_settings *settings = &self->settings;
    self->report = report;
    if ((self->imagined = machine))
        self->machine = *machine;
    CHL_TRY(chl_options_create(&self->options, error));
    CHL_TRY(chl_options_merge(self->options, options, error));
    CHL_TRY(chl_table_bind(chl_stream_options, self->options, &self->settings, error));
    CHL_TRY(chl_table_bind(chl_pipeline_options, self->options, &self->settings, error));
    CHL_TRY(chl_table_bind(chl_admit_options, self->options, &self->settings, error));
    CHL_TRY(chl_table_bind(chl_change_options, self->options, &self->settings, error));
    if (settings->batch > floor(settings->batch))
        return chl_options_refuse(options, "batch", error, "expected a whole number or auto");
    CHL_TRY(read_criticality(settings->criticality, options, &self->criticality, error));
    CHL_TRY(chl_console_from_options(self->options, report, &self->console, error));
    self->graph = (chl_graph){self->stages,
                              self->edges,
                              self->groups,
                              .group_count = 1,
                              .frames = settings->frames,
                              .deadline_s = fmax(settings->deadline_s, 0),
                              .duration_s = isnan(settings->duration_s) ? 0 : settings->duration_s};
    self->groups->name = "main";
    return chl_pipeline_open_device(self, error);
}

static chl_status find_group(const chl_pipeline *self, const char *name, int *group,
                             chl_error *error) {
    for (*group = 0; *group < self->graph.group_count; ++*group)
        if (!name || chl_text_same_name(name, self->groups[*group].name))
            return CHL_OK;
    return chl_fail(error, CHL_INVALID, "there is no group called \"%.80s\" under groups", name);
}

static chl_status open_member(chl_member *member, const chl_options *options, chl_report *report,
                              chl_error *error) {
    chl_stage_type *type = &member->type;
    if (!type->tables) {
        member->own_tables[0] = type->op->options;
        type->tables = member->own_tables;
    }
    CHL_TRY(chl_options_create(&member->options, error));
    CHL_TRY(chl_options_merge(member->options, options, error));
    if (member->borrowed)
        return CHL_OK;
    member->config =
        chl_alloc(1, type->config_bytes ? type->config_bytes : type->op->config_bytes, error);
    if (!member->config)
        return CHL_FAILED;
    if (type->open)
        return type->open(member->options, report, member->config, error);
    return type->op->options
               ? chl_table_bind(type->op->options, member->options, member->config, error)
               : CHL_OK;
}

static chl_status take_timing(const chl_placement *placement, const chl_options *options,
                              chl_stage *stage, chl_error *error) {
    stage->budget_s = fmax(placement->budget_s, 0);
    stage->every = placement->every;
    stage->cost_s = fmax(placement->cost_s, 0);
    stage->period_s = fmax(placement->period_s, 0);
    stage->jitter_s = fmax(placement->jitter_s, 0);
    if ((stage->period_s || stage->jitter_s) && !chl_operator_is_source(stage->op))
        return chl_fail(error, CHL_INVALID,
                        "only a source can have %s; a %s stage follows its input",
                        stage->period_s ? "period_s" : "jitter_s", stage->op->name);
    return read_criticality(placement->criticality, options, &stage->criticality, error);
}

chl_status chl_pipeline_add(chl_pipeline *self, const char *name, const chl_stage_type *type,
                            const chl_options *options, const chl_placement *placement,
                            chl_error *error) {
    if (self->graph.stage_count == CHL_MAX_STAGES)
        return chl_fail(error, CHL_INVALID, "a pipeline has at most %d stages", CHL_MAX_STAGES);
    CHL_TRY(chl_check_name(name, error));
    chl_member *member = &self->members[self->graph.stage_count];
    chl_stage *stage = &self->stages[self->graph.stage_count++];
    snprintf(member->name.text, sizeof member->name.text, "%s", name);
    member->type = *type;
    member->borrowed = (member->config = placement->opened);
    const double deadline_s =
        placement->deadline_s > 0 ? placement->deadline_s : self->settings.deadline_s;
    *stage = (chl_stage){type->op,
                         .name = member->name.text,
                         .priority = (int)placement->priority,
                         .deadline_s = deadline_s > 0 && !placement->no_deadline ? deadline_s : 0,
                         .own_deadline = placement->deadline_s > 0,
                         .onlooker = placement->onlooker,
                         .criticality = self->criticality};
    if (stage->own_deadline && chl_operator_is_source(type->op))
        return chl_fail(error, CHL_INVALID,
                        "latency starts at a source, so it can have no deadline_s");
    CHL_TRY(take_timing(placement, options, stage, error));
    if (self->settings.modes == CHL_MODES_OFF ||
        (self->settings.modes == CHL_MODES_PACED && self->settings.unpaced))
        stage->budget_s = 0;
    if (placement->profile_from && (type->op->inputs || chl_port_count(type->op->outputs) != 1))
        return chl_fail(error, CHL_INVALID,
                        "profile_from is for a source with one output and no input");
    CHL_TRY(chl_pipeline_read_ranks(placement, options, stage, error));
    CHL_TRY(find_group(self, placement->group, &stage->group, error));
    CHL_TRY(chl_pipeline_place(self, placement->device, stage, error));
    CHL_TRY(open_member(member, options, self->report, error));
    stage->config = member->config;
    return CHL_OK;
}

chl_status chl_pipeline_link(chl_pipeline *self, chl_edge edge, chl_error *error) {
    if (self->graph.edge_count == CHL_MAX_EDGES)
        return chl_fail(error, CHL_INVALID, "a pipeline has at most %d links", CHL_MAX_EDGES);
    self->edges[self->graph.edge_count++] = edge;
    return CHL_OK;
}

static chl_status check_rank_memory(const chl_pipeline *self, int rank, size_t limit,
                                    chl_error *error) {
    const chl_schedule *schedule = &self->schedule;
    double host = 0, gpu = 0;
    const chl_step *largest = NULL;
    for (const chl_step *step = schedule->steps; step < schedule->steps + schedule->step_count;
         step++) {
        if (step->rank != rank)
            continue;
        host += (double)chl_step_bytes(step, false);
        gpu += (double)chl_step_bytes(step, true);
        if (!step->stage.on_gpu)
            host +=
                (double)step->layout.scratch_bytes * schedule->groups[step->stage.group].workers;
        if (!largest || (double)step->rings->slots * (double)step->rings->slot_bytes >
                            (double)largest->rings->slots * (double)largest->rings->slot_bytes)
            largest = step;
    }
    const bool gpu_short = self->device.gpu && gpu > (double)self->device.memory_bytes;
    if (!largest || (host <= (double)limit && !gpu_short))
        return CHL_OK;
    return chl_fail(error, CHL_INVALID,
                    "it needs %.4g MiB of %s memory, and may have %.4g; the largest ring is %s's, "
                    "with %d frames of %.4g MiB",
                    (gpu_short ? gpu : host) / CHL_MIB, gpu_short ? "GPU" : "host",
                    (double)(gpu_short ? self->device.memory_bytes : limit) / CHL_MIB,
                    largest->name, largest->rings->slots,
                    (double)largest->rings->slot_bytes / CHL_MIB);
}

/* Each of several processes knows only its own limits. */
static chl_status check_memory(const chl_pipeline *self, size_t limit, chl_error *error) {
    const chl_ranks ranks = chl_ranks_now();
    if (!self->schedule.ranks)
        return check_rank_memory(self, 0, limit, error);
    for (int rank = 0; rank < self->schedule.ranks && rank < CHL_MAX_RANKS; rank++)
        if ((ranks.count == 1 || rank == ranks.rank) &&
            check_rank_memory(self, rank, limit, error) != CHL_OK) {
            chl_error_prefix(error, "on rank %d", rank);
            return CHL_INVALID;
        }
    return CHL_OK;
}

static chl_status compile_stages(chl_pipeline *self, size_t limit, chl_error *error) {
    const bool automatic = isnan(self->settings.batch);
    if (automatic && self->imagined)
        return chl_fail(error, CHL_INVALID,
                        "batch: auto is chosen by a rehearsal on the machine itself; give the "
                        "number that run --check finds there");
    CHL_TRY(chl_pipeline_spread(self, error));
    CHL_TRY(chl_pipeline_size_main_group(self, error));
    CHL_TRY(chl_pipeline_check_outputs(self, error));
    self->graph.batch = automatic ? 1 : (int64_t)self->settings.batch;
    CHL_TRY(chl_schedule_compile(&self->graph, &self->schedule, error));
    CHL_TRY(check_memory(self, limit, error));
    if (!automatic)
        return CHL_OK;
    chl_notice(self->report, "rehearsing the stages, to choose the batch");
    CHL_TRY(chl_batch_choose(&self->graph, &self->device, limit / 2, &self->batch, error));
    if (!self->batch.meets)
        chl_warn(self->report,
                 "no batch meets the deadline: with a margin, single frames take about %.3g s",
                 self->batch.latency_s);
    if (self->batch.load > 1)
        chl_warn(
            self->report,
            "a stage takes %.2g times as long as its frames do to come, so it will fall behind",
            self->batch.load);
    self->graph.batch = self->batch.batch;
    chl_schedule_destroy(&self->schedule);
    return chl_schedule_compile(&self->graph, &self->schedule, error);
}

chl_status chl_pipeline_compile(chl_pipeline *self, chl_error *error) {
    const size_t available = self->imagined ? SIZE_MAX : chl_memory_limit();
    const size_t limit = self->settings.memory ? self->settings.memory : available;
    CHL_TRY(compile_stages(self, limit, error));
    if (!self->console)
        return CHL_OK;
    CHL_TRY(chl_console_attach(self->console, &self->graph, &self->schedule, error));
    return check_memory(self, limit, error);
}

void chl_pipeline_describe_choices(const chl_pipeline *self, json_t *result) {
    json_object_update_new(result,
                           json_pack("{s:s, s:s, s:o*, s:o*, s:b}", "device", self->device.label,
                                     "device_name", self->device.description, "deadline_s",
                                     json_real(self->settings.deadline_s), "predicted_latency_s",
                                     self->batch.batch ? json_real(self->batch.latency_s) : NULL,
                                     "uses_standard_output", chl_pipeline_uses_stdout(self)));
}

void chl_pipeline_describe(const chl_pipeline *self, json_t *result) {
    cpu_set_t allowed, usable;
    for (int i = 0;
         i < self->graph.group_count && sched_getaffinity(0, sizeof allowed, &allowed) == 0; i++) {
        CPU_AND(&usable, &allowed, &self->groups[i].cores);
        if (!CPU_EQUAL(&usable, &self->groups[i].cores))
            chl_warn(self->report, "group %s has cores that this process may not use",
                     self->groups[i].name);
    }
    chl_pipeline_describe_choices(self, result);
    chl_schedule_describe(&self->schedule, &self->device, result);
    chl_schedule_fold_replicas(&self->schedule, result);
}

void chl_pipeline_destroy(chl_pipeline *self) {
    if (!self)
        return;
    chl_console_destroy(self->console);
    chl_schedule_destroy(&self->schedule);
    for (chl_member *member = self->members; member < self->members + CHL_MAX_STAGES; member++) {
        void *own = member->borrowed ? NULL : member->config;
        if (own && member->type.close)
            member->type.close(own);
        chl_free(own);
        chl_options_destroy(member->options);
        chl_options_destroy(member->degraded);
    }
    chl_options_destroy(self->options);
    chl_free(self);
}
