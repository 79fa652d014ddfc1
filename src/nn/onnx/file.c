#include "nn/onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Opening a pipe would wait for its writer, but for O_NONBLOCK. */
static chl_status open_regular(const char *path, int *file, size_t *size, chl_error *error) {
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (*file < 0)
        return chl_fail(error, CHL_INVALID, "%s", strerror(errno));
    struct stat about = {0};
    if (fstat(*file, &about) != 0 || !S_ISREG(about.st_mode)) {
        close(*file);
        return chl_fail(error, CHL_INVALID, "expected a regular file, found %s",
                        S_ISDIR(about.st_mode) ? "a folder" : "a pipe or device");
    }
    *size = (size_t)about.st_size;
    return CHL_OK;
}

static chl_status read_range(int file, size_t offset, size_t size, chl_arena *arena,
                             const uint8_t **bytes, chl_error *error) {
    uint8_t *room = chl_arena_alloc(arena, size, 1, error);
    if (!room)
        return CHL_FAILED;
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(file, room + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return chl_fail(error, CHL_FAILED, "%s",
                            got ? strerror(errno) : "the file shrank while it was read");
    }
    *bytes = room;
    return CHL_OK;
}

static bool is_text(const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size && i < 512; i++)
        if (bytes[i] < ' ' && bytes[i] != '\n' && bytes[i] != '\r' && bytes[i] != '\t')
            return false;
    return true;
}

/* What people give in a model's place, or NULL. */
static const char *other_format(const uint8_t *bytes, size_t size) {
    static const struct {
        size_t offset;
        const char *mark, *found;
    } formats[] = {
        {0, "version https://git-lfs", "a Git LFS pointer: fetch the file with `git lfs pull`"},
        {0, "PK\3\4", "a zip archive, such as PyTorch saves: export it with torch.onnx.export"},
        {0, "\x80\2", "a Python pickle, such as PyTorch saved: export it with torch.onnx.export"},
        {0, "\x1f\x8b", "a gzip file: unpack it first"},
        {0, "\x89HDF", "an HDF5 file, such as Keras saves: export it as ONNX"},
        {0, "\x93NUMPY", "a NumPy array"},
        {4, "ORTM", "ONNX Runtime's own format: give the .onnx file that it was made from"},
        {4, "TFL3", "a TensorFlow Lite model: convert it to ONNX"},
        {8, "{\"", "safetensors, which are weights without a graph: export the model as ONNX"},
    };
    if (size == 0)
        return "an empty file";
    for (size_t i = 0; i < CHL_COUNT(formats); i++) {
        const size_t offset = formats[i].offset, length = strlen(formats[i].mark);
        if (size >= offset + length && memcmp(bytes + offset, formats[i].mark, length) == 0)
            return formats[i].found;
    }
    return is_text(bytes, size) ? "text: only the binary format is read" : NULL;
}

/* Moves `*at` past `size` if the number is cut off. */
static uint64_t scan_varint(const uint8_t *bytes, size_t size, size_t *at) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && (*at)++ < size; shift += 7) {
        value |= (uint64_t)(bytes[*at - 1] & 127) << shift;
        if (bytes[*at - 1] < 128)
            break;
    }
    return value;
}

/* Whether it starts as models do, with ir_version, and ends within one of its fields. */
static bool is_truncated(const uint8_t *bytes, size_t size) {
    enum { IR_VERSION = 1 << 3, VARINT = 0, BYTES = 2 };
    if (bytes[0] != IR_VERSION)
        return false;
    size_t at = 0;
    while (at < size) {
        const uint64_t wire_type = scan_varint(bytes, size, &at) & 7;
        if (wire_type != VARINT && wire_type != BYTES)
            return false;
        const uint64_t value = scan_varint(bytes, size, &at);
        if (wire_type == BYTES)
            at += value < size ? value : size;
    }
    return at > size;
}

/* Nothing is given back to it, so it also bounds the time that a file can cost by making protobuf-c
 * merge one message again and again. */
typedef struct allowance {
    chl_arena *arena;
    size_t left;
    chl_status status;
    chl_error *error;
} allowance;

static void *take(void *context, size_t bytes) {
    allowance *self = context;
    if (bytes > self->left) {
        self->status = chl_fail(self->error, CHL_INVALID,
                                "it has far more parts than a model of its size: parsing them "
                                "would take over %zu MiB",
                                self->arena->bytes / CHL_MIB);
        return NULL;
    }
    self->left -= bytes;
    void *memory = chl_arena_alloc(self->arena, bytes, 1, self->error);
    if (!memory)
        self->status = CHL_FAILED;
    return memory;
}

static void keep(void *context, void *memory) {
    (void)context, (void)memory;
}

static chl_status parse(const uint8_t *bytes, size_t size, chl_arena *scratch,
                        const chl_pb_model **model, chl_error *error) {
    /* Weights take their own size. Small messages take up to 40 times theirs. */
    const size_t few = CHL_MIB + 64 * size, many = 128 * CHL_MIB + 4 * size;
    allowance room = {scratch, few < many ? few : many, CHL_OK, error};
    ProtobufCAllocator allocator = {take, keep, &room};
    *model = (chl_pb_model *)protobuf_c_message_unpack(&chl_pb.model, &allocator, size, bytes);
    if (*model && (*model)->graph)
        return CHL_OK;
    const char *found = other_format(bytes, size);
    if (found)
        return chl_fail(error, CHL_INVALID, "expected an ONNX model, found %s", found);
    CHL_TRY(room.status);
    if (is_truncated(bytes, size))
        return chl_fail(error, CHL_INVALID, "the model is truncated: it breaks off after %zu bytes",
                        size);
    return chl_fail(error, CHL_INVALID, "expected an ONNX model, found %s",
                    *model ? "one without a graph" : "a damaged one or another kind of file");
}

chl_status chl_onnx_file_parse(const char *path, chl_arena *scratch, const chl_pb_model **model,
                               chl_error *error) {
    int file = -1;
    size_t size = 0;
    CHL_TRY(open_regular(path, &file, &size, error));
    chl_arena contents = {0};
    const uint8_t *bytes = NULL;
    chl_status status = size > CHL_ONNX_MAX_FILE_BYTES
                            ? chl_fail(error, CHL_INVALID,
                                       "expected a model of at most 1 GiB, found %zu bytes", size)
                            : read_range(file, 0, size, &contents, &bytes, error);
    close(file);
    if (status == CHL_OK)
        status = parse(bytes, size, scratch, model, error);
    chl_arena_release(&contents);
    return status;
}

static const char *external_value(const chl_pb_tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external; i++)
        if (tensor->external[i]->key && strcmp(tensor->external[i]->key, key) == 0)
            return tensor->external[i]->value;
    return NULL;
}

/* Leaves `*number` as it is if the key is absent. */
static chl_status external_number(const chl_pb_tensor *tensor, const char *key, size_t *number,
                                  chl_error *error) {
    const char *text = external_value(tensor, key);
    if (!text)
        return CHL_OK;
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits])
        return chl_fail(error, CHL_INVALID, "%s: expected a number of bytes, found '%.40s'", key,
                        text);
    *number = strtoull(text, NULL, 10);
    return CHL_OK;
}

static bool lies_in(const char *folder, const char *path) {
    const size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/');
}

static bool climbs(const char *location) {
    return location[0] == '/' || strncmp(location, "../", 3) == 0 || strstr(location, "/../");
}

/* A model must not be able to read its user's other files as weights. If the model is itself a
 * link, as in Hugging Face's cache, the folder that it leads to counts as its own too. */
static chl_status locate(const char *model_path, const char *location, char path[static PATH_MAX],
                         chl_error *error) {
    char given[PATH_MAX], folder[PATH_MAX], target[PATH_MAX], joined[2 * PATH_MAX];
    if (!climbs(location)) {
        snprintf(given, sizeof given, "%s", model_path);
        if (!realpath(dirname(given), folder) || !realpath(model_path, target))
            return chl_fail(error, CHL_INVALID, "%s", strerror(errno));
        snprintf(joined, sizeof joined, "%s/%s", folder, location);
        if (!realpath(joined, path))
            return chl_fail(error, CHL_INVALID, "%s; it must be kept beside the model",
                            strerror(errno));
        if (lies_in(folder, path) || lies_in(dirname(target), path))
            return CHL_OK;
    }
    return chl_fail(error, CHL_INVALID,
                    "expected a file within the model's folder, found one outside it");
}

static chl_status read_external(const char *path, const chl_pb_tensor *tensor, size_t size,
                                chl_arena *scratch, const uint8_t **bytes, chl_error *error) {
    size_t offset = 0, length = size, file_size = 0;
    CHL_TRY(external_number(tensor, "offset", &offset, error));
    CHL_TRY(external_number(tensor, "length", &length, error));
    if (length != size)
        return chl_fail(error, CHL_INVALID,
                        "length: expected %zu for the tensor's shape, found %zu", size, length);
    int file = -1;
    CHL_TRY(open_regular(path, &file, &file_size, error));
    const chl_status status =
        offset + size > file_size
            ? chl_fail(error, CHL_INVALID,
                       "expected at least %zu bytes, found %zu: it is truncated, or a Git LFS "
                       "pointer, or another model's",
                       offset + size, file_size)
            : read_range(file, offset, size, scratch, bytes, error);
    close(file);
    return status;
}

chl_status chl_onnx_file_external(const char *model_path, const chl_pb_tensor *tensor, size_t size,
                                  chl_arena *scratch, const uint8_t **bytes, chl_error *error) {
    const char *location = external_value(tensor, "location");
    if (!location || !location[0])
        return chl_fail(error, CHL_INVALID, "its data is external, but has no location");
    char path[PATH_MAX];
    chl_status status = locate(model_path, location, path, error);
    if (status == CHL_OK)
        status = read_external(path, tensor, size, scratch, bytes, error);
    if (status != CHL_OK)
        chl_error_prefix(error, "external data '%.100s'", location);
    return status;
}

chl_status chl_onnx_file_note(const char *model_path, const chl_pb_tensor *tensor, chl_arena *arena,
                              chl_options *files, chl_error *error) {
    char path[PATH_MAX];
    CHL_TRY(locate(model_path, external_value(tensor, "location"), path, error));
    if (files->first && !strcmp(files->first->path, path))
        return CHL_OK;
    chl_setting *file = chl_arena_alloc(arena, 1, sizeof *file, error);
    if (!file || !(file->path = chl_arena_text(arena, path, strlen(path), error)))
        return CHL_FAILED;
    file->next = files->first;
    files->first = file;
    return CHL_OK;
}
