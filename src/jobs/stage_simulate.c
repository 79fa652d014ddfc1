#include "jobs/stage_simulate.h"

#include "core/memory.h"
#include "jobs/board.h"
#include "jobs/simulate_review.h"
#include "jobs/simulate_truth.h"

/* The mean accuracy at which a scene could fall under 40 dB. */
#define WARNED_ACCURACY_DB 43

/* Short enough to seem immediate, and long enough that handing frames on costs nothing. */
#define USUAL_FRAME_S 0.025

const chl_option chl_simulator_options[] = {
    {"scene", CHL_OPTION_PATH, offsetof(chl_simulator, path),
     "the scene file: a radar, and what it sees", "SCENE", .required = true},
    {0},
};

chl_status chl_simulator_read(const chl_options *options, chl_report *report, chl_simulator *self,
                              chl_error *error) {
    CHL_TRY(chl_table_bind(chl_simulator_options, options, self, error));
    CHL_TRY(chl_table_bind(chl_simulate_options, options, &self->config, error));
    self->config.scene = &self->file.scene;
    return chl_scene_file_read(self->path, options, report, &self->file, error);
}

/* The description needs what planning chooses, and the port needs the description. */
static chl_status try_plan(chl_simulator *self, chl_error *error) {
    chl_simulate_summary *plan = chl_alloc(1, chl_simulate_operator.plan_bytes, error);
    if (!plan)
        return CHL_FAILED;
    chl_layout layout = {0};
    const chl_status status = chl_simulate_operator.plan(&self->config, NULL, plan, &layout, error);
    self->chosen = *plan;
    self->frame = layout.out->fields[CHL_FIELD_SAMPLES];
    chl_free(plan);
    return status;
}

/* It names no file, so that a recording can be moved. */
static chl_status describe(chl_simulator *self, chl_error *error) {
    const chl_scene *scene = &self->file.scene;
    const chl_simulate_summary *chosen = &self->chosen;
    const bool fft = chosen->method == CHL_METHOD_FFT;
    json_t *simulation = json_pack(
        "{s:s, s:o*, s:o*, s:I, s:I, s:I, s:o*, s:o*, s:f, s:i}", "method", fft ? "fft" : "direct",
        "oversampling", fft ? json_integer(chosen->oversampling) : NULL, "accuracy_db",
        fft ? json_real(chosen->accuracy_db) : NULL, "seed", (json_int_t)scene->seed, "targets",
        (json_int_t)scene->target_count, "scatterers", (json_int_t)chosen->scatterers, "adc_bits",
        scene->adc_bits ? json_integer(scene->adc_bits) : NULL, "full_scale_uv",
        json_real(scene->full_scale_uv), "noise_rms_uv",
        sqrt(scene->noise_w * CHL_SQUARED_UV_PER_W), "tables_version", CHL_TABLES_VERSION);
    self->config.description = self->description =
        json_pack("{s:f, s:O, s:o}", "uv_per_count", chosen->uv_per_count, "radar",
                  self->file.radar_keys, "simulation", simulation);
    return self->description ? CHL_OK : chl_fail(error, CHL_FAILED, "cannot describe the echoes");
}

chl_status chl_simulator_describe(chl_simulator *self, chl_error *error) {
    CHL_TRY(try_plan(self, error));
    return describe(self, error);
}

chl_status chl_simulator_review(chl_simulator *self, chl_report *report, chl_error *error) {
    const chl_status status = chl_scene_review(&self->file.scene, report, &self->clips, error);
    if (status != CHL_OK) {
        chl_error_prefix(error, "%.400s", self->path);
        return status;
    }
    CHL_TRY(chl_simulator_describe(self, error));
    if (!self->config.oversampling && self->chosen.accuracy_db < WARNED_ACCURACY_DB)
        chl_warn(report,
                 "--method fft reaches only about %.0f dB for this pulse, at the most oversampling "
                 "that fits, %ld; direct is exact",
                 self->chosen.accuracy_db, (long)self->chosen.oversampling);
    return CHL_OK;
}

chl_status chl_simulator_review_live(chl_simulator *self, chl_report *report, chl_error *error) {
    const chl_radar *radar = &self->file.scene.radar;
    if (!self->config.block_pulses && !chl_radar_is_imaging(radar))
        self->config.block_pulses = radar->loops;
    CHL_TRY(chl_simulator_review(self, report, error));
    if (!self->config.block_pulses)
        self->config.block_pulses = self->frame.rows =
            chl_clamp(llround(USUAL_FRAME_S * radar->prf_hz), 1, self->frame.rows);
    return CHL_OK;
}

void chl_simulator_close(chl_simulator *self) {
    json_decref(self->description);
    chl_scene_file_close(&self->file);
}

static chl_status open_stage(const chl_options *options, chl_report *report, void *config,
                             chl_error *error) {
    CHL_TRY(chl_simulator_read(options, report, config, error));
    return chl_simulator_review_live(config, report, error);
}

static const chl_options *inputs(const void *config) {
    return ((const chl_simulator *)config)->file.inputs;
}

static void close_stage(void *config) {
    chl_simulator_close(config);
}

static const chl_option *const tables[] = {chl_simulator_options, chl_scene_options,
                                           chl_board_options, chl_simulate_options, NULL};

const chl_stage_type chl_simulate_stage = {.op = &chl_simulate_operator,
                                           .tables = tables,
                                           .config_bytes = sizeof(chl_simulator),
                                           .open = open_stage,
                                           .close = close_stage,
                                           .inputs = inputs};
