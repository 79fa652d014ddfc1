/* The scaling laws against their closed forms, and predictions against sums done by hand. */
#include "check.h"
#include "timing/scaling.h"

static const double fitted_ranks[] = {1, 2, 4, 8, 16}, other_ranks[] = {3, 6, 12};
enum { RUNS = CHL_COUNT(fitted_ranks), TERMS = CHL_SCALING_TERMS };

static chl_scaling_model fit(const chl_scaling_run *runs, size_t count) {
    chl_scaling_model model;
    require(chl_scaling_fit(runs, count, TERMS, &model), "no fit");
    return model;
}

/* With G(n) = n^g, the speedup is (f + (1 - f) G) / (f + (1 - f) G / n). That is Amdahl's at g = 0,
 * and Gustafson's at g = 1. */
static void each_law_is_its_closed_form(void **state) {
    (void)state;
    const double f = 0.07, growths[] = {0, 1, 1.5}, work = 3e9, n = 100;
    const double expected[] = {1 / (f + (1 - f) / n), n - f * (n - 1),
                               (f + (1 - f) * 1000) / (f + (1 - f) * 10)};
    for (size_t law = 0; law < CHL_COUNT(growths); law++) {
        chl_scaling_run runs[RUNS + 1] = {[RUNS] = {1, 16 * work, 0, f + (1 - f) * 16}};
        for (int i = 0; i < RUNS; i++) {
            const double ranks = fitted_ranks[i], g = pow(ranks, growths[law]);
            runs[i] = (chl_scaling_run){ranks, work * g, 0, f + (1 - f) * g / ranks};
        }
        const chl_scaling_model model = fit(runs, RUNS + (law > 0));
        const chl_scaling_run far = {n, work * pow(n, growths[law]), 0, 0};
        assert_near(chl_scaling_serial_fraction(&model, work), f, 1e-9);
        assert_near(chl_scaling_speedup(&model, &far), expected[law], 1e-7);
        for (int term = CHL_TERM_PER_RANK; term < TERMS; term++)
            assert_true(model.terms[term] == 0);
    }
}

static chl_scaling_run with_overhead(double n, double w) {
    const double pieces = 50 * w, m = pieces / ceil(pieces / n);
    return (chl_scaling_run){n, w, pieces,
                             0.1 + 8 * ceil(pieces / n) / 50 + 0.01 * (m - 1) +
                                 2 * w * (m - 1) / (m * m) + 0.3 * w * (m - 1) / m};
}

static void overheads_are_found_despite_uneven_pieces(void **state) {
    (void)state;
    const double expected[TERMS] = {0.1, 8, 0.01, 2, 0.3};
    chl_scaling_run runs[2 * RUNS];
    for (int i = 0; i < RUNS; i++) {
        runs[i] = with_overhead(fitted_ranks[i], 1);
        runs[RUNS + i] = with_overhead(fitted_ranks[i], 2 * fitted_ranks[i]);
    }
    const chl_scaling_model model = fit(runs, CHL_COUNT(runs));
    for (int term = 0; term < TERMS; term++)
        assert_near(model.terms[term], expected[term], 1e-9);
    assert_near(chl_scaling_busiest(16, 17), 2.0 / 17, 1e-15);
    assert_near(chl_scaling_busiest(16, 4), 0.25, 1e-15);
}

static double squares_of(const chl_scaling_model *model, const chl_scaling_run *runs) {
    double sum = 0;
    for (int i = 0; i < RUNS; i++)
        sum += pow(chl_scaling_time_s(model, &runs[i]) / runs[i].time_s - 1, 2);
    return sum;
}

/* The problem is convex, so a fit that no small step improves is the best. */
static void noisy_fits_are_optimal_and_hold_at_other_counts(void **state) {
    (void)state;
    uint64_t seed = 8;
    for (int trial = 0; trial < 500; trial++) {
        chl_scaling_run runs[RUNS];
        for (int i = 0; i < RUNS; i++) {
            runs[i] = with_overhead(fitted_ranks[i], 1);
            runs[i].time_s *= 1 + 0.05 * random_signed(&seed);
        }
        const chl_scaling_model model = fit(runs, RUNS);
        for (size_t i = 0; i < CHL_COUNT(other_ranks); i++) {
            const chl_scaling_run truth = with_overhead(other_ranks[i], 1);
            assert_near(chl_scaling_time_s(&model, &truth) / truth.time_s, 1, 0.07);
        }
        for (int step = 0; step < 2 * model.tried; step++) {
            chl_scaling_model moved = model;
            assert_true(model.terms[step / 2] >= 0);
            moved.terms[step / 2] = fmax(0, model.terms[step / 2] + (step % 2 ? 1e-4 : -1e-4));
            assert_true(squares_of(&moved, runs) >= squares_of(&model, runs) - 1e-11);
        }
    }
}

static void few_runs_decide_few_terms(void **state) {
    (void)state;
    const chl_scaling_run runs[] = {{1, 1, 0, 10}, {1, 1, 0, 10}, {2, 1, 0, 6}};
    chl_scaling_model model;
    assert_false(chl_scaling_fit(runs, 0, TERMS, &model));
    assert_false(chl_scaling_fit(runs, 2, TERMS, &model));
    assert_false(
        chl_scaling_fit((chl_scaling_run[]){{1, 1, 0, 5}, {4, 4, 0, 6}}, 2, TERMS, &model));
    model = fit(runs, 3);
    assert_int_equal(model.tried, 2);
    assert_near(chl_scaling_serial_fraction(&model, 1), 0.2, 1e-12);
    /* More than twice as fast would need a negative serial part. */
    model = fit((chl_scaling_run[]){{1, 1, 0, 10}, {2, 1, 0, 4}}, 2);
    assert_true(model.terms[CHL_TERM_SERIAL] == 0);
    assert_near(model.terms[CHL_TERM_PARALLEL], (0.1 + 0.125) / (0.01 + 0.015625), 1e-12);
}

static void one_node_like_the_measured_one_follows_the_fit(void **state) {
    (void)state;
    const chl_scaling_model model = {{0.1, 8, 0.01, 2, 0.3}, TERMS};
    const chl_cluster cluster = {1, 12, 1.0 / 8, 1, INFINITY, 1};
    const chl_scaling_job job = {3, 150, 1e9, 1e9, 0};
    assert_near(chl_scaling_predict(&model, &job, &cluster).time_s, with_overhead(12, 3).time_s,
                1e-12);
}

static void expect(const chl_scaling_job *job, chl_cluster cluster, chl_resource limit,
                   double time_s) {
    const chl_scaling_model model = {{0.5, 1}, 2};
    const chl_forecast forecast = chl_scaling_predict(&model, job, &cluster);
    assert_int_equal(forecast.limit, limit);
    assert_near(forecast.time_s, time_s, 1e-12);
}

static void the_slowest_resource_is_named(void **state) {
    (void)state;
    /* The busiest of 32 ranks has 4 of the 100 pieces. */
    const chl_scaling_job job = {1000, 100, 80e9, 1e9, 0}, turn = {320, 0, 0, 0, 16e9};
    const double none = INFINITY;
    expect(&job, (chl_cluster){4, 8, 2, 21e9, 84e9, 0}, CHL_RESOURCE_COMPUTE, 20.5);
    expect(&job, (chl_cluster){4, 8, 2, none, 2e9, 0}, CHL_RESOURCE_DISK, 42.5);
    expect(&job, (chl_cluster){4, 8, 2, 0.25e9, 2e9, 0}, CHL_RESOURCE_LINK, 84.5);
    expect(&job, (chl_cluster){4, 8, 2, none, none, 1}, CHL_RESOURCE_LATENCY, 20.5 + 20 + 8);
    expect(&job, (chl_cluster){4, 8, 400, none, none, 0}, CHL_RESOURCE_SERIAL, 0.6);
    /* Each node has 4 GB, and sends 3 of them. */
    expect(&turn, (chl_cluster){4, 8, 2, 0.5e9, none, 0}, CHL_RESOURCE_LINK, 0.5 + 5 + 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_law_is_its_closed_form),
        cmocka_unit_test(overheads_are_found_despite_uneven_pieces),
        cmocka_unit_test(noisy_fits_are_optimal_and_hold_at_other_counts),
        cmocka_unit_test(few_runs_decide_few_terms),
        cmocka_unit_test(one_node_like_the_measured_one_follows_the_fit),
        cmocka_unit_test(the_slowest_resource_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
