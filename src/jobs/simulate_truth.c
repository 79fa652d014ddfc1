#include "jobs/simulate_truth.h"

#include "core/angle.h"
#include "core/numeric.h"
#include "sim/truth.h"

static const chl_csv_column target_columns[] = {
    {"frame", 0},
    {"time_s", 12},
    {"target", 0},
    {"range_m", 6},
    {"velocity_m_per_s", 6},
    {"azimuth_deg", 6},
    {"elevation_deg", 6},
    {"x_m", 6},
    {"y_m", 6},
    {"z_m", 6},
    {"snr_db", 3},
    {"sample_snr_db", 3},
    {"world_x_m", 6},
    {"world_y_m", 6},
    {"world_z_m", 6},
};

static const chl_csv_column navigation_columns[] = {
    {"time_s", 12},  {"x_m", 9},       {"y_m", 9},     {"z_m", 9},
    {"roll_deg", 9}, {"pitch_deg", 9}, {"yaw_deg", 9},
};

chl_status chl_truth_files_open(chl_truth_files *files, const chl_scene *scene,
                                const char *const paths[CHL_TABLES], chl_error *error) {
    files->scene = scene;
    for (int i = 0; i < CHL_TABLES; i++) {
        const bool targets = i == CHL_TABLE_TARGETS;
        if (paths[i])
            CHL_TRY(chl_csv_writer_open(
                &files->tables[i], paths[i], !scene->pulses,
                targets ? target_columns : navigation_columns,
                (int)(targets ? CHL_COUNT(target_columns) : CHL_COUNT(navigation_columns)), error));
    }
    return CHL_OK;
}

/* Halfway from the start of the first pulse or ramp to the start of the last. */
static double middle_s(const chl_radar *radar, int64_t first, int64_t count) {
    const double last_turn_s =
        radar->transmitters > 1 ? (double)(radar->transmitters - 1) * radar->chirp_period_s : 0;
    return (chl_pulse_time_s(radar, first) + chl_pulse_time_s(radar, first + count - 1) +
            last_turn_s) /
           2;
}

/* What the lines of one radar frame have in common. */
typedef struct instant {
    int64_t frame;
    double time_s, gain_db;
} instant;

/* For a frame of `count` pulses. */
static instant instant_of(const chl_scene *scene, int64_t frame, int64_t count) {
    const chl_radar *radar = &scene->radar;
    const double pulse_samples = radar->waveform == CHL_WAVEFORM_FMCW
                                     ? (double)scene->samples
                                     : radar->pulse_s * radar->sample_rate_hz;
    return (instant){frame, middle_s(radar, frame * radar->loops, count),
                     10 * log10(pulse_samples * (double)count)};
}

typedef struct line {
    bool exists;
    double values[CHL_COUNT(target_columns)];
} line;

_Static_assert(CHL_COUNT(target_columns) * CHL_CSV_NUMBER_BYTES <= CHL_TABLE_LINE_BYTES,
               "room for the longest line");

static line target_line(const chl_scene *scene, const instant *now, int64_t target) {
    const chl_glimpse seen = chl_sight_target(scene, target, now->time_s);
    const double snr_db = scene->noise_w > 0 ? 10 * log10(seen.power_w / scene->noise_w) : NAN;
    return (line){seen.exists,
                  {(double)now->frame, now->time_s, (double)target, seen.range_m,
                   seen.range_rate_m_per_s, chl_degrees(seen.azimuth), chl_degrees(seen.elevation),
                   seen.relative_m.x, seen.relative_m.y, seen.relative_m.z, snr_db + now->gain_db,
                   snr_db, seen.position_m.x, seen.position_m.y, seen.position_m.z}};
}

static line fix_line(const chl_scene *scene, chl_truth_table table, int64_t pulse) {
    const double time_s = chl_pulse_time_s(&scene->radar, pulse);
    const chl_fix fix = chl_platform_fix(table == CHL_TABLE_NAVIGATION ? &scene->platform
                                                                       : &scene->receiver_platform,
                                         time_s, false);
    return (line){true,
                  {time_s, fix.position_m.x, fix.position_m.y, fix.position_m.z,
                   chl_degrees(fix.roll), chl_degrees(fix.pitch), chl_degrees(fix.yaw)}};
}

int64_t chl_table_entries(const chl_scene *scene, chl_truth_table table) {
    return table == CHL_TABLE_TARGETS
               ? chl_ceil_div(scene->pulses, scene->radar.loops) * scene->target_count
               : scene->pulses;
}

size_t chl_table_text(const chl_scene *scene, chl_truth_table table, int64_t first, int64_t end,
                      char *text) {
    const int64_t loops = scene->radar.loops;
    instant now = {.frame = -1};
    char *at = text;
    for (int64_t entry = first; entry < end; entry++) {
        if (table != CHL_TABLE_TARGETS) {
            const line fix = fix_line(scene, table, entry);
            at = chl_csv_line(at, navigation_columns, CHL_COUNT(navigation_columns), fix.values);
            continue;
        }
        const int64_t frame = entry / scene->target_count;
        if (frame != now.frame)
            now = instant_of(scene, frame, chl_min(loops, scene->pulses - frame * loops));
        const line seen = target_line(scene, &now, entry % scene->target_count);
        if (seen.exists)
            at = chl_csv_line(at, target_columns, CHL_COUNT(target_columns), seen.values);
    }
    return (size_t)(at - text);
}

/* The next radar frame, which has `count` pulses. */
static chl_status write_frame(chl_truth_files *files, int64_t count, chl_error *error) {
    const instant now = instant_of(files->scene, files->frames++, count);
    for (int64_t target = 0; target < files->scene->target_count; target++) {
        const line seen = target_line(files->scene, &now, target);
        if (seen.exists)
            CHL_TRY(chl_csv_writer_add(&files->tables[CHL_TABLE_TARGETS], seen.values, error));
    }
    return CHL_OK;
}

static chl_status write_fixes(chl_truth_files *files, chl_truth_table table, int64_t count,
                              chl_error *error) {
    for (int64_t i = 0; files->tables[table].file.open && i < count; i++) {
        const line fix = fix_line(files->scene, table, files->pulses + i);
        CHL_TRY(chl_csv_writer_add(&files->tables[table], fix.values, error));
    }
    return CHL_OK;
}

static chl_status flush(chl_truth_files *files, chl_error *error) {
    for (int i = 0; i < CHL_TABLES; i++)
        if (files->tables[i].file.open)
            CHL_TRY(chl_csv_writer_flush(&files->tables[i], error));
    return CHL_OK;
}

chl_status chl_truth_files_advance(chl_truth_files *files, int64_t count, chl_error *error) {
    const chl_scene *scene = files->scene;
    CHL_TRY(write_fixes(files, CHL_TABLE_NAVIGATION, count, error));
    CHL_TRY(write_fixes(files, CHL_TABLE_RECEIVER_NAVIGATION, count, error));
    files->pulses += count;
    while (files->tables[CHL_TABLE_TARGETS].file.open &&
           files->frames < files->pulses / scene->radar.loops)
        CHL_TRY(write_frame(files, scene->radar.loops, error));
    return flush(files, error);
}

chl_status chl_truth_files_finish(chl_truth_files *files, chl_error *error) {
    const int64_t left = files->pulses % files->scene->radar.loops;
    if (left && files->tables[CHL_TABLE_TARGETS].file.open)
        CHL_TRY(write_frame(files, left, error));
    CHL_TRY(flush(files, error));
    for (int i = 0; i < CHL_TABLES; i++)
        if (files->tables[i].file.open)
            CHL_TRY(chl_atomic_file_finish(&files->tables[i].file, error));
    return CHL_OK;
}

chl_status chl_truth_files_commit(chl_truth_files *files, chl_error *error) {
    for (int i = 0; i < CHL_TABLES; i++)
        if (files->tables[i].file.open)
            CHL_TRY(chl_atomic_file_commit(&files->tables[i].file, NULL, error));
    return CHL_OK;
}

void chl_truth_files_close(chl_truth_files *files) {
    for (int i = 0; i < CHL_TABLES; i++)
        chl_atomic_file_close(&files->tables[i].file);
}
