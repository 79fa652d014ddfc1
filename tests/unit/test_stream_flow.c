/* Losses, priorities, clocks and failures. Slow stages wait for events, so no test needs luck. */
#include "check.h"
#include "rig.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <stdatomic.h>

static kept seen, other;
static atomic_int passed; /* frames that have been through `count` */

static void await(atomic_int *counter, int value) {
    while (atomic_load(counter) < value)
        chl_sleep_until(chl_now_s() + 50e-6);
}

static chl_status count(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context, (void)in, (void)error;
    passed++;
    return CHL_OK;
}

static atomic_int resumed;

/* Frames 0 and 1 fill the link, and those up to 9 have been made by the time that this goes on. */
static chl_status stall(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context, (void)error;
    if (in->sequence == 0)
        await(&passed, 10);
    resumed++;
    return CHL_OK;
}

static chl_status stall_to_the_end(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context, (void)in, (void)error;
    await(&passed, 96);
    return CHL_OK;
}

/* Holds the source back until the stalled stage has room again, and so for each later frame. */
static chl_status gate(chl_context *context, const chl_frame *in, chl_error *error) {
    count(context, in, error);
    if (in->sequence >= 9)
        await(&resumed, (int)in->sequence - 7);
    return CHL_OK;
}

/* s0 feeds the gate s1 and, through a link that drops, the stalling s3. */
static rig *with_drops(void) {
    rig *self = rig_start(3);
    passed = resumed = 0;
    rig_stage(self, &chl_generate_operator, "pattern=ramp format=f32 rows=2 frames=14", false);
    rig_link(self, 0, rig_hooked(self, gate), 0, CHL_BLOCK, 1);
    rig_link(self, 1, rig_keep(self, &other), 0, CHL_BLOCK, 1);
    rig_link(self, 0, rig_hooked(self, stall), 0, CHL_DROP, 2);
    return self;
}

static void a_full_link_drops_and_counts(void **state) {
    (void)state;
    rig *self = with_drops();
    rig_link(self, 3, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    assert_int_equal(other.count, 14);
    assert_int_equal(seen.count, 6);
    assert_int_equal(seen.frames[2].sequence, 10);
    assert_int_equal(seen.frames[2].skipped, 8);
    assert_near(seen.frames[2].time_s, 0.1, 1e-12);
    assert_near(seen.values[21], 21, 0);
    assert_near(rig_number(self, "dropped_frames"), 8, 0);
    assert_true(rig_warned(self, "s3 was too slow for s0: 8 of 14 frames were dropped"));
}

/* Rows 4 to 19 are dropped, so the four frames from row 6 would hold nothing else. */
static void dropped_rows_are_reframed_as_zeros(void **state) {
    (void)state;
    rig *self = with_drops();
    rig_link(self, 3, rig_stage(self, &chl_reframe_operator, "rows=3", false), 0, CHL_BLOCK, 1);
    rig_link(self, 4, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    assert_int_equal(seen.rows, 28 - 12);
    assert_int_equal(seen.frames[2].skipped, 4);
    for (int row = 0; row < 28; row++)
        assert_near(seen.values[row], row < 4 || row >= 20 ? row : 0, 0);
    for (int i = 0; i < seen.count; i++)
        assert_int_equal(seen.frames[i].gap, i == 1 || i == 2);
}

static void an_overloaded_stage_sheds_whole_blocks(void **state) {
    (void)state;
    rig *self = rig_start(3);
    passed = resumed = 0;
    rig_stage(self, &chl_generate_operator, "pattern=ramp format=f32 rows=1 frames=96", false);
    rig_link(self, 0, rig_hooked(self, count), 0, CHL_BLOCK, 1);
    rig_link(self, 1, rig_keep(self, &other), 0, CHL_BLOCK, 1);
    rig_link(self, 0, rig_stage(self, &chl_reframe_operator, "rows=4", false), 0, CHL_DROP, 4);
    rig_link(self, 3, rig_hooked(self, stall_to_the_end), 0, CHL_BLOCK, 1);
    rig_link(self, 4, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    /* What the links held and, in case copying fell behind too, what had yet to be copied. */
    assert_in_range(seen.count, 1, 3 + 5);
    assert_true(rig_number(self, "dropped_frames") >= 24 - 8);
    assert_true(rig_warned(self, "frames are being dropped"));
}

static void a_join_leaves_out_what_one_side_lost(void **state) {
    (void)state;
    rig *self = with_drops();
    const int sum = rig_stage(self, &rig_add, "", false);
    rig_link(self, 0, sum, 0, CHL_BLOCK, 16);
    rig_link(self, 3, sum, 1, CHL_BLOCK, 1);
    rig_link(self, sum, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    for (int row = 0; row < 28; row++)
        assert_near(seen.values[row], row < 4 || row >= 20 ? 2 * row : 0, 0);
    assert_near(rig_number(self, "unmatched_frames"), 8, 0);
}

/* The join waits for frames that were dropped, while its other link fills and stops the source. */
static chl_status stall_briefly(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context, (void)error;
    if (in->sequence == 0)
        await(&passed, 4);
    return CHL_OK;
}

static void a_join_goes_on_after_drops_fill_its_other_link(void **state) {
    (void)state;
    rig *self = rig_start(3);
    passed = 0;
    rig_stage(self, &chl_generate_operator, "pattern=ramp format=f32 rows=1 frames=200", false);
    rig_link(self, 0, rig_hooked(self, count), 0, CHL_BLOCK, 3);
    rig_link(self, 0, rig_hooked(self, stall_briefly), 0, CHL_DROP, 1);
    const int sum = rig_stage(self, &rig_add, "", false);
    rig_link(self, 1, sum, 0, CHL_BLOCK, 4);
    rig_link(self, 2, sum, 1, CHL_BLOCK, 1);
    rig_link(self, sum, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    assert_near(seen.count + rig_number(self, "dropped_frames"), 200, 0);
    assert_near(rig_number(self, "unmatched_frames"), rig_number(self, "dropped_frames"), 0);
    for (int i = 0; i < seen.count; i++)
        assert_near(seen.values[seen.frames[i].sequence], 2 * (seen.frames[i].sequence % 100), 0);
}

static void the_latest_frame_goes_by_the_virtual_clock(void **state) {
    (void)state;
    const char *const others[] = {"pattern=ramp format=f32 rows=1 period_s=0.03",
                                  "pattern=ramp format=f32 rows=1 period_s=0.005"};
    for (int round = 0; round < 20; round++) {
        const bool faster = round % 2;
        rig *self = rig_start(2);
        rig_stage(self, &chl_generate_operator, "format=f32 rows=1 frames=40", false);
        rig_stage(self, &chl_generate_operator, others[faster], false);
        const int sum = rig_stage(self, &rig_add, "factor_a=0", round % 4 > 1);
        rig_link(self, 0, sum, 0, CHL_BLOCK, 3);
        rig_link(self, 1, sum, 1, CHL_LATEST, 2);
        rig_link(self, sum, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
        assert_ok(rig_run(self)); /* the endless source ends with the other */
        assert_int_equal(seen.count, 40);
        for (int i = 0; i < 40; i++) {
            assert_near(seen.values[i], faster ? 2 * i + 1 : chl_max((i + 1) / 3 - 1, 0), 0);
            assert_near(seen.clock_s[i], 0.01 * (i + 1), 1e-12);
        }
    }
}

/* The slow branch's next frame needs the source to go on, which needs the sum to. */
static void the_latest_frame_may_come_from_the_same_source(void **state) {
    (void)state;
    rig *self = rig_start(2);
    rig_stage(self, &chl_generate_operator, "pattern=ramp format=f32 rows=1 frames=60", false);
    rig_link(self, 0, rig_stage(self, &chl_reframe_operator, "rows=20", false), 0, CHL_BLOCK, 2);
    rig_link(self, 1, rig_stage(self, &chl_reframe_operator, "rows=1", false), 0, CHL_BLOCK, 2);
    const int sum = rig_stage(self, &rig_add, "factor_a=0", false);
    rig_link(self, 0, sum, 0, CHL_BLOCK, 2);
    rig_link(self, 2, sum, 1, CHL_LATEST, 2);
    rig_link(self, sum, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    for (int i = 0; i < 60; i++)
        assert_near(seen.values[i], chl_max((i + 1) / 20 * 20 - 1, 0), 0);
}

static void paced_feedback_never_waits(void **state) {
    (void)state;
    rig *self = rig_start(2);
    passed = resumed = 0;
    self->settings.paced = true;
    rig_stage(self, &chl_generate_operator,
              "pattern=ramp format=f32 rows=1 frames=12 period_s=1e-5", false);
    const int sum = rig_stage(self, &rig_add, "", false), slow = rig_hooked(self, stall);
    const int counter = rig_hooked(self, count);
    rig_link(self, 0, sum, 0, CHL_BLOCK, 2);
    rig_link(self, sum, slow, 0, CHL_DROP, 1);
    rig_link(self, slow, sum, 1, CHL_FEEDBACK, 1);
    rig_link(self, sum, counter, 0, CHL_BLOCK, 1);
    rig_link(self, counter, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    assert_int_equal(seen.count, 12);
    for (int i = 0; i < 12; i++) {
        assert_near(seen.values[i], i, i < 10 ? 0 : 10);
        assert_true(seen.clock_s[i] >= 1e-5 * (i + 1));
    }
}

static char order[64];

static chl_status note(char letter) {
    order[strlen(order)] = letter;
    return CHL_OK;
}

static chl_status note_a(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context, (void)in, (void)error;
    return note('a');
}

static chl_status note_b(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context, (void)in, (void)error;
    return note('b');
}

static void the_higher_priority_goes_first(void **state) {
    (void)state;
    for (int priority = -1; priority <= 1; priority++) {
        rig *self = rig_start(1);
        memset(order, 0, sizeof order);
        rig_stage(self, &chl_generate_operator, "frames=3", false);
        rig_link(self, 0, rig_hooked(self, note_a), 0, CHL_BLOCK, 1);
        rig_link(self, 0, rig_hooked(self, note_b), 0, CHL_BLOCK, 1);
        rig_link(self, 1, rig_keep(self, &seen), 0, CHL_BLOCK, 3);
        rig_link(self, 2, rig_keep(self, &other), 0, CHL_BLOCK, 3);
        self->stages[1].priority = priority;
        assert_ok(rig_run(self));
        assert_string_equal(order, priority > 0 ? "ababab" : "bababa");
    }
}

static atomic_int entered;
static int items[64];

static atomic_int inner_items;

static void count_inner(const void *job, int64_t item, void *scratch) {
    (void)job, (void)item, (void)scratch;
    inner_items++;
}

/* The first two items wait for each other, which one worker alone could not get past. */
static void meet(const void *job, int64_t item, void *scratch) {
    (void)scratch;
    chl_parallel_for(job, 3, count_inner, NULL);
    entered++;
    await(&entered, 2);
    items[item]++;
}

static chl_status loop(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)in, (void)error;
    entered = 0;
    chl_parallel_for(context, CHL_COUNT(items), meet, context);
    return CHL_OK;
}

static void idle_workers_share_a_loop(void **state) {
    (void)state;
    rig *self = rig_start(3);
    rig_stage(self, &chl_generate_operator, "frames=20", false);
    rig_link(self, 0, rig_hooked(self, loop), 0, CHL_BLOCK, 2);
    rig_link(self, 1, rig_keep(self, &seen), 0, CHL_BLOCK, 2);
    assert_ok(rig_run(self));
    for (size_t i = 0; i < CHL_COUNT(items); i++)
        assert_int_equal(items[i], 20);
    assert_int_equal(inner_items, 20 * CHL_COUNT(items) * 3);
}

static chl_status fail_at_five(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context;
    return in->sequence == 5 ? chl_fail(error, CHL_FAILED, "it broke") : CHL_OK;
}

static void after_a_failure_other_stages_get_what_was_made(void **state) {
    (void)state;
    rig *self = rig_start(2);
    rig_stage(self, &chl_generate_operator, "rows=1", false);
    rig_link(self, 0, rig_hooked(self, fail_at_five), 0, CHL_BLOCK, 2);
    rig_link(self, 1, rig_keep(self, &seen), 0, CHL_BLOCK, 8);
    rig_link(self, 0, rig_keep(self, &other), 0, CHL_BLOCK, 8);
    assert_int_equal(rig_run(self), CHL_FAILED);
    assert_string_equal(last_error.message, "s1: it broke");
    assert_int_equal(seen.count, 5);
    assert_in_range(other.count, 6, 8);
    assert_false(seen.flushed || other.flushed);
}

static int stop_after_seven(void *user) {
    (void)user;
    return passed >= 7;
}

static void stopping_drains_every_link(void **state) {
    (void)state;
    rig *self = rig_start(2);
    passed = 0;
    self->observer.stopping = stop_after_seven;
    rig_stage(self, &chl_generate_operator, "pattern=ramp format=f32 rows=3", false);
    rig_link(self, 0, rig_hooked(self, count), 0, CHL_BLOCK, 4);
    rig_link(self, 1, rig_stage(self, &chl_reframe_operator, "rows=16", false), 0, CHL_BLOCK, 4);
    rig_link(self, 2, rig_keep(self, &seen), 0, CHL_BLOCK, 1);
    assert_ok(rig_run(self));
    assert_true(seen.flushed && seen.frames[seen.count - 1].end);
    assert_near(seen.rows, 3 * rig_number(self, "frames"), 0);
    assert_int_equal(seen.frames[seen.count - 1].length, seen.rows);
    assert_near(seen.values[seen.rows - 1], seen.rows - 1, 0);
}

static void each_frame_of_a_batch_can_miss_its_deadline(void **state) {
    (void)state;
    rig *self = rig_start(1);
    self->settings.paced = true;
    self->graph.batch = 4;
    rig_stage(self, &chl_generate_operator, "rows=2 frames=8 period_s=0.002", false);
    rig_link(self, 0, rig_keep(self, &seen), 0, CHL_BLOCK, 2);
    self->stages[1].deadline_s = 0.003; /* which the first two of each batch cannot meet */
    assert_ok(rig_run(self));
    assert_int_equal(seen.count, 2);
    assert_true(rig_number(self, "deadline_misses") >= 4);
    assert_true(rig_number(self, "latency_s/max") >= 0.006);
    assert_true(rig_number(self, "elapsed_s") >= 0.016);
    assert_true(rig_warned(self, "of 8 frames missed the deadline of 0.003 s"));
}

static void refused_cores_are_not_fatal(void **state) {
    (void)state;
    rig *self = rig_start(1);
    CPU_SET(CPU_SETSIZE - 1, &self->groups->cores);
    rig_stage(self, &chl_generate_operator, "frames=3", false);
    rig_link(self, 0, rig_keep(self, &seen), 0, CHL_BLOCK, 2);
    assert_ok(rig_run(self));
    assert_int_equal(seen.count, 3);
    assert_true(rig_warned(self, "group main was refused core 1023"));
}

static void percentiles_are_within_a_bucket(void **state) {
    (void)state;
    static chl_histogram times;
    assert_near(chl_histogram_quantile_s(&times, 0.5), 0, 0);
    for (int i = 1; i <= 1000; i++)
        chl_histogram_add(&times, i * 1e-6);
    for (int i = 1; i <= 1000; i += 37) {
        const double ratio = chl_histogram_quantile_s(&times, (i - 0.5) / 1000) / (i * 1e-6);
        assert_true(ratio > 1 - 1e-12 && ratio < 1 + 1 / 31.0);
    }
    chl_histogram_add(&times, 1e6);
    assert_near(chl_histogram_quantile_s(&times, 1), 1e6, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_link_drops_and_counts),
        cmocka_unit_test(dropped_rows_are_reframed_as_zeros),
        cmocka_unit_test(an_overloaded_stage_sheds_whole_blocks),
        cmocka_unit_test(a_join_leaves_out_what_one_side_lost),
        cmocka_unit_test(a_join_goes_on_after_drops_fill_its_other_link),
        cmocka_unit_test(the_latest_frame_goes_by_the_virtual_clock),
        cmocka_unit_test(the_latest_frame_may_come_from_the_same_source),
        cmocka_unit_test(paced_feedback_never_waits),
        cmocka_unit_test(the_higher_priority_goes_first),
        cmocka_unit_test(idle_workers_share_a_loop),
        cmocka_unit_test(after_a_failure_other_stages_get_what_was_made),
        cmocka_unit_test(stopping_drains_every_link),
        cmocka_unit_test(each_frame_of_a_batch_can_miss_its_deadline),
        cmocka_unit_test(refused_cores_are_not_fatal),
        cmocka_unit_test(percentiles_are_within_a_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
