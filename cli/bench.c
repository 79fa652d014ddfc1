#include "command.h"

#include <string.h>

static void print_focus(const json_t *result, FILE *out) {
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

static void print_variants(const json_t *result, const json_t *rows, FILE *out) {
    const double bus = number_at(result, "bus_bytes_per_s");
    fprintf(out,
            "%s (%s): the bus gives %.1f GB/s, a transfer costs %.1f us, and computing a frame "
            "%.3f ms\n",
            text_at(result, "device"), text_at(result, "device_name"), bus / 1e9,
            1e6 * number_at(result, "transfer_latency_s"), 1e3 * number_at(result, "compute_s"));
    fprintf(out, "%-14s %7s %7s %11s %10s %12s %10s\n", "", "GB/s", "of bus", "each frame",
            "predicted", "first frame", "predicted");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const double rate = number_at(row, "bytes_per_s");
        fprintf(out, "%-14s %7.1f %6.0f%% %8.3f ms %7.3f ms %9.3f ms %7.3f ms\n",
                text_at(row, "variant"), rate / 1e9, 100 * rate / bus,
                1e3 * number_at(row, "frame_s"), 1e3 * number_at(row, "predicted_frame_s"),
                1e3 * number_at(row, "first_frame_s"),
                1e3 * number_at(row, "predicted_first_frame_s"));
    }
}

static void print_simulate(const json_t *result, FILE *out) {
    fputs("Frames of 16 x 128 x 9000 int16 samples, with 64 moving targets and noise, into host "
          "memory\n",
          out);
    const json_t *variants = json_object_get(result, "variants"),
                 *cpu = json_object_get(result, "cpu");
    if (variants)
        print_variants(result, variants, out);
    for (size_t i = 0; i < json_array_size(cpu); i++) {
        const json_t *row = json_array_get(cpu, i);
        const double threads = number_at(row, "threads");
        fprintf(out, "cpu, %.0f thread%s: %.2f GB/s, %.1f ms each frame", threads,
                threads == 1 ? "" : "s", number_at(row, "bytes_per_s") / 1e9,
                1e3 * number_at(row, "frame_s"));
        if (variants)
            fprintf(out, "; the GPU is %.1f times as fast",
                    number_at(row, "frame_s") / number_at(json_array_get(variants, 0), "frame_s"));
        fputc('\n', out);
    }
    const json_t *ground = json_object_get(result, "ground");
    fprintf(out,
            "%.0f scatterers x %.0f pulses on %s, at %.0f dB: %.3f s, after %.3f s of set-up\n",
            number_at(ground, "scatterers"), number_at(ground, "pulses"), text_at(result, "device"),
            number_at(ground, "accuracy_db"), number_at(ground, "time_s"),
            number_at(ground, "setup_s"));
}

static void print(const json_t *result, FILE *out) {
    if (!strcmp(text_at(result, "benchmark"), "focus"))
        print_focus(result, out);
    else
        print_simulate(result, out);
}

const command bench_command = {
    .job = &chl_bench_job,
    .summary = "Time focusing or simulation beside the ceiling of the hardware.",
    .usage = "[focus|simulate] [OPTIONS]",
    .example = "focus --device cpu --size 4096",
    .arguments = {"benchmark"},
    .print = print,
};
