/* A subcommand: how a job's options are typed, and how its result is shown. */
#ifndef CHL_CLI_COMMAND_H
#define CHL_CLI_COMMAND_H

#include "jobs/registry.h"

#include <stdio.h>

typedef struct command {
    const chl_job *job;
    const char *summary; /* one line */
    const char *usage;   /* what follows the subcommand's name */
    const char *example; /* the same */
    /* The options that bare words fill, in order. Lines take the rest, or those before a -- if
     * another option follows. */
    const char *arguments[3];
    bool keeps_breaks; /* in such a word, as CHL_BREAK_IN_WORD; otherwise they are refused */
    void (*print)(const json_t *result, FILE *out);
} command;

extern const command bench_command;
extern const command detect_command;
extern const command score_command;
extern const command calibrate_command;
extern const command convert_command;
extern const command geocode_command;
extern const command prune_command;
extern const command focus_command;
extern const command infer_command;
extern const command info_command;
extern const command init_command;
extern const command quality_command;
extern const command compare_command;
extern const command record_command;
extern const command replay_command;
extern const command run_command;
extern const command simulate_command;
extern const command timing_check_command;
extern const command timing_plan_command;
extern const command timing_cache_command;
extern const command timing_tail_command;
extern const command timing_jobs_command;
extern const command timing_tasks_command;
extern const command energy_measure_command;
extern const command energy_predict_command;
extern const command energy_calibrate_command;
extern const command energy_clocks_command;

/* What the command line says, beyond the job's options. */
typedef struct switches {
    bool help, json, quiet;
} switches;

chl_status parse_arguments(const command *self, int count, char **words, chl_options *options,
                           switches *found, chl_error *error);

void print_bench_backproject(const json_t *result, FILE *out);
void print_bench_ffbp(const json_t *result, FILE *out);
void print_bench_decode(const json_t *result, FILE *out);
void print_timing_verdict(const json_t *result, FILE *out);
void print_monitors(const json_t *result, FILE *out);
void print_energy(const json_t *energy, FILE *out);
void print_bench_deadline(const json_t *result, FILE *out);
void print_bench_scale(const json_t *result, FILE *out);
void print_infer_profile(const json_t *result, FILE *out);

/* The unit, from uJ to MJ, that puts an energy between 1 and 1000. */
typedef struct energy_unit {
    const char *name;
    double joules;
} energy_unit;
energy_unit energy_unit_for(double joules);

void print_help(const command *self);

/* Prints one entry of a list of options, with its help wrapped beside it. */
void print_entry(const char *label, const char *help);

/* A member of a JSON object; NAN and "" stand for one that is absent. */
double number_at(const json_t *object, const char *key);
const char *text_at(const json_t *object, const char *key);

static inline const char *plural(double count) {
    return count == 1 ? "" : "s";
}

#endif
