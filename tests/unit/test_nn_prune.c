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
    double later_tail; /* of every measurement but the first */
    double stall_s;    /* in the 99.9% latency of those */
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

static chl_status measure(void *state, const int *widths, chl_prune_latency *latency,
                          chl_error *error) {
    (void)error;
    machine *self = state;
    const bool later = self->measurements++;
    const double median_s = whole_s(self, widths);
    const double steady_s = median_s * (later && self->later_tail ? self->later_tail : TAIL);
    *latency = (chl_prune_latency){1000, median_s, steady_s + later * self->stall_s, steady_s,
                                   whole_s(self, full)};
    return CHL_OK;
}

static double spent(void *state) {
    return ((const machine *)state)->probes / 28.0;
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
    assert_near(fit.predicted_p999_s / fit.measured.p999_s, 1, 1e-9);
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
        cmocka_unit_test(stalls_are_blamed_on_the_machine),
        cmocka_unit_test(deadlines_beyond_either_end),
        cmocka_unit_test(a_frozen_group_keeps_its_width),
        cmocka_unit_test(allocations_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
