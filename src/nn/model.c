#include "nn/model.h"

#include "core/module.h"
#include "nn/onnx/codec.h"

#include <string.h>

static chl_status load_codec(const chl_onnx_codec **codec, chl_error *error) {
    return chl_module_symbol("onnx", "libprotobuf-c-dev", "chl_onnx_module", (const void **)codec,
                             error);
}

chl_status chl_nn_model_read(const char *path, chl_nn_model *model, chl_error *error) {
    *model = (chl_nn_model){0};
    const chl_onnx_codec *codec = NULL;
    chl_status status = load_codec(&codec, error);
    if (status == CHL_OK)
        status = codec->read(path, model, error);
    if (status != CHL_OK)
        chl_error_prefix(error, "%s", path);
    return status;
}

chl_status chl_nn_model_encode(const chl_nn_model *model, void **bytes, size_t *size,
                               chl_error *error) {
    *bytes = NULL;
    const chl_onnx_codec *codec = NULL;
    CHL_TRY(load_codec(&codec, error));
    return codec->encode(model, bytes, size, error);
}

void chl_nn_model_release(chl_nn_model *model) {
    chl_arena_release(&model->arena);
    *model = (chl_nn_model){0};
}

const chl_attribute *chl_nn_node_attribute(const chl_nn_node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

const char *chl_nn_model_metadata(const chl_nn_model *model, const char *key) {
    for (int i = 0; i < model->metadata_count; i++)
        if (strcmp(model->metadata[i].key, key) == 0)
            return model->metadata[i].value;
    return NULL;
}
