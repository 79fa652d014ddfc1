/* The pictures stage: a camera's frames, from PNG or PPM files, or live from a pipe. */
#include "core/memory.h"
#include "core/text.h"
#include "device/context.h"
#include "io/file.h"
#include "io/numbered.h"
#include "io/picture.h"
#include "io/ppm.h"
#include "jobs/stage_type.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SIDE = 8192 };

typedef struct config {
    const char *input;
    double period_s;
    int64_t repeat, width, height;
    bool live;
    chl_numbered files;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, input, PATH),
     "a folder of PNG or PPM files, one of them, or a pattern such as cam*.png; or a pipe of PPM "
     "frames, with - for standard input",
     "PATH", .required = true},
    {CHL_OPTION(config, period_s, REAL), "from one frame to the next; by default 1/30", "s",
     .min = 1e-6, .max = 1e6},
    {CHL_OPTION(config, repeat, INTEGER), "how many times to play the files; 0 for no end", "N",
     .fallback = "1", .max = 1e9},
    {CHL_OPTION(config, width, INTEGER), "of every picture; a pipe needs it", "pixels", .min = 1,
     .max = MAX_SIDE},
    {CHL_OPTION(config, height, INTEGER), "of every picture; a pipe needs it", "pixels", .min = 1,
     .max = MAX_SIDE},
    {0},
};

static chl_status check_size(const config *self, int64_t width, int64_t height, chl_error *error) {
    if (width == self->width && height == self->height)
        return CHL_OK;
    return chl_fail(error, CHL_INVALID,
                    "expected %" PRId64 " x %" PRId64
                    " pixels, since all must have one size, found %" PRId64 " x %" PRId64,
                    self->width, self->height, width, height);
}

/* As chl_picture_read_rgb. */
static chl_status read_ppm_file(int file, chl_rgb_picture *found, chl_error *error) {
    chl_ppm_reader reader = {.file = file};
    chl_ppm_header header;
    CHL_TRY(chl_ppm_read_header(&reader, &header, error));
    const bool fits = found->rgb && header.width == found->width && header.height == found->height;
    found->width = header.width;
    found->height = header.height;
    if (!fits)
        return CHL_OK;
    CHL_TRY(chl_ppm_read_pixels(&reader, &header, found->rgb, error));
    return chl_ppm_has_more(&reader)
               ? chl_fail(error, CHL_INVALID,
                          "more follows its picture; give a stream of them on standard input")
               : CHL_OK;
}

/* A file's kind is told by its first byte, whatever its name. */
static chl_status read_file(const char *path, chl_rgb_picture *found, chl_error *error) {
    int file;
    int64_t size;
    uint8_t first = 0;
    CHL_TRY(chl_file_open(path, &file, &size, error));
    chl_status status = chl_file_read_at(file, 0, &first, 1, error);
    if (status == CHL_OK)
        status = first == 'P' ? read_ppm_file(file, found, error)
                 : first == 0x89
                     ? chl_picture_read_rgb(file, found, error)
                     : chl_fail(error, CHL_INVALID, "expected a PNG or a binary PPM, found %s",
                                first == 0xff ? "a JPEG" : "another kind of file");
    chl_file_close(&file);
    return status;
}

static chl_status blame(const char *path, chl_status status, chl_error *error) {
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", path);
    return status;
}

/* The first file gives the size, as far as the options do not. */
static chl_status measure(config *self, const char *path, chl_error *error) {
    chl_rgb_picture found = {0};
    CHL_TRY(read_file(path, &found, error));
    if (found.width > MAX_SIDE || found.height > MAX_SIDE)
        return chl_fail(error, CHL_INVALID,
                        "expected at most %d pixels each way, found %" PRId64 " x %" PRId64,
                        MAX_SIDE, found.width, found.height);
    self->width = self->width ? self->width : found.width;
    self->height = self->height ? self->height : found.height;
    return check_size(self, found.width, found.height, error);
}

static chl_status open_files(config *self, chl_error *error) {
    static const char *const endings[] = {".png", ".ppm", ".pgm", ".pnm", NULL};
    CHL_TRY(
        blame(self->input, chl_numbered_find(self->input, endings, &self->files, error), error));
    if (!self->files.count)
        return chl_fail(error, CHL_INVALID, "%.400s: expected PNG or PPM files, found none",
                        self->input);
    for (int64_t i = 0; i < self->files.count; i++) {
        const chl_path path = chl_numbered_at(&self->files, i);
        CHL_TRY(blame(path.text, measure(self, path.text, error), error));
    }
    return CHL_OK;
}

static chl_status open_stage(const chl_options *given, chl_report *report, void *opened,
                             chl_error *error) {
    (void)report;
    config *self = opened;
    CHL_TRY(chl_table_bind(options, given, self, error));
    self->period_s = self->period_s > 0 ? self->period_s : 1.0 / 30;
    self->live = !strcmp(self->input, "-") || chl_file_is_stream(self->input);
    if (!self->live)
        return open_files(self, error);
    if (self->repeat != 1)
        return chl_options_refuse(given, "repeat", error, "a pipe cannot be read again");
    if (!self->width || !self->height)
        return chl_options_refuse(given, "input", error,
                                  "a pipe is not read before the start, so give its pictures' "
                                  "width and height");
    return CHL_OK;
}

static void close_stage(void *opened) {
    chl_numbered_close(&((config *)opened)->files);
}

static bool reads(const void *opened, const char *output) {
    return chl_numbered_has(&((const config *)opened)->files, output);
}

static chl_status plan(const void *configured, const chl_port *in, void *planned,
                       chl_layout *layout, chl_error *error) {
    (void)in, (void)error;
    const config *self = *(const config **)planned = configured;
    *layout->out = (chl_port){
        .fields = {{NULL, CHL_U8, 1, self->height, 3 * self->width, 0}},
        .length = self->live || !self->repeat ? CHL_ENDLESS : self->repeat * self->files.count,
        .grid = {.time_step_s = self->period_s},
        .content = CHL_CONTENT_PICTURE};
    layout->live = self->live;
    return CHL_OK;
}

typedef struct player {
    const config *config;
    chl_ppm_reader pipe;
} player;

static bool is_stopping(const void *context) {
    return chl_context_stopping(context);
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    player *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->config = *(const config *const *)planned;
    self->pipe = (chl_ppm_reader){-1, is_stopping, .user = context};
    const char *path = self->config->input;
    if (!self->config->live)
        return CHL_OK;
    if (!strcmp(path, "-"))
        return blame("standard input", chl_file_duplicate(STDIN_FILENO, &self->pipe.file, error),
                     error);
    self->pipe.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return self->pipe.file >= 0 ? CHL_OK
                                : chl_fail(error, CHL_INVALID, "%.400s: %s", path, strerror(errno));
}

static chl_status read_piped(player *self, uint8_t *rgb, chl_error *error) {
    chl_ppm_header header;
    CHL_TRY(chl_ppm_read_header(&self->pipe, &header, error));
    CHL_TRY(check_size(self->config, header.width, header.height, error));
    return chl_ppm_read_pixels(&self->pipe, &header, rgb, error);
}

/* A sender that is killed leaves part of a frame, which is no reason to lose the run's outputs. */
static chl_status receive(player *self, const chl_context *context, chl_frame *out,
                          chl_error *error) {
    const char *name = strcmp(self->config->input, "-") ? self->config->input : "standard input";
    const bool more = chl_ppm_has_more(&self->pipe);
    const chl_status status = more ? read_piped(self, out->fields->data, error) : CHL_OK;
    if (more && status == CHL_OK)
        return CHL_OK;
    if (!self->pipe.ended || self->pipe.failure) {
        chl_error_prefix(error, "%.400s: frame %" PRId64, name, out->first_row);
        return status;
    }
    if (!chl_context_stopping(context) && (more || !out->first_row))
        chl_context_warnf(context, "%.400s ended %s frame %" PRId64, name,
                          more ? "in the middle of" : "before", out->first_row);
    out->end = true;
    out->fields->rows = 0;
    return CHL_OK;
}

static chl_status read_frame(void *state, chl_context *context, chl_frame *out, chl_error *error) {
    player *self = state;
    const config *given = self->config;
    if (given->live)
        return receive(self, context, out, error);
    const chl_path path = chl_numbered_at(&given->files, out->first_row % given->files.count);
    chl_rgb_picture found = {given->width, given->height, out->fields->data};
    CHL_TRY(blame(path.text, read_file(path.text, &found, error), error));
    return blame(path.text, check_size(given, found.width, found.height, error), error);
}

static void destroy(void *state) {
    chl_file_close(&((player *)state)->pipe.file);
    chl_free(state);
}

static const chl_operator pictures = {
    CHL_OPERATOR("pictures"),
    CHL_SOURCE_PORTS,
    .summary = "play a camera's frames from PNG or PPM files, or take them from a pipe",
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(const config *),
    .plan = plan,
    .cpu = &(const chl_backend){.create = create, .read = read_frame, .destroy = destroy},
};

static const chl_option *const tables[] = {options, NULL};

const chl_stage_type chl_pictures_stage = {.op = &pictures,
                                           .tables = tables,
                                           .config_bytes = sizeof(config),
                                           .open = open_stage,
                                           .close = close_stage,
                                           .reads = reads};
