/* What to measure next. A probe times every layer by itself, so it tries a new width of every group
 * at once. A few probes survey the range. Each later one goes to what seems best so far, or near
 * it; the steps shrink, and estimates are trusted less, as the time runs out. */
#include "nn/prune_fit.h"
#include "core/statistics.h"
#include "dsp/random.h"

#include <string.h>

enum {
    EXPLORING_PROBES = 64,
    FOLLOWING_PROBES = 5, /* at most, after the rehearsal has moved the budget */
    CONFIRMATIONS = 3,    /* of a choice, since among many measurements it is the lucky that win */
    CHOICES = 3,          /* in one attempt */
    ATTEMPTS = 3,
    RECENT = 7, /* probes that say what a whole run adds to its layers */
};
_Static_assert(EXPLORING_PROBES + FOLLOWING_PROBES + ATTEMPTS * CHOICES * CONFIRMATIONS <=
                   CHL_PRUNE_MAX_PROBES,
               "every probe is kept");
_Static_assert(ATTEMPTS + 1 <= CHL_PRUNE_MAX_MEASUREMENTS, "all but the last are pooled");

#define EXPLORING_END 0.55 /* of the time */

/* Each measurement's share of the time that is then left. */
#define ORIGINAL_SHARE 0.1
#define REHEARSAL_SHARE 0.45
#define FINAL_SHARE 0.7

#define MARGIN 0.98     /* of the deadline is aimed for, since no two measurements agree */
#define LAST_DOUBT 0.05 /* of estimates */
#define TAIL_GROWTH 1.1 /* between two measurements; more is the machine's doing */
#define HOPELESS 1.5    /* times the budget */

typedef struct fitter {
    const chl_pruning *pruning;
    const chl_prune_timer *timer;
    chl_report *report;
    double deadline_s;
    double caution; /* from 1: by how much measurements have exceeded their predictions */
    chl_prune_tail tail;
    int *rehearsed; /* the widths of the tail's last measurement, unless that is the original's */
    chl_prune_times times;
    chl_prune_fit *fit;
    size_t bytes; /* of widths */
    int *probed[CHL_PRUNE_MAX_PROBES];
    double added[CHL_PRUNE_MAX_PROBES], references_s[CHL_PRUNE_MAX_PROBES];
    double *parts_s;
} fitter;

/* From then on, only what a verdict needs is done. */
static bool is_late(const fitter *self) {
    return self->timer->spent(self->timer->state) >= 1;
}

static int *copy_widths(fitter *self, const int *widths, chl_error *error) {
    int *copy = chl_arena_alloc(&self->times.arena, self->bytes + 1, 1, error);
    return copy ? memcpy(copy, widths, self->bytes) : NULL;
}

static chl_status probe(fitter *self, const int *widths, chl_error *error) {
    const int index = self->fit->probes, parts = self->pruning->part_count;
    chl_prune_probe found = {.parts_s = memset(self->parts_s, 0, (size_t)parts * sizeof(double))};
    CHL_TRY(self->timer->probe(self->timer->state, widths, &found, error));
    CHL_TRY(chl_prune_times_add(&self->times, widths, &found, error));
    if (!(self->probed[index] = copy_widths(self, widths, error)))
        return CHL_FAILED;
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
    const chl_prune_latency *seen = self->tail.seen;
    if (!self->fit->probes)
        return seen[0].median_s;
    double paces_s[] = {median_of_last(self, self->references_s, CHL_PRUNE_MAX_PROBES),
                        seen[0].median_s, seen[1].reference_s};
    return chl_median(paces_s, self->rehearsed ? 3 : 1);
}

static double total(fitter *self, const int *widths) {
    int estimates;
    return chl_prune_total(&self->times, widths, &estimates);
}

/* What a whole run adds to its layers. */
static double overhead(const fitter *self) {
    return median_of_last(self, self->added, RECENT);
}

/* The seconds in one share, such that the last long measurement would be predicted rightly. */
static double scale_s(fitter *self) {
    if (!self->rehearsed)
        return pace_s(self);
    const chl_prune_latency *found = &self->tail.seen[self->tail.count - 1];
    const double share = total(self, self->rehearsed) + overhead(self);
    return pace_s(self) * (share > 0 ? found->median_s / found->reference_s / share : 1);
}

static double budget(fitter *self) {
    const double aim_s = MARGIN * self->deadline_s / self->caution;
    return chl_prune_tail_median_s(&self->tail, aim_s) / scale_s(self) - overhead(self);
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
        const double progress = fmax(self->timer->spent(self->timer->state) / EXPLORING_END,
                                     (double)self->fit->probes / EXPLORING_PROBES);
        chl_progress(self->report, 0.6 * fmin(progress, 1));
        if (progress >= 1)
            return CHL_OK;
        const chl_prune_goal goal = {.doubt = LAST_DOUBT * pow(progress, 3),
                                     .fine = progress > 0.5};
        CHL_TRY(search(self, goal, widths, error));
        int estimates;
        const double time = chl_prune_total(&self->times, widths, &estimates);
        if (!estimates && goal.fine && time > HOPELESS * budget(self))
            return CHL_OK;
        if (!estimates || (!goal.fine && self->fit->probes % 2))
            scatter(self, goal.fine, widths);
        CHL_TRY(probe(self, widths, error));
    }
}

static const chl_prune_goal measured_goal = {
    .doubt = 4 * LAST_DOUBT, .fine = true, .measured = true};

/* Probes the best widths. If those are known, it widens every other group by a step, since
 * estimates are smooth and would miss that this may cost nothing. */
static chl_status follow_up(fitter *self, int *widths, chl_error *error) {
    for (int i = 0; i < FOLLOWING_PROBES && !is_late(self); i++) {
        CHL_TRY(search(self, (chl_prune_goal){.doubt = LAST_DOUBT, .fine = true}, widths, error));
        int estimates;
        chl_prune_total(&self->times, widths, &estimates);
        for (int g = i % 2; !estimates && g < self->pruning->group_count; g += 2)
            widths[g] = chl_prune_move(&self->pruning->groups[g], true, widths[g], 1);
        CHL_TRY(probe(self, widths, error));
    }
    return CHL_OK;
}

static chl_status learn(fitter *self, const int *widths, const chl_prune_latency *found,
                        chl_error *error) {
    chl_prune_tail_add(&self->tail, found);
    return (self->rehearsed = copy_widths(self, widths, error)) ? CHL_OK : CHL_FAILED;
}

/* A long measurement near the result. The original alone cannot tell how the tail changes with the
 * widths, and probes are too short to give the median closely. */
static chl_status rehearse(fitter *self, int *widths, chl_error *error) {
    CHL_TRY(search(self, measured_goal, widths, error));
    if (is_late(self) || total(self, widths) > HOPELESS * budget(self))
        return CHL_OK;
    chl_prune_latency found;
    CHL_TRY(self->timer->measure(self->timer->state, widths, REHEARSAL_SHARE, &found, error));
    CHL_TRY(learn(self, widths, &found, error));
    chl_progress(self->report, 0.8);
    return follow_up(self, widths, error);
}

/* Widths whose layers were all measured, and which still fit when they are measured again. */
static chl_status choose(fitter *self, int *widths, chl_error *error) {
    for (int choice = 0; choice < CHOICES; choice++) {
        CHL_TRY(search(self, measured_goal, widths, error));
        const bool fitted = total(self, widths) <= budget(self);
        for (int i = 0; i < CONFIRMATIONS && !is_late(self); i++)
            CHL_TRY(probe(self, widths, error));
        if (!fitted || total(self, widths) * MARGIN <= budget(self))
            break;
    }
    self->fit->predicted_median_s = scale_s(self) * (total(self, widths) + overhead(self));
    self->fit->predicted_p999_s = chl_prune_tail_p999_s(&self->tail, self->fit->predicted_median_s);
    return CHL_OK;
}

/* The measured 99.9% latency, had the machine kept its pace, and a tail of at most `longest` times
 * the median. */
static double own_latency_s(const fitter *self, double longest) {
    const chl_prune_latency *found = &self->fit->measured;
    return found->median_s / found->reference_s * pace_s(self) *
           fmin(found->steady_s / found->median_s, longest);
}

static chl_prune_verdict judge(const fitter *self, double longest) {
    if (self->fit->measured.p999_s <= self->deadline_s)
        return CHL_PRUNE_MET;
    return own_latency_s(self, longest) <= self->deadline_s ? CHL_PRUNE_STALLED
                                                            : CHL_PRUNE_UNREACHABLE;
}

/* After a stall the same widths are measured again. A miss of their own is learnt from, and what
 * that does not explain narrows the next choice too. */
static chl_status verify(fitter *self, int *widths, chl_error *error) {
    chl_prune_fit *fit = self->fit;
    double first_tail = NAN;
    for (;;) {
        if (fit->verdict == CHL_PRUNE_UNREACHABLE)
            CHL_TRY(choose(self, widths, error));
        const double tail = fit->predicted_p999_s / fit->predicted_median_s;
        const bool hopeless = fit->predicted_p999_s > TAIL_GROWTH * self->deadline_s;
        first_tail = fit->attempts++ ? first_tail : tail;
        CHL_TRY(self->timer->measure(self->timer->state, widths, hopeless ? 0 : FINAL_SHARE,
                                     &fit->measured, error));
        const double longest = TAIL_GROWTH * self->caution * tail;
        fit->verdict = judge(self, longest);
        if (fit->verdict == CHL_PRUNE_MET || fit->attempts == ATTEMPTS)
            break;
        if (fit->verdict == CHL_PRUNE_STALLED ? is_late(self) : hopeless)
            break;
        if (fit->verdict == CHL_PRUNE_STALLED)
            continue;
        CHL_TRY(learn(self, widths, &fit->measured, error));
        const double expected_s = chl_prune_tail_p999_s(&self->tail, own_latency_s(self, 1));
        self->caution = fmax(self->caution, own_latency_s(self, longest) / expected_s);
    }
    /* A tail that grew with every attempt is not the network's. */
    fit->verdict = judge(self, first_tail);
    return CHL_OK;
}

static chl_status fit_deadline(fitter *self, int *widths, chl_error *error) {
    chl_prune_fit *fit = self->fit;
    chl_prune_uniform(self->pruning, 1, widths);
    CHL_TRY(
        self->timer->measure(self->timer->state, widths, ORIGINAL_SHARE, &fit->original, error));
    fit->measured = fit->original;
    chl_prune_tail_add(&self->tail, &fit->original);
    fit->verdict = judge(self, INFINITY);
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
    CHL_TRY(rehearse(self, widths, error));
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
                   .caution = 1,
                   .times.pruning = pruning,
                   .fit = fit,
                   .bytes = (size_t)pruning->group_count * sizeof(int)};
    const chl_status status = fit_deadline(&self, widths, error);
    chl_arena_release(&self.times.arena);
    return status;
}
