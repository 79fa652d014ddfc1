/* Times a pruned network on a device. The original runs in between, so that a machine whose speed
 * drifts shows in both. */
#include "core/memory.h"
#include "core/statistics.h"
#include "nn/prune_fit.h"
#include "nn/runner.h"

enum {
    PROBE_RUNS = 100, /* at most */
    TURNS = 8,        /* about, that a measurement takes with the original */
};

/* Shares of the time limit. */
#define LEAST_MEASUREMENT 0.04
#define PROBE_TIMING 0.001 /* each of a probe's four */

#define SHARED_CORE 1.3 /* a whole run on the CPU, over its layers */

typedef struct subject {
    chl_pruned pruned;
    chl_nn_runner *runner;
} subject;

typedef struct rig {
    const chl_pruning *pruning;
    const chl_device *device;
    chl_nn_precision precision;
    double start_s, limit_s;
    chl_nn_runner *original;
    double run_s; /* what that took last */
    double times_s[CHL_PRUNE_MAX_RUNS], references_s[CHL_PRUNE_MAX_RUNS];
} rig;

static int64_t runs_within(double time_s, double run_s, int64_t least, int64_t most) {
    return (int64_t)fmin(fmax(time_s / run_s, (double)least), (double)most);
}

/* At full width it is the original's own runner. */
static chl_status open_subject(rig *self, const int *widths, subject *opened, chl_error *error) {
    CHL_TRY(chl_pruned_create(self->pruning, widths, &opened->pruned, error));
    bool cut = false;
    for (int g = 0; g < self->pruning->group_count; g++)
        cut |= widths[g] < self->pruning->groups[g].width;
    opened->runner = cut ? NULL : self->original;
    return cut ? chl_nn_runner_create(&opened->pruned.network, self->device, self->precision,
                                      &opened->runner, error)
               : CHL_OK;
}

static void close_subject(const rig *self, subject *opened) {
    if (opened->runner != self->original)
        chl_nn_runner_destroy(opened->runner);
    chl_pruned_release(&opened->pruned);
}

static chl_status time_parts(const subject *opened, int64_t runs, double *parts_s,
                             chl_error *error) {
    const chl_network *network = &opened->pruned.network;
    double *times_s = chl_alloc((size_t)(network->layer_count * runs) + 1, sizeof(double), error);
    const chl_status status =
        times_s ? chl_nn_runner_time_layers(opened->runner, runs, times_s, error) : CHL_FAILED;
    for (int layer = 0; status == CHL_OK && layer < network->layer_count; layer++)
        if (network->layers[layer].node != CHL_NN_NONE)
            parts_s[network->layers[layer].node] +=
                chl_median(times_s + layer * runs, (size_t)runs);
    chl_free(times_s);
    return status;
}

/* On a shared core, the waits for it are in every run's time but in no layer's median. They grow
 * with the work, so they are the layers', and no overhead that pruning would leave. */
static void share_waits(int parts, chl_prune_probe *found) {
    double sum_s = 0;
    for (int part = 0; part < parts; part++)
        sum_s += found->parts_s[part];
    for (int part = 0; sum_s > 0 && found->whole_s > SHARED_CORE * sum_s && part < parts; part++)
        found->parts_s[part] *= found->whole_s / sum_s;
}

static chl_status probe_subject(rig *self, const subject *opened, chl_prune_probe *found,
                                chl_error *error) {
    const double time_s = PROBE_TIMING * self->limit_s;
    /* Three runs outvote a stall, if there is time for them. */
    const int64_t runs =
        runs_within(time_s, self->run_s, self->run_s < 5 * time_s ? 3 : 1, PROBE_RUNS);
    const int64_t half = (runs + 1) / 2;
    CHL_TRY(chl_nn_runner_time(self->original, half, self->references_s, error));
    CHL_TRY(chl_nn_runner_time(opened->runner, runs, self->times_s, error));
    CHL_TRY(time_parts(opened, runs, found->parts_s, error));
    CHL_TRY(chl_nn_runner_time(self->original, half, self->references_s + half, error));
    found->whole_s = chl_median(self->times_s, (size_t)runs);
    self->run_s = found->reference_s = chl_median(self->references_s, 2 * (size_t)half);
    if (!self->device->gpu)
        share_waits(self->pruning->part_count, found);
    return CHL_OK;
}

static chl_status probe(void *state, const int *widths, chl_prune_probe *found, chl_error *error) {
    subject opened = {0};
    chl_status status = open_subject(state, widths, &opened, error);
    if (status == CHL_OK)
        status = probe_subject(state, &opened, found, error);
    close_subject(state, &opened);
    return status;
}

/* Each turn's length comes from the pace of the one before, so a stall costs no runs later. */
static chl_status measure_subject(rig *self, const subject *opened, double share,
                                  chl_prune_latency *latency, chl_error *error) {
    double now_s = chl_now_s();
    const double time_s =
        fmax(share * (self->start_s + self->limit_s - now_s), LEAST_MEASUREMENT * self->limit_s);
    const double end_s = now_s + time_s;
    int64_t runs = 0, references = 0, count = 3;
    while (count && (runs < CHL_PRUNE_LEAST_RUNS || now_s < end_s)) {
        const int64_t between =
            opened->runner == self->original ? 0 : chl_clamp(count / 8, 1, PROBE_RUNS);
        CHL_TRY(chl_nn_runner_time(opened->runner, count, self->times_s + runs, error));
        if (between)
            CHL_TRY(chl_nn_runner_time(self->original, between, self->references_s + references,
                                       error));
        runs += count;
        references += between;
        const double turn_s = chl_now_s() - now_s;
        now_s += turn_s;
        count = runs_within(fmin(time_s / TURNS, end_s - now_s), turn_s / (double)count,
                            chl_max(CHL_PRUNE_LEAST_RUNS - runs, 3),
                            chl_min(16 * count, CHL_PRUNE_MAX_RUNS - runs));
    }
    chl_prune_summarise(self->times_s, runs, latency);
    self->run_s = latency->reference_s =
        references ? chl_median(self->references_s, (size_t)references) : latency->median_s;
    return CHL_OK;
}

static chl_status measure(void *state, const int *widths, double share, chl_prune_latency *latency,
                          chl_error *error) {
    subject opened = {0};
    chl_status status = open_subject(state, widths, &opened, error);
    if (status == CHL_OK)
        status = measure_subject(state, &opened, share, latency, error);
    close_subject(state, &opened);
    return status;
}

static double spent(void *state) {
    const rig *self = state;
    return (chl_now_s() - self->start_s) / self->limit_s;
}

chl_status chl_prune_timer_create(const chl_pruning *pruning, const chl_device *device,
                                  chl_nn_precision precision, double limit_s,
                                  chl_prune_timer *timer, chl_error *error) {
    rig *self = chl_alloc(1, sizeof *self, error);
    *timer = (chl_prune_timer){self, probe, measure, spent};
    if (!self)
        return CHL_FAILED;
    self->pruning = pruning;
    self->device = device;
    self->precision = precision;
    self->start_s = chl_now_s();
    self->limit_s = limit_s;
    self->run_s = INFINITY;
    return chl_nn_runner_create(&pruning->network, device, precision, &self->original, error);
}

void chl_prune_timer_release(chl_prune_timer *timer) {
    rig *self = timer->state;
    if (self)
        chl_nn_runner_destroy(self->original);
    chl_free(self);
}
