/* What `infer` and `prune` share: naming a model, and choosing its input's shape and its device. */
#ifndef CHL_JOBS_INFER_MODEL_H
#define CHL_JOBS_INFER_MODEL_H

#include "device/device.h"
#include "nn/engine.h"

typedef struct chl_infer_model_config {
    const char *model, *shape;
    int64_t batch;
    chl_nn_precision precision;
} chl_infer_model_config;

extern const chl_option chl_infer_model_options[];

/* The stage has these options too. */
#define CHL_INFER_PRECISION_HELP                                                                   \
    "of a GPU's convolutions and products; tf32 rounds their operands to 11 bits"
#define CHL_INFER_OUTPUT_HELP "any tensor of the model to give, in place of its first output"

/* Takes 1,3,8 and 1x3x8, and what Python prints for a list or a tuple. */
chl_status chl_infer_shape_parse(const char *text, chl_nn_shape *shape, chl_error *error);

/* A request for the first output. Its input is `shape`, or else the model's own, where a free first
 * size is `batch` or 1. */
chl_status chl_infer_model_request(const chl_infer_model_config *config, const chl_nn_model *model,
                                   chl_network_request *request, chl_error *error);

/* As chl_device_open. "auto" takes the CPU, with a warning, if the GPU's engine is missing. */
chl_status chl_infer_device_open(const chl_options *options, chl_report *report, chl_device *device,
                                 chl_error *error);

/* An array of the sizes. */
json_t *chl_infer_shape_to_json(const chl_nn_shape *shape);

/* Refuses an output, which may be NULL, that would replace a file of the model's weights. */
chl_status chl_infer_model_protect(const chl_nn_model *model, const char *output, chl_error *error);

#endif
