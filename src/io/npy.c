/* NumPy's .npy, versions 1 to 3: a magic string, a Python dictionary, and the array. */
#include "io/npy.h"

#include "core/numeric.h"
#include "core/text.h"
#include "io/file.h"
#include "io/input.h"
#include "io/json.h"
#include "io/output.h"
#include "io/sidecar.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_HEADER_BYTES = 10000 /* as numpy.load allows */, WORD_BYTES = 64 };

#define RAW_ADVICE "for raw I/Q, as tofile() writes, give --format and --samples"

typedef struct header {
    char types[2][WORD_BYTES], fields[2][WORD_BYTES];
    int field_count; /* 0 unless the type is structured */
    chl_shape shape;
} header;

/* Each take function passes spaces and then its item, or returns false. */
static bool take(const char **at, const char *word) {
    *at += strspn(*at, " \t\r\n");
    if (strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

static bool take_text(const char **at, char text[static WORD_BYTES]) {
    if (!take(at, "'") && !take(at, "\""))
        return false;
    const char *end = strchr(*at, (*at)[-1]);
    if (!end)
        return false;
    snprintf(text, WORD_BYTES, "%.*s", (int)(end - *at), *at);
    *at = end + 1;
    return true;
}

static bool take_shape(const char **at, chl_shape *shape) {
    if (!take(at, "("))
        return false;
    for (shape->axes = 0; !take(at, ")"); take(at, ",")) {
        if (**at < '0' || **at > '9' || shape->axes == CHL_MAX_AXES)
            return false;
        char *end;
        shape->lengths[shape->axes++] = strtoll(*at, &end, 10);
        *at = end + (*end == 'L'); /* Python 2 marks long integers */
    }
    return true;
}

/* '<c8', or [('i', '<i2'), ('q', '<i2')]. */
static bool take_type(const char **at, header *self) {
    if (!take(at, "["))
        return take_text(at, self->types[0]);
    for (self->field_count = 0; !take(at, "]"); take(at, ",")) {
        const int i = self->field_count++ > 0;
        if (!take(at, "(") || !take_text(at, self->fields[i]) || !take(at, ",") ||
            !take_text(at, self->types[i]) || !take(at, ")"))
            return false;
    }
    return true;
}

static bool take_dictionary(const char **at, header *self) {
    int seen = 0;
    if (!take(at, "{"))
        return false;
    for (char key[WORD_BYTES]; !take(at, "}"); take(at, ",")) {
        if (!take_text(at, key) || !take(at, ":"))
            return false;
        if (!strcmp(key, "descr") && take_type(at, self))
            seen |= 1;
        else if (!strcmp(key, "shape") && take_shape(at, &self->shape))
            seen |= 2;
        else if (!strcmp(key, "fortran_order") &&
                 ((self->shape.column_major = take(at, "True")) || take(at, "False")))
            seen |= 4;
        else
            return false;
    }
    return seen == 7;
}

/* `advice` is for a file that has none. */
static chl_status read_header(int file, const char *advice, header *self, int64_t *end,
                              chl_error *error) {
    unsigned char start[12];
    CHL_TRY(chl_file_read_at(file, 0, start, sizeof start, error));
    if (!memcmp(start, "PK", 2))
        return chl_fail(error, CHL_INVALID,
                        "expected one array, found a .npz archive; unzip it, and give one of the "
                        ".npy files in it");
    if (memcmp(start, "\x93NUMPY", 6) != 0)
        return chl_fail(error, CHL_INVALID, "expected a NumPy file, found no NumPy header; %s",
                        advice);
    if (start[6] < 1 || start[6] > 3)
        return chl_fail(error, CHL_INVALID, "expected NumPy format 1 to 3, found %d", start[6]);
    const size_t length_bytes = start[6] == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, start + 8, length_bytes);
    if (length > MAX_HEADER_BYTES)
        return chl_fail(error, CHL_INVALID, "expected a header of at most %d bytes, found %" PRIu32,
                        MAX_HEADER_BYTES, length);
    char text[MAX_HEADER_BYTES + 1] = "";
    CHL_TRY(chl_file_read_at(file, 8 + (int64_t)length_bytes, text, length, error));
    *end = 8 + (int64_t)length_bytes + length;
    const char *at = text;
    if (!take_dictionary(&at, self))
        return chl_fail(error, CHL_INVALID,
                        "expected a header with a plain descr, fortran_order and shape, found %.*s",
                        (int)chl_min((int64_t)strcspn(text, "}\n") + 1, 200), text);
    return CHL_OK;
}

static chl_status find_scalar(header *self, const chl_scalar **scalar, chl_error *error) {
    const char *type = self->types[0];
    const char *code = type + (*type && strchr("<>|=", *type));
    if (*code == 'O')
        return chl_fail(error, CHL_INVALID,
                        "expected numbers, found pickled Python objects; save the array itself, "
                        "not a dictionary or a ragged list");
    const bool structured = self->field_count > 0;
    if (structured && (self->field_count != 2 || *code == 'c' || strcmp(type, self->types[1]) != 0))
        return chl_fail(error, CHL_INVALID,
                        "expected two fields of one real type, I and Q, found %d starting with "
                        "%s: %s",
                        self->field_count, self->fields[0], type);
    char *end = NULL;
    const long bytes = *code ? strtol(code + 1, &end, 10) : 0;
    *scalar = *code == 'c' && bytes % 8 == 0 ? chl_scalar_find('f', bytes / 2)
                                             : chl_scalar_find(*code, bytes);
    if (!*scalar || !end || *end)
        return chl_fail(error, CHL_INVALID,
                        "expected complex64, complex128, or I/Q pairs of integers or floats, "
                        "found the type '%s'",
                        type);
    self->shape.is_complex = structured || *code == 'c';
    return CHL_OK;
}

/* "i" alone is in-phase beside "q", but imaginary beside "r". */
static bool q_comes_first(const header *self) {
    const char *first = self->fields[0], *second = self->fields[1];
    return *first == 'q' || *first == 'Q' || !strncasecmp(first, "im", 2) ||
           (chl_text_same_name(first, "i") && chl_text_same_name(second, "r"));
}

/* Takes what a sidecar of echoes says. `*channels` is 0 without one. */
static chl_status read_sidecar(chl_input *input, int64_t *channels, chl_error *error) {
    json_t *sidecar;
    CHL_TRY(chl_sidecar_read_echoes(input->path, &sidecar, error));
    *channels = json_integer_value(json_object_get(sidecar, "channels"));
    if (!sidecar)
        return CHL_OK;
    input->uv_per_count = json_number_value(json_object_get(sidecar, "uv_per_count"));
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s.json", input->path);
    chl_status status = chl_options_create(&input->radar, error);
    if (status == CHL_OK)
        status = chl_json_to_radar(input->radar, sidecar, "radar", path, error);
    json_decref(sidecar);
    return status;
}

chl_status chl_npy_open(chl_input *input, chl_error *error) {
    header self = {0};
    int64_t offset, declared;
    const chl_scalar *scalar;
    chl_file_layout *layout = &input->layout;
    CHL_TRY(read_header(input->file, RAW_ADVICE, &self, &offset, error));
    CHL_TRY(find_scalar(&self, &scalar, error));
    CHL_TRY(read_sidecar(input, &declared, error));
    const chl_shape_hints hints = {input->config.samples, declared, input->config.transpose,
                                   input->config.real};
    CHL_TRY(chl_layout_from_shape(layout, &self.shape, scalar, offset, &hints, error));
    layout->big_endian = self.types[0][0] == '>';
    layout->q_first = q_comes_first(&self);
    const int64_t expected = chl_layout_bytes(layout), found = input->file_bytes - offset;
    if (found != expected)
        return chl_fail(error, CHL_INVALID,
                        "%s: expected %" PRId64 " bytes of data for the shape %s, found %" PRId64,
                        found < expected ? "truncated" : "longer than its header says", expected,
                        chl_shape_describe(&self.shape).text, found);
    return CHL_OK;
}

chl_status chl_npy_read_header(int file, chl_npy_array *array, chl_error *error) {
    header self = {0};
    CHL_TRY(read_header(file, RAW_ADVICE, &self, &array->offset, error));
    CHL_TRY(find_scalar(&self, &array->scalar, error));
    array->shape = self.shape;
    array->big_endian = self.types[0][0] == '>';
    return CHL_OK;
}

static void from_long_double(const void *stored, float *values, int64_t count, double zero) {
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(((const long double *)stored)[i] - zero);
}

chl_status chl_npy_read_real_header(int file, chl_npy_array *array, chl_error *error) {
    static const chl_scalar long_double = {'f', sizeof(long double), "longdouble",
                                           from_long_double};
    header self = {0};
    CHL_TRY(read_header(file, "write it with numpy.save()", &self, &array->offset, error));
    const char *type = self.types[0], *code = type + (*type && strchr("<>|=", *type));
    if (*code == 'c')
        return chl_fail(error, CHL_INVALID,
                        "expected real numbers, found complex ones; save what the model was "
                        "trained on, such as abs(x), or numpy.stack([x.real, x.imag], axis=1)");
    const long bytes = *code ? strtol(code + 1, NULL, 10) : 0;
    array->shape = self.shape;
    array->big_endian = *type == '>';
    array->scalar = chl_scalar_find(*code == 'b' ? 'u' : *code, bytes);
    if (!array->scalar && *code == 'f' && bytes == long_double.bytes && !array->big_endian)
        array->scalar = &long_double;
    if (!array->scalar || self.field_count)
        return chl_fail(error, CHL_INVALID, "expected floats, integers or bools, found %s '%s'",
                        self.field_count ? "records that start with" : "the type", type);
    return CHL_OK;
}

chl_status chl_npy_write_header(int file, const chl_array *whole, int64_t split, chl_error *error) {
    enum { START = 10, SIZE = CHL_NPY_HEADER_BYTES }; /* the data must start at a multiple of 64 */
    static const char *const types[] = {
        [CHL_CI8] = "|i1", [CHL_CI16] = "<i2", [CHL_CF32] = "<c8", [CHL_F32] = "<f4",
        [CHL_F64] = "<f8", [CHL_I32] = "<i4",  [CHL_U8] = "|u1"};
    char bytes[SIZE] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, SIZE - START, 0}, channels[48] = "";
    if (split > 0)
        snprintf(channels, sizeof channels, "%" PRId64 ", %" PRId64 ", ", split,
                 whole->channels / split);
    else if (split < 0 || whole->channels > 1)
        snprintf(channels, sizeof channels, "%" PRId64 ", ", whole->channels);
    const int length = snprintf(bytes + START, SIZE - START,
                                "{'descr': '%s', 'fortran_order': False, 'shape': (%" PRId64
                                ", %s%" PRId64 "%s), }",
                                types[whole->type], whole->rows, channels, whole->columns,
                                whole->type == CHL_CI8 || whole->type == CHL_CI16 ? ", 2" : "");
    memset(bytes + START + length, ' ', (size_t)(SIZE - START - length));
    bytes[SIZE - 1] = '\n';
    return chl_file_put(file, bytes, SIZE, error);
}
