#include "jobs/infer_model.h"

#include "core/text.h"
#include "io/file.h"

#include <stdlib.h>
#include <string.h>

const chl_option chl_infer_model_options[] = {
    {CHL_OPTION(chl_infer_model_config, model, PATH), "the network, as an ONNX file", "MODEL",
     .required = true},
    {CHL_OPTION(chl_infer_model_config, shape, TEXT),
     "of the input, where no file gives it, such as 1,3,224,224; the model's own by default",
     "SIZES"},
    {CHL_OPTION(chl_infer_model_config, batch, INTEGER),
     "how many inputs run at once, if the model leaves its first size free; 0 chooses",
     .fallback = "0", .max = CHL_NN_MAX_ELEMENTS},
    {CHL_OPTION(chl_infer_model_config, precision, CHOICE), CHL_INFER_PRECISION_HELP,
     .choices = CHL_NN_PRECISIONS, .fallback = "fp32"},
    {0},
};

chl_status chl_infer_shape_parse(const char *text, chl_nn_shape *shape, chl_error *error) {
    *shape = (chl_nn_shape){0};
    const char *at = text + strspn(text, " [(");
    while (*at >= '0' && *at <= '9' && shape->rank < CHL_NN_MAX_RANK) {
        char *end;
        shape->sizes[shape->rank++] = strtoll(at, &end, 10);
        at = end + strspn(end, " ,xX");
    }
    if (at[strspn(at, " ])")] || !chl_nn_shape_is_within_limit(shape))
        return chl_fail(error, CHL_INVALID,
                        "expected up to %d sizes such as 1,3,224,224, of 2^30 elements at "
                        "most, found %.80s",
                        CHL_NN_MAX_RANK, text);
    return CHL_OK;
}

chl_status chl_infer_model_request(const chl_infer_model_config *config, const chl_nn_model *model,
                                   chl_network_request *request, chl_error *error) {
    *request = (chl_network_request){0};
    if (config->shape && chl_infer_shape_parse(config->shape, &request->input, error) != CHL_OK) {
        chl_error_prefix(error, "--shape");
        return CHL_INVALID;
    }
    if (config->shape || !model->input_count)
        return CHL_OK;
    const chl_nn_terminal *input = &model->inputs[0];
    chl_nn_shape *shape = &request->input;
    *shape = input->shape;
    if (shape->rank > 0 && shape->sizes[0] < 0)
        shape->sizes[0] = chl_max(config->batch, 1);
    bool known = shape->rank >= 0;
    for (int axis = 0; axis < shape->rank; axis++)
        known &= shape->sizes[axis] >= 0;
    if (!known)
        return chl_fail(error, CHL_INVALID,
                        "%.400s: the input \"%.80s\" has %s; give its sizes with --shape",
                        config->model, input->name,
                        shape->rank < 0 ? "no shape" : chl_nn_shape_spell(&input->shape).text);
    return CHL_OK;
}

chl_status chl_infer_device_open(const chl_options *options, chl_report *report, chl_device *device,
                                 chl_error *error) {
    CHL_TRY(chl_device_open(options, device, error));
    const chl_setting *named = chl_options_find(options, "device");
    if (!device->gpu || (named && *named->value && !chl_text_same_name(named->value, "auto")))
        return CHL_OK;
    const chl_nn_engine *engine;
    chl_error reason;
    if (chl_nn_engine_find(device, &engine, &reason) != CHL_OK) {
        chl_warn(report, "the network runs on the CPU, not on %s: %s", device->label,
                 reason.message);
        *device = chl_device_cpu(device->threads);
    }
    return CHL_OK;
}

chl_status chl_infer_model_protect(const chl_nn_model *model, const char *output,
                                   chl_error *error) {
    for (const chl_setting *file = model->data_files.first; output && file; file = file->next)
        if (chl_file_same(file->path, output))
            return chl_fail(error, CHL_INVALID,
                            "%.400s: the output would replace the model's external data", output);
    return CHL_OK;
}

json_t *chl_infer_shape_to_json(const chl_nn_shape *shape) {
    json_t *sizes = json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        json_array_append_new(sizes, json_integer(shape->sizes[axis]));
    return sizes;
}
