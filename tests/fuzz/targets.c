#include "targets.h"

#include "core/error.h"

#include <string.h>

fuzz_target *fuzz_find(const char *name) {
    static const struct {
        const char *name;
        fuzz_target *run;
    } targets[] = {
        {"packets", fuzz_packets},   {"capture", fuzz_capture}, {"npy", fuzz_npy},
        {"mat", fuzz_mat},           {"sigmf", fuzz_sigmf},     {"yaml", fuzz_yaml},
        {"pipeline", fuzz_pipeline}, {"ti", fuzz_ti},           {"sentinel1", fuzz_sentinel1},
        {"cphd", fuzz_cphd},         {"nisar", fuzz_nisar},     {"terrain", fuzz_terrain},
        {"tasks", fuzz_tasks},       {"timing", fuzz_timing},   {"sweep", fuzz_sweep},
        {"energy", fuzz_energy},     {"onnx", fuzz_onnx},       {"picture", fuzz_picture},
    };
    for (size_t i = 0; i < CHL_COUNT(targets); i++)
        if (!strcmp(targets[i].name, name))
            return targets[i].run;
    return NULL;
}

uint8_t *fuzz_copy(const uint8_t *data, size_t size) {
    uint8_t *copy = malloc(size ? size : 1);
    insist(copy);
    return memcpy(copy, data, size);
}
