/* The infer job: a network's output for arrays in .npy files. */
#include "core/memory.h"
#include "core/text.h"
#include "io/file.h"
#include "io/npy_tensor.h"
#include "jobs/infer_model.h"
#include "jobs/infer_profile.h"
#include "jobs/registry.h"
#include "nn/infer_items.h"

#include <string.h>

enum { BLOCK_FLOATS = 1 << 18 /* small runs are read and written this much at a time */ };

typedef struct settings {
    const char *input, *output, *output_name;
    bool fuse, pack, profile;
} settings;

static const chl_option job_options[] = {
    {CHL_OPTION(settings, input, LINES),
     "a .npy file for each of the model's inputs; the first may hold many", "INPUT"},
    {CHL_OPTION(settings, output, PATH), "the result, given with -o: .npy, or - for stdout",
     "FILE"},
    {CHL_OPTION(settings, output_name, TEXT), CHL_INFER_OUTPUT_HELP, "TENSOR"},
    {CHL_OPTION(settings, fuse, FLAG), "join neighbouring nodes into one layer",
     .fallback = "true"},
    {CHL_OPTION(settings, pack, FLAG), "run binary layers on bits, and not on floats",
     .fallback = "true"},
    {CHL_OPTION(settings, profile, FLAG), "time each layer; INPUT and -o are then optional"},
    {0},
};

typedef struct job_state {
    settings given;
    chl_infer_model_config config;
    chl_arena arena;
    char **paths; /* of the inputs */
    int path_count;
    chl_nn_model model;
    chl_network_request request;
    chl_npy_tensor first, other;
    chl_nn_parts parts;
    chl_device device;
    chl_nn_runner *runner;
    float *in, *out;
    chl_atomic_file file;
} job_state;

static chl_status check_files(job_state *job, const chl_options *options, chl_error *error) {
    const char *output = job->given.output;
    const char **files =
        chl_arena_alloc(&job->arena, (size_t)job->path_count + 3, sizeof *files, error);
    if (!files)
        return CHL_FAILED;
    int count = 0;
    files[count++] = job->config.model;
    for (int i = 0; i < job->path_count; i++)
        files[count++] = job->paths[i];
    for (int i = 0; output && i < count; i++)
        if (chl_file_same(files[i], output))
            return chl_fail(error, CHL_INVALID, "%.400s: the output would replace an input",
                            output);
    files[count] = output;
    CHL_TRY(chl_infer_profile_check(options, job->given.profile, files, error));
    if (!output)
        return CHL_OK;
    const char *suffix = strrchr(output, '.');
    if (suffix && !strchr(suffix, '/') && !chl_text_ends_with(output, ".npy"))
        return chl_options_refuse(options, "output", error, "expected a .npy file, found %.400s",
                                  output);
    return chl_atomic_file_check(output, error);
}

static chl_status configure(job_state *job, const chl_options *options, chl_error *error) {
    const settings *given = &job->given;
    CHL_TRY(chl_table_bind(job_options, options, &job->given, error));
    CHL_TRY(chl_table_bind(chl_infer_model_options, options, &job->config, error));
    if (!given->input && (given->output || !given->profile))
        return chl_fail(error, CHL_INVALID, "expected an INPUT.npy after the model%s",
                        given->output ? "" : ", or --profile");
    if (!given->output && !given->profile)
        return chl_fail(error, CHL_INVALID, "expected -o OUTPUT.npy, or --profile");
    if (given->input && job->config.shape)
        return chl_options_refuse(options, "shape", error,
                                  "the input's file gives the shape, so leave this out");
    if (given->input && !(job->paths = chl_job_words(given->input, error)))
        return CHL_FAILED;
    while (job->paths && job->paths[job->path_count])
        job->path_count++;
    return check_files(job, options, error);
}

static chl_status open_array(chl_npy_tensor *array, const char *path, chl_nn_shape *shape,
                             chl_error *error) {
    chl_npy_tensor_close(array);
    CHL_TRY(chl_npy_tensor_open(array, path, error));
    const chl_shape *stored = &array->array.shape;
    if (stored->axes > CHL_NN_MAX_RANK)
        return chl_fail(error, CHL_INVALID, "%.400s: expected at most %d axes, found %d", path,
                        CHL_NN_MAX_RANK, stored->axes);
    *shape = (chl_nn_shape){.rank = stored->axes};
    memcpy(shape->sizes, stored->lengths, (size_t)stored->axes * sizeof *shape->sizes);
    return CHL_OK;
}

static bool is_real(chl_onnx_type type) {
    return type == CHL_ONNX_FLOAT || type == CHL_ONNX_FLOAT16 || type == CHL_ONNX_DOUBLE ||
           type == CHL_ONNX_BFLOAT16;
}

static chl_status read_constant(job_state *job, int index, chl_tensor *tensor, chl_error *error) {
    const chl_nn_terminal *input = &job->model.inputs[index];
    const char *path = job->paths[index];
    chl_nn_shape shape;
    CHL_TRY(open_array(&job->other, path, &shape, error));
    if (!chl_nn_shape_is_within_limit(&shape))
        return chl_fail(error, CHL_INVALID, "%.400s: expected 2^30 elements at most, found %s",
                        path, chl_nn_shape_spell(&shape).text);
    *tensor = (chl_tensor){.name = input->name, .type = input->type, .shape = shape};
    if (input->shape.rank >= 0 && !chl_nn_shape_fit(&shape, &input->shape, &tensor->shape))
        return chl_fail(
            error, CHL_INVALID, "%.400s: the input \"%.80s\" takes %s, but the array is %s", path,
            input->name, chl_nn_shape_spell(&input->shape).text, chl_nn_shape_spell(&shape).text);
    const bool real = is_real(input->type);
    void *numbers = chl_arena_alloc(&job->arena, (size_t)job->other.count + 1,
                                    real ? sizeof(float) : sizeof(int64_t), error);
    if (!numbers)
        return CHL_FAILED;
    tensor->reals = real ? numbers : NULL;
    tensor->integers = real ? NULL : numbers;
    return real ? chl_npy_tensor_read(&job->other, 0, job->other.count, numbers, error)
                : chl_npy_tensor_read_integers(&job->other, numbers, error);
}

static chl_status read_inputs(job_state *job, chl_error *error) {
    const chl_nn_model *model = &job->model;
    if (job->path_count != model->input_count) {
        char names[256] = "";
        for (int i = 0; i < model->input_count; i++)
            chl_text_append(names, sizeof names, "%s%s", i ? ", " : ": ", model->inputs[i].name);
        return chl_fail(error, CHL_INVALID,
                        "%.400s: expected a .npy file for each input (%d%s), found %d",
                        job->config.model, model->input_count, names, job->path_count);
    }
    CHL_TRY(open_array(&job->first, job->paths[0], &job->request.input, error));
    chl_tensor *others =
        chl_arena_alloc(&job->arena, (size_t)job->path_count, sizeof *others, error);
    if (!others)
        return CHL_FAILED;
    for (int i = 1; i < job->path_count; i++)
        CHL_TRY(read_constant(job, i, &others[i - 1], error));
    job->request.others = others;
    job->request.other_count = job->path_count - 1;
    return CHL_OK;
}

static chl_status plan(job_state *job, const chl_options *options, chl_report *report,
                       chl_error *error) {
    const chl_setting *trace = chl_options_find(options, "trace");
    CHL_TRY(chl_nn_model_read(job->config.model, &job->model, error));
    CHL_TRY(chl_infer_model_protect(&job->model, job->given.output, error));
    CHL_TRY(chl_infer_model_protect(&job->model, trace ? trace->path : NULL, error));
    CHL_TRY(job->paths ? read_inputs(job, error)
                       : chl_infer_model_request(&job->config, &job->model, &job->request, error));
    job->request.output = job->given.output_name;
    job->request.unfused = !job->given.fuse;
    job->request.unpacked = !job->given.pack;
    const int64_t batch = job->config.batch;
    const chl_status status =
        job->paths ? chl_nn_parts_plan(&job->model, &job->request, batch, &job->parts, error)
                   : chl_network_compile(&job->model, &job->request, &job->parts.network, error);
    if (status != CHL_OK) {
        chl_error_prefix(error, "%.300s%s%.300s", job->config.model, job->paths ? " on " : "",
                         job->paths ? job->paths[0] : "");
        return status;
    }
    const chl_nn_shape *input = &job->parts.network.input;
    if (batch && job->parts.inseparable)
        chl_warn(report, "--batch is ignored, since the items' outputs may depend on each other");
    else if (batch && (input->rank < 1 || input->sizes[0] != batch))
        chl_notice(report, "--batch is ignored, since the input of one run is %s",
                   chl_nn_shape_spell(input).text);
    return CHL_OK;
}

static chl_status run_parts(job_state *job, chl_report *report, chl_error *error) {
    const chl_nn_parts *parts = &job->parts;
    const int64_t taken = chl_nn_shape_count(&parts->network.input);
    const int64_t made = chl_nn_shape_count(&parts->network.output);
    const int64_t block = chl_max(BLOCK_FLOATS / chl_max(chl_max(taken, made), 1), 1);
    /* Without an output, one run is enough to leave the profile its input. */
    const int64_t runs = job->file.open && made ? parts->runs : chl_min(parts->runs, 1);
    double total = 1;
    for (int axis = 0; axis < parts->axes; axis++)
        total *= (double)parts->lengths[axis];
    if (total > 0x1p48)
        return chl_fail(error, CHL_INVALID, "expected at most 2^48 outputs, found %g", total);
    if (!(job->in = chl_alloc((size_t)(block * taken) + 1, sizeof(float), error)) ||
        !(job->out = chl_alloc((size_t)(block * made) + 1, sizeof(float), error)))
        return CHL_FAILED;
    for (int64_t first = 0; first < runs; first += block) {
        const int64_t count = chl_min(block, runs - first);
        CHL_TRY(chl_npy_tensor_read(&job->first, first * taken,
                                    chl_min(count * taken, job->first.count - first * taken),
                                    job->in, error));
        for (int64_t i = 0; i < count; i++)
            CHL_TRY(
                chl_nn_runner_run(job->runner, job->in + i * taken, job->out + i * made, error));
        const int64_t kept = chl_min(count * made, (int64_t)total - first * made);
        if (job->file.open)
            CHL_TRY(
                chl_atomic_file_write(&job->file, job->out, (size_t)kept * sizeof(float), error));
        chl_progress(report, (double)(first + count) / (double)runs);
    }
    return CHL_OK;
}

static void summarise(const job_state *job, json_t *result) {
    const chl_network *network = &job->parts.network;
    json_t *shape = job->paths ? json_array() : chl_infer_shape_to_json(&network->output);
    for (int axis = 0; axis < job->parts.axes; axis++)
        json_array_append_new(shape, json_integer(job->parts.lengths[axis]));
    const bool tf32 = job->device.gpu && job->config.precision == CHL_NN_TF32;
    json_object_update_new(
        result, json_pack("{s:o, s:s, s:o, s:s, s:o, s:o, s:o, s:I, s:i, s:i, s:f, s:f, s:I, s:I}",
                          "model", chl_json_text(job->config.model), "device", job->device.label,
                          "device_description", chl_json_text(job->device.description), "precision",
                          tf32 ? "tf32" : "fp32", "input_shape",
                          chl_infer_shape_to_json(&job->request.input), "output_shape", shape,
                          "part_shape", chl_infer_shape_to_json(&network->input), "parts",
                          (json_int_t)(job->paths ? job->parts.runs : 1), "node_count",
                          job->model.node_count, "layer_count", network->layer_count, "operations",
                          network->operations, "bytes", network->bytes, "constant_bytes",
                          (json_int_t)network->constant_bytes, "work_bytes",
                          (json_int_t)network->work_bytes));
    if (job->given.output)
        json_object_set_new(result, "output", chl_json_text(job->given.output));
}

static chl_status infer(job_state *job, const chl_options *options, chl_report *report,
                        json_t *result, chl_error *error) {
    const double start_s = chl_now_s();
    const chl_network *network = &job->parts.network;
    CHL_TRY(configure(job, options, error));
    CHL_TRY(plan(job, options, report, error));
    CHL_TRY(chl_infer_device_open(options, report, &job->device, error));
    CHL_TRY(
        chl_nn_runner_create(network, &job->device, job->config.precision, &job->runner, error));
    if (job->given.output) {
        CHL_TRY(chl_atomic_file_open(&job->file, job->given.output, error));
        CHL_TRY(chl_npy_tensor_start(&job->file, job->parts.axes, job->parts.lengths, error));
    }
    if (job->paths)
        CHL_TRY(run_parts(job, report, error));
    summarise(job, result);
    json_object_set_new(result, "elapsed_s", json_real(chl_now_s() - start_s));
    if (job->given.profile)
        CHL_TRY(chl_infer_profile(options, network, &job->device, job->config.precision,
                                  job->runner, result, error));
    return job->file.open ? chl_atomic_file_commit(&job->file, NULL, error) : CHL_OK;
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    job_state job = {0};
    const chl_status status = infer(&job, options, report, result, error);
    chl_atomic_file_close(&job.file);
    chl_free(job.in);
    chl_free(job.out);
    chl_nn_runner_destroy(job.runner);
    chl_network_release(&job.parts.network);
    chl_npy_tensor_close(&job.first);
    chl_npy_tensor_close(&job.other);
    chl_nn_model_release(&job.model);
    chl_free(job.paths);
    chl_arena_release(&job.arena);
    return status;
}

static const chl_option *const tables[] = {chl_infer_model_options, job_options,
                                           chl_infer_profile_options, chl_device_options, NULL};

const chl_job chl_infer_job = {"infer", tables, run};
