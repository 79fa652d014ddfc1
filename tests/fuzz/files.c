/* The parsers that read files by name. */
#include "targets.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/yaml.h"
#include "io/file.h"
#include "io/picture.h"
#include "io/ppm.h"
#include "io/reader.h"
#include "io/terrain.h"
#include "jobs/pipeline_file.h"
#include "jobs/stream_radar.h"

#include <string.h>
#include <unistd.h>

#define SIDE 16 /* of the corners that are read */

static const char *const names[] = {"a.npy", "a.mat",  "a.sigmf-meta", "a.sigmf-data", "a.yaml",
                                    "a.dat", "a.cphd", "a.h5",         "a.tif"};
enum { NPY, MAT, META, DATA, YAML, PACKETS, CPHD, NISAR, TIFF };

static char folder[] = "/tmp/chirpline-fuzz-XXXXXX", paths[CHL_COUNT(names)][64];

static void remove_folder(void) {
    for (size_t i = 0; i < CHL_COUNT(names); i++)
        unlink(paths[i]);
    rmdir(folder);
}

static const char *save(int file, const uint8_t *data, size_t size) {
    if (!*paths[0]) {
        insist(mkdtemp(folder));
        for (size_t i = 0; i < CHL_COUNT(names); i++)
            snprintf(paths[i], sizeof paths[i], "%s/%s", folder, names[i]);
        atexit(remove_folder);
    }
    unlink(paths[file]); /* file systems flush a file that is overwritten */
    FILE *stream = fopen(paths[file], "wb");
    insist(stream && fwrite(data, 1, size, stream) == size && !fclose(stream));
    return paths[file];
}

const char *fuzz_save(const uint8_t *data, size_t size) {
    return save(YAML, data, size);
}

static void read_corners(const char *path) {
    static chl_cf32 samples[SIDE * SIDE];
    chl_reader *reader = NULL;
    chl_error error = {""};
    if (chl_reader_open(path, NULL, CHL_MIB, &reader, &error) != CHL_OK) {
        insist(*error.message);
        return;
    }
    const chl_reader_info *info = chl_reader_describe(reader);
    insist(info->rows > 0 && info->columns > 0);
    const chl_array corner =
        chl_array_view(samples, CHL_CF32, chl_min(info->rows, SIDE), chl_min(info->columns, SIDE));
    if (chl_reader_read(reader, 0, 0, &corner, &error) == CHL_OK)
        chl_reader_read(reader, info->rows - corner.rows, info->columns - corner.columns, &corner,
                        &error);
    chl_reader_close(reader);
}

void fuzz_npy(const uint8_t *data, size_t size) {
    read_corners(save(NPY, data, size));
}

void fuzz_mat(const uint8_t *data, size_t size) {
    read_corners(save(MAT, data, size));
}

void fuzz_sentinel1(const uint8_t *data, size_t size) {
    read_corners(save(PACKETS, data, size));
}

void fuzz_cphd(const uint8_t *data, size_t size) {
    read_corners(save(CPHD, data, size));
}

void fuzz_nisar(const uint8_t *data, size_t size) {
    read_corners(save(NISAR, data, size));
}

void fuzz_terrain(const uint8_t *data, size_t size) {
    const char *path = save(TIFF, data, size);
    chl_error error;
    chl_terrain *terrain = NULL;
    float heights_m[SIDE * SIDE];
    if (chl_terrain_open(path, NULL, &terrain, &error) == CHL_OK)
        insist(!isinf(chl_terrain_height_m(terrain, 0.5, 0.5)));
    chl_terrain_close(terrain);
    chl_height_map_read(path, SIDE, SIDE, heights_m, &error);
}

/* As a stream of PPM pictures, and as a PNG. Large ones are only measured. */
void fuzz_picture(const uint8_t *data, size_t size) {
    enum { MOST_PIXELS = 4096 };
    chl_error error;
    chl_ppm_reader reader = {0};
    int64_t bytes;
    if (!size)
        return;
    insist(chl_file_open(fuzz_save(data, size), &reader.file, &bytes, &error) == CHL_OK);
    chl_ppm_header header;
    while (chl_ppm_has_more(&reader) && chl_ppm_read_header(&reader, &header, &error) == CHL_OK &&
           header.width * header.height <= MOST_PIXELS) {
        uint8_t *rgb = malloc((size_t)(3 * header.width * header.height));
        chl_ppm_read_pixels(&reader, &header, rgb, &error);
        free(rgb);
    }
    chl_rgb_picture png = {0};
    if (chl_picture_read_rgb(reader.file, &png, &error) == CHL_OK &&
        png.width * png.height <= MOST_PIXELS) {
        png.rgb = malloc((size_t)(3 * png.width * png.height));
        chl_picture_read_rgb(reader.file, &png, &error);
        free(png.rgb);
    }
    chl_file_close(&reader.file);
}

void fuzz_sigmf(const uint8_t *data, size_t size) {
    static const uint8_t samples[960];
    static bool saved;
    if (!saved)
        saved = save(DATA, samples, sizeof samples);
    read_corners(save(META, data, size));
}

/* Text that has no slash, even by an escape or in UTF-16, names no address and no other folder. */
static bool stays_here(const uint8_t *data, size_t size) {
    return !memchr(data, '/', size) && !memchr(data, '\\', size) && !memchr(data, 0, size);
}

/* As a tree, and then as a radar file or a scene's radar. */
void fuzz_yaml(const uint8_t *data, size_t size) {
    const char *path = save(YAML, data, size);
    chl_error error;
    chl_yaml yaml = {0};
    const chl_status status = chl_yaml_read(path, CHL_MIB, &yaml, &error);
    chl_yaml_close(&yaml);
    if (status != CHL_OK || !stays_here(data, size))
        return;
    chl_stream_radar radar;
    if (chl_stream_radar_open(NULL, path, &radar, &error) == CHL_OK)
        insist(radar.channels > 0);
    chl_stream_radar_close(&radar);
}

/* All that --check does. */
void fuzz_pipeline(const uint8_t *data, size_t size) {
    if (!stays_here(data, size))
        return;
    chl_error error;
    chl_options *flags;
    chl_pipeline *pipeline = NULL;
    insist(chl_options_create(&flags, &error) == CHL_OK);
    if (chl_pipeline_read(save(YAML, data, size), flags, NULL, &pipeline, &error) == CHL_OK)
        chl_pipeline_compile(pipeline, &error);
    chl_pipeline_destroy(pipeline);
    chl_options_destroy(flags);
}
