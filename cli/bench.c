#include "command.h"

static void print(const json_t *result, FILE *out) {
    const double size = number_at(result, "size");
    fprintf(out, "One resident %.0f x %.0f block on %s (%s); the ceiling is %s\n", size, size,
            text_at(result, "device"), text_at(result, "device_name"), text_at(result, "ceiling"));
    fprintf(out, "%-9s %12s %12s %7s %12s\n", "algorithm", "time", "ceiling", "ratio",
            "Msamples/s");
    const json_t *rows = json_object_get(result, "results");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        fprintf(out, "%-9s %9.3f ms %9.3f ms %7.2f %12.0f\n", text_at(row, "algorithm"),
                1e3 * number_at(row, "time_s"), 1e3 * number_at(row, "ceiling_s"),
                number_at(row, "ratio"), number_at(row, "samples_per_s") / 1e6);
    }
}

const command bench_command = {
    .job = &chl_bench_job,
    .summary = "Time focusing beside the ceiling of the hardware.",
    .usage = "[focus] [OPTIONS]",
    .example = "--device cpu --size 4096",
    .arguments = {"benchmark"},
    .print = print,
};
