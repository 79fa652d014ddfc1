/* Stages of a user's own, through the public interface: a mock acquisition card, a source that
 * listens to feedback, several outputs, and lists. */
#include "check.h"

#include "chirpline/job.h"
#include "chirpline/stage.h"
#include "core/memory.h"
#include "core/report.h"
#include "jobs/bench_stream.h"
#include "stream/basic.h"

#include <pthread.h>

static json_t *summary;

static chl_status run(const char *text) {
    chl_options *options = options_from("device=cpu");
    assert_ok(
        chl_options_set(options, "pipeline", scratch_file("p.yaml", text, strlen(text)), NULL));
    char *json;
    const chl_status status = chl_job_run("run", options, NULL, &json, &last_error);
    json_decref(summary);
    summary = json ? json_loads(json, 0, NULL) : NULL;
    chl_job_free(json);
    chl_options_destroy(options);
    return status;
}

/* The card's engine fills whichever buffers it owns, in the order in which it got them back. */
enum { BUFFERS = 4, VALUES = 64, CAPTURES = 300 };

static struct {
    float memory[BUFFERS][VALUES];
    pthread_t engine;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int queue[CAPTURES + BUFFERS], returned, filled, taken;
    bool closing;
    int wrong_buffer; /* given in place of the third, unless it is 0 */
    int in_place;     /* frames that a sink found whole in the card's own memory */
} card = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void *run_engine(void *unused) {
    pthread_mutex_lock(&card.lock);
    while (card.filled < CAPTURES && !card.closing) {
        if (card.filled == card.returned) {
            pthread_cond_wait(&card.changed, &card.lock);
            continue;
        }
        for (int i = 0; i < VALUES; i++)
            card.memory[card.queue[card.filled]][i] = (float)card.filled;
        card.filled++;
        pthread_cond_broadcast(&card.changed);
    }
    pthread_mutex_unlock(&card.lock);
    return unused;
}

static chl_status plan_card(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                            chl_error *error) {
    (void)config, (void)in, (void)plan, (void)error;
    layout->out->fields[CHL_FIELD_SAMPLES] = chl_array_view(NULL, CHL_F32, 4, VALUES / 4);
    layout->live = true;
    layout->lent_buffers = BUFFERS;
    return CHL_OK;
}

static chl_status open_card(const void *plan, chl_context *context, void **state,
                            chl_error *error) {
    (void)plan, (void)context, (void)error;
    for (card.returned = 0; card.returned < BUFFERS; card.returned++)
        card.queue[card.returned] = BUFFERS - 1 - card.returned;
    card.filled = card.taken = card.in_place = card.closing = 0;
    *state = &card;
    return pthread_create(&card.engine, NULL, run_engine, NULL) ? CHL_FAILED : CHL_OK;
}

static void *lend(void *state, int buffer) {
    (void)state;
    return card.memory[buffer];
}

static chl_status await_capture(void *state, chl_context *context, chl_frame *out,
                                chl_error *error) {
    (void)state, (void)context, (void)error;
    pthread_mutex_lock(&card.lock);
    while (card.taken == card.filled)
        pthread_cond_wait(&card.changed, &card.lock);
    out->buffer = card.taken == 2 && card.wrong_buffer ? card.wrong_buffer : card.queue[card.taken];
    out->end = ++card.taken == CAPTURES;
    pthread_mutex_unlock(&card.lock);
    return CHL_OK;
}

static void take_back(void *state, int buffer) {
    (void)state;
    pthread_mutex_lock(&card.lock);
    card.queue[card.returned++] = buffer;
    pthread_cond_broadcast(&card.changed);
    pthread_mutex_unlock(&card.lock);
}

static void close_card(void *state) {
    (void)state;
    pthread_mutex_lock(&card.lock);
    card.closing = true;
    pthread_cond_broadcast(&card.changed);
    pthread_mutex_unlock(&card.lock);
    pthread_join(card.engine, NULL);
}

static const chl_operator card_operator = {
    CHL_OPERATOR("card"), .outputs = "out", .blocking = true, .plan = plan_card,
    .cpu = &(const chl_backend){open_card, .read = await_capture, .lend = lend,
                                .take_back = take_back, .destroy = close_card}};

static chl_status plan_nothing(const void *config, const chl_port *in, void *plan,
                               chl_layout *layout, chl_error *error) {
    (void)config, (void)in, (void)plan, (void)layout, (void)error;
    return CHL_OK;
}

static chl_status inspect(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)context, (void)out, (void)parameters, (void)error;
    const float *values = in->fields[CHL_FIELD_SAMPLES].data;
    const bool whole = values == card.memory[in->buffer] && values[0] == (float)in->sequence &&
                       values[VALUES - 1] == values[0];
    pthread_mutex_lock(&card.lock);
    card.in_place += whole;
    pthread_mutex_unlock(&card.lock);
    return CHL_OK;
}

static const chl_operator inspect_operator = {
    CHL_OPERATOR("inspect"), .inputs = "in", .plan = plan_nothing,
    .cpu = &(const chl_backend){chl_create_stateless, .execute = inspect}};

static const char two_readers[] = "stages: {card: , a: {type: inspect}, b: {type: inspect}}\n"
                                  "links: [card -> a, card -> b]\n";

static void a_card_lends_its_buffers(void **state) {
    (void)state;
    assert_ok(run(two_readers));
    assert_int_equal(card.in_place, 2 * CAPTURES);
    assert_int_equal(card.returned, BUFFERS + CAPTURES);
    assert_refused(run("batch: 2\nstages: {card: , inspect: }"), "batch must be 1");
    card.wrong_buffer = BUFFERS;
    assert_int_equal(run(two_readers), CHL_FAILED);
    assert_string_equal(last_error.message, "card: it gave buffer 4, which it does not have");
}

/* A plant whose level rises by what is fed back, plus one. Its second output lists that many items,
 * with room for three. */
static chl_status plan_plant(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                             chl_error *error) {
    (void)config, (void)in, (void)plan, (void)error;
    layout->out[0].fields[CHL_FIELD_SAMPLES] = chl_array_view(NULL, CHL_F32, 1, 1);
    layout->out[0].grid.time_step_s = 0.5;
    layout->out[1].fields[CHL_FIELD_SAMPLES] = (chl_array){NULL, CHL_F64, 1, 3, 2, 0};
    layout->out[1].fields[CHL_FIELD_COUNT] = chl_array_view(NULL, CHL_I32, 1, 1);
    return CHL_OK;
}

static float level;

static chl_status step_plant(void *state, chl_context *context, const chl_frame *in,
                             const chl_frame *out, const void *parameters, chl_error *error) {
    (void)state, (void)parameters, (void)error;
    level += 1 + *(const float *)in->fields[CHL_FIELD_SAMPLES].data;
    *(float *)out[0].fields[CHL_FIELD_SAMPLES].data = level;
    *(int32_t *)out[1].fields[CHL_FIELD_COUNT].data = (int32_t)level;
    if (out->sequence == 4) {
        chl_context_warn(context, "that is enough");
        chl_context_stop(context);
    }
    return CHL_OK;
}

static void report_level(void *state, chl_results *results) {
    (void)state;
    chl_results_number(results, "level", level);
    chl_results_number(results, "unknown", NAN);
}

static const chl_operator plant_operator = {
    CHL_OPERATOR("plant"),
    .inputs = "command",
    .outputs = "level|items",
    .clocked = true,
    .plan = plan_plant,
    .cpu = &(const chl_backend){chl_create_stateless, step_plant, .report = report_level}};

static void a_source_can_be_in_a_loop(void **state) {
    (void)state;
    assert_ok(run("unpaced: true\n"
                  "stages: {plant: , scale: , digest: }\n"
                  "links:\n"
                  "  - plant.level -> scale\n"
                  "  - plant.items -> digest\n"
                  "  - {from: scale, to: plant, policy: feedback}\n"));
    assert_near(chl_number_at(summary, "results/plant/level"), 31, 0); /* 1, 3, 7, 15, 31 */
    assert_near(chl_number_at(summary, "results/digest/last_time_s"), 2, 0);
    assert_near(chl_number_at(summary, "stages/plant/overflowed_items"), 4 + 12 + 28, 0);
    assert_null(
        json_object_get(json_object_get(json_object_get(summary, "results"), "plant"), "unknown"));
    assert_string_equal(json_string_value(json_array_get(json_object_get(summary, "warnings"), 0)),
                        "plant: that is enough");
}

static void unusable_descriptors_are_refused(void **state) {
    (void)state;
    static chl_operator op;
    op = inspect_operator;
    assert_refused(chl_stage_register(&op, &last_error), "already a stage called inspect");
    op.name = "in spect";
    assert_refused(chl_stage_register(&op, &last_error), "expected a name");
    op.inputs = "a|b|c|d|e";
    assert_refused(chl_stage_register(&op, &last_error), "over 4 inputs");
    op.plan = NULL;
    assert_refused(chl_stage_register(&op, &last_error), "it needs plan");
    op.abi++;
    assert_refused(chl_stage_register(&op, &last_error), "interface version 2");
    op = inspect_operator;
    op.name = "empty";
    op.outputs = "out";
    assert_ok(chl_stage_register(&op, &last_error));
    assert_refused(run("stages: {generate: , empty: , discard: }"), "gives an output no samples");
}

static void any_allocation_of_a_pipeline_may_fail(void **state) {
    (void)state;
    static const char text[] = "deadline_s: 1\nunpaced: true\ntrace: /dev/null\n"
                               "groups: {fast: {workers: 2}}\n"
                               "stages:\n"
                               "  generate: {frames: 3, columns: 4}\n"
                               "  reframe: {rows: 5, group: fast}\n"
                               "  digest:\n";
    chl_options *options = options_from("device=cpu set=reframe.rows=7");
    assert_ok(
        chl_options_set(options, "pipeline", scratch_file("a.yaml", text, strlen(text)), NULL));
    long allowed = 0;
    for (bool failed = true; failed; allowed++) {
        chl_alloc_fail_after(allowed);
        const chl_status status = chl_job_run("run", options, NULL, NULL, &last_error);
        failed = chl_alloc_fail_after(-1) < 0;
        /* The last few only copy text into the summary. */
        require(status == CHL_OK || (status == CHL_FAILED && strstr(last_error.message, "memory")),
                "allocation %ld: %s", allowed, last_error.message);
    }
    assert_true(allowed > 50);
    chl_options_destroy(options);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_card_lends_its_buffers),
        cmocka_unit_test(a_source_can_be_in_a_loop),
        cmocka_unit_test(unusable_descriptors_are_refused),
        cmocka_unit_test(any_allocation_of_a_pipeline_may_fail),
    };
    if (chl_stage_register(&card_operator, NULL) || chl_stage_register(&inspect_operator, NULL) ||
        chl_stage_register(&plant_operator, NULL))
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    json_decref(summary);
    return failures;
}
