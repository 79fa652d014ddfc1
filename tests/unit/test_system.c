/* Bounds on pipelines' latency: closed forms, and random systems against their simulation. */
#include "check.h"
#include "system_models.h"
#include "system_sim.h"

#include <stdio.h>

static chl_system_bounds bounds;

static double bound(int step) {
    assert_ok(chl_system_analyse(&model, &bounds, &last_error));
    return bounds.steps[step].latency_s;
}

static void test_a_chain_takes_the_sum_of_its_parts(void **state) {
    (void)state;
    start_model(4);
    model.machine.wake_s = 0.5;
    model.machine.timer_s = 0.25;
    model.machine.stall_s = 7;
    const int workers = add_group(1), radar = add_source(workers, 100);
    model.steps[radar].jitter_s = 2;
    model.steps[radar].cost.host_s = 30;
    const int second = add_stage(add_stage(radar, workers, 10), workers, 20),
              last = add_stage(second, workers, 30);
    assert_near(bound(last), 2 + 0.25 + 0.5 + 60 + 7, 1e-6);
    assert_int_equal(bounds.steps[last].before, second);
    assert_near(bounds.steps[last].delays_s[CHL_DELAY_WORK], 30, 1e-6);
    model.steps[last].batch = 4;
    assert_near(bound(last), 69.75 + 75, 1e-6);
    model.steps[last].cost.host_s = 71;
    assert_true(isinf(bound(last)));
}

static void test_a_pipeline_may_be_longer_than_its_period(void **state) {
    (void)state;
    start_model(4);
    const int workers = add_group(3);
    const int last = add_stage(
        add_stage(add_stage(add_source(workers, 10), workers, 9), workers, 9), workers, 9);
    assert_near(bound(last), 27, 1e-6);
    model.links[2].depth = 1; /* then two stages share each period */
    assert_true(isinf(bound(last)));
    model.links[2].depth = 2;
    add_link(last, 1, CHL_COUPLING_EXACT, 1);
    assert_true(isinf(bound(last)));
}

static void test_branches_share_workers(void **state) {
    (void)state;
    start_model(4);
    const int workers = add_group(1), radar = add_source(workers, 100);
    const int left = add_stage(add_stage(radar, workers, 10), workers, 10);
    const int right = add_stage(add_stage(radar, workers, 7), workers, 7),
              last = add_stage(left, workers, 1);
    add_link(right, last, CHL_COUPLING_BLOCK, 4);
    assert_near(bound(last), 35, 1e-6);
    model.groups[workers].workers = 2;
    assert_true(bound(last) >= 21 && bound(last) <= 21 + 14 / 2.0 + 1e-6); /* Graham's */
    model.groups[workers].workers = 3;
    assert_near(bound(last), 21, 1e-6);
}

static void test_priority_limits_an_endless_rival_to_one_frame(void **state) {
    (void)state;
    start_model(4);
    const int workers = add_group(1), urgent = add_stage(add_source(workers, 100), workers, 10);
    const int endless = add_stage(add_source(workers, 0), workers, 40);
    assert_true(isinf(bound(urgent)));
    assert_int_equal(bounds.steps[urgent].rival, endless);
    model.steps[urgent].rank = 2;
    assert_near(bound(urgent), 50, 1e-6);
}

static void test_own_cores_keep_another_pipeline_out(void **state) {
    (void)state;
    start_model(2);
    model.machine.slice_s = 8;
    const int fast = add_group(1), urgent = add_stage(add_source(fast, 100), fast, 10);
    model.pipeline_count++;
    const int slow = add_group(2), endless = add_stage(add_source(slow, 0), slow, 40);
    model.steps[endless].cost.serial_s = 80;
    assert_true(bound(urgent) > 10 + 8 && bound(urgent) < 100);
    model.groups[fast].pinned = true;
    assert_near(bound(urgent), 10, 1e-6);
}

/* Each has a worker and a source, on two cores. One worker cannot take both. */
static void test_a_group_takes_no_more_cores_than_it_has_workers(void **state) {
    (void)state;
    start_model(2);
    model.machine.slice_s = 8;
    const int own = add_group(1), last = add_stage(add_source(own, 100), own, 60);
    const int other = add_group(1), radar = add_source(other, 70);
    add_stage(radar, other, 25);
    add_stage(radar, other, 25);
    assert_near(bound(last), 60, 1e-6);
}

static void test_a_loop_is_not_waited_for_as_a_worker_and_again_as_a_core(void **state) {
    (void)state;
    start_model(2);
    model.machine.slice_s = 8;
    const int workers = add_group(2), radar = add_source(workers, 100);
    model.steps[radar].cost = (chl_step_cost){.host_s = 22, .serial_s = 40};
    assert_near(bound(add_stage(radar, workers, 1)), 40 + 1, 1e-6);
}

/* While the source makes its next frame, the loop has one core of its two. */
static void test_a_helper_can_lose_its_core(void **state) {
    (void)state;
    start_model(2);
    const int workers = add_group(1), radar = add_source(workers, 100);
    const int last = add_stage(radar, workers, 4);
    model.steps[radar].cost.host_s = 3;
    model.steps[last].own_thread = true;
    model.steps[last].cost.serial_s = 8;
    assert_near(bound(last), 4 + 3, 1e-6);
}

static void test_the_heaviest_endless_rival_is_blamed(void **state) {
    (void)state;
    start_model(1);
    const int own = add_group(1), last = add_stage(add_source(own, 100), own, 10);
    const int other = add_group(1), radar = add_source(other, 0);
    model.steps[radar].cost.host_s = 0.01;
    const int heavy = add_stage(radar, other, 40);
    assert_true(isfinite(bound(last)));
    assert_int_equal(bounds.steps[last].rival, heavy);
}

static void test_a_link_must_hold_what_comes_during_a_stall(void **state) {
    (void)state;
    start_model(4);
    model.machine.stall_s = 45;
    const int workers = add_group(1), last = add_stage(add_source(workers, 10), workers, 2);
    model.links[0].coupling = CHL_COUPLING_DROP;
    assert_near(bound(last), 47, 1e-6);
    assert_near(bounds.needed_depth[0], 5, 0);
}

static void test_a_partition_keeps_other_kernels_out(void **state) {
    (void)state;
    start_model(16);
    model.machine.dispatch_s = 0.5;
    model.machine.notice_s = 3;
    const int fast = add_group(1), slow = add_group(1);
    const int first =
        move_to_gpu(add_stage(add_source(fast, 1000), fast, 1), CHL_ROLE_COMPUTE, 2, 5);
    const int second = move_to_gpu(add_stage(first, fast, 0), CHL_ROLE_COMPUTE, 1, 4);
    model.steps[second].follows = true;
    move_to_gpu(add_stage(add_source(slow, 0), slow, 1), CHL_ROLE_COMPUTE, 3, 100);
    assert_near(bound(second), 1 + 0.5 + 14 + 3 + 3 * 100, 1e-6);
    model.groups[fast].sms = 16;
    assert_near(bound(second), 1 + 0.5 + 14 + 3, 1e-6);
}

static void test_more_urgent_streams_go_first_and_the_newest_frame_is_awaited(void **state) {
    (void)state;
    start_model(16);
    const int own = add_group(1), other = add_group(1);
    const int rival =
        move_to_gpu(add_stage(add_source(other, 3000), other, 0), CHL_ROLE_COMPUTE, 4, 10);
    const int last = move_to_gpu(add_stage(add_source(own, 1000), own, 0), CHL_ROLE_COMPUTE, 1, 5);
    assert_near(bound(last), 5 + 10, 1e-6);
    model.groups[other].gpu_priority = 1;
    assert_near(bound(last), 5 + 40, 1e-6);
    model.groups[other].sms = 8;
    assert_near(bound(last), 5, 1e-6);
    add_link(rival, last, CHL_COUPLING_LATEST, 1);
    assert_true(bound(last) >= 5 + 40);
}

static void test_a_busy_worker_does_not_poll(void **state) {
    (void)state;
    start_model(16);
    const int workers = add_group(1), first = add_stage(add_source(workers, 1000), workers, 1);
    const int kernel = move_to_gpu(add_stage(first, workers, 0), CHL_ROLE_COMPUTE, 1, 5);
    model.steps[kernel].rank = 2;
    model.groups[workers].spin = true;
    add_stage(first, workers, 50);
    assert_near(bound(kernel), 1 + 5, 1e-6);
    model.groups[workers].sms = 8;
    assert_true(bound(kernel) >= 1 + 50);
}

static void test_a_long_chain_takes_a_worker_for_each_frame(void **state) {
    (void)state;
    for (int clocks = 1; clocks <= 2; clocks++) {
        start_model(16);
        const int workers = add_group(2), radar = add_source(workers, 10);
        const int first = add_stage(radar, workers, 8), second = add_stage(first, workers, 4);
        model.steps[first].rank = model.steps[second].rank = 2;
        /* The second stage has a frame until 2 after the next has entered the first. */
        assert_true(bound(add_stage(clocks == 1 ? radar : add_source(workers, 100), workers, 1)) >=
                    2 + 1);
    }
}

static void test_a_block_needs_room_from_its_first_row(void **state) {
    (void)state;
    start_model(16);
    const int workers = add_group(2), cutter = add_stage(add_source(workers, 10), workers, 0);
    model.steps[cutter].role = CHL_ROLE_REFRAME;
    model.steps[cutter].period_s = 100;
    model.links[0].coupling = CHL_COUPLING_DROP;
    const int last = add_stage(cutter, workers, 45);
    assert_near(bound(last), 45, 1e-6);
    assert_near(bounds.needed_depth[0], 1, 0);
    model.links[1].depth = 1;
    assert_near(bound(last), 45, 1e-6);
    assert_true(bounds.needed_depth[0] >= 4); /* they come at 10, 20, 30 and 40 */
}

static void test_a_slow_branch_that_drops_holds_nothing_back(void **state) {
    (void)state;
    start_model(4);
    const int workers = add_group(2), radar = add_source(workers, 10),
              slow = add_stage(radar, workers, 11);
    const int quick = add_stage(radar, workers, 2);
    assert_true(isinf(bound(quick)));
    model.links[0].coupling = CHL_COUPLING_DROP;
    assert_near(bound(quick), 2, 1e-6);
    assert_true(isinf(bounds.steps[slow].latency_s) && isinf(bounds.needed_depth[0]));
}

/* A source on rank 0, and a stage on rank 1 that takes `cost` of each period of 10. */
static int cross_to_stage(int depth, double cost) {
    start_model(8);
    model.machine.link_latency_s = 1;
    const int send =
        add_carrier(add_source(add_group(1), 10), add_courier(0), CHL_ROLE_SEND, depth);
    const int receive = add_carrier(send, add_courier(1), CHL_ROLE_RECEIVE, depth);
    model.steps[receive].cost.host_s = 2;
    const int stage = add_stage(receive, add_group(1), cost);
    model.groups[model.group_count - 1].process = 1;
    model.links[2].depth = depth;
    return stage;
}

static void test_a_link_between_ranks_holds_a_frame_until_its_credit_is_back(void **state) {
    (void)state;
    require(fabs(bound(cross_to_stage(1, 5.5)) - 8.5) < 0.01, "it is not the sum of its parts");
    require(fabs(bounds.credit_s[1] - 9.5) < 0.01, "the credit takes no latency");
    assert_true(isinf(bound(cross_to_stage(1, 6.5))));
    require(fabs(bound(cross_to_stage(2, 6.5)) - 9.5) < 0.01, "two frames do not cover the trip");
    model.links[1].coupling = CHL_COUPLING_DROP;
    assert_refused(chl_system_analyse(&model, &bounds, &last_error), "does not fit the wires");
}

static void test_a_thinned_stage_has_the_time_of_the_frames_that_it_leaves_out(void **state) {
    (void)state;
    start_model(4);
    const int workers = add_group(2), radar = add_source(workers, 10);
    const int quick = add_stage(radar, workers, 2), slow = add_stage(quick, workers, 25);
    assert_true(isinf(bound(quick)));
    model.steps[slow].every = 3;
    assert_near(bound(slow), 2 + 25, 1e-6);
    assert_near(bound(quick), 2, 1e-6);
    assert_near(bounds.needed_depth[1], 2, 0);
    model.links[1].depth = 1; /* then the frames between wait for room that they will not use */
    assert_true(bound(quick) >= 27 - 10 + 2);
    model.steps[quick].every = 2;
    assert_refused(chl_system_analyse(&model, &bounds, &last_error), "that its input lacks");
}

static void test_contradictions_are_refused(void **state) {
    (void)state;
    start_model(1);
    const int workers = add_group(1), last = add_stage(add_source(workers, 10), workers, NAN);
    assert_refused(chl_system_analyse(&model, &bounds, &last_error), "out of range");
    model.steps[last].cost.host_s = 1;
    model.links->from = last;
    assert_refused(chl_system_analyse(&model, &bounds, &last_error), "to a later one");
    model.link_count = 0;
    assert_refused(chl_system_analyse(&model, &bounds, &last_error), "must be a source");
}

static void print_model(const system_play *play) {
    const chl_machine *m = &model.machine;
    printf("%d cores; hand-off %g, wake %g, timer %g, dispatch %g, notice %g\n", m->cores,
           m->handoff_s, m->wake_s, m->timer_s, m->dispatch_s, m->notice_s);
    for (const chl_system_group *g = model.groups; g < model.groups + model.group_count; g++)
        printf("group: %d workers, pinned %d, spin %d, realtime %d, %d SMs, priority %d\n",
               g->workers, g->pinned, g->spin, g->realtime, g->sms, g->gpu_priority);
    for (int i = 0; i < model.step_count; i++) {
        const chl_system_step *s = &model.steps[i];
        printf("step %d: group %d role %d gpu %d own %d live %d rank %d every %d period %g jitter "
               "%g cost %g "
               "serial %g pieces %d x %g: bound %g, seen %d\n",
               i, s->group, s->role, s->on_gpu, s->own_thread, s->live, s->rank, s->every,
               s->period_s, s->jitter_s, s->cost.host_s, s->cost.serial_s, s->cost.pieces,
               s->cost.piece_s, bounds.steps[i].finish_s, play->latest[i]);
    }
    for (const chl_system_link *l = model.links; l < model.links + model.link_count; l++)
        printf("%d -> %d: coupling %d, depth %d\n", l->from, l->to, l->coupling, l->depth);
}

/* CHIRPLINE_SYSTEMS asks for more of them. */
static void hold_against_simulation(void (*draw_model)(uint64_t *), long usual) {
    const char *asked = getenv("CHIRPLINE_SYSTEMS");
    const long count = asked ? strtol(asked, NULL, 10) : usual;
    long bounded = 0, reached = 0;
    double ratios = 0;
    static const long rare[] = {36603, 113396}; /* a helper loses its core; wake-ups are stolen */
    for (long run = 0; run < count + (long)CHL_COUNT(rare); run++) {
        const long trial = run < count ? run : rare[run - count];
        uint64_t seed = 7919 * (uint64_t)trial + 1;
        draw_model(&seed);
        if (isinf(bound(1)))
            continue;
        const system_play play = play_system(&model,
                                             asked || run >= count       ? 1000
                                             : draw_model != draw_system ? 250
                                                                         : 100,
                                             trial % 2, seed);
        bool sound = true;
        for (int i = 0; i < model.step_count; i++) {
            const double bound_s = bounds.steps[i].finish_s;
            sound &= play.latest[i] <= bound_s + 1e-6;
            if (isinf(bound_s) || play.latest[i] < 1 || model.steps[i].role == CHL_ROLE_SOURCE)
                continue;
            bounded++;
            reached += play.latest[i] > bound_s - 1e-6;
            ratios += log(bound_s / play.latest[i]);
        }
        for (int i = 0; i < model.link_count; i++)
            sound &= !play.dropped[i] || bounds.needed_depth[i] > model.links[i].depth;
        if (!sound)
            print_model(&play);
        require(sound, "system %ld was later than its bound", trial);
    }
    printf("%ld steps had bounds, of which %ld were reached; the geometric mean ratio is %.2f\n",
           bounded, reached, exp(ratios / (double)bounded));
    assert_true(bounded > count / 2 && reached > bounded / 20);
}

static void test_no_simulated_frame_is_later_than_its_bound(void **state) {
    (void)state;
    hold_against_simulation(draw_system, 10000);
}

static void test_nor_is_any_over_ranks(void **state) {
    (void)state;
    hold_against_simulation(draw_ranks, 150);
}

static void test_nor_with_thinned_stages(void **state) {
    (void)state;
    hold_against_simulation(draw_thinned, 1500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_chain_takes_the_sum_of_its_parts),
        cmocka_unit_test(test_a_pipeline_may_be_longer_than_its_period),
        cmocka_unit_test(test_branches_share_workers),
        cmocka_unit_test(test_priority_limits_an_endless_rival_to_one_frame),
        cmocka_unit_test(test_own_cores_keep_another_pipeline_out),
        cmocka_unit_test(test_a_group_takes_no_more_cores_than_it_has_workers),
        cmocka_unit_test(test_a_loop_is_not_waited_for_as_a_worker_and_again_as_a_core),
        cmocka_unit_test(test_a_helper_can_lose_its_core),
        cmocka_unit_test(test_the_heaviest_endless_rival_is_blamed),
        cmocka_unit_test(test_a_link_must_hold_what_comes_during_a_stall),
        cmocka_unit_test(test_a_partition_keeps_other_kernels_out),
        cmocka_unit_test(test_more_urgent_streams_go_first_and_the_newest_frame_is_awaited),
        cmocka_unit_test(test_a_busy_worker_does_not_poll),
        cmocka_unit_test(test_a_long_chain_takes_a_worker_for_each_frame),
        cmocka_unit_test(test_a_block_needs_room_from_its_first_row),
        cmocka_unit_test(test_a_slow_branch_that_drops_holds_nothing_back),
        cmocka_unit_test(test_a_link_between_ranks_holds_a_frame_until_its_credit_is_back),
        cmocka_unit_test(test_a_thinned_stage_has_the_time_of_the_frames_that_it_leaves_out),
        cmocka_unit_test(test_contradictions_are_refused),
        cmocka_unit_test(test_no_simulated_frame_is_later_than_its_bound),
        cmocka_unit_test(test_nor_is_any_over_ranks),
        cmocka_unit_test(test_nor_with_thinned_stages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
