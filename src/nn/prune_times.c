/* A layer's time at any numbers of input and output channels.
 *
 * There are far more pairs than can be measured. Between those that were, the logarithm of the time
 * is estimated by kriging (regression with a Gaussian process): a weighted sum of the measurements,
 * whose weights follow from how alike two pairs are expected to be. The estimates only choose what
 * is measured next, so poor ones cost probes, and never the truth of a prediction. */
#include "core/statistics.h"
#include "nn/prune_fit.h"

#include <string.h>

enum { POINTS = CHL_PRUNE_MAX_PROBES, MEMO = 512 };

#define SHORTEST 1e-5 /* keeps the logarithm finite */
#define NOISE 0.02    /* of one measurement */

typedef struct point {
    int channels[2]; /* in and out */
    double logs[2];  /* of those */
} point;

typedef struct memo {
    int channels[2];
    bool known, measured;
    double time;
} memo;

typedef struct chl_prune_table {
    int sample_count, point_count;
    double samples[POINTS];
    int point_of[POINTS];
    point points[POINTS];
    /* These follow from the samples, once they are asked for: */
    bool fitted;
    double medians[POINTS], weights[POINTS];
    memo memos[MEMO];
} table;

static point point_at(int in, int out) {
    return (point){{in, out}, {log(in + 1.0), log(out + 1.0)}};
}

static int find_point(const table *self, int in, int out) {
    int p = 0;
    while (p < self->point_count &&
           (self->points[p].channels[0] != in || self->points[p].channels[1] != out))
        p++;
    return p;
}

chl_status chl_prune_times_add(chl_prune_times *times, const int *widths,
                               const chl_prune_probe *probe, chl_error *error) {
    const size_t parts = (size_t)times->pruning->part_count;
    if (!times->tables &&
        (!(times->scratch =
               chl_arena_alloc(&times->arena, (size_t)POINTS * POINTS, sizeof(double), error)) ||
         !(times->tables = chl_arena_alloc(&times->arena, parts + 1, sizeof(table *), error))))
        return CHL_FAILED;
    for (size_t i = 0; i < parts; i++) {
        if (!times->tables[i] && probe->parts_s[i] > 0 &&
            !(times->tables[i] = chl_arena_alloc(&times->arena, 1, sizeof(table), error)))
            return CHL_FAILED;
        table *own = times->tables[i];
        if (!own || own->sample_count == POINTS)
            continue;
        const int in = chl_prune_side_channels(&times->pruning->parts[i].in, widths);
        const int out = chl_prune_side_channels(&times->pruning->parts[i].out, widths);
        const int p = find_point(own, in, out);
        own->points[p] = point_at(in, out);
        own->point_count += p == own->point_count;
        own->point_of[own->sample_count] = p;
        own->samples[own->sample_count++] = fmax(probe->parts_s[i] / probe->reference_s, SHORTEST);
        own->fitted = false;
    }
    return CHL_OK;
}

/* Hardware works on tiles of channels, so counts that fill as many tiles take about as long.
 * Kernels also differ by what divides the count, and some counts are simply slow. */
static double likeness_of_counts(int a, int b) {
    double sum = a == b ? 2 : 0;
    for (int tile = 8; tile <= 64; tile *= 2)
        sum += ((a - 1) / tile == (b - 1) / tile) + (!(a % (tile / 2)) == !(b % (tile / 2)));
    return 0.03 * 0.03 * sum;
}

/* The covariance of the times' logarithms: a power law in each count, a gentle bend, and the above.
 * The sizes are guesses of how much each varies. */
static double covariance(const point *a, const point *b, const point *origin) {
    double sum = 1, distance = 0;
    for (int side = 0; side < 2; side++) {
        sum += 0.5 * (a->logs[side] - origin->logs[side]) * (b->logs[side] - origin->logs[side]);
        sum += likeness_of_counts(a->channels[side], b->channels[side]);
        distance += (a->logs[side] - b->logs[side]) * (a->logs[side] - b->logs[side]);
    }
    return sum + 0.2 * 0.2 / (1 + distance);
}

/* Solves matrix * x = x in place, by Cholesky's method. It reads and overwrites the lower half. */
static void solve(double (*matrix)[POINTS], int count, double *x) {
    for (int i = 0; i < count; i++) {
        for (int j = 0; j <= i; j++) {
            double sum = matrix[i][j];
            for (int k = 0; k < j; k++)
                sum -= matrix[i][k] * matrix[j][k];
            matrix[i][j] = j < i ? sum / matrix[j][j] : sqrt(sum);
        }
        for (int k = 0; k < i; k++)
            x[i] -= matrix[i][k] * x[k];
        x[i] /= matrix[i][i];
    }
    for (int i = count - 1; i >= 0; i--) {
        for (int k = i + 1; k < count; k++)
            x[i] -= matrix[k][i] * x[k];
        x[i] /= matrix[i][i];
    }
}

static void fit(table *self, double (*matrix)[POINTS]) {
    for (int p = 0; p < self->point_count; p++) {
        double own[POINTS];
        size_t count = 0;
        for (int i = 0; i < self->sample_count; i++)
            if (self->point_of[i] == p)
                own[count++] = self->samples[i];
        self->medians[p] = chl_median(own, count);
        self->weights[p] = log(self->medians[p] / self->medians[0]);
        for (int q = 0; q <= p; q++)
            matrix[p][q] = covariance(&self->points[p], &self->points[q], self->points);
        matrix[p][p] += NOISE * NOISE * (1 + 1 / (double)count);
    }
    solve(matrix, self->point_count, self->weights);
    memset(self->memos, 0, sizeof self->memos);
    self->fitted = true;
}

static memo look_up(const table *self, int in, int out) {
    const int found = find_point(self, in, out);
    if (found < self->point_count)
        return (memo){{in, out}, true, true, self->medians[found]};
    const point wanted = point_at(in, out);
    double sum = 0;
    for (int p = 0; p < self->point_count; p++)
        sum += self->weights[p] * covariance(&wanted, &self->points[p], self->points);
    return (memo){{in, out}, true, false, self->medians[0] * exp(sum)};
}

double chl_prune_time(chl_prune_times *times, int part, const int *widths, bool *measured) {
    table *own = times->tables[part];
    *measured = true;
    if (!own)
        return 0;
    if (!own->fitted)
        fit(own, (double(*)[POINTS])times->scratch);
    const int in = chl_prune_side_channels(&times->pruning->parts[part].in, widths);
    const int out = chl_prune_side_channels(&times->pruning->parts[part].out, widths);
    memo *slot = &own->memos[((int64_t)in * 23 + out) % (MEMO - 3)];
    if (!slot->known || slot->channels[0] != in || slot->channels[1] != out)
        *slot = look_up(own, in, out);
    *measured = slot->measured;
    return slot->time;
}

double chl_prune_total(chl_prune_times *times, const int *widths, int *estimates) {
    double total = 0;
    *estimates = 0;
    for (int part = 0; part < times->pruning->part_count; part++) {
        bool measured;
        total += chl_prune_time(times, part, widths, &measured);
        *estimates += !measured;
    }
    return total;
}
