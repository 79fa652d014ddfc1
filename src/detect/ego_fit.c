#include "detect/ego_fit.h"

#include "core/numeric.h"
#include "dsp/random.h"

/* If a third of the returns are at rest, 64 pairs miss them once in 2000 frames. */
enum { PAIRS = 64, MOST_FOLDS = 4, REFINEMENTS = 3 };

#define LEAST_SINE 0.05 /* of the angle between a pair */

/* A velocity that the last cannot have become needs this many times the support. That keeps a
 * passing lorry from being taken for the ground, and still mends a wrong start. */
#define SURPRISE 3.0

typedef struct proposal {
    double x, y, merit;
} proposal;

static double unalias(double difference, double span) {
    return span > 0 && fabs(difference) > span / 2 ? chl_wrap(difference, span) : difference;
}

static double residual_of(const chl_ego_problem *problem, const chl_ego_return *seen, proposal v,
                          double *variance) {
    const double across = seen->x * v.y - seen->y * v.x;
    *variance = seen->velocity_variance + seen->angle_variance * across * across;
    return unalias(seen->velocity_m_per_s + seen->x * v.x + seen->y * v.y, problem->span_m_per_s);
}

static double distance_from(const chl_ego_belief *belief, proposal v) {
    const double x = v.x - belief->x_m_per_s, y = v.y - belief->y_m_per_s;
    return (x * x + y * y) / belief->variance;
}

static bool slides(const chl_ego_problem *problem, proposal v) {
    return fabs(v.y) > problem->sideways * fabs(v.x) + problem->slack_m_per_s;
}

/* Each return that agrees counts by how closely. Of equals, the one nearest the belief wins. */
static void consider(const chl_ego_problem *problem, const chl_ego_belief *belief, proposal v,
                     proposal *best) {
    if (hypot(v.x, v.y) > problem->max_speed_m_per_s || slides(problem, v))
        return;
    const double limit = problem->gate * problem->gate, distance = distance_from(belief, v);
    v.merit = 0;
    for (int32_t i = 0; i < problem->count; i++) {
        double variance;
        const double residual = residual_of(problem, &problem->returns[i], v, &variance);
        /* A faster radar has wider gates, in which agreement means less. */
        if (residual * residual < limit * variance)
            v.merit += 1 - (residual * residual / variance +
                            log(variance / problem->returns[i].velocity_variance)) /
                               (2 * limit);
    }
    v.merit = distance > limit ? v.merit / SURPRISE : v.merit - distance / (2 * limit);
    if (v.merit > best->merit)
        *best = v;
}

/* Tries the aliases nearest to the belief, and those that share a further fold. */
static void try_pair(const chl_ego_problem *problem, const chl_ego_belief *belief,
                     const chl_ego_return *a, const chl_ego_return *b, proposal *best) {
    const double sine = a->x * b->y - a->y * b->x, span = problem->span_m_per_s;
    if (fabs(sine) < LEAST_SINE)
        return;
    const proposal from = {belief->x_m_per_s, belief->y_m_per_s, 0};
    double variance;
    const double off_a = residual_of(problem, a, from, &variance);
    const double off_b = off_a + unalias(residual_of(problem, b, from, &variance) - off_a, span);
    const double doubt_m_per_s = problem->gate * sqrt(belief->variance);
    const int folds = span > 0 ? (int)fmin(doubt_m_per_s / span + 0.5, MOST_FOLDS) : 0;
    for (int fold = -folds; fold <= folds; fold++) {
        const double along_a = -off_a - fold * span, along_b = -off_b - fold * span;
        consider(problem, belief,
                 (proposal){from.x + (along_a * b->y - along_b * a->y) / sine,
                            from.y + (along_b * a->x - along_a * b->x) / sine, 0},
                 best);
    }
}

/* Weighted least squares over the returns that agree. The belief settles a direction that they
 * leave open. Returns how many agree. */
static int32_t refine(const chl_ego_problem *problem, const chl_ego_belief *belief, proposal *v,
                      double *fitted_variance) {
    const double prior = 1 / belief->variance;
    double xx = prior, xy = 0, yy = prior;
    double x = prior * (belief->x_m_per_s - v->x), y = prior * (belief->y_m_per_s - v->y);
    int32_t agreeing = 0;
    for (const chl_ego_return *seen = problem->returns; seen < problem->returns + problem->count;
         seen++) {
        double variance;
        const double residual = residual_of(problem, seen, *v, &variance);
        if (residual * residual >= problem->gate * problem->gate * variance)
            continue;
        agreeing++;
        xx += seen->x * seen->x / variance;
        xy += seen->x * seen->y / variance;
        yy += seen->y * seen->y / variance;
        x -= seen->x * residual / variance;
        y -= seen->y * residual / variance;
    }
    const double determinant = xx * yy - xy * xy;
    v->x += (yy * x - xy * y) / determinant;
    v->y += (xx * y - xy * x) / determinant;
    *fitted_variance = chl_larger(xx, yy) / determinant;
    return agreeing;
}

int32_t chl_ego_fit(const chl_ego_problem *problem, chl_ego_belief *belief) {
    if (problem->count < problem->min_points)
        return 0;
    proposal best = {belief->x_m_per_s, belief->y_m_per_s, 0};
    consider(problem, belief, best, &best);
    for (uint32_t pair = 0; pair < PAIRS; pair++) {
        const chl_bits bits = chl_draw(0, 0, problem->frame, 0, pair);
        const chl_ego_return *a = &problem->returns[bits.a % (uint32_t)problem->count];
        try_pair(problem, belief, a, &problem->returns[bits.b % (uint32_t)problem->count], &best);
    }
    chl_ego_belief prior = *belief;
    const bool surprising = distance_from(belief, best) > problem->gate * problem->gate;
    if (surprising)
        prior.variance = problem->max_speed_m_per_s * problem->max_speed_m_per_s;
    int32_t agreeing = 0;
    double variance = 0;
    for (int i = 0; i < REFINEMENTS; i++)
        agreeing = refine(problem, &prior, &best, &variance);
    /* With a choice of folds or of returns, a few will always agree on something. */
    const bool has_choice =
        agreeing < problem->count ||
        (problem->span_m_per_s > 0 && hypot(best.x, best.y) > problem->span_m_per_s / 2);
    const bool is_first = belief->variance >= pow(problem->max_speed_m_per_s / 2, 2);
    const int32_t needed = problem->min_points * (surprising ? 2 : 1) + (is_first && has_choice);
    if (agreeing < needed || !isfinite(best.x + best.y) || slides(problem, best))
        return 0;
    *belief = (chl_ego_belief){best.x, best.y, variance};
    return agreeing;
}
