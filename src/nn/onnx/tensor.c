#include "nn/onnx/tensor.h"

#include "nn/onnx/elements.h"
#include "nn/onnx/file.h"

#include <string.h>

/* Elements in the file's type. Each lies in the low bytes of an item, which may be wider. */
typedef struct items {
    const void *data;
    size_t count, item_bytes;
} items;

static const char *unread_type(int type) {
    if (type == 8)
        return "strings";
    if (type == 14 || type == 15)
        return "complex numbers";
    return type >= 17 && type <= 26 ? "8-bit floats or smaller numbers" : "an unknown type";
}

chl_status chl_onnx_tensor_measure(const chl_pb_tensor *from, chl_tensor *tensor, size_t *bytes,
                                   chl_error *error) {
    if (!chl_onnx_element_bytes(from->type))
        return chl_fail(error, CHL_INVALID, "expected floats or integers, found %s (type %d)",
                        unread_type(from->type), from->type);
    if (from->n_dims > CHL_NN_MAX_RANK)
        return chl_fail(error, CHL_INVALID, "expected at most %d axes, found %zu", CHL_NN_MAX_RANK,
                        from->n_dims);
    tensor->type = (chl_onnx_type)from->type;
    tensor->shape.rank = (int)from->n_dims;
    for (size_t axis = 0; axis < from->n_dims; axis++)
        tensor->shape.sizes[axis] = from->dims[axis];
    if (!chl_nn_shape_is_within_limit(&tensor->shape))
        return chl_fail(error, CHL_INVALID,
                        "expected at most 2^30 elements and no negative size, found the shape %s",
                        chl_nn_shape_spell(&tensor->shape).text);
    *bytes = (size_t)chl_nn_shape_count(&tensor->shape) *
             (chl_onnx_is_real(from->type) ? sizeof(float) : sizeof(int64_t));
    return CHL_OK;
}

static items typed_field(const chl_pb_tensor *from) {
    switch (from->type) {
    case CHL_ONNX_FLOAT:
        return (items){from->floats, from->n_floats, sizeof *from->floats};
    case CHL_ONNX_DOUBLE:
        return (items){from->doubles, from->n_doubles, sizeof *from->doubles};
    case CHL_ONNX_INT64:
        return (items){from->int64s, from->n_int64s, sizeof *from->int64s};
    case CHL_ONNX_UINT32:
    case CHL_ONNX_UINT64:
        return (items){from->uint64s, from->n_uint64s, sizeof *from->uint64s};
    default: /* 16-bit floats too, as their bits */
        return (items){from->int32s, from->n_int32s, sizeof *from->int32s};
    }
}

static chl_status find_items(const chl_pb_tensor *from, const char *model_path,
                             const chl_nn_shape *shape, chl_arena *scratch, items *found,
                             chl_error *error) {
    const size_t count = (size_t)chl_nn_shape_count(shape);
    const size_t element_bytes = chl_onnx_element_bytes(from->type), size = count * element_bytes;
    const uint8_t *raw = from->raw.data;
    if (from->location == CHL_PB_EXTERNAL)
        CHL_TRY(chl_onnx_file_external(model_path, from, size, scratch, &raw, error));
    else if (raw && from->raw.len != size)
        return chl_fail(error, CHL_INVALID, "expected %zu bytes for the shape %s, found %zu", size,
                        chl_nn_shape_spell(shape).text, from->raw.len);
    *found = raw ? (items){raw, count, element_bytes} : typed_field(from);
    if (found->count != count)
        return chl_fail(error, CHL_INVALID, "expected %zu elements for the shape %s, found %zu",
                        count, chl_nn_shape_spell(shape).text, found->count);
    return CHL_OK;
}

static uint64_t item_bits(const items *from, size_t index) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)from->data + index * from->item_bytes, from->item_bytes);
    return bits;
}

static chl_status to_reals(const items *from, chl_arena *arena, chl_tensor *tensor,
                           chl_error *error) {
    float *reals = chl_arena_alloc(arena, from->count, sizeof *reals, error);
    if (!reals)
        return CHL_FAILED;
    if (tensor->type == CHL_ONNX_FLOAT && from->count)
        memcpy(reals, from->data, from->count * sizeof *reals);
    else
        for (size_t i = 0; i < from->count; i++)
            reals[i] = chl_onnx_real_of(tensor->type, item_bits(from, i));
    tensor->reals = reals;
    return CHL_OK;
}

static chl_status to_integers(const items *from, chl_arena *arena, chl_tensor *tensor,
                              chl_error *error) {
    int64_t *integers = chl_arena_alloc(arena, from->count, sizeof *integers, error);
    if (!integers)
        return CHL_FAILED;
    for (size_t i = 0; i < from->count; i++)
        integers[i] = chl_onnx_integer_of(tensor->type, item_bits(from, i));
    tensor->integers = integers;
    return CHL_OK;
}

chl_status chl_onnx_tensor_read(const chl_pb_tensor *from, const char *model_path, chl_arena *arena,
                                chl_tensor *tensor, chl_error *error) {
    chl_arena scratch = {0};
    items found = {0};
    chl_status status = find_items(from, model_path, &tensor->shape, &scratch, &found, error);
    if (status == CHL_OK)
        status = chl_onnx_is_real(tensor->type) ? to_reals(&found, arena, tensor, error)
                                                : to_integers(&found, arena, tensor, error);
    chl_arena_release(&scratch);
    return status;
}
