#include "command.h"

static void print_shape(const json_t *result, const char *key, FILE *out) {
    const json_t *sizes = json_object_get(result, key);
    fputc('[', out);
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        fprintf(out, "%s%.0f", axis ? ", " : "", json_number_value(json_array_get(sizes, axis)));
    fputc(']', out);
}

static void print(const json_t *result, FILE *out) {
    const double layers = number_at(result, "layer_count"), parts = number_at(result, "parts");
    fprintf(out, "%s: ", text_at(result, "model"));
    print_shape(result, "input_shape", out);
    fputs(" to ", out);
    print_shape(result, "output_shape", out);
    if (parts != 1) {
        fprintf(out, ", in %.0f parts of ", parts);
        print_shape(result, "part_shape", out);
    }
    fprintf(out, "\n%.0f layer%s and %.4g Mop%s, in %s on %s (%s)\n", layers, plural(layers),
            number_at(result, "operations") / 1e6, parts != 1 ? " a part" : "",
            text_at(result, "precision"), text_at(result, "device"),
            text_at(result, "device_description"));
    if (json_object_get(result, "layers"))
        print_infer_profile(result, out);
    if (json_object_get(result, "output"))
        fprintf(out, "Wrote %s in %.2f s\n", text_at(result, "output"),
                number_at(result, "elapsed_s"));
}

const command infer_command = {
    .job = &chl_infer_job,
    .summary = "Run a neural network from an ONNX file, or time its layers.",
    .usage = "MODEL INPUT [MORE...] -o OUTPUT [OPTIONS]",
    .example = "model.onnx input.npy -o output.npy",
    .arguments = {"model", "input"},
    .print = print,
};
