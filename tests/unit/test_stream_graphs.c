/* Whatever the graph, the devices, the depths and the workers, the values are those of the sums
 * worked out directly. */
#include "check.h"
#include "mock_gpu.h"
#include "rig.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <stdio.h>

enum { MAX_NODES = 24, RAMP = 100 };

typedef struct node {
    int stage, frame_rows;
    bool read;
    float values[RIG_ROWS];
} node;

typedef struct drawing {
    rig *rig;
    uint64_t seed;
    int rows, count;
    bool lossy; /* some links drop, or take the latest */
    node nodes[MAX_NODES];
} drawing;

static int pick(drawing *self, int count) {
    return (int)((random_signed(&self->seed) + 1) / 2 * count);
}

static node *add_node(drawing *self, const chl_operator *op, const char *words, int frame_rows) {
    node *added = &self->nodes[self->count++];
    *added = (node){rig_stage(self->rig, op, words, op->cuda && pick(self, 2)),
                    .frame_rows = frame_rows};
    self->rig->stages[added->stage].group = pick(self, 4) == 0;
    self->rig->stages[added->stage].priority = pick(self, 3);
    return added;
}

static void feed(drawing *self, node *from, int to, int port) {
    from->read = true;
    const chl_policy other = port && pick(self, 2) ? CHL_LATEST : CHL_DROP;
    rig_link(self->rig, from->stage, to, port, self->lossy && !pick(self, 3) ? other : CHL_BLOCK,
             1 + pick(self, 4));
}

static node *add_scale(drawing *self, node *in) {
    node *out = add_node(self, &rig_scale, "factor=0.5", in->frame_rows);
    feed(self, in, out->stage, 0);
    return out;
}

static void add_loop(drawing *self, node *in) {
    node *sum = add_node(self, &rig_add, "", in->frame_rows), *half = add_scale(self, sum);
    feed(self, in, sum->stage, 0);
    rig_link(self->rig, half->stage, sum->stage, 1, CHL_FEEDBACK, 1)->exact = true;
    for (int row = 0; row < self->rows; row++) {
        sum->values[row] =
            in->values[row] + (row < in->frame_rows ? 0 : half->values[row - in->frame_rows]);
        half->values[row] = 0.5F * sum->values[row];
    }
}

static void add_random(drawing *self) {
    node *in = &self->nodes[pick(self, self->count)], *other = in, *out;
    const int kind = pick(self, 6), rows = 1 << pick(self, 4);
    char words[32];
    if (kind == 0) {
        add_loop(self, in);
    } else if (kind == 1) {
        snprintf(words, sizeof words, "rows=%d", rows);
        out = add_node(self, &chl_reframe_operator, words, rows);
        feed(self, in, out->stage, 0);
        memcpy(out->values, in->values, sizeof out->values);
    } else if (kind < 4) {
        out = add_scale(self, in);
        for (int row = 0; row < self->rows; row++)
            out->values[row] = 0.5F * in->values[row];
    } else {
        for (int i = 0; i < self->count; i++)
            if (self->nodes[i].frame_rows == in->frame_rows && pick(self, 2))
                other = &self->nodes[i];
        out = add_node(self, &rig_add, "factor_b=-2", in->frame_rows);
        feed(self, in, out->stage, 0);
        feed(self, other, out->stage, 1);
        for (int row = 0; row < self->rows; row++)
            out->values[row] = in->values[row] - 2 * other->values[row];
    }
}

static double number_of(const rig *self, const char *kind, const char *name, const char *key) {
    char path[200];
    snprintf(path, sizeof path, "%s/%s/%s", kind, name, key);
    return rig_number(self, path);
}

static void check_balance(const rig *self) {
    for (int i = 0; i < self->schedule.link_count; i++) {
        const chl_edge *edge = &self->schedule.links[i].edge;
        char link[16];
        snprintf(link, sizeof link, "%d", i);
        if (chl_policy_drives(edge->policy))
            assert_near(number_of(self, "links", link, "frames") +
                            number_of(self, "links", link, "dropped") +
                            number_of(self, "links", link, "unmatched"),
                        number_of(self, "stages", self->schedule.steps[edge->from].name, "frames"),
                        0);
    }
}

static void try_graph(uint64_t seed, bool lossy) {
    static drawing self;
    static kept seen[MAX_NODES];
    self = (drawing){.seed = seed, .lossy = lossy};
    self.rig = rig_start(1 + pick(&self, 3));
    const int rows = 1 << pick(&self, 3), batch = 1 << pick(&self, 2), frames = 9 + pick(&self, 30);
    self.rows = rows * frames;
    self.rig->graph.batch = batch;
    self.rig->settings.paced = pick(&self, 2);
    char words[128];
    snprintf(words, sizeof words,
             "pattern=ramp format=f32 columns=3 rows=%d frames=%d period_s=%de-6", rows, frames,
             rows);
    for (int sources = 1 + pick(&self, 2); sources; sources--) {
        node *source = add_node(&self, &chl_generate_operator, words, rows * batch);
        for (int row = 0; row < self.rows; row++)
            source->values[row] = (float)(row % RAMP);
    }
    for (int i = 1 + pick(&self, 8); i; i--)
        add_random(&self);
    for (int i = 0; i < self.count; i++) {
        seen[i].count = -1;
        if (!self.nodes[i].read || !pick(&self, 4))
            feed(&self, &self.nodes[i], rig_keep(self.rig, &seen[i]), 0);
    }
    require(rig_run(self.rig) == CHL_OK, "seed %d: %s", (int)seed, last_error.message);
    check_balance(self.rig);
    if (lossy)
        return;
    for (int i = 0; i < self.count; i++)
        require(seen[i].count < 0 ||
                    (seen[i].rows == self.rows && !memcmp(seen[i].values, self.nodes[i].values,
                                                          sizeof(float) * (size_t)self.rows)),
                "seed %d: node %d differs", (int)seed, i);
    assert_near(rig_number(self.rig, "unmatched_frames"), 0, 0);
}

/* CHIRPLINE_GRAPHS asks for more. */
static void try_graphs(bool lossy) {
    const char *more = getenv("CHIRPLINE_GRAPHS");
    for (uint64_t seed = 1; seed <= (more ? strtoull(more, NULL, 10) : 100); seed++)
        try_graph(seed, lossy);
}

static void random_graphs_give_the_sums(void **state) {
    (void)state;
    try_graphs(false);
}

static void lossy_graphs_account_for_every_frame(void **state) {
    (void)state;
    try_graphs(true);
}

static rig *two_on_the_gpu(const char *source, kept *seen) {
    rig *self = rig_start(1);
    rig_stage(self, &chl_generate_operator, source, false);
    rig_stage(self, &rig_scale, "factor=2", true);
    rig_stage(self, &rig_scale, "factor=3", true);
    rig_keep(self, seen);
    for (int i = 0; i < 3; i++)
        rig_link(self, i, i + 1, 0, CHL_BLOCK, 4);
    return self;
}

static void a_run_of_gpu_stages_is_one_graph(void **state) {
    (void)state;
    static kept seen;
    rig *self = two_on_the_gpu("pattern=ramp format=f32 rows=4 frames=21", &seen);
    self->graph.batch = 2; /* so the last frame is short, and cannot be replayed */
    assert_ok(rig_run(self));
    const char *const names[] = {"s0", "s1.upload", "s1", "s2", "s2.download", "s3"};
    assert_int_equal(self->schedule.step_count, CHL_COUNT(names));
    for (size_t i = 0; i < CHL_COUNT(names); i++)
        assert_string_equal(self->schedule.steps[i].name, names[i]);
    assert_int_equal(self->schedule.steps[2].next, 3);
    assert_int_equal(self->schedule.steps[2].rings->slots, 1);
    assert_near(rig_number(self, "frames"), 21, 0);
    assert_near(rig_number(self, "stages/s2/frames"), 21, 0);
    assert_near(rig_number(self, "stages/s2/graph_replays"), 20, 0);
    assert_near(rig_number(self, "stages/s1/bytes"), 84 * 256 * 4, 0);
    for (int row = 0; row < 84; row++)
        assert_near(seen.values[row], 6 * row, 0);
}

static void one_upload_serves_a_fan_out(void **state) {
    (void)state;
    static kept seen[2];
    rig *self = rig_start(2);
    const int source = rig_stage(self, &chl_generate_operator, "frames=3", false);
    for (int i = 0; i < 2; i++) {
        const int scale = rig_stage(self, &rig_scale, "", true);
        rig_link(self, source, scale, 0, CHL_BLOCK, 2);
        rig_link(self, scale, rig_keep(self, &seen[i]), 0, CHL_BLOCK, 2);
    }
    assert_ok(rig_run(self));
    assert_int_equal(self->schedule.step_count, 5 + 1 + 2);
    assert_memory_equal(seen[0].values, seen[1].values, sizeof seen->values);
}

static void lent_buffers_are_pinned_for_the_gpu(void **state) {
    (void)state;
    static kept seen;
    rig *self = two_on_the_gpu("pattern=ramp format=f32 rows=2 frames=50 buffers=3", &seen);
    assert_ok(rig_run(self));
    assert_int_equal(self->schedule.steps->rings->space, CHL_SPACE_PINNED);
    assert_int_equal(mock_pinned, 0);
    for (int row = 0; row < 100; row++)
        assert_near(seen.values[row], 6 * (row % 6), 0);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    static kept seen;
    rig *self = two_on_the_gpu("frames=5 buffers=2", &seen);
    const int sum = rig_stage(self, &rig_add, "", true);
    rig_link(self, 0, sum, 0, CHL_DROP, 2);
    rig_link(self, sum, sum, 1, CHL_FEEDBACK, 1);
    assert_refused(rig_compile(self), "lends 2 buffers; expected 3");
    self->edges[3].policy = CHL_BLOCK;
    long allowed = 0;
    for (bool failed = true; failed; allowed++) {
        chl_alloc_fail_after(allowed);
        const chl_status status = rig_run(self);
        failed = chl_alloc_fail_after(-1) < 0;
        assert_int_equal(status, failed ? CHL_FAILED : CHL_OK);
        assert_int_equal(mock_pinned, 0);
    }
    assert_true(allowed > 100);
}

static void bad_wiring_is_refused(void **state) {
    (void)state;
    static kept seen;
    rig *self = rig_start(1);
    rig_stage(self, &chl_generate_operator, "rows=4", false);
    rig_stage(self, &rig_add, "", false);
    rig_stage(self, &rig_scale, "", false);
    rig_link(self, 0, 1, 0, CHL_BLOCK, 2);
    assert_refused(rig_compile(self), "the input s1.b is not wired");
    chl_edge *back = rig_link(self, 2, 1, 1, CHL_BLOCK, 2);
    assert_refused(rig_compile(self), "the output s1.out is not wired");
    rig_link(self, 1, 2, 0, CHL_BLOCK, 2);
    assert_refused(rig_compile(self), "a cycle, s2 <- s1 <- s2");
    back->policy = CHL_LATEST;
    assert_refused(rig_compile(self), "a cycle");
    back->policy = CHL_FEEDBACK;
    assert_ok(rig_compile(self));
    self->edges[0].policy = CHL_LATEST;
    assert_refused(rig_compile(self), "must block or drop");
    self->edges[0].policy = CHL_BLOCK;

    rig_link(self, 2, rig_keep(self, &seen), 0, CHL_BLOCK, 2);
    back->from = rig_stage(self, &chl_generate_operator, "rows=4 period_s=0.02", false);
    assert_refused(rig_compile(self), "closes no cycle");
    back->policy = CHL_BLOCK;
    assert_refused(rig_compile(self), "s0 has a frame every 0.01 s, and s4 every 0.02 s");
    back->policy = CHL_LATEST;
    assert_ok(rig_compile(self));
    rig_link(self, 0, 1, 1, CHL_BLOCK, 2);
    assert_refused(rig_compile(self), "both s4 and s0 lead into s1.b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_give_the_sums),
        cmocka_unit_test(lossy_graphs_account_for_every_frame),
        cmocka_unit_test(a_run_of_gpu_stages_is_one_graph),
        cmocka_unit_test(one_upload_serves_a_fan_out),
        cmocka_unit_test(lent_buffers_are_pinned_for_the_gpu),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(bad_wiring_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
