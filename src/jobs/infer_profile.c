#include "jobs/infer_profile.h"

#include "core/memory.h"
#include "core/statistics.h"
#include "core/text.h"
#include "io/file.h"
#include "io/json.h"
#include "jobs/infer_trace.h"
#include "nn/roofs.h"

/* Without --runs, the whole network is timed for about so long. */
#define USUAL_S 1.0

enum { LEAST_RUNS = 10, USUAL_RUNS = 10000, MAX_RUNS = 10000000, MAX_LAYER_TIMES = 1 << 22 };

typedef struct settings {
    int64_t runs;
    const char *trace;
} settings;

const chl_option chl_infer_profile_options[] = {
    {CHL_OPTION(settings, runs, INTEGER),
     "with --profile: how many runs to time; by default those of a second, from 10 to 10000", "N",
     .min = 1, .max = MAX_RUNS},
    {CHL_OPTION(settings, trace, PATH), "with --profile: write a timeline that Perfetto opens",
     "FILE"},
    {0},
};

chl_status chl_infer_profile_check(const chl_options *options, bool profile,
                                   const char *const *files, chl_error *error) {
    settings asked;
    CHL_TRY(chl_table_bind(chl_infer_profile_options, options, &asked, error));
    if (!profile && (asked.runs || asked.trace))
        return chl_fail(error, CHL_INVALID, "--%s needs --profile", asked.runs ? "runs" : "trace");
    for (; asked.trace && *files; files++)
        if (chl_file_same(asked.trace, *files))
            return chl_fail(error, CHL_INVALID, "the trace %s would replace %s", asked.trace,
                            *files);
    return asked.trace ? chl_atomic_file_check(asked.trace, error) : CHL_OK;
}

/* Sorts the times. */
static json_t *describe_times(double *times_s, int64_t count) {
    static const struct {
        const char *key;
        double fraction;
    } quantiles[] = {{"min", 0},    {"median", 0.5}, {"p90", 0.9},
                     {"p99", 0.99}, {"p999", 0.999}, {"max", 1}};
    json_t *summary = json_object();
    chl_sort(times_s, (size_t)count);
    for (size_t i = 0; i < CHL_COUNT(quantiles); i++)
        json_object_set_new(
            summary, quantiles[i].key,
            json_real(chl_sorted_quantile(times_s, (size_t)count, quantiles[i].fraction)));
    return summary;
}

/* The least time that the two roofs allow, over the time taken. */
static json_t *describe_roofline(const chl_nn_layer *layer, const chl_nn_roofs *roofs,
                                 double time_s) {
    const double compute_s = layer->operations / roofs->operations_per_s;
    const double memory_s = layer->bytes / roofs->bytes_per_s;
    return json_pack("{s:o, s:o, s:o, s:s, s:o}", "operations_per_byte",
                     chl_json_real(layer->operations / layer->bytes), "operations_per_s",
                     chl_json_real(layer->operations / time_s), "bytes_per_s",
                     chl_json_real(layer->bytes / time_s), "roof",
                     compute_s > memory_s ? "compute" : "memory", "share_of_roof",
                     chl_json_real(fmax(compute_s, memory_s) / time_s));
}

/* A launch takes whole waves, and the places that its last one leaves empty are its idle tail. A
 * layer's figures are those of its launch with the most waves, which usually takes longest. */
static chl_status describe_launches(chl_nn_runner *runner, int layer, json_t *row,
                                    chl_error *error) {
    chl_nn_launch launches[CHL_NN_MAX_LAUNCHES];
    int count;
    CHL_TRY(chl_nn_runner_describe(runner, layer, launches, &count, error));
    json_t *list = json_array();
    double most = 0;
    for (chl_nn_launch *launch = launches; launch < launches + count; launch++) {
        const double waves = (double)launch->blocks / (double)launch->at_once;
        chl_text_make_printable(launch->name);
        json_array_append_new(list,
                              json_pack("{s:s, s:I, s:I, s:o, s:o}", "name", launch->name, "blocks",
                                        (json_int_t)launch->blocks, "at_once",
                                        (json_int_t)launch->at_once, "waves", chl_json_real(waves),
                                        "idle_tail", chl_json_real(1 - waves / ceil(waves))));
        most = fmax(most, waves);
    }
    json_object_update_new(row,
                           json_pack("{s:o, s:o, s:o}", "waves", chl_json_real(most), "idle_tail",
                                     chl_json_real(1 - most / ceil(most)), "launches", list));
    return CHL_OK;
}

static json_t *describe_layer(const chl_nn_layer *layer, const chl_nn_roofs *roofs, double *times_s,
                              int64_t runs) {
    json_t *shape = json_array(), *time = describe_times(times_s, runs);
    for (int axis = 0; axis < layer->shape.rank; axis++)
        json_array_append_new(shape, json_integer(layer->shape.sizes[axis]));
    json_t *roofline = describe_roofline(layer, roofs, chl_json_number(time, "median"));
    return json_pack("{s:s, s:s, s:o, s:f, s:f, s:o, s:o}", "name", layer->name, "label",
                     layer->label, "shape", shape, "operations", layer->operations, "bytes",
                     layer->bytes, "time_s", time, "roofline", roofline);
}

static chl_status count_runs(chl_nn_runner *runner, int64_t *runs, chl_error *error) {
    double time_s;
    CHL_TRY(chl_nn_runner_time(runner, 1, &time_s, error));
    *runs = (int64_t)fmax(LEAST_RUNS, fmin(USUAL_S / time_s, USUAL_RUNS));
    return CHL_OK;
}

typedef struct study {
    const chl_network *network;
    chl_nn_runner *runner;
    chl_nn_roofs roofs;
    int64_t runs, layer_runs;
    double *times_s, *layer_times_s;
    double *first_times_s; /* of the layers, for the trace: [run][layer] */
    int64_t traced;
} study;

static chl_status describe(study *self, json_t *result, chl_error *error) {
    const int count = self->network->layer_count;
    json_t *layers = json_array();
    if (json_object_update_new(
            result, json_pack("{s:I, s:I, s:o, s:{s:f, s:f}, s:o}", "runs", (json_int_t)self->runs,
                              "layer_runs", (json_int_t)self->layer_runs, "latency_s",
                              describe_times(self->times_s, self->runs), "roofs",
                              "operations_per_s", self->roofs.operations_per_s, "bytes_per_s",
                              self->roofs.bytes_per_s, "layers", layers)))
        return chl_fail(error, CHL_FAILED, "out of memory");
    for (int layer = 0; layer < count; layer++) {
        double *times_s = self->layer_times_s + layer * self->layer_runs;
        for (int64_t run = 0; run < self->traced; run++)
            self->first_times_s[run * count + layer] = times_s[run];
        json_t *row =
            describe_layer(&self->network->layers[layer], &self->roofs, times_s, self->layer_runs);
        if (json_array_append_new(layers, row))
            return chl_fail(error, CHL_FAILED, "out of memory");
        CHL_TRY(describe_launches(self->runner, layer, row, error));
    }
    return CHL_OK;
}

static chl_status measure(study *self, chl_error *error) {
    const int64_t layers = chl_max(self->network->layer_count, 1);
    if (!self->runs)
        CHL_TRY(count_runs(self->runner, &self->runs, error));
    self->layer_runs = chl_clamp(MAX_LAYER_TIMES / layers, 1, chl_min(self->runs, USUAL_RUNS));
    self->traced = chl_clamp(CHL_MAX_TRACED_LAYERS / layers, 1, self->layer_runs);
    self->times_s = chl_alloc((size_t)(self->runs + layers * (self->layer_runs + self->traced)),
                              sizeof(double), error);
    if (!self->times_s)
        return CHL_FAILED;
    self->layer_times_s = self->times_s + self->runs;
    self->first_times_s = self->layer_times_s + layers * self->layer_runs;
    CHL_TRY(chl_nn_runner_time(self->runner, self->runs, self->times_s, error));
    return chl_nn_runner_time_layers(self->runner, self->layer_runs, self->layer_times_s, error);
}

chl_status chl_infer_profile(const chl_options *options, const chl_network *network,
                             const chl_device *device, chl_nn_precision precision,
                             chl_nn_runner *runner, json_t *result, chl_error *error) {
    settings asked;
    CHL_TRY(chl_table_bind(chl_infer_profile_options, options, &asked, error));
    study self = {network, runner, .runs = asked.runs};
    chl_status status = measure(&self, error);
    if (status == CHL_OK)
        status = chl_nn_roofs_measure(device, precision, &self.roofs, error);
    if (status == CHL_OK)
        status = describe(&self, result, error);
    if (status == CHL_OK && asked.trace)
        status = chl_infer_trace(asked.trace, device->label, json_object_get(result, "layers"),
                                 self.first_times_s, self.traced, error);
    chl_free(self.times_s);
    return status;
}
