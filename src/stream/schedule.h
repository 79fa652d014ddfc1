/* A pipeline compiled to plain data: its steps, transfers included, and the rings between them.
 * Compiling allocates no frames and touches no device. */
#ifndef CHL_STREAM_SCHEDULE_H
#define CHL_STREAM_SCHEDULE_H

#include "core/operator.h"
#include "device/device.h"

enum {
    CHL_MAX_STAGES = 16,
    CHL_MAX_STEPS = 2 * CHL_MAX_STAGES,
    CHL_MAX_SLOTS = 4,
    CHL_MAX_SLICES = 8
};

typedef struct chl_stage {
    const chl_operator *op;
    const void *config; /* the operator's config struct; what it points to outlives the schedule */
    bool on_gpu;
} chl_stage;

/* A ring's slots, and where each field lies in one. */
typedef struct chl_link {
    chl_space space;
    int slots;
    bool sliced; /* its consumer waits for each slice, rather than for the frame */
    size_t slot_bytes;
    size_t offsets[CHL_FIELDS];
    chl_array fields[CHL_FIELDS]; /* capacity and pitch, without data */
} chl_link;

typedef enum chl_step_kind {
    CHL_STEP_SOURCE,
    CHL_STEP_COMPUTE,
    CHL_STEP_TRANSFER,
    CHL_STEP_SINK,
} chl_step_kind;

typedef struct chl_step {
    chl_step_kind kind;
    const char *name; /* the operator's, "upload" or "download" */
    const chl_operator *op;
    void *plan;
    chl_layout layout;
    bool on_gpu;
    /* Over 1 for a GPU step and the download after it, which then starts on each slice of rows as
     * soon as that is made. */
    int slices;
    bool unpacked; /* send each row's parameters in a transfer of its own: for benchmarks */
    chl_link out;  /* to the next step; a sink has none */
} chl_step;

typedef struct chl_schedule {
    int step_count;
    chl_step steps[CHL_MAX_STEPS];
    chl_region region; /* how the source's rows are cut into frames */
    int64_t frames;
    size_t host_bytes, gpu_bytes; /* rings and state */
    size_t scratch_bytes;         /* for each CPU thread, on top of those */
} chl_schedule;

/* `stages` is a chain from a source to a sink. Each ring gets `slots` slots, or fewer if the
 * stream has fewer frames: with two, every step overlaps its neighbours. Destroy the schedule
 * even if this fails. */
chl_status chl_schedule_compile(const chl_stage *stages, int count, int slots,
                                chl_schedule *schedule, chl_error *error);

/* Cuts results that leave the GPU into slices of at least `bytes`, or not at all for 0. Compiling
 * has set a size at which a transfer's latency no longer counts. */
void chl_schedule_slice(chl_schedule *schedule, size_t bytes);

/* The first step that runs `op`, or NULL. */
const chl_step *chl_schedule_find(const chl_schedule *schedule, const chl_operator *op);

void chl_schedule_destroy(chl_schedule *schedule);

#endif
