/* What to measure next. A probe times every layer by itself, so it tries a new width of every group
 * at once. A few probes survey the range. Each later one goes to what seems best so far, or near
 * it; the steps shrink, and estimates are trusted less, as the time runs out. */
#include "nn/prune_fit.h"
#include "core/statistics.h"
#include "dsp/random.h"

#include <string.h>

enum {
    EXPLORING_PROBES = 64,
    CONFIRMATIONS = 3, /* of a choice, since among many measurements it is the lucky that win */
    CHOICES = 3,       /* in one attempt */
    ATTEMPTS = 3,
    RECENT = 7, /* probes that say what a whole run adds to its layers */
};
_Static_assert(EXPLORING_PROBES + ATTEMPTS * CHOICES * CONFIRMATIONS <= CHL_PRUNE_MAX_PROBES,
               "every probe is kept");

#define MARGIN 0.98     /* of the deadline is aimed for, since no two measurements agree */
#define LAST_DOUBT 0.05 /* of estimates */
#define TAIL_GROWTH 1.1 /* between two measurements; more is the machine's doing */

typedef struct fitter {
    const chl_pruning *pruning;
    const chl_prune_timer *timer;
    chl_report *report;
    double deadline_s;
    double tail; /* the 99.9% latency over the median */
    chl_prune_times times;
    chl_prune_fit *fit;
    size_t bytes; /* of widths */
    int *probed[CHL_PRUNE_MAX_PROBES];
    double added[CHL_PRUNE_MAX_PROBES], references_s[CHL_PRUNE_MAX_PROBES];
    double *parts_s;
} fitter;

static chl_status probe(fitter *self, const int *widths, chl_error *error) {
    const int index = self->fit->probes, parts = self->pruning->part_count;
    chl_prune_probe found = {.parts_s = memset(self->parts_s, 0, (size_t)parts * sizeof(double))};
    CHL_TRY(self->timer->probe(self->timer->state, widths, &found, error));
    CHL_TRY(chl_prune_times_add(&self->times, widths, &found, error));
    if (!(self->probed[index] = chl_arena_alloc(&self->times.arena, self->bytes + 1, 1, error)))
        return CHL_FAILED;
    memcpy(self->probed[index], widths, self->bytes);
    for (int part = 0; part < parts; part++)
        found.whole_s -= found.parts_s[part];
    self->added[index] = found.whole_s / found.reference_s;
    self->references_s[index] = found.reference_s;
    self->fit->probes++;
    return CHL_OK;
}

static double median_of_last(const fitter *self, const double *values, int most) {
    double copy[CHL_PRUNE_MAX_PROBES];
    const int count = (int)chl_min(most, self->fit->probes);
    memcpy(copy, values + self->fit->probes - count, (size_t)count * sizeof(double));
    return chl_median(copy, (size_t)count);
}

/* The original's usual time, which turns shares into seconds. */
static double pace_s(const fitter *self) {
    return self->fit->probes ? median_of_last(self, self->references_s, CHL_PRUNE_MAX_PROBES)
                             : self->fit->original.median_s;
}

static double budget(const fitter *self) {
    return MARGIN * self->deadline_s / (self->tail * pace_s(self)) -
           median_of_last(self, self->added, RECENT);
}

static double total(fitter *self, const int *widths) {
    int estimates;
    return chl_prune_total(&self->times, widths, &estimates);
}

/* Searches from the best of the probes so far. */
static chl_status search(fitter *self, chl_prune_goal goal, int *widths, chl_error *error) {
    goal.budget = budget(self);
    goal.seed = (uint64_t)self->fit->probes;
    double best = -INFINITY;
    for (int i = 0; i < self->fit->probes; i++) {
        const double time = total(self, self->probed[i]);
        const double score =
            time <= goal.budget ? chl_prune_importance_kept(self->pruning, self->probed[i]) : -time;
        if (score > best) {
            best = score;
            memcpy(widths, self->probed[i], self->bytes);
        }
    }
    return chl_prune_search(&self->times, &goal, widths, error);
}

static chl_status survey(fitter *self, int *widths, chl_error *error) {
    static const double shares[] = {1, 0, 0.5, 0.75};
    for (size_t i = 0; i < CHL_COUNT(shares); i++) {
        chl_prune_uniform(self->pruning, shares[i], widths);
        for (int g = 0; g < self->pruning->group_count; g++)
            widths[g] = chl_prune_move(&self->pruning->groups[g], shares[i] == 0, widths[g], 0);
        CHL_TRY(probe(self, widths, error));
    }
    return CHL_OK;
}

/* Moves about half of the groups, so that layers are also seen with just one side changed. */
static void scatter(const fitter *self, bool fine, int *widths) {
    static const int steps[] = {0, 0, 0, 0, 0, 1, 1, -1, -1, 2, -2};
    for (int g = 0; g < self->pruning->group_count; g++) {
        const chl_bits bits = chl_draw(0, 1, self->fit->probes, (uint32_t)g, 0);
        widths[g] = chl_prune_move(&self->pruning->groups[g], fine, widths[g],
                                   steps[bits.a % CHL_COUNT(steps)]);
    }
}

static chl_status explore(fitter *self, int *widths, chl_error *error) {
    for (;;) {
        const double progress = fmax(self->timer->spent(self->timer->state),
                                     (double)self->fit->probes / EXPLORING_PROBES);
        chl_progress(self->report, 0.8 * fmin(progress, 1));
        if (progress >= 1)
            return CHL_OK;
        const chl_prune_goal goal = {.doubt = LAST_DOUBT * pow(progress, 3),
                                     .fine = progress > 0.5};
        CHL_TRY(search(self, goal, widths, error));
        int estimates;
        const double time = chl_prune_total(&self->times, widths, &estimates);
        if (!estimates && goal.fine && time > 1.5 * budget(self))
            return CHL_OK;
        if (!estimates || (!goal.fine && self->fit->probes % 2))
            scatter(self, goal.fine, widths);
        CHL_TRY(probe(self, widths, error));
    }
}

/* Widths whose layers were all measured, and which still fit when they are measured again. */
static chl_status choose(fitter *self, int *widths, chl_error *error) {
    const chl_prune_goal goal = {.doubt = 4 * LAST_DOUBT, .fine = true, .measured = true};
    for (int choice = 0; choice < CHOICES; choice++) {
        CHL_TRY(search(self, goal, widths, error));
        const bool fitted = total(self, widths) <= budget(self);
        for (int i = 0; i < CONFIRMATIONS; i++)
            CHL_TRY(probe(self, widths, error));
        if (!fitted || total(self, widths) * MARGIN <= budget(self))
            break;
    }
    self->fit->predicted_median_s =
        pace_s(self) * (total(self, widths) + median_of_last(self, self->added, RECENT));
    self->fit->predicted_p999_s = self->fit->predicted_median_s * self->tail;
    return CHL_OK;
}

/* The measured 99.9% latency, had the machine kept its pace and about its tail. */
static double own_latency_s(const fitter *self, double growth) {
    const chl_prune_latency *found = &self->fit->measured;
    return found->median_s / found->reference_s * pace_s(self) *
           fmin(found->steady_s / found->median_s, growth * self->tail);
}

static chl_prune_verdict judge(const fitter *self, double growth) {
    if (self->fit->measured.p999_s <= self->deadline_s)
        return CHL_PRUNE_MET;
    return own_latency_s(self, growth) <= self->deadline_s ? CHL_PRUNE_STALLED
                                                           : CHL_PRUNE_UNREACHABLE;
}

/* After a stall the same widths are measured again. After a miss of their own, the tail grows by
 * what was missed, which narrows the next choice. */
static chl_status verify(fitter *self, int *widths, chl_error *error) {
    chl_prune_fit *fit = self->fit;
    const double first_tail = self->tail;
    while (fit->verdict != CHL_PRUNE_MET && fit->attempts < ATTEMPTS) {
        if (fit->verdict == CHL_PRUNE_UNREACHABLE)
            CHL_TRY(choose(self, widths, error));
        CHL_TRY(self->timer->measure(self->timer->state, widths, &fit->measured, error));
        fit->attempts++;
        fit->verdict = judge(self, TAIL_GROWTH);
        if (fit->verdict != CHL_PRUNE_UNREACHABLE)
            continue;
        if (fit->predicted_p999_s > TAIL_GROWTH * self->deadline_s)
            break;
        self->tail = fmax(self->tail, own_latency_s(self, TAIL_GROWTH) / fit->predicted_median_s);
    }
    /* A tail that grew with every attempt is not the network's. */
    fit->verdict = judge(self, first_tail / self->tail);
    return CHL_OK;
}

static chl_status fit_deadline(fitter *self, int *widths, chl_error *error) {
    chl_prune_fit *fit = self->fit;
    chl_prune_uniform(self->pruning, 1, widths);
    CHL_TRY(self->timer->measure(self->timer->state, widths, &fit->original, error));
    fit->measured = fit->original;
    self->tail = fit->original.steady_s / fit->original.median_s;
    fit->verdict = judge(self, 1);
    bool frozen = true;
    for (int g = 0; g < self->pruning->group_count; g++)
        frozen &= self->pruning->groups[g].frozen != NULL;
    if (fit->verdict != CHL_PRUNE_UNREACHABLE || frozen)
        return CHL_OK;
    self->parts_s = chl_arena_alloc(&self->times.arena, (size_t)self->pruning->part_count + 1,
                                    sizeof(double), error);
    if (!self->parts_s)
        return CHL_FAILED;
    CHL_TRY(survey(self, widths, error));
    CHL_TRY(explore(self, widths, error));
    return verify(self, widths, error);
}

chl_status chl_prune_fit_deadline(const chl_pruning *pruning, const chl_prune_timer *timer,
                                  double deadline_s, chl_report *report, int *widths,
                                  chl_prune_fit *fit, chl_error *error) {
    *fit = (chl_prune_fit){.predicted_median_s = NAN, .predicted_p999_s = NAN};
    fitter self = {.pruning = pruning,
                   .timer = timer,
                   .report = report,
                   .deadline_s = deadline_s,
                   .times.pruning = pruning,
                   .fit = fit,
                   .bytes = (size_t)pruning->group_count * sizeof(int)};
    const chl_status status = fit_deadline(&self, widths, error);
    chl_arena_release(&self.times.arena);
    return status;
}
