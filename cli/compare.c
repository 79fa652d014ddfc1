#include "command.h"

static void print(const json_t *result, FILE *out) {
    const json_t *largest = json_object_get(result, "largest_error");
    const json_t *gain = json_object_get(result, "gain");
    if (json_is_true(json_object_get(result, "identical"))) {
        fputs("The images are identical.\n", out);
        return;
    }
    fprintf(out, "Signal-to-error  %.2f dB, which %s the tolerance of %g dB\n",
            number_at(result, "signal_to_error_db"),
            json_is_true(json_object_get(result, "passed")) ? "meets" : "misses",
            number_at(result, "tolerance_db"));
    fprintf(out, "Coherence        %.8f\n", number_at(result, "coherence"));
    fprintf(out, "Largest error    %.4g, at row %.0f, column %.0f\n",
            number_at(largest, "magnitude"), number_at(largest, "row"),
            number_at(largest, "column"));
    if (gain)
        fprintf(out, "Fitted gain      %.6g at %.2f degrees\n", number_at(gain, "magnitude"),
                number_at(gain, "phase_deg"));
}

const command compare_command = {
    .job = &chl_compare_job,
    .summary = "Measure an image's signal-to-error against a reference.",
    .usage = "A B [OPTIONS]",
    .example = "gpu.npy cpu.npy --tolerance-db 70",
    .arguments = {"input", "reference"},
    .print = print,
};
