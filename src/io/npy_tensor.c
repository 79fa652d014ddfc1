#include "io/npy_tensor.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/text.h"
#include "io/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

enum { BLOCK = 1 << 15 /* numbers */ };

static chl_status check_size(chl_npy_tensor *self, chl_error *error) {
    const chl_shape *shape = &self->array.shape;
    double count = 1, without_zeros = 1;
    for (int axis = 0; axis < shape->axes; axis++) {
        count *= (double)shape->lengths[axis];
        without_zeros *= (double)chl_max(shape->lengths[axis], 1);
    }
    if (without_zeros > 0x1p48)
        return chl_fail(error, CHL_INVALID, "expected at most 2^48 numbers, found the shape %s",
                        chl_shape_describe(shape).text);
    self->count = (int64_t)count;
    const int64_t expected = self->count * self->array.scalar->bytes;
    const int64_t found = self->file_bytes - self->array.offset;
    if (found != expected)
        return chl_fail(error, CHL_INVALID, "%s: expected %" PRId64 " bytes of %s, found %" PRId64,
                        found < expected ? "truncated" : "longer than its header says", expected,
                        self->array.scalar->name, found);
    return CHL_OK;
}

static chl_status open_tensor(chl_npy_tensor *self, chl_error *error) {
    CHL_TRY(chl_file_open(self->path, &self->file, &self->file_bytes, error));
    CHL_TRY(chl_npy_read_real_header(self->file, &self->array, error));
    CHL_TRY(check_size(self, error));
    if (!(self->block = chl_alloc(BLOCK, (size_t)self->array.scalar->bytes, error)))
        return CHL_FAILED;
    if (!self->array.shape.column_major)
        return CHL_OK;
    void *mapped = mmap(NULL, (size_t)self->file_bytes, PROT_READ, MAP_PRIVATE, self->file, 0);
    if (mapped == MAP_FAILED)
        return chl_fail(error, CHL_FAILED, "cannot map it: %s", strerror(errno));
    self->mapped = mapped;
    return CHL_OK;
}

chl_status chl_npy_tensor_open(chl_npy_tensor *tensor, const char *path, chl_error *error) {
    *tensor = (chl_npy_tensor){.path = path, .file = -1};
    const chl_status status = open_tensor(tensor, error);
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", path);
    return status;
}

void chl_npy_tensor_close(chl_npy_tensor *tensor) {
    if (tensor->mapped)
        munmap(tensor->mapped, (size_t)tensor->file_bytes);
    if (tensor->path)
        chl_file_close(&tensor->file);
    chl_free(tensor->block);
    *tensor = (chl_npy_tensor){0};
}

/* Counts through the indices with the last fastest, in a file where the first is. */
static void gather(chl_npy_tensor *self, int64_t first, int64_t count) {
    const chl_shape *shape = &self->array.shape;
    const int64_t bytes = self->array.scalar->bytes;
    int64_t index[CHL_MAX_AXES], steps[CHL_MAX_AXES], at = self->array.offset;
    const int axes = (int)chl_clamp(shape->axes, 0, CHL_MAX_AXES);
    for (int axis = 0; axis < axes; axis++)
        steps[axis] = axis ? steps[axis - 1] * shape->lengths[axis - 1] : bytes;
    for (int axis = axes - 1; axis >= 0; first /= shape->lengths[axis--]) {
        index[axis] = first % shape->lengths[axis];
        at += index[axis] * steps[axis];
    }
    for (int64_t i = 0; i < count; i++) {
        memcpy(self->block + i * bytes, self->mapped + at, (size_t)bytes);
        for (int axis = axes - 1; axis >= 0; axis--) {
            at += steps[axis];
            if (++index[axis] < shape->lengths[axis])
                break;
            at -= index[axis] * steps[axis];
            index[axis] = 0;
        }
    }
}

static chl_status fill_block(chl_npy_tensor *self, int64_t first, int64_t count, chl_error *error) {
    const int bytes = self->array.scalar->bytes;
    chl_status status = CHL_OK;
    if (self->mapped)
        gather(self, first, count);
    else
        status = chl_file_read_at(self->file, self->array.offset + first * bytes, self->block,
                                  (size_t)(count * bytes), error);
    if (status != CHL_OK)
        chl_error_prefix(error, "%.400s", self->path);
    else if (self->array.big_endian)
        chl_swap_bytes(self->block, bytes, count);
    return status;
}

chl_status chl_npy_tensor_read(chl_npy_tensor *tensor, int64_t first, int64_t count, float *values,
                               chl_error *error) {
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t part = chl_min(BLOCK, count - done);
        CHL_TRY(fill_block(tensor, first + done, part, error));
        tensor->array.scalar->to_float(tensor->block, values + done, part, 0);
    }
    return CHL_OK;
}

chl_status chl_npy_tensor_read_integers(chl_npy_tensor *tensor, int64_t *values, chl_error *error) {
    const chl_scalar *scalar = tensor->array.scalar;
    if (scalar->kind == 'f')
        return chl_fail(error, CHL_INVALID, "%.400s: expected integers, found %s", tensor->path,
                        scalar->name);
    for (int64_t i = 0; i < tensor->count; i++) {
        if (i % BLOCK == 0)
            CHL_TRY(fill_block(tensor, i, chl_min(BLOCK, tensor->count - i), error));
        const char *stored = tensor->block + i % BLOCK * scalar->bytes;
        /* The low bytes come first, and the rest repeat the sign. */
        values[i] = scalar->kind == 'i' && (stored[scalar->bytes - 1] & 0x80) ? -1 : 0;
        memcpy(&values[i], stored, (size_t)scalar->bytes);
    }
    return CHL_OK;
}

chl_status chl_npy_tensor_start(chl_atomic_file *file, int axes, const int64_t *lengths,
                                chl_error *error) {
    enum { START = 10, ALIGNMENT = 64 };
    char bytes[128 + 24 * CHL_MAX_AXES] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0};
    char *text = bytes + START;
    const size_t room = sizeof bytes - START;
    chl_text_append(text, room, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < axes; axis++)
        chl_text_append(text, room, "%s%" PRId64, axis ? ", " : "", lengths[axis]);
    chl_text_append(text, room, "%s), }", axes == 1 ? "," : "");
    const size_t end = START + strlen(text), size = chl_round_up(end + 1, ALIGNMENT);
    const uint16_t length = (uint16_t)(size - START);
    memcpy(bytes + START - sizeof length, &length, sizeof length);
    memset(bytes + end, ' ', size - end);
    bytes[size - 1] = '\n';
    return chl_atomic_file_write(file, bytes, size, error);
}
