/* One planned operator, made ready to run on one device. */
#ifndef CHL_STREAM_INSTANCE_H
#define CHL_STREAM_INSTANCE_H

#include "device/context.h"
#include "stream/schedule.h"

typedef struct chl_instance {
    const chl_step *step;
    chl_context context;
    const chl_backend *backend; /* NULL for a transfer */
    void *state;
    /* A block of parameters for each slot of the output, and their copies on a GPU. */
    char *parameters, *gpu_parameters;
    size_t parameter_pitch;
} chl_instance;

/* A step that is not on the GPU uses only the threads of `device`. Destroy the instance even if
 * this fails. */
chl_status chl_instance_create(chl_instance *instance, const chl_step *step,
                               const chl_device *device, chl_error *error);

/* Accepts a zeroed instance. */
void chl_instance_destroy(chl_instance *instance);

/* Makes `out`, whose fields are those of a reserved slot, from `in`: for any step but a reader or a
 * sink. On a GPU this only enqueues, and the frame that last used the slot must be complete. A
 * sliced step records the events `slices`, and its download waits for them; NULL runs it whole. */
chl_status chl_instance_process(chl_instance *instance, const chl_frame *in, chl_frame *out,
                                void *const *slices, chl_error *error);

#endif
