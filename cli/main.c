/* The chirpline command: picks a subcommand, runs its job and shows the result. */
#include "command.h"
#include "launch.h"

#include "cluster/session.h"
#include "core/text.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const command *const commands[] = {
    &focus_command,          &detect_command,
    &simulate_command,       &run_command,
    &record_command,         &replay_command,
    &init_command,           &info_command,
    &bench_command,          &quality_command,
    &compare_command,        &calibrate_command,
    &score_command,          &geocode_command,
    &convert_command,        &timing_check_command,
    &timing_plan_command,    &timing_jobs_command,
    &timing_tail_command,    &timing_cache_command,
    &timing_tasks_command,   &energy_measure_command,
    &energy_predict_command, &energy_calibrate_command,
    &energy_clocks_command,  &infer_command,
    &prune_command,
};

double number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Whether a subcommand is one of those, such as "timing jobs", that share the first word `group`.
 */
static bool is_in_group(const command *self, const char *group) {
    const char *name = self->job->name;
    return !strncmp(name, group, strlen(group)) && name[strlen(group)] == ' ';
}

static bool is_group(const char *word) {
    for (size_t i = 0; i < CHL_COUNT(commands); i++)
        if (is_in_group(commands[i], word))
            return true;
    return false;
}

/* `group` is NULL for all the subcommands. */
static void print_overview(const char *group, FILE *out) {
    if (!is_first_rank())
        return;
    fputs("Chirpline: real-time radar on ordinary CPUs and GPUs.\n\n"
          "Usage: chirpline SUBCOMMAND [OPTIONS]\n\n",
          out);
    for (size_t i = 0; i < CHL_COUNT(commands); i++)
        if (!group || is_in_group(commands[i], group))
            fprintf(out, "  %-16s %s\n", commands[i]->job->name, commands[i]->summary);
    fputs("\nchirpline SUBCOMMAND --help gives the options and an example.\n", out);
}

static chl_status find_command(const char *name, const command **found, chl_error *error) {
    chl_suggestion nearest = {.typed = name};
    for (size_t i = 0; i < CHL_COUNT(commands); i++) {
        *found = commands[i];
        if (!strcmp(name, commands[i]->job->name))
            return CHL_OK;
        chl_suggestion_offer(&nearest, commands[i]->job->name);
    }
    if (nearest.best)
        return chl_fail(error, CHL_INVALID, "unknown subcommand \"%.80s\"; did you mean %s?", name,
                        nearest.best);
    return chl_fail(error, CHL_INVALID, "unknown subcommand \"%.80s\"; see chirpline --help", name);
}

/* The observer's `user` says whether a progress bar is on the screen. */
static void clear_bar(bool *drawn) {
    if (*drawn)
        fputs("\r\033[K", stderr);
    *drawn = false;
}

static void draw_bar(void *drawn, double fraction) {
    static const char bar[] = "########################################";
    const int width = (int)sizeof bar - 1;
    fprintf(stderr, "\r[%-*.*s] %3.0f%%", width, (int)(fraction * width), bar, 100 * fraction);
    *(bool *)drawn = true;
}

static void show_warning(void *drawn, const char *text) {
    clear_bar(drawn);
    fprintf(stderr, "chirpline: warning: %s\n", text);
}

static void show_notice(void *drawn, const char *text) {
    clear_bar(drawn);
    fprintf(stderr, "chirpline: %s\n", text);
}

/* When the first signal came, in milliseconds; 0 before. */
static atomic_llong signalled_ms;

/* A later signal ends a job that is stuck, as on a pipe that nobody reads. One that follows at once
 * does not, since `timeout` and others signal both a process and its group. */
static void note_signal(int number) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const long long now_ms = 1 + now.tv_sec * 1000LL + now.tv_nsec / 1000000;
    long long first_ms = 0;
    if (!atomic_compare_exchange_strong(&signalled_ms, &first_ms, now_ms) &&
        now_ms - first_ms > 500 && number != SIGHUP) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

/* Only a job that streams asks, so signals still end any other at once. */
static int stopping(void *user) {
    static atomic_flag listening = ATOMIC_FLAG_INIT;
    (void)user;
    if (!atomic_flag_test_and_set(&listening)) {
        const struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
        sigaction(SIGINT, &action, NULL);
        sigaction(SIGTERM, &action, NULL);
        /* A terminal that closes must not leave a sensor running, unless nohup says so. */
        if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
            sigaction(SIGHUP, &action, NULL);
        signal(SIGPIPE, SIG_IGN);
    }
    return atomic_load(&signalled_ms) != 0;
}

static chl_status run_job(const command *self, const chl_options *options, const switches *found,
                          chl_error *error) {
    const chl_setting *output = chl_options_find(options, "output");
    const bool streaming = output && !strcmp(output->value, "-");
    if (streaming && found->json)
        return chl_fail(error, CHL_INVALID, "--json and -o - both need standard output");
    if (!chl_job_uses_ranks(self->job, options)) {
        chl_ranks_leave();
        if (!is_first_rank())
            return CHL_OK;
    }
    bool drawn = false;
    const bool bar = errors_reach_terminal() && !found->quiet;
    const chl_observer observer = {show_warning, bar ? draw_bar : NULL, &drawn, stopping,
                                   found->quiet ? NULL : show_notice};
    json_t *result;
    const chl_status status = chl_job_execute(self->job, options, &observer, &result, error);
    clear_bar(&drawn);
    /* A pipeline's file can take standard output too. */
    FILE *out = (streaming && json_object_get(result, "output")) ||
                        json_is_true(json_object_get(result, "uses_standard_output"))
                    ? stderr
                    : stdout;
    const bool shown = result && is_first_rank();
    if (shown && found->json) {
        json_dumpf(result, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        fputc('\n', out);
    } else if (shown && !found->quiet) {
        self->print(result, out);
    }
    json_decref(result);
    return status;
}

static bool asks_for_help(const char *word) {
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

static chl_status dispatch(int count, char **words, chl_error *error) {
    if (count < 1) {
        print_overview(NULL, stderr);
        return CHL_INVALID;
    }
    const bool help = asks_for_help(words[0]);
    if (help && count == 1) {
        print_overview(NULL, stdout);
        return CHL_OK;
    }
    if (!strcmp(words[0], "--version")) {
        if (is_first_rank())
            printf("chirpline %s\n", chl_version());
        return CHL_OK;
    }
    const char *first = words[help], *second = words[help + 1];
    const bool grouped = is_group(first);
    if (grouped && (!second || asks_for_help(second))) {
        print_overview(first, help || second ? stdout : stderr);
        return help || second ? CHL_OK
                              : chl_fail(error, CHL_INVALID, "%s needs one of those", first);
    }
    char name[96];
    snprintf(name, sizeof name, "%s%s%s", first, grouped ? " " : "", grouped ? second : "");
    const command *self;
    CHL_TRY(find_command(name, &self, error));
    chl_options *options;
    CHL_TRY(chl_options_create(&options, error));
    switches found = {.help = help};
    chl_status status =
        parse_arguments(self, count - 1 - grouped, words + 1 + grouped, options, &found, error);
    /* A program that the job runs must not write into the JSON. */
    if (status == CHL_OK && found.json && chl_tables_find(self->job->tables, "aside"))
        status = chl_options_set_default(options, "aside", "true", error);
    if (status == CHL_OK && found.help && is_first_rank())
        print_help(self);
    else if (status == CHL_OK && !found.help)
        status = run_job(self, options, &found, error);
    chl_options_destroy(options);
    return status;
}

int main(int argc, char **argv) {
#ifdef __SANITIZE_THREAD__
    /* GCC 12's sanitizer can lose a signal that comes during a thread's first blocking call. */
    nanosleep(&(struct timespec){0}, NULL);
#endif
    /* Past a file size limit, fail the write with a message instead of dying. */
    signal(SIGXFSZ, SIG_IGN);
    chl_error error = {""};
    chl_status status = join_ranks(argc - 1, argv + 1, &error);
    if (status == CHL_OK)
        status = dispatch(argc - 1, argv + 1, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == CHL_OK)
        status = chl_fail(&error, CHL_FAILED, "standard output: %s", strerror(errno));
    if (status != CHL_OK && *error.message && is_first_rank())
        fprintf(stderr, "chirpline: %s\n", error.message);
    chl_ranks_leave();
    /* The launcher ends all ranks when one fails, which might be before the first has said why. */
    return is_first_rank() ? (int)status : 0;
}
