/* The prune job: cuts a model's channels until it meets a deadline, or to given widths. */
#include "core/memory.h"
#include "core/text.h"
#include "io/atomic_file.h"
#include "io/file.h"
#include "jobs/infer_model.h"
#include "jobs/registry.h"
#include "nn/prune_fit.h"

#include <string.h>
#include <time.h>

#define NOISY_TAIL 1.25  /* the 99.9% latency over the median */
#define LEAST_CORES 0.75 /* that a process has while it works on free ones */

typedef struct config {
    const char *output, *uniform_output, *widths;
    double deadline_s, keep, limit_s;
} config;

static const chl_option options_table[] = {
    {CHL_OPTION(config, output, PATH), "the pruned model, as an ONNX file", "FILE",
     .required = true},
    {CHL_OPTION(config, deadline_s, REAL), "that 99.9% of the runs must meet", "s", .min = 1e-12,
     .max = 1e9},
    {CHL_OPTION(config, limit_s, REAL), "about how long to measure for", "s", .fallback = "40",
     .min = 0.01, .max = 86400},
    {CHL_OPTION(config, keep, REAL),
     "instead of a deadline: keep this share of every group's channels, and measure nothing",
     "SHARE", .min = 1e-6, .max = 1},
    {CHL_OPTION(config, widths, LIST),
     "instead of a deadline: the channels to keep of each group that can be cut, in the summary's "
     "order",
     "N,N,..."},
    {CHL_OPTION(config, uniform_output, PATH),
     "also write the model that is pruned uniformly to as many operations", "FILE"},
    {0},
};

/* The result, or the uniform model that it is compared with. */
typedef struct candidate {
    int *widths;
    chl_pruned pruned;
    chl_atomic_file file;
} candidate;

typedef struct job {
    config settings;
    chl_infer_model_config source;
    chl_nn_model model;
    chl_pruning pruning;
    chl_device device;
    chl_prune_timer timer;
    chl_prune_fit fit;
    chl_prune_latency uniform_latency;
    candidate chosen, uniform;
} job;

static chl_status check_output(const job *self, const char *path, chl_error *error) {
    if (chl_file_same(path, self->source.model))
        return chl_fail(error, CHL_INVALID, "%s: the output would replace the model", path);
    if (strcmp(path, "-") != 0 && !chl_text_ends_with(path, ".onnx"))
        return chl_fail(error, CHL_INVALID, "%s: expected a name that ends in .onnx", path);
    return chl_atomic_file_check(path, error);
}

static chl_status check_settings(const job *self, chl_error *error) {
    const config *settings = &self->settings;
    const int goals = !isnan(settings->deadline_s) + !isnan(settings->keep) + !!settings->widths;
    if (goals != 1)
        return chl_fail(error, CHL_INVALID,
                        "expected one of --deadline-s, --keep and --widths, found %s",
                        goals ? "several" : "none");
    CHL_TRY(check_output(self, settings->output, error));
    if (!settings->uniform_output)
        return CHL_OK;
    if (chl_file_same(settings->output, settings->uniform_output))
        return chl_fail(error, CHL_INVALID, "%s: --output and --uniform-output are the same file",
                        settings->output);
    return check_output(self, settings->uniform_output, error);
}

static chl_status take_widths(job *self, const double *channels, chl_error *error) {
    for (int g = 0; g < self->pruning.group_count; g++) {
        const chl_prune_group *group = &self->pruning.groups[g];
        if (group->frozen)
            continue;
        const double width = *channels++ / group->unit_channels;
        if (width != floor(width) || width < CHL_PRUNE_LEAST_WIDTH || width > group->width)
            return chl_fail(error, CHL_INVALID,
                            "--widths: expected %d to %d channels of \"%.200s\" in steps of %d, "
                            "found %g",
                            CHL_PRUNE_LEAST_WIDTH * group->unit_channels,
                            group->width * group->unit_channels, group->name, group->unit_channels,
                            channels[-1]);
        self->chosen.widths[g] = (int)width;
    }
    return CHL_OK;
}

static int count_free_groups(const chl_pruning *pruning) {
    int count = 0;
    for (int g = 0; g < pruning->group_count; g++)
        count += !pruning->groups[g].frozen;
    return count;
}

static chl_status read_widths(job *self, chl_error *error) {
    const int64_t count = chl_list_numbers(self->settings.widths, NULL);
    if (count != count_free_groups(&self->pruning))
        return chl_fail(error, CHL_INVALID,
                        "--widths: expected %d, one for each group that can be cut, found %lld; "
                        "--keep 1 lists the groups",
                        count_free_groups(&self->pruning), (long long)count);
    double *channels =
        chl_arena_alloc(&self->pruning.arena, (size_t)count + 1, sizeof(double), error);
    if (!channels)
        return CHL_FAILED;
    chl_list_numbers(self->settings.widths, channels);
    return take_widths(self, channels, error);
}

static chl_status load(job *self, chl_error *error) {
    chl_network_request request;
    CHL_TRY(chl_nn_model_read(self->source.model, &self->model, error));
    CHL_TRY(chl_infer_model_request(&self->source, &self->model, &request, error));
    const chl_status status = chl_pruning_create(&self->model, &request, &self->pruning, error);
    if (status != CHL_OK) {
        chl_error_prefix(error, "%s", self->source.model);
        return status;
    }
    const size_t groups = (size_t)self->pruning.group_count + 1;
    self->chosen.widths = chl_arena_alloc(&self->pruning.arena, 2 * groups, sizeof(int), error);
    if (!self->chosen.widths)
        return CHL_FAILED;
    self->uniform.widths = self->chosen.widths + groups;
    return CHL_OK;
}

static chl_status choose_widths(job *self, const chl_options *options, chl_report *report,
                                chl_error *error) {
    const config *settings = &self->settings;
    chl_prune_uniform(&self->pruning, isnan(settings->keep) ? 1 : settings->keep,
                      self->chosen.widths);
    if (isnan(settings->deadline_s))
        return settings->widths ? read_widths(self, error) : CHL_OK;
    CHL_TRY(chl_infer_device_open(options, report, &self->device, error));
    CHL_TRY(chl_prune_timer_create(&self->pruning, &self->device, self->source.precision,
                                   settings->limit_s, &self->timer, error));
    const double start_s = chl_now_s();
    const clock_t start = clock();
    CHL_TRY(chl_prune_fit_deadline(&self->pruning, &self->timer, settings->deadline_s, report,
                                   self->chosen.widths, &self->fit, error));
    const double cores = (double)(clock() - start) / CLOCKS_PER_SEC / (chl_now_s() - start_s);
    if (!self->device.gpu && self->fit.probes && cores < LEAST_CORES)
        chl_warn(report,
                 "other programs left this one %.0f%% of a core; on free cores the network is "
                 "faster, and may need far less cutting",
                 100 * cores);
    return CHL_OK;
}

static bool is_unchanged(const job *self) {
    for (int g = 0; g < self->pruning.group_count; g++)
        if (self->chosen.widths[g] < self->pruning.groups[g].width)
            return false;
    return true;
}

static chl_status make_uniform(job *self, chl_error *error) {
    candidate *uniform = &self->uniform;
    CHL_TRY(chl_prune_uniform_like(&self->pruning, self->chosen.widths, uniform->widths, error));
    CHL_TRY(chl_pruned_create(&self->pruning, uniform->widths, &uniform->pruned, error));
    if (!self->timer.state || is_unchanged(self))
        return CHL_OK;
    return self->timer.measure(self->timer.state, uniform->widths, 1, &self->uniform_latency,
                               error);
}

static chl_status prepare_file(candidate *self, const char *path, chl_error *error) {
    void *bytes = NULL;
    size_t size;
    chl_status status = chl_nn_model_encode(&self->pruned.model, &bytes, &size, error);
    if (status == CHL_OK)
        status = chl_atomic_file_open(&self->file, path, error);
    if (status == CHL_OK)
        status = chl_atomic_file_write(&self->file, bytes, size, error);
    chl_free(bytes);
    return status;
}

static chl_status write_files(job *self, chl_error *error) {
    const char *second = self->settings.uniform_output;
    CHL_TRY(prepare_file(&self->chosen, self->settings.output, error));
    if (second)
        CHL_TRY(prepare_file(&self->uniform, second, error));
    return chl_atomic_file_commit(&self->chosen.file, second ? &self->uniform.file : NULL, error);
}

static int64_t count_parameters(const chl_nn_model *model) {
    int64_t count = 0;
    for (int i = 0; i < model->constant_count; i++)
        count += model->constants[i].reals ? chl_nn_shape_count(&model->constants[i].shape) : 0;
    for (int i = 0; i < model->node_count; i++) {
        const chl_attribute *value = chl_nn_node_attribute(&model->nodes[i], "value");
        if (value && value->kind == CHL_ATTRIBUTE_TENSOR && value->value.reals)
            count += chl_nn_shape_count(&value->value.shape);
    }
    return count;
}

static json_t *describe_latency(const chl_prune_latency *latency) {
    if (!latency->runs)
        return json_null();
    return json_pack("{s:I, s:o, s:o, s:o}", "runs", (json_int_t)latency->runs, "median",
                     chl_json_real(latency->median_s), "p999", chl_json_real(latency->p999_s),
                     "original_median", chl_json_real(latency->reference_s));
}

static json_t *describe_model(const chl_nn_model *model, const chl_network *network, double kept,
                              const chl_prune_latency *latency) {
    return json_pack("{s:o, s:I, s:o, s:o}", "operations", chl_json_real(network->operations),
                     "parameters", (json_int_t)count_parameters(model), "importance_kept",
                     chl_json_real(kept), "latency_s", describe_latency(latency));
}

static json_t *describe_candidate(const job *self, const candidate *one,
                                  const chl_prune_latency *latency) {
    if (!one->pruned.model.nodes)
        return json_null();
    return describe_model(&one->pruned.model, &one->pruned.network,
                          chl_prune_importance_kept(&self->pruning, one->widths), latency);
}

static json_t *describe_groups(const job *self) {
    json_t *groups = json_array();
    for (int g = 0; g < self->pruning.group_count; g++) {
        const chl_prune_group *group = &self->pruning.groups[g];
        const int step = group->unit_channels, width = self->chosen.widths[g];
        json_array_append_new(
            groups,
            json_pack("{s:o, s:i, s:i, s:i, s:o, s:o, s:o}", "name", chl_json_text(group->name),
                      "step", step, "before", group->width * step, "after", width * step, "uniform",
                      self->uniform.widths[g]
                          ? json_integer((json_int_t)self->uniform.widths[g] * step)
                          : json_null(),
                      "importance_kept", chl_json_real(group->kept[width]), "frozen",
                      group->frozen ? chl_json_text(group->frozen) : json_null()));
    }
    return groups;
}

static json_t *describe_search(const job *self) {
    static const char *const verdicts[] = {"met", "stalled", "unreachable"};
    const chl_prune_fit *fit = &self->fit;
    return json_pack(
        "{s:f, s:s, s:s, s:o, s:s, s:i, s:i, s:{s:o, s:o}}", "deadline_s",
        self->settings.deadline_s, "verdict", verdicts[fit->verdict], "device", self->device.label,
        "device_description", chl_json_text(self->device.description), "precision",
        self->source.precision == CHL_NN_TF32 ? "tf32" : "fp32", "probes", fit->probes, "attempts",
        fit->attempts, "predicted_s", "median", chl_json_real(fit->predicted_median_s), "p999",
        chl_json_real(fit->predicted_p999_s));
}

static chl_status describe(const job *self, bool written, json_t *result, chl_error *error) {
    const chl_network *network = &self->pruning.network;
    json_t *summary = json_pack(
        "{s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o}", "model", chl_json_text(self->source.model),
        "output", written ? chl_json_text(self->settings.output) : json_null(), "shape",
        chl_infer_shape_to_json(&network->input), "unchanged", is_unchanged(self), "groups",
        describe_groups(self), "original",
        describe_model(&self->model, network, 1, &self->fit.original), "pruned",
        describe_candidate(self, &self->chosen, &self->fit.measured), "uniform",
        describe_candidate(self, &self->uniform, &self->uniform_latency));
    if (json_object_update_new(result, summary) ||
        (self->timer.state && json_object_update_new(result, describe_search(self))))
        return chl_fail(error, CHL_FAILED, "out of memory");
    return CHL_OK;
}

static void warn_of_doubts(const job *self, chl_report *report) {
    const chl_prune_latency *original = &self->fit.original, *found = &self->fit.measured;
    if (self->fit.verdict == CHL_PRUNE_STALLED)
        chl_warn(report,
                 "the deadline was missed, by the machine's own stalls or drift and not by the "
                 "network: the median is %.4g s, and the 99.9%% latency %.4g s",
                 found->median_s, found->p999_s);
    if (self->fit.probes && original->steady_s > NOISY_TAIL * original->median_s)
        chl_warn(report,
                 "this machine stalls: the pruning allows for runs of %.2f times the median, and "
                 "on quiet cores it would cut less",
                 original->steady_s / original->median_s);
    if (found->runs && found->runs < 1000)
        chl_warn(report,
                 "the 99.9%% latency is the longest of only %lld runs; raise --limit-s for 1000",
                 (long long)found->runs);
}

static chl_status refuse_deadline(const job *self, chl_error *error) {
    const chl_prune_latency *found = &self->fit.measured;
    const char *model = self->source.model;
    const double deadline_s = self->settings.deadline_s;
    if (self->fit.predicted_p999_s <= deadline_s)
        return chl_fail(error, CHL_UNMET,
                        "%s: widths that were predicted to meet %.4g s missed it, last with a "
                        "99.9%% latency of %.4g s and a median of %.4g s; try a longer --limit-s "
                        "or quieter cores",
                        model, deadline_s, found->p999_s, found->median_s);
    const char *cause =
        !count_free_groups(&self->pruning) ? "; no channels can be cut"
        : found->median_s < deadline_s && found->p999_s > NOISY_TAIL * found->median_s
            ? "; the difference is the machine's own stalls"
            : "";
    return chl_fail(error, CHL_UNMET,
                    "%s: a deadline of %.4g s is out of reach: the fastest widths found have a "
                    "99.9%% latency of %.4g s, and a median of %.4g s%s",
                    model, deadline_s, found->p999_s, found->median_s, cause);
}

static chl_status prune(job *self, const chl_options *options, chl_report *report, json_t *result,
                        chl_error *error) {
    CHL_TRY(chl_table_bind(options_table, options, &self->settings, error));
    CHL_TRY(chl_table_bind(chl_infer_model_options, options, &self->source, error));
    CHL_TRY(check_settings(self, error));
    CHL_TRY(load(self, error));
    CHL_TRY(choose_widths(self, options, report, error));
    CHL_TRY(chl_pruned_create(&self->pruning, self->chosen.widths, &self->chosen.pruned, error));
    if (self->fit.verdict == CHL_PRUNE_UNREACHABLE) {
        CHL_TRY(describe(self, false, result, error));
        return refuse_deadline(self, error);
    }
    if (self->timer.state || self->settings.uniform_output)
        CHL_TRY(make_uniform(self, error));
    CHL_TRY(write_files(self, error));
    if (!self->timer.state && !count_free_groups(&self->pruning))
        chl_warn(report, "%s has no channels that can be cut", self->source.model);
    warn_of_doubts(self, report);
    return describe(self, true, result, error);
}

static void release(candidate *self) {
    chl_atomic_file_close(&self->file);
    chl_pruned_release(&self->pruned);
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    job self = {0};
    const chl_status status = prune(&self, options, report, result, error);
    release(&self.chosen);
    release(&self.uniform);
    chl_prune_timer_release(&self.timer);
    chl_pruning_release(&self.pruning);
    chl_nn_model_release(&self.model);
    return status;
}

const chl_job chl_prune_job = {
    "prune",
    (const chl_option *const[]){chl_infer_model_options, options_table, chl_device_options, NULL},
    run};
