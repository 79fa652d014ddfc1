/* Every stage, by name: the built-in ones, and those that users have registered. */
#include "jobs/stage_type.h"

#include "core/module.h"
#include "core/text.h"
#include "detect/angles.h"
#include "detect/blank.h"
#include "detect/cfar.h"
#include "detect/cluster.h"
#include "detect/track.h"
#include "jobs/pipeline.h"
#include "jobs/stage_plot.h"
#include "monitor/stages.h"
#include "stream/basic.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_REGISTERED = 256 };

extern const chl_stage_type chl_compress_stage, chl_send_stage, chl_focus_stage,
    chl_multilook_stage, chl_read_stage, chl_receive_stage, chl_record_stage, chl_simulate_stage,
    chl_table_stage, chl_points_stage, chl_pictures_stage, chl_ego_stage, chl_doppler_stage,
    chl_cube_stage, chl_spectrogram_stage, chl_write_stage, chl_navigate_stage, chl_upsample_stage,
    chl_backproject_stage, chl_ffbp_stage, chl_notch_stage, chl_mocomp_stage, chl_resample_stage,
    chl_geocode_stage, chl_infer_stage, chl_echoes_stage;

static const chl_stage_type *const built_in[] = {
    &chl_simulate_stage,
    &chl_echoes_stage,
    &chl_read_stage,
    &chl_receive_stage,
    &chl_pictures_stage,
    &chl_compress_stage,
    &chl_doppler_stage,
    &chl_cube_stage,
    &chl_spectrogram_stage,
    &(const chl_stage_type){.op = &chl_cfar_operator},
    &(const chl_stage_type){.op = &chl_blank_operator},
    &(const chl_stage_type){.op = &chl_interference_operator},
    &(const chl_stage_type){.op = &chl_angles_operator},
    &(const chl_stage_type){.op = &chl_cluster_operator},
    &(const chl_stage_type){.op = &chl_track_operator},
    &chl_ego_stage,
    &chl_points_stage,
    &chl_infer_stage,
    &(const chl_stage_type){.op = &chl_repeats_operator},
    &(const chl_stage_type){.op = &chl_contrast_operator},
    &(const chl_stage_type){.op = &chl_jamming_operator},
    &(const chl_stage_type){.op = &chl_physics_operator},
    &(const chl_stage_type){.op = &chl_agreement_operator},
    &(const chl_stage_type){.op = &chl_alarms_operator},
    &(const chl_stage_type){.op = &chl_spoil_operator},
    &chl_navigate_stage,
    &chl_notch_stage,
    &chl_mocomp_stage,
    &chl_resample_stage,
    &chl_focus_stage,
    &chl_upsample_stage,
    &chl_backproject_stage,
    &chl_ffbp_stage,
    &chl_multilook_stage,
    &chl_geocode_stage,
    &chl_write_stage,
    &chl_table_stage,
    &chl_plot_stage,
    &chl_plot_tracks_stage,
    &chl_plot_spectrogram_stage,
    &chl_record_stage,
    &chl_send_stage,
    &(const chl_stage_type){.op = &chl_generate_operator},
    &(const chl_stage_type){.op = &chl_scale_operator},
    &(const chl_stage_type){.op = &chl_add_operator},
    &(const chl_stage_type){.op = &chl_reframe_operator},
    &(const chl_stage_type){.op = &chl_delay_operator},
    &(const chl_stage_type){.op = &chl_digest_operator},
    &(const chl_stage_type){.op = &chl_discard_operator},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const chl_operator *registered[MAX_REGISTERED];

static bool stage_at(int index, chl_stage_type *type) {
    const int own = index - (int)CHL_COUNT(built_in);
    if (own >= MAX_REGISTERED)
        return false;
    *type = own < 0 ? *built_in[index] : (chl_stage_type){.op = registered[own]};
    return type->op;
}

bool chl_stage_at(int index, chl_stage_type *type) {
    pthread_mutex_lock(&lock);
    const bool found = stage_at(index, type);
    pthread_mutex_unlock(&lock);
    return found;
}

bool chl_stage_is_built_in(const chl_operator *op) {
    for (size_t i = 0; i < CHL_COUNT(built_in); i++)
        if (built_in[i]->op == op)
            return true;
    return false;
}

chl_status chl_stage_find(const char *name, chl_stage_type *type, chl_error *error) {
    chl_suggestion nearest = {.typed = name};
    for (int i = 0; chl_stage_at(i, type); i++) {
        if (chl_text_same_name(name, type->op->name))
            return CHL_OK;
        chl_suggestion_offer(&nearest, type->op->name);
    }
    if (nearest.best)
        return chl_fail(error, CHL_INVALID,
                        "no type of stage is called \"%.80s\"; did you mean %s?", name,
                        nearest.best);
    return chl_fail(error, CHL_INVALID,
                    "no type of stage is called \"%.80s\"; chirpline run --stages lists them",
                    name);
}

chl_status chl_check_name(const char *name, chl_error *error) {
    const size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    if (length && length <= CHL_MAX_NAME && !name[length])
        return CHL_OK;
    return chl_fail(error, CHL_INVALID,
                    "expected a name of 1 to %d letters, digits, _ and -, found \"%.80s\"",
                    CHL_MAX_NAME, name);
}

static chl_status check_names(const chl_operator *op, chl_error *error) {
    CHL_TRY(chl_check_name(op->name, error));
    for (int port = 0; port < chl_port_count(op->inputs); port++)
        CHL_TRY(chl_check_name(chl_port_name(op->inputs, port).text, error));
    for (int port = 0; port < chl_port_count(op->outputs); port++)
        CHL_TRY(chl_check_name(chl_port_name(op->outputs, port).text, error));
    for (const chl_option *option = op->options; option && option->name; option++) {
        if (chl_tables_find((const chl_option *const[]){chl_placement_options, NULL}, option->name))
            return chl_fail(error, CHL_INVALID, "%s has an option %s, which pipeline files keep",
                            op->name, option->name);
        if (option->offset >= op->config_bytes || !option->help)
            return chl_fail(error, CHL_INVALID,
                            "%s's option %.80s has no help, or lies outside its config_bytes",
                            op->name, option->name);
    }
    return CHL_OK;
}

static chl_status add(const chl_operator *op, chl_error *error) {
    chl_stage_type type;
    int index = 0;
    for (; stage_at(index, &type); index++)
        if (chl_text_same_name(type.op->name, op->name))
            return type.op == op ? CHL_OK
                                 : chl_fail(error, CHL_INVALID,
                                            "there is already a stage called %s", op->name);
    index -= (int)CHL_COUNT(built_in);
    if (index == MAX_REGISTERED)
        return chl_fail(error, CHL_INVALID, "at most %d stages can be registered", MAX_REGISTERED);
    registered[index] = op;
    return CHL_OK;
}

chl_status chl_stage_register(const chl_operator *op, chl_error *error) {
    if (!op)
        return chl_fail(error, CHL_INVALID, "chl_stage_register: the operator is NULL");
    CHL_TRY(chl_operator_check(op, error));
    CHL_TRY(check_names(op, error));
    pthread_mutex_lock(&lock);
    const chl_status status = add(op, error);
    pthread_mutex_unlock(&lock);
    return status;
}

chl_status chl_stage_load(const char *path, chl_error *error) {
    /* Without a slash, the loader would look in the system's folders instead. */
    char located[PATH_MAX + 2];
    snprintf(located, sizeof located, "%s%s", strchr(path, '/') ? "" : "./", path);
    void *library = dlopen(located, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return chl_fail(error, CHL_INVALID, "cannot load %s", dlerror());
    const chl_operator *const *(*list)(void);
    *(void **)&list = dlsym(library, "chirpline_stages");
    if (!list)
        return chl_fail(error, CHL_INVALID, "%.400s does not define chirpline_stages", path);
    for (const chl_operator *const *op = list(); op && *op; op++) {
        const chl_status status = chl_stage_register(*op, error);
        if (status != CHL_OK)
            chl_error_prefix(error, "%.400s", path);
        CHL_TRY(status);
    }
    return CHL_OK;
}

chl_status chl_stage_load_named(const char *name, const char *beside, chl_error *error) {
    char path[PATH_MAX];
    CHL_TRY(chl_library_find(name, beside, path, error));
    return chl_stage_load(path, error);
}
