/* The monitors of lists, on tracks and sightings whose motion is known. */
#include "check.h"

#include "core/memory.h"
#include "core/table.h"
#include "detect/spectrum.h"
#include "device/context.h"
#include "monitor/stages.h"

#define STEP_S 0.05
enum { ROOM = 64, FRAMES = 60, FAULT = 20, NEVER = -1 };

static chl_track tracks[ROOM];
static chl_sighting sightings[ROOM];
static int32_t counts[2];
static chl_frame in[2];
static chl_layout layout;
static uint64_t seed;

/* Fills the lists of one frame. */
typedef void scene(int frame);

static chl_port list_of(chl_content content, size_t item_bytes, void *items, int port) {
    chl_port made = {.fields[0].rows = 1, .grid.time_step_s = STEP_S, .period_s = STEP_S};
    chl_port_make_list(&made, content, NULL, ROOM, item_bytes);
    memcpy(in[port].fields, made.fields, sizeof made.fields);
    in[port].fields[CHL_FIELD_SAMPLES].data = items;
    in[port].fields[CHL_FIELD_COUNT].data = &counts[port];
    return made;
}

/* The frame of the first alarm, which must then hold. */
static int first_alarm(const chl_operator *op, const char *words, scene *fill, int every) {
    const chl_port ports[] = {list_of(CHL_CONTENT_TRACKS, sizeof *tracks, tracks, 0),
                              list_of(CHL_CONTENT_SIGHTINGS, sizeof *sightings, sightings, 1)};
    void *config = chl_alloc(1, op->config_bytes, NULL), *plan = chl_alloc(1, op->plan_bytes, NULL);
    chl_options *options = options_from(words);
    chl_context context = {0};
    void *state;
    layout = (chl_layout){0};
    assert_ok(chl_table_bind(op->options, options, config, &last_error));
    assert_ok(op->plan(config, ports, plan, &layout, &last_error));
    assert_ok(op->cpu->create(plan, &context, &state, &last_error));
    chl_verdict verdict;
    int32_t one;
    chl_frame out = {0};
    memcpy(out.fields, layout.out->fields, sizeof out.fields);
    out.fields[CHL_FIELD_SAMPLES].data = &verdict;
    out.fields[CHL_FIELD_COUNT].data = &one;
    int first = NEVER;
    seed = 1;
    for (int frame = 0; frame < FRAMES; frame += every) {
        for (int port = 0; port < 2; port++) {
            counts[port] = 0;
            in[port].skipped = 0;
            in[port].time_s = STEP_S * (double)(in[port].sequence = frame);
        }
        fill(frame);
        assert_ok(op->cpu->execute(state, &context, in, &out, NULL, &last_error));
        first = first == NEVER && verdict.alarm ? frame : first;
        assert_true(one == 1 && verdict.alarm == (first != NEVER));
    }
    op->cpu->destroy(state);
    chl_options_destroy(options);
    chl_free(plan);
    chl_free(config);
    return first;
}

static chl_track *add_track(int number, double x_m, double y_m, double vx, double vy) {
    const double range_m = hypot(x_m, y_m);
    tracks[counts[0]] = (chl_track){number,
                                    x_m,
                                    y_m,
                                    NAN,
                                    vx,
                                    vy,
                                    NAN,
                                    range_m,
                                    (x_m * vx + y_m * vy) / range_m,
                                    atan2(y_m, x_m) * 180 / M_PI,
                                    0.1,
                                    20,
                                    .hits = 100};
    return &tracks[counts[0]++];
}

static double since_s(int frame) {
    return fmax(frame - FAULT, 0) * STEP_S;
}

/* Noisy cars that brake at 1 g, listed in an order that changes. */
static void traffic(int frame) {
    const double t = frame * STEP_S;
    for (int i = 0; i < 40; i++) {
        const int car = (i + frame) % 40;
        add_track(car + 1, 20 + 40 * t - 5 * t * t + 0.3 * random_signed(&seed), 4.0 * car,
                  40 - 10 * t + random_signed(&seed), random_signed(&seed));
    }
}

static void too_fast(int frame) {
    if (frame >= FAULT)
        add_track(1, 50 + 120 * since_s(frame), 0, 120, 0);
}

static void rocket(int frame) {
    add_track(1, 50 + 24 * pow(since_s(frame), 2), 0, 48 * since_s(frame), 0);
}

static void swerve(int frame) {
    add_track(1, 5000, 24 * pow(since_s(frame), 2), 0, 48 * since_s(frame));
}

static void jump(int frame) {
    add_track(1, 500, frame < FAULT ? 0 : 4, 0, 0);
}

static void outlier(int frame) {
    add_track(1, 500, frame == FAULT ? 4 : 0, 0, 0);
}

static void false_doppler(int frame) {
    chl_track *track = add_track(1, 50, 0, 0, 0);
    track->velocity_m_per_s = frame > FAULT ? 5 : 0;
}

static void false_doppler_without_angles(int frame) {
    false_doppler(frame);
    tracks->x_m = tracks->y_m = tracks->vx_m_per_s = tracks->vy_m_per_s = tracks->azimuth_deg = NAN;
}

/* Each is wild for its first 7 detections. */
static void births(int frame) {
    const int hits = frame % 15 + 1;
    add_track(1 + frame / 15, hits < 8 ? 60 + hits : 50, 0, hits < 8 ? 200 : 0, 0)->hits = hits;
}

/* Two pass within 1 m at 15 m/s each, and leave under each other's numbers. */
static void swap(int frame) {
    const double gone_m = 15 * (frame - FAULT) * STEP_S;
    add_track(frame <= FAULT ? 1 : 2, 50 + gone_m, 0, 15, 0);
    add_track(frame <= FAULT ? 2 : 1, 50 - gone_m, 1, -15, 0);
}

/* Some track fails in every frame, but none in two running. */
static void stray_failures(int frame) {
    for (int i = 0; i < 8; i++)
        add_track(i + 1, 500, 20 * i + (frame % 8 == i && frame ? 4 : 0), 0, 0);
}

/* It stands still before and after, and has driven 10 m in the 4 s that were lost. */
static void long_loss(int frame) {
    in->skipped = frame == FAULT ? 80 : 0;
    in->time_s += frame < FAULT ? 0 : 4;
    add_track(1, frame < FAULT ? 50 : 60, 0, 0, 0);
}

static void jump_after_unknowns(int frame) {
    jump(frame);
    if (frame == 5)
        tracks->vx_m_per_s = tracks->vy_m_per_s = tracks->velocity_m_per_s = NAN;
}

static int physics(const char *words, scene *fill) {
    return first_alarm(&chl_physics_operator, words, fill, 1);
}

static void test_possible_motion_gives_no_alarm(void **state) {
    (void)state;
    scene *const scenes[] = {traffic, outlier, births, swap, stray_failures};
    for (size_t i = 0; i < CHL_COUNT(scenes); i++)
        for (int every = 1; every <= 3; every += 2)
            assert_int_equal(first_alarm(&chl_physics_operator, "", scenes[i], every), NEVER);
    assert_int_equal(physics("", long_loss), NEVER);
    assert_int_not_equal(physics("apart_m=0", swap), NEVER);
    assert_int_not_equal(physics("min_hits=0", births), NEVER);
    assert_int_equal(physics("min_snr_db=21", rocket), NEVER);
    assert_int_equal(physics("confirm=1", outlier), FAULT);
}

static void test_impossible_motion_is_found_in_the_declared_time(void **state) {
    (void)state;
    assert_int_equal(physics("", too_fast), FAULT + 2);
    assert_int_equal(physics("", jump), FAULT + 2);
    assert_int_equal(physics("", jump_after_unknowns), FAULT + 2);
    /* 48 (1 - exp(-t / 0.5)) passes 30 at 0.49 s. */
    assert_int_equal(physics("", rocket), FAULT + 10 + 2);
    assert_int_equal(physics("across_factor=2", rocket), FAULT + 10 + 2);
    assert_int_equal(physics("", swerve), FAULT + 10 + 2);
    assert_int_equal(physics("across_factor=2", swerve), NEVER);
    scene *const scenes[] = {too_fast, jump, rocket, false_doppler, false_doppler_without_angles};
    for (size_t i = 0; i < CHL_COUNT(scenes); i++)
        for (int every = 1; every <= 7; every += 3) {
            const int found = first_alarm(&chl_physics_operator, "min_hits=0", scenes[i], every);
            assert_in_range(found, FAULT,
                            FAULT + layout.monitor.checks * every +
                                lround(layout.monitor.lag_s / STEP_S));
        }
    assert_int_equal(layout.monitor.max_every, 10);
}

static chl_sighting *add_sighting(double x_m, double y_m) {
    sightings[counts[1]] = (chl_sighting){x_m, y_m, 1.8, 1, .confidence = 0.9};
    return &sightings[counts[1]++];
}

/* The camera's range is 4 m off, which its error explains. */
static void radar_goes_blind(int frame) {
    add_sighting(34, 2);
    add_sighting(20, 15);                  /* to the side of the field */
    add_sighting(60, 0);                   /* beyond it */
    add_sighting(10, 0)->confidence = 0.5; /* doubtful */
    add_track(2, 34, -3, 0, 0)->snr_db = 5;
    if (frame < FAULT)
        add_track(1, 30, 2, 0, 0);
}

static void camera_goes_blind(int frame) {
    add_track(1, 30, 2, 0, 0);
    add_track(2, 30, -8, 0, 0)->snr_db = 5;
    if (frame < FAULT)
        add_sighting(30, 2)->confidence = 0.3;
}

static void far_track_without_doppler(int frame) {
    (void)frame;
    add_track(1, 45, 0, 0, 0)->velocity_m_per_s = NAN;
    add_sighting(10, 0);
}

static void hidden_by_a_van(int frame) {
    (void)frame;
    add_track(1, 5, 0.8, 0, 0);
    add_sighting(30, 0);
}

/* One point stands for two things at the same range, until the other has moved on. */
static void masked_by_a_post(int frame) {
    add_track(1, frame < FAULT ? 24 : 12, 18, 0, 0);
    add_sighting(30, 0);
}

/* Its last sightings stay on the link, while a fast car goes on. */
static void network_is_shed(int frame) {
    const int seen = frame < 5 ? frame : 5;
    in[1].time_s = seen * STEP_S;
    add_sighting(45 - 40 * seen * STEP_S, 0);
    add_track(1, 45 - 40 * frame * STEP_S, 0, -40, 0);
}

static void camera_never_starts(int frame) {
    camera_goes_blind(frame + FAULT);
    in[1].sequence = -1;
}

static void test_sensors_must_agree_in_their_shared_field(void **state) {
    (void)state;
    const chl_operator *op = &chl_agreement_operator;
    const char *both = "both_ways=true min_snr_db=10";
    assert_int_equal(first_alarm(op, "", radar_goes_blind, 1), FAULT + 9);
    assert_int_equal(first_alarm(op, "confirm=4", radar_goes_blind, 3), 21 + 3 * 3);
    assert_int_equal(first_alarm(op, "", camera_goes_blind, 1), NEVER);
    assert_int_equal(first_alarm(op, both, camera_goes_blind, 1), FAULT + 9);
    assert_int_equal(first_alarm(op, "confirm=1 both_ways=true", network_is_shed, 1), NEVER);
    assert_int_equal(first_alarm(op, "", hidden_by_a_van, 1), NEVER);
    assert_int_equal(first_alarm(op, "shadow_m=0.5", hidden_by_a_van, 1), 9);
    assert_int_equal(first_alarm(op, "", masked_by_a_post, 1), 9);
    assert_int_equal(first_alarm(op, "mask_m=0.5", masked_by_a_post, 1), FAULT + 9);
    assert_int_equal(first_alarm(op, "", far_track_without_doppler, 1), 9);
    assert_int_equal(first_alarm(op, both, camera_never_starts, 1), NEVER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_possible_motion_gives_no_alarm),
        cmocka_unit_test(test_impossible_motion_is_found_in_the_declared_time),
        cmocka_unit_test(test_sensors_must_agree_in_their_shared_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
