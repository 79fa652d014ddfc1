/* Seeded random loops through a source, on the CPU and the mock GPU. However they are paused,
 * stopped or shed, they end; and unpaced or with `exact`, every command reaches the next frame. */
#include "check.h"
#include "drawing.h"
#include "mock_gpu.h"

#include "stream/control.h"

enum { FRAMES = 12, EVENT_FRAME = 5 };
enum { NOTHING, STOP, PAUSE, PAUSE_THEN_STOP, FAIL, EVENTS };

static rig *in_hand;
static int event;
static atomic_int looks; /* that the run has taken at its observer since the event; -1 before */

static chl_status plan_vehicle(const void *config, const chl_port *in, void *plan,
                               chl_layout *layout, chl_error *error) {
    (void)config, (void)in, (void)plan, (void)error;
    layout->out->fields[CHL_FIELD_SAMPLES] = chl_array_view(NULL, CHL_F32, 1, 1);
    layout->out->grid.time_step_s = 2e-4;
    return CHL_OK;
}

static chl_status move(void *state, chl_context *context, const chl_frame *in, const chl_frame *out,
                       const void *parameters, chl_error *error) {
    (void)state, (void)context, (void)parameters, (void)error;
    *(float *)out->fields->data = 1 + *(const float *)in->fields->data;
    return CHL_OK;
}

static const chl_backend vehicle_cpu = {chl_create_stateless, .execute = move};

static chl_status launch(void *state, chl_context *context, const chl_frame *in,
                         const chl_frame *out, const void *parameters, chl_error *error) {
    (void)error;
    return mock_launch(&vehicle_cpu, state, context, in, 1, out, 1, parameters);
}

static chl_status find_mock(const chl_backend **backend, chl_error *error) {
    static const chl_backend mock = {chl_create_stateless, .execute = launch};
    (void)error;
    *backend = &mock;
    return CHL_OK;
}

static const chl_operator vehicle_operator = {CHL_OPERATOR("vehicle"), CHL_FILTER_PORTS,
                                              .clocked = true,         .plan = plan_vehicle,
                                              .cpu = &vehicle_cpu,     .cuda = find_mock};

static chl_status act(chl_context *context, const chl_frame *in, chl_error *error) {
    (void)context;
    if (in->sequence != EVENT_FRAME)
        return CHL_OK;
    if (event == PAUSE || event == PAUSE_THEN_STOP)
        chl_executor_pause(in_hand->executor, true);
    looks = 0;
    return event == FAIL ? chl_fail(error, CHL_FAILED, "as planned") : CHL_OK;
}

/* A paused source keeps asking, so this is also where a pause ends. */
static int is_stopping(void *user) {
    (void)user;
    if (looks < 0 || (event != STOP && looks++ < 2))
        return false;
    if (event == PAUSE)
        chl_executor_pause(in_hand->executor, false);
    return event == STOP || event == PAUSE_THEN_STOP;
}

/* vehicle -> pilot -> hook -> sink, and vehicle -> side, whose latest frame the pilot takes. The
 * pilot or the hook feeds back. Returns that link. */
static chl_edge *draw_loop(drawing *dice, kept *seen, bool shed) {
    rig *self = in_hand = rig_start(1 + pick(dice, 2));
    const int vehicle = rig_stage(self, &vehicle_operator, "", pick(dice, 2));
    const int side = rig_stage(self, &rig_scale, "factor=2", pick(dice, 2));
    const int pilot =
        rig_stage(self, &rig_add, shed ? "factor_b=0" : "factor_a=0 factor_b=0.5", pick(dice, 2));
    const int hook = rig_hooked(self, act), sink = rig_keep(self, seen);
    rig_link(self, vehicle, pilot, 0, CHL_BLOCK, 1 + pick(dice, 3));
    rig_link(self, vehicle, side, 0, pick(dice, 2) ? CHL_BLOCK : CHL_DROP, 2 + pick(dice, 2));
    rig_link(self, side, pilot, 1, CHL_LATEST, 1 + pick(dice, 3))->detached = shed;
    rig_link(self, pilot, hook, 0, CHL_BLOCK, 1 + pick(dice, 3));
    rig_link(self, hook, sink, 0, CHL_BLOCK, 1 + pick(dice, 3));
    self->stages[sink].criticality = 1;
    self->stages[hook].budget_s = shed ? 1e-9 : 0;
    self->graph.frames = FRAMES;
    self->observer.stopping = is_stopping;
    self->settings = (chl_run_settings){.paced = pick(dice, 2), .recover_s = 1e6};
    return rig_link(self, pick(dice, 2) ? pilot : hook, vehicle, 0, CHL_FEEDBACK,
                    1 + pick(dice, 3));
}

static void try_loop(int seed) {
    static drawing dice;
    static kept seen;
    dice.seed = (uint64_t)seed;
    event = seed % EVENTS;
    looks = -1;
    const bool shed = pick(&dice, 2), exact = pick(&dice, 2);
    draw_loop(&dice, &seen, shed)->exact = exact;
    const chl_status status = rig_run(in_hand);
    require(event == FAIL ? status == CHL_FAILED && strstr(last_error.message, "as planned")
                          : status == CHL_OK,
            "seed %d: %s", seed, last_error.message);
    if (event == FAIL)
        return;
    check_balance(in_hand);
    require(seen.count > EVENT_FRAME && seen.frames[seen.count - 1].end &&
                (seen.count == FRAMES || event == STOP || event == PAUSE_THEN_STOP),
            "seed %d: %d frames", seed, seen.count);
    for (int i = 0; i < seen.count && (!in_hand->settings.paced || (exact && shed)); i++)
        require(seen.values[i] == (float)(i + 1), "seed %d: frame %d has %g", seed, i,
                (double)seen.values[i]);
}

static void random_loops_close_and_end(void **state) {
    (void)state;
    for (int seed = 1; seed <= (int)graph_count(60); seed++)
        try_loop(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_loops_close_and_end)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
