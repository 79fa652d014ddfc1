/* The echoes stage: the operator, and the scene file that gives its radar. */
#include "jobs/stage_simulate.h"
#include "sim/echoes.h"

typedef struct keys {
    const char *scene;
    int64_t seed;
} keys;

static const chl_option options_table[] = {
    {CHL_OPTION(keys, scene, PATH),
     "a scene file with nothing in it to see: a radar, and its antenna, power, noise and converter",
     "SCENE", .required = true},
    {CHL_OPTION(keys, seed, INTEGER), "chooses the noise, instead of the scene's", .min = 0,
     .max = 0x1p53},
    {0},
};

static chl_status open_stage(const chl_options *options, chl_report *report, void *config,
                             chl_error *error) {
    chl_simulator *self = config;
    keys given;
    CHL_TRY(chl_table_bind(options_table, options, &given, error));
    CHL_TRY(chl_scene_file_read_sensor(given.scene, options, report, &self->file, error));
    self->config = (chl_simulate_config){.method = CHL_METHOD_DIRECT,
                                         .block_pulses = self->file.scene.radar.loops,
                                         .scene = &self->file.scene};
    return chl_simulator_describe(self, error);
}

static const chl_options *inputs(const void *config) {
    return ((const chl_simulator *)config)->file.inputs;
}

static void close_stage(void *config) {
    chl_simulator_close(config);
}

static const chl_option *const tables[] = {options_table, NULL};

const chl_stage_type chl_echoes_stage = {.op = &chl_echoes_operator,
                                         .tables = tables,
                                         .config_bytes = sizeof(chl_simulator),
                                         .open = open_stage,
                                         .close = close_stage,
                                         .inputs = inputs};
