/* A source that plays lists of scatterers from a file of doubles. Each list is its count, followed
 * by `room` items. */
#include <chirpline/lists.h>
#include <chirpline/stage.h>

#include <stdio.h>

typedef struct config {
    const char *input;
    int64_t lists, room;
    double first_s, step_s;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, input, PATH), "the file", .required = true},
    {CHL_OPTION(config, lists, INTEGER), "how many it has", .required = true},
    {CHL_OPTION(config, room, INTEGER), "the items of each", .required = true},
    {CHL_OPTION(config, first_s, REAL), "the time of the first", .fallback = "0"},
    {CHL_OPTION(config, step_s, REAL), "from one to the next", .fallback = "0"},
    {0},
};

static chl_status plan(const void *configured, const chl_port *in, void *planned,
                       chl_layout *layout, chl_error *error) {
    (void)in, (void)error;
    const config *self = configured;
    *(config *)planned = *self;
    layout->out[0] =
        (chl_port){.fields = {[CHL_FIELD_SAMPLES] = {NULL, CHL_F64, 1, self->room,
                                                     sizeof(chl_scatterer) / sizeof(double), 0},
                              [CHL_FIELD_COUNT] = {NULL, CHL_I32, 1, 1, 1, 0}},
                   .length = self->lists,
                   .grid = {.first_time_s = self->first_s, .time_step_s = self->step_s},
                   .content = CHL_CONTENT_SCATTERERS,
                   .columns = CHL_SCATTERER_COLUMNS};
    return CHL_OK;
}

static chl_status outcome(bool good, chl_error *error) {
    if (!good)
        snprintf(error->message, sizeof error->message, "cannot read the lists");
    return good ? CHL_OK : CHL_FAILED;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    *state = fopen(((const config *)planned)->input, "rb");
    return outcome(*state, error);
}

static chl_status read_list(void *state, chl_context *context, chl_frame *out, chl_error *error) {
    (void)context;
    const size_t room = (size_t)out->fields[CHL_FIELD_SAMPLES].channels;
    double count = 0;
    const bool whole = fread(&count, sizeof count, 1, state) == 1 &&
                       fread(chl_list_items(out, 0), sizeof(chl_scatterer), room, state) == room;
    *chl_list_found(out, 0) = (int32_t)count;
    return outcome(whole, error);
}

static void destroy(void *state) {
    fclose(state);
}

static const chl_backend cpu = {.create = create, .read = read_list, .destroy = destroy};

static const chl_operator scatterers_operator = {
    CHL_OPERATOR("scatterers"),
    .summary = "play lists of scatterers",
    .outputs = "out",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(config),
    .plan = plan,
    .cpu = &cpu,
};

const chl_operator *const *chirpline_stages(void) {
    static const chl_operator *const stages[] = {&scatterers_operator, NULL};
    return stages;
}
