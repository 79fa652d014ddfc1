/* The info job: what a file holds, what a radar can do, or which devices there are. */
#include "core/memory.h"
#include "core/text.h"
#include "device/device.h"
#include "io/reader.h"
#include "io/sidecar.h"
#include "jobs/radar_figures.h"
#include "jobs/radar_file.h"
#include "jobs/radar_pulse.h"
#include "jobs/registry.h"
#include "jobs/stream_radar.h"

#include <stdio.h>
#include <string.h>

#define READER_BYTES ((size_t)256 << 20)

typedef struct config {
    const char *input, *radar;
} config;

static const chl_option job_options[] = {
    {CHL_OPTION(config, input, PATH),
     "echoes, an image, or a radar or scene file (.yaml); without one, list the devices", "FILE"},
    {CHL_OPTION(config, radar, PATH), "a radar file, alone or for the echoes", "FILE"},
    {0},
};

static json_t *describe_device(const char *label, const char *name, size_t memory_bytes) {
    return json_pack("{s:s, s:o, s:I}", "device", label, "name", chl_json_text(name),
                     "memory_bytes", (json_int_t)memory_bytes);
}

static chl_status list_devices(json_t *result, chl_error *error) {
    const chl_device cpu = chl_device_cpu(0);
    json_t *devices =
        json_pack("[o]", describe_device(cpu.label, cpu.description, cpu.memory_bytes));
    json_object_set_new(result, "devices", devices);
    const chl_gpu *gpu = NULL;
    int count = 0;
    chl_error reason;
    if (chl_device_find_gpus(&gpu, &count, &reason) != CHL_OK) {
        json_object_set_new(result, "cuda_unavailable", json_string(reason.message));
        return CHL_OK;
    }
    for (int index = 0; index < count; index++) {
        chl_gpu_info info;
        char label[24];
        CHL_TRY(gpu->describe(index, &info, error));
        snprintf(label, sizeof label, "cuda:%d", index);
        json_array_append_new(devices, describe_device(label, info.name, info.memory_bytes));
    }
    return CHL_OK;
}

/* `source` is the file to blame for missing keys. */
static chl_status add_radar(const chl_options *carried, const char *path, const char *source,
                            int64_t samples, json_t *result, chl_error *error) {
    chl_options *keys = NULL;
    chl_design design;
    chl_cf32 *pulse = NULL;
    chl_status status = chl_radar_collect(carried, path, &keys, error);
    if (status == CHL_OK)
        status = chl_tables_check(chl_design_tables, keys, error);
    if (status == CHL_OK)
        status = chl_design_read(keys, path ? path : source, &design, &pulse, error);
    if (status == CHL_OK)
        chl_radar_figures(&design, pulse, samples, result);
    chl_free(pulse);
    chl_options_destroy(keys);
    return status;
}

static void describe_flat(const chl_reader_info *info, json_t *result) {
    const int64_t samples = info->rows / info->channels;
    const double rate_hz = json_number_value(json_object_get(info->description, "sample_rate_hz"));
    json_object_del(result, "rows");
    json_object_del(result, "columns");
    json_object_set_new(result, "samples", json_integer(samples));
    if (rate_hz > 0)
        json_object_set_new(result, "duration_s", chl_json_real((double)samples / rate_hz));
    json_object_update(result, (json_t *)info->description);
}

static chl_status describe_file(const config *settings, const chl_reader_info *info, json_t *result,
                                chl_error *error) {
    json_object_update_new(
        result, json_pack("{s:o, s:s, s:s, s:I, s:I, s:I}", "file", chl_json_text(settings->input),
                          "format", info->format, "type", info->stored_type, "rows",
                          (json_int_t)(info->rows / info->channels), "channels",
                          (json_int_t)info->channels, "columns", (json_int_t)info->columns));
    if (info->flat)
        describe_flat(info, result);
    if (info->note_count || info->frame_rows)
        chl_notes_summarise(info->notes, info->note_count, result);
    if (info->uv_per_count > 0)
        json_object_set_new(result, "uv_per_count", json_real(info->uv_per_count));
    if (info->variable)
        json_object_set_new(result, "variable", chl_json_text(info->variable));
    json_t *sidecar;
    CHL_TRY(chl_sidecar_read(settings->input, &sidecar, error));
    if (sidecar)
        json_object_set_new(result, "image", sidecar);
    if (settings->radar || chl_stream_radar_is_carried(info->radar))
        return add_radar(info->radar, settings->radar, settings->input,
                         info->flat ? 0 : info->columns, result, error);
    return CHL_OK;
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    (void)report;
    config settings;
    CHL_TRY(chl_table_bind(job_options, options, &settings, error));
    const char *input = settings.input;
    const bool is_radar =
        input && (chl_text_ends_with(input, ".yaml") || chl_text_ends_with(input, ".yml"));
    if (is_radar && settings.radar)
        return chl_fail(error, CHL_INVALID, "%s and --radar are both radar files; give one", input);
    if (is_radar || !input || !strcmp(input, "devices")) {
        for (const chl_option *option = chl_reader_options; option->name; option++)
            if (chl_options_find(options, option->name))
                return chl_fail(error, CHL_INVALID, "%s is for a file of echoes, and none is given",
                                chl_flag_of(option->name).text);
        const char *radar = is_radar ? input : settings.radar;
        return radar ? add_radar(NULL, radar, NULL, 0, result, error) : list_devices(result, error);
    }
    chl_reader *reader;
    CHL_TRY(chl_reader_open_stream(input, options, READER_BYTES, &reader, error));
    const chl_status status = describe_file(&settings, chl_reader_describe(reader), result, error);
    chl_reader_close(reader);
    return status;
}

const chl_job chl_info_job = {
    "info", (const chl_option *const[]){job_options, chl_reader_options, NULL}, run};
