#include "command.h"

#include <math.h>

static void print_groups(const json_t *groups, FILE *out) {
    if (json_array_size(groups))
        fprintf(out, "%7s %7s %7s %6s  %s\n", "before", "after", "uniform", "kept", "group");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        const double uniform = number_at(group, "uniform");
        if (*text_at(group, "frozen")) {
            fprintf(out, "%7.0f %7s %14s  %s: %s\n", number_at(group, "before"), "frozen", "",
                    text_at(group, "name"), text_at(group, "frozen"));
            continue;
        }
        fprintf(out, "%7.0f %7.0f ", number_at(group, "before"), number_at(group, "after"));
        fprintf(out, isnan(uniform) ? "      -" : "%7.0f", uniform);
        fprintf(out, " %5.1f%%  %s\n", 100 * number_at(group, "importance_kept"),
                text_at(group, "name"));
    }
}

static void print_latency(const json_t *latency, FILE *out) {
    if (!isnan(number_at(latency, "median")))
        fprintf(out, " %10.4g %10.4g", 1e3 * number_at(latency, "median"),
                1e3 * number_at(latency, "p999"));
    if (!isnan(number_at(latency, "original_median")))
        fprintf(out, " %10.1f%%",
                100 * number_at(latency, "median") / number_at(latency, "original_median"));
    fputc('\n', out);
}

static void print_model(const json_t *result, const char *name, FILE *out) {
    const json_t *model = json_object_get(result, name);
    if (!json_is_object(model))
        return;
    fprintf(out, "%-9s %11.4g %11.0f %6.1f%%", name, number_at(model, "operations"),
            number_at(model, "parameters"), 100 * number_at(model, "importance_kept"));
    print_latency(json_object_get(model, "latency_s"), out);
}

static void print(const json_t *result, FILE *out) {
    const bool timed = *text_at(result, "verdict");
    const bool unchanged = json_is_true(json_object_get(result, "unchanged"));
    const json_t *predicted = json_object_get(result, "predicted_s");
    print_groups(json_object_get(result, "groups"), out);
    fprintf(out, "\n%-9s %11s %11s %7s%s\n", "", "operations", "parameters", "kept",
            timed ? "  median ms   99.9% ms of original" : "");
    print_model(result, "original", out);
    if (!isnan(number_at(predicted, "median"))) {
        fprintf(out, "%-41s", "predicted");
        print_latency(predicted, out);
    }
    if (!unchanged) {
        print_model(result, "pruned", out);
        print_model(result, "uniform", out);
    }
    fputc('\n', out);
    if (timed)
        fprintf(out, "Deadline  %.4g ms on %s (%s): %s%s\n", 1e3 * number_at(result, "deadline_s"),
                text_at(result, "device"), text_at(result, "device_description"),
                text_at(result, "verdict"), unchanged ? " without pruning" : "");
    if (*text_at(result, "output"))
        fprintf(out, "Wrote     %s%s\n", text_at(result, "output"), unchanged ? ", unchanged" : "");
}

const command prune_command = {
    .job = &chl_prune_job,
    .summary = "Cut a network's channels until it meets a deadline.",
    .usage = "MODEL --deadline-s T -o OUTPUT [OPTIONS]",
    .example = "model.onnx --deadline-s 0.002 -o small.onnx",
    .arguments = {"model"},
    .print = print,
};
