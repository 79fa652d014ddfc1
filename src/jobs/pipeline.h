/* A pipeline of stages by name, as a file or a job describes it: checked, run and summarised. */
#ifndef CHL_JOBS_PIPELINE_H
#define CHL_JOBS_PIPELINE_H

#include "jobs/console_options.h"
#include "jobs/stage_type.h"
#include "stream/batch.h"
#include "timing/system.h"

/* What any job that streams takes: unpaced, frames, duration_s and trace. */
extern const chl_option chl_stream_options[];

/* What a pipeline file adds: deadline_s, criticality, modes, recover_s, batch, memory, lock_memory
 * and background. */
extern const chl_option chl_pipeline_options[];

/* What it adds for `run` alone: admit. */
extern const chl_option chl_admit_options[];

/* What a job whose stages have live options takes. */
extern const chl_option chl_change_options[];

typedef struct chl_pipeline_settings {
    bool unpaced, lock_memory, background, admit;
    enum { CHL_MODES_ON, CHL_MODES_PACED, CHL_MODES_OFF } modes;
    int64_t frames;
    double duration_s, deadline_s, recover_s, batch;
    const char *trace, *change, *criticality;
    size_t memory;
} chl_pipeline_settings;

/* What any stage has beside its own options. All zeros is the default. */
typedef struct chl_placement {
    const char *type, *device, *group;
    int64_t priority;
    double deadline_s;
    bool no_deadline;
    const char *profile_from;
    /* Those of chl_stage_timing_options. A time that is not over 0 is not given. */
    const char *criticality;
    int64_t every;
    double budget_s, cost_s, period_s, jitter_s;
    const char *rank, *ranks;
    /* These are not options: */
    void *opened;  /* a config that the caller has opened, and will close */
    bool onlooker; /* as for a chl_stage */
} chl_placement;

extern const chl_option chl_placement_options[];

/* More for a placement. A stage with an option of its own by one of these names keeps that. */
extern const chl_option chl_stage_timing_options[];

typedef struct chl_member {
    chl_name name;
    chl_stage_type type;
    const chl_option *own_tables[2]; /* for a type that is only an operator */
    chl_options *options, *degraded;
    void *config;
    bool borrowed; /* that config */
} chl_member;

typedef struct chl_pipeline {
    chl_options *options; /* the settings', and chl_device_options */
    chl_pipeline_settings settings;
    int criticality; /* theirs, as a number */
    chl_report *report;
    chl_device device;
    bool sought_gpu;
    bool sized_main; /* the main group's workers follow from the device's threads */
    bool imagined;   /* it is placed for `machine`, and has no `device.gpu` even if that has */
    chl_machine machine;
    chl_graph graph; /* of the arrays below */
    chl_member members[CHL_MAX_STAGES];
    chl_stage stages[CHL_MAX_STAGES];
    chl_edge edges[CHL_MAX_EDGES];
    chl_group groups[CHL_MAX_GROUPS]; /* the first is "main", for stages that name none */
    chl_name group_names[CHL_MAX_GROUPS];
    chl_batch_choice batch; /* if it was chosen */
    chl_schedule schedule;
    chl_console *console; /* NULL unless the options ask for one */
} chl_pipeline;

/* Takes the tables of settings, chl_console_options and chl_device_options from `options`. Destroy
 * the pipeline even if this fails. */
chl_status chl_pipeline_create(const chl_options *options, chl_report *report,
                               chl_pipeline **pipeline, chl_error *error);

/* The same, to be placed as it would be on `machine`, unless that is NULL. It then loads no CUDA,
 * and cannot run. */
chl_status chl_pipeline_create_for(const chl_machine *machine, const chl_options *options,
                                   chl_report *report, chl_pipeline **pipeline, chl_error *error);

/* Opens a stage with a copy of `options`, which may hold settings that are not its own. */
chl_status chl_pipeline_add(chl_pipeline *self, const char *name, const chl_stage_type *type,
                            const chl_options *options, const chl_placement *placement,
                            chl_error *error);

/* `edge` is between stages, numbered as they were added. */
chl_status chl_pipeline_link(chl_pipeline *self, chl_edge edge, chl_error *error);

/* Does every check that needs nothing to be started, and chooses the batch. */
chl_status chl_pipeline_compile(chl_pipeline *self, chl_error *error);

/* Adds to `result` what the compiled pipeline is. */
void chl_pipeline_describe(const chl_pipeline *self, json_t *result);

/* The part of that which a run's summary lacks: its device, its deadline and so on. */
void chl_pipeline_describe_choices(const chl_pipeline *self, json_t *result);

/* Runs it, and adds that and what it did: elapsed_s, frames, stages, links, results and so on. A
 * signal ends it cleanly. */
chl_status chl_pipeline_run(chl_pipeline *self, json_t *result, chl_error *error);

/* Accepts NULL. */
void chl_pipeline_destroy(chl_pipeline *self);

/* All of that for stages in a row, each named after its type, with blocking links of `depth`
 * frames. Each takes what it knows from `options`. Unless that has a `device`, all is on the CPU.
 */
chl_status chl_pipeline_run_chain(const chl_stage_type *const *types, int count, int depth,
                                  const chl_options *options, chl_report *report, json_t *result,
                                  chl_error *error);

/* The same, where a stage whose entry in `configs` is not NULL is already open. */
chl_status chl_pipeline_run_opened(const chl_stage_type *const *types, void *const *configs,
                                   int count, int depth, const chl_options *options,
                                   chl_report *report, json_t *result, chl_error *error);

#endif
