/* The corner turn against the focus operator. tests/cli/test_turn.py runs it on several ranks. */
#include "compression.h"

#include "cluster/session.h"
#include "core/memory.h"
#include "split/turn.h"
#include "stream/executor.h"

typedef struct scene {
    int64_t pulses, samples;
    double centroid_hz, prf_hz;
    chl_type type;
    chl_focus_config focus;
    bool gain, fed;
    double carrier_hz; /* 0 for X band */
    int64_t withheld;  /* pulses that the feed leaves out at the end */
} scene;

typedef struct trial {
    chl_radar radar;
    chl_array echoes, gain, expected;
    chl_source_config source;
    chl_stripmap plan;
    int64_t withheld, next_row;
    bool fed;
} trial;

static chl_status run_chain(const chl_stage *stages, int count, chl_error *error) {
    const chl_device device = chl_device_cpu(1);
    chl_schedule schedule = {0};
    chl_status status = chl_schedule_chain(stages, count, 2, &schedule, error);
    if (status == CHL_OK)
        status = chl_schedule_run(&schedule, &device, NULL, error);
    chl_schedule_destroy(&schedule);
    return status;
}

/* White noise tries every bin of every filter. */
static void focus_alone(trial *self, const scene *given) {
    uint64_t seed = 1;
    *self = (trial){.radar = chirp_radar(100, 0.8), .withheld = given->withheld};
    self->radar.carrier_hz = given->carrier_hz ? given->carrier_hz : 9.6e9;
    self->radar.prf_hz = given->prf_hz;
    self->radar.near_range_m = 1500;
    self->radar.speed_m_per_s = 100;
    self->radar.doppler_centroid_hz = given->centroid_hz;
    self->radar.doppler_bandwidth_hz = 0.8 * given->prf_hz;
    self->radar.antenna_length_m = NAN;
    self->echoes = padded_array(given->type, given->pulses, 1, given->samples);
    assert_ok(chl_array_alloc(&self->gain, CHL_F32, given->pulses, 1, &last_error));
    fill_with_noise(&self->echoes, &seed);
    fill_with_noise(&self->gain, &seed);
    self->source = (chl_source_config){
        .shape = chl_array_view(NULL, given->type, given->pulses, given->samples),
        .array = &self->echoes,
        .gain = given->gain ? self->gain.data : NULL,
        .radar = &self->radar};
    const chl_port port = {{self->source.shape}, given->pulses, .radar = &self->radar};
    assert_ok(chl_stripmap_plan(&given->focus, &port, &self->plan, &last_error));
    self->expected = padded_array(CHL_CF32, self->plan.rows, 1, self->plan.columns);
    const chl_sink_config sink = {.array = &self->expected};
    const chl_stage stages[] = {{&chl_source_operator, &self->source, .on_gpu = false},
                                {&chl_focus_operator, &given->focus, .on_gpu = false},
                                {&chl_sink_operator, &sink, .on_gpu = false}};
    assert_ok(run_chain(stages, 3, &last_error));
}

static void release(const trial *self) {
    chl_free(self->echoes.data);
    chl_free(self->gain.data);
    chl_free(self->expected.data);
}

/* It starts at pulse 0, so the turn has some to pass over. */
static chl_status feed(void *user, int64_t first, int64_t end, const chl_stage *sink,
                       chl_error *error) {
    (void)first, (void)end;
    const trial *self = user;
    require(self->fed, "a source that can be read directly was fed");
    chl_source_config source = self->source;
    source.shape.rows -= self->withheld;
    const chl_stage stages[] = {{&chl_source_operator, &source, .on_gpu = false}, *sink};
    return run_chain(stages, 2, error);
}

/* Each pixel goes through the same arithmetic, so not even rounding may differ. */
static chl_status check_rows(void *user, int64_t first_row, const chl_array *rows,
                             chl_error *error) {
    (void)error;
    trial *self = user;
    assert_int_equal(first_row, self->next_row);
    assert_int_equal(rows->columns, self->plan.columns);
    for (int64_t row = 0; row < rows->rows; row++) {
        const float *found = chl_array_row(rows, row);
        const float *expected = chl_array_row(&self->expected, self->next_row++);
        for (int64_t i = 0; i < 2 * rows->columns; i++)
            require(found[i] == expected[i], "row %ld, column %ld is %g, not %g",
                    (long)(first_row + row), (long)i / 2, (double)found[i], (double)expected[i]);
    }
    return CHL_OK;
}

/* The ranks have different numbers of threads. */
static chl_turn_config config_of(trial *self, bool fed) {
    self->fed = fed;
    return (chl_turn_config){&self->plan, 1 + (chl_ranks_now().rank == 1),
                             fed ? NULL : &self->source, feed, self};
}

static chl_stripmap compare_by(chl_algorithm algorithm, scene given) {
    const chl_ranks ranks = chl_ranks_now();
    given.focus.algorithm = algorithm;
    given.focus.window = "none";
    trial self;
    focus_alone(&self, &given);
    const chl_turn_config config = config_of(&self, given.fed);
    chl_turner *turn;
    assert_ok(chl_turn_open(&config, &turn, &last_error));
    int64_t covered = 0;
    for (int64_t block = 0; block * self.plan.region.hop < self.plan.rows; block++)
        for (int rank = 0; rank < ranks.count; rank++) {
            const chl_rectangle piece =
                chl_turn_place(&self.plan, ranks.count, block * ranks.count + rank);
            assert_int_equal(piece.first_row, covered);
            covered += piece.rows;
            if (rank != ranks.rank)
                continue;
            self.next_row = piece.first_row;
            assert_ok(chl_turn_focus(turn, block, check_rows, &self, &last_error));
            assert_int_equal(self.next_row, covered);
        }
    assert_int_equal(covered, self.plan.rows);
    chl_turn_close(turn);
    release(&self);
    return self.plan;
}

static void uneven_bands_by_each_algorithm(void **state) {
    (void)state;
    for (chl_algorithm algorithm = CHL_RDA; algorithm <= CHL_OMEGA_K; algorithm++)
        compare_by(algorithm, (scene){101, 215, 60, 200, .type = CHL_CF32});
}

static void more_ranks_than_strips_or_pulses(void **state) {
    (void)state;
    compare_by(CHL_RDA, (scene){1, 1, 60, 200, .type = CHL_CF32});
    compare_by(CHL_CSA, (scene){2, 17, 60, 200, CHL_CI8, .fed = true});
}

static void blocks_with_gain_and_bias(void **state) {
    (void)state;
    scene given = {700,         130, 60, 100, CHL_CI16, {.bias = {900, -70}, .azimuth_length = 512},
                   .gain = true};
    const chl_stripmap plan = compare_by(CHL_RDA, given);
    assert_true(plan.rows > 2 * plan.region.hop && plan.rows % plan.region.hop);
    given.fed = true;
    compare_by(CHL_CSA, given);
}

static void segments_and_sheets_under_squint(void **state) {
    (void)state;
    const scene squinted = {40, 501, 4000, 100, .type = CHL_CI8};
    const scene wide_band = {40, 150, -110, 50, CHL_CF32, .carrier_hz = 300e6};
    assert_true(compare_by(CHL_RDA, squinted).segments > 1);
    assert_true(compare_by(CHL_OMEGA_K, wide_band).sheets > 1);
}

static void memory_falls_with_the_ranks(void **state) {
    (void)state;
    const chl_stripmap plan = {.azimuth_length = 8192, .samples = 8192, .range_length = 8192};
    const size_t block = 512 * CHL_MIB;
    for (int ranks = 1; ranks <= 64; ranks++) {
        const size_t share = block / (size_t)ranks;
        assert_in_range(chl_turn_bytes(&plan, ranks, 1), share, share + 10 * CHL_MIB);
    }
}

/* Only the last rank fails, while the others wait for its pulses. That ends the session. */
static void a_short_feed_fails_on_every_rank(void **state) {
    (void)state;
    trial self;
    focus_alone(
        &self,
        &(scene){64, 64, 60, 200, CHL_CF32, {.window = "none", .unpadded = true}, .withheld = 1});
    const chl_turn_config config = config_of(&self, true);
    chl_turner *turn;
    chl_status status = chl_turn_open(&config, &turn, &last_error);
    if (status == CHL_OK)
        status = chl_turn_focus(turn, 0, check_rows, &self, &last_error);
    chl_turn_close(turn);
    release(&self);
    assert_int_equal(status, CHL_FAILED);
    assert_non_null(strstr(last_error.message, "pulse 63 never reached"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uneven_bands_by_each_algorithm),
        cmocka_unit_test(more_ranks_than_strips_or_pulses),
        cmocka_unit_test(blocks_with_gain_and_bias),
        cmocka_unit_test(segments_and_sheets_under_squint),
        cmocka_unit_test(memory_falls_with_the_ranks),
        cmocka_unit_test(a_short_feed_fails_on_every_rank),
    };
    if (chl_ranks_begin(NULL, &last_error) != CHL_OK)
        return EXIT_FAILURE;
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    (void)chl_ranks_end(CHL_OK, &last_error);
    return failed;
}
