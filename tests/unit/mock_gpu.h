/* A GPU made of host memory. Each stream is a thread that does its work later and in order, so
 * that a missing event shows as a wrong result, or as a race under ThreadSanitizer. */
#ifndef CHL_TESTS_MOCK_GPU_H
#define CHL_TESTS_MOCK_GPU_H

#include "device/context.h"

#include <stdatomic.h>

extern const chl_device mock_device;

/* Buffers that are pinned now. */
extern atomic_int mock_pinned;

/* Enqueues a call of a CPU back end's `execute`. As with a kernel's arguments, the frames' headers
 * are copied now, and kept in a graph. */
chl_status mock_launch(const chl_backend *cpu, void *state, chl_context *context,
                       const chl_frame *in, int inputs, const chl_frame *out, int outputs,
                       const void *parameters);

#endif
