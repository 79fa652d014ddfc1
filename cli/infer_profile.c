/* The table of `infer --profile`. */
#include "command.h"
#include "core/text.h"

enum { NAME_WIDTH = 26, LABEL_WIDTH = 28, SHAPE_WIDTH = 16 };

/* Exporters' names differ at their ends, so a long one loses its start. */
static void print_cell(const char *text, int width, FILE *out) {
    const char *start = text;
    int letters = 0;
    for (const char *at = text; *at; at++)
        letters += (*at & 0xC0) != 0x80;
    const bool cut = letters > width;
    for (; cut && letters > width - 2; letters--)
        do
            start++;
        while ((*start & 0xC0) == 0x80);
    char shown[4 * LABEL_WIDTH + 3];
    snprintf(shown, sizeof shown, "%s%s", cut ? ".." : "", start);
    chl_text_make_printable(shown);
    fprintf(out, "%s%*s", shown, cut ? 1 : width - letters + 1, "");
}

static void print_layer(const json_t *layer, FILE *out) {
    const json_t *sizes = json_object_get(layer, "shape"), *time = json_object_get(layer, "time_s");
    const json_t *roofline = json_object_get(layer, "roofline");
    char shape[128] = "";
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        chl_text_append(shape, sizeof shape, "%s%.0f", axis ? "x" : "",
                        json_number_value(json_array_get(sizes, axis)));
    print_cell(text_at(layer, "name"), NAME_WIDTH, out);
    print_cell(text_at(layer, "label"), LABEL_WIDTH, out);
    print_cell(shape, SHAPE_WIDTH, out);
    fprintf(out, "%9.1f %9.1f %9.1f %9.3f %8.3f %7.1f %-7s %4.0f%% %7.2f %4.0f%%\n",
            1e6 * number_at(time, "median"), 1e6 * number_at(time, "p99"),
            1e6 * number_at(time, "max"), number_at(layer, "operations") / 1e6,
            number_at(layer, "bytes") / 1e6, number_at(roofline, "operations_per_byte"),
            text_at(roofline, "roof"), 100 * number_at(roofline, "share_of_roof"),
            number_at(layer, "waves"), 100 * number_at(layer, "idle_tail"));
}

void print_infer_profile(const json_t *result, FILE *out) {
    const json_t *layers = json_object_get(result, "layers");
    const json_t *roofs = json_object_get(result, "roofs");
    const json_t *latency = json_object_get(result, "latency_s");
    fprintf(out, "%-*s %-*s %-*s %9s %9s %9s %9s %8s %7s %-13s %7s %5s\n", NAME_WIDTH, "layer",
            LABEL_WIDTH, "operators", SHAPE_WIDTH, "output", "median us", "99% us", "max us", "Mop",
            "MB", "op/B", "of its roof", "waves", "idle");
    for (size_t i = 0; i < json_array_size(layers); i++)
        print_layer(json_array_get(layers, i), out);
    const double runs = number_at(result, "runs"), median_s = number_at(latency, "median");
    fprintf(out, "Roofs: %.0f Gop/s and %.1f GB/s\n", number_at(roofs, "operations_per_s") / 1e9,
            number_at(roofs, "bytes_per_s") / 1e9);
    fprintf(out, "Latency of %.0f run%s: median %.1f us", runs, plural(runs), 1e6 * median_s);
    if (runs >= 1000)
        fprintf(out, ", 99.9%% %.1f us (%+.1f%%)", 1e6 * number_at(latency, "p999"),
                100 * (number_at(latency, "p999") / median_s - 1));
    fprintf(out, ", max %.1f us%s\n", 1e6 * number_at(latency, "max"),
            runs < 1000 ? "; the 99.9% needs --runs 1000 or more" : "");
}
