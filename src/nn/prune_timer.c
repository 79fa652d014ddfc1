/* Times a pruned network on a device. The original runs in between, so that a machine whose speed
 * drifts shows in both. */
#include "core/memory.h"
#include "core/statistics.h"
#include "nn/prune_fit.h"
#include "nn/runner.h"

enum {
    PROBE_RUNS = 100, /* at most, as are the next */
    BLOCK_RUNS = 2000,
    BLOCKS = 5, /* of one measurement */
};

/* Shares of the time limit. Measuring the original, the result and its uniform twin takes the most
 * of what exploring leaves. */
#define EXPLORING_END 0.6
#define MEASUREMENT 0.05
#define PROBE_TIMING 0.001 /* each of a probe's four */

/* A network does the same work in every run. So a tail that is far longer than most blocks', or
 * than the median, is made of stalls, which no pruning would shorten. */
#define BEYOND_BLOCKS 1.1
#define BEYOND_MEDIAN 1.5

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
    double run_s; /* about what that takes */
    double times_s[BLOCKS * BLOCK_RUNS], references_s[(BLOCKS + 1) * PROBE_RUNS];
} rig;

static int64_t runs_within(const rig *self, double share, int64_t least, int64_t most) {
    return (int64_t)fmin(fmax(share * self->limit_s / self->run_s, (double)least), (double)most);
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

static chl_status probe_subject(rig *self, const subject *opened, chl_prune_probe *found,
                                chl_error *error) {
    const int64_t runs = runs_within(self, PROBE_TIMING, 3, PROBE_RUNS), half = (runs + 1) / 2;
    CHL_TRY(chl_nn_runner_time(self->original, half, self->references_s, error));
    CHL_TRY(chl_nn_runner_time(opened->runner, runs, self->times_s, error));
    CHL_TRY(time_parts(opened, runs, found->parts_s, error));
    CHL_TRY(chl_nn_runner_time(self->original, half, self->references_s + half, error));
    found->whole_s = chl_median(self->times_s, (size_t)runs);
    found->reference_s = chl_median(self->references_s, 2 * (size_t)half);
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

/* Sorts the times. Of fewer than 1000, it is the longest. */
static double p999(double *times_s, int64_t count) {
    chl_median(times_s, (size_t)count);
    return times_s[count - 1 - count / 1000];
}

static chl_status measure_subject(rig *self, const subject *opened, chl_prune_latency *latency,
                                  chl_error *error) {
    const int64_t runs = runs_within(self, MEASUREMENT / BLOCKS, 3, BLOCK_RUNS);
    const int64_t between =
        opened->runner == self->original ? 0 : chl_clamp(runs / 4, 1, PROBE_RUNS);
    double tails_s[BLOCKS];
    for (int block = 0; block < BLOCKS; block++) {
        double *times_s = self->times_s + block * runs;
        CHL_TRY(chl_nn_runner_time(opened->runner, runs, times_s, error));
        tails_s[block] = p999(times_s, runs);
        if (between)
            CHL_TRY(chl_nn_runner_time(self->original, between,
                                       self->references_s + block * between, error));
    }
    latency->runs = BLOCKS * runs;
    latency->median_s = chl_median(self->times_s, (size_t)latency->runs);
    latency->p999_s = p999(self->times_s, latency->runs);
    latency->steady_s = fmin(fmin(latency->p999_s, BEYOND_MEDIAN * latency->median_s),
                             BEYOND_BLOCKS * chl_median(tails_s, BLOCKS));
    latency->reference_s =
        between ? chl_median(self->references_s, (size_t)(BLOCKS * between)) : latency->median_s;
    return CHL_OK;
}

static chl_status measure(void *state, const int *widths, chl_prune_latency *latency,
                          chl_error *error) {
    subject opened = {0};
    chl_status status = open_subject(state, widths, &opened, error);
    if (status == CHL_OK)
        status = measure_subject(state, &opened, latency, error);
    close_subject(state, &opened);
    return status;
}

static double spent(void *state) {
    const rig *self = state;
    return (chl_now_s() - self->start_s) / (EXPLORING_END * self->limit_s);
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
    CHL_TRY(chl_nn_runner_create(&pruning->network, device, precision, &self->original, error));
    CHL_TRY(chl_nn_runner_time(self->original, 3, self->times_s, error));
    self->run_s = chl_median(self->times_s, 3);
    return CHL_OK;
}

void chl_prune_timer_release(chl_prune_timer *timer) {
    rig *self = timer->state;
    if (self)
        chl_nn_runner_destroy(self->original);
    chl_free(self);
}
