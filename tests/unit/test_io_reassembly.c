/* A sender and a network that misbehave, against what the receiver should make of them. */
#include "check.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "io/reassembler.h"

#define LENGTH 20 /* samples in a packet */
#define PACKETS 400
#define RATE_HZ 1e6
#define MAX_ROWS 400000
#define MAX_GAP_BYTES 200000
#define LANES 3
#define REORDER 64

typedef struct sent {
    int64_t number; /* what its header says, in packets */
    int lane, run;  /* the run chooses its samples */
    int64_t skew;   /* added to its byte count or picoseconds alone */
    bool after_pause;
} sent;

static struct {
    chl_form form;
    sent packets[8 * LANES * PACKETS];
    int count;
    uint32_t samples[MAX_ROWS * LANES];
    bool lost[MAX_ROWS * LANES];
    int64_t restart_at;
    bool armed;
    chl_reassembler *reassembler;
} world;

static uint32_t sample_of(int run, int lane, int64_t at) {
    return ((uint32_t)at * 2654435761u + (uint32_t)(run * 7919 + lane * 104729)) | 1;
}

static void begin(chl_protocol protocol, int lanes) {
    world.count = 0;
    world.armed = false;
    world.form = (chl_form){.protocol = protocol,
                            .layout = CHL_DCA1000_IQ,
                            .bits = 16,
                            .flat = true,
                            .channels = lanes,
                            .columns = 1,
                            .receivers = lanes,
                            .chirps_per_group = 1};
}

static void add(sent packet) {
    assert_true(world.count < (int)CHL_COUNT(world.packets));
    world.packets[world.count++] = packet;
}

static void add_run(int run, int64_t first, int64_t end) {
    for (int64_t number = first; number < end; number++)
        for (int lane = 0; lane < world.form.channels; lane++)
            add((sent){number, lane, run, 0, false});
}

static chl_packet encode(const sent *packet, uint8_t *bytes) {
    const bool difi = world.form.protocol == CHL_PROTOCOL_DIFI;
    const size_t header = difi ? CHL_DIFI_PROLOGUE_BYTES : CHL_DCA1000_HEADER_BYTES;
    const int64_t first = packet->number * LENGTH;
    if (difi) {
        const int64_t time = (first + 1000000) * 1000000 + packet->skew;
        memset(bytes, 0, header);
        chl_store_big(bytes, 4, CHL_DIFI_DATA_HEADER | (packet->number & 15) << 16 | (7 + LENGTH));
        chl_store_big(bytes + 4, 4, (uint64_t)packet->lane);
        chl_store_big(bytes + 16, 4, (uint64_t)(time / CHL_DIFI_PICOSECONDS));
        chl_store_big(bytes + 20, 8, (uint64_t)(time % CHL_DIFI_PICOSECONDS));
    } else {
        chl_dca1000_store(bytes, (chl_dca1000_header){(uint32_t)(packet->number + 1),
                                                      (uint64_t)(4 * first + packet->skew)});
    }
    for (int i = 0; i < 2 * LENGTH; i++)
        (difi ? chl_store_big : chl_store_little)(
            bytes + header + 2 * i, 2,
            sample_of(packet->run, packet->lane, first + i / 2) >> i % 2 * 16);
    return (chl_packet){.data = bytes, .size = header + 4 * LENGTH};
}

static void note_marks(const chl_frame *frame) {
    const int64_t channels = world.form.channels, columns = world.form.columns;
    for (const chl_mark *mark = frame->marks; mark < frame->marks + frame->mark_count; mark++) {
        if (mark->kind == CHL_MARK_RESTART)
            world.restart_at = mark->first;
        for (int64_t at = mark->first; at < mark->first + mark->count; at++)
            for (int64_t channel = 0; channel < channels; channel++)
                if (mark->channel < 0 || mark->channel == channel)
                    world.lost[(at / columns * channels + channel) * columns + at % columns] = true;
    }
}

/* Returns the rows that came. */
static int64_t receive(void) {
    static chl_mark marks[CHL_MAX_MARKS];
    const chl_form *form = &world.form;
    const chl_reassembly_limits limits = {REORDER, 16 * CHL_KIB * (size_t)form->channels, 256,
                                          MAX_GAP_BYTES};
    assert_ok(chl_form_complete(&world.form, &last_error));
    chl_reassembler_close(world.reassembler);
    assert_ok(chl_reassembler_open(form, &limits, &world.reassembler, &last_error));
    chl_reassembler *self = world.reassembler;
    self->streams = (chl_streams){form->lanes,
                                  form->lanes,
                                  {0, 1, 2},
                                  16,
                                  {16, 16, 16},
                                  .placing = CHL_PLACE_BY_TIME,
                                  .clock = {RATE_HZ, 2.5, .counts = true, .skew = 2.5}};
    self->sequencer.armed = world.armed;
    memset(world.lost, 0, sizeof world.lost);
    const int64_t row = form->channels * form->columns;
    uint8_t bytes[256];
    int next = 0;
    double time_s = 1;
    for (chl_filling filling = CHL_FRAME_FULL; filling != CHL_STREAM_OVER;) {
        assert_true((self->rows + 333) * row <= MAX_ROWS * LANES);
        chl_frame frame = {.marks = marks,
                           .fields = {{world.samples + self->rows * row, CHL_CI16, 333,
                                       form->channels, form->columns, 4 * row}}};
        int64_t rows = 0;
        while ((filling = chl_reassembler_fill(self, &frame, &rows)) == CHL_NEEDS_PACKET) {
            if (next == world.count) {
                chl_reassembler_end(self);
                continue;
            }
            chl_packet packet = encode(&world.packets[next], bytes);
            packet.time_s = time_s += world.packets[next++].after_pause ? 1 : 1e-4;
            chl_reassembler_offer(self, &packet, false, false);
        }
        note_marks(&frame);
    }
    return self->rows;
}

/* That the packets [first, end) of a run lie from `row` on. A run of -1 is marked zeros. */
static void expect_lane(int64_t row, int lane, int run, int64_t first, int64_t end) {
    for (int64_t at = first * LENGTH; at < end * LENGTH; at++, row++) {
        const int64_t place = row * world.form.channels + lane;
        require(world.samples[place] == (run < 0 ? 0 : sample_of(run, lane, at)) &&
                    world.lost[place] == (run < 0),
                "row %ld of channel %d is wrong", (long)row, lane);
    }
}

static void expect(int64_t packet, int run, int64_t first, int64_t end) {
    for (int lane = 0; lane < world.form.channels; lane++)
        expect_lane(packet * LENGTH, lane, run, first, end);
}

#define COUNTS (&world.reassembler->sequencer)
#define LOST (world.reassembler->assembly.lost_packets)

static bool chance(uint64_t *seed, double probability) {
    return fabs(random_signed(seed)) < probability;
}

/* Each test runs for a DCA1000, and for DIFI with one channel and with several. */
static int begin_kind(int kind) {
    const int lanes = kind == 2 ? LANES : 1;
    begin(kind ? CHL_PROTOCOL_DIFI : CHL_PROTOCOL_DCA1000, lanes);
    return lanes;
}

static void a_bad_network_costs_only_what_it_lost(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 150; trial++) {
        uint64_t seed = trial;
        const int lanes = begin_kind((int)(trial % 3));
        bool dropped[PACKETS][LANES];
        int lost = 0, duplicates = 0, wild = 0;
        for (int number = 0; number < PACKETS; number++)
            for (int lane = 0; lane < lanes; lane++) {
                const bool burst = trial % 5 == 0 && number > 100 && number < 100 + (int)trial;
                const int64_t jitter = trial % 3 ? llround(1e6 * random_signed(&seed)) : 0;
                const sent packet = {number, lane, 0, jitter, false};
                dropped[number][lane] =
                    number && number < PACKETS - 1 && (burst || chance(&seed, 0.04));
                lost += dropped[number][lane];
                for (int copy = 0; !dropped[number][lane] && (!copy || chance(&seed, 0.05));
                     copy++) {
                    add(packet);
                    duplicates += copy > 0;
                }
                if (chance(&seed, 0.02) && ++wild)
                    add((sent){number, lane, 1, (int64_t)(0x1p45 + 0x1p44 * random_signed(&seed)),
                               false});
            }
        for (int i = 0; i + 8 < world.count; i++)
            if (chance(&seed, 0.1)) {
                const int other = i + 1 + (int)(7 * fabs(random_signed(&seed)));
                const sent first = world.packets[i];
                world.packets[i] = world.packets[other];
                world.packets[other] = first;
            }
        require(receive() == PACKETS * LENGTH, "trial %d has the wrong length", (int)trial);
        for (int number = 0; number < PACKETS; number++)
            for (int lane = 0; lane < lanes; lane++)
                expect_lane(number * LENGTH, lane, dropped[number][lane] ? -1 : 0, number,
                            number + 1);
        assert_int_equal(LOST, lost);
        assert_int_equal(COUNTS->duplicates, duplicates);
        assert_int_equal(COUNTS->wild, wild);
        assert_int_equal(COUNTS->restarts + COUNTS->late, 0);
        assert_true(COUNTS->reordered > 0);
    }
}

static void a_restart_follows_on_whatever_the_lengths(void **state) {
    (void)state;
    static const int lengths[] = {3, 9, 30, 70, 1500};
    for (int trial = 0; trial < 3 * 5 * 5 * 2; trial++) {
        const int before = lengths[trial / 3 % 5], after = lengths[trial / 15 % 5],
                  run = trial / 75;
        begin_kind(trial % 3);
        add_run(0, 0, before);
        const int second = world.count;
        add_run(run, 0, after);
        /* Exact repeats need a pause if they are of part of the run, or a few of DIFI. */
        world.packets[second].after_pause =
            !run && ((after < before && after < CHL_DOUBTS) || (trial % 3 && before < 8));
        require(receive() == (before + after) * LENGTH, "trial %d has the wrong length", trial);
        expect(0, 0, 0, before);
        expect(before, run, 0, after);
        assert_int_equal(COUNTS->restarts, 1);
        assert_int_equal(world.restart_at, before * LENGTH);
        assert_int_equal(LOST + COUNTS->duplicates, 0);
    }
}

static void a_joined_stream_may_restart(void **state) {
    (void)state;
    for (int trial = 0; trial < 6; trial++) {
        const int first = trial < 3 ? 50 : 5000000;
        begin_kind(trial % 3);
        add_run(0, first, first + 12);
        add_run(1, 0, 100);
        assert_int_equal(receive(), 112 * LENGTH);
        expect(0, 0, first, first + 12);
        expect(12, 1, 0, 100);
        assert_int_equal(LOST, 0);
    }
}

static void overtaken_first_packets_are_kept(void **state) {
    (void)state;
    static const int blocks[][2] = {{8, 8}, {1, 60}, {10, 10}, {30, 30}, {55, 9}};
    for (int trial = 0; trial < 3 * 5 * 2 * 2; trial++) {
        const int late = blocks[trial / 3 % 5][0], early = blocks[trial / 3 % 5][1];
        const int first = trial / 15 % 2 ? 1000 : 0, before = trial / 30 ? 200 : 0;
        begin_kind(trial % 3);
        add_run(1, 5000000, 5000000 + before);
        add_run(0, first + late, first + late + early);
        add_run(0, first, first + late);
        add_run(0, first + late + early, first + 200);
        require(receive() == (before + 200) * LENGTH, "trial %d has the wrong length", trial);
        expect(before, 0, first, first + 200);
        assert_int_equal(COUNTS->restarts, before > 0);
        assert_int_equal(LOST + COUNTS->late + COUNTS->wild, 0);
    }
}

static void a_shuffled_stream_is_put_in_order(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 90; trial++) {
        uint64_t seed = trial;
        const int first = trial % 2 ? 1000 : 0;
        begin_kind((int)(trial % 3));
        add_run(0, first, first + REORDER);
        for (int i = world.count - 1; i > 0; i--) {
            const int other = (int)(i * fabs(random_signed(&seed)));
            const sent last = world.packets[i];
            world.packets[i] = world.packets[other];
            world.packets[other] = last;
        }
        require(receive() == REORDER * LENGTH, "trial %d has the wrong length", (int)trial);
        expect(0, 0, first, first + REORDER);
    }
}

static void a_cards_first_packets_may_be_lost(void **state) {
    (void)state;
    static const struct {
        int first, before;
        bool armed, filled;
    } cases[] = {{1, 0, false, true},  {2, 0, false, true},  {3, 0, false, false},
                 {1, 50, false, true}, {900, 0, true, true}, {9000, 0, true, false}};
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        const int first = cases[i].first, before = cases[i].before;
        const int lost = cases[i].filled ? first : 0;
        begin_kind(0);
        world.armed = cases[i].armed;
        add_run(1, 0, before);
        add_run(0, first, first + 100);
        assert_int_equal(receive(), (before + lost + 100) * LENGTH);
        expect(before, -1, 0, lost);
        expect(before + lost, 0, first, first + 100);
        assert_int_equal(LOST, lost);
        assert_int_equal(COUNTS->start_count, (first - lost) * LENGTH * 4);
    }
}

static void short_restarts_are_told_from_duplicates(void **state) {
    (void)state;
    static const struct {
        int before, after, run;
        bool restart;
    } cases[] = {{3, 3, 0, true},  {5, 20, 0, true},    {100, 1, 1, true},
                 {1, 10, 1, true}, {2, 2, 0, false},    {5, 4, 0, false},
                 {9, 8, 0, false}, {100, 10, 0, false}, {2000, 1, 0, false}};
    for (size_t i = 0; i < CHL_COUNT(cases); i++) {
        const int before = cases[i].before, after = cases[i].after;
        const int kept = cases[i].restart ? after : 0;
        begin_kind(0);
        add_run(0, 0, before);
        add_run(cases[i].run, 0, after);
        require(receive() == (before + kept) * LENGTH, "case %zu has the wrong length", i);
        expect(0, 0, 0, before);
        expect(before, cases[i].run, 0, kept);
        assert_int_equal(COUNTS->restarts, cases[i].restart);
        assert_int_equal(COUNTS->duplicates, after - kept);
    }
}

static void a_lone_packet_ahead_does_not_lengthen_the_stream(void **state) {
    (void)state;
    for (int trial = 0; trial < 6; trial++) {
        begin_kind(trial % 3);
        add_run(0, 0, trial < 3 ? 100 : 80);
        add((sent){.number = trial < 3 ? 500 : 130, .run = 1});
        add_run(0, trial < 3 ? 100 : 80, 100);
        assert_int_equal(receive(), 100 * LENGTH);
        expect(0, 0, 0, 100);
        assert_int_equal(COUNTS->wild, 1);
        assert_int_equal(LOST + COUNTS->reordered, 0);
    }
}

static void counters_wrap(void **state) {
    (void)state;
    const int64_t wraps[] = {(int64_t)1 << 32, ((int64_t)1 << 48) / (4 * LENGTH)};
    for (size_t i = 0; i < CHL_COUNT(wraps); i++) {
        begin_kind(0);
        add_run(0, wraps[i] - 100, wraps[i] - 2);
        add_run(0, wraps[i] + 2, wraps[i] + 100);
        assert_int_equal(receive(), 200 * LENGTH);
        expect(98, -1, 0, 4);
        expect(102, 0, wraps[i] + 2, wraps[i] + 100);
        assert_int_equal(LOST, 4);
    }
}

static void long_gaps_are_filled_up_to_the_limit(void **state) {
    (void)state;
    for (int trial = 0; trial < 9; trial++) {
        const int lanes = begin_kind(trial % 3), gap = trial < 6 ? 800 : 3000;
        const int after = trial < 3 ? 2 : 100; /* one packet alone cannot prove a gap */
        add_run(0, 0, 100);
        add_run(0, 100 + gap, 100 + gap + after);
        const int filled = trial < 6 ? gap : 0;
        assert_int_equal(receive(), (100 + filled + after) * LENGTH);
        expect(100, -1, 0, filled);
        expect(100 + filled, 0, 100 + gap, 100 + gap + after);
        assert_int_equal(LOST, filled * lanes);
        assert_int_equal(COUNTS->restarts, !filled);
    }
}

static void a_long_gap_may_follow_the_first_packet(void **state) {
    (void)state;
    for (int kind = 0; kind < 3; kind++) {
        const int lanes = begin_kind(kind);
        add_run(0, 0, 1);
        add_run(0, 501, 600);
        assert_int_equal(receive(), 600 * LENGTH);
        expect(0, 0, 0, 1);
        expect(501, 0, 501, 600);
        assert_int_equal(LOST, 500 * lanes);
    }
}

static void packets_that_come_too_late_stay_lost(void **state) {
    (void)state;
    for (int kind = 0; kind < 3; kind++) {
        const int lanes = begin_kind(kind);
        add_run(0, 0, 10);
        add_run(0, 15, 200);
        add_run(0, 10, 15);
        assert_int_equal(receive(), 200 * LENGTH);
        expect(10, -1, 0, 5);
        assert_int_equal(LOST, 5 * lanes);
        assert_int_equal(COUNTS->late, 5 * lanes);
    }
}

static void another_sender_does_not_take_over(void **state) {
    (void)state;
    for (int kind = 0; kind < 3; kind++) {
        const int lanes = begin_kind(kind);
        add((sent){.number = 77777777, .run = 1});
        for (int number = 0; number < 200; number++) {
            add_run(0, number, number + 1);
            if (number >= 70 && number < 190)
                add_run(1, 1000000 + 5 * number, 1000000 + 5 * number + 5);
        }
        add((sent){.number = 99999999, .run = 1});
        assert_int_equal(receive(), 200 * LENGTH);
        expect(0, 0, 0, 200);
        assert_int_equal(COUNTS->wild, 600 * lanes + 2);
    }
}

static void jumps_cannot_make_endless_zeros(void **state) {
    (void)state;
    for (int trial = 0; trial < 6; trial++) {
        begin_kind(trial % 3);
        for (int64_t jump = 0; jump < (trial < 3 ? 10 : 700); jump++)
            add_run(0, jump * (trial < 3 ? 800 : 60), trial < 3 ? jump * 800 + 70 : jump * 60 + 1);
        const int64_t zeros = receive() * world.form.channels - world.count * LENGTH;
        assert_in_range(zeros, 1,
                        MAX_GAP_BYTES / 4 + 16 * world.form.channels * world.count * LENGTH);
    }
}

static void a_silent_channel_is_zeros(void **state) {
    (void)state;
    begin_kind(2);
    add_run(0, 0, 10);
    for (int number = 10; number < 1000; number++)
        for (int lane = 0; lane < LANES; lane++)
            if (lane != 1 || number >= 900)
                add((sent){.number = number, .lane = lane});
    assert_int_equal(receive(), 1000 * LENGTH);
    expect_lane(0, 2, 0, 0, 1000);
    expect_lane(10 * LENGTH, 1, -1, 10, 900);
    expect(900, 0, 900, 1000);
    assert_int_equal(LOST, 890);
}

static void frames_stay_whole_across_a_join_and_a_restart(void **state) {
    (void)state;
    begin_kind(0);
    add_run(0, 3, 14);
    add_run(1, 0, 9);
    world.form.flat = false;
    world.form.channels = world.form.receivers = 2;
    world.form.columns = 15;
    world.form.frame_rows = 3; /* of 90 samples */
    assert_int_equal(receive(), 15);
    for (int at = 0; at < 450; at++) {
        const uint32_t sent_value = at < 270 ? sample_of(0, 0, 90 + at) : sample_of(1, 0, at - 270);
        const bool padding = at >= 190 && at < 270;
        assert_int_equal(world.samples[at], padding ? 0 : sent_value);
        assert_true(world.lost[at] == (at >= 180 && at < 270));
    }
    assert_int_equal(COUNTS->skipped_units, 4 * 30);
    assert_int_equal(world.restart_at, 9 * 15);
    assert_int_equal(LOST, 0);
}

static void marks_that_overflow_still_cover_every_loss(void **state) {
    (void)state;
    static chl_marks marks;
    static chl_mark dealt[CHL_MAX_MARKS];
    const int64_t count = 3 * CHL_MAX_MARKS;
    for (int64_t i = 0; i < count; i++)
        chl_marks_add(&marks,
                      (chl_mark){CHL_MARK_LOST, (int32_t)(i % 2), 10 * (i * 7 % count) + 5, 2});
    chl_frame frame = {.marks = dealt};
    chl_marks_deal(&marks, 10 * count, &frame);
    for (int64_t i = 0; i < count; i++) {
        const int64_t first = 10 * (i * 7 % count) + 5;
        bool covered = false;
        for (const chl_mark *mark = dealt; mark < dealt + frame.mark_count; mark++)
            covered |= (mark->channel < 0 || mark->channel == i % 2) && mark->first <= first &&
                       mark->first + mark->count >= first + 2;
        assert_true(covered);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_network_costs_only_what_it_lost),
        cmocka_unit_test(a_restart_follows_on_whatever_the_lengths),
        cmocka_unit_test(a_joined_stream_may_restart),
        cmocka_unit_test(overtaken_first_packets_are_kept),
        cmocka_unit_test(a_shuffled_stream_is_put_in_order),
        cmocka_unit_test(a_cards_first_packets_may_be_lost),
        cmocka_unit_test(short_restarts_are_told_from_duplicates),
        cmocka_unit_test(a_lone_packet_ahead_does_not_lengthen_the_stream),
        cmocka_unit_test(counters_wrap),
        cmocka_unit_test(long_gaps_are_filled_up_to_the_limit),
        cmocka_unit_test(a_long_gap_may_follow_the_first_packet),
        cmocka_unit_test(packets_that_come_too_late_stay_lost),
        cmocka_unit_test(another_sender_does_not_take_over),
        cmocka_unit_test(jumps_cannot_make_endless_zeros),
        cmocka_unit_test(a_silent_channel_is_zeros),
        cmocka_unit_test(frames_stay_whole_across_a_join_and_a_restart),
        cmocka_unit_test(marks_that_overflow_still_cover_every_loss),
    };
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    chl_reassembler_close(world.reassembler);
    return failed;
}
