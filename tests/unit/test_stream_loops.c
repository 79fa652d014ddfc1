/* Loops through a source: when feedback arrives, what stages know of the time, and side branches.
 */
#include "check.h"

#include "chirpline/job.h"
#include "chirpline/stage.h"
#include "core/report.h"
#include "jobs/bench_stream.h"
#include "stream/basic.h"
#include "stream/wait.h"

#define PERIOD_S 0.01
#define WORK_S 0.001

static json_t *summary;

static struct {
    bool paced, until_heard;
    double vehicle_deadline_s, pilot_deadline_s, least_lead_s, least_latency_s, most_latency_s;
    int heard; /* frames that had the command of the one before */
} seen;

static chl_status run(const char *settings, const char *text) {
    char words[256];
    snprintf(words, sizeof words, "device=cpu %s", settings);
    chl_options *options = options_from(words);
    assert_ok(
        chl_options_set(options, "pipeline", scratch_file("p.yaml", text, strlen(text)), NULL));
    seen.least_lead_s = seen.least_latency_s = INFINITY;
    seen.most_latency_s = seen.heard = 0;
    char *json;
    const chl_status status = chl_job_run("run", options, NULL, &json, &last_error);
    json_decref(summary);
    summary = json ? json_loads(json, 0, NULL) : NULL;
    chl_job_free(json);
    chl_options_destroy(options);
    return status;
}

static float *value_of(const chl_frame *frame) {
    return frame->fields[CHL_FIELD_SAMPLES].data;
}

static chl_status plan_value(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                             chl_error *error) {
    (void)config, (void)in, (void)plan, (void)error;
    layout->out->fields[CHL_FIELD_SAMPLES] = chl_array_view(NULL, CHL_F32, 1, 1);
    layout->out->grid.time_step_s = PERIOD_S;
    return CHL_OK;
}

static chl_status move(void *state, chl_context *context, const chl_frame *in, const chl_frame *out,
                       const void *parameters, chl_error *error) {
    (void)state, (void)parameters, (void)error;
    seen.paced = chl_context_paced(context);
    seen.vehicle_deadline_s = chl_context_deadline_s(context);
    seen.least_lead_s = fmin(seen.least_lead_s, chl_context_now_s(context) - out->due_s);
    seen.heard += out->sequence && in->sequence == out->sequence - 1;
    *value_of(out) = 1 + *value_of(in) / 2;
    if (seen.paced)
        chl_sleep_until(chl_now_s() + WORK_S);
    if (seen.until_heard && seen.heard == 2)
        chl_context_stop(context);
    return CHL_OK;
}

static chl_status steer(void *state, chl_context *context, const chl_frame *in,
                        const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)parameters, (void)error;
    const double latency_s = chl_context_now_s(context) - in->due_s;
    seen.pilot_deadline_s = chl_context_deadline_s(context);
    seen.least_latency_s = fmin(seen.least_latency_s, latency_s);
    seen.most_latency_s = fmax(seen.most_latency_s, latency_s);
    *value_of(out) = *value_of(in);
    return CHL_OK;
}

static chl_status plan_live(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                            chl_error *error) {
    layout->live = true;
    CHL_TRY(plan_value(config, in, plan, layout, error));
    layout->out->grid.time_step_s = 1000; /* its clock is nothing like the run's */
    return CHL_OK;
}

static chl_status sense(void *state, chl_context *context, chl_frame *out, chl_error *error) {
    (void)state, (void)context, (void)error;
    *value_of(out) = 0;
    out->arrived_s = chl_now_s() - 0.25;
    return CHL_OK;
}

static const chl_operator operators[] = {
    {CHL_OPERATOR("vehicle"), .inputs = "command", .outputs = "out", .clocked = true,
     .plan = plan_value, .cpu = &(const chl_backend){chl_create_stateless, .execute = move}},
    {CHL_OPERATOR("pilot"), .inputs = "in", .outputs = "out", .plan = plan_value,
     .cpu = &(const chl_backend){chl_create_stateless, .execute = steer}},
    {CHL_OPERATOR("sensor"), .outputs = "out", .plan = plan_live,
     .cpu = &(const chl_backend){chl_create_stateless, .read = sense}}};

static const char loop[] = "deadline_s: 0.008\n"
                           "stages: {vehicle: , pilot: , digest: {no_deadline: true}}\n"
                           "links:\n"
                           "  - vehicle -> pilot -> digest\n"
                           "  - {from: pilot, to: vehicle, policy: feedback}\n";

static void a_paced_source_hears_of_its_last_frame(void **state) {
    (void)state;
    seen.until_heard = true;
    assert_ok(run("frames=1000", loop));
    seen.until_heard = false;
    assert_true(seen.paced && seen.heard >= 2);
    assert_true(seen.least_lead_s >= -1e-9);
    assert_true(seen.least_latency_s >= WORK_S - 1e-9);
    assert_true(seen.most_latency_s <= chl_number_at(summary, "stages/pilot/end_to_end_s/max"));
}

static void the_deadline_holds_where_the_loop_closes(void **state) {
    (void)state;
    assert_ok(run("frames=3 deadline_s=0.0005", loop));
    assert_near(chl_number_at(summary, "stages/pilot/deadline_misses"), 3, 0);
    assert_ok(run("frames=5 unpaced=true set=pilot.deadline_s=0.004", loop));
    assert_true(!seen.paced && seen.heard == 4 && seen.most_latency_s == 0);
    assert_true(seen.vehicle_deadline_s == 0.004 && seen.pilot_deadline_s == 0.008);
}

static void a_live_frame_knows_its_latency(void **state) {
    (void)state;
    assert_ok(run("frames=3", "stages: {sensor: , pilot: , digest: }"));
    assert_true(seen.least_latency_s >= 0.25 - 1e-9 && seen.pilot_deadline_s == 0);
    assert_true(seen.most_latency_s <= chl_number_at(summary, "latency_s/max"));
}

/* Either way round, each command is 3 times its own frame's value. */
static const char branch[] =
    "stages: {vehicle: , side: {type: scale, factor: 2}, add: , digest: }\n"
    "links:\n"
    "  - vehicle -> add -> digest\n"
    "  - vehicle -> side\n"
    "  - {from: side, to: add.b, policy: latest}\n"
    "  - {from: add, to: vehicle, policy: feedback}\n";
static const char loose[] =
    "stages:\n"
    "  vehicle:\n"
    "  clock: {type: generate, format: f32, rows: 1, columns: 1, period_s: 0.01}\n"
    "  add: {factor_a: 0, factor_b: 3}\n"
    "  digest:\n"
    "links:\n"
    "  - clock -> add -> digest\n"
    "  - {from: vehicle, to: add.b, policy: latest}\n"
    "  - {from: add, to: vehicle, policy: feedback}\n";
static const char plain[] = "stages: {vehicle: , scale: {factor: 3}, digest: }\n"
                            "links:\n"
                            "  - vehicle -> scale -> digest\n"
                            "  - {from: scale, to: vehicle, policy: feedback}\n";

static json_t *digest(void) {
    return json_object_get(json_object_get(json_object_get(summary, "results"), "digest"), "crc32");
}

static void latest_links_in_a_loop_are_repeatable(void **state) {
    (void)state;
    assert_ok(run("frames=60 unpaced=true", plain));
    json_t *expected = json_incref(digest());
    for (int i = 0; i < 16; i++) {
        char settings[128];
        snprintf(settings, sizeof settings,
                 "frames=60 unpaced=true threads=%d set=links.add.vehicle.exact=%s", 1 + i % 2,
                 i & 2 ? "true" : "false");
        assert_ok(run(settings, i & 4 ? loose : branch));
        require(json_equal(digest(), expected), "run %d differs", i);
    }
    json_decref(expected);
}

static void a_link_can_keep_its_producer_from_inheriting(void **state) {
    (void)state;
    static const char text[] = "recover_s: 100\n"
                               "stages:\n"
                               "  vehicle:\n"
                               "  side: {type: scale}\n"
                               "  add: {budget_s: 1e-9, criticality: high}\n"
                               "  digest: {criticality: high}\n"
                               "links:\n"
                               "  - vehicle -> add -> digest\n"
                               "  - vehicle -> side\n"
                               "  - {from: side, to: add.b, policy: latest, inherit: false}\n"
                               "  - {from: add, to: vehicle, policy: feedback}\n";
    assert_ok(run("frames=20 unpaced=true", text));
    assert_near(chl_number_at(summary, "stages/vehicle/criticality"), 1, 0);
    assert_near(chl_number_at(summary, "stages/digest/frames"), 20, 0);
    assert_near(chl_number_at(summary, "stages/side/shed_frames"), 18, 0); /* but for the ends */
    assert_ok(run("frames=20 unpaced=true set=links.side.add.inherit=true", text));
    assert_near(chl_number_at(summary, "stages/side/frames"), 20, 0);
    assert_refused(run("set=links.vehicle.side.inherit=false", text), "latest or feedback");
    assert_refused(run("set=links.side.add.policy=block", text), "latest or feedback");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_paced_source_hears_of_its_last_frame),
        cmocka_unit_test(the_deadline_holds_where_the_loop_closes),
        cmocka_unit_test(a_live_frame_knows_its_latency),
        cmocka_unit_test(latest_links_in_a_loop_are_repeatable),
        cmocka_unit_test(a_link_can_keep_its_producer_from_inheriting),
    };
    for (size_t i = 0; i < CHL_COUNT(operators); i++)
        if (chl_stage_register(&operators[i], NULL))
            return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(summary);
    return failures;
}
