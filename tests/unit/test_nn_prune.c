/* The search for widths, on made-up machines whose every time is known. */
#include "check.h"
#include "core/memory.h"
#include "dsp/random.h"
#include "nn/prune_fit.h"

/* A chain of groups, closed into a ring as a residual connection would. Part i reads group i. */
enum { GROUPS = 4, WIDEST = 128 };

static const int full[GROUPS] = {64, 96, 128, 128};

typedef struct machine {
    int tile;          /* of channels */
    double roughness;  /* the most that an unlucky pair of widths adds */
    double drift;      /* the most that the machine slows down between probes */
    double later_tail; /* from the first final measurement on */
    double stall_s;    /* in the 99.9% latency of those */
    double pause_s;    /* the tail, in place of TAIL */
    bool late;
    int probes, measurements;
    bool seen[GROUPS][WIDEST + 1][WIDEST + 1];
    chl_prune_group groups[GROUPS];
    double kept[GROUPS][WIDEST + 1];
    chl_prune_term terms[GROUPS];
    chl_prune_part parts[GROUPS];
    chl_pruning pruning;
} machine;

#define LAUNCH_S 2e-3
#define TAIL 1.05

static double part_s(const machine *self, int part, const int *widths) {
    const int in = widths[part], out = widths[(part + 1) % GROUPS], tile = self->tile;
    const double luck = chl_draw(1, 0, part, (uint32_t)in, (uint32_t)out).a / 4294967296.0;
    const int64_t work = chl_ceil_div(in, tile) * chl_ceil_div(out, tile) * tile * tile;
    return 1e-6 * (double)(500 + work) * (1 + self->roughness * luck);
}

static double whole_s(const machine *self, const int *widths) {
    double sum = LAUNCH_S;
    for (int part = 0; part < GROUPS; part++)
        sum += part_s(self, part, widths);
    return sum;
}

static chl_status probe(void *state, const int *widths, chl_prune_probe *found, chl_error *error) {
    (void)error;
    machine *self = state;
    const double slowness = self->probes++ % 3 ? 1 : 1 + self->drift;
    for (int part = 0; part < GROUPS; part++) {
        found->parts_s[part] = slowness * part_s(self, part, widths);
        self->seen[part][widths[part]][widths[(part + 1) % GROUPS]] = true;
    }
    found->whole_s = slowness * whole_s(self, widths);
    found->reference_s = slowness * whole_s(self, full);
    return CHL_OK;
}

static chl_status measure(void *state, const int *widths, double share, chl_prune_latency *latency,
                          chl_error *error) {
    (void)share, (void)error;
    machine *self = state;
    const bool later = self->measurements++ > 1;
    const double median_s = whole_s(self, widths);
    const double tail = later && self->later_tail ? self->later_tail : TAIL;
    const double excess_s = self->pause_s ? self->pause_s : median_s * (tail - 1);
    double times_s[1000];
    for (int run = 0; run < 1000; run++)
        times_s[run] = median_s + excess_s * (run % 4 ? 0 : fmin(run % 200 / 192.0, 1));
    chl_prune_summarise(times_s, 1000, latency);
    latency->p999_s += later * self->stall_s;
    latency->reference_s = whole_s(self, full);
    return CHL_OK;
}

static double spent(void *state) {
    const machine *self = state;
    return self->late ? 1 : fmin(self->probes / 50.9, 0.9);
}

static void build(machine *self) {
    for (int g = 0; g < GROUPS; g++) {
        for (int width = 0; width <= full[g]; width++)
            self->kept[g][width] = pow((double)width / full[g], 0.4 + 0.15 * g);
        self->groups[g] = (chl_prune_group){"", NULL, full[g], 1, 1, self->kept[g]};
        self->terms[g] = (chl_prune_term){g, 1};
        self->parts[g] =
            (chl_prune_part){{1, &self->terms[g]}, {1, &self->terms[(g + 1) % GROUPS]}};
    }
    self->pruning = (chl_pruning){
        .group_count = GROUPS, .part_count = GROUPS, .groups = self->groups, .parts = self->parts};
}

static double deadline_s(const machine *self, double share) {
    return share * TAIL * whole_s(self, full);
}

static chl_status try_fit(machine *self, double share, int *widths, chl_prune_fit *fit) {
    const chl_prune_timer timer = {self, probe, measure, spent};
    return chl_prune_fit_deadline(&self->pruning, &timer, deadline_s(self, share), NULL, widths,
                                  fit, &last_error);
}

static chl_prune_fit fit_to(machine *self, double share, int *widths) {
    chl_prune_fit fit;
    build(self);
    assert_ok(try_fit(self, share, widths, &fit));
    return fit;
}

/* The most importance that any multiples of 8 keep, within the search's margin. */
static double best_kept(const machine *self, double share) {
    double best = 0;
    for (int code = 0; code < 8 * 12 * 16 * 16; code++) {
        int widths[GROUPS];
        for (int g = 0, rest = code; g < GROUPS; rest /= full[g++] / 8)
            widths[g] = 8 + 8 * (rest % (full[g] / 8));
        if (TAIL * whole_s(self, widths) <= 0.98 * deadline_s(self, share))
            best = fmax(best, chl_prune_importance_kept(&self->pruning, widths));
    }
    return best;
}

static void check_result(machine *self, double share, const int *widths, const chl_prune_fit *fit) {
    assert_int_equal(fit->verdict, CHL_PRUNE_MET);
    assert_true(fit->measured.p999_s <= deadline_s(self, share));
    assert_near(fit->predicted_median_s / whole_s(self, widths), 1, 1e-9);
    for (int part = 0; part < GROUPS; part++)
        assert_true(self->seen[part][widths[part]][widths[(part + 1) % GROUPS]]);
}

static void widths_land_on_the_wide_ends_of_steps(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        machine self = {.tile = i % 2 ? 16 : 32, .drift = 0.5};
        const double share = i < 2 ? 0.7 : 0.4;
        int widths[GROUPS];
        const chl_prune_fit fit = fit_to(&self, share, widths);
        check_result(&self, share, widths, &fit);
        for (int g = 0; g < GROUPS; g++)
            assert_int_equal(widths[g] % self.tile, 0);
        assert_near(chl_prune_importance_kept(&self.pruning, widths) / best_kept(&self, share), 1,
                    0.01);
    }
}

static void irregular_times_are_measured_and_not_guessed(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        machine self = {.tile = i ? 24 : 8, .roughness = 0.5};
        int widths[GROUPS];
        const chl_prune_fit fit = fit_to(&self, 0.6, widths);
        check_result(&self, 0.6, widths, &fit);
        assert_int_equal(fit.attempts, 1);
        assert_true(chl_prune_importance_kept(&self.pruning, widths) >
                    0.95 * best_kept(&self, 0.6));
    }
}

static void a_miss_is_tightened(void **state) {
    (void)state;
    machine self = {.tile = 1, .later_tail = 1.14};
    int widths[GROUPS];
    const chl_prune_fit fit = fit_to(&self, 0.7, widths);
    check_result(&self, 0.7, widths, &fit);
    assert_int_equal(fit.attempts, 2);
    assert_true(fit.measured.p999_s <= fit.predicted_p999_s);
    assert_true(fit.predicted_p999_s <= deadline_s(&self, 0.7));
}

static void the_tail_is_a_time_or_a_share_as_the_runs_show(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        machine self = {.tile = 8, .pause_s = i * 4e-3};
        int widths[GROUPS];
        const chl_prune_fit fit = fit_to(&self, 0.4, widths);
        check_result(&self, 0.4, widths, &fit);
        assert_int_equal(fit.attempts, 1);
        assert_near(fit.predicted_p999_s / fit.measured.p999_s, 1, 1e-9);
    }
}

/* Runs that vary by 2%, of which the share `rate` take 25 to 30 us longer. */
static void add_runs(chl_prune_tail *tail, double median_s, double rate, int burst, uint64_t seed) {
    enum { RUNS = 20000 };
    static double times_s[RUNS];
    for (int run = 0; run < RUNS; run++) {
        const chl_bits bits = chl_draw(seed, 0, run, (uint32_t)tail->count, 0);
        const double spread = bits.a / 4294967296.0, chance = bits.b / 4294967296.0;
        times_s[run] = median_s * (0.98 + 0.04 * spread) * (run < burst ? 3 : 1) +
                       (chance < rate ? 25e-6 + 5e-6 * chance / rate : 0);
    }
    chl_prune_latency latency;
    chl_prune_summarise(times_s, RUNS, &latency);
    assert_true(!burst || latency.p999_s > 2 * median_s);
    chl_prune_tail_add(tail, &latency);
}

static double predict_s(double rate, int burst, uint64_t seed) {
    chl_prune_tail tail = {0};
    add_runs(&tail, 320e-6, rate, burst, seed);
    add_runs(&tail, 200e-6, rate, 0, seed);
    const double p999_s = chl_prune_tail_p999_s(&tail, 200e-6);
    assert_near(chl_prune_tail_median_s(&tail, p999_s), 200e-6, 1e-12);
    return p999_s;
}

static void rare_interrupts_do_not_make_the_tail_jump(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        assert_near(predict_s(0.0002, 0, seed), 204e-6, 3e-6);
        assert_near(predict_s(0.001, 0, seed), 217e-6, 8e-6);
        assert_near(predict_s(0.004, 0, seed), 229e-6, 3e-6);
        assert_near(predict_s(0.0002, 100, seed), 204e-6, 3e-6);
    }
}

static void stalls_are_blamed_on_the_machine(void **state) {
    (void)state;
    machine calm = {.tile = 16}, stalling = {.tile = 16, .stall_s = 1};
    int expected[GROUPS], widths[GROUPS];
    fit_to(&calm, 0.7, expected);
    assert_int_equal(fit_to(&stalling, 0.7, widths).verdict, CHL_PRUNE_STALLED);
    assert_memory_equal(widths, expected, sizeof widths);
}

static void deadlines_beyond_either_end(void **state) {
    (void)state;
    machine self = {.tile = 16};
    int widths[GROUPS];
    chl_prune_fit fit = fit_to(&self, 1.001, widths);
    assert_int_equal(fit.verdict, CHL_PRUNE_MET);
    assert_int_equal(fit.probes, 0);
    assert_memory_equal(widths, full, sizeof widths);
    fit = fit_to(&self, 0.01, widths);
    assert_int_equal(fit.verdict, CHL_PRUNE_UNREACHABLE);
    assert_near(fit.measured.median_s, whole_s(&self, (int[]){16, 16, 16, 16}), 1e-12);
}

static void without_time_it_surveys_and_measures_once(void **state) {
    (void)state;
    machine self = {.tile = 16, .late = true};
    int widths[GROUPS];
    const chl_prune_fit fit = fit_to(&self, 0.7, widths);
    check_result(&self, 0.7, widths, &fit);
    assert_int_equal(self.probes, 4);
    assert_int_equal(self.measurements, 2);
}

static void a_frozen_group_keeps_its_width(void **state) {
    (void)state;
    machine self = {.tile = 16};
    int widths[GROUPS];
    chl_prune_fit fit;
    build(&self);
    self.groups[2].frozen = "for the test";
    assert_ok(try_fit(&self, 0.5, widths, &fit));
    check_result(&self, 0.5, widths, &fit);
    assert_int_equal(widths[2], full[2]);
}

static void allocations_may_fail(void **state) {
    (void)state;
    for (long count = 0; count < 8; count++) {
        machine self = {.tile = 16};
        int widths[GROUPS];
        chl_prune_fit fit;
        build(&self);
        chl_alloc_fail_after(count);
        assert_int_equal(try_fit(&self, 0.5, widths, &fit), CHL_FAILED);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(widths_land_on_the_wide_ends_of_steps),
        cmocka_unit_test(irregular_times_are_measured_and_not_guessed),
        cmocka_unit_test(a_miss_is_tightened),
        cmocka_unit_test(the_tail_is_a_time_or_a_share_as_the_runs_show),
        cmocka_unit_test(rare_interrupts_do_not_make_the_tail_jump),
        cmocka_unit_test(stalls_are_blamed_on_the_machine),
        cmocka_unit_test(deadlines_beyond_either_end),
        cmocka_unit_test(without_time_it_surveys_and_measures_once),
        cmocka_unit_test(a_frozen_group_keeps_its_width),
        cmocka_unit_test(allocations_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
