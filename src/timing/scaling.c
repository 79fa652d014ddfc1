#include "timing/scaling.h"

#include <math.h>

enum { TERMS = CHL_SCALING_TERMS };

/* A column that keeps less of its length than this beside the others depends on them. */
#define DEPENDENT 1e-7

/* Unless the busiest rank's work varies by this much, serial and parallel time look the same. */
#define LEAST_SPREAD 0.01

/* What a further term must take off the sum of squares, so that rounding never chooses it. */
#define LEAST_GAIN 1e-12

double chl_scaling_busiest(double ranks, double pieces) {
    return pieces > 0 ? ceil(pieces / ranks) / pieces : 1 / ranks;
}

/* What multiplies a term in T. */
static double factor_of(int term, const chl_scaling_run *run) {
    const double w = run->work, m = 1 / chl_scaling_busiest(run->ranks, run->pieces);
    const double factors[TERMS] = {1, w / m, m - 1, w * (m - 1) / (m * m), w * (m - 1) / m};
    return factors[term];
}

double chl_scaling_time_s(const chl_scaling_model *model, const chl_scaling_run *run) {
    double time_s = 0;
    for (int term = 0; term < TERMS; term++)
        time_s += model->terms[term] * factor_of(term, run);
    return time_s;
}

double chl_scaling_speedup(const chl_scaling_model *model, const chl_scaling_run *run) {
    const chl_scaling_run alone = {.ranks = 1, .work = run->work};
    return chl_scaling_time_s(model, &alone) / chl_scaling_time_s(model, run);
}

double chl_scaling_serial_fraction(const chl_scaling_model *model, double work) {
    const chl_scaling_run alone = {.ranks = 1, .work = work};
    return model->terms[CHL_TERM_SERIAL] / chl_scaling_time_s(model, &alone);
}

/* A least-squares problem as its triangular factor, with the right side in the last column. The
 * last diagonal element is the length of the residual. */
typedef struct triangle {
    int unknowns;
    double rows[TERMS + 1][TERMS + 1];
} triangle;

/* Rotates one more equation in, by Givens's method. */
static void add_equation(triangle *self, double *equation) {
    for (int i = 0; i <= self->unknowns; i++) {
        double *row = self->rows[i];
        const double length = hypot(row[i], equation[i]);
        if (length == 0)
            continue;
        const double cosine = row[i] / length, sine = equation[i] / length;
        for (int j = i; j <= self->unknowns; j++) {
            const double upper = row[j];
            row[j] = cosine * upper + sine * equation[j];
            equation[j] = cosine * equation[j] - sine * upper;
        }
    }
}

/* Returns false if the solution is not unique, or not positive. */
static bool solve(const triangle *self, double *solution) {
    for (int i = self->unknowns - 1; i >= 0; i--) {
        double rest = self->rows[i][self->unknowns], length = 0;
        for (int j = 0; j <= i; j++)
            length = hypot(length, self->rows[j][i]);
        if (self->rows[i][i] <= DEPENDENT * length)
            return false;
        for (int j = i + 1; j < self->unknowns; j++)
            rest -= self->rows[i][j] * solution[j];
        if (!((solution[i] = rest / self->rows[i][i]) > 0))
            return false;
    }
    return true;
}

/* Fits the terms whose bits are in `chosen`. Returns the sum of squares, or infinity. Each equation
 * is divided by its time, which makes the errors relative. */
static double fit_terms(const chl_scaling_run *runs, size_t count, unsigned chosen,
                        chl_scaling_model *model) {
    triangle problem = {0};
    int terms[TERMS] = {0};
    for (int term = 0; term < TERMS; term++)
        if (chosen >> term & 1)
            terms[problem.unknowns++] = term;
    for (const chl_scaling_run *run = runs; run < runs + count; run++) {
        double equation[TERMS + 1];
        for (int i = 0; i < problem.unknowns; i++)
            equation[i] = factor_of(terms[i], run) / run->time_s;
        equation[problem.unknowns] = 1;
        add_equation(&problem, equation);
    }
    double solution[TERMS];
    if (!solve(&problem, solution))
        return INFINITY;
    for (int i = 0; i < problem.unknowns; i++)
        model->terms[terms[i]] = solution[i];
    return pow(problem.rows[problem.unknowns][problem.unknowns], 2);
}

/* Counts no further than `most`. */
static int count_different(const chl_scaling_run *runs, size_t count, int most) {
    const chl_scaling_run *seen[TERMS];
    int found = 0;
    for (const chl_scaling_run *run = runs; run < runs + count && found < most; run++) {
        bool repeated = false;
        for (int i = 0; i < found; i++)
            repeated |= seen[i]->ranks == run->ranks && seen[i]->work == run->work;
        if (!repeated)
            seen[found++] = run;
    }
    return found;
}

/* The best fit without negative terms is the free fit of the terms that it leaves positive. There
 * are few enough sets of terms to try them all. */
bool chl_scaling_fit(const chl_scaling_run *runs, size_t count, int terms,
                     chl_scaling_model *model) {
    bool two_counts = false, two_sizes = false, two_loads = false;
    for (size_t i = 1; i < count; i++) {
        two_counts |= runs[i].ranks != runs->ranks;
        two_sizes |= runs[i].work != runs->work;
        two_loads |=
            fabs(factor_of(CHL_TERM_PARALLEL, &runs[i]) / factor_of(CHL_TERM_PARALLEL, runs) - 1) >
            LEAST_SPREAD;
    }
    *model = (chl_scaling_model){0};
    if (!two_counts || !two_loads)
        return false;
    /* At one size, the shared term is a sum of the serial and the parallel. */
    const int most = terms > CHL_TERM_SHARED && !two_sizes ? CHL_TERM_SHARED : terms;
    const int tried = count_different(runs, count, most);
    double least = INFINITY;
    for (unsigned chosen = 1; chosen < 1U << tried; chosen++) {
        chl_scaling_model candidate = {.tried = tried};
        const double squares = fit_terms(runs, count, chosen, &candidate);
        if (squares < least - LEAST_GAIN) {
            least = squares;
            *model = candidate;
        }
    }
    return isfinite(least);
}
