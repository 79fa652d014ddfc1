/* The info job: what a file holds, what a radar can do, or which devices there are. */
#include "core/text.h"
#include "device/device.h"
#include "io/reader.h"
#include "io/sidecar.h"
#include "jobs/radar_file.h"
#include "jobs/registry.h"
#include "radar/physics.h"

#include <stdio.h>
#include <string.h>

#define READER_BYTES ((size_t)256 << 20)

typedef struct config {
    const char *input, *radar;
} config;

static const chl_option job_options[] = {
    {CHL_OPTION(config, input, PATH),
     "echoes, an image or a radar file (.yaml); without one, list the devices", "FILE"},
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

/* `samples` is 0 if no echoes say how wide the swath is; the figures are then for near range. */
static void describe_radar(const chl_radar *radar, int64_t samples, json_t *result) {
    const double centroid_hz = isnan(radar->doppler_centroid_hz) ? 0 : radar->doppler_centroid_hz;
    const double speed = radar->speed_m_per_s, cosine = chl_squint_cosine(radar, centroid_hz);
    const double swath_m = chl_sample_step_m(radar) * (double)samples;
    const double range_m = (radar->near_range_m + swath_m / 2) * cosine;
    const double band_hz =
        fmin(fmin(radar->doppler_bandwidth_hz, chl_beam_bandwidth_hz(radar, centroid_hz)),
             fmin(radar->prf_hz, 2 * chl_max_doppler_hz(radar)));
    const double rate = chl_doppler_rate_hz_per_s(radar, centroid_hz, range_m);
    const struct {
        const char *key;
        double value;
    } figures[] = {
        {"wavelength_m", chl_wavelength_m(radar)},
        {"bandwidth_hz", chl_bandwidth_hz(radar)},
        {"pulse_samples", radar->pulse_s * radar->sample_rate_hz},
        {"range_spacing_m", chl_sample_step_m(radar)},
        {"range_resolution_m", CHL_SINC_WIDTH * CHL_LIGHT_M_PER_S / (2 * chl_bandwidth_hz(radar))},
        {"swath_m", samples ? swath_m : NAN},
        {"azimuth_spacing_m", speed / radar->prf_hz},
        {"azimuth_resolution_m", CHL_SINC_WIDTH * speed / band_hz},
        {"doppler_band_hz", band_hz},
        {"doppler_rate_hz_per_s", rate},
        {"aperture_s", band_hz / rate},
        {"squint_deg", asin(chl_squint_sine(radar, radar->doppler_centroid_hz)) * 180 / CHL_PI},
        {"range_ambiguity_m", CHL_LIGHT_M_PER_S / (2 * radar->prf_hz)},
        {"azimuth_ambiguity_m", speed * radar->prf_hz / rate},
        {"velocity_ambiguity_m_per_s", chl_wavelength_m(radar) * radar->prf_hz / 2},
    };
    json_t *keys = json_object();
    chl_table_to_json(chl_radar_options, radar, keys);
    json_object_set_new(result, "radar", keys);
    for (size_t i = 0; i < CHL_COUNT(figures); i++)
        if (isfinite(figures[i].value))
            json_object_set_new(result, figures[i].key, json_real(figures[i].value));
}

static chl_status add_radar(const chl_options *carried, const char *path, int64_t samples,
                            json_t *result, chl_error *error) {
    chl_options *owner = NULL;
    chl_radar radar;
    const chl_status status = chl_radar_gather(carried, path, NULL, &owner, &radar, error);
    if (status == CHL_OK)
        describe_radar(&radar, samples, result);
    chl_options_destroy(owner);
    return status;
}

static chl_status describe_file(const config *settings, const chl_reader_info *info, json_t *result,
                                chl_error *error) {
    json_object_update_new(
        result, json_pack("{s:o, s:s, s:s, s:I, s:I}", "file", chl_json_text(settings->input),
                          "format", info->format, "type", info->stored_type, "rows",
                          (json_int_t)info->rows, "columns", (json_int_t)info->columns));
    if (info->variable)
        json_object_set_new(result, "variable", chl_json_text(info->variable));
    json_t *sidecar;
    CHL_TRY(chl_sidecar_read(settings->input, &sidecar, error));
    if (sidecar)
        json_object_set_new(result, "image", sidecar);
    /* Any SigMF file gives a sample rate; only a radar's gives a PRF. */
    if (settings->radar || chl_options_find(info->radar, "prf_hz"))
        return add_radar(info->radar, settings->radar, info->columns, result, error);
    return CHL_OK;
}

static chl_status run(const chl_options *options, chl_report *report, json_t *result,
                      chl_error *error) {
    (void)report;
    config settings;
    CHL_TRY(chl_table_bind(job_options, options, &settings, error));
    const char *input = settings.input;
    if (input && (chl_text_ends_with(input, ".yaml") || chl_text_ends_with(input, ".yml")))
        return add_radar(NULL, input, 0, result, error);
    if (!input && settings.radar)
        return add_radar(NULL, settings.radar, 0, result, error);
    if (!input || !strcmp(input, "devices"))
        return list_devices(result, error);
    chl_reader *reader;
    CHL_TRY(chl_reader_open(input, options, READER_BYTES, &reader, error));
    const chl_status status = describe_file(&settings, chl_reader_describe(reader), result, error);
    chl_reader_close(reader);
    return status;
}

const chl_job chl_info_job = {
    "info", (const chl_option *const[]){job_options, chl_reader_options, NULL}, run};
