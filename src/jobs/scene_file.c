/* The top level of a scene file: the radar, the scene's size, power, noise and the converter. */
#include "jobs/scene_file.h"

#include "core/memory.h"
#include "core/text.h"
#include "jobs/board.h"
#include "jobs/radar_pulse.h"
#include "jobs/scene_parts.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (64 * CHL_MIB)
#define MAX_PULSES 1e12
#define BOLTZMANN_J_PER_K 1.380649e-23
#define REFERENCE_K 290.0 /* the temperature at which noise figures are defined */

_Static_assert(CHL_MAX_ELEMENTS <= CHL_MAX_CHANNELS, "the simulator takes any radar's channels");

enum { MOTION_OFF, MOTION_AUTO, MOTION_ON };

typedef struct scene_keys {
    const char *pulses;
    int64_t frames, samples, seed;
    double duration_s, power_w, loss_db, noise_figure_db, noise_temperature_k;
    int ramp_motion;
} scene_keys;

const chl_option chl_scene_options[] = {
    {CHL_OPTION(scene_keys, pulses, TEXT),
     "how many pulses, or endless; for FMCW, loops, and by default one frame of them", "N"},
    {CHL_OPTION(scene_keys, frames, INTEGER), "how many frames, instead of pulses", .min = 1,
     .max = MAX_PULSES},
    {CHL_OPTION(scene_keys, duration_s, REAL), "how long, instead of pulses", "s", .min = 1e-9,
     .max = CHL_MAX_TIME_S},
    {CHL_OPTION(scene_keys, samples, INTEGER),
     "complex samples in each pulse; for FMCW and steps, by default the radar's", .min = 1,
     .max = CHL_MAX_SAMPLES},
    {CHL_OPTION(scene_keys, seed, INTEGER), "chooses the noise, clutter and fluctuations",
     .fallback = "0", .min = 0, .max = 0x1p53},
    {CHL_OPTION(scene_keys, power_w, REAL), "the transmitter's peak power", "W", .fallback = "1",
     .min = 1e-15, .max = 1e12},
    {CHL_OPTION(scene_keys, loss_db, REAL), "all losses of the echoes together", "dB",
     .fallback = "0", .min = 0, .max = 200},
    {CHL_OPTION(scene_keys, noise_figure_db, REAL),
     "the receiver's noise figure; without it or a temperature, there is no noise", "dB", .min = 0,
     .max = 200},
    {CHL_OPTION(scene_keys, noise_temperature_k, REAL),
     "the system's noise temperature, instead of a noise figure", "K", .min = 0, .max = 1e20},
    {CHL_OPTION(scene_keys, ramp_motion, CHOICE),
     "whether ranges change within an FMCW ramp; auto is on for triangles, and for one channel on "
     "a moving platform",
     .choices = "off|auto|on", .alone = "on", .fallback = "auto"},
    {0},
};

static const chl_option section_options[] = {
    {CHL_NESTED(radar), "the keys of a radar file, or the path of one or of a TI configuration"},
    {CHL_NESTED(targets), "a list of points"},
    {CHL_NESTED(people), "a list of jointed people, and what they do"},
    {CHL_NESTED(surfaces), "a list of rectangles of ground"},
    {CHL_NESTED(interferers), "a list of other radars"},
    {CHL_NESTED(platform), "the radar's path"},
    {CHL_NESTED(antenna), "the radar's beam"},
    {CHL_NESTED(receiver_platform), "the path of a bistatic receiver"},
    {CHL_NESTED(receiver_antenna), "the beam of the receiver, if it has its own"},
    {CHL_NESTED(adc), "quantisation and clipping"},
    {0},
};

typedef struct adc_keys {
    int64_t bits;
    double full_scale_uv;
} adc_keys;

static const chl_option adc_options[] = {
    {CHL_OPTION(adc_keys, bits, INTEGER), "of I and of Q; without it, samples are floats", .min = 2,
     .max = 16},
    {CHL_OPTION(adc_keys, full_scale_uv, REAL_OR_AUTO), "where I and Q clip; auto fits the scene",
     "uV", .min = 1e-20, .max = 1e20},
    {0},
};

/* Keys that say the same thing in different ways. */
static const char *const alternatives[][4] = {{"pulses", "frames", "duration_s"},
                                              {"noise_figure_db", "noise_temperature_k"}};

typedef struct reader {
    const chl_node *root;
    chl_options *settings; /* the plain keys, after the flags */
    scene_keys keys;
    chl_design design;
    chl_scene_file *file;
    bool sensor; /* see chl_scene_file_read_sensor */
} reader;

/* `*chosen` stays NULL if `options` has none of `keys`. */
static chl_status choose(const chl_options *options, const char *const *keys, const char **chosen,
                         chl_error *error) {
    for (*chosen = NULL; *keys; keys++) {
        if (!chl_options_find(options, *keys))
            continue;
        if (*chosen)
            return chl_options_refuse(options, *keys, error, "give this or %s, not both", *chosen);
        *chosen = *keys;
    }
    return CHL_OK;
}

/* A flag replaces the file's key, and that key's alternatives too. */
static chl_status apply_flags(chl_options *settings, const chl_options *flags, chl_error *error) {
    for (size_t i = 0; i < CHL_COUNT(alternatives); i++) {
        const char *chosen;
        CHL_TRY(choose(flags, alternatives[i], &chosen, error));
        for (const char *const *key = alternatives[i]; chosen && *key; key++)
            chl_options_unset(settings, *key);
        CHL_TRY(choose(settings, alternatives[i], &chosen, error));
    }
    return chl_options_merge(settings, flags, error);
}

static chl_status read_plain_keys(reader *self, const chl_options *flags, chl_error *error) {
    static const chl_option *const tables[] = {chl_scene_options, chl_board_scene_options,
                                               section_options, NULL};
    const bool has_radar = chl_node_given(self->root, "radar");
    for (const chl_node *entry = self->root->first; entry; entry = entry->next)
        if (!chl_tables_find(tables, entry->key) && chl_tables_find(chl_design_tables, entry->key))
            return chl_node_refuse(entry, NULL, error, "%s",
                                   has_radar ? "belongs under radar:"
                                             : "is a radar's key; a scene has those under radar:, "
                                               "and `chirpline init scene` writes one");
    CHL_TRY(chl_options_create(&self->settings, error));
    CHL_TRY(chl_node_options(self->root, tables, self->settings, error));
    if (!has_radar)
        return chl_node_refuse(self->root, NULL, error, "radar is missing: %s",
                               section_options[0].help);
    CHL_TRY(apply_flags(self->settings, flags, error));
    return chl_table_bind(chl_scene_options, self->settings, &self->keys, error);
}

static chl_status load_radar_file(const reader *self, const char *path, chl_report *report,
                                  chl_error *error) {
    chl_options *options = self->file->radar_options;
    bool is_ti;
    CHL_TRY(chl_ti_detect(path, &is_ti, error));
    if (!is_ti)
        return chl_options_load(options, path, error);
    return chl_ti_read(path, chl_options_find(self->settings, "board"), report, options,
                       &self->file->wire, error);
}

/* `place` gets the file, or the line, that holds the radar. */
static chl_status load_radar(const reader *self, chl_report *report, chl_error *place,
                             chl_error *error) {
    const chl_node *node = chl_node_find(self->root, "radar");
    chl_options *options = self->file->radar_options;
    if (node->kind != CHL_NODE_TEXT) {
        chl_error_set(place, "%s:%d: radar", node->file, node->line);
        return chl_node_options(node, chl_design_tables, options, error);
    }
    CHL_TRY(chl_options_set_from(options, node->key, node->text, node->file, node->line, error));
    chl_error_set(place, "%s", options->first->path);
    const chl_status status = load_radar_file(self, options->first->path, report, error);
    if (status != CHL_OK) {
        chl_error_prefix(error, "%s:%d: radar", node->file, node->line);
        return status;
    }
    if (!strcmp(options->first->value, node->text))
        chl_options_unset(options, node->key);
    return chl_tables_check(chl_design_tables, options, error);
}

static chl_status read_radar(reader *self, chl_report *report, chl_error *error) {
    chl_scene *scene = &self->file->scene;
    CHL_TRY(chl_options_create(&self->file->radar_options, error));
    chl_options *options = self->file->radar_options;
    chl_error place;
    CHL_TRY(load_radar(self, report, &place, error));
    const chl_setting *waveform = chl_options_find(options, "waveform");
    const chl_setting *samples = chl_options_find(self->settings, "samples");
    if (samples && waveform &&
        (chl_text_same_name(waveform->value, "fmcw") ||
         chl_text_same_name(waveform->value, "stepped")))
        CHL_TRY(chl_options_set_from(options, "samples", samples->value, samples->file,
                                     samples->line, error));
    CHL_TRY(chl_board_apply(self->settings, place.message, report, options, error));
    CHL_TRY(chl_design_read(options, place.message, &self->design, &scene->pulse, error));
    scene->pulse_length = self->design.code_length;
    chl_radar *radar = &self->design.radar;
    if (radar->pulse_gain_db)
        chl_warn(report, "%s: pulse_gain_db is ignored: simulated pulses all have the same gain",
                 place.message);
    radar->pulse_gain_db = NULL;
    scene->radar = *radar;
    if (!(scene->transmitters_m =
              chl_alloc((size_t)radar->transmitters, sizeof(chl_vector), error)) ||
        !(scene->receivers_m = chl_alloc((size_t)radar->receivers, sizeof(chl_vector), error)))
        return CHL_FAILED;
    chl_radar_place_elements(radar, scene->transmitters_m, scene->receivers_m);
    return CHL_OK;
}

/* The pulses that leave before `duration_s` has passed; for FMCW or with pauses, the frames that
 * start. */
static double pulses_within(const chl_radar *radar, double duration_s) {
    if (radar->waveform != CHL_WAVEFORM_FMCW && isnan(radar->frame_period_s))
        return ceil(duration_s * radar->prf_hz / CHL_ROUNDING_SLACK);
    const double frame_s = fmax(radar->frame_period_s, (double)radar->loops / radar->prf_hz);
    return ceil(duration_s / frame_s / CHL_ROUNDING_SLACK) * (double)radar->loops;
}

static chl_status count_pulses(const reader *self, chl_scene *scene, chl_error *error) {
    const scene_keys *keys = &self->keys;
    const char *key = keys->pulses ? "pulses" : keys->frames ? "frames" : "duration_s";
    double pulses = (double)scene->radar.loops;
    if (keys->pulses) {
        if (chl_text_same_name(keys->pulses, "endless"))
            return CHL_OK;
        if (!chl_text_to_real(keys->pulses, &pulses) || pulses < 1 || pulses != floor(pulses))
            return chl_options_refuse(self->settings, key, error,
                                      "expected a whole number from 1, or endless, found \"%.80s\"",
                                      keys->pulses);
    } else if (keys->frames) {
        pulses *= (double)keys->frames;
    } else if (!isnan(keys->duration_s)) {
        pulses = pulses_within(&scene->radar, keys->duration_s);
    } else if (scene->radar.waveform != CHL_WAVEFORM_FMCW) {
        return chl_node_refuse(self->root, NULL, error,
                               "pulses is missing: a count or endless, or frames or duration_s");
    }
    if (pulses > MAX_PULSES)
        return chl_options_refuse(self->settings, key, error,
                                  "%g pulses are over the limit of %g; use pulses: endless", pulses,
                                  MAX_PULSES);
    scene->pulses = (int64_t)pulses;
    return CHL_OK;
}

static chl_status count_samples(const reader *self, chl_scene *scene, chl_error *error) {
    const chl_radar *radar = &scene->radar;
    scene->samples = self->keys.samples ? self->keys.samples : radar->samples;
    if (!scene->samples)
        return chl_node_refuse(self->root, NULL, error,
                               "samples is missing: how many to take of each pulse");
    const double window_s = (double)scene->samples / radar->sample_rate_hz;
    if (window_s * radar->prf_hz > CHL_ROUNDING_SLACK)
        return chl_options_refuse(self->settings, "samples", error,
                                  "%" PRId64 " samples at %g Hz take %g s, longer than the pulse "
                                  "period, 1 / prf_hz = %g s",
                                  scene->samples, radar->sample_rate_hz, window_s,
                                  1 / radar->prf_hz);
    return CHL_OK;
}

static chl_status read_levels(const reader *self, chl_scene *scene, chl_error *error) {
    const scene_keys *keys = &self->keys;
    scene->power_w = keys->power_w * pow(10, -keys->loss_db / 10);
    const double temperature_k = isnan(keys->noise_figure_db)
                                     ? keys->noise_temperature_k
                                     : REFERENCE_K * pow(10, keys->noise_figure_db / 10);
    if (!isnan(temperature_k))
        scene->noise_w = BOLTZMANN_J_PER_K * temperature_k * scene->radar.sample_rate_hz;
    const chl_node *section = chl_node_given(self->root, "adc");
    adc_keys adc;
    CHL_TRY(chl_node_bind(section, adc_options, &adc, NULL, error));
    if (self->sensor && adc.bits && isnan(adc.full_scale_uv))
        return chl_node_refuse(
            section, NULL, error,
            "expected a number for full_scale_uv, since there is no scene to fit");
    scene->adc_bits = (int)adc.bits;
    scene->full_scale_uv = adc.full_scale_uv;
    return CHL_OK;
}

/* By default it is there for the radars that are built to use it, or that make images. */
static chl_status choose_motion(const reader *self, chl_scene *scene, chl_error *error) {
    const chl_radar *radar = &scene->radar;
    const bool possible = radar->waveform == CHL_WAVEFORM_FMCW && !radar->stop_and_go;
    const bool usual = radar->sweep == CHL_SWEEP_TRIANGLE ||
                       (radar->transmitters * radar->receivers == 1 && radar->speed_m_per_s > 0);
    if (self->keys.ramp_motion == MOTION_ON && !possible)
        return chl_options_refuse(self->settings, "ramp_motion", error,
                                  "it needs an fmcw radar without stop_and_go");
    scene->ramp_motion = self->keys.ramp_motion == MOTION_ON ||
                         (self->keys.ramp_motion == MOTION_AUTO && possible && usual);
    return CHL_OK;
}

static chl_status read_scene(reader *self, const chl_options *flags, chl_report *report,
                             chl_error *error) {
    chl_scene *scene = &self->file->scene;
    CHL_TRY(read_plain_keys(self, flags, error));
    CHL_TRY(read_radar(self, report, error));
    CHL_TRY(self->sensor ? chl_scene_check_sensor(self->root, &scene->radar, error)
                         : count_pulses(self, scene, error));
    CHL_TRY(count_samples(self, scene, error));
    scene->seed = (uint64_t)self->keys.seed;
    CHL_TRY(read_levels(self, scene, error));
    CHL_TRY(chl_scene_read_platforms(self->root, report, scene, error));
    CHL_TRY(chl_design_check_frames(self->file->radar_options, &scene->radar, error));
    CHL_TRY(choose_motion(self, scene, error));
    CHL_TRY(chl_scene_read_targets(self->root, scene, error));
    CHL_TRY(chl_scene_read_interferers(self->root, scene, error));
    CHL_TRY(chl_scene_read_surfaces(self->root, report, scene, error));
    self->design.radar = scene->radar;
    self->file->radar_keys = json_object();
    return chl_design_carry(&self->design, scene->pulse, self->file->radar_keys, error);
}

static chl_status note_input(chl_scene_file *file, const chl_node *section, const char *key,
                             chl_error *error) {
    const chl_node *node = chl_node_given(section, key);
    if (!node || node->kind != CHL_NODE_TEXT)
        return CHL_OK;
    return chl_options_set_from(file->inputs, node->text, node->text, node->file, node->line,
                                error);
}

static chl_status note_inputs(chl_scene_file *file, const chl_node *root, chl_error *error) {
    CHL_TRY(chl_options_create(&file->inputs, error));
    CHL_TRY(note_input(file, root, "radar", error));
    CHL_TRY(note_input(file, root, "board", error));
    CHL_TRY(note_input(file, root, "calibration", error));
    CHL_TRY(note_input(file, chl_node_find(root, "platform"), "trajectory", error));
    CHL_TRY(note_input(file, chl_node_find(root, "receiver_platform"), "trajectory", error));
    const chl_node *surfaces = chl_node_find(root, "surfaces");
    for (const chl_node *surface = surfaces ? surfaces->first : NULL; surface;
         surface = surface->next)
        CHL_TRY(note_input(file, surface, "image", error));
    const chl_setting *waveform = chl_options_find(file->radar_options, "waveform_file");
    return waveform ? chl_options_set(file->inputs, waveform->name, waveform->path, error) : CHL_OK;
}

static chl_status read_file(const char *path, bool sensor, const chl_options *flags,
                            chl_report *report, chl_scene_file *file, chl_error *error) {
    *file = (chl_scene_file){0};
    chl_yaml yaml;
    reader self = {.root = &yaml.root, .file = file, .sensor = sensor};
    chl_status status = chl_yaml_read(path, MAX_FILE_BYTES, &yaml, error);
    if (status == CHL_OK)
        status = read_scene(&self, flags, report, error);
    if (status == CHL_OK)
        status = note_inputs(file, &yaml.root, error);
    chl_options_destroy(self.settings);
    chl_yaml_close(&yaml);
    return status;
}

chl_status chl_scene_file_read(const char *path, const chl_options *flags, chl_report *report,
                               chl_scene_file *file, chl_error *error) {
    return read_file(path, false, flags, report, file, error);
}

chl_status chl_scene_file_read_sensor(const char *path, const chl_options *flags,
                                      chl_report *report, chl_scene_file *file, chl_error *error) {
    return read_file(path, true, flags, report, file, error);
}

chl_status chl_scene_file_detect(const char *path, bool *is_scene, chl_error *error) {
    struct stat facts;
    *is_scene = false;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode))
        return CHL_OK;
    chl_yaml yaml;
    const chl_status status = chl_yaml_read(path, MAX_FILE_BYTES, &yaml, error);
    *is_scene = chl_node_find(&yaml.root, "radar");
    chl_yaml_close(&yaml);
    /* Any other bad file gets the message of the radar file's reader, and its limits. */
    return *is_scene || status == CHL_FAILED ? status : CHL_OK;
}

void chl_scene_file_close(chl_scene_file *file) {
    chl_scene *scene = &file->scene;
    for (int64_t i = 0; i < scene->surface_count; i++)
        chl_free(scene->surfaces[i].reflectivity);
    void *const owned[] = {scene->pulse,
                           scene->transmitters_m,
                           scene->receivers_m,
                           scene->platform.fixes,
                           scene->platform.trajectory.states,
                           scene->platform.wobbles,
                           scene->receiver_platform.fixes,
                           scene->receiver_platform.trajectory.states,
                           scene->receiver_platform.wobbles,
                           scene->targets,
                           scene->people,
                           scene->legs,
                           scene->surfaces,
                           scene->interferers};
    for (size_t i = 0; i < CHL_COUNT(owned); i++)
        chl_free(owned[i]);
    json_decref(file->radar_keys);
    chl_options_destroy(file->radar_options);
    chl_options_destroy(file->inputs);
    *file = (chl_scene_file){0};
}
