/* Planning: the search for an arrangement of pipelines that meets their deadlines.
 *
 *   timing_plan.c              the job
 *   timing_plan_outputs.c      where the plans go
 *   timing_plan_file.c         a pipeline's text, with flags folded in and paths moved
 *   timing_plan_arrangement.c  what may be changed, and its changes as keys of that text
 *   timing_plan_trial.c        one arrangement: read from its text, analysed and scored
 *   timing_plan_search.c       the search, and the trimming of what it finds
 *   timing_plan_rates.c        around that search: how often monitors can check
 *   timing_plan_moves.c        what to try next: priorities, depths, batches and devices
 *   timing_plan_groups.c       the same: workers, cores, spin and shares of the GPU
 *
 * energy_plan.h goes on from there to the plan that takes least energy. */
#ifndef CHL_JOBS_TIMING_PLAN_H
#define CHL_JOBS_TIMING_PLAN_H

#include "io/atomic_file.h"
#include "io/yaml_edit.h"
#include "jobs/timing_check.h"

/* In the order of CHL_CHANGE_KINDS. */
typedef enum chl_change_kind {
    CHL_CHANGE_SPIN,
    CHL_CHANGE_DEVICE,
    CHL_CHANGE_ALGORITHM,
    CHL_CHANGE_WORKERS,
    CHL_CHANGE_BATCH,
    CHL_CHANGE_SMS,
    CHL_CHANGES
} chl_change_kind;

#define CHL_CHANGE_KINDS "spin|device|algorithm|workers|batch|sms"

/* Another algorithm for the stages of a type, as a value of one of their keys. */
typedef struct chl_swap {
    const char *type, *key, *value;
} chl_swap;

/* The first stands for none, and {0} ends them. */
extern const chl_swap chl_swaps[];

/* What may be changed in one pipeline. Stages and edges have the numbers that they were read with.
 */
typedef struct chl_part {
    int batch, group_count;
    /* Without names. `workers` is 0 where the file does not say. */
    chl_group groups[CHL_MAX_GROUPS];
    chl_name names[CHL_MAX_GROUPS];
    int group_of[CHL_MAX_STAGES], priorities[CHL_MAX_STAGES], every[CHL_MAX_STAGES];
    uint64_t on_gpu; /* a bit for each stage, as in all sets of stages */
    int depths[CHL_MAX_EDGES];
    int swaps[CHL_MAX_STAGES]; /* in chl_swaps */
} chl_part;

typedef struct chl_arrangement {
    chl_part parts[CHL_SYSTEM_MAX_PIPELINES];
} chl_arrangement;

/* The better first. */
typedef enum chl_grade {
    CHL_GRADE_GOOD,  /* it has the slack that was asked for, and no paced end has lost its bound */
    CHL_GRADE_TIGHT, /* it meets the deadlines */
    CHL_GRADE_MISSES,
    CHL_GRADE_NONE, /* it cannot be run, or its costs are not known */
} chl_grade;

typedef struct chl_score {
    chl_grade grade;
    double distance; /* from being good; it falls even while there is still no bound */
    int lost;        /* bounds: of paced ends that had one, and of monitors' detection */
    int size;        /* of the change: the sum of its moves' */
    double left;     /* to pipelines without deadlines: cores, and their fraction of the GPU */
    double taken;    /* workers, their cores, again if they spin, and the fraction of SMs owned */
    int keys;        /* that change */
    double use;      /* the largest bound, over its deadline */
} chl_score;

typedef struct chl_candidate {
    chl_arrangement arrangement;
    chl_score score;
} chl_candidate;

/* An arrangement as it would be written, and what the analysis makes of it. */
typedef struct chl_plan_trial {
    json_t *changes;
    chl_yaml_edit texts[CHL_SYSTEM_MAX_PIPELINES];
    chl_ensemble ensemble;
    chl_system_verdict verdict;
    chl_system_verdict deep; /* with links as deep as can be */
} chl_plan_trial;

typedef struct chl_planner {
    chl_ensemble given;                            /* the files and flags, as they came */
    chl_yaml_edit bases[CHL_SYSTEM_MAX_PIPELINES]; /* the same, as texts for the outputs' places */
    char *places;                                  /* those, a line for each */
    chl_arrangement start;                         /* what those texts hold */
    chl_profile *profile;
    chl_check_settings settings;
    const chl_options *options;
    chl_report *report, quiet; /* the second only says when to stop */
    cpu_set_t cores;           /* that may be given out */
    bool devices_fixed, has_gpu;
    bool measuring; /* it may measure what the profile lacks, at this point in the search */
    double target;  /* a good bound is at most this much of its deadline */
    double until_s;
    json_t *rejected; /* its keys are the changes that failed their last check */
    int tried, unmeasured;
    int bounded; /* paced ends without a deadline that had a bound at the start */
    bool cut_short;
    /* For energy: */
    bool kept[CHL_CHANGES]; /* no plan may make these */
    double gpu_stretch;     /* if over 1, the GPU's times are so much longer, at other clocks */
    /* Hears of each arrangement that gets a score, while its trial is open. */
    chl_status (*assessed)(void *user, const chl_candidate *candidate, const chl_plan_trial *trial,
                           chl_error *error);
    void *user;
} chl_planner;

static inline uint64_t chl_stage_bit(int stage) {
    return UINT64_C(1) << stage;
}

/* timing_plan_outputs.c */

typedef struct chl_plan_outputs {
    int count;
    char paths[CHL_SYSTEM_MAX_PIPELINES][PATH_MAX];
    const char *made_folder; /* which goes again if nothing is written */
    chl_atomic_file files[CHL_SYSTEM_MAX_PIPELINES];
} chl_plan_outputs;

/* Takes the `lines` of -o, which must outlive it, and refuses any that would replace an input.
 * Close it even if this fails. */
chl_status chl_plan_outputs_name(chl_plan_outputs *self, const chl_planner *planner,
                                 const char *lines, chl_error *error);

/* NULL for standard output. */
const char *chl_plan_output_file(const chl_plan_outputs *self, int index);

chl_status chl_plan_outputs_write(chl_plan_outputs *self, const chl_yaml_edit *texts,
                                  chl_report *report, chl_error *error);

void chl_plan_outputs_close(chl_plan_outputs *self);

/* timing_plan_file.c */

/* The text of pipeline `index`, which means at `output` what the file and `flags` do here. Without
 * an `output` its paths are absolute. Close it even if this fails. */
chl_status chl_plan_fold(const chl_ensemble *given, int index, const chl_options *flags,
                         const char *output, chl_yaml_edit *text, chl_error *error);

/* Sets a key of one link, and first splits any row of arrows that has it. It takes `value`. */
chl_status chl_plan_set_link(chl_yaml_edit *text, const chl_pipeline *pipeline, int edge,
                             const char *key, json_t *value, chl_error *error);

/* timing_plan_arrangement.c */

void chl_part_read(const chl_pipeline *pipeline, const chl_yaml_edit *text, chl_part *part);

/* The stages of a group. */
uint64_t chl_part_members(const chl_part *part, const chl_pipeline *pipeline, int group);

/* A list for each pipeline, of objects with `key` as --set spells it, `from` and `to`. With
 * `texts`, the changes are made there too. Release the lists even if this fails. */
chl_status chl_plan_changes(const chl_planner *self, const chl_arrangement *arrangement,
                            chl_yaml_edit *texts, json_t **changes, chl_error *error);

/* Whether it makes a change of a kind that is kept. */
bool chl_plan_breaks_promise(const chl_planner *self, const chl_arrangement *arrangement);

/* timing_plan_trial.c */

/* Writes the texts, and reads them as pipelines. Close the trial even if this fails. */
chl_status chl_plan_open(const chl_planner *self, const chl_arrangement *arrangement,
                         chl_plan_trial *trial, chl_error *error);

void chl_plan_close(chl_plan_trial *trial);

/* Fills the trial's verdicts, and all of the score but its size. */
chl_status chl_plan_assess(chl_planner *self, chl_candidate *candidate, chl_plan_trial *trial,
                           chl_error *error);

/* Whether this end is one that the plan is for: one with a deadline, or if there is none, any that
 * is paced. */
bool chl_plan_cares_for(const chl_system *system, int step);

/* Paced ends without a deadline that have a bound. */
int chl_plan_count_bounded(const chl_system_verdict *verdict);

bool chl_score_is_better(const chl_score *a, const chl_score *b);

/* timing_plan_search.c */

/* The best that it finds, whatever its grade. */
chl_status chl_plan_search(chl_planner *self, const chl_arrangement *from, chl_candidate *best,
                           chl_error *error);

/* Notes in `set` the arrangement, by its changes. */
chl_status chl_plan_note(const chl_planner *self, const chl_arrangement *arrangement, json_t *set,
                         bool *known, chl_error *error);

/* Whether the search's time is up, which then cuts it short. */
bool chl_plan_is_late(chl_planner *self);

bool chl_plan_is_noted(const json_t *set, const json_t *changes);

/* timing_plan_rates.c */

/* Raises the monitors' rates in an arrangement that meets the deadlines, and changes nothing else.
 */
chl_status chl_plan_raise_rates(chl_planner *planner, chl_candidate *best, chl_error *error);

typedef chl_status chl_plan_searcher(chl_planner *self, const chl_arrangement *from,
                                     chl_candidate *best, chl_error *error);

/* Searches with the monitors at their full rates, and failing that, at the highest that allow a
 * plan. */
chl_status chl_plan_search_rates(chl_planner *planner, chl_plan_searcher *search,
                                 chl_candidate *best, chl_error *error);

/* timing_plan_groups.c */

/* An eighth, a quarter, a half or three quarters of the SMs; or any number that has been measured.
 */
bool chl_plan_is_worth_sms(const chl_profile *profile, int sms);

/* timing_plan_moves.c */

/* The stages that a plan may put on either device. */
uint64_t chl_plan_movable_stages(const chl_pipeline *pipeline);

/* Hears of an arrangement that is one move of this `size` away. */
typedef chl_status chl_move_taker(void *user, const chl_arrangement *next, int size,
                                  chl_error *error);

/* Offers what might help, going by what `trial` shows of `from`. */
chl_status chl_plan_offer_moves(const chl_planner *self, const chl_arrangement *from,
                                const chl_plan_trial *trial, chl_move_taker *take, void *user,
                                chl_error *error);

#endif
