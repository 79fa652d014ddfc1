#include "command.h"

#include "jobs/energy_plan.h"

#include <math.h>
#include <string.h>

static chl_phrase bound_of(const json_t *pipeline) {
    const double bound_s = number_at(pipeline, "bound_s");
    return isnan(bound_s) ? (chl_phrase){"none"} : chl_phrase_time(bound_s);
}

static void print_value(const json_t *value, FILE *out) {
    if (json_is_string(value) || json_is_null(value))
        fputs(json_is_null(value) ? "default" : json_string_value(value), out);
    else
        json_dumpf(value, out, JSON_ENCODE_ANY);
}

static void print_changes(const json_t *changes, FILE *out) {
    int width = 0;
    for (size_t i = 0; i < json_array_size(changes); i++)
        width = (int)fmax(width, (double)strlen(text_at(json_array_get(changes, i), "key")));
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        fprintf(out, "  %-*s  ", width, text_at(change, "key"));
        print_value(json_object_get(change, "from"), out);
        fputs(" -> ", out);
        print_value(json_object_get(change, "to"), out);
        fputc('\n', out);
    }
    if (!json_array_size(changes))
        fputs("  no change\n", out);
}

static void print_pipeline(const json_t *pipeline, bool planned, FILE *out) {
    const json_t *meets = json_object_get(pipeline, "meets");
    fprintf(out, "%s %s\n", text_at(pipeline, "name"),
            json_is_true(meets)    ? "meets its deadline"
            : json_is_false(meets) ? "CAN MISS its deadline"
                                   : "has no deadline");
    fprintf(out, "  bound %s before, %s %s", bound_of(json_object_get(pipeline, "before")).text,
            bound_of(pipeline).text, planned ? "now" : "at best");
    if (!isnan(number_at(pipeline, "deadline_s")))
        fprintf(out, "; deadline %s", chl_phrase_time(number_at(pipeline, "deadline_s")).text);
    if (!isnan(number_at(pipeline, "slack_s")))
        fprintf(out, ", slack %s", chl_phrase_time(number_at(pipeline, "slack_s")).text);
    fputc('\n', out);
    print_changes(json_object_get(pipeline, "changes"), out);
    if (json_is_false(meets))
        fprintf(out, "  Why: %s.\n  Hint: %s.\n", text_at(pipeline, "reason"),
                text_at(pipeline, "advice"));
    if (planned && strcmp(text_at(pipeline, "output"), "-") != 0)
        fprintf(out, "  wrote %s\n", text_at(pipeline, "output"));
    fputc('\n', out);
}

static void print_energy_row(const char *label, const json_t *point, bool has_gpu, FILE *out) {
    const json_t *parts = json_object_get(point, "pipelines");
    if (!json_is_object(point))
        return;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        fprintf(out, "  %-12s %9s %9s %9s %9.5g  %s\n", i ? "" : label,
                chl_phrase_energy(number_at(part, "joules_per_frame")).text,
                has_gpu ? chl_phrase_energy(number_at(part, "gpu_joules_per_frame")).text : "-",
                chl_phrase_energy(number_at(part, "cpu_joules_per_frame")).text,
                number_at(part, "frames_per_s"), text_at(part, "name"));
    }
}

static void print_algorithms(const json_t *energy, FILE *out) {
    const json_t *algorithms = json_object_get(energy, "algorithms");
    for (size_t i = 0; i < json_array_size(algorithms); i++) {
        const json_t *swap = json_array_get(algorithms, i);
        fprintf(out, "  In %s, %s agrees with the file to %.0f dB, %s the %g dB asked.\n",
                text_at(swap, "pipeline"), text_at(swap, "change"),
                floor(number_at(swap, "agreement_db")),
                json_is_true(json_object_get(swap, "agrees")) ? "which meets" : "short of",
                number_at(energy, "tolerance_db"));
    }
}

static void print_predictions(const json_t *energy, FILE *out) {
    const json_t *before = json_object_get(energy, "default"),
                 *gpu = json_object_get(energy, "gpu");
    const json_t *plan = json_object_get(energy, "plan");
    const json_t *clocked = json_object_get(energy, "with_clocks");
    const json_t *clocks = json_object_get(clocked, "clocks");
    fprintf(out, "Predicted energy\n  %-12s %9s %9s %9s %9s\n", "", "a frame", "GPU", "CPU",
            "frames/s");
    print_energy_row("before", before, json_is_object(gpu), out);
    print_energy_row("planned", plan, json_is_object(gpu), out);
    print_energy_row("with clocks", clocked, json_is_object(gpu), out);
    if (json_is_object(plan))
        fprintf(
            out, "  The same frames take %.1f%% %s energy. The power is %.4g W, against %.4g W.\n",
            100 * fabs(number_at(plan, "saving")), number_at(plan, "saving") < 0 ? "more" : "less",
            number_at(plan, "watts"), number_at(before, "watts"));
    if (clocks)
        fprintf(out,
                "  Clocks of %g MHz (core) and %g MHz (memory) would save %.1f%% in all. None "
                "were set.\n",
                number_at(clocks, "core_mhz"), number_at(clocks, "memory_mhz"),
                100 * number_at(clocked, "saving"));
    print_algorithms(energy, out);
    fprintf(out, "  A busy core takes %.3g W (%s).", number_at(energy, "core_w"),
            text_at(energy, "core_w_origin"));
    if (json_is_object(gpu))
        fprintf(out, " The GPU's model is of %s.", text_at(gpu, "model"));
    else
        fputs(" No GPU's power is included.", out);
    fputc('\n', out);
    if (*text_at(energy, "plot"))
        fprintf(out, "  wrote %s\n", text_at(energy, "plot"));
    fputc('\n', out);
}

static void print(const json_t *result, FILE *out) {
    const json_t *pipelines = json_object_get(result, "pipelines");
    const json_t *search = json_object_get(result, "search");
    const bool planned = json_is_true(json_object_get(result, "meets"));
    for (size_t i = 0; i < json_array_size(pipelines); i++)
        print_pipeline(json_array_get(pipelines, i), planned, out);
    print_monitors(result, out);
    if (json_object_get(result, "energy"))
        print_predictions(json_object_get(result, "energy"), out);
    const double tried = number_at(search, "tried");
    if (tried > 0)
        fprintf(out, "Tried %.0f arrangement%s. ", tried, plural(tried));
    if (!planned && number_at(search, "unmeasured") > 0)
        fprintf(out, "The profile has no costs for %.0f of them. ",
                number_at(search, "unmeasured"));
    fputs(planned ? "`chirpline timing check` gives the critical paths and the assumptions.\n"
                  : "No plan is written.\n",
          out);
}

const command timing_plan_command = {
    .job = &chl_timing_plan_job,
    .summary = "Find settings that meet the deadlines, or do so on the least energy.",
    .usage = "PIPELINE... -o OUT [OPTIONS]",
    .example = "examples/plan.pipeline.yaml -o planned.yaml",
    .arguments = {"pipelines"},
    .print = print,
};
