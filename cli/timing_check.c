#include "command.h"

#include "jobs/timing_check.h"

#include <math.h>
#include <string.h>

static chl_phrase time_of(double seconds) {
    return isnan(seconds) ? (chl_phrase){"none"} : chl_phrase_time(seconds);
}

static void print_path(const json_t *end, FILE *out) {
    const json_t *path = json_object_get(end, "path");
    int width = 13;
    for (size_t i = 0; i < json_array_size(path); i++)
        width = (int)fmax(width, (double)strlen(text_at(json_array_get(path, i), "stage")) + 4);
    fprintf(out, "  %-*s %9s %9s %9s %9s\n", width, "critical path", "work", "waking", "waiting",
            "done by");
    for (size_t i = 0; i < json_array_size(path); i++) {
        const json_t *hop = json_array_get(path, i), *delays = json_object_get(hop, "delays_s");
        const char *name = text_at(hop, "stage");
        const double waiting_s = number_at(delays, "workers") + number_at(delays, "cores") +
                                 number_at(delays, "gpu") + number_at(delays, "queue");
        const bool rival = waiting_s > 1e-9 && *text_at(hop, "rival");
        fprintf(out, "  %s%-*s %9s %9s %9s %9s%s%s\n", name, width - (int)strlen(name),
                json_array_size(json_object_get(hop, "stages")) > 1 ? " ..." : "",
                time_of(number_at(delays, "work")).text,
                time_of(number_at(delays, "waking") + number_at(delays, "release")).text,
                waiting_s > 1e-9 ? time_of(waiting_s).text : "-",
                time_of(number_at(hop, "finish_s")).text, rival ? "  behind " : "",
                rival ? text_at(hop, "rival") : "");
    }
    static const char *const extras[][2] = {
        {"filling_s", "a batch's filling"},
        {"stall_s", "the host's stalls"},
        {"unexplained_s", "what the trial run showed beyond that"}};
    for (size_t i = 0; i < CHL_COUNT(extras); i++)
        if (number_at(end, extras[i][0]) > 0)
            fprintf(out, "  + %s for %s\n", time_of(number_at(end, extras[i][0])).text,
                    extras[i][1]);
}

static void print_end(const json_t *end, FILE *out) {
    const json_t *seen = json_object_get(end, "latency_s");
    fprintf(out, "  to %s: bound %s", text_at(end, "stage"),
            time_of(number_at(end, "bound_s")).text);
    if (!isnan(number_at(end, "deadline_s")))
        fprintf(out, ", deadline %s", time_of(number_at(end, "deadline_s")).text);
    if (!isnan(number_at(end, "slack_s")))
        fprintf(out, ", slack %s", time_of(number_at(end, "slack_s")).text);
    if (number_at(seen, "count") > 0)
        fprintf(out, "; worst seen %s in %.0f frame%s", time_of(number_at(seen, "max")).text,
                number_at(seen, "count"), plural(number_at(seen, "count")));
    fputc('\n', out);
}

static void print_crossing(const json_t *crossing, FILE *out) {
    fprintf(
        out, "  rank %.0f to %.0f, %s: %.0f bytes in %s, after pauses of %s; credit back by %s\n",
        number_at(crossing, "from_rank"), number_at(crossing, "to_rank"), text_at(crossing, "to"),
        number_at(crossing, "bytes"), time_of(number_at(crossing, "transfer_s")).text,
        time_of(number_at(crossing, "pause_s")).text,
        time_of(number_at(crossing, "credited_s")).text);
}

static void print_pipeline(const json_t *pipeline, FILE *out) {
    const json_t *meets = json_object_get(pipeline, "meets");
    const json_t *ends = json_object_get(pipeline, "ends");
    fprintf(out, "%s %s\n", text_at(pipeline, "name"),
            json_is_true(meets)    ? "meets its deadline"
            : json_is_false(meets) ? "CAN MISS its deadline"
                                   : "has no deadline");
    for (size_t i = 0; i < json_array_size(ends); i++)
        print_end(json_array_get(ends, i), out);
    if (!isnan(number_at(pipeline, "bound_s")))
        print_path(json_array_get(ends, 0), out);
    const json_t *crossings = json_object_get(pipeline, "crossings");
    for (size_t i = 0; i < json_array_size(crossings); i++)
        print_crossing(json_array_get(crossings, i), out);
    if (*text_at(pipeline, "reason"))
        fprintf(out, "  Why: %s.\n", text_at(pipeline, "reason"));
    if (*text_at(pipeline, "advice") &&
        (json_is_false(meets) || !isnan(number_at(pipeline, "period_s"))))
        fprintf(out, "  Hint: %s.\n", text_at(pipeline, "advice"));
    fputc('\n', out);
}

void print_monitors(const json_t *result, FILE *out) {
    const json_t *monitors = json_object_get(result, "monitors");
    const bool several = json_array_size(json_object_get(result, "pipelines")) > 1;
    if (!json_array_size(monitors))
        return;
    const double worst_s = number_at(result, "worst_detection_s");
    fprintf(out, "Monitors: the worst time to detection is %s\n  %6s %11s %10s  %s\n",
            isnan(worst_s) ? "unbounded" : time_of(worst_s).text, "every", "rate", "detection",
            "stage");
    for (size_t i = 0; i < json_array_size(monitors); i++) {
        const json_t *monitor = json_array_get(monitors, i);
        char rate[32] = "none";
        if (!isnan(number_at(monitor, "rate_hz")))
            snprintf(rate, sizeof rate, "%.4g Hz", number_at(monitor, "rate_hz"));
        fprintf(out, "  %6.0f %11s %10s  %s%s%s\n", number_at(monitor, "every"), rate,
                time_of(number_at(monitor, "detection_s")).text,
                several ? text_at(monitor, "pipeline") : "", several ? "." : "",
                text_at(monitor, "stage"));
    }
    fputc('\n', out);
}

static void print_list(const char *title, const json_t *list, FILE *out) {
    for (size_t i = 0; i < json_array_size(list); i++)
        fprintf(out, "%s- %s\n", i ? "" : title, json_string_value(json_array_get(list, i)));
}

void print_timing_verdict(const json_t *result, FILE *out) {
    const json_t *pipelines = json_object_get(result, "pipelines");
    for (size_t i = 0; i < json_array_size(pipelines); i++)
        print_pipeline(json_array_get(pipelines, i), out);
    print_monitors(result, out);
    print_list("Assumptions:\n", json_object_get(result, "assumptions"), out);
    print_list("Of the profile:\n", json_object_get(json_object_get(result, "origin"), "caveats"),
               out);
}

const command timing_check_command = {
    .job = &chl_timing_check_job,
    .summary = "Profile pipelines, and say whether they can miss a deadline.",
    .usage = "PIPELINE... [OPTIONS]",
    .example = "examples/detect.pipeline.yaml --report timing.html",
    .arguments = {"pipelines"},
    .print = print_timing_verdict,
};
