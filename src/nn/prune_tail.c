/* An interrupt adds the same time to any network, while a slower clock or a shared cache adds a
 * share of its time. So the runs' excess over their medians is pooled both ways, and the way in
 * which the measurements agree better is taken. */
#include "nn/prune_tail.h"

#include "core/numeric.h"
#include "core/statistics.h"

#include <stdbool.h>

enum {
    BLOCKS = 5,    /* of one measurement */
    EVIDENCE = 50, /* the fewest long runs by which the two ways are compared */
};

/* A network does the same work in every run. So a tail that is far longer than most blocks', or
 * than the median, is made of stalls, which no pruning would shorten. */
#define BEYOND_BLOCKS 1.1
#define BEYOND_MEDIAN 1.5

static int64_t block_start(int64_t runs, int block) {
    return runs * block / BLOCKS;
}

/* Sorts each block. */
static double middle_tail_s(double *times_s, int64_t runs) {
    double tails_s[BLOCKS];
    for (int block = 0; block < BLOCKS; block++) {
        const int64_t first = block_start(runs, block);
        const size_t count = (size_t)(block_start(runs, block + 1) - first);
        chl_sort(times_s + first, count);
        tails_s[block] = chl_sorted_quantile(times_s + first, count, 0.999);
    }
    return chl_median(tails_s, BLOCKS);
}

/* Moves to the end the sorted blocks in which far more than one run in a thousand is past the
 * ceiling, and counts the other blocks' runs. */
static int64_t set_bursts_aside(double *times_s, int64_t runs, double ceiling_s) {
    int64_t calm = 0;
    for (int block = 0; block < BLOCKS; block++) {
        const int64_t first = block_start(runs, block), end = block_start(runs, block + 1);
        if (times_s[end - 3 - 3 * (end - first) / 1000] > ceiling_s)
            continue;
        for (int64_t i = first; i < end; i++) {
            const double time_s = times_s[i];
            times_s[i] = times_s[calm];
            times_s[calm++] = time_s;
        }
    }
    return calm;
}

void chl_prune_summarise(double *times_s, int64_t runs, chl_prune_latency *latency) {
    double ceiling_s = BEYOND_BLOCKS * middle_tail_s(times_s, runs);
    const int64_t calm = set_bursts_aside(times_s, runs, ceiling_s);
    ceiling_s = fmin(ceiling_s, BEYOND_MEDIAN * chl_median(times_s, (size_t)calm));
    *latency = (chl_prune_latency){.runs = runs, .steady_runs = calm};
    for (int64_t i = 0; i < chl_min(calm, CHL_PRUNE_LONGEST); i++)
        latency->longest_s[i] = fmin(times_s[calm - 1 - i], ceiling_s);
    latency->steady_s = latency->longest_s[calm / 1000];
    latency->median_s = chl_median(times_s, (size_t)runs);
    latency->p999_s = chl_sorted_quantile(times_s, (size_t)runs, 0.999);
}

static int64_t count_longest(const chl_prune_latency *latency) {
    return chl_min(latency->steady_runs, CHL_PRUNE_LONGEST);
}

static double excess(const chl_prune_latency *latency, int64_t rank, bool as_share) {
    return (latency->longest_s[rank] - latency->median_s) / (as_share ? latency->median_s : 1);
}

/* Pearson's chi-squared, of how evenly the excesses from `least` up fall on the measurements. */
static double disagreement(const chl_prune_tail *tail, int64_t runs, bool as_share, double least) {
    double hits[CHL_PRUNE_MAX_MEASUREMENTS] = {0}, all = 0, sum = 0;
    for (int i = 0; i < tail->count; i++) {
        for (int64_t rank = 0; rank < count_longest(&tail->seen[i]); rank++)
            hits[i] += excess(&tail->seen[i], rank, as_share) >= least;
        all += hits[i];
    }
    for (int i = 0; i < tail->count; i++) {
        const double expected = all * (double)tail->seen[i].steady_runs / (double)runs;
        sum += (hits[i] - expected) * (hits[i] - expected) / expected;
    }
    return sum;
}

/* The mean excess from the 99.85% to the 99.95% point. Where about one run in a thousand is
 * interrupted, the 99.9% point alone jumps between the runs that are and those that are not. */
static double pool(const chl_prune_tail *tail, bool as_share, double *misfit) {
    double pooled[CHL_PRUNE_MAX_MEASUREMENTS * CHL_PRUNE_LONGEST], sum = 0;
    int64_t runs = 0, count = 0;
    for (const chl_prune_latency *one = tail->seen; one < tail->seen + tail->count; one++) {
        runs += one->steady_runs;
        for (int64_t rank = 0; rank < count_longest(one); rank++)
            pooled[count++] = excess(one, rank, as_share);
    }
    chl_sort(pooled, (size_t)count);
    const int64_t telling = chl_max(runs / 1000, chl_min(EVIDENCE, runs / 8));
    *misfit = disagreement(tail, runs, as_share, pooled[count - 1 - telling]);
    const int64_t first = (runs + 1000) / 2000, last = 3 * runs / 2000;
    for (int64_t rank = first; rank <= last; rank++)
        sum += pooled[count - 1 - rank];
    return fmax(sum / (double)(last - first + 1), 0);
}

/* Without evidence the tail adds a time, which asks more of a smaller network than a share does. */
void chl_prune_tail_add(chl_prune_tail *tail, const chl_prune_latency *latency) {
    tail->seen[tail->count++] = *latency;
    double time_misfit, share_misfit;
    tail->added_s = pool(tail, false, &time_misfit);
    tail->added_share = pool(tail, true, &share_misfit);
    *(share_misfit < time_misfit ? &tail->added_s : &tail->added_share) = 0;
}

double chl_prune_tail_p999_s(const chl_prune_tail *tail, double median_s) {
    return fmin(median_s * (1 + tail->added_share) + tail->added_s, BEYOND_MEDIAN * median_s);
}

double chl_prune_tail_median_s(const chl_prune_tail *tail, double p999_s) {
    return fmax((p999_s - tail->added_s) / (1 + tail->added_share), p999_s / BEYOND_MEDIAN);
}
