#include "command.h"

static void print(const json_t *result, FILE *out) {
    const json_t *options = json_object_get(result, "options");
    const double blocks = number_at(result, "blocks");
    fprintf(out, "Focused %.0f x %.0f pixels by %s on %s (%s), in %.0f block%s and %.2f s\n",
            number_at(result, "rows"), number_at(result, "columns"), text_at(options, "algorithm"),
            text_at(result, "device"), text_at(result, "device_name"), blocks,
            blocks == 1 ? "" : "s", number_at(result, "elapsed_s"));
    fprintf(out, "Doppler centroid %.1f Hz, speed %.6g m/s\n",
            number_at(result, "doppler_centroid_hz"), number_at(result, "speed_m_per_s"));
    const double band_hz = number_at(json_object_get(result, "radar"), "doppler_bandwidth_hz");
    if (band_hz > 0)
        fprintf(out, "Doppler band %.4g Hz\n", band_hz);
    fprintf(out, "Wrote %s\n", text_at(result, "output"));
}

const command focus_command = {
    .job = &chl_focus_job,
    .summary = "Focus raw stripmap SAR echoes into an image.",
    .usage = "ECHOES --radar FILE -o IMAGE [OPTIONS]",
    .example = "english-bay.mat --radar english-bay.radar.yaml -o bay.png",
    .arguments = {"input"},
    .print = print,
};
