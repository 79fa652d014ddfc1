/* A driver for the example's world that looks at nothing, and follows a script. */
#include "../../examples/drive/records.h"

typedef struct script {
    double steer_rad, acceleration_m_per_s2, latency_s;
    int64_t coast_from, brake_from, silent_from;
} script;

static const chl_option options[] = {
    {CHL_OPTION(script, steer_rad, REAL), "throughout", .fallback = "0"},
    {CHL_OPTION(script, acceleration_m_per_s2, REAL), "at first", .fallback = "2"},
    {CHL_OPTION(script, latency_s, REAL), "what its commands say of themselves", .fallback = "0"},
    {CHL_OPTION(script, coast_from, INTEGER), "a frame", .fallback = "30"},
    {CHL_OPTION(script, brake_from, INTEGER), "a frame", .fallback = "1000000"},
    {CHL_OPTION(script, silent_from, INTEGER), "a frame", .fallback = "1000000"},
    {0},
};

static chl_status plan(const void *config, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    (void)error;
    *(script *)planned = *(const script *)config;
    const int64_t numbers = sizeof(drive_command) / sizeof(double);
    *layout->out = (chl_port){.fields = {[CHL_FIELD_SAMPLES] = {NULL, CHL_F64, 1, 1, numbers, 0},
                                         [CHL_FIELD_COUNT] = {NULL, CHL_I32, 1, 1, 1, 0}},
                              .length = in->length,
                              .grid = in->grid,
                              .columns = COMMAND_COLUMNS};
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context, (void)error;
    *state = (void *)planned;
    return CHL_OK;
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)parameters, (void)error;
    const script *self = state;
    const double wanted = in->sequence < self->coast_from ? self->acceleration_m_per_s2 : 0;
    *(drive_command *)chl_list_items(out, 0) =
        (drive_command){.steer_rad = self->steer_rad,
                        .acceleration_m_per_s2 = in->sequence < self->brake_from ? wanted : -100,
                        .latency_s = self->latency_s};
    *chl_list_found(out, 0) = in->sequence < self->silent_from;
    return CHL_OK;
}

static const chl_operator script_operator = {
    CHL_OPERATOR("script"),
    .inputs = "in",
    .outputs = "command",
    .options = options,
    .config_bytes = sizeof(script),
    .plan_bytes = sizeof(script),
    .plan = plan,
    .cpu = &(const chl_backend){.create = create, .execute = execute},
};

const chl_operator *const *chirpline_stages(void) {
    static const chl_operator *const stages[] = {&script_operator, NULL};
    return stages;
}
