/* What the fuzzers run. Each takes any bytes, and aborts if a rule is broken. */
#ifndef CHL_FUZZ_TARGETS_H
#define CHL_FUZZ_TARGETS_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define insist(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition);               \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

typedef void fuzz_target(const uint8_t *data, size_t size);

fuzz_target fuzz_packets, fuzz_capture, fuzz_npy, fuzz_mat, fuzz_sigmf, fuzz_yaml, fuzz_pipeline,
    fuzz_ti, fuzz_sentinel1, fuzz_cphd, fuzz_nisar, fuzz_terrain, fuzz_tasks, fuzz_timing,
    fuzz_sweep, fuzz_energy, fuzz_onnx, fuzz_picture;

/* NULL if there is none of that name. */
fuzz_target *fuzz_find(const char *name);

/* Saves the bytes as a file, whose path lasts until the next call. */
const char *fuzz_save(const uint8_t *data, size_t size);

/* A copy with nothing after it, so that AddressSanitizer sees a read past its end. Free it. */
uint8_t *fuzz_copy(const uint8_t *data, size_t size);

#endif
